"""Whether the skill loads for the wrong requests more often than the old version does, or than it did when pinned.

The old version gets a majority of `--runs` on each query, which is two of three. Those are set against as many of the
new version's first runs, by the permutation test within queries. A pin's unchanged queries get the same test, or
Fisher's exact test if a side has one run a query or the pin holds only the accuracies.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from skill_evals.analysis import stats
from skill_evals.analysis.gate.confirmation import HALF_LEVEL
from skill_evals.analysis.gate.pin import Coverage
from skill_evals.analysis.triggers import QueryRow, first_marks, majority, query_rows
from skill_evals.records import OLD_SKILL, WITH_SKILL, Manifest, Pin, Results

_LEVEL_WITH_REPEATS = 0.005
"""A test on repeated runs uses most of its level, and two of them come on top of the tests of the cases."""


@dataclass(frozen=True)
class TriggerChange:
    """Of the queries that should trigger, or of those that should not."""

    against: Literal["old_version", "pin"]
    should_trigger: bool
    old_rate: float | None
    """On the queries that both sides ran: the share of runs that were right or, against a pin, of queries."""
    new_rate: float | None
    p_value: float
    worse: tuple[str, ...]
    repeated: bool
    """Whether the test is on several runs of each query."""
    collapsed: bool
    """At least half were right, and now no run is. In a small suite even that may not be significant."""
    complete: bool = True

    @property
    def fell(self) -> bool:
        return self.p_value <= (_LEVEL_WITH_REPEATS if self.repeated and not self.collapsed else HALF_LEVEL)


def compares_triggers(manifest: Manifest) -> bool:
    return manifest.frontmatter_changed and manifest.baseline_arm == OLD_SKILL


def in_doubt(results: Results) -> list[QueryRow]:
    """The queries to put to the old version. An accuracy of 100% has not fallen, so that kind is left out."""
    if not compares_triggers(results.manifest):
        return []
    rows = query_rows(results)
    kinds = {row.should_trigger for row in rows if row.correct is False}
    return [row for row in rows if row.should_trigger in kinds]


def trigger_changes(results: Results, covered: Coverage | None) -> Iterator[TriggerChange]:
    pin = results.manifest.pin
    if pin and covered:
        rows = [row for row in query_rows(results) if row.key in covered.queries and row.correct is not None]
    else:
        rows = in_doubt(results)
    for kind in (True, False):
        if own := [row for row in rows if row.should_trigger == kind]:
            yield _against_pin(results, pin, own) if pin else _against_old_version(results, own)


def _against_old_version(results: Results, rows: Sequence[QueryRow]) -> TriggerChange:
    now, was = first_marks(results, WITH_SKILL), first_marks(results, OLD_SKILL)
    paired = [(row.query, now(row), was(row)) for row in rows if now(row) and was(row)]
    old_rate = stats.mean(stats.mean(old) for _, _, old in paired)
    return TriggerChange(
        against="old_version",
        should_trigger=rows[0].should_trigger,
        old_rate=old_rate,
        new_rate=stats.mean(stats.mean(new) for _, new, _ in paired),
        p_value=stats.permutation_p([(new, old) for _, new, old in paired], "less"),
        worse=tuple(text for text, new, old in paired if sum(new) / len(new) < sum(old) / len(old)),
        # An iteration that was made under the fixed rule keeps the level that it was gated at.
        repeated=results.manifest.runs > 1 and results.manifest.confirmation != "fixed",
        collapsed=_collapsed(old_rate, rows),
        complete=all(len(was(row)) == majority(results.manifest.runs) for row in rows),
    )


def _against_pin(results: Results, pin: Pin, rows: Sequence[QueryRow]) -> TriggerChange:
    kind, now = rows[0].should_trigger, first_marks(results, WITH_SKILL)
    new = [bool(row.correct) for row in rows]
    if pin.queries is None:  # It has only the rates.
        rate = (pin.trigger_accuracy if kind else pin.no_trigger_accuracy) or 0
        old, worse, by_query = [place < round(rate * len(rows)) for place in range(len(rows))], [], []
    else:
        pinned = {query.text: query for query in pin.queries if query.should_trigger == kind}
        old = [pinned[row.query].correct for row in rows]
        worse = [row.query for row in rows if pinned[row.query].correct and not row.correct]
        by_query = [(now(row), pinned[row.query].runs) for row in rows]
    # Without repeats on both sides, Fisher's unpaired test can tell more than one within queries.
    repeated = any(min(map(len, sides)) > 1 for sides in by_query)
    return TriggerChange(
        against="pin",
        should_trigger=kind,
        old_rate=stats.mean(old),
        new_rate=stats.mean(new),
        p_value=stats.permutation_p(by_query if repeated else [(new, old)], "less"),
        worse=tuple(worse),
        repeated=repeated,
        collapsed=_collapsed(stats.mean(old), rows),
    )


def _collapsed(old_rate: float | None, rows: Sequence[QueryRow]) -> bool:
    return (old_rate or 0) >= 0.5 and all(row.fired == (0 if row.should_trigger else row.runs) for row in rows)
