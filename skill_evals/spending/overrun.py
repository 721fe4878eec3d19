"""How far a budget can be overrun, in the words that a command says before it spends anything."""

from collections.abc import Sequence

from skill_evals.spending.budget import HEADROOM, Budget, Work
from skill_evals.wording import count, dollars

Step = Work
"""Work whose arms start together."""
ABOUT = 1.5
"""A price that was stated is stated again once it has grown by this factor."""


class Overrun:
    """What the user has been told about a command's runs. Later rounds may bring arms and prices that go beyond it."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._is_stated = False
        self._capped = True
        self._price: float | None = 0
        """Of the dearest run; None once any run has had no price."""

    def cover(self, steps: Sequence[Step], jobs: int) -> bool:
        """Take in steps that are about to be queued. Returns whether the user needs a new warning."""
        budget = self._budget
        if budget.limit is None or not steps:
            return False
        before = self.warning(jobs, asks_model=False) if self._is_stated else None
        self._is_stated = True
        self._capped &= all(work.capped for work in steps)
        largest_step = max(len(work.arms) for work in steps)
        budget.possible_overrun = max(budget.possible_overrun, largest_step)
        if self._price is not None:
            self._price = self._price_to_state(steps, self._price)
            # This is set by the first steps with no price. Cheaper ones must not make more room for those.
            budget.possible_overrun = max(budget.possible_overrun, self._unpriced_at_once(steps, jobs))
        return self.warning(jobs, asks_model=False) != before

    def warning(self, jobs: int, asks_model: bool) -> str:
        """The warning for all the steps so far."""
        limit = dollars(self._budget.limit)
        runs = self._budget.possible_overrun
        under_way = count(max(jobs, runs), "run")
        judge = " Requests to the judge's model for those runs are extra." if asks_model else ""
        unreported = "A run that fails without reporting its cost is counted at the usual price."
        if self._capped:
            return (
                f"Budget {limit}. Each run has its own cost limit, but its last model request always finishes. "
                f"So this may go over by one request in each of up to {under_way}.{judge} {unreported}"
            )
        size = " (price not known yet)" if self._price is None else f" (about {dollars(runs * self._price)})"
        worst = f", or up to {under_way} if prices more than triple" if jobs > runs else ""
        return (
            f"Budget {limit}. Runs that have started always finish, so this may go over by "
            f"{count(runs, 'run')}{size}{worst}.{judge} {unreported}"
        )

    def _price_to_state(self, steps: Sequence[Step], stated: float) -> float | None:
        dearest = 0.0
        for work in steps:
            price = self._budget.price(work)
            if price is None:
                return None
            dearest = max(dearest, price)
        return dearest if dearest > ABOUT * stated else stated

    def _unpriced_at_once(self, steps: Sequence[Step], jobs: int) -> int:
        """How many runs with no price yet the budget has room for."""
        budget = self._budget
        costs = [budget.likely_cost(work) for work in steps if budget.price(work) is None]
        if not costs:
            return 0
        if max(costs) == 0:
            return jobs
        room = (budget.limit or 0) / (HEADROOM * max(costs))
        return int(min(room, jobs))


def overrun_of_questions(budget: Budget, jobs: int) -> str:
    """The warning for a command that only asks the judge's model."""
    return (
        f"Budget {dollars(budget.limit)}. A question to the model always finishes, so this may go over by one "
        f"question, or up to {jobs} if prices more than triple."
    )
