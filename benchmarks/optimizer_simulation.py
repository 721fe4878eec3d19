"""How often `optimize` claims a gain, over seeded searches whose truth is known.

The product's own split, search and verdict run with their defaults. Only the agent and the proposer are simulated:
each run is a coin whose bias depends on the description and the query.
"""

import asyncio
import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

import click
from tabulate import tabulate

from skill_evals.settings import Settings
from skill_evals.studies.optimize.analysis import RunsByQuery, SkillsAsked
from skill_evals.studies.optimize.queries import divide
from skill_evals.studies.optimize.search import HELD_OUT_TOTAL, DescriptionBriefing, DescriptionSearch
from skill_evals.studies.searching.rounds import SearchLimits, held_out_runs
from skill_evals.suites.model import Query

SKILL, ORIGINAL, PLANTED = "skill", "The original.", "The planted candidate."
DEFAULTS = Settings()
Rates = tuple[float, float]
"""The chance of a load on a should-trigger query, and on another."""


@dataclass(frozen=True)
class Scenario:
    name: str
    usual: Rates
    planted: Rates | None = None
    """One of the candidates, at a random place in the search."""
    quirks: bool = False
    """Each description has its own easy and hard queries, around the same mean."""
    queries: int = 20


NO_GAIN = Scenario("None is better", (0.3, 0.1))
REAL_GAIN = Scenario("One raises 0.3 to 0.9", (0.3, 0.1), (0.9, 0.1))
HIDDEN_LOSS = Scenario("One raises 0.1 to 1.0, and false loads from 0 to 0.4", (0.1, 0.0), (1.0, 0.4))
SCENARIOS = (
    NO_GAIN,
    Scenario("None is better; every run is a coin toss", (0.5, 0.5)),
    Scenario("None is better on average, but each suits other queries", (0.3, 0.1), quirks=True),
    REAL_GAIN,
    Scenario("One raises 0.3 to 0.9; false loads are 0.3", (0.3, 0.3), (0.9, 0.3)),
    Scenario("One raises 0.3 to 0.6", (0.3, 0.1), (0.6, 0.1)),
    Scenario("One raises 0.3 to 0.6, on 60 queries", (0.3, 0.1), (0.6, 0.1), queries=60),
    HIDDEN_LOSS,
)


class World:
    def __init__(self, scenario: Scenario, seed: int) -> None:
        self.scenario, self.random = scenario, random.Random(seed)
        self.proposals = [f"Candidate {number}." for number in range(DEFAULTS.rounds * DEFAULTS.candidates)]
        if scenario.planted:
            self.proposals[self.random.randrange(len(self.proposals))] = PLANTED
        self.rates: dict[tuple[str, int], float] = {}
        self.runs = defaultdict[tuple[str, int], list[SkillsAsked]](list)

    async def propose(self, briefing: DescriptionBriefing) -> Sequence[str]:
        return self.proposals[(briefing.round - 1) * briefing.wanted :]

    async def measure(self, descriptions: Sequence[str], queries: Sequence[Query], runs: int) -> list[RunsByQuery]:
        return [{query.number: self._run(text, query, runs) for query in queries} for text in descriptions]

    def _run(self, description: str, query: Query, runs: int) -> list[SkillsAsked]:
        key, scenario = (description, query.number), self.scenario
        if key not in self.rates:
            rates = scenario.planted if description == PLANTED else scenario.usual
            rate = 0.9 if query.text in description else rates[not query.should_trigger]
            self.rates[key] = self.random.betavariate(3 * rate, 3 * (1 - rate)) if scenario.quirks else rate
        while len(self.runs[key]) < runs:
            self.runs[key].append((SKILL,) if self.random.random() < self.rates[key] else ())
        return self.runs[key][:runs]


async def search(scenario: Scenario, seed: int) -> tuple[DescriptionSearch, World]:
    queries = [Query(number=n, text=f"query {n}", should_trigger=n % 2 == 0) for n in range(1, scenario.queries + 1)]
    split, world, runs = divide(queries, DEFAULTS.held_out / 100, seed), World(scenario, seed), DEFAULTS.repeats
    found = DescriptionSearch(SKILL, ORIGINAL, split, lambda note: None)
    effort = SearchLimits(
        DEFAULTS.rounds, DEFAULTS.candidates, runs, held_out_runs(len(split.held_out), runs, HELD_OUT_TOTAL)
    )
    await found.optimize(world.measure, world.propose, effort)
    return found, world


def simulate(scenario: Scenario, searches: int = 200) -> dict[str, float | None]:
    async def every() -> list[tuple[DescriptionSearch, World]]:
        return [await search(scenario, seed) for seed in range(searches)]

    done = asyncio.run(every())

    def share(holds: Callable[[DescriptionSearch], object]) -> float:
        return fmean(bool(holds(found)) for found, _ in done)

    return {
        "planted wins": share(lambda found: found.winner == PLANTED) if scenario.planted else None,
        "better": share(lambda found: found.verdict and found.verdict.result == "better"),
        "mixed": share(lambda found: found.verdict and found.verdict.result == "mixed"),
        "original unseated": share(lambda found: found.winner),
        "runs": fmean(sum(map(len, world.runs.values())) for _, world in done),
    }


@click.command(help=__doc__)
@click.option("--searches", default=200, show_default=True)
def main(searches: int) -> None:
    rows = [{"truth": scenario.name, **simulate(scenario, searches)} for scenario in SCENARIOS]
    click.echo(tabulate(rows, "keys", "github", floatfmt=["", *[".1%"] * 4, ".0f"], missingval="–"))


if __name__ == "__main__":
    main()
