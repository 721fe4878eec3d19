"""The sentences that say what a result measured, and what it lacks. A status and a report share them."""

from collections import Counter
from typing import TYPE_CHECKING

from skill_evals import wording
from skill_evals.analysis import gaps
from skill_evals.analysis.arms import in_arm
from skill_evals.analysis.triggers import Triggers
from skill_evals.analysis.verdict import Verdict
from skill_evals.records import OLD_SKILL, WITH_SKILL
from skill_evals.wording import count, percent

if TYPE_CHECKING:
    from skill_evals.analysis.benchmark import Benchmark

_DOUBTS = {
    "within_noise": "which could be chance",
    "too_small": "but there are too few runs to be sure",
    "missing_grades": "but the missing grades could overturn that",
}


def with_evidence(rates: str, verdict: Verdict) -> str:
    """Complete a sentence about two rates, for a verdict that has a lift."""
    sentence = f"{rates}, on {count(verdict.cases, 'case')}"
    if not verdict.lift:
        return f"{sentence}."
    doubt = f", {_DOUBTS[verdict.reason]}" if verdict.reason else ""
    return f"{sentence} ({wording.signed(verdict.lift)} points, {wording.p_value(verdict.p_value)}){doubt}."


def measured(benchmark: "Benchmark") -> str:
    """A sentence on the pass rates or, without cases, on the triggers."""
    summary = benchmark.run_summary
    verdict = benchmark.verdict
    if verdict.lift is not None and summary.baseline:
        new = percent(summary.with_skill.pass_rate.mean)
        old = percent(summary.baseline.pass_rate.mean)
        if benchmark.metadata.baseline_arm == OLD_SKILL:
            return with_evidence(f"The pass rate went from {old} with the old version to {new}", verdict)
        return with_evidence(f"The pass rate is {new} with the skill and {old} without", verdict)
    if benchmark.pass_rate is not None and benchmark.metadata.baseline_arm and summary.baseline is None:
        return f"The new version's pass rate is {percent(benchmark.pass_rate)}."  # The lazy gate seeks no lift.
    if benchmark.pass_rate is not None:
        why = (
            "no baseline was run"
            if verdict.reason == "no_baseline"
            else "no case was graded both with the skill and in the baseline"
        )
        return f"The pass rate with the skill is {percent(benchmark.pass_rate)}; {why}, so there is no lift."
    if not benchmark.cases:
        return triggered(benchmark.triggers) or "Nothing was measured."
    if all(case.excluded for case in benchmark.cases):
        return "No case has an assertion that counts towards the lift, so there is no verdict."
    return "There is no verdict, because no run with the skill was graded."


def triggered(found: Triggers) -> str | None:
    """A sentence on both kinds of queries, or None if there are no queries."""
    wanted = found.should_trigger
    unwanted = found.should_not_trigger
    parts = []
    if wanted and wanted.queries:
        parts.append(f"loaded for {wanted.correct} of {count(wanted.queries, 'query', 'queries')} that should trigger")
    if unwanted and unwanted.queries:
        rest = f"{unwanted.queries} that should not"
        if not parts:
            rest = f"{count(unwanted.queries, 'query', 'queries')} that should not trigger"
        parts.append(f"stayed out of {unwanted.correct} of {rest}")
    if parts:
        return f"The skill {', and '.join(parts)}."
    return "No trigger query could be measured." if found.queries else None


def what_is_missing(benchmark: "Benchmark") -> str:
    """A sentence on why a result is incomplete."""
    of_the_skill = [wording.clip(error.message, 300) for error in benchmark.errors if error.run is None]
    of_the_runs = _gaps_in_runs(benchmark)
    if of_the_runs and not of_the_skill:  # A message about the skill opens with a path, whose case must stay.
        of_the_runs[0] = of_the_runs[0][0].upper() + of_the_runs[0][1:]
    unmade_checks = [check.message for check in benchmark.gate.checks if check.outcome == "not_measured"]
    parts = [*of_the_skill, *of_the_runs] or unmade_checks or ["Something was not measured"]
    return "; ".join(part.rstrip(".") for part in parts) + "."


def _gaps_in_runs(benchmark: "Benchmark") -> list[str]:
    errored = Counter[str]()
    ungraded = set()
    for error in benchmark.errors:
        if error.kind == gaps.UNGRADED:
            ungraded.add(error.run)
        elif error.query is not None:
            errored["of queries"] += 1
        elif error.run:
            errored[in_arm(error.arm or WITH_SKILL)] += 1

    parts = []
    if errored:
        where = ", ".join(f"{runs} {which}" for which, runs in sorted(errored.items()))
        parts.append(f"{count(errored.total(), 'run')} errored ({where})")
    if ungraded:
        parts.append(f"grades are missing from {count(len(ungraded), 'run')}")
    if benchmark.absent_runs:
        parts.append(f"{count(benchmark.absent_runs, 'planned run')} never ran")
    pairwise = benchmark.judging.pairwise
    if pairwise and pairwise.unjudged:
        parts.append(f"{count(pairwise.unjudged, 'pair')} went unjudged")
    if benchmark.stop:
        parts.append(f"it stopped early ({wording.clip(benchmark.stop.cause, 300).rstrip('.')})")
    return parts
