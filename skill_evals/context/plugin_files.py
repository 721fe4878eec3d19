"""Which of a plugin's files go into the copy that runs are given."""

import json
import os
import posixpath
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from skill_evals.context.links import name_of_skill
from skill_evals.context.plugins import MARKETPLACE, METADATA, PluginFolder, PluginPart
from skill_evals.errors import InputError
from skill_evals.git import Repository
from skill_evals.suites import find_subjects
from skill_evals.suites.bundles import is_withheld
from skill_evals.suites.finding.other_runners import holds_answers, tests_in
from skill_evals.suites.finding.ownership import SuiteFinder
from skill_evals.suites.loading import private_paths
from skill_evals.suites.parsing.readers import is_suite
from skill_evals.suites.paths import (
    SKILL_FILE,
    SUITE_FOLDER,
    WORKSPACE_MARKER,
    check_size,
    files_under,
    project_root,
    real,
    shown,
    text_of,
    within,
)


class PluginRefused(InputError):
    """A plugin cannot be staged, for any of its skills."""


@dataclass(frozen=True)
class _Tree:
    """Every file of a plugin that may be staged, indexed so that no question about one skill goes through them all."""

    plugin: PluginFolder
    files: dict[str, Path]
    private: dict[Path, None]

    def below(self, folders: Sequence[str]) -> set[str]:
        if "." in folders:
            return set(self.files)
        paths = self._sorted
        found = {folder for folder in folders if folder in self.files}
        for folder in folders:  # `0` is the character after `/`.
            found.update(paths[bisect_left(paths, f"{folder}/") : bisect_left(paths, f"{folder}0")])
        return found

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self.files)

    @cached_property
    def skill_folders(self) -> dict[str, list[str]]:
        """The folders below the root that hold a SKILL.md, by the name of that skill."""
        folders: dict[str, list[str]] = {}
        for path in self.files:
            folder, name = posixpath.split(path)
            if folder and name == SKILL_FILE:
                folders.setdefault(name_of_skill(self.plugin.root / folder), []).append(folder)
        return folders

    @cached_property
    def paths_by_source(self) -> dict[Path, list[str]]:
        paths: dict[Path, list[str]] = {}
        for path, source in self.files.items():
            paths.setdefault(source, []).append(path)
        return paths

    @cached_property
    def sources_by_name(self) -> dict[str, list[Path]]:
        sources: dict[str, list[Path]] = {}
        for source in self.paths_by_source:
            sources.setdefault(source.name, []).append(source)
        return sources

    @cached_property
    def source_places(self) -> set[Path]:
        """Each file, where it was found and where it really is, and each folder above one."""
        places: set[Path] = set()
        for path, source in self.files.items():
            for place in {self.plugin.root / path, source}:
                while place not in places:
                    places.add(place)
                    place = place.parent
        return places

    @cached_property
    def definitions(self) -> str:
        return json.dumps([self.plugin.hooks, self.plugin.servers], ensure_ascii=False, default=str)

    @cached_property
    def programs(self) -> dict[str, str]:
        """The text of each file that a hook, a server or the agent's shell runs."""
        own = self.below(["hooks", "bin"])
        run = (path for path in self.files if path in own or path in self.definitions)
        return {path: text_of(self.files[path]) for path in run if not _is_markdown(path)}


@dataclass(frozen=True)
class PluginFiles:
    """A plugin's copy, as paths on disk. The copies for all its skills share one tree."""

    _tree: _Tree
    notes: tuple[str, ...] = ()
    _gone: frozenset[str] = frozenset()
    _also_private: tuple[Path, ...] = ()

    @property
    def plugin(self) -> PluginFolder:
        return self._tree.plugin

    @cached_property
    def files(self) -> dict[str, Path]:
        """Where each file comes from, by its path in the plugin."""
        return {path: source for path, source in self._tree.files.items() if path not in self._gone}

    @property
    def private(self) -> tuple[Path, ...]:
        """What was left out because no agent may see it."""
        return (*self._tree.private, *self._also_private)

    def is_private(self, path: Path) -> bool:
        return path in self._tree.private or path in self._also_private

    def has_source(self, source: Path) -> bool:
        return not self._gone.issuperset(self._tree.paths_by_source.get(source, ()))

    def reaches(self, place: Path) -> bool:
        """Whether a file of the plugin is at or below this place."""
        return place in self._tree.source_places

    def has_file_named(self, name: str) -> bool:
        return any(map(self.has_source, self._tree.sources_by_name.get(name, ())))

    def without(self, skill: Path, name: str) -> "PluginFiles":
        """The plugin as the baseline has it. The other arms get the skill's own files laid over this."""
        plugin = self.plugin
        place = plugin.place_of(skill)
        copies = self._copies_of(skill, name, place)
        gone = self._tree.below([*copies, place] if place else copies)
        if place == ".":
            gone -= self._tree.below(plugin.places())

        notes = list(self.notes)
        if place:
            scripts = {path for path in gone & self._tree.below([place]) if not _is_markdown(path)}
            if needed := self._run_by_other_parts(place, scripts, gone):
                gone -= scripts
                notes.append(
                    f"The plugin itself runs {needed}, so the baseline keeps the skill's files, except Markdown."
                )
            command_name = posixpath.basename(place).strip(".") or name
            if command := plugin.parts.get(PluginPart("command", command_name)):
                gone.add(command.relative_to(plugin.root).as_posix())
                notes.append(
                    f"{shown(command)} has the skill's name, so Claude Code gives users that command in place of the "
                    "skill. Runs leave the command out. Rename or remove it."
                )
        private = (*self._also_private, *(real(plugin.root / folder) for folder in copies))
        return PluginFiles(self._tree, tuple(notes), self._gone | gone, private)

    def _copies_of(self, skill: Path, name: str, place: str | None) -> list[str]:
        """The other folders of the plugin that hold this skill. `place` is its own, if it is this plugin's."""
        copies = [folder for folder in self._tree.skill_folders.get(name, ()) if folder != place]
        if place is None:  # Another plugin's skill of the same name is a copy only if it is this very folder.
            return [folder for folder in copies if real(self.plugin.root / folder) == skill]
        return copies

    def _run_by_other_parts(self, place: str, scripts: set[str], gone: set[str]) -> str | None:
        """One of a skill's scripts that a hook, a server or a program needs. A hook without it can block every tool."""
        if not scripts:
            return None
        texts = [text for path, text in self._tree.programs.items() if path not in gone]
        text = "".join([self._tree.definitions, *texts])
        if place != "." and posixpath.basename(place) not in text:
            return None
        return next((path for path in sorted(scripts) if posixpath.basename(path) in text), None)


class PluginScan:
    """A plugin's files, without the tests of any skill, secrets, caches and stray files.

    The plugin is walked once for all its skills, and so is one that turns out to be over a limit.
    """

    def __init__(self, plugin: PluginFolder) -> None:
        plugin.require_readable()
        self._plugin = plugin
        self._tests = dict.fromkeys(_answers(plugin.root, list(plugin.skills.values())))
        self._walk = cache(self._walked)

    def files(self, suites: Sequence[Path]) -> PluginFiles:
        """The copy, in which `suites` are tests too. Raises `PluginRefused` if it cannot be staged."""
        further = tuple(path for path in suites if path not in self._tests and not within(self._plugin.root, [path]))
        found = self._walk(())
        if isinstance(found, PluginFiles):
            changes_the_walk = any(map(found.reaches, further))
        else:
            changes_the_walk = any(within(path, [self._plugin.root]) and path.is_dir() for path in further)
        if changes_the_walk:
            found = self._walk(further)
        if isinstance(found, str):
            raise PluginRefused(found)
        return replace(found, _also_private=further)

    def _walked(self, suites: tuple[Path, ...]) -> PluginFiles | str:
        """The copy, or why there can be none."""
        plugin = self._plugin
        root = plugin.root
        search = _FileSearch(plugin, [*suites, *self._tests])
        try:
            files = search.files()
            check_size(sum(source.stat().st_size for source in files.values()))
        except (InputError, OSError) as error:
            return f"The plugin {shown(root)} {error}. --context skill measures the skill without it"
        # Claude Code would load these from a copy, though the marketplace leaves them out of this plugin.
        listed = set(plugin.skills.values())
        for folder in root.glob("skills/*"):
            if real(folder) not in listed:
                files.pop(f"skills/{folder.name}/{SKILL_FILE}", None)
        return PluginFiles(_Tree(plugin, files, search.private), tuple(dict.fromkeys(search.notes)))


class _FileSearch:
    """Walks through a plugin, and records what it leaves out."""

    def __init__(self, plugin: PluginFolder, tests: Sequence[Path]) -> None:
        self._root = plugin.root
        self._top = project_root(plugin.root) or plugin.marketplace or plugin.root
        self._stray = _stray(plugin)
        self.private = dict.fromkeys(path for path in tests if not within(plugin.root, [path]))
        self.notes: list[str] = []

    def files(self) -> dict[str, Path]:
        """Where each file comes from, by its path in the plugin. A stray file is taken once another names it."""
        while True:
            files = dict(sorted(files_under(self._root, [self._top], self._skip)))
            named = set(_named(self._stray, self._root, files))
            if not named:
                return files
            self._stray -= named

    def _skip(self, path: Path) -> bool:
        if is_tests(path) or holds_answers(path) or not self.private.keys().isdisjoint((path, *path.parents)):
            self.private[real(path)] = None
            return True
        if path.name == "node_modules":
            self.notes.append(f"{shown(path)} is not staged, so the plugin's scripts cannot import from it.")
        elif path.is_symlink() and not within(real(path), [self._top]):
            self.notes.append(f"{shown(path)} is a link that leaves the repository, so it is not staged.")
            return True
        return path in self._stray or path == self._root / MARKETPLACE or is_withheld(path) or _is_workspace(path)


def is_tests(path: Path) -> bool:
    """Whether this is a folder of tests. A skill may itself be called `evals`, and so may a folder of templates."""
    if path.name != SUITE_FOLDER or os.path.lexists(path / SKILL_FILE):
        return False
    beside = (SKILL_FILE, METADATA, "skills", ".git")
    return any(os.path.lexists(path.parent / name) for name in beside) or is_suite(path) or any(tests_in(path))


def _is_workspace(path: Path) -> bool:
    return os.path.lexists(path / ".lock") and any(path.glob(f"*/{WORKSPACE_MARKER}"))


def _answers(root: Path, skills: Sequence[Path]) -> Iterator[Path]:
    """The tests of the plugin and of every skill in its folder, whether or not it loads that skill."""
    every = set(skills)
    with suppress(InputError):
        every.update(find_subjects([root]))
    finder = SuiteFinder()
    for folder in sorted(every):
        yield from private_paths(folder, finder)


def strays_named_in(plugin: PluginFolder, files: Mapping[str, Path]) -> set[Path]:
    """The stray files and folders of a plugin that would be staged if it had these files, which name them."""
    return set(_named(_stray(plugin), plugin.root, files))


def _stray(plugin: PluginFolder) -> set[Path]:
    """What users of the plugin do not get: ignored files, and new ones at its top, such as a redirected report."""
    root = plugin.root
    entries: list[Path] = []
    if repository := Repository.around(root):
        with suppress(InputError):
            new = [path for path in repository.untracked(root) if path.parent == root and path.is_file()]
            entries = [*repository.untracked(root, ignored=True), *new]
    needed = {root / place for place in (*plugin.places(), *plugin.skills)}
    above = {folder for path in needed for folder in path.parents}
    return {path for path in entries if path not in above and needed.isdisjoint((path, *path.parents))}


def _named(stray: set[Path], root: Path, files: Mapping[str, Path]) -> Iterator[Path]:
    """The stray files that the plugin needs all the same, such as a folder of built scripts."""
    candidates = [path for path in stray if not is_withheld(path)]
    if not candidates:
        return
    texts = [text_of(source) for path, source in files.items() if not path.startswith((".git", "README"))]
    for path in candidates:
        for form in _ways_to_name(path, root):
            if any(form in text for text in texts):
                yield path
                break


def _ways_to_name(path: Path, root: Path) -> list[str]:
    """How a text may name a file or a folder of the plugin. A folder's name counts only as part of a path."""
    if not path.is_dir():
        return [path.name]
    place = path.relative_to(root).as_posix()
    from_elsewhere = [f"{lead}/{place}" for lead in ("}", '}"', "ROOT", "..")]
    from_the_root = [f"{lead}{place}/" for lead in " '\""]
    return from_elsewhere + from_the_root


def _is_markdown(path: str) -> bool:
    return path.lower().endswith(".md")
