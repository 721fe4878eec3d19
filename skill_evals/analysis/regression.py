"""This version against an older one: did the suite fall, and did a single case break?

A suite-wide test misses most single broken cases, and testing every case alone raises false alarms. So the runs that
the user asked for only nominate suspects, which are then tested on fresh runs. docs/statistics.md has the figures.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Literal

from skill_evals.analysis import scores, stats
from skill_evals.analysis.cases import Count
from skill_evals.analysis.scores import CaseRuns, Marks
from skill_evals.records import OLD_SKILL, Manifest, Results, Version
from skill_evals_runner.data import Data

HALF_LEVEL = stats.LEVEL / 2
"""The suite test and the confirmations each get half of the allowed false alarms."""
_SUSPECT_FALL = 0.35
_FRESH_RUNS = {1: 10, 2: 8}
"""By the number of assertions: a run that is only a pass or a fail says less."""
_USUAL_FRESH_RUNS = 6
_MOST_FRESH_RUNS = 30


class Change(Data):
    """An assertion that passed in most runs of one version and failed in most runs of the other."""

    case: str
    assertion: str
    old: Count
    new: Count

    @property
    def broken(self) -> bool:
        return self.new.mostly_failed


class Confirmation(Data):
    """The test, on fresh runs, of one case that looked broken."""

    key: str
    case: str
    assertions: tuple[str, ...]
    """Those that fell in the requested runs."""
    fall: float
    """Of the case's pass rate, in the requested runs."""
    planned: int
    """Fresh runs per arm."""
    new_scores: tuple[float, ...]
    old_scores: tuple[float, ...]
    """Of fresh runs or, if the pinned version could not be run, from the pin."""
    new_rate: float | None
    old_rate: float | None
    p_value: float | None
    """One-sided, and adjusted for testing several cases."""
    outcome: Literal["confirmed", "not_confirmed", "not_measured"]


class Regression(Data):
    """How this version scored against the old version or the pin."""

    against: Literal["old_version", "pin"]
    version: Version | None
    fresh: bool
    """Whether confirmation can run the older version again."""
    cases: int
    old_rate: float | None
    new_rate: float | None
    change: float | None
    """New minus old."""
    interval: stats.Interval | None
    p_value: float | None
    """One-sided, for a fall."""
    fell: bool
    confirmations: tuple[Confirmation, ...]
    unchecked: tuple[str, ...]
    """Cases that looked broken and got no fresh runs."""
    declined: bool = False
    """Whether `--no-confirm` was given."""
    broken: tuple[Change, ...]
    fixed: tuple[Change, ...]
    not_compared: tuple[str, ...]
    """Cases that are not in the pin, or have changed since."""

    @property
    def confirmed(self) -> list[Confirmation]:
        return [item for item in self.confirmations if item.outcome == "confirmed"]


@dataclass(frozen=True)
class _CasePair:
    """One case's marks in both versions."""

    case: CaseRuns
    new: Sequence[Marks]
    old: Sequence[Marks]

    @cached_property
    def stratum(self) -> stats.Stratum:
        return scores.rates(self.new), scores.rates(self.old)

    @cached_property
    def fall(self) -> float:
        return stats.tidy(-stats.differences([self.stratum])[0])

    @cached_property
    def assertions(self) -> dict[str, tuple[list[bool], list[bool]]]:
        old = scores.tally(self.old)
        return {text: (new, old[text]) for text, new in scores.tally(self.new).items() if text in old}

    @property
    def fallen(self) -> list[str]:
        return [text for text, (new, old) in self.assertions.items() if fmean(new) < fmean(old) - stats.TOLERANCE]

    @property
    def looks_broken(self) -> bool:
        # One lost assertion among many hardly moves the case's rate, yet it is the commonest way for an edit to break.
        lost = any(all(old) and not any(new) for new, old in self.assertions.values())
        return lost or (self.fall >= _SUSPECT_FALL and bool(self.fallen))


def changes(case: str, new: Sequence[Marks], old: Sequence[Marks]) -> list[Change]:
    before, found = scores.tally(old), []
    for text, results in scores.tally(new).items():
        now, was = Count.of(results), Count.of(before.get(text, ()))
        if (now.mostly_failed and was.mostly_passed) or (now.mostly_passed and was.mostly_failed):
            found.append(Change(case=case, assertion=text, old=was, new=now))
    return found


def _shared(new: Sequence[Marks], old: Sequence[Marks]) -> tuple[list[Marks], list[Marks]]:
    """Both sides, on the assertions that they have in common."""
    common = scores.tally(new).keys() & scores.tally(old).keys()

    def kept(runs: Sequence[Marks]) -> list[Marks]:
        return [part for marks in runs if (part := {text: marks[text] for text in marks if text in common})]

    return kept(new), kept(old)


def pinned_marks(manifest: Manifest, case: CaseRuns) -> Sequence[Marks]:
    pinned = manifest.pin.cases.get(case.case.key) if manifest.pin else None
    return pinned.runs if pinned and pinned.input_hash == manifest.case_hashes.get(case.case.key) else ()


def _pairs(manifest: Manifest, cases: Sequence[CaseRuns]) -> list[_CasePair]:
    if manifest.baseline_arm == OLD_SKILL:
        return [_CasePair(case, case.new.marks, case.base.marks) for case in cases if case.paired]
    pairs = (_CasePair(case, *_shared(case.new.marks, pinned_marks(manifest, case))) for case in cases if case.in_lift)
    return [pair for pair in pairs if pair.new]


def _can_rerun_old(manifest: Manifest) -> bool:
    return manifest.baseline_arm == OLD_SKILL or manifest.old_version is not None


def _worst_first(manifest: Manifest, pairs: Sequence[_CasePair]) -> list[_CasePair]:
    """Those that look broken. Another tool's workspace cannot be given fresh runs, so it has no suspects."""
    looking = (pair for pair in pairs if manifest.kind != "imported" and pair.looks_broken)
    return sorted(looking, key=lambda pair: -pair.fall)


def _suspects(manifest: Manifest, pairs: Sequence[_CasePair]) -> list[tuple[_CasePair, int]]:
    """The cases to confirm, worst first, each with its fresh runs per arm."""
    # Only --strict buys fresh runs for a pin. Those that were bought already count whatever the options are now.
    wanted = (manifest.baseline_arm == OLD_SKILL or manifest.strict) and not manifest.no_confirm
    if not wanted and not any(pair.case.fresh_new.marks for pair in pairs):
        return []
    worst = _worst_first(manifest, pairs)[: max(2, math.ceil(len(pairs) / 10))]
    return [(pair, runs) for pair in worst if (runs := _fresh_runs(manifest, pair, len(pairs)))]


def _fresh_runs(manifest: Manifest, pair: _CasePair, cases: int) -> int | None:
    usual = _FRESH_RUNS.get(len(pair.assertions), _USUAL_FRESH_RUNS)
    if _can_rerun_old(manifest):
        return usual
    # The old version's share goes to the new one, and no run is bought for a test that could never come out.
    level = HALF_LEVEL / _stored_penalty(cases)
    options = range(2 * usual, _MOST_FRESH_RUNS + 1)
    return next((runs for runs in options if stats.smallest_p([(runs, len(pair.old))], "less") <= level), None)


def _stored_penalty(cases: int) -> float:
    """Lucky pinned scores both nominate a case and then count against it, and every case has a chance to be lucky."""
    return max(1, cases / 2)


def confirmations(results: Results) -> dict[str, int]:
    """By case key, how many fresh runs each arm needs. Confirmation runs that exist already change nothing."""
    pairs = _pairs(results.manifest, scores.by_case(results))
    return {pair.case.case.key: runs for pair, runs in _suspects(results.manifest, pairs)}


def _fresh_stratum(manifest: Manifest, pair: _CasePair) -> stats.Stratum:
    if _can_rerun_old(manifest):
        fallen = set(pair.fallen)
        return scores.rates(pair.case.fresh_new.marks, fallen), scores.rates(pair.case.fresh_old.marks, fallen)
    # The pinned scores helped to pick the fallen assertions, so a test on those alone would be biased.
    return scores.rates(pair.case.fresh_new.marks, pair.assertions), scores.rates(pair.old)


def _confirm(manifest: Manifest, pairs: Sequence[_CasePair]) -> Iterator[Confirmation]:
    suspects = _suspects(manifest, pairs)
    strata = [_fresh_stratum(manifest, pair) for pair, _ in suspects]
    raw = [stats.permutation_p([stratum], "less") for stratum in strata]
    adjusted = stats.holm(raw) if _can_rerun_old(manifest) else [min(1.0, p * _stored_penalty(len(pairs))) for p in raw]
    for (pair, planned), (new, old), p_value in zip(suspects, strata, adjusted, strict=True):
        whole = len(new) >= planned and (len(old) >= planned or not _can_rerun_old(manifest))
        yield Confirmation(
            key=pair.case.case.key,
            case=pair.case.label,
            assertions=tuple(pair.fallen),
            fall=pair.fall,
            planned=planned,
            new_scores=tuple(new),
            old_scores=tuple(old),
            new_rate=stats.mean(new),
            old_rate=stats.mean(old),
            p_value=p_value if new and old else None,
            outcome="confirmed" if p_value <= HALF_LEVEL else "not_confirmed" if whole else "not_measured",
        )


def regression(manifest: Manifest, cases: Sequence[CaseRuns]) -> Regression | None:
    pin = None if manifest.baseline_arm == OLD_SKILL else manifest.pin
    if not any(case.in_lift for case in cases) or (pin is None and manifest.baseline_arm != OLD_SKILL):
        return None
    pairs = _pairs(manifest, cases)
    strata = [pair.stratum for pair in pairs]
    differences = stats.differences(strata)
    p_value = stats.permutation_p(strata, "less") if strata else None
    confirmed = tuple(_confirm(manifest, pairs))
    suspects = [pair.case for pair in _worst_first(manifest, pairs)]
    tested, compared = {item.key for item in confirmed}, {pair.case.case.key for pair in pairs}
    unpaired = [case for case in cases if pin and case.in_lift and case.case.key not in compared]
    flipped = [change for pair in pairs for change in changes(pair.case.label, pair.new, pair.old)]
    return Regression(
        against="pin" if pin else "old_version",
        version=pin.version if pin else manifest.old_version,
        fresh=_can_rerun_old(manifest),
        cases=len(pairs),
        old_rate=stats.mean(fmean(old) for _, old in strata),
        new_rate=stats.mean(fmean(new) for new, _ in strata),
        change=stats.mean(differences),
        interval=stats.t_interval(differences),
        p_value=p_value,
        fell=p_value is not None and p_value <= HALF_LEVEL,
        confirmations=confirmed,
        unchecked=tuple(case.label for case in suspects if case.case.key not in tested),
        declined=manifest.no_confirm,
        broken=tuple(change for change in flipped if change.broken),
        fixed=tuple(change for change in flipped if not change.broken),
        not_compared=tuple(case.label for case in unpaired if case.new.marks or not pinned_marks(manifest, case)),
    )
