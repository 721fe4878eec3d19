"""What `--strict` makes of a result. It judges the runs that finished, so errors alone never fail it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from skill_evals import wording
from skill_evals.analysis import scores, stats
from skill_evals.analysis.cases import AssertionRow, CaseRow
from skill_evals.analysis.gate.pin import Coverage
from skill_evals.analysis.gate.regression import Confirmation, Regression
from skill_evals.analysis.gate.trigger_change import TriggerChange
from skill_evals.analysis.scores import CaseRuns
from skill_evals.analysis.triggers import Accuracy, QueryRow, Triggers
from skill_evals.records import OLD_SKILL, Manifest, Pin
from skill_evals_runner.data import Data

Basis = Literal["old_version", "pin", "thresholds", "absolute"]
ACCURACIES = {"trigger_accuracy": "Trigger accuracy", "no_trigger_accuracy": "No-trigger accuracy"}
"""The checks that compare triggers with a pin or an old version, and their labels."""


class GateCheck(Data):
    """One condition of the gate, and whether it was met."""

    name: str
    """`suite`, `case`, `assertion`, `query`, `trigger_accuracy`, `no_trigger_accuracy`, `scope`, or a threshold."""
    outcome: Literal["passed", "failed", "not_measured", "skipped"]
    """`skipped` is a check on something that this command did not set out to measure."""
    message: str
    case: str | None = None
    """The key of the case that it concerns."""
    query: int | None = None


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

    @property
    def failed_strictly(self) -> bool:
        return self.strict and self.failed

    @property
    def failures(self) -> list[GateCheck]:
        return [check for check in self.checks if check.outcome == "failed"]

    @property
    def missed_thresholds(self) -> list[GateCheck]:
        return [check for check in self.failures if check.name.startswith(("min_", "max_"))]

    @property
    def fallen_accuracies(self) -> list[GateCheck]:
        return [check for check in self.failures if check.name in ACCURACIES]


def _suite(found: Regression) -> GateCheck:
    old = "the pin" if found.against == "pin" else "the old version"
    if found.change is None:
        return GateCheck(name="suite", outcome="not_measured", message=f"No case could be compared with {old}.")
    rates = f"{wording.percent(found.old_rate)} to {wording.percent(found.new_rate)}"
    detail = f"against {old}: {rates} (one-sided {wording.p_value(found.p_value)})."
    if found.fell:
        return GateCheck(name="suite", outcome="failed", message=f"The pass rate fell {detail}")
    return GateCheck(name="suite", outcome="passed", message=f"No significant fall {detail}")


def _confirmation(item: Confirmation) -> GateCheck:
    name = f"Case {wording.quote(item.case)}"
    if item.outcome == "not_measured":
        message = f"{name} looks broken, but its confirmation runs are incomplete."
        return GateCheck(name="case", outcome="not_measured", message=message, case=item.key)
    rates = f"{wording.percent(item.old_rate)} to {wording.percent(item.new_rate)}"
    detail = f"{rates} in {wording.count(len(item.new_scores), 'fresh run')} ({wording.p_value(item.p_value)})"
    if item.outcome == "not_confirmed":
        message = f"{name} looked broken, but that was not confirmed: {detail}."
        return GateCheck(name="case", outcome="passed", message=message, case=item.key)
    lost = wording.some([wording.quote(text) for text in item.assertions])
    return GateCheck(name="case", outcome="failed", message=f"{name} broke: {detail}, on {lost}.", case=item.key)


def _against_older(found: Regression) -> Iterator[GateCheck]:
    yield _suite(found)
    yield from map(_confirmation, found.confirmations)
    for case in found.untestable:
        message = (
            f"Case {wording.quote(case)} looks broken, and the pin has too few runs to test it. "
            "Fetch the pinned commit, or pin an iteration with more runs."
        )
        yield GateCheck(name="case", outcome="not_measured", message=message)


def _trigger_change(change: TriggerChange, declined: bool) -> GateCheck:
    name = "trigger_accuracy" if change.should_trigger else "no_trigger_accuracy"
    label, (old, unit) = ACCURACIES[name], ("pin", "") if change.against == "pin" else ("old version", " of runs")
    rates = f"{wording.percent(change.old_rate)} to {wording.percent(change.new_rate)}{unit}"
    detail = f"against the {old}: {rates} (one-sided {wording.p_value(change.p_value)})"
    if change.fell:
        lost = f", on {wording.some([wording.quote(text) for text in change.worse])}" if change.worse else ""
        return GateCheck(name=name, outcome="failed", message=f"{label} fell {detail}{lost}.")
    if change.complete and change.collapsed:
        message = f"{label} fell {detail}, which is too little evidence either way. Add queries, or raise --runs."
        return GateCheck(name=name, outcome="not_measured", message=message)
    if change.complete:
        return GateCheck(name=name, outcome="passed", message=f"{label} shows no significant fall {detail}.")
    why = "--no-confirm declined its runs" if declined else "some of its runs are missing"
    message = f"{label} was not compared with the old version: {why}."
    return GateCheck(name=name, outcome="skipped" if declined else "not_measured", message=message)


def _threshold(
    name: str, label: str, limit: float, value: float | None, show: Callable[[float], str], *, planned: bool
) -> GateCheck:
    bound = "minimum" if name.startswith("min_") else "maximum"
    if not planned:
        return GateCheck(
            name=name, outcome="skipped", message=f"{label} was no part of this run, so {name} was skipped."
        )
    if value is None:
        message = f"{label} is unknown, so the {bound} of {show(limit)} could not be checked."
        return GateCheck(name=name, outcome="not_measured", message=message)
    if (limit - value if bound == "minimum" else value - limit) <= stats.TOLERANCE:
        message = f"{label} is {show(value)}, which meets the {bound} of {show(limit)}."
        return GateCheck(name=name, outcome="passed", message=message)
    just = "just " if show(value) == show(limit) else ""
    message = f"{label} is {show(value)}, which {just}misses the {bound} of {show(limit)}."
    return GateCheck(name=name, outcome="failed", message=message)


def _thresholds(manifest: Manifest, cases: Sequence[CaseRuns], triggers: Triggers) -> Iterator[GateCheck]:
    def accuracy(found: Accuracy | None) -> tuple[float | None, Callable[[float], str], bool]:
        return found.rate if found else None, wording.percent, found is not None

    runs, scored = scores.with_skill_runs(cases), any(case.in_lift for case in cases)
    for name, label, value, show, planned in (
        ("min_pass_rate", "The pass rate", scores.pass_rate(cases), wording.percent, scored),
        ("min_trigger_accuracy", "Trigger accuracy", *accuracy(triggers.should_trigger)),
        ("min_no_trigger_accuracy", "No-trigger accuracy", *accuracy(triggers.should_not_trigger)),
        ("max_cost", "The cost per run", scores.mean_cost(runs), wording.dollars, bool(cases)),
        ("max_seconds", "The time per run", scores.mean_seconds(runs), wording.seconds, bool(cases)),
    ):
        if (limit := getattr(manifest.thresholds, name)) is not None:
            yield _threshold(name, label, limit, value, show, planned=planned)


def _failed_assertions(rows: Sequence[CaseRow], exempt: Callable[[CaseRow, AssertionRow], bool]) -> Iterator[GateCheck]:
    for row in rows:
        for assertion in row.assertions:
            if (count := assertion.with_skill).mostly_failed and not exempt(row, assertion):
                runs = f"{count.graded - count.passed} of {wording.count(count.graded, 'run')}"
                message = f"Case {wording.quote(row.name)} failed {wording.quote(assertion.text)} in {runs}."
                yield GateCheck(name="assertion", outcome="failed", message=message, case=row.key)


def _failed_queries(queries: Sequence[QueryRow]) -> Iterator[GateCheck]:
    for query in queries:
        if query.triggered not in (None, query.should_trigger):
            wanted = "should" if query.should_trigger else "should not"
            runs = f"{query.fired} of {wording.count(query.runs, 'run')}"
            message = f"{wording.quote(query.query)} {wanted} trigger, and did in {runs}."
            yield GateCheck(name="query", outcome="failed", message=message, case=query.case, query=query.number)


def _assertions_outside(pin: Pin, covered: Coverage, rows: Sequence[CaseRow]) -> Iterator[GateCheck]:
    """Or an edit of a case would let any edit of the skill through. With the pinned skill, there is none to blame."""

    def exempt(row: CaseRow, assertion: AssertionRow) -> bool:
        never_held = pin.queries is None and (assertion.about_skill or row.excluded is not None)
        return covered.same_skill or never_held or assertion.text in covered.assertions.get(row.key, ())

    return _failed_assertions(rows, exempt)


def _unguarded_queries(manifest: Manifest, triggers: Triggers, covered: Coverage | None) -> Iterator[GateCheck]:
    """A few misses are usual, and whoever set another bar did not ask for none. So it takes most of one kind."""
    if manifest.baseline_arm == OLD_SKILL or (covered and covered.same_skill):
        return
    limits = manifest.thresholds
    for kind, limit in ((True, limits.min_trigger_accuracy), (False, limits.min_no_trigger_accuracy)):
        rows = [row for row in triggers.queries if row.should_trigger == kind and row.correct is not None]
        rows = [row for row in rows if not (covered and row.key in covered.queries)]
        if limit is None and 2 * len(failures := list(_failed_queries(rows))) > len(rows):
            yield from failures


def _scope(manifest: Manifest) -> Iterator[GateCheck]:
    left_out = manifest.unselected
    if left_out and manifest.kind == "run" and (left_out.cases or left_out.queries):
        parts = [wording.count(len(left_out.cases), "case")] if left_out.cases else []
        parts += [wording.count(left_out.queries, "query", "queries")] if left_out.queries else []
        yield GateCheck(
            name="scope", outcome="skipped", message=f"It says nothing of the {' and '.join(parts)} left out."
        )


def gate(
    manifest: Manifest,
    cases: Sequence[CaseRuns],
    rows: Sequence[CaseRow],
    triggers: Triggers,
    regression: Regression | None,
    trigger_changes: Sequence[TriggerChange] = (),
    covered: Coverage | None = None,
) -> Gate:
    """What no older result and no threshold covers is held to an absolute check, so that nothing passes unchecked."""
    basis: list[Basis] = []
    checks: list[GateCheck] = []
    # A pin that holds none of today's cases is nothing to compare with.
    compared = regression is not None and len(regression.not_compared) < sum(case.in_lift for case in cases)
    if regression and compared:
        basis.append(regression.against)
        checks += _against_older(regression)
    elif covered and covered.queries:
        basis.append("pin")
    checks += (_trigger_change(change, manifest.no_confirm) for change in trigger_changes if basis)
    checks += (thresholds := list(_thresholds(manifest, cases, triggers)))
    if applied := {check.name for check in thresholds if check.outcome != "skipped"}:
        basis.append("thresholds")

    graded = any(case.graded for case in cases)
    all_absolute = graded and not compared and "min_pass_rate" not in applied
    absolute = list(_failed_assertions(rows, lambda *_: False)) if all_absolute else []
    if all_absolute and applied and regression is None:
        # Whoever set only other bars did not ask for every assertion to pass, but would not call a collapse a pass.
        all_absolute = 2 * len(absolute) > sum(bool(item.with_skill.graded) for row in rows for item in row.assertions)
        absolute = absolute if all_absolute else []
    if compared and manifest.pin and covered and "min_pass_rate" not in applied:
        absolute += _assertions_outside(manifest.pin, covered, rows)
    absolute += _unguarded_queries(manifest, triggers, covered) if basis else _failed_queries(triggers.queries)
    if not (basis or graded or triggers.queries):
        message = "No case has an assertion that can be graded, so the gate has nothing to check."
        absolute.append(GateCheck(name="suite", outcome="not_measured", message=message))
    if absolute or all_absolute or not basis:
        basis.append("absolute")
    checks += [*absolute, *_scope(manifest)]
    reasons = tuple(check.message for check in checks if check.outcome == "failed")
    advisory = manifest.thresholds.advisory
    return Gate(
        failed=bool(reasons) and not advisory,
        reasons=reasons,
        complete=all(check.outcome != "not_measured" for check in checks),
        strict=manifest.strict,
        advisory=advisory,
        basis=tuple(basis),
        checks=tuple(checks),
    )
