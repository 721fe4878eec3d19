"""`--dry-run`, for a terminal and for the Run page."""

from collections.abc import Sequence

from skill_evals.analysis.arms import in_arms
from skill_evals.records import Estimate, Priced
from skill_evals.wording import count, dollars
from skill_evals_runner.data import first_few
from skill_evals_runner.job import CONTROL

_PRICED: dict[Priced, str] = {"case_run": "a case run", "query_run": "a query run", "question": "a question"}


def describe(estimates: Sequence[Estimate], budget: float | None) -> str:
    blocks = [_one(estimate) for estimate in estimates]
    likely = sum(_likely_cost(estimate) for estimate in estimates)
    most = sum(estimate.cost_usd for estimate in estimates)
    confirmed = most + sum(estimate.confirmation_cost_usd or 0 for estimate in estimates)
    if len(estimates) > 1:
        total = f"In all: about {_price(likely, sum(map(_likely_seconds, estimates)))}"
        if confirmed > most:
            total += f"; at most {dollars(most)}, or {dollars(confirmed)} with confirmation"
        elif most > likely:
            total += f"; at most {dollars(most)}"
        blocks.append(f"{total}.")
    if budget is not None and likely > budget:
        blocks.append(f"The budget of {dollars(budget)} would run out first.")
    elif budget is not None and confirmed > budget:
        blocks.append(f"The budget of {dollars(budget)} covers the likely cost, but not the highest possible.")
    return "\n\n".join(blocks)


def _likely_cost(estimate: Estimate) -> float:
    return estimate.cost_usd if estimate.likely_cost_usd is None else estimate.likely_cost_usd


def _likely_seconds(estimate: Estimate) -> float:
    return estimate.seconds if estimate.likely_seconds is None else estimate.likely_seconds


def _one(estimate: Estimate) -> str:
    subject = f"{estimate.skill} on {estimate.agent}"
    if estimate.agent == CONTROL:
        subject = f"{estimate.skill}, with no agent"
    lines = [f"{subject} ({estimate.model})" if estimate.model else subject]
    if estimate.cases or estimate.case_runs:
        lines.append(_case_runs(estimate))
    if estimate.queries or estimate.query_runs:
        lines.append(_query_runs(estimate))
    if estimate.questions:
        lines.append(f"up to {count(estimate.questions, 'question')} for the judge's model, beyond the grading of runs")
    if estimate.stored_runs:
        lines.append(f"{estimate.stored_runs} more are stored already, and will not run again")
    price = f"about {_price(_likely_cost(estimate), _likely_seconds(estimate))}"
    if estimate.cost_usd > _likely_cost(estimate):
        price = f"likely {price}, and at most {_price(estimate.cost_usd, estimate.seconds)}"
    lines.append(f"{price}: {_basis(estimate)}")
    if estimate.may_confirm:
        lines.append(_confirmation(estimate))
    if estimate.before_edit:
        lines.append("these prices are from before an edit, so the real cost may be very different")
    gain = estimate.smallest_gain
    if gain is not None:
        reach = f"is about {round(100 * gain)} points, with typical noise" if gain <= 1 else "is more than 100 points"
        lines.append(f"the smallest gain that the final test is likely to prove {reach}")
    return "\n  ".join(lines)


def _basis(estimate: Estimate) -> str:
    if estimate.basis == "history":
        return "from this skill's earlier runs"
    assumed = estimate.assumed_usd
    prices = ", ".join(f"{dollars(assumed[work])} {words}" for work, words in _PRICED.items() if work in assumed)
    if estimate.basis == "mixed":
        return f"partly from this skill's earlier runs, and partly a rough guess (at {prices})"
    until = "the model has been asked" if estimate.agent == CONTROL else "this skill has run"
    return f"a rough guess until {until} (at {prices})" if prices else f"a rough guess until {until}"


def _case_runs(estimate: Estimate) -> str:
    line = _runs(estimate.likely_case_runs, estimate.case_runs, "case run")
    if estimate.is_search:
        line = f"up to {line}"
    if estimate.cases:
        noun = "case" if len(estimate.cases) == 1 else "cases"
        line += f": {noun} {first_few(estimate.cases, 12)}; {in_arms(estimate.arms)}"
    return line


def _query_runs(estimate: Estimate) -> str:
    line = _runs(estimate.likely_query_runs, estimate.query_runs, "query run")
    if estimate.likely_query_runs is None:
        line = f"up to {line}"
    return f"{line} for {count(estimate.queries, 'query', 'queries')}" if estimate.queries else line


def _runs(likely: int | None, most: int, noun: str) -> str:
    if likely is None or likely == most:
        return count(most, noun)
    if likely > most:
        return f"likely {count(likely, noun)}, with confirmation"
    return f"likely {likely:,} of at most {count(most, noun)}"


def _confirmation(estimate: Estimate) -> str:
    if estimate.confirmation_runs is None or estimate.confirmation_cost_usd is None:
        return "if anything looks worse, extra runs to confirm it, which are not in the estimate"
    added = f"{count(estimate.confirmation_runs, 'run')} ({dollars(estimate.confirmation_cost_usd)})"
    whole = dollars(estimate.cost_usd + estimate.confirmation_cost_usd)
    return f"if anything looks worse, up to {added} more to confirm it, for a total of at most {whole}"


def _price(cost: float, seconds: float) -> str:
    """Only runs are timed, so work that has none is given no time."""
    return f"{dollars(cost)} and {_duration(seconds)}" if seconds else dollars(cost)


def _duration(seconds: float) -> str:
    return f"{max(1, round(seconds))} s" if seconds < 90 else f"{round(seconds / 60)} min"
