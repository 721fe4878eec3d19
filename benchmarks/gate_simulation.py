"""How often the gate cries wolf, how often it catches a break, and how many runs it buys.

    python benchmarks/gate_simulation.py [--trials N] [--seed N] [--only TABLE] [--runs N] [--published FILE]

No agent runs. The product's own schedule says which runs to make, their grades are drawn at random, and its own pin and
gate judge them. An alarm is a gate that fails, or that says that it cannot tell. Runs are those of cases, as a share of
three runs of each in both versions.

In a noisy suite, a run's chance of passing an assertion is drawn from a beta distribution around its case's rate, so
the assertions of one run are correlated, as real ones are. Queries are runs of their own, so their trials are made
apart and joined to those of the cases.

`--published` takes a table of published results, with tabs between its columns and a row for each case. It needs the
columns `repo`, `with_passed` and `with_total`. A run repeats its case's row, with each assertion flipped by chance.
"""

import argparse
import csv
import math
import random
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from statistics import fmean

from tabulate import tabulate

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.simulated import Draw, manifest_of, simulate
from skill_evals.analysis.gate.pin import make_pin
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.gate.reference import Reference
from skill_evals.analysis.gate.rule import Evidence, gate
from skill_evals.analysis.sampling.wants import Place
from skill_evals.records import OLD_SKILL, WITH_SKILL, WITHOUT_SKILL, Design, Manifest, Results

RUNS = 3
CONCENTRATION = 3
SIZES = (3, 4, 8, 20)
LOW, HIGH = (0.2, 0.6), (0.6, 0.95)
"""Ranges from which the cases' true pass rates are drawn."""
QUERIES = (0.5, 0.95)
"""The range from which each query's chance of going right is drawn."""
LAZY = {"sampling": "lazy", "query_plan": "screened"}
PINNED: dict[Design, dict[str, str]] = {
    "fixed": {},
    "lazy": LAZY,
    "rounds": {"sampling": "rounds", "baseline_arm": WITHOUT_SKILL},
}
"""The plans of the iterations that are pinned. They give a case three runs, one, and as many as the lift takes."""

Range = tuple[float, float]
Change = Callable[[list[float]], tuple[list[float], list[float]]]
"""From the drawn rates to the true old and new ones."""
Row = tuple[bool, ...]
"""Whether each assertion of a case usually passes."""
Edit = Callable[[random.Random, list[Row]], list[Row]]


@dataclass(frozen=True)
class Against:
    """What the new version is held to."""

    label: str
    pinned: Design | None = None
    """How the iteration that was pinned chose its runs, or None for an old version."""
    can_run: bool = True


OLD_VERSION = Against("Old version")
RUNNABLE_PIN = Against("Pin", "fixed")
STORED_PIN = Against("Pin, scores only", "fixed", can_run=False)
AGAINST = (
    OLD_VERSION,
    RUNNABLE_PIN,
    STORED_PIN,
    Against("Pin of one run", "lazy"),
    Against("Pin of one run, scores only", "lazy", can_run=False),
    Against("Pin of a lift", "rounds"),
    Against("Pin of a lift, scores only", "rounds", can_run=False),
)


@dataclass(frozen=True)
class Trial:
    """How one gate ended, and what it cost."""

    failed: bool
    cannot_tell: bool
    suspect: bool
    runs: int
    cases: int

    @property
    def alarm(self) -> bool:
        return self.failed or self.cannot_tell


def no_change(rates: list[float]) -> tuple[list[float], list[float]]:
    return rates, rates


def last_case_breaks(rates: list[float]) -> tuple[list[float], list[float]]:
    # Suspects that tie are taken in the suite's order, so the last place is the hardest.
    return [*rates[:-1], 0.9], [*rates[:-1], 0.1]


def every_case_falls(rates: list[float]) -> tuple[list[float], list[float]]:
    return rates, [rate - 0.2 for rate in rates]


def half_are_lost(rates: list[float]) -> tuple[list[float], list[float]]:
    """Of the queries that should trigger, which are the first half."""
    lost = math.ceil(len(rates) / 4)
    return [*[0.95] * lost, *rates[lost:]], [*[0.05] * lost, *rates[lost:]]


def harmless(rng: random.Random, rows: list[Row]) -> list[Row]:
    return rows


def loses_a_case(rng: random.Random, rows: list[Row]) -> list[Row]:
    lost = rng.choice([index for index, row in enumerate(rows) if any(row)])
    return [(False,) * len(row) if index == lost else row for index, row in enumerate(rows)]


def loses_an_assertion(rng: random.Random, rows: list[Row]) -> list[Row]:
    lost = rng.choice([index for index, row in enumerate(rows) if any(row)])
    return [(False, *row[1:]) if index == lost else row for index, row in enumerate(rows)]


def noisy(rng: random.Random, rates: Sequence[float], assertions: int) -> Draw:
    def draw(place: Place) -> tuple[bool, ...]:
        rate = rates[int(place.item)]
        chance = rng.betavariate(CONCENTRATION * rate, CONCENTRATION * (1 - rate))
        return tuple(rng.random() < chance for _ in range(assertions))

    return draw


def flipping(rng: random.Random, rows: Sequence[Row], flips: float) -> Draw:
    return lambda place: tuple(usual != (rng.random() < flips) for usual in rows[int(place.item)])


def with_a_lift(skill: Draw) -> Draw:
    """Runs of this skill, and of an agent that fails every third assertion without it."""

    def draw(place: Place) -> tuple[bool, ...]:
        marks = skill(place)
        if place.arm == WITH_SKILL:
            return marks
        return tuple(mark and index % 3 != 2 for index, mark in enumerate(marks))

    return draw


def loading(rng: random.Random, rates: Sequence[float]) -> Draw:
    """Queries that go right at these rates, beside cases that always pass."""

    def draw(place: Place) -> tuple[bool, ...]:
        if isinstance(place.item, str):
            return (True,)
        is_right = rng.random() < rates[place.item]
        return (is_right == (place.item < len(rates) / 2),)

    return draw


@cache
def read_suites(path: Path) -> list[list[Row]]:
    suites = defaultdict(list)
    with path.open(encoding="utf-8", newline="") as table:
        for row in csv.DictReader(table, delimiter="\t"):
            passed = int(row["with_passed"])
            suites[row["repo"]].append(tuple(place < passed for place in range(int(row["with_total"]))))
    return list(suites.values())


@dataclass(frozen=True)
class Simulation:
    """Seeded trials of the gate. `runs` is a number for the fixed design, and None for `--runs auto`."""

    trials: int
    seed: int = 0
    runs: int | None = None

    def planned(self, suite: Manifest, against: Against, old: Draw) -> Manifest:
        """The plan of `run --strict`, after an edit of the description. A pin is made anew from the old version."""
        plan: dict[str, object] = {"strict": True, "confirmation": "sequential", "frontmatter_changed": True}
        plan |= {"runs": self.runs} if self.runs else LAZY
        if against.can_run:
            plan["old_version"] = suite.version
        if against.pinned:
            plan["pin"] = make_pin(simulate(suite.model_copy(update=PINNED[against.pinned]), with_a_lift(old)))
        else:
            plan["baseline_arm"] = OLD_SKILL
        return suite.model_copy(update=plan)

    def gated(self, suite: Manifest, against: Against, old: Draw, new: Draw) -> Trial:
        def draw(place: Place) -> tuple[bool, ...]:
            return new(place) if place.arm == WITH_SKILL else old(place)

        return _judged(simulate(self.planned(suite, against, old), draw))

    def on_noisy_cases(
        self, against: Against, cases: int, assertions: int, rates: Range, change: Change
    ) -> list[Trial]:
        suite = manifest_of((assertions,) * cases)
        trials = []
        for rng in self.seeded(against, cases, assertions, rates, change.__name__):
            old, new = change([rng.uniform(*rates) for _ in range(cases)])
            trials.append(self.gated(suite, against, noisy(rng, old, assertions), noisy(rng, new, assertions)))
        return trials

    def with_nothing_changed(self, against: Against, cases: int, assertions: int) -> list[Trial]:
        """On noisy cases, with as many queries of each kind as there are cases."""
        by_cases = self.on_noisy_cases(against, cases, assertions, LOW, no_change)
        by_queries = on_queries(self, replace(against, label="", can_run=True), cases, no_change)
        return [replace(one, failed=one.failed or other.alarm) for one, other in zip(by_cases, by_queries, strict=True)]

    def on_published_suites(
        self, against: Against, suites: Sequence[list[Row]], flips: float, edit: Edit
    ) -> list[Trial]:
        """The suites take turns."""
        trials = []
        for number, rng in enumerate(self.seeded(against, flips, edit.__name__)):
            rows = suites[number % len(suites)]
            suite = manifest_of(tuple(map(len, rows)))
            trials.append(self.gated(suite, against, flipping(rng, rows, flips), flipping(rng, edit(rng, rows), flips)))
        return trials

    def seeded(self, *scenario: object) -> Iterator[random.Random]:
        """Seeded by scenario, so that a figure does not depend on which others were computed."""
        return (random.Random(repr((self.seed, scenario, trial))) for trial in range(self.trials))


@cache
def on_queries(simulation: Simulation, against: Against, of_each_kind: int, change: Change) -> list[Trial]:
    suite = manifest_of((1,), 2 * of_each_kind)
    trials = []
    for rng in simulation.seeded(against.pinned, of_each_kind, change.__name__):
        old, new = change([rng.uniform(*QUERIES) for _ in suite.queries])
        trials.append(simulation.gated(suite, against, loading(rng, old), loading(rng, new)))
    return trials


def _judged(results: Results) -> Trial:
    """The parts of `analyse` that decide the gate. The rest only fills the report, at twice the time."""
    reference = Reference.of(results.manifest)
    policy = Policy.of(results.manifest)
    evidence = Evidence.of(results, reference, policy)
    gated = gate(evidence, reference, policy)
    has_doubts = evidence.regression is not None and bool(evidence.regression.doubted)
    return Trial(
        failed=gated.failed,
        cannot_tell=not gated.failed and not gated.complete,
        suspect=has_doubts and not gated.failed and gated.complete,
        runs=sum(run.record.case is not None for run in results.runs),
        cases=len(results.manifest.cases),
    )


def share(trials: Sequence[Trial], outcome: str) -> float:
    return fmean(getattr(trial, outcome) for trial in trials)


def cost(trials: Sequence[Trial]) -> float:
    """All their runs, as a share of three runs of each case in both versions."""
    return sum(trial.runs for trial in trials) / sum(2 * RUNS * trial.cases for trial in trials)


def _cell(trials: Sequence[Trial]) -> str:
    return f"{share(trials, 'alarm'):.1%}, {share(trials, 'suspect'):.1%} ({cost(trials):.2f})"


def _show(title: str, headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"{title}\n\n{tabulate(rows, headers, 'github', disable_numparse=True)}\n", flush=True)


def published(simulation: Simulation, suites: Sequence[list[Row]]) -> None:
    edits = {"Harmless edit": harmless, "One case is lost": loses_a_case, "One assertion is lost": loses_an_assertion}
    rows = []
    for against in AGAINST:
        for flips in (0.03, 0.1):
            cells = [_cell(simulation.on_published_suites(against, suites, flips, edit)) for edit in edits.values()]
            rows.append([against.label, f"{flips:.0%}", *cells])
    _show("Published suites: alarms, suspect (runs)", ["Against", "Flips", *edits], rows)


def false_alarms(simulation: Simulation) -> None:
    rows = []
    for against in AGAINST:
        for assertions in (5, 1):
            cells = [_cell(simulation.with_nothing_changed(against, cases, assertions)) for cases in SIZES]
            rows.append([against.label, assertions, *cells])
    _show("Nothing changed: alarms, suspect (runs)", ["Against", "Assertions", *(f"{n} cases" for n in SIZES)], rows)


def catches(simulation: Simulation) -> None:
    truths = {
        "Nothing changed": no_change,
        "One case falls from 0.9 to 0.1": last_case_breaks,
        "Every case falls 20 points": every_case_falls,
    }
    rows = []
    for against in AGAINST:
        for assertions in (5, 1):
            cells = [_cell(simulation.on_noisy_cases(against, 8, assertions, HIGH, each)) for each in truths.values()]
            rows.append([against.label, assertions, *cells])
    _show("8 noisy cases: alarms, suspect (runs)", ["Against", "Assertions", *truths], rows)


def queries(simulation: Simulation) -> None:
    rows = []
    for truth, change in (("Nothing changed", no_change), ("Half that should trigger are lost", half_are_lost)):
        for against in (OLD_VERSION, RUNNABLE_PIN):
            cells = [f"{share(on_queries(simulation, against, size, change), 'alarm'):.1%}" for size in SIZES]
            rows.append([against.label, truth, *cells])
    _show("Alarms from queries alone, by the number of each kind", ["Against", "Truth", *map(str, SIZES)], rows)


def main() -> None:
    tables = {table.__name__: table for table in (false_alarms, catches, queries)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=["published", *tables])
    parser.add_argument("--runs", type=int, help="simulate --runs N, and not --runs auto")
    parser.add_argument("--published", type=Path, metavar="FILE")
    options = parser.parse_args()
    if options.only == "published" and not options.published:
        parser.error("--only published needs --published")

    simulation = Simulation(options.trials, options.seed, options.runs)
    if options.published and options.only in (None, "published"):
        published(simulation, read_suites(options.published))
    for name, table in tables.items():
        if options.only in (None, name):
            table(simulation)


if __name__ == "__main__":
    main()
