"""The user's own program as a check."""

import os
import re
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import Field

from skill_evals.checks.base import CannotGrade, Check, NotBlank, Result, Submission
from skill_evals.checks.script_gaps import lost_to_script
from skill_evals.checks.script_verdict import FOLDER, ScriptEnding, verdict
from skill_evals_runner.processes.quoting import with_whole_paths
from skill_evals_runner.secrets.redaction import redact
from skill_evals_runner.shell import read_commands

_NO_FOLDER = "folder-was-not-kept"
_MAX_SEARCHED = 200
_MAX_SCRIPT_BYTES = 2**20
_SKILL = re.compile(r"""\$\{?SKILL_LIFT_SKILL\b\}?["']?""")
_WORD = re.compile(r"(?<![\w./-])[\w.][\w./-]{0,200}")
_SCRIPT_PATH = re.compile(r"[\w.][\w./-]*\.(?:py|sh|[cm]?js|ts|rb|pl)")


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
        # Only the first command is looked at, since it may change folder, or make what the others run.
        commands = read_commands(self.command)
        script = commands[0].launched if commands else None
        if script and _SCRIPT_PATH.fullmatch(script.text) and not os.path.lexists(skill_path / script.text):
            yield f"the script {script.text} does not exist; a script check runs in the skill's folder"

    def reads_folder(self, skill_path: Path) -> bool:
        """Whether the command names the variable, or a file does that the command leads to."""
        return any(FOLDER in text for text in self._texts(skill_path))

    def _texts(self, skill_path: Path) -> Iterator[str]:
        """The command, and then the text of the files that it leads to."""
        yield self.command
        named = (skill_path / word for word in _WORD.findall(_SKILL.sub(".", self.command)))
        files = [path for path in named if os.path.lexists(path) and not skill_path.is_relative_to(path.resolve())]
        yield from _texts_reached(files)

    async def grade(self, submission: Submission) -> Result:
        from anyio import to_thread

        from skill_evals_runner.processes.temporary import temporary_root

        # Scripts build and test what they check. On a copy, that cannot change the record or a later grade.
        with tempfile.TemporaryDirectory(dir=temporary_root(), ignore_cleanup_errors=True) as folder:
            copy = Path(folder, "copy")
            try:
                variables, missing = await to_thread.run_sync(self._lay_out, submission, copy)
                command = with_whole_paths(self.command, variables)
                source = await to_thread.run_sync("\n".join, self._texts(submission.skill_path))
                done, hindrance = await submission.run_script(
                    command,
                    variables,
                    source=source,
                    copy=copy,
                    lay_out=lambda another: self._lay_out(submission, another)[0],
                    timeout=self.timeout,
                )
            except OSError as error:
                raise CannotGrade(f"The script could not be started: {error}") from error
            # A script that installs or builds what was missing has lacked nothing.
            lacking = [
                f"{name} ({why})" for name, why in missing.items() if not os.path.lexists(copy / "folder" / name)
            ]
        # The scratch folder's name would make every grading differ from the last.
        stdout, stderr = (redact(text).replace(f"{copy}{os.sep}", "").strip() for text in (done.stdout, done.stderr))
        if done.code is not None and _NO_FOLDER in stdout + stderr:
            raise CannotGrade(f"The script read {FOLDER}, which was not kept for this run. Run the case again.")
        ending = ScriptEnding(self.command, source, done.code, stdout, stderr, tuple(lacking))
        if hindrance:
            raise CannotGrade(f"{redact(hindrance)}\n{ending.printed}".strip())
        passed, evidence = verdict(ending, self.timeout, submission)
        if lost := lost_to_script(source, passed, submission, self.turn):
            raise CannotGrade(f"The script may depend on what the record lacks. {lost}\n{ending.printed}".strip())
        return passed, evidence

    def _lay_out(self, submission: Submission, copy: Path) -> tuple[dict[str, str], dict[str, str]]:
        """The script's variables, and what its copy of the folder lacks, if it reads that."""
        outputs, transcript = submission.copy_to(copy, self.turn)
        folder = copy / "folder"
        wanted = self.reads_folder(submission.skill_path)
        missing = {}
        try:
            missing = submission.folder.restore(folder)
        except CannotGrade:
            if wanted:
                raise
            folder = copy / _NO_FOLDER  # Were it unset, `cd $SKILL_LIFT_FOLDER` would lead to the home directory.
        variables = {
            "SKILL_LIFT_OUTPUTS": str(outputs),
            "SKILL_LIFT_TRANSCRIPT": str(transcript),
            "SKILL_LIFT_SKILL": str(submission.skill_path),
            FOLDER: str(folder),
        }
        return variables, missing if wanted else {}


def _texts_reached(paths: list[Path]) -> Iterator[str]:
    """The text of these files, of those in these folders, and of the files beside each that it may import."""
    pending = deque(paths)
    seen: set[Path] = set()
    while pending and len(seen) < _MAX_SEARCHED:
        path = pending.popleft()
        if path in seen:
            continue
        seen.add(path)
        with suppress(OSError):
            if path.is_dir():
                pending += sorted(path.iterdir())
            elif path.is_file() and path.stat().st_size < _MAX_SCRIPT_BYTES:
                text = path.read_text(encoding="utf-8", errors="replace")
                yield text
                words = set(re.findall(r"[\w-]+", text))  # What it imports or sources is among these.
                pending += sorted(other for other in path.parent.glob(f"*{path.suffix}") if other.stem in words)
