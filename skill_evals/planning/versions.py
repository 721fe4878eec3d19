"""Finding the older version of a skill that an iteration compares with."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from skill_evals.changes.renames import places_at
from skill_evals.context.layout import LayoutReader
from skill_evals.context.loading import BundleLoader
from skill_evals.context.plugins import Fetch
from skill_evals.errors import InputError
from skill_evals.git import Repository
from skill_evals.records import Pin, Version
from skill_evals.settings import Context, ContextChoice
from skill_evals.store.committed import pin_path
from skill_evals.store.iteration import Iteration
from skill_evals.store.workspace import SkillFolder
from skill_evals.suites import bundle, find_subjects, read_skill
from skill_evals.suites.bundles import skill_files, without_files
from skill_evals.suites.model import Suite
from skill_evals.suites.paths import SKILL_FILE, is_plugin, real, within
from skill_evals_runner.job import Bundle
from skill_evals_runner.processes.environment import at_home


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


def _read(suite: Suite, place: Path, context: ContextChoice, fetch: Fetch = lambda paths: None) -> Bundle:
    """It takes today's name, and leaves out what today's version leaves out."""
    home, name = suite.skill.path, suite.skill.name
    moved = (Path(os.path.normpath(place / os.path.relpath(path, home))) for path in suite.private)
    return BundleLoader().load(LayoutReader(fetch).read(real(place), name, list(moved), context), name)


def _stored(iteration: Iteration, suite: Suite, label: str) -> SkillVersion:
    home, place = suite.skill.path, iteration.snapshot_path
    private = [place / path.relative_to(home) for path in suite.private if path.is_relative_to(home)]
    whole = suite.skill.is_plugin
    skill = without_files(suite.skill.name) if whole else bundle(place, private=private, name=suite.skill.name)
    return SkillVersion.of(skill.model_copy(update={"surroundings": iteration.surroundings()}), label, place)


def find_baseline(
    what: str, suite: Suite, current: Bundle, folder: SkillFolder, context: ContextChoice
) -> SkillVersion:
    """With the surroundings that it had, which `beside` then makes fit today's."""
    if what == "previous":
        for iteration, manifest in folder.readable_iterations():
            # A version whose runs all errored, or never began, was not tested.
            differs = manifest.version and manifest.version.hash != current.hash
            with suppress(InputError):
                if differs and any(not run.record.failure for run in iteration.runs()):
                    older = _stored(iteration, suite, iteration.name)
                    if older.beside(current).version.hash != current.hash:
                        return older
        raise NoOlderVersion(f"--baseline previous: no earlier iteration tested another version of {current.name}")
    if not what.strip():
        raise InputError("--baseline is empty. Give `none`, `previous`, a folder or a git ref.")
    place = at_home(what)
    repository = Repository.around(suite.skill.path)
    commit = repository.as_used_at(what) if repository else None
    if commit and (place / "SKILL.md").is_file():
        raise InputError(f"--baseline {what} is both a git ref and a folder; write ./{what} or {commit[:12]}")
    if commit:
        return _committed(suite, commit, what, context)
    if not place.exists():
        kinds = "`none`, `previous`, a folder, or a git ref of the skill's repository"
        raise InputError(f"--baseline {what}: must be {kinds}{repository.hint() if repository else ''}")
    skills = find_subjects([place])
    if not (place / "SKILL.md").is_file() and not place.is_file():
        skills = [path for path in skills if read_skill(path).name == current.name]
        skills = [path for path in skills if is_plugin(path) == suite.skill.is_plugin]
    if not skills:
        raise NoOlderVersion(f"--baseline {what}: holds no skill named {current.name}")
    if len(skills) > 1 and skills[0] != place.resolve():
        raise InputError(f"--baseline {what}: holds several skills named {current.name}; name one's folder")
    return SkillVersion.of(_read(suite, skills[0], context), what, skills[0])


def _committed(suite: Suite, commit: str, label: str, context: ContextChoice) -> SkillVersion:
    why = ""
    with exported_skill(suite, commit) as found:
        try:
            if found:
                return SkillVersion.of(_read(suite, found[0], context, found[1]), label, commit=commit)
        except InputError as error:
            why = f" ({re.sub(r'[^ ]*skill-lift-[^/]*/[^/]*/', '', str(error))})"
    raise NoOlderVersion(f"--baseline {label}: {suite.skill.path} is no readable skill in that commit{why}")


def at_commit(suite: Suite, commit: str, label: str, context: Context) -> SkillVersion | None:
    with suppress(NoOlderVersion):
        return _committed(suite, commit, label, context)
    return None


@contextmanager
def exported_skill(suite: Suite, commit: str) -> Iterator[tuple[Path, Fetch] | None]:
    """A temporary copy of the skill's folder in that commit, wherever it was then."""
    if repository := Repository.around(suite.skill.path):
        for place in places_at(repository, suite.skill.path, commit):
            with repository.exported(commit, place) as (copy, fetch):
                if is_plugin(copy) if suite.skill.is_plugin else (copy / SKILL_FILE).is_file():
                    # Git has no old version of these, and without them the old skill might not work at all.
                    for path in ignored_files(suite):
                        if not os.path.lexists(target := copy / path.relative_to(suite.skill.path)):
                            target.parent.mkdir(parents=True, exist_ok=True)
                            shutil.copy(path, target)
                    yield copy, fetch
                    return
    yield None


def ignored_files(suite: Suite) -> list[Path]:
    """The skill's files that are staged although git ignores them, such as those that a build makes."""
    home, repository = suite.skill.path, Repository.around(suite.skill.path)
    ignored = repository.untracked(home, ignored=True) if repository and not suite.skill.is_plugin else []
    staged = (home / name for name in skill_files(home, suite.private)) if ignored else ()
    return [path for path in staged if within(path, ignored)]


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
