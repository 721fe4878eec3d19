"""The lazy gate's test of the whole suite, for a fall that is too small in any one case, or that both versions share.

Every case gets the same number of runs, and those go into the permutation test at one or two looks, which share the
level. The runs are bought only if the suite looks lower. That cannot raise a false alarm: it only leaves out tests that
a design with all the runs would have made.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from skill_evals.analysis import scores, stats
from skill_evals.analysis.gate.case_pairs import CasePair
from skill_evals.analysis.gate.confirmation import HALF_LEVEL, graded_marks
from skill_evals.analysis.gate.screening import Screening
from skill_evals.analysis.scores import ArmRuns, Marks

FIRST_LOOK = 3
_FIRST_SHARE = 0.25
"""Of the level, if there is a second look."""
_PROMISING = 0.2
"""The second look is bought only after a p-value as small as this."""
_WIDE_FALL = 0.06
"""The suite looks lower if the cases that keep failing take this much off its pass rate."""
_COLLAPSE = 0.5

SuiteOutcome = Literal["not_needed", "no_fall", "fell", "too_few_runs", "not_measured"]


@dataclass(frozen=True)
class SuiteTest:
    """How far the test of the whole suite has come."""

    outcome: SuiteOutcome = "not_needed"
    runs: int = 0
    """That it wants of every case in the lift."""
    runs_old: bool = False
    """Whether it wants as many of the older version."""
    strata: Sequence[stats.Stratum] = ()
    p_value: float | None = None
    """One-sided, and adjusted for the looks."""


def looks_lower(screenings: Sequence[Screening]) -> bool:
    """Whether several cases keep failing, and score so much below the older version that the suite may have fallen."""
    in_lift = [each for each in screenings if each.case.in_lift]
    pairs = [each.pair for each in in_lift if each.keeps_failing]
    falls = [pair.fall for pair in pairs if pair and pair.stratum]
    return sum(fall > 0 for fall in falls) >= 2 and sum(falls) >= _WIDE_FALL * len(in_lift)


def suite_test(screenings: Sequence[Screening], most_runs: int, *, runs_old: bool, has_lost_cases: bool) -> SuiteTest:
    """Replay the test, on at most `most_runs` runs an arm.

    It is against the pinned scores, if there are any, and against runs of the older version, if `runs_old`. Where it is
    against both, they share the level. `has_lost_cases` is whether several cases have an assertion that was lost and
    has not passed since. Then a collapse that no result could make significant does not pass.
    """
    looks = [(most_runs, 1.0)]
    if most_runs > FIRST_LOOK:
        looks = [(FIRST_LOOK, _FIRST_SHARE), (most_runs, 1 - _FIRST_SHARE)]
    for runs, share_of_look in looks:
        sides = _comparisons(screenings, runs, runs_old)
        if not sides:
            return SuiteTest("not_measured", runs, runs_old)
        share = share_of_look / len(sides)
        p_values = [stats.permutation_p(strata, "less") for strata in sides]
        least = min(p_values)
        adjusted = min(1.0, stats.tidy(least / share))
        if adjusted <= HALF_LEVEL:
            return SuiteTest("fell", runs, runs_old, sides[p_values.index(least)], adjusted)
        if least > _PROMISING:
            break
    strata = sides[0]
    has_collapsed = has_lost_cases and sum(stats.differences(strata)) <= -_COLLAPSE * len(strata)
    is_too_small = stats.smallest_p(stats.sizes(strata), "less") / share > HALF_LEVEL
    return SuiteTest("too_few_runs" if has_collapsed and is_too_small else "no_fall", runs, runs_old, strata, adjusted)


def _comparisons(screenings: Sequence[Screening], runs: int, runs_old: bool) -> list[list[stats.Stratum]]:
    """The cases' first runs beside the pin's, and beside the older version's. Empty until all of them are made."""
    beside_pin = []
    beside_old = []
    for each in screenings:
        if not each.case.in_lift:
            continue
        new = _first(each.case.new, runs)
        old = _first(each.case.probes, runs if runs_old else 0)
        if new is None or old is None:
            return []
        if each.pinned:
            guarded = scores.tally(each.pinned)
            new = [marks.only(guarded) for marks in new]
        beside_pin.append(CasePair.of(each.case, new, each.pinned))
        beside_old.append(CasePair.of(each.case, new, old))
    sides = [[pair.stratum for pair in pairs if pair and pair.stratum] for pairs in (beside_pin, beside_old)]
    return [strata for strata in sides if strata]


def _first(arm: ArmRuns, runs: int) -> list[Marks] | None:
    made = [run for run in arm.runs if run.record.number <= runs]
    return [graded_marks(run) for run in made] if len(made) == runs else None
