"""The rows of grading.json."""

from typing import Any

from skill_evals.checks import Check
from skill_evals.records import Grade, Ungraded
from skill_evals.store.files import encode

Row = Grade | Ungraded


def graded(check: Check, passed: bool, evidence: str, **details: Any) -> Grade:
    evidence = encode(evidence).decode()  # An agent's JSON can hold half of a surrogate pair, which no file can.
    return Grade(passed=passed, evidence=evidence, kind=check.type, **_shared(check), **details)


def ungraded(check: Check, reason: str) -> Ungraded:
    reason = encode(reason).decode()
    return Ungraded(reason=reason, unsupported=not check.supported, **_shared(check))


def _shared(check: Check) -> dict[str, Any]:
    return {"text": check.text, "about_skill": check.about_skill, "weight": check.weight}
