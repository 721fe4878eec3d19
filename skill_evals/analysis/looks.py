"""Pairs of arms as they stood after each round, for the tests that must allow for an early stop.

The arms may come from different iterations, and each of those stopped for its own reasons. So a test reads them only as
far as the round that all have reached, which makes them one sequence with one stop.
"""

from collections.abc import Iterable, Sequence

from skill_evals.analysis.scores import ArmRuns, CaseRuns
from skill_evals.analysis.stats import Stratum

ArmPair = tuple[ArmRuns, ArmRuns]
"""One case's new runs, and those that they are compared with."""


def lift_pairs(cases: Iterable[CaseRuns]) -> list[ArmPair]:
    """The with-skill arm and the baseline of each case that counts towards the lift."""
    return [(case.new, case.base) for case in cases if case.in_lift]


def common_rounds(pairs: Sequence[ArmPair]) -> int | None:
    """The last round that every adaptive arm has reached. None if the number of runs was fixed in them all."""
    return min((arm.planned for pair in pairs for arm in pair if arm.adaptive), default=None)


def scores_after(pairs: Sequence[ArmPair], rounds: int) -> list[Stratum]:
    """The scores after so many rounds, of the cases that have some on both sides. A fixed arm counts whole."""

    def scores(arm: ArmRuns) -> list[float]:
        return arm.scores_through(rounds) if arm.adaptive else arm.scores

    strata = [(scores(new), scores(old)) for new, old in pairs]
    return [(new, old) for new, old in strata if new and old]


def worst_after(pairs: Sequence[ArmPair], rounds: int, *, rose: bool) -> list[Stratum]:
    """The same, with every missing grade set against a rise, or else against a fall."""

    def filled(arm: ArmRuns, passed: bool) -> list[float]:
        counted = arm.through(rounds) if arm.adaptive else arm
        return counted.filled(passed)

    strata = [(filled(new, not rose), filled(old, rose)) for new, old in pairs]
    return [(new, old) for new, old in strata if new and old]
