"""Measuring descriptions on the agent."""

from collections import defaultdict
from collections.abc import Sequence

from skill_evals.errors import CommandStopped
from skill_evals.execution.run_spec import Arm, RunRequest
from skill_evals.studies.optimize.analysis import RunsByQuery, SkillsAsked
from skill_evals.studies.replay import RunSource
from skill_evals.suites import replace_description, with_text
from skill_evals.suites.model import Query
from skill_evals.wording import clip, quote
from skill_evals_runner.data import digest
from skill_evals_runner.job import Bundle

ORIGINAL = "original"


def described(skill: Bundle, description: str) -> Bundle:
    text = next(file.content for file in skill.files if file.path == "SKILL.md")
    return with_text(skill, replace_description(text, description))


def arm_name(description: str, original: str) -> str:
    return ORIGINAL if description == original else f"candidate-{digest(description)[:10]}"


def description_arm(skill: Bundle, description: str) -> Arm:
    """It is named for its description, so the run loop finds any run that was already paid for."""
    name = arm_name(description, skill.description)
    return Arm(name, skill if name == ORIGINAL else described(skill, description))


def query_request(query: Query, arm: Arm, runs: int) -> RunRequest:
    return RunRequest(query, [arm], range(1, runs + 1), fresh=query.split == "held-out")


class QueryRunner:
    """A `Measure` that gets its runs from `source`."""

    def __init__(self, skill: Bundle, source: RunSource) -> None:
        self._skill, self._source = skill, source
        self._asked = defaultdict[tuple[str, int | None], dict[int, SkillsAsked]](dict)  # By arm, query and repeat.

    async def __call__(self, descriptions: Sequence[str], queries: Sequence[Query], runs: int) -> list[RunsByQuery]:
        arms = [description_arm(self._skill, description) for description in descriptions]
        # Query by query, so that the descriptions meet the same conditions.
        wanted = [(query, arm) for query in queries for arm in arms if len(self._asked[arm.name, query.number]) < runs]
        records = [run.record for run in await self._source([query_request(query, arm, runs) for query, arm in wanted])]
        # Leaving a run out could change a choice, and its retry on resuming could change it back.
        if failures := [(record.query, record.failure) for record in records if record.failure]:
            number, failure = failures[0]
            text = next(query.text for query in queries if query.number == number)
            raise CommandStopped(
                f"{len(failures)} of {len(records)} runs errored, and descriptions cannot be compared on errors. The "
                f"first, on {quote(text, 60)} ({failure.kind}): {clip(failure.message, 400).rstrip('.')}. "
                "Once that is mended, go on with --resume."
            )
        for record in records:
            self._asked[record.arm, record.query][record.number] = record.triggered
        repeats = range(1, runs + 1)
        return [{q.number: [self._asked[arm.name, q.number][n] for n in repeats] for q in queries} for arm in arms]
