"""Grading a run in which secrets were hidden: checks get them back, the judge does not, and no grade repeats one."""

import re
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from anyio import to_thread

from skill_evals.checks import Check, JudgedCheck
from skill_evals.checks.base import TextCheck
from skill_evals.checks.trajectory import CeilingCheck, ToolOrder, ToolUse
from skill_evals.judging.paths import matching_outputs
from skill_evals.judging.rows import Row, ungraded
from skill_evals.records import FactScore, Grade, RunRecord
from skill_evals.store.restored import Hidden, RestoredRun, redactions_of, restore
from skill_evals.store.runs import ANSWER, RunFolder
from skill_evals.suites.model import Case, Skill
from skill_evals_runner.job import Redactions
from skill_evals_runner.secrets.redaction import REDACTED, Redactor, map_strings

_STILL_HIDDEN = (
    f"It may depend on a secret that is stored as {REDACTED}, and that is not set here. "
    "Set the variables that the run had and grade it again, or run the case again."
)
_PASSES_ON_A_FIND = {"contains", "contains_any", "contains_all", "regex", "tool_called", "file_exists"}
_FAILS_ON_A_FIND = {"not_contains", "contains_none", "not_regex", "tool_not_called"}
_MAX_GUESSES = 50
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{7,13}")


@dataclass(frozen=True)
class Views:
    """One run, as each of its graders may see it."""

    for_checks: RestoredRun
    for_judge: RestoredRun

    def storable(self, check: Check, row: Row) -> Row:
        """The row without secrets. It is ungraded if what is still hidden could have changed it."""
        if isinstance(row, Grade) and _depends_on(self.for_checks.hidden, check, row):
            return ungraded(check, _STILL_HIDDEN)
        # Its name stays as the suite has it, since pins and comparisons know an assertion by its name.
        if not isinstance(row, Grade):
            return row.model_copy(update={"reason": self.hide(row.reason)})
        facts = row.facts and FactScore.model_validate({key: map_strings(item, self.hide) for key, item in row.facts})
        return row.model_copy(update={"evidence": self.hide(row.evidence), "facts": facts})

    def hide(self, text: str) -> str:
        return Redactor(self.for_checks.secrets).pieces(self._known.text(text))

    @cached_property
    def _known(self) -> Redactor:
        return Redactor()


@asynccontextmanager
async def views_of(case: Case, run: RunFolder, record: RunRecord, skill: Skill) -> AsyncIterator[Views]:
    redactions = await to_thread.run_sync(redactions_of, run, record)
    if not redactions:
        stored = RestoredRun(run, record, Hidden())
        yield Views(stored, stored)
        return
    with tempfile.TemporaryDirectory(prefix="skill-lift-grade-", ignore_cleanup_errors=True) as scratch:
        yield await to_thread.run_sync(_restored, case, run, record, skill, redactions, Path(scratch))


def _restored(
    case: Case, run: RunFolder, record: RunRecord, skill: Skill, redactions: Redactions, scratch: Path
) -> Views:
    # A check that spells out the hidden value needs no variable to tell it.
    wording = " ".join(f"{check.text} {check.describe()}" for check in case.checks)
    guesses = list(dict.fromkeys(re.findall(r"\w{8,}", wording) + re.findall(r"[\w-]{8,}", wording)))[:_MAX_GUESSES]
    for_checks = restore(run, record, redactions, [*Redactor().secrets, *guesses], scratch / "checks")
    judged = [check.wording() for check in case.checks if isinstance(check, JudgedCheck)]
    # The judge is sent these words anyway. And a password such as `postgres` is also a word of the task.
    sent = "\n".join([*judged, case.expected_output or "", case.prompt, *case.follow_ups])
    told = [
        secret
        for secret in (for_checks.secrets if judged else ())
        if secret in sent or (_PLAIN_WORD.fullmatch(secret) and secret.lower() in f"{sent}\n{skill.body}".lower())
    ]
    return Views(for_checks, restore(run, record, redactions, told, scratch / "judge"))


def _depends_on(hidden: Hidden, check: Check, grade: Grade) -> bool:
    """A judge is asked this of its own verdicts. A kind that is not known here may have read anything."""
    if not hidden or isinstance(check, JudgedCheck | CeilingCheck | ToolOrder):
        return False
    path = getattr(check, "path", None)
    # A check on files also fails when it finds no such file, or one that cannot be read.
    found = check.type in _PASSES_ON_A_FIND if grade.passed else check.type in _FAILS_ON_A_FIND and not path
    # Words that were found are there whatever else is hidden. A pattern may have matched the mark itself.
    if found and not getattr(check, "pattern", None) and "redacted" not in check.describe().lower():
        return False
    if isinstance(check, ToolUse):
        return hidden.transcript and bool(check.pattern)
    if not isinstance(check, TextCheck):
        return hidden.names if check.type in ("file_exists", "file_absent", "file_unchanged") else True
    in_answer = hidden.transcript if check.turn else hidden.answer
    if path is None:
        return in_answer
    return hidden.names or bool(matching_outputs(path, [*hidden.files, *[ANSWER] * in_answer]))
