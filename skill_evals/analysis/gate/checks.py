"""The conditions that the gate can check, each with the words for its outcome. `rule` says which of them apply."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from skill_evals import wording
from skill_evals.analysis import scores, stats
from skill_evals.analysis.gate.margin import lines_of
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.gate.trigger_change import TriggerChange
from skill_evals.analysis.scores import CaseRuns
from skill_evals.analysis.triggers import Accuracy, QueryRow, Triggers
from skill_evals.records import QueryPlan, Unselected
from skill_evals_runner.data import Data

Basis = Literal["old_version", "pin", "thresholds", "absolute"]
Outcome = Literal["passed", "failed", "not_measured", "skipped"]
CRITICAL = "critical"
NOTHING_PASSED = "nothing_passed"
ACCURACIES = {"trigger_accuracy": "Trigger accuracy", "no_trigger_accuracy": "No-trigger accuracy"}
"""The checks that compare triggers with a pin or an old version, and their labels."""


class GateCheck(Data):
    """One condition of the gate, and whether it was met."""

    name: str
    """`suite`, `case`, `assertion`, `critical`, `query`, `trigger_accuracy`, `no_trigger_accuracy`, `scope`, or a
    threshold."""
    outcome: Outcome
    """`skipped` is a check on something that this command did not set out to measure."""
    message: str
    case: str | None = None
    """The key of the case that it concerns."""
    query: int | None = None
    assertion: str | None = None


class Gate(Data):
    """Whether a result passes `--strict`, and the checks that decided it."""

    failed: bool = False
    """Whether `--strict` exits 1. Never so for an advisory suite."""
    reasons: tuple[str, ...] = ()
    """What failed, in an advisory suite too."""
    complete: bool = True
    """False if a check could not be made."""
    strict: bool = False
    """Whether `--strict` was given."""
    advisory: bool = False
    basis: tuple[Basis, ...] = ()
    """Beside another basis, `absolute` is the check of what that one does not cover."""
    checks: tuple[GateCheck, ...] = ()

    @classmethod
    def of(cls, basis: Sequence[Basis], checks: Sequence[GateCheck], policy: Policy) -> "Gate":
        reasons = tuple(check.message for check in checks if check.outcome == "failed")
        advisory = policy.thresholds.advisory
        return cls(
            failed=bool(reasons) and not advisory,
            reasons=reasons,
            complete=all(check.outcome != "not_measured" for check in checks),
            strict=policy.strict,
            advisory=advisory,
            basis=tuple(basis),
            checks=tuple(checks),
        )

    @property
    def failed_strictly(self) -> bool:
        return self.strict and self.failed

    @property
    def failures(self) -> list[GateCheck]:
        return [check for check in self.checks if check.outcome == "failed"]

    @property
    def unmet_requirements(self) -> list[GateCheck]:
        """Critical assertions and thresholds. They make a skill `failing` without `--strict`, and in spite of a pin."""
        critical = [check for check in self.failures if check.name == CRITICAL]
        return critical + [check for check in self.failures if check.name.startswith(("min_", "max_"))]

    @property
    def absolute_failures(self) -> list[GateCheck]:
        return [check for check in self.failures if check.name in ("assertion", "query")]

    @property
    def fallen_accuracies(self) -> list[GateCheck]:
        return [check for check in self.failures if check.name in ACCURACIES]


def trigger_change(change: TriggerChange, declined: bool) -> GateCheck:
    """Whether one kind of accuracy has fallen. `declined` is whether `--no-confirm` was given."""
    name = "trigger_accuracy" if change.should_trigger else "no_trigger_accuracy"
    label = ACCURACIES[name]
    rates = f"{wording.percent(change.old_rate)} to {wording.percent(change.new_rate)}"
    compared = f"the pin: {rates}" if change.against == "pin" else f"the old version: {rates} of runs"
    detail = f"against {compared} (one-sided {wording.p_value(change.p_value)})"
    if change.fell:
        if change.worse:
            detail += f", on {wording.some([wording.quote(text) for text in change.worse])}"
        return GateCheck(name=name, outcome="failed", message=f"{label} fell {detail}.")
    if change.complete and change.collapsed:
        advice = f"Add queries, or give --runs {change.runs_to_tell}." if change.runs_to_tell else "Add queries."
        message = f"{label} fell {detail}, which is too little evidence either way. {advice}"
        return GateCheck(name=name, outcome="not_measured", message=message)
    if change.complete:
        return GateCheck(name=name, outcome="passed", message=f"{label} shows no clear drop {detail}.")
    not_compared = f"{label} was not compared with the old version"
    if declined:
        return GateCheck(name=name, outcome="skipped", message=f"{not_compared}: --no-confirm skipped its runs.")
    return GateCheck(name=name, outcome="not_measured", message=f"{not_compared}: some of its runs are missing.")


@dataclass(frozen=True)
class _Figure:
    """A figure that a threshold can be set on."""

    label: str
    value: float | None
    show: Callable[[float], str]
    was_planned: bool

    @classmethod
    def of_accuracy(cls, label: str, accuracy: Accuracy | None) -> "_Figure":
        return cls(label, accuracy.rate if accuracy else None, wording.percent, was_planned=accuracy is not None)


def thresholds(
    policy: Policy, cases: Sequence[CaseRuns], triggers: Triggers, query_plan: QueryPlan = "majority"
) -> list[GateCheck]:
    """A check for each threshold that is set.

    One that was set after the runs were made may find too few of them, and is then not measured.
    """
    has_scored_cases = any(case.in_lift for case in cases)
    arms = [case.new for case in cases]
    cost = scores.mean_cost(arms)
    seconds = scores.mean_per_run(arms, scores.seconds)
    figures = {
        "min_pass_rate": _Figure("The pass rate", scores.pass_rate(cases), wording.percent, has_scored_cases),
        "min_trigger_accuracy": _Figure.of_accuracy("Trigger accuracy", triggers.should_trigger),
        "min_no_trigger_accuracy": _Figure.of_accuracy("No-trigger accuracy", triggers.should_not_trigger),
        "max_cost": _Figure("The cost per run", cost, wording.dollars, bool(cases)),
        "max_seconds": _Figure("The time per run", seconds, wording.seconds, bool(cases)),
    }
    too_few_runs = set()
    if policy.is_adaptive:
        too_few_runs = {line.name for line in lines_of(policy.thresholds) if line.lacks_rounds(cases, policy.max_runs)}
    if query_plan == "screened":
        for row in triggers.queries:
            if row.number is not None and row.runs + row.errors == 1:
                too_few_runs.add("min_trigger_accuracy" if row.should_trigger else "min_no_trigger_accuracy")

    checks = []
    for name, figure in figures.items():
        limit = getattr(policy.thresholds, name)
        if limit is None:
            continue
        if query_plan == "spared" and name.removeprefix("min_") in ACCURACIES:
            message = f"The queries were not run, so {name} could not be checked."
            checks.append(GateCheck(name=name, outcome="not_measured", message=message))
        else:
            checks.append(_threshold(name, limit, figure, name in too_few_runs))
    return checks


def _threshold(name: str, limit: float, figure: _Figure, has_too_few_runs: bool) -> GateCheck:
    is_minimum = name.startswith("min_")
    bound = f"the {'minimum' if is_minimum else 'maximum'} of {figure.show(limit)}"
    if not figure.was_planned:
        message = f"{figure.label} was not measured in this run, so {name} was skipped."
        return GateCheck(name=name, outcome="skipped", message=message)
    if figure.value is None:
        message = f"{figure.label} is unknown, so {bound} could not be checked."
        return GateCheck(name=name, outcome="not_measured", message=message)
    found = f"{figure.label} is {figure.show(figure.value)}"
    if has_too_few_runs:
        message = f"{found}, on too few runs to tell whether it meets {bound}."
        return GateCheck(name=name, outcome="not_measured", message=message)
    shortfall = limit - figure.value if is_minimum else figure.value - limit
    if shortfall <= stats.TOLERANCE:
        return GateCheck(name=name, outcome="passed", message=f"{found}, which meets {bound}.")
    misses = "just misses" if figure.show(figure.value) == figure.show(limit) else "misses"
    return GateCheck(name=name, outcome="failed", message=f"{found}, which {misses} {bound}.")


def failed_queries(queries: Sequence[QueryRow]) -> list[GateCheck]:
    """The absolute check of queries: a failure for each that goes wrong in most of its runs."""
    checks = []
    for query in queries:
        if query.triggered not in (None, query.should_trigger):
            wanted = "should" if query.should_trigger else "should not"
            runs = f"{query.fired} of {wording.count(query.runs, 'run')}"
            message = f"{wording.quote(query.query)} {wanted} trigger, and did in {runs}."
            checks.append(
                GateCheck(name="query", outcome="failed", message=message, case=query.case, query=query.number)
            )
    return checks


def nothing_passed(against: Basis) -> GateCheck:
    older = "the pin" if against == "pin" else "the old version"
    message = f"Neither the new version nor {older} passed any assertion, so no break could have shown."
    return GateCheck(name=NOTHING_PASSED, outcome="not_measured", message=message)


def nothing_to_check() -> GateCheck:
    message = "No case has an assertion that can be graded, so the gate has nothing to check."
    return GateCheck(name="suite", outcome="not_measured", message=message)


def spared_queries(count: int) -> GateCheck:
    message = (
        f"Skipped {wording.count(count, 'trigger query', 'trigger queries')}: an agent sees the same frontmatter in "
        "both versions, so the edit cannot change when the skill loads."
    )
    return GateCheck(name="scope", outcome="skipped", message=message)


def scope(left_out: Unselected) -> list[GateCheck]:
    """A reminder of what the command's options left out, if anything."""
    parts = []
    if left_out.cases:
        parts.append(wording.count(len(left_out.cases), "case"))
    if left_out.queries:
        parts.append(wording.count(left_out.queries, "query", "queries"))
    if not parts:
        return []
    return [
        GateCheck(name="scope", outcome="skipped", message=f"It does not cover the {' and '.join(parts)} left out.")
    ]
