"""How many runs go at once, and what happens when the provider objects."""

import asyncio
import heapq
import itertools
from collections.abc import Awaitable, Callable

import anyio
import psutil

from skill_evals_runner.backoff import can_retry, retry_delay
from skill_evals_runner.job import Failure, Outcome

USUAL_JOBS = 8
MEMORY_PER_RUN = 600 * 2**20
"""The hungriest agent CLI, with its children."""
_GATHERING_TURNS = 8
"""Turns of the event loop. A study's runs reach the queue within a few, however busy the machine is."""


def default_jobs() -> int:
    """Runs wait on a network, so memory is the limit and cores are not."""
    return max(2, min(USUAL_JOBS, psutil.virtual_memory().available // MEMORY_PER_RUN))


class Scheduler:
    """Hands out slots for runs in order of rank, and slows them all down when the provider asks."""

    def __init__(self, jobs: int) -> None:
        self.jobs = jobs
        self.grading = anyio.CapacityLimiter(jobs)
        # Apart from `grading`, because these wait for budget that only a finished grading frees.
        self.consulting = anyio.CapacityLimiter(jobs)
        self._free = jobs
        self._waiting: list[tuple[tuple[float, ...], int, anyio.Event]] = []
        self._arrivals = itertools.count()
        # Slots admit runs in order; the throttle narrows beneath them, so that it holds back retries too.
        self._throttle = anyio.CapacityLimiter(jobs)
        self._paused_until = 0.0
        self._narrowed_at = 0.0

    async def take(self, wanted: int, rank: tuple[float, ...]) -> int:
        """Wait, lowest rank first, for slots for runs that start together. Returns how many were taken."""
        count, admitted = min(wanted, self.jobs), anyio.Event()
        heapq.heappush(self._waiting, ((*rank, next(self._arrivals)), count, admitted))
        if count <= self._free:
            # Not at once: other skills' runs are about to queue too, and may outrank this one.
            self._admit_after(_GATHERING_TURNS)
        await admitted.wait()
        return count

    def _admit_after(self, turns: int) -> None:
        if turns:
            asyncio.get_running_loop().call_soon(self._admit_after, turns - 1)
        else:
            self.release(0)

    def release(self, count: int = 1) -> None:
        self._free += count
        while self._waiting and self._waiting[0][1] <= self._free:
            _, taken, admitted = heapq.heappop(self._waiting)
            self._free -= taken
            admitted.set()

    async def run_with_retries(
        self, attempt: Callable[[], Awaitable[Outcome]], retries: int, affordable: Callable[[], bool]
    ) -> tuple[Outcome, int]:
        """Attempt a run until it ends for a reason that will not pass. Returns the outcome and the attempts."""
        attempts = 0
        while True:
            outcome = await self._paced(attempt)
            attempts += 1
            failure = outcome.failure
            if not failure or attempts > _allowed_retries(failure, retries) or not affordable():
                return outcome, attempts
            await anyio.sleep(retry_delay(failure, attempts))

    async def _paced(self, attempt: Callable[[], Awaitable[Outcome]]) -> Outcome:
        async with self._throttle:
            while anyio.current_time() < self._paused_until:
                await anyio.sleep_until(self._paused_until)
            started = anyio.current_time()
            outcome = await attempt()
            self._adapt(outcome, started)
        return outcome

    def _adapt(self, outcome: Outcome, started: float) -> None:
        failure, width = outcome.failure, self._throttle.total_tokens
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
