"""The latest runs of each of today's cases and of its queries, from however many iterations, as one result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from skill_evals.analysis import gaps, scores
from skill_evals.analysis.benchmark import Benchmark, metadata
from skill_evals.analysis.cases import case_row, run_summary, sampled_baseline
from skill_evals.analysis.gaps import RunError
from skill_evals.analysis.gate import checks
from skill_evals.analysis.gate.checks import Gate
from skill_evals.analysis.gate.coverage import Coverage, coverage
from skill_evals.analysis.gate.critical import critical_checks
from skill_evals.analysis.gate.policy import Critical
from skill_evals.analysis.gate.reference import Reference
from skill_evals.analysis.gate.regression import Regression, regression
from skill_evals.analysis.sampling.schedule import sampling
from skill_evals.analysis.scores import ArmRuns, CaseRuns
from skill_evals.analysis.status.matched import QUERIES, Matched
from skill_evals.analysis.triggers import QueryRow, Triggers, query_rows
from skill_evals.analysis.verdict import overall_verdict
from skill_evals.changes.measured import QueryKey
from skill_evals.records import WITHOUT_SKILL

Latest = Mapping[str, Matched]
"""The iteration that last measured each of today's cases, and the queries. The newest comes last."""


def sources_of(latest: Latest) -> list[Matched]:
    """The iterations in it, newest first."""
    return list(dict.fromkeys(reversed(list(latest.values()))))


def as_one(latest: Latest) -> Benchmark:
    """These runs as one result, under today's policy. Raises `InputError` if one of them is damaged.

    It is compared with the baseline and the pin of the iteration that had the most cases.
    """
    sources = sources_of(latest)
    whole = [source for source in sources if _is_wholly_current(source, latest)]
    if len(sources) == 1 and whole:
        return whole[0].under_todays_policy
    combined = _combined(latest, max(sources, key=lambda source: len(source.measurement.manifest.cases)))
    # What stopped one iteration, or kept its gate from a check, is no gap in any one case.
    in_doubt = [each.measurement.benchmark for each in whole if each.measurement.may_have_a_fault]
    incomplete = [benchmark for benchmark in in_doubt if benchmark.status.state == "incomplete"]
    if combined.pass_rate:  # A gate on some cases that all fail takes nothing from what the others showed.
        incomplete = [benchmark for benchmark in incomplete if not _only_lacks_a_pass(benchmark)]
    return min([combined, *incomplete], key=lambda benchmark: benchmark.status.rank)


def _only_lacks_a_pass(benchmark: Benchmark) -> bool:
    unmade = {check.name for check in benchmark.gate.checks if check.outcome == "not_measured"}
    has_gaps = benchmark.errors or benchmark.absent_runs or benchmark.stopped
    return unmade == {checks.NOTHING_PASSED} and not has_gaps


def _is_wholly_current(source: Matched, latest: Latest) -> bool:
    return not source.asks_more_than_today and all(latest.get(key) is source for key in source.keys)


def _combined(latest: Latest, main: Matched) -> Benchmark:
    """Only what a status needs. Each iteration's own gate has said what else it had to, as a fault."""
    results = main.measurement.results
    manifest = results.manifest
    reference = Reference.of(manifest)
    policy = main.policy
    cases = [_beside_baseline_of(main, key, source) for key, source in latest.items() if key != QUERIES]
    triggers = Triggers.of(_query_rows(latest))

    overall = overall_verdict(cases, manifest.baseline_arm)
    covered = coverage(reference.pin, manifest, cases, triggers) if reference.pin else None
    errors = [error for source in sources_of(latest) for error in _current_errors(source, latest)]
    absent = gaps.absent_runs(cases, triggers)
    required = [*checks.thresholds(policy, cases, triggers), *critical_checks(cases, _critical(latest))]
    benchmark = Benchmark(
        metadata=metadata(results),
        complete=not errors and not absent,
        absent_runs=absent,
        errors=tuple(errors),
        sampling=sampling(results),
        verdict=overall,
        pass_rate=scores.pass_rate(cases),
        gate=Gate.of(["thresholds"], required, policy),
        run_summary=run_summary(sampled_baseline(manifest), cases, overall.lift),
        triggers=triggers,
        regression=_regression(cases, latest, main, covered),
        lost_cases=_still_lost(main, latest),
        cases=tuple(case_row(manifest, case) for case in cases),
    )
    return benchmark.with_status()


def _regression(
    cases: Sequence[CaseRuns], latest: Latest, main: Matched, covered: Coverage | None
) -> Regression | None:
    """Compare the cases with what `main` was held to.

    The lazy gate would want further runs of a case that fails in an iteration of another kind. None is needed if that
    iteration made the same comparison, or if the older version is known to fail the same assertions.
    """
    reference = Reference.of(main.measurement.manifest)
    if not main.policy.is_lazy or reference.older is None:
        return regression(cases, reference, main.policy, covered)
    gated = main.measurement.benchmark.regression
    shared = set()
    for failure in gated.lazy.shared_failures if gated and gated.lazy else ():
        if continued := main.diff.by_earlier_key.get(failure.key):
            shared.add((continued.after.key, failure.assertion))

    def is_explained(case: CaseRuns) -> bool:
        source = latest[case.case.key]
        failed = {(case.case.key, name) for marks in case.new.all_marks for name in marks if not marks[name]}
        if source is main or not failed:
            return False
        was_compared = reference.is_old_version and _baseline(source) == _baseline(main) and not source.policy.is_lazy
        return was_compared or failed <= shared

    to_compare = [case for case in cases if not is_explained(case)]
    found = regression(to_compare, reference, main.policy, covered)
    if found is None or reference.pin:
        return found
    return found.model_copy(update={"new_rate": scores.pass_rate(cases)})


def _critical(latest: Latest) -> Critical:
    """The critical assertions, by today's keys and by the names that they have in the latest runs."""
    critical = set()
    for source in sources_of(latest):
        for stored_key, name in source.policy.critical:
            if _is_current(stored_key, source, latest):
                critical.add((source.diff.by_earlier_key[stored_key].after.key, name))
    return frozenset(critical)


def _beside_baseline_of(main: Matched, key: str, source: Matched) -> CaseRuns:
    """A case's latest runs under today's key, with a baseline of the same kind as `main` has, if there is one."""
    runs = source.cases[key]
    runs = replace(runs, case=runs.case.model_copy(update={"key": key}))
    if _baseline(source) == _baseline(main) and source.policy.is_lazy == main.policy.is_lazy:
        return runs
    base = main.cases[key].base if key in main.cases else ArmRuns()
    # Another question ended these runs, so they are no rounds of this comparison and must not cut the others short.
    return replace(runs, new=replace(runs.new, adaptive=False), base=base)


def _baseline(source: Matched) -> str | None:
    manifest = source.measurement.manifest
    if manifest.baseline_arm in (None, WITHOUT_SKILL) or manifest.old_version is None:
        return manifest.baseline_arm
    return manifest.old_version.hash


def _query_rows(latest: Latest) -> list[QueryRow]:
    """The latest result of each query that is still asked. A case with `should_trigger` is one too."""
    rows: dict[QueryKey, QueryRow] = {}
    for source in sources_of(latest):
        for row in query_rows(source.measurement.results):
            if row.key in source.today.suite.queries and _is_current(row.case, source, latest):
                rows.setdefault(row.key, row)
    return list(rows.values())


def _current_errors(source: Matched, latest: Latest) -> list[RunError]:
    results = source.measurement.results
    errors = gaps.errors(results, scores.by_case(results))
    return [error for error in errors if _is_current(error.case, source, latest)]


def _is_current(stored_key: str | None, source: Matched, latest: Latest) -> bool:
    """Whether this iteration has the latest runs of one of its cases or, for None, of the queries."""
    if stored_key is None:
        return latest.get(QUERIES) is source
    case = source.diff.by_earlier_key.get(stored_key)
    return case is not None and latest.get(case.after.key) is source


def _still_lost(main: Matched, latest: Latest) -> Sequence[str]:
    """The cases that a later model of a matrix lost, and that have not been run on it since."""
    if not main.measurement.manifest.matrix:
        return ()
    current = {case.label for key, case in main.cases.items() if latest.get(key) is main}
    return tuple(label for label in main.measurement.benchmark.lost_cases if label in current)
