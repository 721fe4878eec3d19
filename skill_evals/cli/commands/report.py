from pathlib import Path
from typing import Any

import click

from skill_evals.cli.options import PATH, RESULTS, configure, options
from skill_evals.errors import Exit


@click.command("report", short_help="Rebuild an iteration's reports.")
@click.argument("iteration", type=PATH)
@options("strict", "junit", "otel", *RESULTS)
def command(iteration: Path, **given: Any) -> Exit:
    """Rebuild an iteration's reports from its stored runs. Calls no model.

    ITERATION is an iteration's folder, or a skill's path for its latest one. It may be one that skill-creator wrote.
    """
    from skill_evals.cli.progress import progress_display
    from skill_evals.cli.results import show_published
    from skill_evals.workflows.stored import report
    from skill_evals.workflows.traces import export_stored

    config = configure(given)
    published = report(iteration, config)
    with progress_display() as progress:
        export_stored(published.benchmarks, config, progress)
    return show_published(published, config)
