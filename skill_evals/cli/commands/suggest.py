from pathlib import Path

import click

from skill_evals.cli.help import subcommand
from skill_evals.cli.options import PATH, options
from skill_evals.cli.output import run_and_show
from skill_evals.config import Config
from skill_evals.errors import Exit, InputError


@subcommand("suggest", short_help="Propose edits of the body, from the last run's failures.")
@click.argument("skill", type=PATH)
@options("suggest AGENT MODEL GRADING CASES STUDY RESULTS")
def command(skill: Path, config: Config) -> Exit:
    """Propose exact edits of the body, from the failures, feedback and transcripts of the last iteration.

    The judge's model writes them, and never sees a held-out case. The skill changes only with --apply.
    """
    from skill_evals.command_result import CommandResult
    from skill_evals.progress import Progress
    from skill_evals.studies.suggest.study import apply, propose, try_out
    from skill_evals.workflows.locate import after_a_study, one_skill

    tried = config.settings.try_suggestion
    applied = config.settings.apply_suggestion
    if tried is not None and applied is not None:
        raise InputError("give --try or --apply, not both")
    if config.settings.dry_run and tried is None:
        raise InputError("--dry-run goes with --try; proposing takes one request, and applying none")
    if config.settings.rejudge and tried is None:
        raise InputError("--rejudge goes with --try, since nothing else here is graded")
    suite, settings = one_skill(skill, config)
    if tried is not None:
        agent_was_named = config.sets("agent", suite.skill) or config.sets("model", suite.skill)
        return run_and_show(config, try_out, tried, agent_was_named, suite, settings)
    if applied is not None:

        def apply_it(progress: Progress) -> CommandResult:
            return after_a_study(apply(applied, suite, settings, progress), settings, progress)

        return run_and_show(config, apply_it)
    return run_and_show(config, propose, suite, settings)
