"""What all of a command's work shares, and the one way that it stops."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TypeVar

from skill_evals.errors import CommandStopped, InputError, Interrupted
from skill_evals.execution.circuit_breaker import CircuitBreaker
from skill_evals.execution.executor import Executor, LocalExecutor
from skill_evals.execution.metered_model import MeteredModel, WatchedModel
from skill_evals.execution.scheduler import Scheduler, default_jobs
from skill_evals.execution.tasks import drive
from skill_evals.execution.usage_limit import UsageLimit
from skill_evals.llm import Model, open_model
from skill_evals.planning.agents import AgentConfig, PreparedAgent
from skill_evals.progress import Progress
from skill_evals.rendering.renderer import Renderer
from skill_evals.settings import Settings
from skill_evals.spending.budget import Budget
from skill_evals.spending.costs import CostTracker
from skill_evals.spending.overrun import Overrun, Step, overrun_of_questions
from skill_evals.spending.prices import ask_for_price, is_priced
from skill_evals.store.cache import ReplyCache
from skill_evals.store.workspace import SkillFolder
from skill_evals.wording import count, dollars
from skill_evals_runner.job import AgentError

T = TypeVar("T")


class Session:
    """One command's scheduler, budget, agents and models. Open those from its main task, as they close with it."""

    def __init__(self, command: str, settings: Settings, progress: Progress, resumable: bool = False) -> None:
        self.command = command
        self.progress = progress
        self.resources = AsyncExitStack()
        self._advice = "Go on with --resume." if resumable else "Run the command again."
        self.budget = Budget(settings.budget, self._advice)
        self.limit = UsageLimit(settings.wait, resumable, progress)
        self.scheduler = Scheduler(settings.jobs or default_jobs(), self.budget, self.limit)
        self.renderer = Renderer()
        self.resources.push_async_callback(self.renderer.aclose)
        self.breaker = CircuitBreaker()
        self._overrun = Overrun(self.budget)
        self._makes_runs = resumable
        self.executor: Executor = LocalExecutor()
        self._agents: dict[AgentConfig, PreparedAgent] = {}
        self._models: dict[object, Model] = {}
        self._settings = settings
        self._caches: dict[Path, ReplyCache] = {}

    def run(self, work: Callable[[], Awaitable[T]], *, state_cost: bool = False) -> T:
        """Do the command's work. Whatever stops it is raised as `CommandStopped`, once every child process has ended.

        `state_cost` is for work whose own report does not give its cost.
        """

        async def main() -> T:
            async with self.resources:
                return await work()

        kept = " Finished runs are kept." if self._makes_runs else ""
        is_finished = False
        try:
            result = drive(main)
            is_finished = True
            return result
        except KeyboardInterrupt:
            raise Interrupted(f"Interrupted.{kept}", cause="Interrupted", how_to_go_on=self._advice) from None
        except CommandStopped as stop:  # Of several reasons, this is the one that says when to come back.
            raise (self.limit.stop or stop) from None
        except OSError as error:
            advice = f"Once that is fixed, {self._advice.lower()}"
            raise CommandStopped(f"{error}.{kept}", cause=str(error), how_to_go_on=advice) from error
        finally:
            self._state_cached_verdicts()
            if not is_finished:
                self._state_unfinished_rejudging()
            if state_cost:
                self._state_cost()
            self._state_budget()

    def _state_cached_verdicts(self) -> None:
        """Say how many verdicts earlier commands had cached, since the judge may have been repaired in between."""
        taken = sum(len(cache.taken) for cache in self._caches.values())
        if not taken:
            return
        if self.command == "run":  # Running it again would pay for the agent too.
            remedy = "use `skill-lift grade` with --rejudge"
        elif self._settings.resume:
            remedy = "use --rejudge in place of --resume"
        else:
            remedy = "add --rejudge"
        self.progress.note(f"Took {count(taken, 'verdict')} from the cache. To ask the judge again, {remedy}.")

    def _state_unfinished_rejudging(self) -> None:
        """Say how to finish a `--rejudge` that stopped. The same command would pay for the new verdicts twice."""
        settings = self._settings
        if not (settings.rejudge and self._caches):
            return
        if settings.pairwise and "pairwise" not in settings.flags:
            self.progress.note("The old verdicts are deleted, so go on with --pairwise in place of --rejudge.")
        else:
            self.progress.note("The old verdicts are deleted, so go on without --rejudge.")

    def _state_cost(self) -> None:
        total = self.budget.total
        if total == 0:
            return
        at_least = "at least " if self.budget.unreported and total else ""
        self.progress.note(f"Cost: {at_least}{dollars(total)}.")

    def _state_budget(self) -> None:
        """Say what the budget had to assume, and by how much it was overrun."""
        budget = self.budget
        if budget.limit is None:
            return
        if budget.unreported:
            attempts = count(budget.unreported.total(), "attempt")
            assumed = dollars(budget.spent - budget.reported)
            self.progress.note(f"The budget counted {assumed} for {attempts} that reported no cost.")
        overrun = budget.spent - budget.limit
        if overrun > 0.005:
            self.progress.note(f"Work that was already under way went {dollars(overrun)} over the budget.")

    def run_until_stopped(
        self, work: Callable[[], Awaitable[object]], *, state_cost: bool = False
    ) -> CommandStopped | None:
        """As `run`, for work that has something to report however it ends. Returns what stopped it."""
        try:
            self.run(work, state_cost=state_cost)
        except CommandStopped as stop:
            return stop
        return None

    async def agent(self, config: AgentConfig, settings: Settings) -> PreparedAgent:
        """The agent, prepared once for the whole command. Raises `InputError` if it cannot run or lacks a price."""
        if config not in self._agents:
            try:
                if settings.cluster and not self._agents:
                    await self._join_cluster(settings.cluster, settings.jobs)
                spec, info = await self.resources.enter_async_context(self.executor.prepare(config.spec))
            except AgentError as error:
                raise InputError(str(error)) from error
            self._agents[config] = PreparedAgent(config, spec, info)
        agent = self._agents[config]
        if agent.info.reports_cost is False and agent.provenance.model:
            _require_price(settings, agent.provenance.model, config.name)
        return agent

    async def model(self, settings: Settings) -> Model:
        """The judge, which also proposes descriptions and edits."""
        key = (settings.judge, settings.judge_model, settings.judge_url, settings.agent)
        if key not in self._models:
            opened = await self.resources.enter_async_context(open_model(settings))
            self._models[key] = WatchedModel(opened, self.limit)
        model = self._models[key]
        if not model.reports_cost:
            _require_price(settings, model.name)
        return model

    def cache(self, folder: SkillFolder) -> ReplyCache:
        """The skill's cache of verdicts. Under `--rejudge`, the first call empties it.

        Replacing only what this command asks about would leave old verdicts for later commands: those of other cases,
        votes and iterations, and those that it did not reach before it stopped. A key does not show which judge gave
        its verdict, so those of every judge go.
        """
        place = folder.path.resolve()
        if place not in self._caches:
            cache = folder.cache
            if self._settings.rejudge:
                cache.clear()
            self._caches[place] = cache
        return self._caches[place]

    def costs(self, settings: Settings, skill: str, folder: SkillFolder, iteration: str | None = None) -> CostTracker:
        def on_spend() -> None:
            self.progress.spent(self.budget.total)

        return CostTracker(folder.costs, settings.prices, self.command, skill, iteration, on_spend)

    def metered(self, model: Model, costs: CostTracker) -> MeteredModel:
        """The model, with its requests charged to this command's budget."""
        if self.budget.limit is not None and not self._makes_runs:
            self.progress.note_once(overrun_of_questions(self.budget, self.scheduler.jobs))
        return MeteredModel(model, costs, self.scheduler, self.breaker)

    def state_overrun(self, steps: Sequence[Step]) -> None:
        """Say how far these steps may overrun the budget, unless what was said before covers them."""
        if self._overrun.cover(steps, self.scheduler.jobs):
            self.progress.note_once(self._overrun.warning(self.scheduler.jobs, asks_model=bool(self._models)))

    async def _join_cluster(self, address: str, jobs: int | None) -> None:
        from skill_evals_runner.cluster import connect

        self.executor = cluster = await self.resources.enter_async_context(connect(address, self.scheduler.jobs))
        if address != "local" and not jobs:
            self.scheduler = Scheduler(cluster.threads, self.budget, self.limit)


def _require_price(settings: Settings, model: str, *others: str) -> None:
    if settings.budget is not None and not is_priced(settings.prices, model, *others):
        raise InputError(ask_for_price(model))
