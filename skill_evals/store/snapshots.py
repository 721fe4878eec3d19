"""The versions of a skill that an iteration keeps. Of a file that git ignores, only the name is kept."""

from collections.abc import Iterable
from pathlib import Path
from posixpath import normpath

from skill_evals.records import Versioned
from skill_evals.store import files
from skill_evals.store.iteration import Iteration
from skill_evals.suites.paths import MANIFEST, SKILL_FILE
from skill_evals_runner.job import Bundle, File, Plugin, Surroundings


class NotStored(Versioned):
    """not-stored.json: the files that the snapshot lacks, each without its content."""

    files: tuple[File, ...]


def save_versions(iteration: Iteration, skill: Bundle, old: Bundle | None) -> None:
    """Write the snapshots of the skill, of what surrounds it, and of the version that it is compared with."""
    files.write_tree(iteration.snapshot_path, _shared(skill.files))
    if ignored := [file for file in skill.files if file.ignored]:
        files.write(_not_stored_path(iteration), NotStored(files=_emptied(ignored)))
    if skill.surroundings:
        files.write(iteration.surroundings_path, _storable(skill.surroundings))
    if old:
        files.write_tree(iteration.old_snapshot_path, _shared(old.files))


def not_stored(iteration: Iteration) -> tuple[File, ...]:
    """The skill's files that its snapshot lacks, each without its content."""
    stored = files.read_if_present(_not_stored_path(iteration), NotStored)
    return stored.files if stored else ()


def _not_stored_path(iteration: Iteration) -> Path:
    return iteration.path / "not-stored.json"


def _shared(staged: Iterable[File]) -> list[File]:
    return [file for file in staged if not file.ignored]


def _emptied(staged: Iterable[File]) -> tuple[File, ...]:
    return tuple(file.model_copy(update={"content": b""}) if file.ignored else file for file in staged)


def _storable(around: Surroundings) -> Surroundings:
    plugins = tuple(map(_storable_plugin, around.plugins))
    return around.model_copy(update={"linked": _emptied(around.linked), "plugins": plugins})


def _storable_plugin(plugin: Plugin) -> Plugin:
    """The plugin without its ignored files, and without the skills and options that were read from those."""
    ignored = {file.path for file in plugin.files if file.ignored}
    skills = {}
    for place, skill in plugin.skills.items():
        if normpath(f"{place}/{SKILL_FILE}") not in ignored:
            skills[place] = skill
    options = {} if MANIFEST in ignored else plugin.options
    return plugin.model_copy(update={"files": _emptied(plugin.files), "skills": skills, "options": options})
