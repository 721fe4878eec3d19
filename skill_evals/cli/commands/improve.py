from pathlib import Path

import click

from skill_evals.cli.help import subcommand
from skill_evals.cli.options import FIXED_RUNS_OF_CASES, PATH, options
from skill_evals.cli.output import run_and_show
from skill_evals.config import Config
from skill_evals.errors import Exit


@subcommand("improve", short_help="Search for a better body: the skill's instructions.")
@click.argument("skill", type=PATH)
@options("improve AGENT MODEL GRADING STUDY RESULTS", runs=FIXED_RUNS_OF_CASES)
def command(skill: Path, config: Config) -> Exit:
    """Search for edits of the skill's body that make more cases pass. For the description, use `optimize`.

    It runs most of the cases, asks the judge's model for small edits, keeps those that help, and repeats. The other
    cases are held out, and test the winner against the original at the end.

    The skill changes only with --apply, and only for a proven gain with no broken case. Start with --dry-run, which
    gives the cost and the smallest gain that the suite could prove.
    """
    from skill_evals.studies.improve.study import BodyStudy
    from skill_evals.workflows.locate import study_one_skill

    return run_and_show(config, study_one_skill, "improve", BodyStudy.search, skill, config)
