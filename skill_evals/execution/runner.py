"""The one run loop: cases and queries of one skill, on one agent, into one iteration.

A run that is already stored is never made again, so resuming is just asking for the same runs twice.
"""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial

import anyio

from skill_evals.analysis.triggers import majority
from skill_evals.errors import CommandStopped
from skill_evals.execution.agents import PreparedAgent
from skill_evals.execution.budget import Reservation
from skill_evals.execution.estimator import CostEstimator
from skill_evals.execution.grader import IterationGrader
from skill_evals.execution.plan import Plan
from skill_evals.execution.reuse import RunCache
from skill_evals.execution.run_spec import RunRequest, RunSpec, run_folder
from skill_evals.execution.session import Session
from skill_evals.execution.tasks import gather
from skill_evals.llm import Model
from skill_evals.records import Run, RunRecord, now
from skill_evals.store.iteration import Iteration
from skill_evals.store.runs import RunFolder
from skill_evals.suites.model import Case, Query
from skill_evals_runner.job import FATAL, Outcome

UNCONFINED = (
    "The agent is running without a sandbox, so its commands can reach your files. "
    "Install bubblewrap, or accept this with --sandbox off."
)


class IterationRunner:
    """Makes, stores and grades the runs that a study asks for."""

    def __init__(
        self, session: Session, plan: Plan, agent: PreparedAgent, model: Model | None, iteration: Iteration
    ) -> None:
        self.iteration, self.agent, self.progress = iteration, agent, session.progress
        self._plan, self._settings, self._executor = plan, plan.settings, session.executor
        self._scheduler, self._budget, self._breaker = session.scheduler, session.budget, session.breaker
        self._cache = RunCache(plan, iteration)
        self._estimator = CostEstimator(plan.folder, plan.agent, plan.settings)
        self._costs = session.costs(plan.settings, plan.manifest.skill, plan.folder, iteration.name)
        self._judge_name = model.name if model else None
        self.model = session.metered(model, self._costs) if model else None
        skill, votes = plan.skill.suite.skill, plan.settings.judge_votes
        self.grader = IterationGrader(iteration, skill, self.model, votes, self._scheduler.grading)

    async def run(self, requests: Sequence[RunRequest]) -> list[Run]:
        """Every run that was asked for, graded. Those that errored are among them."""
        steps = []
        for request in requests:
            specs = [RunSpec(self._plan, self.agent, request, arm) for arm in request.arms]
            if request.until_majority:
                steps += [(self._rank(1, request.item), partial(self._run_to_majority, spec)) for spec in specs]
            else:
                self.progress.planned(len(request.numbers) * len(specs))
                steps += [(self._rank(n, request.item), partial(self._run_arms, specs, n)) for n in request.numbers]
        steps.sort(key=lambda step: step[0])
        return [run for runs in await gather(call for _, call in steps) for run in runs]

    def step_cost(self, request: RunRequest) -> float:
        """Of its runs that start together."""
        return len(request.arms) * self._estimator.expected(request.item).cost

    def _rank(self, number: int, item: Case | Query) -> tuple[float, ...]:
        """The longest go first. But a budget is better spent on everything once than on one case thrice."""
        return 0 if self._budget.limit is None else number, -self._estimator.expected(item).seconds

    async def _run_to_majority(self, spec: RunSpec) -> list[Run]:
        runs: list[Run] = []
        skill, numbers = self._plan.manifest.skill, spec.request.numbers
        while count := runs_to_majority(skill, [run.record for run in runs], len(numbers)):
            self.progress.planned(count)
            for more in await gather(partial(self._run_arms, [spec], n) for n in numbers[len(runs) :][:count]):
                runs += more
        return runs

    async def _run_arms(self, specs: Sequence[RunSpec], number: int) -> list[Run]:
        stored = [(spec, self._stored(spec, number)) for spec in specs]
        missing = [spec for spec, run in stored if not run]
        runs = await self._launch(missing, number) if missing else []
        return runs + [await self._conclude(spec, run, None) for spec, run in stored if run]

    def _stored(self, spec: RunSpec, number: int) -> Run | None:
        stored, folder = self._cache.find(spec, number), self._folder(spec, number)
        if not stored:
            return None
        record = stored.record
        if stored.origin:
            record = record.model_copy(update={**spec.identity(), "purpose": "reused", "reused_from": stored.origin})
            folder.save_copy(stored.folder, record)
        return Run(self.iteration.id_of(folder), record, folder.grading())

    async def _launch(self, specs: Sequence[RunSpec], number: int) -> list[Run]:
        scheduler, item = self._scheduler, specs[0].request.item
        slots = await scheduler.take(len(specs), self._rank(number, item))
        lanes = anyio.Semaphore(slots)
        unfinished = len(specs)

        async def run_and_grade(spec: RunSpec, reservation: Reservation) -> Run:
            nonlocal unfinished
            async with lanes:
                with self._breaker.guard(self.agent.config):
                    run = await self._execute(spec, number, reservation)
            unfinished -= 1
            if unfinished < slots:  # No arm is waiting for this slot, and grading needs none.
                scheduler.release()
            return await self._conclude(spec, run, reservation)

        async with AsyncExitStack() as stack:
            stack.callback(lambda: scheduler.release(min(slots, unfinished)))
            reservation = await stack.enter_async_context(self._budget.reserve(self._estimator.work(item), len(specs)))
            self._breaker.require_usable(self._judge_name)  # No more runs are bought once they cannot be graded.
            return await gather(partial(run_and_grade, spec, reservation) for spec in specs)

    async def _execute(self, spec: RunSpec, number: int, reservation: Reservation) -> Run:
        folder, agent, settings = self._folder(spec, number), self.agent, self._settings
        run_id = self.iteration.id_of(folder)
        started_at, cost = now(), None

        async def attempt() -> Outcome:
            nonlocal started_at, cost
            started_at = now()
            with self._costs.under_way(
                "agent", run_id, agent.provenance.model, agent.config.flat_cost(settings.prices)
            ):
                outcome = await self._executor.run(spec.job)
                cost = self._costs.charge_run(reservation, outcome, agent, run_id)
            return outcome

        self.progress.started(self._label(run_id))
        outcome, attempts = await self._scheduler.run_with_retries(attempt, settings.retries, self._budget.has_room)
        outcome = spec.screened(outcome)
        record = spec.record(outcome, number=number, attempts=attempts, started_at=started_at, cost_usd=cost)
        with anyio.CancelScope(shield=True):  # It is paid for.
            await anyio.to_thread.run_sync(folder.save, record, spec.prompt, outcome)
        if outcome.failure and outcome.failure.kind in FATAL:
            self.progress.finished(self._label(run_id), Run(run_id, record), fresh=True)
            raise CommandStopped(outcome.failure.message)
        if outcome.sandbox == "none" and settings.sandbox == "auto" and not outcome.failure:
            self.progress.note_once(UNCONFINED)
        return Run(run_id, record)

    async def _conclude(self, spec: RunSpec, run: Run, reservation: Reservation | None) -> Run:
        item = spec.request.item
        if isinstance(item, Case) and not (run.grading and run.grading.complete):
            run = await self.grader.grade(item, run, reservation)
        self.progress.finished(self._label(run.id), run, fresh=reservation is not None)
        return run

    def _folder(self, spec: RunSpec, number: int) -> RunFolder:
        return run_folder(self.iteration, spec.request.item, spec.arm.name, number)

    def _label(self, run_id: str) -> str:
        return f"{self.iteration.path.parent.name}/{self.iteration.name}/{run_id}"


def runs_to_majority(skill: str, records: Sequence[RunRecord], limit: int) -> int:
    """The fewest further runs of a query that could settle its majority, within `limit` runs in all."""
    fired = [skill in record.triggered for record in records if not record.failure]
    return max(0, min(limit - len(records), majority(limit) - max(fired.count(True), fired.count(False))))
