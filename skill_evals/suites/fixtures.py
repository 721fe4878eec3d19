"""From the `files` of a case or query to the files that both arms are given."""

import filecmp
import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from skill_evals.errors import InputError
from skill_evals.suites.bundles import is_secret, load_file
from skill_evals.suites.model import Fixture, Skill
from skill_evals.suites.parsing.entries import as_list, quoted
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.parsing.prompts import from_run_folder
from skill_evals.suites.parsing.written.suite import REPLACES, WrittenFixture
from skill_evals.suites.paths import (
    SKILL_FILE,
    SUITE_FOLDER,
    check_size,
    files_under,
    is_generated,
    plugin_of_suite,
    project_root,
    real,
    within,
)
from skill_evals.wording import brief
from skill_evals_runner.job import RUN_DIR, File

SKILL_PARTS = frozenset({SKILL_FILE, "references", "reference", "scripts", "assets", "rules", "templates"})
_FILE_NAME = re.compile(r"[./]|^[A-Z]")
"""Tells `{"menu.csv": "text"}` and `{"Makefile": "text"}` from the fields of a dialect that we do not know."""


def load_fixtures(fixtures: Iterable[Fixture]) -> tuple[File, ...]:
    """The fixtures with their contents, as a job carries them."""
    try:
        return tuple(_loaded(fixture) for fixture in fixtures)
    except OSError as error:
        raise InputError(f"{error.filename}: this fixture cannot be read: {error.strerror}") from error


def _loaded(fixture: Fixture) -> File:
    if fixture.source:
        return load_file(fixture.path, fixture.source, ignored=fixture.ignored)
    return File(path=fixture.path, content=(fixture.content or "").encode())


def _size(fixture: Fixture) -> int:
    return fixture.source.stat().st_size if fixture.source else len(fixture.content or "")


def _in_run_folder(written: str) -> str:
    path = posixpath.normpath(from_run_folder(written.strip().replace("\\", "/")))
    if PureWindowsPath(path).anchor or path.split("/")[0] in ("..", "~") or "\0" in path:
        raise InputError(f"{brief(written)} must be a relative path inside the run folder")
    return "" if path == "." else path


def _same_bytes(one: Path, other: Path) -> bool:
    try:
        return filecmp.cmp(one, other, shallow=False)
    except OSError:
        return False


@dataclass(frozen=True)
class PathResolver:
    """Where the paths in one input file lead."""

    skill: Skill
    file: Path
    answers: tuple[Path, ...]
    consulted: set[Path] = field(default_factory=set)
    """Collects the paths that are tried."""
    near_first: bool = False
    """The file's own folder goes ahead of the skill's."""
    answer_folders: tuple[Path, ...] = ()
    """Folders in which every file holds answers."""

    @cached_property
    def _home(self) -> Path:
        return real(self.file.parent)

    @cached_property
    def _project(self) -> Path:
        """The project that the input file is in. Outside any project, that is the folder which holds `evals/`."""
        above = (place.parent for place in (self._home, self._home.parent) if place.name == SUITE_FOLDER)
        return project_root(self._home) or next(above, self._home)

    @cached_property
    def bases(self) -> tuple[Path, ...]:
        """The folders that a relative path is tried against, in order."""
        root = project_root(self.skill.path) or self._project
        bases = [self.skill.path, self._home, root, self._project]
        if self.near_first:
            bases.insert(0, self._home)
        if plugin := plugin_of_suite(self._home, self.skill.path):
            bases.insert(-2, plugin)
        return tuple(dict.fromkeys(bases))

    def find(self, written: str) -> Path:
        """The file or folder that a path means. Raises `InputError` if it is missing or outside the repository."""
        path = written.strip().replace("\\", "/")
        if not path or "\0" in path:
            raise InputError(f"{brief(written)} is not a path")
        if PureWindowsPath(path).anchor or path.startswith("~/"):
            raise InputError(f"{written} is an absolute path; copy it under {SUITE_FOLDER}/ and give a relative one")
        self.consulted.update(base / path for base in self.bases)
        targets = [real(base / path) for base in self.bases]
        present = [target for target in targets if os.path.exists(target)]  # noqa: PTH110 (never raises)
        for target in present:
            if within(target, self.bases):
                return target
        if present:
            raise InputError(f"{written} leaves the repository; copy it under {SUITE_FOLDER}/")
        raise InputError(f"{written} was not found in the skill's folder, beside {self.file.name} or in the repository")

    def find_file(self, written: str) -> Path:
        found = self.find(written)
        if not found.is_file():
            raise InputError(f"{written} is not a file")
        return found

    def is_own_text(self, source: Path) -> bool:
        """Whether a file is part of what the skill teaches, as opposed to data that merely lives in its folder."""
        if source.name == SKILL_FILE and _same_bytes(source, self.skill.path / SKILL_FILE):
            return True
        if not within(source, [self.skill.path]):
            return False
        parts = source.parts[len(self.skill.path.parts) :]
        if not parts or parts[0] == SUITE_FOLDER:
            return False
        mentioned = re.search(rf"(?<![\w.-]){re.escape('/'.join(parts))}(?![\w-])", self.skill.body)
        return parts[0] in SKILL_PARTS or bool(mentioned and source.is_file())

    def files_in(self, folder: Path) -> list[tuple[str, Path]]:
        """Each file of a fixture folder, by its path there.

        A folder that is taken from the wider project leaves the suite and the user's real secrets behind.
        """
        suites = [real(self.skill.path / SUITE_FOLDER), self._home]
        made_for_tests = within(folder, [path for path in suites if not within(self.skill.path, [path])])

        def skip(path: Path) -> bool:
            return is_generated(path) or (not made_for_tests and (is_secret(path) or path == suites[0]))

        return sorted(files_under(folder, self.bases, skip))


class FixtureCollector:
    """Gathers the input files of one case or query."""

    def __init__(self, resolver: PathResolver, prompt: str, log: ProblemLog, references: Sequence[Path] = ()) -> None:
        self._resolver = resolver
        self._prompt = prompt
        self._log = log
        self._answers = {*resolver.answers, *references}
        self._may_replace = False
        self._fixtures: dict[str, Fixture] = {}
        self._inputs: dict[str, None] = {}

    def read(self, files: list[Any], project: Any = None) -> tuple[tuple[Fixture, ...], tuple[str, ...]]:
        """The files to stage, and the paths that both arms are told about. `project` is what is under `fixture`."""
        if not isinstance(project, str):
            files = files + as_list(project)
        elif project and not files:
            self._add_project(project)
        for item in files:
            try:
                self._add(item)
            except (InputError, OSError) as error:
                self._log.error(f"fixture {error}")
        self._check_together()
        return tuple(self._fixtures.values()), tuple(self._inputs)

    def _check_together(self) -> None:
        """Reports fixtures that are too large in all, or that could not lie in one folder."""
        try:
            check_size(sum(_size(fixture) for fixture in self._fixtures.values()))
        except InputError as error:
            self._log.error(f"`files` {error}")
        folders = {str(parent) for path in self._fixtures for parent in PurePosixPath(path).parents}
        for path in sorted(folders & self._fixtures.keys()):
            self._log.error(f"fixture {path} is both a file and a folder")

    def _add(self, item: Any) -> None:
        self._may_replace = isinstance(item, dict) and REPLACES in item
        if isinstance(item, str):
            return self._add_path(item)
        if not isinstance(item, dict):
            raise InputError(f"{brief(item)} must be a path, or an object with `path` and `content`")
        entry = WrittenFixture(item, self._log)
        path = entry.path
        content = entry.content
        source = entry.source
        maps_names_to_texts = all(_FILE_NAME.search(name) and isinstance(text, str) for name, text in item.items())
        if maps_names_to_texts and not (path or content or source):
            for name, text in item.items():
                self._add_inline(name, text)
            return None
        entry.report_unknown(every=True)
        match path, content, source:
            case str(), str(), None:
                return self._add_inline(path, content)
            case str() | None, None, str():
                return self._add_path(source, path)
            case str(), None, None:
                return self._add_path(path)
        raise InputError(f"needs `path` and either `content` or `source`, all as text; found {quoted(item)}")

    def _add_inline(self, written: str, content: str) -> None:
        path = _in_run_folder(written)
        if not path:
            raise InputError(f"{brief(written)} is not the name of a file")
        if self._put(Fixture(path=path, content=content), written):
            self._inputs[path] = None

    def _add_path(self, written: str, to: str | None = None) -> None:
        source = self._resolver.find(written)
        path = self._destination(written, source) if to is None else _in_run_folder(to)
        if to is not None and source.is_file() and (not path or to.endswith("/")):
            path = posixpath.join(path, source.name)
        if source.is_dir():
            self._add_folder(written, source, path)
        elif not source.is_file():
            raise InputError(f"{written} is neither a file nor a folder")
        elif self._put(Fixture(path=path, source=source), written):
            self._inputs[path] = None

    def _add_folder(self, written: str, source: Path, path: str) -> None:
        try:
            files = self._resolver.files_in(source)
        except InputError as error:
            raise InputError(f"{written}: {error}") from error
        if not files:
            self._log.warn(f"the fixture folder {written} is empty")
        for name, file in files:
            if self._put(Fixture(path=posixpath.join(path, name), source=file), written):
                top, slash, _ = name.partition("/")
                self._inputs[f"{path}/" if path else top + slash] = None

    def _add_project(self, name: str) -> None:
        """Adds the starting project that `fixture` names: a folder whose contents are the run folder."""
        for written in (f"fixtures/{name}", f"scaffolds/{name}", name):
            try:
                source = self._resolver.find(written)
            except InputError:
                continue
            try:
                if source.is_dir():
                    self._add_folder(name, source, "")
                else:
                    self._add_path(written)
            except (InputError, OSError) as error:
                self._log.error(f"fixture {error}")
            return
        missing = f"no folder was found for the starting project {brief(name)}; list it in `files`"
        if " " in name.strip():  # Some suites describe the project in words here.
            self._log.warn(missing, kind="project in words")
        else:
            self._log.error(f"fixture {name}: {missing}")

    def _destination(self, written: str, source: Path) -> str:
        """Where a file goes in the run folder: at its path as written, unless the prompt says that it is elsewhere."""
        path = re.sub(r"^(\.\.?(/|$))+", "", posixpath.normpath(written.strip().replace("\\", "/")))
        if not path or f"{RUN_DIR}/{path}" in self._prompt:
            return path
        name = re.escape(posixpath.basename(path))
        placed = set(re.findall(rf"{RUN_DIR}/((?:\w[\w.-]*/)*{name})(?![\w-]|\.\w)", self._prompt))
        if len(placed) == 1 and placed.isdisjoint(self._fixtures):
            return str(placed.pop())
        from_skill = f"{SUITE_FOLDER}/{path}"
        return from_skill if from_skill in self._prompt and source == self._resolver.skill.path / from_skill else path

    def _put(self, fixture: Fixture, written: str) -> bool:
        """Adds one file, unless it would give the skill or the answers away. Returns whether it was added."""
        skill = self._resolver.skill
        installed = re.search(rf"(^|/)\.\w+/skills/{re.escape(skill.name)}/", fixture.path)
        if installed or (fixture.source and self._resolver.is_own_text(fixture.source)):
            self._log.warn(f"`files` lists the skill's own text in {written}; left out, or the baseline would have it")
            return False
        if fixture.source and self._holds_answers(fixture.source):
            self._log.warn(f"`files` lists {fixture.path}, which holds the answers; it is left out")
            return False
        if self._fixtures.get(fixture.path, fixture) != fixture and not self._may_replace:
            raise InputError(f"{written}: two different files would be put at {fixture.path}")
        self._fixtures[fixture.path] = fixture
        return True

    def _holds_answers(self, source: Path) -> bool:
        return source in self._answers or within(source, self._resolver.answer_folders)
