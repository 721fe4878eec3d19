"""What a typed check's operands must satisfy beyond their types, and how to say the check in words."""

import math
import re
from pathlib import PureWindowsPath
from typing import Any

from skill_evals import checks as a
from skill_evals.errors import InputError
from skill_evals.suites import limits
from skill_evals.suites.entries import brief

_REPEAT = re.compile(r"(\)?)\{(\d{1,12})(?:,\d*)?\}")
_PHRASES = {
    "contains": "{subject} contains {value}",
    "not_contains": "{subject} does not contain {value}",
    "contains_any": "{subject} contains one of {values}",
    "contains_all": "{subject} contains all of {values}",
    "contains_none": "{subject} contains none of {values}",
    "regex": "{subject} matches /{pattern}/",
    "not_regex": "{subject} does not match /{pattern}/",
    "file_exists": "A file matching {subject} is written",
    "json_schema": "{subject} is JSON that fits the schema",
    "json_path": "{subject} has {value} at {query}",
    "equals_file": "{subject} equals {reference.name}",
    "language": "{subject} is in the language {value}",
    "script": "`{command}` passes",
    "tool_called": "{tool} is called{matching}",
    "tool_not_called": "{tool} is not called{matching}",
    "tool_order": "Tools are called in the order {tools}",
    "max_tokens": "The run uses at most {limit} tokens",
    "max_cost": "The run costs at most ${limit}",
    "max_seconds": "The run takes at most {limit} seconds",
    "rubric": "The rubric score is at least {pass_mark:g}",
    "facts": "{subject} holds the expected facts",
}


def describe(check: a.Assertion) -> str:
    words: dict[str, Any] = dict(check)
    words["subject"] = words.get("path") or "The answer"
    words["matching"] = f" with input matching /{words['pattern']}/" if words.get("pattern") else ""
    words["limit"] = f"{check.value:,.12g}" if isinstance(check, a.Ceiling) else ""
    words["value"] = brief(words.get("value"), 120)
    words["values"] = ", ".join(brief(value) for value in words.get("values", ()))
    words["tools"] = ", ".join(words.get("tools", ()))
    case = ", in any case" if words.get("ignore_case") else ""
    return _PHRASES[check.type].format_map(words) + case + (f" (turn {check.turn})" if check.turn else "")


def check_operands(check: a.Assertion) -> None:
    """Raises InputError now for what would otherwise fail after the runs were paid for."""
    words = dict(check)
    for name in ("path", "query", "command", "tool"):
        if words.get(name) is not None and not words[name].strip():
            raise InputError(f"`{name}` is empty")
    if (path := words.get("path")) and (PureWindowsPath(path).anchor or ".." in PureWindowsPath(path).parts):
        raise InputError(f"`path` must be inside the run folder, and relative to it, not {brief(path)}")
    if pattern := words.get("pattern"):
        _check_pattern(pattern)
    if isinstance(check, a.JsonSchema):
        _check_schema(check.json_schema)
    if isinstance(check, a.JsonPath):
        _check_query(check.query)
    if isinstance(check, a.Language) and not re.fullmatch(r"[A-Za-z]{2}([-_]\w+)?", check.value):
        raise InputError(f"`value` must be a two-letter language code such as `de`, not {brief(check.value)}")
    if isinstance(check, a.Rubric) and len({section.name for section in check.sections}) < len(check.sections):
        raise InputError("each section of a rubric needs a name of its own")


def _check_pattern(pattern: str) -> None:
    import regex

    if "\b" in pattern:
        raise InputError(r"the pattern holds a backspace character; in JSON, write a word boundary as \\b")
    # Compiling writes counted repeats out, and those of a group multiply those inside it.
    counts = [(bool(group), max(1, int(count))) for group, count in _REPEAT.findall(pattern)]
    inner = max((count for group, count in counts if not group), default=1)
    if inner * math.prod(count for group, count in counts if group) > limits.REGEX_REPEATS:
        raise InputError(f"the counts in {brief(pattern)} multiply to more than {limits.REGEX_REPEATS:,}, the limit")
    try:
        regex.compile(pattern)
    except (regex.error, RecursionError, OverflowError, ValueError, KeyError) as error:
        raise InputError(f"{brief(pattern)} is not a valid regular expression: {error}") from error


def _check_query(query: str) -> None:
    import jsonpath_rfc9535 as jsonpath

    try:
        jsonpath.compile(query if query.startswith("$") else f"${'' if query.startswith(('.', '[')) else '.'}{query}")
    except (jsonpath.JSONPathError, RecursionError) as error:
        raise InputError(f"{brief(query)} is not a valid JSONPath: {str(error).splitlines()[0]}") from error


def _check_schema(schema: dict[str, Any]) -> None:
    from jsonschema import Draft202012Validator, SchemaError, validators

    if not isinstance(schema.get("$schema", ""), str):
        raise InputError("`schema` is not a valid JSON Schema: `$schema` must be text")
    try:
        validators.validator_for(schema, default=Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise InputError(f"`schema` is not a valid JSON Schema: at {error.json_path}, {error.message}") from error
