from pathlib import Path

import click

from skill_evals.cli.help import subcommand
from skill_evals.cli.options import PATH, options
from skill_evals.cli.output import run_and_show
from skill_evals.config import Config
from skill_evals.errors import Exit


@subcommand("status", short_help="Say which skills need you, worst first.")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=PATH)
@options("status RESULTS")
def command(paths: tuple[Path, ...], config: Config) -> Exit:
    """Give each skill's state, lift, size and extra cost, worst first.

    Calls no model. Without PATH, it covers the skills under this folder.
    """
    from skill_evals.workflows.status import status

    return run_and_show(config, status, paths, config)
