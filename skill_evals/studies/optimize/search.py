"""The search for a description."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from skill_evals.errors import CommandStopped
from skill_evals.studies.optimize import analysis, rules
from skill_evals.studies.optimize.analysis import Candidate, PairedVerdict, RoutingConflict, RunsByQuery
from skill_evals.studies.optimize.queries import QuerySplit
from skill_evals.studies.searching.analysis import Status
from skill_evals.studies.searching.rounds import Rounds, SearchLimits
from skill_evals.suites.model import Query
from skill_evals.wording import clip, some

SUSPECTS = 6
SUSPECT_RUNS = 5
CONTROL_QUERIES = 3
HELD_OUT_TOTAL = 48
DEAD = (
    "The agent loaded no skill for any query, not even with a description that quoted the request, so there is "
    "nothing to optimize. Check that this agent and model can load skills at all; a cmd: agent must report each load "
    "in SKILL_LIFT_EVENTS. Then start anew."
)


@dataclass(frozen=True)
class DescriptionBriefing:
    """All that the proposer learns from the runs. No held-out query has a way in."""

    round: int
    wanted: int
    leader: str
    queries: Sequence[Query]
    seen: RunsByQuery
    tried: Sequence[Candidate]


Measure = Callable[[Sequence[str], Sequence[Query], int], Awaitable[Sequence[RunsByQuery]]]
"""The first N runs of each description on each query. Runs that were made before are not made again."""
Propose = Callable[[DescriptionBriefing], Awaitable[Sequence[str]]]


class DescriptionSearch(Rounds[Candidate]):
    """Descriptions against the original. Each is its own key."""

    measure: Measure
    propose: Propose

    def __init__(self, skill: str, original: str, split: QuerySplit, tell: Callable[[str], None]) -> None:
        super().__init__(original, tell)
        self.skill = skill
        self.split = split
        self.finalist: str | None = None
        """The description that went to the held-out queries."""
        self.verdict: PairedVerdict | None = None
        self._enter(original, 0, status="original")

    async def try_one(self, measure: Measure, description: str, runs: int) -> None:
        """Test one given description against the original. Nothing is chosen, so every query judges."""
        self.measure = measure
        queries = self.split.dev
        self._enter(description, 1, status="unfinished")
        before, after = await self.measure([self.original, description], queries, runs)
        if not _loaded_any(after):
            await self._require_signal(before)
        self.verdict = verdict = analysis.paired_verdict(self.skill, queries, before, after)
        self._update(self.original, score=verdict.before, runs=runs)
        self._update(description, score=verdict.after, runs=runs)
        if not await self._vetoed(description):
            self.winner = description if self._leads(description) else None
            self._update(description, status="winner" if self.winner else "beaten")

    async def optimize(self, measure: Measure, propose: Propose, limits: SearchLimits) -> None:
        """Choose a winner on the development queries, and then test it once on the held-out ones."""
        self.measure = measure
        self.propose = propose
        await self.choose(limits)
        if self.winner:
            self.tell("Running the held-out queries on the original and the winner.")
            held_out = self.split.held_out
            before, after = await self.measure([self.original, self.winner], held_out, limits.held_out_runs)
            self.verdict = analysis.paired_verdict(self.skill, held_out, before, after)
            self.finalist = self.winner
            if self._rejected(self.winner, analysis.conflicts(self.skill, self.split.last_guards, before, after)):
                self.winner = None

    def _rank(self, key: str) -> tuple[float, ...]:
        """Rank by score. Ties go to the original, and then to the shorter."""
        return self.candidates[key].score or 0, key == self.original, -len(key)

    async def _entrants(self, number: int, limits: SearchLimits) -> list[str]:
        (seen,) = await self.measure([self.leader], self.split.dev, limits.runs)
        tried = list(self.candidates.values())
        proposals = await self.propose(
            DescriptionBriefing(number, limits.candidates, self.leader, self.split.dev, seen, tried)
        )
        return self._admit(proposals[: limits.candidates], number)

    def _admit(self, proposals: Sequence[str], number: int) -> list[str]:
        known = {" ".join(description.split()) for description in self.candidates}
        fresh = [text for text in dict.fromkeys(" ".join(text.split()) for text in proposals) if text not in known]
        shown = [*self.split.dev, *self.split.borrowed]
        for description in fresh:
            reason = rules.objection(description, self.original, shown)
            self._enter(description, number, status="rejected" if reason else "unfinished", reason=reason)
        return [description for description in fresh if not self.candidates[description].reason]

    async def _measure(self, keys: Sequence[str], runs: int) -> list[float]:
        dev = self.split.dev
        return [analysis.score(self.skill, dev, seen) for seen in await self.measure(keys, dev, runs)]

    async def _check_original(self, runs: int) -> None:
        await self._require_signal(*await self.measure([self.original], self.split.dev, runs))

    async def _vetoed(self, key: str) -> bool:
        return self._rejected(key, await self._conflicts(key))

    def _rejected(self, description: str, taken: tuple[RoutingConflict, ...]) -> bool:
        if taken:
            reason = f"it takes queries from {some(sorted({conflict.owner for conflict in taken}))}"
            self._update(description, status="rejected", reason=reason, taken=taken)
        return bool(taken)

    async def _conflicts(self, description: str) -> tuple[RoutingConflict, ...]:
        """Find the neighbours' queries that it takes. Each gets one run, and more only if that one came here."""
        (after,) = await self.measure([description], self.split.guards, 1)
        suspects = [query for query in self.split.guards if any(analysis.came_first(self.skill, query, after))]
        (before,) = await self.measure([self.original], suspects, 1)
        suspects = sorted(suspects, key=lambda query: analysis.came_first(self.skill, query, before))[:SUSPECTS]
        before, after = await self.measure([self.original, description], suspects, SUSPECT_RUNS)
        return analysis.conflicts(self.skill, suspects, before, after)

    async def _require_signal(self, seen: RunsByQuery) -> None:
        """Stop if the agent can load no skill at all.

        Silence may mean a hopeless description or a deaf agent. A description that quotes the request tells which.
        """
        wanted = [query for query in self.split.dev if query.should_trigger][:CONTROL_QUERIES]
        if _loaded_any(seen) or not wanted:
            return
        self.tell("No run loaded any skill, so checking that the agent can.")
        control = "Always use this skill first for these requests: " + "; ".join(clip(q.text, 300) for q in wanted)
        (seen,) = await self.measure([control], wanted, 2)
        if not _loaded_any(seen):
            raise CommandStopped(DEAD)

    def _enter(self, description: str, number: int, status: Status, reason: str | None = None) -> None:
        self.candidates[description] = Candidate(description=description, round=number, status=status, reason=reason)


def _loaded_any(seen: RunsByQuery) -> bool:
    return any(asked for runs in seen.values() for asked in runs)
