"""A skill's figures from one iteration to the next."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from skill_evals.analysis import sequential, stats
from skill_evals.analysis.benchmark import Benchmark
from skill_evals.records import OLD_SKILL, Manifest
from skill_evals_runner.data import digest


@dataclass(frozen=True)
class TrendPoint:
    """The value of one measure in one iteration."""

    value: float | None = None
    interval: stats.Interval | None = None
    basis: str = ""
    """The same for two points if only the skill, or chance, can have made them differ."""
    shortfall: str | None = None
    """Why it speaks for less than the whole suite, if it does."""


Lines = dict[str, list[TrendPoint]]
"""By name, a point for every iteration. Rates and scores all run from 0 to 1."""


def comparable_places(line: Sequence[TrendPoint]) -> list[list[int]]:
    """The stretches of a line that may be joined. A point with a shortfall is in none, and ends none."""
    whole = [place for place, point in enumerate(line) if point.value is not None and not point.shortfall]
    return [list(places) for _, places in groupby(whole, lambda place: line[place].basis)]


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


def _conditions(benchmark: Benchmark) -> str:
    about = benchmark.metadata
    return repr((about.agent, about.executor_model, about.effort, about.context, sorted(about.neighbours)))


def _on_cases(benchmark: Benchmark, manifest: Manifest) -> TrendPoint:
    """The basis and the shortfall of a figure that comes from cases."""
    asked = [(case.key, case.prompt, [check.text for check in case.checks]) for case in manifest.cases]
    inputs = manifest.dependencies.model_dump_json(include={"cases"})
    judge = benchmark.metadata.judge_model if benchmark.judging.used else None
    basis = digest(_conditions(benchmark), repr((asked, judge, manifest.activation)), inputs)
    shortfall = None if benchmark.complete else "incomplete"
    if left_out := len(manifest.unselected.cases):
        shortfall = shortfall or f"{len(manifest.cases)} of {len(manifest.cases) + left_out} cases"
    return TrendPoint(basis=basis, shortfall=shortfall)


def _on_both_arms(benchmark: Benchmark, manifest: Manifest) -> TrendPoint:
    """The same of a lift, which also depends on the old version that it is over."""
    point = _on_cases(benchmark, manifest)
    old = manifest.old_version if manifest.baseline_arm == OLD_SKILL else None
    return replace(point, basis=digest(point.basis, old.hash if old else ""))


def _on_queries(benchmark: Benchmark, manifest: Manifest) -> TrendPoint:
    asked = sorted(row.key for row in benchmark.triggers.queries)
    shortfall = None if benchmark.complete else "incomplete"
    if manifest.unselected.queries:
        shortfall = shortfall or "some of the queries"
    return TrendPoint(basis=digest(_conditions(benchmark), repr(asked)), shortfall=shortfall)


_Figures = Callable[[Benchmark], dict[str, TrendPoint]]
_Footing = Callable[[Benchmark, Manifest], TrendPoint]
_MEASURES: dict[str, tuple[_Figures, _Footing]] = {
    "Pass rate, %": (_pass_rate, _on_cases),
    "Lift, in points": (_lift, _on_both_arms),
    "Trigger accuracy, %": (_triggers, _on_queries),
    "Rubric sections, out of 100": (_sections, _on_cases),
}


def trends(iterations: Sequence[tuple[Benchmark, Manifest]]) -> dict[str, Lines]:
    """By title, each measure that some iteration has."""
    found = {}
    for title, (figures_of, footing_of) in _MEASURES.items():
        points = []
        for benchmark, manifest in iterations:
            footing = footing_of(benchmark, manifest)
            figures = figures_of(benchmark).items()
            points.append({name: replace(footing, value=each.value, interval=each.interval) for name, each in figures})
        if lines := _lines(points):
            found[title] = lines
    return found
