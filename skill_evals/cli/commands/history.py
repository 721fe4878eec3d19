from pathlib import Path
from typing import Any

import click

from skill_evals.cli.options import PATH, RESULTS, configure, options
from skill_evals.cli.output import say, show, show_json
from skill_evals.errors import Exit


@click.command("history", short_help="List past iterations, with their scores and what they cost.")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=PATH)
@click.option("--rebuild", is_flag=True, help="Build the index again from the workspace's files.")
@click.option(
    "--from-logs", "logs", type=PATH, metavar="DIR", help="Rank skills by their real use in Claude Code's logs instead."
)
@options(*RESULTS)
def command(paths: tuple[Path, ...], rebuild: bool, logs: Path | None, **given: Any) -> Exit:
    """List past iterations, with their scores and what they cost. Without PATH, every skill in the workspace."""
    if logs:
        if rebuild:
            raise click.UsageError("--rebuild does not go with --from-logs, which keeps no index.")
        return _show_usage(logs, paths, given)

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


def _show_usage(logs: Path, paths: tuple[Path, ...], given: dict[str, Any]) -> Exit:
    from skill_evals.analysis.usage import DAYS
    from skill_evals.cli.progress import progress_display
    from skill_evals.report.usage import describe
    from skill_evals.workflows.logs import usage
    from skill_evals_runner.environment import at_home

    config = configure(given)
    with progress_display() as progress:
        found = usage(at_home(logs), paths, config, progress)
    if config.settings.json:
        show_json(found)
    elif found:
        show(describe(found))
    if not found:
        say(f"These logs show no use of {'those skills' if paths else 'a skill'} in the last {DAYS} days.")
    return Exit.MEASURED
