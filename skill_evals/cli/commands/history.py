from pathlib import Path

import click

from skill_evals.cli.help import subcommand
from skill_evals.cli.options import PATH, options
from skill_evals.cli.output import run_and_show
from skill_evals.config import Config
from skill_evals.errors import Exit


@subcommand("history", short_help="List past iterations, with their scores and what they cost.")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=PATH)
@options("history RESULTS")
def command(paths: tuple[Path, ...], config: Config) -> Exit:
    """List past iterations, with their scores and what they cost. Without PATH, every skill in the workspace."""
    from skill_evals.workflows.history import history
    from skill_evals.workflows.logs import usage

    if not config.settings.from_logs:
        return run_and_show(config, history, paths, config)
    if config.settings.rebuild:
        raise click.UsageError("--rebuild does not go with --from-logs, which keeps no index.")
    return run_and_show(config, usage, config.settings.from_logs, paths, config)
