"""What was left unmeasured."""

from collections.abc import Iterator, Sequence

from skill_evals.analysis import scores
from skill_evals.analysis.scores import CaseRuns
from skill_evals.analysis.triggers import Triggers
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

    @property
    def is_in_agents_words(self) -> bool:
        """Whether its message ends with what the agent's program printed."""
        return self.kind == "crash"

    @property
    def run_number(self) -> int:
        """That of its folder. Another tool's only run of an arm has no numbered one."""
        number = (self.run or "").rpartition("run-")[2]
        return int(number) if number.isdecimal() else 1


def errors(results: Results, cases: Sequence[CaseRuns]) -> Iterator[RunError]:
    """Each run that errored, and each grade that is missing."""
    by_key: dict[str | None, CaseRuns] = {case.case.key: case for case in cases}
    is_imported = results.manifest.kind == "imported"
    for run in results.runs:
        record = run.record
        for kind, message in _problems(run, by_key.get(record.case), is_imported):
            yield RunError(run=run.id, kind=kind, message=message, arm=record.arm, case=record.case, query=record.query)


def _problems(run: StoredRun, case: CaseRuns | None, is_imported: bool) -> list[tuple[str, str]]:
    """The kind and the message of each thing that one run lacks."""
    if scores.errored(run):
        failure = run.record.failure
        return [(failure.kind, failure.message) if failure else ("error", "The run ended in an error.")]
    if run.grading is None:
        return [(UNGRADED, "The run has no grades.")] if case and case.graded else []
    problems = [(UNGRADED, f"{item.text}: {item.reason}") for item in run.grading.ungraded if not item.unsupported]
    # Another tool may grade each run on different assertions.
    if case and not is_imported and run.grading.rows < len(case.case.checks):
        problems.append((UNGRADED, "Its grading.json lacks some of its grades."))
    return problems


def absent_runs(cases: Sequence[CaseRuns], triggers: Triggers) -> int:
    """How many runs were planned and never made."""
    return sum(case.new.absent + case.base.absent for case in cases) + sum(row.absent for row in triggers.queries)


def passed_cases(results: Results) -> set[str]:
    """The keys of the cases that were fully measured, and whose with-skill runs had no failure."""
    manifest = results.manifest
    cases = scores.by_case(results)

    def passed(case: CaseRuns, run: StoredRun) -> bool:
        wanted = case.case.should_trigger if manifest.triggers and not run.record.forced else None
        loaded_rightly = wanted in (None, manifest.skill in run.record.triggered)
        return loaded_rightly and all(scores.all_marks(run).values())

    unfinished = {error.case for error in errors(results, cases)}
    unfinished |= {case.case.key for case in cases if case.new.absent or case.base.absent}
    whole = [case for case in cases if case.case.key not in unfinished]
    return {case.case.key for case in whole if all(passed(case, run) for run in case.new.runs)}
