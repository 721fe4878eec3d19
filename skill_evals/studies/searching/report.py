"""What the report of any search says of its final test, its cost and its origin."""

from skill_evals.studies.searching.analysis import PairedTest, SearchRecord
from skill_evals.wording import clip, count, dollars, span, spans_everything, total


def outlook(test: PairedTest, size: int, one: str, many: str, more: str) -> str:
    """Say how far the result carries beyond what was tested. `more` tells how to draft more cases or queries."""
    if not test.interval:
        few = f" If you expected a difference, add {many}. {more}" if test.result == "inconclusive" else ""
        why = f"Every {one} changed by the same amount" if size > 1 else f"This is about one {one}"
        return f"{why}, so there is no interval for further {many}.{few}"
    if spans_everything(test.interval):
        return f"{size} {many} are too few to tell what to expect of further {many}. {more}"
    low, high = test.interval
    line = f"For further {many} like these, the change is {span(test.interval)} points (95% interval)."
    return f"{line} That includes zero: {size} {many} are too few to tell. {more}" if low <= 0 <= high else line


def cost(search: SearchRecord, *, proposed: bool = True) -> str:
    spent = search.cost
    runs = count(spent.runs, "run")
    whole = total(spent.total_usd, spent.priced_cost_usd)
    if not proposed:
        return f"Cost: {whole} for {runs}."
    grading = f"; grading: {dollars(spent.judge_usd)}" if spent.judge_usd != 0 else ""
    return f"Cost: {whole} ({runs}: {dollars(spent.agent_usd)}{grading}; proposals: {dollars(spent.optimizer_usd)})."


def provenance(search: SearchRecord, suite: str) -> str:
    made = search.provenance
    parts = {
        "Agent": " ".join(filter(None, (clip(made.agent), made.agent_version))),
        "model": made.model,
        "proposer": search.optimizer_model,
        "skill": search.skill_hash,
        suite: search.suite_hash,
    }
    return "; ".join(f"{name}: {value}" for name, value in parts.items() if value) + "."
