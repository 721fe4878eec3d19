from pathlib import Path

import click

from skill_evals.cli.options import PATH, options
from skill_evals.cli.output import run_and_show
from skill_evals.config import Config
from skill_evals.errors import Exit


@click.command("optimize", short_help="Search for a description that triggers better, proven on held-out queries.")
@click.argument("skill", type=PATH)
@options("optimize AGENT MODEL STUDY RESULTS")
def command(skill: Path, config: Config) -> Exit:
    """Search for a description that makes the agent load the skill for the right requests.

    The judge's model reads the misses and proposes descriptions, which are measured on the agent. Held-out queries
    take no part in that: they are run once, at the end, on the original and the winner. Name the neighbouring skills
    with --with, and a candidate that takes their queries is rejected.
    """
    from skill_evals.studies.optimize.study import DescriptionStudy
    from skill_evals.workflows.locate import study_one_skill

    return run_and_show(config, study_one_skill, "optimize", DescriptionStudy.search, skill, config)
