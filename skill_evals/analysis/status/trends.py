"""A skill's figures from one iteration to the next."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from skill_evals.analysis import sequential, stats
from skill_evals.analysis.benchmark import Benchmark
from skill_evals.records import OLD_SKILL


@dataclass(frozen=True)
class TrendPoint:
    """The value of one measure in one iteration."""

    value: float | None = None
    interval: stats.Interval | None = None


Lines = dict[str, list[TrendPoint]]
"""By name, a point for every iteration. Rates and scores all run from 0 to 1."""


def _over_cases(values: Sequence[float], benchmark: Benchmark) -> TrendPoint:
    """With a t interval, which speaks of further prompts like these. It is wider if the results ended the runs."""
    extra_errors = 0.0
    if benchmark.sampling.plan == "auto":
        rounds = min((len(case.with_skill.scores) for case in benchmark.cases), default=0)
        extra_errors = sequential.extra_errors(max(1, rounds))
    bounds = stats.t_interval(values, extra_errors)
    return TrendPoint(stats.mean(values), bounds and (max(0.0, bounds[0]), bounds[1]))


def _lines(points: Sequence[dict[str, TrendPoint]]) -> Lines:
    names = dict.fromkeys(name for point in points for name, found in point.items() if found.value is not None)
    return {name: [point.get(name, TrendPoint()) for point in points] for name in names}


def _pass_rate(benchmark: Benchmark) -> dict[str, TrendPoint]:
    rates = (case.with_skill.pass_rate for case in benchmark.cases if not case.excluded)
    return {"With skill": _over_cases([rate for rate in rates if rate is not None], benchmark)}


def _lift(benchmark: Benchmark) -> dict[str, TrendPoint]:
    name = "Over the old version" if benchmark.metadata.baseline_arm == OLD_SKILL else "Over no skill"
    return {name: TrendPoint(benchmark.verdict.lift, benchmark.verdict.interval)}


def _triggers(benchmark: Benchmark) -> dict[str, TrendPoint]:
    found = {"Trigger": benchmark.triggers.should_trigger, "No-trigger": benchmark.triggers.should_not_trigger}
    return {name: TrendPoint(item.rate, item.interval) for name, item in found.items() if item}


def _sections(benchmark: Benchmark) -> dict[str, TrendPoint]:
    scores = defaultdict[str, dict[str, list[float]]](lambda: defaultdict(list))
    for row in benchmark.judging.sections:
        if row.section is not None and row.with_skill is not None:
            scores[row.section][row.case].append(row.with_skill / 100)
    points = {}
    for name, cases in scores.items():
        points[name] = _over_cases([sum(own) / len(own) for own in cases.values()], benchmark)
    return points


def trends(benchmarks: Sequence[Benchmark]) -> dict[str, Lines]:
    """By title, each measure that some iteration has."""
    measures = {
        "Pass rate, %": _pass_rate,
        "Lift, in points": _lift,
        "Trigger accuracy, %": _triggers,
        "Rubric sections, out of 100": _sections,
    }
    return {title: lines for title, read in measures.items() if (lines := _lines(list(map(read, benchmarks))))}
