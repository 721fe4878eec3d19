from pathlib import Path

import click

from skill_evals.cli.help import subcommand
from skill_evals.cli.options import PATH, options
from skill_evals.cli.output import run_and_show
from skill_evals.config import Config
from skill_evals.errors import Exit


@subcommand("approve", short_help="Accept the drafts that you have read.")
@click.argument("paths", nargs=-1, required=True, type=PATH)
@options(
    "approve",
    only="Approve only the cases, or only the queries.",
    case="Approve only this case, by id or name. Repeatable.",
)
def command(paths: tuple[Path, ...], config: Config) -> Exit:
    """Accept the drafted cases and queries of the skills under PATHS. Comments and layout stay.

    Read them first, in their files or in `skill-lift view`: an approved case's commands run with the same rights as
    your own.
    """
    from skill_evals.workflows.approve import approve

    if "assertions" in config.settings.only:
        raise click.UsageError("assertions are approved with their case; give --only cases, or --case ID.")
    return run_and_show(config, approve, paths, config)
