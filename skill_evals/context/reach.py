"""What of its plugin can reach a skill's runs.

The whole plugin is staged, but an edit of its README changes no run. This is the one rule by which `--changed-since`,
`status`, pins, `--resume` and `--reuse` tell the two apart.
"""

import json
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from skill_evals.changes.parts import Part
from skill_evals.context.layout import started_servers
from skill_evals.context.plugin_index import PluginIndex
from skill_evals.records import Fingerprint
from skill_evals.settings import Settings
from skill_evals.suites.model import Case, Query, Suite
from skill_evals.suites.paths import SKILL_FILE, SUITE_FOLDER
from skill_evals_runner.data import digest, sealed
from skill_evals_runner.events import Event, SkillLoad, ToolCall
from skill_evals_runner.job import Bundle, File, Surroundings, digest_files

_MOST_LISTED = 12
"""A folder with more files than this is one part of a fingerprint, so that pins stay small."""


def leaves_a_choice(items: Iterable[Case | Query], settings: Settings) -> bool:
    """Whether the agent chooses among the skills in one of these, so that the others' descriptions count."""
    for item in items:
        if isinstance(item, Query) or item.agent_chooses or item.should_trigger is not None:
            return True
        if settings.activation == "auto":
            return True
    return False


@dataclass(frozen=True)
class Reach:
    """One version of a skill in its plugin. A file goes by its plugin's name and its path in that."""

    _skill: Bundle
    _around: Surroundings
    _suite: Suite

    @classmethod
    def of(cls, skill: Bundle, suite: Suite) -> "Reach | None":
        """None for a skill that is staged alone, all of whose files count."""
        around = skill.surroundings
        return cls(skill, around, suite) if around and around.plugins else None

    @cached_property
    def files(self) -> dict[str, File]:
        """The files around the skill that its runs depend on."""
        return self._linked | self._files_among(self._reached)

    @cached_property
    def descriptions(self) -> dict[str, str]:
        """What the agent is shown of the other skills, commands and subagents, by their files."""
        return {path: text for path, text in self._index.descriptions.items() if path in self._staged}

    @property
    def before_loading(self) -> dict[str, object]:
        """All in the plugin that can sway an agent before it has loaded a skill, by file."""
        return self._index.before_loading

    @cached_property
    def own_hash(self) -> str:
        """Of the skill's own files, and of their place in the plugin."""
        own = self._skill.files
        return _storable(digest(self._around.place, digest_files(own)), own)

    def fingerprint(self, *, with_descriptions: bool) -> Fingerprint:
        """The parts that stand in for the hash of the whole version."""
        parts: Fingerprint = {Part.OWN: self.own_hash}
        for place, files in _grouped(self.files).items():
            parts[Part.REACHED.named(self._label(place))] = _storable(_digest(files), files.values())
        if with_descriptions:
            parts[Part.DESCRIPTIONS] = self._hash_of_descriptions
        return parts

    def hash(self, unnamed: Sequence[str], *, with_descriptions: bool) -> str:
        """Of what a run depends on apart from the skill's own files, if it also used these `unnamed` ones."""
        files = self.files | self._files_among(self._index.closure(unnamed))
        executable = sorted(path for path, file in files.items() if file.executable)
        plain = digest(self._home, _digest(files), *executable, self._hash_of_descriptions if with_descriptions else "")
        return _storable(plain, files.values())

    def unnamed_in(self, events: Sequence[Event]) -> tuple[str, ...]:
        """The files of the parts that a run used although nothing names them, and of the paths that it went to."""
        loaded = {event.skill.rpartition(":")[2] for event in events if isinstance(event, SkillLoad)}
        inputs = [event.input for event in events if isinstance(event, ToolCall)]
        calls = json.dumps(inputs, ensure_ascii=False, default=str).replace("\\n", " ").replace("\\\\", "/")
        used: set[str] = set()
        for (_, part), files in self._index.parts.items():
            if part.kind in ("skill", "command") and part.name in loaded:
                used |= files
        for part, files in self._index.parts_named(calls):
            if part.kind in ("subagent", "program"):
                used |= files
        for path in self._staged.keys() - self._reached:
            # An agent that loads no plugin has its files in the folder that holds its skills.
            inside = path.partition("/")[2]
            if f"/{path}" in calls or f"ROOT/{inside}" in calls or ("/" in inside and f"/{inside}" in calls):
                used.add(path)
        return tuple(sorted(self._files_among(used - self._reached)))

    @cached_property
    def through_hooks(self) -> set[str]:
        """The files that count only because what acts on every run names them, or names what names them."""
        return self._reached - self._named - self._index.unasked

    @cached_property
    def _reached(self) -> set[str]:
        return self._named | self._index.closure(self._index.unasked)

    @cached_property
    def _named(self) -> set[str]:
        """The skill's own files, and all that they and its suite lead to."""
        index = self._index
        starts = set(self._own)
        texts = {path: file.content for path, file in self._linked.items()}
        texts[f"{self._home}/{SUITE_FOLDER}.md"] = _text_of(self._suite).encode(errors="replace")
        doubtful: set[str] = set()
        for path, content in texts.items():
            named = index.named_by(path, content)
            starts |= named.files
            doubtful |= named.doubtful
        servers = started_servers(self._suite)
        for (_, part), files in index.parts.items():
            is_started = part.kind == "server" and part.name in servers
            is_under_test = not self._around.skill and part.kind != "server"
            if is_started or is_under_test:
                starts |= files
        return index.closure(starts) | doubtful

    def _files_among(self, paths: set[str]) -> dict[str, File]:
        """Those of these files that are not the skill's own."""
        return {path: self._staged[path] for path in paths if path in self._staged}

    @cached_property
    def _home(self) -> str:
        return posixpath.normpath(f"{self._around.plugins[0].name}/{self._around.place}")

    @cached_property
    def _own(self) -> dict[str, File]:
        return {f"{self._home}/{file.path}": file for file in self._skill.files}

    @cached_property
    def _linked(self) -> dict[str, File]:
        return {posixpath.normpath(f"{self._home}/{file.path}"): file for file in self._around.linked}

    @cached_property
    def _staged(self) -> dict[str, File]:
        return {f"{plugin.name}/{file.path}": file for plugin in self._around.plugins for file in plugin.files}

    @cached_property
    def _index(self) -> PluginIndex:
        """With the skill's own files put back, every skill of a plugin has the same files, and so the same index."""
        contents = frozenset((path, file.content) for path, file in (self._staged | self._own).items())
        plugins = self._around.plugins
        skills = {posixpath.normpath(f"{plugin.name}/{place}") for plugin in plugins for place in plugin.skills}
        return _index_of(tuple(plugin.name for plugin in plugins), frozenset({*skills, self._home}), contents)

    @cached_property
    def _hash_of_descriptions(self) -> str:
        plain = digest(*(f"{path}\n{text}" for path, text in sorted(self.descriptions.items())))
        return _storable(plain, (self._staged[path] for path in self.descriptions))

    def _label(self, place: str) -> str:
        """A place from the root of the skill's own plugin."""
        prefix = f"{self._around.plugins[0].name}/"
        if f"{place}/".startswith(prefix):
            return place.removeprefix(prefix)
        return f"../{place}"


@lru_cache(maxsize=8)
def _index_of(plugins: tuple[str, ...], skills: frozenset[str], contents: frozenset[tuple[str, bytes]]) -> PluginIndex:
    return PluginIndex(plugins, skills, dict(sorted(contents)))


def _text_of(suite: Suite) -> str:
    """All that a suite says which may send a run to a part of the plugin."""
    texts = [*suite.depends_on, *(query.text for query in suite.queries)]
    for case in suite.cases:
        texts += [case.prompt, *case.follow_ups, *case.depends_on]
    for needs in (suite.needs, *(case.needs for case in suite.cases)):
        texts += needs.env.values()
        texts += [json.dumps(server, ensure_ascii=False, default=str) for server in needs.servers.values()]
        if needs.user:
            texts.append(needs.user.model_dump_json())
    return "\n".join(dict.fromkeys(texts))


def _grouped(files: dict[str, File]) -> dict[str, dict[str, File]]:
    """Each file under its own path, or under a folder's. Ignored files are all together, since sealing is slow."""
    by_folder: dict[str, dict[str, File]] = defaultdict(dict)
    ignored = {}
    for path, file in sorted(files.items()):
        if file.ignored:
            ignored[path] = file
        else:
            by_folder["/".join(path.split("/")[:-1][:3])][path] = file
    groups: dict[str, dict[str, File]] = defaultdict(dict)
    for folder, inside in by_folder.items():
        for path, file in inside.items():
            is_listed = len(inside) <= _MOST_LISTED or posixpath.basename(path) == SKILL_FILE
            groups[path if is_listed else folder][path] = file
    if ignored:
        groups[posixpath.commonpath(list(ignored))] |= ignored
    return groups


def _digest(files: dict[str, File]) -> str:
    parts: list[str | bytes] = []
    for path in sorted(files):
        parts += [path, _hash(files[path].content)]
    return digest(*parts)


@lru_cache(maxsize=4096)
def _hash(content: bytes) -> str:
    return digest(content)


def _storable(plain: str, files: Iterable[File]) -> str:
    """A hash that covers these files, sealed if git ignores one of them."""
    return sealed(plain) if any(file.ignored for file in files) else plain
