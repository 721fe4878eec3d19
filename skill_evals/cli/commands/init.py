from pathlib import Path
from typing import Any

import click

from skill_evals.cli.options import INPUTS, PATH, RESULTS, configure, options
from skill_evals.cli.output import say, show, show_json
from skill_evals.errors import Exit

_PARTS = ("cases", "queries", "assertions")


@click.command("init", short_help="Start or extend a skill's suite.")
@click.argument("skill", type=PATH)
@click.option("--draft", is_flag=True, help="Have the judge's model propose cases, queries and missing assertions.")
@click.option("--only", type=click.Choice(_PARTS), multiple=True, help="Draft only this part. Repeatable.")
@click.option(
    "--from-transcript", "log", type=PATH, metavar="FILE", help="Turn a Claude Code conversation's log into a draft."
)
@click.option("--request", type=click.IntRange(1), metavar="N", help="Which of the conversation's requests went wrong.")
@click.option(
    "--as",
    "kind",
    type=click.Choice(("case", "trigger", "no-trigger")),
    help="What the request becomes. Default: a case if the skill loaded, else a query that should trigger.",
)
@options(*INPUTS, "judge", "judge_model", "judge_url", "budget", *RESULTS)
def command(
    skill: Path,
    draft: bool,
    only: tuple[str, ...],
    log: Path | None,
    request: int | None,
    kind: str | None,
    **given: Any,
) -> Exit:
    """Write a starter suite and trigger file, or add drafts for you to review. Never overwrites.

    Only --draft calls a model.
    """
    from skill_evals.cli.progress import progress_display
    from skill_evals.report.additions import describe
    from skill_evals.workflows import init
    from skill_evals_runner.environment import at_home

    if draft and log:
        raise click.UsageError("give --draft or --from-transcript, not both.")
    if (only and not draft) or ((request or kind) and not log):
        raise click.UsageError("--only goes with --draft; --request and --as go with --from-transcript.")
    config = configure(given)
    if draft and config.settings.dry_run:
        raise click.UsageError("--draft has no dry run, and `dry_run` is set; --budget limits what it spends.")
    with progress_display() as progress:
        if log:
            added = init.from_transcript(skill, at_home(log), request, kind, config, progress)
        else:
            added = init.draft(skill, only or _PARTS, config, progress) if draft else init.start(skill, config)
    if config.settings.json:
        show_json([added])
    else:
        show(describe(added, drafting=draft))
    if added.stopped:
        say(f"stopped: {added.stopped}")
    return Exit.INCOMPLETE if added.stopped else Exit.MEASURED
