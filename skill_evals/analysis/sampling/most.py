"""The most runs that a design can come to want, whatever their results. Retries of an error are not among them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from skill_evals.analysis.gate.confirmation import MOST_LOST, MOST_PAIRS, MOST_RUNS_ALONE
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.gate.reference import Reference
from skill_evals.analysis.sampling.forecast import replay
from skill_evals.analysis.sampling.lines import CRITICAL_RUNS
from skill_evals.analysis.sampling.wants import Item, Place, Want, first
from skill_evals.analysis.triggers import majority
from skill_evals.records import OLD_SKILL, WITH_SKILL, Manifest, StoredRun


@dataclass(frozen=True)
class Allowance:
    """The most confirmation runs that some cases or queries can get between them."""

    items: Sequence[Item]
    runs: int


@dataclass(frozen=True)
class Ceiling:
    """All that an iteration could still buy."""

    requested: Sequence[Place] = ()
    confirmation: Sequence[Allowance] = ()


def most_requested(manifest: Manifest) -> list[Want]:
    """Every run that it could want, apart from confirmation."""
    wants = [Want(query.number, WITH_SKILL, first(manifest.runs)) for query in manifest.asked_queries]
    for case in manifest.cases:
        wants += [Want(case.key, arm, first(runs)) for arm, runs in _runs_by_arm(manifest, case.key).items()]
    return wants


def still_open(manifest: Manifest, stored: Mapping[Place, StoredRun]) -> Ceiling:
    """What it could want beyond the `stored` runs. Once those settle its cases or a query, that wants no more."""
    wanted = replay(manifest, lambda place, _: stored.get(place))
    waiting = {place.item for place, run in wanted.items() if not _is_final(place, run)}
    if not waiting:
        return Ceiling()
    if any(isinstance(item, str) for item in waiting):
        waiting |= {case.key for case in manifest.cases}
    if manifest.query_plan == "screened":  # One query that goes wrong brings repeats for others.
        waiting |= {query.number for query in manifest.queries}
    places = [place for want in most_requested(manifest) for place in want.places]
    requested = [place for place in places if place.item in waiting and place not in stored]
    keys = [case.key for case in manifest.cases if case.key in waiting]
    allowances = [*_for_suspects(manifest, keys), *_for_old_queries(manifest)]
    return Ceiling(requested, [allowance for allowance in allowances if allowance.runs])


def _is_final(place: Place, run: StoredRun | None) -> bool:
    """Whether the run exists with all its grades."""
    if run is None:
        return False
    return isinstance(place.item, int) or bool(run.grading and run.grading.complete)


def _runs_by_arm(manifest: Manifest, key: str) -> dict[str, int]:
    if manifest.sampling == "fixed":
        return dict.fromkeys(manifest.arms, manifest.runs)
    reference = Reference.of(manifest)
    policy = Policy.of(manifest)
    arms = manifest.arms
    if manifest.sampling == "lazy" and reference.older and reference.older.can_run and policy.gates_against(reference):
        arms = (WITH_SKILL, OLD_SKILL)
    runs = dict.fromkeys(arms, manifest.max_runs)
    if any(case == key for case, _ in policy.critical):
        runs[WITH_SKILL] = max(manifest.max_runs, CRITICAL_RUNS)
    return runs


def _for_suspects(manifest: Manifest, keys: Sequence[str]) -> Iterator[Allowance]:
    """The fresh runs of cases that fail. The lazy gate may test them all, and the other designs only the worst."""
    reference = Reference.of(manifest)
    if manifest.sampling != "fixed":
        yield Allowance(keys, _repeats(manifest, keys))
    if reference.older is None or not Policy.of(manifest).buys_fresh_runs(reference):
        return
    each = 2 * (MOST_PAIRS + MOST_LOST) if reference.older.can_run else MOST_RUNS_ALONE + MOST_LOST + 1
    if manifest.sampling == "lazy":
        yield Allowance(keys, len(keys) * (1 + each))
    else:
        yield Allowance(keys, min(len(keys), max(2, math.ceil(len(keys) / 10))) * each)


def _repeats(manifest: Manifest, keys: Sequence[str]) -> int:
    """The with-skill runs that settle a close absolute check or, without that, a tie in a case's triggers."""
    is_checked = manifest.strict or (manifest.baseline_arm is None and manifest.pin is None)
    if is_checked and manifest.baseline_arm != OLD_SKILL:
        return len(keys) * max(CRITICAL_RUNS, manifest.max_runs)
    return sum(case.key in keys and case.should_trigger is not None for case in manifest.cases)


def _for_old_queries(manifest: Manifest) -> Iterator[Allowance]:
    reference = Reference.of(manifest)
    if reference.compares_triggers and Policy.of(manifest).buys_fresh_runs(reference):
        numbers = [query.number for query in manifest.asked_queries]
        yield Allowance(numbers, len(numbers) * majority(manifest.runs))
