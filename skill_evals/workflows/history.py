"""`history` and `compare`."""

from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from itertools import combinations
from pathlib import Path

from pydantic import ValidationError

from skill_evals.analysis import Benchmark, Comparison, compare
from skill_evals.analysis.status.history import History, HistoryEntry, entry_of, history_of
from skill_evals.command_result import CommandResult
from skill_evals.config import Config
from skill_evals.errors import InputError
from skill_evals.progress import Progress
from skill_evals.records import WITH_SKILL
from skill_evals.report.history import describe
from skill_evals.store import files
from skill_evals.store.imported import read_results
from skill_evals.store.index import Index
from skill_evals.store.iteration import Iteration
from skill_evals.store.workspace import SkillFolder, Workspace
from skill_evals.suites import find_subjects, read_skill
from skill_evals.workflows.locate import find_any_iteration
from skill_evals_runner.data import digest

_TOOL_VERSION = version("skill-lift") + digest(*HistoryEntry.model_fields)
"""Another version may analyse the same files differently."""


def history(paths: Sequence[Path], config: Config, progress: Progress) -> CommandResult:
    """Of the skills under `paths`, or of every skill in the workspace."""
    rebuild = config.settings.rebuild
    if paths:
        skills = map(read_skill, find_subjects(paths))
        folders = [Workspace.chosen(config.for_skill(skill).workspace).folder_of(skill) for skill in skills]
    else:
        folders = Workspace.chosen(config.settings.workspace).folders()
    for folder in folders if rebuild else ():
        folder.index.clear()
    histories = [_history_in(folder, rebuild) for folder in folders if folder.ours]
    if not histories:
        progress.note("No iterations yet. `skill-lift run PATH` makes the first.")
    return CommandResult(histories, "" if config.settings.json else "\n\n\n".join(map(describe, histories)))


def _history_in(folder: SkillFolder, rebuild: bool) -> History:
    skill, entries, damaged = folder.path.name, [], list[str]()
    with files.noting_damage(damaged):
        owner = folder.owner()
        skill = owner.skill if owner else skill
    for iteration in folder.iterations():
        with files.noting_damage(damaged):
            entries.append(_entry(iteration, folder.index, rebuild))
    return history_of(skill, str(folder.path), entries, folder.calls(), damaged)


def _entry(iteration: Iteration, index: Index, rebuild: bool) -> HistoryEntry:
    stamp = _TOOL_VERSION + iteration.stamp()  # Taken first, so that a file that changes meanwhile is read again.
    if not rebuild and (indexed := index.get(iteration, stamp)):
        with suppress(ValidationError):
            return HistoryEntry.model_validate_json(indexed)
    entry = entry_of(iteration.results(), files.read_if_present(iteration.benchmark_path, Benchmark))
    index.put(iteration, stamp, entry.model_dump_json())
    return entry


def comparison(a: Path, b: Path | None, config: Config) -> Comparison:
    """Without `b`, the skill's last two iterations that can be compared."""
    sides = [find_any_iteration(path, config) for path in (a, b) if path]
    if not b and not (sides := last_comparable(SkillFolder.of(sides[0]).iterations())):
        raise InputError(f"{a}: has no two iterations that graded the same case. Edit the skill, and run it again.")
    return compare(*map(read_results, sides))


def last_comparable(iterations: Sequence[Iteration]) -> list[Iteration]:
    """The latest two that graded a case in common, the older first. One that was stopped is a last resort."""
    stopped: list[tuple[Iteration, set[str | None]]] = []
    whole: list[tuple[Iteration, set[str | None]]] = []
    for iteration in reversed(iterations):
        with suppress(InputError):
            results = read_results(iteration)
            cases = {run.record.case for run in results.runs if run.grading and run.record.arm == WITH_SKILL}
            if not results.manifest.stopped and (later := next((it for it, its in whole if its & cases), None)):
                return [iteration, later]
            (stopped if results.manifest.stopped else whole).append((iteration, cases))
    pairs = combinations(sorted(whole + stopped, key=lambda pair: -iterations.index(pair[0])), 2)
    return next(([older, newer] for (newer, its), (older, theirs) in pairs if its & theirs), [])
