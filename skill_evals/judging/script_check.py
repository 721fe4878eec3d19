"""The user's own program as a check."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from anyio import to_thread

from skill_evals.checks import Script
from skill_evals.judging.rows import CannotTell, Finding
from skill_evals.judging.submission import Submission
from skill_evals.store import files
from skill_evals.store.runs import ANSWER, RunFolder
from skill_evals.suites.model import Skill
from skill_evals_runner.environment import child_environment, redact
from skill_evals_runner.process import run_command

MAX_EVIDENCE_CHARS = 4000
_TRACEBACK = "Traceback (most recent call last)"


async def check_script(check: Script, submission: Submission, skill: Skill) -> Finding:
    with tempfile.TemporaryDirectory(prefix="skill-lift-check-", ignore_cleanup_errors=True) as folder:
        copy = RunFolder(Path(folder).resolve())
        try:
            await to_thread.run_sync(_copy, submission, check.turn, copy)
            done = await run_command(check.command, cwd=skill.path, env=_environment(copy), timeout=check.timeout)
        except OSError as error:
            raise CannotTell(f"The script could not be started: {error}") from error
    # The scratch folder's name would make every grading differ from the last.
    stdout, stderr = (redact(text).replace(f"{copy.path}{os.sep}", "").strip() for text in (done.stdout, done.stderr))
    printed = _shortened(f"{stdout}\n{stderr}".strip())
    if done.code is None:
        raise CannotTell(f"The script did not finish in {check.timeout:g} seconds.\n{printed}".strip())
    if done.code not in (0, 1):
        raise CannotTell(f"The script exited with {done.code}; only 0 and 1 are grades.\n{printed}".strip())
    if done.code == 1 and _TRACEBACK in stderr:
        cause = _shortened(stderr.rpartition("\n")[2])
        return False, f"The script ended on an uncaught exception: {cause}\n{printed}"
    return done.code == 0, printed or f"The script exited with {done.code} and printed nothing."


def _copy(submission: Submission, turn: int | None, copy: RunFolder) -> None:
    """Scripts build and test what they check. On a copy, that cannot change the record or a later grade."""
    shutil.copytree(submission.run.path, copy.path, symlinks=True, dirs_exist_ok=True)
    if turn is not None:
        files.write(copy.outputs_path / ANSWER, submission.answer(turn))
        lines = (event.model_dump_json(exclude_none=True) + "\n" for event in submission.events(turn))
        files.write(copy.transcript_path, "".join(lines))


def _environment(copy: RunFolder) -> dict[str, str]:
    environment = child_environment()
    # Last on the path, so that `python` works on systems that only have `python3`.
    path = os.pathsep.join([environment.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    return environment | {
        "PATH": path,
        "SKILL_LIFT_OUTPUTS": str(copy.outputs_path),
        "SKILL_LIFT_TRANSCRIPT": str(copy.transcript_path),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONUTF8": "1",
    }


def _shortened(text: str) -> str:
    if len(text) <= MAX_EVIDENCE_CHARS:
        return text
    half = MAX_EVIDENCE_CHARS // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
