from pathlib import Path
from typing import Any

import click

from skill_evals.cli.options import AGENT, JUDGE, PATH, configure, options
from skill_evals.cli.output import say, show
from skill_evals.errors import Exit


@click.command("view", short_help="Review results, leave feedback and start runs in the browser.")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=PATH)
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="Default: 8642, or any free one.")
@click.option("--no-open", is_flag=True, help="Only print the address.")
@options("workspace", *AGENT, "activation", *JUDGE, "pairwise", "budget")
def command(paths: tuple[Path, ...], port: int | None, no_open: bool, **given: Any) -> Exit:
    """Review outputs, leave feedback, start runs, and see comparisons, trends, cost and suggestions.

    It shows every skill in the workspace, and those under PATH. PATH may also be an iteration, or a workspace that
    skill-creator wrote. The options for the agent, the judge and the budget apply to each run that you start there.
    """
    import threading
    import webbrowser

    from skill_evals.server.app import serve

    def ready(address: str) -> None:
        show(address)
        say("Serving on this machine only. Ctrl-C stops it.")
        if not no_open:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    serve(paths, configure(given), given, port, ready)
    return Exit.MEASURED
