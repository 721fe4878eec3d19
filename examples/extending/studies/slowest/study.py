"""Runs the cases, and reports the time of the slowest run."""

from typing import ClassVar

from skill_evals.command_result import CommandResult
from skill_evals.execution.run_spec import Arm, RunRequest
from skill_evals.execution.runner import IterationRunner
from skill_evals.planning.agents import only_agent
from skill_evals.planning.plan import new_plan
from skill_evals.planning.skill import SkillReader
from skill_evals.progress import Progress
from skill_evals.records import WITH_SKILL
from skill_evals.settings import Settings
from skill_evals.store import files
from skill_evals.store.iteration import Iteration
from skill_evals.studies.base import Study
from skill_evals.suites.model import Suite
from skill_evals_runner.data import Data


class SlowestRun(Data):
    """slowest.json"""

    seconds: float | None
    stopped: str | None


class SlowestStudy(Study):
    """How long the slowest run of the cases takes."""

    kinds = ("slowest",)
    stored_types: ClassVar[dict[str, type[Data]]] = {"slowest": SlowestRun}

    def __init__(self, suite: Suite, settings: Settings) -> None:
        skill = SkillReader().read(suite, settings.with_, settings.context)
        super().__init__("slowest", new_plan("slowest", skill, only_agent(settings), settings, suite.cases))

    def requests(self) -> list[RunRequest]:
        arms, numbers = [Arm(WITH_SKILL, self.plan.skill.bundle)], range(1, self.plan.settings.repeats + 1)
        return [RunRequest(case, arms, numbers) for case in self.plan.cases]

    async def run(self, runner: IterationRunner) -> None:
        await runner.run(self.requests())

    @classmethod
    def report(cls, iteration: Iteration, settings: Settings, progress: Progress) -> CommandResult:
        seconds = max((run.record.seconds for run in iteration.runs()), default=None)
        result = SlowestRun(seconds=seconds, stopped=iteration.manifest().stopped)
        files.write(cls.result_path(iteration), result)
        return CommandResult([result], f"The slowest run took {seconds} s.")
