"""The lazy gate's first look at a case: as few runs as will clear it, or make it a suspect.

The new version runs once. If that failed an assertion, it runs again. Only if that fails too is the older version
asked. A pin spares most runs of the older version, so there a third run breaks a tie between the first two. These runs
confirm nothing: they pick what is worth a test.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from skill_evals.analysis import scores
from skill_evals.analysis.cases import Count
from skill_evals.analysis.gate.case_pairs import CasePair
from skill_evals.analysis.gate.confirmation import graded_marks
from skill_evals.analysis.scores import ArmRuns, CaseRuns, Marks

MOST_REPEATS = 2
MOST_PROBES = 2
"""One unlucky run of the older version must not excuse a lost assertion."""


@dataclass
class Screening:
    """What the first runs of one case showed, and which of them it needs."""

    case: CaseRuns
    pinned: Sequence[Marks]
    """Empty against an old version."""
    new: list[Marks] = field(default_factory=list)
    """Of the runs that it has read and that have grades, as is `probed` of the older version's."""
    probed: list[Marks] = field(default_factory=list)
    repeats: int = 0
    """The further runs that it wants of the new version, which are the case's first fresh runs."""
    probes: int = 0
    """The runs that it wants of the older version."""
    is_waiting: bool = False
    """Whether a run that it wants has not been made."""

    @property
    def old(self) -> list[Marks]:
        return [*self.pinned, *self.probed]

    @property
    def failing(self) -> list[str]:
        """The assertions that fail in most of the new version's runs."""
        return [name for name, results in scores.tally(self.new).items() if fmean(results) < 0.5]

    @property
    def lost(self) -> list[str]:
        """The assertions that make it a suspect.

        Those are the `failing` ones that pass in most of the older version's runs, or in one that it has just made.
        Two runs may also fail much and have no failure in common. Then they are all that fell.
        """
        if not self.keeps_failing:
            return []
        old = scores.tally(self.old)
        probed = scores.tally(self.probed)
        graded = [name for name in self.failing if name in old]
        lost = [name for name in graded if fmean(old[name]) > 0.5 or any(probed.get(name, ()))]
        if lost or self.pinned:
            return lost
        pair = self.pair
        return pair.fallen if pair and pair.has_fallen_far else []

    @property
    def failed_before(self) -> list[str]:
        """Those of `failing` that the older version never passed either."""
        old = scores.tally(self.old)
        return [name for name in self.failing if name in old and not any(old[name])]

    @property
    def unexplained(self) -> list[str]:
        """Those of `failing` on which the older version has no grade, for an error or a run that is missing."""
        old = scores.tally(self.old)
        return [name for name in self.failing if name not in old]

    @property
    def lacks_grades(self) -> bool:
        """Whether its first run says nothing, though it should. What this agent cannot be graded on is no such gap."""
        if self.new or not self.case.graded:
            return False
        gradings = [run.grading for run in self.case.new.usable if run.record.number == 1]
        if not gradings or gradings[0] is None:
            return True
        return any(not item.unsupported for item in gradings[0].ungraded)

    @property
    def keeps_failing(self) -> bool:
        """Whether most runs of the new version failed something, though maybe not the same thing."""
        return Count.of([all(marks.values()) for marks in self.new]).mostly_failed

    @property
    def pair(self) -> CasePair | None:
        return CasePair.of(self.case, self.new, self.old)


def screen(case: CaseRuns, pinned: Sequence[Marks] | None, *, may_repeat: bool, most_probes: int) -> Screening:
    """Replay the first runs of one case. With `pinned` marks, only the assertions that those guard are looked at."""
    found = Screening(case, pinned or ())
    if not _read(found, case.new, 1, found.new) or not found.keeps_failing:
        return found
    while may_repeat and _needs_a_repeat(found):
        found.repeats += 1
        if not _read(found, case.fresh_new, case.first_fresh_run + found.repeats - 1, found.new):
            return found
    if found.keeps_failing:
        _probe(found, most_probes)
    return found


def screen_again(first: Screening, most_probes: int) -> Screening | None:
    """Read the further runs that a cleared case got for another reason, such as a threshold.

    A lucky run may have cleared it. None unless an assertion fails in most of all its runs.
    """
    further = [run.record.number for run in first.case.new.runs if run.record.number > 1]
    if not further or not first.new or first.keeps_failing:
        return None
    found = replace(first, new=list(first.new), probed=[])
    for number in further:
        _read(found, found.case.new, number, found.new)
    if not found.failing:
        return None
    _probe(found, most_probes)
    return found


def _read(found: Screening, arm: ArmRuns, number: int, into: list[Marks]) -> bool:
    """Add the marks of one run, if it has any. False if the run has not been made."""
    run = next((run for run in arm.runs if run.record.number == number), None)
    if run is None:
        found.is_waiting = True
        return False
    marks = graded_marks(run)
    if found.pinned:
        marks = marks.only(scores.tally(found.pinned))
    if marks:
        into.append(marks)
    return True


def _probe(found: Screening, most_probes: int) -> None:
    while found.probes < most_probes and _needs_a_probe(found):
        found.probes += 1
        if not _read(found, found.case.probes, found.probes, found.probed):
            return


def _needs_a_repeat(found: Screening) -> bool:
    """Whether a case that failed its first run has yet to run again or, against a pin, to break a tie."""
    if found.repeats == 0:
        return True
    if found.repeats == MOST_REPEATS or not found.pinned:
        return False
    return [False, True] in scores.tally(found.new).values()


def _needs_a_probe(found: Screening) -> bool:
    """Whether too little is known of the older version. A pinned run says as much as one that is made now."""
    if not found.old:
        return True
    old = scores.tally(found.old)
    not_lost = [name for name in found.failing if name not in found.lost]
    return any(old.get(name, []).count(False) < MOST_PROBES for name in not_lost)
