from pathlib import Path

import click

from skill_evals.cli.options import PATH, options
from skill_evals.cli.output import run_and_show
from skill_evals.config import Config
from skill_evals.errors import Exit


@click.command("audit", short_help="Tell whether a suite is any good, and which of the skill's rules it guards.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@options("audit AGENT MODEL GRADING CASES STUDY RESULTS")
def command(paths: tuple[Path, ...], config: Config) -> Exit:
    """Grade an empty answer, an echo and each case's solution, and ask the judge's model which rules are tested.

    PATH is a skill's folder, or any folder with skills below it. Only --mutate starts an agent.
    """
    from skill_evals.workflows.audit import audit

    return run_and_show(config, audit, paths, config)
