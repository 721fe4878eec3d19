"""What was spent, and what was left unmeasured."""

import math
from collections.abc import Iterator, Sequence

from skill_evals.analysis import scores, stats
from skill_evals.analysis.grouping import grouped
from skill_evals.analysis.scores import CaseRuns
from skill_evals.records import Call, Results, Role, StoredRun
from skill_evals_runner.data import Data

UNGRADED = "ungraded"
_ROLES: tuple[Role, ...] = ("agent", "judge", "user", "optimizer")


class RunError(Data):
    """A run that errored, a missing grade, or a skill that could not be measured."""

    run: str | None
    """Its folder in the iteration. Null if the skill as a whole could not be measured."""
    kind: str
    """Why the run errored, or `ungraded` for a missing grade."""
    message: str
    arm: str | None = None
    case: str | None = None
    query: int | None = None


class Spend(Data):
    """The calls, tokens and cost of one role, or of all."""

    role: Role | None
    """Null for the total."""
    calls: int
    tokens: int | None
    """Null unless every call's is known, as is `cost_usd`."""
    cost_usd: float | None
    unpriced: int
    priced_cost_usd: float
    """Of the other calls."""
    known_tokens: int = 0
    """Of the calls that reported theirs."""
    cut_off: int = 0
    """Calls that were stopped before they reported what they had used."""


def errors(results: Results, cases: Sequence[CaseRuns]) -> Iterator[RunError]:
    graded = {case.case.key for case in cases if case.graded}
    # Another tool may grade each run on different assertions.
    checks = {} if results.manifest.kind == "imported" else {case.case.key: len(case.case.checks) for case in cases}
    for run in results.runs:
        record, problems = run.record, list[tuple[str, str]]()
        if scores.errored(run):
            failure = record.failure
            problems = [(failure.kind, failure.message) if failure else ("error", "The run ended in an error.")]
        elif run.grading:
            gaps = (item for item in run.grading.ungraded if not item.unsupported)
            problems = [(UNGRADED, f"{item.text}: {item.reason}") for item in gaps]
            if run.grading.rows < checks.get(record.case or "", 0):
                problems.append((UNGRADED, "Its grading.json lacks some of its grades."))
        elif record.case in graded:
            problems = [(UNGRADED, "The run has no grades.")]
        for kind, message in problems:
            yield RunError(run=run.id, kind=kind, message=message, arm=record.arm, case=record.case, query=record.query)


def passed_cases(results: Results) -> set[str]:
    """The keys of the cases that were fully measured, and whose with-skill runs had no failure."""
    manifest, cases = results.manifest, scores.by_case(results)

    def passed(case: CaseRuns, run: StoredRun) -> bool:
        wanted = case.case.should_trigger if manifest.triggers and not run.record.forced else None
        loaded_rightly = wanted in (None, manifest.skill in run.record.triggered)
        return loaded_rightly and all(grade.passed for grade in scores.named_grades(run).values())

    unfinished = {error.case for error in errors(results, cases)}
    whole = (case for case in cases if case.case.key not in unfinished and not (case.new.absent or case.base.absent))
    return {case.case.key for case in whole if all(passed(case, run) for run in case.new.runs)}


def total_spend(calls: Sequence[Call], role: Role | None = None) -> Spend | None:
    if not calls:
        return None
    costs = [call.cost_usd for call in calls if call.cost_usd is not None]
    tokens = [call.tokens.total for call in calls if call.tokens]
    priced = stats.tidy(math.fsum(costs))
    return Spend(
        role=role,
        calls=len(calls),
        tokens=sum(tokens) if len(tokens) == len(calls) else None,
        cost_usd=priced if len(costs) == len(calls) else None,
        unpriced=len(calls) - len(costs),
        priced_cost_usd=priced,
        known_tokens=sum(tokens),
        cut_off=sum(call.cut_off for call in calls),
    )


def spend_by_role(calls: Sequence[Call]) -> tuple[Spend, ...]:
    by_role = grouped(calls, lambda call: call.role)
    return tuple(spend for role in _ROLES if (spend := total_spend(by_role[role], role)))
