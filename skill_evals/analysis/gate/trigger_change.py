"""Whether the skill loads for the wrong requests more often than the old version does, or than it did when pinned.

The old version gets a majority of `--runs` on each query, which is two of three. Those are set against as many of the
new version's first runs, by the permutation test within queries. A pin's unchanged queries get the same test, or
Fisher's exact test if a side has one run a query or the pin holds only the accuracies.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from skill_evals.analysis import stats
from skill_evals.analysis.gate.confirmation import HALF_LEVEL
from skill_evals.analysis.gate.coverage import Coverage
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.gate.reference import Reference
from skill_evals.analysis.triggers import QueryRow, case_runs, first_marks, majority
from skill_evals.records import OLD_SKILL, WITH_SKILL, Manifest, Pin, Results

_MOST_RUNS_ADVISED = 9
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
    runs_to_tell: int | None = None
    """The least `--runs` above today's with which a collapse would be significant, if there is one."""

    @property
    def fell(self) -> bool:
        return self.p_value <= (_LEVEL_WITH_REPEATS if self.repeated and not self.collapsed else HALF_LEVEL)


def in_doubt(rows: Sequence[QueryRow], reference: Reference) -> list[QueryRow]:
    """The queries to put to the old version. An accuracy of 100% has not fallen, so that kind is left out."""
    if not reference.compares_triggers:
        return []
    kinds = {row.should_trigger for row in rows if row.correct is False}
    return [row for row in rows if row.should_trigger in kinds]


def trigger_changes(
    results: Results, rows: Sequence[QueryRow], reference: Reference, policy: Policy, covered: Coverage | None
) -> list[TriggerChange]:
    """Compare the queries of each kind with the old version, or with the pin as far as that `covered` them."""
    if covered:
        compared = [row for row in rows if row.key in covered.queries and row.correct is not None]
    else:
        compared = in_doubt(rows, reference)
    changes = []
    for should_trigger in (True, False):
        of_kind = [row for row in compared if row.should_trigger == should_trigger]
        if of_kind and covered:
            changes.append(_against_pin(results, covered.pin, of_kind))
        elif of_kind:
            changes.append(_against_old_version(results, of_kind, policy))
    return changes


def _against_old_version(results: Results, rows: Sequence[QueryRow], policy: Policy) -> TriggerChange:
    now = first_marks(results, WITH_SKILL)
    was = first_marks(results, OLD_SKILL)
    paired = [row for row in rows if now(row) and was(row)]
    old_rate = stats.mean(stats.mean(was(row)) for row in paired)
    return TriggerChange(
        against="old_version",
        should_trigger=rows[0].should_trigger,
        old_rate=old_rate,
        new_rate=stats.mean(stats.mean(now(row)) for row in paired),
        p_value=stats.permutation_p([(now(row), was(row)) for row in paired], "less"),
        worse=tuple(row.query for row in paired if fmean(now(row)) < fmean(was(row))),
        # An iteration that was made under the fixed rule keeps the level that it was gated at.
        repeated=results.manifest.runs > 1 and policy.confirmation != "fixed",
        collapsed=_collapsed(old_rate, rows),
        complete=all(len(was(row)) >= _first_runs(results.manifest, row) for row in rows),
        runs_to_tell=_runs_to_tell(results.manifest, lambda runs: [(runs, runs)] * len(rows)),
    )


def _first_runs(manifest: Manifest, row: QueryRow) -> int:
    return case_runs(manifest) if row.case else majority(manifest.runs)


def _runs_to_tell(manifest: Manifest, sizes: Callable[[int], list[tuple[int, int]]]) -> int | None:
    """`sizes` gives the new and the old runs of each query, from how many first runs a query gets."""
    for runs in range(manifest.runs + 1, _MOST_RUNS_ADVISED + 1):
        if runs % 2 and stats.smallest_p(sizes(majority(runs)), "less") <= HALF_LEVEL:
            return runs
    return None


def _against_pin(results: Results, pin: Pin, rows: Sequence[QueryRow]) -> TriggerChange:
    should_trigger = rows[0].should_trigger
    new = [bool(row.correct) for row in rows]
    worse = []
    by_query = []
    if pin.queries is None:  # It has only the rates.
        rate = pin.trigger_accuracy if should_trigger else pin.no_trigger_accuracy
        right = round((rate or 0) * len(rows))
        old = [place < right for place in range(len(rows))]
    else:
        now = first_marks(results, WITH_SKILL)
        pinned = {query.text: query for query in pin.queries if query.should_trigger == should_trigger}
        old = [pinned[row.query].correct for row in rows]
        worse = [row.query for row in rows if pinned[row.query].correct and not row.correct]
        by_query = [(now(row), pinned[row.query].runs) for row in rows]
    # Without repeats on both sides, Fisher's unpaired test can tell more than one within queries.
    repeated = any(len(new_runs) > 1 and len(old_runs) > 1 for new_runs, old_runs in by_query)

    def sizes(first_runs: int) -> list[tuple[int, int]]:
        """Only the queries that were always right when pinned are sure to show a fall."""
        return [(first_runs, len(old_runs)) for _, old_runs in by_query if all(old_runs)]

    return TriggerChange(
        against="pin",
        should_trigger=should_trigger,
        old_rate=stats.mean(old),
        new_rate=stats.mean(new),
        p_value=stats.permutation_p(by_query if repeated else [(new, old)], "less"),
        worse=tuple(worse),
        repeated=repeated,
        collapsed=_collapsed(stats.mean(old), rows),
        runs_to_tell=_runs_to_tell(results.manifest, sizes) if any(len(runs) > 1 for _, runs in by_query) else None,
    )


def _collapsed(old_rate: float | None, rows: Sequence[QueryRow]) -> bool:
    return (old_rate or 0) >= 0.5 and all(row.fired == (0 if row.should_trigger else row.runs) for row in rows)
