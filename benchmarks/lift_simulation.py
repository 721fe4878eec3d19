"""How often the lift gets a verdict, how often a false one, what it costs, and how often its interval holds the truth.

    python benchmarks/lift_simulation.py [--trials N] [--seed N] [--only TABLE] [--published FILE]

No agent runs. Grades are drawn at random, and go through the product's own schedule and verdict.

In a noisy suite, a run's chance of passing an assertion is drawn from a beta distribution around its case's rate, so
the assertions of one run are correlated, as real ones are. In a published suite, each run repeats the published grades
with every assertion flipped at a given chance. `--published` is a tab-separated file with a row for each case, and the
columns repo, with_passed, with_total, without_passed and without_total.
"""

import argparse
import csv
import math
import random
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from statistics import NormalDist, fmean

import numpy as np
from tabulate import tabulate

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.simulated import Draw, manifest_of, simulate
from skill_evals.analysis import sequential, stats
from skill_evals.analysis.pairing import Pairing
from skill_evals.analysis.sampling.rounds import rounds_to_settle
from skill_evals.analysis.sampling.wants import Place
from skill_evals.analysis.scores import by_case
from skill_evals.analysis.verdict import Verdict, verdict
from skill_evals.records import WITH_SKILL, WITHOUT_SKILL, Manifest, Results

CONCENTRATION = 3
SIZES = (3, 4, 8, 20)
ASSERTIONS = (5, 1)
BASELINE_RATES = (0.2, 0.6)
FLIPS = (0.03, 0.1)
DESIGNS = {"rounds": "auto", "fixed": "3"}
"""Each design, and its value of `--runs`."""


@dataclass(frozen=True)
class Truth:
    """A suite, and how its runs turn out."""

    assertions: tuple[int, ...]
    draw: Draw


Suite = Callable[[random.Random], Truth]


def noisy(cases: int, assertions: int, lift: float, rng: random.Random) -> Truth:
    """A suite in which the skill adds `lift` to the rate of every case."""
    rates = [rng.uniform(*BASELINE_RATES) for _ in range(cases)]

    def draw(place: Place) -> tuple[bool, ...]:
        rate = rates[int(place.item)]
        if place.arm == WITH_SKILL:
            rate += lift
        chance = rng.betavariate(CONCENTRATION * rate, CONCENTRATION * (1 - rate))
        return tuple(rng.random() < chance for _ in range(assertions))

    return Truth((assertions,) * cases, draw)


@dataclass(frozen=True)
class PublishedCase:
    """How many of its assertions a case passed in each arm."""

    assertions: int
    with_skill: int
    without_skill: int


def quiet(cases: Sequence[PublishedCase], flips: float, rng: random.Random, *, helps: bool = True) -> Truth:
    """A suite that repeats these grades. Unless the skill `helps`, both arms repeat those without it."""

    def draw(place: Place) -> tuple[bool, ...]:
        case = cases[int(place.item)]
        passed = case.with_skill if helps and place.arm == WITH_SKILL else case.without_skill
        return tuple((index < passed) != (rng.random() < flips) for index in range(case.assertions))

    return Truth(tuple(case.assertions for case in cases), draw)


def read_published(path: Path) -> list[list[PublishedCase]]:
    suites = defaultdict(list)
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            assertions = int(row["with_total"])
            without_skill = round(assertions * int(row["without_passed"]) / int(row["without_total"]))
            suites[row["repo"]].append(PublishedCase(assertions, int(row["with_passed"]), without_skill))
    return list(suites.values())


@cache
def lift_manifest(assertions: tuple[int, ...], design: str = "rounds", max_runs: int = 6) -> Manifest:
    plan = {"baseline_arm": WITHOUT_SKILL, "sampling": design, "max_runs": max_runs}
    return manifest_of(assertions).model_copy(update=plan)


def measure(truth: Truth, design: str = "rounds") -> Results:
    return simulate(lift_manifest(truth.assertions, design), truth.draw)


def follow_advice(truth: Truth, results: Results) -> Results | None:
    """Raise `--max-runs` as advised, and reuse the runs. None if no more runs are advised."""
    extension = rounds_to_settle(by_case(results))
    if extension is None:
        return None
    return simulate(lift_manifest(truth.assertions, max_runs=extension.max_runs), truth.draw, results.runs)


def has_verdict(results: Results) -> bool:
    return verdict(by_case(results)).result != "inconclusive"


@dataclass(frozen=True)
class Outcomes:
    """The verdicts of many trials, and the runs that they took in all."""

    verdicts: Sequence[Verdict]
    runs: int
    runs_if_fixed: int

    @property
    def decided(self) -> float:
        return fmean(found.result != "inconclusive" for found in self.verdicts)

    @property
    def cell(self) -> str:
        return f"{self.decided:.1%} ({self.runs / self.runs_if_fixed:.2f})"

    def covered(self, lift: float) -> list[bool]:
        """For each trial that gave an interval, whether it held the true lift."""
        return [found.interval[0] <= lift <= found.interval[1] for found in self.verdicts if found.interval]


@dataclass(frozen=True)
class Simulation:
    trials: int
    seed: int = 0
    published: Path | None = None

    def truths(self, suite: Suite, *scenario: object) -> Iterator[Truth]:
        """Seeded by scenario, so that a figure does not depend on which others were computed."""
        for trial in range(self.trials):
            yield suite(random.Random(repr((self.seed, scenario, trial))))

    def outcomes(self, suites: Sequence[Suite], design: str, *scenario: object) -> Outcomes:
        verdicts = []
        runs = 0
        runs_if_fixed = 0
        for index, suite in enumerate(suites):
            for truth in self.truths(suite, index, *scenario):
                results = measure(truth, design)
                verdicts.append(verdict(by_case(results)))
                runs += len(results.runs)
                runs_if_fixed += 2 * 3 * len(truth.assertions)
        return Outcomes(verdicts, runs, runs_if_fixed)


@cache
def on_noisy(simulation: Simulation, cases: int, assertions: int, lift: float, design: str = "rounds") -> Outcomes:
    return simulation.outcomes([partial(noisy, cases, assertions, lift)], design, cases, assertions, lift)


def chance_of_reaching(times_the_level: float) -> float:
    """With no true difference, the chance that some round's p-value is at most this multiple of its level.

    The sum of normal differences is a random walk. Its density is carried from round to round on a grid, less the part
    that has crossed the line (the recursion of Armitage, McPherson and Rowe). One side is counted twice, so that the
    figure also holds for a one-sided test at half the level.
    """
    step = 0.02
    sums = np.arange(-2000, 2001) * step
    one_round = np.exp(-((np.arange(-400, 401) * step) ** 2) / 2)
    one_round /= one_round.sum()
    density = (sums == 0).astype(float)
    for number in range(1, sequential.LAST_ROUND + 1):
        line = NormalDist().inv_cdf(1 - times_the_level * sequential.level(number) / 2) * math.sqrt(number)
        share_below = np.clip((line - sums) / step + 0.5, 0, 1)
        density = np.convolve(density, one_round, "same") * share_below
    return 2 * (1 - float(density.sum()))


def _show(title: str, headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"{title}\n\n{tabulate(rows, headers, 'github', disable_numparse=True)}\n", flush=True)


def levels(_: Simulation) -> None:
    rows = []
    for multiple in (0.001, 0.01, 0.1, 0.5, 1, 2, 5, 20):
        single_p = multiple * sequential.level(1)
        figures = [single_p, chance_of_reaching(multiple), sequential.adjusted(single_p, 1)]
        rows.append([f"{figure:.3g}" for figure in figures])
    _show("The levels", ["p of one round", "Chance in any round", "Reported p"], rows)


def published(simulation: Simulation) -> None:
    if simulation.published is None:
        print("The table of published suites needs --published.\n")
        return
    suites = read_published(simulation.published)
    each = Simulation(math.ceil(simulation.trials / 10), simulation.seed)
    rows = []
    for flips in FLIPS:
        for design, runs in DESIGNS.items():
            row = [f"{flips:.0%}", runs]
            for helps in (True, False):
                flipped = [partial(quiet, cases, flips, helps=helps) for cases in suites]
                row.append(each.outcomes(flipped, design, flips, helps).cell)
            rows.append(row)
    title = f"{len(suites)} published suites, {each.trials} trials each (runs, as a share of --runs 3)"
    _show(title, ["Flips", "--runs", "Verdicts", "False verdicts with no lift"], rows)


def verdicts(simulation: Simulation) -> None:
    for title, lift in (("False verdicts with no lift", 0.0), ("Verdicts on a lift of 30 points", 0.3)):
        rows = []
        for assertions in ASSERTIONS:
            for design, runs in DESIGNS.items():
                cells = [on_noisy(simulation, cases, assertions, lift, design).cell for cases in SIZES]
                rows.append([assertions, runs, *cells])
        _show(f"{title} (runs, as a share of --runs 3)", ["Assertions", "--runs", *_by_size()], rows)


def coverage(simulation: Simulation) -> None:
    rows = []
    for design, lift in (("rounds", 0.0), ("rounds", 0.15), ("rounds", 0.3), ("fixed", 0.3)):
        for assertions in ASSERTIONS:
            row = [DESIGNS[design], f"{lift:.0%}", str(assertions)]
            for cases in SIZES:
                covered = on_noisy(simulation, cases, assertions, lift, design).covered(lift)
                row.append(f"{fmean(covered):.1%} ({sum(covered) / simulation.trials:.1%})")
            rows.append(row)
    title = "Intervals that hold the true lift, of those given (and of all trials)"
    _show(title, ["--runs", "Lift", "Assertions", *_by_size()], rows)


def advice(simulation: Simulation) -> None:
    rows = []
    for lift in (0.0, 0.15, 0.3):
        settled_by_advice = []
        settled_at_last = []
        for truth in simulation.truths(partial(noisy, 4, 5, lift), "advice", lift):
            results = measure(truth)
            extended = follow_advice(truth, results)
            if extended:
                settled_by_advice.append(has_verdict(extended))
            while extended:
                results = extended
                extended = follow_advice(truth, results)
            settled_at_last.append(has_verdict(results))
        advised = len(settled_by_advice) / simulation.trials
        shares = [advised, stats.mean(settled_by_advice) or 0, fmean(settled_at_last)]
        rows.append([f"{lift:.0%}", *(f"{share:.1%}" for share in shares)])
    headers = ["Lift", "More runs advised", "Settled by them", "Verdicts, if the advice is always followed"]
    _show("Raising --max-runs on 4 cases of 5 assertions", headers, rows)


def compare(simulation: Simulation) -> None:
    row = []
    for cases in SIZES:
        false_verdicts = []
        for truth in simulation.truths(partial(noisy, cases, 5, 0.15), "compare", cases):
            pairing = Pairing.of(measure(truth), measure(truth))
            false_verdicts.append(pairing.verdict.result != "inconclusive")
        row.append(f"{fmean(false_verdicts):.1%}")
    _show("False verdicts of compare, on two iterations of one skill", _by_size(), [row])


def _by_size() -> list[str]:
    return [f"{cases} cases" for cases in SIZES]


def main() -> None:
    tables = {table.__name__: table for table in (levels, published, verdicts, coverage, advice, compare)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=tables, action="append")
    parser.add_argument("--published", type=Path)
    options = parser.parse_args()
    for name in options.only or tables:
        tables[name](Simulation(options.trials, options.seed, options.published))


if __name__ == "__main__":
    main()
