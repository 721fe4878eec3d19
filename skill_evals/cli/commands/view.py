from pathlib import Path

import click

from skill_evals.cli.help import subcommand
from skill_evals.cli.options import PATH, options
from skill_evals.cli.output import say, show
from skill_evals.config import Config
from skill_evals.errors import Exit


@subcommand("view", short_help="Review results and leave feedback in the browser.")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=PATH)
@options("view AGENT MODEL")
def command(paths: tuple[Path, ...], config: Config) -> Exit:
    """Review outputs, leave feedback, start runs, and see comparisons, trends, cost and suggestions.

    It shows every skill in the workspace, and those under PATH or, without one, under this folder. PATH may also be
    an iteration, or a workspace that skill-creator wrote. The options for the agent, the judge and the budget apply to
    each run that you start there.
    """
    import threading
    import webbrowser

    from skill_evals.server.app import serve

    def ready(address: str) -> None:
        show(address)
        say("Serving on this machine only. Ctrl-C stops it.")
        if not config.settings.no_open:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    serve(paths, config, ready)
    return Exit.MEASURED
