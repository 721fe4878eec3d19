"""Checks on whole files."""

from itertools import zip_longest
from pathlib import Path
from typing import Literal

from skill_evals.checks.base import Check, OutputPath, Result, Submission, TextCheck
from skill_evals.checks.wording import listed


class FileExists(Check):
    """The agent made or changed a matching file."""

    type: Literal["file_exists"] = "file_exists"
    path: OutputPath
    """A glob over the files that the agent made or changed."""

    one_per_item = judge_can_verify = True

    def describe(self) -> str:
        return f"A file matching {self.path} is written"

    def grade(self, submission: Submission) -> Result:
        return True, f"The agent made {listed(submission.files(self.path))}."


class EqualsFile(TextCheck):
    """The answer or an output file equals a file of the suite."""

    type: Literal["equals_file"] = "equals_file"
    reference: Path
    """The expected content, found as fixtures are. It is never staged."""

    def describe(self) -> str:
        return f"{self.subject} equals {self.reference.name}"

    def grade(self, submission: Submission) -> Result:
        reference, expected = self.reference.name, submission.reference(self.reference)
        contents = submission.contents(self.path, self.turn)
        for name, content in contents.items():
            if isinstance(content, str) and isinstance(expected, str):
                for number, (line, wanted) in enumerate(zip_longest(_lines(content), _lines(expected)), 1):
                    if line != wanted:
                        return False, f"Line {number} of {name} is {_line(line)}; in {reference} it is {_line(wanted)}."
            elif content != expected:
                return False, f"The bytes of {name} differ from {reference}."
        return True, f"The content of {listed(contents)} equals {reference}."


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").rstrip("\n").split("\n")


def _line(line: str | None) -> str:
    """Spaces are kept, since they may be the difference."""
    return "missing" if line is None else f"“{line[:300]}{'…' * (len(line) > 300)}”"
