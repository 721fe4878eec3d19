"""The new version first, and the older one only where that failed. `gate/inquiry.py` has the steps."""

from collections.abc import Iterator, Sequence

from skill_evals.analysis.gate.confirmation import MOST_PAIRS, MOST_PAIRS_IN_DOUBT, most_suspects
from skill_evals.analysis.gate.coverage import coverage
from skill_evals.analysis.gate.inquiry import Inquiry, inquire
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.gate.reference import Reference
from skill_evals.analysis.gate.screening import MOST_PROBES, MOST_REPEATS
from skill_evals.analysis.gate.suite_fall import FIRST_LOOK
from skill_evals.analysis.gate.unpaired import MOST_RUNS_ALONE
from skill_evals.analysis.sampling.wants import Ended, Schedule, Want, first
from skill_evals.analysis.scores import CaseRuns
from skill_evals.analysis.triggers import triggers
from skill_evals.records import OLD_SKILL, WITH_SKILL, Manifest, Results


def lazy(results: Results, cases: Sequence[CaseRuns], *, looks_again: bool = False) -> Schedule:
    """The runs that the gate needs so far. Every case runs once, and that is all with nothing to gate against.

    Give `looks_again` only once the cases have all their other runs, since that step reads them all.
    """
    manifest = results.manifest
    reference = Reference.of(manifest)
    policy = Policy.of(manifest)
    wants = [Want(case.case.key, WITH_SKILL, first(1)) for case in cases]
    if reference.older is None or not policy.gates_against(reference) or not any(case.in_lift for case in cases):
        return Schedule(wants)
    found = inquire(
        cases,
        coverage(reference.pin, manifest, cases, triggers(results)) if reference.pin else None,
        can_run=reference.older.can_run,
        max_runs=policy.max_runs,
        confirms=not policy.no_confirm,
        looks_again=looks_again,
    )
    return Schedule([*wants, *wants_of(found)], _ended(found))


def wants_of(found: Inquiry) -> Iterator[Want]:
    """The runs that an inquiry calls for, beyond the first of each case."""
    for screening in found.screenings:
        case = screening.case
        key = case.case.key
        if screening.repeats:
            numbers = range(case.first_fresh_run, case.first_fresh_run + screening.repeats)
            yield Want(key, WITH_SKILL, numbers, "confirmation")
        if screening.probes:
            yield Want(key, OLD_SKILL, first(screening.probes))
        if found.suite.runs and case.in_lift:
            yield Want(key, WITH_SKILL, first(found.suite.runs))
            if found.suite.runs_old:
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


def most_requested_runs(manifest: Manifest) -> dict[str, int]:
    """By arm, the most runs that the lazy gate gives one case, apart from confirmation."""
    reference = Reference.of(manifest)
    if reference.older is None:
        return {WITH_SKILL: 1}
    if not Policy.of(manifest).gates_against(reference):
        return {WITH_SKILL: manifest.max_runs}
    runs = min(manifest.max_runs, FIRST_LOOK) if manifest.no_confirm else manifest.max_runs
    if reference.pin is None:
        return {WITH_SKILL: runs, OLD_SKILL: runs}
    if manifest.no_confirm or not reference.older.can_run:
        return {WITH_SKILL: runs}
    is_thin = any(len(case.runs) < FIRST_LOOK for case in reference.pin.cases.values())
    return {WITH_SKILL: runs, OLD_SKILL: runs if is_thin else min(runs, MOST_PROBES)}


def most_confirmation_runs(manifest: Manifest) -> int:
    """The most fresh runs that all the cases together get against an older version, in any design, if none errors."""
    reference = Reference.of(manifest)
    if reference.older is None or not Policy.of(manifest).buys_fresh_runs(reference):
        return 0
    cases = len(manifest.cases)
    pairs = MOST_PAIRS if manifest.sampling == "fixed" else MOST_PAIRS_IN_DOUBT
    of_a_suspect = 2 * pairs if reference.older.can_run else MOST_RUNS_ALONE
    if manifest.sampling == "lazy":
        return cases * ((MOST_REPEATS if reference.pin else 1) + of_a_suspect)
    return min(cases, most_suspects(cases)) * of_a_suspect
