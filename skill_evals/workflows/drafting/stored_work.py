"""The cases that have runs but no assertions, and what those runs made."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from skill_evals.judging import documents
from skill_evals.store.iteration import Iteration
from skill_evals.store.runs import RunFolder
from skill_evals.store.workspace import SkillFolder
from skill_evals.suites.model import Case, Suite

ArmRun = tuple[str, RunFolder]
"""A stored run, with the name of its arm."""
_RUNS_PER_ARM = 2
_FILES_PER_RUN = 5
_OUTPUT_CHARS = 8000


def awaiting_assertions(suite: Suite, folder: SkillFolder) -> Iterator[tuple[Case, list[ArmRun]]]:
    """Each case that has no assertions, with its latest stored runs on the prompt that it has today."""
    waiting = {case.key: case for case in suite.cases if not case.assertions and case.should_trigger is not False}
    for iteration, manifest in folder.readable_iterations():
        keys = [then.key for then in manifest.cases if _asks_the_same(then, waiting.get(then.key))]
        if not keys:
            continue
        runs = _sample_runs(iteration)
        for key in keys:
            if key in runs:
                yield waiting.pop(key), runs[key]


def outputs_of(runs: Sequence[ArmRun], room: int) -> list[dict[str, Any]]:
    """The answers and the files of these runs, cut to about `room` characters in all."""
    share = min(_OUTPUT_CHARS, room // len(runs))
    return [{"arm": arm, "work": _work(folder, share)} for arm, folder in runs]


def _asks_the_same(then: Case, today: Case | None) -> bool:
    return today is not None and then.prompt == today.prompt and then.follow_ups == today.follow_ups


def _sample_runs(iteration: Iteration) -> dict[str | None, list[ArmRun]]:
    """The first few runs of each arm that ended normally, with their arms, by the key of their case."""
    runs: dict[str | None, list[ArmRun]] = {}
    for run in iteration.runs():
        if not run.record.failure and run.record.number <= _RUNS_PER_ARM:
            runs.setdefault(run.record.case, []).append((run.record.arm, iteration.folder_of(run)))
    return runs


def _work(folder: RunFolder, room: int) -> dict[str, Any]:
    files = list(folder.outputs().items())[:_FILES_PER_RUN]
    share = room // (len(files) + 1)
    return {"answer": folder.answer()[:share], "files": {name: _text_of(name, path)[:share] for name, path in files}}


def _text_of(name: str, path: Path) -> str:
    try:
        return documents.text(name, documents.load(path))
    except (documents.Corrupt, documents.Unreadable):
        return "[not shown]"
