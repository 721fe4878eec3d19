"""The judge's model, asked within the budget."""

import json
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import TypeVar

from anyio import CapacityLimiter
from pydantic import BaseModel

from skill_evals.errors import CommandStopped
from skill_evals.execution.budget import Budget, Reservation, Work
from skill_evals.execution.circuit_breaker import CircuitBreaker
from skill_evals.execution.costs import CostTracker
from skill_evals.execution.estimator import ROUGH_QUESTION
from skill_evals.llm import InvalidReply, Meter, Model, Question, ask
from skill_evals.records import Role

T = TypeVar("T", bound=BaseModel)


@dataclass(frozen=True)
class MeteredModel:
    """A model whose every request is reserved in the budget and logged."""

    model: Model
    costs: CostTracker
    budget: Budget
    slots: CapacityLimiter
    breaker: CircuitBreaker

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def max_chars(self) -> int:
        return self.model.max_chars

    @asynccontextmanager
    async def metered_call(
        self, role: Role, run: str | None = None, reservation: Reservation | None = None
    ) -> AsyncIterator[Meter]:
        """Unless a run's reservation covers the call, it waits for a slot and for room in the budget."""
        async with AsyncExitStack() as stack:
            if reservation is None:
                await stack.enter_async_context(self.slots)
                work = Work((self.costs.log, self.name, role), ROUGH_QUESTION)
                reservation = await stack.enter_async_context(self.budget.reserve(work))
            with self.breaker.guard(self.name), self.costs.under_way(role, run, self.name):
                yield self.costs.meter(reservation, self.name, role, run)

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
            raise CommandStopped(f"No {wanted} were proposed: {error}. {self.budget.advice}") from error
