"""The lazy gate's test of the whole suite, for a fall that is too small in any one case, or that both versions share.

Every case gets the same number of runs, and those go into the permutation test at one or two looks, which share the
level. The runs are bought only if the suite looks lower. That cannot raise a false alarm: it only leaves out tests that
a design with all the runs would have made.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from skill_evals.analysis import stats
from skill_evals.analysis.gate.case_pairs import CasePair
from skill_evals.analysis.gate.confirmation import HALF_LEVEL, graded_marks
from skill_evals.analysis.gate.screening import Screening
from skill_evals.analysis.scores import ArmRuns, Marks

FIRST_LOOK = 3
_FIRST_SHARE = 0.4
"""Of the level, if there is a second look."""
_PROMISING = 0.2
"""The second look is bought only after a p-value as small as this."""
_WIDE_FALL = 0.08
_COLLAPSE = 0.5

SuiteOutcome = Literal["not_needed", "no_fall", "fell", "too_few_runs", "not_measured"]


@dataclass(frozen=True)
class SuiteTest:
    """How far the test of the whole suite has come."""

    outcome: SuiteOutcome = "not_needed"
    runs: int = 0
    """That it wants of every case in the lift, in each version that it runs."""
    strata: Sequence[stats.Stratum] = ()
    p_value: float | None = None
    """One-sided, and adjusted for the looks."""


def looks_lower(screenings: Sequence[Screening]) -> bool:
    """Whether several cases keep failing, and score so much below the older version that the suite may have fallen."""
    in_lift = [each for each in screenings if each.case.in_lift]
    pairs = [each.pair for each in in_lift if each.keeps_failing]
    falls = [pair.fall for pair in pairs if pair and pair.stratum]
    return sum(fall > 0 for fall in falls) >= 2 and sum(falls) >= _WIDE_FALL * len(in_lift)


def suite_test(screenings: Sequence[Screening], most_runs: int, *, has_lost_cases: bool) -> SuiteTest:
    """Replay the test, on at most `most_runs` runs an arm.

    `has_lost_cases` is whether several cases have an assertion that was lost and has not passed since. Then a collapse
    that no result could make significant does not pass.
    """
    looks = [(most_runs, 1.0)]
    if most_runs > FIRST_LOOK:
        looks = [(FIRST_LOOK, _FIRST_SHARE), (most_runs, 1 - _FIRST_SHARE)]
    for runs, share in looks:
        strata = _strata(screenings, runs)
        if not strata:
            return SuiteTest("not_measured", runs)
        p_value = stats.permutation_p(strata, "less")
        adjusted = min(1.0, stats.tidy(p_value / share))
        if adjusted <= HALF_LEVEL:
            return SuiteTest("fell", runs, strata, adjusted)
        if p_value > _PROMISING:
            break
    has_collapsed = has_lost_cases and sum(stats.differences(strata)) <= -_COLLAPSE * len(strata)
    is_too_small = stats.smallest_p(stats.sizes(strata), "less") / share > HALF_LEVEL
    return SuiteTest("too_few_runs" if has_collapsed and is_too_small else "no_fall", runs, strata, adjusted)


def _strata(screenings: Sequence[Screening], runs: int) -> list[stats.Stratum]:
    """The scores of each case's first runs, against the pin's or the old version's. Empty until all are made."""
    strata = []
    for each in screenings:
        if not each.case.in_lift:
            continue
        new = _first(each.case.new, runs)
        old = each.pinned or _first(each.case.probes, runs)
        if new is None or old is None:
            return []
        pair = CasePair.of(each.case, new, old)
        if pair and pair.stratum:
            strata.append(pair.stratum)
    return strata


def _first(arm: ArmRuns, runs: int) -> list[Marks] | None:
    made = [run for run in arm.runs if run.record.number <= runs]
    return [graded_marks(run) for run in made] if len(made) == runs else None
