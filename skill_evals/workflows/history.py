"""`history`: each skill's iterations, versions and spending."""

from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from pydantic import ValidationError

from skill_evals.analysis import Benchmark
from skill_evals.analysis.status.history import History, HistoryEntry, entry_of, history_of
from skill_evals.command_result import CommandResult
from skill_evals.config import Config
from skill_evals.progress import Progress
from skill_evals.report.history import describe
from skill_evals.store import files
from skill_evals.store.index import Index
from skill_evals.store.iteration import Iteration
from skill_evals.store.workspace import SkillFolder, Workspace
from skill_evals.suites import find_subjects, read_skill
from skill_evals_runner.data import digest

_TOOL_VERSION = version("skill-lift") + digest(*HistoryEntry.model_fields, *Benchmark.model_fields)
"""Another version may analyse the same files differently."""


def history(paths: Sequence[Path], config: Config, progress: Progress) -> CommandResult:
    """Of the skills under `paths`, or of every skill in the workspace."""
    rebuild = config.settings.rebuild
    if paths:
        skills = map(read_skill, find_subjects(paths))
        folders = [Workspace.chosen(config.for_skill(skill).workspace).folder_of(skill) for skill in skills]
    else:
        folders = Workspace.chosen(config.settings.workspace).folders()
    if rebuild:
        for folder in folders:
            folder.index.clear()
    histories = [_history_in(folder, rebuild) for folder in folders if folder.ours]
    if not histories:
        progress.note("No iterations yet. `skill-lift run PATH` makes the first.")
    return CommandResult(histories, "" if config.settings.json else "\n\n\n".join(map(describe, histories)))


def _history_in(folder: SkillFolder, rebuild: bool) -> History:
    skill = folder.path.name
    entries = []
    damaged: list[str] = []
    with files.noting_damage(damaged):
        owner = folder.owner()
        skill = owner.skill if owner else skill
    for iteration in folder.iterations():
        with files.noting_damage(damaged):
            entries.append(_entry(iteration, folder.index, rebuild))
    return history_of(skill, str(folder.path), entries, folder.calls(), damaged)


def _entry(iteration: Iteration, index: Index, rebuild: bool) -> HistoryEntry:
    stamp = _TOOL_VERSION + iteration.stamp()  # Taken first, so that a file that changes meanwhile is read again.
    indexed = None if rebuild else index.get(iteration, stamp)
    if indexed:
        with suppress(ValidationError):
            return HistoryEntry.model_validate_json(indexed)
    entry = entry_of(iteration.results(), files.read_if_present(iteration.benchmark_path, Benchmark))
    index.put(iteration, stamp, entry.model_dump_json())
    return entry
