"""`approve`: accept the drafts that the user has read."""

from collections.abc import Sequence
from pathlib import Path

from skill_evals.command_result import CommandResult
from skill_evals.config import Config
from skill_evals.planning.selection import is_named, require_cases_exist, require_sound
from skill_evals.progress import Progress
from skill_evals.report.approval import ApprovalResult, describe
from skill_evals.settings import Settings
from skill_evals.suites import read_suites
from skill_evals.suites.editing import approving
from skill_evals.suites.model import Case, Query, Suite
from skill_evals.suites.paths import shown
from skill_evals.workflows.locate import each_that_can


def approve(paths: Sequence[Path], config: Config, progress: Progress) -> CommandResult:
    """Approve the drafts of every skill under `paths`. One whose files cannot be edited does not stop the others."""
    suites = read_suites(paths, config)
    require_cases_exist(config.settings.case, suites)
    results, code = each_that_can(suites, lambda suite: _approve(suite, config.settings), progress)
    return CommandResult(results, describe(results), code)


def _approve(suite: Suite, settings: Settings) -> ApprovalResult:
    require_sound(suite, cases=())
    drafts = approving.drafts_of(suite)
    chosen = [draft for draft in drafts if _is_chosen(draft.item, settings)]
    written = approving.approve(suite, chosen)
    return ApprovalResult(
        skill=suite.skill.name,
        files=[shown(path) for path in written],
        cases=[draft.item.id for draft in chosen if isinstance(draft.item, Case)],
        queries=sum(not draft.is_case for draft in chosen),
        drafts_left=len(drafts) - len(chosen),
    )


def _is_chosen(item: Case | Query, settings: Settings) -> bool:
    if isinstance(item, Query):
        return "queries" in settings.only or not (settings.only or settings.case)
    if settings.case:
        return is_named(item, settings.case)
    return "cases" in settings.only or not settings.only
