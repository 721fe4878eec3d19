"""The most runs that a design can come to want, whatever their results. A run that makes up for an error is extra."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from skill_evals.analysis.gate import absolute
from skill_evals.analysis.gate.critical import CRITICAL_RUNS
from skill_evals.analysis.gate.margin import lines_of
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.gate.reference import Reference
from skill_evals.analysis.sampling.forecast import replay
from skill_evals.analysis.sampling.lazy import most_confirmation_runs, most_requested_runs
from skill_evals.analysis.sampling.lines import buys_absolute_check
from skill_evals.analysis.sampling.wants import Item, Place, Want, first
from skill_evals.analysis.triggers import case_runs, majority
from skill_evals.records import OLD_SKILL, WITH_SKILL, Manifest, StoredRun
from skill_evals.suites.model import Case


@dataclass(frozen=True)
class Allowance:
    """The most confirmation runs that some cases or queries can get between them."""

    items: Sequence[Item]
    runs: int


@dataclass(frozen=True)
class OpenRuns:
    """All that an iteration could still buy."""

    requested: Sequence[Place] = ()
    confirmation: Sequence[Allowance] = ()


def most_requested(manifest: Manifest) -> list[Want]:
    """Every run that it could want, apart from confirmation."""
    wants = [Want(query.number, WITH_SKILL, first(manifest.runs)) for query in manifest.asked_queries]
    for case in manifest.cases:
        wants += [Want(case.key, arm, first(runs)) for arm, runs in _runs_by_arm(manifest, case).items()]
    return wants


def still_open(manifest: Manifest, stored: Mapping[Place, StoredRun]) -> OpenRuns:
    """What it could want beyond the `stored` runs. Once those settle its cases or a query, that wants no more."""
    wanted = replay(manifest, lambda place, _: stored.get(place))
    waiting = {place.item for place, run in wanted.items() if not _is_final(place, run)}
    if not waiting:
        return OpenRuns()
    if any(isinstance(item, str) for item in waiting):
        waiting |= {case.key for case in manifest.cases}
    if manifest.query_plan == "screened":  # One query that goes wrong brings repeats for others.
        waiting |= {query.number for query in manifest.queries}
    places = [place for want in most_requested(manifest) for place in want.places]
    requested = [place for place in places if place.item in waiting and place not in stored]
    keys = [case.key for case in manifest.cases if case.key in waiting]
    allowances = [Allowance(keys, _fresh_runs_of_cases(manifest) if keys else 0), *_for_old_queries(manifest)]
    return OpenRuns(requested, [allowance for allowance in allowances if allowance.runs])


def _is_final(place: Place, run: StoredRun | None) -> bool:
    """Whether the run exists with all its grades."""
    if run is None:
        return False
    return isinstance(place.item, int) or bool(run.grading and run.grading.complete)


def _runs_by_arm(manifest: Manifest, case: Case) -> dict[str, int]:
    if manifest.sampling == "fixed":
        return dict.fromkeys(manifest.arms, manifest.runs)
    runs = dict.fromkeys(manifest.arms, manifest.max_runs)
    if manifest.sampling == "lazy":
        runs = most_requested_runs(manifest)
    policy = Policy.of(manifest)
    with_skill = [runs[WITH_SKILL]]
    if lines_of(policy.thresholds):
        with_skill.append(manifest.max_runs)
    if _may_check_absolutely(manifest):
        with_skill.append(min(absolute.LEAD, manifest.max_runs))
    if any(key == case.key for key, _ in policy.critical):
        with_skill.append(CRITICAL_RUNS)
    if case.should_trigger is not None:
        with_skill.append(case_runs(manifest))
        if Reference.of(manifest).compares_triggers:
            runs[OLD_SKILL] = max(runs[OLD_SKILL], case_runs(manifest))
    return runs | {WITH_SKILL: max(with_skill)}


def _may_check_absolutely(manifest: Manifest) -> bool:
    """An old version guards every assertion, which leaves none to the absolute check."""
    return buys_absolute_check(manifest) and not (manifest.baseline_arm == OLD_SKILL and _has_a_lift(manifest))


def _has_a_lift(manifest: Manifest) -> bool:
    return any(case.scored for case in manifest.cases)


def _fresh_runs_of_cases(manifest: Manifest) -> int:
    """Those against an older version, and those that settle a close absolute check or a tie in a case's triggers."""
    runs = most_confirmation_runs(manifest)
    if _may_check_absolutely(manifest):
        return runs + len(manifest.cases) * absolute.vote_limit(manifest.max_runs)
    if manifest.sampling == "fixed":
        return runs
    return runs + sum(case.should_trigger is not None for case in manifest.cases)


def _for_old_queries(manifest: Manifest) -> Iterator[Allowance]:
    reference = Reference.of(manifest)
    if reference.compares_triggers and Policy.of(manifest).buys_fresh_runs(reference):
        numbers = [query.number for query in manifest.asked_queries]
        yield Allowance(numbers, len(numbers) * majority(manifest.runs))
