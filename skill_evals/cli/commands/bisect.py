from pathlib import Path

import click

from skill_evals.cli.help import subcommand
from skill_evals.cli.options import FIXED_RUNS_OF_CASES, PATH, options
from skill_evals.cli.output import run_and_show
from skill_evals.config import Config
from skill_evals.errors import Exit


@subcommand("bisect", short_help="Find the commit that broke a case.")
@click.argument("skill", type=PATH)
@options("bisect AGENT MODEL GRADING CASES STUDY RESULTS", runs=FIXED_RUNS_OF_CASES)
def command(skill: Path, config: Config) -> Exit:
    """Find the commit that broke a case, using today's suite. Your working tree is not touched.

    Without --case, it follows the case that fell most.
    """
    from skill_evals.studies.bisect.study import bisect
    from skill_evals.workflows.locate import study_one_skill

    return run_and_show(config, study_one_skill, "bisect", bisect, skill, config)
