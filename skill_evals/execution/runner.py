"""The one run loop: cases and queries of one skill, on one agent, into one iteration.

A run that is already stored is never made again, so resuming is just asking for the same runs twice.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial

import anyio

from skill_evals.errors import CommandStopped
from skill_evals.execution.baseline_leak import fail_if_leaked
from skill_evals.execution.grader import IterationGrader
from skill_evals.execution.reuse import RunCache
from skill_evals.execution.run_record import record_of
from skill_evals.execution.run_spec import RunRequest, RunSpec, run_folder
from skill_evals.execution.scheduler import Rank, Ticket
from skill_evals.execution.session import Session
from skill_evals.execution.tasks import gather
from skill_evals.execution.unconfined import warn_if_unconfined
from skill_evals.execution.user_model import play_user
from skill_evals.llm import Model
from skill_evals.planning.agents import PreparedAgent
from skill_evals.planning.plan import Plan
from skill_evals.records import StoredRun, now
from skill_evals.spending.budget import Reservation, Work
from skill_evals.spending.cost_history import ArmInputs, CostEstimator
from skill_evals.spending.overrun import Step
from skill_evals.spending.prices import flat_cost, token_prices
from skill_evals.store.iteration import Iteration
from skill_evals.store.runs import RunFolder
from skill_evals.store.workspace import SkillFolder
from skill_evals.suites.model import Case, Query
from skill_evals_runner.agents import load_agent
from skill_evals_runner.job import FATAL, Ceiling, Job, Outcome


@dataclass(frozen=True)
class _Attempt:
    """One try at a run."""

    count: int
    """How many tries there have been, this one included."""
    started_at: datetime
    outcome: Outcome
    cost: float | None


class IterationRunner:
    """Makes, stores and grades the runs that a study asks for."""

    def __init__(
        self, session: Session, plan: Plan, agent: PreparedAgent, model: Model | None, iteration: Iteration
    ) -> None:
        self.iteration = iteration
        self.agent = agent
        self.progress = session.progress
        self._plan = plan
        self._settings = plan.settings
        self._executor = session.executor
        self._scheduler = session.scheduler
        self._budget = session.budget
        self._breaker = session.breaker
        self._state_overrun = session.state_overrun
        self._cache = RunCache(plan, iteration)
        # An iteration that did not record what its grades depend on cannot show that they still hold.
        self._keeps_grades = iteration.manifest().dependencies is not None
        self._estimator = CostEstimator(plan)
        self._costs = session.costs(plan.settings, plan.manifest.skill, plan.folder, iteration.name)
        self._judge_name = model.name if model else None
        self.model = session.metered(model, self._costs) if model else None
        self.grader = IterationGrader(
            iteration=iteration,
            skill=plan.skill.suite.skill,
            model=self.model,
            votes=plan.settings.judge_votes,
            cache=session.cache(SkillFolder.of(iteration)),
            slots=self._scheduler.grading,
            renderer=session.renderer,
            sandbox=plan.settings.sandbox,
            suite_rights=plan.suite_rights,
        )

    async def run(self, requests: Sequence[RunRequest]) -> list[StoredRun]:
        """Every run that was asked for, graded. Those that errored are among them."""
        steps = []
        for request in requests:
            specs = self._specs(request)
            self.progress.planned(len(request.numbers) * len(specs))
            steps += [partial(self._run_arms, specs, number) for number in request.numbers]
        self._state_overrun(self.budget_steps(requests))
        with self.expecting(requests):
            made = [run for runs in await gather(steps) for run in runs]
        return await self.grader.settled(made)

    def budget_steps(self, requests: Sequence[RunRequest]) -> list[Step]:
        """The work that each request starts together, for stating the possible overrun. Empty without a budget."""
        if self._budget.limit is None:
            return []
        return [self._work(self._specs(request)) for request in requests if request.arms]

    @contextmanager
    def expecting(self, requests: Sequence[RunRequest]) -> Iterator[None]:
        """Hold back all work until these have been asked for, so that rank alone decides what goes first."""
        names: list[Hashable] = []
        for request in requests:
            if request.arms:
                names += [self._step_name(request, number) for number in request.numbers]
        self._scheduler.expect(names)
        try:
            yield
        finally:
            self._scheduler.forget(names)

    @contextmanager
    def setting_aside(self, requests: Sequence[RunRequest]) -> Iterator[None]:
        """Keep other work from spending the part of the budget that these requests will need."""
        self._budget.set_aside = [
            (self._work(self._specs(each)), len(each.arms) * len(each.numbers)) for each in requests
        ]
        try:
            yield
        finally:
            self._budget.set_aside = ()

    def _step_name(self, request: RunRequest, number: int) -> Hashable:
        item = request.item
        key = item.key if isinstance(item, Case) else item.number
        return self, key, number

    def _rank(self, number: int, item: Case | Query) -> Rank:
        """The run's place in the queue, where the longest go first.

        Under a budget each run number is a round, as money is better spent on everything once than on one case thrice.
        """
        round_number = 1 if self._budget.limit is None else number
        return Rank(round_number, -self._estimator.expected(item).seconds)

    def _specs(self, request: RunRequest) -> list[RunSpec]:
        return [RunSpec(self._plan, self.agent, request, arm) for arm in request.arms]

    def _work(self, specs: Sequence[RunSpec]) -> Work:
        """The runs that start together, as the budget knows them."""
        item = specs[0].request.item
        arms = [ArmInputs(spec.arm.hash, spec.input_hash) for spec in specs]
        grading = self.model.work("judge") if self.model and self._estimator.questions(item) else None
        return self._estimator.work(item, arms, grading, capped=self._token_prices is not None)

    @cached_property
    def _token_prices(self) -> dict[str, float] | None:
        """What the agent needs in order to keep to a ceiling; None if it cannot."""
        agent = self.agent
        if self._budget.limit is None or not load_agent(agent.spec.name).takes_ceiling:
            return None
        if agent.info.reports_cost is None:  # For a model that it does not know, Claude Code makes up a cost.
            return None
        if agent.info.reports_cost:
            return {}
        return token_prices(self._settings.prices, agent.provenance.model, agent.config.name)

    async def _run_arms(self, specs: Sequence[RunSpec], number: int) -> list[StoredRun]:
        """The run with this number in each arm. Those that are not stored yet start together."""
        stored = []
        missing = []
        for spec in specs:
            if run := self._stored(spec, number):
                stored.append((spec, run))
            else:
                missing.append(spec)
        runs = []
        if missing:
            runs += await self._launch(missing, number)
        else:
            self._scheduler.forget([self._step_name(specs[0].request, number)])
        for spec, run in stored:
            runs.append(await self._conclude(spec, run, None))
        return runs

    def _stored(self, spec: RunSpec, number: int) -> StoredRun | None:
        """The run, if it need not be made again. One from another iteration is copied into this one."""
        stored = self._cache.find(spec, number)
        if not stored:
            return None
        folder = self._folder(spec, number)
        record = stored.record
        if stored.origin:
            record = record.model_copy(update={**spec.identity(), "purpose": "reused", "reused_from": stored.origin})
            folder.save_copy(stored.folder, record)
        grading = folder.grading() if self._keeps_grades else None
        return StoredRun(self.iteration.id_of(folder), record, grading)

    async def _launch(self, specs: Sequence[RunSpec], number: int) -> list[StoredRun]:
        """Wait for room, then make and grade the run with this number in each arm."""
        scheduler = self._scheduler
        request = specs[0].request

        async def run_and_grade(spec: RunSpec, ticket: Ticket) -> StoredRun:
            try:
                run = await self._execute(spec, number, ticket)
                scheduler.agent_ended(ticket)
                return await self._conclude(spec, run, ticket.reservation)
            finally:
                scheduler.release(ticket)

        work = self._work(specs)
        rank = self._rank(number, request.item)
        async with scheduler.admitted(work, rank, self._step_name(request, number)) as tickets:
            self._breaker.require_usable(self._judge_name)  # No more runs are bought once they cannot be graded.
            return await gather(partial(run_and_grade, *pair) for pair in zip(specs, tickets, strict=True))

    async def _execute(self, spec: RunSpec, number: int, ticket: Ticket) -> StoredRun:
        """Make one run, with its retries, and store its last attempt. That is stored even if the command stops."""
        folder = self._folder(spec, number)
        run_id = self.iteration.id_of(folder)
        config = self.agent.config
        last: _Attempt | None = None

        async def attempt() -> Outcome:
            nonlocal last
            self._breaker.require_usable(config)
            if last is None:
                self.progress.started(self._label(run_id))
            count = last.count + 1 if last else 1
            last = await self._attempt(spec.job, run_id, ticket.reservation, count)
            failure = last.outcome.failure
            if failure and failure.kind in FATAL:
                with self._breaker.guard(config):
                    raise CommandStopped(failure.message)
            return last.outcome

        stop = None
        try:
            await self._scheduler.run_with_retries(ticket, config.label, attempt, self._settings.retries)
        except CommandStopped as error:
            if last is None:
                raise
            stop = error
        assert last
        outcome = fail_if_leaked(spec, last.outcome)
        record = record_of(
            spec, outcome, number=number, attempts=last.count, started_at=last.started_at, cost_usd=last.cost
        )
        with anyio.CancelScope(shield=True):  # It is paid for.
            await anyio.to_thread.run_sync(folder.save, record, spec.prompt, outcome)
        run = StoredRun(run_id, record)
        if stop:
            self.progress.finished(self._label(run_id), run, fresh=True)
            raise stop
        if self._settings.sandbox == "auto" and not outcome.failure:
            warn_if_unconfined(outcome.sandbox, self._plan, self.progress)
        return run

    async def _attempt(self, job: Job, run_id: str, reservation: Reservation, count: int) -> _Attempt:
        """Run the job once, and charge for it."""
        started_at = now()
        user_model = None
        if self.model and job.needs.has_model_user:
            user_model = partial(play_user, self.model, run_id, reservation)
        flat = flat_cost(self.agent.config, self._settings.prices)
        with self._costs.under_way("agent", run_id, self.agent.provenance.model, flat):
            outcome = await self._executor.run(self._with_ceiling(job, reservation), user_model)
            cost = self._costs.charge_run(reservation, outcome, self.agent, run_id)
        return _Attempt(count, started_at, outcome, cost)

    def _with_ceiling(self, job: Job, reservation: Reservation) -> Job:
        """A copy of the job with this attempt's ceiling, which varies and so must not enter the run's hash."""
        if reservation.ceiling is None:
            return job
        return job.model_copy(update={"ceiling": Ceiling(usd=reservation.ceiling, prices=self._token_prices or {})})

    async def _conclude(self, spec: RunSpec, run: StoredRun, reservation: Reservation | None) -> StoredRun:
        """Grade the run unless that is done, and report it as finished. Only a fresh run has a reservation."""
        item = spec.request.item
        if isinstance(item, Case) and not (run.grading and run.grading.complete):
            run = await self.grader.grade(item, run, reservation)
        self.progress.finished(self._label(run.id), run, fresh=reservation is not None)
        return run

    def _folder(self, spec: RunSpec, number: int) -> RunFolder:
        return run_folder(self.iteration, spec.request.item, spec.arm.name, number)

    def _label(self, run_id: str) -> str:
        return f"{self.iteration.path.parent.name}/{self.iteration.name}/{run_id}"
