"""What `init` did, or would cost."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from skill_evals.records import Estimate
from skill_evals.wording import clip, count, dollars, quote
from skill_evals_runner.data import Data

_REASON_CHARS = 300


class DraftRemark(Data):
    """What became of one drafted case, and why."""

    name: str
    reason: str


class InitResult(Data):
    """The files that `init` wrote, and how many drafts of each kind it added."""

    skill: str
    files: list[str] = Field(default_factory=list)
    cases: int = 0
    assertions: int = 0
    queries: int = 0
    redone: list[DraftRemark] = Field(default_factory=list)
    """The drafts that failed their controls, and that a second attempt replaced."""
    dropped: list[DraftRemark] = Field(default_factory=list)
    unchecked: list[DraftRemark] = Field(default_factory=list)
    """The drafts that were written although their controls left something unshown."""
    stopped: str | None = None


def describe_starter(added: InitResult) -> str:
    if not added.files:
        return f"{added.skill} has a suite already. --draft adds to it."
    advice = "The new lists are empty. Fill them as `_example` shows, or have a model do it with --draft."
    return "\n".join([*(f"Wrote {file}" for file in added.files), advice])


def describe_drafts(results: Sequence[InitResult], path: Path) -> str:
    """What was added to each skill under `path`, and how to approve it."""
    lines = [f"Wrote {file}" for result in results for file in result.files]
    for result in results:
        lines.append(f"{result.skill}: {_added(result)}" if len(results) > 1 else _added(result))
        for fate, remarks in (("Redone", result.redone), ("Dropped", result.dropped), ("Unchecked", result.unchecked)):
            lines += [f"  {fate}: {quote(each.name, 60)}. {clip(each.reason, _REASON_CHARS)}" for each in remarks]
    if any(result.files for result in results):
        place = shlex.quote(str(path))
        lines.append(f"Read the drafts, in their files or in `skill-lift view {place}`. Then run:")
        lines.append(f"  skill-lift approve {place}")
    return "\n".join(lines)


def _added(result: InitResult) -> str:
    drafts = []
    if result.cases:
        drafts.append(count(result.cases, "case"))
    if result.assertions:
        drafts.append(count(result.assertions, "assertion"))
    if result.queries:
        drafts.append(count(result.queries, "query", "queries"))
    return f"Added {', '.join(drafts)}." if drafts else "Nothing was added."


def describe_estimates(estimates: Sequence[Estimate], budget: float | None) -> str:
    """The result of `--draft --dry-run`."""
    lines = []
    for estimate in estimates:
        questions = f"up to {count(estimate.questions, 'question')} for {estimate.model}"
        lines.append(f"{estimate.skill}: {questions}, {_price([estimate])}")
    if len(estimates) > 1:
        lines.append(f"In all: {_price(estimates)}")
    lines.append("These figures are rough: they take the model's replies to be of a typical length.")
    if budget is not None and _likely(estimates) > budget:
        lines.append(f"The budget of {dollars(budget)} would run out first.")
    return "\n".join([*lines, "", "No model was asked, and nothing was written."])


def _likely(estimates: Sequence[Estimate]) -> float:
    return sum(estimate.likely_cost_usd or 0 for estimate in estimates)


def _price(estimates: Sequence[Estimate]) -> str:
    likely = dollars(_likely(estimates))
    most = dollars(sum(estimate.cost_usd for estimate in estimates))
    return f"about {likely}." if most == likely else f"about {likely}, or {most} if every draft is redone."
