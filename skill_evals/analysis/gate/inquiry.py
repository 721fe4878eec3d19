"""The lazy gate, step by step: screen every case, test the suspects, and then test the suite if it looks lower.

Last, it looks again at the cases that it cleared, if they have had more runs since. Each step starts once the one
before has all its runs, and none starts after a break is confirmed. It is a pure function of the cases' runs, which
says both what they show and which runs are wanted.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from skill_evals.analysis import scores
from skill_evals.analysis.gate import confirmation, unpaired
from skill_evals.analysis.gate.confirmation import Decision, Suspect
from skill_evals.analysis.gate.coverage import Coverage
from skill_evals.analysis.gate.screening import MOST_PROBES, Screening, screen, screen_again
from skill_evals.analysis.gate.suite_fall import FIRST_LOOK, SuiteTest, looks_lower, suite_test
from skill_evals.analysis.scores import CaseRuns

_TESTED_FIRST = 2
"""So many of the worst suspects go first. If one of them broke, the others cannot change the answer."""


@dataclass(frozen=True)
class Trial:
    """The test of one suspect on fresh runs."""

    screening: Screening
    suspect: Suspect
    decision: Decision
    is_paired: bool
    """Whether the older version gets fresh runs too."""
    can_confirm: bool = True

    @property
    def is_waiting(self) -> bool:
        new, old = self.suspect.fresh_marks(self.decision.runs)
        return len(new) < self.decision.runs or (self.is_paired and len(old) < self.decision.runs)

    @property
    def in_doubt(self) -> list[str]:
        return confirmation.in_doubt(self.suspect, self.decision, self.is_paired)

    @property
    def stayed_lost(self) -> bool:
        """Whether an assertion that it lost has failed in every fresh run too."""
        new, _ = self.suspect.fresh_marks(self.decision.runs)
        results = scores.tally(new)
        return any(name in results and not any(results[name]) for name in self.suspect.fallen)


@dataclass(frozen=True)
class Inquiry:
    """All that the lazy gate has found so far."""

    screenings: Sequence[Screening]
    trials: Sequence[Trial] = ()
    suite: SuiteTest = SuiteTest()
    is_waiting: bool = False
    """Whether it wants a run that has not been made."""

    @property
    def found_a_break(self) -> bool:
        return self.suite.outcome == "fell" or _any_confirmed(self.trials)

    @property
    def untried(self) -> list[Screening]:
        """The suspects that got no fresh runs, worst first."""
        tried = {trial.screening.case.case.key for trial in self.trials}
        return [each for each in _suspects(self.screenings) if each.case.case.key not in tried]


def inquire(
    cases: Sequence[CaseRuns],
    covered: Coverage | None,
    *,
    can_run: bool,
    max_runs: int,
    confirms: bool = True,
    looks_again: bool = True,
) -> Inquiry:
    """Hold these cases to the old version, or to a pin as far as that `covered` them.

    `can_run` is whether the older version can be run. Without `confirms`, no fresh run is read or wanted, and only the
    suite is tested. Without `looks_again`, the last step is left out.
    """
    may_probe = can_run and (confirms or covered is None)
    most_probes = min(MOST_PROBES, max_runs) if may_probe else 0
    screenings = []
    for case in cases:
        pinned = covered.marks.get(case.case.key) if covered else None
        if covered is None or pinned:
            screenings.append(screen(case, pinned, may_repeat=confirms, most_probes=most_probes))
    if any(each.is_waiting for each in screenings):
        return Inquiry(screenings, is_waiting=True)

    suspects = _suspects(screenings)
    trials: list[Trial] = []
    if confirms:
        for group in (suspects[:_TESTED_FIRST], suspects[_TESTED_FIRST:]):
            trials += _trials(group, screenings, can_run)
            is_waiting = any(trial.is_waiting for trial in trials)
            if is_waiting or _any_confirmed(trials):
                return Inquiry(screenings, trials, is_waiting=is_waiting)

    # Fresh pairs clear a case that a new model broke in both versions. Only the pinned scores can show that fall.
    lost_cases = sum(trial.stayed_lost for trial in trials) if confirms else len(suspects)
    fell_from_pin = covered is not None and confirms and lost_cases >= 2
    suite = SuiteTest()
    if fell_from_pin or looks_lower(screenings):
        # With more runs than the first look has, one case alone could make the suite's fall significant.
        most_runs = max_runs if confirms else min(max_runs, FIRST_LOOK)
        runs_old = may_probe and any(len(each.pinned) < FIRST_LOOK for each in screenings)
        suite = suite_test(screenings, most_runs, runs_old=runs_old, has_lost_cases=lost_cases >= 2)
    found = Inquiry(screenings, trials, suite, is_waiting=suite.outcome == "not_measured")
    if found.is_waiting or found.found_a_break or not (confirms and looks_again):
        return found
    return _with_second_look(found, most_probes, can_run)


def _with_second_look(found: Inquiry, most_probes: int, can_run: bool) -> Inquiry:
    """Test the cases that their first runs cleared, and that have lost an assertion over all their runs."""
    screenings = [screen_again(each, most_probes) or each for each in found.screenings]
    found = replace(found, screenings=screenings)
    if any(each.is_waiting for each in screenings):
        return replace(found, is_waiting=True)
    trials = _trials(found.untried, screenings, can_run)
    return replace(found, trials=[*found.trials, *trials], is_waiting=any(trial.is_waiting for trial in trials))


def _suspects(screenings: Sequence[Screening]) -> list[Screening]:
    """The cases that lost an assertion, worst first."""
    pairs = [(each, each.pair) for each in screenings if each.lost]
    falls = [(each, pair.fall) for each, pair in pairs if pair]
    return [each for each, _ in sorted(falls, key=lambda item: -item[1])]


def _suspect(screening: Screening) -> Suspect:
    case = screening.case
    first_number = case.first_fresh_run + screening.repeats
    return Suspect(screening.new, screening.old, screening.lost, case.fresh_new, case.fresh_old, first_number)


def _trials(group: Sequence[Screening], screenings: Sequence[Screening], can_run: bool) -> list[Trial]:
    """The tests of some suspects, each with its share of the level among all the `screenings`."""
    if not group:
        return []
    if can_run:
        return _paired_trials(group, len(_suspects(screenings)))
    return _unpaired_trials(group, screenings)


def _paired_trials(group: Sequence[Screening], suspects: int) -> list[Trial]:
    trials = []
    for screening in group:
        suspect = _suspect(screening)
        decision = confirmation.against_fresh_runs(suspect, suspects, is_patient=True)
        trials.append(Trial(screening, suspect, decision, is_paired=True))
    return trials


def _unpaired_trials(group: Sequence[Screening], screenings: Sequence[Screening]) -> list[Trial]:
    failed_in_suite = sum(len(each.failing) for each in screenings)
    pinned_failures = sum(not passed for each in screenings for marks in each.pinned for passed in marks.values())
    trials = []
    for screening in group:
        suspect = _suspect(screening)
        tested = unpaired.on_failed_assertions(suspect, screening.failing, failed_in_suite)
        decision = tested or unpaired.until_it_passes(suspect, pinned_failures)
        trials.append(Trial(screening, suspect, decision, is_paired=False, can_confirm=tested is not None))
    return trials


def _any_confirmed(trials: Sequence[Trial]) -> bool:
    return any(trial.decision.outcome == "confirmed" for trial in trials)
