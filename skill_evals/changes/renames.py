"""Following a skill across a rename or a move.

Git's own detection misses a folder that was moved and not yet added, and a short SKILL.md that was edited on the way.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from skill_evals.git import Repository
from skill_evals.suites.likeness import ALIKE, Portrait
from skill_evals.suites.paths import SKILL_FILE, SUITE_FOLDER

_COMPARED = (SKILL_FILE, f"{SUITE_FOLDER}/evals.json", f"{SUITE_FOLDER}/pin.json")
_NAME = re.compile(r"^name:[ \t]*[\"']?([^\s\"']+)", re.MULTILINE)


def places_at(repository: Repository, folder: Path, commit: str) -> Iterator[Path]:
    """Where the skill that is now in `folder` may be in `commit`, the likeliest first."""
    yield folder
    if place := _moved_from(repository, folder, commit, None):
        yield place
    yield from former_places(repository, folder)


def former_places(repository: Repository, folder: Path) -> Iterator[Path]:
    """The folders that this branch has kept the skill in, the latest first."""
    place: Path | None = folder
    commit = "HEAD"
    if not repository.text_at(commit, folder / SKILL_FILE):
        place = _moved_from(repository, folder, commit, None)
        if place:
            yield place
    flags = ("-1", "--first-parent", "--no-renames", "--no-patch", "--diff-filter=A", "--format=%H")
    while place:
        added = repository.git("log", *flags, commit, "--", str(place / SKILL_FILE)).strip()
        before = repository.commit(f"{added}^") if added else None
        if not before:
            return
        commit = before
        place = _moved_from(repository, place, before, added)
        if place:
            yield place


def _moved_from(repository: Repository, folder: Path, old: str, new: str | None) -> Path | None:
    """The skill of `old` that is gone in `new` (None is the working tree), and has this one's name or its words."""
    if not repository.commit(old):
        return None
    skill_files = [path for path in repository.files_at(old) if path.name == SKILL_FILE]
    kept = set(repository.files_at(new)) if new else {path for path in skill_files if path.is_file()}
    gone = [path.parent for path in skill_files if path not in kept]
    if not gone:
        return None
    moved = _portrait(repository, new, folder)
    likeness, likeliest = max((_portrait(repository, old, place).likeness(moved), place) for place in gone)
    return likeliest if likeness >= ALIKE else None


def _portrait(repository: Repository, commit: str | None, folder: Path) -> Portrait:
    texts = {name: repository.text_at(commit, folder / name) for name in _COMPARED}
    declared = _NAME.findall(texts[SKILL_FILE])[:1]
    return Portrait.of([folder.name, *declared], texts.values())
