"""Two iterations side by side, and many agents and models at once."""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal

from skill_evals import wording
from skill_evals.analysis import gaps, scores, stats
from skill_evals.analysis.benchmark import Benchmark, Metadata, analyse
from skill_evals.analysis.conditions import Conditions, differing, differing_options
from skill_evals.analysis.findings import about_set_up
from skill_evals.analysis.gate.case_pairs import Flip
from skill_evals.analysis.judging import section_scores
from skill_evals.analysis.pairing import Pairing
from skill_evals.analysis.scores import ArmRuns, CaseRuns
from skill_evals.analysis.status.state import Status, is_unneeded
from skill_evals.analysis.triggers import Triggers
from skill_evals.analysis.verdict import Verdict
from skill_evals.changes.measured import QueryKey
from skill_evals.records import WITH_SKILL, Results, Versioned
from skill_evals_runner.data import Data

LeftOut = Literal["only_in_a", "only_in_b", "changed", "not_scored"]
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
    left_out: LeftOut | None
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
    status_a: Status = Status()
    """Its own, as is `status_b`, and so against its own baseline or pin."""
    status_b: Status = Status()
    warnings: tuple[str, ...]
    set_up: tuple[str, ...] = ()
    """How the set-up of either iteration's runs got in the way."""
    differences: tuple[str, ...] = ()
    """How B's cases, assertions and queries differ from A's. Those are in no figure."""
    verdict: Verdict
    pass_rate: Figure
    trigger_accuracy: Figure
    no_trigger_accuracy: Figure
    time_seconds: Figure
    """Mean per run, as are `tokens` and `cost_usd`."""
    tokens: Figure
    cost_usd: Figure
    cases: tuple[CaseChange, ...]
    broken: tuple[Flip, ...]
    fixed: tuple[Flip, ...]
    sections: tuple[SectionChange, ...]
    queries: tuple[QueryChange, ...]


class MatrixRow(Data):
    """What one skill does for one agent and model."""

    skill: str
    agent: str | None
    model: str | None
    status: Status = Status()
    baseline_arm: str | None = None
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
    }


def compare(a: Results, b: Results) -> Comparison:
    """Set two iterations side by side. Changes are B minus A."""
    pairing = Pairing.of(a, b)
    whole_a = analyse(a)
    whole_b = analyse(b)
    same_queries = pairing.diff.same_queries
    flips = pairing.flips
    arms_a, arms_b = _comparable_arms(pairing)

    warnings = differing(_conditions(whole_a.metadata), _conditions(whole_b.metadata))
    if not pairing.diff.is_unchanged:
        warnings.append("the suite differs, so only what the two have in common is compared")
    warnings += differing_options(a.manifest, b.manifest)
    set_up = []
    for name, side, cases in (("A", a, pairing.before), ("B", b, pairing.after)):
        warnings += _missing_runs(name, side, list(cases.values()))
        set_up += [f"{name}: {finding.line}" for finding in about_set_up(side)]

    return Comparison(
        a=whole_a.metadata,
        b=whole_b.metadata,
        status_a=whole_a.status,
        status_b=whole_b.status,
        set_up=tuple(set_up),
        warnings=tuple(warnings),
        differences=tuple(pairing.diff.lines()),
        verdict=pairing.verdict,
        pass_rate=Figure.of(*pairing.pass_rates),
        trigger_accuracy=_accuracy(whole_a.triggers, whole_b.triggers, same_queries, should_trigger=True),
        no_trigger_accuracy=_accuracy(whole_a.triggers, whole_b.triggers, same_queries, should_trigger=False),
        time_seconds=Figure.of(*(scores.mean_per_run(arms, scores.seconds) for arms in (arms_a, arms_b))),
        tokens=Figure.of(*(scores.mean_per_run(arms, scores.tokens) for arms in (arms_a, arms_b))),
        cost_usd=Figure.of(scores.mean_cost(arms_a), scores.mean_cost(arms_b)),
        cases=tuple(_case_changes(pairing)),
        broken=tuple(flip for flip in flips if flip.broken),
        fixed=tuple(flip for flip in flips if not flip.broken),
        sections=tuple(_sections(pairing)),
        queries=tuple(_queries(whole_a.triggers, whole_b.triggers, same_queries)),
    )


def _comparable_arms(pairing: Pairing) -> tuple[list[ArmRuns], list[ArmRuns]]:
    """Each side's with-skill runs of the cases that had the same inputs, and finished in both."""
    arms_a = []
    arms_b = []
    for key, case in pairing.diff.cases.items():
        was = pairing.before[case.before.key].new
        now = pairing.after[key].new
        if was.usable and now.usable and not case.changed_runs:
            arms_a.append(was)
            arms_b.append(now)
    return arms_a, arms_b


def _case_changes(pairing: Pairing) -> Iterator[CaseChange]:
    for key, case in pairing.after.items():
        pair = pairing.scored.get(key)
        if pair and all(arm.scores for arm in pair):
            new, old = pair
            figure = Figure.of(stats.mean(old.scores), stats.mean(new.scores))
            yield CaseChange(key=key, name=case.label, pass_rate=figure, left_out=None)
        else:
            figure = Figure(a=_pass_rate(pairing.earlier(key)), b=_pass_rate(case), change=None)
            yield CaseChange(key=key, name=case.label, pass_rate=figure, left_out=_why_left_out(key, pairing))
    for key, case in pairing.before.items():
        if key not in pairing.diff.by_earlier_key:
            figure = Figure(a=_pass_rate(case), b=None, change=None)
            yield CaseChange(key=key, name=case.label, pass_rate=figure, left_out="only_in_a")


def _pass_rate(case: CaseRuns | None) -> float | None:
    return stats.mean(case.new.scores) if case else None


def _why_left_out(key: str, pairing: Pairing) -> LeftOut:
    case = pairing.diff.cases.get(key)
    if case is None:
        return "only_in_b"
    if case.changed_runs or (case.after.assertions and not case.comparable):
        return "changed"
    return "not_scored"


def _sections(pairing: Pairing) -> Iterator[SectionChange]:
    for key, (new, old) in pairing.shared.items():
        for rubric, grades in new.grades.items():
            before = section_scores(old.grades.get(rubric, ()))
            after = section_scores(grades)
            for name in after | before:
                score = Figure.of(before.get(name), after.get(name))
                yield SectionChange(case=pairing.after[key].label, rubric=rubric, section=name, score=score)


def _queries(a: Triggers, b: Triggers, same: Collection[QueryKey]) -> Iterator[QueryChange]:
    before = {row.key: row.correct for row in a.queries if row.key in same}
    for row in b.queries:
        if row.correct is not None and before.get(row.key) not in (None, row.correct):
            yield QueryChange(query=row.query, should_trigger=row.should_trigger, fixed=row.correct)


def _accuracy(a: Triggers, b: Triggers, same: Collection[QueryKey], *, should_trigger: bool) -> Figure:
    """The accuracy on the unchanged queries that both measured. Without any, each side's own stands with no change."""

    def outcomes(side: Triggers) -> dict[QueryKey, bool]:
        of_kind = [row for row in side.queries if row.should_trigger == should_trigger]
        return {row.key: row.correct for row in of_kind if row.correct is not None}

    before = outcomes(a)
    after = outcomes(b)
    shared = [key for key in after if key in before and key in same]
    if not shared:
        return Figure(a=stats.mean(before.values()), b=stats.mean(after.values()), change=None)
    return Figure.of(stats.mean(before[key] for key in shared), stats.mean(after[key] for key in shared))


def _missing_runs(name: str, results: Results, cases: Sequence[CaseRuns]) -> list[str]:
    failed = {error.run for error in gaps.errors(results, cases) if error.arm == WITH_SKILL}
    missing = len(failed) + sum(case.new.absent for case in cases)
    if not missing:
        return []
    return [f"in {name}, {wording.count(missing, 'with-skill run')} errored, went ungraded or never ran"]


def _effect(benchmark: Benchmark) -> Effect:
    if benchmark.verdict.result == "better":
        return "helps"
    if benchmark.verdict.result == "worse":
        return "hurts"
    return "no longer needed" if benchmark.complete and is_unneeded(benchmark) else "unclear"


def _matrix_row(benchmark: Benchmark) -> MatrixRow:
    summary = benchmark.run_summary
    baseline = summary.baseline.pass_rate.mean if summary.baseline else None
    return MatrixRow(
        skill=benchmark.metadata.skill_name,
        agent=benchmark.metadata.agent,
        model=benchmark.metadata.executor_model,
        status=benchmark.status,
        baseline_arm=benchmark.metadata.baseline_arm,
        effect=_effect(benchmark),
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
