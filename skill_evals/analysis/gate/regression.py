"""This version against an older one: did the suite fall, and did a single case break?

A suite-wide test misses most single broken cases, and testing every case alone raises false alarms. So the runs that
the user asked for only nominate suspects, which are then tested on fresh runs. docs/statistics.md has the figures.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Literal

from skill_evals.analysis import scores, stats
from skill_evals.analysis.cases import Count
from skill_evals.analysis.gate import confirmation
from skill_evals.analysis.gate.confirmation import HALF_LEVEL, Decision, Outcome, Suspect
from skill_evals.analysis.gate.pin import pinned_marks
from skill_evals.analysis.scores import CaseRuns, Marks
from skill_evals.records import OLD_SKILL, Manifest, Results, Version
from skill_evals_runner.data import Data

_SUSPECT_FALL = 0.35


class Flip(Data):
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
    """Fresh runs per arm: those that settled it, or that it is waiting for."""
    new_scores: tuple[float, ...]
    old_scores: tuple[float, ...]
    """Of fresh runs or, if the pinned version could not be run, from the pin."""
    new_rate: float | None
    old_rate: float | None
    p_value: float | None
    """One-sided, and adjusted for testing several cases."""
    outcome: Outcome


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
    broken: tuple[Flip, ...]
    fixed: tuple[Flip, ...]
    not_compared: tuple[str, ...]
    """Cases that are not in the pin, or have changed since."""
    untestable: tuple[str, ...] = ()
    """Those of `unchecked` that lost an assertion outright, with too few pinned runs for any test to confirm it."""

    @property
    def confirmed(self) -> list[Confirmation]:
        return [item for item in self.confirmations if item.outcome == "confirmed"]


@dataclass(frozen=True)
class _CasePair:
    """One case's marks in both versions, on the assertions that both were graded on."""

    case: CaseRuns
    new: Sequence[Marks]
    old: Sequence[Marks]

    @cached_property
    def stratum(self) -> stats.Stratum | None:
        """Its scores in the suite's test. None if nothing in it counts towards the lift."""
        counted = scores.tally(self.case.new.marks) if self.case.in_lift else {}
        new, old = scores.rates(self.new, counted), scores.rates(self.old, counted)
        return (new, old) if new and old else None

    @cached_property
    def fall(self) -> float:
        return stats.tidy(-stats.differences([self.stratum or (scores.rates(self.new), scores.rates(self.old))])[0])

    @cached_property
    def assertions(self) -> dict[str, tuple[list[bool], list[bool]]]:
        old = scores.tally(self.old)
        return {text: (new, old[text]) for text, new in scores.tally(self.new).items() if text in old}

    @property
    def fallen(self) -> list[str]:
        return [text for text, (new, old) in self.assertions.items() if fmean(new) < fmean(old) - stats.TOLERANCE]

    @property
    def lost_an_assertion(self) -> bool:
        return any(all(old) and not any(new) for new, old in self.assertions.values())

    @property
    def looks_broken(self) -> bool:
        # One lost assertion among many hardly moves the case's rate, yet it is the commonest way for an edit to break.
        return self.lost_an_assertion or (self.fall >= _SUSPECT_FALL and bool(self.fallen))


def changes(case: str, new: Sequence[Marks], old: Sequence[Marks]) -> list[Flip]:
    before, found = scores.tally(old), []
    for text, results in scores.tally(new).items():
        now, was = Count.of(results), Count.of(before.get(text, ()))
        if (now.mostly_failed and was.mostly_passed) or (now.mostly_passed and was.mostly_failed):
            found.append(Flip(case=case, assertion=text, old=was, new=now))
    return found


def lost_outright(broken: Sequence[Flip]) -> tuple[str, ...]:
    """The cases with an assertion that always passed on the old side, and never on the new."""
    return tuple(
        dict.fromkeys(item.case for item in broken if item.old.passed == item.old.graded and not item.new.passed)
    )


def _shared(new: Sequence[Marks], old: Sequence[Marks]) -> tuple[list[Marks], list[Marks]]:
    """Both sides, on the assertions that they have in common.

    A run that lacks one of those grades has a score on easier or harder ground, so it counts only if none is whole.
    """
    common = set[str]().union(*new) & set[str]().union(*old)

    def kept(runs: Sequence[Marks]) -> list[Marks]:
        parts: list[Marks] = [part for marks in runs if (part := {t: marks[t] for t in marks if t in common})]
        return [part for part in parts if len(part) == len(common)] or parts

    return kept(new), kept(old)


def _pairs(manifest: Manifest, cases: Sequence[CaseRuns]) -> list[_CasePair]:
    pinned, pairs = pinned_marks(manifest, cases), []
    for case in cases:
        old = case.base.all_marks if manifest.baseline_arm == OLD_SKILL else pinned.get(case.case.key, [])
        # Under the fixed rule, nothing outside the lift was a suspect.
        new = case.new.all_marks if manifest.confirmation != "fixed" else case.new.marks if case.in_lift else []
        pairs.append(_CasePair(case, *_shared(new, old)))
    return [pair for pair in pairs if pair.new]


def _can_rerun_old(manifest: Manifest) -> bool:
    return manifest.baseline_arm == OLD_SKILL or manifest.old_version is not None


def _worst_first(manifest: Manifest, pairs: Sequence[_CasePair]) -> list[_CasePair]:
    """Those that look broken. Another tool's workspace cannot be given fresh runs, so it has no suspects."""
    looking = (pair for pair in pairs if manifest.kind != "imported" and pair.looks_broken)
    return sorted(looking, key=lambda pair: -pair.fall)


def _decisions(manifest: Manifest, pairs: Sequence[_CasePair]) -> list[tuple[_CasePair, Decision | None]]:
    """The cases to confirm, worst first, each with how far its test has come. None if no test could confirm it."""
    # Only --strict buys fresh runs for a pin. Those that were bought already count whatever the options are now.
    wanted = (manifest.baseline_arm == OLD_SKILL or manifest.strict) and not manifest.no_confirm
    if not wanted and not any(pair.case.fresh_new.all_marks for pair in pairs):
        return []
    worst = _worst_first(manifest, pairs)[: max(2, math.ceil(len(pairs) / 10))]
    suspects = [
        Suspect(pair.new, pair.old, pair.fallen, pair.case.fresh_new, pair.case.fresh_old, manifest.runs + 1)
        for pair in worst
    ]
    if manifest.confirmation == "fixed":
        decisions = confirmation.on_fixed_runs(suspects, len(pairs), reruns_old=_can_rerun_old(manifest))
    elif _can_rerun_old(manifest):
        decisions = [confirmation.against_fresh_runs(suspect, len(suspects)) for suspect in suspects]
    else:
        decisions = [confirmation.against_pinned_scores(suspect, len(pairs)) for suspect in suspects]
    return list(zip(worst, decisions, strict=True))


def confirmations(results: Results) -> dict[str, int]:
    """By case key, how many fresh runs each arm should have by now. Make them and ask again, until nothing changes.

    Those that exist are among them, so that one that errored is made again on `--resume`.
    """
    manifest, needed = results.manifest, {}
    for pair, decision in _decisions(manifest, _pairs(manifest, scores.by_case(results))):
        made = (run.record.number - manifest.runs for run in (*pair.case.fresh_new.runs, *pair.case.fresh_old.runs))
        if decision:
            needed[pair.case.case.key] = max([decision.runs, *made])
    return needed


def _confirmation(pair: _CasePair, decision: Decision) -> Confirmation:
    return Confirmation(
        key=pair.case.case.key,
        case=pair.case.label,
        assertions=tuple(pair.fallen),
        fall=pair.fall,
        planned=decision.runs,
        new_scores=tuple(decision.new),
        old_scores=tuple(decision.old),
        new_rate=stats.mean(decision.new),
        old_rate=stats.mean(decision.old),
        p_value=decision.p_value if decision.new and decision.old else None,
        outcome=decision.outcome,
    )


def regression(manifest: Manifest, cases: Sequence[CaseRuns]) -> Regression | None:
    pin = None if manifest.baseline_arm == OLD_SKILL else manifest.pin
    if not any(case.in_lift for case in cases) or (pin is None and manifest.baseline_arm != OLD_SKILL):
        return None
    pairs = _pairs(manifest, cases)
    strata = [pair.stratum for pair in pairs if pair.stratum]
    differences = stats.differences(strata)
    p_value = stats.permutation_p(strata, "less") if strata else None
    decisions = _decisions(manifest, pairs)
    confirmed = tuple(_confirmation(pair, decision) for pair, decision in decisions if decision)
    untestable = (pair for pair, decision in decisions if not decision and manifest.confirmation != "fixed")
    suspects = [pair.case for pair in _worst_first(manifest, pairs)]
    tested, compared = {item.key for item in confirmed}, {pair.case.case.key for pair in pairs if pair.stratum}
    unpaired = [case for case in cases if pin and case.in_lift and case.case.key not in compared]
    pinned = pinned_marks(manifest, cases) if unpaired else {}
    flipped = [change for pair in pairs for change in changes(pair.case.label, pair.new, pair.old)]
    return Regression(
        against="pin" if pin else "old_version",
        version=pin.version if pin else manifest.old_version,
        fresh=_can_rerun_old(manifest),
        cases=len(strata),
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
        not_compared=tuple(case.label for case in unpaired if case.new.marks or case.case.key not in pinned),
        untestable=tuple(pair.case.label for pair in untestable if pair.lost_an_assertion),
    )
