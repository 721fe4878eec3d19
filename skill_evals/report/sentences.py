"""What a benchmark says, in plain sentences that every format shares."""

from collections.abc import Sequence

from skill_evals import wording
from skill_evals.analysis import Benchmark
from skill_evals.analysis.benchmark import Metadata
from skill_evals.analysis.gaps import RunError
from skill_evals.analysis.gate.case_pairs import Flip
from skill_evals.analysis.gate.checks import ACCURACIES
from skill_evals.analysis.spend import Spend
from skill_evals.analysis.status.reasons import measured, triggered, what_is_missing
from skill_evals.analysis.status.state import break_against_older, pin_covers_a_part
from skill_evals.analysis.titles import quoted_title
from skill_evals.analysis.triggers import Accuracy
from skill_evals.analysis.verdict import Verdict
from skill_evals.records import OLD_SKILL, WITHOUT_SKILL, Manifest
from skill_evals.report.sampling import is_lazy, not_run
from skill_evals.wording import count, percent

HINDERED = "The runs had set-up problems, so the skill may not be the cause of this result:"
_BASES = {"old_version": "the old version", "pin": "the pin", "thresholds": "the thresholds"}
_ABSOLUTE = "an absolute check: each assertion and query must pass most of its runs"
_TRUST = {"trusted": "It can be trusted", "unproven": "It is not yet proven", "untrusted": "Do not trust it"}


def arm_names(benchmark: Benchmark) -> tuple[str, str | None]:
    """Return what to call the with-skill arm, and the baseline if there is one."""
    if benchmark.metadata.baseline_arm == OLD_SKILL:
        return "New version", None if is_lazy(benchmark) else "Old version"
    if benchmark.metadata.baseline_arm == WITHOUT_SKILL:
        return "With skill", "Without skill"
    return "With skill", None


def runner(benchmark: Benchmark) -> str:
    """Name the agent and the model. Each is clipped, so that a long command does not crowd out the model."""
    about = benchmark.metadata
    model = about.settings.get("model") or about.executor_model
    return " ".join(filter(None, (wording.clip(about.agent or "", 30), model and wording.clip(model, 60))))


def _only_on_this_model(benchmark: Benchmark) -> bool:
    return bool(benchmark.fall) and not break_against_older(benchmark)


def first_error(benchmark: Benchmark) -> str | None:
    """Give the first error of a run, unless it is only the reason why the command stopped."""
    first = next((error for error in benchmark.errors if error.run and error.message != benchmark.stopped), None)
    if first is None:
        return None
    show = wording.quote if first.is_in_agents_words else wording.clip
    return f"First error, in {first.run}: {show(first.message, 400)}"


def run_name(error: RunError, benchmark: Benchmark) -> str:
    """Name the run of an error by its case or query, and its number."""
    names = (case.name for case in benchmark.cases if case.key == error.case)
    subject = f"query {error.query}" if error.case is None else next(names, error.case)
    return f"{subject}, run {error.run_number}"


def mended(benchmark: Benchmark) -> str | None:
    """Name the first assertion that passes now and did not in the old version or the pin, and count the others."""
    change = benchmark.regression
    if not change or not change.fixed:
        return None
    return flipped(change.fixed)


def flipped(flips: Sequence[Flip], *, name_case: bool = False) -> str:
    """Name the first of some assertions that were all mended, or that all broke, and count the others."""
    first = flips[0]
    name = quoted_title(first.assertion, 80)
    if name_case:
        name += f" in {wording.quote(first.case, 60)}"
    way = "down" if first.broken else "up"
    sentence = f"{name} now passes {first.new.passed} of {count(first.new.graded, 'run')}"
    sentence += f", {way} from {first.old.passed} of {first.old.graded}"
    if len(flips) > 1:
        moved = "fell" if first.broken else "improved"
        sentence += f", and {count(len(flips) - 1, 'other assertion')} {moved} too"
    return f"{sentence}."


def outlook(verdict: Verdict, noun: str = "lift") -> str | None:
    """Give the interval. It answers another question than the verdict does, which is said where they seem to clash."""
    if verdict.lift is None or verdict.interval is None:
        return None
    low, high = verdict.interval
    is_decided = verdict.result != "inconclusive"
    of_these = f"On these {count(verdict.cases, 'case')}, the {noun} is more than chance."
    if wording.spans_everything(verdict.interval):
        return f"{of_these} They are too few to say what to expect on other prompts." if is_decided else None
    expected = f"expect a {noun} of {wording.span(verdict.interval)} points (95% interval)"
    if is_decided and low <= 0 <= high:
        return f"{of_these} It may not hold on other prompts like them: {expected}."
    line = f"On further prompts like them, {expected}."
    if is_decided or low <= 0 <= high:
        return line
    return (
        f"{line} That range only shows that the cases agree with each other. "
        "Their runs could still have come out this way by chance."
    )


def identical(about: Metadata | Manifest) -> str | None:
    """Say so if the old version is the same as the skill."""
    if about.baseline_arm != OLD_SKILL or not (about.version and about.old_version):
        return None
    same = about.version.hash == about.old_version.hash
    return f"The skill is the same as in {about.old_version.label}, so no edit is being tested." if same else None


def too_small(benchmark: Benchmark) -> str | None:
    """Say so if no result at all could be significant with this many cases and runs."""
    seen = benchmark.sensitivity
    if seen is None or seen.can_conclude or benchmark.verdict.lift is None:
        return None
    if benchmark.absent_runs or benchmark.errors:  # It is the runs that are missing, and --resume makes them.
        return None
    return f"With these cases, a verdict takes at least {count(seen.runs_to_conclude or 0, 'run')} in each arm."


def pinned(benchmark: Benchmark) -> str | None:
    """Give the pass rate against the pin, unless the status has given it."""
    change = benchmark.regression
    if change is None or change.against != "pin" or benchmark.status.state in ("held", "improved") or change.fell:
        return None
    if change.change is None:
        return "No case could be compared with the pin."
    scope = "On the part of the suite that the pin covers" if pin_covers_a_part(benchmark) else "Against the pin"
    if percent(change.old_rate) == percent(change.new_rate):
        return f"{scope}, the pass rate stayed at {percent(change.new_rate)}."
    rates = f"from {percent(change.old_rate)} to {percent(change.new_rate)}"
    is_in_doubt = change.change < 0 and not change.confirmed
    doubt = ", though these runs alone cannot show that to be more than chance" if is_in_doubt else ""
    return f"{scope}, the pass rate went {rates}{doubt}."


def old_failures(benchmark: Benchmark) -> str | None:
    """Name the cases with a failure that the edit did not cause."""
    change = benchmark.regression
    if change is None or change.lazy is None or not change.lazy.shared_failures:
        return None
    cases = dict.fromkeys(wording.quote(failure.case, 60) for failure in change.lazy.shared_failures)
    assertions = count(len(change.lazy.shared_failures), "failing assertion")
    older = _BASES[change.against]
    return f"{assertions.capitalize()}, in {wording.some(list(cases))}, failed with {older} too."


def unchecked(benchmark: Benchmark) -> str | None:
    """Name the cases that looked broken and got no fresh runs, and say why they got none."""
    change = benchmark.regression
    if change is None or not change.unchecked or change.fell or change.confirmed:
        return None
    names = wording.some([wording.quote(name, 60) for name in change.unchecked])
    if change.declined and not change.confirmations:
        return f"Looked broken, and --no-confirm skipped the runs that would confirm it: {names}."
    if change.against == "pin" and not benchmark.gate.strict and not change.confirmations:
        return f"Looked broken against the pin, which --strict would test with fresh runs: {names}."
    if change.confirmations or change.fresh:
        return f"Also looked broken, but only the worst get fresh runs: {names}."
    return f"Looked broken, but the pin has too few runs to confirm it, and its version could not be run: {names}."


def incomplete(benchmark: Benchmark) -> str | None:
    return None if benchmark.complete else f"Not fully measured. {what_is_missing(benchmark)}"


def gate(benchmark: Benchmark) -> str:
    """Say how the gate came out, and against what. If it has reasons, they are to follow this sentence."""
    found = benchmark.gate
    basis = _gate_basis(benchmark)
    if not found.reasons:
        state = "passed" if benchmark.complete and found.complete else "found no failure in what was measured"
        return " ".join([f"The gate {state} ({basis}).", *_gate_limits(benchmark)])
    if found.advisory:
        return f"The gate would fail, but the suite is advisory ({basis}):"
    if found.strict:
        return f"The gate failed ({basis}):"
    return f"The gate would fail under --strict ({basis}):"


def _gate_basis(benchmark: Benchmark) -> str:
    basis = benchmark.gate.basis
    if others := [_BASES[name] for name in basis if name != "absolute"]:
        rest = ", and an absolute check of the rest" if "absolute" in basis else ""
        return f"against {' and '.join(others)}{rest}"
    if any(item.kind == "pin_stale" for item in benchmark.findings):
        return f"{_ABSOLUTE}, as the pin covers none of today's suite"
    if not benchmark.cases and benchmark.metadata.settings.get("baseline", "none") != "none":
        return f"{_ABSOLUTE}, as a skill with no cases is not compared with an old version"
    return f"{_ABSOLUTE}, as there is no old version, pin or threshold"


def _gate_limits(benchmark: Benchmark) -> list[str]:
    """Say what a gate that found no failure did not look at."""
    found = benchmark.gate
    limits = []
    holds_pass_rate = any(check.name == "min_pass_rate" for check in found.checks)
    if found.basis == ("thresholds",) and not holds_pass_rate and benchmark.pass_rate is not None:
        limits.append("No threshold covers the pass rate: set min_pass_rate, or run `skill-lift pin`.")
    for check in found.checks:
        if check.outcome == "skipped" and check.name in (*ACCURACIES, "scope"):
            limits.append(check.message)
    if _only_on_this_model(benchmark):
        limits.append("It does not compare one model with another.")
    return limits


def _left_out_of_a_failed_gate(benchmark: Benchmark) -> str:
    """Say which queries were spared. A gate that passed says that itself, among its limits."""
    if not (benchmark.gate.reasons and is_lazy(benchmark)):
        return ""
    return " ".join(check.message for check in benchmark.gate.checks if check.name == "scope")


def cost(spend: Spend) -> str:
    return wording.total(spend.cost_usd, spend.priced_cost_usd)


def tokens(spend: Spend) -> str:
    return wording.total(spend.tokens, spend.known_tokens, wording.number)


def spent(benchmark: Benchmark) -> str | None:
    """Give the cost, by role if there are several."""
    spend = benchmark.spend
    if spend is None:
        return None
    line = f"Cost: {cost(spend)}."
    if len(benchmark.spend_by_role) > 1:
        roles = ", ".join(f"{part.role} {cost(part)}" for part in benchmark.spend_by_role)
        line = f"Cost: {cost(spend)} ({roles})."
    if spend.cut_off and spend.cost_usd is None:
        line += f" You may also be billed for {count(spend.cut_off, 'call')} that ended without reporting a cost."
    return line


def accuracy(found: Accuracy) -> str:
    return f"{percent(found.rate)} ({found.correct} of {found.queries})" if found.queries else wording.NOT_MEASURED


def bounds(found: Accuracy) -> str:
    return " to ".join(map(percent, found.interval)) if found.interval else wording.NOT_MEASURED


def calibration(benchmark: Benchmark) -> str | None:
    """Say how far the judge can be trusted, if one was used."""
    if not benchmark.judging.used or benchmark.metadata.kind == "imported":
        return None
    found = benchmark.judging.calibration
    if found is None:
        return "This judge has not been calibrated; skill-lift calibrate checks it against your own labels."
    kappa = "undefined" if found.kappa is None else f"{found.kappa:.2f}"
    if found.kappa_interval:
        kappa += " ({:.2f} to {:.2f})".format(*found.kappa_interval)
    return (
        f"The judge {found.judge_model} was calibrated on {count(found.labels, 'label')}: "
        f"{percent(found.agreement)} agreement, kappa {kappa}, "
        f"{count(found.false_passes, 'false pass', 'false passes')} and {count(found.false_fails, 'false fail')}. "
        f"{_TRUST[found.trust]}."
    )


def summary(benchmark: Benchmark) -> list[str]:
    """Return the sentences that follow the headline on a first screen."""
    is_on_old = benchmark.metadata.baseline_arm == OLD_SKILL
    lines = [
        _rates_unless_said(benchmark),
        mended(benchmark),
        identical(benchmark.metadata),
        outlook(benchmark.verdict, "change" if is_on_old else "lift"),
        not_run(benchmark),
        _left_out_of_a_failed_gate(benchmark),
    ]
    lines += [item.message for item in benchmark.findings if item.kind == "held_out"]
    lines += [pinned(benchmark), old_failures(benchmark), unchecked(benchmark)]
    if benchmark.cases and benchmark.status.state != "misfires":  # That state's reason has the counts.
        lines.append(triggered(benchmark.triggers))
    judged = benchmark.judging.calibration
    if judged and judged.trust == "untrusted":
        lines.append(calibration(benchmark))
    if benchmark.status.state != "incomplete":
        lines.append(incomplete(benchmark))
    return [line for line in lines if line]


def _rates_unless_said(benchmark: Benchmark) -> str | None:
    if not (benchmark.cases or benchmark.triggers.queries):
        return None
    if benchmark.metadata.baseline_arm == OLD_SKILL and benchmark.status.state == "held":
        return None  # The reason for that state gives the rates.
    change = benchmark.regression
    if is_lazy(benchmark) and change and change.against == "pin" and change.new_rate == benchmark.pass_rate:
        return None  # The comparison with the pin gives the rate, and `not_run` says why there is no lift.
    rates = measured(benchmark)
    if benchmark.status.reason.startswith(rates.rstrip(".")):
        return None
    if change and change.confirmed and benchmark.verdict.result == "inconclusive" and benchmark.verdict.lift:
        return f"That is tested apart from the suite as a whole. {rates}"  # Or its doubt would seem to be of the break.
    return rates


def lift_over(lift: float | None, baseline_arm: str | None) -> str:
    """A lift with what it was measured against, as in "+30 over no skill"."""
    if lift is None:
        return wording.NOT_MEASURED
    baseline = "old version" if baseline_arm == OLD_SKILL else "no skill"
    return f"{wording.signed(lift)} over {baseline}"
