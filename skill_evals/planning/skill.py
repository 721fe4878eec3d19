"""A skill made ready to test: read once, so that editing it while runs are under way changes nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from skill_evals.changes.fingerprints import staged_fingerprint
from skill_evals.context.layout import Layout, LayoutReader
from skill_evals.context.loading import BundleLoader
from skill_evals.context.reach import Reach
from skill_evals.errors import InputError
from skill_evals.git import Repository
from skill_evals.records import Fingerprint, Version
from skill_evals.settings import ContextChoice, Settings
from skill_evals.store.workspace import SkillFolder, Workspace
from skill_evals.suites import find_skills, read_suite
from skill_evals.suites.bundles import working_copy
from skill_evals.suites.model import Skill, Suite
from skill_evals_runner.job import Bundle


@dataclass(frozen=True)
class SkillUnderTest:
    """The files of a skill and of the neighbours that are staged with it."""

    suite: Suite
    bundle: Bundle
    layout: Layout
    """Where on disk the staged files come from."""
    neighbour_suites: Sequence[Suite] = ()
    neighbours: tuple[Bundle, ...] = ()

    @cached_property
    def neighbour_hashes(self) -> dict[str, str]:
        return {neighbour.name: neighbour.hash for neighbour in self.neighbours}

    @cached_property
    def reach(self) -> Reach | None:
        """What of its plugin can reach its runs. None if it is staged alone."""
        return Reach.of(self.bundle, self.suite)

    def fingerprint(self, *, with_descriptions: bool = True) -> Fingerprint:
        """Of all that is staged and, in a plugin, of what can reach a run."""
        staged = staged_fingerprint(self.bundle, self.neighbours)
        if self.reach:
            staged |= self.reach.fingerprint(with_descriptions=with_descriptions)
        return staged

    def private_paths(self) -> list[Path]:
        """Wherever the answers or an unstaged copy of the skill can be read; git's objects hold both."""
        paths = []
        for suite in (self.suite, *self.neighbour_suites):
            paths += [suite.skill.path, *suite.private]
        paths += self.layout.private()
        if repository := Repository.around(self.suite.skill.path):
            paths += repository.other_copies(self.suite.skill.path)
        return paths

    def version(self) -> Version:
        """The hash of what is staged and, in a repository, the commit and whether any of it differs from that."""
        home = self.suite.skill.path
        repository = Repository.around(home)
        commit = repository.commit("HEAD") if repository else None
        if not (repository and commit):
            return Version(hash=self.bundle.hash)
        staged = {home / file.path for file in self.bundle.files} | self.layout.sources()
        places = [home, *(copy.plugin.root for copy in self.layout.plugins), *self.layout.links.files.values()]
        uncommitted = repository.uncommitted(*(place for place in places if place.is_relative_to(repository.root)))
        changed = any(path in staged or not path.exists() for path in uncommitted)
        return Version(hash=self.bundle.hash, commit=commit, uncommitted=changed)


class SkillReader:
    """Reads each skill once, so that all of a command's runs stage the same version. `beside` go with every skill."""

    def __init__(self, beside: Sequence[Suite] = ()) -> None:
        self._beside = beside
        self._bundles: dict[Path, Bundle] = {}
        self._layouts = LayoutReader()
        self._loader = BundleLoader()
        self._tested: dict[tuple[Path, str], tuple[Bundle, Layout]] = {}

    def read(self, suite: Suite, with_paths: Sequence[Path] = (), context: ContextChoice = "auto") -> SkillUnderTest:
        """A suite's skill in that context, with the skills under `with_paths` as further neighbours."""
        key = suite.skill.path, context
        if key not in self._tested:
            layout = self._layouts.of(suite, context)
            self._tested[key] = self._loader.load(layout, suite.skill.name), layout
        own, layout = self._tested[key]
        neighbours = self._neighbours(suite, with_paths)
        given = [other for other in neighbours if other not in self._beside]
        layout = replace(layout, notes=[*layout.notes, *self._without_their_plugins(given, suite, layout)])
        return SkillUnderTest(suite, own, layout, neighbours, tuple(map(self._bundle_of, neighbours)))

    def _neighbours(self, suite: Suite, with_paths: Sequence[Path]) -> list[Suite]:
        """The other skills that are staged with this one, each once."""
        candidates = list(self._beside)
        if with_paths:
            candidates += map(read_suite, find_skills(with_paths))
        by_name = {suite.skill.name: suite}
        for candidate in candidates:
            skill = candidate.skill
            first = by_name.setdefault(skill.name, candidate).skill
            if first.path != skill.path:
                places = f"{first.path} and {skill.path}"
                raise InputError(f"{places} are both named {skill.name}, so an agent cannot have both")
        del by_name[suite.skill.name]
        return list(by_name.values())

    def _bundle_of(self, neighbour: Suite) -> Bundle:
        skill = neighbour.skill
        if skill.path not in self._bundles:
            self._bundles[skill.path] = working_copy(skill.path, private=neighbour.private, name=skill.name)
        return self._bundles[skill.path]

    def _without_their_plugins(self, neighbours: Sequence[Suite], tested: Suite, layout: Layout) -> Iterator[str]:
        """A note on each neighbour that is staged without a plugin that it, or the skill under test, counts on."""
        staged = {copy.plugin.root for copy in layout.plugins}
        for neighbour in neighbours:
            theirs = self._layouts.of(neighbour, "skill")
            plugin = theirs.plugin
            if not plugin or plugin.root in staged:
                continue
            name = neighbour.skill.name
            command = f"{plugin.name}:{name}"
            if theirs.wants_plugin or command in tested.skill.body:
                yield (
                    f"--with stages {name} without its plugin, so neither the name {command} nor that plugin's "
                    f"other parts work. List {plugin.name} in the `dependencies` of this skill's plugin."
                )


def results_folder(skill: Skill, settings: Settings) -> SkillFolder:
    """The skill's folder in its workspace, which may not exist yet."""
    return Workspace.chosen(settings.workspace).folder_of(skill)
