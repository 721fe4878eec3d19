"""For each kind of judged assertion: how it is put to the judge, the form of the reply, and what that reply scores.

Every key of a form is fixed beforehand, so a model whose output is constrained cannot skip or repeat a verdict.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, create_model

from skill_evals.checks import Facts, Judged, Rubric
from skill_evals.judging.rows import graded, listed, quoted
from skill_evals.records import FactScore, Grade

_QUOTATION = re.compile(r'"[^"]*"|“[^“”]*”')
_QUOTED_WORDS = 4
_REMARKS = {
    "trivial": "Almost any output would meet it.",
    "unverifiable": "It cannot be verified from the run.",
}
GUIDES = {
    "judged": "For a statement, `passed` is true only if the work clearly meets all of it. Doubt means false.",
    "rubric": "For a rubric, score each section on its own criteria, from 0 (absent) to 100 (fully met).",
    "facts": (
        "For a list of facts, give each a status: `stated` if the work says it in any words, `misplaced` if it says it "
        "but under another category than the one given, else `missing`. In `invented`, copy word for word each "
        "factual claim of the work that neither the facts, the request, the inputs nor a tool result support."
    ),
}


def _all_required(schema: dict[str, Any]) -> None:
    """Strict providers accept no optional keys. A reply without the minor ones is still read."""
    schema["required"] = list(schema["properties"])
    schema.pop("description", None)
    for field in schema["properties"].values():
        field.pop("default", None)


class Form(BaseModel):
    model_config = ConfigDict(extra="forbid", json_schema_extra=_all_required, defer_build=True)


class _Evidenced(Form):
    evidence: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    # Without a bound in its grammar, a small model repeats one quote until it is cut off. A longer list is still read.
    quotes: list[str] = Field(default_factory=list, json_schema_extra={"maxItems": 3})


class _Statement(_Evidenced):
    passed: bool


class _Section(_Evidenced):
    score: float = Field(ge=0, le=100)


class _Fact(_Evidenced):
    status: Literal["stated", "misplaced", "missing"]


def wording(assertion: Judged) -> str:
    match assertion:
        case Rubric():
            lines = [f"s{n}. {s.name}: {s.criteria}".rstrip(": ") for n, s in enumerate(assertion.sections, 1)]
        case Facts():
            lines = [
                f"f{n}. {fact.text}" + (f" (category: {fact.category})" if fact.category else "")
                for n, fact in enumerate(assertion.facts, 1)
            ]
        case _:
            lines = []
    return "\n".join([assertion.text, *lines])


def form(assertion: Judged, *, gaps: bool) -> type[Form]:
    match assertion:
        case Rubric():
            return _form("Rubric", len(assertion.sections), gaps)
        case Facts():
            return _form("Facts", len(assertion.facts), gaps)
    return _form("Verdict", 0, gaps)


@cache
def _form(kind: str, count: int, gaps: bool) -> type[Form]:
    fields: dict[str, Any] = {}
    if kind == "Rubric":
        fields = {f"s{n}": _Section for n in range(1, count + 1)}
    elif kind == "Facts":
        fields = {f"f{n}": _Fact for n in range(1, count + 1)} | {"invented": list[str]}
    fields["remark"] = (Literal["none", "trivial", "unverifiable"], "none")
    if gaps:
        fields["needs_omitted"] = bool
    base: type[Form] = Form if count else _Statement
    return create_model(f"{kind}{count or ''}", __base__=base, **fields)


@cache
def reply_form(forms: tuple[type[Form], ...]) -> type[Form]:
    fields: dict[str, Any] = {f"a{n}": each for n, each in enumerate(forms, 1)}
    return create_model("Verdicts", __base__=Form, **fields)


Ruling = dict[str, Any]
"""A filled form that has been validated."""


def quote_lists(ruling: Ruling, keys: tuple[str, ...] = ("quotes", "invented")) -> Iterator[list[str]]:
    """Every list of words that the judge claims to have copied."""
    for key, value in ruling.items():
        if key in keys:
            yield value
        elif isinstance(value, dict):
            yield from quote_lists(value, keys)


def passes(ruling: Ruling) -> Iterator[Ruling]:
    """The parts of a ruling that are in the agent's favour."""
    if ruling.get("passed") or ruling.get("status") == "stated":
        yield ruling
    for part in ruling.values():
        if isinstance(part, dict):
            yield from passes(part)


def quoted_grounds(ruling: Ruling) -> Iterator[str]:
    """Passages in quotation marks within the evidence for a pass. Shorter ones are mostly terms, not claims."""
    passages = (match[0][1:-1] for part in passes(ruling) for match in _QUOTATION.finditer(part["evidence"]))
    return (passage for passage in passages if len(passage.split()) >= _QUOTED_WORDS)


def scored(assertion: Judged, ruling: Ruling) -> Grade:
    remark = _REMARKS.get(ruling["remark"])
    match assertion:
        case Rubric():
            return _rubric(assertion, ruling, remark)
        case Facts():
            return _facts(assertion, ruling, remark)
    return graded(assertion, ruling["passed"], _evidence(ruling), remark=remark)


def _evidence(part: Ruling) -> str:
    return " ".join([part["evidence"], *(quoted(quote, 300) for quote in part["quotes"] if quote.strip())])


def _rubric(rubric: Rubric, ruling: Ruling, remark: str | None) -> Grade:
    parts = [(section, ruling[f"s{n}"]) for n, section in enumerate(rubric.sections, 1)]
    total = sum(section.weight * part["score"] for section, part in parts)
    score = round(total / sum(section.weight for section in rubric.sections), 6)
    lines = [f"Scored {round(score, 2):g} of 100; the pass mark is {rubric.pass_mark:g}."]
    lines += [f"{section.name}, {part['score']:g}: {_evidence(part)}" for section, part in parts]
    sections = {section.name: part["score"] for section, part in parts}
    return graded(rubric, score >= rubric.pass_mark, "\n".join(lines), remark=remark, score=score, sections=sections)


def _facts(check: Facts, ruling: Ruling, remark: str | None) -> Grade:
    parts = [(fact, ruling[f"f{n}"]) for n, fact in enumerate(check.facts, 1)]
    missing = tuple(fact.text for fact, part in parts if part["status"] == "missing")
    # A fact without a category has no wrong place.
    misplaced = tuple(fact.text for fact, part in parts if part["status"] == "misplaced" and fact.category)
    invented = tuple(dict.fromkeys(claim for claim in ruling["invented"] if claim.strip()))
    true_claims = len(parts) - len(missing)
    right = true_claims - len(misplaced)
    recall = right / len(parts)
    precision = true_claims / (true_claims + len(invented)) if true_claims or invented else None
    passed = recall >= check.min_recall and (precision is None or precision >= check.min_precision)
    lines = [f"Holds {right} of {len(parts)} facts."]
    if invented:
        lines.append(f"Invented: {listed([quoted(claim) for claim in invented])}.")
    lines += [f"{part['status'].capitalize()}: {quoted(fact.text)}. {_evidence(part)}" for fact, part in parts]
    score = FactScore(recall=recall, precision=precision, missing=missing, invented=invented, misplaced=misplaced)
    return graded(check, passed, "\n".join(lines), remark=remark, facts=score)
