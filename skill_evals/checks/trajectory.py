"""Checks on how the agent worked: its tools, and what it spent."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Literal

from pydantic import Field

from skill_evals.checks.base import CannotGrade, Check, NotBlank, Result, Submission
from skill_evals.checks.patterns import Pattern, search
from skill_evals.checks.wording import listed, quoted
from skill_evals_runner.events import Event, SkillLoad, ToolCall

_FAMILIES = (
    {"bash", "shell", "runshellcommand", "commandexecution", "execcommand", "shellcommand", "localshell"},
    {"read", "readfile", "readmanyfiles"},
    {"write", "writefile", "filechange", "applypatch"},
    {"edit", "multiedit", "editfile", "replace", "patch", "filechange", "applypatch"},
    {"grep", "grepsearch", "searchfilecontent"},
    {"ls", "list", "listdirectory"},
    {"websearch", "googlewebsearch"},
    {"task", "agent"},
    {"todowrite", "writetodos", "todolist", "updateplan"},
    {"skill", "activateskill", "loadskill"},
)
"""What the agents call the same tool. Codex has one tool for both writing and editing."""


def same_tool(wanted: str, used: str) -> bool:
    """An MCP tool answers to its name without the server, too."""
    names = {used, used.split("__", 2)[-1]} if used.startswith("mcp__") else {used}
    if any(fnmatchcase(_plain(name), _plain(wanted)) for name in names):
        return True
    return any({_plain(wanted), _plain(used)} <= family for family in _FAMILIES)


def _is_skill_tool(tool: str) -> bool:
    return bool(re.fullmatch(r"((activate|load)[-_]?)?skill", tool.lower()))


def _plain(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def _calls(events: list[Event], tools: Sequence[str], by_input: bool = False) -> list[ToolCall]:
    """A skill load counts as a call of `Skill`, however the agent went about it.

    It is no call of `*` or `Read`: only one arm can make it, so it would decide the lift.
    """
    asked_for = any(map(_is_skill_tool, tools))
    calls = []
    for event in events:
        if isinstance(event, SkillLoad) and asked_for:
            calls.append(ToolCall(name="Skill", input={"skill": event.skill}))
        elif isinstance(event, ToolCall) and (asked_for or by_input or not event.loads_skill):
            calls.append(event)
    return calls


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _inventory(calls: list[ToolCall]) -> str:
    counts = [f"{name} ×{count}" for name, count in Counter(call.name for call in calls).items()]
    return f"The agent called {listed(counts)}." if calls else "The agent reported no tool calls."


class ToolUse(Check):
    """The agent called a tool, or did not call it."""

    type: Literal["tool_called", "tool_not_called"]
    tool: NotBlank
    pattern: Pattern | None = None
    """A regular expression that the call's input must match."""

    judge_can_verify = True

    def describe(self) -> str:
        matching = f" with input matching /{self.pattern}/" if self.pattern else ""
        return f"{self.tool} is {'called' if self.type == 'tool_called' else 'not called'}{matching}"

    def only_tests_loading(self, skill: str) -> bool:
        literal = (self.pattern or "").replace("\\", "")
        if _is_skill_tool(self.tool):
            return not self.pattern or skill in literal
        return literal.strip("^$.*/") in ("SKILL.md", f"{skill}/SKILL.md")

    def grade(self, submission: Submission) -> Result:
        calls = _calls(submission.events(self.turn), [self.tool], by_input=bool(self.pattern))
        for call in calls:
            if same_tool(self.tool, call.name):
                written = json.dumps(call.input, ensure_ascii=False)
                if not self.pattern or search(self.pattern, "\n".join([*_strings(call.input), written])) is not None:
                    return self.type == "tool_called", f"The agent called {call.name} with {quoted(written)}."
        which = f" matches {self.pattern}" if self.pattern else ""
        return self.type == "tool_not_called", f"No call of {self.tool}{which}. {_inventory(calls)}"


class ToolOrder(Check):
    """The agent called tools in a given order."""

    type: Literal["tool_order"] = "tool_order"
    tools: tuple[str, ...] = Field(min_length=2)
    """Called in this order, with any others in between."""

    def describe(self) -> str:
        return f"Tools are called in the order {', '.join(self.tools)}"

    def only_tests_loading(self, skill: str) -> bool:
        return any(map(_is_skill_tool, self.tools))

    def grade(self, submission: Submission) -> Result:
        calls = _calls(submission.events(self.turn), self.tools)
        remaining = iter(calls)
        for position, tool in enumerate(self.tools):
            if not any(same_tool(tool, call.name) for call in remaining):
                after = f" after {self.tools[position - 1]}" if position else ""
                return False, f"No call of {tool}{after}. {_inventory(calls)}"
        return True, f"The agent called {', then '.join(self.tools)}."


class Ceiling(Check):
    """The run took no more than so many tokens, US dollars or seconds."""

    type: Literal["max_tokens", "max_cost", "max_seconds"]
    value: float = Field(ge=0)

    def describe(self) -> str:
        return {
            "max_tokens": "The run uses at most {:,.12g} tokens",
            "max_cost": "The run costs at most ${:,.12g}",
            "max_seconds": "The run takes at most {:,.12g} seconds",
        }[self.type].format(self.value)

    def grade(self, submission: Submission) -> Result:
        tokens, cost, seconds = submission.spent(self.turn)
        what, amount, form = {
            "max_tokens": ("token count", tokens, "{:,.0f} tokens"),
            "max_cost": ("cost", cost, "${:.4f}"),
            "max_seconds": ("duration", seconds, "{:.2f} s"),
        }[self.type]
        scope = "the run" if self.turn is None else f"turn {self.turn}"
        if amount is None:
            raise CannotGrade(f"The {what} of {scope} is unknown.")
        # Costs are sums of floats, and 0.1 + 0.2 must not exceed 0.3.
        passed = round(amount, 9) <= self.value
        return passed, f"{scope.capitalize()} took {form.format(amount)}; the ceiling is {form.format(self.value)}."
