"""Grades one stored run."""

from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from inspect import iscoroutinefunction
from typing import cast

from anyio import to_thread

from skill_evals.checks import Check, JudgedCheck
from skill_evals.checks.base import CannotGrade, CheckFailed, Result
from skill_evals.errors import InputError
from skill_evals.judging.hidden_text import Views, views_of
from skill_evals.judging.judge import Judge, judge_run
from skill_evals.judging.rows import Row, graded, ungraded
from skill_evals.judging.script_runner import ScriptRunner
from skill_evals.judging.submission import StoredSubmission
from skill_evals.judging.unclear_answer import WithAnswer, doubted_rows
from skill_evals.llm.base import Meter
from skill_evals.records import Grade, Grading, RunRecord, Ungraded
from skill_evals.store.runs import RunFolder
from skill_evals.suites.model import Case, Skill


def needs_judge(case: Case) -> bool:
    return any(isinstance(check, JudgedCheck) for check in case.checks)


async def grade(
    case: Case,
    run: RunFolder,
    record: RunRecord,
    *,
    skill: Skill,
    judge: Judge | None,
    meter: Meter,
    scripts: ScriptRunner | None = None,
    reports_calls: bool = False,
) -> Grading:
    """One row for each of `case.checks`, in their order. Without a judge, the judged ones are ungraded.

    Without `scripts`, so are the script checks. `reports_calls` says that the agent has reported calls in other runs.
    """
    async with views_of(case, run, record, skill) as views:
        checked = views.for_checks
        parts = (checked.folder, checked.record, skill, scripts, case.needs, reports_calls)
        return await _grade(case, views, StoredSubmission(*parts), WithAnswer(*parts), judge, meter)


async def _grade(
    case: Case, views: Views, submission: StoredSubmission, with_answer: WithAnswer, judge: Judge | None, meter: Meter
) -> Grading:
    skill = submission.skill
    rows = await to_thread.run_sync(_quick_rows, case, submission, judge is not None)
    judged: dict[int, JudgedCheck] = {}
    for place, check in enumerate(case.checks):
        if place in rows:
            continue
        if isinstance(check, JudgedCheck):
            judged[place] = check
        else:
            with _grading(rows, place, check, submission):
                passed, evidence = await cast(Awaitable[Result], check.grade(submission))
                rows[place] = _row(check, submission, passed, evidence)
    unclear = await doubted_rows(case.checks, rows, with_answer)
    rows.update(unclear)
    notes = list(submission.notes)
    judge_model = None
    if judged and judge:
        verdicts, judge_notes = await _judged_rows(list(judged.values()), case, views, skill, judge, meter)
        rows |= zip(judged, verdicts, strict=True)
        notes += judge_notes + _unrendered(submission)
        judge_model = judge.model.name
    ordered = [views.storable(check, rows[place]) for place, check in enumerate(case.checks)]
    return Grading.of(
        [row for row in ordered if isinstance(row, Grade)],
        [row for row in ordered if isinstance(row, Ungraded)],
        judge_model=judge_model,
        notes=tuple(map(views.hide, dict.fromkeys(notes))),
        doubts=tuple(map(views.hide, dict.fromkeys(submission.doubts))),
        unclear=tuple(row.text for row in unclear.values()),
    )


async def _judged_rows(
    checks: list[JudgedCheck], case: Case, views: Views, skill: Skill, judge: Judge, meter: Meter
) -> tuple[list[Row], list[str]]:
    """The judge's rows and notes. If the run cannot be shown to it, every row is ungraded."""
    try:
        return await judge_run(checks, case, views.for_judge, skill, judge, meter)
    except CannotGrade as reason:
        return [ungraded(check, str(reason)) for check in checks], []


def _unrendered(submission: StoredSubmission) -> list[str]:
    """A note on each file that the judge could not see as it looks when it is opened."""
    return [f"{name} {rendering.caveat}." for name, rendering in submission.renderings.items() if rendering.problem]


def _quick_rows(case: Case, submission: StoredSubmission, has_judge: bool) -> dict[int, Row]:
    """The rows, by place, that need no model and no other process. One visit to a worker thread makes them all."""
    rows: dict[int, Row] = {}
    turns = 1 + len(case.follow_ups)
    for place, check in enumerate(case.checks):
        with _grading(rows, place, check, submission):
            if check.turn is not None:
                if check.turn > turns:
                    raise CannotGrade(f"It is about turn {check.turn}, but the case has only {turns}.")
                submission.events(check.turn)  # A turn that was never reached fails every kind of assertion.
            is_for_judge = has_judge and isinstance(check, JudgedCheck)
            if not (is_for_judge or iscoroutinefunction(check.grade)):
                passed, evidence = cast(Result, check.grade(submission))
                rows[place] = _row(check, submission, passed, evidence)
    return rows


def _row(check: Check, submission: StoredSubmission, passed: bool, evidence: str) -> Row:
    if reason := submission.unsettled(passed):
        return ungraded(check, reason)
    return graded(check, passed, submission.explain(passed, evidence))


@contextmanager
def _grading(rows: dict[int, Row], place: int, check: Check, submission: StoredSubmission) -> Iterator[None]:
    """Begins a check, and writes its row if it ends by raising."""
    submission.begin(check)
    try:
        yield
    except CheckFailed as evidence:
        rows[place] = _row(check, submission, False, str(evidence))
    except CannotGrade as reason:
        rows[place] = ungraded(check, str(reason))
    except (InputError, OSError):
        raise
    except Exception as error:  # The run is paid for, and a crash would exit 1, which means a failed gate.
        rows[place] = ungraded(check, f"The check `{check.type}` has a bug: {error!r}.")
