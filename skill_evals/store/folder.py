"""The run folder as the agent left it: a record of what changed, and the rest by content, shared between runs."""

import difflib
import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pydantic import Field

from skill_evals.errors import InputError
from skill_evals.records import Versioned
from skill_evals.store import files
from skill_evals_runner.data import Data
from skill_evals_runner.job import ChangeKind, Commit, File, FinalFolder

MAX_DIFF_BYTES = 2**20
MAX_DIFF_LINES = 10_000
"""Comparing takes quadratic time at worst, so it is limited to this many lines between the first and last change."""
_CONTEXT_LINES = 3


class FileChange(Data):
    """What the agent did to one file."""

    kind: ChangeKind
    diff: str | None = None
    """The hunks of a unified diff, for a text file that it edited or deleted. Empty if only the mode changed."""
    link: str | None = None
    """What it leads to, if it is a link."""


class FolderRecord(Versioned):
    """folder.json: all that the agent did to its folder. The files that it made or changed are in outputs/."""

    path: str
    """Where the run folder was."""
    changes: dict[str, FileChange] = Field(default_factory=dict)
    commits: tuple[Commit, ...] = ()
    outside: dict[str, str] = Field(default_factory=dict)
    """The files that it saved outside the folder, and the place of each in outside/."""
    outside_unkept: dict[str, str] = Field(default_factory=dict)
    """Other such files, and why they are not stored."""
    prepared_outside: tuple[str, ...] = Field(default=(), exclude_if=lambda paths: not paths)
    """The paths of the files that `setup` left outside the folder. They are not stored."""
    installed_outside: tuple[str, ...] = Field(default=(), exclude_if=lambda modules: not modules)
    """The Python modules that `setup` or the agent installed outside the folder. They are not stored either."""
    listing: str
    """The blob that lists the rest of the folder."""

    @property
    def deleted(self) -> list[str]:
        return [name for name, change in self.changes.items() if change.kind == "deleted"]


class Listing(Data):
    """Everything in the folder but the outputs. The fields other than the first two are those of `FinalFolder`."""

    blobs: dict[str, str]
    """By the name of the file."""
    executable: tuple[str, ...]
    links: dict[str, str]
    empty_folders: tuple[str, ...]
    tool_folders: tuple[str, ...]
    caches: tuple[str, ...]
    missing: dict[str, str]

    def tool_folder_of(self, name: str) -> str | None:
        return next((folder for folder in self.tool_folders if name.startswith(f"{folder}/")), None)


@dataclass(frozen=True)
class Blobs:
    """Files named by the hash of their content, so that what many runs hold is stored once."""

    path: Path

    def put(self, content: bytes) -> str:
        key = _key(content)
        path = self.path / key
        if not path.is_file() or path.stat().st_size != len(content):
            files.write(path, content)
        return key

    def get(self, key: str) -> bytes:
        path = self.path / key
        try:
            if re.fullmatch("[0-9a-f]+", key) and _key(content := path.read_bytes()) == key:
                return content
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from error
        raise InputError(f"{path}: its content is not what was stored")

    def checked_path(self, key: str) -> Path:
        self.get(key)
        return self.path / key

    def listing(self, record: FolderRecord) -> Listing:
        return Listing.model_validate_json(self.get(record.listing))

    def copy(self, record: FolderRecord, source: "Blobs") -> None:
        """Take what a run of another iteration needs."""
        for key in (*source.listing(record).blobs.values(), record.listing):
            if not (self.path / key).is_file():
                self.put(source.get(key))


def _key(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def record_of(folder: FinalFolder, outputs: Iterable[File], blobs: Blobs) -> FolderRecord:
    """Puts the rest of the folder into `blobs`."""
    before = {file.path: file.content for file in folder.originals}
    after = {file.path: file.content for file in outputs}
    listing = Listing(
        blobs={file.path: blobs.put(file.content) for file in folder.rest},
        executable=tuple(file.path for file in folder.rest if file.executable),
        **folder.model_dump(include=set(Listing.model_fields)),
    )
    return FolderRecord(
        path=folder.path,
        changes={
            name: FileChange(
                kind=kind,
                diff=unified_diff(before.get(name), b"" if kind == "deleted" else after.get(name)),
                link=folder.links.get(name),
            )
            for name, kind in folder.changes.items()
        },
        commits=folder.commits,
        # Numbered, since two places such as /tmp and $TMPDIR may hold the same name.
        outside={file.path: f"{n}/{PurePosixPath(file.path).name}" for n, file in enumerate(folder.outside, 1)},
        outside_unkept=folder.outside_unkept,
        prepared_outside=folder.prepared_outside,
        installed_outside=folder.installed_outside,
        listing=blobs.put(listing.model_dump_json().encode()),
    )


def unified_diff(before: bytes | None, after: bytes | None) -> str | None:
    """The hunks of a diff, or None unless both sides are text and small enough to compare."""
    old = _lines(before)
    new = _lines(after)
    if old is None or new is None:
        return None
    head = len(os.path.commonprefix([old, new]))  # noqa: RUF071
    tail = len(os.path.commonprefix([old[head:][::-1], new[head:][::-1]]))  # noqa: RUF071
    head = max(0, head - _CONTEXT_LINES)
    tail = max(0, tail - _CONTEXT_LINES)
    old = old[head : len(old) - tail]
    new = new[head : len(new) - tail]
    if max(len(old), len(new)) > MAX_DIFF_LINES:
        return None
    hunks = []
    for line in list(difflib.unified_diff(old, new, n=_CONTEXT_LINES))[2:]:
        if line.startswith("@@"):
            line = re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + head), line)
        hunks.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(hunks)


def _lines(content: bytes | None) -> list[str] | None:
    if content is None or len(content) > MAX_DIFF_BYTES or b"\0" in content or content.startswith(b"%PDF"):
        return None
    try:
        return re.findall(r"[^\n]*\n|[^\n]+", content.decode())
    except UnicodeDecodeError:
        return None


def restore(target: Path, record: FolderRecord, blobs: Blobs, outputs: Mapping[str, Path]) -> None:
    """Makes `target` what the run folder was. Links come last, so that nothing is written through one."""
    listing = blobs.listing(record)
    executable = set(listing.executable)

    def kept(name: str, key: str) -> File:
        content = blobs.get(key)
        # A virtual environment's programs and a git worktree name the folder that they were made in.
        if b"\0" not in content and (name in listing.tool_folders or listing.tool_folder_of(name)):
            content = content.replace(os.fsencode(record.path), os.fsencode(target))
        return File(path=name, content=content, executable=name in executable)

    files.write_tree(target, (kept(name, key) for name, key in listing.blobs.items()))
    made = (File(path=n, content=p.read_bytes(), executable=bool(p.stat().st_mode & 0o100)) for n, p in outputs.items())
    files.write_tree(target, made)
    for name in listing.empty_folders:
        files.inside(target, name).mkdir(parents=True, exist_ok=True)
    links = {files.inside(target, name): leads_to for name, leads_to in listing.links.items()}
    for link in links:
        link.parent.mkdir(parents=True, exist_ok=True)
    for link, leads_to in links.items():
        link.symlink_to(
            str(target) + leads_to.removeprefix(record.path) if leads_to.startswith(record.path) else leads_to
        )
