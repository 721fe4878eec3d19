"""Finds skills, and their tests in the usual places. `ownership` finds those that lie anywhere else."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from skill_evals.errors import InputError
from skill_evals.suites.model import Skill
from skill_evals.suites.parsing.documents import SUFFIXES, read_object
from skill_evals.suites.parsing.readers import foreign_kind, is_suite, plugin_eval
from skill_evals.suites.paths import MANIFEST, SKILL_FILE, SUITE_FOLDER, is_generated, is_plugin, project_root, real

_STORED_RUNS = re.compile(r"iteration-\d.*|skill-snapshot")
_NOT_OURS = frozenset({SUITE_FOLDER, "fixtures", "__fixtures__", "testdata", "vendor"})
OUR_FILES = frozenset({"pin.json", "labels.json", "calibration.json"})
TRIGGER_NAME = re.compile(r"trigger|queries", re.IGNORECASE)
NO_INPUT_NAME = re.compile(r"^\.|\.schema\.|^schema\.|~$")
_OTHER_FOLDERS = ("eval", "tests", "test", "testing")
_LEVELS_WITHOUT_A_REPOSITORY = 3


def find_skills(paths: Sequence[Path]) -> list[Path]:
    folders: set[Path] = set()
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such folder")
        if path.is_file() and path.name != SKILL_FILE:
            raise InputError(f"{path}: not a skill. Give a skill's folder; --evals and --queries name other files")
        skills = [real(path.parent)] if path.is_file() else list(skills_under(real(path)))
        if not skills:
            near = next((name for name in _names(path) if name.upper().startswith(SKILL_FILE.upper())), None)
            hint = f"; rename {near} to {SKILL_FILE}" if near else ""
            raise InputError(f"{path}: no {SKILL_FILE} here or in any folder below{hint}")
        folders.update(skills)
    return sorted(folders)


def skills_under(top: Path) -> Iterator[Path]:
    pending = [(top, "", False, False)]
    seen: set[Path] = set()
    while pending:
        parent, name, parent_is_skill, in_skill = pending.pop()
        folder = parent / name
        if name and not worth_entering(folder, parent_is_skill):
            continue
        folder = real(folder) if folder.is_symlink() else folder
        if folder in seen:
            continue
        seen.add(folder)
        entries = entries_of(folder)
        is_skill = any(entry.name == SKILL_FILE for entry in entries)
        # A SKILL.md inside a skill is usually a template or an example.
        stands_alone = parent.name == "skills" or any(entry.name == SUITE_FOLDER for entry in entries)
        if is_skill and (stands_alone or not in_skill):
            yield folder
        children = (entry.name for entry in entries if entry.is_symlink() or entry.is_dir())
        pending += [(folder, child, is_skill, in_skill or is_skill) for child in children]


def worth_entering(folder: Path, parent_is_skill: bool) -> bool:
    if _STORED_RUNS.fullmatch(folder.name):
        return False
    if folder.name in _NOT_OURS or folder.is_symlink():
        # A skill may be called `evals`, and agents' folders link to skills or to `skills`. No other link is followed.
        linked_skills = folder.name == "skills" and folder.is_symlink()
        return not parent_is_skill and (linked_skills or os.path.lexists(folder / SKILL_FILE))
    return not is_generated(folder)


def entries_of(folder: Path) -> list[os.DirEntry[str]]:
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
    """A plugin's manifest can name another than `evals`."""
    experimental = read_object(folder / MANIFEST).get("experimental")
    named = experimental.get("evals") if isinstance(experimental, dict) else None
    inside = isinstance(named, str) and "\0" not in named and real(folder) in real(folder / named).parents
    return folder / (str(named) if inside else SUITE_FOLDER)


def is_plugins_group(path: Path) -> bool:
    """A group of `claude plugin eval` cases is part of the plugin's suite, even if it is named after a skill."""
    plugin = next((folder for folder in path.parents[:4] if is_plugin(folder)), None)
    return bool(plugin and suite_folder(plugin) in path.parents and plugin_eval.claim(path))


def find_inputs(skill: Skill) -> CandidateFiles:
    """Each kind from the first place that has it: `evals/`, the skill's other test folders, the folders above."""
    names = tuple(dict.fromkeys([skill.name, skill.path.name]))
    own = _candidates(suite_folder(skill.path), names)
    if skill.is_plugin:
        theirs = {folder.name for folder in skills_under(skill.path)}
        suites, others = (
            tuple(path for path in paths if path.stem not in theirs) for paths in (own.suites, own.others)
        )
        return replace(own, suites=suites, others=others)
    if own.suites and own.triggers:
        return own
    places = [own, *_elsewhere(skill, names)]
    triggers = next((place for place in places if place.triggers), own)
    cases = next((place for place in places if place.suites), None)
    cases = cases or next((place for place in places if any(map(is_suite, place.others))), triggers)
    private = (*own.private, *cases.private, *triggers.private)
    return CandidateFiles(cases.folder, cases.suites, triggers.triggers, cases.others, private)


def _elsewhere(skill: Skill, names: tuple[str, ...]) -> Iterator[CandidateFiles]:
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
                if _belongs_to(tests, names):
                    yield _candidates(tests, names)


def folders_above(skill: Skill) -> Iterator[Path]:
    root = project_root(skill.path)
    levels = len(skill.path.parts) - len(root.parts) if root else _LEVELS_WITHOUT_A_REPOSITORY
    return islice(skill.path.parents, levels)


def shared_places(skill: Skill) -> Iterator[Path]:
    """Where tests that go by the skill's name would be found outside its folder, whether or not they are there."""
    for above in folders_above(skill):
        for name in (skill.name, skill.path.name):
            yield from (above / tests / name for tests in (SUITE_FOLDER, *_OTHER_FOLDERS))
            yield from (above / SUITE_FOLDER / (name + suffix) for suffix in SUFFIXES)


def _belongs_to(folder: Path, names: tuple[str, ...]) -> bool:
    """An `evals/` above a skill is its own if the suite says so, or if there is no other skill to claim it."""
    if os.path.lexists(folder.parent / SKILL_FILE):
        return False
    for path in _named(folder, ("evals",)):
        document = read_object(path)
        if (document.get("skill_name") or document.get("skill")) in names:
            return True
    has_inputs = _named(folder, ("evals", "triggers", "trigger-evals", "trigger-eval", "eval_queries"))
    return bool(has_inputs) and len(list(islice(skills_under(folder.parent), 2))) == 1


def _named(folder: Path, stems: Sequence[str]) -> tuple[Path, ...]:
    return tuple(path for stem in stems for suffix in SUFFIXES if os.path.lexists(path := folder / (stem + suffix)))


def _candidates(folder: Path, names: tuple[str, ...], shared: bool = False) -> CandidateFiles:
    children = [folder / name for name in _names(folder) if name not in OUR_FILES and not NO_INPUT_NAME.search(name)]
    foreign = {path: kind for path in (children and [folder, *children]) if (kind := foreign_kind(path))}
    foreign = {path: kind for path, kind in foreign.items() if not is_plugins_group(path)}
    files = [path for path in children if path.name.lower().endswith(SUFFIXES)]
    suites = [path for stem in ("evals", *names) for path in files if path.stem.lower() == stem.lower()]
    rest = [path for path in files if path not in suites and path not in foreign]
    triggers = [path for path in rest if TRIGGER_NAME.search(path.name)]
    others = [] if shared else [path for path in rest if path not in triggers]
    for path, kind in foreign.items():
        # A folder of cases, or a group of them, gives way to the folder around it and to a file.
        gives_way = path.is_dir() and path != folder and folder in foreign
        if path not in suites and not gives_way:
            (others if kind == "evals" else triggers).append(path)
    private = () if shared else (folder,)
    return CandidateFiles(folder, tuple(dict.fromkeys(suites)), tuple(triggers), tuple(others), private)
