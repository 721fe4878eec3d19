"""Grades one stored run."""

from anyio import to_thread

from skill_evals import checks as kinds
from skill_evals.judging import conduct_checks, text_checks
from skill_evals.judging.json_checks import check_json
from skill_evals.judging.judge import Judge, judge_run
from skill_evals.judging.rows import CannotTell, Finding, Row, Unmet, graded, listed, ungraded
from skill_evals.judging.script_check import check_script
from skill_evals.judging.submission import Submission
from skill_evals.llm.base import Meter
from skill_evals.records import Grade, Grading, RunRecord, Ungraded
from skill_evals.store.runs import RunFolder
from skill_evals.suites.model import Case, Skill

_Quick = (
    kinds.Contains | kinds.ContainsSome | kinds.Regex | kinds.EqualsFile | kinds.Language | kinds.FileExists
    | kinds.ToolUse | kinds.ToolOrder | kinds.Ceiling
)  # fmt: skip
"""The checks that need no other process and no model."""


def needs_judge(case: Case) -> bool:
    return any(isinstance(check, kinds.Judged) for check in case.checks)


async def grade(
    case: Case, run: RunFolder, record: RunRecord, *, skill: Skill, judge: Judge | None, meter: Meter
) -> Grading:
    """One row for each of `case.checks`, in their order. Without a judge, the judged ones are ungraded."""
    submission, checks = Submission(run), case.checks
    rows = await to_thread.run_sync(_quick_rows, case, submission, record)
    judged: dict[int, kinds.Judged] = {}
    for place, check in enumerate(checks):
        if place in rows:
            continue
        if isinstance(check, kinds.Judged):
            judged[place] = check
        elif isinstance(check, kinds.Script | kinds.JsonSchema | kinds.JsonPath):
            rows[place] = await _slow_row(check, submission, skill)
    notes: list[str] = []
    if judged:
        try:
            if judge is None:
                raise CannotTell("No judge was available.")
            verdicts, notes = await judge_run(list(judged.values()), case, submission, record, skill, judge, meter)
        except CannotTell as reason:
            verdicts = [ungraded(check, str(reason)) for check in judged.values()]
        rows |= zip(judged, verdicts, strict=True)
    ordered = [rows[place] for place in range(len(checks))]
    return Grading.of(
        [row for row in ordered if isinstance(row, Grade)],
        [row for row in ordered if isinstance(row, Ungraded)],
        judge_model=judge.model.name if judged and judge else None,
        notes=tuple(notes),
    )


def _quick_rows(case: Case, submission: Submission, record: RunRecord) -> dict[int, Row]:
    """All that can be settled from the files alone, in one visit to a worker thread."""
    rows: dict[int, Row] = {}
    turns = 1 + len(case.follow_ups)
    for place, check in enumerate(case.checks):
        try:
            if isinstance(check, kinds.Unsupported):
                raise CannotTell(check.reason)
            if check.turn is not None:
                if check.turn > turns:
                    raise CannotTell(f"It is about turn {check.turn}, but the case has only {turns}.")
                submission.events(check.turn)  # A turn that was never reached fails every kind of assertion.
            if isinstance(check, _Quick):
                rows[place] = graded(check, *_quick(check, submission, record))
        except (Unmet, CannotTell) as ending:
            rows[place] = _ended(check, ending)
    return rows


def _quick(check: _Quick, submission: Submission, record: RunRecord) -> Finding:
    match check:
        case kinds.Contains() | kinds.ContainsSome():
            return text_checks.contains(check, submission)
        case kinds.Regex():
            return text_checks.regex(check, submission)
        case kinds.EqualsFile():
            return text_checks.equals_file(check, submission)
        case kinds.Language():
            return text_checks.language(check, submission)
        case kinds.FileExists():
            return True, f"The agent made {listed(list(submission.files(check.path)))}."
        case kinds.ToolUse():
            return conduct_checks.tool_use(check, submission)
        case kinds.ToolOrder():
            return conduct_checks.tool_order(check, submission)
        case kinds.Ceiling():
            return conduct_checks.ceiling(check, submission, record)


async def _slow_row(
    check: kinds.Script | kinds.JsonSchema | kinds.JsonPath, submission: Submission, skill: Skill
) -> Row:
    try:
        if isinstance(check, kinds.Script):
            return graded(check, *await check_script(check, submission, skill))
        return graded(check, *await check_json(check, submission))
    except (Unmet, CannotTell) as ending:
        return _ended(check, ending)


def _ended(check: kinds.Assertion, ending: Unmet | CannotTell) -> Row:
    return graded(check, False, str(ending)) if isinstance(ending, Unmet) else ungraded(check, str(ending))
