"""Reading an iteration that skill-creator wrote. Only its grading rows and timings are believed, not its totals."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, Field, ValidationError

from skill_evals.checks.about_skill import only_says_skill_was_used
from skill_evals.errors import InputError
from skill_evals.records import (
    OLD_SKILL,
    WITH_SKILL,
    WITHOUT_SKILL,
    Grade,
    Grading,
    Manifest,
    Provenance,
    Results,
    RunRecord,
    StoredRun,
    Tokens,
    Ungraded,
)
from skill_evals.store.iteration import Iteration, natural
from skill_evals.suites.model import Case
from skill_evals_runner.data import Data

_ARMS = {WITH_SKILL: WITH_SKILL, "new_skill": WITH_SKILL, WITHOUT_SKILL: WITHOUT_SKILL, OLD_SKILL: OLD_SKILL}
_ROW_KEYS = ("expectations", "assertion_results", "evaluations")


class _Row(Data):
    text: str = Field(validation_alias=AliasChoices("text", "assertion", "name"))
    passed: bool | None
    evidence: Any = None


def imported_iterations(path: Path) -> list[Iteration]:
    """Its `iteration-*` folders that hold cases, oldest first, and then the folder itself if it does."""
    candidates = [*sorted(path.glob("iteration-*"), key=lambda folder: natural(folder.name)), path]
    return [Iteration(folder.resolve()) for folder in candidates if _case_folders(folder)]


def find_imported(path: Path) -> Iteration | None:
    return next(reversed(imported_iterations(path)), None)


def read_results(iteration: Iteration) -> Results:
    """An iteration's results, whichever tool wrote it."""
    return iteration.results() if iteration.ours else read_imported(iteration)


def read_imported(iteration: Iteration) -> Results:
    cases: list[Case] = []
    runs: list[StoredRun] = []
    metadata = _table(iteration.path / "benchmark.json", lenient=True).get("metadata")
    metadata = metadata if isinstance(metadata, dict) else {}
    skill = _stated(metadata, "skill_name") or iteration.path.parent.name.removesuffix("-workspace")
    for folder in _case_folders(iteration.path):
        cases.append(_case(folder))
        runs += _runs(iteration, folder, cases[-1].key, skill)
    if not any(run.grading for run in runs):
        raise InputError(f"{iteration.path}: no run in it has a grading.json")
    arms = {run.record.arm for run in runs}
    baselines = [arm for arm in (OLD_SKILL, WITHOUT_SKILL) if arm in arms]
    notes = ["Another tool wrote this iteration. The totals are recomputed from its grading rows."]
    if len(baselines) > 1:
        notes.append("It has both baselines. The lift is against old_skill, and without_skill is left out.")
    unknown = sorted(set[str]().union(*map(_unknown_arms, _case_folders(iteration.path))))
    if unknown:
        notes.append(f"The grades under {', '.join(unknown)} are left out. The known arms are {', '.join(_ARMS)}.")
    manifest = Manifest(
        kind="imported",
        skill=skill,
        created_at=_date(metadata, iteration),
        provenance=Provenance(agent="unknown", model=_stated(metadata, "executor_model")),
        runs=max(Counter((run.record.case, run.record.arm) for run in runs).values()),
        activation="unknown",
        baseline_arm=baselines[0] if baselines else None,
        cases=tuple(cases),
        triggers=False,
        notes=tuple(notes),
    )
    return Results(iteration.name, manifest, runs)


def _case_folders(path: Path) -> list[Path]:
    folders = {arm.parent for name in _ARMS for pattern in ("*", "runs/*") for arm in path.glob(f"{pattern}/{name}/")}
    return sorted(folders, key=lambda folder: natural(folder.name))


def _unknown_arms(case: Path) -> set[str]:
    graded = (path for pattern in ("*/grading.json", "*/run-*/grading.json") for path in case.glob(pattern))
    return {path.relative_to(case).parts[0] for path in graded} - _ARMS.keys()


def _case(folder: Path) -> Case:
    metadata = _table(folder / "eval_metadata.json")
    key = folder.name.removeprefix("eval-")
    return Case(
        id=_case_id(metadata, key),
        key=key,
        name=_stated(metadata, "eval_name") or key,
        prompt=str(metadata.get("prompt") or ""),
    )


def _case_id(metadata: dict[str, Any], key: str) -> int | str:
    """The id that the case states, else the number that its folder's name opens with, else that name."""
    stated = metadata.get("eval_id")
    if isinstance(stated, int | str):
        return stated
    leading = re.match(r"\d{1,9}\b", key)
    return int(leading[0]) if leading else key


def _runs(iteration: Iteration, case: Path, key: str, skill: str) -> Iterator[StoredRun]:
    if (case / WITH_SKILL).is_dir() and (case / "new_skill").is_dir():
        raise InputError(f"{case}: has both with_skill and new_skill, so it is unclear which is the tested version")
    for written, arm in _ARMS.items():
        folder = case / written
        if not folder.is_dir():
            continue
        places = sorted(folder.glob("run-*/"), key=lambda place: natural(place.name)) or [folder]
        for number, place in enumerate(places, 1):
            grading = _table(place / "grading.json")
            # Beside the arms, a timing counts only where it says which arm it is for.
            timing = _table(place / "timing.json") or _table(case / "timing.json").get(written) or grading.get("timing")
            record = _record(key, arm, number, timing if isinstance(timing, dict) else {})
            graded = _grading(place / "grading.json", grading, skill) if grading else None
            yield StoredRun(place.relative_to(iteration.path).as_posix(), record, graded)


def _record(key: str, arm: str, number: int, timing: dict[str, Any]) -> RunRecord:
    seconds = _positive(timing, "total_duration_seconds")
    milliseconds = _positive(timing, "duration_ms")
    if seconds is None and milliseconds is not None:
        seconds = milliseconds / 1000
    tokens = _positive(timing, "total_tokens")
    return RunRecord(
        case=key,
        arm=arm,
        number=number,
        status="completed",
        seconds=seconds,
        tokens=Tokens(unsplit=int(tokens)) if tokens else None,
        provenance=Provenance(agent="unknown"),
    )


def _grading(path: Path, table: dict[str, Any], skill: str) -> Grading:
    lists = [key for key in _ROW_KEYS if isinstance(table.get(key), list)]
    key = max(lists, key=lambda key: bool(table[key]), default=None)
    if key is None:
        raise InputError(f"{path}: found the keys {', '.join(table)}; expected a list under {' or '.join(_ROW_KEYS)}")
    grades = []
    ungraded = []
    for number, written in enumerate(table[key], 1):
        try:
            row = _Row.model_validate(written)
        except ValidationError as error:
            raise InputError(f"{path}: row {number} of {key} needs `text`, and `passed` as true or false") from error
        about_skill = only_says_skill_was_used(row.text, skill)
        if row.passed is None:
            ungraded.append(Ungraded(text=row.text, reason="It was stored without a verdict.", about_skill=about_skill))
        else:
            evidence = str(row.evidence or "")
            grades.append(Grade(text=row.text, passed=row.passed, evidence=evidence, about_skill=about_skill))
    return Grading.of(grades, ungraded)


def _table(path: Path, lenient: bool = False) -> dict[str, Any]:
    if not path.is_file():
        return {}
    try:
        table = json.loads(path.read_text(encoding="utf-8-sig"))
        if not isinstance(table, dict):
            raise ValueError("expected a JSON object")
    except (OSError, ValueError, RecursionError) as error:
        if lenient:
            return {}
        raise InputError(f"{path}: {error}") from error
    return table


def _positive(table: dict[str, Any], key: str) -> float | None:
    """The number under `key`, or None. These workspaces write 0 for what was not measured."""
    value = table.get(key)
    return value if isinstance(value, int | float) and 0 < value < float("inf") else None


def _stated(table: dict[str, Any], key: str) -> str | None:
    """The text under `key`, unless it is a placeholder such as `<model-name>`."""
    value = table.get(key)
    return value if isinstance(value, str) and not value.startswith("<") else None


def _date(metadata: dict[str, Any], iteration: Iteration) -> datetime:
    try:
        return datetime.fromisoformat(_stated(metadata, "timestamp") or "")
    except ValueError:
        return datetime.fromtimestamp(_case_folders(iteration.path)[0].stat().st_mtime, UTC)
