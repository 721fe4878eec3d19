from pathlib import Path

import click

from skill_evals.cli.help import subcommand
from skill_evals.cli.options import PATH, RUNS_OF_QUERIES, options
from skill_evals.cli.output import run_and_show
from skill_evals.config import Config
from skill_evals.errors import Exit


@subcommand("optimize", short_help="Search for a better description, which decides when it loads.")
@click.argument("skill", type=PATH)
@options("optimize AGENT MODEL STUDY RESULTS", runs=RUNS_OF_QUERIES)
def command(skill: Path, config: Config) -> Exit:
    """Search for a description that makes the agent load the skill for the right requests. For the body, use
    `improve`.

    The judge's model reads the queries that went wrong and proposes descriptions, which are measured on the agent.
    Some queries are held out, and test the winner against the original at the end.

    The skill changes only with --apply. Name similar skills with --with, and a description that takes their queries is
    rejected.
    """
    from skill_evals.studies.optimize.study import DescriptionStudy
    from skill_evals.workflows.locate import study_one_skill

    return run_and_show(config, study_one_skill, "optimize", DescriptionStudy.search, skill, config)
