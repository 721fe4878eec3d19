"""A scratch copy of a stored run with its secrets put back, so that hiding them changes no grade."""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, repeat
from pathlib import Path

from skill_evals.errors import InputError
from skill_evals.records import RunRecord
from skill_evals.store import files
from skill_evals.store.folder import Blobs, FolderRecord, Listing
from skill_evals.store.runs import ANSWER, BLOBS, CHECKSUMS, DISPLACED_ANSWER, FOLDER, REDACTIONS, RunFolder
from skill_evals_runner.job import File, Redactions
from skill_evals_runner.secrets.ignored_files import IgnoredFile
from skill_evals_runner.secrets.redaction import MARK, REDACTED, UNKNOWN, Restorer, map_strings


@dataclass(frozen=True)
class Hidden:
    """The parts of a run in which a secret could not be put back."""

    answer: bool = False
    transcript: bool = False
    names: bool = False
    files: tuple[str, ...] = ()
    written: bool = False
    """One is in what the agent itself said, ran or saved, and not only in what it was shown."""
    may_be_work: bool = False
    """Some is the wording of an ignored file, so it may be the right answer, or anything else."""

    def __bool__(self) -> bool:
        return self.answer or self.transcript or self.names or bool(self.files)


@dataclass(frozen=True)
class RestoredRun:
    """A run as near to what the agent left as the secrets at hand allow."""

    folder: RunFolder
    record: RunRecord
    hidden: Hidden
    secrets: frozenset[str] = frozenset()
    """Those that were put back."""
    repeated_files: tuple[str, ...] = ()
    """The ignored files from which something was put back into what the agent said, ran or saved."""


def redactions_of(run: RunFolder, record: RunRecord) -> Redactions | None:
    """Where a run's secrets were hidden. If it has marks and no account of them, any mark may stand for a secret."""
    with suppress(InputError):
        if stored := files.read_if_present(run.path / REDACTIONS, Redactions):
            return stored
    if record.input_hash is None:  # Another tool made it.
        return None

    def marks(path: Path) -> tuple[str, ...]:
        return (UNKNOWN,) if path.is_file() and MARK in path.read_bytes() else ()

    outputs = run.outputs()
    guessed = Redactions(
        salt="",
        answer=marks(run.outputs_path / ANSWER),
        transcript=marks(run.transcript_path),
        names={name: (UNKNOWN,) for name in outputs if REDACTED in name},
        contents={name: (UNKNOWN,) for name, path in outputs.items() if marks(path)},
    )
    return guessed if guessed.fingerprints else None


def restore(
    run: RunFolder,
    record: RunRecord,
    redactions: Redactions,
    secrets: Iterable[str],
    ignored: Iterable[IgnoredFile],
    scratch: Path,
) -> RestoredRun:
    """Makes the copy at `scratch`, unless there is nothing to put back. A damaged run is left to show its damage."""
    restorer = Restorer(redactions.salt, redactions.fingerprints, secrets, ignored)
    if restorer.can_restore and run.damage():
        restorer = Restorer(redactions.salt, (), ())
    copier = _Copier(run, redactions, restorer)
    written = list(_marks_written(run, redactions))
    hidden = Hidden(
        answer=not restorer.knows(redactions.answer),
        transcript=not restorer.knows(redactions.transcript),
        names=not all(map(restorer.knows, redactions.names.values())),
        files=tuple(copier.name(name) for name, marks in redactions.contents.items() if not restorer.knows(marks)),
        written=not restorer.knows(written),
        may_be_work=redactions.may_hide_work,
    )
    if not restorer.can_restore:
        return RestoredRun(run, record, hidden)
    put_back = {file.path for file in copier.repairable()}
    left_out = {name: why for name, why in record.left_out.items() if name not in put_back}
    record = record.model_copy(update={"left_out": map_strings(left_out, copier.name)})
    secrets_found = frozenset(restorer.found)
    return RestoredRun(copier.copy_to(scratch), record, hidden, secrets_found, restorer.files_behind(written))


def _marks_written(run: RunFolder, redactions: Redactions) -> Iterator[str]:
    """The marks in the agent's own messages, calls and files."""
    yield from redactions.answer
    made = set(run.outputs())
    with suppress(InputError):
        if record := run.folder_record():
            made.update(run.outside(record))
    for name in made:
        yield from (*redactions.names.get(name, ()), *redactions.contents.get(name, ()))
    marks = chain(redactions.transcript, repeat(UNKNOWN))
    with suppress(OSError, ValueError):  # Damage is reported when the run is graded.
        for line in run.transcript_path.read_bytes().splitlines():
            of_event = list(islice(marks, line.count(MARK)))
            if of_event and json.loads(line).get("type") not in ("user", "tool_result"):
                yield from of_event


@dataclass(frozen=True)
class _LayeredBlobs(Blobs):
    """Holds the restored files, and finds the many others where they are stored."""

    below: Blobs

    def get(self, key: str) -> bytes:
        return super().get(key) if (self.path / key).is_file() else self.below.get(key)

    def checked_path(self, key: str) -> Path:
        return super().checked_path(key) if (self.path / key).is_file() else self.below.checked_path(key)


@dataclass(frozen=True)
class _Copier:
    run: RunFolder
    redactions: Redactions
    restorer: Restorer

    def name(self, name: str) -> str:
        return self.restorer.text(name, self.redactions.names[name]) if name in self.redactions.names else name

    def repairable(self) -> list[File]:
        """The outputs that were set aside as corrupt, and whose secrets can all be put back."""
        marks = self.redactions.contents
        return [file for file in self.redactions.set_aside if self.restorer.knows(marks.get(file.path, [UNKNOWN]))]

    def copy_to(self, target: Path) -> RunFolder:
        run = self.run
        copy = RunFolder(target, _LayeredBlobs(target.with_name(f"{target.name}-{BLOBS}"), run.blobs))
        shutil.copytree(run.path, target)
        (target / CHECKSUMS).unlink(missing_ok=True)
        files.remove(copy.outputs_path)
        stored = (_file_at(name, path) for name, path in run.outputs().items())
        files.write_tree(copy.outputs_path, map(self._output, chain(stored, self.repairable())))
        answer = (run.outputs_path / ANSWER).read_bytes().decode()
        files.write(copy.outputs_path / ANSWER, self.restorer.text(answer, self.redactions.answer))
        marks = iter(self.redactions.transcript)
        events = (self.restorer.json(json.loads(line), marks) for line in run.transcript_path.read_bytes().splitlines())
        lines = (json.dumps(event, ensure_ascii=False, separators=(",", ":")) + "\n" for event in events)
        files.write(copy.transcript_path, "".join(lines))
        if record := run.folder_record():
            for name, path in copy.outside(record).items():
                files.write(path, self._content(name, path.read_bytes()))
            files.write(target / FOLDER, self._folder(record, copy.blobs))
        return copy

    def _content(self, name: str, content: bytes) -> bytes:
        marks = self.redactions.contents.get(name)
        return self.restorer.content(content, marks) if marks else content

    def _output(self, file: File) -> File:
        top, slash, below = self.name(file.path).partition("/")
        return File(
            path=(DISPLACED_ANSWER if top == ANSWER else top) + slash + below,
            content=self._content(file.path, file.content),
            executable=file.executable,
        )

    def _folder(self, record: FolderRecord, blobs: Blobs) -> FolderRecord:
        listing = Listing.model_validate_json(blobs.get(record.listing))
        for name in listing.blobs.keys() & self.redactions.contents:
            listing.blobs[name] = blobs.put(self._content(name, blobs.get(listing.blobs[name])))
        key = blobs.put(json.dumps(map_strings(listing.model_dump(), self.name)).encode())
        named = FolderRecord.model_validate(map_strings(record.model_dump(), self.name))
        return named.model_copy(update={"listing": key})


def _file_at(name: str, path: Path) -> File:
    return File(path=name, content=path.read_bytes(), executable=bool(path.stat().st_mode & 0o100))
