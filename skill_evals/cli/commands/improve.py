from pathlib import Path

import click

from skill_evals.cli.options import PATH, options
from skill_evals.cli.output import run_and_show
from skill_evals.config import Config
from skill_evals.errors import Exit


@click.command("improve", short_help="Search for edits that improve a skill's body, proven on held-out cases.")
@click.argument("skill", type=PATH)
@options("improve AGENT MODEL GRADING STUDY RESULTS")
def command(skill: Path, config: Config) -> Exit:
    """Run the dev cases, ask the judge's model for small edits, keep those that help, and repeat.

    Held-out cases take no part in that: they are run once, at the end, on the original and the winner. The skill
    changes only with --apply, and only for a proven gain with no broken case. Start with --dry-run, which gives the
    cost and the smallest gain that the suite could prove.
    """
    from skill_evals.studies.improve.study import BodyStudy
    from skill_evals.workflows.locate import study_one_skill

    return run_and_show(config, study_one_skill, "improve", BodyStudy.search, skill, config)
