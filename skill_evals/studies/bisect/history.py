"""The versions of a skill that git holds, between a good commit and a bad one."""

from collections.abc import Sequence

from skill_evals.changes.renames import former_places
from skill_evals.errors import InputError
from skill_evals.git import Repository
from skill_evals.planning.skill import SkillUnderTest
from skill_evals.planning.versions import SkillVersion, at_commit
from skill_evals.records import Version
from skill_evals.store.committed import pin_path, read_pin
from skill_evals.suites.model import Suite


def history(tested: SkillUnderTest, good: str | None, bad: str | None) -> list[SkillVersion | str]:
    """List the skill's versions from `good` to `bad`, oldest first.

    A commit in which the skill cannot be read is given by its hash. Without `good`, the list starts at the pin or,
    failing that, at the first commit. Without `bad`, it ends with the skill as it is now.
    """
    suite = tested.suite
    current = tested.bundle
    repository = Repository.around(suite.skill.path)
    if not repository:
        raise InputError(f"{suite.skill.path}: not in a git repository")
    first, last = _ends(repository, suite, good, bad)
    entries: list[SkillVersion | str] = []
    for line in _log(repository, tested, first, last):
        commit, _, title = line.partition(" ")
        older = at_commit(suite, commit, title, tested.layout.context)
        entries.append(older.beside(current) if older else commit)
    if good and not _readable(entries[:1]):
        raise InputError(f"--good {good}: {suite.skill.path} is no readable skill in that commit")
    if bad and not _readable(entries[-1:]):
        raise InputError(f"--bad {bad}: {suite.skill.path} is no readable skill in that commit")
    if not bad:
        entries.append(SkillVersion(current, Version(hash=current.hash)))
    if len({entry.version.hash for entry in _readable(entries)}) < 2:
        reason = f"is the same from the good version to the bad; give an older --good{repository.hint()}"
        raise InputError(f"{current.name} {reason}")
    return entries


def _readable(entries: Sequence[SkillVersion | str]) -> list[SkillVersion]:
    return [entry for entry in entries if isinstance(entry, SkillVersion)]


def _ends(repository: Repository, suite: Suite, good: str | None, bad: str | None) -> tuple[str | None, str]:
    """Return the first commit of the search, if one is known, and the last."""
    first = _commit(repository, good) if good else None
    last = _commit(repository, bad or "HEAD")
    if first is None:
        return _pinned_commit(suite, repository, last), last
    if not repository.is_ancestor(first, last):
        raise InputError(f"--good {good} is not an ancestor of {bad or 'HEAD'}{repository.hint()}")
    return first, last


def _commit(repository: Repository, ref: str) -> str:
    commit = repository.commit(ref)
    if not commit:
        raise InputError(f"{repository.root}: no commit named {ref}{repository.hint()}")
    return commit


def _log(repository: Repository, tested: SkillUnderTest, first: str | None, last: str) -> list[str]:
    """Return the hash and title of `first`, and of each later commit that touched the skill or a place it once had."""
    log = ("log", "--first-parent", "--format=%H %s")
    followed = {*tested.layout.places(), *former_places(repository, tested.suite.skill.path)}
    places = sorted(str(place) for place in followed if place.is_relative_to(repository.root))
    span = f"{first}..{last}" if first else last
    later = repository.git(*log, "--reverse", span, "--", *places).splitlines()
    if not first:
        return later
    return repository.git(*log, "-1", first).splitlines() + later


def distinct(entries: Sequence[SkillVersion | str]) -> tuple[list[SkillVersion], dict[int, list[str]]]:
    """Return the versions that differ from the one before and, by their place, the unreadable commits before them."""
    versions: list[SkillVersion] = []
    untested: dict[int, list[str]] = {}
    for entry in entries:
        if isinstance(entry, str):
            untested.setdefault(len(versions), []).append(entry)
        elif versions and entry.version.hash == versions[-1].version.hash:
            untested.pop(len(versions), None)  # Whatever those commits did has been undone.
        else:
            versions.append(entry)
    return versions, untested


def _pinned_commit(suite: Suite, repository: Repository, last: str) -> str | None:
    """Return the commit of the pinned version or, failing that, the one that last changed the pin.

    The pin's own commit is gone after a squash, and is too old if the edit was committed with the pin.
    """
    pin = read_pin(suite)
    if not pin:
        return None
    own = None if pin.version.uncommitted else pin.version.commit
    for ref in filter(None, (own, repository.last_change(pin_path(suite)))):
        commit = repository.commit(ref)
        if commit and repository.is_ancestor(commit, last):
            return commit
    return None
