"""Finding the grades that rest on which of two messages was taken for the answer."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from inspect import iscoroutinefunction
from pathlib import Path
from typing import cast

from anyio import to_thread

from skill_evals.checks import Check, JudgedCheck
from skill_evals.checks.base import CannotGrade, CheckFailed, Result
from skill_evals.judging.rows import Row
from skill_evals.judging.submission import StoredSubmission
from skill_evals.records import Grade
from skill_evals.store import files
from skill_evals.store.runs import ANSWER
from skill_evals.wording import quote
from skill_evals_runner.events import Answer


class WithAnswer(StoredSubmission):
    """A stored run, as if its answer had been another text."""

    text = ""

    def answer(self, turn: int | None) -> str:
        return self.text

    def copy_to(self, folder: Path, turn: int | None) -> tuple[Path, Path]:
        outputs, transcript = super().copy_to(folder, turn)
        files.write(outputs / ANSWER, self.text)
        return outputs, transcript


async def doubted_rows(checks: Sequence[Check], rows: Mapping[int, Row], run: WithAnswer) -> dict[int, Grade]:
    """Those of the rows, by their checks' places, that rest on an unclear answer. Each says so in its evidence."""
    if not (run.record and run.record.unclear_answer):
        return {}
    doubted = {}
    for place, row in sorted(rows.items()):
        if grade := await _doubted(checks[place], row, run):
            doubted[place] = grade
    return doubted


async def _doubted(check: Check, row: Row, run: WithAnswer) -> Grade | None:
    """The row with a warning in its evidence, if the answer's alternative would be graded differently.

    A grade that an empty text would get as well does not count. Nearly every check fails on "That is all.", or passes
    on it, and that shows nothing. A judge is not asked again, since it has read both messages.
    """
    if isinstance(check, JudgedCheck) or not isinstance(row, Grade):
        return None
    alternative = _alternative(run, check.turn)
    if alternative is None:
        return None
    if await _passes(check, run, alternative) in (None, row.passed):
        return None
    if await _passes(check, run, "") == (not row.passed):
        return None
    other_grade = "fail" if row.passed else "pass"
    warning = f"It is unclear which is the answer: it would {other_grade} on another message, {quote(alternative)}."
    return row.model_copy(update={"evidence": f"{row.evidence} {warning}"})


def _alternative(run: StoredSubmission, turn: int | None) -> str | None:
    try:
        answers = [event for event in run.events(turn) if isinstance(event, Answer)]
    except (CannotGrade, CheckFailed):
        return None
    return answers[-1].alternative if answers else None


async def _passes(check: Check, run: WithAnswer, text: str) -> bool | None:
    """Whether the check passes with this text as the answer. None if it cannot be graded."""
    run.text = text
    run.begin(check)
    try:
        if iscoroutinefunction(check.grade):
            passed, _ = await cast(Awaitable[Result], check.grade(run))
        else:
            passed, _ = await to_thread.run_sync(cast(Callable[[StoredSubmission], Result], check.grade), run)
    except CheckFailed:
        return False
    except Exception:  # The real grade stands, whatever a check makes of a text that it was not meant for.
        return None
    return passed
