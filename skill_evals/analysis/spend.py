"""Adding up what model requests used. A figure that is not known is never counted as zero."""

import math
from collections.abc import Callable, Iterable, Sequence

from skill_evals.analysis import stats
from skill_evals.analysis.grouping import grouped
from skill_evals.records import Call, Role
from skill_evals_runner.data import Data

_ROLES: tuple[Role, ...] = ("agent", "judge", "user", "optimizer")


class Spend(Data):
    """The calls, tokens and cost of one role, or of all."""

    role: Role | None
    """Null for the total."""
    calls: int
    tokens: int | None
    """Null unless every call's is known, as is `cost_usd`."""
    cost_usd: float | None
    unpriced: int
    priced_cost_usd: float
    """Of the other calls."""
    known_tokens: int = 0
    """Of the calls that reported theirs."""
    cut_off: int = 0
    """Calls that were stopped before they reported what they had used."""


def add_spends(parts: Sequence[Spend], role: Role | None = None) -> Spend:
    """The sum of the parts. Its tokens, or its cost, are unknown if those of any part are."""
    known_tokens = sum(part.known_tokens for part in parts)
    priced_cost = stats.tidy(math.fsum(part.priced_cost_usd for part in parts))
    all_counted = all(part.tokens is not None for part in parts)
    all_priced = all(part.cost_usd is not None for part in parts)
    return Spend(
        role=role,
        calls=sum(part.calls for part in parts),
        tokens=known_tokens if all_counted else None,
        cost_usd=priced_cost if all_priced else None,
        unpriced=sum(part.unpriced for part in parts),
        priced_cost_usd=priced_cost,
        known_tokens=known_tokens,
        cut_off=sum(part.cut_off for part in parts),
    )


def total_spend(calls: Iterable[Call], role: Role | None = None) -> Spend:
    """What the calls used in all. `role` only labels the result."""
    return add_spends([_spend_of(call) for call in calls], role)


def spend_by(calls: Iterable[Call], key: Callable[[Call], str]) -> dict[str, Spend]:
    """A total for each key, in the order in which the keys first come."""
    return {name: total_spend(group) for name, group in grouped(calls, key).items()}


def spend_by_role(calls: Iterable[Call]) -> tuple[Spend, ...]:
    """A total for each role that made a call, with the agent first."""
    by_role = grouped(calls, lambda call: call.role)
    return tuple(total_spend(by_role[role], role) for role in _ROLES if role in by_role)


def _spend_of(call: Call) -> Spend:
    tokens = call.tokens.total if call.tokens else None
    return Spend(
        role=call.role,
        calls=1,
        tokens=tokens,
        cost_usd=call.cost_usd,
        unpriced=1 if call.cost_usd is None else 0,
        priced_cost_usd=call.cost_usd or 0,
        known_tokens=tokens or 0,
        cut_off=1 if call.cut_off else 0,
    )
