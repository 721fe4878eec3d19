"""The command of the example study."""

from pathlib import Path

import click

from skill_evals.cli.help import subcommand
from skill_evals.cli.options import PATH, options
from skill_evals.cli.output import run_and_show
from skill_evals.config import Config
from skill_evals.errors import Exit


@subcommand("slowest")
@click.argument("skill", type=PATH)
@options("slowest AGENT MODEL GRADING STUDY RESULTS")
def command(skill: Path, config: Config) -> Exit:
    """Find how long the slowest run takes."""
    from skill_evals.studies.lifecycle import run_study
    from skill_evals.studies.slowest.study import SlowestStudy
    from skill_evals.workflows.locate import one_skill

    return run_and_show(config, run_study, SlowestStudy(*one_skill(skill, config)))
