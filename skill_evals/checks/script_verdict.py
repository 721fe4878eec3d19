"""What the ending of a script check means: a pass, a failure of the agent's work, or a check that is broken."""

import re
from dataclasses import dataclass

from skill_evals.checks.base import CannotGrade, Result, Submission
from skill_evals.checks.script_blame import Blame
from skill_evals.checks.script_output import from_programs, plain_lines
from skill_evals_runner.data import first_few

MAX_EVIDENCE_CHARS = 4000
FOLDER = "SKILL_LIFT_FOLDER"
_OWN_DEADLINE = re.compile(r"\btimeout +[-\d$]")
_TRACEBACK = "Traceback (most recent call last)"


@dataclass(frozen=True)
class ScriptEnding:
    """How a script ended. Paths in its output start from its scratch copy, as in `folder/` and `outputs/`."""

    command: str
    source: str
    """The text of the command and of its scripts."""
    code: int | None
    """None if it missed its deadline."""
    stdout: str
    stderr: str
    lacking: tuple[str, ...] = ()
    """What its copy of the final folder did not have."""

    @property
    def says_failed(self) -> bool:
        """Whether the exit code is 1, or the one with which the author's own `timeout` says that it ran out."""
        return self.code == 1 or (self.code == 124 and bool(_OWN_DEADLINE.search(self.source)))

    @property
    def printed(self) -> str:
        """Its output, short enough to be evidence."""
        return _shortened(f"{self.stdout}\n{self.stderr}".strip())


def verdict(ending: ScriptEnding, timeout: float, submission: Submission) -> Result:
    """The grade and its evidence. Raises `CannotGrade` if the ending says nothing about the agent's work."""
    printed = ending.printed
    if ending.code is None:
        raise CannotGrade(f"The script did not finish in {timeout:g} seconds.\n{printed}".strip())
    blame = Blame(ending.command, ending.source, plain_lines(f"{ending.stdout}\n{ending.stderr}"), submission)
    if ending.code == 0:
        # What a passing test prints is its own business, but not what a program says on standard error as it stops.
        errors = from_programs(plain_lines(ending.stderr))
        if fault := Blame(ending.command, ending.source, errors, submission).fault_in_pass():
            raise CannotGrade(f"{fault}\n{printed}")
        return True, _evidence_of_pass(ending)
    if ending.lacking:
        doubt = f"The script failed, perhaps because {FOLDER} lacks {first_few(ending.lacking, 3)}."
        raise CannotGrade(f"{doubt}\n{printed}".strip())
    if fault := blame.fault_of_check():
        raise CannotGrade(f"{fault}\n{printed}")
    if not ending.says_failed and not blame.shows_fault_of_work():
        doubt = f"The script exited with {ending.code}, and nothing that it printed blames the agent's work."
        raise CannotGrade(f"{doubt} Exit with 1 to fail.\n{printed}".strip())
    return False, _evidence_of_failure(ending, submission)


def _evidence_of_pass(ending: ScriptEnding) -> str:
    evidence = ending.printed or "The script exited with 0 and printed nothing."
    if ending.lacking:
        evidence += f"\n{FOLDER} lacked {first_few(ending.lacking, 3)}."
    return evidence


def _evidence_of_failure(ending: ScriptEnding, submission: Submission) -> str:
    evidence = ending.printed or f"The script exited with {ending.code} and printed nothing."
    if _TRACEBACK in ending.stderr:
        cause = _shortened(ending.stderr.rpartition("\n")[2])
        evidence = f"The script ended on an uncaught exception: {cause}\n{evidence}"
    if submission.outside:
        evidence += f"\nThe agent also saved {first_few(submission.outside, 3)}, outside the run folder."
    return evidence


def _shortened(text: str) -> str:
    if len(text) <= MAX_EVIDENCE_CHARS:
        return text
    half = MAX_EVIDENCE_CHARS // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
