"""The rule of `--strict`. It judges the runs that finished, so errors alone never fail it."""

from collections.abc import Sequence
from dataclasses import dataclass

from skill_evals.analysis.gate import checks
from skill_evals.analysis.gate.checks import Basis, Gate, GateCheck
from skill_evals.analysis.gate.coverage import Coverage, coverage
from skill_evals.analysis.gate.critical import critical_checks
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.gate.reference import Reference
from skill_evals.analysis.gate.regression import Regression, fresh_runs_wanted, regression
from skill_evals.analysis.gate.regression_checks import against_older
from skill_evals.analysis.gate.trigger_change import TriggerChange, trigger_changes
from skill_evals.analysis.scores import CaseRuns, by_case
from skill_evals.analysis.triggers import Triggers, triggers
from skill_evals.records import Results, Unselected
from skill_evals.settings import Thresholds


@dataclass(frozen=True)
class Evidence:
    """All that the gate looks at."""

    cases: Sequence[CaseRuns]
    triggers: Triggers
    covered: Coverage | None
    """What the pin guards, if the result is held to one."""
    regression: Regression | None
    trigger_changes: Sequence[TriggerChange]
    left_out: Unselected

    @classmethod
    def of(cls, results: Results, reference: Reference, policy: Policy) -> "Evidence":
        manifest = results.manifest
        cases = by_case(results)
        queries = triggers(results)
        covered = coverage(reference.pin, manifest, cases, queries) if reference.pin else None
        return cls(
            cases,
            queries,
            covered,
            regression(cases, reference, policy, covered),
            trigger_changes(results, queries.queries, reference, policy, covered),
            left_out=manifest.unselected if manifest.kind == "run" else Unselected(),
        )

    @property
    def comparison(self) -> Regression | None:
        """The comparison of the cases with an older result. A pin that holds none of today's cases gives none."""
        if self.regression and len(self.regression.not_compared) < sum(case.in_lift for case in self.cases):
            return self.regression
        return None


def gate(evidence: Evidence, reference: Reference, policy: Policy) -> Gate:
    """Hold a result to an older one, to its thresholds, and to an absolute check of whatever those leave out."""
    basis: list[Basis] = []
    found: list[GateCheck] = []

    # 1. It must not have fallen from the old version or the pin, in its cases or in its queries.
    if evidence.comparison:
        basis.append(evidence.comparison.against)
        found += against_older(evidence.comparison)
    elif evidence.covered and evidence.covered.queries:
        basis.append("pin")
    if basis:
        found += [checks.trigger_change(change, policy.no_confirm) for change in evidence.trigger_changes]

    # 2. It must meet every threshold.
    thresholds = checks.thresholds(policy.thresholds, evidence.cases, evidence.triggers)
    applied = {check.name for check in thresholds if check.outcome != "skipped"}
    found += thresholds
    if applied:
        basis.append("thresholds")

    # 3. What neither of those covers must pass in most of its runs, so that nothing goes unchecked.
    assertions = _unguarded_assertions(evidence, applied)
    if basis:
        queries = _unguarded_queries(evidence, reference, policy.thresholds)
    else:
        queries = checks.failed_queries(evidence.triggers.queries)
    found += [check for check in assertions or () if (check.case, check.assertion) not in policy.critical]
    found += queries
    if not basis and assertions is None and not evidence.triggers.queries:
        found.append(checks.nothing_to_check())
    if assertions is not None or queries or not basis:
        basis.append("absolute")

    # 4. Whatever else holds, no run may fail a critical assertion.
    found += critical_checks(evidence.cases, policy.critical)

    return Gate.of(basis, [*found, *checks.scope(evidence.left_out)], policy)


def _unguarded_assertions(evidence: Evidence, thresholds: set[str]) -> list[GateCheck] | None:
    """The failures of the absolute check of assertions, or None if that does not apply.

    `thresholds` has the names of those that the result is held to.
    """
    cases = evidence.cases
    if "min_pass_rate" in thresholds or not any(case.graded for case in cases):
        return None
    if evidence.comparison:
        return _outside_the_pin(cases, evidence.covered) or None
    failures = [failure for case in cases for failure in checks.failed_assertions(case)]
    if thresholds and evidence.regression is None:
        # Whoever set only other bars did not ask for every assertion to pass, but would not call a collapse a pass.
        graded = sum(len(case.new.grades) for case in cases)
        return failures if 2 * len(failures) > graded else None
    return failures


def _outside_the_pin(cases: Sequence[CaseRuns], covered: Coverage | None) -> list[GateCheck]:
    """The failing assertions that the pin does not cover.

    Without this check, editing a case would hide a break. It is skipped if the skill is still the pinned version.
    """
    if covered is None or covered.same_skill:
        return []
    # A pin that has only the two accuracies also has only the assertions that count towards the lift.
    holds_only_the_lift = covered.pin.queries is None
    failures = []
    for case in cases:
        for failure in checks.failed_assertions(case):
            name = failure.assertion or ""
            is_outside_the_lift = not case.in_lift or case.new.grades[name][0].about_skill
            if not covered.guards(case.case.key, name) and not (holds_only_the_lift and is_outside_the_lift):
                failures.append(failure)
    return failures


def _unguarded_queries(evidence: Evidence, reference: Reference, limits: Thresholds) -> list[GateCheck]:
    """The failures among the queries that nothing else guards, if most of one kind go wrong.

    A few misses are usual, and whoever set another bar did not ask for none.
    """
    covered = evidence.covered
    if reference.is_old_version or (covered and covered.same_skill):
        return []
    guarded = covered.queries if covered else set()
    measured = [row for row in evidence.triggers.queries if row.correct is not None and row.key not in guarded]
    failures = []
    for should_trigger, limit in ((True, limits.min_trigger_accuracy), (False, limits.min_no_trigger_accuracy)):
        rows = [row for row in measured if row.should_trigger == should_trigger]
        wrong = checks.failed_queries(rows)
        if limit is None and 2 * len(wrong) > len(rows):
            failures += wrong
    return failures


def confirmations(results: Results) -> dict[str, int]:
    """By case key, how many fresh runs each arm of an iteration should have by now."""
    reference = Reference.of(results.manifest)
    cases = by_case(results)
    covered = coverage(reference.pin, results.manifest, cases, triggers(results)) if reference.pin else None
    return fresh_runs_wanted(cases, reference, Policy.of(results.manifest), covered)
