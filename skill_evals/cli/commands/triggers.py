from pathlib import Path
from typing import Any

import click

from skill_evals.cli.options import AGENT, INPUTS, PATH, RESULTS, SPENDING, configure, options
from skill_evals.errors import Exit


@click.command("triggers", short_help="Measure whether the agent loads the skill for the right requests.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@click.option("--description", metavar="TEXT", help="Compare this description with the current one. Edits nothing.")
@options("together", *AGENT, "changed_since", *INPUTS, *SPENDING, "reuse", "strict", "junit", "otel", *RESULTS)
def command(paths: tuple[Path, ...], description: str | None, **given: Any) -> Exit:
    """Measure whether the agent loads the skill for the right requests, and only for those.

    Runs the trigger queries and the cases that have `should_trigger`.
    """
    if description is None:
        from skill_evals.cli.results import measure_and_show

        return measure_and_show("triggers", paths, configure(given))
    if paths[1:] or given["together"]:
        raise click.UsageError("--description takes one skill. Name its neighbours with --with.")
    if given["junit"] or given["changed_since"] or given["otel"] not in (None, "off"):
        raise click.UsageError("--description goes with none of --junit, --changed-since and --otel.")

    from skill_evals.cli.progress import progress_display
    from skill_evals.cli.searches import show_searched
    from skill_evals.workflows.optimize import try_description

    config = configure(given)
    with progress_display() as progress:
        done = try_description(paths[0], config, description, progress)
    return show_searched(done, config)
