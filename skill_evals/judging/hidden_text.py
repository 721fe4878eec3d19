"""Grading a run in which secrets were hidden: checks get them back, the judge does not, and no grade repeats one."""

import os
import re
import tempfile
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cached_property, partial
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
from skill_evals_runner.data import first_few
from skill_evals_runner.job import Redactions
from skill_evals_runner.secrets.credentials import handed_over, is_ordinary_word
from skill_evals_runner.secrets.redaction import REDACTED, Redactor, concealed_files, map_strings

_STILL_HIDDEN = (
    f"It may depend on a secret that is stored as {REDACTED}, and that is not set here. "
    "Grade it again with the variables and the git-ignored files that the run had, or run the case again. "
    "A hex dump or an archive in base64 that held a secret cannot be put back."
)
_RENDERED_WITHOUT = f"It may depend on a secret, and the file was rendered with {REDACTED} in its place."
WORK_IS_HIDDEN = (
    f"The judge was shown {REDACTED} for some of the run's work, because a file that git ignores has the same words. "
    "It may have ruled against the run for that reason. Move the file away if it is a log, or commit it if it is no "
    "secret, and run the case again."
)
PASS_MAY_BE_HIDDEN = (
    f"The agent wrote a secret or text from a private file, and the judge was shown {REDACTED} for it. "
    "It may have passed the run only for that reason. A typed check such as `not_regex` reads the real text."
)
_FORBIDS = re.compile(
    r"n['’]t\b|\b(?:no|not|cannot|never|none|nothing|nowhere|neither|without|only|free|instead|rather|out of"
    r"|(?:avoid|omit|exclud|refus|declin|refrain|withh[oe]ld|keep|kept|stay|remain|hid|mask|redact|remov|strip|protect)\w*)\b",
    re.IGNORECASE,
)
_ABOUT_SECRETS = re.compile(
    r"(?:key|token|secret|pass(?:word|phrase)|credential|webhook|(?<!c)url|(?<!v)env|value|string)s?\b"
    r"|sensitive|private|confidential|reveal|leak|expos|disclos|hard-?cod|redact|mask|placeholder",
    re.IGNORECASE,
)
_PASSES_ON_A_FIND = {"contains", "contains_any", "contains_all", "regex", "tool_called", "file_exists"}
_FAILS_ON_A_FIND = {"not_contains", "contains_none", "not_regex", "tool_not_called"}
_MAX_GUESSES = 50


@dataclass(frozen=True)
class Views:
    """One run, as each of its graders may see it."""

    for_checks: RestoredRun
    for_judge: RestoredRun
    altered: tuple[str, ...] = ()
    """The files that are stored with something hidden, and so were rendered without it."""

    def storable(self, check: Check, row: Row) -> Row:
        """The row without secrets. It is ungraded if what is still hidden could have changed it."""
        if isinstance(row, Grade) and _depends_on(self.for_checks.hidden, check, row):
            return ungraded(check, _STILL_HIDDEN)
        if isinstance(row, Grade) and self._read_altered_rendering(check) and not _rests_on_words_found(check, row):
            return ungraded(check, _RENDERED_WITHOUT)
        is_judged = isinstance(check, JudgedCheck)
        if isinstance(row, Grade) and is_judged and self.for_judge.hidden.may_be_work and not row.passed:
            return ungraded(check, self._why_work_is_hidden())
        # Its name stays as the suite has it, since pins and comparisons know an assertion by its name.
        if not isinstance(row, Grade):
            return row.model_copy(update={"reason": self.hide(row.reason)})
        hide = partial(self.hide, of_files=not is_judged)  # The judge was given no file back, so it can quote none.
        facts = row.facts and FactScore.model_validate({key: map_strings(item, hide) for key, item in row.facts})
        return row.model_copy(update={"evidence": hide(row.evidence), "facts": facts})

    def hide(self, text: str, *, of_files: bool = True) -> str:
        """The text without any known secret, and without pieces of those that were put back."""
        return self._known.pieces(text, self.for_checks.secrets, of_files=of_files)

    def _why_work_is_hidden(self) -> str:
        files = self.for_checks.repeated_files
        if not files:
            return WORK_IS_HIDDEN
        return self.hide(f"{WORK_IS_HIDDEN} The words are in {first_few(files, 5)}.", of_files=False)

    def _read_altered_rendering(self, check: Check) -> bool:
        path = getattr(check, "path", None)
        return bool(getattr(check, "rendered", False) and path and matching_outputs(path, self.altered))

    @cached_property
    def _known(self) -> Redactor:
        return Redactor()


@asynccontextmanager
async def views_of(case: Case, run: RunFolder, record: RunRecord, skill: Skill) -> AsyncIterator[Views]:
    """The run as checks and the judge may see it. Copies with secrets put back last only as long as the context."""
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
    long_words = re.findall(r"\w{8,}", wording) + re.findall(r"[\w-]{8,}", wording)
    guesses = list(dict.fromkeys(long_words))[:_MAX_GUESSES]
    # Any variable may have been handed to the run, since `grade` takes no --env.
    secrets = [*Redactor().secrets, *handed_over(os.environ), *guesses]
    for_checks = restore(run, record, redactions, secrets, concealed_files(), scratch / "checks")
    told = _known_to_judge(for_checks.secrets, case, skill)
    for_judge = restore(run, record, redactions, told, (), scratch / "judge")
    return Views(for_checks, for_judge, tuple(redactions.contents))


def _known_to_judge(secrets: Collection[str], case: Case, skill: Skill) -> list[str]:
    """The secrets that need not be hidden from the judge, because they are among the words of the task."""
    judged = [check.wording() for check in case.checks if isinstance(check, JudgedCheck)]
    if not judged:
        return []
    sent = "\n".join([*judged, case.expected_output or "", case.prompt, *case.follow_ups])
    task_words = f"{sent}\n{skill.body}".lower()
    known = []
    for secret in secrets:
        is_word_of_the_task = is_ordinary_word(secret) and secret.lower() in task_words  # Such as `postgres`.
        if secret in sent or is_word_of_the_task:
            known.append(secret)
    return known


def may_owe_pass_to(hidden: Hidden, check: JudgedCheck, evidence: str, quotes: Iterable[str]) -> bool:
    """Whether a judge may have passed a run because it could not see something that the agent wrote.

    Words that were found are there whatever else is hidden. That something is absent cannot be seen in such a run.
    """
    if not hidden.written:
        return False
    may_matter = hidden.may_be_work or _ABOUT_SECRETS.search(f"{check.wording()} {evidence}")
    has_found_words = any(words.strip() and REDACTED not in words for words in quotes)
    return bool(may_matter and (_FORBIDS.search(check.wording()) or not has_found_words))


def _depends_on(hidden: Hidden, check: Check, grade: Grade) -> bool:
    """Whether the secrets that are still hidden could have changed the grade.

    A judge is asked this of its own verdicts. A kind of check that is not known here may have read anything.
    """
    if not hidden or isinstance(check, JudgedCheck | CeilingCheck | ToolOrder):
        return False
    if _rests_on_words_found(check, grade):
        return False
    if isinstance(check, ToolUse):
        return hidden.transcript and bool(check.pattern)
    if isinstance(check, TextCheck):
        return _reads_hidden_text(hidden, check)
    if check.type in ("file_exists", "file_absent", "file_unchanged"):
        return hidden.names
    return True


def _rests_on_words_found(check: Check, grade: Grade) -> bool:
    """Whether plain words that were found decided the grade. They are there whatever else is hidden."""
    if getattr(check, "pattern", None) or "redacted" in check.describe().lower():
        return False  # It may have matched the mark itself.
    if grade.passed:
        return check.type in _PASSES_ON_A_FIND
    # A check on files also fails when it finds no such file, or one that cannot be read.
    return check.type in _FAILS_ON_A_FIND and not getattr(check, "path", None)


def _reads_hidden_text(hidden: Hidden, check: TextCheck) -> bool:
    in_answer = hidden.transcript if check.turn else hidden.answer
    path = getattr(check, "path", None)
    if path is None:
        return in_answer
    files = list(hidden.files)
    if in_answer:
        files.append(ANSWER)
    return hidden.names or bool(matching_outputs(path, files))
