"""Which of a plugin's files go into the copy that runs are given."""

import json
import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from skill_evals.context.links import is_copy_of
from skill_evals.context.plugins import MARKETPLACE, METADATA, PluginFolder, PluginPart
from skill_evals.context.references import text_of
from skill_evals.errors import InputError
from skill_evals.git import Repository
from skill_evals.suites import find_subjects, read_suite
from skill_evals.suites.bundles import is_withheld
from skill_evals.suites.finding.other_runners import holds_answers, tests_in
from skill_evals.suites.finding.ownership import SuiteFinder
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
    within,
)


@dataclass(frozen=True)
class PluginFiles:
    """A plugin's copy, as paths on disk."""

    plugin: PluginFolder
    files: dict[str, Path]
    """Where each file comes from, by its path in the plugin."""
    private: tuple[Path, ...]
    """What was left out because no agent may see it."""
    notes: tuple[str, ...] = ()

    def without(self, skill: Path, name: str) -> "PluginFiles":
        """The plugin as the baseline has it. The other arms get the skill's own files laid over this."""
        plugin = self.plugin
        place = plugin.place_of(skill)
        copies = self._copies_of(skill, name, place)
        gone = self._files_below([*copies, place] if place else copies)
        if place == ".":
            gone -= self._files_below(plugin.places())

        notes = list(self.notes)
        if place:
            scripts = {path for path in gone if _is_below(path, [place]) and not _is_markdown(path)}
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
        files = {path: source for path, source in self.files.items() if path not in gone}
        private = (*self.private, *(real(plugin.root / folder) for folder in copies))
        return replace(self, files=files, private=private, notes=tuple(notes))

    def _copies_of(self, skill: Path, name: str, place: str | None) -> list[str]:
        """The other folders of the plugin that hold this skill. `place` is its own, if it is this plugin's."""
        root = self.plugin.root
        folders = [posixpath.dirname(path) for path in self.files if posixpath.basename(path) == SKILL_FILE]
        copies = [folder for folder in folders if folder not in ("", place) and is_copy_of(name, root / folder)]
        if place is None:  # Another plugin's skill of the same name is a copy only if it is this very folder.
            return [folder for folder in copies if real(root / folder) == skill]
        return copies

    def _files_below(self, folders: Sequence[str]) -> set[str]:
        return {path for path in self.files if _is_below(path, folders)}

    def _run_by_other_parts(self, place: str, scripts: set[str], gone: set[str]) -> str | None:
        """One of a skill's scripts that a hook, a server or a program needs. A hook without it can block every tool."""
        definitions = json.dumps([self.plugin.hooks, self.plugin.servers], ensure_ascii=False, default=str)
        texts = [definitions]
        for path, source in self.files.items():
            is_run = path in definitions or _is_below(path, ["hooks", "bin"])
            if is_run and path not in gone and not _is_markdown(path):
                texts.append(text_of(source))
        text = "".join(texts)
        if place != "." and posixpath.basename(place) not in text:
            return None
        return next((path for path in sorted(scripts) if posixpath.basename(path) in text), None)


def plugin_files(plugin: PluginFolder, suites: Sequence[Path]) -> PluginFiles:
    """A plugin's files, without the tests of any skill, secrets, caches and stray files. `suites` are tests too."""
    plugin.require_readable()
    root = plugin.root
    search = _FileSearch(plugin, suites)
    try:
        files = search.files()
        check_size(sum(source.stat().st_size for source in files.values()))
    except (InputError, OSError) as error:
        raise InputError(f"The plugin {shown(root)} {error}. --context skill measures the skill without it") from error
    # Claude Code would load these from a copy, though the marketplace leaves them out of this plugin.
    listed = set(plugin.skills.values())
    for folder in root.glob("skills/*"):
        if real(folder) not in listed:
            files.pop(f"skills/{folder.name}/{SKILL_FILE}", None)
    return PluginFiles(plugin, files, tuple(search.private), tuple(dict.fromkeys(search.notes)))


class _FileSearch:
    """Walks through a plugin, and records what it leaves out."""

    def __init__(self, plugin: PluginFolder, suites: Sequence[Path]) -> None:
        self._root = plugin.root
        self._top = project_root(plugin.root) or plugin.marketplace or plugin.root
        self._stray = _stray(plugin)
        tests = [*suites, *_answers(plugin.root, list(plugin.skills.values()))]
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
        yield from read_suite(folder, finder=finder).private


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
    needed = [root / place for place in (*plugin.places(), *plugin.skills)]
    return {path for path in entries if not within(path, needed) and not _holds_any(path, needed)}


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


def _holds_any(folder: Path, paths: Sequence[Path]) -> bool:
    return any(within(path, [folder]) for path in paths)


def _is_markdown(path: str) -> bool:
    return path.lower().endswith(".md")


def _is_below(path: str, folders: Sequence[str]) -> bool:
    return any(folder == "." or f"{path}/".startswith(f"{folder}/") for folder in folders)
