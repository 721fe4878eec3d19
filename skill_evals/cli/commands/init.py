from pathlib import Path

import click

from skill_evals.cli.help import subcommand
from skill_evals.cli.options import PATH, options
from skill_evals.cli.output import run_and_show
from skill_evals.config import Config
from skill_evals.errors import Exit


@subcommand("init", short_help="Start or extend a skill's suite.")
@click.argument("skill", type=PATH)
@options("init MODEL RESULTS")
def command(skill: Path, config: Config) -> Exit:
    """Write a starter suite and trigger file, or add drafts for you to review. Never overwrites.

    Only --draft calls a model. Without --from-transcript, SKILL may be a folder of skills.
    """
    from skill_evals.workflows.init import init
    from skill_evals.workflows.locate import for_each_skill

    settings = config.settings
    if settings.draft and settings.from_transcript:
        raise click.UsageError("give --draft or --from-transcript, not both.")
    if (settings.only and not settings.draft) or ((settings.request or settings.as_) and not settings.from_transcript):
        raise click.UsageError("--only goes with --draft; --request and --as go with --from-transcript.")
    if settings.draft:
        from skill_evals.workflows.drafting.batch import draft

        return run_and_show(config, draft, skill, config)
    if "dry_run" in config.flags:
        raise click.UsageError("--dry-run goes with --draft, since nothing else here costs anything.")
    if settings.rejudge:
        raise click.UsageError("--rejudge goes with --draft, since nothing else here asks the judge.")
    if settings.from_transcript:
        return run_and_show(config, init, skill, config)
    return run_and_show(config, for_each_skill, init, init, skill, config)
