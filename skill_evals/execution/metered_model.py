"""The judge's model, asked within the budget."""

import json
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel

from skill_evals.errors import CommandStopped
from skill_evals.execution.circuit_breaker import CircuitBreaker
from skill_evals.execution.scheduler import QUESTION, Scheduler
from skill_evals.execution.usage_limit import UsageLimit
from skill_evals.llm import InvalidReply, Meter, Model, Question, ask
from skill_evals.records import Role
from skill_evals.spending.budget import Reservation, Work
from skill_evals.spending.cost_history import ROUGH_QUESTION
from skill_evals.spending.costs import UNREPORTED, CostTracker
from skill_evals_runner.events import Usage
from skill_evals_runner.job import AgentError
from skill_evals_runner.secrets.redaction import redact
from skill_evals_runner.usage_limits import is_usage_limit

T = TypeVar("T", bound=BaseModel)


class WatchedModel:
    """A `Model` that obeys the command's usage limit, and tells the meter of requests that die without reporting."""

    def __init__(self, model: Model, limit: UsageLimit) -> None:
        self.name = model.name
        self.origin = model.origin
        self.reports_cost = model.reports_cost
        self.media_types = model.media_types
        self.max_chars = model.max_chars
        self._model = model
        self._limit = limit

    async def complete(self, question: Question, schema: dict[str, Any], meter: Meter) -> str:
        reports: list[Usage | None] = []

        def report(usage: Usage | None) -> None:
            reports.append(usage)
            meter(usage)

        while True:
            await self._limit.wait()
            reports.clear()
            try:
                return await self._model.complete(question, schema, report)
            except AgentError as error:
                failure = error.failure
                if failure.kind in ("hang", "crash") and not reports:
                    meter(UNREPORTED)
                if not is_usage_limit(failure):
                    raise
            redacted = failure.model_copy(update={"message": redact(failure.message)})
            self._limit.reached(f"The judge ({self.name})", redacted)


@dataclass(frozen=True)
class MeteredModel:
    """A model whose every request is reserved in the budget and logged."""

    model: Model
    costs: CostTracker
    scheduler: Scheduler
    breaker: CircuitBreaker

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def max_chars(self) -> int:
        return self.model.max_chars

    def work(self, role: Role, rough: float = ROUGH_QUESTION) -> Work:
        """One question in this role, as the budget knows it."""
        return Work((self.costs.log, self.name, role), rough)

    @asynccontextmanager
    async def metered_call(
        self, role: Role, run: str | None = None, reservation: Reservation | None = None
    ) -> AsyncIterator[Meter]:
        """Give a meter for one call. Unless a run's reservation covers it, wait for a slot and room in the budget."""
        async with AsyncExitStack() as stack:
            if reservation is None:
                await stack.enter_async_context(self.scheduler.consulting)
                admission = self.scheduler.admitted(self.work(role), QUESTION, is_run=False)
                (ticket,) = await stack.enter_async_context(admission)
                reservation = ticket.reservation
            before = reservation.spent
            with self.breaker.guard(self.name), self.costs.under_way(role, run, self.name):
                yield self.costs.meter(reservation, self.name, role, run)
            if reservation.work.grading and reservation.spent > before:
                self.scheduler.budget.learn(self.work(role), reservation.spent - before)

    async def propose(
        self,
        wanted: str,
        system: str,
        material: Mapping[str, object],
        shape: type[T],
        check: Callable[[T], None] | None = None,
        max_tokens: int = Question.max_tokens,
    ) -> T:
        """Ask for what is `wanted`, such as "descriptions". Without a usable reply, the command stops."""
        question = Question(system, (json.dumps(material, ensure_ascii=False, indent=1),), max_tokens)
        try:
            async with self.metered_call("optimizer") as meter:
                return await ask(self.model, question, shape, meter, check=check)
        except InvalidReply as error:
            raise CommandStopped(f"No {wanted} were proposed: {error}. {self.scheduler.budget.advice}") from error
