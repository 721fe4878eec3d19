"""One case's assertions by its runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote

from skill_evals.analysis import scores
from skill_evals.analysis.grouping import grouped
from skill_evals.changes.measured import numbered
from skill_evals.records import WITH_SKILL, Grade, StoredRun, Ungraded

COLUMNS = 30
"""The most runs of one group that get a column. Its count covers them all."""


def slot_of(run: StoredRun) -> str:
    """What a run is called in a page's address, among the runs of its case."""
    return f"{quote(run.record.arm, safe='')}-{run.record.number}"


def grades_of(run: StoredRun) -> dict[str, Grade | Ungraded]:
    """A run's grades and then what it has no grade for, by the names of the assertions."""
    rows: list[Grade | Ungraded] = [*run.grading.expectations, *run.grading.ungraded] if run.grading else []
    return dict(zip(numbered(row.text for row in rows), rows, strict=True))


def went_wrong(run: StoredRun) -> bool:
    return scores.errored(run) or bool(run.grading and run.grading.summary.failed)


@dataclass(frozen=True)
class GridCell:
    """One assertion in one run."""

    run: StoredRun
    passed: bool | None

    @property
    def outcome(self) -> str:
        if self.passed is None:
            return "errored" if scores.errored(self.run) else "not graded"
        return "passed" if self.passed else "failed"


@dataclass(frozen=True)
class GroupCells:
    """One assertion in one group of runs."""

    cells: Sequence[GridCell]

    @property
    def passed(self) -> int:
        return sum(cell.passed is True for cell in self.cells)

    @property
    def graded(self) -> int:
        return sum(cell.passed is not None for cell in self.cells)

    @property
    def contrast(self) -> tuple[StoredRun, StoredRun] | None:
        """A run that passed and one that failed. What differs between them is the best clue to the cause."""
        passing = next((cell.run for cell in self.cells if cell.passed is True), None)
        failing = next((cell.run for cell in self.cells if cell.passed is False), None)
        return (passing, failing) if passing and failing else None


@dataclass(frozen=True)
class Grid:
    """The runs of a case, grouped by arm. Those that count in no rate stand apart from those that do."""

    runs: Sequence[StoredRun]
    arm_names: Mapping[str, str]

    @cached_property
    def groups(self) -> dict[str, list[StoredRun]]:
        def place(run: StoredRun) -> tuple[bool, str, int]:
            return run.record.arm != WITH_SKILL, run.record.arm, run.record.number

        return grouped(sorted(self.runs, key=place), self._group_of)

    @cached_property
    def places(self) -> dict[str, int]:
        """The number of each assertion's row, by its name."""
        names = dict.fromkeys(name for grades in self._grades.values() for name in grades)
        return {name: place for place, name in enumerate(names, 1)}

    @property
    def size(self) -> int:
        """How many cells it shows."""
        return len(self.places) * sum(min(len(runs), COLUMNS) for runs in self.groups.values())

    def row(self, name: str) -> list[GroupCells]:
        """An assertion's cells in each group."""
        return [GroupCells([self._cell(run, name) for run in runs]) for runs in self.groups.values()]

    @cached_property
    def numbers(self) -> list[int]:
        """The numbers of the runs, with one first that went wrong with the skill. The case opens on that one."""
        numbers = sorted({run.record.number for run in self.runs})
        wrong = [run for run in self.runs if run.record.arm == WITH_SKILL and went_wrong(run)]
        if not wrong:
            return numbers
        worst = min(wrong, key=lambda run: (scores.errored(run), run.record.number))
        return sorted(numbers, key=lambda number: number != worst.record.number)

    @cached_property
    def _grades(self) -> dict[str, dict[str, Grade | Ungraded]]:
        return {run.id: grades_of(run) for runs in self.groups.values() for run in runs}

    def _cell(self, run: StoredRun, name: str) -> GridCell:
        grade = self._grades[run.id].get(name)
        return GridCell(run, grade.passed if isinstance(grade, Grade) else None)

    def _group_of(self, run: StoredRun) -> str:
        name = self.arm_names[run.record.arm]
        return f"{name}, fresh runs" if run.record.purpose == "confirmation" else name
