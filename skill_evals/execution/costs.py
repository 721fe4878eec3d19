"""One skill's spending: every model request is priced, charged to the budget and logged."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass

from skill_evals.execution.agents import Choice
from skill_evals.execution.budget import Reservation, Work
from skill_evals.execution.past import ROUGH_QUESTION
from skill_evals.execution.prices import cost_of, cost_per_run
from skill_evals.execution.run_spec import tokens_of
from skill_evals.execution.session import Session
from skill_evals.llm.base import Meter, Model
from skill_evals.records import Call, Role, now
from skill_evals.settings import Settings
from skill_evals.store.workspace import SkillFolder
from skill_evals_runner.events import Usage
from skill_evals_runner.job import Outcome


@dataclass(frozen=True)
class CostTracker:
    lab: Session
    settings: Settings
    skill: str
    folder: SkillFolder
    iteration: str | None = None

    @asynccontextmanager
    async def consulting(self, model: Model, role: Role, run: str | None = None) -> AsyncIterator[Meter]:
        """Budget, a slot and a meter for a question that no run's reservation covers."""
        work = Work((self.folder, model.name, role), ROUGH_QUESTION)
        async with self.lab.scheduler.consulting, self.lab.budget.reserve(work) as reservation:
            with self.lab.using(model.name), self.under_way(role, run, model.name):
                yield self.meter(reservation, model, role, run)

    def under_way(
        self, role: Role, run: str | None, model: str | None, cost: float | None = None
    ) -> AbstractContextManager[None]:
        """Around paid work, so that the log has a line for it even if it is cut off."""
        call = self._call(role, run, model).model_copy(update={"cut_off": True, "cost_usd": cost})
        return self.folder.costs.under_way(call)

    def meter(self, reservation: Reservation, model: Model | None, role: Role, run: str | None) -> Meter:
        name = model.name if model else "the judge"

        def record(usage: Usage | None) -> None:
            prices = self.settings.prices
            cost = cost_of(usage, prices, name) if usage and usage.measured else cost_per_run(prices, name)
            reservation.charge(cost, name)
            self._log(role, run, (usage and usage.model) or name, [usage] if usage else [], cost)

        return record

    def charge_run(self, reservation: Reservation, outcome: Outcome, choice: Choice, run: str) -> float | None:
        """Log one attempt's requests. Returns their cost, or None if any of it is unknown."""
        prices, usage = self.settings.prices, [request for request in outcome.usage if request.measured]
        costs = [cost_of(request, prices, choice.model, choice.name) for request in usage]
        if usage and None not in costs:
            for request, cost in zip(usage, costs, strict=True):
                reservation.charge(cost, choice.name)
                self._log("agent", run, request.model or choice.model, [request], cost)
            return sum(cost or 0 for cost in costs)
        if outcome.failure and not usage:
            return None
        model = next((request.model for request in outcome.usage if request.model), choice.model)
        flat = cost_per_run(prices, model, choice.model, choice.name)
        if flat is not None:
            reservation.charge(flat, choice.name)
            costs = [flat / max(1, len(usage))] * max(1, len(usage))
        else:
            # Agents report tokens or cost at the end. The log says unknown; the budget assumes a usual run.
            cut_short = outcome.status != "completed" and (not usage or self.lab.reports_cost(choice))
            assumed = max(reservation.per_unit, sum(cost or 0 for cost in costs))
            reservation.charge(assumed if cut_short else None, model or choice.name)
        for requests, cost in zip([[request] for request in usage] or [[]], costs or [None], strict=True):
            self._log("agent", run, model, requests, cost)
        return flat

    def _log(self, role: Role, run: str | None, model: str | None, usage: Sequence[Usage], cost: float | None) -> None:
        used = {"tokens": tokens_of(usage), "cost_usd": cost}
        self.folder.costs.append(self._call(role, run, model).model_copy(update=used))
        self.lab.progress.spent(None if self.lab.budget.unpriced else self.lab.budget.spent)

    def _call(self, role: Role, run: str | None, model: str | None) -> Call:
        command, iteration = self.lab.command, self.iteration
        return Call(at=now(), command=command, role=role, skill=self.skill, iteration=iteration, run=run, model=model)
