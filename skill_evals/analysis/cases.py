"""Results by run, by arm, by case and by assertion."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Literal

from pydantic import Field

from skill_evals.analysis import scores, stats
from skill_evals.analysis.scores import ArmRuns, CaseRuns
from skill_evals.analysis.verdict import headline_cases
from skill_evals.records import WITH_SKILL, Grade, Manifest, Purpose, StoredRun, Ungraded
from skill_evals_runner.data import Data
from skill_evals_runner.job import Status

_KS = (1, 2, 3, 5, 10)
Fault = Literal["not_loaded", "tool_failed", "wrong_output"]


class RunResult(Data):
    """One run's grade counts, and what it used."""

    pass_rate: float | None
    passed: int | None
    failed: int | None
    total: int | None
    time_seconds: float | None
    tokens: int | None
    tool_calls: int | None
    errors: int
    """Tool calls that failed."""
    cost_usd: float | None


class RunRow(Data):
    """One finished run with its grades, in the shape that skill-creator reads."""

    id: str
    """Its folder in the iteration."""
    eval_id: int | str
    eval_name: str
    configuration: str
    """The arm."""
    run_number: int
    purpose: Purpose
    status: Status
    score: float | None
    """Its pass rate over the assertions that count towards the lift."""
    fault: Fault | None
    """The first thing that went wrong, if it failed and loading the skill was the agent's choice."""
    expectations: tuple[Grade, ...]
    ungraded: tuple[Ungraded, ...]
    result: RunResult


class Spread(Data):
    """The mean, standard deviation and range of the values that were measured."""

    mean: float | None = None
    stddev: float | None = None
    min: float | None = None
    max: float | None = None

    @classmethod
    def of(cls, values: Iterable[float | None]) -> "Spread":
        known = [value for value in values if value is not None]
        if not known:
            return cls()
        return cls(mean=stats.mean(known), stddev=stats.stddev(known), min=min(known), max=max(known))

    @classmethod
    def over_runs(cls, arms: Sequence[ArmRuns], of_run: Callable[[StoredRun], float | None]) -> "Spread":
        """Of the usable runs of some cases. Each case has the same weight in the mean."""
        pooled = cls.of(of_run(run) for arm in arms for run in arm.usable)
        return pooled.model_copy(update={"mean": scores.mean_per_run(arms, of_run)})


class ArmSummary(Data):
    """One arm's pass rate, time, tokens and cost."""

    pass_rate: Spread = Spread()
    """Over cases. The other three are over runs."""
    time_seconds: Spread = Spread()
    tokens: Spread = Spread()
    cost_usd: Spread = Spread()
    runs: int = 0
    """Requested runs that finished."""
    errors: int = 0


class Delta(Data):
    """With-skill minus baseline, as signed strings."""

    pass_rate: str | None = None
    time_seconds: str | None = None
    tokens: str | None = None
    cost_usd: str | None = None


class RunSummary(Data):
    """Each arm in summary, and the difference between them."""

    # skill-creator's viewer takes every key but `delta` for an arm, so an arm that did not run has no key.
    with_skill: ArmSummary = ArmSummary()
    without_skill: ArmSummary | None = Field(default=None, exclude_if=lambda arm: arm is None)
    old_skill: ArmSummary | None = Field(default=None, exclude_if=lambda arm: arm is None)
    delta: Delta = Delta()

    @property
    def baseline(self) -> ArmSummary | None:
        return self.old_skill or self.without_skill


class Count(Data):
    """How many of the graded runs passed an assertion."""

    passed: int
    graded: int

    @classmethod
    def of(cls, results: Sequence[bool]) -> "Count":
        return cls(passed=sum(results), graded=len(results))

    @property
    def all_passed(self) -> bool:
        return 0 < self.graded == self.passed

    @property
    def mostly_passed(self) -> bool:
        return 2 * self.passed > self.graded

    @property
    def mostly_failed(self) -> bool:
        return 2 * self.passed < self.graded


class AssertionRow(Data):
    """How one assertion of a case fared in each arm."""

    text: str
    about_skill: bool
    with_skill: Count
    baseline: Count
    fresh: Count = Count(passed=0, graded=0)
    """Over the with-skill runs that were bought because the case had failed. They are in no rate."""
    evidence: str | None
    """From the first with-skill run that failed it."""
    failed_run: int | None = None
    """That run's number."""


class CaseArm(Data):
    """How one case scored in one arm."""

    pass_rate: float | None
    scores: tuple[float, ...]
    """Each graded run's pass rate."""
    errors: int
    pass_at_k: dict[int, float]
    """By k, the chance that at least one of k runs passes every assertion."""
    pass_all_k: dict[int, float]
    """By k, the chance that all of k runs do (pass^k)."""


class CaseRow(Data):
    """One case, with its scores in each arm and its lift."""

    id: int | str
    key: str
    name: str
    prompt: str
    tags: tuple[str, ...]
    split: str | None
    group: str | None
    excluded: Literal["negative", "about_skill", "review"] | None
    """Why it is no part of the lift."""
    with_skill: CaseArm
    baseline: CaseArm | None
    lift: float | None
    faults: dict[Fault, int]
    assertions: tuple[AssertionRow, ...]
    extra_runs: dict[str, int] = Field(default_factory=dict)
    """By arm, how many runs were made because it had failed. They are in no rate."""


def worst_first(rows: Iterable[CaseRow]) -> list[CaseRow]:
    """The cases that the skill makes worse, then those that pass least, and last those that are outside the lift."""

    def urgency(row: CaseRow) -> tuple[bool, float, float, float]:
        lift = row.lift or 0
        return bool(row.excluded), min(0, lift), row.with_skill.pass_rate or 0, lift

    return sorted(rows, key=urgency)


def sampled_baseline(manifest: Manifest) -> str | None:
    """The baseline arm, unless it ran only where the skill failed, which gives it no rate."""
    return None if manifest.sampling == "lazy" else manifest.baseline_arm


def _fault(manifest: Manifest, case: CaseRuns, run: StoredRun) -> Fault | None:
    """The first thing that went wrong in a failed run in which loading the skill was the agent's choice."""
    record = run.record
    wanted = case.case.should_trigger
    chosen = record.arm == WITH_SKILL and not record.forced and (manifest.activation == "auto" or wanted)
    if not chosen or wanted is False or run.grading is None or not run.grading.summary.failed:
        return None
    if manifest.skill not in (*record.loaded, *record.triggered):
        return "not_loaded"
    return "tool_failed" if record.tool_errors or record.denied_tools else "wrong_output"


def run_rows(manifest: Manifest, cases: Sequence[CaseRuns]) -> tuple[RunRow, ...]:
    """Requested runs that finished. Viewers average this list, so errored and confirmation runs stay out of it."""
    return tuple(_run_row(manifest, case, run) for case in cases for run in case.new.usable + case.base.usable)


def _run_row(manifest: Manifest, case: CaseRuns, run: StoredRun) -> RunRow:
    record = run.record
    grading = run.grading
    return RunRow(
        id=run.id,
        eval_id=case.case.id,
        eval_name=case.label,
        configuration=record.arm,
        run_number=record.number,
        purpose=record.purpose,
        status=record.status,
        score=scores.rate(scores.lift_marks(run)) if case.in_lift else None,
        fault=_fault(manifest, case, run),
        expectations=grading.expectations if grading else (),
        ungraded=grading.ungraded if grading else (),
        result=RunResult(
            pass_rate=grading.summary.pass_rate if grading else None,
            passed=grading.summary.passed if grading else None,
            failed=grading.summary.failed if grading else None,
            total=grading.summary.total if grading else None,
            time_seconds=record.seconds,
            tokens=scores.tokens(run),
            tool_calls=record.tool_calls,
            errors=record.tool_errors,
            cost_usd=record.cost_usd,
        ),
    )


def _arm_summary(cases: Sequence[CaseRuns], arm: Callable[[CaseRuns], ArmRuns]) -> ArmSummary:
    # A case that only one arm finished would pass its own cost off as a difference between the arms.
    comparable = [case for case in cases if case.new.usable and case.base.usable] or cases
    arms = [arm(case) for case in comparable]
    finished = sum(len(arm(case).usable) for case in cases)
    return ArmSummary(
        pass_rate=Spread.of(stats.mean(arm(case).scores) for case in headline_cases(cases)),
        time_seconds=Spread.over_runs(arms, scores.seconds),
        tokens=Spread.over_runs(arms, scores.tokens),
        cost_usd=Spread() if scores.mean_cost(arms) is None else Spread.over_runs(arms, scores.cost),
        runs=finished,
        errors=sum(len(arm(case).runs) for case in cases) - finished,
    )


def run_summary(baseline_arm: str | None, cases: Sequence[CaseRuns], lift: float | None) -> RunSummary:
    new = _arm_summary(cases, lambda case: case.new)
    if not baseline_arm or not cases:
        return RunSummary(with_skill=new)
    base = _arm_summary(cases, lambda case: case.base)

    def signed(value: float | None, digits: int) -> str | None:
        return None if value is None else f"{value:+z.{digits}f}"

    delta = Delta(
        pass_rate=signed(lift, 2),
        time_seconds=signed(stats.difference(new.time_seconds.mean, base.time_seconds.mean), 1),
        tokens=signed(stats.difference(new.tokens.mean, base.tokens.mean), 0),
        cost_usd=signed(stats.difference(new.cost_usd.mean, base.cost_usd.mean), 4),
    )
    return RunSummary(with_skill=new, delta=delta, **{baseline_arm: base})


def _case_arm(arm: ArmRuns) -> CaseArm:
    whole = [passed for passed in map(scores.passed_whole, arm.usable) if passed is not None]
    ks = [k for k in _KS if k <= len(whole)]
    return CaseArm(
        pass_rate=stats.mean(arm.scores),
        scores=tuple(arm.scores),
        errors=len(arm.runs) - len(arm.usable),
        pass_at_k={k: stats.pass_at_k(sum(whole), len(whole), k) for k in ks},
        pass_all_k={k: stats.pass_all_k(sum(whole), len(whole), k) for k in ks},
    )


def _assertion_rows(case: CaseRuns) -> tuple[AssertionRow, ...]:
    new = case.new.grades
    base = case.base.grades
    fresh = case.fresh_new.grades
    first_failures: dict[str, int] = {}
    for run in case.new.usable:
        for name, grade in scores.named_grades(run).items():
            if not grade.passed:
                first_failures.setdefault(name, run.record.number)
    return tuple(
        AssertionRow(
            text=text,
            about_skill=grades[0].about_skill,
            with_skill=Count.of([grade.passed for grade in new.get(text, ())]),
            baseline=Count.of([grade.passed for grade in base.get(text, ())]),
            fresh=Count.of([grade.passed for grade in fresh.get(text, ())]),
            evidence=next((grade.evidence for grade in new.get(text, ()) if not grade.passed), None),
            failed_run=first_failures.get(text),
        )
        for text, grades in (new | base).items()
    )


def _excluded(case: CaseRuns) -> Literal["negative", "about_skill", "review"] | None:
    if case.in_lift:
        return None
    if case.case.should_trigger is False:
        return "negative"
    return "about_skill" if case.graded else "review"


def case_row(manifest: Manifest, case: CaseRuns) -> CaseRow:
    return CaseRow(
        id=case.case.id,
        key=case.case.key,
        name=case.label,
        prompt=case.case.prompt,
        tags=case.case.tags,
        split=case.case.split,
        group=case.case.group,
        excluded=_excluded(case),
        with_skill=_case_arm(case.new),
        baseline=_case_arm(case.base) if sampled_baseline(manifest) else None,
        lift=stats.tidy(fmean(case.new.scores) - fmean(case.base.scores)) if case.paired else None,
        faults=Counter(filter(None, (_fault(manifest, case, run) for run in case.new.usable))),
        assertions=_assertion_rows(case),
        extra_runs=Counter(run.record.arm for arm in (case.fresh_new, case.probes, case.fresh_old) for run in arm.runs),
    )
