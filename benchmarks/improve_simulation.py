"""How often `improve` claims a gain, over seeded searches whose truth is known.

The product's own split, search and proof run with their defaults. Only the agent and the proposer are simulated. Each
case's true pass rate is drawn from 0.2 to 0.6. A run's chance of passing an assertion is drawn from a beta distribution
around that rate, so the assertions of one run are correlated, as real ones are.
"""

import asyncio
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean

import click
from tabulate import tabulate

from skill_evals.checks import Sentence
from skill_evals.execution.run_spec import Arm, RunRequest
from skill_evals.records import Grade, Grading, Provenance, RunRecord, StoredRun
from skill_evals.settings import Settings
from skill_evals.studies.improve.analysis import smallest_gain
from skill_evals.studies.improve.plan import divide
from skill_evals.studies.improve.search import HELD_OUT_TOTAL, BodySearch, EditBriefing
from skill_evals.studies.searching.rounds import SearchLimits, held_out_runs
from skill_evals.studies.suggest.records import Edit, Proposal
from skill_evals.suites.bundles import skill_text
from skill_evals.suites.model import Case
from skill_evals_runner.job import Bundle, File

DEFAULTS = Settings()
EDITS = range(DEFAULTS.rounds * DEFAULTS.candidates)
ASSERTIONS, CONCENTRATION = 5, 3
AGENT = Provenance(agent="simulated")
BODY = "".join(f"Old line {number}.\n" for number in EDITS)
TEXT = f"---\nname: skill\ndescription: Simulated.\n---\n{BODY}".encode()
SKILL = Bundle(name="skill", description="Simulated.", body=BODY, files=(File(path="SKILL.md", content=TEXT),))


@dataclass(frozen=True)
class Scenario:
    name: str
    gains: tuple[float, ...] = ()
    """What some of the edits, at random places in the search, add to every case."""
    shorter: bool = False
    """Every edit shortens the skill, so it wins a tie and needs no margin."""
    quirks: float = 0
    """Every edit adds this to half of the cases, and takes it from the others."""
    breaks: bool = False
    """The edit that gains takes one held-out case from 0.9 to 0.1."""
    cases: int = 20


NO_GAIN = Scenario("No edit does anything")
SHORTER = Scenario("No edit does anything, and each is shorter", shorter=True)
REAL_GAIN = Scenario("One edit adds 30 points", (0.3,))
BREAK = Scenario("One adds 30 points, and breaks a held-out case", (0.3,), breaks=True)
SCENARIOS = (
    NO_GAIN,
    SHORTER,
    Scenario("Each adds 15 points to half of the cases, and takes 15 from the rest", quirks=0.15),
    REAL_GAIN,
    Scenario("Three add 10 points each", (0.1, 0.1, 0.1)),
    Scenario("One adds 15 points", (0.15,)),
    Scenario("One adds 30 points, on 8 cases", (0.3,), cases=8),
    Scenario("One adds 30 points, on 4 cases", (0.3,), cases=4),
    BREAK,
)


class World:
    def __init__(self, scenario: Scenario, cases: Sequence[Case], seed: int) -> None:
        self.scenario, self.random = scenario, random.Random(seed)
        keys = [case.key for case in cases]
        self.rates = {key: self.random.uniform(0.2, 0.6) for key in keys}
        self.effects = {}
        for number in EDITS:
            favoured = self.random.sample(keys, len(keys) // 2)
            self.effects[number] = {key: scenario.quirks * (1 if key in favoured else -1) for key in keys}
        self.planted = self.random.sample(EDITS, len(scenario.gains))
        for number, gain in zip(self.planted, scenario.gains, strict=True):
            self.effects[number] = dict.fromkeys(keys, gain)
        if scenario.breaks:
            victim = [case.key for case in cases if case.split == "held-out"][-1]
            self.rates[victim], self.effects[self.planted[0]][victim] = 0.9, -0.8
        self.runs: dict[str, StoredRun] = {}

    async def propose(self, briefing: EditBriefing) -> Sequence[Proposal]:
        return [self._proposal(number) for number in EDITS[(briefing.round - 1) * briefing.wanted :]]

    def _proposal(self, number: int) -> Proposal:
        new = f"New {number}." if self.scenario.shorter else f"New and longer line {number}."
        edit = Edit(
            title=new, file="SKILL.md", quote=f"Old line {number}.", replacement=new, diagnosis="", rationale=""
        )
        return Proposal(edit=edit, objection=None)

    def edits_in(self, skill: Bundle) -> list[int]:
        text = skill_text(skill)
        return [number for number in EDITS if f"Old line {number}." not in text]

    async def source(self, requests: Sequence[RunRequest]) -> list[StoredRun]:
        return [self._run(each, arm, number) for each in requests for arm in each.arms for number in each.numbers]

    def _run(self, request: RunRequest, arm: Arm, number: int) -> StoredRun:
        key = request.item.key
        if (name := f"{key}/{arm.name}/{number}") not in self.runs:
            rate = self.rates[key] + sum(self.effects[edit][key] for edit in self.edits_in(arm.skill))
            rate = min(0.99, max(0.01, rate))
            chance = self.random.betavariate(CONCENTRATION * rate, CONCENTRATION * (1 - rate))
            marks = tuple(self.random.random() < chance for _ in range(ASSERTIONS))
            self.runs[name] = StoredRun(name, _record(key, arm.name, number, request.purpose), _grading(marks))
        return self.runs[name]


@cache
def _record(case: str, arm: str, number: int, purpose: str) -> RunRecord:
    return RunRecord(case=case, arm=arm, number=number, purpose=purpose, status="completed", provenance=AGENT)


@cache
def _grading(marks: tuple[bool, ...]) -> Grading:
    return Grading.of([Grade(text=f"a{index}", passed=mark, evidence="") for index, mark in enumerate(marks)], [])


def _design(size: int) -> tuple[list[Case], SearchLimits]:
    assertions = tuple(Sentence(text=f"a{index}") for index in range(ASSERTIONS))
    keys = map(str, range(size))
    cases = divide(
        [Case(id=key, key=key, name=key, prompt=f"task {key}", assertions=assertions) for key in keys], DEFAULTS
    )
    final = held_out_runs(sum(case.split == "held-out" for case in cases), DEFAULTS.repeats, HELD_OUT_TOTAL)
    return cases, SearchLimits(DEFAULTS.rounds, DEFAULTS.candidates, DEFAULTS.repeats, final)


async def search(
    scenario: Scenario, cases: Sequence[Case], limits: SearchLimits, seed: int
) -> tuple[BodySearch, World]:
    found = BodySearch(cases, limits, SKILL, lambda note: None)
    world = World(scenario, cases, seed)
    found.source, found.propose = world.source, world.propose
    await found.choose(found.limits)
    await found.prove(world.source)
    return found, world


def simulate(scenario: Scenario, searches: int) -> dict[str, float | None]:
    async def every() -> list[tuple[BodySearch, World]]:
        cases, limits = _design(scenario.cases)
        return [await search(scenario, cases, limits, seed) for seed in range(searches)]

    done = asyncio.run(every())

    def mean(value: Callable[[BodySearch, World], float]) -> float:
        return fmean(value(*pair) for pair in done)

    first = done[0][0]
    return {
        "proven": mean(lambda found, _: found.proven),
        "an edit leads": mean(lambda found, _: bool(found.winner)),
        "runs": mean(lambda _, world: len(world.runs)),
        "smallest gain, by --dry-run": smallest_gain(first.held_out, first.limits.held_out_runs),
    }


@click.command(help=__doc__)
@click.option("--searches", default=400, show_default=True)
def main(searches: int) -> None:
    found = {scenario: simulate(scenario, searches) for scenario in SCENARIOS}
    rows = [{"truth": scenario.name, **row} for scenario, row in found.items()]
    click.echo(tabulate(rows, "keys", "github", floatfmt=["", ".1%", ".1%", ".0f", ".0%"]))
    false = max(row["proven"] for scenario, row in found.items() if not scenario.gains)
    raise SystemExit(false > 0.05 or found[REAL_GAIN]["proven"] < 0.7)


if __name__ == "__main__":
    main()
