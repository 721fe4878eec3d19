"""How many of a skill's guarded rules `audit --mutate` finds, how many it names wrongly, and how many runs it buys.

    python benchmarks/mutation_simulation.py [--trials N] [--seed N]

No agent runs. The product's own search says which runs to make, and their grades are drawn at random. An assertion
passes unless a rule that it needs is missing, and each grade is then flipped by chance. Runs are a share of removing
each rule in turn, at three runs a case. It exits 1 if a row that has targets misses one.
"""

import argparse
import random
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tabulate import tabulate

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.simulated import stored_run
from skill_evals.analysis.sampling.wants import Place
from skill_evals.records import RuleLink, StoredRun
from skill_evals.studies.audit.search import RuleSearch, search

LEAST_FOUND = 0.9
MOST_WRONG = 0.02
MOST_RUNS = 0.25
Needs = dict[str, list[set[int]]]
"""For each case, the rules that each of its assertions needs."""


@dataclass(frozen=True)
class Scenario:
    """A kind of skill and suite."""

    label: str
    spread: Literal["one to a case", "at random", "whole case"] = "one to a case"
    """Which assertions need the guarded rules."""
    assertions: int = 4
    flips: float = 0.03
    rules: int = 40
    guarded: int = 6
    cases: int = 6
    links: Literal["none", "right", "wrong"] = "none"
    has_targets: bool = False

    def needs(self, rng: random.Random) -> Needs:
        needs: Needs = {str(case): [set() for _ in range(self.assertions)] for case in range(self.cases)}
        for place, rule in enumerate(rng.sample(range(self.rules), self.guarded)):
            case = rng.randrange(self.cases) if self.spread == "at random" else place % self.cases
            assertions = needs[str(case)]
            for needed in assertions if self.spread == "whole case" else [rng.choice(assertions)]:
                needed.add(rule)
        return needs

    def map_of(self, needs: Needs, rng: random.Random) -> list[RuleLink]:
        links = []
        for case, assertions in needs.items() if self.links != "none" else ():
            for place, needed in enumerate(assertions):
                rules = needed if self.links == "right" else [rng.randrange(self.rules)]
                links += [RuleLink(rule=rule, case=case, assertion=f"a{place}") for rule in rules]
        return links


@dataclass(frozen=True)
class Figures:
    """What the trials of one scenario came to."""

    found: float
    """Of the guarded rules."""
    wrong: float
    """Of the other rules, those that were called guarded."""
    runs: float
    share_of_runs: float

    @property
    def meet_the_targets(self) -> bool:
        return self.found >= LEAST_FOUND and self.wrong <= MOST_WRONG and self.share_of_runs <= MOST_RUNS


SCENARIOS = (
    Scenario("One rule to a case, 1 assertion", assertions=1, has_targets=True),
    Scenario("One rule to a case, 4 assertions", has_targets=True),
    Scenario("Each rule fails all 4 assertions of its case", "whole case", has_targets=True),
    Scenario("Rules fall on cases at random, 1 assertion", "at random", assertions=1, has_targets=True),
    Scenario("Rules fall on cases at random, 4 assertions", "at random", has_targets=True),
    Scenario("With a right map", links="right"),
    Scenario("With a wrong map", links="wrong"),
    Scenario("10% of grades flip", flips=0.1),
    Scenario("20% of grades flip", flips=0.2),
    Scenario("200 rules", rules=200),
    Scenario("20 of the 40 rules are guarded", guarded=20),
)


def searched(
    rules: int, needs: Needs, flips: float, rng: random.Random, links: Sequence[RuleLink] = ()
) -> tuple[RuleSearch, list[StoredRun]]:
    """Make the runs that the search wants, as the run loop does, until it wants no more."""
    made: dict[Place, StoredRun] = {}
    while (found := search(rules, list(needs), links, made.values())).wants:
        for want in found.wants:
            for place in (place for place in want.places if place not in made):
                removed = found.removals[place.arm]
                marks = tuple(removed.isdisjoint(needed) != (rng.random() < flips) for needed in needs[str(place.item)])
                made[place] = stored_run(place, want.purpose, marks)
    return found, list(made.values())


def simulate(scenario: Scenario, trials: int, seed: int = 0) -> Figures:
    right = wrong = runs = 0
    for trial in range(trials):
        rng = random.Random(repr((seed, scenario.label, trial)))
        needs = scenario.needs(rng)
        guarded = {rule for assertions in needs.values() for needed in assertions for rule in needed}
        found, made = searched(scenario.rules, needs, scenario.flips, rng, scenario.map_of(needs, rng))
        right += len(found.guards.keys() & guarded)
        wrong += len(found.guards.keys() - guarded)
        runs += len(made)
    others = scenario.rules - scenario.guarded
    in_turn = scenario.rules * scenario.cases * 3
    return Figures(
        right / (trials * scenario.guarded), wrong / (trials * others), runs / trials, runs / trials / in_turn
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rows = []
    misses = []
    for scenario in SCENARIOS:
        figures = simulate(scenario, options.trials, options.seed)
        runs = f"{figures.runs:.0f} ({figures.share_of_runs:.2f})"
        rows.append([scenario.label, f"{figures.found:.1%}", f"{figures.wrong:.2%}", runs])
        if scenario.has_targets and not figures.meet_the_targets:
            misses.append(scenario.label)
    print(tabulate(rows, ["Suite", "Found", "Named wrongly", "Runs"], "github", disable_numparse=True))
    if misses:
        sys.exit(f"Missed a target: {'; '.join(misses)}")


if __name__ == "__main__":
    main()
