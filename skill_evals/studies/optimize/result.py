"""search.json, from a search's stored runs."""

from collections import defaultdict
from collections.abc import Sequence

from skill_evals.analysis.grouping import grouped
from skill_evals.analysis.triggers import Triggers, query_row
from skill_evals.records import Results
from skill_evals.store.iteration import Iteration
from skill_evals.studies.optimize.analysis import QueryGain, Search, SkillsAsked, tally
from skill_evals.studies.optimize.measuring import ORIGINAL, arm_name
from skill_evals.studies.optimize.search import DescriptionSearch
from skill_evals.studies.searching.analysis import search_record
from skill_evals.suites.model import Query


def search_result(iteration: Iteration, search: DescriptionSearch, stopped: str | None, applied: bool) -> Search:
    """Gather what a search has found so far, with each query's runs under the original and the challenger."""
    results = iteration.results()
    manifest = results.manifest
    split = search.split
    given = manifest.settings.get("description")
    usable = [run.record for run in results.runs if not run.record.failure]
    asked = defaultdict[tuple[str, int | None], list[SkillsAsked]](list)
    for record in usable:
        asked[record.arm, record.query].append(record.triggered)
    challenger = given or search.finalist or search.winner
    new = arm_name(challenger, search.original) if challenger else ""
    rows = [
        QueryGain(
            number=query.number,
            query=query.text,
            should_trigger=query.should_trigger,
            split=None if given else query.split,
            before=tally(manifest.skill, asked[ORIGINAL, query.number]),
            after=tally(manifest.skill, asked[new, query.number]),
        )
        for query in split.own
    ]
    return Search(
        **dict(search_record(results, str(iteration.path), stopped, applied)),
        kind="description" if given else "optimize",
        original=search.original,
        challenger=challenger,
        winner=search.winner,
        verdict=search.verdict,
        triggers=_accuracy(results, new, split.own) if given else None,
        candidates=tuple(search.candidates.values()),
        queries=tuple(rows),
        neighbour_queries=len(split.guards) + len(split.last_guards),
    )


def _accuracy(results: Results, arm: str, queries: Sequence[Query]) -> Triggers:
    """Measure one arm's accuracy on these queries, as a benchmark does for its with-skill arm."""
    runs = grouped((run for run in results.runs if run.record.arm == arm), lambda run: run.record.query)
    return Triggers.of([query_row(results.manifest, query, runs[query.number]) for query in queries])
