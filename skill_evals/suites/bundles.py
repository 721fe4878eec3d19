"""One version of a skill as an agent receives it."""

import os
import re
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

from skill_evals.errors import InputError
from skill_evals.suites import frontmatter
from skill_evals.suites.ignore_rules import IgnoreRules
from skill_evals.suites.parsing.documents import read_bytes
from skill_evals.suites.paths import (
    SCHEMA_FOLDER,
    SETTINGS_FILE,
    SKILL_FILE,
    SUITE_FOLDER,
    check_size,
    files_under,
    is_generated,
    project_root,
    real,
    safe_name,
    shown,
    within,
)
from skill_evals_runner.job import Bundle, File

_SECRET = re.compile(
    r"\.env(\.(?!example$|sample$|template$).*)?|\.envrc|\.netrc|\.npmrc|\.pypirc|\.git-credentials|\.ssh|\.aws"
    r"|\.credentials\.json|id_(rsa|dsa|ecdsa|ed25519)"
)
_STORED_RUNS = re.compile(r"workspaces?/(iteration-\d[^/]*|skill-snapshot)$")


def bundle(
    folder: Path,
    *,
    private: Sequence[Path] = (),
    name: str | None = None,
    sources: dict[str, Path] | None = None,
    ignored: Container[Path] = (),
) -> Bundle:
    """The skill in a folder, with the files that an agent may see.

    `name` is for a copy whose folder has another name, or an old version that is to pass for the new one. `sources` is
    what `skill_files` gives, for a caller that has it already. `ignored` are those of them that are kept out of git.
    """
    folder = real(folder)
    try:
        sources = sources or skill_files(folder, private)
        files = tuple(load_file(path, source, ignored=source in ignored) for path, source in sources.items())
    except (InputError, OSError) as error:
        raise InputError(f"{shown(folder)}: {error}") from error
    try:
        text = frontmatter.parse(read_bytes(folder / SKILL_FILE))
    except InputError as error:
        raise InputError(f"{shown(folder / SKILL_FILE)}: {error}") from error
    return _bundle(safe_name(name or text.text("name") or folder.name), text, files)


def working_copy(folder: Path, *, private: Sequence[Path], name: str | None = None) -> Bundle:
    """The skill in its author's own folder, with the files marked that are kept out of git."""
    folder = real(folder)
    try:
        sources = skill_files(folder, private)
    except (InputError, OSError) as error:
        raise InputError(f"{shown(folder)}: {error}") from error
    return bundle(folder, name=name, sources=sources, ignored=IgnoreRules(folder).among(sources.values()))


def without_files(name: str) -> Bundle:
    """An empty bundle that stands for a whole plugin, all of which is in its surroundings."""
    return Bundle(name=name, description="", body="", files=())


def fields_of(bundle: Bundle) -> dict[str, Any]:
    """The frontmatter of a bundle's SKILL.md."""
    return next((frontmatter.parse(file.content).fields for file in bundle.files if file.path == SKILL_FILE), {})


def with_text(bundle: Bundle, skill_md: bytes) -> Bundle:
    """The same bundle with another SKILL.md."""
    files = tuple(
        file.model_copy(update={"content": skill_md}) if file.path == SKILL_FILE else file for file in bundle.files
    )
    edited = _bundle(bundle.name, frontmatter.parse(skill_md), files)
    return edited.model_copy(update={"surroundings": bundle.surroundings})


def described_by(skill_md: bytes, folder_name: str) -> Bundle:
    """What a SKILL.md says, without any file."""
    text = frontmatter.parse(skill_md)
    return _bundle(safe_name(text.text("name") or folder_name), text, ())


def _bundle(name: str, text: frontmatter.SkillText, files: tuple[File, ...]) -> Bundle:
    return Bundle(
        name=name,
        description=text.text("description"),
        body=text.body,
        allowed_tools=frontmatter.tool_names(text.fields.get("allowed-tools")),
        model_invocable=not frontmatter.switch(text.fields, "disable-model-invocation", False),
        user_invocable=frontmatter.switch(text.fields, "user-invocable", True),
        files=files,
    )


def skill_files(folder: Path, private: Sequence[Path]) -> dict[str, Path]:
    """Where each file of the staged skill comes from, sorted by its path in the skill."""
    # A suite that sits beside SKILL.md, or above it, must not hide the skill itself.
    hidden = [path for path in map(real, (folder / SUITE_FOLDER, *private)) if not within(folder, [path])]

    def skip(path: Path) -> bool:
        is_suite = path.name == SUITE_FOLDER and os.path.lexists(path.parent / SKILL_FILE)
        return is_suite or within(path, hidden) or is_withheld(path)

    files = dict(sorted(files_under(folder, [project_root(folder) or folder], skip)))
    check_size(sum(source.stat().st_size for source in files.values()))
    return files


def is_withheld(path: Path) -> bool:
    """Whether it is never staged, wherever it lies: our settings and results, a secret, or what a tool wrote."""
    ours = path.name in (SETTINGS_FILE, SCHEMA_FOLDER) or bool(_STORED_RUNS.search(path.as_posix()))
    return ours or path.name.endswith((".swp", ".swo", "~")) or is_secret(path) or is_generated(path)


def is_secret(path: Path) -> bool:
    return bool(_SECRET.fullmatch(path.name))


def load_file(path: str, source: Path, *, ignored: bool = False) -> File:
    executable = bool(source.stat().st_mode & 0o100)
    return File(path=path, content=source.read_bytes(), executable=executable, ignored=ignored)


def skill_text(skill: Bundle) -> str:
    return next(file.content for file in skill.files if file.path == SKILL_FILE).decode("utf-8")
