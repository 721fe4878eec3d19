"""What every search records, and its final test."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal

from skill_evals.analysis import stats
from skill_evals.analysis.spend import total_spend
from skill_evals.analysis.verdict import decide_on_scores
from skill_evals.records import Provenance, Results, Versioned
from skill_evals_runner.data import Data

Result = Literal["better", "worse", "mixed", "inconclusive"]
Status = Literal["original", "winner", "beaten", "dropped", "rejected", "unfinished"]


class Entrant(Data):
    """How far one candidate got."""

    round: int
    """0 for the original."""
    status: Status
    """`dropped` after one run of each case or query, `beaten` after all its runs, or `rejected` for breaking a rule."""
    reason: str | None = None
    score: float | None = None
    """On the development side. It chose the winner, so it flatters the winner."""
    runs: int = 0
    """Of each development case or query."""


class PairedTest(Data):
    """Whether a challenger does better than the original, on the same cases or queries."""

    result: Result
    """`mixed` is better in all, but worse on the queries that should trigger, or on those that should not."""
    lift: float
    interval: stats.Interval | None
    """For further ones like these. Null if every one changed by the same amount."""
    p_value: float
    smallest_p: float
    """The least that a test of this size could give."""
    before: float
    after: float
    runs: int
    """Of each case or query, on each side."""


class SearchCost(Data):
    """What a search spent."""

    runs: int
    agent_usd: float | None
    judge_usd: float | None = 0
    """For grading, and for playing the user."""
    optimizer_usd: float | None
    total_usd: float | None
    priced_cost_usd: float = 0
    """Of the requests whose cost is known."""


class SearchRecord(Versioned):
    """The part of a search's result that does not depend on what it searched for."""

    skill: str
    path: str
    earlier_uses: int
    """Earlier searches and trials that used what this one holds out."""
    notes: tuple[str, ...]
    finished: bool
    stopped: str | None
    applied: bool = False
    cost: SearchCost
    provenance: Provenance
    optimizer_model: str | None
    skill_hash: str
    suite_hash: str | None
    settings: dict[str, Any]


def paired_test(strata: Sequence[stats.Stratum]) -> PairedTest:
    """Give the verdict on a challenger's scores against the original's, with the rates of both.

    It is sound only for cases or queries that took no part in writing or choosing the challenger.
    """
    verdict = decide_on_scores(strata)
    assert verdict.lift is not None and verdict.p_value is not None  # A search stops at a run without a score.
    return PairedTest(
        result=verdict.result,
        lift=verdict.lift,
        interval=verdict.interval,
        p_value=verdict.p_value,
        smallest_p=stats.smallest_p(stats.sizes(strata)),
        before=stats.tidy(fmean(fmean(old) for _, old in strata)),
        after=stats.tidy(fmean(fmean(new) for new, _ in strata)),
        runs=len(strata[0][0]),
    )


def search_record(results: Results, path: str, stopped: str | None, applied: bool) -> SearchRecord:
    manifest = results.manifest
    usable = (run.record for run in results.runs if not run.record.failure)
    model = manifest.provenance.model or next((record.provenance.model for record in usable), None)
    return SearchRecord(
        skill=manifest.skill,
        path=path,
        earlier_uses=manifest.design.get("earlier_uses", 0),
        notes=tuple(dict.fromkeys(manifest.notes)),
        finished=stopped is None,
        stopped=stopped,
        applied=applied,
        cost=_cost_of(results),
        provenance=manifest.provenance.model_copy(update={"model": model}),
        optimizer_model=manifest.judge_model,
        skill_hash=manifest.version.hash if manifest.version else "",
        suite_hash=manifest.suite_hash,
        settings=manifest.settings,
    )


def _cost_of(results: Results) -> SearchCost:
    calls = results.calls
    total = total_spend(calls)
    return SearchCost(
        runs=sum(run.record.purpose != "reused" for run in results.runs),
        agent_usd=total_spend(call for call in calls if call.role == "agent").cost_usd,
        judge_usd=total_spend(call for call in calls if call.role in ("judge", "user")).cost_usd,
        optimizer_usd=total_spend(call for call in calls if call.role == "optimizer").cost_usd,
        total_usd=total.cost_usd,
        priced_cost_usd=total.priced_cost_usd,
    )
