"""`calibrate`, for a terminal."""

from skill_evals import wording
from skill_evals.records import Calibration

_HEADLINES = {
    "trusted": "can be trusted on this suite",
    "unproven": "is not yet shown to be reliable: that takes more labels of your own, with passes and fails",
    "untrusted": "is not to be trusted on this suite",
}


def describe(found: Calibration) -> str:
    kappa = "undefined, as every label and verdict is the same"
    if found.kappa is not None and found.kappa_interval:
        kappa = f"{found.kappa:.2f} (95% interval {found.kappa_interval[0]:.2f} to {found.kappa_interval[1]:.2f})"
    source = "from typed checks" if found.source == "checks" else "of yours"
    rows = {
        "Labels": f"{found.labels} {source}" + (f", {found.ungraded} of them left ungraded" if found.ungraded else ""),
        "Agreement": wording.percent(found.agreement),
        "Cohen's kappa": kappa if found.agreement is not None else wording.NOT_MEASURED,
        "False passes": str(found.false_passes),
        "False fails": str(found.false_fails),
        "Agrees with itself": wording.percent(found.self_agreement),
    }
    lines = [f"The judge {found.judge_model} {_HEADLINES[found.trust]}."]
    return "\n".join(lines + [f"  {name:<20}{value}" for name, value in rows.items()])
