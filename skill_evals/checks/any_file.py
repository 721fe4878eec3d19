"""A check on the files whose whole path fits a glob."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from skill_evals.checks.base import CannotGrade, Check, OutputPath, Result, Submission
from skill_evals.checks.patterns import Pattern, search
from skill_evals.wording import brief
from skill_evals_runner.data import first_few


class AnyFile(Check):
    """Some file of the final folder, or none, has such a path and such a text."""

    type: Literal["any_file", "no_file"]
    globs: tuple[OutputPath, ...] = Field(min_length=1)
    """Each is matched against a file's whole path from the top of the folder."""
    holding: str | None = Field(default=None, min_length=1)
    """Text that the file holds, exactly."""
    matching: Pattern | None = None
    """A regular expression that its text matches."""

    def describe(self) -> str:
        return f"{'A' if self.type == 'any_file' else 'No'} file at {' or '.join(self.globs)} {self._condition}"

    @property
    def _condition(self) -> str:
        conditions = []
        if self.holding:
            conditions.append(f"contains {brief(self.holding, 120)}")
        if self.matching:
            conditions.append(f"matches /{self.matching}/")
        return " and ".join(conditions) or "exists"

    @property
    def expected(self) -> list[str]:
        return [self.holding] if self.holding and self.type == "any_file" else []

    def grade(self, submission: Submission) -> Result:
        doubts: list[CannotGrade] = []
        looked_at: list[str] = []
        for name in self._names(submission, doubts):
            looked_at.append(name)
            try:
                if self._fits(name, submission):
                    return self.type == "any_file", f"{name} {self._condition}."
            except CannotGrade as doubt:
                doubts.append(doubt)
        if doubts:
            raise doubts[0]
        if not looked_at:
            return self.type == "no_file", f"No file in the folder is at {' or '.join(self.globs)}."
        return self.type == "no_file", f"None of {first_few(looked_at, 10)} {self._condition}."

    def _names(self, submission: Submission, doubts: list[CannotGrade]) -> Iterator[str]:
        for glob in self.globs:
            try:
                yield from submission.folder.fitting(glob)
            except CannotGrade as doubt:
                doubts.append(doubt)

    def _fits(self, name: str, submission: Submission) -> bool:
        if not (self.holding or self.matching):
            return True
        text = submission.folder.content(name).decode("utf-8", "replace")
        if self.holding and self.holding not in text:
            return False
        return not self.matching or search(self.matching, text.replace("\r\n", "\n")) is not None
