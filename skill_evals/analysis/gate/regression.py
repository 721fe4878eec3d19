"""This version against an older one: did the suite fall, and did a single case break?

A suite-wide test misses most single broken cases, and testing every case alone raises false alarms. So the first runs
only nominate suspects, which are then tested on fresh runs. docs/evidence.md has the figures.
"""

from collections.abc import Sequence
from statistics import fmean
from typing import Literal

from skill_evals.analysis import scores, stats
from skill_evals.analysis.cases import Count
from skill_evals.analysis.gate import confirmation
from skill_evals.analysis.gate.case_pairs import CasePair, Counts, Flip, case_pairs
from skill_evals.analysis.gate.confirmation import HALF_LEVEL, Decision, Outcome, Suspect
from skill_evals.analysis.gate.coverage import Coverage
from skill_evals.analysis.gate.fixed_rule import on_fixed_runs
from skill_evals.analysis.gate.inquiry import Inquiry, inquire
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.gate.reference import OldVersion, Pinned, Reference
from skill_evals.analysis.gate.suite_fall import SuiteOutcome
from skill_evals.analysis.gate.unpaired import against_pinned_scores
from skill_evals.analysis.scores import CaseRuns
from skill_evals.analysis.verdict import suite_change
from skill_evals.records import Version
from skill_evals_runner.data import Data


class Confirmation(Data):
    """The test, on fresh runs, of one case that looked broken."""

    key: str
    case: str
    assertions: tuple[str, ...]
    """Those that fell in the first runs."""
    fall: float
    """Of the case's pass rate, in the first runs."""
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
    counts: tuple[Counts, ...] = ()
    """Of each of `assertions`, over the first runs and the fresh ones. The largest fall comes first."""
    in_doubt: tuple[Counts, ...] = ()
    """Those of `counts` that fell by 30 points or more in the fresh runs too, if the outcome is `not_confirmed`."""


class SharedFailure(Data):
    """An assertion that the new version fails and the older one never passed, so the edit is not to blame."""

    key: str
    case: str
    assertion: str


class LazyGate(Data):
    """What the lazy gate ran, and what it left out."""

    finished: bool
    """False if it wants runs that were never made, or if errors left a failure uncompared."""
    cases: int
    """That were held to the older version, those outside the lift among them."""
    passed: int
    """Those that were cleared by runs of the new version in which every assertion passed."""
    old_cases: int
    """Those that the older version ran."""
    suite: SuiteOutcome
    """Of the test of the whole suite, which is `not_needed` unless the suite looks lower."""
    shared_failures: tuple[SharedFailure, ...]


class Regression(Data):
    """How this version scored against the old version or the pin."""

    against: Literal["old_version", "pin"]
    version: Version | None
    fresh: bool
    """Whether confirmation can run the older version again."""
    cases: int
    old_rate: float | None
    """Null, like `change`, if the lazy gate ran the old version only where the new one failed."""
    new_rate: float | None
    change: float | None
    """New minus old."""
    interval: stats.Interval | None
    p_value: float | None
    """One-sided, for a fall. Null if the lazy gate had no need to test the suite."""
    fell: bool
    rose: bool = False
    """Whether it is significantly above the pin. Against an old version, the verdict says that."""
    confirmations: tuple[Confirmation, ...] = ()
    unchecked: tuple[str, ...] = ()
    """Cases that looked broken and got no test."""
    declined: bool = False
    """Whether `--no-confirm` was given."""
    broken: tuple[Flip, ...]
    fixed: tuple[Flip, ...]
    not_compared: tuple[str, ...]
    """Cases that are not in the pin, or have changed since."""
    untestable: tuple[str, ...] = ()
    """Those of `unchecked` that lost an assertion outright, with too few pinned runs for any test to confirm it."""
    lazy: LazyGate | None = None
    """Null unless the older version was run only where the new one failed."""

    @property
    def confirmed(self) -> list[Confirmation]:
        return [item for item in self.confirmations if item.outcome == "confirmed"]

    @property
    def doubted(self) -> list[Confirmation]:
        """The cases that were neither confirmed broken nor cleared."""
        return [item for item in self.confirmations if item.in_doubt]

    @property
    def has_open_suspects(self) -> bool:
        """Whether a case looked broken, and no test has settled that."""
        if self.lazy and (not self.lazy.finished or self.lazy.suite == "too_few_runs"):
            return True
        return bool(self.unchecked) or any(item.outcome == "not_measured" for item in self.confirmations)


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
    if policy.is_lazy:
        return _when_lazy(cases, pairs, reference, older, policy, covered)
    found = _of_the_suite(cases, pairs, [pair.stratum for pair in pairs if pair.stratum], older, policy, covered)

    confirmations = []
    untestable = []
    for pair, suspect, decision in _decisions(pairs, reference, policy):
        if decision:
            confirmations.append(_confirmation(pair, suspect, decision, older.can_run))
        elif pair.lost_an_assertion and policy.confirmation != "fixed":
            untestable.append(pair.case.label)
    tested = {item.key for item in confirmations}
    unchecked = [pair.case.label for pair in _suspects(pairs, policy) if pair.case.case.key not in tested]
    return _with_suspects(found, confirmations, unchecked, untestable)


def fresh_runs_wanted(
    cases: Sequence[CaseRuns], reference: Reference, policy: Policy, covered: Coverage | None = None
) -> dict[str, int]:
    """By case key, how many fresh runs each arm should have by now, where every case was run in both versions."""
    decisions = _decisions(case_pairs(cases, policy, covered), reference, policy)
    return {pair.case.case.key: decision.wanted for pair, _, decision in decisions if decision}


def _of_the_suite(
    cases: Sequence[CaseRuns],
    pairs: Sequence[CasePair],
    strata: Sequence[stats.Stratum],
    older: OldVersion | Pinned,
    policy: Policy,
    covered: Coverage | None,
) -> Regression:
    """The rates and the test of these strata, and the assertions whose usual result changed. It has no suspects."""
    differences = stats.differences(strata)
    tested = suite_change(strata, cases, against_pin=covered is not None)
    flips = [flip for pair in pairs for flip in pair.flips]
    return Regression(
        against=older.name,
        version=older.version,
        fresh=older.can_run,
        cases=len(strata),
        old_rate=stats.mean(fmean(old) for _, old in strata),
        new_rate=stats.mean(fmean(new) for new, _ in strata),
        change=stats.mean(differences),
        interval=tested.interval,
        p_value=tested.p_value,
        fell=tested.p_value is not None and tested.p_value <= HALF_LEVEL,
        rose=covered is not None and tested.rose,
        declined=policy.no_confirm,
        broken=tuple(flip for flip in flips if flip.broken),
        fixed=tuple(flip for flip in flips if not flip.broken),
        not_compared=_outside_the_pin(cases, pairs, covered) if covered else (),
    )


def _with_suspects(
    found: Regression, confirmations: Sequence[Confirmation], unchecked: Sequence[str], untestable: Sequence[str]
) -> Regression:
    tests = {"confirmations": tuple(confirmations), "unchecked": tuple(unchecked), "untestable": tuple(untestable)}
    return found.model_copy(update=tests)


def _outside_the_pin(cases: Sequence[CaseRuns], pairs: Sequence[CasePair], covered: Coverage) -> tuple[str, ...]:
    """The cases that the pin has no scores for. One whose own runs all errored is a gap of another kind."""
    compared = {pair.case.case.key for pair in pairs if pair.stratum}
    unpaired = [case for case in cases if case.in_lift and case.case.key not in compared]
    return tuple(case.label for case in unpaired if case.new.marks or case.case.key not in covered.marks)


def _when_lazy(
    cases: Sequence[CaseRuns],
    pairs: Sequence[CasePair],
    reference: Reference,
    older: OldVersion | Pinned,
    policy: Policy,
    covered: Coverage | None,
) -> Regression:
    """The result of the lazy gate. A pin that is not gated against is compared with the runs that there are."""
    inquiry = inquire(cases, covered, can_run=older.can_run, max_runs=policy.max_runs)
    # Fresh runs that were bought already count, whatever the options are now.
    has_fresh_runs = any(trial.decision.new for trial in inquiry.trials)
    is_tested = policy.buys_fresh_runs(reference) or has_fresh_runs
    if policy.gates_against(reference) and not is_tested:
        inquiry = inquire(cases, covered, can_run=older.can_run, max_runs=policy.max_runs, confirms=False)

    strata = inquiry.suite.strata or _beside_the_pin(cases, covered)
    found = _of_the_suite(cases, pairs, strata, older, policy, covered)
    if not (is_tested or policy.gates_against(reference)):
        return _with_suspects(found, (), [pair.case.label for pair in _suspects(pairs, policy)], ())

    changes: dict[str, object] = {
        "lazy": _lazy_gate(inquiry),
        "fell": inquiry.suite.outcome == "fell",
        "p_value": inquiry.suite.p_value,
    }
    if covered is None and not inquiry.suite.strata:
        changes["cases"] = sum(case.in_lift and bool(case.new.scores) for case in cases)
        changes["new_rate"] = scores.pass_rate(cases)

    confirmations = []
    untestable = []
    for trial in inquiry.trials:
        pair = trial.screening.pair
        if not trial.can_confirm and trial.decision.outcome == "not_measured" and not trial.is_waiting:
            untestable.append(trial.screening.case.label)
        elif pair:
            confirmations.append(_confirmation(pair, trial.suspect, trial.decision, trial.is_paired))
    unchecked = [*untestable, *(each.case.label for each in inquiry.untried), *_belied(inquiry, pairs)]
    return _with_suspects(found.model_copy(update=changes), confirmations, unchecked, untestable)


def _belied(inquiry: Inquiry, pairs: Sequence[CasePair]) -> list[str]:
    """The cases that were cleared, and that look broken in fresh runs which no test reads.

    A new grade of a first run leaves such runs behind.
    """
    cleared = [each for each in inquiry.screenings if each.new and not each.keeps_failing]
    keys = {each.case.case.key for each in cleared if len(each.case.fresh_new.runs) > each.repeats}
    return [pair.case.label for pair in pairs if pair.case.case.key in keys and pair.looks_broken]


def _beside_the_pin(cases: Sequence[CaseRuns], covered: Coverage | None) -> list[stats.Stratum]:
    """The scores of the requested runs and of the pinned ones. Without a pin, there are none."""
    pinned = covered.marks if covered else {}
    pairs = [CasePair.of(case, case.new.all_marks, pinned.get(case.case.key, ())) for case in cases]
    return [pair.stratum for pair in pairs if pair and pair.stratum]


def _lazy_gate(inquiry: Inquiry) -> LazyGate:
    screenings = [each for each in inquiry.screenings if each.new or each.lacks_grades]
    shared = []
    for each in screenings:
        key = each.case.case.key
        shared += [SharedFailure(key=key, case=each.case.label, assertion=name) for name in each.failed_before]
    has_gaps = any(each.unexplained or each.lacks_grades for each in screenings)
    return LazyGate(
        finished=not (inquiry.is_waiting or has_gaps),
        cases=len(screenings),
        passed=sum(bool(each.new) and not each.keeps_failing for each in screenings),
        old_cases=sum(bool(each.case.probes.runs or each.case.fresh_old.runs) for each in screenings),
        suite=inquiry.suite.outcome,
        shared_failures=tuple(shared),
    )


def _suspects(pairs: Sequence[CasePair], policy: Policy) -> list[CasePair]:
    """The cases that look broken, worst first."""
    if policy.confirmation is None:
        return []
    return sorted((pair for pair in pairs if pair.looks_broken), key=lambda pair: -pair.fall)


def _decisions(
    pairs: Sequence[CasePair], reference: Reference, policy: Policy
) -> list[tuple[CasePair, Suspect, Decision | None]]:
    """The cases to confirm, worst first, each with how far its test has come. None if no test could confirm it."""
    # Fresh runs that were bought already count, whatever the options are now.
    has_fresh_runs = any(pair.case.fresh_new.all_marks for pair in pairs)
    if reference.older is None or not (policy.buys_fresh_runs(reference) or has_fresh_runs):
        return []
    worst = _suspects(pairs, policy)[: confirmation.most_suspects(len(pairs))]
    suspects = [
        Suspect(pair.new, pair.old, pair.fallen, pair.case.fresh_new, pair.case.fresh_old, pair.case.first_fresh_run)
        for pair in worst
    ]
    if policy.confirmation == "fixed":
        decisions = on_fixed_runs(suspects, len(pairs), reruns_old=reference.older.can_run)
    elif reference.older.can_run:
        is_patient = policy.is_adaptive
        decisions = [confirmation.against_fresh_runs(each, len(suspects), is_patient=is_patient) for each in suspects]
    else:
        decisions = [against_pinned_scores(suspect, len(pairs)) for suspect in suspects]
    return list(zip(worst, suspects, decisions, strict=True))


def _confirmation(pair: CasePair, suspect: Suspect, decision: Decision, is_paired: bool) -> Confirmation:
    counts = _counts(pair.case.label, suspect, decision, is_paired)
    in_doubt = confirmation.in_doubt(suspect, decision, is_paired)
    return Confirmation(
        key=pair.case.case.key,
        case=pair.case.label,
        assertions=tuple(suspect.fallen),
        fall=pair.fall,
        planned=decision.runs,
        new_scores=tuple(decision.new),
        old_scores=tuple(decision.old),
        new_rate=stats.mean(decision.new),
        old_rate=stats.mean(decision.old),
        p_value=decision.p_value if decision.new and decision.old else None,
        outcome=decision.outcome,
        counts=tuple(counts),
        in_doubt=tuple(each for each in counts if each.assertion in in_doubt),
    )


def _counts(case: str, suspect: Suspect, decision: Decision, is_paired: bool) -> list[Counts]:
    """How often each fallen assertion passed in all the runs that its test has read, the largest fall first."""
    fresh_new, fresh_old = suspect.fresh_marks(decision.runs)
    new = scores.tally([*suspect.new, *fresh_new])
    old = scores.tally([*suspect.old, *fresh_old] if is_paired else suspect.old)
    counts = [
        Counts(case=case, assertion=name, old=Count.of(old[name]), new=Count.of(new[name])) for name in suspect.fallen
    ]
    return sorted(counts, key=lambda each: -each.fall)
