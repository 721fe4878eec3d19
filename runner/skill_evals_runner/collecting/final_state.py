"""What the agent did to the run folder, and what the folder holds afterwards."""

import hashlib
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Literal

from skill_evals_runner.collecting import commits
from skill_evals_runner.data import first_few
from skill_evals_runner.job import ChangeKind, File, FinalFolder, Job

MAX_FILE_BYTES = 25 * 2**20
MAX_OUTPUT_BYTES = 100 * 2**20
MAX_OUTPUT_FILES = 1000
MAX_REST_BYTES = 400 * 2**20
MAX_REST_FILES = 50_000
MAX_ORIGINAL_BYTES = 2**20
"""A file's first version serves only to make a diff, and nobody reads the diff of a larger one."""
_CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
_DEPENDENCIES = {"node_modules", "site-packages", ".venv"}
_NOT_ASKED_FOR = "no script check read the folder when the run was made"

Kind = Literal["entry", "git", "dependencies", "cache", "empty"]
_Entry = tuple[str, Path, Kind]
"""Something in the run folder: its relative name, its path and its kind."""


@dataclass
class Snapshot:
    """The folder as the agent finds it."""

    taken_at: float
    """By the clock of the file system, which lags that of the machine."""
    fingerprints: dict[str, object] = field(default_factory=dict)
    originals: dict[str, bytes] = field(default_factory=dict)
    tips: dict[str, set[str]] = field(default_factory=dict)
    """What each repository's references point to, by the name of its `.git`."""
    staged: set[str] = field(default_factory=set)
    """The skills' own files. One arm lacks them, so they are no part of the result."""

    @classmethod
    def of(cls, folder: Path) -> "Snapshot":
        snapshot = cls(taken_at=folder.parent.stat().st_mtime)
        room = MAX_OUTPUT_BYTES
        for name, path, kind in _entries(folder):
            if kind == "git":
                snapshot.tips[name] = commits.tips(path)
            elif kind in ("entry", "dependencies"):
                snapshot.fingerprints[name], content = _examine(path)
                if content is not None and len(content) <= min(MAX_ORIGINAL_BYTES, room):
                    snapshot.originals[name] = content
                    room -= len(content)
        return snapshot

    def add_staged(self, folder: Path) -> None:
        """Add whatever has arrived since the snapshot was taken, as files that came with the skills."""
        for name, path, kind in _entries(folder):
            if kind == "entry" and name not in self.fingerprints:
                self.staged.add(name)
                self.fingerprints[name], content = _examine(path)
                if content is not None and len(content) <= MAX_ORIGINAL_BYTES:
                    self.originals[name] = content


@dataclass
class _Room:
    """How much more may be kept."""

    files: int
    size: int

    def take(self, files: int, size: int) -> bool:
        if files > self.files or size > self.size:
            return False
        self.files -= files
        self.size -= size
        return True


class FolderCollector:
    """Goes through the folder once, after the run."""

    def __init__(self, folder: Path, before: Snapshot, job: Job) -> None:
        self.outputs: list[File] = []
        self.left_out: dict[str, str] = {}
        """Why each other file that the agent made or changed is not among the outputs."""
        self._folder = folder
        self._before = before
        self._everything = job.keep_everything
        self._fixtures = {file.path: file for file in job.files}
        self._output_room = _Room(MAX_OUTPUT_FILES, MAX_OUTPUT_BYTES)
        self._room = _Room(MAX_REST_FILES, MAX_REST_BYTES)
        self._changes: dict[str, ChangeKind] = {}
        self._rest: list[File] = []
        self._links: dict[str, str] = {}
        self._missing: dict[str, str] = {}
        self._empty: list[str] = []

    def collect(self) -> FinalFolder:
        """Compare the folder with the snapshot, fill `outputs` and `left_out`, and return all the rest."""
        entries = list(_entries(self._folder))
        self._compare_all(entries)
        repositories = _of_kind("git", entries)
        dependencies = _of_kind("dependencies", entries)
        for name, path in repositories.items():
            self._keep_whole(name, path)
        for name, path in dependencies.items():
            if self._everything:
                self._keep_whole(name, path)
            else:
                self._missing[name] = _NOT_ASKED_FOR
        originals = self._before.originals
        return FinalFolder(
            path=str(self._folder),
            changes=dict(sorted(self._changes.items())),
            originals=tuple(File(path=name, content=originals[name]) for name in originals if name in self._changes),
            rest=tuple(self._rest),
            links=self._links,
            empty_folders=tuple(self._empty),
            tool_folders=(*repositories, *dependencies),
            caches=self._cached_names(_of_kind("cache", entries)),
            missing=self._missing,
            commits=commits.made_since(repositories, self._before.tips),
        )

    def _compare_all(self, entries: list[_Entry]) -> None:
        """Find what was added, edited and deleted."""
        present = set()
        for name, path, kind in entries:
            if kind in ("entry", "dependencies"):
                present.add(name)
                self._compare(name, path, keep=kind == "entry")
            elif kind == "empty" and _is_utf8(name):
                self._empty.append(name)
        for name in self._before.fingerprints.keys() - present - self._before.staged:
            self._changes[name] = "deleted"
        self.outputs.sort(key=lambda file: file.path)

    def _cached_names(self, caches: dict[str, Path]) -> tuple[str, ...]:
        """The names of the first files in the cache folders, without those that a staged skill left."""
        below = chain.from_iterable(_all_below(name, path) for name, path in caches.items())
        return tuple(name for name, _ in islice(below, MAX_OUTPUT_FILES) if not self._is_beside_staged(name))

    def _compare(self, name: str, path: Path, keep: bool) -> None:
        """Make a changed file an output. With `keep`, one that is no output is kept with the rest of the folder."""
        fingerprint, content = _examine(path)
        known = name in self._before.fingerprints
        if known and fingerprint == self._before.fingerprints[name]:
            if keep and name not in self._before.staged:
                self._keep(name, path, content)
            return
        self._changes[name] = "edited" if known else "added"
        reason = self._add_output(name, path, content)
        if not reason:
            return
        self.left_out[name] = reason
        if not keep:
            return
        if content is None or self._everything:
            self._keep(name, path, content)
        else:
            self._missing[name] = reason

    def _add_output(self, name: str, path: Path, content: bytes | None) -> str | None:
        """Add the file to the outputs. If it cannot be one, returns why."""
        if not _is_utf8(name):
            return "its name is not UTF-8"
        if content is None:
            return _why_unread(path)
        if not self._output_room.take(1, len(content)):
            return f"past the limit of {MAX_OUTPUT_FILES} files and {MAX_OUTPUT_BYTES >> 20} MB for a run"
        self.outputs.append(File(path=name, content=content, executable=_is_executable(path)))
        return None

    def _keep(self, name: str, path: Path, content: bytes | None) -> None:
        """Keep a file that is no output with the rest of the folder, or note why it is missing."""
        fixture = self._fixtures.get(name)
        worth_reading = content is not None or fixture or self._everything
        try:
            status = path.lstat()
            if not _is_utf8(name):
                self._missing[name] = "its name is not UTF-8"
            elif stat.S_ISLNK(status.st_mode):
                # A script would follow it outside the sandbox, to the user's files or to the expected answers.
                if Path(os.path.realpath(path)).is_relative_to(self._folder):
                    self._links[name] = str(path.readlink())
                else:
                    self._missing[name] = "a link that leads out of the run folder"
            elif not (stat.S_ISREG(status.st_mode) and worth_reading):
                self._missing[name] = _why_unread(path)
            elif self._room.take(1, status.st_size):
                if content is None:
                    content = path.read_bytes()
                if fixture and fixture.content == content:
                    content = fixture.content  # One copy in memory serves every run.
                self._rest.append(File(path=name, content=content, executable=_is_executable(path)))
            else:
                self._missing[name] = _past_the_limit()
        except OSError:
            self._missing[name] = "unreadable"

    def _keep_whole(self, name: str, path: Path) -> None:
        """Keep all of a folder or none of it, since half of a repository or of a package is of no use."""
        files: list[File] = []
        links: dict[str, str] = {}
        empty: list[str] = []
        try:
            below = islice(_all_below(name, path), self._room.files + 1)
            found = [(inner, place, place.lstat()) for inner, place in below if _is_utf8(inner)]
            if not self._room.take(len(found), sum(status.st_size for _, _, status in found)):
                self._missing[name] = _past_the_limit()
                return
            for inner, place, status in found:
                if stat.S_ISREG(status.st_mode):
                    files.append(File(path=inner, content=place.read_bytes(), executable=bool(status.st_mode & 0o100)))
                elif stat.S_ISLNK(status.st_mode):  # A virtual environment's `python` leads out of the folder.
                    links[inner] = str(place.readlink())
                elif stat.S_ISDIR(status.st_mode):
                    empty.append(inner)
        except OSError:
            self._missing[name] = "unreadable"
            return
        self._rest += files
        self._links |= links
        self._empty += empty

    def _is_beside_staged(self, name: str) -> bool:
        """Whether this is the cache that Python leaves beside a skill's script when it imports it."""
        parent = name.partition("__pycache__/")[0]
        return bool(parent) and any(staged.startswith(parent) for staged in self._before.staged)


def notes_on(left_out: Mapping[str, str]) -> list[str]:
    """One note for each reason why files were left out of the outputs."""
    by_reason: dict[str, list[str]] = {}
    for name, reason in left_out.items():
        by_reason.setdefault(reason, []).append(name)
    return [f"Left out of the outputs ({reason}): {first_few(names)}" for reason, names in by_reason.items()]


def _entries(folder: Path) -> Iterator[_Entry]:
    """Everything but the folders that are entered. Shallow files come first, as they matter most at a limit."""
    if folder.is_symlink() or not folder.is_dir():
        return
    pending = [("", folder)]
    for prefix, parent in pending:
        try:
            with os.scandir(parent) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            yield prefix or "./", parent, "entry"
            continue
        if prefix and not entries:
            yield prefix.removesuffix("/"), parent, "empty"
        for entry in entries:
            name = prefix + entry.name
            path = parent / entry.name
            if kind := _kind_of(entry, path):
                yield name, path, kind
            else:
                pending.append((f"{name}/", path))


def _kind_of(entry: os.DirEntry[str], path: Path) -> Kind | None:
    """How the entry is treated, or None for an ordinary folder, which is entered."""
    if entry.name == ".git" and not entry.is_symlink():
        return "git"
    if not entry.is_dir(follow_symlinks=False):
        return "entry"
    if entry.name in _CACHES:
        return "cache"
    if entry.name in _DEPENDENCIES or os.path.lexists(path / "pyvenv.cfg"):
        return "dependencies"
    return None


def _of_kind(wanted: Kind, entries: list[_Entry]) -> dict[str, Path]:
    return {name: path for name, path, kind in entries if kind == wanted}


def _all_below(name: str, path: Path) -> Iterator[tuple[str, Path]]:
    """The files, links and empty folders below a folder. No link is followed."""
    pending = [(name, path)]
    for inner, place in pending:
        children = []
        with suppress(OSError):
            if not place.is_symlink():
                children = sorted(place.iterdir())
        pending += [(f"{inner}/{child.name}", child) for child in children]
        if not children:
            yield inner, place


def _examine(path: Path) -> tuple[object, bytes | None]:
    """What changes when the file does, and its content if it is an ordinary file of a moderate size."""
    try:
        status = path.lstat()
        if stat.S_ISLNK(status.st_mode):
            return path.readlink(), None
        if not stat.S_ISREG(status.st_mode):
            return stat.S_IFMT(status.st_mode), None
        if status.st_size > MAX_FILE_BYTES:
            return (status.st_size, status.st_mtime_ns), None
        content = path.read_bytes()
        return (hashlib.sha256(content).digest(), status.st_mode & 0o100), content
    except OSError:
        return None, None


def _why_unread(path: Path) -> str:
    with suppress(OSError):
        status = path.lstat()
        if stat.S_ISDIR(status.st_mode):
            return "a dependency folder, or unreadable"
        if not stat.S_ISREG(status.st_mode):
            return "a link or special file"
        if status.st_size > MAX_FILE_BYTES:
            return f"larger than {MAX_FILE_BYTES >> 20} MB"
    return "unreadable"


def _past_the_limit() -> str:
    return f"past the limit of {MAX_REST_FILES:,} files and {MAX_REST_BYTES >> 20} MB for a folder"


def _is_executable(path: Path) -> bool:
    return bool(path.lstat().st_mode & 0o100)


def _is_utf8(name: str) -> bool:
    return name == name.encode("utf-8", "replace").decode()
