"""Keeps the judge from learning which arm a run belongs to."""

import re
from pathlib import Path

from skill_evals.suites.assertions import Judged
from skill_evals.suites.model import Skill
from skill_evals_runner.events import AgentText, Event, SkillLoad, ToolCall, ToolResult

_HOMES = r"\.(?:claude|agents|codex|gemini|opencode)"
_SKILLS_FOLDER = re.compile(rf"{_HOMES}[/\\]+skills?\b")
_LISTED = re.compile(rf"{_SKILLS_FOLDER.pattern}|(?<!\w){_HOMES}[/:]?$")
_TALK = re.compile(rf"\bskills?\b|{_SKILLS_FOLDER.pattern}", re.IGNORECASE)
_FILE_NAME = re.compile(r"[\w-]+(?:\.\w+)+")
_OPENING_CHARS = 200


def is_about_skill(assertion: Judged, skill: Skill) -> bool:
    """One that names a file of the skill, such as "runs scripts/merge.py", would fail if that call were hidden."""
    if assertion.about_skill:
        return True
    names = set(_FILE_NAME.findall(assertion.text))
    return any(_is_resource(skill.path, name) for name in names)


def _is_resource(root: Path, name: str) -> bool:
    return any(next((root / folder).rglob(name), None) for folder in ("scripts", "references"))


def is_staged(path: str, skill: Skill) -> bool:
    return bool(re.search(rf"{_SKILLS_FOLDER.pattern}/{re.escape(skill.name)}/", path))


def blind(events: list[Event], skill: Skill) -> list[Event]:
    """One turn without its skill loads, its uses of the skills folder, and the agent's talk of either."""
    opening = skill.body.strip()[:_OPENING_CHARS]
    kept: list[Event] = []
    hidden: dict[str, bool] = {}
    for event in events:
        match event:
            case ToolCall():
                hidden[event.id] = event.loads_skill or bool(_SKILLS_FOLDER.search(str(event.input)))
                if not hidden[event.id]:
                    kept.append(event)
            case ToolResult():
                if not hidden.get(event.id):
                    kept.append(event.model_copy(update={"output": _scrubbed(event.output, opening)}))
            case AgentText() if _TALK.search(event.text) or (opening and opening in event.text):
                pass
            case SkillLoad():
                pass
            case _:
                kept.append(event)
    return kept


def _scrubbed(output: str, opening: str) -> str:
    """`ls -a` and `find` show the staged skill without naming it, and `cat` may reach it by a relative path."""
    if opening and opening in output:
        return ""
    return "\n".join(line for line in output.split("\n") if not _LISTED.search(line))
