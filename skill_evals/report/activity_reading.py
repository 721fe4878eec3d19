"""Reads an iteration's transcripts and its copy of the skill, for `analysis.activity`."""

from pathlib import Path

from skill_evals.analysis import Benchmark
from skill_evals.analysis.activity.files import SkillFiles
from skill_evals.analysis.activity.survey import ActivitySurvey
from skill_evals.analysis.size import tokens_in
from skill_evals.errors import InputError
from skill_evals.judging.gaps import reasons_in, unreported
from skill_evals.records import Results, StoredRun
from skill_evals.store.iteration import Iteration
from skill_evals.store.runs import TRANSCRIPT
from skill_evals.suites import read_skill
from skill_evals_runner.events import Event

_DAMAGED = "A run's transcript is missing or damaged."


def with_activity(benchmark: Benchmark, results: Results, iteration: Iteration) -> Benchmark:
    """The benchmark with what its runs did, if they are runs of cases that have transcripts of ours."""
    if not iteration.ours or results.manifest.kind == "imported":
        return benchmark
    snapshot = iteration.snapshot_path
    survey = ActivitySurvey(results, SkillFiles(results.manifest.skill, _texts_in(snapshot)), _body_tokens(snapshot))
    if not survey.runs:
        return benchmark
    for run in survey.runs:
        survey.add(run, *_record_of(run, iteration))
    return benchmark.model_copy(update={"activity": survey.activity()})


def _record_of(run: StoredRun, iteration: Iteration) -> tuple[list[Event], str | None]:
    """A run's events, and why they may lack a call or a result."""
    folder = iteration.folder_of(run)
    try:
        if not _lies_in(folder.transcript_path, iteration.path) or folder.damage(TRANSCRIPT):
            return [], _DAMAGED
        events = folder.events()
    except (InputError, OSError):
        return [], _DAMAGED
    gaps = reasons_in(events, "calls", "input", "results")
    return events, gaps[0] if gaps else unreported(run.record, events)


def _texts_in(snapshot: Path) -> dict[str, str]:
    """The text of each file by its path. That of a binary one is empty."""
    texts = {}
    for path in snapshot.rglob("*"):
        if path.is_file() and _lies_in(path, snapshot.parent):
            content = path.read_bytes()
            texts[path.relative_to(snapshot).as_posix()] = "" if b"\0" in content else content.decode(errors="replace")
    return texts


def _body_tokens(snapshot: Path) -> int | None:
    try:
        return tokens_in(read_skill(snapshot).body.strip()) or None
    except InputError:  # A plugin that is tested whole has no SKILL.md.
        return None


def _lies_in(path: Path, folder: Path) -> bool:
    """Whether no link leads it out of the folder. A workspace may come from someone else."""
    return path.resolve().is_relative_to(folder.resolve())
