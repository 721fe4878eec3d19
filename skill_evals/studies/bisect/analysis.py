"""Telling versions in which a case works from those in which it does not, through the noise of single runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from skill_evals.analysis import scores, stats
from skill_evals.analysis.scores import Marks
from skill_evals.records import Version, Versioned
from skill_evals_runner.data import Data


class BisectionStep(Data):
    """One version that the search tested."""

    version: Version
    runs: int
    pass_rate: float
    """Of the assertions that fell."""


class Bisection(Versioned):
    """bisection.json."""

    skill: str
    path: str
    result: Literal["found", "unconfirmed", "not_broken", "unfinished"]
    """`unconfirmed`: the search ended on a commit, but fresh runs could not tell it from the one before."""
    stopped: str | None = None
    versions: int
    case: str | None = None
    assertions: tuple[str, ...] = ()
    first_bad: Version | None = None
    last_good: Version | None = None
    untested: tuple[str, ...] = ()
    """Commits between those two in which the skill cannot be read. Any of them may be the cause instead."""
    p_value: float | None = None
    """One-sided, on fresh runs of those two."""
    diff: str | None = None
    steps: tuple[BisectionStep, ...] = ()


@dataclass(frozen=True)
class Fall:
    """How one case differs between a good version and a bad one."""

    case: str
    assertions: tuple[str, ...]
    good: float
    bad: float

    def scores(self, runs: Sequence[Marks]) -> list[float]:
        return scores.rates(runs, self.assertions)

    def p_value(self, good: Sequence[Marks], bad: Sequence[Marks]) -> float:
        return stats.permutation_p([(self.scores(bad), self.scores(good))], "less")

    def is_bad(self, runs: Sequence[Marks]) -> bool:
        return fmean(self.scores(runs)) < (self.good + self.bad) / 2

    def is_clear(self, runs: Sequence[Marks]) -> bool:
        """Whether the runs score much nearer to one end than to the other."""
        return abs(fmean(self.scores(runs)) - (self.good + self.bad) / 2) >= (self.good - self.bad) / 3


def worst_fall(good: Mapping[str, Sequence[Marks]], bad: Mapping[str, Sequence[Marks]]) -> Fall | None:
    """Find the case that fell most from the good version to the bad one. Each holds its runs by case."""
    falls = [_fall(case, runs, bad.get(case, ())) for case, runs in good.items()]
    return max(filter(None, falls), key=lambda fall: fall.good - fall.bad, default=None)


def _fall(case: str, good: Sequence[Marks], bad: Sequence[Marks]) -> Fall | None:
    before = scores.tally(good)
    after = scores.tally(bad)
    drops = {text: fmean(before[text]) - fmean(after[text]) for text in before if text in after}
    worst = max(drops.values(), default=0)
    if worst <= stats.TOLERANCE:
        return None
    # Assertions that only wobbled would blur the one that broke.
    fallen = tuple(text for text, drop in drops.items() if drop >= worst / 2)
    return Fall(case, fallen, good=fmean(scores.rates(good, fallen)), bad=fmean(scores.rates(bad, fallen)))
