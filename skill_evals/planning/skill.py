"""A skill made ready to test: read once, so that editing it while runs are under way changes nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from skill_evals.context.layout import Layout, LayoutReader
from skill_evals.context.loading import BundleLoader
from skill_evals.errors import InputError
from skill_evals.git import Repository
from skill_evals.records import Version
from skill_evals.settings import ContextChoice, Settings
from skill_evals.store.workspace import SkillFolder, Workspace
from skill_evals.suites import bundle, find_skills, read_suite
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

    def private_paths(self) -> list[Path]:
        """Wherever the answers or an unstaged copy of the skill can be read; git's objects hold both."""
        paths = [path for suite in (self.suite, *self.neighbour_suites) for path in (suite.skill.path, *suite.private)]
        paths += self.layout.private()
        repository = Repository.around(self.suite.skill.path)
        return paths + (repository.other_copies(self.suite.skill.path) if repository else [])

    def version(self) -> Version:
        home = self.suite.skill.path
        repository = Repository.around(home)
        commit = repository and repository.commit("HEAD")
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
        self._layouts, self._loader = LayoutReader(), BundleLoader()
        self._tested: dict[tuple[Path, str], tuple[Bundle, Layout]] = {}

    def read(self, suite: Suite, with_paths: Sequence[Path] = (), context: ContextChoice = "auto") -> SkillUnderTest:
        if (key := (suite.skill.path, context)) not in self._tested:
            layout = self._layouts.of(suite, context)
            self._tested[key] = self._loader.load(layout, suite.skill.name), layout
        by_name: dict[str, Suite] = {}
        for staged in (suite, *self._beside, *map(read_suite, find_skills(with_paths) if with_paths else ())):
            skill, first = staged.skill, by_name.setdefault(staged.skill.name, staged).skill
            if first.path != skill.path:
                places = f"{first.path} and {skill.path}"
                raise InputError(f"{places} are both named {skill.name}, so an agent cannot have both")
            if skill.path not in self._bundles and skill.path != suite.skill.path:
                self._bundles[skill.path] = bundle(skill.path, private=staged.private, name=skill.name)
        others = list(by_name.values())[1:]
        own, layout = self._tested[key]
        given = [other for other in others if other not in self._beside]
        layout = replace(layout, notes=[*layout.notes, *self._without_their_plugins(given, suite, layout)])
        return SkillUnderTest(suite, own, layout, others, tuple(self._bundles[other.skill.path] for other in others))

    def _without_their_plugins(self, neighbours: Sequence[Suite], tested: Suite, layout: Layout) -> Iterator[str]:
        staged = {copy.plugin.root for copy in layout.plugins}
        for neighbour in neighbours:
            theirs, name = self._layouts.of(neighbour, "skill"), neighbour.skill.name
            if (plugin := theirs.plugin) and plugin.root not in staged:
                command = f"{plugin.name}:{name}"
                if theirs.wants_plugin or command in tested.skill.body:
                    yield (
                        f"--with stages {name} without its plugin, so neither the name {command} nor that plugin's "
                        f"other parts work. List {plugin.name} in the `dependencies` of this skill's plugin."
                    )


def results_folder(skill: Skill, settings: Settings) -> SkillFolder:
    """The skill's folder in its workspace, which may not exist yet."""
    return Workspace.chosen(settings.workspace).folder_of(skill)
