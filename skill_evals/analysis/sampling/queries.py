"""The runs of the trigger queries, and of the cases that count as queries."""

from collections.abc import Sequence

from skill_evals.analysis import scores
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.gate.reference import Reference
from skill_evals.analysis.gate.trigger_change import in_doubt
from skill_evals.analysis.sampling.wants import Want, first
from skill_evals.analysis.scores import CaseRuns
from skill_evals.analysis.triggers import case_runs, is_tied, majority, most_runs, query_rows
from skill_evals.records import OLD_SKILL, WITH_SKILL, Manifest, Results, StoredRun


def own_queries(results: Results) -> list[Want]:
    """Repeat each query until further runs could not change its majority."""
    manifest = results.manifest
    made: dict[int | None, dict[int, StoredRun]] = {query.number: {} for query in manifest.asked_queries}
    if not made:
        return []
    for run in results.runs:
        if run.record.arm == WITH_SKILL and run.record.query in made:
            made[run.record.query][run.record.number] = run
    limits = most_runs(results)
    wants = []
    for query in manifest.asked_queries:
        runs = _runs_for_a_majority(manifest.skill, made[query.number], limits[query.should_trigger])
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


def cases_as_queries(manifest: Manifest, cases: Sequence[CaseRuns]) -> list[Want]:
    """The runs that every query gets, of each case that has `should_trigger`."""
    return [Want(case.case.key, WITH_SKILL, first(case_runs(manifest))) for case in _asked(manifest, cases)]


def tie_breakers(manifest: Manifest, cases: Sequence[CaseRuns]) -> list[Want]:
    """A fresh run of each such case that loaded the skill in just half of its runs. Ask once those are all made."""
    wants = []
    for case in _asked(manifest, cases):
        if is_tied(manifest.skill, case.new.runs):
            numbers = range(case.first_fresh_run, case.first_fresh_run + 1)
            wants.append(Want(case.case.key, WITH_SKILL, numbers, "confirmation"))
    return wants


def _asked(manifest: Manifest, cases: Sequence[CaseRuns]) -> list[CaseRuns]:
    """The cases that get further runs for the sake of their triggers."""
    if manifest.sampling == "fixed" or not manifest.triggers or manifest.query_plan == "spared":
        return []
    return [case for case in cases if case.case.should_trigger is not None and not case.case.explicit]


def old_queries(results: Results) -> list[Want]:
    """Put the queries that went wrong to the old version.

    Forced cases pass whatever the description says, so only queries can show that an edit of it did harm.
    """
    manifest = results.manifest
    reference = Reference.of(manifest)
    if not (reference.compares_triggers and Policy.of(manifest).buys_fresh_runs(reference)):
        return []
    wants = []
    for row in in_doubt(query_rows(results), reference):
        if row.number is not None:
            wants.append(Want(row.number, OLD_SKILL, first(majority(manifest.runs)), "confirmation"))
        elif row.case is not None:
            wants.append(Want(row.case, OLD_SKILL, first(case_runs(manifest))))
    return wants
