"""One `Usage` per request, adding up to Claude Code's own totals, and the limits on that usage.

The stream shows most requests' tokens but no cost. The totals come at the end of a turn, by model, and include what
the stream leaves out, such as a subagent's output.
"""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from skill_evals_runner.events import Usage
from skill_evals_runner.job import AgentError
from skill_evals_runner.usage_limits import account_limit_in

# Our name, the API's, the totals', and the usual price relative to input, by which a total cost is shared out.
_COUNTS = (
    ("input_tokens", "input_tokens", "inputTokens", 1.0),
    ("output_tokens", "output_tokens", "outputTokens", 5.0),
    ("cache_read_tokens", "cache_read_input_tokens", "cacheReadInputTokens", 0.1),
    ("cache_write_tokens", "cache_creation_input_tokens", "cacheCreationInputTokens", 1.25),
)


@dataclass
class RequestUsage:
    """The tokens seen so far for one model request."""

    model: str
    step: int | None = None
    counts: Counter[str] = field(default_factory=Counter)
    final: bool = False
    """Its output count is the true one, and not the placeholder that opens a stream."""

    def update(self, usage: dict[str, Any]) -> None:
        for ours, theirs, _, _ in _COUNTS:
            self.counts[ours] = max(self.counts[ours], usage.get(theirs) or 0)

    @property
    def weight(self) -> float:
        return sum(self.counts[ours] * price for ours, _, _, price in _COUNTS)

    def usage(self, cost: float | None) -> Usage:
        return Usage.model_validate({"model": self.model, "step": self.step, "cost_usd": cost, **self.counts})


class UsageTracker:
    """Shares Claude Code's running totals out among the requests of one conversation."""

    def __init__(self) -> None:
        self.open: dict[str, RequestUsage] = {}
        """Requests not yet reported, by message id."""
        self._reported: dict[str, dict[str, Any]] = {}

    def settle(self, totals: dict[str, dict[str, Any]]) -> list[Usage]:
        """Report the open requests. `totals` is `modelUsage`, which accumulates over a conversation."""
        requests = list(self.open.values())
        self.open = {}
        grown = {model: total for model, total in totals.items() if total != self._reported.get(model)}
        if not grown:
            return [request.usage(self._likely_cost(request)) for request in requests]
        # A gateway may answer under another name than the one asked for.
        names = {name: model for model, total in grown.items() for name in (total.get("canonicalModel"), model)}
        usage = []
        for model, total in grown.items():
            own = [request for request in requests if names.get(request.model, next(iter(grown))) == model]
            usage += self._share(model, total, own)
        return usage

    def _share(self, model: str, total: dict[str, Any], requests: list[RequestUsage]) -> list[Usage]:
        """Share what one model's total has grown by among its requests. What none accounts for becomes one more."""
        before = self._reported.get(model, {})
        self._reported[model] = total
        unseen = RequestUsage(model)
        for ours, _, theirs, _ in _COUNTS:
            left = max(0, total.get(theirs, 0) - before.get(theirs, 0))
            for request in sorted(requests, key=lambda request: not request.final):
                request.counts[ours] = min(request.counts[ours], left)
                left -= request.counts[ours]
            takes_the_rest = next((request for request in requests if not request.final), unseen)
            takes_the_rest.counts[ours] += left
        requests = [request for request in [*requests, unseen] if request.weight]
        if not _priced(total):
            return [request.usage(None) for request in requests]
        cost = max(0, total["costUSD"] - before.get("costUSD", 0))
        weight = sum(request.weight for request in requests)
        return [request.usage(cost * request.weight / weight) for request in requests]

    def _likely_cost(self, request: RequestUsage) -> float | None:
        """The cost of a request that was cut off before the totals took it in, at the rate paid so far."""
        total = self._reported.get(request.model, {})
        weight = sum(total.get(theirs, 0) * price for _, _, theirs, price in _COUNTS)
        if not (weight and _priced(total)):
            return None
        return float(total["costUSD"] * request.weight / weight)


def usage_limit_of(result: dict[str, Any], plan: dict[str, Any]) -> AgentError | None:
    """The limit that ended a turn, if one did. `plan` is the `rate_limit_info` of the last `rate_limit_event`."""
    said = f"Claude Code: {result.get('result') or 'no reason given'}"
    # A passing 429 is "rejected" too, but has no time. A plan that is spent may go on with extra usage.
    spent = plan.get("status") == "rejected" and not plan.get("isUsingOverage")
    if spent and result.get("api_error_status") in (429, None) and isinstance(plan.get("resetsAt"), int | float):
        return AgentError("usage_limit", said, plan["resetsAt"] - time.time())
    if result.get("api_error") == "usage_limit_reached":
        return AgentError("usage_limit", said)
    return account_limit_in(said)


def _priced(total: dict[str, Any]) -> bool:
    """Whether the total has a true cost. For a model that it does not know, Claude Code makes one up."""
    return "costUSD" in total and total.get("costBasis") != "unknown"
