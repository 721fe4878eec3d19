"""The runs of the trigger queries."""

from skill_evals.analysis import scores
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.gate.reference import Reference
from skill_evals.analysis.gate.trigger_change import in_doubt
from skill_evals.analysis.sampling.wants import Want, first
from skill_evals.analysis.triggers import majority, query_rows
from skill_evals.records import OLD_SKILL, WITH_SKILL, Results, StoredRun


def own_queries(results: Results) -> list[Want]:
    """Repeat each query until further runs could not change its majority."""
    manifest = results.manifest
    made: dict[int | None, dict[int, StoredRun]] = {query.number: {} for query in manifest.queries}
    for run in results.runs:
        if run.record.arm == WITH_SKILL and run.record.query in made:
            made[run.record.query][run.record.number] = run
    wants = []
    for query in manifest.queries:
        runs = _runs_for_a_majority(manifest.skill, made[query.number], manifest.runs)
        wants.append(Want(query.number, WITH_SKILL, first(runs)))
    return wants


def _runs_for_a_majority(skill: str, made: dict[int, StoredRun], limit: int) -> int:
    """How many runs one query needs so far. Each stage adds the fewest that could settle it."""
    needed = majority(limit)
    wanted = needed
    while wanted < limit and all(number in made for number in first(wanted)):
        usable = [made[number] for number in first(wanted) if not scores.errored(made[number])]
        fired = sum(skill in run.record.triggered for run in usable)
        leading = max(fired, len(usable) - fired)
        if leading >= needed:
            break
        wanted = min(limit, wanted + needed - leading)
    return wanted


def old_queries(results: Results) -> list[Want]:
    """Put the queries that went wrong to the old version.

    Forced cases pass whatever the description says, so only queries can show that an edit of it did harm.
    """
    manifest = results.manifest
    reference = Reference.of(manifest)
    if not (reference.compares_triggers and Policy.of(manifest).buys_fresh_runs(reference)):
        return []
    numbers = first(majority(manifest.runs))
    doubted = [row.number for row in in_doubt(query_rows(results), reference)]
    return [Want(number, OLD_SKILL, numbers, "confirmation") for number in doubted if number is not None]
