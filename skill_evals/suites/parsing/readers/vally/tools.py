"""Vally's graders on skills and tool calls, as assertions."""

import re
from collections.abc import Iterator
from typing import Any

from skill_evals.errors import InputError
from skill_evals.suites.parsing.entries import quoted
from skill_evals.suites.parsing.problems import NotEvaluated
from skill_evals.suites.parsing.readers.vally import values
from skill_evals.suites.parsing.readers.vally.patterns import expression, split_flags
from skill_evals.suites.parsing.readers.vally.values import Mapping
from skill_evals.suites.parsing.written.suite import OF_SKILL, REASON
from skill_evals.wording import brief

_TOOLS = {
    "Bash": "bash powershell pwsh shell",
    "Read": "view read read_file",
    "Write": "create create_file write write_file",
    "Edit": "edit edit_file",
    "Grep": "grep rg",
    "Glob": "glob",
    "Task": "task",
    "WebFetch": "web_fetch",
    "WebSearch": "web_search",
}
"""By our name of a tool, Copilot's, and then those that suites list with it for other systems and agents."""
_ARGUMENTS = {"Bash": "command", "Read": "path", "Write": "path", "Edit": "path"}
_ONE_OF = re.compile(r"\^?(?:\((?:\?:)?([\w|]+)\)|([\w|]+))\$?")
_LISTS = {"required": ("tool_called", "is"), "disallowed": ("tool_not_called", "is not")}


def skill_invocation(config: Mapping) -> Iterator[Mapping]:
    if not (config.get("required") or config.get("disallowed")):
        raise InputError("needs `required` or `disallowed`")
    for key, (kind, verb) in _LISTS.items():
        for name in values.texts(config, key):
            yield {
                "text": f"The skill {name} {verb} loaded",
                "type": kind,
                "tool": "Skill",
                "input_match": rf'"skill":"(?:[\w.-]+:)?{re.escape(name)}"',
                "about_skill": True,
                OF_SKILL: name,
            }


def tool_calls(config: Mapping) -> Iterator[Mapping]:
    if not any(config.values()):
        raise InputError("needs `required`, `disallowed`, `sequence` or `parallel`")
    for key, (kind, verb) in _LISTS.items():
        for entry in values.listed(config, key):
            try:
                yield _call(entry, kind, verb)
            except NotEvaluated as reason:
                yield {"text": f"tool-calls, {key}: {brief(entry, 200)}", REASON: str(reason)}
    if sequence := values.listed(config, "sequence"):
        try:
            yield _sequence(sequence)
        except NotEvaluated as reason:
            yield {"text": f"tool-calls, sequence: {brief(sequence, 200)}", REASON: str(reason)}
    if parallel := config.get("parallel"):
        yield {"text": f"tool-calls, parallel: {brief(parallel, 200)}", REASON: "no check tells calls made at once"}


def _as_object(entry: Any) -> Mapping:
    return entry if isinstance(entry, dict) else {"name": entry}


def _tool(entry: Mapping) -> str:
    """Our name of the one tool that an entry's pattern means."""
    flags, body = split_flags(values.text(entry, "name"))
    if one_of := _ONE_OF.fullmatch(body.lower() if "i" in flags else body):
        names = set((one_of[1] or one_of[2]).split("|"))
        for tool, theirs in _TOOLS.items():
            if theirs.split()[0] in names and names.issubset(theirs.split()):
                return tool
    raise NotEvaluated("its `name` does not mean one tool that every agent has")


def _call(written: Any, kind: str, verb: str) -> Mapping:
    entry = _as_object(written)
    tool = _tool(entry)
    argument = _ARGUMENTS.get(tool, "")
    if others := sorted(entry.keys() - {"name", "min_count", argument}):
        raise NotEvaluated(f"no check has a condition like its {quoted(others)}")
    check: Mapping = {"type": kind, "tool": tool, "text": f"{tool} {verb} called"}
    if "min_count" in entry:
        if kind != "tool_called":
            raise InputError("`min_count` is only for `required`")
        check["min"] = values.whole_number(entry, "min_count")
        check["text"] += f" at least {check['min']} times"
    if argument in entry:
        pattern = values.text(entry, argument)
        check["argument_match"] = expression(pattern).inline
        check["text"] += f" with a {argument} that matches /{pattern}/"
    return check


def _sequence(written: list[Any]) -> Mapping:
    entries = list(map(_as_object, written))
    if any(entry.keys() != {"name"} for entry in entries):
        raise NotEvaluated("only the order of tools can be checked, without conditions on their calls")
    tools = list(map(_tool, entries))
    if len(tools) == 1:
        return {"type": "tool_called", "tool": tools[0], "text": f"{tools[0]} is called"}
    return {"type": "tool_order", "tools": tools, "text": f"Tools are called in the order {', '.join(tools)}"}
