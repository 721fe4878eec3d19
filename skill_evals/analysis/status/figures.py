"""The figures beside a skill's state: what it gains over no skill, what that costs, and its pass rate over time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from skill_evals.analysis import scores, stats
from skill_evals.analysis.cases import sampled_baseline
from skill_evals.analysis.scores import CaseRuns
from skill_evals.analysis.status.matched import QUERIES, Matched
from skill_evals.analysis.status.measurement import Measurement, Runner
from skill_evals.errors import InputError
from skill_evals.records import WITHOUT_SKILL

_TREND_POINTS = 12


@dataclass(frozen=True)
class SkillFigures:
    """What was measured of a skill. What was not is None."""

    pass_rate: float | None = None
    lift: float | None = None
    """Over no skill, as is `extra_cost_usd`, which is for one run."""
    extra_cost_usd: float | None = None
    lift_iteration: str | None = None
    """The newest one that those two come from."""
    is_lift_older: bool = False
    """Some case's share of them is from another version of the skill than the last iteration ran."""
    last_iteration: str | None = None
    last_run_at: datetime | None = None
    trend: Mapping[str, float] | None = None
    """The pass rate by iteration, oldest first."""


def figures_of(iterations: Sequence[Matched], runner: Runner, pass_rate: float | None) -> SkillFigures:
    """The figures of a skill whose state comes from `runner`. The iteration that counts as the latest comes last."""
    last = iterations[-1].measurement
    figures = SkillFigures(
        pass_rate=pass_rate,
        last_iteration=last.name,
        last_run_at=last.manifest.created_at,
        trend=_trend(iterations, runner),
    )
    sources, cases = _against_no_skill(iterations, runner)
    if not sources:
        return figures
    lift = stats.mean(stats.differences([(case.new.scores, case.base.scores) for case in cases if case.paired]))
    with_skill = scores.mean_cost([case.new for case in cases])
    without = scores.mean_cost([case.base for case in cases])
    return replace(
        figures,
        lift=lift,
        extra_cost_usd=stats.difference(with_skill, without),
        lift_iteration=sources[0].name,
        is_lift_older=any(source.version != last.version for source in sources),
    )


def _against_no_skill(iterations: Sequence[Matched], runner: Runner) -> tuple[list[Measurement], list[CaseRuns]]:
    """Each case's latest runs against no skill, and the iterations that they come from, newest first.

    A run of a few cases, or one that was stopped, replaces only the cases that it measured.
    """
    candidates = [each for each in iterations if sampled_baseline(each.measurement.manifest) == WITHOUT_SKILL]
    candidates = [each for each in reversed(candidates) if each.keys - {QUERIES}]
    if candidates and all(each.measurement.runner != runner for each in candidates):
        runner = candidates[0].measurement.runner

    sources = []
    found: dict[str, CaseRuns] = {}
    for each in candidates:
        if each.measurement.runner != runner:
            continue
        try:
            cases = {key: case for key, case in each.cases.items() if key in each.keys}
        except InputError:  # An older figure is better than none, and is linked to its own iteration.
            continue
        compared = {key: case for key, case in cases.items() if _is_compared(case)}
        if compared.keys() - found.keys():
            sources.append(each.measurement)
        found = compared | found
        if cases.keys() <= found.keys() and not each.measurement.manifest.unselected.cases:
            break
    return sources, list(found.values())


def _is_compared(case: CaseRuns) -> bool:
    """Whether both arms measured it. A case outside the lift still has a cost."""
    if case.in_lift:
        return case.paired
    return bool(case.new.usable and case.base.usable)


def _trend(iterations: Sequence[Matched], runner: Runner) -> dict[str, float] | None:
    """The last pass rates that can be compared: of complete runs of the same whole suite, on one agent and model."""
    whole = []
    for each in iterations:
        measurement = each.measurement
        is_alike = measurement.runner == runner and not measurement.manifest.unselected.cases
        if is_alike and measurement.brief.complete and measurement.brief.pass_rate is not None:
            whole.append(each)
    whole.sort(key=lambda each: each.measurement.manifest.created_at)

    rates = {}
    for each in whole:
        rate = each.measurement.brief.pass_rate
        if rate is not None and each.has_cases_of(whole[-1]):
            rates[each.measurement.name] = rate
    return dict(list(rates.items())[-_TREND_POINTS:]) if len(rates) > 1 else None
