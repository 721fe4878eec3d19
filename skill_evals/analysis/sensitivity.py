"""How small a change a suite could see."""

import math
from collections.abc import Sequence
from statistics import fmean

from skill_evals.analysis import looks, sequential, stats
from skill_evals.analysis.scores import CaseRuns
from skill_evals.analysis.verdict import headline_cases
from skill_evals_runner.data import Data

_TARGETS = (0.2, 0.1, 0.05)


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
    """The `--runs` with which it could or, under `--runs auto`, the `--max-runs`."""


def sensitivity(cases: Sequence[CaseRuns]) -> Sensitivity | None:
    """Estimate the smallest change that this suite could detect, from the noise between its repeats."""
    counted = [case for case in headline_cases(cases) if case.new.scores]
    if not counted:
        return None
    sizes = []
    samples = []
    for case in counted:
        # Without a baseline, this speaks of a comparison with another arm of the same size.
        other = case.base if case.paired else case.new
        sizes.append((len(case.new.scores), len(other.scores)))
        samples.append(case.new.scores)
        if case.base.scores:
            samples.append(case.base.scores)
    freedom = sum(len(scores) - 1 for scores in samples)
    noise = None
    if freedom:
        noise = stats.tidy(math.sqrt(sum(map(stats.squares, samples)) / freedom))
    pairs = looks.lift_pairs(counted)
    rounds = looks.common_rounds(pairs)
    if rounds is not None:  # Runs beyond the last round are in no test.
        sizes = stats.sizes(looks.scores_after(pairs, rounds)) or sizes
    if rounds is None and not stats.can_conclude(sizes):
        enough = next(runs for runs in range(1, 10) if stats.can_conclude([(runs, runs)] * len(sizes)))
        return Sensitivity(noise=noise, can_conclude=False, runs_to_conclude=enough)
    if rounds is not None and not stats.can_conclude(sizes, sequential.level(rounds)):
        return Sensitivity(noise=noise, can_conclude=False, runs_to_conclude=sequential.first_round(len(sizes)))
    if not noise:
        return Sensitivity(noise=noise, can_conclude=True)
    errors = stats.detectable_errors(freedom)
    if rounds is not None:
        errors += sequential.extra_errors(rounds)
    return _sensitivity_to_noise(noise, errors, sizes)


def _sensitivity_to_noise(noise: float, errors: float, sizes: Sequence[tuple[int, int]]) -> Sensitivity:
    weight = fmean(1 / new + 1 / old for new, old in sizes)
    reach = noise * errors
    detectable = reach * math.sqrt(weight / len(sizes))
    needs = []
    for change in _TARGETS:
        if change < detectable:
            runs = math.ceil(2 * (reach / change) ** 2 / len(sizes))
            cases = math.ceil(weight * (reach / change) ** 2)
            needs.append(Need(change=change, runs=runs, cases=cases))
    return Sensitivity(noise=noise, detectable=min(1.0, stats.tidy(detectable)), needs=tuple(needs), can_conclude=True)
