"""How far a budget can be overrun, in the words that a command says before it spends anything."""

import math
from collections.abc import Sequence

from skill_evals.spending.budget import HEADROOM, Budget, Work
from skill_evals.wording import count, dollars

Step = tuple[Work, int]
"""Some work, and how many arms start on it together."""


def overrun_in_runs(budget: Budget, steps: Sequence[Step], jobs: int) -> int:
    """A step that starts alone, or as many runs with no price yet as the budget has room for."""
    unpriced = [budget.likely_cost(work) for work, _ in steps if budget.price(work) is None]
    room = (budget.limit or 0) / (HEADROOM * max(unpriced)) if any(unpriced) else math.inf if unpriced else 0
    return max(int(min(room, jobs)), *(arms for _, arms in steps), 1)


def overrun_of_runs(budget: Budget, steps: Sequence[Step], jobs: int, asks_model: bool) -> str:
    runs = budget.possible_overrun
    under_way = count(max(jobs, runs), "run")
    judge = " What the judge's model is asked for work that has started comes on top." if asks_model else ""
    unreported = "An attempt that dies before it reports its cost is counted as a usual one."
    if all(work.capped for work, _ in steps):
        return (
            f"Budget {dollars(budget.limit)}. Each run gets a ceiling on its cost, so the possible overrun is the last "
            f"model request of each run under way, which is up to {under_way}.{judge} {unreported}"
        )
    prices = [budget.price(work) for work, _ in steps]
    known = [price for price in prices if price is not None]
    size = f" (about {dollars(runs * max(known))})" if known == prices else ", whose price is not known yet"
    return (
        f"Budget {dollars(budget.limit)}. Runs that have started always finish, so the possible overrun is "
        f"{count(runs, 'run')}{size}. Should prices more than triple, it is all that are under way, which is up to "
        f"{under_way}.{judge} {unreported}"
    )


def overrun_of_questions(budget: Budget, jobs: int) -> str:
    return (
        f"Budget {dollars(budget.limit)}. A question to the model always finishes, so the possible overrun is one "
        f"question. Should prices more than triple, it is all that are under way, which is up to {jobs}."
    )
