"""The graders of `claude plugin eval`, as assertions."""

import re
from collections.abc import Callable
from typing import Any

from skill_evals.errors import InputError
from skill_evals.suites.parsing.entries import quoted
from skill_evals.suites.parsing.javascript import translated
from skill_evals.suites.parsing.problems import NotEvaluated
from skill_evals.suites.parsing.written.suite import (
    REASON,
)
from skill_evals.wording import brief

Grader = dict[str, Any]
_COMMON = {"type", "name", "weight", "arm"}


def assertions_of(graders: list[Grader]) -> list[dict[str, Any]]:
    """The graders as assertions. Raises `InputError` for one that Claude Code would refuse too."""
    assertions = [_assertion(grader) for grader in graders]
    on_mocks = [assertion for assertion in assertions if assertion.get("target") == "mock_calls"]
    if all(assertion.get("about_skill", True) for assertion in assertions):
        for assertion in on_mocks:  # They are all that can be scored, and our baseline has the mocks too.
            assertion["about_skill"] = False
    return assertions


def _assertion(grader: Grader) -> dict[str, Any]:
    kind = str(grader.get("type"))
    name = str(grader.get("name"))
    if kind not in _KINDS:
        raise InputError(f"grader {name}: `type` must be one of {quoted(_KINDS)}, not {brief(grader.get('type'))}")
    read, keys = _KINDS[kind]
    if unknown := sorted(grader.keys() - _COMMON - set(keys.split())):
        raise InputError(f"grader {name}: a `{kind}` grader has no key {quoted(unknown)}")
    try:
        check = {"text": name} | read(grader)
    except NotEvaluated as reason:
        return {"text": name, REASON: str(reason)}
    except InputError as error:
        raise InputError(f"grader {name}: {error}") from error
    if grader.get("arm") not in (None, "with-only", "both"):
        raise InputError(f"grader {name}: `arm` must be with-only or both, not {brief(grader['arm'])}")
    about_plugin = (kind, grader.get("tool")) == ("tool_used", "Skill") or check.get("target") == "mock_calls"
    about_skill = grader["arm"] == "with-only" if "arm" in grader else about_plugin
    return check | {"about_skill": about_skill, "weight": grader.get("weight", 1)}


def _text(grader: Grader, key: str) -> str:
    value = grader.get(key)
    if isinstance(value, bool) or not isinstance(value, str | int | float) or not str(value).strip():
        raise InputError(f"needs `{key}`, as text")
    return str(value)


def _at_top(path: str) -> str:
    """Their path pattern as ours. Theirs start at the top of the folder, and know no wildcard but `*`."""
    path = re.sub(r"[?\[]", r"[\g<0>]", path.removeprefix("./"))
    return path if "/" in path else f"/{path}"


def _target(written: Any) -> dict[str, Any]:
    match written:
        case None | "last_message":
            return {}
        case "files" | "mock_calls":
            return {"target": written.replace("files", "created_files")}
        case {"source": "file", "path": str(path)}:
            return {"path": _at_top(path), "scope": "folder"}
        case "trace":
            raise NotEvaluated("it reads Claude Code's own stream, which runs do not keep")
    raise InputError(f"{brief(written)} is nothing that a grader can read")


def _regex(grader: Grader) -> dict[str, Any]:
    flags = str(grader.get("flags") or "")
    match = str(grader.get("match", "contains"))
    count = re.fullmatch(r"count:(\d{1,9})", match)
    if not (count or match in ("contains", "not_contains")) or set(flags) - set("dgimsuvy"):
        raise InputError("`match` must be contains, not_contains or count:N, and `flags` must be among dgimsuvy")
    if "v" in flags and re.search(r"\[[^\]]*(\[|--|&&)", _text(grader, "pattern")):
        raise NotEvaluated("it uses the operations on sets of the flag `v`")
    bounds = {"min": int(count[1]), "max": int(count[1])} if count else {}
    return {
        "type": "not_regex" if match == "not_contains" else "regex",
        "pattern": translated(_text(grader, "pattern"), flags),
        "ignore_case": "i" in flags,
        **bounds,
        **_target(grader.get("target")),
    }


def _call(written: Any, tool_key: str, match_key: str) -> dict[str, Any]:
    call = written if isinstance(written, dict) else {"tool": written}
    pattern = {match_key: translated(_text(call, "input_match"))} if call.get("input_match") else {}
    return {tool_key: _text(call, "tool")} | pattern


def _tool_used(grader: Grader) -> dict[str, Any]:
    bounds = {"min": grader.get("min", 1), "max": grader.get("max")}
    return {"type": "tool_called", **_call(grader, "tool", "input_match"), **bounds}


def _tool_order(grader: Grader) -> dict[str, Any]:
    first = _call(grader.get("before"), "tool", "input_match")
    return {"type": "tool_before", **first, **_call(grader.get("after"), "then", "then_match")}


def _file_exists(grader: Grader) -> dict[str, Any]:
    exists = grader.get("exists", True)
    if not isinstance(exists, bool):
        raise InputError(f"`exists` must be true or false, not {brief(exists)}")
    return {
        "type": "file_exists" if exists else "file_absent",
        "path": _at_top(_text(grader, "path")),
        "scope": "created",
    }


def _llm(grader: Grader) -> dict[str, Any]:
    focus = grader.get("focus", "last_message")
    where = {"last_message": "the final answer", "files": "the names of the new files", "mock_calls": "the MCP calls"}
    subject = f"the file {focus.get('path')}" if isinstance(focus, dict) else where.get(str(focus), "the whole run")
    return {"text": f"{_text(grader, 'criteria').strip()}\n(Judge {subject}.)"}


def _baseline(grader: Grader) -> dict[str, Any]:
    raise NotEvaluated("it compares with a recorded trace; --pairwise compares with the other arm instead")


_KINDS: dict[str, tuple[Callable[[Grader], dict[str, Any]], str]] = {
    "regex": (_regex, "pattern flags match target"),
    "tool_used": (_tool_used, "tool input_match min max"),
    "tool_order": (_tool_order, "before after"),
    "file_exists": (_file_exists, "path exists"),
    "llm": (_llm, "criteria focus"),
    "baseline": (_baseline, "baseline_file criteria"),
}
