"""One run's folder."""

import itertools
import shutil
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from skill_evals.errors import InputError
from skill_evals.records import Grading, RunRecord, StoredRun, Versioned
from skill_evals.store import files
from skill_evals.store.folder import Blobs, FolderRecord, record_of
from skill_evals.store.renderings import RENDERED
from skill_evals.store.transcript import transcript_markdown
from skill_evals.store.upgrade import upgraded_grading
from skill_evals_runner.data import Data, digest
from skill_evals_runner.events import Event, event_parser
from skill_evals_runner.job import Outcome

RECORD = "run.json"
GRADING = "grading.json"
CHECKSUMS = "checksums.json"
FOLDER = "folder.json"
REDACTIONS = "redactions.json"
OUTSIDE = "outside"
BLOBS = "blobs"
TRANSCRIPT = "transcript.jsonl"
ANSWER = "response.md"
DISPLACED_ANSWER = "response.agent-file.md"
"""Where a `response.md` that the agent itself wrote goes, since the answer has that name."""


class Timing(Data):
    """timing.json, in the shape that skill-creator reads."""

    total_tokens: int | None
    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    duration_ms: int | None
    total_duration_seconds: float | None
    cost_usd: float | None

    @classmethod
    def of(cls, record: RunRecord) -> "Timing":
        tokens = record.tokens
        seconds = record.seconds
        return cls(
            total_tokens=tokens.total if tokens else None,
            input_tokens=tokens.input if tokens else None,
            output_tokens=tokens.output if tokens else None,
            cache_read_tokens=tokens.cache_read if tokens else None,
            cache_write_tokens=tokens.cache_write if tokens else None,
            duration_ms=None if seconds is None else round(seconds * 1000),
            total_duration_seconds=seconds,
            cost_usd=record.cost_usd,
        )


class Checksums(Versioned):
    """checksums.json. Without it, a file that was lost or cut short would be graded as the agent's own work."""

    files: dict[str, str]
    """The hash of the transcript, of folder.json and of each output, by its path in the run's folder."""


def _renamed(path: str, old: str, new: str) -> str:
    return new + path.removeprefix(old) if path.partition("/")[0] == old else path


@dataclass(frozen=True)
class RunFolder:
    """Reads and writes one run's record, transcript, outputs and grades."""

    path: Path
    shared_blobs: Blobs | None = None
    """Those of its iteration. A run that belongs to none keeps its own."""

    @property
    def blobs(self) -> Blobs:
        return self.shared_blobs or Blobs(self.path / BLOBS)

    @property
    def outputs_path(self) -> Path:
        return self.path / "outputs"

    @property
    def transcript_path(self) -> Path:
        return self.path / TRANSCRIPT

    @property
    def written_transcript_path(self) -> Path:
        return self.path / "transcript.md"

    def record(self) -> RunRecord | None:
        return files.read_if_present(self.path / RECORD, RunRecord)

    def grading(self) -> Grading | None:
        stored = files.read_if_present(self.path / GRADING, Grading)
        return stored and upgraded_grading(stored)

    def folder_record(self) -> FolderRecord | None:
        """None for a run that was stored before these were kept."""
        return files.read_if_present(self.path / FOLDER, FolderRecord)

    def outside(self, record: FolderRecord) -> dict[str, Path]:
        """The files that the agent saved outside its folder, by the paths that it knew them by."""
        return {name: files.inside(self.path / OUTSIDE, place) for name, place in record.outside.items()}

    def run(self, run_id: str) -> StoredRun | None:
        record = self.record()
        return StoredRun(run_id, record, self.grading()) if record else None

    def damage(self, part: str = "") -> str | None:
        """What is wrong with the transcript and outputs, or with those of them whose path starts with `part`."""
        try:
            stored = files.read_if_present(self.path / CHECKSUMS, Checksums)
            if stored:
                expected: dict[str, str | None] = dict(stored.files)
            elif record := self.record():  # It has no checksums, so less can be checked.
                expected = dict.fromkeys([TRANSCRIPT, *([f"outputs/{ANSWER}"] if record.case is not None else [])])
            else:
                return None
        except InputError as error:
            return str(error)
        for name, checksum in expected.items():
            if not name.startswith(part):
                continue
            path = self.path / name
            if not path.is_file():
                return f"{path} is missing"
            if checksum and checksum != digest(path.read_bytes()):
                return f"{path} has changed since it was stored"
        return self._lost_blob() if not part and self.shared_blobs else None

    def _lost_blob(self) -> str | None:
        try:
            record = self.folder_record()
            if record is None:
                return None
            paths = (self.blobs.path / key for key in self.blobs.listing(record).blobs.values())
            return next((f"{path} is missing" for path in paths if not path.is_file()), None)
        except InputError as error:
            return str(error)

    def answer(self) -> str:
        path = self.outputs_path / ANSWER
        return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""

    def outputs(self) -> dict[str, Path]:
        """The files that the agent made or changed, by the names it gave them. The answer is not one."""
        stored = {
            path.relative_to(self.outputs_path).as_posix(): path
            for path in sorted(self.outputs_path.rglob("*"))
            if path.is_file() and not path.is_symlink()
        }
        stored.pop(ANSWER, None)
        return {_renamed(name, DISPLACED_ANSWER, ANSWER): path for name, path in stored.items()}

    def events(self) -> list[Event]:
        if not self.transcript_path.is_file():
            return []
        events = []
        for number, line in enumerate(self.transcript_path.read_bytes().splitlines(), 1):
            try:
                events.append(event_parser().validate_json(line))
            except ValidationError as error:
                raise InputError(f"{self.transcript_path}, line {number}: {error.errors()[0]['msg']}") from error
        return events

    def save(self, record: RunRecord, prompt: str, outcome: Outcome) -> None:
        """Store a finished run whole or not at all, in place of an earlier attempt that errored."""
        with files.draft(self.path.parent) as new:
            new.mkdir()
            contents: dict[str, str | Data] = {
                RECORD: record,
                "timing.json": Timing.of(record),
                TRANSCRIPT: "".join(e.model_dump_json(exclude_none=True) + "\n" for e in outcome.events),
                "transcript.md": transcript_markdown(prompt, outcome),
            }
            if record.case is not None:
                outputs = (
                    f.model_copy(update={"path": _renamed(f.path, ANSWER, DISPLACED_ANSWER)}) for f in outcome.outputs
                )
                files.write_tree(new / "outputs", outputs)
                contents[f"outputs/{ANSWER}"] = outcome.answer
            if outcome.redactions and record.case is not None:
                contents[REDACTIONS] = outcome.redactions
            if outcome.folder:
                folder = record_of(outcome.folder, outcome.outputs, self.shared_blobs or Blobs(new / BLOBS))
                contents[FOLDER] = folder
                for file in outcome.folder.outside:
                    files.write(files.inside(new / OUTSIDE, folder.outside[file.path]), file.content)
            for name, content in contents.items():
                (new / name).write_bytes(files.encode(content))
            made = sorted(path for place in ("outputs", OUTSIDE) for path in (new / place).rglob("*"))
            work = [path for path in (new / TRANSCRIPT, new / FOLDER, *made) if path.is_file()]
            checksums = {path.relative_to(new).as_posix(): digest(path.read_bytes()) for path in work}
            (new / CHECKSUMS).write_bytes(files.encode(Checksums(files=checksums)))
            self._replace_with(new)

    def save_copy(self, source: "RunFolder", record: RunRecord) -> None:
        """Store another run's work under a new record. It is graded afresh.

        A copy that belongs to no iteration, such as a labelled one, gets what changed but not the rest of the folder.
        """
        if self.shared_blobs and (folder := source.folder_record()):
            self.shared_blobs.copy(folder, source.blobs)
        with files.draft(self.path.parent) as new:
            shutil.copytree(source.path, new)
            for stale in new.glob("grading*.json"):
                stale.unlink()
            if self.shared_blobs:  # It is rendered as the other arm is, by what this machine has.
                files.remove(new / RENDERED)
            if not self.shared_blobs:  # It will be committed, and not even the hash of a secret should be.
                files.remove(new / REDACTIONS)
            files.write(new / RECORD, record)
            self._replace_with(new)

    def save_grading(self, grading: Grading) -> None:
        """An earlier grading that differs is kept as `grading.N.json`."""
        current = self.path / GRADING
        earlier = self.grading()
        if earlier == grading:
            return
        if earlier is not None:
            files.write(self._next_earlier_grading(), current.read_bytes())
        files.write(current, grading)

    def set_aside_grading(self) -> None:
        """Keep the grading only as `grading.N.json`, so that the run counts as not graded yet."""
        current = self.path / GRADING
        if current.is_file():
            current.rename(self._next_earlier_grading())

    def _next_earlier_grading(self) -> Path:
        names = (self.path / f"grading.{number}.json" for number in itertools.count(1))
        return next(name for name in names if not name.exists())

    def _replace_with(self, new: Path) -> None:
        with files.draft(self.path.parent) as old:
            if self.path.exists():
                self.path.rename(old)
            new.rename(self.path)
