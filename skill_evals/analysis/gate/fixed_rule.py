"""The confirmation of iterations that bought a fixed number of fresh runs. Their results must not change."""

from collections.abc import Sequence

from skill_evals.analysis import scores, stats
from skill_evals.analysis.gate.confirmation import HALF_LEVEL, Decision, Suspect
from skill_evals.analysis.gate.unpaired import runs_alone, stored_penalty


def on_fixed_runs(suspects: Sequence[Suspect], cases: int, *, reruns_old: bool) -> list[Decision | None]:
    """The permutation test of each suspect, on all its fresh runs. None for one that no test could confirm."""
    if reruns_old:
        planned: list[int | None] = [suspect.fixed_runs for suspect in suspects]
        strata = [
            (scores.rates(each.fresh_new.marks, each.fallen), scores.rates(each.fresh_old.marks, each.fallen))
            for each in suspects
        ]
        p_values = stats.holm([stats.permutation_p([stratum], "less") for stratum in strata])
    else:
        planned = [runs_alone(suspect, cases) for suspect in suspects]
        strata = [(scores.rates(each.fresh_new.marks, each.assertions), scores.rates(each.old)) for each in suspects]
        p_values = [min(1.0, stats.permutation_p([stratum], "less") * stored_penalty(cases)) for stratum in strata]

    def decision(runs: int, new: list[float], old: list[float], p_value: float) -> Decision:
        whole = len(new) >= runs and (len(old) >= runs or not reruns_old)
        if p_value <= HALF_LEVEL:
            return Decision("confirmed", runs, new, old, p_value)
        return Decision("not_confirmed" if whole else "not_measured", runs, new, old, p_value)

    return [
        decision(runs, *stratum, p_value) if runs else None
        for runs, stratum, p_value in zip(planned, strata, p_values, strict=True)
    ]
