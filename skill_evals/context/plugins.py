"""A Claude Code plugin on disk: where it is, and which skills and other parts it has."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from skill_evals.errors import InputError
from skill_evals.suites import frontmatter
from skill_evals.suites.parsing.documents import read_bytes, read_document, read_object
from skill_evals.suites.parsing.entries import as_list
from skill_evals.suites.paths import MANIFEST, SKILL_FILE, real, repository_root, safe_name, shown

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
            if key in self.entry:
                both = key in manifest and key not in ("settings", "userConfig")
                manifest[key] = [*as_list(manifest[key]), *as_list(self.entry[key])] if both else self.entry[key]
        return {"name": self.entry.get("name") or safe_name(self.root.name)} | manifest

    @property
    def name(self) -> str:
        return str(self.manifest["name"])

    def require_readable(self) -> None:
        if os.path.lexists(path := self.root / MANIFEST):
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
        if not (listed and shares_root):
            listed.append("skills" if listed or (self.root / "skills").is_dir() else ".")
        places = (self.root / place for place in listed)
        folders = (folder for place in places for folder in ([place] if _is_skill(place) else _children(place)))
        return {folder.relative_to(self.root).as_posix(): real(folder) for folder in folders if _is_skill(folder)}

    @cached_property
    def hooks(self) -> list[Any]:
        """The definitions of its hooks, as written."""
        return [hooks for config in self._configs("hooks") if (hooks := config.get("hooks", config))]

    @cached_property
    def servers(self) -> dict[str, Any]:
        """The definitions of its MCP servers, by name."""
        groups = (config.get("mcpServers", config) for config in self._configs("mcpServers"))
        return {name: server for group in groups if isinstance(group, dict) for name, server in group.items()}

    @property
    def options(self) -> dict[str, Any]:
        """What it asks its users to configure, with each default."""
        written = self.manifest.get("userConfig")
        fields = written.items() if isinstance(written, dict) else ()
        return {name: option.get("default") for name, option in fields if isinstance(option, dict)}

    def flaws(self) -> Iterator[str]:
        """The files of its hooks and servers that cannot be read, and that Claude Code therefore does without."""
        for place in (place for key in ("hooks", "mcpServers") for place in (DEFAULT_PLACES[key], *self._listed(key))):
            try:
                if place.endswith(".json") and (self.root / place).is_file():
                    read_document(self.root / place)
            except InputError as error:
                yield f"{shown(self.root / place)} cannot be read, so runs lack what it defines: {error}."

    @cached_property
    def parts(self) -> dict[PluginPart, Path]:
        """Those that have names, with where each is defined."""
        parts = {PluginPart("server", name): self.root for name in self.servers}
        parts |= {PluginPart("program", path.name): path for path in _children(self.root / "bin")}
        parts |= {PluginPart("subagent", declared_name(path, path.stem)): path for path in self._markdown("agents")}
        parts |= {PluginPart("command", path.stem): path for path in self._markdown("commands")}
        for place, folder in self.skills.items():
            names = {(self.root / place).name, declared_name(folder / SKILL_FILE, folder.name)}
            parts |= {PluginPart("skill", name): folder for name in sorted(names)}
        return parts

    def places(self) -> list[str]:
        """The files and folders, from the root, in which Claude Code looks for anything but skills."""
        listed = (place for key in DEFAULT_PLACES for place in self._listed(key) if place != ".")
        return [METADATA, "hooks", *DEFAULT_PLACES.values(), *listed]

    def dependencies(self) -> list[str]:
        written = as_list(self.manifest.get("dependencies") or [])
        return [str(item.get("name") if isinstance(item, dict) else item).partition("@")[0] for item in written]

    def _listed(self, key: str) -> Iterator[str]:
        places = (posixpath.normpath(item) for item in as_list(self.manifest.get(key)) if isinstance(item, str))
        return (place for place in places if not place.startswith(("..", "/")) and "\0" not in place)

    def _configs(self, key: str) -> list[dict[str, Any]]:
        inline = [item for item in as_list(self.manifest.get(key)) if isinstance(item, dict)]
        files = dict.fromkeys([DEFAULT_PLACES[key], *self._listed(key)])
        return [*(read_object(self.root / place) for place in files), *inline]

    def _markdown(self, key: str) -> Iterator[Path]:
        for place in list(self._listed(key)) or [DEFAULT_PLACES[key]]:
            path = self.root / place
            yield from [path] if path.is_file() else sorted(path.rglob("*.md"))


def find_plugin(skill: Path, fetch: Fetch, *, expected: bool) -> PluginFolder | None:
    """The plugin that loads this skill. One without a manifest counts if it has hooks, or if one is `expected`."""
    above = folders_above(skill)
    fetch(folder / METADATA for folder in above)
    listed = [plugin for folder in above for plugin in marketplace_plugins(folder)]
    roots = {plugin.root for plugin in listed}
    candidates = listed + [PluginFolder(root) for root in above if root not in roots and (root / MANIFEST).is_file()]
    # The nearest comes first. A plugin that is not above the skill may still hold a link to it.
    for plugin in sorted(candidates, key=lambda plugin: [*above, plugin.root].index(plugin.root)):
        fetch([plugin.root])
        if skill in plugin.skills.values():
            return plugin
    # Without a marketplace, only a search finds a plugin that holds a link to the skill.
    manifests = (path for depth in ("*", "*/*") for path in above[-1].glob(f"{depth}/{MANIFEST}"))
    for plugin in (PluginFolder(path.parents[1]) for path in sorted(manifests)) if expected else ():
        if skill in plugin.skills.values():
            return plugin
    root = skill.parent.parent
    if skill.parent.name == "skills" and root in above and not root.name.startswith(".") and root not in roots:
        fetch([root / DEFAULT_PLACES["hooks"]])
        if expected or (root / DEFAULT_PLACES["hooks"]).is_file():
            fetch([root])
            return PluginFolder(root)
    return None


def folders_above(skill: Path) -> list[Path]:
    """The skill's folder, and those above it that belong to the same project."""
    top = repository_root(skill)
    levels = len(skill.parts) - len(top.parts) if top else _LEVELS_WITHOUT_A_REPOSITORY
    return [skill, *skill.parents[:levels]]


def marketplace_plugins(folder: Path) -> Iterator[PluginFolder]:
    """The plugins that a marketplace in `folder` keeps below itself."""
    marketplace = read_object(folder / MARKETPLACE)
    metadata = marketplace.get("metadata")
    base = str(metadata.get("pluginRoot", "")) if isinstance(metadata, dict) else ""
    for entry in as_list(marketplace.get("plugins") or []):
        if isinstance(entry, dict) and isinstance(source := entry.get("source"), str) and "\0" not in base + source:
            root = real(folder / ("" if source.startswith(".") else base) / source)
            if root.is_relative_to(folder):
                yield PluginFolder(root, entry, folder)


def declared_name(path: Path, default: str) -> str:
    """The `name` in a Markdown file's frontmatter."""
    with suppress(InputError):
        return frontmatter.parse(read_bytes(path)).text("name") or default
    return default


def _is_skill(folder: Path) -> bool:
    return os.path.isfile(folder / SKILL_FILE)  # noqa: PTH113 Unlike Path.is_file, it never raises.


def _children(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(folder.iterdir())
    return []
