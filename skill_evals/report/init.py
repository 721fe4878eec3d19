"""What `init` did."""

from pydantic import Field

from skill_evals.wording import count
from skill_evals_runner.data import Data


class InitResult(Data):
    """The files that `init` wrote, and how many drafts of each kind it added."""

    skill: str
    files: list[str] = Field(default_factory=list)
    cases: int = 0
    assertions: int = 0
    queries: int = 0
    stopped: str | None = None


def describe(added: InitResult, *, drafting: bool) -> str:
    if not added.files:
        return "Nothing was added." if drafting else f"{added.skill} has a suite already. --draft adds to it."
    drafts = []
    if added.cases:
        drafts.append(count(added.cases, "case"))
    if added.assertions:
        drafts.append(count(added.assertions, "assertion"))
    if added.queries:
        drafts.append(count(added.queries, "query", "queries"))
    if drafts:
        advice = f'Added {", ".join(drafts)}. Read each entry, mend it, and remove its "draft": true.'
    else:
        advice = "The new lists are empty. Fill them as `_example` shows, or have a model do it with --draft."
    return "\n".join([*(f"Wrote {file}" for file in added.files), advice])
