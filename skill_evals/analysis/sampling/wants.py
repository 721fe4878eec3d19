"""What a design asks for, and how it came to its end."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from skill_evals.records import Purpose, RunRecord, StoredRun

Ended = Literal["settled", "futile", "limit", "stopped"]
Item = str | int
"""A case by its key, or a query by its number."""


class Place(NamedTuple):
    """Where one run belongs in its iteration."""

    item: Item
    arm: str
    number: int

    @classmethod
    def of(cls, record: RunRecord) -> "Place":
        item = record.query if record.case is None else record.case
        assert item is not None
        return cls(item, record.arm, record.number)


@dataclass(frozen=True)
class Want:
    """Numbered runs of one case or query, in one arm."""

    item: Item
    arm: str
    numbers: range
    purpose: Purpose = "requested"

    @classmethod
    def again(cls, record: RunRecord) -> "Want":
        """The want that a stored run answers."""
        item, arm, number = Place.of(record)
        purpose: Purpose = "confirmation" if record.purpose == "confirmation" else "requested"
        return cls(item, arm, range(number, number + 1), purpose)

    @property
    def places(self) -> Iterator[Place]:
        return (Place(self.item, self.arm, number) for number in self.numbers)


@dataclass(frozen=True)
class Schedule:
    """Every run that a design calls for so far, whether or not it has been made."""

    wants: Sequence[Want]
    ended: Ended = "settled"
    """Why it wants no more, once all of those are made."""


def first(runs: int) -> range:
    """The numbers of an arm's first runs."""
    return range(1, runs + 1)


def lacking(wants: Iterable[Want], runs: Iterable[StoredRun]) -> list[Place]:
    """The runs that are wanted and were never made. One that errored was made."""
    made = {Place.of(run.record) for run in runs}
    wanted = dict.fromkeys(place for want in wants for place in want.places)
    return [place for place in wanted if place not in made]
