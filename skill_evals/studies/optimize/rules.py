"""What a description must be, whatever it scores."""

import re
from collections.abc import Sequence

from skill_evals.studies.searching.phrases import per_word, words
from skill_evals.suites.model import Query
from skill_evals.wording import quote, some

LONGEST = 1024
_PHRASE = 6
_SHORTEST_QUOTE = 3
_TAG = re.compile(r"</?[A-Za-z][^<>]*>")


def malformed(description: str) -> str | None:
    if not description:
        return "it is empty"
    if len(description) > LONGEST:
        return f"it has {len(description):,} characters, and the limit is {LONGEST:,}"
    return None


def objection(description: str, original: str, shown: Sequence[Query]) -> str | None:
    """Why a proposal is not worth a run. `shown` are the queries that its author saw."""
    if problem := malformed(description):
        return problem
    if not description.isprintable() or _TAG.search(description):
        return "it holds markup or control characters"
    new, old = (f" {' '.join(words(text))} " for text in (description, original))
    borrowed = (next((p for p in _phrases(query.text) if p in new and p not in old), None) for query in shown)
    # One shared phrase may be the natural name of the task.
    if len(quoted := [quote(phrase) for phrase in dict.fromkeys(borrowed) if phrase]) > 1:
        return f"it lists the queries instead of generalizing: {some(quoted, 2)}"
    return None


def _phrases(text: str) -> list[str]:
    parts = words(text)
    size = min(len(parts), _PHRASE * per_word(parts))
    starts = range(len(parts) - size + 1) if size >= _SHORTEST_QUOTE * per_word(parts) else ()
    return [f" {' '.join(parts[start : start + size])} " for start in starts]
