"""A skill's iterations over time, and whether its suite is steady enough to gate on."""

from collections.abc import Sequence
from itertools import takewhile

from skill_evals.records import Entry, Total, Use, VersionEntry
from skill_evals_runner.data import Data

STABLE_AFTER = 5


class Stability(Data):
    advisory: bool
    streak: int
    """The latest fully measured iterations in a row, on one suite, agent and model, that the gate would pass."""
    needed: int = STABLE_AFTER
    stable: bool


class History(Data):
    skill: str
    path: str
    """Its folder in the workspace."""
    iterations: tuple[Entry, ...]
    versions: tuple[VersionEntry, ...]
    use: tuple[Use, ...]
    use_by_role: dict[str, Total]
    use_by_iteration: dict[str, Total]
    stability: Stability | None


def history_of(
    skill: str, path: str, entries: Sequence[Entry], versions: Sequence[VersionEntry], use: Sequence[Use]
) -> History:
    roles, names = dict.fromkeys(item.role for item in use), dict.fromkeys(item.iteration for item in use)
    return History(
        skill=skill,
        path=path,
        iterations=tuple(entries),
        versions=tuple(versions),
        use=tuple(use),
        use_by_role={role: _total([item for item in use if item.role == role]) for role in roles},
        use_by_iteration={name: _total([item for item in use if item.iteration == name]) for name in names if name},
        stability=_stability(entries),
    )


def _total(uses: Sequence[Use]) -> Total:
    tokens, cost = sum(use.known_tokens for use in uses), round(sum(use.priced_cost_usd for use in uses), 8)
    return Total(
        requests=sum(use.requests for use in uses),
        tokens=None if any(use.tokens is None for use in uses) else tokens,
        cost_usd=None if any(use.cost_usd is None for use in uses) else cost,
        known_tokens=tokens,
        priced_cost_usd=cost,
    )


def _stability(entries: Sequence[Entry]) -> Stability | None:
    """Iterations on other cases or agents, and those with errors, count neither for nor against."""
    measured = [entry for entry in reversed(entries) if entry.complete]
    if not (latest := next((entry for entry in measured if entry.kind == "run"), measured[0] if measured else None)):
        return None
    alike = (e for e in measured if (e.suite_hash, e.agent, e.model) == (latest.suite_hash, latest.agent, latest.model))
    streak = len(list(takewhile(lambda entry: entry.gate_passed, alike)))
    return Stability(advisory=latest.advisory, streak=streak, stable=streak >= STABLE_AFTER)
