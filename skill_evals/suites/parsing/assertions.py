"""Reads assertions, as people write them, into checks. All that it knows of a kind comes from the kind's class."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import ValidationError

from skill_evals.checks import REGISTRY, Check, Sentence
from skill_evals.checks.base import FROM_SUITE, SCOPES, Unsupported
from skill_evals.errors import InputError
from skill_evals.suites import limits
from skill_evals.suites.parsing import aliases
from skill_evals.suites.parsing.entries import Entry, ProblemLog, as_list, as_text, brief, nearest, normal, quoted
from skill_evals.suites.parsing.prompts import from_run_folder
from skill_evals_runner.data import Data


def _key_table(*models: type[Data]) -> aliases.Table:
    """Every key of these models with its spellings. A field that is a spelling of `value` is read as `value`."""
    spellings = {key: names for model in models for key, names in getattr(model, "key_spellings", {}).items()}
    table = {key: (key, *names.split()) for key, names in spellings.items()}
    keys = (field.alias or name for model in models for name, field in model.model_fields.items())
    return table | {key: (key,) for key in keys if key not in table and key not in table.get("value", ())}


KINDS = {name: kind for name, kind in REGISTRY.items() if kind.supported}
KEYS = _key_table(Check, *KINDS.values())
_TYPES = {spelling: name for name, kind in KINDS.items() for spelling in (name, *kind.spellings.get(name, "").split())}
_COMMON = ("type", *Check.model_fields)
_FOR_A_PERSON = ("human", "manual", "human_review")
_FOR_A_JUDGE = ("criteria", "rubric", "prompt", "question", "instruction", "instructions", "claim", "judge", "llm")
_JUDGED_TYPE = re.compile(r"(^|_)(llm|judge|semantic|rubric|qualitative)(_|$)|^(model|ai)(_grade[dr])?$")
_FOREIGN_PREFIXES = ("json_command", "exit_status", "trajectory_contains", "activation_evidence_contains")
_PREFIXED = re.compile(r"([a-z]+(?:_[a-z]+)*):(.*)", re.DOTALL)
_BARE_CODE = re.compile(r"[A-Za-z]{0,3}[-.]?\d+(\.\d+)*[a-z]?")


@dataclass(frozen=True)
class CaseContext:
    """The case in which an assertion is read."""

    skill: str
    turns: int
    find_file: Callable[[str], Path]


def written_assertions(entry: Entry) -> Iterator[Any]:
    """One item per assertion, whichever of its keys an entry lists them under."""
    for value in entry.values("assertions"):
        if isinstance(value, dict) and not any(normal(key) in ("type", *KEYS["text"]) for key in value):
            for key, operand in value.items():
                many = normal(key) in _TYPES and KINDS[_TYPES[normal(key)]].one_per_item
                yield from ({"type": key, "value": item} for item in (as_list(operand) if many else [operand]))
        else:
            yield from as_list(value)
    if "must_have" in entry.table:
        yield from ({"type": "regex", "pattern": item} for item in entry.items("must_have"))
        yield from ({"type": "not_regex", "pattern": item} for item in entry.items("must_not_have"))
        for item in entry.items("sentences"):
            if (
                isinstance(item, dict) and any(" " in str(item.get(key, "")) for key in (*KEYS["text"], *_FOR_A_JUDGE))
            ) or (isinstance(item, str) and " " in item.strip()):
                yield item
            else:
                entry.log.warn(f"{quoted(entry.keys('sentences'))} holds {brief(item)}, which is no sentence to judge")
        for item in entry.items("must_not"):
            yield f"The result avoids this: {item}" if isinstance(item, str) else {"type": "must_not", "value": item}


def read_assertion(raw: Any, context: CaseContext, log: ProblemLog, turn: int | None = None) -> Check | None:
    try:
        assertion = _read(_as_object(raw), context, log, turn)
    except InputError as error:
        log.error(str(error))
        return None
    if isinstance(assertion, Unsupported):
        log.warn(f"{brief(assertion.text)} is not graded: {assertion.reason}")
    return assertion


def _as_object(raw: Any) -> dict[str, Any]:
    if isinstance(raw, dict):
        key = next(iter(raw), "")
        is_shorthand = len(raw) == 1 and normal(key) in _TYPES and KINDS[_TYPES[normal(key)]].shorthand
        return {"type": key, "value": raw[key]} if is_shorthand else raw
    if not isinstance(raw, str) or not raw.strip():
        raise InputError(f"must be a sentence or an object with `type`, not {brief(raw)}")
    if prefixed := _PREFIXED.fullmatch(raw.strip()):
        prefix, operand = prefixed.groups()
        known = prefix in _FOREIGN_PREFIXES or ("_" in prefix and prefix in _TYPES)
        if known or (operand[:1].strip() and ("_" in prefix or prefix in ("contains", "regex"))):
            return {"type": prefix, "value": operand.strip(), "text": raw}
    return {"text": raw}


def _read(raw: dict[str, Any], context: CaseContext, log: ProblemLog, turn: int | None) -> Check:
    if reason := raw.get(aliases.REASON):
        return Unsupported(text=str(raw.get("text")), reason=str(reason))
    raw = _with_its_sentence(raw)
    for name, values in (("scope", SCOPES), ("target", ("created_files", "mock_calls"))):
        if raw.get(name) not in (*values, None):  # Other tools have keys of these names too.
            log.warn(f"`{name}` is {brief(raw[name])}, not one of {quoted(values)}, so it is ignored")
            raw = {key: value for key, value in raw.items() if key != name}
    entry = Entry(raw, KEYS, log)
    written_type = normal(entry.text("type") or "")
    kind, text = _TYPES.get(written_type), _sentence(entry)
    given = [role for role in entry.table if role not in _COMMON and entry.values(role)]
    if reason := _why_unsupported(written_type, text, given):
        return Unsupported(text=text or brief(raw, 200), reason=reason)
    entry.report_unknown(every=True)
    turn = turn if entry.get("turn") is None else entry.get("turn")
    if turn is not None and (type(turn) is not int or not 1 <= turn <= context.turns):
        raise InputError(f"`turn` is {brief(turn)}, but this case has turns 1 to {context.turns}")
    about_skill = entry.flag("about_skill")
    if kind is None or kind == "judged":
        text = _to_be_judged(text, entry) if kind else text
        if not text:
            hint = ". In YAML, quote a sentence that holds `: `" if len(raw) == 1 else ""
            raise InputError(entry.lacks("sentence", "text", "type") + hint)
        if given and not kind:
            log.warn(f"{quoted(entry.keys(given[0]))} is ignored without a `type` that uses it; the text is judged")
        check: Check = Sentence(text=text, turn=turn)
    else:
        fields = KINDS[kind].adapt(written_type, _written_fields(entry, given) | {"type": kind})
        check = _validated(fields["type"], _operands(fields, entry, context) | {"text": "", "turn": turn})
    if about_skill is None:
        about_skill = check.only_tests_loading(context.skill)
    return check.model_copy(
        update={"text": text or check.default_text, "about_skill": about_skill, "weight": _weight(entry)}
    )


def _with_its_sentence(raw: dict[str, Any]) -> dict[str, Any]:
    """A sentence that is plainly meant for a judge is judged, whichever key holds it."""
    kind = normal(str(raw.get("type") or raw.get("kind") or ""))
    if kind in _TYPES and not _JUDGED_TYPE.search(kind):
        return raw
    keys = [*_FOR_A_JUDGE, *(["value"] if _JUDGED_TYPE.search(kind) and _TYPES.get(kind) != "judged" else [])]
    key = next((key for key in keys if isinstance(raw.get(key), str) and " " in raw[key].strip()), None)
    if key is None or (" " in str(raw.get("text", "")).strip() and kind not in _TYPES):
        return raw
    labels = (*KEYS["text"], *KEYS["type"], key)
    return {name: value for name, value in raw.items() if normal(name) not in labels} | {"text": raw[key]}


def _weight(entry: Entry) -> float:
    written = entry.get("weight")
    with suppress(TypeError, ValueError):
        if written is None or 0 < float(written) <= limits.WEIGHT:
            return float(written or 1)
    entry.log.warn(f"`weight` must be a number above 0, so {brief(written)} is ignored")
    return 1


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


def _why_unsupported(written_type: str, text: str | None, given: list[str]) -> str | None:
    if written_type in _FOR_A_PERSON:
        return "it is for a person to judge"
    if written_type and written_type not in _TYPES and given:
        close = nearest(written_type, tuple(_TYPES))
        return f"`{written_type}` is not a check that we know" + (f"; did you mean `{close}`?" if close else "")
    if written_type not in _TYPES and text and _BARE_CODE.fullmatch(text):
        return "it is a code, not a sentence that a judge could check"
    return None


def _written_fields(entry: Entry, given: list[str]) -> dict[str, Any]:
    fields = {key: entry.get(key) for key in given}
    if fields.pop("case_sensitive", None) is not None:
        fields["ignore_case"] = entry.flag("case_sensitive") is False
    return fields


def _operands(fields: dict[str, Any], entry: Entry, context: CaseContext) -> dict[str, Any]:
    kind = KINDS[fields["type"]]
    wanted = {field.alias or name: field for name, field in kind.model_fields.items()}
    if "value" in wanted and wanted["value"].annotation is Any and entry.keys("value"):
        fields.setdefault("value", None)
    if "value" in fields and "value" not in wanted and kind.shorthand:
        # Others call every operand `value`. It is the one that this type still lacks.
        free = [key for key in wanted if key not in (*_COMMON, *fields)]
        if target := next((key for key in free if wanted[key].is_required() or key in KEYS["value"]), None):
            fields[target] = fields.pop("value")
    if "path" not in fields and "scope" in wanted and fields.pop("scope", None):
        entry.log.warn("`scope` means nothing without a `path`, and is ignored")
    for key in sorted(fields.keys() - wanted.keys()):
        entry.log.warn(f"`{key}` means nothing to a `{fields['type']}` check, and is ignored")
    return {
        key: _operand(key, wanted[key].annotation, fields[key], entry.log, context) for key in fields if key in wanted
    }


def _operand(key: str, annotation: Any, value: Any, log: ProblemLog, context: CaseContext) -> Any:
    """A written value, in the shape of the field that it is for."""
    if get_origin(annotation) is tuple:
        return [_operand(key, get_args(annotation)[0], item, log, context) for item in as_list(value)]
    while get_args(annotation):  # Looks inside `Annotated[X, ...]` and `X | None`.
        annotation = get_args(annotation)[0]
    if annotation is Path:
        if not isinstance(value, str):
            raise InputError(f"`{key}` must be a path, not {brief(value)}")
        return context.find_file(value)
    if isinstance(annotation, type) and issubclass(annotation, Data):
        if not isinstance(value, dict):
            return {next(iter(annotation.model_fields)): value}
        part = Entry(value, _key_table(annotation), log)
        part.report_unknown(every=True)
        return {name: part.get(name) for name in part.table if part.values(name)}
    if key == "path" and isinstance(value, str):
        return from_run_folder(value)
    return as_text(value) or value if annotation is str else value


def _validated(kind: str, fields: dict[str, Any]) -> Check:
    try:
        return KINDS[kind].model_validate(fields, context=FROM_SUITE)
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(str(part + 1 if isinstance(part, int) else part) for part in first["loc"])
        if first["type"] == "missing":
            raise InputError(f"a `{kind}` check needs `{name}`") from error
        reason = first["msg"].replace("Input should", "should").replace("valid string", "text, in quotes")
        raise InputError(f"`{name}` of a `{kind}` check: {reason} (got {brief(first['input'])})") from error


def with_unique_texts(checks: list[Check], log: ProblemLog) -> tuple[Check, ...]:
    """Grades are matched to assertions by their text."""
    unique: dict[str, Check] = {}
    for assertion in checks:
        if unique.get(assertion.text) == assertion:
            log.warn(f"the assertion {brief(assertion.text)} appears more than once, and counts each time")
        text, copy = assertion.text, 1
        while text in unique:
            copy += 1
            text = f"{assertion.text} ({copy})"
        unique[text] = assertion if copy == 1 else assertion.model_copy(update={"text": text})
    return tuple(unique.values())
