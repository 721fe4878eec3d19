"""Spending across a command: what work is likely to cost, and whether it fits beside the work under way."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from skill_evals.errors import BudgetSpent, CommandStopped
from skill_evals.spending.prices import ask_for_price
from skill_evals.wording import dollars

HEADROOM = 3
"""Work that starts beside other work has room to cost this many times its price."""
LEAST_CEILING = 1.5
"""No run gets a ceiling below this many times its price, even when it starts alone."""
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Work:
    """A run with its grading, or a question to the judge's model, and what was known of its cost beforehand."""

    kind: Hashable
    """Such as the cases of one skill on one agent."""
    rough: float
    """A typical cost."""
    case: str | None = None
    """Each case has a price of its own. Queries and questions are alike enough to share that of their kind."""
    own: float | None = None
    """The most that this case cost in earlier iterations."""
    dearest: float | None = None
    """The same, for the whole kind."""
    priced: int = 0
    """How many cases, queries or questions that figure rests on."""
    grading: "Work | None" = None
    """The part of a run's cost that is the judge's."""
    capped: bool = False
    """The agent takes a ceiling."""


@dataclass(eq=False)
class Reservation:
    """Room in the budget for one attempt at a run and its grading, or for one question."""

    budget: "Budget"
    work: Work
    step: Hashable
    """Shared by the arms that start together, and by their further attempts."""
    amount: float
    priced: bool
    ceiling: float | None = None
    """For the agent."""
    spent: float = 0
    charged: bool = False
    whole: bool = True
    """False if the work failed, which makes what it spent no more than a lower bound on the price."""

    @property
    def unspent(self) -> float:
        return max(0, self.amount - self.spent)

    def charge(self, cost: float | None, model: str) -> None:
        if cost is None:
            self.budget.unpriced = model
        else:
            self.charged = True
            self.spent += cost
            self.budget.reported += cost

    def charge_unreported(self) -> None:
        """For an attempt that died before it said what it had cost."""
        self.whole = False
        self.budget.unreported[self.work] += 1


@dataclass
class _Prices:
    """What this command has learnt about one kind of work."""

    by_case: dict[str | None, float] = field(default_factory=dict)
    """The most that each has cost, even in an attempt that failed."""
    settled: set[str | None] = field(default_factory=set)
    """Those that have run to the end in every arm."""
    learnt: int = 0
    rise: float = 1
    """When a case turns out far dearer than its history, the others' histories are in doubt too."""


class Budget:
    """What a command has spent and reserved, against `--budget`. `advice` says how to go on after a stop.

    Work starts beside other work only if all of it could cost `HEADROOM` times its price and still fit. Otherwise it
    waits until it can start alone. So only a step that started alone, or work with no price yet, can overrun.
    """

    def __init__(self, limit: float | None, advice: str) -> None:
        self.limit, self.advice = limit, advice
        self.reported = 0.0
        self.unreported = Counter[Work]()
        self.unpriced: str | None = None
        """A model whose price nobody knows."""
        self.possible_overrun = 1
        """As told to the user: how many runs or questions with no price yet may be under way."""
        self.set_aside: Sequence[tuple[Work, int]] = ()
        """Runs that are to come last, and how many of each. No other work may spend what they will need."""
        self._open: list[Reservation] = []
        self._prices: dict[Hashable, _Prices] = defaultdict(_Prices)

    @property
    def total(self) -> float | None:
        """What has been reported; None once a price is unknown."""
        return None if self.unpriced else self.reported

    @property
    def spent(self) -> float:
        """An attempt that never reported counts at today's price, which may have been learnt after it died."""
        return self.reported + sum(self.likely_cost(work) * number for work, number in self.unreported.items())

    def price(self, work: Work) -> float | None:
        """The most that it has cost; None if it has never been seen."""
        prices = self._prices[work.kind]
        earlier = work.dearest if work.case is None else work.own
        if work.case in prices.settled:
            return max(prices.by_case[work.case], earlier or 0)
        return None if earlier is None else max(prices.by_case.get(work.case, 0), earlier * prices.rise)

    def likely_cost(self, work: Work) -> float:
        """One cheap case says nothing about the next, so a case with no price counts as at least a typical one."""
        price = self.price(work)
        return max(work.rough, self._dearest(work) or 0) if price is None else price

    def awaits_prices(self, work: Work, step: Hashable, runs: int) -> bool:
        """Whether too much work of unknown cost is under way. Each price that is learnt makes room for one more."""
        if self.limit is None or not self._open or (work.case is not None and self.price(work) is not None):
            return False
        unpriced = sum(not other.priced for other in self._open)
        if self.price(work) is None and unpriced + runs > self.possible_overrun:
            return True
        alike = (other for other in self._open if other.work.kind == work.kind)
        steps = {other.step for other in alike if work.case is None or not other.priced}
        return len(steps | {step}) > self._width(work)

    def fits(self, work: Work, runs: int) -> bool:
        """False if it has to wait for the work under way. Raises `CommandStopped` if it will never fit."""
        if self.limit is None:
            return True
        if self.unpriced:
            raise CommandStopped(ask_for_price(self.unpriced))
        left, price = self.limit - self.spent - self._kept_back, self.price(work)
        if self._open:
            return self._held + runs * HEADROOM * self.likely_cost(work) <= left + _ROUNDING
        known = self._dearest(work) if price is None else price
        if known is None and left > 0:
            return True  # It goes alone, to learn the price.
        cost = runs * (work.rough if known is None else known)
        needed = cost * (LEAST_CEILING if work.capped else 1)
        if known is not None and needed <= left + _ROUNDING:
            return True
        margin = f", or {dollars(needed)} with room under its ceilings" if cost <= left and work.capped else ""
        kept = f" {dollars(self._kept_back)} is set aside for the final test," if self._kept_back else ""
        enough = f" to well over {dollars(self._kept_back + needed)}" if kept else ""
        advice = self.advice if self.spent and not kept else f"Raise --budget{enough}."
        raise BudgetSpent(
            f"The budget of {dollars(self.limit)} ran out: {dollars(self.spent)} is spent,{kept} and the next step "
            f"would cost about {dollars(cost)}{margin}. {advice}"
        )

    def reserve(self, work: Work, step: Hashable) -> Reservation:
        reservation = Reservation(self, work, step, HEADROOM * self.likely_cost(work), self.price(work) is not None)
        self._open.append(reservation)
        return reservation

    def set_ceilings(self, starting: Sequence[Reservation], jobs: int) -> None:
        """Share what is left among the runs that start now, so that a ceiling is as high as the budget allows."""
        capped = [reservation for reservation in starting if reservation.work.capped]
        if self.limit is None or not capped:
            return
        left, arms = self.limit - self.spent - self._kept_back, Counter(reservation.step for reservation in capped)
        reserved = sum(reservation.amount for reservation in capped)
        available = left - self._held + reserved
        for reservation in capped:
            work = reservation.work
            share = available * (reservation.amount / reserved if reserved else 1 / len(capped))
            # Runs that are asked for later must not have to wait for money that these will never use.
            peers = 2 * jobs if reservation.priced else arms[reservation.step] * self._width(work)
            reservation.amount = min(share, max(reservation.amount, left / peers))
            reservation.ceiling = max(reservation.amount - self._grading_cost(work), reservation.amount / 2)

    def agent_ended(self, reservation: Reservation) -> None:
        """Only its grading is left, so others can use the rest of its ceiling, and know what it cost so far."""
        if reservation.ceiling is not None:
            reservation.amount = min(
                reservation.amount, reservation.spent + HEADROOM * self._grading_cost(reservation.work)
            )
        if reservation.spent:
            self.learn(reservation.work, reservation.spent, whole=False)

    def close(self, reservation: Reservation) -> None:
        self._open.remove(reservation)
        # The baseline often ends first and costs least, so it is the last arm to end that settles the price.
        other_arms = [other for other in self._open if other.step == reservation.step]
        for arm in other_arms:
            arm.whole &= reservation.whole
        if reservation.charged:  # Work that was refused or came from the cache says nothing about the price.
            self.learn(reservation.work, reservation.spent, reservation.whole and not other_arms)

    def learn(self, work: Work, cost: float, whole: bool = True) -> None:
        prices = self._prices[work.kind]
        prices.by_case[work.case] = max(prices.by_case.get(work.case, 0), cost)
        if work.own and cost > HEADROOM * work.own:
            prices.rise = max(prices.rise, cost / work.own)
        if whole:
            prices.learnt += work.case is None or self.price(work) is None
            prices.settled.add(work.case)

    @property
    def _kept_back(self) -> float:
        """At the dearest price that is known, with room under the ceilings of the last pair of runs."""
        prices = [(self.price(work) or self._dearest(work) or 0, work, runs) for work, runs in self.set_aside]
        room = max((2 * (LEAST_CEILING - 1) * price for price, work, _ in prices if work.capped), default=0)
        return room + sum(price * runs for price, _, runs in prices)

    @property
    def _held(self) -> float:
        return sum(reservation.unspent for reservation in self._open)

    def _width(self, work: Work) -> int:
        return 1 + work.priced + self._prices[work.kind].learnt

    def _dearest(self, work: Work) -> float | None:
        costs = (work.dearest, *self._prices[work.kind].by_case.values())
        return max((cost for cost in costs if cost is not None), default=None)

    def _grading_cost(self, work: Work) -> float:
        return self.likely_cost(work.grading) if work.grading else 0
