"""The user's own program as a check."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import Field

from skill_evals.checks.base import CannotGrade, Check, NotBlank, Result, Submission
from skill_evals_runner.environment import child_environment, redact

MAX_EVIDENCE_CHARS = 4000
_TRACEBACK = "Traceback (most recent call last)"
_PROGRAM = re.compile(
    r"\s*(?:uv run +)?(?:(?:python[\d.]*|node|bash|sh|ruby|perl) +)?([\w.][\w./-]*\.(?:py|sh|[cm]?js|ts|rb|pl))(?!\S)"
)


class Script(Check):
    """A command, run in the skill's folder, exits with 0."""

    type: Literal["script"] = "script"
    command: NotBlank
    timeout: float = Field(default=60, gt=0)
    depends_on: tuple[NotBlank, ...] = Field(default=(), exclude_if=lambda paths: not paths)
    """Files, folders or globs that the command reads without naming them."""

    shorthand = False  # What another tool's suite calls a script is never run.

    def describe(self) -> str:
        return f"`{self.command}` passes"

    @property
    def commands(self) -> list[str]:
        return [self.command]

    def warnings(self, skill_path: Path, turns: int) -> Iterator[str]:
        program = _PROGRAM.match(self.command)
        if program and not os.path.lexists(skill_path / program[1]):
            yield f"the script {program[1]} does not exist; a script check runs in the skill's folder"

    async def grade(self, submission: Submission) -> Result:
        from anyio import to_thread

        from skill_evals_runner.process import run_command

        # Scripts build and test what they check. On a copy, that cannot change the record or a later grade.
        with tempfile.TemporaryDirectory(prefix="skill-lift-check-", ignore_cleanup_errors=True) as folder:
            copy = Path(folder).resolve()
            try:
                environment = _environment(*await to_thread.run_sync(submission.copy_to, copy, self.turn))
                done = await run_command(self.command, cwd=submission.skill_path, env=environment, timeout=self.timeout)
            except OSError as error:
                raise CannotGrade(f"The script could not be started: {error}") from error
        # The scratch folder's name would make every grading differ from the last.
        stdout, stderr = (redact(text).replace(f"{copy}{os.sep}", "").strip() for text in (done.stdout, done.stderr))
        printed = _shortened(f"{stdout}\n{stderr}".strip())
        if done.code is None:
            raise CannotGrade(f"The script did not finish in {self.timeout:g} seconds.\n{printed}".strip())
        if done.code not in (0, 1):
            raise CannotGrade(f"The script exited with {done.code}; only 0 and 1 are grades.\n{printed}".strip())
        if done.code == 1 and _TRACEBACK in stderr:
            cause = _shortened(stderr.rpartition("\n")[2])
            return False, f"The script ended on an uncaught exception: {cause}\n{printed}"
        return done.code == 0, printed or f"The script exited with {done.code} and printed nothing."


def _environment(outputs: Path, transcript: Path) -> dict[str, str]:
    environment = child_environment()
    # Last on the path, so that `python` works on systems that only have `python3`.
    path = os.pathsep.join([environment.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    return environment | {
        "PATH": path,
        "SKILL_LIFT_OUTPUTS": str(outputs),
        "SKILL_LIFT_TRANSCRIPT": str(transcript),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONUTF8": "1",
    }


def _shortened(text: str) -> str:
    if len(text) <= MAX_EVIDENCE_CHARS:
        return text
    half = MAX_EVIDENCE_CHARS // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
