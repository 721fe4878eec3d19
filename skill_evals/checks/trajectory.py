"""Checks on how the agent worked: its tools, and what it spent."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from pydantic import Field

from skill_evals.checks.base import (
    Bound,
    CannotGrade,
    Check,
    NotBlank,
    Result,
    Submission,
    bounds_in_words,
    within_bounds,
)
from skill_evals.checks.patterns import Pattern, search
from skill_evals.wording import count, quote
from skill_evals_runner.data import first_few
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


InputMatch = Annotated[Pattern | None, Field(exclude_if=lambda pattern: pattern is None)]


def same_tool(wanted: str, used: str) -> bool:
    """Whether a tool that the agent used is the one that a check names, or matches its glob.

    Agents' names for the same tool are alike, and an MCP tool answers to its name without the server too.
    """
    names = {used, used.split("__", 2)[-1]} if used.startswith("mcp__") else {used}
    if any(fnmatchcase(_plain(name), _plain(wanted)) for name in names):
        return True
    return any({_plain(wanted), _plain(used)} <= family for family in _FAMILIES)


def _is_skill_tool(tool: str) -> bool:
    return bool(re.fullmatch(r"((activate|load)[-_]?)?skill", tool.lower()))


def _plain(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def _calls(events: list[Event], tools: Sequence[str], by_input: bool = False) -> list[ToolCall]:
    """The calls that a check on these tools looks at.

    A skill load counts as a call of `Skill`, however the agent went about it. It is no call of `*` or `Read`: only one
    arm can make it, so it would decide the lift.
    """
    asked_for = any(map(_is_skill_tool, tools))
    calls: list[ToolCall] = []
    for event in events:
        if isinstance(event, SkillLoad) and asked_for:
            # It shares the id of the call that asked for it, so that the two count once.
            asking = calls[-1].id if calls and calls[-1].loads_skill else f"load {len(calls)}"
            calls.append(ToolCall(id=asking, name="Skill", input={"skill": event.skill}))
        elif isinstance(event, ToolCall) and (asked_for or by_input or not event.loads_skill):
            calls.append(event if event.id else event.model_copy(update={"id": f"call {len(calls)}"}))
    return calls


def _fits(call: ToolCall, tool: str, input_match: str | None) -> bool:
    compact = json.dumps(call.input, ensure_ascii=False, separators=(",", ":"))
    return same_tool(tool, call.name) and (not input_match or search(input_match, compact) is not None)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)


def _inventory(calls: list[ToolCall]) -> str:
    counts = [f"{name} ×{times}" for name, times in Counter(call.name for call in calls).items()]
    return f"The agent called {first_few(counts, 10)}." if calls else "The agent reported no tool calls."


def _no_call(tool: str, pattern: str | None, calls: list[ToolCall]) -> str:
    matching = f" matches {pattern}" if pattern else ""
    return f"No call of {tool}{matching}. {_inventory(calls)}"


class ToolUse(Check):
    """The agent called a tool, or did not call it."""

    type: Literal["tool_called", "tool_not_called"]
    tool: NotBlank
    pattern: Pattern | None = None
    """A regular expression that the call's input must match."""
    input_match: InputMatch = None
    """One that its input must match as compact JSON, such as `"skill":"tea"`."""
    min: Bound = None
    """The fewest such calls that pass."""
    max: Bound = None

    judge_can_verify = True

    def describe(self) -> str:
        pattern = self.pattern or self.input_match
        matching = f" with input matching /{pattern}/" if pattern else ""
        times = bounds_in_words(self.min, self.max)
        return f"{self.tool} is {'called' if self.type == 'tool_called' else 'not called'}{times}{matching}"

    def only_tests_loading(self, skill: str) -> bool:
        literal = (self.pattern or self.input_match or "").replace("\\", "")
        if _is_skill_tool(self.tool):
            return not literal or skill in literal
        return literal.strip("^$.*/") in ("SKILL.md", f"{skill}/SKILL.md")

    def grade(self, submission: Submission) -> Result:
        pattern = self.pattern or self.input_match
        calls = _calls(submission.events(self.turn), [self.tool], by_input=bool(pattern))
        found = [call for call in calls if _fits(call, self.tool, self.input_match) and self._matches(call)]
        # A load and the call that asked for it share an id, and count once.
        distinct = len({call.id if call.name == "Skill" else place for place, call in enumerate(found)})
        passed = within_bounds(distinct, self.min, self.max) == (self.type == "tool_called")
        if not found:
            return passed, _no_call(self.tool, pattern, calls)
        is_bounded = self.min is not None or self.max is not None
        times = f" {count(distinct, 'time')}, first" if is_bounded else ""
        return passed, f"The agent called {found[0].name}{times} with {quote(_written(found[0]))}."

    def _matches(self, call: ToolCall) -> bool:
        return not self.pattern or search(self.pattern, "\n".join([*_strings(call.input), _written(call)])) is not None


def _written(call: ToolCall) -> str:
    return json.dumps(call.input, ensure_ascii=False)


class ToolBefore(Check):
    """The agent called two tools, and its first call of one came before its first call of the other."""

    type: Literal["tool_before"] = "tool_before"
    tool: NotBlank
    then: NotBlank
    input_match: InputMatch = None
    """Only the calls of `tool` whose input, as compact JSON, matches this count."""
    then_match: InputMatch = None

    shorthand = False

    def describe(self) -> str:
        return f"{self.tool} is first called before {self.then}"

    def only_tests_loading(self, skill: str) -> bool:
        return _is_skill_tool(self.tool) or _is_skill_tool(self.then)

    def grade(self, submission: Submission) -> Result:
        calls = _calls(submission.events(self.turn), [self.tool, self.then])
        places = []
        for tool, input_match in ((self.tool, self.input_match), (self.then, self.then_match)):
            place = next((place for place, call in enumerate(calls) if _fits(call, tool, input_match)), None)
            if place is None:
                return False, _no_call(tool, input_match, calls)
            places.append(place)
        in_order = places[0] < places[1]
        first = self.tool if in_order else self.then
        return in_order, f"Of {self.tool} and {self.then}, the agent called {first} first."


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


class CeilingCheck(Check):
    """The run took no more than so many tokens, US dollars, seconds or model turns."""

    type: Literal["max_tokens", "max_cost", "max_seconds", "max_turns"]
    value: float = Field(ge=0)

    def describe(self) -> str:
        return {
            "max_tokens": "The run uses at most {:,.12g} tokens",
            "max_cost": "The run costs at most ${:,.12g}",
            "max_seconds": "The run takes at most {:,.12g} seconds",
            "max_turns": "The run takes at most {:,.12g} model turns",
        }[self.type].format(self.value)

    def grade(self, submission: Submission) -> Result:
        tokens, cost, seconds = submission.spent(self.turn)
        steps = {event.step for event in submission.events(self.turn) if event.step} if self.type == "max_turns" else ()
        what, amount, form = {
            "max_turns": ("number of model turns", len(steps) or None, "{:,.0f} model turns"),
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
