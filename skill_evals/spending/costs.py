"""One skill's spending: every model request is priced, charged to the budget and logged."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple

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


class _Request(NamedTuple):
    """What one model request used, and its cost if that is known."""

    usage: Usage
    cost: float | None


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
        """Wrap paid work, so that the log has a line for it even if it is cut off."""
        return self.log.under_way(self._cut_off(role, run, model, cost))

    def meter(self, reservation: Reservation, model: str, role: Role, run: str | None) -> Meter:
        """A meter that prices each request to `model`, charges it to the reservation and logs it."""

        def record(usage: Usage | None) -> None:
            flat = cost_per_run(self.prices, model)
            if usage is UNREPORTED:
                self._charge_unreported(reservation, role, run, model, flat)
                return
            usage = usage or Usage()
            cost = cost_of(usage, self.prices, model) if usage.measured else flat
            reservation.charge(cost, model)
            self._log(role, run, usage.model or model, usage, cost)

        return record

    def charge_run(self, reservation: Reservation, outcome: Outcome, agent: PreparedAgent, run: str) -> float | None:
        """Charge and log one attempt's requests. Returns their cost, or None if any of it is unknown."""
        config = agent.config
        if outcome.failure:
            reservation.whole = False
        usage = [request for request in outcome.usage if request.measured]
        if outcome.failure and not usage:
            if _may_be_billed(outcome, agent):
                flat = flat_cost(config, self.prices)
                self._charge_unreported(reservation, "agent", run, agent.provenance.model, flat)
            return None
        requests = [_Request(each, cost_of(each, self.prices, config.model, config.name)) for each in usage]
        if requests and all(request.cost is not None for request in requests):
            return self._charge_priced(reservation, outcome, agent, run, requests)
        return self._charge_unpriced(reservation, outcome, agent, run, requests)

    def _charge_priced(
        self, reservation: Reservation, outcome: Outcome, agent: PreparedAgent, run: str, requests: list[_Request]
    ) -> float:
        """Charge an attempt whose every request has a cost."""
        config = agent.config
        for usage, cost in requests:
            reservation.charge(cost, config.name)
            self._log("agent", run, usage.model or config.model, usage, cost)
        died = outcome.failure and outcome.failure.kind in ("crash", "hang")
        if died and not load_agent(config.name).reports_progress:
            # A program that reports when it likes may have died with most of its cost untold.
            self._charge_unreported(reservation, "agent", run, agent.provenance.model, None)
        return _known_cost(requests)

    def _charge_unpriced(
        self, reservation: Reservation, outcome: Outcome, agent: PreparedAgent, run: str, requests: list[_Request]
    ) -> float | None:
        """Charge an attempt that reported no request, or one without a cost. It costs the price per run, if any."""
        config = agent.config
        model = next((usage.model for usage in outcome.usage if usage.model), config.model)
        flat = cost_per_run(self.prices, model, config.model, config.name)
        # Agents report tokens or cost at the end, so one that was stopped may not have got that far.
        stopped_before_report = outcome.status != "completed" and (not requests or agent.info.reports_cost)
        lines = requests or [_Request(Usage(), None)]
        if flat is not None:
            reservation.charge(flat, config.name)
            lines = [_Request(line.usage, flat / len(lines)) for line in lines]
        elif stopped_before_report:
            reservation.charge_unreported()  # The log says unknown, and the budget assumes a usual run.
            if known := _known_cost(requests):
                reservation.charge(known, config.name)
        else:
            reservation.charge(None, model or config.name)
        for usage, cost in lines:
            self._log("agent", run, model, usage, cost)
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

    def _log(self, role: Role, run: str | None, model: str | None, usage: Usage, cost: float | None) -> None:
        call = self._call(role, run, model)
        self.log.append(call.model_copy(update={"tokens": tokens_of([usage]), "cost_usd": cost}))
        self.on_spend()

    def _call(self, role: Role, run: str | None, model: str | None) -> Call:
        return Call(
            at=now(), command=self.command, role=role, skill=self.skill, iteration=self.iteration, run=run, model=model
        )


def _known_cost(requests: Sequence[_Request]) -> float:
    return sum(request.cost for request in requests if request.cost is not None)


def _may_be_billed(outcome: Outcome, agent: PreparedAgent) -> bool:
    """Whether a failed attempt that reported no usage may have cost money. It did not if no model answered it."""
    if outcome.lost or not outcome.failure:
        return True
    refused = outcome.failure.kind in _NEVER_ANSWERED and load_agent(agent.config.name).reports_progress
    return not (refused or outcome.failure.kind in _NEVER_BEGUN)


def tokens_of(usage: Sequence[Usage]) -> Tokens | None:
    """The sum of the requests' tokens, or None if they reported none."""
    if not any(request.total_tokens for request in usage):
        return None
    return Tokens(
        input=sum(request.input_tokens for request in usage),
        output=sum(request.output_tokens for request in usage),
        cache_read=sum(request.cache_read_tokens for request in usage),
        cache_write=sum(request.cache_write_tokens for request in usage),
    )
