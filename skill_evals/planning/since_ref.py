"""`--changed-since`: asks git about every path that a skill's results depend on."""

import os
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from glob import has_magic
from pathlib import Path
from typing import Any

from skill_evals.changes.fingerprints import DependencyReader
from skill_evals.changes.renames import places_at
from skill_evals.config import Config
from skill_evals.errors import InputError
from skill_evals.git import Repository
from skill_evals.planning.agents import agent_configs
from skill_evals.planning.skill import SkillReader
from skill_evals.suites.finding.discovery import OUR_FILES
from skill_evals.suites.model import Suite
from skill_evals.suites.parsing.documents import SUFFIXES
from skill_evals.suites.parsing.prompts import own_names
from skill_evals.suites.paths import SETTINGS_FILE, SKILL_FILE, SUITE_FOLDER, is_generated, real, shown, within
from skill_evals_runner.confinement.bubblewrap import links_on_the_way

_ONLY_PACE = ("jobs", "budget", "retries", "wait", "workspace", "junit")
"""The settings that change neither a result nor the gate."""


class Changes:
    """What one repository's branch has changed since it left a ref, with uncommitted and new files."""

    def __init__(self, repository: Repository, ref: str, config: Config, reader: SkillReader) -> None:
        self._repository, self._config, self._reader = repository, config, reader
        self._base = repository.merge_base(ref)
        self._changed = repository.changed_since(self._base)
        self._deleted = {path for path in self._changed if not os.path.lexists(path)}
        self._touched = {place for path in self._changed for place in (path, *path.parents)}

    def reason_to_run(self, suite: Suite) -> str | None:
        """None only if all that the skill's results depend on is shown to be as it was."""
        settings = self._config.for_skill(suite.skill)
        if self._settings_changed(suite):
            return f"its settings in {SETTINGS_FILE} have changed"
        if any(problem.severity == "error" for problem in suite.problems) and self._deleted:
            return "its suite has errors, which a deleted file may have caused"
        try:
            skill = self._reader.read(suite, settings.with_, settings.context)
            dependencies, layout = DependencyReader(suite), skill.layout
            commands = [agent.command for agent in agent_configs(settings) if agent.command]
            places = dependencies.paths(suite.cases, suite.queries, commands) | layout.places()
            files = dependencies.files(suite.cases, suite.queries) | layout.sources()
        except InputError:
            return "it cannot be read"  # Planning it gives the message.
        for other in skill.neighbour_suites:
            places.add(other.skill.path)
        places |= {*settings.with_, *suite.private, *(suite.folder / name for name in OUR_FILES)}
        if layout.plugin and not layout.plugins and settings.context != "skill":
            # It may be staged alone only because the part that it names, or the plugin's hooks, are gone.
            places |= {path for path in self._deleted if within(path, [layout.plugin.root])}
        if changed := next(self._changed_among(places), None):
            return f"{shown(changed)} has changed"
        unknown = next((path for path in sorted(files) if not self._is_watched(path)), None)
        return f"git does not follow {shown(unknown)}, which it depends on" if unknown else None

    def lost_guards(self, suite: Suite) -> Iterator[str]:
        """What guarded the skill at the ref and does no longer: its cases, or the settings under its old name."""
        home = suite.skill.path
        places = places_at(self._repository, home, self._base)
        then = next((place for place in places if self._repository.text_at(self._base, place / SKILL_FILE)), home)
        if not suite.cases:
            tests = [then / SUITE_FOLDER, suite.folder, *suite.consulted]
            edited = (path for path in sorted(self._changed) if path.suffix in SUFFIXES and within(path, tests))
            for path in edited:
                was_suite = path.stem in ("evals", "eval", then.name) and self._repository.text_at(self._base, path)
                if was_suite and (path in self._deleted or path not in suite.query_files):
                    yield f"{suite.skill.name} has no cases now, and {shown(path)} was removed or emptied"
        if then.name in self._config.section_names and not own_names(suite.skill) & {*self._config.section_names}:
            yield f"[skills.{then.name}] no longer applies to {suite.skill.name}, which was renamed"

    def lost_skills(self, paths: Sequence[Path]) -> list[Path]:
        """The folders that have kept their tests and lost their SKILL.md, so that no command finds them."""
        folders = (path.parent for path in sorted(self._deleted) if path.name == SKILL_FILE)
        named = [real(path) for path in paths]
        return [f for f in folders if within(f, named) and any((f / SUITE_FOLDER).glob("*.*"))]

    def _changed_among(self, places: Iterable[Path]) -> Iterator[Path]:
        for place in sorted(_with_links(places)):
            if has_magic(pattern := str(place).replace("**/", "*")):
                yield from (path for path in self._changed if fnmatchcase(f"{path}/", f"{pattern}/*"))
            # git names a changed submodule, or a link that replaced a folder, and not what is in it.
            if place in self._touched or not self._changed.isdisjoint(place.parents):
                yield place

    def _is_watched(self, path: Path) -> bool:
        return path in self._watched or not self._watched.isdisjoint(path.parents)

    @cached_property
    def _watched(self) -> set[Path]:
        return self._repository.watched()

    def _settings_changed(self, suite: Suite) -> bool:
        """Another skill's section makes no difference."""
        return any(_seen_by(suite, then) != _seen_by(suite, now) for then, now in self._settings_files)

    @cached_property
    def _settings_files(self) -> list[tuple[dict[str, Any], dict[str, Any]]]:
        """Each changed file that is, or may have been, the one in force: what it held, and what it holds."""
        candidates = [folder / SETTINGS_FILE for folder in (Path.cwd(), *Path.cwd().parents)]
        in_force = candidates[: candidates.index(self._config.file) + 1] if self._config.file else candidates
        return [
            (_table(self._repository.text_at(self._base, path)), _table(self._repository.text_at(None, path)))
            for path in sorted(_with_links(in_force) & self._changed)
        ]


def _table(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except ValueError:
        return {"unreadable": text}


def _seen_by(suite: Suite, table: dict[str, Any]) -> dict[str, Any]:
    sections = table.get("skills", {})
    if not isinstance(sections, dict):
        return table
    kept = {key: value for key, value in table.items() if key not in _ONLY_PACE}
    return kept | {"skills": {name: sections[name] for name in own_names(suite.skill) if name in sections}}


def _with_links(places: Iterable[Path]) -> set[Path]:
    """Where each place really is, with every link on the way to it, and the same for the links inside folders."""
    found: set[Path] = set()
    pending = [place.absolute() for place in places]
    while pending:
        place = pending.pop()
        found.update(Path(link) for link, _ in links_on_the_way(place))
        if (target := real(place)) not in found:
            found.add(target)
            for folder, folders, files in os.walk(target):
                pending += [path for name in (*folders, *files) if (path := Path(folder, name)).is_symlink()]
                folders[:] = [name for name in folders if not is_generated(Path(folder, name))]
    return found
