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
    """Oldest first. A commit in which the skill cannot be read is given by its hash."""
    suite, current = tested.suite, tested.bundle
    if not (repository := Repository.around(suite.skill.path)):
        raise InputError(f"{suite.skill.path}: not in a git repository")
    ends = {ref: repository.commit(ref) for ref in filter(None, (good, bad or "HEAD"))}
    if missing := [ref for ref, commit in ends.items() if not commit]:
        raise InputError(f"{repository.root}: no commit named {missing[0]}{repository.hint()}")
    last = str(ends[bad or "HEAD"])
    first = ends[good] if good else _pinned_commit(suite, repository, last)
    if first and not repository.is_ancestor(first, last):
        raise InputError(f"--good {good} is not an ancestor of {bad or 'HEAD'}{repository.hint()}")
    log = ("log", "--first-parent", "--format=%H %s")
    lines = repository.git(*log, "-1", first).splitlines() if first else []
    span = f"{first}..{last}" if first else last
    followed = {*tested.layout.places(), *former_places(repository, suite.skill.path)}
    places = sorted(str(place) for place in followed if place.is_relative_to(repository.root))
    lines += repository.git(*log, "--reverse", span, "--", *places).splitlines()
    entries: list[SkillVersion | str] = []
    for commit, _, title in (line.partition(" ") for line in lines):
        older = at_commit(suite, commit, title, tested.layout.context)
        entries.append(older.beside(current) if older else commit)
    for flag, ref, end in (("--good", good, entries[:1]), ("--bad", bad, entries[-1:])):
        if ref and not any(isinstance(version, SkillVersion) for version in end):
            raise InputError(f"{flag} {ref}: {suite.skill.path} is no readable skill in that commit")
    entries += [] if bad else [SkillVersion(current, Version(hash=current.hash))]
    if len({version.version.hash for version in entries if isinstance(version, SkillVersion)}) < 2:
        reason = f"is the same from the good version to the bad; give an older --good{repository.hint()}"
        raise InputError(f"{current.name} {reason}")
    return entries


def distinct(entries: Sequence[SkillVersion | str]) -> tuple[list[SkillVersion], dict[int, list[str]]]:
    """The versions that differ from the one before and, by their place, the unreadable commits just before them."""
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
    """A pin's own commit is gone after a squash, and is too old if the edit was committed with the pin."""
    if not (pin := read_pin(suite)):
        return None
    refs = (None if pin.version.uncommitted else pin.version.commit, repository.last_change(pin_path(suite)))
    commits = (repository.commit(ref) for ref in refs if ref)
    return next((commit for commit in commits if commit and repository.is_ancestor(commit, last)), None)
