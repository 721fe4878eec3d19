"""How well a judge agrees with labels."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from skill_evals.analysis import stats
from skill_evals.records import Calibration

GOOD_KAPPA = 0.6
"""A judge is trusted when the whole interval is above this, and untrusted when it is below."""
_CELLS = ((True, True), (True, False), (False, True), (False, False))
Pair = tuple[bool, bool]
"""The label, and the judge's verdict."""


def kappa(pairs: Sequence[Pair]) -> float | None:
    """Return Cohen's kappa. It is undefined, and None, if both sides gave one and the same answer throughout."""
    counts = Counter(pairs)
    above, below = _fraction(*(counts[cell] for cell in _CELLS))
    return stats.tidy(above / below) if below else None


def kappa_interval(pairs: Sequence[Pair]) -> stats.Interval | None:
    """Return kappa's 95% interval, from seeded draws of the table's posterior.

    The usual formula and the bootstrap both collapse to a point when a judge makes no mistake on a few labels. Any one
    prior covers too seldom at these sizes, so each end has its own, which leans outwards.
    """
    estimate = kappa(pairs)
    if estimate is None:
        return None
    import numpy as np

    counts = Counter(pairs)

    def end(agreed: float, disagreed: float, share: float) -> float:
        weights = [counts[label, verdict] + (agreed if label == verdict else disagreed) for label, verdict in _CELLS]
        above, below = _fraction(*np.random.default_rng(0).dirichlet(weights, stats.DRAWS).T)
        return float(np.quantile(np.divide(above, below), share))

    low = end(0.25, 0.5, stats.LEVEL / 2)
    high = end(0.5, 0.25, 1 - stats.LEVEL / 2)
    return round(min(low, estimate), 4), round(max(high, estimate), 4)


def calibration(
    judge_model: str, judged: Sequence[tuple[bool, bool | None, bool | None]], *, from_checks: bool
) -> Calibration:
    """Measure a judge against labels, and say whether it can be trusted.

    Each of `judged` is a label and two independent verdicts. The first is scored, and the second tests consistency.
    """
    pairs = [(label, first) for label, first, _ in judged if first is not None]
    interval = kappa_interval(pairs)
    trust: Literal["trusted", "unproven", "untrusted"] = "unproven"
    if len(pairs) * 2 < len(judged):
        trust = "untrusted"
    elif interval and len({label for label, _ in pairs}) == 2:
        low, high = interval
        # Getting string checks right says little about harder judgements, so it can only count against a judge.
        if high < GOOD_KAPPA:
            trust = "untrusted"
        elif low >= GOOD_KAPPA and not from_checks:
            trust = "trusted"
    return Calibration(
        judge_model=judge_model,
        source="checks" if from_checks else "labels",
        labels=len(judged),
        agreement=stats.mean(label == verdict for label, verdict in pairs),
        kappa=kappa(pairs),
        kappa_interval=interval,
        false_passes=pairs.count((False, True)),
        false_fails=pairs.count((True, False)),
        ungraded=len(judged) - len(pairs),
        self_agreement=stats.mean(first == second for _, first, second in judged if None not in (first, second)),
        trust=trust,
    )


def _fraction(both: float, label_only: float, judge_only: float, neither: float) -> tuple[float, float]:
    """Kappa's numerator and denominator for a two-by-two table."""
    chance = (both + label_only) * (label_only + neither) + (both + judge_only) * (judge_only + neither)
    return 2 * (both * neither - label_only * judge_only), chance
