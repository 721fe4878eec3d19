"""This version against an older one: did the suite fall, and did a single case break?

A suite-wide test misses most single broken cases, and testing every case alone raises false alarms. So the runs that
the user asked for only nominate suspects, which are then tested on fresh runs. docs/statistics.md has the figures.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Literal

from skill_evals.analysis import scores, stats
from skill_evals.analysis.cases import Count
from skill_evals.analysis.gate import confirmation
from skill_evals.analysis.gate.confirmation import HALF_LEVEL, Decision, Outcome, Suspect
from skill_evals.analysis.gate.coverage import Coverage
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.gate.reference import Reference
from skill_evals.analysis.scores import CaseRuns, Marks
from skill_evals.analysis.verdict import decide_on_scores
from skill_evals.records import Version
from skill_evals_runner.data import Data

_SUSPECT_FALL = 0.35


class Flip(Data):
    """An assertion that passed in most runs of one version and failed in most runs of the other."""

    case: str
    assertion: str
    old: Count
    new: Count

    @property
    def broken(self) -> bool:
        return self.new.mostly_failed


class Confirmation(Data):
    """The test, on fresh runs, of one case that looked broken."""

    key: str
    case: str
    assertions: tuple[str, ...]
    """Those that fell in the requested runs."""
    fall: float
    """Of the case's pass rate, in the requested runs."""
    planned: int
    """Fresh runs per arm: those that settled it, or that it is waiting for."""
    new_scores: tuple[float, ...]
    old_scores: tuple[float, ...]
    """Of fresh runs or, if the pinned version could not be run, from the pin."""
    new_rate: float | None
    old_rate: float | None
    p_value: float | None
    """One-sided, and adjusted for testing several cases."""
    outcome: Outcome


class Regression(Data):
    """How this version scored against the old version or the pin."""

    against: Literal["old_version", "pin"]
    version: Version | None
    fresh: bool
    """Whether confirmation can run the older version again."""
    cases: int
    old_rate: float | None
    new_rate: float | None
    change: float | None
    """New minus old."""
    interval: stats.Interval | None
    p_value: float | None
    """One-sided, for a fall."""
    fell: bool
    rose: bool = False
    """Whether it is significantly above the pin. Against an old version, the verdict says that."""
    confirmations: tuple[Confirmation, ...]
    unchecked: tuple[str, ...]
    """Cases that looked broken and got no fresh runs."""
    declined: bool = False
    """Whether `--no-confirm` was given."""
    broken: tuple[Flip, ...]
    fixed: tuple[Flip, ...]
    not_compared: tuple[str, ...]
    """Cases that are not in the pin, or have changed since."""
    untestable: tuple[str, ...] = ()
    """Those of `unchecked` that lost an assertion outright, with too few pinned runs for any test to confirm it."""

    @property
    def confirmed(self) -> list[Confirmation]:
        return [item for item in self.confirmations if item.outcome == "confirmed"]

    @property
    def has_open_suspects(self) -> bool:
        """Whether a case looked broken, and no test has settled that."""
        return bool(self.unchecked) or any(item.outcome == "not_measured" for item in self.confirmations)


@dataclass(frozen=True)
class CasePair:
    """One case's marks in both versions, on the assertions that both were graded on."""

    case: CaseRuns
    new: Sequence[Marks]
    old: Sequence[Marks]

    @cached_property
    def stratum(self) -> stats.Stratum | None:
        """Its scores in the suite's test. None if nothing in it counts towards the lift."""
        counted = scores.tally(self.case.new.marks) if self.case.in_lift else {}
        new = scores.rates(self.new, counted)
        old = scores.rates(self.old, counted)
        return (new, old) if new and old else None

    @cached_property
    def fall(self) -> float:
        """How much lower its pass rate is now."""
        stratum = self.stratum or (scores.rates(self.new), scores.rates(self.old))
        return stats.tidy(-stats.differences([stratum])[0])

    @cached_property
    def assertions(self) -> dict[str, tuple[list[bool], list[bool]]]:
        """Each assertion's new results and its old ones."""
        old = scores.tally(self.old)
        return {text: (new, old[text]) for text, new in scores.tally(self.new).items() if text in old}

    @property
    def fallen(self) -> list[str]:
        """The assertions that pass less often now."""
        return [text for text, (new, old) in self.assertions.items() if fmean(new) < fmean(old) - stats.TOLERANCE]

    @property
    def flips(self) -> list[Flip]:
        found = []
        for text, (new, old) in self.assertions.items():
            now = Count.of(new)
            was = Count.of(old)
            if (now.mostly_failed and was.mostly_passed) or (now.mostly_passed and was.mostly_failed):
                found.append(Flip(case=self.case.label, assertion=text, old=was, new=now))
        return found

    @property
    def lost_an_assertion(self) -> bool:
        return any(all(old) and not any(new) for new, old in self.assertions.values())

    @property
    def looks_broken(self) -> bool:
        # One lost assertion among many hardly moves the case's rate, yet it is the commonest way for an edit to break.
        return self.lost_an_assertion or (self.fall >= _SUSPECT_FALL and bool(self.fallen))


def lost_outright(broken: Sequence[Flip]) -> tuple[str, ...]:
    """The cases with an assertion that always passed on the old side, and never on the new."""
    lost = [flip.case for flip in broken if flip.old.passed == flip.old.graded and not flip.new.passed]
    return tuple(dict.fromkeys(lost))


def regression(
    cases: Sequence[CaseRuns], reference: Reference, policy: Policy, covered: Coverage | None = None
) -> Regression | None:
    """Compare these cases with the old version, or with the pin as far as that `covered` them.

    None if there is neither, or no case counts towards the lift.
    """
    older = reference.older
    if older is None or not any(case.in_lift for case in cases):
        return None
    pairs = case_pairs(cases, policy, covered)
    strata = [pair.stratum for pair in pairs if pair.stratum]
    differences = stats.differences(strata)
    p_value = stats.permutation_p(strata, "less") if strata else None

    tests = _tests_of_suspects(pairs, reference, policy)
    flips = [flip for pair in pairs for flip in pair.flips]

    return Regression(
        against=older.name,
        version=older.version,
        fresh=older.can_run,
        cases=len(strata),
        old_rate=stats.mean(fmean(old) for _, old in strata),
        new_rate=stats.mean(fmean(new) for new, _ in strata),
        change=stats.mean(differences),
        interval=stats.t_interval(differences),
        p_value=p_value,
        fell=p_value is not None and p_value <= HALF_LEVEL,
        rose=covered is not None and _rose(strata),
        confirmations=tests.confirmations,
        unchecked=tests.unchecked,
        declined=policy.no_confirm,
        broken=tuple(flip for flip in flips if flip.broken),
        fixed=tuple(flip for flip in flips if not flip.broken),
        not_compared=_outside_the_pin(cases, pairs, covered) if covered else (),
        untestable=tests.untestable,
    )


def fresh_runs_wanted(
    cases: Sequence[CaseRuns], reference: Reference, policy: Policy, covered: Coverage | None = None
) -> dict[str, int]:
    """By case key, how many fresh runs each arm should have by now."""
    decisions = _decisions(case_pairs(cases, policy, covered), reference, policy)
    return {pair.case.case.key: decision.runs for pair, decision in decisions if decision}


def case_pairs(cases: Sequence[CaseRuns], policy: Policy, covered: Coverage | None) -> list[CasePair]:
    """The cases that have marks on both sides. The old side is the pin's if there is one, and else the baseline's."""
    pairs = []
    for case in cases:
        old = covered.marks.get(case.case.key, ()) if covered else case.base.all_marks
        new = case.new.all_marks
        if policy.confirmation == "fixed":  # Under that rule, nothing outside the lift is a suspect.
            new = case.new.marks if case.in_lift else []
        common = set[str]().union(*new) & set[str]().union(*old)
        if common:
            pairs.append(CasePair(case, _on_common_ground(new, common), _on_common_ground(old, common)))
    return pairs


def _rose(strata: Sequence[stats.Stratum]) -> bool:
    return sum(stats.differences(strata)) > 0 and decide_on_scores(strata).result == "better"


def _on_common_ground(runs: Sequence[Marks], common: set[str]) -> list[Marks]:
    """The marks of these runs on the assertions that both sides have.

    A run that lacks one of those grades has a score on easier or harder ground, so it counts only if none is whole.
    """
    narrowed = [marks.only(common) for marks in runs]
    whole = [marks for marks in narrowed if len(marks) == len(common)]
    return whole or [marks for marks in narrowed if marks]


def _outside_the_pin(cases: Sequence[CaseRuns], pairs: Sequence[CasePair], covered: Coverage) -> tuple[str, ...]:
    """The cases that the pin has no scores for. One whose own runs all errored is a gap of another kind."""
    compared = {pair.case.case.key for pair in pairs if pair.stratum}
    unpaired = [case for case in cases if case.in_lift and case.case.key not in compared]
    return tuple(case.label for case in unpaired if case.new.marks or case.case.key not in covered.marks)


@dataclass(frozen=True)
class _SuspectTests:
    """What became of the cases that look broken. The fields are those of `Regression`."""

    confirmations: tuple[Confirmation, ...]
    unchecked: tuple[str, ...]
    untestable: tuple[str, ...]


def _tests_of_suspects(pairs: Sequence[CasePair], reference: Reference, policy: Policy) -> _SuspectTests:
    confirmations = []
    untestable = []
    for pair, decision in _decisions(pairs, reference, policy):
        if decision:
            confirmations.append(_confirmation(pair, decision))
        elif pair.lost_an_assertion and policy.confirmation != "fixed":
            untestable.append(pair.case.label)
    tested = {item.key for item in confirmations}
    unchecked = [pair.case.label for pair in _suspects(pairs, policy) if pair.case.case.key not in tested]
    return _SuspectTests(tuple(confirmations), tuple(unchecked), tuple(untestable))


def _suspects(pairs: Sequence[CasePair], policy: Policy) -> list[CasePair]:
    """The cases that look broken, worst first."""
    if policy.confirmation is None:
        return []
    return sorted((pair for pair in pairs if pair.looks_broken), key=lambda pair: -pair.fall)


def _decisions(
    pairs: Sequence[CasePair], reference: Reference, policy: Policy
) -> list[tuple[CasePair, Decision | None]]:
    """The cases to confirm, worst first, each with how far its test has come. None if no test could confirm it."""
    # Fresh runs that were bought already count, whatever the options are now.
    has_fresh_runs = any(pair.case.fresh_new.all_marks for pair in pairs)
    if reference.older is None or not (policy.buys_fresh_runs(reference) or has_fresh_runs):
        return []
    worst = _suspects(pairs, policy)[: max(2, math.ceil(len(pairs) / 10))]
    suspects = [
        Suspect(pair.new, pair.old, pair.fallen, pair.case.fresh_new, pair.case.fresh_old, pair.case.first_fresh_run)
        for pair in worst
    ]
    if policy.confirmation == "fixed":
        decisions = confirmation.on_fixed_runs(suspects, len(pairs), reruns_old=reference.older.can_run)
    elif reference.older.can_run:
        decisions = [confirmation.against_fresh_runs(suspect, len(suspects)) for suspect in suspects]
    else:
        decisions = [confirmation.against_pinned_scores(suspect, len(pairs)) for suspect in suspects]
    return list(zip(worst, decisions, strict=True))


def _confirmation(pair: CasePair, decision: Decision) -> Confirmation:
    return Confirmation(
        key=pair.case.case.key,
        case=pair.case.label,
        assertions=tuple(pair.fallen),
        fall=pair.fall,
        planned=decision.runs,
        new_scores=tuple(decision.new),
        old_scores=tuple(decision.old),
        new_rate=stats.mean(decision.new),
        old_rate=stats.mean(decision.old),
        p_value=decision.p_value if decision.new and decision.old else None,
        outcome=decision.outcome,
    )
