"""Checks on how the agent worked: its tools, and what it spent."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from skill_evals.checks import Ceiling, ToolOrder, ToolUse
from skill_evals.checks.about_skill import is_skill_tool
from skill_evals.judging.patterns import search
from skill_evals.judging.rows import CannotTell, Finding, listed, quoted
from skill_evals.judging.submission import Submission
from skill_evals.records import RunRecord
from skill_evals_runner.events import Event, SkillLoad, ToolCall, Usage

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


def _plain(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def _calls(events: list[Event], tools: Sequence[str], by_input: bool = False) -> list[ToolCall]:
    """A skill load counts as a call of `Skill`, however the agent went about it.

    It is no call of `*` or `Read`: only one arm can make it, so it would decide the lift.
    """
    asked_for = any(map(is_skill_tool, tools))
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


def tool_use(check: ToolUse, submission: Submission) -> Finding:
    calls = _calls(submission.events(check.turn), [check.tool], by_input=bool(check.pattern))
    for call in calls:
        if same_tool(check.tool, call.name):
            written = json.dumps(call.input, ensure_ascii=False)
            if not check.pattern or search(check.pattern, "\n".join([*_strings(call.input), written])) is not None:
                return check.type == "tool_called", f"The agent called {call.name} with {quoted(written)}."
    which = f" matches {check.pattern}" if check.pattern else ""
    return check.type == "tool_not_called", f"No call of {check.tool}{which}. {_inventory(calls)}"


def tool_order(check: ToolOrder, submission: Submission) -> Finding:
    calls = _calls(submission.events(check.turn), check.tools)
    remaining = iter(calls)
    for position, tool in enumerate(check.tools):
        if not any(same_tool(tool, call.name) for call in remaining):
            after = f" after {check.tools[position - 1]}" if position else ""
            return False, f"No call of {tool}{after}. {_inventory(calls)}"
    return True, f"The agent called {', then '.join(check.tools)}."


def ceiling(check: Ceiling, submission: Submission, record: RunRecord) -> Finding:
    tokens, cost, seconds = _spent(submission, record, check.turn)
    what, amount, form = {
        "max_tokens": ("token count", tokens, "{:,.0f} tokens"),
        "max_cost": ("cost", cost, "${:.4f}"),
        "max_seconds": ("duration", seconds, "{:.2f} s"),
    }[check.type]
    scope = "the run" if check.turn is None else f"turn {check.turn}"
    if amount is None:
        raise CannotTell(f"The {what} of {scope} is unknown.")
    # Costs are sums of floats, and 0.1 + 0.2 must not exceed 0.3.
    passed = round(amount, 9) <= check.value
    return passed, f"{scope.capitalize()} took {form.format(amount)}; the ceiling is {form.format(check.value)}."


def _spent(
    submission: Submission, record: RunRecord, turn: int | None
) -> tuple[int | None, float | None, float | None]:
    events = [] if turn is None else submission.events(turn)
    if turn is None or len(submission.turns) == 1:
        return record.tokens.total if record.tokens else None, record.cost_usd, record.seconds
    usage = [event for event in events if isinstance(event, Usage)]
    costs = [item.cost_usd for item in usage if item.cost_usd is not None]
    times = [event.at for event in events if event.at is not None]
    return (
        sum(item.total_tokens for item in usage) or None,
        sum(costs) if usage and len(costs) == len(usage) else None,
        max(times) - min(times) if len(times) > 1 else None,
    )
