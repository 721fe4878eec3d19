"""The one status that every surface shows: a state, and a sentence that gives the reason."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal, get_args

from skill_evals import wording
from skill_evals.analysis import gaps
from skill_evals.analysis.gate.regression import Regression, lost_outright
from skill_evals.analysis.triggers import Triggers
from skill_evals.analysis.verdict import Verdict
from skill_evals.records import OLD_SKILL, WITH_SKILL
from skill_evals.wording import count, percent
from skill_evals_runner.data import Data

if TYPE_CHECKING:
    from skill_evals.analysis.benchmark import Benchmark

State = Literal[
    "broken", "failing", "invalid", "incomplete", "hurts",
    "untested", "unneeded", "unclear", "held", "improved", "helps"
]  # fmt: skip
WORST_FIRST: tuple[State, ...] = get_args(State)
NEEDS_WORK = WORST_FIRST[: WORST_FIRST.index("untested")]
NO_SUITE = "It has no cases or queries; the init command starts a suite, and drafts some with --draft."
_ALREADY_PASSES = 0.9
_NEGLIGIBLE_LIFT = 0.05
_DOUBTS = {
    "within_noise": "which could be chance",
    "too_small": "but there are too few runs to be sure",
    "missing_grades": "but the missing grades could overturn that",
}


class Status(Data):
    """What state a result is in, and why."""

    state: State = "unclear"
    reason: str = "Nothing was measured."
    """One sentence."""

    @property
    def line(self) -> str:
        first, _, rest = self.reason.partition(" ")
        return f"{self.state.capitalize()}: {first.lower() if first.istitle() and first.isalpha() else first} {rest}"

    @property
    def rank(self) -> int:
        return WORST_FIRST.index(self.state)


class SkillStatus(Status):
    """Where one skill stands today."""

    skill: str
    path: str | None = None
    stale: bool = False
    """The skill or its suite has changed since."""
    iteration: str | None = None
    """The one that the state comes from."""


def status_of(benchmark: "Benchmark", fall: str | None = None) -> Status:
    """`fall` says how it fell short of the first model of its matrix, if it did."""
    gate, verdict, change = benchmark.gate, benchmark.verdict, benchmark.regression
    if broke := next(_breaks(benchmark), fall):
        return Status(state="broken", reason=broke)
    if failures := gate.missed_thresholds or (gate.failures if gate.failed_strictly else []):
        others = f", and {count(len(failures) - 1, 'other check')} failed" if failures[1:] else ""
        return Status(state="failing", reason=f"{failures[0].message.rstrip('.')}{others}.")
    if not benchmark.complete:
        return Status(state="incomplete", reason=what_is_missing(benchmark))
    state: State = "unclear"
    if verdict.result != "inconclusive":
        state = "hurts" if verdict.result == "worse" else "improved" if _is_on_old(benchmark) else "helps"
    elif change and change.change is not None and change.new_rate and not change.unchecked:
        old = "the pin" if change.against == "pin" else "the old version"
        rates = f"the pass rate is {percent(change.new_rate)}, and was {percent(change.old_rate)}"
        return Status(state="held", reason=_with_doubts(f"No fall was found against {old}: {rates}.", benchmark))
    elif is_unneeded(benchmark):
        state = "unneeded"
    return Status(state=state, reason=_with_doubts(measured(benchmark), benchmark))


def accepted(benchmark: "Benchmark") -> "Benchmark":
    """A result that has been pinned since. That accepts a break, but not a missed threshold."""
    if benchmark.status.state != "broken":
        return benchmark
    status = Status(state="held", reason=f"{benchmark.status.reason.rstrip('.')}, which a later pin has accepted.")
    if missed := benchmark.gate.missed_thresholds:
        status = Status(state="failing", reason=missed[0].message)
    return benchmark.model_copy(update={"status": status})


def _lost_in_fresh_runs_too(change: Regression) -> list[str]:
    cleared = {item.case for item in change.confirmations if item.new_rate}
    return [case for case in lost_outright(change.broken) if case not in cleared]


def _with_doubts(reason: str, benchmark: "Benchmark") -> str:
    """Adds what the state does not go by, and a reader would not want to miss."""
    lost = _listed(benchmark.lost_cases)
    doubts = [f"{lost} passed on the first model and never here"] if lost else []
    if not lost and (change := benchmark.regression) and (lost := _listed(_lost_in_fresh_runs_too(change))):
        old = "when pinned" if change.against == "pin" else "on the old version"
        doubts.append(f"{lost} passed {old} and never here")
    wanted, unwanted = benchmark.triggers.should_trigger, benchmark.triggers.should_not_trigger
    if benchmark.cases and wanted and 2 * wanted.correct < wanted.queries:
        doubts.append(f"it loaded for {wanted.correct} of {count(wanted.queries, 'query', 'queries')} that want it")
    if benchmark.cases and unwanted and 2 * unwanted.correct < unwanted.queries:
        doubts.append(f"it loaded for {count(unwanted.queries - unwanted.correct, 'query', 'queries')} wrongly")
    return f"{reason.rstrip('.')}; but {', and '.join(doubts)}." if doubts else reason


def _listed(cases: Sequence[str]) -> str:
    names = [wording.quote(name, 60) for name in cases]
    return " and ".join(names) if len(names) < 3 else f"{names[0]} and {len(names) - 1:,} other cases"


def _breaks(benchmark: "Benchmark") -> Iterator[str]:
    if change := benchmark.regression:
        old = "pinned" if change.against == "pin" else "old version"
        names = _listed([item.case for item in change.confirmed])
        if change.fell or (change.against != "pin" and benchmark.verdict.result == "worse"):
            fell = f"The pass rate fell from {percent(change.old_rate)} ({old}) to {percent(change.new_rate)}"
            yield f"{fell}, and fresh runs confirm a break in {names}." if names else f"{fell}."
        if names:
            yield f"Fresh runs confirm a break in {names}, against the {'pin' if old == 'pinned' else old}."
    yield from (check.message for check in benchmark.gate.fallen_accuracies)


def _is_on_old(benchmark: "Benchmark") -> bool:
    return benchmark.metadata.baseline_arm == OLD_SKILL


def is_unneeded(benchmark: "Benchmark") -> bool:
    """No verdict is not evidence of no need: the agent must be seen to manage without the skill."""
    verdict, baseline = benchmark.verdict, benchmark.run_summary.baseline
    manages = not _is_on_old(benchmark) and baseline is not None and (baseline.pass_rate.mean or 0) >= _ALREADY_PASSES
    return manages and verdict.reason == "within_noise" and (verdict.lift or 0) <= _NEGLIGIBLE_LIFT


def with_evidence(rates: str, verdict: Verdict) -> str:
    """Completes a sentence about two rates, for a verdict that has a lift."""
    sentence = f"{rates}, on {count(verdict.cases, 'case')}"
    if not verdict.lift:
        return f"{sentence}."
    doubt = f", {_DOUBTS[verdict.reason]}" if verdict.reason else ""
    return f"{sentence} ({wording.signed(verdict.lift)} points, {wording.p_value(verdict.p_value)}){doubt}."


def measured(benchmark: "Benchmark") -> str:
    """The pass rates or, without cases, the triggers."""
    summary, verdict = benchmark.run_summary, benchmark.verdict
    if verdict.lift is not None and summary.baseline:
        new, old = percent(summary.with_skill.pass_rate.mean), percent(summary.baseline.pass_rate.mean)
        if _is_on_old(benchmark):
            return with_evidence(f"The pass rate went from {old} with the old version to {new}", verdict)
        return with_evidence(f"The pass rate is {new} with the skill and {old} without", verdict)
    if benchmark.pass_rate is not None:
        why = "no baseline was run" if verdict.reason == "no_baseline" else "no case was graded in both arms"
        return f"The pass rate with the skill is {percent(benchmark.pass_rate)}; {why}, so there is no lift."
    if not benchmark.cases:
        return triggered(benchmark.triggers) or "Nothing was measured."
    if all(case.excluded for case in benchmark.cases):
        return "No case has an assertion that counts towards the lift, so there is no verdict."
    return "There is no verdict, because no with-skill run was graded."


def triggered(found: Triggers) -> str | None:
    wanted, unwanted = found.should_trigger, found.should_not_trigger
    parts = []
    if wanted and wanted.queries:
        parts.append(f"loaded for {wanted.correct} of {count(wanted.queries, 'query', 'queries')} that should trigger")
    if unwanted and unwanted.queries:
        queries = str(unwanted.queries) if parts else count(unwanted.queries, "query", "queries")
        parts.append(f"stayed out of {unwanted.correct} of {queries} that should not{'' if parts else ' trigger'}")
    if parts:
        return f"The skill {', and '.join(parts)}."
    return "No trigger query could be measured." if found.queries else None


def what_is_missing(benchmark: "Benchmark") -> str:
    errors, pairwise = benchmark.errors, benchmark.judging.pairwise
    arms = Counter(
        "queries" if error.query is not None else error.arm or WITH_SKILL
        for error in errors
        if error.run and error.kind != gaps.UNGRADED
    )
    parts = [wording.clip(error.message, 300) for error in errors if error.run is None]
    if arms:
        where = ", ".join(f"{runs} in {arm}" for arm, runs in sorted(arms.items()))
        parts.append(f"{count(arms.total(), 'run')} errored ({where})")
    if ungraded := len({error.run for error in errors if error.kind == gaps.UNGRADED}):
        parts.append(f"grades are missing from {count(ungraded, 'run')}")
    if benchmark.absent_runs:
        parts.append(f"{count(benchmark.absent_runs, 'planned run')} never ran")
    if pairwise and pairwise.unjudged:
        parts.append(f"{count(pairwise.unjudged, 'pair')} went unjudged")
    if benchmark.stopped:
        cause = re.split(r"(?<=ran out):|\. ", benchmark.stopped)[0]  # Without the totals and the advice.
        parts.append(f"it stopped early ({wording.clip(cause, 300).rstrip('.')})")
    parts = parts or [check.message for check in benchmark.gate.checks if check.outcome == "not_measured"]
    sentence = "; ".join(part.rstrip(".") for part in parts) or "Something was not measured"
    return f"{sentence[0].upper() if sentence.startswith(('it ', 'grades ')) else sentence[0]}{sentence[1:]}."
