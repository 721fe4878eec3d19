"""What each section of a skill adds, from runs with and without it."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from statistics import NormalDist, fmean, variance
from typing import Literal

from skill_evals.analysis import stats
from skill_evals.records import Provenance, Versioned
from skill_evals_runner.data import Data

NEGLIGIBLE = 0.10
_MOST_RUNS = 1000
Worth = Literal[
    "earns its place", "does harm", "dead weight", "too few runs to tell", "nothing to lose", "not measured"
]


class SectionWorth(Data):
    """What the skill loses without one section."""

    title: str
    tokens: int
    """Estimated from its length."""
    worth: Worth
    cases: int = 0
    """Measured both with the section and without it."""
    runs: int = 0
    """The fewest that one of those cases has on either side."""
    loss: float | None = None
    """The pass rate with the section minus the pass rate without it."""
    loss_at_most: float | None = None
    """On these cases; at 95% for all the sections together."""
    p_value: float | None = None
    """Two-sided, and adjusted for the number of sections."""
    points_per_1000_tokens: float | None = None
    runs_needed: int | None = None
    """To show dead weight, if the loss stays as it is."""


class Ablation(Versioned):
    """ablation.json."""

    skill: str
    path: str
    complete: bool
    stopped: str | None = None
    cases: int
    """As planned, as is `runs`."""
    runs: int
    pass_rate: float | None = None
    """Of the whole skill."""
    sections: tuple[SectionWorth, ...]
    """Those that add most for their length come first."""
    files: tuple[str, ...] = ()
    """The titles in `sections` that are files of the skill."""
    provenance: Provenance | None = None
    judge_model: str | None = None
    skill_hash: str | None = None
    suite_hash: str | None = None


def weigh(sections: Sequence[tuple[str, int, Sequence[stats.Stratum]]], runs: int) -> tuple[SectionWorth, ...]:
    """Each section is its title, its tokens, and each case's scores with it and without it."""
    level = stats.LEVEL / len(sections)
    paired = [[(new, old) for new, old in strata if new and old] for _, _, strata in sections]
    adjusted = stats.holm([stats.permutation_p(strata) for strata in paired])
    weighed = []
    for (title, tokens, planned), strata, p_value in zip(sections, paired, adjusted, strict=True):
        if not strata:
            weighed.append(SectionWorth(title=title, tokens=tokens, worth="not measured"))
            continue
        loss = stats.tidy(fmean(stats.differences(strata)))
        bound = min(1.0, loss + _margin(strata, level))
        fewest = min(len(cell) for stratum in strata for cell in stratum)
        as_planned = (len(strata), fewest) == (len(planned), runs)
        worth: Worth = "too few runs to tell"
        if p_value <= stats.LEVEL:
            worth = "earns its place" if loss > 0 else "does harm"
        elif fmean(fmean(whole) for whole, _ in strata) < NEGLIGIBLE:
            worth = "nothing to lose"
        elif bound < NEGLIGIBLE and len(strata) == len(planned):  # An unmeasured case may be the one that needs it.
            worth = "dead weight"
        weighed.append(
            SectionWorth(
                title=title,
                tokens=tokens,
                worth=worth,
                cases=len(strata),
                runs=fewest,
                loss=loss,
                loss_at_most=round(bound, 4),
                p_value=p_value,
                points_per_1000_tokens=round(100 * loss * 1000 / tokens, 1),
                runs_needed=_runs_needed(strata, level, loss, runs)
                if as_planned and worth == "too few runs to tell"
                else None,
            )
        )
    return tuple(sorted(weighed, key=lambda s: (s.loss is None, -(s.points_per_1000_tokens or 0), s.tokens)))


def _margin(strata: Sequence[stats.Stratum], level: float, times: float = 1) -> float:
    """Shaped as Wilson's bound is, so that runs that all agree still leave room for a rare failure.

    It is one-sided, from the noise between repeats. The sections share 5% equally as their `level`.
    """
    cases, cells = len(strata), [cell for stratum in strata for cell in stratum]
    if min(map(len, cells)) > 1:
        noise = sum(variance(cell) / len(cell) for cell in cells) / cases**2
    elif cases > 1:  # Without repeats, the spread between cases has to stand in for the noise.
        noise = variance(stats.differences(strata)) / cases
    else:
        noise = 0.5
    z = NormalDist().inv_cdf(1 - level)
    rare = z * z / (2 * times * cases * min(map(len, cells)))
    return rare + math.sqrt(z * z * noise / times + rare * rare)


def _runs_needed(strata: Sequence[stats.Stratum], level: float, loss: float, runs: int) -> int | None:
    more = range(runs + 1, _MOST_RUNS + 1)
    enough = bisect_left(more, True, key=lambda count: max(loss, 0) + _margin(strata, level, count / runs) < NEGLIGIBLE)
    return more[enough] if enough < len(more) else None
