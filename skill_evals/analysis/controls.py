"""What a case's controls show: whether it can be failed, and whether it can be passed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from skill_evals.analysis.scores import named_grades
from skill_evals.changes.measured import MeasuredCase
from skill_evals.checks import Check
from skill_evals.checks.trajectory import CeilingCheck
from skill_evals.records import StoredRun
from skill_evals.suites.model import Case
from skill_evals_runner.job import SOLUTION_LACKS_CALLS

NOTHING = "nothing"
ECHO = "echo"
SOLUTION = "solution"
CONTROLS = (NOTHING, ECHO, SOLUTION)
COMMAND_SUCCEEDS = "The command succeeds"
"""What a solution's command fails when it exits with an error, in place of an assertion."""
ControlProblem = Literal["passes_on_nothing", "passes_on_echo", "solution_fails"]


def counted(case: Case, control: str) -> dict[str, Check]:
    """The assertions that a control is held to, by name.

    A run that does nothing spends nothing, and is given the skill all the same. A solution is only the last answer and
    the files, so it shows no call and no earlier turn.
    """
    last_turn = 1 + len(case.follow_ups)
    checks = {}
    for name, check in MeasuredCase.of(case, None, None).assertions.items():
        if check is None or check.about_skill or isinstance(check, CeilingCheck):
            continue
        if control == SOLUTION and (check.reads_calls or check.turn not in (None, last_turn)):
            continue
        checks[name] = check
    return checks


@dataclass(frozen=True)
class ControlGrades:
    """How one control did on the assertions that it is held to."""

    failed: Mapping[str, str] = field(default_factory=dict)
    """The evidence, by the name of the assertion."""
    unknown: str | None = None
    """Why it has no grade for some assertion, if it has none."""

    @classmethod
    def of(cls, case: Case, control: str, run: StoredRun | None) -> "ControlGrades":
        if run is None:
            return cls(unknown="It was not made.")
        failure = run.record.failure
        if failure and control == SOLUTION and failure.kind == "crash":
            return cls(failed={COMMAND_SUCCEEDS: failure.message})
        if failure or not run.grading:
            return cls(unknown=failure.message if failure else "It was not graded.")
        checks = counted(case, control)
        grades = named_grades(run)
        failed = {name: grades[name].evidence for name in checks if name in grades and not grades[name].passed}
        texts = {check.text for check in checks.values()}
        reasons = [row.reason for row in run.grading.ungraded if row.text in texts]
        # Only the judge can tell which sentences are about calls. It leaves those ungraded, for the record's gap.
        return cls(failed, next((reason for reason in reasons if SOLUTION_LACKS_CALLS not in reason), None))

    @property
    def is_settled(self) -> bool:
        return bool(self.failed) or self.unknown is None


@dataclass(frozen=True)
class ControlResult:
    """What the controls of one case showed."""

    problems: Mapping[ControlProblem, Mapping[str, str]]
    """Each with the assertions that the solution failed, and their evidence."""
    gaps: list[str]
    """Why a control could not be judged."""
    solution_passes: bool = False
    """It was graded on at least one assertion, and failed none."""


def control_result(case: Case, runs: Mapping[str, StoredRun], *, has_solution: bool) -> ControlResult:
    """Read a case's controls, which are by name. One that is outside the lift is meant to pass on nothing."""
    problems: dict[ControlProblem, Mapping[str, str]] = {}
    gaps = []
    without_work: dict[str, ControlProblem] = {NOTHING: "passes_on_nothing", ECHO: "passes_on_echo"}
    if not case.scored:
        without_work = {}
    for control, problem in without_work.items():
        grades = ControlGrades.of(case, control, runs.get(control))
        if grades.failed:
            continue
        if grades.unknown:
            gaps.append(f"{'The echo' if control == ECHO else 'The empty answer'} has no result. {grades.unknown}")
        else:
            problems[problem] = {}
        break
    solution_passes = False
    if has_solution and counted(case, SOLUTION):
        run = runs.get(SOLUTION)
        grades = ControlGrades.of(case, SOLUTION, run)
        if grades.failed:
            problems["solution_fails"] = grades.failed
        elif grades.unknown:
            gaps.append(f"Its solution has no result. {grades.unknown}")
        elif run:
            solution_passes = not counted(case, SOLUTION).keys().isdisjoint(named_grades(run))
    return ControlResult(problems, gaps, solution_passes)
