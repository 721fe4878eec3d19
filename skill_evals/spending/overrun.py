"""How far a budget can be overrun, in the words that a command says before it spends anything."""

from collections.abc import Sequence

from skill_evals.spending.budget import HEADROOM, Budget, Work
from skill_evals.wording import count, dollars

Step = tuple[Work, int]
"""Some work, and how many arms start on it together."""


def overrun_in_runs(budget: Budget, steps: Sequence[Step], jobs: int) -> int:
    """How many runs may go over: a step that starts alone, or as many with no price yet as the budget has room for."""
    largest_step = max((arms for _, arms in steps), default=1)
    unpriced = [budget.likely_cost(work) for work, _ in steps if budget.price(work) is None]
    if not unpriced:
        at_once = 0
    elif max(unpriced) == 0:
        at_once = jobs
    else:
        room = (budget.limit or 0) / (HEADROOM * max(unpriced))
        at_once = int(min(room, jobs))
    return max(at_once, largest_step, 1)


def overrun_of_runs(budget: Budget, steps: Sequence[Step], jobs: int, asks_model: bool) -> str:
    """The warning for a command that makes runs."""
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
    """The warning for a command that only asks the judge's model."""
    return (
        f"Budget {dollars(budget.limit)}. A question to the model always finishes, so the possible overrun is one "
        f"question. Should prices more than triple, it is all that are under way, which is up to {jobs}."
    )
