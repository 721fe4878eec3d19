"""Finding the results of a skill whose folder in the workspace bears another name, because the skill was renamed.

A skill takes over the folder of one that is gone only if each is like the other and like no third. In doubt it starts
anew, since another skill's history would be worse than none.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from skill_evals.errors import InputError
from skill_evals.git import Repository
from skill_evals.records import Manifest
from skill_evals.suites import find_subjects, read_skill, read_suite
from skill_evals.suites.finding.ownership import SuiteFinder
from skill_evals.suites.likeness import Portrait, PortraitIndex
from skill_evals.suites.model import Case, Skill
from skill_evals.suites.paths import MANIFEST, SKILL_FILE, is_subject, project_root

if TYPE_CHECKING:
    from skill_evals.store.workspace import SkillFolder, Workspace

_KEPT_FOR = 10
"""A survey is used until it is this many times as old as the time that was spent on it."""
_surveys: dict[Workspace, _Survey] = {}


def folder_under_another_name(workspace: Workspace, skill: Skill) -> SkillFolder | None:
    """The folder that this skill has taken over, or that it may take over.

    A command asks this for each of hundreds of skills, and `view` for hours. So the workspace is surveyed once for many
    answers, and again as often as fits into a small share of the time.
    """
    started = time.monotonic()
    survey = _surveys.get(workspace)
    if survey is None or started - survey.made_at > _KEPT_FOR * survey.seconds_spent:
        survey = _surveys[workspace] = _Survey(workspace)
    folder = survey.folder_of(skill)
    survey.seconds_spent += time.monotonic() - started
    return folder


@dataclass(frozen=True)
class _LostSkill:
    """A skill that has results, but is no longer where and what its folder's marker says."""

    manifest: Manifest
    """Of its last iteration."""
    portrait: Portrait
    is_plugin: bool


class _Survey:
    """Whose each folder of a workspace is, and what the skills that are gone looked like."""

    def __init__(self, workspace: Workspace) -> None:
        self.made_at = time.monotonic()
        self.seconds_spent = 0.0
        self._folders = workspace.all_folders()
        self._by_owner = {_recorded_owner(folder): folder for folder in self._folders}
        self._finder = SuiteFinder()
        self._alike: dict[Path, list[SkillFolder]] = {}
        self._claims: dict[Path, Counter[SkillFolder]] = {}
        self._committed: dict[tuple[Path, str], set[Path]] = {}

    def folder_of(self, skill: Skill) -> SkillFolder | None:
        own = self._by_owner.get((skill.path, skill.name))
        if own and own.belongs_to(skill):
            return own
        alike = self._folders_like(skill)
        if len(alike) != 1:
            return None
        (folder,) = alike
        claims = self._claims_in(project_root(skill.path) or skill.path.parent)
        if claims[folder] > 1:
            return None
        # Since the survey, this skill or another may have taken it.
        return folder if folder.belongs_to(skill) or _is_abandoned(folder) else None

    @cached_property
    def _lost(self) -> dict[SkillFolder, _LostSkill]:
        lost = {}
        for folder in filter(_is_abandoned, self._folders):
            if skill := _last_seen_in(folder):
                lost[folder] = skill
        return lost

    @cached_property
    def _index(self) -> PortraitIndex[SkillFolder]:
        return PortraitIndex({folder: skill.portrait for folder, skill in self._lost.items()})

    def _folders_like(self, skill: Skill) -> list[SkillFolder]:
        """The folders of the lost skills that this one could be."""
        if not self._lost:
            return []
        if skill.path not in self._alike:
            portrait = _portrait(skill.name, skill.path, read_suite(skill.path, finder=self._finder).cases)
            folders = self._index.alike(portrait)
            self._alike[skill.path] = [folder for folder in folders if self._could_be(self._lost[folder], skill)]
        return self._alike[skill.path]

    def _claims_in(self, project: Path) -> Counter[SkillFolder]:
        """For each lost skill's folder, how many of a project's skills without results could be that skill."""
        if project not in self._claims:
            self._claims[project] = Counter()
            for skill in _skills_in(project):
                if (skill.path, skill.name) not in self._by_owner:
                    self._claims[project].update(self._folders_like(skill))
        return self._claims[project]

    def _could_be(self, lost: _LostSkill, skill: Skill) -> bool:
        """False for a skill that was already there, beside the lost one, when that was last tested."""
        if lost.is_plugin != skill.is_plugin:
            return False
        file = MANIFEST if skill.is_plugin else SKILL_FILE
        is_untouched = _last_touched(skill.path, skill.path / file) < lost.manifest.created_at.timestamp()
        if is_untouched and skill.name != lost.manifest.skill:
            return False
        former = Path(lost.manifest.skill_path or skill.path)
        commit = lost.manifest.version.commit if lost.manifest.version else None
        repository = Repository.around(skill.path)
        if former == skill.path or not (commit and repository):
            return True
        return not {former / file, skill.path / file} <= self._files_at(repository, commit)

    def _files_at(self, repository: Repository, commit: str) -> set[Path]:
        key = repository.root, commit
        if key not in self._committed:
            self._committed[key] = set(repository.files_at(commit)) if repository.commit(commit) else set()
        return self._committed[key]


def _recorded_owner(folder: SkillFolder) -> tuple[Path | None, str] | None:
    """The place and the name of a folder's skill. Without a readable marker, its last iteration says."""
    with suppress(InputError):
        if owner := folder.owner():
            return folder.skill_path(), owner.skill
    for _, manifest in folder.readable_iterations():
        return Path(manifest.skill_path or ""), manifest.skill
    return None


def _is_abandoned(folder: SkillFolder) -> bool:
    """Whether there is surely no skill of the name, and at the place, that the folder's marker gives."""
    try:
        owner = folder.owner()
        if not owner:
            return False
        place = folder.skill_path()
        return place is None or not is_subject(place) or read_skill(place).name != owner.skill
    except InputError:
        return False


def _last_seen_in(folder: SkillFolder) -> _LostSkill | None:
    """The skill as the folder's last snapshot and its stored cases show it. None if it has no iteration."""
    iterations = folder.readable_iterations()
    if not iterations:
        return None
    last, manifest = iterations[0]
    cases: dict[str, Case] = {}
    for _, each in reversed(iterations):  # An iteration may hold only some of them.
        cases |= {case.key: case for case in each.cases}
    is_plugin = not (last.snapshot_path / SKILL_FILE).is_file()
    return _LostSkill(manifest, _portrait(manifest.skill, last.snapshot_path, cases.values()), is_plugin)


def _portrait(name: str, folder: Path, cases: Iterable[Case]) -> Portrait:
    skill_text = ""
    with suppress(OSError):
        skill_text = (folder / SKILL_FILE).read_text(encoding="utf-8", errors="replace")
    lines = []
    for case in cases:
        lines += [case.prompt, *(check.text for check in case.checks)]
    return Portrait.of([name], [skill_text, "\n".join(lines)])


def _skills_in(project: Path) -> list[Skill]:
    """Those that can be read."""
    places: list[Path] = []
    with suppress(InputError):
        places += find_subjects([project])
    skills = []
    for place in places:
        with suppress(InputError):
            skills.append(read_skill(place))
    return skills


def _last_touched(*paths: Path) -> float:
    """When any of these was last edited, made or renamed."""
    times = [0.0]
    for path in paths:
        with suppress(OSError):
            about = path.stat()
            times += [about.st_mtime, about.st_ctime]
    return max(times)
