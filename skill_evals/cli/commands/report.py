from pathlib import Path

import click

from skill_evals.cli.help import subcommand
from skill_evals.cli.options import PATH, options
from skill_evals.cli.output import run_and_show
from skill_evals.config import Config
from skill_evals.errors import Exit


@subcommand("report", short_help="Rebuild an iteration's reports.")
@click.argument("iteration", type=PATH)
@options("report RESULTS")
def command(iteration: Path, config: Config) -> Exit:
    """Rebuild an iteration's reports from its stored runs. Calls no model.

    ITERATION is an iteration's folder, or a skill's path for its latest one. It may be one that skill-creator wrote.
    """
    from skill_evals.workflows.report import report

    return run_and_show(config, report, iteration, config)
