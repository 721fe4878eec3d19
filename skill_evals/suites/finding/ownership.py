"""Tests outside the usual places: a file with a suite's shape belongs to the skill that it, or its path, names."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from skill_evals.errors import InputError
from skill_evals.suites.finding.discovery import (
    NO_INPUT_NAME,
    OUR_FILES,
    TRIGGER_NAME,
    CandidateFiles,
    entries_of,
    find_inputs,
    find_skills,
    folders_above,
    is_plugins_group,
    skills_under,
    worth_entering,
)
from skill_evals.suites.finding.other_runners import TESTS_NAME, runner_of
from skill_evals.suites.frontmatter import read_skill
from skill_evals.suites.model import Skill
from skill_evals.suites.parsing.documents import SUFFIXES
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.parsing.prompts import own_names
from skill_evals.suites.parsing.readers import foreign_kind, is_suite
from skill_evals.suites.parsing.readers.triggers_json import seems_to_hold_queries
from skill_evals.suites.paths import SKILL_FILE, SUITE_FOLDER, is_plugin, project_root, real, shown, within

_DECLARED = re.compile(rb"""^[ \t]{0,4}\{? ?["']?skill(?:[_-]?name)?["']?[ \t]*:[ \t]*["']?([\w.-]+)""", re.M | re.I)
_AFFIX = re.compile(r"^(evals?|tests?)[-_.]|[-_.](evals?|tests?|cases|triggers?|queries)$")
_GENERIC = re.compile(r"eval(s|uations?)?|tests?|cases|suites?|scenarios|triggers|v?\d+")
_HEAD_BYTES = 4096


def find_subjects(paths: Sequence[Path]) -> list[Path]:
    """The skills, and the plugins that have a suite which belongs to no one of their skills."""
    plugins = {root for path in paths if path.is_dir() for root in _plugins_under(real(path)) if has_own_suite(root)}
    rest = [path for path in paths if not any(root.is_relative_to(real(path)) for root in plugins)]
    skills = (skill for path in paths if path not in rest for skill in skills_under(real(path)))
    return sorted({*plugins, *find_skills(rest), *skills})


def _plugins_under(folder: Path) -> Iterator[Path]:
    entries = entries_of(folder)
    if not any(entry.name == SKILL_FILE for entry in entries):
        yield from [folder] if is_plugin(folder) else []
        for child in (folder / entry.name for entry in entries if entry.is_dir(follow_symlinks=False)):
            yield from _plugins_under(child) if worth_entering(child, False) else ()


def has_own_suite(plugin: Path) -> bool:
    inputs = find_inputs(read_skill(plugin))
    if not (inputs.suites or any(map(is_suite, inputs.others))):
        return False
    for folder in skills_under(plugin):
        with suppress(InputError):
            theirs = find_inputs(read_skill(folder))
            if theirs.folder == inputs.folder or not set(theirs.suites).isdisjoint(inputs.suites):
                return False
    return True


@dataclass
class Owned:
    """What the walk found for one skill."""

    suites: list[Path] = field(default_factory=list)
    triggers: list[Path] = field(default_factory=list)
    of_other_runners: list[Path] = field(default_factory=list)
    disputes: list[str] = field(default_factory=list)


class SuiteFinder:
    """Walks each repository once, however many skills ask."""

    def __init__(self) -> None:
        self._walks: dict[tuple[Path, ...], _Walk] = {}
        self._has_own_suite = cache(has_own_suite)  # It looks at every skill of the plugin.

    def measured_plugin(self, skill: Skill) -> Path | None:
        """The plugin around a skill, if that has a suite of its own."""
        return next((root for root in folders_above(skill) if is_plugin(root) and self._has_own_suite(root)), None)

    def find(self, skill: Skill, log: ProblemLog) -> tuple[CandidateFiles, list[Path]]:
        """The skill's inputs, where those in the usual places win; and the suites that other runners have for it."""
        usual = find_inputs(skill)
        has_suite = bool(usual.suites or any(map(is_suite, usual.others)))
        if skill.is_plugin or (has_suite and usual.triggers):
            return usual, []
        owned = self._walk(skill).owned_by(skill)
        triggers = usual.triggers or tuple(owned.triggers)
        if has_suite:
            return replace(usual, triggers=triggers), owned.of_other_runners
        for dispute in owned.disputes:
            log.error(dispute)
        # A pin must not land in a folder that the suites of several skills share.
        folders = [path if path.is_dir() else path.parent for path in owned.suites[:1]]
        own = [folder for folder in folders if own_names(skill) & set(folder.parts[-2:]) and folder != skill.path]
        found = replace(usual, others=tuple(owned.suites), triggers=triggers, folder=next(iter(own), usual.folder))
        return replace(found, private=(*usual.private, *filter(_is_for_tests, own))), owned.of_other_runners

    def _walk(self, skill: Skill) -> "_Walk":
        root = project_root(skill.path)
        # Outside a project, the folders above may be a whole home directory.
        tops = (root,) if root else tuple(folders_above(skill))
        if tops not in self._walks:
            self._walks[tops] = _Walk(tops, whole=root is not None)
        return self._walks[tops]


def _is_for_tests(folder: Path) -> bool:
    return any(map(TESTS_NAME.search, folder.parts[-3:]))


class _Walk:
    def __init__(self, tops: Sequence[Path], whole: bool) -> None:
        self._skills: dict[str, set[Path]] = defaultdict(set)
        self._naming: dict[str, list[tuple[Path, list[str]]]] = defaultdict(list)
        """By each name that a file or folder gives: that path, and all its names, the strongest first."""
        below = (top / entry.name for top in tops for entry in entries_of(top) if entry.is_dir(follow_symlinks=False))
        starts = tops if whole else [folder for folder in below if TESTS_NAME.search(folder.name)]
        for start in starts:
            for path in self._candidates(start):
                names = [*_declared(path), *_names_in(path.relative_to(start if whole else start.parent))]
                for name in dict.fromkeys(names):
                    self._naming[name].append((path, names))

    def _candidates(self, top: Path) -> Iterator[Path]:
        pending = [top]
        while pending:
            folder = pending.pop()
            entries = entries_of(folder)
            is_skill = any(entry.name == SKILL_FILE for entry in entries)
            if is_skill:
                with suppress(InputError):
                    for name in own_names(read_skill(folder)):
                        self._skills[name].add(folder)
            elif TESTS_NAME.search(folder.name) or TESTS_NAME.search(folder.parent.name):
                yield folder
            for entry in entries:
                path = folder / entry.name
                # What a skill keeps outside its test folders is its material, such as an example of a suite.
                if is_skill and folder != top and not TESTS_NAME.search(entry.name):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    is_tests = entry.name == SUITE_FOLDER and not is_skill
                    pending += [path] if is_tests or worth_entering(path, is_skill) else []
                elif entry.name.endswith(SUFFIXES) and entry.name not in OUR_FILES:
                    yield from [] if NO_INPUT_NAME.search(entry.name) else [path]

    def owned_by(self, skill: Skill) -> Owned:
        owned, own = Owned(), own_names(skill)
        for path, names in sorted(dict(pair for name in own for pair in self._naming.get(name, ())).items()):
            owners = self._owners(path, names, skill)
            if skill.path not in owners or within(path, owned.suites) or is_plugins_group(path):
                continue
            if runner_of(path):
                owned.of_other_runners.append(path)
            elif _is_trigger_set(path):
                owned.triggers += [path] if len(owners) == 1 else []
            elif foreign_kind(path) if path.is_dir() else is_suite(path):
                if len(owners) == 1:
                    owned.suites.append(path)
                else:
                    both = " and ".join(shown(folder / SKILL_FILE) for folder in sorted(owners)[:2])
                    owned.disputes.append(f"{shown(path)} could be the suite of both {both}; name it with --evals")
        return owned

    def _owners(self, path: Path, names: list[str], asking: Skill) -> set[Path]:
        """Among skills of one name, those whose path has most in common with the file's."""
        around = next((folder for folder in path.parents if os.path.lexists(folder / SKILL_FILE)), None)
        if around and around != project_root(path):
            return {around}
        own = own_names(asking)
        name = next(name for name in names if name in self._skills or name in own)
        if _declared(path) and name != names[0]:
            return set()  # It says that it is for a skill which is not here.
        skills = self._skills.get(name, set()) | ({asking.path} if name in own else set())
        shared = {skill: len(set(skill.parts) & set(path.parts)) for skill in skills}
        return {skill for skill in skills if shared[skill] == max(shared.values())}


def _names_in(path: Path) -> list[str]:
    """A file's own name, then that of the nearest folder which is not merely called `evals` or `cases`."""
    is_file = path.suffix in SUFFIXES
    folders, passed = list(path.parts[:-1] if is_file else path.parts), None
    while folders and _GENERIC.fullmatch(folders[-1]):
        passed = folders.pop()
    # `services/api/tests` holds an application's tests, and not those of a skill called `api`.
    if passed and passed.startswith("test") and not any(map(TESTS_NAME.search, folders)):
        folders = []
    nearest = folders[::-1][: 2 if path.name == "eval.json" else 1]  # That file is one case, in a folder of its own.
    return [form for name in [*[path.stem] * is_file, *nearest] for form in (name, _AFFIX.sub("", name))]


def _declared(path: Path) -> list[str]:
    with suppress(OSError), path.open("rb") as file:
        return [name.decode() for name in _DECLARED.findall(file.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf"))[:1]]
    return []


def _is_trigger_set(path: Path) -> bool:
    if not (path.is_file() and TRIGGER_NAME.search(path.name)):
        return False
    return foreign_kind(path) == "triggers" or seems_to_hold_queries(path)
