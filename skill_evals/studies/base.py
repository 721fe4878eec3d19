"""What a study is: one question about one skill, the runs that answer it, and its report."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, TypeVar

from skill_evals.command_result import CommandResult
from skill_evals.errors import InputError, Unfinished
from skill_evals.execution.dry_run import FurtherWork, estimate
from skill_evals.execution.run_spec import RunRequest
from skill_evals.execution.runner import IterationRunner
from skill_evals.planning.agents import PreparedAgent
from skill_evals.planning.plan import Plan
from skill_evals.progress import Progress
from skill_evals.records import Estimate
from skill_evals.settings import Settings
from skill_evals.store import files
from skill_evals.store.iteration import Iteration
from skill_evals_runner.data import Data

R = TypeVar("R", bound=Data)


class _Ending(Data):
    stopped: str | None = None


class Study(ABC):
    """One question about one skill. Making one plans it, which spends nothing and writes nothing."""

    kinds: ClassVar[tuple[str, ...]]
    """The kinds of manifest that it can report on."""
    stored_types: ClassVar[dict[str, type[Data]]]
    """The types that it stores, by the name of their schema. The first is its result, which it stores as NAME.json."""
    states_cost: ClassVar[bool] = True
    """Whether the lifecycle says what was spent. It is false if the study's own report does."""
    states_set_up: ClassVar[bool] = False
    """Whether its own report says how the set-up got in the way of its runs. If not, the lifecycle adds that."""
    always_resumes: ClassVar[bool] = False
    """Whether `--resume` may have something to add even to an iteration that ran to its end."""
    asks_at_once: ClassVar[bool] = False
    """Whether it asks for all of `requests` before it waits for any. Nothing starts until every such study has."""
    arm_titles: list[str] | None = None
    """What an estimate calls its arms, if not by their names."""

    def __init__(self, command: str, plan: Plan) -> None:
        self.command = command
        self.plan = plan
        self.iteration: Iteration | None = None
        """Its folder, once it has started."""

    @abstractmethod
    def requests(self) -> list[RunRequest]:
        """Return the runs that it asks for whatever the results are."""

    def further_work(self, resumed: Iteration | None) -> FurtherWork:
        """Return the most that it may ask for beyond `requests`, for an estimate."""
        return FurtherWork()

    def estimate(self, agent: PreparedAgent, resumed: Iteration | None, jobs: int) -> Estimate:
        """Count and price what it has still to do."""
        if self.is_finished(resumed):
            made = estimate(self.plan, agent, resumed, [], FurtherWork(), jobs)
        else:
            made = estimate(self.plan, agent, resumed, self.requests(), self.further_work(resumed), jobs)
        if self.arm_titles is None:
            return made
        return made.model_copy(update={"arms": self.arm_titles})

    def check(self, agent: PreparedAgent) -> None:  # noqa: B027  (Most studies work on any agent.)
        """Raise `InputError` if this agent cannot answer the question."""

    def asks_first(self) -> bool:
        """Whether the user sees the estimate, and in a terminal must agree to it, before anything is spent."""
        return False

    @abstractmethod
    async def run(self, runner: IterationRunner) -> None:
        """Ask for the runs. Raise `CommandStopped` to leave the study unfinished."""

    @classmethod
    @abstractmethod
    def report(cls, iteration: Iteration, settings: Settings, progress: Progress) -> CommandResult:
        """Write its result from the stored files alone, however far it got."""

    @classmethod
    def result_path(cls, iteration: Iteration) -> Path:
        return iteration.report_path(f"{next(iter(cls.stored_types))}.json")

    @classmethod
    def stored_result(cls, iteration: Iteration, shape: type[R]) -> R:
        """Read its result as it was last written.

        A folder whose manifest has no `design` cannot be replayed, and has only this.
        """
        if not cls.result_path(iteration).is_file():
            raise InputError(f"{iteration.path}: its result is missing, and it is too old to be rebuilt.")
        return files.read(cls.result_path(iteration), shape).model_copy(update={"path": str(iteration.path)})

    @classmethod
    def is_finished(cls, iteration: Iteration | None) -> bool:
        """Whether `--resume` has nothing to add."""
        if iteration is None or cls.always_resumes:
            return False
        return not cls.stored_stop(iteration)

    @classmethod
    def stored_stop(cls, iteration: Iteration) -> str | None:
        """Return why its stored result is unfinished, if it is. One that is missing or damaged is unfinished."""
        try:
            return files.read(cls.result_path(iteration), _Ending).stopped
        except InputError:
            return str(Unfinished())
