from pathlib import Path

import click

from skill_evals.cli.help import subcommand
from skill_evals.cli.options import PATH, options
from skill_evals.cli.output import run_and_show
from skill_evals.config import Config
from skill_evals.errors import Exit


@subcommand("pin", short_help="Save today's scores, for later runs to be compared with.")
@click.argument("iteration", type=PATH)
@options("pin RESULTS")
def command(iteration: Path, config: Config) -> Exit:
    """Write evals/pin.json: the scores that `run --strict` holds later runs to. Commit it.

    ITERATION is an iteration's folder, a skill's path for its latest one, or a folder of skills.
    """
    from skill_evals.workflows.pin import pin

    return run_and_show(config, pin, iteration, config)
