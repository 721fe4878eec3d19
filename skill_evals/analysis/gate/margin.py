"""Whether a figure is so near its threshold that another round of runs might put it on the other side.

The margin is a number of standard errors. Before the third round, the runs say too little about their own noise, so
the noise is taken to be what a figure on the line could have. From then on it is the noise that was seen.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, variance

from skill_evals.analysis import scores, stats
from skill_evals.analysis.scores import CaseRuns
from skill_evals.records import StoredRun
from skill_evals.settings import Thresholds

ROUNDS_TO_SEE_NOISE = 3
_MARGIN = 1.5
"""With normal noise, a stop at the first round is then wrong more often than three rounds only below 1 in 5,000."""
_MARGIN_OF_EARLY_MISS = 3
"""A miss is the figure that an author will study, and stopping at the first low one would make it look too low."""
_CORRELATION = 0.5
"""Assumed between the assertions of one run, which tend to fail together."""
_VARIATION = 0.5
"""The assumed standard deviation of a run's cost or time, as a share of its mean."""


@dataclass(frozen=True)
class Line:
    """A threshold on a figure that the runs of cases give."""

    name: str
    limit: float
    of_run: Callable[[StoredRun], float | None]

    @property
    def is_pass_rate(self) -> bool:
        return self.name == "min_pass_rate"

    def cases(self, cases: Sequence[CaseRuns]) -> list[CaseRuns]:
        """Those that the figure is made of."""
        return [case for case in cases if case.in_lift or not self.is_pass_rate]

    def rounds(self, cases: Sequence[CaseRuns], least: int, most: int) -> tuple[int, bool]:
        """How many rounds it needs so far, and whether the figure is then still near it, or not known yet."""
        cases = self.cases(cases)
        rounds = least
        while all(_has_rounds(case, rounds) for case in cases):
            if not self._is_near(cases, rounds):
                return rounds, False
            if rounds >= most:
                break
            rounds += 1
        return rounds, True

    def lacks_rounds(self, cases: Sequence[CaseRuns], max_runs: int) -> bool:
        """Whether the figure rests on too few runs to say which side it is on, as when the threshold is new."""
        rounds, _ = self.rounds(cases, 1, min(ROUNDS_TO_SEE_NOISE, max_runs))
        return not all(_has_rounds(case, rounds) for case in self.cases(cases))

    def _is_near(self, cases: Sequence[CaseRuns], rounds: int) -> bool:
        measured = [(case, values) for case in cases if (values := self._values(case, rounds))]
        if not measured:  # More errors, or more runs without a price, would not help.
            return False
        figure = fmean(fmean(values) for _, values in measured)
        if self.is_pass_rate and self._is_certain(figure):
            return False
        noise = 0.0
        for case, values in measured:
            is_seen = rounds >= ROUNDS_TO_SEE_NOISE and len(values) > 1
            noise += (variance(values) if is_seen else self._assumed_variance(case, figure)) / len(values)
        distance = abs(figure - self.limit)
        is_early = rounds < ROUNDS_TO_SEE_NOISE
        if is_early and distance <= stats.TOLERANCE:
            return True
        misses = figure < self.limit if self.is_pass_rate else figure > self.limit
        margin = _MARGIN_OF_EARLY_MISS if is_early and misses else _MARGIN
        return distance < margin * math.sqrt(noise) / len(measured) - stats.TOLERANCE

    def _is_certain(self, pass_rate: float) -> bool:
        """Any rate meets a minimum of 0, and no later run can make up for a failure under a minimum of 1."""
        return self.limit == 0 or (self.limit == 1 and pass_rate < 1)

    def _values(self, case: CaseRuns, rounds: int) -> list[float]:
        values = (self.of_run(run) for run in case.new.usable if run.record.number <= rounds)
        return [value for value in values if value is not None]

    def _assumed_variance(self, case: CaseRuns, figure: float) -> float:
        if not self.is_pass_rate:
            return (_VARIATION * max(self.limit, figure)) ** 2
        weights = [check.weight for check in case.case.checks if check.supported and not check.about_skill] or [1]
        independent = sum(weight**2 for weight in weights) / sum(weights) ** 2
        return self.limit * (1 - self.limit) * (_CORRELATION + (1 - _CORRELATION) * independent)


def lines_of(limits: Thresholds) -> list[Line]:
    """The thresholds that are set, apart from those on triggers. A query always gets the runs for its majority."""
    lines = []
    if limits.min_pass_rate is not None:
        lines.append(Line("min_pass_rate", limits.min_pass_rate, lambda run: scores.rate(scores.lift_marks(run))))
    if limits.max_cost is not None:
        lines.append(Line("max_cost", limits.max_cost, scores.cost))
    if limits.max_seconds is not None:
        lines.append(Line("max_seconds", limits.max_seconds, scores.seconds))
    return lines


def _has_rounds(case: CaseRuns, rounds: int) -> bool:
    return sum(run.record.number <= rounds for run in case.new.runs) == rounds
