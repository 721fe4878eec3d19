"""The one queue for paid work: what starts next, how much goes at once, and what happens when a provider objects."""

import heapq
import itertools
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import anyio
import psutil

from skill_evals.errors import CommandStopped
from skill_evals.execution.usage_limit import UsageLimit
from skill_evals.spending.budget import Budget, Reservation, Work
from skill_evals_runner.backoff import can_retry, retry_delay
from skill_evals_runner.job import Failure, Outcome
from skill_evals_runner.usage_limits import is_usage_limit

USUAL_JOBS = 8
MEMORY_PER_RUN = 600 * 2**20
"""The hungriest agent CLI, with its children."""


def default_jobs() -> int:
    """How many runs go at once without `--jobs`. They wait on a network, so memory is the limit and cores are not."""
    return max(2, min(USUAL_JOBS, psutil.virtual_memory().available // MEMORY_PER_RUN))


class Rank(NamedTuple):
    """The lowest starts first."""

    round: int
    """Nothing of a later round starts while something of an earlier one waits."""
    order: float


QUESTION = Rank(1, -math.inf)
"""Ahead of every run, since it makes use of runs that are paid for."""


@dataclass(eq=False)
class Ticket:
    """The place of one run or question. Once admitted, it has a reservation and, if it is a run, a slot."""

    work: Work
    rank: Rank
    step: int
    """The same for arms that start together. It breaks ties in rank by order of arrival."""
    is_run: bool
    arm: str | None
    reservation: Reservation = field(init=False)


@dataclass(order=True)
class _Waiting:
    """A step in the queue, which is ordered by the first three fields."""

    rank: Rank
    step: int
    arrival: int
    tickets: Sequence[Ticket] = field(compare=False)
    decided: anyio.Event = field(default_factory=anyio.Event, compare=False)
    refusal: CommandStopped | None = field(default=None, compare=False)


class Scheduler:
    """Starts work in order of rank, when it has both slots and room in the budget.

    The order depends on no timing, because nothing starts while a step that is `expect`ed has yet to be queued.
    """

    def __init__(self, jobs: int, budget: Budget, limit: UsageLimit) -> None:
        self.jobs = jobs
        self.budget = budget
        self.limit = limit
        self.grading = anyio.CapacityLimiter(jobs)
        # Apart from `grading`, because these wait for budget that only a finished grading frees.
        self.consulting = anyio.CapacityLimiter(jobs)
        self._queue: list[_Waiting] = []
        self._arrivals = itertools.count()
        self._expected: set[Hashable] = set()
        self._admitted: set[Ticket] = set()
        self._running: set[Ticket] = set()
        # Beneath the slots, so that it also holds back the arms of a step that has more of them than there are slots.
        self._throttle = anyio.CapacityLimiter(jobs)
        self._paused_until = 0.0
        self._narrowed_at = 0.0
        self._refused: dict[Hashable, set[str | None]] = {}
        """By agent, the cases that were refused at every attempt since a run last got through."""

    def expect(self, steps: Iterable[Hashable]) -> None:
        """Start nothing until each step has been `admitted` or given to `forget`. None may wait for other work."""
        self._expected.update(steps)

    def forget(self, steps: Iterable[Hashable]) -> None:
        """Stop waiting for steps that will not be queued after all."""
        if arrived := self._expected.intersection(steps):
            self._expected -= arrived
            self._start_what_fits()

    @asynccontextmanager
    async def admitted(
        self, work: Work, rank: Rank, name: Hashable = None, is_run: bool = True
    ) -> AsyncIterator[Sequence[Ticket]]:
        """Wait until a run in each arm, or a question, can start. Raises `CommandStopped` if it never can."""
        step = next(self._arrivals)
        tickets = [Ticket(work, rank, step, is_run, arm) for arm in work.arms]
        self._expected.discard(name)
        try:
            await self._wait_in_queue(tickets)
            yield tickets
        finally:
            for ticket in tickets:
                self.release(ticket)

    def agent_ended(self, ticket: Ticket) -> None:
        """Free the run's slot, which its grading does not need."""
        self._running.discard(ticket)
        self.budget.agent_ended(ticket.reservation)
        self._start_what_fits()

    def release(self, ticket: Ticket) -> None:
        """Free the ticket's slot and its reservation, if it still has them."""
        if ticket in self._admitted:
            self._take_back(ticket)
            self._start_what_fits()

    async def run_with_retries(
        self, ticket: Ticket, agent: str, attempt: Callable[[], Awaitable[Outcome]], retries: int
    ) -> None:
        """Attempt a run until it ends for a reason that will not pass. Each attempt needs room in the budget."""
        failures = 0
        while True:
            failure = (await self._paced(attempt)).failure
            if not failure:
                self._refused.pop(agent, None)
                return
            if failure.kind != "rate_limit":
                self._refused.pop(agent, None)
            if is_usage_limit(failure):
                self.limit.reached(f"The agent ({agent})", failure)
            elif failures < _allowed_retries(failure, retries):
                failures += 1
                await anyio.sleep(retry_delay(failure, failures))
            elif retries and failure.kind == "rate_limit" and self._refuses_everything(agent, ticket):
                self.limit.reached(f"The agent ({agent})", failure.model_copy(update={"retry_after": None}))
            else:
                return
            self._take_back(ticket)
            await self._wait_in_queue([ticket])

    def _refuses_everything(self, agent: str, ticket: Ticket) -> bool:
        """Note a case that was refused at every attempt, and say whether that amounts to a usage limit.

        Some agents pass on neither the provider's words nor its wait. It takes two cases, since one may be too large.
        """
        refused = self._refused.setdefault(agent, set())
        refused.add(ticket.work.case or str(ticket.step))
        return len(refused) > 1

    async def _wait_in_queue(self, tickets: Sequence[Ticket]) -> None:
        waiting = _Waiting(tickets[0].rank, tickets[0].step, next(self._arrivals), tickets)
        heapq.heappush(self._queue, waiting)
        self._start_what_fits()
        try:
            await waiting.decided.wait()
        finally:
            waiting.decided.set()  # If it was cancelled, it must not be admitted later.
        if waiting.refusal:
            raise waiting.refusal

    def _start_what_fits(self) -> None:
        """Go through the queue in order of rank, and admit or refuse each step until one has to wait."""
        starting: list[Reservation] = []
        passed_over: list[_Waiting] = []
        while self._queue and not self._expected:
            waiting = self._queue[0]
            first = waiting.tickets[0]
            if waiting.decided.is_set():  # It was cancelled.
                heapq.heappop(self._queue)
                continue
            is_later_round = passed_over and waiting.rank.round > passed_over[0].rank.round
            if is_later_round or not self._has_slots_for(waiting.tickets):
                break
            if self.budget.awaits_prices(first.work, first.step, len(waiting.tickets)):
                passed_over.append(heapq.heappop(self._queue))  # Another skill's prices may be known.
                continue
            try:
                self.limit.require_none()
                if not self.budget.fits(first.work, len(waiting.tickets)):
                    break
                starting += map(self._admit, waiting.tickets)
            except CommandStopped as refusal:
                waiting.refusal = refusal
            waiting.decided.set()
            heapq.heappop(self._queue)
        for waiting in passed_over:
            heapq.heappush(self._queue, waiting)
        self.budget.set_ceilings(starting, self.jobs)

    def _has_slots_for(self, tickets: Sequence[Ticket]) -> bool:
        """Whether a step's slots are free. A question needs none, and a step with more arms than slots needs all."""
        if not tickets[0].is_run:
            return True
        return min(len(tickets), self.jobs) <= self.jobs - len(self._running)

    def _admit(self, ticket: Ticket) -> Reservation:
        ticket.reservation = self.budget.reserve(ticket.work, ticket.step, ticket.arm)
        self._admitted.add(ticket)
        if ticket.is_run:
            self._running.add(ticket)
        return ticket.reservation

    def _take_back(self, ticket: Ticket) -> None:
        self._admitted.remove(ticket)
        self._running.discard(ticket)
        self.budget.close(ticket.reservation)

    async def _paced(self, attempt: Callable[[], Awaitable[Outcome]]) -> Outcome:
        """Make an attempt once the throttle, any pause and any usage limit allow it."""
        async with self._throttle:
            while anyio.current_time() < self._paused_until:
                await anyio.sleep_until(self._paused_until)
            await self.limit.wait()
            self.limit.require_none()
            started = anyio.current_time()
            outcome = await attempt()
            self._adapt(outcome, started)
        return outcome

    def _adapt(self, outcome: Outcome, started: float) -> None:
        """Halve the number of runs at once when the provider objects, and widen it by one after each success."""
        failure = outcome.failure
        width = self._throttle.total_tokens
        if failure and failure.retry_after and can_retry(failure):
            self._paused_until = max(self._paused_until, anyio.current_time() + failure.retry_after)
        if started < self._narrowed_at:
            return  # It began at the old width, so it says nothing about the new one.
        if outcome.throttled or (failure and failure.kind == "rate_limit"):
            self._throttle.total_tokens = max(1, int(width) // 2)
            self._narrowed_at = anyio.current_time()
        elif not failure:
            self._throttle.total_tokens = min(self.jobs, int(width) + 1)


def _allowed_retries(failure: Failure, retries: int) -> int:
    if not can_retry(failure):
        return 0
    # A refused request is free, so it is worth more patience; a hang costs a whole timeout each time.
    return {"rate_limit": retries * 2, "hang": min(retries, 1)}.get(failure.kind, retries)
