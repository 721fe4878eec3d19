"""The one run loop: cases and queries of one skill, on one agent, into one iteration.

A run that is already stored is never made again, so resuming is just asking for the same runs twice.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import cast

import anyio

from skill_evals.analysis.triggers import majority
from skill_evals.errors import CommandStopped
from skill_evals.execution.grader import IterationGrader
from skill_evals.execution.reuse import RunCache
from skill_evals.execution.run_spec import RunRequest, RunSpec, run_folder
from skill_evals.execution.scheduler import Rank, Ticket
from skill_evals.execution.session import Session
from skill_evals.execution.tasks import gather
from skill_evals.execution.user_model import play_user
from skill_evals.llm import Model
from skill_evals.planning.agents import PreparedAgent
from skill_evals.planning.plan import Plan
from skill_evals.records import RunRecord, StoredRun, now
from skill_evals.spending.budget import Reservation, Work
from skill_evals.spending.cost_history import CostEstimator
from skill_evals.spending.overrun import Step
from skill_evals.spending.prices import flat_cost, token_prices
from skill_evals.store.iteration import Iteration
from skill_evals.store.runs import RunFolder
from skill_evals.suites.model import Case, Query
from skill_evals_runner.agents import load_agent
from skill_evals_runner.job import FATAL, Ceiling, Job, Outcome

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
        self._state_overrun = session.state_overrun
        self._works: dict[str | None, Work] = {}
        self._cache = RunCache(plan, iteration)
        # An iteration that did not record what its grades depend on cannot show that they still hold.
        self._keeps_grades = iteration.manifest().dependencies is not None
        self._estimator = CostEstimator(plan.folder, plan.agent, plan.settings)
        self._costs = session.costs(plan.settings, plan.manifest.skill, plan.folder, iteration.name)
        self._judge_name = model.name if model else None
        self.model = session.metered(model, self._costs) if model else None
        skill, votes = plan.skill.suite.skill, plan.settings.judge_votes
        self.grader = IterationGrader(iteration, skill, self.model, votes, self._scheduler.grading, session.renderer)

    async def run(self, requests: Sequence[RunRequest]) -> list[StoredRun]:
        """Every run that was asked for, graded. Those that errored are among them."""
        steps = []
        for request in requests:
            specs = [RunSpec(self._plan, self.agent, request, arm) for arm in request.arms]
            if request.until_majority:
                steps += [partial(self._run_to_majority, spec) for spec in specs]
            else:
                self.progress.planned(len(request.numbers) * len(specs))
                steps += [partial(self._run_arms, specs, number) for number in request.numbers]
        self._state_overrun(self.budget_steps(requests))
        with self.expecting(requests):
            return [run for runs in await gather(steps) for run in runs]

    def budget_steps(self, requests: Sequence[RunRequest]) -> list[Step]:
        return [(self._work(request.item), len(request.arms)) for request in requests if self._budget.limit is not None]

    @contextmanager
    def expecting(self, requests: Sequence[RunRequest]) -> Iterator[None]:
        """No work of any skill starts until these have been asked for, so that rank alone decides what goes first."""
        names = [
            self._step_name(request, number)
            for request in requests
            if request.arms
            for number in (request.numbers[:1] if request.until_majority else request.numbers)
        ]
        self._scheduler.expect(names)
        try:
            yield
        finally:
            self._scheduler.forget(names)

    @contextmanager
    def setting_aside(self, requests: Sequence[RunRequest]) -> Iterator[None]:
        """Other work may not spend the part of the budget that these will need."""
        self._budget.set_aside = [(self._work(each.item), len(each.arms) * len(each.numbers)) for each in requests]
        try:
            yield
        finally:
            self._budget.set_aside = ()

    def _step_name(self, request: RunRequest, number: int) -> Hashable:
        item = request.item
        return self, item.key if isinstance(item, Case) else item.number, number

    def _rank(self, number: int, item: Case | Query) -> Rank:
        """The longest go first. But a budget is better spent on everything once than on one case thrice."""
        return Rank(1 if self._budget.limit is None else number, -self._estimator.expected(item).seconds)

    def _work(self, item: Case | Query) -> Work:
        key = item.key if isinstance(item, Case) else None
        if key not in self._works:
            grading = self.model.work("judge") if self.model and self._estimator.questions(item) else None
            capped = self._token_prices is not None
            self._works[key] = self._estimator.work(item, self._judge_name, grading, capped)
        return self._works[key]

    @cached_property
    def _token_prices(self) -> dict[str, float] | None:
        """What the agent needs in order to keep to a ceiling; None if it cannot."""
        agent = self.agent
        if self._budget.limit is None or not load_agent(agent.spec.name).takes_ceiling:
            return None
        if agent.info.reports_cost is None:  # For a model that it does not know, Claude Code makes up a cost.
            return None
        names = (agent.provenance.model, agent.config.name)
        return {} if agent.info.reports_cost else token_prices(self._settings.prices, *names)

    async def _run_to_majority(self, spec: RunSpec) -> list[StoredRun]:
        runs: list[StoredRun] = []
        skill, numbers = self._plan.manifest.skill, spec.request.numbers
        while count := runs_to_majority(skill, [run.record for run in runs], len(numbers)):
            self.progress.planned(count)
            for more in await gather(partial(self._run_arms, [spec], n) for n in numbers[len(runs) :][:count]):
                runs += more
        return runs

    async def _run_arms(self, specs: Sequence[RunSpec], number: int) -> list[StoredRun]:
        stored = [(spec, self._stored(spec, number)) for spec in specs]
        missing = [spec for spec, run in stored if not run]
        if not missing:
            self._scheduler.forget([self._step_name(specs[0].request, number)])
        runs = await self._launch(missing, number) if missing else []
        return runs + [await self._conclude(spec, run, None) for spec, run in stored if run]

    def _stored(self, spec: RunSpec, number: int) -> StoredRun | None:
        stored, folder = self._cache.find(spec, number), self._folder(spec, number)
        if not stored:
            return None
        record = stored.record
        if stored.origin:
            record = record.model_copy(update={**spec.identity(), "purpose": "reused", "reused_from": stored.origin})
            folder.save_copy(stored.folder, record)
        return StoredRun(self.iteration.id_of(folder), record, folder.grading() if self._keeps_grades else None)

    async def _launch(self, specs: Sequence[RunSpec], number: int) -> list[StoredRun]:
        scheduler, request = self._scheduler, specs[0].request

        async def run_and_grade(spec: RunSpec, ticket: Ticket) -> StoredRun:
            try:
                run = await self._execute(spec, number, ticket)
                scheduler.agent_ended(ticket)
                return await self._conclude(spec, run, ticket.reservation)
            finally:
                scheduler.release(ticket)

        work, rank = self._work(request.item), self._rank(number, request.item)
        async with scheduler.admitted(work, rank, len(specs), self._step_name(request, number)) as tickets:
            self._breaker.require_usable(self._judge_name)  # No more runs are bought once they cannot be graded.
            return await gather(partial(run_and_grade, *pair) for pair in zip(specs, tickets, strict=True))

    async def _execute(self, spec: RunSpec, number: int, ticket: Ticket) -> StoredRun:
        folder, agent, settings = self._folder(spec, number), self.agent, self._settings
        run_id = self.iteration.id_of(folder)
        outcome: Outcome | None = None
        attempts, started_at, cost, stop = 0, now(), None, None

        async def attempt() -> Outcome:
            nonlocal outcome, attempts, started_at, cost
            self._breaker.require_usable(agent.config)
            if not attempts:
                self.progress.started(self._label(run_id))
            attempts, started_at = attempts + 1, now()
            plays_user = self.model if spec.job.needs.has_model_user else None
            user_model = partial(play_user, plays_user, run_id, ticket.reservation) if plays_user else None
            with self._costs.under_way(
                "agent", run_id, agent.provenance.model, flat_cost(agent.config, settings.prices)
            ):
                outcome = await self._executor.run(self._with_ceiling(spec.job, ticket.reservation), user_model)
                cost = self._costs.charge_run(ticket.reservation, outcome, agent, run_id)
            if outcome.failure and outcome.failure.kind in FATAL:
                with self._breaker.guard(agent.config):
                    raise CommandStopped(outcome.failure.message)
            return outcome

        try:
            await self._scheduler.run_with_retries(ticket, agent.config.label, attempt, settings.retries)
        except CommandStopped as error:
            if outcome is None:
                raise
            stop = error  # The attempt that was made is stored first.
        outcome = spec.screened(cast(Outcome, outcome))
        record = spec.record(outcome, number=number, attempts=attempts, started_at=started_at, cost_usd=cost)
        with anyio.CancelScope(shield=True):  # It is paid for.
            await anyio.to_thread.run_sync(folder.save, record, spec.prompt, outcome)
        if stop:
            self.progress.finished(self._label(run_id), StoredRun(run_id, record), fresh=True)
            raise stop
        if outcome.sandbox == "none" and settings.sandbox == "auto" and not outcome.failure:
            self.progress.note_once(UNCONFINED)
        return StoredRun(run_id, record)

    def _with_ceiling(self, job: Job, reservation: Reservation) -> Job:
        """On a copy, since a ceiling differs from one attempt to the next and must not enter the run's hash."""
        if reservation.ceiling is None:
            return job
        return job.model_copy(update={"ceiling": Ceiling(usd=reservation.ceiling, prices=self._token_prices or {})})

    async def _conclude(self, spec: RunSpec, run: StoredRun, reservation: Reservation | None) -> StoredRun:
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
