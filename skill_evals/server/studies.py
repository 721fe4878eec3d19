"""The values of the pages that show a study: Audit, Suggestions and Improve."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from starlette.exceptions import HTTPException

from skill_evals.errors import InputError
from skill_evals.server.catalog import SkillEntry
from skill_evals.server.flags import for_a_shell, study_arguments
from skill_evals.server.history import is_plain_folder
from skill_evals.server.orders import suggest_arguments
from skill_evals.server.pickers import plain_caption
from skill_evals.store import files
from skill_evals.store.iteration import Iteration
from skill_evals.studies.audit.report import page_values
from skill_evals.studies.audit.study import audit_of
from skill_evals.studies.improve.analysis import Improvement
from skill_evals.studies.improve.study import BodyStudy
from skill_evals.studies.improve.winner import WinnerState, winner_state
from skill_evals.studies.suggest import records as suggestions
from skill_evals.studies.suggest.edits import standing
from skill_evals.suites import bundle
from skill_evals_runner.job import Bundle


def audit_values(entry: SkillEntry, asked: str | None) -> dict[str, Any]:
    audits = [each for each in _newest_first(entry, "audit") if is_plain_folder(each.snapshot_path)]
    chosen = _chosen(entry, audits, asked)
    values = page_values(audit_of(chosen), chosen) if chosen else {"page": None}
    return {"audits": _captions(audits), "chosen": chosen and chosen.name, "command": _command("audit", entry)} | values


def suggestion_values(entry: SkillEntry) -> dict[str, Any]:
    skill = _as_it_is_now(entry)
    return {
        "stored": suggestions.read(entry.folder),
        "standing": partial(_standing, skill=skill),
        "last_trial": next((trial.name for trial in _newest_first(entry, "trial")), None),
        "has_skill": skill is not None,
        "command": for_a_shell(suggest_arguments(entry)),
    }


def improvement_values(entry: SkillEntry, asked: str | None) -> dict[str, Any]:
    searches = _newest_first(entry, "improve")
    chosen = _chosen(entry, searches, asked)
    result = files.read_if_present(BodyStudy.result_path(chosen), Improvement) if chosen else None
    return {
        "searches": _captions(searches),
        "chosen": chosen and chosen.name,
        "is_latest": chosen in searches[:1],
        "result": result,
        "page": result and BodyStudy.in_words(result)[0],
        "winner": _state_of_winner(entry, chosen, result) if chosen and result and result.kept else None,
        "command": _command("improve", entry),
    }


def _newest_first(entry: SkillEntry, kind: str) -> list[Iteration]:
    return [each for each in reversed(entry.folder.iterations(kind)) if entry.holds(each.path)]


def _chosen(entry: SkillEntry, stored: list[Iteration], asked: str | None) -> Iteration | None:
    found = next((each for each in stored if not asked or each.name == asked), None)
    if asked and not found:
        raise HTTPException(404, f"{entry.id} has no {asked}.")
    return found


def _captions(stored: Iterable[Iteration]) -> dict[str, str]:
    return {each.name: plain_caption(each) for each in stored}


def _command(study: str, entry: SkillEntry) -> str:
    latest = next(reversed(entry.iterations()), None)
    return for_a_shell(study_arguments(study, entry, latest))


def _as_it_is_now(entry: SkillEntry) -> Bundle | None:
    with suppress(InputError):  # Without the skill, only what was recorded can be shown.
        suite = entry.suite()
        return bundle(suite.skill.path, private=suite.private)
    return None


def _standing(item: suggestions.Suggestion, skill: Bundle | None) -> str:
    if skill:
        return standing(item, skill)
    return "applied" if item.applied else "open"


def _state_of_winner(entry: SkillEntry, search: Iteration, result: Improvement) -> WinnerState:
    skill = _as_it_is_now(entry)
    with suppress(InputError):
        if skill and is_plain_folder(search.snapshot_path):
            return winner_state(result, bundle(search.snapshot_path, name=result.skill), skill)
    return "applied" if result.applied else "open"
