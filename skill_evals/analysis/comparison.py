"""Two iterations side by side, and many agents and models at once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from skill_evals.analysis import gaps, scores, stats, wording
from skill_evals.analysis.benchmark import Benchmark, Metadata, metadata
from skill_evals.analysis.findings import about_set_up
from skill_evals.analysis.judging import section_scores
from skill_evals.analysis.pin import Conditions, differing
from skill_evals.analysis.regression import Change, changes
from skill_evals.analysis.scores import ArmRuns, CaseRuns
from skill_evals.analysis.triggers import Triggers, triggers
from skill_evals.analysis.verdict import ArmPair, Verdict, decide
from skill_evals.records import OLD_SKILL, WITH_SKILL, Results, Run, Versioned
from skill_evals_runner.data import Data

_ALREADY_PASSES = 0.9
_NEGLIGIBLE_LIFT = 0.05
Effect = Literal["helps", "hurts", "no longer needed", "unclear"]


class Figure(Data):
    """One measure in both iterations."""

    a: float | None
    b: float | None
    change: float | None
    """B minus A."""

    @classmethod
    def of(cls, a: float | None, b: float | None) -> "Figure":
        return cls(a=a, b=b, change=stats.difference(b, a))


class CaseChange(Data):
    """One case's pass rate in both iterations."""

    key: str
    name: str
    pass_rate: Figure
    left_out: Literal["only_in_a", "only_in_b", "changed", "not_scored"] | None
    """Why it is no part of the verdict."""


class SectionChange(Data):
    """One rubric section's mean score in both iterations."""

    case: str
    rubric: str
    section: str | None
    """Null for the weighted total."""
    score: Figure


class QueryChange(Data):
    """A query that one iteration got right and the other got wrong."""

    query: str
    should_trigger: bool
    fixed: bool
    """Wrong in A and right in B, rather than the other way round."""


class Comparison(Versioned):
    """The with-skill arms of two iterations, on the cases and assertions that they share."""

    a: Metadata
    b: Metadata
    warnings: tuple[str, ...]
    set_up: tuple[str, ...] = ()
    """How the set-up of either iteration's runs got in the way."""
    verdict: Verdict
    pass_rate: Figure
    trigger_accuracy: Figure
    no_trigger_accuracy: Figure
    time_seconds: Figure
    """Mean per run, as are `tokens` and `cost_usd`."""
    tokens: Figure
    cost_usd: Figure
    cases: tuple[CaseChange, ...]
    broken: tuple[Change, ...]
    fixed: tuple[Change, ...]
    sections: tuple[SectionChange, ...]
    queries: tuple[QueryChange, ...]


class MatrixRow(Data):
    """What one skill does for one agent and model."""

    skill: str
    agent: str | None
    model: str | None
    effect: Effect
    with_skill: float | None
    baseline: float | None
    verdict: Verdict
    trigger_accuracy: float | None
    no_trigger_accuracy: float | None
    cost_usd: float | None
    """Mean per with-skill run."""
    complete: bool
    hindered: bool = False
    """The set-up of its runs got in the way."""
    path: str | None


class Matrix(Versioned):
    """Skills across agents and models, with a row for each combination."""

    rows: tuple[MatrixRow, ...]


def _conditions(side: Metadata) -> Conditions:
    return {
        "skill": side.skill_name,
        "agent": side.agent,
        "agent version": side.agent_version,
        "model": side.executor_model,
        "judge": side.judge_model,
        "activation": side.activation,
        "suite": side.suite_hash,
    }


def _same_input(a: Results, b: Results, was: CaseRuns, now: CaseRuns) -> bool:
    before, after = (side.manifest.case_hashes.get(now.case.key) for side in (a, b))
    return before == after if before and after else was.case.prompt == now.case.prompt


def _on_shared(arm: ArmRuns, other: ArmRuns) -> ArmRuns:
    """Without the assertions that the other side never had: a new assertion is not a change in the skill."""
    gradings = [run.grading for run in other.usable if run.grading]
    known = {grade.text for grading in gradings for grade in grading.expectations}
    known |= {item.text for grading in gradings for item in grading.ungraded}

    def narrowed(run: Run) -> Run:
        if run.grading is None or not gradings:
            return run
        kept = {
            "expectations": tuple(grade for grade in run.grading.expectations if grade.text in known),
            "ungraded": tuple(item for item in run.grading.ungraded if item.text in known),
        }
        return replace(run, grading=run.grading.model_copy(update=kept))

    return ArmRuns(arm.planned, [narrowed(run) for run in arm.runs])


def _case_change(was: CaseRuns | None, now: CaseRuns | None, pair: ArmPair | None, same: bool) -> CaseChange:
    case = now or was
    assert case is not None
    if pair and pair[0].scores and pair[1].scores:
        figure = Figure.of(stats.mean(pair[1].scores), stats.mean(pair[0].scores))
        return CaseChange(key=case.case.key, name=case.label, pass_rate=figure, left_out=None)
    a, b = (stats.mean(side.new.scores) if side else None for side in (was, now))
    return CaseChange(
        key=case.case.key,
        name=case.label,
        pass_rate=Figure(a=a, b=b, change=None),
        left_out="only_in_b" if not was else "only_in_a" if not now else "not_scored" if same else "changed",
    )


def _sections(was: CaseRuns, now: CaseRuns) -> Iterator[SectionChange]:
    for rubric, grades in now.new.grades.items():
        before, after = section_scores(was.new.grades.get(rubric, ())), section_scores(grades)
        for name in after | before:
            score = Figure.of(before.get(name), after.get(name))
            yield SectionChange(case=now.label, rubric=rubric, section=name, score=score)


def _queries(a: Triggers, b: Triggers) -> Iterator[QueryChange]:
    before = {(row.query, row.should_trigger): row.correct for row in a.queries}
    for row in b.queries:
        if row.correct is not None and before.get((row.query, row.should_trigger)) not in (None, row.correct):
            yield QueryChange(query=row.query, should_trigger=row.should_trigger, fixed=row.correct)


def _missing_runs(name: str, results: Results, cases: Sequence[CaseRuns]) -> Iterator[str]:
    failed = {error.run for error in gaps.errors(results, cases) if error.arm == WITH_SKILL}
    if missing := len(failed) + sum(case.new.absent for case in cases):
        yield f"in {name}, {wording.count(missing, 'with-skill run')} errored, went ungraded or never ran"


def compare(a: Results, b: Results) -> Comparison:
    """B minus A."""
    before, after = ({case.case.key: case for case in scores.by_case(side)} for side in (a, b))
    same = {
        key: (before[key], now) for key, now in after.items() if key in before and _same_input(a, b, before[key], now)
    }
    pairs = {
        key: (_on_shared(now.new, was.new), _on_shared(was.new, now.new))
        for key, (was, now) in same.items()
        if was.in_lift and now.in_lift
    }
    cases = [_case_change(before.get(key), after.get(key), pairs.get(key), key in same) for key in after | before]
    counted = [case.pass_rate for case in cases if case.left_out is None]
    flipped = [item for key, (new, old) in pairs.items() for item in changes(after[key].label, new.marks, old.marks)]
    finished = [(was, now) for was, now in same.values() if was.new.usable and now.new.usable]
    runs = [scores.with_skill_runs(pair[side] for pair in finished) for side in (0, 1)]
    about_a, about_b, queries_a, queries_b = metadata(a), metadata(b), triggers(a), triggers(b)
    return Comparison(
        a=about_a,
        b=about_b,
        set_up=tuple(f"{name}: {item.line}" for name, side in (("A", a), ("B", b)) for item in about_set_up(side)),
        warnings=(
            *differing(_conditions(about_a), _conditions(about_b)),
            *_missing_runs("A", a, list(before.values())),
            *_missing_runs("B", b, list(after.values())),
        ),
        verdict=decide(list(pairs.values())),
        pass_rate=Figure.of(stats.mean(rate.a for rate in counted), stats.mean(rate.b for rate in counted)),
        trigger_accuracy=Figure.of(queries_a.trigger_accuracy, queries_b.trigger_accuracy),
        no_trigger_accuracy=Figure.of(queries_a.no_trigger_accuracy, queries_b.no_trigger_accuracy),
        time_seconds=Figure.of(*map(scores.mean_seconds, runs)),
        tokens=Figure.of(*(stats.mean(map(scores.tokens, side)) for side in runs)),
        cost_usd=Figure.of(*map(scores.mean_cost, runs)),
        cases=tuple(cases),
        broken=tuple(item for item in flipped if item.broken),
        fixed=tuple(item for item in flipped if not item.broken),
        sections=tuple(section for was, now in same.values() for section in _sections(was, now)),
        queries=tuple(_queries(queries_a, queries_b)),
    )


def _effect(benchmark: Benchmark, baseline: float | None) -> Effect:
    verdict = benchmark.verdict
    if verdict.result != "inconclusive":
        return "helps" if verdict.result == "better" else "hurts"
    # No verdict is not evidence of no need: the agent must be seen to manage without the skill.
    manages = benchmark.metadata.baseline_arm != OLD_SKILL and (baseline or 0) >= _ALREADY_PASSES
    negligible = verdict.reason == "within_noise" and (verdict.lift or 0) <= _NEGLIGIBLE_LIFT
    return "no longer needed" if manages and negligible and benchmark.complete else "unclear"


def _matrix_row(benchmark: Benchmark) -> MatrixRow:
    summary = benchmark.run_summary
    baseline = summary.baseline.pass_rate.mean if summary.baseline else None
    return MatrixRow(
        skill=benchmark.metadata.skill_name,
        agent=benchmark.metadata.agent,
        model=benchmark.metadata.executor_model,
        effect=_effect(benchmark, baseline),
        with_skill=summary.with_skill.pass_rate.mean,
        baseline=baseline,
        verdict=benchmark.verdict,
        trigger_accuracy=benchmark.triggers.trigger_accuracy,
        no_trigger_accuracy=benchmark.triggers.no_trigger_accuracy,
        cost_usd=summary.with_skill.cost_usd.mean,
        complete=benchmark.complete,
        hindered=any(finding.before_verdict for finding in benchmark.findings),
        path=benchmark.path,
    )


def matrix(benchmarks: Sequence[Benchmark]) -> Matrix:
    return Matrix(rows=tuple(sorted(map(_matrix_row, benchmarks), key=lambda row: row.skill)))
