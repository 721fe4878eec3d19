from pathlib import Path
from typing import Any

import click

from skill_evals.cli.options import AGENT, INPUTS, PATH, RESULTS, SPENDING, configure, options
from skill_evals.errors import Exit


@click.command("triggers", short_help="Measure whether the agent loads the skill for the right requests.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@options("together", *AGENT, "changed_since", *INPUTS, *SPENDING, "reuse", "strict", "junit", *RESULTS)
def command(paths: tuple[Path, ...], **given: Any) -> Exit:
    """Measure whether the agent loads the skill for the right requests, and only for those.

    Runs the trigger queries and the cases that have `should_trigger`.
    """
    from skill_evals.cli.results import measure_and_show

    return measure_and_show("triggers", paths, configure(given))
