from pathlib import Path

import click

from skill_evals.cli.help import subcommand
from skill_evals.cli.options import PATH, options
from skill_evals.cli.output import run_and_show
from skill_evals.config import Config
from skill_evals.errors import Exit


@subcommand("run", short_help="Test whether the skill helps, or whether an edit broke it.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@options("run AGENT MODEL GRADING CASES STUDY RESULTS")
def command(paths: tuple[Path, ...], config: Config) -> Exit:
    """Run each case with and without the skill, run the trigger queries, grade, and write benchmark.md.

    PATH is a skill's folder, or any folder with skills below it.
    """
    from skill_evals.workflows.measure import measure

    return run_and_show(config, measure, "run", paths, config)
