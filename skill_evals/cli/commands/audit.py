from pathlib import Path

import click

from skill_evals.cli.help import subcommand
from skill_evals.cli.options import PATH, options
from skill_evals.cli.output import run_and_show
from skill_evals.config import Config
from skill_evals.errors import Exit


@subcommand("audit", short_help="Find cases that cannot fail, and rules that no case tests.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@options(
    "audit AGENT MODEL GRADING CASES STUDY RESULTS",
    strict="Exit 1 if a case passes with no real work, or its solution fails.",
)
def command(paths: tuple[Path, ...], config: Config) -> Exit:
    """Find cases that cannot fail, cases that cannot pass, and rules of the skill that no case tests.

    Each case is graded on an empty answer, on an echo of its prompt and on its `solution`.

    PATH is a skill's folder, or any folder with skills below it. Only --mutate starts an agent.
    """
    from skill_evals.workflows.audit import audit

    return run_and_show(config, audit, paths, config)
