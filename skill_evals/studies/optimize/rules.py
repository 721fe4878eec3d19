"""What a description must be, whatever it scores."""

import re
from collections.abc import Sequence

from skill_evals.studies.searching.phrases import per_word, phrases_of, spaced, words
from skill_evals.suites.model import Query
from skill_evals.wording import quote, some

LONGEST = 1024
_PHRASE = 6
_SHORTEST_QUOTE = 3
_TAG = re.compile(r"</?[A-Za-z][^<>]*>")


def malformed(description: str) -> str | None:
    """Say why a text cannot be a description at all, if it cannot."""
    if not description:
        return "it is empty"
    if len(description) > LONGEST:
        return f"it has {len(description):,} characters, and the limit is {LONGEST:,}"
    return None


def objection(description: str, original: str, shown: Sequence[Query]) -> str | None:
    """Say why a proposal is not worth a run, if it is not. `shown` are the queries that its author saw."""
    if problem := malformed(description):
        return problem
    if not description.isprintable() or _TAG.search(description):
        return "it holds markup or control characters"
    new = spaced(words(description))
    old = spaced(words(original))
    borrowed = []
    for query in shown:
        taken = [phrase for phrase in _phrases(query.text) if phrase in new and phrase not in old]
        borrowed += taken[:1]
    quoted = [quote(phrase) for phrase in dict.fromkeys(borrowed)]
    # One shared phrase may be the natural name of the task.
    if len(quoted) > 1:
        return f"it lists the queries instead of generalizing: {some(quoted, 2)}"
    return None


def _phrases(text: str) -> list[str]:
    parts = words(text)
    size = min(len(parts), _PHRASE * per_word(parts))
    if size < _SHORTEST_QUOTE * per_word(parts):
        return []
    return phrases_of(parts, size)
