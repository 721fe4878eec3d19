"""What a benchmark says, in plain sentences that every format shares."""

from collections import Counter

from skill_evals.analysis import Benchmark, wording
from skill_evals.analysis.benchmark import Metadata
from skill_evals.analysis.gaps import UNGRADED, Spend
from skill_evals.analysis.gate import ACCURACIES
from skill_evals.analysis.triggers import Accuracy
from skill_evals.analysis.verdict import Verdict
from skill_evals.analysis.wording import count, percent
from skill_evals.records import OLD_SKILL, WITH_SKILL, WITHOUT_SKILL, Manifest

HINDERED = "The set-up of the runs got in the way, so the result may not be the skill's doing:"
_DOUBTS = {
    "within_noise": "which could be chance",
    "too_small": "but there are too few runs for any result to be significant",
    "missing_grades": "but the missing grades could overturn that",
}
_BASES = {"old_version": "the old version", "pin": "the pin", "thresholds": "the thresholds"}
_TRUST = {"trusted": "It can be trusted", "unproven": "It is not yet proven", "untrusted": "Do not trust it"}


def arm_names(benchmark: Benchmark) -> tuple[str, str | None]:
    """For the with-skill arm, and for the baseline if there is one."""
    if benchmark.metadata.baseline_arm == OLD_SKILL:
        return "New version", "Old version"
    return "With skill", "Without skill" if benchmark.metadata.baseline_arm == WITHOUT_SKILL else None


def these(cases: int) -> str:
    return "this case" if cases == 1 else f"these {cases:,} cases"


def finding(verdict: Verdict, subjects: tuple[str, str], rates: str) -> str:
    """A verdict with a lift. `subjects` say that it is better, and that it is worse."""
    evidence = f"({wording.signed(verdict.lift)} points, {wording.p_value(verdict.p_value)})"
    if verdict.reason is None:
        return f"{subjects[verdict.result == 'worse']} on {these(verdict.cases)}: {rates} {evidence}."
    if not verdict.lift:
        return f"No difference was seen on {these(verdict.cases)}: {rates}."
    return f"Inconclusive on {these(verdict.cases)}: {rates} {evidence}, {_DOUBTS[verdict.reason]}."


def headline(benchmark: Benchmark) -> str:
    """The verdict, in one sentence. A skill that still helps may yet have got worse, and that must not be missed."""
    change, sentence = benchmark.regression, _verdict(benchmark)
    if change and change.against == "pin" and (change.fell or change.confirmed):
        return f"The skill has regressed against its pin; {sentence[0].lower()}{sentence[1:]}"
    return sentence


def _verdict(benchmark: Benchmark) -> str:
    summary, verdict, change = benchmark.run_summary, benchmark.verdict, benchmark.regression
    if verdict.lift is None or summary.baseline is None:
        return _without_a_lift(benchmark)
    new, old = percent(summary.with_skill.pass_rate.mean), percent(summary.baseline.pass_rate.mean)
    if benchmark.metadata.baseline_arm != OLD_SKILL:
        rates = f"the pass rate is {new} with the skill and {old} without"
        return finding(verdict, ("The skill helps", "The skill hurts"), rates)
    rates = f"the pass rate went from {old} to {new}"
    if change and change.confirmed and verdict.result != "worse":
        names = " and ".join(wording.quote(item.case, 60) for item in change.confirmed[:2])
        broken = names if len(change.confirmed) <= 2 else count(len(change.confirmed), "case")
        overall = "a significant rise" if verdict.result == "better" else "which alone is inconclusive"
        return f"The new version broke {broken}, as fresh runs confirm; on {these(verdict.cases)} {rates}, {overall}."
    return finding(verdict, ("The new version is better", "The new version is worse"), rates)


def _without_a_lift(benchmark: Benchmark) -> str:
    if benchmark.pass_rate is not None:
        why = "no baseline was run" if benchmark.verdict.reason == "no_baseline" else "no case was graded in both arms"
        return f"The pass rate with the skill is {percent(benchmark.pass_rate)}; {why}, so there is no lift."
    if not benchmark.cases and (line := triggers(benchmark)):
        return line
    if benchmark.cases and all(case.excluded for case in benchmark.cases):
        return "No case has an assertion that counts towards the lift, so there is no verdict."
    return "There is no verdict, because no with-skill run was graded." if benchmark.cases else "Nothing was measured."


def outlook(verdict: Verdict, noun: str = "lift") -> str | None:
    """The interval. It answers another question than the verdict does, so it has a line of its own."""
    if verdict.lift is None:
        return None
    if verdict.interval is None:
        why = "there is only one case" if verdict.cases == 1 else f"every case had the same {noun}"
        return f"There is no interval for further prompts like them, because {why}."
    low, high = verdict.interval
    line = f"On further prompts like them, expect a {noun} of {wording.span(verdict.interval)} points (95% interval)"
    return line + ("; more cases would narrow that." if low <= 0 <= high and verdict.reason is None else ".")


def identical(about: Metadata | Manifest) -> str | None:
    if about.baseline_arm != OLD_SKILL or not (about.version and about.old_version):
        return None
    same = about.version.hash == about.old_version.hash
    return f"The skill is the same as in {about.old_version.label}, so no edit is being tested." if same else None


def too_small(benchmark: Benchmark) -> str | None:
    seen = benchmark.sensitivity
    if seen is None or seen.can_conclude or benchmark.verdict.lift is None:
        return None
    if benchmark.absent_runs or benchmark.errors:  # It is the runs that are missing, and --resume makes them.
        return None
    return f"This suite is too small to ever reach significance: use --runs {seen.runs_to_conclude}, or add cases."


def triggers(benchmark: Benchmark) -> str | None:
    found = benchmark.triggers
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


def pinned(benchmark: Benchmark) -> str | None:
    change = benchmark.regression
    if change is None or change.against != "pin":
        return None
    if change.change is None:
        return "No case could be compared with the pin."
    rates = f"Against the pin, the pass rate went from {percent(change.old_rate)} to {percent(change.new_rate)}"
    broken = wording.some([wording.quote(item.case, 60) for item in change.confirmed])
    ending = f", {'and' if change.fell else 'but'} fresh runs confirm a break in {broken}." if broken else "."
    return f"{rates} ({'a' if change.fell else 'no'} significant fall){ending}"


def unchecked(benchmark: Benchmark) -> str | None:
    change = benchmark.regression
    if change is None or not change.unchecked or change.fell or change.confirmed:
        return None
    names = wording.some([wording.quote(name, 60) for name in change.unchecked])
    if change.declined and not change.confirmations:
        return f"Looked broken, and was not tested; to test it, drop --no-confirm and add --resume: {names}."
    if change.against == "pin" and not benchmark.gate.strict and not change.confirmations:
        return f"Looked broken against the pin, which --strict would test with fresh runs: {names}."
    if change.confirmations or change.fresh:
        return f"Also looked broken, but only the worst get fresh runs (--case tests one): {names}."
    return f"Looked broken, but the pin has too few runs to confirm it, and its version could not be run: {names}."


def incomplete(benchmark: Benchmark) -> str | None:
    if benchmark.complete:
        return None
    errors, pairwise = benchmark.errors, benchmark.judging.pairwise
    arms = Counter(
        "queries" if error.query is not None else error.arm or WITH_SKILL
        for error in errors
        if error.run and error.kind != UNGRADED
    )
    parts = [wording.clip(error.message, 300) for error in errors if error.run is None]
    if arms:
        where = ", ".join(f"{runs} in {arm}" for arm, runs in sorted(arms.items()))
        parts.append(f"{count(arms.total(), 'run')} errored ({where})")
    if ungraded := len({error.run for error in errors if error.kind == UNGRADED}):
        parts.append(f"grades are missing from {count(ungraded, 'run')}")
    if benchmark.absent_runs:
        parts.append(f"{count(benchmark.absent_runs, 'planned run')} never ran")
    if pairwise and pairwise.unjudged:
        parts.append(f"{count(pairwise.unjudged, 'pair')} went unjudged")
    if benchmark.stopped:
        parts.append(f"it stopped early ({wording.clip(benchmark.stopped, 300).rstrip('.')})")
    parts = parts or [check.message for check in benchmark.gate.checks if check.outcome == "not_measured"]
    return f"Not fully measured: {'; '.join(part.rstrip('.') for part in parts)}."


def gate(benchmark: Benchmark) -> str:
    """To be followed by the gate's reasons, if it has any."""
    found = benchmark.gate
    basis = "an absolute check, as there is nothing to compare with and no threshold"
    if others := [_BASES[name] for name in found.basis if name != "absolute"]:
        rest = ", and an absolute check of the rest" if "absolute" in found.basis else ""
        basis = f"against {' and '.join(others)}{rest}"
    elif any(item.kind == "pin_stale" for item in benchmark.findings):
        basis = "an absolute check, as the pin guards nothing of today's suite"
    if not found.reasons:
        state = "passed" if benchmark.complete and found.complete else "found no failure in what was measured"
        unheld = found.basis == ("thresholds",) and "min_pass_rate" not in {check.name for check in found.checks}
        gap = " No threshold covers the pass rate: set min_pass_rate, or pin." * (
            unheld and benchmark.pass_rate is not None
        )
        skipped = [c.message for c in found.checks if c.outcome == "skipped" and c.name in (*ACCURACIES, "scope")]
        return " ".join([f"The gate {state} ({basis}).{gap}", *skipped])
    if found.advisory:
        return f"The gate would fail, but the suite is advisory ({basis}):"
    return f"The gate {'failed' if found.strict else 'would fail under --strict'} ({basis}):"


def cost(spend: Spend) -> str:
    return wording.total(spend.cost_usd, spend.priced_cost_usd)


def spent(benchmark: Benchmark) -> str | None:
    if (spend := benchmark.spend) is None:
        return None
    roles = ", ".join(f"{part.role} {cost(part)}" for part in benchmark.spend_by_role)
    line = f"Cost: {cost(spend)} ({roles})." if benchmark.spend_by_role[1:] else f"Cost: {cost(spend)}."
    if spend.cut_off and spend.cost_usd is None:
        line += f" You may also be billed for {count(spend.cut_off, 'interrupted call')}."
    return line


def accuracy(found: Accuracy) -> str:
    return f"{percent(found.rate)} ({found.correct} of {found.queries})" if found.queries else wording.NOT_MEASURED


def bounds(found: Accuracy) -> str:
    return " to ".join(map(percent, found.interval)) if found.interval else wording.NOT_MEASURED


def calibration(benchmark: Benchmark) -> str | None:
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
    """What follows the headline on a first screen."""
    judged = benchmark.judging.calibration
    lines = [
        identical(benchmark.metadata),
        outlook(benchmark.verdict, "change" if benchmark.metadata.baseline_arm == OLD_SKILL else "lift"),
        too_small(benchmark),
        *(item.message for item in benchmark.findings if item.kind == "held_out"),
        pinned(benchmark),
        unchecked(benchmark),
        triggers(benchmark) if benchmark.cases else None,
        calibration(benchmark) if judged and judged.trust == "untrusted" else None,
        incomplete(benchmark),
    ]
    return [line for line in lines if line]
