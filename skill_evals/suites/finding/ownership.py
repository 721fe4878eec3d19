"""Tests outside the usual places: a file with a suite's shape belongs to the skill that it, or its path, names."""

import codecs
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from skill_evals.errors import InputError
from skill_evals.suites.finding.discovery import (
    TRIGGER_NAME,
    CandidateFiles,
    SharedFolders,
    entries_of,
    find_inputs,
    find_skills,
    folders_above,
    is_plugins_group,
    may_be_input,
    skills_under,
    worth_entering,
)
from skill_evals.suites.finding.other_runners import TESTS_NAME, runner_of
from skill_evals.suites.frontmatter import read_skill
from skill_evals.suites.model import Skill
from skill_evals.suites.parsing.documents import SUFFIXES
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.parsing.prompts import own_names
from skill_evals.suites.parsing.readers import foreign_kind, is_suite, parts_of
from skill_evals.suites.parsing.readers.triggers_json import seems_to_hold_queries
from skill_evals.suites.paths import SKILL_FILE, SUITE_FOLDER, is_plugin, project_root, real, shown, within

_DECLARED = re.compile(rb"""^[ \t]{0,4}\{? ?["']?skill(?:[_-]?name)?["']?[ \t]*:[ \t]*["']?([\w.-]+)""", re.M | re.I)
_AFFIX = re.compile(r"^(evals?|tests?)[-_.]|[-_.](evals?|tests?|cases|triggers?|queries)$")
_GENERIC = re.compile(r"eval(s|uations?)?|tests?|cases|suites?|scenarios|triggers|v?\d+")
_HEAD_BYTES = 4096


def find_subjects(paths: Sequence[Path]) -> list[Path]:
    """The skills, and the plugins that have a suite which belongs to no one of their skills."""
    plugins: set[Path] = set()
    for path in paths:
        if path.is_dir():
            plugins.update(root for root in _plugins_under(real(path)) if _own_tests(root, SharedFolders()))
    skills: set[Path] = set()
    for path in paths:
        if any(root.is_relative_to(real(path)) for root in plugins):
            skills.update(skills_under(real(path)))  # There may be none, and with a plugin that is no error.
        else:
            skills.update(find_skills([path]))
    return sorted(plugins | skills)


def _plugins_under(folder: Path) -> Iterator[Path]:
    entries = entries_of(folder)
    if any(entry.name == SKILL_FILE for entry in entries):
        return
    if is_plugin(folder):
        yield folder
    for entry in entries:
        if entry.is_dir(follow_symlinks=False) and worth_entering(folder / entry.name, parent_is_skill=False):
            yield from _plugins_under(folder / entry.name)


def _plugin_inputs(plugin: Skill, shared: SharedFolders) -> CandidateFiles:
    """A plugin's candidates, without those that name one of its skills."""
    candidates = find_inputs(plugin, shared)
    skills = {folder.name for folder in skills_under(plugin.path)}

    def is_the_plugins(path: Path) -> bool:
        return skills.isdisjoint([path.stem, _AFFIX.sub("", path.stem)])

    suites = tuple(filter(is_the_plugins, candidates.suites))
    others = tuple(path for path in candidates.others if is_the_plugins(path) and _declared(path) not in skills)
    return replace(candidates, suites=suites, others=others)


def _own_tests(plugin: Path, shared: SharedFolders) -> tuple[Path, ...]:
    """The files and folders of a plugin's suite. There are none if one of its skills takes that suite for its own."""
    inputs = _plugin_inputs(read_skill(plugin), shared)
    suites = (*inputs.suites, *filter(is_suite, inputs.others))
    if not suites:
        return ()
    for folder in skills_under(plugin):
        with suppress(InputError):
            theirs = find_inputs(read_skill(folder), shared)
            if theirs.folder == inputs.folder or not set(theirs.suites).isdisjoint(inputs.suites):
                return ()
    return suites


@dataclass
class Owned:
    """What the walk found for one skill."""

    suites: list[Path] = field(default_factory=list)
    triggers: list[Path] = field(default_factory=list)
    of_other_runners: list[Path] = field(default_factory=list)
    disputes: list[str] = field(default_factory=list)

    def add(self, path: Path, owners: set[Path]) -> None:
        """Files a path under what it holds, if anything. `owners` are the skills that have an equal claim to it."""
        if runner_of(path):
            self.of_other_runners.append(path)
        elif _is_trigger_set(path):
            if len(owners) == 1:
                self.triggers.append(path)
        elif _holds_cases(path):
            if len(owners) == 1:
                self.suites.append(path)
            else:
                both = " and ".join(shown(folder / SKILL_FILE) for folder in sorted(owners)[:2])
                self.disputes.append(f"{shown(path)} could be the suite of both {both}; name it with --evals")


class SuiteFinder:
    """Finds the tests of skills. It walks each repository once, however many skills ask."""

    def __init__(self) -> None:
        self._walks: dict[tuple[Path, ...], _Walk] = {}
        self._shared = SharedFolders()
        self._own_tests = cache(partial(_own_tests, shared=self._shared))  # It looks at every skill of the plugin.

    def measured_plugin(self, skill: Skill) -> Path | None:
        """The plugin around a skill, if that has a suite of its own."""
        return next((root for root in folders_above(skill) if is_plugin(root) and self._own_tests(root)), None)

    def shared_suite(self, skill: Skill) -> Path | None:
        """The nearest suite in the folders above a skill."""
        return next(filter(None, map(self._shared.suite_in, folders_above(skill))), None)

    def find(self, skill: Skill, log: ProblemLog) -> tuple[CandidateFiles, list[Path]]:
        """The skill's inputs, where those in the usual places win; and the suites that other runners have for it."""
        if skill.is_plugin:
            return _plugin_inputs(skill, self._shared), []
        usual = find_inputs(skill, self._shared)
        has_suite = bool(usual.suites or any(map(is_suite, usual.others)))
        if has_suite and usual.triggers:
            return usual, []
        plugin = self.measured_plugin(skill)
        owned = self._walk(skill).owned_by(skill, self._own_tests(plugin) if plugin else ())
        triggers = usual.triggers or tuple(owned.triggers)
        if has_suite:
            return replace(usual, triggers=triggers), owned.of_other_runners
        for dispute in owned.disputes:
            log.error(dispute)
        found = replace(usual, others=tuple(owned.suites), triggers=triggers)
        if owned.suites:
            found = _with_folder_of(owned.suites[0], found, skill)
        return found, owned.of_other_runners

    def _walk(self, skill: Skill) -> "_Walk":
        root = project_root(skill.path)
        # Outside a project, the folders above may be a whole home directory.
        tops = (root,) if root else tuple(folders_above(skill))
        if tops not in self._walks:
            self._walks[tops] = _Walk(tops, whole=root is not None)
        return self._walks[tops]


def _with_folder_of(suite: Path, found: CandidateFiles, skill: Skill) -> CandidateFiles:
    """The candidates with the suite's folder as theirs, if that is named after the skill.

    A pin goes in that folder, and must not land in one that the suites of several skills share.
    """
    folder = suite if suite.is_dir() else suite.parent
    if folder == skill.path or own_names(skill).isdisjoint(folder.parts[-2:]):
        return found
    if any(TESTS_NAME.search(name) for name in folder.parts[-3:]):
        return replace(found, folder=folder, private=(*found.private, folder))
    return replace(found, folder=folder)


class _Walk:
    """The skills and the possible suites of a whole project or, outside one, of the test folders in `tops`."""

    def __init__(self, tops: Sequence[Path], whole: bool) -> None:
        self._skills: dict[str, set[Path]] = defaultdict(set)
        self._naming: dict[str, list[tuple[Path, list[str]]]] = defaultdict(list)
        """By each name that a file or folder gives: that path, and all its names, the strongest first."""
        for top in tops:
            starts = [top] if whole else _test_folders_in(top)
            for start in starts:
                for path in self._candidates(start):
                    self._add(path, top)

    def _add(self, path: Path, top: Path) -> None:
        names = _names_in(path.relative_to(top))
        if declared := _declared(path):
            names.insert(0, declared)
        for name in dict.fromkeys(names):
            self._naming[name].append((path, names))

    def _candidates(self, top: Path) -> Iterator[Path]:
        """The files and folders below `top` that could be suites. The skills that it passes are noted."""
        pending = [top]
        while pending:
            folder = pending.pop()
            entries = entries_of(folder)
            is_skill = any(entry.name == SKILL_FILE for entry in entries)
            if is_skill:
                self._note_skill(folder)
            elif TESTS_NAME.search(folder.name) or TESTS_NAME.search(folder.parent.name):
                yield folder
            if is_skill and folder != top:
                # What a skill keeps outside its test folders is its material, such as an example of a suite.
                entries = [entry for entry in entries if TESTS_NAME.search(entry.name)]
            files, folders = _files_and_folders(folder, entries, is_skill)
            yield from files
            pending += folders

    def _note_skill(self, folder: Path) -> None:
        with suppress(InputError):
            for name in own_names(read_skill(folder)):
                self._skills[name].add(folder)

    def owned_by(self, skill: Skill, of_its_plugin: Sequence[Path]) -> Owned:
        """The tests that name this skill, sorted by what they are.

        A plugin often has the name of its skill, and its suite is no more the skill's for that.
        """
        naming: dict[Path, list[str]] = {}
        for name in own_names(skill):
            naming.update(self._naming.get(name, ()))
        owned = Owned()
        for path, names in sorted(naming.items()):
            if _is_part_of(path, of_its_plugin):
                continue
            owners = self._owners(path, names, skill)
            if skill.path in owners and not within(path, owned.suites) and not is_plugins_group(path):
                owned.add(path, owners)
        return owned

    def _owners(self, path: Path, names: list[str], asking: Skill) -> set[Path]:
        """The skills that a file belongs to. Among those of one name, those whose path is most like its own."""
        around = next((folder for folder in path.parents if os.path.lexists(folder / SKILL_FILE)), None)
        if around and around != project_root(path):
            return {around}
        own = own_names(asking)
        name = next(name for name in names if name in self._skills or name in own)
        if _declared(path) and name != names[0]:
            return set()  # It says that it is for a skill which is not here.
        skills = set(self._skills.get(name, ()))
        if name in own:
            skills.add(asking.path)
        shared = {skill: len(set(skill.parts) & set(path.parts)) for skill in skills}
        return {skill for skill in skills if shared[skill] == max(shared.values())}


def _is_part_of(path: Path, suite: Sequence[Path]) -> bool:
    """Whether a path is one of a suite's, or a folder that holds one, or one of the cases in its folder."""
    if any(within(part, [path]) for part in suite):
        return True
    return path.stem in ("eval", "case") and within(path, suite)


def _test_folders_in(top: Path) -> list[Path]:
    folders = (entry.name for entry in entries_of(top) if entry.is_dir(follow_symlinks=False))
    return [top / name for name in folders if TESTS_NAME.search(name)]


def _files_and_folders(folder: Path, entries: list[os.DirEntry[str]], is_skill: bool) -> tuple[list[Path], list[Path]]:
    """Among the entries of a folder, the files that could hold tests and the folders to look in."""
    files = []
    folders = []
    for entry in entries:
        path = folder / entry.name
        if entry.is_dir(follow_symlinks=False):
            is_tests = entry.name == SUITE_FOLDER and not is_skill
            if is_tests or worth_entering(path, is_skill):
                folders.append(path)
        elif entry.name.endswith(SUFFIXES) and may_be_input(entry.name):
            files.append(path)
    return files, folders


def _names_in(path: Path) -> list[str]:
    """The names of skills that a path may mean, each with and without an affix such as `-evals`.

    A file's own name comes first, then that of the nearest folder which is not merely called `evals` or `cases`.
    """
    names = []
    folders = list(path.parts)
    if path.suffix in SUFFIXES:
        names.append(path.stem)
        folders.pop()
    passed = ""
    while folders and _GENERIC.fullmatch(folders[-1]):
        passed = folders.pop()
    # `services/api/tests` holds an application's tests, and not those of a skill called `api`.
    is_of_an_application = passed.startswith("test") and not any(map(TESTS_NAME.search, folders))
    if not is_of_an_application:
        levels = 2 if path.name == "eval.json" else 1  # That file is one case, in a folder of its own.
        names += reversed(folders[-levels:])
    return [form for name in names for form in (name, _AFFIX.sub("", name))]


def _declared(path: Path) -> str | None:
    """The skill that a file says it is for, near its top."""
    with suppress(OSError), path.open("rb") as file:
        head = file.read(_HEAD_BYTES).removeprefix(codecs.BOM_UTF8)
        if declaration := _DECLARED.search(head):
            return declaration[1].decode()
    return None


def _holds_cases(path: Path) -> bool:
    """A folder that only gathers the suites in it does not, since each of those may be another skill's."""
    if path.is_dir():
        return foreign_kind(path) is not None and not parts_of(path)
    return is_suite(path)


def _is_trigger_set(path: Path) -> bool:
    if not (path.is_file() and TRIGGER_NAME.search(path.name)):
        return False
    return foreign_kind(path) == "triggers" or seems_to_hold_queries(path)
