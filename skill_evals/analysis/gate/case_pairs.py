"""One case's marks in this version and in an older one, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from skill_evals.analysis import scores, stats
from skill_evals.analysis.cases import Count
from skill_evals.analysis.gate.coverage import Coverage
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.scores import CaseRuns, Marks
from skill_evals_runner.data import Data

_SUSPECT_FALL = 0.35
"""A case whose pass rate falls so far looks broken, whichever assertions it fails."""
_NEARLY_LOST = 0.75


class Counts(Data):
    """How often one assertion passed in each version."""

    case: str
    assertion: str
    old: Count
    new: Count

    @property
    def fall(self) -> float:
        return self.old.passed / self.old.graded - self.new.passed / self.new.graded


class Flip(Counts):
    """An assertion that passed in most runs of one version and failed in most runs of the other."""

    @property
    def broken(self) -> bool:
        return self.new.mostly_failed


@dataclass(frozen=True)
class CasePair:
    """One case's marks in both versions, on the assertions that both were graded on."""

    case: CaseRuns
    new: Sequence[Marks]
    old: Sequence[Marks]

    @classmethod
    def of(cls, case: CaseRuns, new: Sequence[Marks], old: Sequence[Marks]) -> "CasePair | None":
        """Narrow these runs to the assertions that both sides have. None if there are none."""
        common = set[str]().union(*new) & set[str]().union(*old)
        if not common:
            return None
        return cls(case, _on_common_ground(new, common), _on_common_ground(old, common))

    @cached_property
    def stratum(self) -> stats.Stratum | None:
        """Its scores in the suite's test. None if nothing in it counts towards the lift."""
        counted = scores.tally(self.case.new.marks) if self.case.in_lift else {}
        new = scores.rates(self.new, counted)
        old = scores.rates(self.old, counted)
        return (new, old) if new and old else None

    @cached_property
    def fall(self) -> float:
        """How much lower its pass rate is now."""
        stratum = self.stratum or (scores.rates(self.new), scores.rates(self.old))
        return stats.tidy(-stats.differences([stratum])[0])

    @cached_property
    def assertions(self) -> dict[str, tuple[list[bool], list[bool]]]:
        """Each assertion's new results and its old ones."""
        old = scores.tally(self.old)
        return {text: (new, old[text]) for text, new in scores.tally(self.new).items() if text in old}

    @property
    def fallen(self) -> list[str]:
        """The assertions that pass less often now."""
        return [text for text, (new, old) in self.assertions.items() if fmean(new) < fmean(old) - stats.TOLERANCE]

    @property
    def flips(self) -> list[Flip]:
        found = []
        for text, (new, old) in self.assertions.items():
            now = Count.of(new)
            was = Count.of(old)
            if (now.mostly_failed and was.mostly_passed) or (now.mostly_passed and was.mostly_failed):
                found.append(Flip(case=self.case.label, assertion=text, old=was, new=now))
        return found

    @property
    def lost_an_assertion(self) -> bool:
        return any(all(old) and not any(new) for new, old in self.assertions.values())

    @property
    def looks_broken(self) -> bool:
        # One lost assertion among many hardly moves the case's rate, yet it is the commonest way for an edit to break.
        if self.lost_an_assertion:
            return True
        # The more rounds there are, the likelier it is that one stray run hides such a loss.
        if self.case.new.adaptive and any(flip.fall >= _NEARLY_LOST - stats.TOLERANCE for flip in self.flips):
            return True
        return self.has_fallen_far

    @property
    def has_fallen_far(self) -> bool:
        return self.fall >= _SUSPECT_FALL and bool(self.fallen)


def lost_outright(broken: Sequence[Flip]) -> tuple[str, ...]:
    """The cases with an assertion that always passed on the old side, and never on the new."""
    lost = [flip.case for flip in broken if flip.old.passed == flip.old.graded and not flip.new.passed]
    return tuple(dict.fromkeys(lost))


def case_pairs(cases: Sequence[CaseRuns], policy: Policy, covered: Coverage | None) -> list[CasePair]:
    """The cases that have marks on both sides. The old side is the pin's if there is one, and else the baseline's.

    The lazy gate may have only one requested run a side, so there the fresh runs count too. Such pairs say what fell,
    and are no input for a test.
    """
    pairs = []
    for case in cases:
        new = case.new.all_marks
        old = case.base.all_marks
        if policy.is_lazy:
            new = [*new, *case.fresh_new.all_marks]
            old = [*old, *case.probes.all_marks, *case.fresh_old.all_marks]
        elif policy.confirmation == "fixed":  # Under that rule, nothing outside the lift is a suspect.
            new = case.new.marks if case.in_lift else []
        if pair := CasePair.of(case, new, covered.marks.get(case.case.key, ()) if covered else old):
            pairs.append(pair)
    return pairs


def _on_common_ground(runs: Sequence[Marks], common: set[str]) -> list[Marks]:
    """The marks of these runs on the assertions that both sides have.

    A run that lacks one of those grades has a score on easier or harder ground, so it counts only if none is whole.
    """
    narrowed = [marks.only(common) for marks in runs]
    whole = [marks for marks in narrowed if len(marks) == len(common)]
    return whole or [marks for marks in narrowed if marks]
