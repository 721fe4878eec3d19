"""One iteration's folder. Searches such as `optimize-1` use the same layout, with arms of their own."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from skill_evals.errors import InputError
from skill_evals.records import WITH_SKILL, Manifest, Preference, Results, Run
from skill_evals.store import files
from skill_evals.store.costs import CostLog
from skill_evals.store.runs import RunFolder
from skill_evals.suites.model import Case
from skill_evals_runner.data import Data

MANIFEST = "iteration.json"
COST_LOG = "costs.jsonl"
_RUN_PATTERNS = ("eval-*/*/run-*/run.json", "triggers/query-*/run-*/run.json", "triggers/query-*/*/run-*/run.json")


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
    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def ours(self) -> bool:
        """False for a folder that another tool wrote."""
        return (self.path / MANIFEST).is_file()

    @property
    def snapshot_path(self) -> Path:
        return self.path / "skill-snapshot"

    @property
    def old_snapshot_path(self) -> Path:
        return self.path / "old-skill-snapshot"

    def report_path(self, name: str) -> Path:
        """Where a report goes. Another tool's files are never overwritten."""
        return self.path / name if self.ours else self.path / "skill-lift" / name

    def case_run(self, key: str, arm: str, number: int) -> RunFolder:
        return RunFolder(self.path / f"eval-{key}" / arm / f"run-{number}")

    def query_run(self, query: int, arm: str, number: int) -> RunFolder:
        folder = self.path / "triggers" / f"query-{query}"
        return RunFolder((folder if arm == WITH_SKILL else folder / arm) / f"run-{number}")

    def folder_of(self, run: Run) -> RunFolder:
        return RunFolder(self.path / run.id)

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

    def runs(self) -> list[Run]:
        folders = (RunFolder(path.parent) for pattern in _RUN_PATTERNS for path in self.path.glob(pattern))
        runs = [Run(self.id_of(folder), record, folder.grading()) for folder in folders if (record := folder.record())]
        return sorted(runs, key=lambda run: natural(run.id))

    def results(self) -> Results:
        manifest = self.manifest()
        preferences = [files.read(path, Preference) for path in sorted(self.path.glob("eval-*/pairwise-*.json"))]
        # The log outlives a deleted iteration whose number was taken again.
        logged = CostLog(self.path.parent / COST_LOG).read(self.name)
        calls = [call for call in logged if call.at >= manifest.created_at]
        return Results(self.name, manifest, self.runs(), preferences, calls)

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
            for place in ("", "eval-*/*/", "eval-*/*/run-*/", "triggers/*/", "triggers/*/*/"):
                for leftover in list(self.path.glob(f"{place}{files.DRAFT_PREFIX}*")):
                    files.remove(leftover)
            yield
        finally:
            lock.release()

    def _preference_path(self, key: str, number: int) -> Path:
        return self.path / f"eval-{key}" / f"pairwise-{number}.json"

    def _save_case(self, case: Case) -> None:
        texts = tuple(assertion.text for assertion in case.checks)
        metadata = EvalMetadata(eval_id=case.id, eval_name=case.name, prompt=case.prompt, assertions=texts)
        files.write(self.path / f"eval-{case.key}" / "eval_metadata.json", metadata)
