"""The with-skill runs that fixed requirements need: critical assertions, thresholds and the absolute check.

A threshold gets whole rounds, so that no case weighs more for having failed. The absolute check repeats a case because
it failed, so those runs are for confirmation, and count in no rate.
"""

from collections.abc import Sequence

from skill_evals.analysis.gate import absolute, rule
from skill_evals.analysis.gate.critical import CRITICAL_RUNS
from skill_evals.analysis.gate.margin import lines_of
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.sampling.wants import Schedule, Want, first
from skill_evals.analysis.scores import CaseRuns
from skill_evals.records import WITH_SKILL, Manifest, Results


def lines(results: Results, cases: Sequence[CaseRuns], least: int) -> Schedule:
    """The runs that a case gets whatever its own results are. `least` is how many rounds are made in any event."""
    manifest = results.manifest
    policy = Policy.of(manifest)
    wants = [Want(key, WITH_SKILL, first(CRITICAL_RUNS)) for key in sorted({key for key, _ in policy.critical})]
    if buys_absolute_check(manifest):
        numbers = first(min(absolute.LEAD, manifest.max_runs))
        wants += [Want(key, WITH_SKILL, numbers) for key in rule.absolute_scope(results, cases).assertions]

    is_near = False
    for line in lines_of(policy.thresholds):
        rounds, is_still_near = line.rounds(cases, least, manifest.max_runs)
        wants += [Want(case.case.key, WITH_SKILL, first(rounds)) for case in line.cases(cases)]
        is_near = is_near or is_still_near
    return Schedule(wants, "limit" if is_near else "settled")


def repeats(results: Results, cases: Sequence[CaseRuns]) -> list[Want]:
    """Fresh runs of each case whose absolute check is close. Ask once all the other runs of the cases are made."""
    manifest = results.manifest
    if not buys_absolute_check(manifest):
        return []
    wants = []
    for case, vote in rule.absolute_scope(results, cases).votes(cases, Policy.of(manifest)):
        numbers = range(case.first_fresh_run, case.first_fresh_run + vote.fresh_runs)
        wants.append(Want(case.case.key, WITH_SKILL, numbers, "confirmation"))
    return wants


def buys_absolute_check(manifest: Manifest) -> bool:
    """It decides only `--strict`. But a run with nothing to compare with has no other question to ask."""
    if manifest.sampling == "fixed":
        return False
    return manifest.strict or (manifest.baseline_arm is None and manifest.pin is None)
