"""The lift, whether it is more than noise, and how small a change the suite could see."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Literal

from skill_evals.analysis import stats
from skill_evals.analysis.grouping import grouped
from skill_evals.analysis.scores import ArmRuns, CaseRuns, passed_whole
from skill_evals_runner.data import Data

_POWER = 0.8
_TARGETS = (0.2, 0.1, 0.05)
_BOOTSTRAP_CASES = 20
ArmPair = tuple[ArmRuns, ArmRuns]
"""One case's new runs, and those that they are compared with."""
InconclusiveReason = Literal["no_baseline", "not_measured", "too_small", "missing_grades", "within_noise"]


class McNemar(Data):
    """Cases that passed whole in one arm only, when each ran once."""

    gained: int
    lost: int
    p_value: float


class Verdict(Data):
    """Whether the skill did better or worse than its baseline, and the evidence."""

    result: Literal["better", "worse", "inconclusive"] = "inconclusive"
    """About these cases."""
    lift: float | None = None
    """With-skill pass rate minus the baseline's, over the cases measured in both arms."""
    interval: stats.Interval | None = None
    """95%, about further prompts like these. Null when the cases' differences do not vary."""
    p_value: float | None = None
    """Two-sided, from permuting arm labels within each case."""
    reason: InconclusiveReason | None = None
    """Why it is inconclusive."""
    cases: int = 0
    bootstrap_interval: stats.Interval | None = None
    mcnemar: McNemar | None = None


class Need(Data):
    """Either way of detecting a change of this size."""

    change: float
    runs: int
    """Per case and arm, with today's cases."""
    cases: int
    """With today's runs."""


class Sensitivity(Data):
    """How small a change the suite can detect, and what a smaller one would take."""

    noise: float | None
    """The standard deviation of a run's pass rate within one case and arm. Null without repeats."""
    detectable: float | None = None
    """The smallest change in the mean that would get a verdict four times in five. Null if no noise was seen."""
    needs: tuple[Need, ...] = ()
    can_conclude: bool
    """False if no result at all could reach significance with this many cases and runs."""
    runs_to_conclude: int | None = None


class Slice(Data):
    """The cases that share a tag or a split."""

    by: Literal["tag", "split"]
    name: str
    cases: int
    with_skill: float | None
    baseline: float | None
    lift: float | None
    interval: stats.Interval | None


class Group(Data):
    """Variants of one task, by their with-skill pass rates."""

    name: str
    cases: int
    lowest: float
    lowest_case: str
    highest: float
    highest_case: str
    spread: float


def decide(pairs: Sequence[ArmPair]) -> Verdict:
    """The verdict on each case's new runs against its old ones."""
    measured = [(new, old) for new, old in pairs if new.scores and old.scores]
    if not measured:
        return Verdict(reason="not_measured")
    strata = [(new.scores, old.scores) for new, old in measured]
    differences = stats.differences(strata)
    lift, p_value = stats.tidy(fmean(differences)), stats.permutation_p(strata)
    reason: InconclusiveReason | None = None
    if p_value > stats.LEVEL:
        reason = "within_noise" if _can_conclude(_sizes(measured)) else "too_small"
    elif _could_be_overturned(pairs, strata, rose=lift > 0):
        reason = "missing_grades"
    return Verdict(
        result="inconclusive" if reason else "better" if lift > 0 else "worse",
        lift=lift,
        interval=stats.t_interval(differences),
        p_value=p_value,
        reason=reason,
        cases=len(measured),
        bootstrap_interval=stats.bootstrap_interval(differences) if len(measured) >= _BOOTSTRAP_CASES else None,
        mcnemar=_mcnemar(measured),
    )


def verdict(cases: Sequence[CaseRuns]) -> Verdict:
    return decide([(case.new, case.base) for case in cases if case.in_lift])


def _sizes(pairs: Sequence[ArmPair]) -> list[tuple[int, int]]:
    return [(len(new.scores), len(old.scores)) for new, old in pairs]


def _can_conclude(sizes: Sequence[tuple[int, int]]) -> bool:
    return stats.smallest_p(sizes) <= stats.LEVEL


def _could_be_overturned(pairs: Sequence[ArmPair], seen: Sequence[stats.Stratum], *, rose: bool) -> bool:
    """Tests again with every missing grade set against the verdict."""
    filled = [(new.filled(not rose), old.filled(rose)) for new, old in pairs]
    worst = [(new, old) for new, old in filled if new and old]
    if worst == seen:
        return False
    return (fmean(stats.differences(worst)) > 0) != rose or stats.permutation_p(worst) > stats.LEVEL


def _mcnemar(pairs: Sequence[ArmPair]) -> McNemar | None:
    if any(len(arm.runs) != 1 for pair in pairs for arm in pair):
        return None
    outcomes = [(passed_whole(new.runs[0]), passed_whole(old.runs[0])) for new, old in pairs]
    gained, lost = outcomes.count((True, False)), outcomes.count((False, True))
    return McNemar(gained=gained, lost=lost, p_value=stats.sign_p(gained, lost))


def headline_cases(cases: Sequence[CaseRuns]) -> list[CaseRuns]:
    """Those that both arms measured, so that the arms' rates differ by the lift; failing that, all that count."""
    return [case for case in cases if case.paired] or [case for case in cases if case.in_lift]


def sensitivity(cases: Sequence[CaseRuns]) -> Sensitivity | None:
    counted = [case for case in headline_cases(cases) if case.new.scores]
    if not counted:
        return None
    # Without a baseline, this speaks of a comparison with another arm of the same size.
    sizes = _sizes([(case.new, case.base if case.paired else case.new) for case in counted])
    samples = [arm.scores for case in counted for arm in (case.new, case.base) if arm.scores]
    freedom = sum(len(scores) - 1 for scores in samples)
    noise = stats.tidy(math.sqrt(sum(map(stats.squares, samples)) / freedom)) if freedom else None
    if not _can_conclude(sizes):
        enough = next(runs for runs in range(1, 10) if _can_conclude([(runs, runs)] * len(sizes)))
        return Sensitivity(noise=noise, can_conclude=False, runs_to_conclude=enough)
    if not noise:
        return Sensitivity(noise=noise, can_conclude=True)
    weight = fmean(1 / new + 1 / old for new, old in sizes)
    reach = noise * (stats.t_quantile(1 - stats.LEVEL / 2, freedom) + stats.t_quantile(_POWER, freedom))
    detectable = reach * math.sqrt(weight / len(sizes))
    needs = tuple(
        Need(
            change=change,
            runs=math.ceil(2 * (reach / change) ** 2 / len(sizes)),
            cases=math.ceil(weight * (reach / change) ** 2),
        )
        for change in _TARGETS
        if change < detectable
    )
    return Sensitivity(noise=noise, detectable=min(1.0, stats.tidy(detectable)), needs=needs, can_conclude=True)


def slices(cases: Sequence[CaseRuns]) -> tuple[Slice, ...]:
    members = defaultdict[tuple[Literal["tag", "split"], str], list[CaseRuns]](list)
    counted = headline_cases(cases)
    has_split = any(case.case.split for case in counted)
    for case in counted:
        if has_split:
            members["split", case.case.split or "dev"].append(case)
        for tag in set(case.case.tags):
            members["tag", tag].append(case)
    return tuple(_slice(by, name, part) for (by, name), part in sorted(members.items()))


def _slice(by: Literal["tag", "split"], name: str, cases: Sequence[CaseRuns]) -> Slice:
    differences = stats.differences((case.new.scores, case.base.scores) for case in cases if case.paired)
    return Slice(
        by=by,
        name=name,
        cases=len(cases),
        with_skill=stats.mean(stats.mean(case.new.scores) for case in cases),
        baseline=stats.mean(stats.mean(case.base.scores) for case in cases),
        lift=stats.mean(differences),
        interval=stats.t_interval(differences),
    )


def groups(cases: Sequence[CaseRuns]) -> tuple[Group, ...]:
    members = grouped((case for case in cases if case.in_lift and case.new.scores), lambda case: case.case.group)
    found = [_group(name, variants) for name, variants in members.items() if name and len(variants) > 1]
    return tuple(sorted(found, key=lambda group: -group.spread))


def _group(name: str, variants: Sequence[CaseRuns]) -> Group:
    rates = [(stats.tidy(fmean(case.new.scores)), case.label) for case in variants]
    (low, low_case), (high, high_case) = min(rates), max(rates)
    return Group(
        name=name,
        cases=len(variants),
        lowest=low,
        lowest_case=low_case,
        highest=high,
        highest_case=high_case,
        spread=stats.tidy(high - low),
    )
