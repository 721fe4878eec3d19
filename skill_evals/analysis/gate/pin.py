"""Making a pin: the scores that later runs are held to."""

from collections.abc import Sequence
from statistics import fmean

from skill_evals import wording
from skill_evals.analysis import gaps, scores, stats
from skill_evals.analysis.conditions import SCORE_OPTIONS, conditions_of, differing_options, models_seen
from skill_evals.analysis.scores import CaseRuns, Marks
from skill_evals.analysis.triggers import Triggers, first_marks, triggers
from skill_evals.changes.measured import MeasuredSuite
from skill_evals.changes.parts import changed_staged, portable
from skill_evals.changes.suite_diff import diff_suites
from skill_evals.errors import InputError
from skill_evals.records import WITH_SKILL, Pin, PinnedCase, PinnedQuery, Results


def make_pin(results: Results) -> Pin:
    """The pin of one iteration. Raises `InputError` if it lacks runs or grades, which would weaken the gate unseen."""
    manifest = results.manifest
    cases = scores.by_case(results)
    found = triggers(results)
    refusal = f"{manifest.skill}/{results.name} cannot be pinned"
    if manifest.version is None or manifest.suite_hash is None:
        raise InputError(f"{refusal}: it does not record the skill and suite that it tested. Pin a `skill-lift run`.")
    if not any(case.in_lift for case in cases):
        raise InputError(f"{refusal}: it has no case with assertions. Add some, run the skill again, and pin that.")
    if missing := _missing_runs(results, cases, found):
        raise InputError(
            f"{refusal}: {wording.count(missing, 'with-skill run')} errored, went ungraded or never ran. "
            "Finish it with `skill-lift run --resume`."
        )
    if manifest.stop and manifest.stop.kind == "grading":
        raise InputError(f"{refusal}. {manifest.stop.message}")

    arms = [case.new for case in cases]
    return Pin(
        skill=manifest.skill,
        version=manifest.version,
        created_at=manifest.created_at,
        provenance=manifest.provenance,
        models_seen=models_seen(results.runs),
        judge_model=manifest.judge_model,
        activation=manifest.activation,
        settings={name: manifest.settings[name] for name in SCORE_OPTIONS if name in manifest.settings},
        staged=portable(manifest.dependencies.staged),
        context=manifest.context,
        suite_hash=manifest.suite_hash,
        pass_rate=scores.pass_rate(cases),
        trigger_accuracy=found.trigger_accuracy,
        no_trigger_accuracy=found.no_trigger_accuracy,
        queries_hash=found.queries_hash,
        cost_usd=scores.mean_cost(arms),
        seconds=scores.mean_per_run(arms, scores.seconds),
        cases={case.case.key: _pinned_case(case) for case in cases if case.new.all_marks},
        queries=_pinned_queries(results, found),
    )


def _missing_runs(results: Results, cases: Sequence[CaseRuns], found: Triggers) -> int:
    """How many of the requested with-skill runs errored, went ungraded or never ran."""
    confirming = {run.id for case in cases for run in case.fresh_new.runs}
    faulty = {error.run for error in gaps.errors(results, cases) if error.arm == WITH_SKILL}
    absent = sum(case.new.absent for case in cases) + sum(query.absent for query in found.queries)
    return len(faulty - confirming) + absent


def _pinned_case(case: CaseRuns) -> PinnedCase:
    runs = tuple(dict(marks) for marks in case.new.all_marks)
    return PinnedCase(name=case.label, input_hash=case.input_hash or "", dependencies=case.dependencies, runs=runs)


def _pinned_queries(results: Results, found: Triggers) -> tuple[PinnedQuery, ...]:
    asked = MeasuredSuite.of_manifest(results.manifest).queries
    marks = first_marks(results, WITH_SKILL)
    return tuple(
        PinnedQuery(
            text=row.query,
            should_trigger=row.should_trigger,
            is_case=row.case is not None,
            dependencies=asked[row.key].dependencies,
            correct=bool(row.correct),
            runs=tuple(marks(row)),
        )
        for row in found.queries
    )


def guarded_cases(pin: Pin, today: MeasuredSuite) -> set[str]:
    """The keys of today's cases in which the pin guards an assertion."""
    diff = diff_suites(MeasuredSuite.of_pin(pin), today)
    return {key for key, case in diff.cases.items() if case.comparable}


def completed(pin: Pin, other: Pin, today: MeasuredSuite, scored: set[str]) -> Pin:
    """The pin of a run of some cases, with the other pin's scores for those that it left out.

    Only scores of the same version and conditions are taken: confirmation runs the pinned version again, and would
    clear a break in a case whose scores came from another. `scored` has the keys of the cases that count in the lift.
    """
    is_made_alike = conditions_of(pin) == conditions_of(other) and not differing_options(other, pin)
    if changed_staged(other.staged, pin.staged) or not is_made_alike:
        return pin
    wanted = guarded_cases(other, today) - guarded_cases(pin, today)
    if not wanted:
        return pin
    cases = _by_todays_keys(pin, today)
    theirs = _by_todays_keys(other, today)
    cases |= {key: theirs[key] for key in wanted}
    cases = {case.key: cases[case.key] for case in today.cases if case.key in cases}
    # The means of time and cost were of the first pin's runs alone.
    changes = {"cases": cases, "pass_rate": _pass_rate(cases, today, scored), "cost_usd": None, "seconds": None}
    return pin.model_copy(update=changes)


def _by_todays_keys(pin: Pin, today: MeasuredSuite) -> dict[str, PinnedCase]:
    diff = diff_suites(MeasuredSuite.of_pin(pin), today)
    return {key: pin.cases[case.before.key] for key, case in diff.cases.items()}


def _pass_rate(cases: dict[str, PinnedCase], today: MeasuredSuite, scored: set[str]) -> float | None:
    rates = []
    for case in today.cases:
        if case.key not in cases or case.key not in scored:
            continue
        checks = {name: check for name, check in case.assertions.items() if check}
        weights = {name: check.weight for name, check in checks.items()}
        about_skill = {name for name, check in checks.items() if check.about_skill}
        runs = [Marks(run, weights).only(run.keys() - about_skill) for run in cases[case.key].runs]
        if of_runs := scores.rates(runs):
            rates.append(fmean(of_runs))
    return stats.mean(rates)


def with_queries_of(other: Pin, pin: Pin) -> Pin:
    """The pin of a run without queries, with those of the other pin. They are compared by their scores alone."""
    names = ("queries", "queries_hash", "trigger_accuracy", "no_trigger_accuracy")
    return pin.model_copy(update={name: getattr(other, name) for name in names})


def lowered(old: Pin, new: Pin) -> list[str]:
    """The rates that a new pin holds lower than the one that it replaces."""
    rates = (
        ("pass rate", old.pass_rate, new.pass_rate),
        ("trigger accuracy", old.trigger_accuracy, new.trigger_accuracy),
        ("no-trigger accuracy", old.no_trigger_accuracy, new.no_trigger_accuracy),
    )
    lines = []
    for name, was, now in rates:
        if was and now is None:
            lines.append(f"{name} {wording.percent(was)} to unguarded")
        elif was and now is not None and now < was:
            lines.append(f"{name} {wording.percent(was)} to {wording.percent(now)}")
    return lines
