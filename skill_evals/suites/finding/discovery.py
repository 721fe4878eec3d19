"""Finds skills, and their tests in the usual places. `ownership` finds those that lie anywhere else."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from skill_evals.errors import InputError
from skill_evals.suites.model import Kind, Skill
from skill_evals.suites.parsing.documents import SUFFIXES, read_object
from skill_evals.suites.parsing.readers import foreign_kind, is_suite, parts_of, plugin_eval
from skill_evals.suites.paths import MANIFEST, SKILL_FILE, SUITE_FOLDER, is_generated, is_plugin, project_root, real

_STORED_RUNS = re.compile(r"iteration-\d.*|skill-snapshot")
_NOT_OURS = frozenset({SUITE_FOLDER, "fixtures", "__fixtures__", "testdata", "vendor"})
OUR_FILES = frozenset({"pin.json", "labels.json", "calibration.json"})
LABELLED = "labelled"
"""The folder beside a suite that holds copies of the runs that were labelled."""
TRIGGER_NAME = re.compile(r"trigger|queries", re.IGNORECASE)
_NO_INPUT_NAME = re.compile(r"^\.|\.schema\.|^schema\.|~$")
_OTHER_FOLDERS = ("eval", "tests", "test", "testing")
_LEVELS_WITHOUT_A_REPOSITORY = 3


def find_skills(paths: Sequence[Path]) -> list[Path]:
    """The folders of the skills at or under these paths. Raises `InputError` for a path that leads to none."""
    folders: set[Path] = set()
    for path in paths:
        folders.update(_skills_at(path))
    return sorted(folders)


def _skills_at(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path}: no such folder")
    if path.is_file():
        if path.name != SKILL_FILE:
            raise InputError(f"{path}: not a skill. Give a skill's folder; --evals and --queries name other files")
        return [real(path.parent)]
    if skills := list(skills_under(real(path))):
        return skills
    near = [name for name in _names(path) if name.upper().startswith(SKILL_FILE.upper())]
    hint = f"; rename {near[0]} to {SKILL_FILE}" if near else ""
    raise InputError(f"{path}: no {SKILL_FILE} here or in any folder below{hint}")


class _PendingFolder(NamedTuple):
    """A folder that the search for skills has yet to look at."""

    path: Path
    parent_is_skill: bool
    in_skill: bool


def skills_under(top: Path) -> Iterator[Path]:
    """The folders at or below `top` that are skills."""
    pending = [_PendingFolder(top, parent_is_skill=False, in_skill=False)]
    seen: set[Path] = set()
    while pending:
        path, parent_is_skill, in_skill = pending.pop()
        if path != top and not worth_entering(path, parent_is_skill):
            continue
        folder = real(path) if path.is_symlink() else path
        if folder in seen:
            continue
        seen.add(folder)
        entries = entries_of(folder)
        names = {entry.name for entry in entries}
        is_skill = SKILL_FILE in names
        # A SKILL.md inside a skill is usually a template or an example.
        stands_alone = not in_skill or path.parent.name == "skills" or SUITE_FOLDER in names
        if is_skill and stands_alone:
            yield folder
        for entry in entries:
            if entry.is_symlink() or entry.is_dir():
                pending.append(_PendingFolder(folder / entry.name, is_skill, in_skill or is_skill))


def worth_entering(folder: Path, parent_is_skill: bool) -> bool:
    """Whether a folder may hold a user's skills, unlike stored runs, fixtures and installed dependencies."""
    if _STORED_RUNS.fullmatch(folder.name):
        return False
    if folder.name in _NOT_OURS or folder.is_symlink():
        # A skill may be called `evals`, and agents' folders link to skills or to `skills`. No other link is followed.
        linked_skills = folder.name == "skills" and folder.is_symlink()
        return not parent_is_skill and (linked_skills or os.path.lexists(folder / SKILL_FILE))
    return not is_generated(folder)


def entries_of(folder: Path) -> list[os.DirEntry[str]]:
    """What a folder holds, or nothing if it cannot be listed."""
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []


def _names(folder: Path) -> list[str]:
    return sorted(entry.name for entry in entries_of(folder))


@dataclass(frozen=True)
class CandidateFiles:
    """Files that may be a skill's inputs, going by their names. Their shape has the last word."""

    folder: Path
    suites: tuple[Path, ...] = ()
    """Named as a suite would be, the likeliest first."""
    triggers: tuple[Path, ...] = ()
    others: tuple[Path, ...] = ()
    private: tuple[Path, ...] = ()
    """Folders that hold this skill's tests and nothing else."""


def suite_folder(folder: Path) -> Path:
    """The folder that holds the tests of a skill or a plugin: `evals`, unless a plugin's manifest names another."""
    experimental = read_object(folder / MANIFEST).get("experimental")
    named = experimental.get("evals") if isinstance(experimental, dict) else None
    if isinstance(named, str) and "\0" not in named and real(folder) in real(folder / named).parents:
        return folder / named
    return folder / SUITE_FOLDER


def is_plugins_group(path: Path) -> bool:
    """Whether it is a group of `claude plugin eval` cases.

    Such a group is part of the plugin's suite, even if it is named after a skill.
    """
    plugin = next((folder for folder in path.parents[:4] if is_plugin(folder)), None)
    return bool(plugin and suite_folder(plugin) in path.parents and plugin_eval.claim(path))


def find_inputs(skill: Skill, shared: "SharedFolders | None" = None) -> CandidateFiles:
    """The files that may be a skill's suite and trigger sets, in the usual places.

    Each kind comes from the first place that has it: `evals/`, the skill's other test folders, the folders above.
    """
    names = tuple(dict.fromkeys([skill.name, skill.path.name]))
    own = _candidates(suite_folder(skill.path), names)
    if skill.is_plugin or (own.suites and own.triggers):
        return own
    places = [own, *_elsewhere(skill, names, shared or SharedFolders())]
    triggers = next((place for place in places if place.triggers), own)
    cases = _place_of_cases(places) or triggers
    private = (*own.private, *cases.private, *triggers.private)
    return CandidateFiles(cases.folder, cases.suites, triggers.triggers, cases.others, private)


def _place_of_cases(places: list[CandidateFiles]) -> CandidateFiles | None:
    """The first place with a file that is named as a suite, or else the first with one that has the shape of one."""
    for place in places:
        if place.suites:
            return place
    for place in places:
        if any(map(is_suite, place.others)):
            return place
    return None


def _elsewhere(skill: Skill, names: tuple[str, ...], shared: "SharedFolders") -> Iterator[CandidateFiles]:
    for name in _OTHER_FOLDERS:
        yield _candidates(skill.path / name / SUITE_FOLDER, names)
        yield _candidates(skill.path / name, (), shared=True)
    yield CandidateFiles(skill.path / SUITE_FOLDER, _named(skill.path, ("evals",)))
    for above in folders_above(skill):
        for tests in (above / name for name in (SUITE_FOLDER, *_OTHER_FOLDERS)):
            if not tests.is_dir():
                continue
            for name in names:
                yield _candidates(tests / name / SUITE_FOLDER, names)
                yield _candidates(tests / name, names)
            if tests.name == SUITE_FOLDER:
                yield CandidateFiles(skill.path / SUITE_FOLDER, _named(tests, names))
                if shared.belongs_to(tests, names):
                    yield _candidates(tests, names)


def folders_above(skill: Skill) -> Iterator[Path]:
    """The folders above a skill, nearest first, up to its project or, outside one, for a few levels."""
    root = project_root(skill.path)
    levels = len(skill.path.parts) - len(root.parts) if root else _LEVELS_WITHOUT_A_REPOSITORY
    return islice(skill.path.parents, levels)


def shared_places(skill: Skill) -> Iterator[Path]:
    """Where tests that go by the skill's name would be found outside its folder, whether or not they are there."""
    for above in folders_above(skill):
        for name in (skill.name, skill.path.name):
            yield from (above / tests / name for tests in (SUITE_FOLDER, *_OTHER_FOLDERS))
            yield from (above / SUITE_FOLDER / (name + suffix) for suffix in SUFFIXES)


class SharedFolders:
    """What the test folders above skills hold. Each is read once, however many skills lie below it."""

    def __init__(self) -> None:
        self._declared = cache(_declared_skills)
        self._is_the_only_skills = cache(_is_the_only_skills)
        self.suite_in = cache(_suite_in)

    def belongs_to(self, tests: Path, names: tuple[str, ...]) -> bool:
        """Whether an `evals/` above a skill is its own: the suite says so, or there is no other skill to claim it."""
        if os.path.lexists(tests.parent / SKILL_FILE):
            return False
        return any(name in names for name in self._declared(tests)) or self._is_the_only_skills(tests)


def _declared_skills(tests: Path) -> list[object]:
    documents = map(read_object, _named(tests, ("evals",)))
    return [document.get("skill_name") or document.get("skill") for document in documents]


def _is_the_only_skills(tests: Path) -> bool:
    has_inputs = _named(tests, ("evals", "triggers", "trigger-evals", "trigger-eval", "eval_queries"))
    return bool(has_inputs) and len(list(islice(skills_under(tests.parent), 2))) == 1


def _suite_in(folder: Path) -> Path | None:
    """The suite in the test folder of a plugin or a project."""
    tests = suite_folder(folder)
    return next((place for place in (tests, tests / "evals.json") if place.exists() and is_suite(place)), None)


def _named(folder: Path, stems: Sequence[str]) -> tuple[Path, ...]:
    """The JSON and YAML files in a folder that have one of these names."""
    paths = (folder / (stem + suffix) for stem in stems for suffix in SUFFIXES)
    return tuple(path for path in paths if os.path.lexists(path))


def _candidates(folder: Path, names: tuple[str, ...], shared: bool = False) -> CandidateFiles:
    """Sorts what one folder holds. In one that is `shared` with other things, only a name or a format counts."""
    children = [folder / name for name in _names(folder) if may_be_input(name)]
    foreign = _in_other_formats(folder, children)
    files = [path for path in children if path.name.lower().endswith(SUFFIXES)]
    suites = _named_as_suites(files, names)
    triggers = []
    others = []
    for path in files:
        if path in suites or path in foreign:
            continue
        if TRIGGER_NAME.search(path.name):
            triggers.append(path)
        elif not shared:
            others.append(path)
    for path, kind in foreign.items():
        if path in suites:
            continue
        if kind == "evals":
            others.append(path)
        else:
            triggers.append(path)
    private = () if shared else (folder,)
    return CandidateFiles(folder, suites, tuple(triggers), tuple(others), private)


def may_be_input(name: str) -> bool:
    """Whether a file of this name could hold tests, unlike our own files, schemas, backups and hidden files."""
    return name not in OUR_FILES and not _NO_INPUT_NAME.search(name)


def _named_as_suites(files: list[Path], names: tuple[str, ...]) -> tuple[Path, ...]:
    """The files that are called `evals`, and then those that have one of the skill's names."""
    suites = []
    for stem in ("evals", *names):
        suites += [path for path in files if path.stem.lower() == stem.lower()]
    return tuple(dict.fromkeys(suites))


def _in_other_formats(folder: Path, children: list[Path]) -> dict[Path, Kind]:
    """The folder itself and those of its children that are in another tool's format, with what each holds."""
    if not children:
        return {}
    foreign: dict[Path, Kind] = {}
    for path in (folder, *children):
        # A folder of cases, or a group of them, gives way to the folder around it.
        if folder in foreign and path.is_dir():
            continue
        if path == folder and parts_of(folder):  # Its files stand for it, since each may be another skill's.
            continue
        kind = foreign_kind(path)
        if kind and not is_plugins_group(path):
            foreign[path] = kind
    return foreign
