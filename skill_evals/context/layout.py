"""Which files on disk are staged for a skill in a context."""

import os
import re
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from skill_evals.context.links import LinkFollower, Links
from skill_evals.context.plugin_files import PluginFiles, PluginScan, is_tests
from skill_evals.context.plugins import MARKETPLACE, Fetch, PluginFinder, PluginFolder, PluginPart
from skill_evals.context.references import PLUGIN_VARIABLE, PROJECT, parts_named
from skill_evals.errors import InputError
from skill_evals.settings import Context, ContextChoice
from skill_evals.store.committed import read_pin
from skill_evals.suites.bundles import is_withheld, skill_files
from skill_evals.suites.finding.ownership import SuiteFinder
from skill_evals.suites.loading import private_paths
from skill_evals.suites.model import Suite
from skill_evals.suites.paths import SKILL_FILE, is_plugin, shown, text_of, within

_AGENT_SETTINGS = re.compile(r"^\.\./\.\./(\.\./\.\w+/)?(settings(\.local)?\.json|config\.toml)$|/opencode\.jsonc?$")


@dataclass(frozen=True)
class Layout:
    """A skill's files and those that go with it, as paths on disk."""

    skill: Path
    own: dict[str, Path]
    """Where each of the skill's files comes from, by its path in the skill."""
    links: Links
    plugin: PluginFolder | None = None
    """The plugin that it lives in, whether or not that is staged."""
    named: Sequence[PluginPart] = ()
    """The parts of that plugin that the skill names."""
    plugins: Sequence[PluginFiles] = ()
    """The plugins that are staged, without the skill: its own, then the ones that it depends on."""
    notes: list[str] = field(default_factory=list)
    """How the runs differ from what the skill's users have."""

    @property
    def context(self) -> Context:
        return "plugin" if self.plugins else "skill"

    @property
    def place(self) -> str:
        """The skill's folder in its plugin, if that is staged."""
        if not self.plugins:
            return "."
        return self.plugins[0].plugin.place_of(self.skill) or "."

    @property
    def wants_plugin(self) -> bool:
        """Whether the skill names a part of its plugin, or that has hooks. `auto` then means `plugin`."""
        return self.plugin is not None and bool(self.named or self.plugin.hooks)

    def files_by_place(self) -> dict[Path, Path]:
        """Every file that is staged: where it really is, by the place at which it was found, which may be a link."""
        files = {self.skill / name: source for name, source in self.own.items()}
        for name, source in self.links.files.items():
            files[Path(os.path.normpath(self.skill / name))] = source
        for copy in self.plugins:
            files |= {copy.plugin.root / name: source for name, source in copy.files.items()}
        return files

    def sources(self) -> set[Path]:
        """Every file that is staged, where it really is."""
        sources = self._loose_sources()
        for copy in self.plugins:
            sources.update(copy.files.values())
        return sources

    def has_source(self, source: Path) -> bool:
        """Whether it is among `sources`. This does not go through the files of a plugin."""
        return source in self._loose_sources() or any(copy.has_source(source) for copy in self.plugins)

    def has_file_named(self, name: str) -> bool:
        is_loose = any(source.name == name for source in self._loose_sources())
        return is_loose or any(copy.has_file_named(name) for copy in self.plugins)

    def _loose_sources(self) -> set[Path]:
        return {*self.own.values(), *self.links.files.values()}

    def sources_among(self, paths: Container[str]) -> set[Path]:
        """As `sources`, with only those of the plugins' files that are among these, each as PLUGIN/PATH."""
        sources = self._loose_sources()
        for copy in self.plugins:
            sources.update(source for path, source in copy.files.items() if f"{copy.plugin.name}/{path}" in paths)
        return sources

    def own_places(self) -> set[Path]:
        """As `places`, without the plugins."""
        folders = [self.skill] if self.own else []
        elsewhere = (source for source in self.sources_among(()) if not within(source, folders))
        return {*folders, *self.links.targets, *elsewhere}

    def places(self) -> set[Path]:
        """The files and folders in which an edit, a new file or a deletion can change what is staged."""
        plugins = [copy.plugin for copy in self.plugins]
        marketplaces = (plugin.marketplace / MARKETPLACE for plugin in plugins if plugin.marketplace)
        folders = [self.skill, *(plugin.root for plugin in plugins)]
        elsewhere = (source for source in self.sources() if not within(source, folders))
        return {*folders, *marketplaces, *self.links.targets, *elsewhere}

    def private(self) -> list[Path]:
        """The other skills' tests and the copies of this one, which were left out of the plugins."""
        return [path for copy in self.plugins for path in copy.private]


class LayoutReader:
    """Lays out skills, and looks through each plugin once."""

    def __init__(self, fetch: Fetch = lambda paths: None) -> None:
        self._fetch = fetch
        self._finder = SuiteFinder()
        self._plugins = PluginFinder(fetch)
        self._scans: dict[tuple[Path, str], PluginScan] = {}

    def of(self, suite: Suite, context: ContextChoice) -> Layout:
        """The layout of a suite's skill."""
        return self.read(suite.skill.path, suite.skill.name, suite.private, context_asked(suite, context))

    def read(self, skill: Path, name: str, private: Sequence[Path], context: ContextChoice) -> Layout:
        """The layout of the skill or the plugin in a folder, without its suite's `private` paths.

        A skill that is in no plugin is laid out alone, whatever `context` says.
        """
        if is_plugin(skill):
            return self._whole_plugin(skill, private)
        try:
            own = skill_files(skill, private)
        except (InputError, OSError) as error:
            raise InputError(f"{shown(skill)}: {error}") from error
        texts = {path: text_of(source) for path, source in own.items()}
        expected = context == "plugin" or any(map(PLUGIN_VARIABLE.search, texts.values()))
        plugin = self._plugins.of(skill, expected=expected)

        layout = Layout(skill, own, Links(), plugin)
        if plugin:
            layout = replace(layout, named=parts_named(plugin, skill, texts), notes=list(plugin.flaws))
            if context == "plugin" or (context == "auto" and layout.wants_plugin):
                layout = self._with_plugins(layout, plugin, name, private)
        elif context == "plugin":
            layout = replace(layout, notes=[f"{name} is in no plugin, so it is staged alone."])
        return self._with_links(layout, name, texts, private)

    def _whole_plugin(self, root: Path, private: Sequence[Path]) -> Layout:
        whole = PluginFolder(root)
        plugins, notes = self._with_dependencies(whole)
        copies = [self._files(plugin, tuple(private)) for plugin in plugins]
        notes += whole.flaws
        for copy in copies:
            notes += copy.notes
        return Layout(root, {}, Links(), whole, (), copies, notes)

    def _with_plugins(self, layout: Layout, plugin: PluginFolder, name: str, private: Sequence[Path]) -> Layout:
        """The layout with the skill's plugin staged, and those that it depends on."""
        plugins, notes = self._with_dependencies(plugin)
        # The suite may be anywhere, as `--evals` names it. Most lie in the skill, so its siblings share one copy.
        outside = tuple(path for path in private if not within(path, [layout.skill]))
        copies = [self._files(each, outside).without(layout.skill, name) for each in plugins]
        for copy in copies:
            notes += copy.notes
        return replace(layout, plugins=copies, notes=[*layout.notes, *notes])

    def _with_links(self, layout: Layout, name: str, texts: dict[str, str], private: Sequence[Path]) -> Layout:
        """The layout with the files that the skill links to, except those of a plugin that is not staged."""
        unstaged = layout.plugin.root if layout.plugin and not layout.plugins else None
        links = self._links(layout, name, texts, private, unstaged)
        notes = list(layout.notes)
        if not layout.plugins:
            notes += _drop_unstageable(layout.skill, links)
        return replace(layout, links=links, notes=[*notes, *links.notes])

    def _files(self, plugin: PluginFolder, suites: tuple[Path, ...]) -> PluginFiles:
        key = plugin.root, plugin.name
        if key not in self._scans:
            self._scans[key] = PluginScan(plugin)
        return self._scans[key].files(suites)

    def _with_dependencies(self, plugin: PluginFolder) -> tuple[list[PluginFolder], list[str]]:
        """The plugin and those of its marketplace that it depends on, and a note on each one that is elsewhere."""
        listed = self._plugins.listed_in(plugin.marketplace) if plugin.marketplace and plugin.dependencies() else []
        offered = {str(other.entry.get("name")): other for other in listed}
        plugins = [plugin]
        notes = []
        for each in plugins:
            for name in each.dependencies():
                if name not in offered:
                    notes.append(f"The plugin {each.name} depends on {name}, which is elsewhere, so runs lack it.")
                elif offered[name] not in plugins:
                    self._fetch([offered[name].root])
                    plugins.append(offered[name])
        return plugins, notes

    def _links(
        self, layout: Layout, name: str, texts: dict[str, str], private: Sequence[Path], unstaged: Path | None
    ) -> Links:
        @cache
        def answers(folder: Path) -> tuple[Path, ...]:
            return private_paths(folder, self._finder) if (folder / SKILL_FILE).is_file() else ()

        def is_hidden(path: Path) -> bool:
            is_private = path in private or any(copy.is_private(path) for copy in layout.plugins)
            return is_private and not within(layout.skill, [path])

        def skip(path: Path) -> bool:
            if is_hidden(path) or is_tests(path) or is_withheld(path) or (unstaged and within(path, [unstaged])):
                return True
            return any(path in answers(folder) for folder in path.parents[:2])

        return LinkFollower(layout.skill, name, self._fetch, skip).follow(texts)


def context_asked(suite: Suite, context: ContextChoice) -> ContextChoice:
    """The context, as far as the suite settles it. `auto` keeps to that of the skill's pin."""
    if context != "auto":
        return context
    with suppress(InputError):  # Whatever needs the pin's scores says that it is damaged.
        if pin := read_pin(suite):
            return pin.context
    return "plugin" if started_servers(suite) else "auto"


def started_servers(suite: Suite) -> set[str]:
    """The names of the suite's empty MCP servers, each of which stands for the plugin's own of that name."""
    every_needs = [suite.needs, *(case.needs for case in suite.cases)]
    return {name for needs in every_needs for name, server in needs.servers.items() if not server}


def _drop_unstageable(skill: Path, links: Links) -> list[str]:
    """Removes the linked files that cannot go with a lone skill, and gives a note on each.

    Such a skill lies three folders below the run folder, where an agent would also obey its own settings files.
    """
    notes = []
    for path in list(links.files):
        if _AGENT_SETTINGS.search(path):
            why = "it would configure the agent"
        elif path.startswith(f"{PROJECT}../"):
            why = "it would lie outside the run folder"
        else:
            continue
        source = links.files.pop(path)
        notes.append(f"{skill.name} links to {shown(source)}, which is not staged because {why}.")
    return notes
