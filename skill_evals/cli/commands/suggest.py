from pathlib import Path
from typing import Any

import click

from skill_evals.cli.options import AGENT, JUDGE, PATH, RESULTS, SPENDING, configure, options
from skill_evals.cli.output import say, show, show_json
from skill_evals.errors import Exit, InputError


@click.command("suggest", short_help="Propose edits to a skill's body, from its last iteration.")
@click.argument("skill", type=PATH)
@click.option("--try", "tried", type=int, metavar="N", help="Measure suggestion N on a copy, against the skill.")
@click.option("--apply", "applied", type=int, metavar="N", help="Make suggestion N in the skill.")
@options(*AGENT, "case", "evals", *JUDGE, *SPENDING, "reuse", *RESULTS)
def command(skill: Path, tried: int | None, applied: int | None, **given: Any) -> Exit:
    """Propose exact edits from the failures, feedback and transcripts of the last iteration's dev cases.

    The judge's model writes them. The skill changes only with --apply.
    """
    from skill_evals.cli.progress import progress_display
    from skill_evals.cli.results import show_estimates, show_published
    from skill_evals.report import improvements
    from skill_evals.workflows import suggest

    config = configure(given)
    if tried is not None and applied is not None:
        raise InputError("give --try or --apply, not both")
    if config.settings.dry_run and tried is None:
        raise InputError("--dry-run goes with --try; proposing takes one request, and applying none")
    if tried is not None and config.settings.dry_run:
        with progress_display() as progress:
            estimate = suggest.preview_trial(skill, tried, config, progress)
        show_estimates([estimate], config)
        return Exit.MEASURED
    if tried is not None:
        with progress_display() as progress:
            published = suggest.try_out(skill, tried, config, progress)
        return show_published(published, config)
    with progress_display() as progress:
        found = suggest.propose(skill, config, progress) if applied is None else suggest.apply(skill, applied, config)
    if applied is not None:
        say(improvements.applied(found.suggestions[applied - 1], str(skill)))
    if config.settings.json:
        show_json([found])
    elif applied is None:
        show(improvements.suggestions(found))
    return Exit.MEASURED
