"""What `approve` did."""

from collections.abc import Sequence

from skill_evals.wording import count
from skill_evals_runner.data import Data, first_few


class ApprovalResult(Data):
    """The drafts of one skill that were approved."""

    skill: str
    files: list[str]
    cases: list[int | str]
    """Their ids."""
    queries: int
    drafts_left: int


def describe(results: Sequence[ApprovalResult]) -> str:
    lines = []
    for result in results:
        approved = []
        if result.cases:
            approved.append(f"{count(len(result.cases), 'case')} ({first_few(list(map(str, result.cases)), 12)})")
        if result.queries:
            approved.append(count(result.queries, "query", "queries"))
        if approved or result.drafts_left:
            left = f", with {count(result.drafts_left, 'draft')} left" if result.drafts_left else ""
            lines.append(f"{result.skill}: approved {' and '.join(approved) or 'nothing'}{left}.")
    return "\n".join(lines) or "There are no drafts to approve."
