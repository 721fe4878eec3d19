"""`--dry-run`, for a terminal."""

from collections.abc import Sequence

from skill_evals.records import Estimate
from skill_evals.wording import count, dollars
from skill_evals_runner.data import first_few

_BASIS = {
    "history": "from this skill's earlier runs",
    "rough": "a rough figure, until there is a history (a typical case run is $0.40, and a query run $0.05)",
}


def describe(estimates: Sequence[Estimate], budget: float | None) -> str:
    blocks = [_one(estimate) for estimate in estimates]
    cost = sum(estimate.cost_usd for estimate in estimates)
    if len(estimates) > 1:
        seconds = sum(estimate.seconds for estimate in estimates)
        blocks.append(f"In all: about {dollars(cost)} and {_duration(seconds)}.")
    if budget is not None and cost > budget:
        blocks.append(f"The budget of {dollars(budget)} would run out first.")
    return "\n\n".join(blocks)


def _one(estimate: Estimate) -> str:
    subject = f"{estimate.skill} on {estimate.agent}"
    lines = [f"{subject} ({estimate.model})" if estimate.model else subject]
    if estimate.cases or estimate.case_runs:
        lines.append(_case_runs(estimate))
    if estimate.queries or estimate.query_runs:
        which = f" for {estimate.queries} queries" if estimate.queries else ""
        lines.append(f"up to {estimate.query_runs} query runs{which}")
    if estimate.stored_runs:
        lines.append(f"{estimate.stored_runs} more are stored already, and will not run again")
    if estimate.may_confirm:
        lines.append("extra runs to confirm anything that looks worse, which are not in the estimate")
    lines.append(f"about {dollars(estimate.cost_usd)} and {_duration(estimate.seconds)}: {_BASIS[estimate.basis]}")
    if estimate.before_edit:
        lines.append("it uses prices from before an edit, so the real cost may be far from it")
    gain = estimate.smallest_gain
    if gain is not None:
        reach = f"is about {round(100 * gain)} points, with typical noise" if gain <= 1 else "is more than 100 points"
        lines.append(f"the smallest gain that the final test is likely to prove {reach}")
    return "\n  ".join(lines)


def _case_runs(estimate: Estimate) -> str:
    line = count(estimate.case_runs, "case run")
    if estimate.is_search:
        line = f"up to {line}"
    if estimate.cases:
        line += f": cases {first_few(estimate.cases, 12)}; arms {first_few(estimate.arms, 12)}"
    return line


def _duration(seconds: float) -> str:
    return f"{max(1, round(seconds))} s" if seconds < 90 else f"{round(seconds / 60)} min"
