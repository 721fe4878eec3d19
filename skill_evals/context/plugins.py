"""A Claude Code plugin on disk: where it is, and which skills and other parts it has."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal

from skill_evals.errors import InputError
from skill_evals.git import repository_root
from skill_evals.suites import frontmatter
from skill_evals.suites.parsing.documents import read_bytes, read_document, read_object
from skill_evals.suites.parsing.entries import as_list
from skill_evals.suites.paths import MANIFEST, SKILL_FILE, real, safe_name, shown
from skill_evals_runner.staging.skills import option_variable

Fetch = Callable[[Iterable[Path]], None]
"""Called with paths before they are looked at, so that an old version need only be checked out in part."""
PartKind = Literal["skill", "subagent", "command", "program", "server", "file", "variable"]

METADATA = ".claude-plugin"
MARKETPLACE = f"{METADATA}/marketplace.json"
DEFAULT_PLACES = {
    "agents": "agents",
    "commands": "commands",
    "hooks": "hooks/hooks.json",
    "mcpServers": ".mcp.json",
    "lspServers": ".lsp.json",
    "outputStyles": "output-styles",
    "workflows": "workflows",
    "monitors": "monitors",
    "settings": "settings.json",
    "bin": "bin",
}
"""Where Claude Code looks for each kind of part, by its key in the manifest."""
_LEVELS_WITHOUT_A_REPOSITORY = 5


@dataclass(frozen=True)
class PluginPart:
    """Something of a plugin that a skill can name."""

    kind: PartKind
    name: str


@dataclass(frozen=True)
class PluginFolder:
    """One plugin. Several can share a folder, when a marketplace lists different skills for each."""

    root: Path
    entry: dict[str, Any] = field(default_factory=dict)
    """What a marketplace says of it."""
    marketplace: Path | None = None
    """The folder that holds that marketplace."""

    @cached_property
    def manifest(self) -> dict[str, Any]:
        """Its plugin.json, with what the marketplace adds."""
        manifest = read_object(self.root / MANIFEST)
        for key in (*DEFAULT_PLACES, "skills", "dependencies", "userConfig"):
            if key not in self.entry:
                continue
            if key in manifest and key not in ("settings", "userConfig"):
                manifest[key] = [*as_list(manifest[key]), *as_list(self.entry[key])]
            else:
                manifest[key] = self.entry[key]
        return {"name": self.entry.get("name") or safe_name(self.root.name)} | manifest

    @property
    def name(self) -> str:
        return str(self.manifest["name"])

    def require_readable(self) -> None:
        """Raises `InputError` if Claude Code would refuse the manifest."""
        path = self.root / MANIFEST
        if os.path.lexists(path):
            try:
                if not isinstance(read_document(path), dict):
                    raise InputError("it must be an object with a `name`")
            except InputError as error:
                raise InputError(f"{shown(path)}: {error}") from error
        if not re.fullmatch(r"\w[\w.-]{0,99}", self.name):
            raise InputError(f"{shown(path)}: a plugin's `name` may hold only letters, digits, `.`, `_` and `-`")

    @cached_property
    def skills(self) -> dict[str, Path]:
        """Each skill that Claude Code loads, by its folder from the root, with where that folder really is."""
        listed = list(self._listed("skills"))
        shares_root = self.root == self.marketplace and "skills" in self.entry
        if not listed:
            listed = ["skills" if (self.root / "skills").is_dir() else "."]
        elif not shares_root:
            listed.append("skills")
        folders = []
        for place in listed:
            folder = self.root / place
            folders += [folder] if _is_skill(folder) else _children(folder)
        return {folder.relative_to(self.root).as_posix(): real(folder) for folder in folders if _is_skill(folder)}

    def place_of(self, skill: Path) -> str | None:
        """A skill's folder from the root, or None if this plugin does not load it."""
        return self._places_of_skills.get(skill)

    @cached_property
    def _places_of_skills(self) -> dict[Path, str]:
        return {folder: place for place, folder in reversed(self.skills.items())}

    @cached_property
    def hooks(self) -> list[Any]:
        """The definitions of its hooks, as written."""
        definitions = [config.get("hooks", config) for config in self._configs("hooks")]
        return [hooks for hooks in definitions if hooks]

    @cached_property
    def servers(self) -> dict[str, Any]:
        """The definitions of its MCP servers, by name."""
        servers: dict[str, Any] = {}
        for config in self._configs("mcpServers"):
            group = config.get("mcpServers", config)
            if isinstance(group, dict):
                servers |= group
        return servers

    @property
    def options(self) -> dict[str, Any]:
        """What it asks its users to configure, with each default."""
        written = self.manifest.get("userConfig")
        fields = written.items() if isinstance(written, dict) else ()
        return {name: option.get("default") for name, option in fields if isinstance(option, dict)}

    def required_variables(self) -> list[str]:
        """The variables that give a value to each of its options that has no default."""
        return [option_variable(name) for name, default in self.options.items() if default is None]

    @cached_property
    def flaws(self) -> list[str]:
        """A note on each file of hooks or servers that cannot be read, and that Claude Code therefore does without."""
        notes = []
        for place in (*self._config_files("hooks"), *self._config_files("mcpServers")):
            try:
                if place.endswith(".json") and (self.root / place).is_file():
                    read_document(self.root / place)
            except InputError as error:
                notes.append(f"{shown(self.root / place)} cannot be read, so runs lack what it defines: {error}.")
        return notes

    @cached_property
    def parts(self) -> dict[PluginPart, Path]:
        """The parts that have names, with where each is defined."""
        parts = {PluginPart("server", name): self.root for name in self.servers}
        parts |= {PluginPart("program", path.name): path for path in _children(self.root / "bin")}
        parts |= {PluginPart("subagent", declared_name(path, path.stem)): path for path in self._markdown("agents")}
        parts |= {PluginPart("command", path.stem): path for path in self._markdown("commands")}
        for place, folder in self.skills.items():
            names = {(self.root / place).name, declared_name(folder / SKILL_FILE, folder.name)}
            parts |= {PluginPart("skill", name): folder for name in sorted(names)}
        return parts

    def parts_spelt_in(self, text: str) -> list[PluginPart]:
        """The parts that a text could name, since it has every word of their names. A server's may be inside a word."""
        words = _words(text)
        return [part for part, needed in self._words_of_parts if needed <= words]

    @cached_property
    def _words_of_parts(self) -> list[tuple[PluginPart, set[str]]]:
        return [(part, set() if part.kind == "server" else _words(part.name)) for part in self.parts]

    def places(self) -> list[str]:
        """The files and folders, from the root, in which Claude Code looks for anything but skills."""
        places = [METADATA, "hooks", *DEFAULT_PLACES.values()]
        for key in DEFAULT_PLACES:
            places += [place for place in self._listed(key) if place != "."]
        return places

    def dependencies(self) -> list[str]:
        """The names of the plugins that it depends on, without their marketplaces."""
        names = []
        for item in as_list(self.manifest.get("dependencies") or []):
            written = item.get("name") if isinstance(item, dict) else item
            names.append(str(written).partition("@")[0])
        return names

    def _listed(self, key: str) -> Iterator[str]:
        return listed_places(self.manifest, key)

    def _configs(self, key: str) -> list[dict[str, Any]]:
        inline = [item for item in as_list(self.manifest.get(key)) if isinstance(item, dict)]
        return [*(read_object(self.root / place) for place in self._config_files(key)), *inline]

    def _config_files(self, key: str) -> list[str]:
        return list(dict.fromkeys([DEFAULT_PLACES[key], *self._listed(key)]))

    def _markdown(self, key: str) -> Iterator[Path]:
        for place in list(self._listed(key)) or [DEFAULT_PLACES[key]]:
            path = self.root / place
            if path.is_file():
                yield path
            else:
                yield from sorted(path.rglob("*.md"))


def listed_places(manifest: dict[str, Any], key: str) -> Iterator[str]:
    """The paths that a manifest gives under this key, as far as they stay inside the plugin."""
    places = (posixpath.normpath(item) for item in as_list(manifest.get(key)) if isinstance(item, str))
    return (place for place in places if not place.startswith(("..", "/")) and "\0" not in place)


class PluginFinder:
    """Finds the plugins of skills. It reads each marketplace and each plugin once, however many skills ask."""

    def __init__(self, fetch: Fetch) -> None:
        self._fetch = fetch
        self.listed_in = cache(_marketplace_plugins)
        self._by_root = cache(self._listed_by_root)
        self._unlisted = cache(PluginFolder)

    def of(self, skill: Path, *, expected: bool) -> PluginFolder | None:
        """The plugin that loads this skill. One without a manifest counts if it has hooks, or if one is `expected`."""
        above = folders_above(skill)
        self._fetch(folder / METADATA for folder in above)
        for plugin in self._declared_in(above):
            self._fetch([plugin.root])
            if plugin.place_of(skill):
                return plugin
        # Without a marketplace, only a search finds a plugin that holds a link to the skill.
        if expected:
            for plugin in self._with_manifests_below(above[-1]):
                if plugin.place_of(skill):
                    return plugin

        root = skill.parent.parent
        is_laid_out_as_one = skill.parent.name == "skills" and root in above and not root.name.startswith(".")
        if not is_laid_out_as_one or self._listed_at(root, above):
            return None
        hooks = root / DEFAULT_PLACES["hooks"]
        self._fetch([hooks])
        if not (expected or hooks.is_file()):
            return None
        self._fetch([root])
        return self._unlisted(root)

    def _declared_in(self, above: list[Path]) -> Iterator[PluginFolder]:
        """The plugins that these folders declare, in a marketplace or a manifest, the nearest first.

        One that is not among the folders comes last. It may still hold a link to the skill.
        """
        for root in above:
            if listed := self._listed_at(root, above):
                yield from listed
            elif (root / MANIFEST).is_file():
                yield self._unlisted(root)
        for folder in above:
            yield from (plugin for plugin in self.listed_in(folder) if plugin.root not in above)

    def _listed_at(self, root: Path, above: list[Path]) -> list[PluginFolder]:
        return [plugin for folder in above for plugin in self._by_root(folder).get(root, ())]

    def _listed_by_root(self, folder: Path) -> dict[Path, list[PluginFolder]]:
        by_root: dict[Path, list[PluginFolder]] = {}
        for plugin in self.listed_in(folder):
            by_root.setdefault(plugin.root, []).append(plugin)
        return by_root

    def _with_manifests_below(self, top: Path) -> list[PluginFolder]:
        manifests = sorted([*top.glob(f"*/{MANIFEST}"), *top.glob(f"*/*/{MANIFEST}")])
        return [self._unlisted(manifest.parents[1]) for manifest in manifests]


def folders_above(skill: Path) -> list[Path]:
    """The skill's folder, and those above it that belong to the same project."""
    top = repository_root(skill)
    levels = len(skill.parts) - len(top.parts) if top else _LEVELS_WITHOUT_A_REPOSITORY
    return [skill, *skill.parents[:levels]]


def _marketplace_plugins(folder: Path) -> list[PluginFolder]:
    """The plugins that a marketplace in `folder` keeps below itself."""
    marketplace = read_object(folder / MARKETPLACE)
    metadata = marketplace.get("metadata")
    base = str(metadata.get("pluginRoot", "")) if isinstance(metadata, dict) else ""
    plugins = []
    for entry in as_list(marketplace.get("plugins") or []):
        source = entry.get("source") if isinstance(entry, dict) else None
        if not isinstance(source, str) or "\0" in base + source:
            continue
        start = folder if source.startswith(".") else folder / base
        root = real(start / source)
        if root.is_relative_to(folder):
            plugins.append(PluginFolder(root, entry, folder))
    return plugins


def declared_name(path: Path, default: str) -> str:
    """The `name` in a Markdown file's frontmatter."""
    with suppress(InputError):
        return frontmatter_of(read_bytes(path)).text("name") or default
    return default


@lru_cache(maxsize=2048)
def frontmatter_of(content: bytes) -> frontmatter.SkillText:
    """A part's Markdown file, parsed once for all the skills of its plugin. It is empty if it cannot be read."""
    with suppress(InputError):
        return frontmatter.parse(content)
    return frontmatter.SkillText({}, "")


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.casefold()))


def _is_skill(folder: Path) -> bool:
    return os.path.isfile(folder / SKILL_FILE)  # noqa: PTH113 Unlike Path.is_file, it never raises.


def _children(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(folder.iterdir())
    return []
