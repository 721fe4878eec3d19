"""Which of the files of staged plugins a text names, by a path or as a part.

It works on the files of a bundle and not on disk, so that a version from git or from a snapshot is read in the same
way as today's. It errs towards too many files: one too many costs a run, while one too few lets a break pass.
"""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from skill_evals.context.plugins import DEFAULT_PLACES, PluginPart, frontmatter_of, listed_places
from skill_evals.context.references import is_named
from skill_evals.context.written_paths import WORD, WrittenPath, written_paths
from skill_evals.errors import InputError
from skill_evals.suites import frontmatter
from skill_evals.suites.parsing.documents import decode, parse_document
from skill_evals.suites.parsing.entries import as_list
from skill_evals.suites.paths import LARGEST_TEXT, MANIFEST, SKILL_FILE

_CODE = (
    *(".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".rb", ".pl", ".php", ".lua", ".go", ".rs"),
    *(".sh", ".bash", ".zsh", ".ps1", ".cmd", ".bat"),
)
_IN_EVERY_PROJECT = re.compile(
    r"(?i)(readme|changelog|licen[cs]e|contributing|security|claude|agents|gemini|skill)(\.\w+)?"
    r"|\.git\w*|package\.json|pyproject\.toml|makefile"
)
"""A text that gives one of these names alone speaks of the user's project, and not of the plugin."""
_FOLDERS_OF_EVERY_PROJECT = re.compile(r"docs?|tests?|scripts|src|skills|agents|hooks|\..+")
"""So does a document that gives one of these folders without saying where it is."""
_PACKAGE_FILES = (
    *("package.json", "package-lock.json", "tsconfig.json", "pyproject.toml", "requirements.txt", "uv.lock"),
    *("__init__.py", "go.mod", "Cargo.toml", "Gemfile"),
)
_UNASKED = ("hooks", "lspServers", "outputStyles", "monitors", "settings")
"""The kinds of part that act on a run which never names them."""
_NOT_SHOWN_BEFORE_LOADING = {"allowed-tools", "tools", "model", "effort", "metadata", "license", "version"}


@dataclass
class Named:
    """The files that a text names."""

    files: set[str] = field(default_factory=set)
    doubtful: set[str] = field(default_factory=set)
    """Those of a folder such as `docs/plans/`, which is more likely the user's. They count, but not what they name."""


class PluginIndex:
    """The files of some plugins, each by its plugin's name and its path in that. It reads each text once.

    `skills` are the folders of the skills that the plugins load.
    """

    def __init__(self, plugins: tuple[str, ...], skills: Iterable[str], contents: Mapping[str, bytes]) -> None:
        self._plugins = plugins
        self._skills = sorted(skills)
        self._contents = contents
        self._below: dict[str, list[str]] = defaultdict(list)
        self._modules: dict[str, list[str]] = defaultdict(list)
        for path in contents:
            for folder in _folders_above(path):
                self._below[folder].append(path)
            if path.endswith((*_CODE, ".json")):
                self._modules[posixpath.splitext(path)[0]].append(path)
        self._manifests = {plugin: self._object(f"{plugin}/{MANIFEST}") for plugin in plugins}
        self._named: dict[tuple[str, bytes], Named] = {}

    def closure(self, files: Iterable[str], *, past_documents: bool = True) -> set[str]:
        """These files, those that they name, and so on. Any that is not there is left out.

        A program reads what it names by itself. What a document names is read only if the agent goes on to it.
        """
        reached = {path for path in files if path in self._contents}
        doubtful: set[str] = set()
        pending = list(reached)
        while pending:
            path = pending.pop()
            if path.endswith(".md") and not past_documents:
                continue
            named = self.named_by(path, self._contents[path])
            pending += named.files - reached
            reached |= named.files
            doubtful |= named.doubtful
        return reached | doubtful | self._package_files(reached)

    def _package_files(self, files: Iterable[str]) -> set[str]:
        """The files that say how the scripts among these are run, such as a package.json above one."""
        folders = {folder for path in files if path.endswith(_CODE) for folder in _folders_above(path)}
        return {f"{folder}/{name}" for folder in folders for name in _PACKAGE_FILES} & self._contents.keys()

    @cached_property
    def unasked(self) -> set[str]:
        """What acts on every run: the manifests, the hooks and their like, and the files that define servers."""
        files = set()
        for plugin, manifest in self._manifests.items():
            files.add(f"{plugin}/{MANIFEST}")
            files.update(path for path in self._at(f"{plugin}/hooks") if not path.lower().endswith(".md"))
            for key in (*_UNASKED, "mcpServers"):
                files.update(self._of_kind(plugin, key))
            for key in (*_UNASKED, "userConfig"):
                files |= self._named_by_definition(plugin, manifest.get(key))
        return files

    @cached_property
    def parts(self) -> dict[tuple[str, PluginPart], set[str]]:
        """The files of each part that has a name, by its plugin. A server's are those that its definition names."""
        parts: dict[tuple[str, PluginPart], set[str]] = defaultdict(set)
        for plugin, manifest in self._manifests.items():
            for folder in self._skills:
                path = f"{folder}/{SKILL_FILE}"
                if self._plugin_of(folder) == plugin and path in self._contents:
                    for name in (posixpath.basename(folder), self._declared_name(path)):
                        parts[plugin, PluginPart("skill", name)].add(path)
            for path in self._of_kind(plugin, "agents"):
                parts[plugin, PluginPart("subagent", self._declared_name(path))].add(path)
            for path in (*self._of_kind(plugin, "commands"), *self._of_kind(plugin, "workflows")):
                parts[plugin, PluginPart("command", _stem(path))].add(path)
            for path in self._at(f"{plugin}/bin"):
                parts[plugin, PluginPart("program", posixpath.basename(path))].add(path)
            for config in (*map(self._object, self._of_kind(plugin, "mcpServers")), *_inline(manifest, "mcpServers")):
                servers = config.get("mcpServers", config)
                for name, server in servers.items() if isinstance(servers, dict) else ():
                    parts[plugin, PluginPart("server", name)] |= self._paths_in_definition(plugin, server)
        return dict(parts)

    @cached_property
    def descriptions(self) -> dict[str, str]:
        """What an agent is shown of each skill, command and subagent before it chooses one, by the part's file."""
        shown: dict[str, str] = {}
        for (_, part), files in self.parts.items():
            if part.kind in ("skill", "command", "subagent"):
                shown |= {path: _description(frontmatter_of(self._contents[path])) for path in files}
        return shown

    @cached_property
    def before_loading(self) -> dict[str, object]:
        """The descriptions, what acts unasked, and what that reads, such as a skill that a hook prints."""
        shown: dict[str, object] = dict(self.descriptions)
        for path in self.closure(self.unasked, past_documents=False):
            shown[path] = self._contents[path]
        for plugin, manifest in self._manifests.items():  # Its version and its authors sway nothing.
            shown[f"{plugin}/{MANIFEST}"] = [manifest.get(key) for key in (*_UNASKED, "mcpServers", "userConfig")]
        return shown

    def named_by(self, path: str, content: bytes) -> Named:
        """What this content names, if it lies at this path. That need not be one of the files."""
        if (path, content) not in self._named:
            self._named[path, content] = self._read(path, content)
        return self._named[path, content]

    def parts_named(self, text: str) -> Iterator[tuple[PluginPart, set[str]]]:
        """Each part that a text names, with its files."""
        for (plugin, part), files in self.parts.items():
            if is_named(part, plugin, text):
                yield part, files

    def _read(self, path: str, content: bytes) -> Named:
        named = Named()
        folder, name = posixpath.split(path)
        if name == SKILL_FILE and folder not in self._plugins:
            named.files.update(self._at(folder))
        if b"\0" in content or self._is_a_listing(path):
            return named
        is_code = path.endswith(_CODE) or content.startswith(b"#!")
        if len(content) > LARGEST_TEXT:
            if is_code:  # It is a build, which has its imports in it and its data beside it.
                named.files.update(self._at(folder))
            return named
        if path in self._definitions:
            named.files |= self._named_by_definition(self._plugin_of(path), self._object(path), path)
        if path.endswith(".md"):
            named.files.update(self._preloaded_by(content))
        self._add_named(named, path, content.decode("utf-8", "replace"), is_code)
        return named

    def _preloaded_by(self, content: bytes) -> Iterator[str]:
        """The skills that a subagent's frontmatter lists."""
        listed = frontmatter_of(content).fields.get("skills")
        names = re.findall(r"[\w.-]+", str(listed)) if listed else []
        for plugin in self._plugins:
            for name in names:
                yield from self.parts.get((plugin, PluginPart("skill", name)), ())

    def _is_a_listing(self, path: str) -> bool:
        """Whether a file only lists what a plugin or a package has, so that being in it is no sign of being used."""
        name = posixpath.basename(path)
        is_of_a_package = name in _PACKAGE_FILES and not name.endswith(_CODE)
        return is_of_a_package or name in ("plugin.json", ".gitignore") or path in self._server_files

    @cached_property
    def _server_files(self) -> set[str]:
        return {path for plugin in self._plugins for path in self._of_kind(plugin, "mcpServers")}

    @cached_property
    def _definitions(self) -> set[str]:
        files = (path for plugin in self._plugins for key in _UNASKED for path in self._of_kind(plugin, key))
        return {path for path in files if path.endswith(".json")}

    def _named_by_definition(self, plugin: str, definition: object, path: str | None = None) -> set[str]:
        """What the commands and settings in a piece of JSON name."""
        files = self._paths_in_definition(plugin, definition, path)
        for _, theirs in self.parts_named(json.dumps(definition, ensure_ascii=False, default=str)):
            files |= theirs
        if isinstance(definition, dict):  # The `agent` of the settings leads the whole conversation.
            files |= self.parts.get((plugin, PluginPart("subagent", str(definition.get("agent")))), set())
        return files

    def _paths_in_definition(self, plugin: str, definition: object, path: str | None = None) -> set[str]:
        """A definition that hands the plugin's root to a program may have it run any file that is no document."""
        text = "\n".join(_arguments(definition))
        files = set()
        for written in written_paths(text, is_code=True) | written_paths(text, is_code=False):
            meant = self._meant(written, path or f"{plugin}/definition", is_code=True)
            if written == WrittenPath(".", "root"):
                meant = [file for file in meant if not file.lower().endswith(".md")]
            files.update(meant)
        return files

    def _add_named(self, named: Named, path: str, text: str, is_code: bool) -> None:
        for _, theirs in self.parts_named(text):
            named.files |= theirs
        for name, files in self._odd_names.items():
            if name in text:
                named.files.update(files)
        for written in written_paths(text, is_code=is_code):
            files = self._meant(written, path, is_code)
            if is_code or not files or not self._may_be_the_users(written, path):
                named.files.update(files)
            elif "/" in written.path and not written.path.startswith("."):
                named.doubtful.update(files)

    def _may_be_the_users(self, written: WrittenPath, source: str) -> bool:
        """Whether a document's path leads to one of the plugin's folders only because every project has such a one."""
        first = written.path.partition("/")[0]
        is_placed = written.start == "root" or (written.start == "variable" and not first.startswith("."))
        if is_placed or first == ".." or not _FOLDERS_OF_EVERY_PROJECT.fullmatch(first):
            return False
        return f"{self._plugin_of(source)}/{written.path}" in self._below

    def _meant(self, written: WrittenPath, source: str, is_code: bool) -> list[str]:
        """The files that a path may mean, where the file at `source` has it."""
        if written.start == "root":
            return self._at(f"{self._plugin_of(source)}/{written.path}", or_module=True)
        if not written.path.strip("./"):
            return self._at(posixpath.join(posixpath.dirname(source), written.path))
        if written.path.rpartition("/")[2] not in self._names:
            return []
        root = self._plugin_of(source)
        bases = _folders_above(source)
        if root not in bases:
            bases.append(root)
        is_alone = "/" not in written.path and written.start == "none"
        if is_alone and _IN_EVERY_PROJECT.fullmatch(written.path) and not (is_code and written.is_marked):
            return []

        files: list[str] = []
        for base in bases:
            place = posixpath.normpath(f"{base}/{written.path}")
            if written.is_marked:
                files += self._at(place, or_module=is_code)
            elif place in self._contents:
                files.append(place)
            elif is_code and base == bases[0]:
                files += self._modules.get(place, ())
            if files and not is_code and written.start == "none":
                break  # A reader takes the nearest.
        return files or self._ending_in(written, root)

    def _ending_in(self, written: WrittenPath, root: str) -> list[str]:
        """What a path means that starts elsewhere: above the plugin, or in a folder that the text does not give."""
        steps = written.path.split("/")
        for first in range(1, len(steps) - 1):
            place = "/".join([root, *steps[first:]])
            if place in self._contents or (written.start != "none" and place in self._below):
                return self._at(place)
        if "." not in steps[-1] and written.start == "none":
            return []
        return [path for path in self._shared_files.get(steps[-1], ()) if path.endswith(f"/{written.path}")]

    @cached_property
    def _names(self) -> set[str]:
        """Every word that a path to something can end in. Most words of a text are none of these."""
        return {posixpath.basename(path) for path in (*self._contents, *self._below, *self._modules)}

    @cached_property
    def _shared_files(self) -> dict[str, list[str]]:
        """The files that belong to no skill, by their names."""
        files = defaultdict(list)
        for path in self._contents:
            if not any(f"{folder}/{SKILL_FILE}" in self._contents for folder in _folders_above(path)):
                files[posixpath.basename(path)].append(path)
        return files

    @cached_property
    def _odd_names(self) -> dict[str, list[str]]:
        """The files at or below each name that is more than one word, such as `house style.md`."""
        files = defaultdict(list)
        for path in self._contents:
            for name in path.split("/"):
                if not WORD.fullmatch(name):
                    files[name].append(path)
        return files

    def _at(self, place: str, *, or_module: bool = False) -> list[str]:
        """The file at this place, or those in the folder. A module is named without its suffix."""
        place = posixpath.normpath(place)
        if place in self._contents:
            return [place]
        modules = self._modules.get(place, []) if or_module else []
        return [*self._below.get(place, ()), *modules]

    def _of_kind(self, plugin: str, key: str) -> list[str]:
        """The files in the places that a key of the manifest stands for."""
        places = [DEFAULT_PLACES[key], *listed_places(self._manifests[plugin], key)]
        return [path for place in places for path in self._at(f"{plugin}/{place}")]

    def _plugin_of(self, path: str) -> str:
        """A linked file may lie in none, and then goes with the skill's own."""
        first = path.partition("/")[0]
        return first if first in self._plugins else self._plugins[0]

    def _object(self, path: str) -> dict[str, Any]:
        with suppress(InputError, KeyError):
            document = parse_document(decode(self._contents[path]), False)
            if isinstance(document, dict):
                return document
        return {}

    def _declared_name(self, path: str) -> str:
        default = posixpath.dirname(path) if posixpath.basename(path) == SKILL_FILE else _stem(path)
        return frontmatter_of(self._contents[path]).text("name") or posixpath.basename(default)


def _folders_above(path: str) -> list[str]:
    """The nearest first."""
    steps = path.split("/")
    return ["/".join(steps[:count]) for count in range(len(steps) - 1, 0, -1)]


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _inline(manifest: Mapping[str, Any], key: str) -> list[dict[str, Any]]:
    return [item for item in as_list(manifest.get(key)) if isinstance(item, dict)]


def _arguments(value: object) -> Iterator[str]:
    """Every string in a JSON value apart from its keys, in quotes, as code would have it."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _arguments(item)
    elif isinstance(value, str):
        yield f'"{value}"'


def _description(text: frontmatter.SkillText) -> str:
    """The frontmatter that can sway a choice. Without a description, agents show the start of the body."""
    lines = [f"{key}: {value}" for key, value in text.fields.items() if key not in _NOT_SHOWN_BEFORE_LOADING]
    if not text.text("description"):
        lines.append(text.body.strip().partition("\n\n")[0])
    return "\n".join(sorted(lines))
