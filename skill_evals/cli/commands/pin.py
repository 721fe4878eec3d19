from pathlib import Path
from typing import Any

import click

from skill_evals.cli.options import PATH, RESULTS, configure, options
from skill_evals.cli.output import show, show_json
from skill_evals.errors import Exit


@click.command("pin", short_help="Record the scores that --strict holds later runs to.")
@click.argument("iteration", type=PATH)
@options("evals", *RESULTS)
def command(iteration: Path, **given: Any) -> Exit:
    """Write evals/pin.json: the scores that `run --strict` holds later runs to. Commit it.

    ITERATION is an iteration's folder, or a skill's path for its latest one.
    """
    from skill_evals.cli.progress import progress_display
    from skill_evals.workflows.publish import shown
    from skill_evals.workflows.stored import pin

    config = configure(given)
    with progress_display() as progress:
        made, path = pin(iteration, config, progress)
    if config.settings.json:
        show_json([made])
    else:
        show(f"Wrote {shown(path)}. Commit it, and `run --strict` will hold {made.skill} to these scores.")
    return Exit.MEASURED
