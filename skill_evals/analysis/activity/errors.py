"""The errors that a run's tool calls met, each as one line that is the same in every run that meets it."""

import re
from collections.abc import Iterable

from skill_evals import wording
from skill_evals.analysis.activity.steps import CallStep

_CHARS_READ = 10_000
"""At each end of a result."""
_LINE_CHARS = 400
_MISSING = re.compile(r"\S*sh: .*not found.*|\(eval\):\d+: command not found.*|ModuleNotFoundError: .*")
_COMPLAINT = re.compile(
    r"error|exception|fatal|fail|not found|no such|denied|cannot|can't|could not|unable|invalid|unknown", re.IGNORECASE
)
_FRAMING = re.compile(
    r"\W*|(?:Exit code|Process exited with code|Wall time|Chunk ID|Process Group PGID|Original token count):? .*"
    r"|Output:(?: \(empty\))?|<\w* ?exited with exit code \d+>|at \S.*[\d)]",
    re.IGNORECASE,
)
"""What an agent puts around a result, and the frames of a stack."""
_CHANGING = (
    (re.compile(r"</?tool_use_error>|\x1b\[[\d;]*m|^Output: "), ""),
    (re.compile(r"^(?:\S*/)?(?:ba|da|z)?sh: (?:line \d+: |\d+: )?|^\(eval\):\d+: "), ""),
    (re.compile(r"""[^\s'"]*[/\\]run-\w{8}[/\\](?:work[/\\])?"""), ""),
    (re.compile(r"\btmp\.?\w{6,}|\b0x[\da-f]+|\b(?=[a-f]*\d)[\da-f-]{8,}\b|\b\d+\.\d+(?= ?m?s\b)"), "…"),
    (re.compile(r"(?<=\bline )\d+|(?<=\bcolumn )\d+|(?<=\bchar )\d+"), "…"),
)
"""What differs between two runs that meet the same error, and what is put in its place."""


def errors_in(steps: Iterable[CallStep]) -> list[str]:
    """Each different error, in order. A refused call is left out, since it is a finding on the set-up."""
    errors: list[str] = []
    for step in steps:
        if step.result and not step.result.denied:
            errors += _errors_of(step, has_failed=step.result.is_error)
    return list(dict.fromkeys(errors))


def _errors_of(step: CallStep, *, has_failed: bool) -> list[str]:
    """A missing program counts even in a call that succeeded, since a pipe or `||` hides the exit code."""
    may_hide_one = "not found" in step.output or "ModuleNotFoundError" in step.output
    if not (has_failed or may_hide_one):
        return []
    lines = _lines(step.output)
    if step.commands and not step.only_looks:
        missing = [line for line in lines if _MISSING.fullmatch(line.removeprefix("Output: "))]
        if missing:
            return [_steady(line) for line in missing]
    if not has_failed:
        return []
    if complaints := [line for line in lines if _COMPLAINT.search(line)]:
        return [_steady(complaints[-1])]
    if step.only_looks:  # Such as a search that found nothing.
        return []
    return [_steady(lines[-1]) if lines else f"{step.tool} failed, and gave no message"]


def _lines(output: str) -> list[str]:
    """The lines at each end of a result that say something."""
    if len(output) > 2 * _CHARS_READ:
        output = f"{output[:_CHARS_READ]}\n{output[-_CHARS_READ:]}"
    lines = (line.strip()[:_LINE_CHARS] for line in output.splitlines())
    return [line for line in lines if not _FRAMING.fullmatch(line)]


def _steady(line: str) -> str:
    for pattern, replacement in _CHANGING:
        line = pattern.sub(replacement, line)
    return wording.clip(line, 200)
