"""What each section of a skill adds, from runs with and without it."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from statistics import NormalDist, fmean, variance
from typing import Literal, NamedTuple

from skill_evals.analysis import stats
from skill_evals.analysis.verdict import decide_on_scores, direction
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


class SectionScores(NamedTuple):
    """What the cases scored with one section and without it."""

    title: str
    tokens: int
    strata: Sequence[stats.Stratum]
    """One for each planned case, even if a side of it has no score."""


def weigh(sections: Sequence[SectionScores], runs: int) -> tuple[SectionWorth, ...]:
    """Say what each section adds, with those that add most for their length first. `runs` is as planned."""
    level = stats.LEVEL / len(sections)
    verdicts = [decide_on_scores(section.strata) for section in sections]
    adjusted = stats.holm([1.0 if verdict.p_value is None else verdict.p_value for verdict in verdicts])
    weighed = []
    for section, verdict, p_value in zip(sections, verdicts, adjusted, strict=True):
        if verdict.lift is None:
            weighed.append(SectionWorth(title=section.title, tokens=section.tokens, worth="not measured"))
        else:
            weighed.append(_weigh_one(section, verdict.lift, p_value, level, runs))
    return tuple(sorted(weighed, key=_place_in_ranking))


def _place_in_ranking(section: SectionWorth) -> tuple[bool, float, int]:
    return section.loss is None, -(section.points_per_1000_tokens or 0), section.tokens


def _weigh_one(section: SectionScores, loss: float, p_value: float, level: float, runs: int) -> SectionWorth:
    strata = [(whole, without) for whole, without in section.strata if whole and without]
    bound = min(1.0, loss + _margin(strata, level))
    fewest = min(min(sides) for sides in stats.sizes(strata))
    has_every_case = len(strata) == len(section.strata)
    result = direction(loss, p_value)
    worth: Worth = "too few runs to tell"
    runs_needed = None
    if result == "better":
        worth = "earns its place"
    elif result == "worse":
        worth = "does harm"
    elif fmean(fmean(whole) for whole, _ in strata) < NEGLIGIBLE:
        worth = "nothing to lose"
    elif bound < NEGLIGIBLE and has_every_case:  # An unmeasured case may be the one that needs it.
        worth = "dead weight"
    elif has_every_case and fewest == runs:
        runs_needed = _runs_needed(strata, level, loss, runs)
    return SectionWorth(
        title=section.title,
        tokens=section.tokens,
        worth=worth,
        cases=len(strata),
        runs=fewest,
        loss=loss,
        loss_at_most=round(bound, 4),
        p_value=p_value,
        points_per_1000_tokens=round(100 * loss * 1000 / section.tokens, 1),
        runs_needed=runs_needed,
    )


def _margin(strata: Sequence[stats.Stratum], level: float, times: float = 1) -> float:
    """Return how much more than its measured loss a section may be worth.

    It is one-sided, from the noise between repeats, and the sections share 5% equally as their `level`. It is shaped as
    Wilson's bound is, so that runs that all agree still leave room for a rare failure. `times` asks what it would be
    with that many times the runs.
    """
    cases = len(strata)
    cells = [cell for stratum in strata for cell in stratum]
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
