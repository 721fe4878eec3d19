"""One iteration's folder. Searches such as `optimize-1` use the same layout, with arms of their own."""

import itertools
import re
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from skill_evals.errors import InputError
from skill_evals.records import WITH_SKILL, Manifest, Preference, Results, StoredRun
from skill_evals.store import files
from skill_evals.store.costs import CostLog
from skill_evals.store.folder import Blobs
from skill_evals.store.runs import BLOBS, GRADING, RECORD, RunFolder
from skill_evals.suites.model import Case
from skill_evals_runner.data import Data, digest
from skill_evals_runner.job import Surroundings

MANIFEST = "iteration.json"
COST_LOG = "costs.jsonl"
_RUN_FOLDERS = ("eval-*/*/run-*", "triggers/query-*/run-*", "triggers/query-*/*/run-*")
_PREFERENCES = "eval-*/pairwise-*.json"


class EvalMetadata(Data):
    """eval_metadata.json, in the shape that skill-creator reads."""

    eval_id: int | str
    eval_name: str
    prompt: str
    assertions: tuple[str, ...]


def natural(text: str) -> list[tuple[int, str]]:
    """A sort key that puts run-2 before run-10."""
    return [(int(digits or 0), rest) for digits, rest in re.findall(r"(\d{0,9})(\D*)", text)]


@dataclass(frozen=True)
class Iteration:
    """Reads and writes one iteration's manifest, runs and reports."""

    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def ours(self) -> bool:
        """False for a folder that another tool wrote."""
        return (self.path / MANIFEST).is_file()

    @property
    def has_lost_its_manifest(self) -> bool:
        """Whether it holds runs of ours, and no iteration.json."""
        return not self.ours and any(self.path.glob(f"*/*/*/{RECORD}"))

    @property
    def snapshot_path(self) -> Path:
        return self.path / "skill-snapshot"

    @property
    def old_snapshot_path(self) -> Path:
        return self.path / "old-skill-snapshot"

    @property
    def surroundings_path(self) -> Path:
        return self.path / "surroundings.json"

    def surroundings(self) -> Surroundings | None:
        """The plugin and the linked files that were staged with the snapshot."""
        return files.read_if_present(self.surroundings_path, Surroundings)

    @property
    def benchmark_path(self) -> Path:
        return self.report_path("benchmark.json")

    @property
    def blobs(self) -> Blobs:
        return Blobs(self.path / BLOBS)

    @property
    def costs(self) -> CostLog:
        """The log that it shares with the skill's other iterations."""
        return CostLog(self.path.parent / COST_LOG)

    def report_path(self, name: str) -> Path:
        """Where a report goes. Another tool's files are never overwritten."""
        return self.path / name if self.ours else self.path / "skill-lift" / name

    def case_run(self, key: str, arm: str, number: int) -> RunFolder:
        return RunFolder(self.path / f"eval-{key}" / arm / f"run-{number}", self.blobs)

    def control_run(self, key: str, control: str) -> RunFolder:
        """Where a control of a case is stored. It is not among `runs`, since no agent made it."""
        return RunFolder(self.path / "controls" / f"eval-{key}" / control, self.blobs)

    def query_run(self, query: int, arm: str, number: int) -> RunFolder:
        folder = self.path / "triggers" / f"query-{query}"
        return RunFolder((folder if arm == WITH_SKILL else folder / arm) / f"run-{number}", self.blobs)

    def folder_of(self, run: StoredRun) -> RunFolder:
        return RunFolder(self.path / run.id, self.blobs)

    def id_of(self, folder: RunFolder) -> str:
        return folder.path.relative_to(self.path).as_posix()

    def manifest(self) -> Manifest:
        return files.read(self.path / MANIFEST, Manifest)

    def save_manifest(self, manifest: Manifest) -> None:
        for case in manifest.cases:
            self._save_case(case)
        files.write(self.path / MANIFEST, manifest)

    def amend(self, **changes: object) -> None:
        files.write(self.path / MANIFEST, self.manifest().model_copy(update=changes))

    def preference(self, key: str, number: int) -> Preference | None:
        return files.read_if_present(self._preference_path(key, number), Preference)

    def save_preference(self, preference: Preference) -> None:
        files.write(self._preference_path(preference.case, preference.number), preference)

    @property
    def has_preferences(self) -> bool:
        return any(self.path.glob(_PREFERENCES))

    def remove_preferences(self, keys: Collection[str]) -> None:
        """Delete the side-by-side results of these cases. A pair that has one is not judged again."""
        folders = {self._preference_path(key, 1).parent for key in keys}
        for path in list(self.path.glob(_PREFERENCES)):
            if path.parent in folders:
                files.remove(path)

    def runs(self) -> list[StoredRun]:
        runs = (folder.run(self.id_of(folder)) for folder in self._run_folders())
        return sorted(filter(None, runs), key=lambda run: natural(run.id))

    def readable_runs(self) -> list[StoredRun]:
        """Its runs without the damaged ones, which `--resume` makes again, and without their grades."""
        runs = []
        for folder in self._run_folders():
            with suppress(InputError):
                if record := folder.record():
                    runs.append(StoredRun(self.id_of(folder), record))
        return runs

    def results(self) -> Results:
        """All that analysis reads of it."""
        manifest = self.manifest()
        preferences = [files.read(path, Preference) for path in sorted(self.path.glob(_PREFERENCES))]
        calls = [call for call in self.costs.read(self.name) if not call.predates(manifest)]
        first_model = None
        if first := self._first_model(manifest):
            with suppress(InputError):  # The manifest has what was found when both could be read.
                first_model = Results(first.name, first.manifest(), first.runs())
        return Results(self.name, manifest, self.runs(), preferences, calls, first_model)

    def _first_model(self, manifest: Manifest) -> "Iteration | None":
        """The iteration of this agent's first model in its matrix, unless that is this one or cannot be read."""
        for name in manifest.matrix:
            if name == self.name:
                return None
            peer = Iteration(self.path.with_name(name))
            try:
                theirs = peer.manifest()
            except InputError:
                return None
            if theirs.provenance.agent == manifest.provenance.agent:
                return peer
        return None

    def set_aside_damaged(self, *, runs: bool) -> list[str]:
        """Move damaged grades, and damaged runs if `runs`, to `damaged/`, to be made again. Says what was wrong."""
        checks = {case.key: len(case.checks) for case in self.manifest().cases}
        problems: dict[Path, list[str]] = defaultdict(list)
        for folder in list(self._run_folders()):
            with files.noting_damage(problems[folder.path] if runs else []):
                record = folder.record()
                damage = folder.damage() if runs else None
                if damage:
                    raise InputError(damage)
                with files.noting_damage(problems[folder.path / GRADING]):
                    _require_whole_grading(folder, checks.get(record.case or "", 0) if record else 0)
        for path in self.path.glob(_PREFERENCES):
            with files.noting_damage(problems[path]):
                files.read(path, Preference)
        found = []
        for path, messages in problems.items():
            if messages:
                self._move_to_damaged(path)
                found += messages
        return found

    def _move_to_damaged(self, path: Path) -> None:
        places = (self.path / "damaged" / str(n) / path.relative_to(self.path) for n in itertools.count(1))
        target = next(place for place in places if not place.exists())
        target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)

    def peers(self) -> list["Iteration"]:
        """The iterations that ran with it under `--together`, and are still there."""
        places = self.manifest().together if self.ours else ()
        peers = [Iteration((self.path / place).resolve()) for place in places]
        return [peer for peer in peers if peer.ours]

    def stamp(self) -> str:
        """Changes with any file that its scores come from. Another tool's iteration never has the same one twice."""
        if not self.ours:
            return uuid.uuid4().hex
        paths = self._scored_files()
        with suppress(InputError):
            if first := self._first_model(self.manifest()):
                paths += first._scored_files()
        return files.stamp(*paths)

    def _scored_files(self) -> list[Path]:
        of_runs = [folder.path / name for folder in self._run_folders() for name in (RECORD, GRADING)]
        return [self.path / MANIFEST, self.benchmark_path, *self.path.glob(_PREFERENCES), *of_runs]

    def exported_spans(self, collector: str) -> set[str]:
        """The ids of those that this collector has accepted, so that none is sent to it twice."""
        path = self._exported_path(collector)
        return set(path.read_text(encoding="utf-8", errors="replace").split()) if path.is_file() else set()

    def add_exported_spans(self, collector: str, span_ids: Iterable[str]) -> None:
        with self._exported_path(collector).open("a", encoding="utf-8") as file:
            file.write("".join(f"\n{span_id}" for span_id in span_ids))

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Be the only command that adds runs or grades here. A killed command's claim ends with it."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.path / ".lock", thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout as error:
            raise InputError(f"{self.path}: another skill-lift command is working on it") from error
        try:
            for place in ("", f"{BLOBS}/", "eval-*/*/", "eval-*/*/run-*/", "triggers/*/", "triggers/*/*/"):
                for leftover in list(self.path.glob(f"{place}{files.DRAFT_PREFIX}*")):
                    files.remove(leftover)
            yield
        finally:
            lock.release()

    def _run_folders(self) -> Iterator[RunFolder]:
        return (RunFolder(path, self.blobs) for pattern in _RUN_FOLDERS for path in self.path.glob(pattern))

    def _exported_path(self, collector: str) -> Path:
        return self.path / f".exported-{digest(collector)}"

    def _preference_path(self, key: str, number: int) -> Path:
        return self.path / f"eval-{key}" / f"pairwise-{number}.json"

    def _save_case(self, case: Case) -> None:
        texts = tuple(assertion.text for assertion in case.checks)
        metadata = EvalMetadata(eval_id=case.id, eval_name=case.name, prompt=case.prompt, assertions=texts)
        files.write(self.path / f"eval-{case.key}" / "eval_metadata.json", metadata)


def _require_whole_grading(folder: RunFolder, assertions: int) -> None:
    grading = folder.grading()
    if grading and grading.rows < assertions:
        raise InputError(f"{folder.path / GRADING} lacks some of its grades")
