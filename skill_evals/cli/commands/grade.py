from pathlib import Path
from typing import Any

import click

from skill_evals.cli.options import JUDGE, PATH, RESULTS, configure, options
from skill_evals.errors import Exit


@click.command("grade", short_help="Grade stored runs against today's assertions.")
@click.argument("iteration", type=PATH)
@options("evals", *JUDGE, "pairwise", "jobs", "budget", "strict", "junit", *RESULTS)
def command(iteration: Path, **given: Any) -> Exit:
    """Grade stored runs against today's assertions. No agent runs, and earlier grades are kept.

    ITERATION is an iteration's folder, or a skill's path for its latest one.
    """
    from skill_evals.cli.progress import progress_display
    from skill_evals.cli.results import show_published
    from skill_evals.workflows.stored import grade

    config = configure(given)
    with progress_display() as progress:
        published = grade(iteration, config, progress)
    return show_published(published, config, "run `grade` again")
