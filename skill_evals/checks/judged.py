"""The checks that a model grades: how each is put to the judge, the schema of its verdict, and what that scores.

Every key of a reply is fixed beforehand, so a model whose output is constrained cannot skip or repeat a verdict.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, create_model

from skill_evals.checks.about_skill import only_says_skill_was_used
from skill_evals.checks.base import CannotGrade, Check, Result, Submission, validated_by
from skill_evals.errors import InputError
from skill_evals.wording import quote
from skill_evals_runner.data import Described, first_few

T = TypeVar("T")
Verdict = dict[str, Any]
"""The judge's validated reply about one check."""
Score = tuple[bool, str, dict[str, Any]]
"""Whether the check passed, the evidence, and any further fields of its row in grading.json."""


def _all_required(schema: dict[str, Any]) -> None:
    """Marks every key as required, as strict providers demand. A reply without the minor ones is still read."""
    schema["required"] = list(schema["properties"])
    schema.pop("description", None)
    for field in schema["properties"].values():
        field.pop("default", None)


class Reply(BaseModel):
    """The base of all that a judge fills in."""

    model_config = ConfigDict(extra="forbid", json_schema_extra=_all_required, defer_build=True)


class _Evidenced(Reply):
    evidence: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    # Without a bound in its grammar, a small model repeats one quote until it is cut off. A longer list is still read.
    quotes: list[str] = Field(default_factory=list, json_schema_extra={"maxItems": 3})


class _Section(_Evidenced):
    score: float = Field(ge=0, le=100)


class _Fact(_Evidenced):
    status: Literal["stated", "misplaced", "missing"]


ReplySchema = type[Reply]


@cache
def reply_schema(name: str, base: ReplySchema = Reply, /, **fields: Any) -> ReplySchema:
    """A model of a reply with these fields. It is built once for each shape."""
    return create_model(name, __base__=base, **fields)


def numbered(letter: str, items: Iterable[T]) -> dict[str, T]:
    """Items by the ids that the judge knows them by, such as `a1` and `a2`."""
    return {f"{letter}{number}": item for number, item in enumerate(items, 1)}


def _evidence(part: Verdict) -> str:
    quotes = [quote(words, 300) for words in part["quotes"] if words.strip()]
    return " ".join([part["evidence"], *quotes])


class JudgedCheck(Check):
    """The base of the checks that go to the judge. All of a run's go in one call, and `score` reads each verdict."""

    guide: ClassVar[str]
    """What the judge is told about the kind."""

    @abstractmethod
    def verdict_schema(self) -> ReplySchema: ...

    @abstractmethod
    def score(self, verdict: Verdict) -> Score: ...

    def grade(self, submission: Submission) -> Result:
        raise CannotGrade("No judge was available.")

    def wording(self) -> str:
        """The check as the judge reads it. Verdicts are cached by this, so it leaves out what only `score` needs."""
        return self.text

    def terms(self) -> Iterator[str]:
        """What it takes to pass, if `text` does not say, for a person who labels a run."""
        return iter(())


class Sentence(JudgedCheck):
    """The judge finds a sentence true of the run."""

    type: Literal["judged"] = "judged"

    spellings: ClassVar = {"judged": "llm_rubric llm_judge"}
    guide = "For a statement, `passed` is true only if the work clearly meets all of it. Doubt means false."

    @classmethod
    def editor_schema(cls) -> dict[str, Any]:
        return super().editor_schema() | {"required": ["text"]}

    def describe(self) -> str:
        return self.text

    def only_tests_loading(self, skill: str) -> bool:
        return only_says_skill_was_used(self.text, skill)

    def verdict_schema(self) -> ReplySchema:
        return reply_schema("Verdict", _Evidenced, passed=bool)

    def score(self, verdict: Verdict) -> Score:
        return verdict["passed"], _evidence(verdict), {}


class RubricSection(Described):
    """One part of a rubric, which the judge scores from 0 to 100."""

    name: str
    criteria: str = ""
    weight: float = Field(default=1, gt=0)

    key_spellings: ClassVar = {"name": "title", "criteria": "description"}


def _validate_sections(_: str, sections: tuple[RubricSection, ...]) -> None:
    if len({section.name for section in sections}) < len(sections):
        raise InputError("each section of a rubric needs a name of its own")


class Rubric(JudgedCheck):
    """The weighted mean of the sections' scores reaches a pass mark."""

    type: Literal["rubric"] = "rubric"
    sections: Annotated[tuple[RubricSection, ...], Field(min_length=1), validated_by(_validate_sections)]
    pass_mark: float = Field(default=70, ge=0, le=100)

    guide = "For a rubric, score each section on its own criteria, from 0 (absent) to 100 (fully met)."

    def describe(self) -> str:
        return f"The rubric score is at least {self.pass_mark:g}"

    def wording(self) -> str:
        lines = (
            f"{key}. {part.name}: {part.criteria}".rstrip(": ") for key, part in numbered("s", self.sections).items()
        )
        return "\n".join([self.text, *lines])

    def terms(self) -> Iterator[str]:
        yield f"Passes with a weighted mean of {self.pass_mark:g} out of 100, over:"
        for section in self.sections:
            yield f"- {section.name} (weight {section.weight:g}): {section.criteria}".removesuffix(": ")

    def verdict_schema(self) -> ReplySchema:
        return reply_schema(f"Rubric{len(self.sections)}", **dict.fromkeys(numbered("s", self.sections), _Section))

    def score(self, verdict: Verdict) -> Score:
        parts = [(section, verdict[key]) for key, section in numbered("s", self.sections).items()]
        total = sum(section.weight * part["score"] for section, part in parts)
        score = round(total / sum(section.weight for section in self.sections), 6)
        lines = [f"Scored {round(score, 2):g} of 100; the pass mark is {self.pass_mark:g}."]
        lines += [f"{section.name}, {part['score']:g}: {_evidence(part)}" for section, part in parts]
        sections = {section.name: part["score"] for section, part in parts}
        return score >= self.pass_mark, "\n".join(lines), {"score": score, "sections": sections}


class Fact(Described):
    """Something that the work should state, perhaps under a category."""

    text: str
    category: str | None = None

    key_spellings: ClassVar = {"text": "fact"}


class Facts(JudgedCheck):
    """The work states enough of the expected facts, and invents few enough."""

    type: Literal["facts"] = "facts"
    facts: tuple[Fact, ...] = Field(min_length=1)
    min_recall: float = Field(default=1, ge=0, le=1)
    min_precision: float = Field(default=0, ge=0, le=1)

    guide = (
        "For a list of facts, give each a status: `stated` if the work says it in any words, `misplaced` if it "
        "says it but under another category than the one given, else `missing`. In `invented`, copy word for word "
        "each factual claim of the work that neither the facts, the request, the inputs nor a tool result support."
    )

    @classmethod
    def editor_schema(cls) -> dict[str, Any]:
        schema = super().editor_schema()
        return schema | {"$defs": {"Fact": {"anyOf": [{"type": "string", "minLength": 1}, schema["$defs"]["Fact"]]}}}

    def describe(self) -> str:
        return "The answer holds the expected facts"

    @property
    def expected(self) -> list[str]:
        return [fact.text for fact in self.facts]

    def wording(self) -> str:
        lines = (
            f"{key}. {fact.text}" + (f" (category: {fact.category})" if fact.category else "")
            for key, fact in numbered("f", self.facts).items()
        )
        return "\n".join([self.text, *lines])

    def terms(self) -> Iterator[str]:
        invented = ""
        if self.min_precision:
            invented = f", and at most {1 - self.min_precision:.0%} of its claims are invented"
        yield f"Passes if it states {self.min_recall:.0%} of these{invented}:"
        for fact in self.facts:
            yield f"- {fact.text}" + (f" (under {fact.category})" if fact.category else "")

    def verdict_schema(self) -> ReplySchema:
        statuses = dict.fromkeys(numbered("f", self.facts), _Fact)
        return reply_schema(f"Facts{len(self.facts)}", **statuses, invented=list[str])

    def score(self, verdict: Verdict) -> Score:
        parts = [(fact, verdict[key]) for key, fact in numbered("f", self.facts).items()]
        missing, misplaced = _not_stated(parts)
        invented = tuple(dict.fromkeys(claim for claim in verdict["invented"] if claim.strip()))
        true_claims = len(parts) - len(missing)
        right = true_claims - len(misplaced)
        recall = right / len(parts)
        precision = true_claims / (true_claims + len(invented)) if true_claims or invented else None
        passed = recall >= self.min_recall and (precision is None or precision >= self.min_precision)
        lines = [f"Holds {right} of {len(parts)} facts."]
        if invented:
            lines.append(f"Invented: {first_few([quote(claim) for claim in invented], 10)}.")
        lines += [f"{part['status'].capitalize()}: {quote(fact.text)}. {_evidence(part)}" for fact, part in parts]
        figures = {"recall": recall, "precision": precision}
        errors = {"missing": missing, "invented": invented, "misplaced": misplaced}
        return passed, "\n".join(lines), {"facts": figures | errors}


def _not_stated(parts: list[tuple[Fact, Verdict]]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The facts that the judge found missing, and those that it found under the wrong category."""
    missing = []
    misplaced = []
    for fact, part in parts:
        if part["status"] == "missing":
            missing.append(fact.text)
        elif part["status"] == "misplaced" and fact.category:  # A fact without a category has no wrong place.
            misplaced.append(fact.text)
    return tuple(missing), tuple(misplaced)
