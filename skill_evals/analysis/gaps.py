"""What was left unmeasured."""

from collections.abc import Iterator, Sequence

from skill_evals.analysis import scores
from skill_evals.analysis.scores import CaseRuns
from skill_evals.records import Results, StoredRun
from skill_evals_runner.data import Data

UNGRADED = "ungraded"


class RunError(Data):
    """A run that errored, a missing grade, or a skill that could not be measured."""

    run: str | None
    """Its folder in the iteration. Null if the skill as a whole could not be measured."""
    kind: str
    """Why the run errored, or `ungraded` for a missing grade."""
    message: str
    arm: str | None = None
    case: str | None = None
    query: int | None = None


def errors(results: Results, cases: Sequence[CaseRuns]) -> Iterator[RunError]:
    graded = {case.case.key for case in cases if case.graded}
    # Another tool may grade each run on different assertions.
    checks = {} if results.manifest.kind == "imported" else {case.case.key: len(case.case.checks) for case in cases}
    for run in results.runs:
        record, problems = run.record, list[tuple[str, str]]()
        if scores.errored(run):
            failure = record.failure
            problems = [(failure.kind, failure.message) if failure else ("error", "The run ended in an error.")]
        elif run.grading:
            gaps = (item for item in run.grading.ungraded if not item.unsupported)
            problems = [(UNGRADED, f"{item.text}: {item.reason}") for item in gaps]
            if run.grading.rows < checks.get(record.case or "", 0):
                problems.append((UNGRADED, "Its grading.json lacks some of its grades."))
        elif record.case in graded:
            problems = [(UNGRADED, "The run has no grades.")]
        for kind, message in problems:
            yield RunError(run=run.id, kind=kind, message=message, arm=record.arm, case=record.case, query=record.query)


def passed_cases(results: Results) -> set[str]:
    """The keys of the cases that were fully measured, and whose with-skill runs had no failure."""
    manifest, cases = results.manifest, scores.by_case(results)

    def passed(case: CaseRuns, run: StoredRun) -> bool:
        wanted = case.case.should_trigger if manifest.triggers and not run.record.forced else None
        loaded_rightly = wanted in (None, manifest.skill in run.record.triggered)
        return loaded_rightly and all(grade.passed for grade in scores.named_grades(run).values())

    unfinished = {error.case for error in errors(results, cases)}
    whole = (case for case in cases if case.case.key not in unfinished and not (case.new.absent or case.base.absent))
    return {case.case.key for case in whole if all(passed(case, run) for run in case.new.runs)}
