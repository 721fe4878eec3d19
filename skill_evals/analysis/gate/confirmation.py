"""Whether a case that looks broken is broken, on as few fresh runs as will settle it.

Each test reads the fresh runs in the order of their numbers and stops at the first that settles it. So its decision
does not depend on when the runs finished, on how many more were made, or on whether the command was resumed.

Where both versions can be run, pairs of runs are bet on, and a suspect is let go once it could no longer be confirmed.
`unpaired.py` has the tests against a pin that has only its scores. docs/evidence.md has the figures.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, takewhile
from statistics import fmean
from typing import Literal

from skill_evals.analysis import scores, stats
from skill_evals.analysis.scores import ArmRuns, Marks
from skill_evals.records import StoredRun

HALF_LEVEL = stats.LEVEL / 2
"""The suite test and the confirmations each get half of the allowed false alarms."""
MOST_PAIRS = 12
MOST_PAIRS_IN_DOUBT = 20
"""Chance alone often leaves some assertion 30 points lower after `MOST_PAIRS`, and seldom keeps it there this long."""
_FIRST_RUNS = 3
MOST_LOST = 3
"""Buying stops once this many fresh runs have errored or gone ungraded."""
_MOST_STAKED = 0.9
_SMALLEST_FALL = 0.3
"""An assertion whose fresh runs pass this much less often is in doubt, even if the test does not confirm it."""
_SLACK = 0.8
"""A suspect is let go once the falls of its pairs add up to less than `_SMALLEST_FALL` for each, less this."""
_FIXED_RUNS = {1: 10, 2: 8}
"""By the number of assertions: a run that is only a pass or a fail says less."""
_USUAL_FIXED_RUNS = 6

Outcome = Literal["confirmed", "not_confirmed", "not_measured"]


@dataclass(frozen=True)
class Suspect:
    """A case that looks broken, with the marks that made it look so, and its fresh runs."""

    new: Sequence[Marks]
    old: Sequence[Marks]
    fallen: Sequence[str]
    fresh_new: ArmRuns
    fresh_old: ArmRuns
    first_number: int
    """Of its fresh runs."""

    @property
    def assertions(self) -> list[str]:
        return list(scores.tally(self.old))

    @property
    def fixed_runs(self) -> int:
        return _FIXED_RUNS.get(len(self.assertions), _USUAL_FIXED_RUNS)

    @cached_property
    def new_in_order(self) -> list[Marks]:
        return self._in_order(self.fresh_new)

    @cached_property
    def old_in_order(self) -> list[Marks]:
        return self._in_order(self.fresh_old)

    def fresh_marks(self, runs: int) -> tuple[list[Marks], list[Marks]]:
        """The first fresh runs of the new version, and those of the old one."""
        return self.new_in_order[:runs], self.old_in_order[:runs]

    def _in_order(self, arm: ArmRuns) -> list[Marks]:
        """Up to the first run that was never made. One that errored or went ungraded has no marks."""
        runs = {run.record.number: run for run in arm.runs}
        return [graded_marks(runs[number]) for number in takewhile(runs.__contains__, count(self.first_number))]


@dataclass(frozen=True)
class Decision:
    """How far the test of one suspect has come."""

    outcome: Outcome
    runs: int
    """The fresh runs an arm that it has read or, while it is unsettled, wants to read."""
    new: Sequence[float]
    old: Sequence[float]
    p_value: float
    ahead: int = 0
    """Further runs that were bought together with the last one that it read."""

    @property
    def wanted(self) -> int:
        return self.runs + self.ahead


def most_suspects(cases: int) -> int:
    """How many of the worst suspects are tested, where every case was run in both versions."""
    return max(2, math.ceil(cases / 10))


def graded_marks(run: StoredRun) -> Marks:
    """A run's marks on all its assertions. One that errored has none."""
    return Marks({}) if scores.errored(run) else scores.all_marks(run)


def in_doubt(suspect: Suspect, decision: Decision, is_paired: bool) -> list[str]:
    """The assertions that fell far in the fresh runs too, if those ended without confirming a break."""
    if decision.outcome != "not_confirmed":
        return []
    new, old = suspect.fresh_marks(decision.runs)
    return fell_far(suspect.fallen, new, old if is_paired else suspect.old)


def fell_far(names: Sequence[str], new: Sequence[Marks], old: Sequence[Marks]) -> list[str]:
    """Those of these assertions that pass at least 30 points less often in the new runs."""
    now = scores.tally(new)
    was = scores.tally(old)
    graded = [name for name in names if name in now and name in was]
    return [name for name in graded if fmean(was[name]) - fmean(now[name]) >= _SMALLEST_FALL - stats.TOLERANCE]


def against_fresh_runs(suspect: Suspect, suspects: int, *, is_patient: bool = False) -> Decision:
    """A test by betting, which may stop at any time: see `stats.bet`. The suspects share the level equally.

    A patient test keeps a suspect for as long as an assertion is in doubt, up to `MOST_PAIRS_IN_DOUBT`.
    """
    new = list(suspect.new)
    old = list(suspect.old)
    goal = suspects / HALF_LEVEL
    wealth = 1.0
    fall = 0.0
    read = 0
    pairs = 0  # Those of the pairs that were read which have grades on both sides.

    def decision(outcome: Outcome, runs: int) -> Decision:
        fresh_new = scores.rates(new[len(suspect.new) :], suspect.fallen)
        fresh_old = scores.rates(old[len(suspect.old) :], suspect.fallen)
        return Decision(outcome, runs, fresh_new, fresh_old, p_value=stats.tidy(min(1.0, suspects / wealth)))

    for now, was in zip(suspect.new_in_order, suspect.old_in_order, strict=False):
        read += 1
        graded = [text for text in suspect.fallen if text in now and text in was]
        if not graded:
            continue
        # The weights and the stake come from earlier runs alone, which is what keeps the bet fair.
        if weights := _weights(new, old, graded):
            seen = _weighted(new, weights), _weighted(old, weights)
            (score_now, score_was) = _weighted([now, was], weights)
            wealth *= stats.bet(seen, score_now, score_was, _MOST_STAKED)
            fall += score_was - score_now
        new.append(now)
        old.append(was)
        pairs += 1
        if wealth >= goal:
            return decision("confirmed", read)
        out_of_reach = wealth * (1 + _MOST_STAKED) ** (2 * (MOST_PAIRS - pairs)) < goal
        is_small = fall < _SMALLEST_FALL * pairs - _SLACK
        if pairs < _FIRST_RUNS or not (out_of_reach or is_small):
            continue
        may_go_on = is_patient and pairs < MOST_PAIRS_IN_DOUBT
        if not (may_go_on and fell_far(suspect.fallen, *suspect.fresh_marks(read))):
            return decision("not_confirmed", read)
    if read - pairs >= MOST_LOST:
        return decision("not_measured", read)
    return decision("not_measured", max(_FIRST_RUNS, read + 1))


def _weights(new: Sequence[Marks], old: Sequence[Marks], texts: Sequence[str]) -> dict[str, float]:
    """Weigh each assertion by the square of its fall so far, so that those that wobbled do not blur one that broke."""
    now = scores.tally(new)
    was = scores.tally(old)
    falls = {text: fmean(was[text]) - fmean(now[text]) for text in texts}
    return {text: fall**2 for text, fall in falls.items() if fall > stats.TOLERANCE}


def _weighted(runs: Sequence[Marks], weights: dict[str, float]) -> list[float]:
    """The score by these weights of each run that was graded on any of their assertions."""
    found = []
    for marks in runs:
        graded = [text for text in weights if text in marks]
        if graded:
            passed = math.fsum(weights[text] for text in graded if marks[text])
            found.append(passed / math.fsum(weights[text] for text in graded))
    return found
