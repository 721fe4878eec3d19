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
        plugin, notes = self.plugin, list(self.notes)
        place = next((place for place, folder in plugin.skills.items() if folder == skill), None)
        folders = (posixpath.dirname(path) for path in self.files if posixpath.basename(path) == SKILL_FILE)
        copies = [f for f in folders if f not in ("", place) and is_copy_of(name, plugin.root / f)]
        if place is None:  # Another plugin's skill of the same name is a copy only if it is this very folder.
            copies = [folder for folder in copies if real(plugin.root / folder) == skill]
        gone = {path for path in self.files if _is_below(path, [*copies, *filter(None, [place])])}
        if place == ".":
            gone = {path for path in gone if not _is_below(path, plugin.places())}
        if place and (needed := self._run_by_other_parts(place, gone)):
            gone -= {path for path in gone if _is_below(path, [place]) and not path.lower().endswith(".md")}
            notes.append(f"The plugin itself runs {needed}, so the baseline keeps the skill's files, except Markdown.")
        command = place and plugin.parts.get(PluginPart("command", posixpath.basename(place).strip(".") or name))
        if isinstance(command, Path):
            gone.add(command.relative_to(plugin.root).as_posix())
            notes.append(
                f"{shown(command)} has the skill's name, so Claude Code gives users that command in place of the "
                "skill. Runs leave the command out. Rename or remove it."
            )
        files = {path: source for path, source in self.files.items() if path not in gone}
        private = (*self.private, *(real(plugin.root / folder) for folder in copies))
        return replace(self, files=files, private=private, notes=tuple(notes))

    def _run_by_other_parts(self, place: str, own: set[str]) -> str | None:
        """A file of the skill that a hook, a server or a program needs. A hook that lacks one can block every tool."""
        text = json.dumps([self.plugin.hooks, self.plugin.servers], ensure_ascii=False, default=str)
        others = (
            path for path in self.files if path not in own and (path in text or _is_below(path, ["hooks", "bin"]))
        )
        text += "".join(text_of(self.files[path]) for path in list(others) if not path.lower().endswith(".md"))
        scripts = (path for path in sorted(own) if _is_below(path, [place]) and not path.lower().endswith(".md"))
        named = place == "." or posixpath.basename(place) in text
        return next((path for path in scripts if named and posixpath.basename(path) in text), None)


def plugin_files(plugin: PluginFolder, suites: Sequence[Path]) -> PluginFiles:
    """Everything but the tests of any skill, secrets, caches and stray files. `suites` are tests to leave out too."""
    plugin.require_readable()
    root, skills = plugin.root, list(plugin.skills.values())
    top = project_root(root) or plugin.marketplace or root
    private = dict.fromkeys(path for path in (*suites, *_answers(root, skills)) if not within(root, [path]))
    stray, notes = _stray(plugin), []

    def skip(path: Path) -> bool:
        if is_tests(path) or holds_answers(path) or not private.keys().isdisjoint((path, *path.parents)):
            private[real(path)] = None
            return True
        if path.name == "node_modules":
            notes.append(f"{shown(path)} is not staged, so the plugin's scripts cannot import from it.")
        elif path.is_symlink() and not within(real(path), [top]):
            notes.append(f"{shown(path)} is a link that leaves the repository, so it is not staged.")
            return True
        return path in stray or path == root / MARKETPLACE or is_withheld(path) or _is_workspace(path)

    try:
        files = dict(sorted(files_under(root, [top], skip)))
        while named := set(_named(stray, root, files)):
            stray -= named
            files = dict(sorted(files_under(root, [top], skip)))
        check_size(sum(source.stat().st_size for source in files.values()))
    except (InputError, OSError) as error:
        raise InputError(f"The plugin {shown(root)} {error}. --context skill measures the skill without it") from error
    # Claude Code would load these from a copy, though the marketplace leaves them out of this plugin.
    unlisted = {f"skills/{path.name}/{SKILL_FILE}" for path in root.glob("skills/*") if real(path) not in skills}
    files = {path: source for path, source in files.items() if path not in unlisted}
    return PluginFiles(plugin, files, tuple(private), tuple(dict.fromkeys(notes)))


def is_tests(path: Path) -> bool:
    """A skill may itself be called `evals`, and so may a folder of templates."""
    if path.name != SUITE_FOLDER or os.path.lexists(path / SKILL_FILE):
        return False
    beside = (SKILL_FILE, METADATA, "skills", ".git")
    return any(os.path.lexists(path.parent / name) for name in beside) or is_suite(path) or any(tests_in(path))


def _is_workspace(path: Path) -> bool:
    return os.path.lexists(path / ".lock") and any(path.glob(f"*/{WORKSPACE_MARKER}"))


def _answers(root: Path, skills: Sequence[Path]) -> Iterator[Path]:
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
    root, entries = plugin.root, list[Path]()
    if repository := Repository.around(root):
        with suppress(InputError):
            new = [path for path in repository.untracked(root) if path.parent == root and path.is_file()]
            entries = [*repository.untracked(root, ignored=True), *new]
    needed = [root / place for place in (*plugin.places(), *plugin.skills)]
    return {path for path in entries if not within(path, needed) and not any(within(n, [path]) for n in needed)}


def _named(stray: set[Path], root: Path, files: Mapping[str, Path]) -> Iterator[Path]:
    """The stray files that the plugin needs all the same, such as a folder of built scripts."""
    candidates = [path for path in stray if not is_withheld(path)]
    texts = [
        text_of(source) for path, source in files.items() if candidates and not path.startswith((".git", "README"))
    ]
    for path in candidates:
        place = path.relative_to(root).as_posix()
        forms = [f"{lead}/{place}" for lead in ("}", '}"', "ROOT", "..")] if path.is_dir() else [path.name]
        forms += [f"{lead}{place}/" for lead in " '\""] if path.is_dir() else []
        if any(form in text for form in forms for text in texts):
            yield path


def _is_below(path: str, folders: Sequence[str]) -> bool:
    return any(folder == "." or f"{path}/".startswith(f"{folder}/") for folder in folders)
