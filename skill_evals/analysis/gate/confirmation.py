"""Whether a case that looks broken is broken, on as few fresh runs as will settle it.

Each test reads the fresh runs in the order of their numbers and stops at the first that settles it. So its decision
does not depend on when the runs finished, on how many more were made, or on whether the command was resumed.

Where both versions can be run, pairs of runs are bet on, and a suspect is let go once it could no longer be confirmed.
Where a pin has only its scores, the new version runs alone and is set against them by the permutation test. Those
scores also picked the suspect, so the p-value is multiplied by half the number of cases. If an assertion was lost
outright and the pin has too few runs for any test, the result is incomplete. docs/statistics.md has the figures.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice, takewhile
from statistics import fmean
from typing import Literal

from skill_evals.analysis import scores, stats
from skill_evals.analysis.scores import ArmRuns, Marks
from skill_evals.records import StoredRun

HALF_LEVEL = stats.LEVEL / 2
"""The suite test and the confirmations each get half of the allowed false alarms."""
MOST_PAIRS = 12
_FIRST_RUNS = 3
_MOST_LOST = 3
"""Buying stops once this many fresh runs have errored or gone ungraded."""
_MOST_STAKED = 0.9
_SMALLEST_FALL = 0.3
"""An assertion whose fresh runs pass this much less often is in doubt, even if the test does not confirm it."""
_SLACK = 0.8
"""A suspect is let go once the falls of its pairs add up to less than `_SMALLEST_FALL` for each, less this."""
_FIXED_RUNS = {1: 10, 2: 8}
"""By the number of assertions: a run that is only a pass or a fail says less."""
_USUAL_FIXED_RUNS = 6
MOST_RUNS_ALONE = 30
_ALONE_AT_ONCE = 2
_WATCHED_PER_FAILURE = 4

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

    def in_order(self, arm: ArmRuns) -> Iterator[Marks]:
        """Up to the first run that was never made. One that errored or went ungraded has no marks."""
        runs = {run.record.number: run for run in arm.runs}
        for number in takewhile(runs.__contains__, count(self.first_number)):
            yield graded_marks(runs[number])

    def fresh_marks(self, runs: int) -> tuple[list[Marks], list[Marks]]:
        """The first fresh runs of the new version, and those of the old one."""
        return list(islice(self.in_order(self.fresh_new), runs)), list(islice(self.in_order(self.fresh_old), runs))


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
    return _fell_far(suspect.fallen, new, old if is_paired else suspect.old)


def _fell_far(names: Sequence[str], new: Sequence[Marks], old: Sequence[Marks]) -> list[str]:
    """Those of these assertions that pass at least 30 points less often in the new runs."""
    now = scores.tally(new)
    was = scores.tally(old)
    graded = [name for name in names if name in now and name in was]
    return [name for name in graded if fmean(was[name]) - fmean(now[name]) >= _SMALLEST_FALL - stats.TOLERANCE]


def against_fresh_runs(suspect: Suspect, suspects: int, *, is_patient: bool = False) -> Decision:
    """A test by betting, which may stop at any time: see `stats.bet`. The suspects share the level equally.

    A patient test does not let a suspect go while an assertion is in doubt and could still be confirmed.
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

    for now, was in zip(suspect.in_order(suspect.fresh_new), suspect.in_order(suspect.fresh_old), strict=False):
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
        if is_small and is_patient:
            is_small = not _fell_far(suspect.fallen, *suspect.fresh_marks(read))
        if pairs >= _FIRST_RUNS and (out_of_reach or is_small):
            return decision("not_confirmed", read)
    if read - pairs >= _MOST_LOST:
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


def against_pinned_scores(suspect: Suspect, cases: int) -> Decision | None:
    """The permutation test, made once all the runs are in. They stop early only if it can no longer come out.

    None if it never could. Lucky pinned scores both nominate a case and then count against it, so it is on all the
    assertions and not on those that fell.
    """
    old = scores.rates(suspect.old)
    new: list[float] = []
    read = 0
    most = _runs_alone(suspect, cases)
    if most is None:
        return None

    def p_value(fresh: Sequence[float]) -> float:
        return min(1.0, stats.permutation_p([(fresh, old)], "less") * _stored_penalty(cases))

    def out_of_reach() -> bool:
        return p_value([*new, *[0.0] * (most - len(new))]) > HALF_LEVEL

    if out_of_reach():
        return None
    for marks in suspect.in_order(suspect.fresh_new):
        read += 1
        new += scores.rates([marks], suspect.assertions)
        if out_of_reach():
            return Decision("not_confirmed", read, new, old, p_value(new), _rest_of_batch(read, most - len(new)))
        if len(new) == most:
            return Decision("confirmed", read, new, old, p_value(new))
    return Decision("not_measured", _wanted_alone(read, len(new), most), new, old, p_value(new))


def until_it_passes(suspect: Suspect, pinned_failures: int) -> Decision:
    """For a pin with too few runs for any test: run the new version alone until each fallen assertion has passed.

    If one never does, the outcome stays `not_measured`. The more failures the whole pin holds, the likelier it is that
    a pinned pass was luck, and so the more runs it takes to say that.
    """
    most = min(MOST_RUNS_ALONE, _WATCHED_PER_FAILURE * (pinned_failures + 1))
    old = scores.rates(suspect.old, suspect.fallen)
    failing = set(suspect.fallen)
    new: list[float] = []
    read = 0
    for marks in suspect.in_order(suspect.fresh_new):
        read += 1
        new += scores.rates([marks], suspect.fallen)
        failing -= {name for name, passed in marks.items() if passed}
        if not failing:
            return Decision("not_confirmed", read, new, old, 1.0, _rest_of_batch(read, most - len(new)))
        if len(new) == most:
            return Decision("not_measured", read, new, old, 1.0)
    return Decision("not_measured", _wanted_alone(read, len(new), most), new, old, 1.0)


def _wanted_alone(read: int, graded: int, most: int) -> int:
    """How many runs the new version should have by now, when it runs alone and has not settled its test."""
    if read - graded >= _MOST_LOST:
        return read + _rest_of_batch(read, most - graded)
    return read + 1 + _rest_of_batch(read + 1, most - graded - 1)


def _rest_of_batch(read: int, still_useful: int) -> int:
    """How many more runs start together with this one. Batches have fixed places, so no order of finishing matters."""
    return min(-read % _ALONE_AT_ONCE, still_useful)


def _runs_alone(suspect: Suspect, cases: int) -> int | None:
    """How many runs the new version needs against pinned scores, or None if no number of them could confirm a break.

    It starts at twice the usual number, since the old version's share goes to the new one.
    """
    level = HALF_LEVEL / _stored_penalty(cases)
    options = range(2 * suspect.fixed_runs, MOST_RUNS_ALONE + 1)
    return next((runs for runs in options if stats.smallest_p([(runs, len(suspect.old))], "less") <= level), None)


def _stored_penalty(cases: int) -> float:
    """What a p-value against pinned scores is multiplied by, since any case may have been pinned on lucky ones."""
    return max(1, cases / 2)


def on_fixed_runs(suspects: Sequence[Suspect], cases: int, *, reruns_old: bool) -> list[Decision | None]:
    """The rule of iterations that bought a fixed number of runs, which must keep the result that they were given."""
    if reruns_old:
        planned: list[int | None] = [suspect.fixed_runs for suspect in suspects]
        strata = [
            (scores.rates(each.fresh_new.marks, each.fallen), scores.rates(each.fresh_old.marks, each.fallen))
            for each in suspects
        ]
        p_values = stats.holm([stats.permutation_p([stratum], "less") for stratum in strata])
    else:
        planned = [_runs_alone(suspect, cases) for suspect in suspects]
        strata = [(scores.rates(each.fresh_new.marks, each.assertions), scores.rates(each.old)) for each in suspects]
        p_values = [min(1.0, stats.permutation_p([stratum], "less") * _stored_penalty(cases)) for stratum in strata]

    def decision(runs: int, new: list[float], old: list[float], p_value: float) -> Decision:
        whole = len(new) >= runs and (len(old) >= runs or not reruns_old)
        if p_value <= HALF_LEVEL:
            return Decision("confirmed", runs, new, old, p_value)
        return Decision("not_confirmed" if whole else "not_measured", runs, new, old, p_value)

    return [
        decision(runs, *stratum, p_value) if runs else None
        for runs, stratum, p_value in zip(planned, strata, p_values, strict=True)
    ]
