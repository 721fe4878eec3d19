"""What the agent did to the run folder, and what the folder holds afterwards."""

import hashlib
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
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
        snapshot, room = cls(folder.parent.stat().st_mtime), MAX_OUTPUT_BYTES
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
        """Whatever has arrived since the snapshot was taken came with the skills."""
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
        self.files, self.size = self.files - files, self.size - size
        return True


class FolderCollector:
    """Goes through the folder once, after the run."""

    def __init__(self, folder: Path, before: Snapshot, job: Job) -> None:
        self.outputs: list[File] = []
        self.left_out: dict[str, str] = {}
        """Why each other file that the agent made or changed is not among the outputs."""
        self._folder, self._before, self._everything = folder, before, job.keep_everything
        self._fixtures = {file.path: file for file in job.files}
        self._output_room = _Room(MAX_OUTPUT_FILES, MAX_OUTPUT_BYTES)
        self._room = _Room(MAX_REST_FILES, MAX_REST_BYTES)
        self._changes: dict[str, ChangeKind] = {}
        self._rest: list[File] = []
        self._links: dict[str, str] = {}
        self._missing: dict[str, str] = {}
        self._empty: list[str] = []

    def collect(self) -> FinalFolder:
        before, entries = self._before, list(_entries(self._folder))
        for name, path, kind in entries:
            if kind in ("entry", "dependencies"):
                self._compare(name, path, keep=kind == "entry")
            elif kind == "empty" and _is_utf8(name):
                self._empty.append(name)
        repositories = {name: path for name, path, kind in entries if kind == "git"}
        dependencies = {name: path for name, path, kind in entries if kind == "dependencies"}
        for name, path in (repositories | dependencies).items():
            if name in repositories or self._everything:
                self._keep_whole(name, path)
            else:
                self._missing[name] = _NOT_ASKED_FOR
        present = {name for name, _, kind in entries if kind in ("entry", "dependencies")}
        self._changes |= dict.fromkeys(before.fingerprints.keys() - present - before.staged, "deleted")
        self.outputs.sort(key=lambda file: file.path)
        cached = (inner for name, path, kind in entries if kind == "cache" for inner, _ in _all_below(name, path))
        return FinalFolder(
            path=str(self._folder),
            changes=dict(sorted(self._changes.items())),
            originals=tuple(File(path=n, content=c) for n, c in before.originals.items() if n in self._changes),
            rest=tuple(self._rest),
            links=self._links,
            empty_folders=tuple(self._empty),
            tool_folders=(*repositories, *dependencies),
            caches=tuple(name for name in islice(cached, MAX_OUTPUT_FILES) if not self._is_beside_staged(name)),
            missing=self._missing,
            commits=commits.made_since(repositories, before.tips),
        )

    def _compare(self, name: str, path: Path, keep: bool) -> None:
        fingerprint, content = _examine(path)
        known = name in self._before.fingerprints
        changed = not known or fingerprint != self._before.fingerprints[name]
        if changed:
            self._changes[name] = "edited" if known else "added"
            if not (reason := self._add_output(name, path, content)):
                return
            self.left_out[name] = reason
            if keep and content is not None and not self._everything:
                self._missing[name] = reason
                return
        if keep and (changed or name not in self._before.staged):
            self._keep(name, path, content)

    def _add_output(self, name: str, path: Path, content: bytes | None) -> str | None:
        """Returns why it cannot be one, if so."""
        if not _is_utf8(name):
            return "its name is not UTF-8"
        if content is None:
            return _why_unread(path)
        if not self._output_room.take(1, len(content)):
            return f"past the limit of {MAX_OUTPUT_FILES} files and {MAX_OUTPUT_BYTES >> 20} MB for a run"
        self.outputs.append(File(path=name, content=content, executable=_is_executable(path)))
        return None

    def _keep(self, name: str, path: Path, content: bytes | None) -> None:
        fixture = self._fixtures.get(name)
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
            elif not stat.S_ISREG(status.st_mode) or not (content is not None or fixture or self._everything):
                self._missing[name] = _why_unread(path)
            elif self._room.take(1, status.st_size):
                content = path.read_bytes() if content is None else content
                if fixture and fixture.content == content:
                    content = fixture.content  # One copy in memory serves every run.
                self._rest.append(File(path=name, content=content, executable=_is_executable(path)))
            else:
                self._missing[name] = _past_the_limit()
        except OSError:
            self._missing[name] = "unreadable"

    def _keep_whole(self, name: str, path: Path) -> None:
        """Half of a repository or of an installed package is of no use."""
        files: list[File] = []
        links: dict[str, str] = {}
        empty: list[str] = []
        try:
            found = [(n, p, p.lstat()) for n, p in islice(_all_below(name, path), self._room.files + 1) if _is_utf8(n)]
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
        """Python leaves a cache beside a skill's script that it imports."""
        parent = name.partition("__pycache__/")[0]
        return bool(parent) and any(staged.startswith(parent) for staged in self._before.staged)


def notes_on(left_out: Mapping[str, str]) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for name, reason in left_out.items():
        by_reason.setdefault(reason, []).append(name)
    return [f"Left out of the outputs ({reason}): {first_few(names)}" for reason, names in by_reason.items()]


def _entries(folder: Path) -> Iterator[tuple[str, Path, Kind]]:
    """Everything but the folders that are entered. Shallow files come first, as they matter most at a limit."""
    pending = [("", folder)] if folder.is_dir() and not folder.is_symlink() else []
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
            name, path = prefix + entry.name, parent / entry.name
            if entry.name == ".git" and not entry.is_symlink():
                yield name, path, "git"
            elif not entry.is_dir(follow_symlinks=False):
                yield name, path, "entry"
            elif entry.name in _CACHES:
                yield name, path, "cache"
            elif entry.name in _DEPENDENCIES or os.path.lexists(path / "pyvenv.cfg"):
                yield name, path, "dependencies"
            else:
                pending.append((f"{name}/", path))


def _all_below(name: str, path: Path) -> Iterator[tuple[str, Path]]:
    """The files, links and empty folders. No link is followed."""
    pending = [(name, path)]
    for inner, place in pending:
        children = []
        with suppress(OSError):
            children = [] if place.is_symlink() else sorted(place.iterdir())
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
