"""Tool calls under the one set of names and keys that suites are written in, which is Claude Code's.

Checks, the judge and pages all see a call in this form, whichever agent made it.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from skill_evals_runner.calls import actions
from skill_evals_runner.calls.translation import actions_of
from skill_evals_runner.events import Event, ToolCall, ToolResult

_NAMES = {
    "shell": "Bash",
    "read": "Read",
    "write": "Write",
    "edit": "Edit",
    "delete": "Delete",
    "search": "Grep",
    "list": "Glob",
    "web_fetch": "WebFetch",
    "web_search": "WebSearch",
    "skill": "Skill",
    "subagent": "Task",
    "question": "AskUserQuestion",
    "plan": "TodoWrite",
}
_KEYS = {
    "shell": {"command": "command", "description": "description", "folder": "workdir"},
    "read": {"path": "file_path"},
    "write": {"path": "file_path", "content": "content"},
    "edit": {"path": "file_path", "old": "old_string", "new": "new_string"},
    "delete": {"path": "file_path"},
    "search": {"pattern": "pattern", "path": "path", "glob": "glob"},
    "list": {"pattern": "pattern", "path": "path"},
    "web_fetch": {"url": "url", "prompt": "prompt"},
    "web_search": {"query": "query"},
    "skill": {"skill": "skill", "arguments": "args"},
    "subagent": {"description": "description", "prompt": "prompt", "agent": "subagent_type"},
    "mocked_command": {"arguments": "arguments", "stdin": "stdin"},
}
"""By the kind of action, the key of each of its fields."""
_KEPT_WHEN_EMPTY = {"content", "old_string", "new_string"}


def standardised(call: ToolCall) -> list[ToolCall]:
    """One call in the standard form for each action of this one. They all have its id."""
    calls = []
    for action in actions_of(call):
        name = _name_of(action) or call.name
        given = _input_of(action)
        if not any(given.values()) or (name == call.name and _has_standard_keys(call, given)):
            given = call.input
        if isinstance(action, actions.McpCall):
            given = action.arguments
        calls.append(call.model_copy(update={"name": name, "input": given, "actions": (action,)}))
    return calls


def in_standard_form(events: Iterable[Event]) -> Iterator[Event]:
    """The events with each call standardised."""
    for event in events:
        if isinstance(event, ToolCall):
            yield from standardised(event)
        else:
            yield event


def without_hooks(events: Iterable[Event]) -> Iterator[Event]:
    """The events without the calls that the agent did not make, and without their results."""
    is_agents: dict[str, bool] = {}
    for event in events:
        if isinstance(event, ToolCall):
            is_agents[event.id] = event.by == "agent"
        if not isinstance(event, ToolCall | ToolResult) or is_agents.get(event.id, True):
            yield event


def _has_standard_keys(call: ToolCall, standard: dict[str, Any]) -> bool:
    """Whether the call's own input will do. It may have more arguments than the vocabulary knows."""
    key, value = next(iter(standard.items()))
    return isinstance(call.input.get(key), type(value))


def _name_of(action: actions.Action) -> str | None:
    if isinstance(action, actions.McpCall):
        return f"mcp__{action.server}__{action.tool}"
    if isinstance(action, actions.MockedCommand):
        return action.program
    return _NAMES.get(action.kind)


def _input_of(action: actions.Action) -> dict[str, Any]:
    if isinstance(action, actions.AskUser):
        questions = [{"question": text} for text in action.questions if text]
        return {"questions": questions, "options": [{"label": label} for label in action.options]}
    if isinstance(action, actions.UpdatePlan):
        return {"todos": [{"content": step} for step in action.steps if step]}
    given = {key: getattr(action, field) for field, key in _KEYS.get(action.kind, {}).items()}
    return {key: value for key, value in given.items() if value or key in _KEPT_WHEN_EMPTY}
