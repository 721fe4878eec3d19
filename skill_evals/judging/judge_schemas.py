"""The schema of the judge's verdict on any check, and the quotes that a verdict holds."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from skill_evals.checks.judged import JudgedCheck, ReplySchema, Verdict, reply_schema

_QUOTATION = re.compile(r'"[^"]*"|“[^“”]*”')
_QUOTED_WORDS = 4
REMARKS = {"trivial": "Almost any output would meet it.", "unverifiable": "It cannot be verified from the run."}


def verdict_schema(check: JudgedCheck, *, gaps: bool) -> ReplySchema:
    """The check's own schema, with a remark and, if material is left out, whether the verdict needs that material."""
    own = check.verdict_schema()
    fields: dict[str, Any] = {"remark": (Literal["none", "trivial", "unverifiable"], "none")}
    if gaps:
        fields["needs_omitted"] = bool
    return reply_schema(own.__name__, own, **fields)


def _parts(verdict: Verdict) -> list[Verdict]:
    """The verdict itself, and that on each of its sections or facts."""
    return [*(part for part in verdict.values() if isinstance(part, dict)), verdict]


def quote_lists(verdict: Verdict, keys: tuple[str, ...] = ("quotes", "invented")) -> list[list[str]]:
    """Every list of words that the judge claims to have copied."""
    return [part[key] for part in _parts(verdict) for key in keys if key in part]


def passes(verdict: Verdict) -> list[Verdict]:
    """The parts of a verdict that are in the agent's favour."""
    return [part for part in _parts(verdict) if part.get("passed") or part.get("status") == "stated"]


def quoted_grounds(verdict: Verdict) -> Iterator[str]:
    """Passages in quotation marks within the evidence for a pass. Shorter ones are mostly terms, not claims."""
    for part in passes(verdict):
        for quotation in _QUOTATION.findall(part["evidence"]):
            passage = quotation[1:-1]
            if len(passage.split()) >= _QUOTED_WORDS:
                yield passage
