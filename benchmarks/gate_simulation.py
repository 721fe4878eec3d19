"""How often the gate cries wolf, how often it catches a break, and how often the lift's interval holds the truth.

    python benchmarks/gate_simulation.py [--trials N] [--seed N] [--only TABLE]

No agent runs. Grades are drawn at random and go through the product's own pin, confirmation, gate and verdict.
A run's chance of passing an assertion is drawn from a beta distribution around its case's rate, so the assertions of
one run are correlated, as real ones are. Queries are runs of their own, so their trials are made apart and joined to
those of the cases. An alarm is a gate that fails, or that says that it cannot tell.
"""

import argparse
import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from statistics import fmean
from typing import Any

from tabulate import tabulate

from skill_evals.analysis.gate import pin
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.gate.reference import Reference
from skill_evals.analysis.gate.rule import Evidence, confirmations, gate
from skill_evals.analysis.gate.trigger_change import in_doubt
from skill_evals.analysis.scores import by_case
from skill_evals.analysis.triggers import majority, query_rows
from skill_evals.analysis.verdict import verdict
from skill_evals.checks import Sentence
from skill_evals.execution.runner import runs_to_majority
from skill_evals.records import (
    OLD_SKILL,
    WITH_SKILL,
    WITHOUT_SKILL,
    Grade,
    Grading,
    Manifest,
    Provenance,
    Results,
    RunRecord,
    StoredRun,
    Version,
)
from skill_evals.suites.model import Case, Query

RUNS = 3
CONCENTRATION = 3
SIZES = (3, 4, 8, 20)
LOW, HIGH = (0.2, 0.6), (0.6, 0.95)
"""Ranges from which the cases' true pass rates are drawn."""
QUERIES = (0.5, 0.95)
"""The range from which each query's chance of going right is drawn."""
OLD_VERSION, RUNNABLE_PIN, STORED_PIN = AGAINST = ("old version", "pin, run fresh", "pin, scores only")
ARMS = (WITH_SKILL, OLD_SKILL)
AGENT = Provenance(agent="simulated")

Range = tuple[float, float]
Change = Callable[[list[float]], tuple[list[float], list[float]]]
"""From the drawn rates to the true old and new ones."""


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


@cache
def _grading(marks: tuple[bool, ...]) -> Grading:
    return Grading.of([Grade(text=f"a{index}", passed=mark, evidence="") for index, mark in enumerate(marks)], [])


@cache
def _record(case: int, arm: str, number: int) -> RunRecord:
    purpose = "confirmation" if number > RUNS else "requested"
    return RunRecord(case=str(case), arm=arm, number=number, purpose=purpose, status="completed", provenance=AGENT)


@cache
def _query_run(query: int, arm: str, number: int, fired: bool) -> StoredRun:
    place: dict[str, Any] = {"query": query, "arm": arm, "number": number}
    record = RunRecord(**place, status="completed", triggered=("simulated",) * fired, provenance=AGENT)
    return StoredRun(f"query-{query}/{arm}/{number}", record)


@cache
def _manifest(cases: int, queries: int = 0) -> Manifest:
    keys = [str(index) for index in range(cases)]
    return Manifest(
        skill="simulated",
        created_at=datetime(2026, 1, 1, tzinfo=UTC),
        provenance=AGENT,
        version=Version(hash="version"),
        suite_hash="suite",
        runs=RUNS,
        strict=True,
        confirmation="sequential",
        cases=[Case(id=key, key=key, name=key, prompt=key, assertions=(Sentence(text="a0"),)) for key in keys],
        case_hashes={key: key for key in keys},
        queries=[Query(number=n, text=str(n), should_trigger=n < queries / 2) for n in range(queries)],
    )


def _query_runs(rng: random.Random, queries: Iterable[Query], arm: str, rates: Sequence[float]) -> Iterator[StoredRun]:
    """As the run loop makes them: a query is repeated until its majority is settled, and not for the old version."""
    for query in queries:
        records: list[RunRecord] = []
        while len(records) < majority(RUNS) or (arm == WITH_SKILL and runs_to_majority("simulated", records, RUNS)):
            right = rng.random() < rates[query.number]
            yield (run := _query_run(query.number, arm, len(records) + 1, right == query.should_trigger))
            records.append(run.record)


def _alarm(results: Results) -> bool:
    """The parts of `analyse` that decide the gate; the rest only fills the report, at twice the time."""
    reference = Reference.of(results.manifest)
    policy = Policy.of(results.manifest)
    gated = gate(Evidence.of(results, reference, policy), reference, policy)
    return gated.failed or not gated.complete


@cache
def trigger_alarms(pinned: bool, of_each_kind: int, change: Change, trials: int, seed: int = 0) -> list[bool]:
    """For each trial, whether the queries alone raise an alarm, after an edit of the description."""
    manifest, alarms = _manifest(1, 2 * of_each_kind), []
    steady = {arm: [StoredRun("", _record(0, arm, k + 1), _grading((True,))) for k in range(RUNS)] for arm in ARMS}
    for trial in range(trials):
        rng = random.Random(repr((seed, pinned, of_each_kind, change.__name__, trial)))
        old, new = change([rng.uniform(*QUERIES) for _ in manifest.queries])
        runs = [*steady[WITH_SKILL], *_query_runs(rng, manifest.queries, WITH_SKILL, new)]
        if pinned:
            then = [*steady[WITH_SKILL], *_query_runs(rng, manifest.queries, WITH_SKILL, old)]
            gated = manifest.model_copy(update={"pin": pin.make_pin(Results("pinned", manifest, then))})
        else:
            gated = manifest.model_copy(update={"baseline_arm": OLD_SKILL, "frontmatter_changed": True})
            rows = in_doubt(query_rows(Results("gated", gated, runs)), Reference.of(gated))
            doubted = [manifest.queries[row.number or 0] for row in rows]
            runs += [*steady[OLD_SKILL], *_query_runs(rng, doubted, OLD_SKILL, old)]
        alarms.append(_alarm(Results("gated", gated, runs)))
    return alarms


@dataclass
class Simulation:
    assertions: int
    trials: int
    seed: int = 0

    def _trials(self, *scenario: object) -> Iterator[random.Random]:
        """Seeded by scenario, so that a figure does not depend on which others were computed."""
        return (random.Random(repr((self.seed, self.assertions, scenario, trial))) for trial in range(self.trials))

    def _run(self, rng: random.Random, case: int, arm: str, number: int, rate: float) -> StoredRun:
        chance = rng.betavariate(CONCENTRATION * rate, CONCENTRATION * (1 - rate))
        marks = tuple(rng.random() < chance for _ in range(self.assertions))
        return StoredRun(f"{case}/{arm}/{number}", _record(case, arm, number), _grading(marks))

    def _arm(self, rng: random.Random, arm: str, rates: Sequence[float]) -> list[StoredRun]:
        return [self._run(rng, case, arm, k + 1, rate) for case, rate in enumerate(rates) for k in range(RUNS)]

    def _gated(self, rng: random.Random, against: str, old: list[float], new: list[float]) -> tuple[bool, int]:
        """Whether there is an alarm, and how many confirmation runs it took."""
        manifest, runs = _manifest(len(old)), self._arm(rng, WITH_SKILL, new)
        plan: dict[str, object] = {"old_version": None if against == STORED_PIN else manifest.version}
        if against == OLD_VERSION:
            plan["baseline_arm"] = OLD_SKILL
            runs += self._arm(rng, OLD_SKILL, old)
        else:
            plan["pin"] = pin.make_pin(Results("pinned", manifest, self._arm(rng, WITH_SKILL, old)))
        results = Results("gated", manifest.model_copy(update=plan), runs)
        arms = {WITH_SKILL: new} | ({} if against == STORED_PIN else {OLD_SKILL: old})
        fresh, made = list[StoredRun](), Counter[str]()
        while more := Counter(confirmations(replace(results, runs=runs + fresh))) - made:
            fresh += [
                self._run(rng, int(key), arm, RUNS + made[key] + k + 1, rates[int(key)])
                for key, count in more.items()
                for arm, rates in arms.items()
                for k in range(count)
            ]
            made += more
        return _alarm(replace(results, runs=runs + fresh)), len(fresh)

    def failures(self, against: str, cases: int, rates: Range, change: Change) -> tuple[float, float]:
        """How often there is an alarm, and the mean number of confirmation runs.

        Where nothing changed, the suite also has as many queries of each kind as it has cases.
        """
        alarms = extra = 0
        by_queries = [False] * self.trials
        if change is no_change:
            by_queries = trigger_alarms(against != OLD_VERSION, cases, change, self.trials, self.seed)
        for rng, by_a_query in zip(self._trials(against, cases, rates, change.__name__), by_queries, strict=True):
            by_a_case, fresh = self._gated(rng, against, *change([rng.uniform(*rates) for _ in range(cases)]))
            alarms, extra = alarms + (by_a_case or by_a_query), extra + fresh
        return alarms / self.trials, extra / self.trials

    def interval(self, cases: int, lift: float) -> dict[str, float]:
        """Shares of trials: `given` an interval, `covered` of those, `covered_of_all`, and with a `verdict`."""
        manifest, verdicts = _manifest(cases).model_copy(update={"baseline_arm": WITHOUT_SKILL}), []
        for rng in self._trials(cases, lift):
            rates = [rng.uniform(*LOW) for _ in range(cases)]
            runs = self._arm(rng, WITHOUT_SKILL, rates) + self._arm(rng, WITH_SKILL, [rate + lift for rate in rates])
            verdicts.append(verdict(by_case(Results("lift", manifest, runs))))
        covered = [found.interval[0] <= lift <= found.interval[1] for found in verdicts if found.interval]
        return {
            "given": len(covered) / self.trials,
            "covered": fmean(covered),
            "covered_of_all": sum(covered) / self.trials,
            "verdict": fmean(found.result != "inconclusive" for found in verdicts),
        }


def _show(title: str, headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"{title}\n\n{tabulate(rows, headers, 'github', disable_numparse=True)}\n", flush=True)


def _gate_table(title: str, both: Sequence[Simulation], columns: dict[str, tuple[int, Range, Change]]) -> None:
    rows = [
        [against, s.assertions, *("{:.1%} ({:.1f})".format(*s.failures(against, *truth)) for truth in columns.values())]
        for against in AGAINST
        for s in both
    ]
    _show(f"{title} (mean confirmation runs)", ["Against", "Assertions", *columns], rows)


def false_alarms(both: Sequence[Simulation]) -> None:
    _gate_table("False alarms", both, {f"{cases} cases": (cases, LOW, no_change) for cases in SIZES})


def catches(both: Sequence[Simulation]) -> None:
    truths = {"One case falls from 0.9 to 0.1": last_case_breaks, "Every case falls 20 points": every_case_falls}
    _gate_table("Caught, on 8 cases", both, {name: (8, HIGH, change) for name, change in truths.items()})


def queries(both: Sequence[Simulation]) -> None:
    trials, seed = both[0].trials, both[0].seed
    _show(
        "Alarms from queries alone, by the number of each kind",
        ["Against", "Truth", *map(str, SIZES)],
        [
            [against, truth, *(f"{fmean(trigger_alarms(pinned, n, change, trials, seed)):.1%}" for n in SIZES)]
            for truth, change in (("No change", no_change), ("Half that should trigger are lost", half_are_lost))
            for against, pinned in (("old version", False), ("pin", True))
        ],
    )


def coverage(both: Sequence[Simulation]) -> None:
    _show(
        "A true lift of 30 points",
        ["Assertions", "Cases", "Interval given", "Covered, of those", "Covered, of all", "Verdict"],
        [
            [s.assertions, cases, *(f"{share:.1%}" for share in s.interval(cases, 0.3).values())]
            for s in both
            for cases in SIZES
        ],
    )


def main() -> None:
    tables = {table.__name__: table for table in (false_alarms, catches, queries, coverage)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=tables)
    options = parser.parse_args()
    for name in [options.only] if options.only else tables:
        tables[name]([Simulation(assertions, options.trials, options.seed) for assertions in (5, 1)])


if __name__ == "__main__":
    main()
