"""Which cases guide an edit, and what their runs scored."""

from collections import defaultdict
from collections.abc import Iterable

from skill_evals.analysis import scores
from skill_evals.errors import InputError
from skill_evals.execution.plan import is_named, selected_cases
from skill_evals.execution.subject import Subject, require_sound
from skill_evals.records import Run
from skill_evals.suites.model import Case


def scored_cases(subject: Subject, *, held_out: bool) -> list[Case]:
    """Those of `--case` that count towards the lift."""
    for name in subject.settings.case:
        if subject.suite.cases and not any(is_named(case, name) for case in subject.suite.cases):
            raise InputError(f"--case {name}: no case has that id or name")
    cases = [case for case in selected_cases(subject) if case.scored and (held_out or case.split != "held-out")]
    require_sound(subject.suite, cases)
    if not cases:
        which = "case" if held_out else "dev case"
        raise InputError(f"{subject.suite.skill.path}: no {which} has an assertion to measure with")
    return cases


def marks_by_case(runs: Iterable[Run], arm: str) -> defaultdict[str, list[scores.Marks]]:
    found = defaultdict[str, list[scores.Marks]](list)
    for run in runs:
        if run.record.arm == arm and run.record.case is not None and (marks := scores.lift_marks(run)):
            found[run.record.case].append(marks)
    return found


def first_gap(runs: Iterable[Run]) -> str | None:
    """Why a run has no score, or only part of one."""
    for run in runs:
        if run.record.failure:
            return f"{run.id}: {run.record.failure.message}"
        if not run.grading or not run.grading.complete:
            return f"{run.id}: it could not be graded in full"
    return None
