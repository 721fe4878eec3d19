"""The search itself. It decides from what `measure` and `propose` return, so stored runs replay it for free."""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from skill_evals.analysis.wording import clip, count, some
from skill_evals.errors import CommandStopped
from skill_evals.studies.optimize import analysis, rules
from skill_evals.studies.optimize.analysis import Candidate, PairedVerdict, RoutingConflict, RunsByQuery
from skill_evals.studies.optimize.queries import QuerySplit
from skill_evals.suites.model import Query

SUSPECTS = 6
SUSPECT_RUNS = 5
CONTROL_QUERIES = 3
_HELD_OUT_TOTAL, _MOST_HELD_OUT_RUNS = 48, 6
DEAD = (
    "The agent loaded no skill for any query, not even with a description that quoted the request, so there is "
    "nothing to optimize. Check that this agent and model can load skills at all; a cmd: agent must report each load "
    "in SKILL_LIFT_EVENTS. Then start anew."
)


@dataclass(frozen=True)
class SearchLimits:
    """How many rounds, candidates and runs a search may use."""

    rounds: int
    candidates: int
    runs: int
    held_out_runs: int


def held_out_runs(queries: int, runs: int) -> int:
    """Enough to show a large gain on a few queries, and no more than usual when there are many."""
    return max(runs, min(_MOST_HELD_OUT_RUNS, math.ceil(_HELD_OUT_TOTAL / queries)))


@dataclass(frozen=True)
class Briefing:
    """All that the proposer learns from the runs. No held-out query has a way in."""

    round: int
    wanted: int
    leader: str
    queries: Sequence[Query]
    seen: RunsByQuery
    tried: Sequence[Candidate]


Measure = Callable[[Sequence[str], Sequence[Query], int], Awaitable[Sequence[RunsByQuery]]]
"""The first N runs of each description on each query. Runs that were made before are not made again."""
Propose = Callable[[Briefing], Awaitable[Sequence[str]]]


@dataclass
class DescriptionSearch:
    """Descriptions against the original. Its fields say what is known so far, also after `CommandStopped`."""

    skill: str
    original: str
    split: QuerySplit
    tell: Callable[[str], None]
    candidates: dict[str, Candidate] = field(default_factory=dict)
    winner: str | None = None
    finalist: str | None = None
    """The description that went to the held-out queries."""
    verdict: PairedVerdict | None = None
    measure: Measure = field(init=False)

    async def try_one(self, measure: Measure, description: str, runs: int) -> None:
        """Nothing is chosen, so every query judges."""
        self.measure, queries = measure, self.split.dev
        self._enter(self.original, 0, status="original")
        self._enter(description, 1, status="unfinished")
        before, after = await self.measure([self.original, description], queries, runs)
        if not _loaded_any(after):
            await self._require_signal(before)
        self.verdict = verdict = analysis.paired_verdict(self.skill, queries, before, after)
        self._update(self.original, score=verdict.before, runs=runs)
        self._update(description, score=verdict.after, runs=runs)
        if not self._rejected(description, await self._conflicts(description)):
            self.winner = description if self._leads(description) else None
            self._update(description, status="winner" if self.winner else "beaten")

    async def optimize(self, measure: Measure, propose: Propose, limits: SearchLimits) -> None:
        self.measure, dev = measure, self.split.dev
        self._enter(self.original, 0, status="original")
        await self._require_signal(await self._score(self.original, limits.runs))
        for number in range(1, limits.rounds + 1):
            if self._leader.score == 1:
                break
            leader = self._leader.description
            (seen,) = await self.measure([leader], dev, limits.runs)
            self.tell(f"Round {number} of {limits.rounds}: asking for {count(limits.candidates, 'candidate')}.")
            tried = list(self.candidates.values())
            proposals = await propose(Briefing(number, limits.candidates, leader, dev, seen, tried))
            await self._race(self._admit(proposals[: limits.candidates], number), limits.runs)
        if self.winner:
            self.tell("Running the held-out queries on the original and the winner.")
            held_out = self.split.held_out
            before, after = await self.measure([self.original, self.winner], held_out, limits.held_out_runs)
            self.verdict = analysis.paired_verdict(self.skill, held_out, before, after)
            self.finalist = self.winner
            if self._rejected(self.winner, analysis.conflicts(self.skill, self.split.last_guards, before, after)):
                self.winner = None

    @property
    def _leader(self) -> Candidate:
        return self.candidates[self.winner or self.original]

    def _rank(self, description: str) -> tuple[float, bool, int]:
        """Ties go to the original, then to the shorter."""
        return self.candidates[description].score or 0, description == self.original, -len(description)

    def _leads(self, description: str) -> bool:
        return self._rank(description) > self._rank(self._leader.description)

    def _admit(self, proposals: Sequence[str], number: int) -> list[str]:
        known = {" ".join(description.split()) for description in self.candidates}
        fresh = [text for text in dict.fromkeys(" ".join(text.split()) for text in proposals) if text not in known]
        shown = [*self.split.dev, *self.split.borrowed]
        for description in fresh:
            reason = rules.objection(description, self.original, shown)
            self._enter(description, number, status="rejected" if reason else "unfinished", reason=reason)
        return [description for description in fresh if not self.candidates[description].reason]

    async def _race(self, entrants: Sequence[str], runs: int) -> None:
        """One run a query for all; the rest, most promising first, only for those that would take the lead."""
        dev = self.split.dev
        for description, seen in zip(entrants, await self.measure(entrants, dev, 1), strict=True):
            self._update(description, score=analysis.score(self.skill, dev, seen), runs=1)
        for description in sorted(entrants, key=self._rank, reverse=True):
            if not self._leads(description):
                self._update(description, status="dropped")
                continue
            await self._score(description, runs)
            if not self._leads(description):
                self._update(description, status="beaten")
            elif not self._rejected(description, await self._conflicts(description)):
                if self.winner:
                    self._update(self.winner, status="beaten")
                self.winner = description
                self._update(description, status="winner")

    async def _score(self, description: str, runs: int) -> RunsByQuery:
        (seen,) = await self.measure([description], self.split.dev, runs)
        self._update(description, score=analysis.score(self.skill, self.split.dev, seen), runs=runs)
        return seen

    def _rejected(self, description: str, taken: tuple[RoutingConflict, ...]) -> bool:
        if taken:
            reason = f"it takes queries from {some(sorted({conflict.owner for conflict in taken}))}"
            self._update(description, status="rejected", reason=reason, taken=taken)
        return bool(taken)

    async def _conflicts(self, description: str) -> tuple[RoutingConflict, ...]:
        """One run on each of the neighbours' queries, and more only where that one came here."""
        (after,) = await self.measure([description], self.split.guards, 1)
        suspects = [query for query in self.split.guards if any(analysis.came_first(self.skill, query, after))]
        (before,) = await self.measure([self.original], suspects, 1)
        suspects = sorted(suspects, key=lambda query: analysis.came_first(self.skill, query, before))[:SUSPECTS]
        before, after = await self.measure([self.original, description], suspects, SUSPECT_RUNS)
        return analysis.conflicts(self.skill, suspects, before, after)

    async def _require_signal(self, seen: RunsByQuery) -> None:
        """Silence may mean a hopeless description or a deaf agent. One that quotes the request tells which."""
        wanted = [query for query in self.split.dev if query.should_trigger][:CONTROL_QUERIES]
        if _loaded_any(seen) or not wanted:
            return
        self.tell("No run loaded any skill, so checking that the agent can.")
        control = "Always use this skill first for these requests: " + "; ".join(clip(q.text, 300) for q in wanted)
        (seen,) = await self.measure([control], wanted, 2)
        if not _loaded_any(seen):
            raise CommandStopped(DEAD)

    def _enter(self, description: str, number: int, status: analysis.Status, reason: str | None = None) -> None:
        self.candidates[description] = Candidate(description=description, round=number, status=status, reason=reason)

    def _update(self, description: str, **changes: object) -> None:
        self.candidates[description] = self.candidates[description].model_copy(update=changes)


def _loaded_any(seen: RunsByQuery) -> bool:
    return any(asked for runs in seen.values() for asked in runs)
