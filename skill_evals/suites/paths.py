"""Which files belong to a project, and which names are safe to use for a folder."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from skill_evals.errors import InputError
from skill_evals.git import repository_root
from skill_evals.suites import limits
from skill_evals_runner.data import digest

SKILL_FILE = "SKILL.md"
SUITE_FOLDER = "evals"
MANIFEST = ".claude-plugin/plugin.json"
WORKSPACE_MARKER = "skill-lift.json"
SETTINGS_FILE = "skill-lift.toml"
LARGEST_TEXT = 1_000_000
SCHEMA_FOLDER = ".skill-lift"
"""At the top of a project: the one copy of the schemas that all its suites name."""
GENERATED = frozenset({
    ".git", ".hg", ".svn", "node_modules", "bower_components", "site-packages", ".venv", ".tox", ".nox", ".cache",
    "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis", ".DS_Store", "Thumbs.db", "__MACOSX",
})  # fmt: skip
"""Version control, installed dependencies and caches."""

_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_NAME_BYTES = 100


def project_root(folder: Path) -> Path | None:
    """The repository or, outside one, the folder that holds the settings file."""
    configured = (place for place in (folder, *folder.parents) if os.path.lexists(place / SETTINGS_FILE))
    return repository_root(folder) or next(configured, None)


def is_plugin(folder: Path) -> bool:
    """Whether it is a plugin's root, and not a skill as well."""
    return os.path.lexists(folder / MANIFEST) and not os.path.lexists(folder / SKILL_FILE)


def plugin_of_suite(suite: Path, skill: Path) -> Path | None:
    """The root of the plugin that holds both a skill and, outside the skill, its suite. Paths may start there."""
    if within(suite, [skill]):
        return None
    shared = (folder for folder in (suite, *suite.parents) if within(skill, [folder]))
    root = next(shared, None)
    # A plugin needs no manifest.
    return root if root and (is_plugin(root) or suite == root / SUITE_FOLDER) else None


def is_subject(folder: Path) -> bool:
    """Whether it is a skill or a plugin, and so can be measured."""
    return (folder / SKILL_FILE).is_file() or is_plugin(folder)


def real(path: Path) -> Path:
    """The path with its links followed. `Path.resolve` would raise on a loop of links in some versions of Python."""
    return Path(os.path.realpath(path))


def within(path: Path, folders: Sequence[Path]) -> bool:
    """Whether a path is one of these folders or lies below one. Links are not followed."""
    return any(path.parts[: len(folder.parts)] == folder.parts for folder in folders)


def shown(path: Path) -> str:
    """A path as messages give it: from the working directory, if it lies below."""
    here = Path.cwd()
    return (path.relative_to(here) if path.is_relative_to(here) else path).as_posix()


def safe_name(text: str) -> str:
    """The text as a name that any system accepts for a folder. Letters of every script are kept."""
    name = re.sub(r"[^\w.-]+", "-", unicodedata.normalize("NFC", text)).strip(".-")
    if name and len(name.encode()) <= _NAME_BYTES and not _WINDOWS_DEVICE.fullmatch(name):
        return name
    return f"{name[:20].replace('.', '-')}-{digest(text)[:8]}".lstrip("-")


def is_generated(path: Path) -> bool:
    """Whether a tool wrote this: a cache, dependencies, or one of our workspaces."""
    return path.name in GENERATED or any(os.path.lexists(path / mark) for mark in (WORKSPACE_MARKER, "pyvenv.cfg"))


def files_under(top: Path, roots: Sequence[Path], skip: Callable[[Path], bool]) -> Iterator[tuple[str, Path]]:
    """Each file's path below `top`, and where it really is. Links are followed as long as they stay in `roots`."""
    pending: list[tuple[str, Path, tuple[Path, ...]]] = [("", top, ())]
    seen = 0
    while pending:
        prefix, folder, ancestors = pending.pop()
        for path in sorted(folder.iterdir()):
            if skip(path):
                continue
            seen += 1
            if seen > limits.TREE_FILES:
                raise InputError(f"holds more than {limits.TREE_FILES:,} files, which is the limit")
            name = prefix + path.name
            target = real(path) if path.is_symlink() else path
            if not within(target, roots):
                raise InputError(f"{name} is a link that leaves the repository; copy the file in instead")
            if target != path and skip(target):
                continue
            if target.is_file():
                yield name, target
            elif target.is_dir() and target not in (*ancestors, folder):
                pending.append((f"{name}/", target, (*ancestors, folder)))


def text_of(path: Path) -> str:
    """The text of a file. It is empty for one that is binary, large or unreadable."""
    with suppress(OSError):
        if path.stat().st_size <= LARGEST_TEXT:
            content = path.read_bytes()
            if b"\0" not in content:
                return content.decode("utf-8", "replace")
    return ""


def check_size(total: int) -> None:
    """Raises `InputError` if so many bytes are more than a skill, or the fixtures of a case, may have."""
    if total > limits.TREE_BYTES:
        raise InputError(f"holds {total / limits.MB:,.0f} MB, and the limit is {limits.TREE_BYTES // limits.MB} MB")
