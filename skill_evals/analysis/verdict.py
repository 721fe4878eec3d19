"""The lift, and whether it is more than noise."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from skill_evals.analysis import looks, sequential, stats
from skill_evals.analysis.grouping import grouped
from skill_evals.analysis.looks import ArmPair
from skill_evals.analysis.scores import CaseRuns, passed_whole
from skill_evals_runner.data import Data

_BOOTSTRAP_CASES = 20
Direction = Literal["better", "worse", "inconclusive"]
InconclusiveReason = Literal["no_baseline", "not_measured", "too_small", "missing_grades", "within_noise"]


class McNemar(Data):
    """Cases that passed whole in one arm only, when each ran once."""

    gained: int
    lost: int
    p_value: float


class Verdict(Data):
    """Whether the skill did better or worse than its baseline, and the evidence."""

    result: Direction = "inconclusive"
    """About these cases."""
    lift: float | None = None
    """With-skill pass rate minus the baseline's, over the cases measured in both arms."""
    interval: stats.Interval | None = None
    """95%, about further prompts like these. Null when the cases' differences do not vary."""
    p_value: float | None = None
    """Two-sided, from permuting arm labels within each case. Under `--runs auto` it allows for the early stop."""
    reason: InconclusiveReason | None = None
    """Why it is inconclusive."""
    cases: int = 0
    bootstrap_interval: stats.Interval | None = None
    mcnemar: McNemar | None = None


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


@dataclass(frozen=True)
class SuiteChange:
    """The gate's test of a whole suite against an older version."""

    p_value: float | None
    """One-sided, for a fall. None if no case was compared."""
    interval: stats.Interval | None
    rose: bool


def direction(lift: float, p_value: float) -> Direction:
    """Say what a two-sided test shows. `p_value` may have been adjusted for several tests."""
    if p_value > stats.LEVEL:
        return "inconclusive"
    return "better" if lift > 0 else "worse"


def decide_on_scores(strata: Sequence[stats.Stratum]) -> Verdict:
    """Test new scores against old ones, case by case or query by query. Every study's verdict is this one.

    A stratum that lacks either side is left out.
    """
    measured = [(new, old) for new, old in strata if new and old]
    if not measured:
        return Verdict(reason="not_measured")
    differences = stats.differences(measured)
    lift = stats.tidy(fmean(differences))
    p_value = stats.permutation_p(measured)
    result = direction(lift, p_value)
    reason: InconclusiveReason | None = None
    if result == "inconclusive":
        reason = "within_noise" if stats.can_conclude(stats.sizes(measured)) else "too_small"
    return Verdict(
        result=result,
        lift=lift,
        interval=stats.t_interval(differences),
        p_value=p_value,
        reason=reason,
        cases=len(measured),
    )


def decide(pairs: Sequence[ArmPair]) -> Verdict:
    """Test each case's new runs against its old ones, and withhold a verdict that missing grades could overturn."""
    measured = [(new, old) for new, old in pairs if new.scores and old.scores]
    if not measured:
        return Verdict(reason="not_measured")
    strata = _strata(measured)
    rounds = looks.common_rounds(pairs)
    if rounds is not None:
        return _decide_in_rounds(pairs, strata, rounds)
    found = decide_on_scores(strata)
    changes: dict[str, object] = {"mcnemar": _mcnemar(measured)}
    if len(measured) >= _BOOTSTRAP_CASES:
        changes["bootstrap_interval"] = stats.bootstrap_interval(stats.differences(strata))
    if found.result != "inconclusive" and _could_be_overturned(pairs, strata, found.result):
        changes |= {"result": "inconclusive", "reason": "missing_grades"}
    return found.model_copy(update=changes)


def _decide_in_rounds(pairs: Sequence[ArmPair], strata: Sequence[stats.Stratum], rounds: int) -> Verdict:
    """Decide on runs whose number depended on their results.

    The lift is over all the runs, as the rates beside it are. The test reads only the rounds that every case has.
    McNemar's test and the bootstrap hold only for a single look, so they are left out.
    """
    differences = stats.differences(strata)
    lift = stats.tidy(fmean(differences))
    seen = {number: looks.scores_after(pairs, number) for number in range(1, rounds + 1)}
    p_value = _p_in_direction(seen, lift)
    result = direction(lift, p_value)
    reason: InconclusiveReason | None = None
    if result == "inconclusive":
        is_big_enough = stats.can_conclude(stats.sizes(seen[rounds]), sequential.level(rounds))
        reason = "within_noise" if is_big_enough else "too_small"
    else:
        worst = {number: looks.worst_after(pairs, number, rose=lift > 0) for number in seen}
        if direction(lift, _p_in_direction(worst, lift)) != result:
            result = "inconclusive"
            reason = "missing_grades"
    return Verdict(
        result=result,
        lift=lift,
        interval=_interval(differences, rounds),
        p_value=p_value,
        reason=reason,
        cases=len(strata),
    )


def _p_in_direction(seen: Mapping[int, Sequence[stats.Stratum]], lift: float) -> float:
    """The two-sided p-value of the looks that point the way the lift does. The others are no evidence for it."""
    agreeing = {number: strata for number, strata in seen.items() if sum(stats.differences(strata)) * lift > 0}
    return sequential.p_value(agreeing)


def _interval(differences: Sequence[float], rounds: int | None) -> stats.Interval | None:
    if rounds is None:
        return stats.t_interval(differences)
    return stats.t_interval(differences, sequential.extra_errors(rounds))


def suite_change(strata: Sequence[stats.Stratum], cases: Sequence[CaseRuns], *, against_pin: bool) -> SuiteChange:
    """Test for a fall from the old version or the pin. `strata` are scores of `cases`, in the order of their runs."""
    differences = stats.differences(strata)
    change = sum(differences)
    pairs = looks.lift_pairs(cases)
    if against_pin:  # The baseline has no part in that test, and may have had fewer rounds.
        pairs = [(new, new) for new, _ in pairs]
    rounds = looks.common_rounds(pairs)
    if not strata:
        return SuiteChange(None, None, rose=False)
    if rounds is None:
        rose = change > 0 and decide_on_scores(strata).result == "better"
        return SuiteChange(stats.permutation_p(strata, "less"), _interval(differences, None), rose)
    seen = {}
    for number in range(1, rounds + 1):
        seen[number] = [(new[:number], old if against_pin else old[:number]) for new, old in strata]
    # An early dip that the later runs made up for is no fall.
    p_value = sequential.p_value(seen, "less") if change < -stats.TOLERANCE else 1.0
    rose = change > 0 and _p_in_direction(seen, change) <= stats.LEVEL
    return SuiteChange(p_value, _interval(differences, rounds), rose)


def verdict(cases: Sequence[CaseRuns]) -> Verdict:
    """Decide on the cases that count towards the lift."""
    return decide(looks.lift_pairs(cases))


def overall_verdict(cases: Sequence[CaseRuns], baseline_arm: str | None) -> Verdict:
    """Decide on a whole result, or say why there is nothing to decide if it had no baseline."""
    if baseline_arm:
        return verdict(cases)
    return Verdict(reason="no_baseline" if cases else "not_measured")


def _strata(pairs: Sequence[ArmPair]) -> list[stats.Stratum]:
    return [(new.scores, old.scores) for new, old in pairs]


def _could_be_overturned(pairs: Sequence[ArmPair], seen: Sequence[stats.Stratum], result: Direction) -> bool:
    """Test again with every missing grade set against the verdict, and say whether it then falls."""
    rose = result == "better"
    filled = [(new.filled(not rose), old.filled(rose)) for new, old in pairs]
    worst = [(new, old) for new, old in filled if new and old]
    if worst == seen:
        return False
    return decide_on_scores(worst).result != result


def _mcnemar(pairs: Sequence[ArmPair]) -> McNemar | None:
    if any(len(arm.runs) != 1 for pair in pairs for arm in pair):
        return None
    outcomes = [(passed_whole(new.runs[0]), passed_whole(old.runs[0])) for new, old in pairs]
    gained = outcomes.count((True, False))
    lost = outcomes.count((False, True))
    return McNemar(gained=gained, lost=lost, p_value=stats.sign_p(gained, lost))


def headline_cases(cases: Sequence[CaseRuns]) -> list[CaseRuns]:
    """Return the cases that both arms measured, so that the arms' rates differ by the lift.

    If there are none, return all that count towards the lift.
    """
    return [case for case in cases if case.paired] or [case for case in cases if case.in_lift]


def slices(cases: Sequence[CaseRuns]) -> tuple[Slice, ...]:
    """Give the rates and the lift for each tag and, if any case has a split, for each split."""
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
        interval=_interval(differences, looks.common_rounds(looks.lift_pairs(cases))),
    )


def groups(cases: Sequence[CaseRuns]) -> tuple[Group, ...]:
    """Give the spread among the variants of each task, widest first."""
    members = grouped((case for case in cases if case.in_lift and case.new.scores), lambda case: case.case.group)
    found = [_group(name, variants) for name, variants in members.items() if name and len(variants) > 1]
    return tuple(sorted(found, key=lambda group: -group.spread))


def _group(name: str, variants: Sequence[CaseRuns]) -> Group:
    rates = [(stats.tidy(fmean(case.new.scores)), case.label) for case in variants]
    low, low_case = min(rates)
    high, high_case = max(rates)
    return Group(
        name=name,
        cases=len(variants),
        lowest=low,
        lowest_case=low_case,
        highest=high,
        highest_case=high_case,
        spread=stats.tidy(high - low),
    )
