"""The rows of grading.json, and the two ways a check ends early."""

from typing import Any

from skill_evals.checks import Assertion, Unsupported
from skill_evals.records import Grade, Ungraded

Row = Grade | Ungraded
Finding = tuple[bool, str]
"""Whether a check passed, and the evidence."""


class Unmet(Exception):
    """The agent did not produce what the check would look at, so the assertion fails."""


class CannotTell(Exception):
    """The check could not be made, through no fault of the agent's, so the assertion is ungraded."""


def graded(assertion: Assertion, passed: bool, evidence: str, **details: Any) -> Grade:
    return Grade(
        text=assertion.text,
        passed=passed,
        evidence=_storable(evidence),
        kind=assertion.type,
        about_skill=assertion.about_skill,
        **details,
    )


def ungraded(assertion: Assertion, reason: str) -> Ungraded:
    return Ungraded(
        text=assertion.text,
        reason=_storable(reason),
        about_skill=assertion.about_skill,
        unsupported=isinstance(assertion, Unsupported),
    )


def _storable(text: str) -> str:
    """An agent's JSON can hold half of a surrogate pair, which no file can."""
    return text.encode("utf-8", "replace").decode()


def quoted(text: str, limit: int = 160) -> str:
    line = " ".join(text[: limit * 10].split())
    return f"“{line[:limit]}…”" if len(line) > limit or len(text) > limit * 10 else f"“{line}”"


def listed(names: list[str], limit: int = 10) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
