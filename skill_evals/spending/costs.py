"""One skill's spending: every model request is priced, charged to the budget and logged."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from skill_evals.llm.base import Meter
from skill_evals.planning.agents import PreparedAgent
from skill_evals.records import Call, Role, Tokens, now
from skill_evals.settings import Price
from skill_evals.spending.budget import Reservation
from skill_evals.spending.prices import cost_of, cost_per_run, flat_cost
from skill_evals.store.costs import CostLog
from skill_evals_runner.agents import load_agent
from skill_evals_runner.events import Usage
from skill_evals_runner.job import FATAL, ErrorKind, Outcome

UNREPORTED = Usage()
"""Tells a meter of a request that died before it said what it had used."""
_NEVER_BEGUN: frozenset[ErrorKind] = FATAL | {"rate_limit", "usage_limit", "setup"}
_NEVER_ANSWERED: frozenset[ErrorKind] = frozenset({"server", "request"})


@dataclass(frozen=True)
class CostTracker:
    """Writes the cost log for one command's work on one skill."""

    log: CostLog
    prices: Mapping[str, Price]
    command: str
    skill: str
    iteration: str | None
    on_spend: Callable[[], None]

    def under_way(
        self, role: Role, run: str | None, model: str | None, cost: float | None = None
    ) -> AbstractContextManager[None]:
        """Around paid work, so that the log has a line for it even if it is cut off."""
        return self.log.under_way(self._cut_off(role, run, model, cost))

    def meter(self, reservation: Reservation, model: str, role: Role, run: str | None) -> Meter:
        def record(usage: Usage | None) -> None:
            if usage is UNREPORTED:
                self._charge_unreported(reservation, role, run, model, cost_per_run(self.prices, model))
                return
            cost = cost_of(usage, self.prices, model) if usage and usage.measured else cost_per_run(self.prices, model)
            reservation.charge(cost, model)
            self._log(role, run, (usage and usage.model) or model, [usage] if usage else [], cost)

        return record

    def charge_run(self, reservation: Reservation, outcome: Outcome, agent: PreparedAgent, run: str) -> float | None:
        """Log one attempt's requests. Returns their cost, or None if any of it is unknown."""
        prices, config = self.prices, agent.config
        reservation.whole &= not outcome.failure
        usage = [request for request in outcome.usage if request.measured]
        costs = [cost_of(request, prices, config.model, config.name) for request in usage]
        if usage and None not in costs:
            for request, cost in zip(usage, costs, strict=True):
                reservation.charge(cost, config.name)
                self._log("agent", run, request.model or config.model, [request], cost)
            died = outcome.failure and outcome.failure.kind in ("crash", "hang")
            if died and not load_agent(config.name).reports_progress:
                # A program that reports when it likes may have died with most of its cost untold.
                self._charge_unreported(reservation, "agent", run, agent.provenance.model, None)
            return sum(cost or 0 for cost in costs)
        if outcome.failure and not usage:
            if _may_be_billed(outcome, agent):
                self._charge_unreported(reservation, "agent", run, agent.provenance.model, flat_cost(config, prices))
            return None
        model = next((request.model for request in outcome.usage if request.model), config.model)
        flat = cost_per_run(prices, model, config.model, config.name)
        if flat is not None:
            reservation.charge(flat, config.name)
            costs = [flat / max(1, len(usage))] * max(1, len(usage))
        elif outcome.status != "completed" and (not usage or agent.info.reports_cost):
            # Agents report tokens or cost at the end. The log says unknown; the budget assumes a usual run.
            reservation.charge_unreported()
            if known := sum(cost or 0 for cost in costs):
                reservation.charge(known, config.name)
        else:
            reservation.charge(None, model or config.name)
        for requests, cost in zip([[request] for request in usage] or [[]], costs or [None], strict=True):
            self._log("agent", run, model, requests, cost)
        return flat

    def _charge_unreported(
        self, reservation: Reservation, role: Role, run: str | None, model: str | None, flat: float | None
    ) -> None:
        if flat is None:
            reservation.charge_unreported()
        else:
            reservation.charge(flat, model or role)
        self.log.append(self._cut_off(role, run, model, flat))
        self.on_spend()

    def _cut_off(self, role: Role, run: str | None, model: str | None, cost: float | None) -> Call:
        return self._call(role, run, model).model_copy(update={"cut_off": True, "cost_usd": cost})

    def _log(self, role: Role, run: str | None, model: str | None, usage: Sequence[Usage], cost: float | None) -> None:
        self.log.append(self._call(role, run, model).model_copy(update={"tokens": tokens_of(usage), "cost_usd": cost}))
        self.on_spend()

    def _call(self, role: Role, run: str | None, model: str | None) -> Call:
        return Call(
            at=now(), command=self.command, role=role, skill=self.skill, iteration=self.iteration, run=run, model=model
        )


def _may_be_billed(outcome: Outcome, agent: PreparedAgent) -> bool:
    """Of a failed attempt that reported no usage. It was free only if it is known that no model answered it."""
    if outcome.lost or not outcome.failure:
        return True
    refused = outcome.failure.kind in _NEVER_ANSWERED and load_agent(agent.config.name).reports_progress
    return not (refused or outcome.failure.kind in _NEVER_BEGUN)


def tokens_of(usage: Sequence[Usage]) -> Tokens | None:
    if not any(request.total_tokens for request in usage):
        return None
    return Tokens(
        input=sum(request.input_tokens for request in usage),
        output=sum(request.output_tokens for request in usage),
        cache_read=sum(request.cache_read_tokens for request in usage),
        cache_write=sum(request.cache_write_tokens for request in usage),
    )
