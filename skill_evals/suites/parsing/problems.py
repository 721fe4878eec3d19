"""Collects what is wrong with the input files, each with its file and its place in that file."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from skill_evals.suites.model import Problem, Severity
from skill_evals.suites.paths import shown
from skill_evals_runner.data import first_few

SEVERAL_SUITES = "several suites"
"""The kind of the error that no suite was read, because there is more than one to choose from."""
NO_TESTS = "no tests"
"""The kind of the warning that a skill has neither cases nor queries."""
_PLACES_NAMED = 4
_PLURALS = {"case": "cases", "query": "queries"}
_LONGEST_ID = 80
EntryNoun = Literal["case", "query"]


class NotEvaluated(Exception):
    """No check means the same as an assertion that was written for another tool. The message says why."""


class _Report(NamedTuple):
    """What makes two reports one problem."""

    severity: Severity
    file: Path
    message: str
    kind: str
    noun: EntryNoun | None
    entry: str = ""
    """Empty for a warning, so that one which holds for many entries is given once."""
    case: str | None = None


@dataclass(frozen=True)
class ProblemLog:
    """Where problems go. `in_file`, `at` and `about` give a view of the same log that names another place.

    A message that quotes what the user wrote is given a `kind`, so that it can be told from others without being read.
    One without a kind is alike only to its exact repeats.
    """

    file: Path
    noun: EntryNoun | None = None
    entry: str = ""
    """The id of the case, or the position of the query."""
    case: str | None = None
    """The key of the case."""
    detail: str = ""
    reports: dict[_Report, list[str]] = field(default_factory=dict)
    """Each problem, with the entries that it was reported for."""

    def in_file(self, file: Path) -> "ProblemLog":
        return ProblemLog(file, reports=self.reports)

    def at(self, noun: EntryNoun, entry: int | str, case: str | None = None) -> "ProblemLog":
        """A view that names one case or query of the file."""
        return ProblemLog(self.file, noun, str(entry)[:_LONGEST_ID], case, reports=self.reports)

    def about(self, detail: str) -> "ProblemLog":
        """A view that also names a part of the entry, such as `assertion 2`."""
        return replace(self, detail=f"{self.detail}{detail}: ")

    def error(self, message: str, kind: str | None = None) -> None:
        """Reports something that prevents a measurement."""
        report = _Report("error", self.file, self.detail + message, kind or message, self.noun, self.entry, self.case)
        self.reports[report] = [self.entry]

    def warn(self, message: str, kind: str | None = None) -> None:
        """Reports a likely mistake. A warning that holds for many entries is given once, and names them."""
        report = _Report("warning", self.file, self.detail + message, kind or message, self.noun)
        self.reports.setdefault(report, []).append(self.entry)

    def has_errors(self) -> bool:
        return any(report.severity == "error" for report in self.reports)

    def has(self, kind: str) -> bool:
        """Whether a problem of this kind was reported, in any file."""
        return any(report.kind == kind for report in self.reports)

    def problems(self) -> tuple[Problem, ...]:
        """Everything that was reported, the errors first."""
        problems = [_problem(report, list(dict.fromkeys(entries))) for report, entries in self.reports.items()]
        return tuple(sorted(problems, key=lambda problem: problem.severity))


def _problem(report: _Report, entries: list[str]) -> Problem:
    place = _place(report.noun, entries)
    return Problem(
        severity=report.severity,
        file=shown(report.file),
        message=f"{place}: {report.message}" if place else report.message,
        places=tuple(entries) if len(entries) > _PLACES_NAMED else (),
        case=report.case,
        kind=report.kind,
        place=place,
    )


def _place(noun: EntryNoun | None, entries: list[str]) -> str:
    if noun is None:
        return ""
    if len(entries) == 1:
        return f"{noun} {entries[0]}"
    return f"{_PLURALS[noun]} {first_few(entries, _PLACES_NAMED)}"
