"""What `--strict` makes of a result. It judges the runs that finished, so errors alone never fail it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from skill_evals.analysis import scores, stats, wording
from skill_evals.analysis.cases import CaseRow
from skill_evals.analysis.confirmation import HALF_LEVEL
from skill_evals.analysis.regression import Confirmation, Regression
from skill_evals.analysis.scores import CaseRuns
from skill_evals.analysis.trigger_change import TriggerChange
from skill_evals.analysis.triggers import Accuracy, QueryRow, Triggers
from skill_evals.records import Manifest
from skill_evals_runner.data import Data

Basis = Literal["old_version", "pin", "thresholds", "absolute"]
ACCURACIES = {"trigger_accuracy": "Trigger accuracy", "no_trigger_accuracy": "No-trigger accuracy"}
"""The checks that compare triggers with a pin or an old version, and their labels."""


class Check(Data):
    """One condition of the gate, and whether it was met."""

    name: str
    """`suite`, `case`, `assertion`, `query`, `trigger_accuracy`, `no_trigger_accuracy`, or a threshold's name."""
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
    checks: tuple[Check, ...] = ()


def _suite(found: Regression) -> Check:
    old = "the pin" if found.against == "pin" else "the old version"
    if found.change is None:
        return Check(name="suite", outcome="not_measured", message=f"No case could be compared with {old}.")
    rates = f"{wording.percent(found.old_rate)} to {wording.percent(found.new_rate)}"
    detail = f"against {old}: {rates} (one-sided {wording.p_value(found.p_value)})."
    if found.fell:
        return Check(name="suite", outcome="failed", message=f"The pass rate fell {detail}")
    return Check(name="suite", outcome="passed", message=f"No significant fall {detail}")


def _confirmation(item: Confirmation) -> Check:
    name = f"Case {wording.quote(item.case)}"
    if item.outcome == "not_measured":
        message = f"{name} looks broken, but its confirmation runs are incomplete."
        return Check(name="case", outcome="not_measured", message=message, case=item.key)
    rates = f"{wording.percent(item.old_rate)} to {wording.percent(item.new_rate)}"
    detail = f"{rates} in {wording.count(len(item.new_scores), 'fresh run')} ({wording.p_value(item.p_value)})"
    if item.outcome == "not_confirmed":
        message = f"{name} looked broken, but that was not confirmed: {detail}."
        return Check(name="case", outcome="passed", message=message, case=item.key)
    lost = wording.some([wording.quote(text) for text in item.assertions])
    return Check(name="case", outcome="failed", message=f"{name} broke: {detail}, on {lost}.", case=item.key)


def _pinned_triggers(manifest: Manifest, triggers: Triggers) -> Iterator[Check]:
    """A pin keeps rates and no queries, so this is Fisher's unpaired test, which errs towards passing."""
    pin = manifest.pin
    if pin is None or pin.queries_hash != triggers.queries_hash:
        return
    for name, was, now in (
        ("trigger_accuracy", pin.trigger_accuracy, triggers.should_trigger),
        ("no_trigger_accuracy", pin.no_trigger_accuracy, triggers.should_not_trigger),
    ):
        if was is None or now is None or not now.queries:
            continue
        new, old = ([float(i < hits) for i in range(now.queries)] for hits in (now.correct, round(was * now.queries)))
        if (p_value := stats.permutation_p([(new, old)], "less")) <= HALF_LEVEL:
            rates = f"{wording.percent(was)} to {wording.percent(now.rate)}"
            message = f"{ACCURACIES[name]} fell against the pin: {rates} (one-sided {wording.p_value(p_value)})."
            yield Check(name=name, outcome="failed", message=message)


def _trigger_change(change: TriggerChange, declined: bool) -> Check:
    name = "trigger_accuracy" if change.should_trigger else "no_trigger_accuracy"
    label = ACCURACIES[name]
    rates = f"{wording.percent(change.old_rate)} to {wording.percent(change.new_rate)} of runs"
    detail = f"against the old version: {rates} (one-sided {wording.p_value(change.p_value)})"
    if change.p_value <= HALF_LEVEL:
        lost = wording.some([wording.quote(text) for text in change.worse])
        return Check(name=name, outcome="failed", message=f"{label} fell {detail}, on {lost}.")
    if change.complete:
        return Check(name=name, outcome="passed", message=f"{label} shows no significant fall {detail}.")
    why = "--no-confirm declined its runs" if declined else "some of its runs are missing"
    message = f"{label} was not compared with the old version: {why}."
    return Check(name=name, outcome="skipped" if declined else "not_measured", message=message)


def _threshold(
    name: str, label: str, limit: float, value: float | None, show: Callable[[float], str], *, planned: bool
) -> Check:
    bound = "minimum" if name.startswith("min_") else "maximum"
    if not planned:
        return Check(name=name, outcome="skipped", message=f"{label} was no part of this run, so {name} was skipped.")
    if value is None:
        message = f"{label} is unknown, so the {bound} of {show(limit)} could not be checked."
        return Check(name=name, outcome="not_measured", message=message)
    if (limit - value if bound == "minimum" else value - limit) <= stats.TOLERANCE:
        message = f"{label} is {show(value)}, which meets the {bound} of {show(limit)}."
        return Check(name=name, outcome="passed", message=message)
    just = "just " if show(value) == show(limit) else ""
    message = f"{label} is {show(value)}, which {just}misses the {bound} of {show(limit)}."
    return Check(name=name, outcome="failed", message=message)


def _thresholds(manifest: Manifest, cases: Sequence[CaseRuns], triggers: Triggers) -> Iterator[Check]:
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


def _absolute(rows: Sequence[CaseRow], queries: Sequence[QueryRow]) -> Iterator[Check]:
    for row in rows:
        for assertion in row.assertions:
            if (count := assertion.with_skill).mostly_failed:
                runs = f"{count.graded - count.passed} of {wording.count(count.graded, 'run')}"
                message = f"Case {wording.quote(row.name)} failed {wording.quote(assertion.text)} in {runs}."
                yield Check(name="assertion", outcome="failed", message=message, case=row.key)
    for query in queries:
        if query.triggered not in (None, query.should_trigger):
            wanted = "should" if query.should_trigger else "should not"
            runs = f"{query.fired} of {wording.count(query.runs, 'run')}"
            message = f"{wording.quote(query.query)} {wanted} trigger, and did in {runs}."
            yield Check(name="query", outcome="failed", message=message, case=query.case, query=query.number)


def gate(
    manifest: Manifest,
    cases: Sequence[CaseRuns],
    rows: Sequence[CaseRow],
    triggers: Triggers,
    regression: Regression | None,
    trigger_changes: Sequence[TriggerChange] = (),
) -> Gate:
    basis: list[Basis] = []
    checks: list[Check] = []
    # A pin that holds none of today's cases is nothing to compare with.
    if regression and len(regression.not_compared) < sum(case.in_lift for case in cases):
        basis.append(regression.against)
        checks += [_suite(regression), *map(_confirmation, regression.confirmations)]
        checks += (_trigger_change(change, manifest.no_confirm) for change in trigger_changes)
        checks += _pinned_triggers(manifest, triggers)
    elif not cases and manifest.pin and manifest.pin.queries_hash == triggers.queries_hash:
        basis.append("pin")
        checks += _pinned_triggers(manifest, triggers)
    checks += (thresholds := list(_thresholds(manifest, cases, triggers)))
    if any(check.outcome != "skipped" for check in thresholds):
        basis.append("thresholds")
    if not basis:
        basis.append("absolute")
        checks += _absolute(rows, triggers.queries)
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
