"""How Claude Code lists skills to its model, as measured on version 2.1."""

import re
from collections.abc import Sequence
from typing import Any

from skill_evals_runner.job import Bundle

_LONGEST_ENTRY = 1536
_BUILT_IN_SKILLS = 6500
_ROOM = 30_000
_SMALL_ROOM = 8000
_SMALL_CONTEXT = re.compile(r"haiku|claude-3|-4-([0-5]\b|\d{8})")
_OFFERED_BUILT_INS = (
    "claude-api code-review dataviz fewer-permission-prompts init keybindings-help loop plugin-authoring run "
    "security-review simplify update-config workflow-authoring"
)


class BuiltInSkills:
    """The names for which Claude Code gives its model a skill of its own."""

    def __init__(self, staged: Sequence[Bundle]) -> None:
        ours = {skill.name for skill in staged if skill.model_invocable and not skill.command}
        # Its list of commands is the user's. That lacks a built-in skill which only the model gets.
        self._names = set(_OFFERED_BUILT_INS.split()) - ours
        self._only_for_the_user = {skill.name for skill in staged if not skill.model_invocable}

    def learn(self, message: dict[str, Any]) -> None:
        """Take in the list of commands that a message holds. It tells which of two namesakes has the name."""
        for command in message.get("commands") or ():
            if command.get("builtin"):
                self._names.add(command["name"])
            elif command["name"] not in self._only_for_the_user:
                self._names.discard(command["name"])

    def answers(self, asked: str) -> bool:
        """Whether a built-in skill answers a call of the Skill tool."""
        return asked.strip().removeprefix("/") in self._names


def listing_warnings(model: str | None, skills: Sequence[Bundle]) -> list[str]:
    """The ways in which Claude Code would not show its model these skills' descriptions whole."""
    warnings = []
    size = 0
    for skill in skills:
        fields = frontmatter(skill)
        entry = " - ".join(str(part) for part in (skill.description, fields.get("when_to_use")) if part)
        if not skill.model_invocable:
            warnings.append(
                f"{skill.name} sets disable-model-invocation, so Claude Code does not list it to the model."
            )
        elif fields.get("paths"):
            warnings.append(f"{skill.name} sets paths, so Claude Code lists it only once a matching file is touched.")
        else:
            size += len(f"- {skill.name}: \n") + min(len(entry), _LONGEST_ENTRY)
            if len(entry) > _LONGEST_ENTRY:
                warnings.append(
                    f"Claude Code cuts the description of {skill.name} at {_LONGEST_ENTRY:,} of its {len(entry):,} "
                    "characters (when_to_use included)."
                )
    small = model and _SMALL_CONTEXT.search(model) and not model.endswith("[1m]")
    room = (_SMALL_ROOM if small else _ROOM) - _BUILT_IN_SKILLS
    if size > room:
        warnings.append(
            f"The descriptions take {size:,} characters and Claude Code has room for about {room:,} with this model, "
            "so it lists some skills by name only."
        )
    return warnings


def frontmatter(skill: Bundle) -> dict[str, Any]:
    """The fields of the skill's SKILL.md, with every value as text. Empty if they cannot be read."""
    import yaml

    text = next((file.content for file in skill.files if file.path == "SKILL.md"), b"").decode("utf-8-sig", "replace")
    block = re.match(r"\s*---\s*\n(.*?)\n---", text, re.S)
    try:
        fields = yaml.load(block[1], yaml.BaseLoader) if block else None
    except yaml.YAMLError:
        return {}
    return fields if isinstance(fields, dict) else {}
