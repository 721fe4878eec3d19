"""Spending across a command. Work reserves its likely cost before it starts."""

from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio

from skill_evals.analysis.wording import dollars
from skill_evals.errors import CommandStopped
from skill_evals.execution.prices import ask_for_price

CAUTION = 5
"""Until one has been seen, a cost may be this many times the rough figure."""


@dataclass(frozen=True)
class Work:
    """A kind of work whose units cost about the same."""

    key: Hashable
    rough: float
    dearest: float | None = None
    """The most that a unit cost in earlier iterations."""
    own: float | None = None
    """The same, for this very case."""


@dataclass
class Reservation:
    """Room in the budget for work that is under way."""

    budget: "Budget"
    per_unit: float
    spent: float = 0

    def charge(self, cost: float | None, model: str) -> None:
        if cost is None:
            self.budget.unpriced = model
        else:
            self.spent += cost
            self.budget.spent += cost


class Budget:
    """What a command has spent and reserved, against `--budget`. `advice` says how to go on after a stop."""

    def __init__(self, limit: float | None, advice: str) -> None:
        self.limit, self.advice = limit, advice
        self.spent = 0.0
        self.unpriced: str | None = None
        self._held: list[float] = []
        self._dearest: dict[Hashable, float] = {}
        self._changed, self._queue = anyio.Event(), anyio.Lock()

    @property
    def total(self) -> float | None:
        """What has been spent; None once a price is unknown."""
        return None if self.unpriced else self.spent

    def has_room(self) -> bool:
        return self.limit is None or self.spent < self.limit

    @asynccontextmanager
    async def reserve(self, work: Work, units: int = 1) -> AsyncIterator[Reservation]:
        """Wait until the work fits beside what is running. Raises `CommandStopped` if it never will."""
        async with self._queue:  # Or a repeat could take the room that a first run is waiting for.
            while not self._admits(work, units):
                await self._changed.wait()
        per_unit = self._known(work)
        reservation = Reservation(self, work.rough if per_unit is None else per_unit)
        amount = self._amount(work, units)
        self._held.append(amount)
        try:
            yield reservation
        finally:
            self._held.remove(amount)
            if reservation.spent:  # Work that failed or came from the cache says nothing about the price.
                self._dearest[work.key] = max(self._dearest.get(work.key, 0), reservation.spent / units)
            self._changed.set()
            self._changed = anyio.Event()

    def _known(self, work: Work) -> float | None:
        """The first work to end is often the cheapest, so it must not speak for a case that is known to be dear."""
        costs = (self._dearest.get(work.key, work.dearest), work.own)
        return max((cost for cost in costs if cost is not None), default=None)

    def _amount(self, work: Work, units: int) -> float:
        known = self._known(work)
        return units * (work.rough * CAUTION if known is None else known)

    def _admits(self, work: Work, units: int) -> bool:
        if self.limit is None:
            return True
        if self.unpriced:
            raise CommandStopped(ask_for_price(self.unpriced))
        amount = self._amount(work, units)
        if self.spent + sum(self._held) + amount <= self.limit + 1e-9:
            return True
        if self._held:
            return False
        if self._known(work) is None and self.has_room():
            return True  # It goes alone, to learn the price.
        if work.own is not None and self.spent + (amount := units * work.own) <= self.limit + 1e-9:
            return True  # Alone too: a cheap case is not refused for what another costs.
        raise CommandStopped(
            f"The budget of {dollars(self.limit)} ran out: {dollars(self.spent)} is spent, and the next step would "
            f"cost about {dollars(amount)}. {self.advice if self.spent else 'Raise --budget.'}"
        )
