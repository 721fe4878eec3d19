"""How often a threshold and the absolute check are wrong under `--runs auto`, and at what cost, beside `--runs 3`.

The product's own schedule buys the runs, and its own gate judges them. Only the grades are drawn. Both designs read the
same draws, so that a difference between them is not the luck of the seed.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from statistics import fmean

import click
from tabulate import tabulate

from benchmarks.simulated import manifest_of, simulate
from skill_evals.analysis import scores
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.gate.reference import Reference
from skill_evals.analysis.gate.rule import Evidence, gate
from skill_evals.analysis.sampling.wants import Place
from skill_evals.records import Design
from skill_evals.settings import Thresholds

ASSERTIONS = 5


@dataclass(frozen=True)
class Scenario:
    """A suite whose assertions each pass at a known rate."""

    cases: int
    rate: float
    minimum: float | None = None
    """`min_pass_rate`. Without one, the absolute check applies."""
    bad_rate: float | None = None
    """Of one assertion of the first case."""
    together: bool = False
    """A run passes all of its assertions or none, which is the most noise that a pass rate can have."""

    @property
    def should_fail(self) -> bool:
        return self.bad_rate is not None if self.minimum is None else self.rate < self.minimum

    @property
    def label(self) -> str:
        suite = f"{self.cases} cases at {self.rate:.0%}"
        if self.together:
            suite += ", all or nothing"
        if self.bad_rate is not None:
            suite += f", one assertion at {self.bad_rate:.0%}"
        return suite

    def draw(self, seed: int, place: Place) -> tuple[bool, ...]:
        chances = _chances(seed, place)
        if self.together:
            return (chances[0] < self.rate,) * ASSERTIONS
        rates = [self.rate] * ASSERTIONS
        if self.bad_rate is not None and place.item == "0":
            rates[0] = self.bad_rate
        return tuple(chance < rate for chance, rate in zip(chances, rates, strict=True))


@cache
def _chances(seed: int, place: Place) -> list[float]:
    generator = random.Random(f"{seed} {place}")
    return [generator.random() for _ in range(ASSERTIONS)]


SCENARIOS = (
    Scenario(8, 0.97),
    Scenario(8, 0.9),
    Scenario(3, 0.9),
    Scenario(3, 0.99, bad_rate=0.1),
    Scenario(3, 0.99, bad_rate=0.3),
    Scenario(8, 0.97, minimum=0.8),
    Scenario(8, 0.85, minimum=0.8),
    Scenario(8, 0.75, minimum=0.8),
    Scenario(8, 0.5, minimum=0.8),
    Scenario(8, 0.97, minimum=0.9),
    Scenario(2, 0.97, minimum=0.8),
    Scenario(2, 0.88, minimum=0.8),
    Scenario(2, 0.7, minimum=0.8),
    Scenario(8, 0.9, minimum=0.8, together=True),
    Scenario(8, 0.65, minimum=0.8, together=True),
    Scenario(2, 0.6, minimum=0.8, together=True),
)


@dataclass(frozen=True)
class Figures:
    """Means over the trials of one design."""

    wrong: float
    runs: float
    pass_rate: float


def measure(scenario: Scenario, design: Design, seeds: Sequence[int]) -> Figures:
    options = {"sampling": design, "strict": True, "thresholds": Thresholds(min_pass_rate=scenario.minimum)}
    manifest = manifest_of((ASSERTIONS,) * scenario.cases).model_copy(update=options)
    policy = Policy.of(manifest)
    wrong = []
    runs = []
    pass_rates = []
    for seed in seeds:
        results = simulate(manifest, partial(scenario.draw, seed))
        evidence = Evidence.of(results, Reference(), policy)
        found = gate(evidence, Reference(), policy)
        wrong.append(found.failed != scenario.should_fail or not found.complete)
        runs.append(len(results.runs))
        pass_rates.append(scores.pass_rate(evidence.cases) or 0)
    return Figures(fmean(wrong), fmean(runs), fmean(pass_rates))


@click.command(help=__doc__)
@click.option("--trials", default=1000, help="Seeded iterations for each row and design.")
def main(trials: int) -> None:
    rows = []
    for scenario in SCENARIOS:
        fixed = measure(scenario, "fixed", range(trials))
        auto = measure(scenario, "lazy", range(trials))
        check = "Absolute" if scenario.minimum is None else f"Minimum {scenario.minimum:.0%}"
        shift = f"{100 * (auto.pass_rate - fixed.pass_rate):+.1f}"
        share = f"{auto.runs / fixed.runs:.2f}"
        rows.append([check, scenario.label, f"{fixed.wrong:.1%}", f"{auto.wrong:.1%}", share, shift])
    headers = ["Check", "Suite", "Wrong with `--runs 3`", "Wrong with `auto`", "Runs", "Shift in points"]
    click.echo(tabulate(rows, headers, tablefmt="github", disable_numparse=True))


if __name__ == "__main__":
    main()
