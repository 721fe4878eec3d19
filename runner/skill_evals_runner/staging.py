"""A run's folder: putting files in, and finding what the agent made."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from skill_evals_runner.data import first_few
from skill_evals_runner.job import AgentError, File

MAX_FILE_BYTES = 25 * 2**20
MAX_OUTPUT_BYTES = 100 * 2**20
MAX_OUTPUT_FILES = 1000
_UNREMARKABLE = {".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
_DEPENDENCIES = {"node_modules", "site-packages", ".venv"}

Snapshot = dict[str, object]


def make_git_root(folder: Path, skills_folder: str) -> None:
    """An empty repository, where agents stop looking upwards for skills. `git status` is the same in both arms."""
    git = folder / ".git"
    git.mkdir()
    for name in ("objects", "refs", "info"):
        (git / name).mkdir()
    (git / "HEAD").write_bytes(b"ref: refs/heads/main\n")
    (git / "info" / "exclude").write_bytes(f"/{skills_folder}/\n".encode())


def write_files(folder: Path, files: Iterable[File], below: str = "") -> None:
    for file in files:
        try:
            base = (folder / below).resolve()
            target = (base / file.path).resolve()
            if not (base.is_relative_to(folder) and target.parent.is_relative_to(base)):
                raise ValueError("it would be outside the run folder")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(file.content)
        except (ValueError, FileExistsError, IsADirectoryError, NotADirectoryError) as error:
            raise AgentError("setup", f"Cannot stage {str(Path(below, file.path))!r}: {error}.") from error
        if file.executable:
            target.chmod(0o755)


def snapshot(folder: Path, skills_folder: str) -> Snapshot:
    return {name: _fingerprint(path) for name, path in _entries(folder, skills_folder)}


def collect_outputs(folder: Path, skills_folder: str, before: Snapshot) -> tuple[list[File], dict[str, str]]:
    """The files made or changed since `before`, and why each of the others was left out."""
    outputs: list[File] = []
    left_out: dict[str, str] = {}
    room = MAX_OUTPUT_BYTES
    for name, path in _entries(folder, skills_folder):
        if name in before and before[name] == _fingerprint(path):
            continue
        try:
            status = path.lstat()
            if not (reason := _reason_to_omit(name, status, room, len(outputs))):
                outputs.append(File(path=name, content=path.read_bytes(), executable=bool(status.st_mode & 0o100)))
                room -= status.st_size
                continue
        except OSError:
            reason = "unreadable"
        left_out[name] = reason
    return sorted(outputs, key=lambda file: file.path), left_out


def notes_on(left_out: dict[str, str]) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for name, reason in left_out.items():
        by_reason.setdefault(reason, []).append(name)
    return [f"Left out of the outputs ({reason}): {first_few(names)}" for reason, names in by_reason.items()]


def _reason_to_omit(name: str, status: os.stat_result, room: int, count: int) -> str | None:
    if stat.S_ISDIR(status.st_mode):
        return "a dependency folder, or unreadable"
    if not stat.S_ISREG(status.st_mode):
        return "a link or special file"
    if name != name.encode("utf-8", "replace").decode():
        return "its name is not UTF-8"
    if status.st_size > MAX_FILE_BYTES:
        return f"larger than {MAX_FILE_BYTES >> 20} MB"
    if status.st_size > room or count >= MAX_OUTPUT_FILES:
        return f"past the limit of {MAX_OUTPUT_FILES} files and {MAX_OUTPUT_BYTES >> 20} MB for a run"
    return None


def _entries(folder: Path, skills_folder: str) -> Iterator[tuple[str, Path]]:
    """Everything but the folders that are entered. Shallow files come first, as they matter most at a limit."""
    pending = [("", folder)] if folder.is_dir() and not folder.is_symlink() else []
    for prefix, parent in pending:
        try:
            with os.scandir(parent) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            yield prefix or "./", parent
            continue
        for entry in entries:
            name, path = prefix + entry.name, parent / entry.name
            if entry.name in _UNREMARKABLE or name == skills_folder:
                continue
            is_folder = entry.is_dir(follow_symlinks=False)
            if is_folder and entry.name not in _DEPENDENCIES and not os.path.lexists(path / "pyvenv.cfg"):
                pending.append((f"{name}/", path))
            else:
                yield name, path


def _fingerprint(path: Path) -> object:
    try:
        status = path.lstat()
        if not stat.S_ISREG(status.st_mode):
            return stat.S_IFMT(status.st_mode)
        if status.st_size > MAX_FILE_BYTES:
            return status.st_size, status.st_mtime_ns
        return hashlib.sha256(path.read_bytes()).digest()
    except OSError:
        return None
