from pathlib import Path

import click

from skill_evals.cli.options import PATH, options
from skill_evals.cli.output import run_and_show
from skill_evals.config import Config
from skill_evals.errors import Exit


@click.command("init", short_help="Start or extend a skill's suite.")
@click.argument("skill", type=PATH)
@options("init MODEL RESULTS")
def command(skill: Path, config: Config) -> Exit:
    """Write a starter suite and trigger file, or add drafts for you to review. Never overwrites.

    Only --draft calls a model. Without that or --from-transcript, SKILL may be a folder of skills.
    """
    from skill_evals.workflows.init import init
    from skill_evals.workflows.locate import for_each_skill

    settings = config.settings
    if settings.draft and settings.from_transcript:
        raise click.UsageError("give --draft or --from-transcript, not both.")
    if (settings.only and not settings.draft) or ((settings.request or settings.as_) and not settings.from_transcript):
        raise click.UsageError("--only goes with --draft; --request and --as go with --from-transcript.")
    if settings.draft and settings.dry_run:
        raise click.UsageError("--draft has no dry run, and `dry_run` is set; --budget limits what it spends.")
    if settings.draft or settings.from_transcript:
        return run_and_show(config, init, skill, config)
    return run_and_show(config, for_each_skill, init, init, skill, config)
