"""search.json, from a search's stored runs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from skill_evals.analysis.triggers import Triggers, triggers
from skill_evals.records import WITH_SKILL, Call, Results
from skill_evals.store.iteration import Iteration
from skill_evals.studies.optimize.analysis import QueryChange, Search, SearchCost, SkillsAsked, tally
from skill_evals.studies.optimize.measuring import ORIGINAL, arm_name
from skill_evals.studies.optimize.search import DescriptionSearch
from skill_evals.suites.model import Query


def search_result(iteration: Iteration, search: DescriptionSearch, stopped: str | None, applied: bool) -> Search:
    results, split = iteration.results(), search.split
    manifest, given = results.manifest, results.manifest.settings.get("description")
    usable = [run.record for run in results.runs if not run.record.failure]
    asked = defaultdict[tuple[str, int | None], list[SkillsAsked]](list)
    for record in usable:
        asked[record.arm, record.query].append(record.triggered)
    challenger = given or search.finalist or search.winner
    new = arm_name(challenger, search.original) if challenger else ""
    rows = [
        QueryChange(
            number=query.number,
            query=query.text,
            should_trigger=query.should_trigger,
            split=None if given else query.split,
            before=tally(manifest.skill, asked[ORIGINAL, query.number]),
            after=tally(manifest.skill, asked[new, query.number]),
        )
        for query in split.own
    ]
    model = manifest.provenance.model or next((record.provenance.model for record in usable), None)
    return Search(
        kind="description" if given else "optimize",
        skill=manifest.skill,
        path=str(iteration.path),
        original=search.original,
        challenger=challenger,
        winner=search.winner,
        verdict=search.verdict,
        triggers=_accuracy(results, new, split.own) if given else None,
        candidates=tuple(search.candidates.values()),
        queries=tuple(rows),
        neighbour_queries=len(split.guards) + len(split.last_guards),
        earlier_uses=manifest.design.get("earlier_uses", 0),
        notes=tuple(dict.fromkeys(manifest.notes)),
        finished=stopped is None,
        stopped=stopped,
        applied=applied,
        cost=SearchCost(
            runs=sum(run.record.purpose != "reused" for run in results.runs),
            agent_usd=_total([call for call in results.calls if call.role == "agent"]),
            optimizer_usd=_total([call for call in results.calls if call.role == "optimizer"]),
            total_usd=_total(results.calls),
            priced_cost_usd=round(sum(call.cost_usd or 0 for call in results.calls), 6),
        ),
        provenance=manifest.provenance.model_copy(update={"model": model}),
        optimizer_model=manifest.judge_model,
        skill_hash=manifest.version.hash if manifest.version else "",
        suite_hash=manifest.suite_hash,
        settings=manifest.settings,
    )


def _accuracy(results: Results, arm: str, queries: Sequence[Query]) -> Triggers:
    own = (run for run in results.runs if run.record.arm == arm)
    runs = [replace(run, record=run.record.model_copy(update={"arm": WITH_SKILL})) for run in own]
    return triggers(Results(results.name, results.manifest.model_copy(update={"queries": tuple(queries)}), runs))


def _total(calls: Sequence[Call]) -> float | None:
    costs = [call.cost_usd for call in calls if call.cost_usd is not None]
    return round(sum(costs), 6) if len(costs) == len(calls) else None
