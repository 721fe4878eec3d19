"""Reads assertions, as people write them, into checks. `operands` does the part that depends on the kind."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from skill_evals.checks import JUDGED_KINDS, SUPPORTED_KINDS, Check, Sentence
from skill_evals.checks.base import SCOPES, Unsupported
from skill_evals.errors import InputError
from skill_evals.suites import limits
from skill_evals.suites.model import Skill
from skill_evals.suites.parsing.entries import Entry, as_list, as_text, nearest, normal, quoted
from skill_evals.suites.parsing.meanings import as_meant
from skill_evals.suites.parsing.operands import KEYS, FindFile, given_operands, typed_check
from skill_evals.suites.parsing.problems import NotEvaluated, ProblemLog
from skill_evals.suites.parsing.prompts import own_names
from skill_evals.suites.parsing.written.suite import OF_SKILL, REASON, WithAssertions, WrittenCase
from skill_evals.suites.parsing.written.values import Flag, Text
from skill_evals.wording import brief


def _types_by_spelling() -> dict[str, str]:
    types = {}
    for name, kind in SUPPORTED_KINDS.items():
        for spelling in (name, *kind.spellings.get(name, "").split()):
            types[spelling] = name
    return types


_TYPES = _types_by_spelling()
_FOR_A_PERSON = ("human", "manual", "human_review")
_FOR_A_JUDGE = ("criteria", "rubric", "prompt", "question", "instruction", "instructions", "claim", "judge", "llm")
_JUDGED_TYPE = re.compile(r"(^|_)(llm|judge|semantic|rubric|qualitative)(_|$)|^(model|ai)(_grade[dr])?$")
_FOREIGN_PREFIXES = ("json_command", "exit_status", "trajectory_contains", "activation_evidence_contains")
_PREFIXED = re.compile(r"([a-z]+(?:_[a-z]+)*):(.*)", re.DOTALL)
_BARE_CODE = re.compile(r"[A-Za-z]{0,3}[-.]?\d+(\.\d+)*[a-z]?")
_PROSE = re.compile(r"[A-Z][a-z]+( [\w',-]+){3,}\.?")
_SHARED_KEYS = {"scope": SCOPES, "target": ("created_files", "mock_calls")}
"""Keys that other tools have too, with the values that are ours."""


@dataclass(frozen=True)
class CaseContext:
    """The case in which an assertion is read."""

    skill: Skill
    turns: int
    find_file: FindFile


@dataclass(frozen=True)
class ReadAssertion:
    """A check, with what is known about it only while it is read."""

    check: Check
    for_a_person: bool = False
    """It is not graded because its author meant a person to judge it, and not because we could not read it."""


def listed_assertions(entry: WithAssertions) -> Iterator[Any]:
    """Each assertion under `assertions` as written, whether that holds a list or a mapping from type to operand."""
    for collection in entry.assertions:
        if _is_mapping_of_checks(collection):
            yield from _mapped_assertions(collection)
        else:
            yield from as_list(collection)


def assertions_of_case(case: WrittenCase) -> Iterator[Any]:
    """Each assertion of a case as written, whichever of its keys lists it. Those under its turns are not among them."""
    yield from listed_assertions(case)
    for key, kind in (("must_have", "regex"), ("must_not_have", "not_regex")):
        for pattern in case.items(key):
            if isinstance(pattern, str) and _PROSE.fullmatch(pattern):
                message = f"`{key}` is matched as a regular expression; list a sentence such as {brief(pattern)}"
                case.log.warn(f"{message} under `assertions`", kind="sentence as pattern")
            yield {"type": kind, "pattern": pattern}
    for item in case.sentences:
        if _has_a_sentence(item):
            yield item
        else:
            keys = quoted(case.keys("sentences"))
            case.log.warn(f"{keys} holds {brief(item)}, which is no sentence to judge", kind=f"no sentence: {keys}")
    for item in case.must_not:
        if isinstance(item, str):
            yield f"The result avoids this: {item}"
        else:
            yield {"type": "must_not", "value": item}


def _is_mapping_of_checks(value: Any) -> bool:
    """Whether it is an object such as `{"contains": "leaf"}`, as opposed to a list or to one assertion."""
    return isinstance(value, dict) and not any(normal(key) in ("type", *KEYS["text"]) for key in value)


def _mapped_assertions(mapping: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for key, operand in mapping.items():
        kind = _kind_called(key)
        operands = as_list(operand) if kind and kind.one_per_item else [operand]
        for value in operands:
            yield {"type": key, "value": value}


def _kind_called(spelling: str) -> type[Check] | None:
    name = _TYPES.get(normal(spelling))
    return SUPPORTED_KINDS[name] if name else None


def _is_sentence(value: Any) -> bool:
    return isinstance(value, str) and " " in value.strip()


def _has_a_sentence(item: Any) -> bool:
    if isinstance(item, dict):
        return any(" " in str(item.get(key, "")) for key in (*KEYS["text"], *_FOR_A_JUDGE))
    return _is_sentence(item)


def read_assertion(raw: Any, context: CaseContext, log: ProblemLog, turn: int | None = None) -> ReadAssertion | None:
    """One assertion as a check, or None if it has an error. `turn` is the one that it was written under."""
    try:
        assertion = _read(_as_object(raw), context, log, turn)
    except InputError as error:
        log.error(str(error))
        return None
    check = assertion.check
    if isinstance(check, Unsupported):
        log.warn(f"{brief(check.text)} is not graded: {check.reason}", kind=f"not graded: {check.reason}")
        if check.critical:
            log.warn(f"{brief(check.text)} is critical, so --strict cannot pass until it can be graded")
    return assertion


def _as_object(raw: Any) -> dict[str, Any]:
    """An assertion in its long form, whether it was written as a sentence, `type:operand` or `{type: operand}`."""
    if isinstance(raw, dict):
        return _without_shorthand(raw)
    if not isinstance(raw, str) or not raw.strip():
        raise InputError(f"must be a sentence or an object with `type`, not {brief(raw)}")
    prefixed = _PREFIXED.fullmatch(raw.strip())
    if prefixed and _names_a_type(prefixed[1], prefixed[2]):
        return {"type": prefixed[1], "value": prefixed[2].strip(), "text": raw}
    return {"text": raw}


def _without_shorthand(raw: dict[str, Any]) -> dict[str, Any]:
    keys = raw.keys() - {"critical"}
    if len(keys) == 1:
        [key] = keys
        kind = _kind_called(key)
        if kind and kind.shorthand:
            return {"type": key, "value": raw[key], "critical": raw.get("critical")}
    return raw


def _names_a_type(prefix: str, rest: str) -> bool:
    """Whether the word before a colon is a type. In `error_handling: catches it` it is only a label."""
    if prefix in _FOREIGN_PREFIXES or ("_" in prefix and prefix in _TYPES):
        return True
    follows_without_a_space = bool(rest) and not rest[0].isspace()
    return follows_without_a_space and ("_" in prefix or prefix in ("contains", "regex"))


def _read(raw: dict[str, Any], context: CaseContext, log: ProblemLog, turn: int | None) -> ReadAssertion:
    if reason := raw.get(REASON):
        return ReadAssertion(Unsupported(text=str(raw.get("text")), reason=str(reason)))
    raw = _with_its_sentence(raw)
    reason = _why_about_another_skill(raw, context.skill)
    kind = _TYPES.get(_written_type(Entry(raw, KEYS, log)))
    if kind and kind not in JUDGED_KINDS:
        try:
            raw = as_meant(raw, kind, log)
        except NotEvaluated as refusal:
            reason = str(refusal)
    entry = Entry(raw if reason else _without_foreign_values(raw, log), KEYS, log)
    written_type = _written_type(entry)
    text = _sentence(entry)
    critical = bool(entry.read("critical", Flag()))
    if reason := reason or _why_unsupported(written_type, text, entry):
        unsupported = Unsupported(text=text or brief(raw, 200), reason=reason, critical=critical)
        return ReadAssertion(unsupported, for_a_person=written_type in _FOR_A_PERSON)
    check = _supported_check(entry, written_type, text, context, turn)
    return ReadAssertion(check.model_copy(update={"critical": critical}))


def _written_type(entry: Entry) -> str:
    return normal(entry.read("type", Text()) or "")


def _why_about_another_skill(raw: dict[str, Any], skill: Skill) -> str | None:
    """A run has only the skill under test for certain, so whether it loads another says nothing."""
    if OF_SKILL not in raw or skill.is_plugin or str(raw[OF_SKILL]) in own_names(skill):
        return None
    return "it is about another skill, which a run need not have"


def _supported_check(
    entry: Entry, written_type: str, text: str | None, context: CaseContext, turn: int | None
) -> Check:
    entry.report_unknown(every=True)
    turn = _turn(entry, turn, context.turns)
    about_skill = entry.read("about_skill", Flag())
    kind = _TYPES.get(written_type)
    if kind == "judged":
        text = _to_be_judged(text, entry)
        check = _judged_check(text, entry, turn)
    elif kind:
        check = typed_check(kind, written_type, entry, turn, context.find_file)
    else:
        check = _judged_check(text, entry, turn)
        if operands := given_operands(entry):
            keys = quoted(entry.keys(operands[0]))
            entry.log.warn(f"{keys} is ignored without a `type` that uses it; the text is judged")
    if about_skill is None:
        about_skill = check.only_tests_loading(context.skill.name)
    common = {"text": text or check.default_text, "about_skill": about_skill, "weight": _weight(entry)}
    return check.model_copy(update=common)


def _judged_check(text: str | None, entry: Entry, turn: int | None) -> Check:
    if text:
        return Sentence(text=text, turn=turn)
    hint = ". In YAML, quote a sentence that holds `: `" if len(entry.raw) == 1 else ""
    raise InputError(entry.lacks("sentence", "text", "type") + hint)


def _turn(entry: Entry, written_under: int | None, turns: int) -> int | None:
    turn = entry.get("turn")
    if turn is None:
        return written_under
    if type(turn) is not int or not 1 <= turn <= turns:
        raise InputError(f"`turn` is {brief(turn)}, but this case has turns 1 to {turns}")
    return turn


def _without_foreign_values(raw: dict[str, Any], log: ProblemLog) -> dict[str, Any]:
    kept = dict(raw)
    for name, ours in _SHARED_KEYS.items():
        if raw.get(name) not in (*ours, None):
            log.warn(f"`{name}` is {brief(raw[name])}, not one of {quoted(ours)}, so it is ignored", f"foreign {name}")
            del kept[name]
    return kept


def _with_its_sentence(raw: dict[str, Any]) -> dict[str, Any]:
    """The assertion with a sentence that is plainly meant for a judge moved to `text`, whichever key held it."""
    written_type = normal(str(raw.get("type") or raw.get("kind") or ""))
    key = _key_for_the_judge(raw, written_type)
    if key is None:
        return raw
    if written_type not in _TYPES and _is_sentence(str(raw.get("text", ""))):
        return raw
    labels = (*KEYS["text"], *KEYS["type"], key)
    rest = {name: value for name, value in raw.items() if normal(name) not in labels}
    return rest | {"text": raw[key]}


def _key_for_the_judge(raw: dict[str, Any], written_type: str) -> str | None:
    sounds_judged = bool(_JUDGED_TYPE.search(written_type))
    if written_type in _TYPES and not sounds_judged:
        return None
    keys = list(_FOR_A_JUDGE)
    if sounds_judged and _TYPES.get(written_type) != "judged":
        keys.append("value")
    return next((key for key in keys if _is_sentence(raw.get(key))), None)


def _weight(entry: Entry) -> float:
    written = entry.get("weight")
    if written is None:
        return 1.0
    with suppress(TypeError, ValueError):
        if 0 < float(written) <= limits.WEIGHT:
            return float(written)
    entry.log.warn(f"`weight` must be a number above 0, so {brief(written)} is ignored", kind="bad weight")
    return 1


def _sentence(entry: Entry) -> str | None:
    """The assertion's text. A label is joined with the sentence beside it, as alone it would tell the judge nothing."""
    written = [(as_text(value) or "").strip() for value in entry.values("text")]
    texts = [text for text in written if text]
    if not texts:
        return None
    if len(texts) > 1 and " " not in texts[0] and " " in texts[1]:
        return f"{texts[0]}: {texts[1]}"
    return texts[0]


def _to_be_judged(text: str | None, entry: Entry) -> str | None:
    """The sentence of a judged check. That is its operand, unless the operand is the expected answer to its text."""
    value = entry.get("value")
    if value is None or value is True:
        return text
    operand = as_text(value)
    named_as_answer = normal(entry.keys("value")[0]) in ("expected", "equals")
    is_answer = named_as_answer or " " not in (operand or "")
    if _is_sentence(text) and is_answer:
        return f"{text} Expected: {operand or brief(value, limits.FILE_BYTES)}"
    return operand or text


def _why_unsupported(written_type: str, text: str | None, entry: Entry) -> str | None:
    if written_type in _FOR_A_PERSON:
        return "it is for a person to judge"
    if written_type in _TYPES:
        return None
    if written_type and given_operands(entry):
        close = nearest(written_type, tuple(_TYPES))
        hint = f"; did you mean `{close}`?" if close else ""
        return f"`{written_type}` is not a check that we know{hint}"
    if text and _BARE_CODE.fullmatch(text):
        return "it is a code, not a sentence that a judge could check"
    return None


def with_unique_texts(checks: list[Check], log: ProblemLog) -> tuple[Check, ...]:
    """The checks, with a number after each text that repeats, since grades are matched to assertions by their text."""
    unique: dict[str, Check] = {}
    for check in checks:
        if unique.get(check.text) == check:
            message = f"the assertion {brief(check.text)} appears more than once, and counts each time"
            log.warn(message, kind="repeated assertion")
        text = check.text
        copy = 1
        while text in unique:
            copy += 1
            text = f"{check.text} ({copy})"
        unique[text] = check if copy == 1 else check.model_copy(update={"text": text})
    return tuple(unique.values())
