from pathlib import Path
from typing import Any

import click

from skill_evals.cli.options import PATH, RESULTS, configure, options
from skill_evals.cli.output import say, show, show_json
from skill_evals.errors import Exit


@click.command("history", short_help="List past iterations, with their scores and what they cost.")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=PATH)
@click.option("--rebuild", is_flag=True, help="Build the index again from the workspace's files.")
@options(*RESULTS)
def command(paths: tuple[Path, ...], rebuild: bool, **given: Any) -> Exit:
    """List past iterations, with their scores and what they cost. Without PATH, every skill in the workspace."""
    from skill_evals.report.history import describe
    from skill_evals.workflows.history import histories

    config = configure(given)
    found = histories(paths, config, rebuild)
    if config.settings.json:
        show_json(found)
    elif found:
        show("\n\n\n".join(map(describe, found)))
    if not found:
        say("No iterations yet. `skill-lift run PATH` makes the first.")
    return Exit.MEASURED
