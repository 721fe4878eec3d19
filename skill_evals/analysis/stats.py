"""Statistics that hold on small samples. Nothing here knows of skills."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from decimal import Context, Decimal, localcontext
from fractions import Fraction
from functools import lru_cache
from itertools import combinations
from statistics import NormalDist, fmean
from typing import Literal

Interval = tuple[float, float]
Stratum = tuple[Sequence[float], Sequence[float]]
"""The scores of one case or query: under the new condition, and under the one it is compared with."""
Alternative = Literal["two-sided", "greater", "less"]

LEVEL = 0.05
_POWER = 0.8
TOLERANCE = 1e-9
"""Scores are ratios of small counts, so two that are closer than this differ by rounding alone."""
DRAWS = 9_999
_EXACT_STEPS = 500_000
_LISTED_SUBSETS = 5_000
"""Up to this many, drawing from a list of a stratum's subsets is quicker than drawing their members."""
_SEED = 0
_PI = Decimal("3.14159265358979323846264338328")


def tidy(value: float) -> float:
    """Drop rounding dust, and with it the sign of a zero."""
    return round(value, 12) + 0.0


def mean(values: Iterable[float | None]) -> float | None:
    """Return the mean of the values that were measured, or None if none was."""
    known = [value for value in values if value is not None]
    return tidy(fmean(known)) if known else None


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def difference(new: float | None, old: float | None) -> float | None:
    return None if new is None or old is None else round(new - old, 10) + 0.0


def squares(values: Sequence[float]) -> float:
    """The sum of squared distances from the mean."""
    centre = fmean(values)
    return math.fsum((value - centre) ** 2 for value in values)


def stddev(values: Sequence[float]) -> float | None:
    return tidy(math.sqrt(squares(values) / (len(values) - 1))) if len(values) > 1 else None


def wilson(successes: int, trials: int) -> Interval | None:
    """The 95% Wilson score interval of a proportion."""
    if not trials:
        return None
    z = NormalDist().inv_cdf(1 - LEVEL / 2)
    centre = (successes + z * z / 2) / (trials + z * z)
    reach = z * math.sqrt(successes * (trials - successes) / trials + z * z / 4) / (trials + z * z)
    return tidy(centre - reach), tidy(centre + reach)


@lru_cache(maxsize=256)
def t_quantile(probability: float, freedom: int) -> float:
    """Student's t, for a probability from a half up, by Newton's method from the normal quantile.

    P(|T| < t) is t, times the density of |T| at t, times a hypergeometric series. In floats, its rounding errors would
    reach the twelfth decimal, which is stored.
    """
    with localcontext(Context(prec=30)):
        ratios = (Decimal(n + 1) / n for n in range(2 - freedom % 2, freedom, 2))
        peak = math.prod(ratios, start=2 / _PI if freedom % 2 else Decimal(1)) / Decimal(freedom).sqrt()
        t = Decimal(NormalDist().inv_cdf(probability))
        step = Decimal(1)
        while step > 1e-12:
            x = t * t / (freedom + t * t)
            terms = [Decimal(1)]
            while terms[-1] > 1e-24:
                terms.append(terms[-1] * x * (freedom - 1 + 2 * len(terms)) / (1 + 2 * len(terms)))
            density = peak * (1 - x).sqrt() ** (freedom + 1)
            step = (2 * Decimal(probability) - 1) / density - t * sum(terms)
            t += step
    return float(t)


def detectable_errors(freedom: int) -> float:
    """Return how many standard errors a change must measure to get a verdict four times in five."""
    return t_quantile(1 - LEVEL / 2, freedom) + t_quantile(_POWER, freedom)


def t_interval(differences: Sequence[float], extra_errors: float = 0.0) -> Interval | None:
    """The 95% interval of a mean difference in rates, clipped to ±1. None if the differences do not vary.

    It reaches `extra_errors` standard errors further on each side.
    """
    spread = stddev(differences)
    if spread is None or spread < TOLERANCE:
        return None
    centre = fmean(differences)
    errors = t_quantile(1 - LEVEL / 2, len(differences) - 1) + extra_errors
    reach = errors * spread / math.sqrt(len(differences))
    return tidy(max(-1.0, centre - reach)), tidy(min(1.0, centre + reach))


def bootstrap_interval(differences: Sequence[float]) -> Interval | None:
    """The seeded 95% percentile interval of a mean. It is too narrow below about 20 values."""
    if (stddev(differences) or 0) < TOLERANCE:
        return None
    import numpy as np

    values, counts = np.unique(np.round(differences, 12), return_counts=True)
    size = len(differences)
    means = np.random.default_rng(_SEED).multinomial(size, counts / size, DRAWS) @ values / size
    low, high = np.quantile(means, [LEVEL / 2, 1 - LEVEL / 2])
    return tidy(float(low)), tidy(float(high))


def differences(strata: Iterable[Stratum]) -> list[float]:
    """Return each stratum's new mean minus its old one."""
    return [fmean(new) - fmean(old) for new, old in strata]


def sizes(strata: Iterable[Stratum]) -> list[tuple[int, int]]:
    """Return the number of scores on each side of each stratum."""
    return [(len(new), len(old)) for new, old in strata]


def permutation_p(
    strata: Iterable[Stratum], alternative: Alternative = "two-sided", exact_steps: int = _EXACT_STEPS
) -> float:
    """The p-value of the mean difference, new minus old, when labels are permuted within each stratum.

    Exact within `exact_steps`, and otherwise from seeded draws. A stratum with an empty side is left out.
    """
    informative = []
    for new, old in strata:
        if new and old and len({*new, *old}) > 1:
            informative.append((tuple(sorted(new)), tuple(sorted(old))))
    return _permutation_p(tuple(sorted(informative)), alternative, exact_steps)


@lru_cache(maxsize=1024)
def _permutation_p(informative: tuple[Stratum, ...], alternative: Alternative, exact_steps: int) -> float:
    """Cached, because the schedule repeats the tests of all earlier rounds whenever a run finishes."""
    observed = math.fsum(differences(informative))

    def extreme(total: float) -> bool:
        if alternative == "two-sided":
            return abs(total) >= abs(observed) - TOLERANCE
        return total >= observed - TOLERANCE if alternative == "greater" else total <= observed + TOLERANCE

    exact = _exact_null(informative, exact_steps)
    if exact is not None:
        tail = math.fsum(chance for total, chance in exact if extreme(total))
        return min(1.0, float(f"{tail:.12g}"))
    return (1 + sum(map(extreme, _sampled_null(informative)))) / (1 + DRAWS)


def smallest_p(sizes: Iterable[tuple[int, int]], alternative: Alternative = "two-sided") -> float:
    """The least that `permutation_p` could give for strata of these sizes, whatever the scores."""
    least = 1.0
    mirrored = alternative == "two-sided"
    for new, old in sizes:
        least *= 1 / math.comb(new + old, new)
        if new != old:
            mirrored = False
    return min(1.0, 2 * least if mirrored else least)


def can_conclude(sizes: Iterable[tuple[int, int]], level: float = LEVEL) -> bool:
    """Whether strata of these sizes could reach this two-sided level, whatever their scores."""
    return smallest_p(sizes) <= level


@lru_cache(maxsize=4096)
def _ratio(value: float) -> Fraction:
    """The ratio of small counts that a score stands for, if it is one."""
    near = Fraction(value).limit_denominator(10**6)
    return near if abs(value - near) < 1e-14 else Fraction(value)


def _exact_null(strata: Sequence[Stratum], most_steps: int) -> list[tuple[float, float]] | None:
    """Each possible sum of differences with its chance. Sums are kept as whole numbers so that equal ones merge."""
    ratios = {value: _ratio(value) for new, old in strata for value in (*new, *old)}
    unit = math.lcm(*(ratio.denominator for ratio in ratios.values()))
    whole = {value: ratio.numerator * (unit // ratio.denominator) for value, ratio in ratios.items()}
    size = math.lcm(*(len(side) for stratum in strata for side in stratum))
    null = {0: 1.0}
    steps = 0
    for new, old in strata:
        pooled = [whole[value] for value in (*new, *old)]
        sums = _subset_sums(pooled, len(new))
        if sums is None:
            return None
        steps += len(null) * len(sums)
        if steps > most_steps:
            return None
        everything = sum(pooled)
        merged = defaultdict[int, float](float)
        for part, chance in sums.items():
            shift = part * (size // len(new)) - (everything - part) * (size // len(old))
            for total, before in null.items():
                merged[total + shift] += before * chance
        null = merged
    return [(total / (unit * size), chance) for total, chance in null.items()]


def _subset_sums(values: Sequence[int], size: int) -> dict[int, float] | None:
    """The chance of each sum of `size` values drawn without replacement. None if that takes too long."""
    ways = {(0, 0): 1}  # By how many values were taken, and their sum.
    left = len(values)
    steps = 0
    for value, count in Counter(values).items():
        left -= count
        choices = [math.comb(count, more) for more in range(count + 1)]
        grown = defaultdict[tuple[int, int], int](int)
        for (taken, total), before in ways.items():
            options = range(max(0, size - taken - left), min(count, size - taken) + 1)
            steps += len(options)
            if steps > _EXACT_STEPS // 10:
                return None
            for more in options:
                grown[taken + more, total + more * value] += before * choices[more]
        ways = grown
    subsets = math.comb(len(values), size)
    return {total: count / subsets for (_, total), count in ways.items()}


def _sampled_null(strata: Sequence[Stratum]) -> list[float]:
    import numpy as np

    generator = np.random.default_rng(_SEED)
    totals = np.zeros(DRAWS)
    for new, old in strata:
        pooled = [*new, *old]
        if math.comb(len(pooled), len(new)) <= _LISTED_SUBSETS:
            part = generator.choice([sum(chosen) for chosen in combinations(pooled, len(new))], DRAWS)
        else:
            values, counts = np.unique(pooled, return_counts=True)
            part = (generator.multivariate_hypergeometric(counts, len(new), DRAWS) * values).sum(axis=1)
        totals += part / len(new) - (sum(pooled) - part) / len(old)
    return [float(total) for total in totals]


def bet(seen: Stratum, new: float, old: float, most_staked: float) -> float:
    """What a bet that `new` is below `old` multiplies wealth by. Scores are from 0 to 1, and `seen` are earlier ones.

    If both have the same mean m, the factor's expectation is 1 - (stake * (m - centre))^2, which is at most 1, and it
    is no more if the new mean is higher. So by Ville's inequality, wealth that starts at 1 ever reaches 1/p with a
    chance of at most p. The stake approximates Kelly's, from `seen` and half a pass and half a fail on each side.
    """
    new_mean, old_mean = ((math.fsum(side) + 0.5) / (len(side) + 1) for side in seen)
    centre = (new_mean + old_mean) / 2
    pooled = [*seen[0], *seen[1], 0, 1]
    variance = fmean((score - centre) ** 2 for score in pooled)
    stake = max(0.0, min((old_mean - new_mean) / 2 / variance, most_staked / max(centre, 1 - centre)))
    return (1 + stake * (old - centre)) * (1 - stake * (new - centre))


def sign_p(wins: int, losses: int) -> float:
    """The exact two-sided sign test. On the discordant pairs of pass/fail results it is McNemar's."""
    trials = wins + losses
    term = tail = 1
    for count in range(min(wins, losses)):
        term = term * (trials - count) // (count + 1)
        tail += term
    return min(1.0, 2 * tail / (1 << trials))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust the p-values for testing them all, by Holm's method. They keep their order."""
    adjusted = [1.0] * len(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
        adjusted[index] = highest
    return adjusted


def pass_at_k(passes: int, runs: int, k: int) -> float:
    """The unbiased estimate of the chance that at least one of k runs passes."""
    return tidy(1 - pass_all_k(runs - passes, runs, k))


def pass_all_k(passes: int, runs: int, k: int) -> float:
    """The unbiased estimate of the chance that all of k runs pass, written pass^k."""
    return math.comb(passes, k) / math.comb(runs, k)
