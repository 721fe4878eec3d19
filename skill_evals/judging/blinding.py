"""Keeps the judge from learning which arm a run belongs to."""

import re
from itertools import pairwise
from typing import Any

from skill_evals.checks import JudgedCheck
from skill_evals.suites.model import Skill
from skill_evals_runner.events import AgentText, Answer, Event, ToolCall, ToolResult, UserMessage
from skill_evals_runner.shell import is_launcher, read_commands, rewritten

_HOMES = r"\.(?:claude|agents|codex|gemini|opencode)"
_SKILLS_FOLDER = re.compile(rf"{_HOMES}[/\\]+skills?\b")
_LISTED = re.compile(rf"{_SKILLS_FOLDER.pattern}|(?<!\w){_HOMES}[/:]?$")
_UP_TO_SKILLS = rf"""[^\s"'`(]{{0,300}}?{_SKILLS_FOLDER.pattern}"""
_FOLDER_OF_SCRIPTS = re.compile(rf"{_UP_TO_SKILLS}/[^/\s]+/(?=scripts/)")
_TALK = re.compile(rf"\bskills?\b|{_SKILLS_FOLDER.pattern}", re.IGNORECASE)
_FILE_NAME = re.compile(r"[\w-]+(?:\.\w+)+")
_OPENING_CHARS = 200


def is_about_skill(assertion: JudgedCheck, skill: Skill) -> bool:
    """Whether the assertion must be judged with the skill in view.

    That includes one that names a file of the skill, such as "reads references/forms.md", which would fail blind.
    """
    if assertion.about_skill:
        return True
    names = set(_FILE_NAME.findall(assertion.text))
    folders = [skill.path / "scripts", skill.path / "references"]
    return any(any(folder.rglob(name)) for name in names for folder in folders)


def is_staged(path: str, skill: Skill) -> bool:
    """Whether the path is inside the copy of the skill that the run was given."""
    return bool(re.search(rf"{_SKILLS_FOLDER.pattern}/{re.escape(skill.name)}/", path))


def blind(events: list[Event], skill: Skill) -> list[Event]:
    """One turn without its skill loads, its reads of the skills folder, and the agent's talk of either.

    Running one of the skill's scripts is work, which an assertion may ask for. That call stays, without the folder.
    """
    opening = skill.body.strip()[:_OPENING_CHARS]
    staged_path = re.compile(rf"""(?<![^\s"'`(]){_UP_TO_SKILLS}/{re.escape(skill.name)}/""")
    kept: list[Event] = []
    hidden: dict[str, bool] = {}
    for event in events:
        match event:
            case ToolCall():
                shown = _without_folder(event.input)
                hidden[event.id] = event.loads_skill or bool(_SKILLS_FOLDER.search(str(shown)))
                if not hidden[event.id]:
                    kept.append(event.model_copy(update={"input": shown}))
            case ToolResult() if not hidden.get(event.id):
                kept.append(event.model_copy(update={"output": _scrubbed(event.output, opening)}))
            case AgentText() if not (_TALK.search(event.text) or (opening and opening in event.text)):
                kept.append(event)
            case UserMessage():
                kept.append(event)
            case Answer():
                kept.append(Answer(text=staged_path.sub("", event.text)))
    return kept


def _without_folder(arguments: dict[str, Any]) -> dict[str, Any]:
    shown = {key: value for key, value in arguments.items() if not (key == "description" and _TALK.search(str(value)))}
    if isinstance(command := shown.get("command"), str):
        shown["command"] = _with_bare_scripts(command)
    return shown


def _with_bare_scripts(text: str) -> str:
    """A shell command in which each script of a skill that is run is named from the skill's own folder."""
    if not _SKILLS_FOLDER.search(text):
        return text
    replacements = []
    for command in read_commands(text, inline_scripts=True):
        # Another program may start the interpreter, as in `timeout 5 python x.py`.
        scripts = [word for before, word in pairwise(command.words) if is_launcher(before)]
        if command.launched:
            scripts.append(command.launched)
        for word in scripts:
            written = text[word.start : word.end]
            path = written.lstrip("\"'")
            if folder := _FOLDER_OF_SCRIPTS.match(path):
                replacements.append((word, written.replace(folder[0], "", 1)))
    return rewritten(text, replacements)


def _scrubbed(output: str, opening: str) -> str:
    """A tool's output without what would give the skill away.

    `ls -a` and `find` show the staged skill without naming it, and `cat` may reach it by a relative path.
    """
    if opening and opening in output:
        return ""
    return "\n".join(line for line in output.split("\n") if not _LISTED.search(line))
