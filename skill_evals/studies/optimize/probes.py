"""Measuring descriptions on the real agent."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from skill_evals.analysis.search import Asked, Seen
from skill_evals.analysis.wording import clip, quote
from skill_evals.errors import CommandStopped
from skill_evals.execution.run_spec import Arm
from skill_evals.execution.runner import IterationRunner
from skill_evals.execution.tasks import gather
from skill_evals.records import Run
from skill_evals.store.iteration import Iteration
from skill_evals.suites import replace_description, with_text
from skill_evals.suites.model import Query
from skill_evals_runner.data import digest
from skill_evals_runner.job import Bundle

ORIGINAL = "original"


def described(skill: Bundle, description: str) -> Bundle:
    text = next(file.content for file in skill.files if file.path == "SKILL.md")
    return with_text(skill, replace_description(text, description))


def arm_name(description: str, original: str) -> str:
    return ORIGINAL if description == original else f"candidate-{digest(description)[:10]}"


class Probes:
    """A `Measure`. An arm is named for its description, so the bench finds any run that was already paid for."""

    def __init__(self, bench: IterationRunner, earlier: Sequence[Iteration] = ()) -> None:
        """Runs in `earlier` are taken where every input is the same, but never for a held-out query."""
        self._bench, self._earlier = bench, earlier
        self._skill = bench.rig.subject.skill
        self._seen = defaultdict[str, dict[int, list[Asked]]](dict)

    async def __call__(self, descriptions: Sequence[str], queries: Sequence[Query], runs: int) -> list[Seen]:
        arms = [self._arm(description) for description in descriptions]
        # Query by query, so that the descriptions meet the same conditions.
        wanted = [(q, arm) for q in queries for arm in arms if len(self._seen[arm.name].get(q.number, ())) < runs]
        done = await gather(partial(self._run, query, arm, runs) for query, arm in wanted)
        _require_no_errors([(query, run) for (query, _), made in zip(wanted, done, strict=True) for run in made])
        for (query, arm), made in zip(wanted, done, strict=True):
            self._seen[arm.name][query.number] = [run.record.triggered for run in made]
        return [{query.number: self._seen[arm.name][query.number][:runs] for query in queries} for arm in arms]

    def _arm(self, description: str) -> Arm:
        name = arm_name(description, self._skill.description)
        return Arm(name, self._skill if name == ORIGINAL else described(self._skill, description))

    async def _run(self, query: Query, arm: Arm, runs: int) -> list[Run]:
        if self._earlier and query.split != "held-out":
            for number in range(1, runs + 1):
                self._carry_over(query, arm, number)
        return await self._bench.run_queries([query], arm, runs, settle=False)

    def _carry_over(self, query: Query, arm: Arm, number: int) -> None:
        target = self._bench.iteration.query_run(query.number, arm.name, number)
        (trial,) = self._bench.rig.trials(query, [arm])
        for iteration in () if target.record() else self._earlier:
            source = iteration.query_run(query.number, arm.name, number)
            if (record := source.record()) and not record.failure and record.input_hash == trial.input_hash:
                origin = record.reused_from or f"{iteration.name}/{iteration.id_of(source)}"
                target.save_copy(source, record.model_copy(update={"purpose": "reused", "reused_from": origin}))
                return


def _require_no_errors(runs: Sequence[tuple[Query, Run]]) -> None:
    """Leaving a run out could change a choice, and its retry on resuming could change it back."""
    if failures := [(query, run.record.failure) for query, run in runs if run.record.failure]:
        query, failure = failures[0]
        raise CommandStopped(
            f"{len(failures)} of {len(runs)} runs errored, and descriptions cannot be compared on errors. The first, "
            f"on {quote(query.text, 60)} ({failure.kind}): {clip(failure.message, 400).rstrip('.')}. "
            "Once that is mended, go on with --resume."
        )
