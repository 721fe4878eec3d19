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
    """The most that it cost in earlier iterations, in those of its arms whose inputs are still the same."""
    dearest: float | None = None
    """The best guess without a price: the most that it cost before an edit, or else that any of its kind did."""
    priced: int = 0
    """How many runs of queries `own` rests on."""
    grading: "Work | None" = None
    """The part of a run's cost that is the judge's."""
    capped: bool = False
    """The agent takes a ceiling."""
    arms: tuple[str | None, ...] = (None,)
    """The hash of the skill in each arm that starts. Each has its own price, since one may cost far more."""
    new_arms: frozenset[str | None] = frozenset()
    """Those that have not run with today's inputs, so that `own` says nothing about them."""
    before_edit: bool = False
    """`dearest` is from before an edit."""


@dataclass(eq=False)
class Reservation:
    """Room in the budget for one attempt at a run and its grading, or for one question."""

    budget: "Budget"
    work: Work
    step: Hashable
    """Shared by the arms that start together, and by their further attempts."""
    arm: str | None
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
        """Count a request's cost. An unknown one marks the model as having no price."""
        if cost is None:
            self.budget.unpriced = model
        else:
            self.charged = True
            self.spent += cost
            self.budget.reported += cost

    def charge_unreported(self) -> None:
        """Count an attempt that died before it said what it had cost."""
        self.whole = False
        self.budget.unreported[self.work] += 1


@dataclass
class _Prices:
    """What this command has learnt about one kind of work."""

    costs: dict[tuple[str | None, str | None], float] = field(default_factory=dict)
    """The most that each case has cost in each arm, even in an attempt that failed."""
    settled: set[tuple[str | None, str | None]] = field(default_factory=set)
    """The cases and arms that have run to the end."""
    learnt: Counter[str | None] = field(default_factory=Counter)
    """By arm, how many cases, queries or questions have run to the end."""
    rise: float = 1
    """When a case turns out far dearer than its history, the others' histories are in doubt too."""


class Budget:
    """What a command has spent and reserved, against `--budget`. `advice` says how to go on after a stop.

    Work starts beside other work only if all of it could cost `HEADROOM` times its price and still fit. Otherwise it
    waits until it can start alone. So only a step that started alone, or work with no price yet, can overrun.
    """

    def __init__(self, limit: float | None, advice: str) -> None:
        self.limit = limit
        self.advice = advice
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
        """What counts against the limit. An attempt that never reported counts at the latest price for its work."""
        return self.reported + sum(self.likely_cost(work) * number for work, number in self.unreported.items())

    def price(self, work: Work) -> float | None:
        """The most that one of its runs has cost. None if any arm has never been seen with today's inputs."""
        prices = self._prices[work.kind]
        seen = max(prices.costs.get((work.case, arm), 0) for arm in work.arms)
        unsettled = {arm for arm in work.arms if (work.case, arm) not in prices.settled}
        if not unsettled:
            return max(seen, work.own or 0)
        if work.own is None or unsettled & work.new_arms:
            return None
        return max(seen, work.own * prices.rise)

    def likely_cost(self, work: Work) -> float:
        """Its price or, without one, at least a typical cost, since one cheap case says nothing about the next."""
        price = self.price(work)
        if price is not None:
            return price
        return max(work.rough, self._dearest(work) or 0)

    def awaits_prices(self, work: Work, step: Hashable, runs: int) -> bool:
        """Whether too much work of unknown cost is under way. Each price that is learnt makes room for one more."""
        if self.limit is None or not self._open:
            return False
        has_price = self.price(work) is not None
        if has_price and work.case is not None:
            return False
        unpriced = sum(not other.priced for other in self._open)
        if not has_price and unpriced + runs > self.possible_overrun:
            return True
        alike = [other for other in self._open if other.work.kind == work.kind]
        if work.case is not None:
            alike = [other for other in alike if not other.priced]
        steps = {step, *(other.step for other in alike)}
        return len(steps) > self._width(work)

    def fits(self, work: Work, runs: int) -> bool:
        """Whether the work can start now. Raises `CommandStopped` if it never can, even once it is alone."""
        if self.limit is None:
            return True
        if self.unpriced:
            raise CommandStopped(ask_for_price(self.unpriced))
        left = self.limit - self.spent - self._kept_back
        if self._open:
            return self._held + runs * HEADROOM * self.likely_cost(work) <= left + _ROUNDING
        price = self.price(work)
        if price is None:
            price = self._dearest(work)
        if price is None:
            if left > 0:
                return True  # It goes alone, to learn the price.
            raise self._ran_out(work, runs * work.rough, left)
        if _with_ceilings(work, runs * price) > left + _ROUNDING:
            raise self._ran_out(work, runs * price, left)
        return True

    def _ran_out(self, work: Work, cost: float, left: float) -> BudgetSpent:
        """The stop for a step of this cost that does not fit into what is left."""
        needed = _with_ceilings(work, cost)
        margin = ""
        if work.before_edit and self.price(work) is None and self._dearest(work) == work.dearest:
            margin = " by the prices from before the edit"
        if work.capped and cost <= left:
            margin += f", or {dollars(needed)} if its runs reach their cost limits"
        kept = ""
        remedy = "" if self.spent else " Raise --budget."
        if self._kept_back:
            kept = f" {dollars(self._kept_back)} is set aside for the final test,"
            remedy = f" Raise --budget to well over {dollars(self._kept_back + needed)}."
        return BudgetSpent(
            f"The budget of {dollars(self.limit)} ran out: {dollars(self.spent)} is spent,{kept} and the next step "
            f"would cost about {dollars(cost)}{margin}.{remedy}",
            cause=f"The budget of {dollars(self.limit)} ran out",
            how_to_go_on="" if remedy else self.advice,
        )

    def reserve(self, work: Work, step: Hashable, arm: str | None) -> Reservation:
        """Hold room for one arm of the work until it is closed."""
        amount = HEADROOM * self.likely_cost(work)
        reservation = Reservation(self, work, step, arm, amount, priced=self.price(work) is not None)
        self._open.append(reservation)
        return reservation

    def set_ceilings(self, starting: Sequence[Reservation], jobs: int) -> None:
        """Share what is left among the runs that start now, so that a ceiling is as high as the budget allows."""
        capped = [reservation for reservation in starting if reservation.work.capped]
        if self.limit is None or not capped:
            return
        left = self.limit - self.spent - self._kept_back
        arms = Counter(reservation.step for reservation in capped)
        reserved = sum(reservation.amount for reservation in capped)
        available = left - self._held + reserved
        for reservation in capped:
            work = reservation.work
            fraction = reservation.amount / reserved if reserved else 1 / len(capped)
            share = available * fraction
            # Runs that are asked for later must not have to wait for money that these will never use.
            peers = 2 * jobs if reservation.priced else arms[reservation.step] * self._width(work)
            reservation.amount = min(share, max(reservation.amount, left / peers))
            reservation.ceiling = max(reservation.amount - self._grading_cost(work), reservation.amount / 2)

    def agent_ended(self, reservation: Reservation) -> None:
        """Free what the run's grading will not need, and learn what the run has cost so far."""
        if reservation.ceiling is not None:
            needed = reservation.spent + HEADROOM * self._grading_cost(reservation.work)
            reservation.amount = min(reservation.amount, needed)
        if reservation.spent:
            self.learn(reservation.work, reservation.spent, reservation.arm, whole=False)

    def close(self, reservation: Reservation) -> None:
        """Give up the room that was held, and learn the price of the work."""
        self._open.remove(reservation)
        if reservation.charged:  # Work that was refused or came from the cache says nothing about the price.
            self.learn(reservation.work, reservation.spent, reservation.arm, reservation.whole)

    def learn(self, work: Work, cost: float, arm: str | None = None, whole: bool = True) -> None:
        """Note what the work cost in one arm. Unless that is the `whole` cost, it is only a lower bound."""
        prices = self._prices[work.kind]
        key = (work.case, arm)
        prices.costs[key] = max(prices.costs.get(key, 0), cost)
        if work.own and arm not in work.new_arms and cost > HEADROOM * work.own:
            prices.rise = max(prices.rise, cost / work.own)
        if whole:
            is_new_price = work.case is None or key not in prices.settled
            if is_new_price:
                prices.learnt[arm] += 1
            prices.settled.add(key)

    @property
    def _kept_back(self) -> float:
        """What the runs that are set aside will need, with room under the ceilings of the last pair of them."""
        total = room = 0.0
        for work, runs in self.set_aside:
            price = self.price(work) or self._dearest(work) or 0
            total += price * runs
            if work.capped:
                room = max(room, 2 * (LEAST_CEILING - 1) * price)
        return room + total

    @property
    def _held(self) -> float:
        return sum(reservation.unspent for reservation in self._open)

    def _width(self, work: Work) -> int:
        """How many steps of this kind may be under way with no price of their own."""
        learnt = self._prices[work.kind].learnt
        return 1 + work.priced + min(learnt[arm] for arm in work.arms)

    def _dearest(self, work: Work) -> float | None:
        costs = (work.dearest, *self._prices[work.kind].costs.values())
        return max((cost for cost in costs if cost is not None), default=None)

    def _grading_cost(self, work: Work) -> float:
        return self.likely_cost(work.grading) if work.grading else 0


def _with_ceilings(work: Work, cost: float) -> float:
    """The room that work of this cost needs when it starts alone."""
    return cost * LEAST_CEILING if work.capped else cost
