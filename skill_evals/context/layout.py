"""Which files on disk are staged for a skill in a context."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from skill_evals.context.links import LinkFollower, Links
from skill_evals.context.plugin_files import PluginFiles, is_tests, plugin_files
from skill_evals.context.plugins import MARKETPLACE, Fetch, PluginFolder, PluginPart, find_plugin, marketplace_plugins
from skill_evals.context.references import PLUGIN_VARIABLE, PROJECT, parts_named, text_of
from skill_evals.errors import InputError
from skill_evals.settings import Context, ContextChoice
from skill_evals.store.committed import read_pin
from skill_evals.suites import read_suite
from skill_evals.suites.bundles import is_withheld, skill_files
from skill_evals.suites.finding.ownership import SuiteFinder
from skill_evals.suites.model import Suite
from skill_evals.suites.paths import SKILL_FILE, is_plugin, shown, within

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
    """Those that are staged, without the skill: its own, then the ones that it depends on."""
    notes: list[str] = field(default_factory=list)
    """How the runs differ from what the skill's users have."""

    @property
    def context(self) -> Context:
        return "plugin" if self.plugins else "skill"

    @property
    def place(self) -> str:
        """The skill's folder in its plugin, if that is staged."""
        places = self.plugins[0].plugin.skills.items() if self.plugins else ()
        return next((place for place, folder in places if folder == self.skill), ".")

    @property
    def wants_plugin(self) -> bool:
        """Whether `auto` means `plugin`."""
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
        sources = {*self.own.values(), *self.links.files.values()}
        for copy in self.plugins:
            sources.update(copy.files.values())
        return sources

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
        self._fetch, self._finder = fetch, SuiteFinder()
        self._plugins: dict[tuple[Path, str, tuple[Path, ...]], PluginFiles] = {}

    def of(self, suite: Suite, context: ContextChoice) -> Layout:
        """`auto` keeps to the context of the skill's pin."""
        if context == "auto":
            with suppress(InputError):  # Whatever needs the pin's scores says that it is damaged.
                context = pin.context if (pin := read_pin(suite)) else context
        configs = (needs.mcp_config or {} for needs in (suite.needs, *(case.needs for case in suite.cases)))
        if context == "auto" and any({} in config.get("mcpServers", {}).values() for config in configs):
            context = "plugin"  # An empty server is one of the plugin's own.
        return self.read(suite.skill.path, suite.skill.name, suite.private, context)

    def read(self, skill: Path, name: str, private: Sequence[Path], context: ContextChoice) -> Layout:
        """`private` is the suite's. A skill that is in no plugin is laid out alone, whatever `context` says."""
        if is_plugin(skill):
            whole, notes = PluginFolder(skill), list[str]()
            copies = [self._files(each, tuple(private)) for each in self._with_dependencies(whole, notes)]
            notes += [*whole.flaws(), *(note for copy in copies for note in copy.notes)]
            return Layout(skill, {}, Links(), whole, (), copies, notes)
        try:
            own = skill_files(skill, private)
        except (InputError, OSError) as error:
            raise InputError(f"{shown(skill)}: {error}") from error
        texts = {path: text_of(source) for path, source in own.items()}
        expected = context == "plugin" or any(map(PLUGIN_VARIABLE.search, texts.values()))
        plugin = find_plugin(skill, self._fetch, expected=expected)
        named = parts_named(plugin, skill, texts) if plugin else []
        notes = list(plugin.flaws()) if plugin else []
        copies = []
        # The suite may be anywhere, as `--evals` names it. Most lie in the skill, so its siblings share one copy.
        outside = tuple(path for path in private if not within(path, [skill]))
        if plugin and (context == "plugin" or (context == "auto" and (named or plugin.hooks))):
            plugins = self._with_dependencies(plugin, notes)
            copies = [self._files(each, outside).without(skill, name) for each in plugins]
        withheld = [*private, *(path for copy in copies for path in copy.private)]
        links = self._links(skill, name, texts, withheld, plugin.root if plugin and not copies else None)
        if context == "plugin" and not plugin:
            notes.append(f"{name} is in no plugin, so it is staged alone.")
        if not copies:
            notes += _drop_unstageable(skill, links)
        notes += [*(note for copy in copies for note in copy.notes), *links.notes]
        return Layout(skill, own, links, plugin, named, copies, notes)

    def _files(self, plugin: PluginFolder, suites: tuple[Path, ...]) -> PluginFiles:
        key = plugin.root, plugin.name, suites
        if key not in self._plugins:
            self._plugins[key] = plugin_files(plugin, suites)
        return self._plugins[key]

    def _with_dependencies(self, plugin: PluginFolder, notes: list[str]) -> list[PluginFolder]:
        listed = marketplace_plugins(plugin.marketplace) if plugin.marketplace else ()
        offered, plugins = {str(other.entry.get("name")): other for other in listed}, [plugin]
        for each in plugins:
            for name in each.dependencies():
                if name not in offered:
                    notes.append(f"The plugin {each.name} depends on {name}, which is elsewhere, so runs lack it.")
                elif offered[name] not in plugins:
                    self._fetch([offered[name].root])
                    plugins.append(offered[name])
        return plugins

    def _links(
        self, skill: Path, name: str, texts: dict[str, str], withheld: Sequence[Path], unstaged: Path | None
    ) -> Links:
        @cache
        def answers(folder: Path) -> tuple[Path, ...]:
            return read_suite(folder, finder=self._finder).private if (folder / SKILL_FILE).is_file() else ()

        hidden = {path for path in withheld if not within(skill, [path])}

        def skip(path: Path) -> bool:
            if path in hidden or is_tests(path) or is_withheld(path) or (unstaged and within(path, [unstaged])):
                return True
            return any(path in answers(folder) for folder in path.parents[:2])

        return LinkFollower(skill, name, self._fetch, skip).follow(texts)


def _drop_unstageable(skill: Path, links: Links) -> Iterator[str]:
    """A lone skill lies three folders below the run folder, where an agent would also obey its own settings files."""
    for path in [path for path in links.files if path.startswith(f"{PROJECT}../") or _AGENT_SETTINGS.search(path)]:
        why = "it would configure the agent" if _AGENT_SETTINGS.search(path) else "it would lie outside the run folder"
        yield f"{skill.name} links to {shown(links.files.pop(path))}, which is not staged because {why}."
