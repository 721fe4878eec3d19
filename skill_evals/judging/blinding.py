"""Keeps the judge from learning which arm a run belongs to."""

import re
from typing import Any

from skill_evals.checks import JudgedCheck
from skill_evals.judging.blind_commands import FOLDER_OF_SKILL, SKILLS_FOLDER, blinded
from skill_evals.suites.model import Skill
from skill_evals_runner.calls.actions import EditFile, Shell, WriteFile
from skill_evals_runner.events import AgentText, Answer, Event, Gap, ToolCall, ToolResult, UserMessage
from skill_evals_runner.secrets.redaction import map_strings

_HOMES = r"\.(?:claude|agents|codex|gemini|opencode|copilot)"
_LISTED = re.compile(rf"{SKILLS_FOLDER.pattern}|(?<!\w){_HOMES}[/:]?$")
_LISTING_OF_FOLDER = re.compile(
    rf"^\n?(?:\S*/)?{_HOMES}(?:/skills?(?:/.*)?)?:\n(?:total \d+\n|(?:[-dl][-rwx]{{9}}.*|\S+)(?:\n|\Z))*",
    re.MULTILINE,
)
"""What `ls -R` prints of a folder with skills: its name, and then one entry to a line."""
_TALK = re.compile(rf"(?<![a-z_])skills?(?![a-z_])|{SKILLS_FOLDER.pattern}", re.IGNORECASE)
_GUIDANCE = r"(?:guidelines|guidance|guide|instructions|playbook|workflow|checklist)"
_FILE_NAME = re.compile(r"[\w-]+(?:\.\w+)+")
_OPENING_CHARS = 200
_WITHHELD = Gap(of="results", reason="What one command printed is left out.")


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
    return bool(re.search(rf"{SKILLS_FOLDER.pattern}/{re.escape(skill.name)}/", path))


def blind(events: list[Event], skill: Skill) -> list[Event]:
    """One turn without its skill loads, its reads of the skills folder, and the agent's talk of either.

    Its calls are in the standard form. Running one of the skill's scripts is work, which an assertion may ask for. That
    call stays, without the folder.
    """
    opening = skill.body.strip()[:_OPENING_CHARS]
    up_to_skills = rf"""(?<![^\s"'`(])[^\s"'`(]{{0,300}}?{SKILLS_FOLDER.pattern}"""
    staged_path = re.compile(rf"{up_to_skills}/{re.escape(skill.name)}/")
    alternatives = [event.alternative for event in events if isinstance(event, Answer) and event.alternative]
    kept: list[Event] = []
    hides_result: dict[str, bool] = {}
    for event in events:
        match event:
            case ToolCall():
                shown, shows_skill = _blinded_call(event)
                # The calls that one call was standardised into share its id and its result.
                hides_result[event.id] = shows_skill or hides_result.get(event.id, False)
                if shown:
                    kept += [shown, _WITHHELD] if shows_skill else [shown]
            case ToolResult() if not hides_result.pop(event.id, False):
                kept.append(event.model_copy(update={"output": _scrubbed(event.output, opening)}))
            case AgentText() if not (opening and opening in event.text):
                may_be_answer = any(event.text in alternative for alternative in alternatives)
                if text := _without_talk(event.text, skill, may_be_answer=may_be_answer):
                    kept.append(event.model_copy(update={"text": text}))
            case UserMessage() | Gap():
                kept.append(event)
            case Answer():
                kept.append(Answer(text=staged_path.sub("", event.text)))
    return kept


def _without_talk(text: str, skill: Skill, *, may_be_answer: bool) -> str:
    """Nothing of an aside that speaks of a skill. A message that may be the answer is work, so it loses only lines."""
    name = re.escape(skill.name)
    talk = re.compile(rf"{_TALK.pattern}|(?<![\w./])[$/]{name}\b|\b{name}\W{{1,3}}{_GUIDANCE}\b", re.IGNORECASE)
    parts = text.split("\n") if may_be_answer else [text]
    return "\n".join(part for part in parts if not talk.search(part))


def _blinded_call(call: ToolCall) -> tuple[ToolCall | None, bool]:
    """What is shown of a call, if anything, and whether its result may show the skill."""
    [action] = call.actions
    given = {key: value for key, value in call.input.items() if not _is_talk(key, value)}
    shows_skill = call.loads_skill
    if isinstance(action, Shell) and action.command:
        command, reads_skill = blinded(action, loads_skill=call.loads_skill)
        if not command:
            return None, True
        given["command"] = command
        shows_skill = reads_skill
    elif isinstance(action, WriteFile | EditFile) and not SKILLS_FOLDER.search(action.path):
        given = {key: map_strings(value, _without_folder) for key, value in given.items()}
    elif call.loads_skill:
        return None, True
    if SKILLS_FOLDER.search(str(given)):
        return None, True
    return call.model_copy(update={"input": given}), shows_skill


def _without_folder(text: str) -> str:
    """The search comes first because it is much the quicker on a large file."""
    return FOLDER_OF_SKILL.sub("", text) if SKILLS_FOLDER.search(text) else text


def _is_talk(key: str, value: Any) -> bool:
    """Whether an argument that changes nothing in what a call does would give the skill away."""
    if key == "workdir":
        return bool(SKILLS_FOLDER.search(str(value)))
    return key == "description" and bool(_TALK.search(str(value)))


def _scrubbed(output: str, opening: str) -> str:
    """A tool's output without what would give the skill away.

    `ls -a` and `find` show the staged skill without naming it, and `cat` may reach it by a relative path.
    """
    if opening and opening in output:
        return ""
    lines = _LISTING_OF_FOLDER.sub("", output).split("\n")
    return "\n".join(line for line in lines if not _LISTED.search(line))
