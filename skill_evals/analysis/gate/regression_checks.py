"""The checks against an old version or a pin, each with the words for its outcome."""

from skill_evals import wording
from skill_evals.analysis.gate.checks import GateCheck
from skill_evals.analysis.gate.regression import Confirmation, Regression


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


def _suite(found: Regression) -> GateCheck:
    old = "the pin" if found.against == "pin" else "the old version"
    if found.change is None:
        return GateCheck(name="suite", outcome="not_measured", message=f"No case could be compared with {old}.")
    rates = f"{wording.percent(found.old_rate)} to {wording.percent(found.new_rate)}"
    detail = f"against {old}: {rates} (one-sided {wording.p_value(found.p_value)})."
    if found.fell:
        return GateCheck(name="suite", outcome="failed", message=f"The pass rate fell {detail}")
    return GateCheck(name="suite", outcome="passed", message=f"No significant fall {detail}")


def _confirmation(item: Confirmation) -> GateCheck:
    name = f"Case {wording.quote(item.case)}"
    if item.outcome == "not_measured":
        message = f"{name} looks broken, but its confirmation runs are incomplete."
        return GateCheck(name="case", outcome="not_measured", message=message, case=item.key)
    rates = f"{wording.percent(item.old_rate)} to {wording.percent(item.new_rate)}"
    detail = f"{rates} in {wording.count(len(item.new_scores), 'fresh run')} ({wording.p_value(item.p_value)})"
    if item.outcome == "not_confirmed":
        message = f"{name} looked broken, but that was not confirmed: {detail}."
        return GateCheck(name="case", outcome="passed", message=message, case=item.key)
    lost = wording.some([wording.quote(text) for text in item.assertions])
    return GateCheck(name="case", outcome="failed", message=f"{name} broke: {detail}, on {lost}.", case=item.key)
