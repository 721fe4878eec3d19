"""Finding the older version of a skill that an iteration compares with."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from skill_evals.context.loading import BundleLoader
from skill_evals.errors import InputError
from skill_evals.git import Repository
from skill_evals.planning.checkout import exported_skill, layout_at, todays_ignored_files
from skill_evals.planning.ignored_files import completed, marked_like, refilled
from skill_evals.records import Pin, Version
from skill_evals.settings import Context, ContextChoice
from skill_evals.store.committed import pin_path
from skill_evals.store.iteration import Iteration
from skill_evals.store.snapshots import not_stored
from skill_evals.store.workspace import SkillFolder
from skill_evals.suites import bundle, find_subjects, read_skill
from skill_evals.suites.bundles import without_files
from skill_evals.suites.model import Suite
from skill_evals.suites.paths import SKILL_FILE, is_plugin, shown
from skill_evals_runner.data import is_same_hash
from skill_evals_runner.job import Bundle
from skill_evals_runner.processes.environment import at_home


class NoOlderVersion(InputError):
    """The baseline that was asked for has no other version of this skill, as when the skill is new."""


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
        """This version with today's ignored files, and with today's surroundings unless it has its own of that kind.

        Otherwise the arms would differ by a key, a build or a whole plugin.
        """
        is_same_context = context_of(self.skill) == context_of(current)
        # Only a commit shows that a version without surroundings had none. A folder may be a copy of the skill alone.
        has_own = self.skill.surroundings is not None or self.version.commit is not None
        skill = marked_like(self.skill, current)
        if self.version.commit is None:  # A commit's version was given them when it was checked out.
            skill = completed(skill, current)
        if not (is_same_context and has_own):
            skill = skill.model_copy(update={"surroundings": current.surroundings})
        return self.of(skill, self.version.label, self.path, self.version.commit)


def context_of(skill: Bundle) -> Context:
    """Whether the skill is staged in its plugin or alone."""
    return "plugin" if skill.surroundings and skill.surroundings.plugins else "skill"


def find_baseline(
    what: str, suite: Suite, current: Bundle, folder: SkillFolder, context: ContextChoice
) -> SkillVersion:
    """The version that `--baseline WHAT` names, with the surroundings that it had. `beside` makes those fit today's."""
    if what == "previous":
        return _previous(suite, current, folder)
    if not what.strip():
        raise InputError("--baseline is empty. Give `none`, `previous`, a folder or a git ref.")
    place = at_home(what)
    repository = Repository.around(suite.skill.path)
    commit = repository.as_used_at(what) if repository else None
    if commit:
        if (place / SKILL_FILE).is_file():
            raise InputError(f"--baseline {what} is both a git ref and a folder; write ./{what} or {commit[:12]}")
        return _committed(suite, commit, what, context, todays_ignored_files(suite, context))
    if not place.exists():
        kinds = "`none`, `previous`, a folder, or a git ref of the skill's repository"
        hint = repository.hint() if repository else ""
        raise InputError(f"--baseline {what}: must be {kinds}{hint}")
    path = _skill_in(place, what, current.name, suite.skill.is_plugin)
    skill = BundleLoader().load(layout_at(path, suite, context), suite.skill.name)
    return SkillVersion.of(skill, what, path)


def at_commit(suite: Suite, commit: str, label: str, context: Context) -> SkillVersion | None:
    """The skill as that commit had it, or None if it had no readable one."""
    with suppress(NoOlderVersion):
        return _committed(suite, commit, label, context, todays_ignored_files(suite, context))
    return None


def find_pinned(pin: Pin, suite: Suite, current: Bundle, folder: SkillFolder) -> SkillVersion | None:
    """The pinned version, to the byte, from git or else from the workspace."""
    for candidate in chain(_committed_with(pin, suite), _stored_with(pin, suite, current, folder)):
        if is_same_hash(candidate.version.hash, pin.version.hash):
            version = candidate.version.model_copy(update={"hash": pin.version.hash})
            return replace(candidate, skill=marked_like(candidate.skill, current), version=version)
    return None


def _stored_with(pin: Pin, suite: Suite, current: Bundle, folder: SkillFolder) -> Iterator[SkillVersion]:
    """The version that an iteration ran under the pin's hash. It has another if an ignored file was edited since."""
    for iteration, manifest in folder.readable_iterations():
        if manifest.version and manifest.version.hash == pin.version.hash:
            yield _stored(iteration, suite, current, "pin")
            return


def _committed_with(pin: Pin, suite: Suite) -> Iterator[SkillVersion]:
    """The versions in git that may be the pinned one, the likeliest first."""
    repository = Repository.around(suite.skill.path)
    if not repository:
        return
    # An edit is often committed together with its pin, so that commit is tried too.
    refs = [ref for ref in (pin.version.commit, repository.last_change(pin_path(suite))) if ref]
    commits = [commit for commit in map(repository.commit, refs) if commit]
    ignored = todays_ignored_files(suite, pin.context)
    # The ignored files may be newer than the pin.
    choices = [ignored, []] if ignored else [[]]
    for added in choices:
        for commit in commits:
            try:
                older = _committed(suite, commit, "pin", pin.context, added)
            except NoOlderVersion:
                continue
            yield older
            # Earlier releases staged no linked files.
            yield SkillVersion.of(older.skill.model_copy(update={"surroundings": None}), "pin", commit=commit)


def _previous(suite: Suite, current: Bundle, folder: SkillFolder) -> SkillVersion:
    """The latest version that an iteration tested, and that differs from today's."""
    for iteration, manifest in folder.readable_iterations():
        if not manifest.version or is_same_hash(manifest.version.hash, current.hash):
            continue
        with suppress(InputError):
            # A version whose runs all errored, or never began, was not tested.
            if all(run.record.failure for run in iteration.runs()):
                continue
            older = _stored(iteration, suite, current, iteration.name)
            if not is_same_hash(older.beside(current).version.hash, current.hash):
                return older
    raise NoOlderVersion(f"--baseline previous: no earlier iteration tested another version of {current.name}")


def _skill_in(place: Path, what: str, name: str, wants_plugin: bool) -> Path:
    """The skill that `--baseline` points at, or else the one of that name among those below `place`."""
    skills = find_subjects([place])
    is_one_skill = (place / SKILL_FILE).is_file() or place.is_file()
    if not is_one_skill:
        skills = [path for path in skills if read_skill(path).name == name and is_plugin(path) == wants_plugin]
    if not skills:
        raise NoOlderVersion(f"--baseline {what}: holds no skill named {name}")
    if len(skills) > 1 and skills[0] != place.resolve():
        raise InputError(f"--baseline {what}: holds several skills named {name}; name one's folder")
    return skills[0]


def _stored(iteration: Iteration, suite: Suite, current: Bundle, label: str) -> SkillVersion:
    """The version in an iteration's snapshot, under today's name and with today's copy of what was not stored."""
    home = suite.skill.path
    place = iteration.snapshot_path
    if suite.skill.is_plugin:
        skill = without_files(suite.skill.name)
    else:
        private = [place / path.relative_to(home) for path in suite.private if path.is_relative_to(home)]
        skill = bundle(place, private=private, name=suite.skill.name)
    surroundings = iteration.surroundings()
    if surroundings and surroundings.skill:
        surroundings = surroundings.model_copy(update={"skill": skill.name})
    stored = skill.model_copy(update={"files": skill.files + not_stored(iteration), "surroundings": surroundings})
    return SkillVersion.of(refilled(stored, current), label, place)


def _committed(suite: Suite, commit: str, label: str, context: ContextChoice, ignored: Sequence[Path]) -> SkillVersion:
    """The version in a commit, with these `ignored` files of the working tree."""
    problem = f"--baseline {label}: {suite.skill.path} is no readable skill in that commit"
    with exported_skill(suite, commit, ignored) as checkout:
        if not checkout:
            raise NoOlderVersion(problem)
        try:
            skill = BundleLoader().load(checkout.layout(context), suite.skill.name, checkout.lent)
        except InputError as error:
            why = str(error).replace(f"{shown(checkout.root)}/", "")
            raise NoOlderVersion(f"{problem} ({why})") from error
    return SkillVersion.of(skill, label, commit=commit)
