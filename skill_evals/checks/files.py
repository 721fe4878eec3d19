"""Checks on whole files."""

from itertools import zip_longest
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field

from skill_evals.checks.base import CannotGrade, Check, OutputPath, Result, Scope, Submission, TextCheck
from skill_evals_runner.data import first_few


class FileExists(Check):
    """The agent made or changed a matching file."""

    type: Literal["file_exists"] = "file_exists"
    path: OutputPath
    """A file, a folder or a glob."""
    scope: Scope = "changed"
    """With `folder`, a file counts whether or not the agent touched it."""

    one_per_item = judge_can_verify = True

    def describe(self) -> str:
        return f"A file matching {self.path} {'exists' if self.scope == 'folder' else 'is written'}"

    def grade(self, submission: Submission) -> Result:
        if self.scope == "folder":
            return _presence(self.path, submission)
        if self.scope == "created":
            return _creation(self.path, submission)
        return True, f"The agent made {first_few(submission.files(self.path), 10)}."


class FileAbsent(Check):
    """No matching file is in the folder as the agent left it."""

    type: Literal["file_absent"] = "file_absent"
    path: OutputPath
    """A file, a folder or a glob."""
    scope: Literal["folder", "created"] = Field(default="folder", exclude_if=lambda scope: scope == "folder")
    """With `created`, a file that was there at the start does not count."""

    spellings: ClassVar = {"file_absent": "file_not_exists file_does_not_exist"}
    one_per_item = True

    def describe(self) -> str:
        return f"No file matches {self.path}"

    def passes_without_work(self, answer: str) -> bool:
        return self.scope == "created"

    def grade(self, submission: Submission) -> Result:
        look = _creation if self.scope == "created" else _presence
        present, evidence = look(self.path, submission)
        return not present, evidence


def _creation(path: str, submission: Submission) -> Result:
    if names := submission.created(path):
        return True, f"The agent made {first_few(names, 10)}."
    return False, f"The agent made no new file like {path}."


def _presence(path: str, submission: Submission) -> Result:
    if names := submission.folder.present(path):
        return True, f"The folder holds {first_few(names, 10)}."
    return False, f"No file in the folder matches {path}."


class FileUnchanged(Check):
    """The agent neither changed nor deleted any matching file that it was given."""

    type: Literal["file_unchanged"] = "file_unchanged"
    path: OutputPath
    """A file, a folder or a glob."""

    one_per_item = True

    def describe(self) -> str:
        return f"{self.path} is left unchanged"

    def passes_without_work(self, answer: str) -> bool:
        return True

    def grade(self, submission: Submission) -> Result:
        given = submission.folder.given(self.path)
        if not given:
            raise CannotGrade(f"No file matched {self.path} when the agent started, so this could never fail.")
        done = []
        for kind in ("edited", "deleted"):
            if names := [name for name in given if given[name] == kind]:
                done.append(f"{kind} {first_few(names, 10)}")
        if done:
            return False, f"The agent {', and '.join(done)}."
        return True, f"The agent left {first_few(given, 10)} unchanged."


class EqualsFile(TextCheck):
    """The answer or an output file equals a file of the suite."""

    type: Literal["equals_file"] = "equals_file"
    reference: Path
    """The expected content, found as fixtures are. It is never staged."""

    def describe(self) -> str:
        return f"{self.subject} equals {self.reference.name}"

    def grade(self, submission: Submission) -> Result:
        reference = self.reference.name
        expected = submission.reference(self.reference)
        contents = submission.contents(self.path, self.turn)
        for name, content in contents.items():
            if isinstance(content, str) and isinstance(expected, str):
                for number, (line, wanted) in enumerate(zip_longest(_lines(content), _lines(expected)), 1):
                    if line != wanted:
                        return False, f"Line {number} of {name} is {_line(line)}; in {reference} it is {_line(wanted)}."
            elif content != expected:
                return False, f"The bytes of {name} differ from {reference}."
        return True, f"The content of {first_few(contents, 10)} equals {reference}."


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").rstrip("\n").split("\n")


def _line(line: str | None) -> str:
    """A line as the evidence quotes it. Its spaces are kept, since they may be the difference."""
    if line is None:
        return "missing"
    return f"“{line[:300]}…”" if len(line) > 300 else f"“{line}”"
