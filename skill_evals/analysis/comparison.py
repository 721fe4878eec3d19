"""Two iterations side by side, and many agents and models at once."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from skill_evals import wording
from skill_evals.analysis import gaps, scores, stats
from skill_evals.analysis.benchmark import Benchmark, Metadata, analyse
from skill_evals.analysis.findings import about_set_up
from skill_evals.analysis.gate.pin import Conditions, differing, differing_options, measured_cases, measured_queries
from skill_evals.analysis.gate.regression import Flip, changes, lost_outright
from skill_evals.analysis.judging import section_scores
from skill_evals.analysis.scores import ArmRuns, CaseRuns
from skill_evals.analysis.status.state import Status, is_unneeded
from skill_evals.analysis.triggers import Triggers
from skill_evals.analysis.verdict import ArmPair, Verdict, decide
from skill_evals.changes.suite_diff import Differences, MeasuredCase, QueryKey, match_cases, match_queries
from skill_evals.records import WITH_SKILL, Results, StoredRun, Versioned
from skill_evals_runner.data import Data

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
        "suite": side.suite_hash,
    }


def _measured(side: Results, cases: Mapping[str, CaseRuns], by_prompt: bool) -> dict[str, MeasuredCase]:
    """Another tool's workspace has no hashes, so only its prompts can show that a case is the same."""
    measured = measured_cases(side.manifest, cases.values())
    return {
        key: replace(case, input_hash=cases[key].case.prompt) if by_prompt else case for key, case in measured.items()
    }


def _on_shared(arm: ArmRuns, names: Mapping[str, str]) -> ArmRuns:
    """With only the assertions in `names`, under the names given there: an edit of one is not a change in the skill."""

    def narrowed(run: StoredRun) -> StoredRun:
        if run.grading is None:
            return run
        grades = scores.named_grades(run).items()
        kept = {
            "expectations": tuple(g.model_copy(update={"text": names[name]}) for name, g in grades if name in names),
            "ungraded": tuple(item for item in run.grading.ungraded if item.text in names),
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


def _sections(case: str, new: ArmRuns, old: ArmRuns) -> Iterator[SectionChange]:
    for rubric, grades in new.grades.items():
        before, after = section_scores(old.grades.get(rubric, ())), section_scores(grades)
        for name in after | before:
            score = Figure.of(before.get(name), after.get(name))
            yield SectionChange(case=case, rubric=rubric, section=name, score=score)


def _queries(a: Triggers, b: Triggers, same: Collection[QueryKey]) -> Iterator[QueryChange]:
    before = {row.key: row.correct for row in a.queries if row.key in same}
    for row in b.queries:
        if row.correct is not None and before.get(row.key) not in (None, row.correct):
            yield QueryChange(query=row.query, should_trigger=row.should_trigger, fixed=row.correct)


def _accuracy(a: Triggers, b: Triggers, same: Collection[QueryKey], *, should_trigger: bool) -> Figure:
    """On the unchanged queries that both measured. Without any, each side's own rate stands with no change."""
    before, after = (
        {
            row.key: row.correct
            for row in side.queries
            if row.should_trigger == should_trigger and row.correct is not None
        }
        for side in (a, b)
    )
    if shared := [key for key in after if key in before and key in same]:
        return Figure.of(stats.mean(before[key] for key in shared), stats.mean(after[key] for key in shared))
    return Figure(a=stats.mean(before.values()), b=stats.mean(after.values()), change=None)


def _missing_runs(name: str, results: Results, cases: Sequence[CaseRuns]) -> Iterator[str]:
    failed = {error.run for error in gaps.errors(results, cases) if error.arm == WITH_SKILL}
    if missing := len(failed) + sum(case.new.absent for case in cases):
        yield f"in {name}, {wording.count(missing, 'with-skill run')} errored, went ungraded or never ran"


def compare(a: Results, b: Results) -> Comparison:
    """B minus A."""
    before, after = ({case.case.key: case for case in scores.by_case(side)} for side in (a, b))
    differences, by_prompt = Differences(), not (a.manifest.case_hashes and b.manifest.case_hashes)
    left_out = b.manifest.unselected.cases if b.manifest.unselected else None
    matches = match_cases(_measured(a, before, by_prompt), _measured(b, after, by_prompt), differences, left_out)
    earlier = {key: before[match.key] for key, match in matches.items()}
    same = {key: (earlier[key], after[key]) for key, match in matches.items() if match.same_runs}
    shared = {
        key: (
            _on_shared(now.new, {name: name for name in matches[key].assertions}),
            _on_shared(was.new, {old: new for new, old in matches[key].assertions.items()}),
        )
        for key, (was, now) in same.items()
        if matches[key].assertions
    }
    pairs = {key: pair for key, pair in shared.items() if all(case.in_lift for case in same[key])}
    edited = {key for key in matches if key not in shared and (key not in same or after[key].assertions)}
    cases = [_case_change(earlier.get(key), now, pairs.get(key), key not in edited) for key, now in after.items()]
    continued = {match.key for match in matches.values()}
    cases += [_case_change(was, None, None, False) for key, was in before.items() if key not in continued]
    counted = [case.pass_rate for case in cases if case.left_out is None]
    flipped = [item for key, (new, old) in pairs.items() for item in changes(after[key].label, new.marks, old.marks)]
    finished = [(was, now) for was, now in same.values() if was.new.usable and now.new.usable]
    runs = [scores.with_skill_runs(pair[side] for pair in finished) for side in (0, 1)]
    whole_a, whole_b = analyse(a), analyse(b)
    about_a, about_b, queries_a, queries_b = whole_a.metadata, whole_b.metadata, whole_a.triggers, whole_b.triggers
    of_a, of_b = measured_queries(a.manifest, queries_a.queries), measured_queries(b.manifest, queries_b.queries)
    same_queries = match_queries(of_a, of_b, differences) if of_a and of_b else set()
    return Comparison(
        a=about_a,
        b=about_b,
        status_a=whole_a.status,
        status_b=whole_b.status,
        set_up=tuple(f"{name}: {item.line}" for name, side in (("A", a), ("B", b)) for item in about_set_up(side)),
        warnings=(
            *differing(_conditions(about_a), _conditions(about_b)),
            *differing_options(a.manifest, b.manifest),
            *_missing_runs("A", a, list(before.values())),
            *_missing_runs("B", b, list(after.values())),
        ),
        differences=tuple(differences.lines()),
        verdict=decide(list(pairs.values())),
        pass_rate=Figure.of(stats.mean(rate.a for rate in counted), stats.mean(rate.b for rate in counted)),
        trigger_accuracy=_accuracy(queries_a, queries_b, same_queries, should_trigger=True),
        no_trigger_accuracy=_accuracy(queries_a, queries_b, same_queries, should_trigger=False),
        time_seconds=Figure.of(*map(scores.mean_seconds, runs)),
        tokens=Figure.of(*(stats.mean(map(scores.tokens, side)) for side in runs)),
        cost_usd=Figure.of(*map(scores.mean_cost, runs)),
        cases=tuple(cases),
        broken=tuple(item for item in flipped if item.broken),
        fixed=tuple(item for item in flipped if not item.broken),
        sections=tuple(section for key, pair in shared.items() for section in _sections(after[key].label, *pair)),
        queries=tuple(_queries(queries_a, queries_b, same_queries)),
    )


def fall_from(first: Results, later: Results) -> tuple[str | None, tuple[str, ...]]:
    """How a later model of a matrix did significantly worse than the first, if it did; and the cases that it lost."""
    compared = compare(first, later)
    cases = lost_outright(compared.broken)
    if compared.verdict.result != "worse":
        return None, cases
    old, new = (side.manifest.settings.get("model") or "the default model" for side in (first, later))
    before, after = map(wording.percent, (compared.pass_rate.a, compared.pass_rate.b))
    return f"The pass rate fell from {before} on {old} to {after} on {new}.", cases


def _effect(benchmark: Benchmark) -> Effect:
    if (result := benchmark.verdict.result) != "inconclusive":
        return "helps" if result == "better" else "hurts"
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
