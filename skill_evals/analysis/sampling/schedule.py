"""Which runs an iteration wants, given those that it has.

Every part of the answer is a replay by stages. A stage reads only the runs of that stage and of earlier ones, by their
numbers, and only once they are all made. So more results never take a want back, and the order in which runs finished,
or a `--resume` in between, cannot change what is bought.
"""

from collections.abc import Sequence
from typing import Literal

from skill_evals.analysis.gate.coverage import coverage
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.gate.reference import Reference
from skill_evals.analysis.gate.rule import confirmations
from skill_evals.analysis.sampling.beside_pin import beside_pin
from skill_evals.analysis.sampling.lazy import lazy
from skill_evals.analysis.sampling.lines import lines, repeats
from skill_evals.analysis.sampling.queries import cases_as_queries, old_queries, own_queries, tie_breakers
from skill_evals.analysis.sampling.rounds import rounds
from skill_evals.analysis.sampling.wants import Ended, Schedule, Want, first, lacking
from skill_evals.analysis.scores import CaseRuns, by_case
from skill_evals.analysis.triggers import triggers
from skill_evals.records import OLD_SKILL, WITH_SKILL, Results
from skill_evals_runner.data import Data


class Sampling(Data):
    """How the number of runs was chosen."""

    plan: Literal["auto", "fixed"] = "fixed"
    ended: Ended = "limit"
    """`settled` if the answer was plain, `futile` if more runs were unlikely to tell, `limit` at `--max-runs` or
    `--runs N`, and `stopped` if it still wants runs."""


def schedule(results: Results) -> Schedule:
    """Every run that the iteration calls for so far. Make those that it lacks and ask again, until it lacks none."""
    cases = by_case(results)
    of_cases = _with_lines(results, cases, _of_cases(results, cases))
    if results.manifest.sampling == "lazy" and not lacking(of_cases.wants, results.runs):
        of_cases = _with_lines(results, cases, lazy(results, cases, looks_again=True))
    wants = [*of_cases.wants, *own_queries(results)]
    if lacking(of_cases.wants, results.runs):
        return Schedule(wants, of_cases.ended)
    wants += tie_breakers(results.manifest, cases)
    later = [*_confirmations(results), *repeats(results, cases)]
    if not lacking(wants, results.runs):
        later += old_queries(results)
    return Schedule([*wants, *later], of_cases.ended)


def sampling(results: Results) -> Sampling:
    """Say how the iteration chose its runs, and why it bought no more."""
    manifest = results.manifest
    if manifest.sampling == "fixed":
        return Sampling(plan="fixed", ended="stopped" if manifest.stop else "limit")
    found = schedule(results)
    is_unfinished = manifest.stop is not None or bool(lacking(found.wants, results.runs))
    return Sampling(plan="auto", ended="stopped" if is_unfinished else found.ended)


def _of_cases(results: Results, cases: Sequence[CaseRuns]) -> Schedule:
    manifest = results.manifest
    if manifest.sampling == "rounds":
        return rounds(manifest, cases)
    if manifest.sampling == "lazy":
        return lazy(results, cases)
    numbers = first(manifest.runs)
    return Schedule([Want(case.case.key, arm, numbers) for case in cases for arm in manifest.arms], "limit")


def _with_lines(results: Results, cases: Sequence[CaseRuns], design: Schedule) -> Schedule:
    """Add the with-skill runs that the design does not ask for, and that a requirement of the gate does.

    Rounds of pairs come to their end first, so that the two runs of each pair start together.
    """
    manifest = results.manifest
    least = 1
    if manifest.sampling == "fixed":
        return design
    if manifest.sampling == "rounds":
        if lacking(design.wants, results.runs):
            return design
        least = max((want.numbers[-1] for want in design.wants), default=least)
    required = lines(results, cases, least)
    pinned = _beside_pin(results, cases)
    ended = design.ended
    if ended == "settled":
        ended = required.ended
    if ended == "settled" and manifest.sampling == "lazy":  # Rounds of pairs are settled by their verdict.
        ended = pinned.ended
    return Schedule([*design.wants, *required.wants, *pinned.wants, *cases_as_queries(manifest, cases)], ended)


def _beside_pin(results: Results, cases: Sequence[CaseRuns]) -> Schedule:
    """The rounds that a comparison with a pin needs. The lazy gate has steps of its own for that."""
    manifest = results.manifest
    pin = Reference.of(manifest).pin
    is_gated_lazily = manifest.strict and manifest.sampling == "lazy"
    if pin is None or is_gated_lazily or not any(case.in_lift for case in cases):
        return Schedule([])
    return beside_pin(cases, coverage(pin, manifest, cases, triggers(results)), manifest.max_runs)


def _confirmations(results: Results) -> list[Want]:
    """Fresh runs of the cases that look broken. Against a pin, the old arm is the pinned version, if that was found."""
    manifest = results.manifest
    reference = Reference.of(manifest)
    if manifest.sampling == "lazy":  # It confirms as it goes.
        return []
    if reference.older is None or not Policy.of(manifest).buys_fresh_runs(reference):
        return []
    arms = [WITH_SKILL, OLD_SKILL] if reference.older.can_run else [WITH_SKILL]
    wants = []
    for key, runs in confirmations(results).items():
        numbers = range(manifest.first_fresh_run, manifest.first_fresh_run + runs)
        wants += [Want(key, arm, numbers, "confirmation") for arm in arms]
    return wants
