"""Rounds with the skill, for a result that is compared with its pin's scores and may have lost something.

One run can neither show a fall nor tell it from a slip. Every case takes part in each round, so none weighs more for
having failed. The test of the fall allows for any stop.
"""

from collections.abc import Sequence
from itertools import cycle, islice

from skill_evals.analysis import sequential, stats
from skill_evals.analysis.gate.case_pairs import CasePair
from skill_evals.analysis.gate.confirmation import HALF_LEVEL
from skill_evals.analysis.gate.coverage import Coverage
from skill_evals.analysis.sampling.wants import Ended, Schedule, Want, first
from skill_evals.analysis.scores import CaseRuns
from skill_evals.records import WITH_SKILL

_RUNS_FOR_A_LOSS = 3
"""An assertion that is still lost after so many runs was no slip."""


def beside_pin(cases: Sequence[CaseRuns], covered: Coverage, max_runs: int) -> Schedule:
    """The rounds that are needed so far. They go on while an assertion that the pin passes mostly fails."""
    rounds, ended = _replay(cases, covered, min(max_runs, sequential.LAST_ROUND))
    return Schedule([Want(case.case.key, WITH_SKILL, first(rounds)) for case in cases], ended)


def _replay(cases: Sequence[CaseRuns], covered: Coverage, limit: int) -> tuple[int, Ended]:
    for number in first(limit):
        arms = [case.new.through(number) for case in cases]
        if any(len(arm.runs) < number for arm in arms):
            return number, "stopped"
        pairs = []
        for case, arm in zip(cases, arms, strict=True):
            if pair := CasePair.of(case, arm.all_marks, covered.marks.get(case.case.key, ())):
                pairs.append(pair)
        strata = [pair.stratum for pair in pairs if pair.stratum]
        has_lost = any(flip.broken for pair in pairs for flip in pair.flips)
        if not has_lost or _shows_a_fall(strata, number):
            return number, "settled"
        if _RUNS_FOR_A_LOSS <= number < limit and not _shows_a_fall(_carried_on(strata, limit), limit):
            return number, "futile"
    return limit, "limit"


def _shows_a_fall(strata: Sequence[stats.Stratum], round_number: int) -> bool:
    return sequential.p_value({round_number: strata}, "less") <= HALF_LEVEL


def _carried_on(strata: Sequence[stats.Stratum], rounds: int) -> list[stats.Stratum]:
    """The scores after so many rounds, if the later runs went as these did."""
    return [(list(islice(cycle(new), rounds)), old) for new, old in strata]
