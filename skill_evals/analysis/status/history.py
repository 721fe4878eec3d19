"""A skill's iterations over time, and whether its suite is steady enough to gate on."""

from collections.abc import Sequence
from datetime import datetime
from itertools import takewhile

from pydantic import Field

from skill_evals.analysis.benchmark import Benchmark, as_reported
from skill_evals.analysis.grouping import grouped
from skill_evals.analysis.spend import total_spend
from skill_evals.analysis.stats import Interval
from skill_evals.analysis.status.state import Status
from skill_evals.records import Call, Results, Role
from skill_evals_runner.data import Data, is_same_hash

STABLE_AFTER = 5


class HistoryEntry(Data):
    """One iteration. Its scores are null until it has a report."""

    name: str
    kind: str
    created_at: datetime
    skill_hash: str | None
    commit: str | None
    suite_hash: str | None
    agent: str
    model: str | None
    baseline_arm: str | None
    advisory: bool
    runs: int
    status: Status | None = None
    complete: bool = False
    pass_rate: float | None = None
    verdict: str | None = None
    lift: float | None = None
    interval: Interval | None = None
    trigger_accuracy: float | None = None
    no_trigger_accuracy: float | None = None
    gate_passed: bool | None = None
    """Whether `--strict` would have found nothing, were the suite not advisory. Null if that is not known."""


class VersionEntry(Data):
    """One version of the skill, and how often it was tested."""

    hash: str | None
    first_tested: datetime
    iterations: int


class UsageTotal(Data):
    """What some model requests used in all."""

    requests: int
    tokens: int | None
    """Null if any request's is unknown, as is `cost_usd`."""
    cost_usd: float | None
    known_tokens: int
    priced_cost_usd: float
    """Of the requests whose cost is known."""


class ModelUsage(UsageTotal):
    """The model requests of one iteration, role and model."""

    iteration: str | None
    role: Role
    model: str | None


class Stability(Data):
    """Whether the suite has passed often enough to be made a gate."""

    advisory: bool
    streak: int
    """The latest fully measured iterations in a row, on one suite, agent and model, that the gate would pass."""
    needed: int = STABLE_AFTER
    stable: bool


class History(Data):
    """What `history` shows of one skill."""

    skill: str
    path: str
    """Its folder in the workspace."""
    iterations: tuple[HistoryEntry, ...]
    versions: tuple[VersionEntry, ...]
    use: tuple[ModelUsage, ...]
    use_by_role: dict[str, UsageTotal]
    use_by_iteration: dict[str, UsageTotal]
    stability: Stability | None
    damaged: tuple[str, ...] = Field(default=(), exclude_if=lambda damaged: not damaged)
    """The files that could not be read, each with its fault. Their iterations are left out."""


def entry_of(results: Results, reported: Benchmark | None) -> HistoryEntry:
    """One iteration's line of the history. `reported` is its benchmark.json, which may be older than its runs."""
    manifest = results.manifest
    entry = HistoryEntry(
        name=results.name,
        kind=manifest.kind,
        created_at=manifest.created_at,
        skill_hash=manifest.version.hash if manifest.version else None,
        commit=manifest.version.commit if manifest.version else None,
        suite_hash=manifest.suite_hash,
        agent=manifest.provenance.agent,
        model=manifest.provenance.model,
        baseline_arm=manifest.baseline_arm,
        advisory=manifest.thresholds.advisory,
        runs=len(results.runs),
    )
    if reported is None:
        return entry
    benchmark = as_reported(results, reported)
    gate_passed = None
    if benchmark.gate.reasons or benchmark.complete:
        gate_passed = not benchmark.gate.reasons
    scores = {
        "status": benchmark.status,
        "complete": benchmark.complete,
        "pass_rate": benchmark.pass_rate,
        "verdict": benchmark.verdict.result,
        "lift": benchmark.verdict.lift,
        "interval": benchmark.verdict.interval,
        "trigger_accuracy": benchmark.triggers.trigger_accuracy,
        "no_trigger_accuracy": benchmark.triggers.no_trigger_accuracy,
        "gate_passed": gate_passed,
    }
    return entry.model_copy(update=scores)


def history_of(
    skill: str, path: str, entries: Sequence[HistoryEntry], calls: Sequence[Call], damaged: Sequence[str]
) -> History:
    entries = _with_one_hash_for_each_suite(entries)
    by_version = grouped(sorted(entries, key=lambda entry: entry.created_at), lambda entry: entry.skill_hash)
    use = [_usage(alike) for alike in grouped(calls, lambda call: (call.iteration, call.role, call.model)).values()]
    by_role = grouped(calls, lambda call: call.role)
    by_iteration = grouped(calls, lambda call: call.iteration)
    return History(
        skill=skill,
        path=path,
        iterations=tuple(entries),
        versions=tuple(
            VersionEntry(hash=version, first_tested=tested[0].created_at, iterations=len(tested))
            for version, tested in by_version.items()
        ),
        use=tuple(use),
        use_by_role={role: _total(group) for role, group in by_role.items()},
        use_by_iteration={name: _total(group) for name, group in by_iteration.items() if name},
        stability=_stability(entries),
        damaged=tuple(damaged),
    )


def _with_one_hash_for_each_suite(entries: Sequence[HistoryEntry]) -> list[HistoryEntry]:
    """The entries, each with the latest hash of its suite. An earlier release sealed fewer of them."""
    latest_first = list(dict.fromkeys(entry.suite_hash for entry in reversed(entries)))
    renamed = []
    for entry in entries:
        latest = next(other for other in latest_first if is_same_hash(other, entry.suite_hash))
        renamed.append(entry.model_copy(update={"suite_hash": latest}))
    return renamed


def _usage(calls: Sequence[Call]) -> ModelUsage:
    """The total of calls that share an iteration, a role and a model."""
    first = calls[0]
    return ModelUsage(iteration=first.iteration, role=first.role, model=first.model, **dict(_total(calls)))


def _total(calls: Sequence[Call]) -> UsageTotal:
    """The calls' `Spend`, under the keys that `history` prints."""
    spend = total_spend(calls)
    return UsageTotal(
        requests=spend.calls,
        tokens=spend.tokens,
        cost_usd=spend.cost_usd,
        known_tokens=spend.known_tokens,
        priced_cost_usd=spend.priced_cost_usd,
    )


def _stability(entries: Sequence[HistoryEntry]) -> Stability | None:
    """Count the latest passes in a row. Iterations on other cases or agents, and those with errors, are skipped."""
    measured = [entry for entry in reversed(entries) if entry.complete]
    if not measured:
        return None
    latest = next((entry for entry in measured if entry.kind == "run"), measured[0])
    alike = (e for e in measured if (e.suite_hash, e.agent, e.model) == (latest.suite_hash, latest.agent, latest.model))
    streak = len(list(takewhile(lambda entry: entry.gate_passed, alike)))
    return Stability(advisory=latest.advisory, streak=streak, stable=streak >= STABLE_AFTER)
