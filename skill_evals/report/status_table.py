"""The table of skills, which `status`, the list of `view`, summary.md and summary.html share."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import quote

from skill_evals import wording
from skill_evals.analysis.status.figures import SkillFigures
from skill_evals.analysis.status.state import MEANINGS, WORST_FIRST, SkillStatus, State

_STALE = "It has changed since its last run."
_OLDER = "†"
_OLDER_MEANS = f"{_OLDER} The lift and the extra cost are those of an earlier version of the skill, wholly or in part."
_UNITS = (
    "The lift is in points and the extra cost is for one run, both compared with runs without the skill.",
    "Sizes are estimated tokens. Every conversation pays for the description, and each load for the body.",
)


@dataclass(frozen=True)
class SkillRow:
    """One skill's status, the figures beside it, and where its reports are."""

    status: SkillStatus
    figures: SkillFigures = field(default_factory=SkillFigures)
    home: str | None = None
    """The address under which its iterations are."""
    start: str | None = None
    """Where its name leads if no iteration gives its state."""

    def link(self, iteration: str | None, page: str) -> str | None:
        """The address of a page of one of its iterations."""
        if self.home is None or iteration is None:
            return None
        return f"{self.home}/{quote(os.fsencode(iteration))}/{page}"

    def main_link(self, page: str) -> str | None:
        """Where its name leads: to what gives its state."""
        part = "#triggers" if self.status.state == "misfires" else ""
        return self.link(self.status.iteration, page + part) or self.start

    @property
    def reason(self) -> str:
        """The reason for its state, with a word if that is stale."""
        reason = wording.clip(self.status.reason, 600)
        return f"{reason} {_STALE}" if self.status.stale else reason


@dataclass(frozen=True)
class Cell:
    """One figure of a row."""

    text: str
    order: float | None
    """What it is sorted by. None if it was not measured."""
    iteration: str | None = None
    """The one that shows its runs."""


def _pass_rate(row: SkillRow) -> Cell:
    return Cell(wording.percent(row.figures.pass_rate), row.figures.pass_rate)


def _lift(row: SkillRow) -> Cell:
    figures = row.figures
    mark = _OLDER if figures.is_lift_older and figures.lift is not None else ""
    return Cell(wording.signed(figures.lift) + mark, figures.lift, figures.lift_iteration)


def _description(row: SkillRow) -> Cell:
    return Cell(wording.number(row.status.description_tokens), row.status.description_tokens)


def _body(row: SkillRow) -> Cell:
    return Cell(wording.number(row.status.body_tokens), row.status.body_tokens)


def _extra_cost(row: SkillRow) -> Cell:
    cost = row.figures.extra_cost_usd
    return Cell(wording.difference(cost, wording.dollars), cost)


def _last_run(row: SkillRow) -> Cell:
    when = row.figures.last_run_at
    if when is None:
        return Cell(wording.NOT_MEASURED, None)
    return Cell(f"{when.astimezone():%Y-%m-%d}", when.timestamp(), row.figures.last_iteration)


_COLUMNS: dict[str, Callable[[SkillRow], Cell]] = {
    "Pass rate": _pass_rate,
    "Lift": _lift,
    "Description": _description,
    "Body": _body,
    "Extra cost": _extra_cost,
    "Last run": _last_run,
}


@dataclass(frozen=True)
class StatusTable:
    """Skills, worst first."""

    rows: Sequence[SkillRow]

    @classmethod
    def told_apart(cls, rows: Sequence[SkillRow]) -> "StatusTable":
        """A table in which skills that have the same name go by their paths."""
        names = Counter(row.status.skill for row in rows)
        renamed = []
        for row in rows:
            if names[row.status.skill] > 1 and row.status.path:
                renamed.append(replace(row, status=row.status.model_copy(update={"skill": row.status.path})))
            else:
                renamed.append(row)
        return cls(renamed)

    @property
    def headers(self) -> list[str]:
        """The names of the columns of figures. One in which nothing was measured is left out."""
        return [name for name, cell in _COLUMNS.items() if any(cell(row).order is not None for row in self.rows)]

    @staticmethod
    def cells(row: SkillRow, headers: Sequence[str]) -> list[Cell]:
        return [_COLUMNS[name](row) for name in headers]

    @property
    def notes(self) -> list[str]:
        """How to read its figures."""
        if any(_lift(row).text.endswith(_OLDER) for row in self.rows):
            return [*_UNITS, _OLDER_MEANS]
        return list(_UNITS)

    @property
    def has_trend(self) -> bool:
        return any(row.figures.trend for row in self.rows)

    @property
    def states(self) -> dict[State, int]:
        """How many skills are in each state that has any, worst first."""
        counts = Counter(row.status.state for row in self.rows)
        return {state: counts[state] for state in WORST_FIRST if counts[state]}

    @property
    def stale(self) -> int:
        return sum(row.status.stale for row in self.rows)

    @property
    def counts(self) -> str:
        """The number of skills in each state, in words."""
        line = ", ".join(f"{number:,} {state}" for state, number in self.states.items())
        return f"{line}; {self.stale:,} changed since the last run" if self.stale else line

    @property
    def legend(self) -> dict[State, str]:
        """What each of its states means."""
        return {state: MEANINGS[state] for state in self.states}
