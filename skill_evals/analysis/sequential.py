"""Statistics that stay valid when the results are looked at after every round. Nothing here knows of skills.

Each look is another chance of a false verdict, so each gets a level below 5%. The first six share one level, as in
Pocock's design, and later ones get less and less. The levels depend on the round alone. So they hold whatever ends the
rounds, and however often the limit is raised afterwards.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist

from skill_evals.analysis import stats
from skill_evals.analysis.stats import Alternative, Stratum

LAST_ROUND = 30
"""The level of a later one would be below the least p-value that the draws of a permutation test can give."""
_EQUAL_ROUNDS = 6
_DECAY = 3
_ROUND_LEVEL = 0.0125
_EXPONENT = 0.9
"""With no true difference, some round reaches `_ROUND_LEVEL` with a chance of 5%, and reaches x times that level with a
chance of at most 5% times x to this power. `benchmarks/lift_simulation.py --only levels` derives both, by integration.
"""
_EXACT_STEPS = 50_000
"""Fewer than a single test gets, since every round is tested whenever the result is read."""
_NORMAL = NormalDist()


def level(round_number: int) -> float:
    """The two-sided p-value that gives a verdict in this round."""
    return _ROUND_LEVEL * min(1.0, _EQUAL_ROUNDS / round_number) ** _DECAY


def critical_z(round_number: int) -> float:
    """How many standard errors a difference must measure to get a verdict in this round."""
    return _NORMAL.inv_cdf(1 - level(round_number) / 2)


def extra_errors(round_number: int) -> float:
    """How many more standard errors that is than a single look would ask for. An interval is wider by as many."""
    return critical_z(round_number) - _NORMAL.inv_cdf(1 - stats.LEVEL / 2)


def adjusted(single_p: float, round_number: int, alternative: Alternative = "two-sided") -> float:
    """Turn one round's p-value into the chance that any round would look as extreme. Read it as any other p-value."""
    share = 1.0 if alternative == "two-sided" else 0.5
    times_the_level = single_p / (share * level(round_number))
    overall = share * stats.LEVEL * math.pow(times_the_level, _EXPONENT)
    return min(1.0, float(f"{overall:.12g}"))


def p_value(looks: Mapping[int, Sequence[Stratum]], alternative: Alternative = "two-sided") -> float:
    """The permutation test's p-value over several looks: the strata as they stood after each round, by its number."""
    least = 1.0
    for number, strata in looks.items():
        single_p = stats.permutation_p(strata, alternative, _EXACT_STEPS)
        least = min(least, adjusted(single_p, number, alternative))
    return least


def first_round(strata: int) -> int:
    """The first round after which this many strata, one or more, could give a verdict."""
    number = 1
    while not stats.can_conclude([(number, number)] * strata, level(number)):
        number += 1
    return number


def chance_of_verdict(strata: Sequence[Stratum], done: int, last: int) -> float:
    """The chance that round `last` would give a verdict, from the scores of `done` rounds. No side may be empty.

    This is the predictive probability, in the normal approximation. The true difference is taken to be the one seen,
    give or take its standard error. It decides only whether to go on, so it has no bearing on false verdicts.
    """
    pooled = math.fsum(stats.squares([*new, *old]) / (len(new) + len(old) - 1) for new, old in strata)
    if pooled < stats.TOLERANCE:
        return 0.0
    needed = critical_z(last) * math.sqrt(2 * pooled / last)
    margin = abs(math.fsum(stats.differences(strata))) - needed
    noise = math.fsum(map(_noise, strata))
    spread = math.sqrt(2 * noise * (1 / done - 1 / last))
    if spread < stats.TOLERANCE:
        return 1.0 if margin >= 0 else 0.0
    return _NORMAL.cdf(margin / spread)


def _noise(stratum: Stratum) -> float:
    """The variance of a score between repeats. Without repeats, all of the difference may be noise."""
    new, old = stratum
    freedom = len(new) + len(old) - 2
    if not freedom:
        return (new[0] - old[0]) ** 2 / 2
    return (stats.squares(new) + stats.squares(old)) / freedom
