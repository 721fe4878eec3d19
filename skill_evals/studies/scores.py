"""What the runs of a study's arms scored."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from skill_evals.analysis import scores
from skill_evals.errors import CommandStopped
from skill_evals.execution.run_spec import RunRequest
from skill_evals.records import StoredRun
from skill_evals.studies.replay import RunSource
from skill_evals.suites.model import Case


def marks_by_case(runs: Iterable[StoredRun], arm: str) -> defaultdict[str, list[scores.Marks]]:
    """Return the marks of one arm's graded runs, by the key of their case."""
    by_case = defaultdict[str, list[scores.Marks]](list)
    for run in runs:
        if run.record.arm != arm or run.record.case is None:
            continue
        if marks := scores.lift_marks(run):
            by_case[run.record.case].append(marks)
    return by_case


def rates_by_case(runs: Iterable[StoredRun], arm: str, cases: Sequence[Case]) -> list[list[float]]:
    """Return, for each of the cases in turn, the pass rates of one arm's graded runs."""
    marks = marks_by_case(runs, arm)
    return [scores.rates(marks[case.key]) for case in cases]


def first_gap(runs: Iterable[StoredRun]) -> str | None:
    """Name the first run that has no score, or only part of one, and say why."""
    for run in runs:
        if run.record.failure:
            return f"{run.id}: {run.record.failure.message}"
        if not run.grading or not run.grading.complete:
            return f"{run.id}: it could not be graded in full"
    return None


async def graded(source: RunSource, requests: Sequence[RunRequest]) -> list[StoredRun]:
    """Get the runs, and stop unless every one has its score.

    Leaving one out could change a choice, and its retry change it back.
    """
    runs = await source(requests)
    if gap := first_gap(runs):
        raise CommandStopped(f"{gap.rstrip('.')}. Once that is fixed, go on with --resume.")
    return runs
