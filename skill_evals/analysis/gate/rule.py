"""The rule of `--strict`. It judges the runs that finished, so errors alone never fail it."""

from collections.abc import Sequence
from dataclasses import dataclass

from skill_evals.analysis.gate import checks
from skill_evals.analysis.gate.absolute import Scope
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
from skill_evals.records import QueryPlan, Results, Unselected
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
    query_plan: QueryPlan
    spared_queries: int
    """Those that were not run, because they could not change the answer."""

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
            query_plan=manifest.query_plan,
            spared_queries=len(manifest.queries) - len(manifest.asked_queries),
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
        if _nothing_passed(evidence):
            found.append(checks.nothing_passed(evidence.comparison.against))
    elif evidence.covered and evidence.covered.queries:
        basis.append("pin")
    if basis:
        found += [checks.trigger_change(change, policy.no_confirm) for change in evidence.trigger_changes]

    # 2. It must meet every threshold.
    thresholds = checks.thresholds(policy, evidence.cases, evidence.triggers, evidence.query_plan)
    applied = _applied(thresholds)
    found += thresholds
    if applied:
        basis.append("thresholds")

    # 3. What neither of those covers must pass in most of its runs, so that nothing goes unchecked.
    scope = Scope.of(evidence.cases, reference, evidence.covered, applied)
    assertions = scope.checks(evidence.cases, policy)
    if basis:
        queries = _unguarded_queries(evidence, reference, policy.thresholds)
    else:
        queries = checks.failed_queries(evidence.triggers.queries)
    found += [check for check in assertions if (check.case, check.assertion) not in policy.critical]
    found += queries
    if not basis and not scope.is_whole and not evidence.triggers.queries:
        found.append(checks.nothing_to_check())
    if scope.is_whole or assertions or queries or not basis:
        basis.append("absolute")

    # 4. Whatever else holds, no run may fail a critical assertion.
    found += critical_checks(evidence.cases, policy.critical)

    found += checks.scope(evidence.left_out)
    if evidence.spared_queries:
        found.append(checks.spared_queries(evidence.spared_queries))
    return Gate.of(basis, found, policy)


def _nothing_passed(evidence: Evidence) -> bool:
    """Whether both versions were graded, and neither passed an assertion in any run. Then nothing could have fallen."""
    new = []
    old = []
    for case in evidence.cases:
        if not case.in_lift:
            continue
        new += [*case.new.marks, *case.fresh_new.marks]
        old += [*case.probes.marks, *case.fresh_old.marks]
        if evidence.covered is None:
            old += case.base.marks
        else:
            in_lift = [name for name, check in case.measured.assertions.items() if check and not check.about_skill]
            old += [marks.only(in_lift) for marks in evidence.covered.marks.get(case.case.key, ())]
    return bool(new and old) and not any(passed for marks in (*new, *old) for passed in marks.values())


def absolute_scope(results: Results, cases: Sequence[CaseRuns]) -> Scope:
    """The assertions of an iteration that get the absolute check, under the policy that it is run with."""
    manifest = results.manifest
    reference = Reference.of(manifest)
    queries = triggers(results)
    covered = coverage(reference.pin, manifest, cases, queries) if reference.pin else None
    thresholds = checks.thresholds(Policy(thresholds=manifest.thresholds), cases, queries)
    return Scope.of(cases, reference, covered, _applied(thresholds))


def _applied(thresholds: Sequence[GateCheck]) -> set[str]:
    return {check.name for check in thresholds if check.outcome != "skipped"}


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
