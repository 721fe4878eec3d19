from pathlib import Path

import click

from skill_evals.cli.help import subcommand
from skill_evals.cli.options import PATH, options
from skill_evals.cli.output import run_and_show
from skill_evals.config import Config
from skill_evals.errors import Exit


@subcommand("grade", short_help="Grade stored runs against today's assertions.")
@click.argument("iteration", type=PATH)
@options("grade MODEL GRADING RESULTS")
def command(iteration: Path, config: Config) -> Exit:
    """Grade stored runs against today's assertions. No agent runs, and earlier grades are kept.

    ITERATION is an iteration's folder, or a skill's path for its latest one.
    """
    from skill_evals.workflows.grade import grade

    return run_and_show(config, grade, iteration, config)
