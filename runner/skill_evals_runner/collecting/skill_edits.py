"""Finding what a run did to its own copy of the skill.

An agent that repairs a broken script and then uses it gets the right answer, and the skill as it is shipped would not.
"""

import os
import stat
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

from skill_evals_runner.job import Bundle, File

_MOST_ENTRIES = 2000
"""How much of a skill's folder is searched for new files, since a run may have installed packages in it."""


def edits(written: Mapping[Path, File], folders: Mapping[Path, Bundle]) -> Iterator[str]:
    """Each staged file that is no longer as it was written, and each that a skill names but lacked until the run."""
    for place, file in written.items():
        change = _change(place, file)
        if change:
            yield f"{file.path} ({change})"
    for folder, skill in folders.items():
        for place in islice(_files_below(folder), _MOST_ENTRIES):
            name = place.relative_to(folder).as_posix()
            if place not in written and name in skill.body:
                yield f"{name} (added)"


def _change(place: Path, file: File) -> str | None:
    try:
        status = place.lstat()
        is_alike = stat.S_ISREG(status.st_mode) and status.st_size == len(file.content)
        if not is_alike or place.read_bytes() != file.content:
            return "edited"
    except OSError:
        return "deleted"
    if status.st_mode & stat.S_IXUSR and not file.executable:
        return "made executable"
    return None


def _files_below(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder):
        for name in names:
            yield Path(parent, name)
