"""Following a skill across a rename or a move.

Git's own detection misses a folder that was moved and not yet added, and a short SKILL.md that was edited on the way.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from skill_evals.git import Repository
from skill_evals.suites.paths import SKILL_FILE, SUITE_FOLDER

_ALIKE = 0.6
"""The share of their words that two files must have in common. Unrelated suites share their keys, about a quarter."""
_COMPARED = (SKILL_FILE, f"{SUITE_FOLDER}/evals.json", f"{SUITE_FOLDER}/pin.json")
_NAME = re.compile(r"^name:[ \t]*[\"']?([^\s\"']+)", re.MULTILINE)

Reader = Callable[[Path], str]


def places_at(repository: Repository, folder: Path, commit: str) -> Iterator[Path]:
    """Where the skill that is now in `folder` may be in `commit`, the likeliest first."""
    yield folder
    yield from filter(None, [_moved_from(repository, folder, commit, None)])
    yield from former_places(repository, folder)


def former_places(repository: Repository, folder: Path) -> Iterator[Path]:
    """The folders that this branch has kept the skill in, the latest first."""
    place: Path | None = folder
    commit = "HEAD"
    if not repository.text_at(commit, folder / SKILL_FILE) and (place := _moved_from(repository, folder, commit, None)):
        yield place
    while place:
        flags = ("-1", "--first-parent", "--no-renames", "--no-patch", "--diff-filter=A", "--format=%H")
        added = repository.git("log", *flags, commit, "--", str(place / SKILL_FILE)).strip()
        if not (added and (before := repository.commit(f"{added}^"))):
            return
        commit = before
        if place := _moved_from(repository, place, before, added):
            yield place


def _moved_from(repository: Repository, folder: Path, old: str, new: str | None) -> Path | None:
    """The skill of `old` that is gone in `new` (None is the working tree), and has this one's name or its words."""
    then, now = partial(repository.text_at, old), partial(repository.text_at, new)
    if not repository.commit(old):
        return None
    kept = set(repository.files_at(new)).__contains__ if new else Path.is_file
    gone = [path.parent for path in repository.files_at(old) if path.name == SKILL_FILE and not kept(path)]
    score, likeliest = max(((_likeness(place, then, folder, now), place) for place in gone), default=(0, None))
    return likeliest if score >= _ALIKE else None


def _likeness(old: Path, then: Reader, new: Path, now: Reader) -> float:
    texts = [(then(old / name), now(new / name)) for name in _COMPARED]
    names = [{folder.name, *_NAME.findall(text)[:1]} for folder, text in zip((old, new), texts[0], strict=True)]
    words = [(set(re.findall(r"\w+", before)), set(re.findall(r"\w+", after))) for before, after in texts]
    return bool(names[0] & names[1]) + max(len(a & b) / max(len(a | b), 1) for a, b in words)
