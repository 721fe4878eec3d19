"""The one status that every surface shows: a state, and a sentence that gives the reason."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, get_args

from skill_evals import wording
from skill_evals.analysis.gate.case_pairs import lost_outright
from skill_evals.analysis.gate.checks import GateCheck
from skill_evals.analysis.gate.regression import Regression
from skill_evals.analysis.gate.regression_checks import before_and_now
from skill_evals.analysis.status.reasons import measured, triggered, what_is_missing
from skill_evals.analysis.triggers import Accuracy, Triggers
from skill_evals.records import OLD_SKILL
from skill_evals.wording import count, percent
from skill_evals_runner.data import Data, first_few

if TYPE_CHECKING:
    from skill_evals.analysis.benchmark import Benchmark

State = Literal[
    "broken", "failing", "invalid", "incomplete", "hurts", "suspect", "misfires",
    "untested", "unneeded", "unclear", "loads", "held", "improved", "helps"
]  # fmt: skip
WORST_FIRST: tuple[State, ...] = get_args(State)
NEEDS_WORK = WORST_FIRST[: WORST_FIRST.index("untested")]
NO_SUITE = "It has no cases or queries; `skill-lift init` starts a suite, and drafts some with --draft."
ONLY_ITS_PLUGIN = "It has no suite of its own, but its plugin has one."
MEANINGS: dict[State, str] = {
    "broken": "Something that passed on an older version, a pin or another model now fails.",
    "failing": "It misses a threshold, a critical assertion or a check of --strict.",
    "invalid": "The skill, its suite or its results cannot be read.",
    "incomplete": "Some runs, grades or checks are missing.",
    "hurts": "The agent does better without it.",
    "suspect": "An assertion passes less often than before, which could still be chance.",
    "misfires": "It misses most queries that should trigger it, or loads for most that should not.",
    "untested": "It has no suite, or has not been run.",
    "unneeded": "The agent passes without it.",
    "unclear": "The runs do not show whether it helps.",
    "loads": "Only its trigger queries were run, and it does not misfire.",
    "held": "No regression was found against an older version or a pin.",
    "improved": "It does better than an older version or a pin.",
    "helps": "The agent does better with it than without.",
}
_QUERIES_TO_MISFIRE = 4
_RUNS_FOR_A_LOSS = 2
_ALREADY_PASSES = 0.9
_NEGLIGIBLE_LIFT = 0.05


class Status(Data):
    """What state a result is in, and why."""

    state: State = "unclear"
    reason: str = "Nothing was measured."
    """One sentence."""

    @property
    def line(self) -> str:
        """The state and the reason as one sentence."""
        first, _, rest = self.reason.partition(" ")
        if first.istitle() and first.isalpha():  # A path or a name keeps its case.
            first = first.lower()
        return f"{self.state.capitalize()}: {first} {rest}"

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
    description_tokens: int | None = None
    """An estimate, as is `body_tokens`. Null if there is no SKILL.md to read."""
    body_tokens: int | None = None
    pass_rate: float | None = None
    """Of the latest runs with the skill."""
    lift: float | None = None
    """From the latest runs against no skill, as is `extra_cost_usd`, which is for one run."""
    extra_cost_usd: float | None = None


def status_of(benchmark: "Benchmark") -> Status:
    """The first state that applies to one result."""
    status = status_without_absolute_check(benchmark)
    if benchmark.gate.failed_strictly and status.state not in ("broken", "failing"):
        return failing(benchmark.gate.failures)
    return status


def status_without_absolute_check(benchmark: "Benchmark") -> Status:
    """The same, without the failures that count only under `--strict`."""
    if broke := break_against_older(benchmark) or benchmark.fall:
        return Status(state="broken", reason=broke)
    if missed := benchmark.gate.unmet_requirements:
        return failing(missed)
    if not benchmark.complete:
        return Status(state="incomplete", reason=what_is_missing(benchmark))
    state, reason = _when_sound(benchmark)
    if state not in ("hurts", "suspect") and (misfire := _misfire(benchmark.triggers)):
        return Status(state="misfires", reason=_with_doubts(misfire, _lost_cases(benchmark)))
    doubts = [*_lost_cases(benchmark), *_missed_queries(benchmark)]
    if state in ("held", "improved") and pin_covers_a_part(benchmark):
        whole = percent(benchmark.pass_rate)
        doubts.insert(0, f"that is only the part that the pin covers, and the whole suite's pass rate is {whole}")
    return Status(state=state, reason=_with_doubts(reason, doubts))


def pin_covers_a_part(benchmark: "Benchmark") -> bool:
    """Whether the pass rate that is compared with the pin differs from the suite's, as the pin lacks some of it."""
    change = benchmark.regression
    if change is None or change.against != "pin" or None in (change.new_rate, benchmark.pass_rate):
        return False
    has_changed = any(finding.kind == "pin_stale" for finding in benchmark.findings)
    return has_changed and percent(change.new_rate) != percent(benchmark.pass_rate)


def failing(failures: Sequence[GateCheck]) -> Status:
    first, *others = failures
    reason = first.message.rstrip(".")
    if others:
        reason += f", and {count(len(others), 'other check')} failed"
    return Status(state="failing", reason=f"{reason}.")


def accepted(benchmark: "Benchmark") -> Status:
    """The status of a broken or suspect result that was pinned since. That accepts a fall, but no more."""
    if missed := benchmark.gate.unmet_requirements:
        return failing(missed)
    if misfire := _misfire(benchmark.triggers):
        return Status(state="misfires", reason=misfire)
    return Status(state="held", reason=f"{benchmark.status.reason.rstrip('.')}, which a later pin has accepted.")


def break_against_older(benchmark: "Benchmark") -> str | None:
    """A sentence on what broke against the old version or the pin, if anything did."""
    if change := benchmark.regression:
        is_pin = change.against == "pin"
        names = _listed([item.case for item in change.confirmed])
        if change.fell or (not is_pin and benchmark.verdict.result == "worse"):
            old = "pinned" if is_pin else "old version"
            fell = f"The pass rate fell from {percent(change.old_rate)} ({old}) to {percent(change.new_rate)}"
            return f"{fell}, and fresh runs confirm a break in {names}." if names else f"{fell}."
        if names:
            broke = f"Fresh runs confirm a break in {names}, against {_older(change)}"
            if change.lazy and change.unchecked:
                return f"{broke}; {_listed(change.unchecked)} also looked broken."
            return f"{broke}."
    if benchmark.reworded_falls:
        return f"These broke against the pin, and still fail after being reworded: {_listed(benchmark.reworded_falls)}."
    return next((check.message for check in benchmark.gate.fallen_accuracies), None)


def is_unneeded(benchmark: "Benchmark") -> bool:
    """Whether the agent was seen to manage without the skill. The mere lack of a verdict does not show that."""
    baseline = benchmark.run_summary.without_skill
    if baseline is None or (baseline.pass_rate.mean or 0) < _ALREADY_PASSES:
        return False
    verdict = benchmark.verdict
    return verdict.reason == "within_noise" and (verdict.lift or 0) <= _NEGLIGIBLE_LIFT


def _when_sound(benchmark: "Benchmark") -> tuple[State, str]:
    """The state and the reason of a result that is complete, and neither broken nor failing."""
    result = benchmark.verdict.result
    if result == "worse":
        return "hurts", measured(benchmark)
    change = benchmark.regression
    if change and change.doubted:
        return "suspect", _what_is_in_doubt(change)
    if result == "better" and change and benchmark.sampling.plan == "auto" and _has_untested_loss(change):
        return "suspect", measured(benchmark)  # The doubts that follow the reason name the case.
    if result == "better":
        return "improved" if benchmark.metadata.baseline_arm == OLD_SKILL else "helps", measured(benchmark)
    if change and change.new_rate and not change.has_open_suspects:
        old = percent(change.old_rate)
        new = percent(change.new_rate)
        if change.rose:
            return "improved", f"The pass rate rose from {old} (pinned) to {new}, on {count(change.cases, 'case')}."
        if change.lazy and change.against == "old_version":
            return "held", f"No regression was found against the old version: the pass rate is {new}."
        if new != old and change.new_rate < (change.old_rate or 0):
            return "held", f"The pass rate is {new}, down from {old} {_then(change)}, but that could be chance."
        return "held", f"No regression was found against {_older(change)}: the pass rate is {new}, and was {old}."
    if not benchmark.cases and any(kind.queries for kind in _kinds(benchmark.triggers)):
        return "loads", measured(benchmark)
    return "unneeded" if is_unneeded(benchmark) else "unclear", measured(benchmark)


def _kinds(triggers: Triggers) -> list[Accuracy]:
    return [kind for kind in (triggers.should_trigger, triggers.should_not_trigger) if kind]


def _is_mostly_wrong(kind: Accuracy) -> bool:
    return 2 * kind.correct < kind.queries


def _misfire(triggers: Triggers) -> str | None:
    """A sentence on the queries, if over half of one kind go wrong and there are enough of them to tell."""
    if any(_is_mostly_wrong(kind) and kind.queries >= _QUERIES_TO_MISFIRE for kind in _kinds(triggers)):
        return triggered(triggers)
    return None


def _has_untested_loss(change: Regression) -> bool:
    """Whether a case lost an assertion, never passed it in the runs that were added for that, and got no test."""
    repeated = [flip for flip in change.broken if flip.new.graded >= _RUNS_FOR_A_LOSS]
    return any(case in change.unchecked for case in lost_outright(repeated))


def _what_is_in_doubt(change: Regression) -> str:
    """A sentence on the largest fall that fresh runs neither confirmed nor cleared."""
    falls = [counts for item in change.doubted for counts in item.in_doubt]
    worst = max(falls, key=lambda counts: counts.fall)
    sentence = f"In {wording.quote(worst.case, 60)}, {before_and_now(worst)}"
    if len(falls) > 1:
        sentence += f", and {count(len(falls) - 1, 'other assertion')} fell too"
    return f"{sentence}; that could still be chance."


def _with_doubts(reason: str, doubts: Sequence[str]) -> str:
    """Add what the state does not go by, and a reader would not want to miss."""
    if not doubts:
        return reason
    return f"{reason.rstrip('.')}; but {', and '.join(doubts)}."


def _missed_queries(benchmark: "Benchmark") -> list[str]:
    """A doubt about each kind of query that mostly goes wrong, where the state does not say so."""
    wanted = benchmark.triggers.should_trigger
    unwanted = benchmark.triggers.should_not_trigger
    if not benchmark.cases:  # The reason has the counts already.
        is_in_doubt = any(map(_is_mostly_wrong, _kinds(benchmark.triggers)))
        return ["there are too few queries to tell whether it misfires"] if is_in_doubt else []
    doubts = []
    if wanted and _is_mostly_wrong(wanted):
        queries = count(wanted.queries, "query", "queries")
        doubts.append(f"it loaded for {wanted.correct} of {queries} that should trigger")
    if unwanted and _is_mostly_wrong(unwanted):
        queries = count(unwanted.queries - unwanted.correct, "query", "queries")
        doubts.append(f"it loaded for {queries} that should not trigger")
    return doubts


def _lost_cases(benchmark: "Benchmark") -> list[str]:
    """The doubt about cases that never pass here and always did on the other side, if there are any."""
    if benchmark.lost_cases:
        return [f"{_listed(benchmark.lost_cases)} passed on the first model and failed every run here"]
    change = benchmark.regression
    if change is None:
        return []
    accounted_for = {item.case for item in change.confirmations if item.new_rate or item.in_doubt}
    lost = [case for case in lost_outright(change.broken) if case not in accounted_for]
    return [f"{_listed(lost)} passed {_then(change)} and failed every run here"] if lost else []


def _then(change: Regression) -> str:
    return "when pinned" if change.against == "pin" else "on the old version"


def _older(change: Regression) -> str:
    return "the pin" if change.against == "pin" else "the old version"


def _listed(cases: Sequence[str]) -> str:
    names = [wording.quote(name, 60) for name in cases]
    return " and ".join(names) if len(names) < 3 else first_few(names, 1)
