"""The new version first, and the older one only where that failed. `gate/inquiry.py` has the steps."""

from collections.abc import Iterator, Sequence

from skill_evals.analysis.gate.coverage import coverage
from skill_evals.analysis.gate.inquiry import Inquiry, inquire
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.gate.reference import Reference
from skill_evals.analysis.sampling.wants import Ended, Schedule, Want, first
from skill_evals.analysis.scores import CaseRuns
from skill_evals.analysis.triggers import triggers
from skill_evals.records import OLD_SKILL, WITH_SKILL, Results


def lazy(results: Results, cases: Sequence[CaseRuns]) -> Schedule:
    """The runs that the gate needs so far. Every case runs once, and that is all if there is no gate."""
    manifest = results.manifest
    reference = Reference.of(manifest)
    policy = Policy.of(manifest)
    wants = [Want(case.case.key, WITH_SKILL, first(1)) for case in cases]
    if reference.older is None or not policy.gates_against(reference) or not any(case.in_lift for case in cases):
        return Schedule(wants)
    covered = coverage(reference.pin, manifest, cases, triggers(results)) if reference.pin else None
    found = inquire(
        cases, covered, can_run=reference.older.can_run, max_runs=policy.max_runs, confirms=not policy.no_confirm
    )
    return Schedule([*wants, *wants_of(found)], _ended(found))


def wants_of(found: Inquiry) -> Iterator[Want]:
    """The runs that an inquiry calls for, beyond the first of each case."""
    for screening in found.screenings:
        case = screening.case
        key = case.case.key
        if screening.repeats:
            yield Want(key, WITH_SKILL, range(case.first_fresh_run, case.first_fresh_run + 1), "confirmation")
        if screening.probes:
            yield Want(key, OLD_SKILL, first(screening.probes))
        if found.suite.runs and case.in_lift:
            yield Want(key, WITH_SKILL, first(found.suite.runs))
            if not screening.pinned:
                yield Want(key, OLD_SKILL, first(found.suite.runs))
    for trial in found.trials:
        key = trial.screening.case.case.key
        numbers = range(trial.suspect.first_number, trial.suspect.first_number + trial.decision.wanted)
        yield Want(key, WITH_SKILL, numbers, "confirmation")
        if trial.is_paired:
            yield Want(key, OLD_SKILL, numbers, "confirmation")


def _ended(found: Inquiry) -> Ended:
    if found.found_a_break:
        return "settled"
    if found.untried or found.suite.outcome == "too_few_runs":
        return "limit"
    for trial in found.trials:
        if trial.decision.outcome == "not_measured" or trial.in_doubt:
            return "limit"
    return "futile" if found.suite.outcome == "no_fall" else "settled"
