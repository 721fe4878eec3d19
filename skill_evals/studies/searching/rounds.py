"""The one search loop. It decides from runs and proposals alone, so stored ones replay it for free."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Generic, TypeVar

from skill_evals.studies.searching.analysis import Entrant
from skill_evals.wording import count

E = TypeVar("E", bound=Entrant)
_MOST_HELD_OUT_RUNS = 6


@dataclass(frozen=True)
class SearchLimits:
    """How many rounds, candidates and runs a search may use."""

    rounds: int
    candidates: int
    runs: int
    held_out_runs: int

    @classmethod
    def recorded_in(cls, settings: dict[str, Any]) -> "SearchLimits":
        return cls(**{field.name: settings[field.name] for field in fields(cls)})


def held_out_runs(held_out: int, runs: int, total: int) -> int:
    """Return the runs of each held-out case or query.

    A few get about `total` a side between them, so that a large gain can show. Many get the usual `runs` each.
    """
    return max(runs, min(_MOST_HELD_OUT_RUNS, math.ceil(total / held_out)))


class Rounds(ABC, Generic[E]):
    """Candidates against the original, each known by a key. What is known so far stands after `CommandStopped`."""

    def __init__(self, original: str, tell: Callable[[str], None]) -> None:
        self.original = original
        self.tell = tell
        self.candidates: dict[str, E] = {}
        self.winner: str | None = None

    @property
    def leader(self) -> str:
        return self.winner or self.original

    async def choose(self, limits: SearchLimits) -> None:
        """Find a winner on the development side. What is held out takes no part."""
        await self._score([self.original], limits.runs)
        await self._check_original(limits.runs)
        for number in range(1, limits.rounds + 1):
            if self.candidates[self.leader].score == 1:
                break
            self.tell(f"Round {number} of {limits.rounds}: asking for {count(limits.candidates, 'candidate')}.")
            entrants = await self._entrants(number, limits)
            if entrants is None:
                break
            await self._race(entrants, limits.runs)

    async def _race(self, entrants: Sequence[str], runs: int) -> None:
        """Give every entrant one run of each item, and the rest only to those that would take the lead, best first."""
        await self._score(entrants, 1)
        for key in sorted(entrants, key=self._rank, reverse=True):
            if not await self._promising(key):
                self._update(key, status="dropped")
                continue
            await self._score([key], runs)
            if not self._leads(key):
                self._update(key, status="beaten")
            elif not await self._vetoed(key):
                if self.winner:
                    self._update(self.winner, status="beaten")
                self.winner = key
                self._update(key, status="winner")

    async def _score(self, keys: Sequence[str], runs: int) -> None:
        for key, score in zip(keys, await self._measure(keys, runs), strict=True):
            self._update(key, score=score, runs=runs)

    def _leads(self, key: str) -> bool:
        return self._rank(key) > self._rank(self.leader)

    def _update(self, key: str, **changes: object) -> None:
        self.candidates[key] = self.candidates[key].model_copy(update=changes)

    async def _check_original(self, runs: int) -> None:
        """Raise `CommandStopped` if its runs show that no candidate could matter."""

    async def _promising(self, key: str) -> bool:
        """Whether its first runs earn it the rest."""
        return self._leads(key)

    @abstractmethod
    async def _measure(self, keys: Sequence[str], runs: int) -> list[float]:
        """Return each one's score, from its first `runs` runs on the development side."""

    @abstractmethod
    async def _entrants(self, number: int, limits: SearchLimits) -> list[str] | None:
        """Enter a round's proposals, and return those that break no rule. None if the proposer has no more."""

    @abstractmethod
    def _rank(self, key: str) -> tuple[float, ...]:
        """Return its score, and then what settles a tie. The higher wins."""

    @abstractmethod
    async def _vetoed(self, key: str) -> bool:
        """Whether something besides its score keeps it from the lead. If so, record why."""
