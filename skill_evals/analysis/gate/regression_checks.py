"""The checks against an old version or a pin, each with the words for its outcome."""

from skill_evals import wording
from skill_evals.analysis.gate.case_pairs import Counts
from skill_evals.analysis.gate.checks import GateCheck
from skill_evals.analysis.gate.regression import Confirmation, LazyGate, Regression
from skill_evals.analysis.titles import quoted_title


def against_older(found: Regression) -> list[GateCheck]:
    """The test of the whole suite, and that of each case that looked broken."""
    checks = [_suite(found), *map(_confirmation, found.confirmations)]
    for case in found.untestable:
        message = (
            f"Case {wording.quote(case)} looks broken, and the pin has too few runs to test it. "
            "Fetch the pinned commit, or pin an iteration with more runs."
        )
        checks.append(GateCheck(name="case", outcome="not_measured", message=message))
    return checks


def before_and_now(counts: Counts) -> str:
    """An assertion with how often it passed in each version, as a part of a sentence."""
    before = f"{counts.old.passed} of {wording.count(counts.old.graded, 'run')} before"
    return f"{quoted_title(counts.assertion)} passed {before}, {counts.new.passed} of {counts.new.graded} now"


def _suite(found: Regression) -> GateCheck:
    old = "the pin" if found.against == "pin" else "the old version"
    if found.lazy and (check := _untested_suite(found, found.lazy, old)):
        return check
    if found.change is None:
        return GateCheck(name="suite", outcome="not_measured", message=f"No case could be compared with {old}.")
    rates = f"{wording.percent(found.old_rate)} to {wording.percent(found.new_rate)}"
    detail = f"against {old}: {rates} (one-sided {wording.p_value(found.p_value)})."
    if found.fell:
        return GateCheck(name="suite", outcome="failed", message=f"The pass rate fell {detail}")
    return GateCheck(name="suite", outcome="passed", message=f"The pass rate shows no clear drop {detail}")


def _untested_suite(found: Regression, lazy: LazyGate, old: str) -> GateCheck | None:
    """Why the lazy gate has no answer from a test of the whole suite. None if it has one."""
    if found.fell:
        return None
    if not lazy.finished:
        message = f"The comparison with {old} needs runs that are missing or have no grades."
        return GateCheck(name="suite", outcome="not_measured", message=message)
    if lazy.suite == "too_few_runs":
        rates = f"{wording.percent(found.old_rate)} to {wording.percent(found.new_rate)}"
        advice = "Pin an iteration with more runs" if found.against == "pin" else "Add cases"
        message = f"The pass rate fell against {old}: {rates}, on too few runs to test. {advice}, or raise --max-runs."
        return GateCheck(name="suite", outcome="not_measured", message=message)
    if found.confirmed:
        message = "The suite as a whole was not tested, since a case is confirmed broken."
        return GateCheck(name="suite", outcome="skipped", message=message)
    if lazy.suite == "not_needed" and lazy.cases:
        passed = f"{lazy.passed} of {wording.count(lazy.cases, 'case')} passed every assertion"
        return GateCheck(
            name="suite", outcome="passed", message=f"No sign of a drop across the suite against {old}: {passed}."
        )
    return None


def _confirmation(item: Confirmation) -> GateCheck:
    name = f"Case {wording.quote(item.case)}"
    if item.outcome == "not_measured":
        message = f"{name} looks broken, but its confirmation runs are incomplete."
        return GateCheck(name="case", outcome="not_measured", message=message, case=item.key)
    if item.outcome == "not_confirmed":
        worst, *_ = item.in_doubt or item.counts
        message = f"{name} looked broken, but that was not confirmed: {before_and_now(worst)}."
        return GateCheck(name="case", outcome="passed", message=message, case=item.key)
    lost = wording.some([before_and_now(counts) for counts in item.counts if counts.fall > 0])
    return GateCheck(name="case", outcome="failed", message=f"{name} broke: {lost}.", case=item.key)
