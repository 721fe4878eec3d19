"""What a skill's text names beyond its own folder: files by their paths, and the parts of its plugin."""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote

from skill_evals.context.plugins import PluginFolder, PluginPart
from skill_evals_runner.confinement.bubblewrap import SCRIPTS

PLUGIN_VARIABLE = re.compile(r"CLAUDE_PLUGIN_(?:ROOT|DATA|OPTION_\w+)|(?<=\$\{)user_config\.\w+")
PROJECT = "../../../"
"""From `.claude/skills/NAME` to the folder in which the agent works."""

_SEGMENTS = r"[\w./%@+~-]{0,400}"
_UPWARD = re.compile(rf"""(?<=[<"'`])(\.\./[\w ./-]{{1,400}})(?=[>"'`])|(?<![\w.])(\.\./{_SEGMENTS})([*{{<$\[])?""")
_LINK = re.compile(rf"(?:\]\(|(?<![\w`])@)({_SEGMENTS})")
_FROM_PROJECT = re.compile(rf"""CLAUDE_PROJECT_DIR\}}?"?/({_SEGMENTS})""")
_BARE_PATH = re.compile(r"(?<![\w./$}-])(?:\./)?([\w-]{1,100}/[\w./-]{0,400}\w)")
_NOUNS = r"(?:skill|sub-?agent|agent|command)"


def paths_named(file: str, text: str, *, in_project: bool) -> Iterator[tuple[str, ...]]:
    """For each path that `file` names, what it may mean, the likeliest first. All are from the skill's folder.

    `in_project` is for a skill in its project's own skills folder, which may name files from the project's top.
    """
    folder = posixpath.dirname(file)
    for quoted, bare, placeholder in _UPWARD.findall(text):
        # In `../../styles/{name}.md`, any file of that folder may be meant.
        written = posixpath.dirname(bare) if placeholder else quoted or bare
        yield _meanings(written, folder, "") + _meanings(written.partition(" ")[0], folder, "")
    starts = [folder, "", PROJECT] if in_project else [folder, ""]
    for written in dict.fromkeys(_LINK.findall(text)):
        if written and not written.startswith(("../", "/")):
            yield _meanings(written, *starts)
    if in_project:
        for written in _FROM_PROJECT.findall(text):
            yield _meanings(written, PROJECT)


def _meanings(written: str, *folders: str) -> tuple[str, ...]:
    path = re.sub(r"(?<=\w)\.+$", "", unquote(written)).replace("\0", "")
    return tuple(posixpath.normpath(posixpath.join(folder, path)) for folder in folders)


def modules_beside(script: Path, text: str) -> Iterator[str]:
    """The files and packages beside a script that it may import."""
    if script.suffix in SCRIPTS:
        words = set(re.findall(r"[\w-]+", text))
        yield from (other.name for other in sorted(script.parent.iterdir()) if other.stem in words)


def parts_named(plugin: PluginFolder, skill: Path, texts: Mapping[str, str]) -> list[PluginPart]:
    """The parts of its plugin that a skill's files name. `texts` are by their paths in the skill."""
    text = "\n".join(texts.values())
    prose = "\n".join(body for file, body in texts.items() if file.lower().endswith(".md"))
    named = [PluginPart("variable", name) for name in PLUGIN_VARIABLE.findall(text)]
    for part in plugin.parts_spelt_in(text):
        if plugin.parts[part] != skill and is_named(part, plugin.name, text if part.kind == "program" else prose):
            named.append(part)
    named += [PluginPart("file", path) for path in _files_named(plugin, skill, texts, prose)]
    return list(dict.fromkeys(named))


def _files_named(plugin: PluginFolder, skill: Path, texts: Mapping[str, str], prose: str) -> Iterator[str]:
    """The plugin's files and folders outside the skill that the skill names, by their paths in the plugin."""
    targets = []
    for file, text in texts.items():
        for meanings in dict.fromkeys(paths_named(file, text, in_project=False)):
            targets += [Path(os.path.normpath(skill / path)) for path in meanings]
    bare = dict.fromkeys(_BARE_PATH.findall(prose))
    targets += [plugin.root / path for path in bare if not os.path.lexists(skill / path)]
    for target in dict.fromkeys(targets):
        elsewhere = not (target.is_relative_to(skill) or skill.is_relative_to(target))
        if elsewhere and target.is_relative_to(plugin.root) and os.path.lexists(target):
            yield target.relative_to(plugin.root).as_posix()


def is_named(part: PluginPart, plugin: str, text: str) -> bool:
    """Whether a text names this part. A name that could be an ordinary word counts only where it is marked as one."""
    if part.name not in text:
        return False
    name = re.escape(part.name)
    if part.kind == "server":
        return bool(re.search(rf"mcp__(\S{{0,100}}_)?{name}__|{name}\W{{1,3}}(MCP|server)", text))
    if part.kind == "program" or re.search(r"[-_]", part.name):
        return bool(re.search(rf"(?<![\w-]){name}(?![\w-])", text))
    before = rf"""{re.escape(plugin)}:|`/?|\*\*|(?<!\S)[/@]|(?:{_NOUNS}|subagent_type)[ :=("']{{1,4}}"""
    return bool(re.search(rf"""(?i)(?:{before}){name}(?![\w./-]?\w)|\b{name}["']? {_NOUNS}\b""", text))
