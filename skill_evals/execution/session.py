"""What all of a command's work shares: the scheduler, the budget, the agents and the judge."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import TypeVar

from skill_evals.analysis.wording import dollars
from skill_evals.errors import CommandStopped, InputError
from skill_evals.execution.agents import Choice, Executor, ThisMachine
from skill_evals.execution.budget import Budget
from skill_evals.execution.prices import ask_for_price, is_priced
from skill_evals.execution.scheduler import Scheduler, default_jobs
from skill_evals.execution.tasks import drive
from skill_evals.llm import open_model
from skill_evals.llm.base import Model
from skill_evals.progress import Progress
from skill_evals.settings import Settings
from skill_evals_runner.job import AgentError, AgentInfo, AgentSpec

T = TypeVar("T")
_RESUMABLE = ("run", "triggers", "optimize", "suggest", "ablate", "bisect")


class Session:
    """Open agents and models from the command's main task, before any work: they close with it."""

    def __init__(self, command: str, settings: Settings, progress: Progress, resources: AsyncExitStack) -> None:
        self.command = command
        self.settings = settings
        self.progress = progress
        self.resources = resources
        self.scheduler = Scheduler(settings.jobs or default_jobs())
        self.budget = Budget(settings.budget, "Go on with --resume." if command in _RESUMABLE else "Run it again.")
        self.executor: Executor = ThisMachine()
        self._agents: dict[Choice, tuple[AgentSpec, AgentInfo]] = {}
        self._models: dict[object, Model] = {}
        self._said: set[str] = set()
        self._unusable: dict[Choice | str, str] = {}
        self._overrun_stated = False

    async def agent(self, choice: Choice, settings: Settings) -> tuple[AgentSpec, AgentInfo]:
        if choice not in self._agents:
            try:
                if self.settings.cluster and not self._agents:
                    await self._join_cluster(self.settings.cluster)
                self._agents[choice] = await self.resources.enter_async_context(self.executor.prepare(choice.spec))
            except AgentError as error:
                raise InputError(str(error)) from error
        info = self._agents[choice][1]
        if info.reports_cost is False and (model := info.model or choice.model):
            self._require_price(settings, model, choice.name)
        return self._agents[choice]

    async def model(self, settings: Settings) -> Model:
        """The judge, which also proposes descriptions and edits."""
        key = (settings.judge, settings.judge_model, settings.judge_url, settings.agent)
        if key not in self._models:
            self._models[key] = await self.resources.enter_async_context(open_model(settings))
        model = self._models[key]
        if not model.reports_cost:
            self._require_price(settings, model.name)
        return model

    def reports_cost(self, choice: Choice) -> bool:
        return bool(self._agents[choice][1].reports_cost)

    def require_usable(self, who: Choice | str) -> None:
        """`who` is an agent, or a model's name."""
        if who in self._unusable:
            raise CommandStopped(self._unusable[who])

    @contextmanager
    def using(self, who: Choice | str) -> Iterator[None]:
        """Once it has halted, as on a bad key, it is not tried again. Work that does not need it goes on."""
        self.require_usable(who)
        try:
            yield
        except CommandStopped as halt:
            self._unusable.setdefault(who, str(halt))
            raise

    def state_overrun(self, step: float) -> None:
        """`step` is the cost of the largest group of runs that start together."""
        if self.budget.limit is not None and not self._overrun_stated:
            self._overrun_stated = True
            self.progress.note(
                f"Budget {dollars(self.budget.limit)}. Runs that have started always finish, so the possible overrun "
                f"is one case's arms (about {dollars(step)}), or more if runs suddenly cost more than earlier ones."
            )

    def note_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.progress.note(text)

    async def _join_cluster(self, address: str) -> None:
        from skill_evals_runner.cluster import connect

        self.executor = cluster = await self.resources.enter_async_context(connect(address, self.scheduler.jobs))
        if address != "local" and not self.settings.jobs:
            self.scheduler = Scheduler(cluster.threads)

    def _require_price(self, settings: Settings, model: str, *others: str) -> None:
        if self.budget.limit is not None and not is_priced(settings.prices, model, *others):
            raise InputError(ask_for_price(model))


def run_session(
    command: str,
    settings: Settings,
    progress: Progress,
    work: Callable[[Session], Awaitable[T]],
    *,
    state_cost: bool = False,
) -> T:
    """Do a command's work. Raises `CommandStopped`, or `KeyboardInterrupt`, only after every child process has ended.

    `state_cost` is for work whose own report does not give its cost.
    """

    async def main() -> T:
        async with AsyncExitStack() as resources:
            lab = Session(command, settings, progress, resources)
            try:
                return await work(lab)
            finally:
                if state_cost and (lab.budget.spent or lab.budget.unpriced):
                    progress.note(f"Cost: {dollars(None if lab.budget.unpriced else lab.budget.spent)}.")
                if lab.budget.limit is not None and (over := lab.budget.spent - lab.budget.limit) > 0.005:
                    progress.note(f"Work that was already under way went {dollars(over)} over the budget.")

    return drive(main)
