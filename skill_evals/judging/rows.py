"""The rows of grading.json."""

from typing import Any

from skill_evals.checks import Check
from skill_evals.records import Grade, Ungraded
from skill_evals.store.files import encode

Row = Grade | Ungraded


def graded(check: Check, passed: bool, evidence: str, **details: Any) -> Grade:
    evidence = encode(evidence).decode()  # An agent's JSON can hold half of a surrogate pair, which no file can.
    return Grade(
        text=check.text, passed=passed, evidence=evidence, kind=check.type, about_skill=check.about_skill, **details
    )


def ungraded(check: Check, reason: str) -> Ungraded:
    reason = encode(reason).decode()
    return Ungraded(text=check.text, reason=reason, about_skill=check.about_skill, unsupported=not check.supported)
