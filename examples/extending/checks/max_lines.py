"""An example of a kind of check."""

from typing import Literal

from pydantic import NonNegativeInt

from skill_evals.checks.base import Result, Submission, TextCheck


class MaxLines(TextCheck):
    """The answer, or each matching output file, has at most this many lines."""

    type: Literal["max_lines"] = "max_lines"
    value: NonNegativeInt

    def describe(self) -> str:
        return f"{self.subject} has at most {self.value} lines"

    def grade(self, submission: Submission) -> Result:
        lines = max(len(text.splitlines()) for text in submission.texts(self.path, self.turn).values())
        return lines <= self.value, f"It has {lines} lines."
