"""Measuring descriptions on the agent."""

from collections import defaultdict
from collections.abc import Sequence

from skill_evals.errors import CommandStopped
from skill_evals.execution.run_spec import Arm, RunRequest
from skill_evals.records import RunRecord
from skill_evals.studies.optimize.analysis import RunsByQuery, SkillsAsked
from skill_evals.studies.replay import RunSource
from skill_evals.suites import replace_description, with_text
from skill_evals.suites.model import Query
from skill_evals.wording import clip, quote
from skill_evals_runner.data import digest
from skill_evals_runner.job import Bundle

ORIGINAL = "original"


def described(skill: Bundle, description: str) -> Bundle:
    """Return the skill with another description."""
    text = next(file.content for file in skill.files if file.path == "SKILL.md")
    return with_text(skill, replace_description(text, description))


def arm_name(description: str, original: str) -> str:
    return ORIGINAL if description == original else f"candidate-{digest(description)[:10]}"


def description_arm(skill: Bundle, description: str) -> Arm:
    """Return the arm of a description. It is named for that, so the run loop finds any run that was paid for."""
    name = arm_name(description, skill.description)
    return Arm(name, skill if name == ORIGINAL else described(skill, description))


def query_request(query: Query, arm: Arm, runs: int) -> RunRequest:
    return RunRequest(query, [arm], range(1, runs + 1), fresh=query.split == "held-out")


class QueryRunner:
    """A `Measure` that gets its runs from `source`."""

    def __init__(self, skill: Bundle, source: RunSource) -> None:
        self._skill = skill
        self._source = source
        self._asked = defaultdict[tuple[str, int | None], dict[int, SkillsAsked]](dict)  # By arm, query and repeat.

    async def __call__(self, descriptions: Sequence[str], queries: Sequence[Query], runs: int) -> list[RunsByQuery]:
        arms = [description_arm(self._skill, description) for description in descriptions]
        requests = []
        for query in queries:  # Query by query, so that the descriptions meet the same conditions.
            for arm in arms:
                if len(self._asked[arm.name, query.number]) < runs:
                    requests.append(query_request(query, arm, runs))
        records = [run.record for run in await self._source(requests)]
        _require_no_error(records, queries)
        for record in records:
            self._asked[record.arm, record.query][record.number] = record.triggered
        return [self._first_runs(arm, queries, runs) for arm in arms]

    def _first_runs(self, arm: Arm, queries: Sequence[Query], runs: int) -> RunsByQuery:
        seen = {}
        for query in queries:
            asked = self._asked[arm.name, query.number]
            seen[query.number] = [asked[number] for number in range(1, runs + 1)]
        return seen


def _require_no_error(records: Sequence[RunRecord], queries: Sequence[Query]) -> None:
    """Stop if a run errored. Leaving it out could change a choice, and its retry on resuming could change it back."""
    failures = [(record.query, record.failure) for record in records if record.failure]
    if not failures:
        return
    number, failure = failures[0]
    text = next(query.text for query in queries if query.number == number)
    raise CommandStopped(
        f"{len(failures)} of {len(records)} runs errored, and descriptions cannot be compared on errors. The "
        f"first, on {quote(text, 60)} ({failure.kind}): {clip(failure.message, 400).rstrip('.')}. "
        "Once that is fixed, go on with --resume."
    )
