from pathlib import Path
from typing import Any

import click

from skill_evals.cli.options import AGENT, INPUTS, JUDGE, PATH, RESULTS, SPENDING, configure, options
from skill_evals.errors import Exit


@click.command("run", short_help="Run each case with and without the skill, and the trigger queries.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@options(*AGENT, "baseline", "no_baseline", "no_confirm", "activation", "case", "failed", "no_triggers")
@options("changed_since", *INPUTS, *JUDGE, "pairwise", *SPENDING, "reuse", "strict", "junit", "otel", *RESULTS)
def command(paths: tuple[Path, ...], **given: Any) -> Exit:
    """Run each case with and without the skill, run the trigger queries, grade, and write benchmark.md.

    PATH is a skill's folder, or any folder with skills below it.
    """
    from skill_evals.cli.results import measure_and_show

    return measure_and_show("run", paths, configure(given))
