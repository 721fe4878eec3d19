"""Finding the older version of a skill that an iteration compares with."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from skill_evals.context.layout import LayoutReader
from skill_evals.context.loading import BundleLoader
from skill_evals.context.plugins import Fetch
from skill_evals.errors import InputError
from skill_evals.execution.renames import places_at
from skill_evals.git import Repository
from skill_evals.records import Pin, Version
from skill_evals.settings import Context
from skill_evals.store.committed import pin_path
from skill_evals.store.iteration import Iteration
from skill_evals.store.workspace import SkillFolder
from skill_evals.suites import bundle, find_skills, read_skill
from skill_evals.suites.model import Suite
from skill_evals.suites.paths import SKILL_FILE, real
from skill_evals_runner.environment import at_home
from skill_evals_runner.job import Bundle


class NoOlderVersion(InputError):
    """The skill is new."""


@dataclass(frozen=True)
class SkillVersion:
    """A skill as it was, in a commit, a snapshot or another folder."""

    skill: Bundle
    version: Version
    path: Path | None = None
    """Where it lies, if an agent could find it there."""

    @classmethod
    def of(cls, skill: Bundle, label: str, path: Path | None = None, commit: str | None = None) -> "SkillVersion":
        return cls(skill, Version(hash=skill.hash, label=label, commit=commit), path)

    def beside(self, current: Bundle) -> "SkillVersion":
        """With today's surroundings, unless it has its own of that kind. Or the arms would differ by a whole plugin."""
        if context_of(self.skill) == context_of(current) and (self.skill.surroundings or self.version.commit):
            return self
        skill = self.skill.model_copy(update={"surroundings": current.surroundings})
        return self.of(skill, self.version.label, self.path, self.version.commit)


def context_of(skill: Bundle) -> Context:
    return "plugin" if skill.surroundings and skill.surroundings.plugins else "skill"


def _read(suite: Suite, place: Path, context: Context, fetch: Fetch = lambda paths: None) -> Bundle:
    """It takes today's name, and leaves out what today's version leaves out."""
    home, name = suite.skill.path, suite.skill.name
    moved = (Path(os.path.normpath(place / os.path.relpath(path, home))) for path in suite.private)
    return BundleLoader().load(LayoutReader(fetch).read(real(place), name, list(moved), context), name)


def _stored(iteration: Iteration, suite: Suite, label: str) -> SkillVersion:
    home, place = suite.skill.path, iteration.snapshot_path
    private = [place / path.relative_to(home) for path in suite.private if path.is_relative_to(home)]
    skill = bundle(place, private=private, name=suite.skill.name)
    return SkillVersion.of(skill.model_copy(update={"surroundings": iteration.surroundings()}), label, place)


def find_baseline(what: str, suite: Suite, current: Bundle, folder: SkillFolder) -> SkillVersion:
    """Resolve `--baseline previous`, a git ref or a folder."""
    if what == "previous":
        for iteration, manifest in folder.readable_iterations():
            differs = manifest.version and manifest.version.hash != current.hash
            with suppress(InputError):
                if differs and any(not run.record.failure for run in iteration.runs()):
                    older = _stored(iteration, suite, iteration.name).beside(current)
                    if older.version.hash != current.hash:
                        return older
        raise NoOlderVersion(f"--baseline previous: no earlier iteration tested another version of {current.name}")
    place = at_home(what)
    repository = Repository.around(suite.skill.path)
    commit = repository.commit(what) if repository else None
    if commit and (place / "SKILL.md").is_file():
        raise InputError(f"--baseline {what} is both a git ref and a folder; write ./{what} or {commit[:12]}")
    if commit:
        if committed := at_commit(suite, commit, what, context_of(current)):
            return committed.beside(current)
        raise NoOlderVersion(f"--baseline {what}: {suite.skill.path} is no readable skill in that commit")
    if not place.exists():
        kinds = "`none`, `previous`, a folder, or a git ref of the skill's repository"
        raise InputError(f"--baseline {what}: not {kinds}{repository.hint() if repository else ''}")
    skills = find_skills([place])
    if not (place / "SKILL.md").is_file() and not place.is_file():
        skills = [path for path in skills if read_skill(path).name == current.name]
    if not skills:
        raise NoOlderVersion(f"--baseline {what}: holds no skill named {current.name}")
    if len(skills) > 1 and skills[0] != place.resolve():
        raise InputError(f"--baseline {what}: holds several skills named {current.name}; name one's folder")
    return SkillVersion.of(_read(suite, skills[0], context_of(current)), what, skills[0]).beside(current)


def at_commit(suite: Suite, commit: str, label: str, context: Context) -> SkillVersion | None:
    with exported_skill(suite, commit) as found, suppress(InputError):
        return SkillVersion.of(_read(suite, found[0], context, found[1]), label, commit=commit) if found else None
    return None


@contextmanager
def exported_skill(suite: Suite, commit: str) -> Iterator[tuple[Path, Fetch] | None]:
    """A temporary copy of the skill's folder in that commit, wherever it was then."""
    if repository := Repository.around(suite.skill.path):
        for place in places_at(repository, suite.skill.path, commit):
            with repository.exported(commit, place) as (copy, fetch):
                if (copy / SKILL_FILE).is_file():
                    yield copy, fetch
                    return
    yield None


def find_pinned(pin: Pin, suite: Suite, folder: SkillFolder) -> SkillVersion | None:
    """The pinned version, to the byte. An edit is often committed together with its pin, so look there too."""
    if repository := Repository.around(suite.skill.path):
        for ref in (pin.version.commit, repository.last_change(pin_path(suite))):
            commit = repository.commit(ref) if ref else None
            if commit and (older := at_commit(suite, commit, "pin", pin.context)):
                # Earlier releases staged no linked files.
                for skill in (older.skill, older.skill.model_copy(update={"surroundings": None})):
                    if skill.hash == pin.version.hash:
                        return SkillVersion.of(skill, "pin", commit=commit)
    for iteration, manifest in folder.readable_iterations():
        if manifest.version and manifest.version.hash == pin.version.hash:
            return _stored(iteration, suite, "pin")
    return None
