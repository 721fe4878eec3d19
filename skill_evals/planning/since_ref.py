"""`--changed-since`: asks git about every path that a skill's results depend on."""

import os
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from functools import cached_property
from glob import has_magic
from pathlib import Path
from typing import Any

from skill_evals.changes.fingerprints import DependencyReader
from skill_evals.changes.renames import places_at
from skill_evals.config import Config
from skill_evals.context.layout import Layout
from skill_evals.context.plugins import DEFAULT_PLACES, METADATA
from skill_evals.context.reach import leaves_a_choice
from skill_evals.errors import InputError
from skill_evals.git import Repository
from skill_evals.planning.agents import agent_configs
from skill_evals.planning.old_suite import is_only_renumbered
from skill_evals.planning.plugin_edits import PluginEdits
from skill_evals.planning.skill import SkillReader, SkillUnderTest
from skill_evals.settings import Settings
from skill_evals.suites.finding.discovery import OUR_FILES
from skill_evals.suites.model import Suite
from skill_evals.suites.parsing.documents import SUFFIXES
from skill_evals.suites.parsing.prompts import own_names
from skill_evals.suites.paths import SETTINGS_FILE, SKILL_FILE, SUITE_FOLDER, is_generated, real, shown, within
from skill_evals_runner.confinement.bubblewrap import links_on_the_way

_ONLY_PACE = ("jobs", "budget", "retries", "wait", "workspace", "junit")
"""The settings that change neither a result nor the gate."""


class _ChangedPaths:
    """Paths that git says have changed."""

    def __init__(self, paths: set[Path]) -> None:
        self.paths = paths
        self._touched = {place for path in paths for place in (path, *path.parents)}

    def first_among(self, places: Iterable[Path]) -> Path | None:
        """A path that has changed, and that is one of these files, lies in one of these folders or matches a glob."""
        for place in sorted(_with_links(places)):
            pattern = str(place).replace("**/", "*")
            if has_magic(pattern):
                for path in self.paths:
                    if fnmatchcase(f"{path}/", f"{pattern}/*"):
                        return path
            if place in self._touched:
                return min(path for path in self.paths if within(path, [place]))
            # git names a changed submodule, or a link that replaced a folder, and not what is in it.
            if not self.paths.isdisjoint(place.parents):
                return place
        return None


class Changes:
    """What one repository's branch has changed since it left a ref, with uncommitted and new files.

    `cleanup` removes what it checks out of that ref.
    """

    def __init__(
        self, repository: Repository, ref: str, config: Config, reader: SkillReader, cleanup: ExitStack
    ) -> None:
        self._repository = repository
        self._config = config
        self._reader = reader
        self._base = repository.merge_base(ref)
        self._changed = _ChangedPaths(repository.changed_since(self._base))
        self._deleted = {path for path in self._changed.paths if not os.path.lexists(path)}
        self._plugin_edits = PluginEdits(repository, self._base, cleanup)

    def reason_to_run(self, suite: Suite) -> str | None:
        """Why the skill is selected. None only if all that its results depend on is shown to be as it was."""
        settings = self._config.for_skill(suite.skill)
        if self._settings_changed(suite):
            return f"its settings in {SETTINGS_FILE} have changed"
        if suite.errors and self._deleted:
            return "its suite has errors, which a deleted file may have caused"
        try:
            return self._reason_in_files(self._reader.read(suite, settings.with_, settings.context), settings)
        except InputError:
            return "it cannot be read"  # Planning it gives the message.

    def _reason_in_files(self, skill: SkillUnderTest, settings: Settings) -> str | None:
        suite = skill.suite
        dependencies = DependencyReader(suite)
        places = _places_of(skill, settings, dependencies)
        changed = self._changed.first_among(places)
        if changed and not self._is_only_renumbered(suite, settings, places):
            return _has_changed(changed)

        queries = () if settings.no_triggers else suite.queries
        with_descriptions = leaves_a_choice([*suite.cases, *queries], settings)
        edited: set[Path] = set()
        if self._may_touch_the_plugin(skill.layout):
            try:
                edited = self._plugin_edits.of(skill, settings.context, with_descriptions=with_descriptions)
            except InputError:
                return "its plugin, as it was then, cannot be read"
        if changed := self._changed.first_among(edited):
            if skill.reach and changed in skill.layout.sources_among(skill.reach.through_hooks):
                return f"{_has_changed(changed)}, and its plugin's hooks or settings lead to that file"
            return _has_changed(changed)

        reached = set(skill.reach.files if skill.reach else ())
        if skill.reach and with_descriptions:
            reached.update(skill.reach.descriptions)
        files = dependencies.files(suite.cases, suite.queries) | skill.layout.sources_among(reached)
        if unknown := next((path for path in sorted(files) if not self._is_watched(path)), None):
            return f"git does not follow {shown(unknown)}, which it depends on"
        return f"{shown(min(edited))} is not staged as it was" if edited else None

    def _may_touch_the_plugin(self, layout: Layout) -> bool:
        """Whether anything has changed in the plugin that the skill is in, or in what may have made one of a folder."""
        if self._has_changed_a_definition:
            return True
        if layout.plugin is None:
            return False
        return self._changed.first_among({layout.plugin.root, *layout.places()}) is not None

    @cached_property
    def _has_changed_a_definition(self) -> bool:
        return any(path.parent.name == METADATA or path.match(DEFAULT_PLACES["hooks"]) for path in self._changed.paths)

    def lost_guards(self, suite: Suite) -> Iterator[str]:
        """What guarded the skill at the ref and does no longer: its cases, or the settings under its old name."""
        home = suite.skill.path
        places = places_at(self._repository, home, self._base)
        then = next((place for place in places if self._repository.text_at(self._base, place / SKILL_FILE)), home)
        if not suite.cases:
            tests = [then / SUITE_FOLDER, suite.folder, *suite.consulted]
            edited = (path for path in sorted(self._changed.paths) if path.suffix in SUFFIXES and within(path, tests))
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

    def _is_only_renumbered(self, suite: Suite, settings: Settings, places: set[Path]) -> bool:
        """Whether only the suite's own files have changed, and in them only the ids, the order or the layout."""
        if settings.case or settings.evals or settings.queries:  # These select by id, or from files of their own.
            return False
        own = {real(path) for path in (suite.evals_file, *suite.query_files) if path}
        others = _ChangedPaths(self._changed.paths - own)
        return others.first_among(places) is None and is_only_renumbered(suite, self._base)

    def _is_watched(self, path: Path) -> bool:
        return path in self._watched or not self._watched.isdisjoint(path.parents)

    @cached_property
    def _watched(self) -> set[Path]:
        return self._repository.watched()

    def _settings_changed(self, suite: Suite) -> bool:
        """Whether the settings that apply to this skill have changed. Another skill's section makes no difference."""
        return any(_seen_by(suite, then) != _seen_by(suite, now) for then, now in self._settings_files)

    @cached_property
    def _settings_files(self) -> list[tuple[dict[str, Any], dict[str, Any]]]:
        """Each changed file that is, or may have been, the one in force: what it held, and what it holds."""
        candidates = [folder / SETTINGS_FILE for folder in (Path.cwd(), *Path.cwd().parents)]
        in_force = candidates[: candidates.index(self._config.file) + 1] if self._config.file else candidates
        return [
            (_table(self._repository.text_at(self._base, path)), _table(self._repository.text_at(None, path)))
            for path in sorted(_with_links(in_force) & self._changed.paths)
        ]


def _places_of(skill: SkillUnderTest, settings: Settings, dependencies: DependencyReader) -> set[Path]:
    """Every place where any change could reach the skill's results. Its plugin is not one."""
    suite = skill.suite
    commands = [agent.command for agent in agent_configs(settings) if agent.command]
    places = dependencies.paths(suite.cases, suite.queries, commands) | skill.layout.own_places()
    places |= {other.skill.path for other in skill.neighbour_suites}
    return places | {*settings.with_, *suite.private, *(suite.folder / name for name in OUR_FILES)}


def _has_changed(path: Path) -> str:
    return f"{shown(path)} has changed" if os.path.lexists(path) else f"{shown(path)} was removed"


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
