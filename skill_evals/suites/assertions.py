"""Assertions as people write them, into the types of `assertions`."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from skill_evals import checks
from skill_evals.checks import Assertion, Sentence, Unsupported, spellings
from skill_evals.checks.about_skill import is_skill_tool, only_loads_skill, only_says_skill_was_used
from skill_evals.errors import InputError
from skill_evals.suites import aliases, limits
from skill_evals.suites.entries import Entry, ProblemLog, as_list, as_text, brief, nearest, normal, quoted
from skill_evals.suites.operands import check_operands, describe
from skill_evals.suites.prompts import from_run_folder

CLASSES: dict[str, Any] = {
    name: shape
    for shape in get_args(get_args(checks.Assertion)[0])
    for name in get_args(shape.model_fields["type"].annotation)
    if shape is not Unsupported
}
_TYPES = {alias: name for name, names in spellings.TYPES.items() for alias in names}
_PREFIXED = re.compile(r"([a-z]+(?:_[a-z]+)*):(.*)", re.DOTALL)
_BARE_CODE = re.compile(r"[A-Za-z]{0,3}[-.]?\d+(\.\d+)*[a-z]?")
_SEVERAL = {"contains": "contains_all", "not_contains": "contains_none"}
_COMMON = ("type", "text", "turn", "about_skill")
_TEXT_FIELDS = ("path", "pattern", "query", "command", "tool", "reference")


@dataclass(frozen=True)
class Setting:
    """The case in which an assertion is read."""

    skill: str
    turns: int
    find_file: Callable[[str], Path]


def written_assertions(entry: Entry) -> Iterator[Any]:
    """One item per assertion, whichever of its keys an entry lists them under."""
    for value in entry.values("assertions"):
        if isinstance(value, dict) and not any(normal(key) in ("type", *spellings.ASSERTION["text"]) for key in value):
            for key, operand in value.items():
                many = _TYPES.get(normal(key)) in ("contains", "not_contains", "regex", "not_regex", "file_exists")
                yield from ({"type": key, "value": item} for item in (as_list(operand) if many else [operand]))
        else:
            yield from as_list(value)
    if "must_have" in entry.table:
        yield from ({"type": "regex", "pattern": item} for item in entry.items("must_have"))
        yield from ({"type": "not_regex", "pattern": item} for item in entry.items("must_not_have"))
        for item in entry.items("must_not"):
            yield f"The result avoids this: {item}" if isinstance(item, str) else {"type": "must_not", "value": item}


def read_assertion(raw: Any, setting: Setting, log: ProblemLog, turn: int | None = None) -> Assertion | None:
    try:
        assertion = _read(_as_object(raw), setting, log, turn)
    except InputError as error:
        log.error(str(error))
        return None
    if isinstance(assertion, Unsupported):
        log.warn(f"{brief(assertion.text)} is not graded: {assertion.reason}")
    return assertion


def _as_object(raw: Any) -> dict[str, Any]:
    if isinstance(raw, dict):
        if len(raw) == 1 and normal(key := next(iter(raw))) in _TYPES.keys() - {"script"}:
            return {"type": key, "value": raw[key]}
        return raw
    if not isinstance(raw, str) or not raw.strip():
        raise InputError(f"must be a sentence or an object with `type`, not {brief(raw)}")
    if prefixed := _PREFIXED.fullmatch(raw.strip()):
        prefix, operand = prefixed.groups()
        known = prefix in spellings.FOREIGN_PREFIXES or ("_" in prefix and prefix in _TYPES)
        if known or (operand[:1].strip() and ("_" in prefix or prefix in ("contains", "regex"))):
            return {"type": prefix, "value": operand.strip(), "text": raw}
    return {"text": raw}


def _read(raw: dict[str, Any], setting: Setting, log: ProblemLog, turn: int | None) -> Assertion:
    entry = Entry(raw, spellings.ASSERTION, log)
    written_type = normal(entry.text("type") or "")
    kind, text = _TYPES.get(written_type), _sentence(entry)
    given = [role for role in entry.table if role not in _COMMON and entry.values(role)]
    if reason := _why_unsupported(written_type, text, given):
        return Unsupported(text=text or brief(raw, 200), reason=reason)
    entry.report_unknown(every=True)
    turn = turn if entry.get("turn") is None else entry.get("turn")
    if turn is not None and (type(turn) is not int or not 1 <= turn <= setting.turns):
        raise InputError(f"`turn` is {brief(turn)}, but this case has turns 1 to {setting.turns}")
    about = entry.flag("about_skill")
    if kind in (None, "judged"):
        text = _to_be_judged(text, entry) if kind else text
        if not text:
            raise InputError(entry.lacks("sentence", "text", "type") + _colon_hint(raw))
        if given and not kind:
            log.warn(f"{quoted(entry.keys(given[0]))} is ignored without a `type` that uses it; the text is judged")
        about = only_says_skill_was_used(text, setting.skill) if about is None else about
        return Sentence(text=text, turn=turn, about_skill=about)
    assert kind is not None
    fields = _fields(kind, entry, given, setting) | ({"ignore_case": True} if written_type == "icontains" else {})
    typed = _validated(fields | {"text": text or "", "turn": turn})
    check_operands(typed)
    if about is None:
        about = _needs_the_skill(typed, setting.skill)
    return typed.model_copy(update={"text": text or describe(typed), "about_skill": about})


def _needs_the_skill(check: Assertion, skill: str) -> bool:
    if isinstance(check, checks.ToolOrder):
        return any(map(is_skill_tool, check.tools))
    return isinstance(check, checks.ToolUse) and only_loads_skill(check.tool, check.pattern, skill)


def _sentence(entry: Entry) -> str | None:
    texts = [text.strip() for value in entry.values("text") if (text := as_text(value)) and text.strip()]
    if len(texts) > 1 and " " not in texts[0] and " " in texts[1]:
        return f"{texts[0]}: {texts[1]}"  # A label alone would tell the judge nothing.
    return texts[0] if texts else None


def _to_be_judged(text: str | None, entry: Entry) -> str | None:
    """The operand is the sentence, unless it is the expected answer to one."""
    value = entry.get("value")
    if value is None or value is True:
        return text
    operand = as_text(value)
    named_as_answer = normal(entry.keys("value")[0]) in ("expected", "equals")
    if text and " " in text and (named_as_answer or " " not in (operand or "")):
        return f"{text} Expected: {operand or brief(value, limits.FILE_BYTES)}"
    return operand or text


def _colon_hint(raw: dict[str, Any]) -> str:
    return ". In YAML, quote a sentence that holds `: `" if len(raw) == 1 else ""


def _why_unsupported(written_type: str, text: str | None, given: list[str]) -> str | None:
    if written_type in spellings.FOR_A_PERSON:
        return "it is for a person to judge"
    if written_type and written_type not in _TYPES and given:
        close = nearest(written_type, tuple(_TYPES))
        return f"`{written_type}` is not a check that we know" + (f"; did you mean `{close}`?" if close else "")
    if written_type not in _TYPES and text and _BARE_CODE.fullmatch(text):
        return "it is a code, not a sentence that a judge could check"
    return None


def _fields(kind: str, entry: Entry, given: list[str], setting: Setting) -> dict[str, Any]:
    fields = {role: entry.get(role) for role in given}
    if kind == "json_path" and entry.keys("value"):
        fields.setdefault("value", None)
    if isinstance(fields.get("value"), list):
        kind = _SEVERAL.get(kind, kind)
    wanted = {"schema" if name == "json_schema" else name: about for name, about in CLASSES[kind].model_fields.items()}
    if "value" in fields and "value" not in wanted:
        # Others call every operand `value`. It is the one that this type still lacks.
        free = [name for name in wanted if name not in (*_COMMON, *fields) and name != "command"]
        if target := next((name for name in free if wanted[name].is_required() or name == "pattern"), None):
            fields[target] = fields.pop("value")
    if "case_sensitive" in fields:
        del fields["case_sensitive"]
        fields["ignore_case"] = entry.flag("case_sensitive") is False
    for name in sorted(fields.keys() - wanted.keys()):
        entry.log.warn(f"`{name}` means nothing to a `{kind}` check, and is ignored")
    return {name: _operand(kind, name, fields[name], entry.log, setting) for name in fields if name in wanted} | {
        "type": kind
    }


def _operand(kind: str, name: str, value: Any, log: ProblemLog, setting: Setting) -> Any:
    if name == "reference":
        if not isinstance(value, str):
            raise InputError(f"`reference` must be a path, not {brief(value)}")
        return setting.find_file(value)
    if name in ("values", "tools"):
        return [as_text(item) or item for item in as_list(value)]
    if name == "sections":
        return [_part(item, spellings.SECTION, log) for item in as_list(value)]
    if name == "facts":
        return [_part(item, spellings.FACT, log) for item in as_list(value)]
    if name == "path" and isinstance(value, str):
        return from_run_folder(value)
    if name in _TEXT_FIELDS or (name == "value" and kind in _SEVERAL):
        return as_text(value) or value
    return value


def _part(raw: Any, table: aliases.Table, log: ProblemLog) -> Any:
    if not isinstance(raw, dict):
        return {next(iter(table)): raw}
    entry = Entry(raw, table, log)
    entry.report_unknown(every=True)
    return {role: entry.get(role) for role in table if entry.values(role)}


def _validated(fields: dict[str, Any]) -> Assertion:
    try:
        typed: Assertion = CLASSES[fields["type"]].model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(str(part + 1 if isinstance(part, int) else part) for part in first["loc"])
        if first["type"] == "missing":
            raise InputError(f"a `{fields['type']}` check needs `{name}`") from error
        reason = first["msg"].replace("Input should", "should").replace("valid string", "text, in quotes")
        raise InputError(f"`{name}` of a `{fields['type']}` check: {reason} (got {brief(first['input'])})") from error
    return typed


def with_unique_texts(found: list[Assertion], log: ProblemLog) -> tuple[Assertion, ...]:
    """Grades are matched to assertions by their text."""
    unique: dict[str, Assertion] = {}
    for assertion in found:
        if unique.get(assertion.text) == assertion:
            log.warn(f"the assertion {brief(assertion.text)} appears more than once, and counts each time")
        text, copy = assertion.text, 1
        while text in unique:
            copy += 1
            text = f"{assertion.text} ({copy})"
        unique[text] = assertion if copy == 1 else assertion.model_copy(update={"text": text})
    return tuple(unique.values())
