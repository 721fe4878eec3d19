"""The one lifecycle of a study: plan, estimate, run, stop, report and resume."""

import importlib
import inspect
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar, TypeVar

from skill_evals.analysis.findings import about_set_up
from skill_evals.command_result import CommandResult
from skill_evals.context.lacks import lacks_of
from skill_evals.context.layout import LayoutReader
from skill_evals.errors import CommandStopped, InputError, Interrupted
from skill_evals.execution.dry_run import FurtherWork, estimate
from skill_evals.execution.opening import UNFINISHED, open_runner, prepare
from skill_evals.execution.run_spec import RunRequest, run_folder
from skill_evals.execution.runner import IterationRunner
from skill_evals.execution.session import Session
from skill_evals.execution.tasks import drive, gather
from skill_evals.planning.agents import PreparedAgent
from skill_evals.planning.plan import Plan
from skill_evals.planning.resume import iteration_to_resume
from skill_evals.progress import Progress
from skill_evals.records import Estimate, StoredRun
from skill_evals.rendering.programs import missing_for
from skill_evals.report.dry_run import describe
from skill_evals.report.outline import caveats
from skill_evals.report.sentences import HINDERED
from skill_evals.report.terminal import render_blocks
from skill_evals.settings import Settings
from skill_evals.store import files
from skill_evals.store.iteration import Iteration
from skill_evals_runner.data import Data
from skill_evals_runner.job import AgentInfo

R = TypeVar("R", bound=Data)
RunSource = Callable[[Sequence[RunRequest]], Awaitable[list[StoredRun]]]
"""Where a search gets its runs: from the run loop or, to rebuild its result, from the stored ones."""


class _Ending(Data):
    stopped: str | None = None


class Study(ABC):
    """One question about one skill. Making one plans it, which spends nothing and writes nothing."""

    kinds: ClassVar[tuple[str, ...]]
    """The kinds of manifest that it can report on."""
    stored_types: ClassVar[dict[str, type[Data]]]
    """By the name of their schema. The first is its result, which it stores as NAME.json."""
    states_cost: ClassVar[bool] = True
    """False if its own report gives the cost."""
    asks_at_once: ClassVar[bool] = False
    """It asks for all of `requests` before it waits for any. Nothing starts until every such study has."""
    arm_titles: list[str] | None = None
    """What an estimate calls its arms, if not by their names."""

    def __init__(self, command: str, plan: Plan) -> None:
        self.command, self.plan = command, plan
        self.iteration: Iteration | None = None
        """Its folder, once it has started."""

    @abstractmethod
    def requests(self) -> list[RunRequest]:
        """The runs that it asks for whatever the results are."""

    def further_work(self, resumed: Iteration | None) -> FurtherWork:
        return FurtherWork()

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
        """For a folder whose manifest has no `design`, and so cannot be replayed."""
        if not cls.result_path(iteration).is_file():
            raise InputError(f"{iteration.path}: its result is missing, and it is too old to be rebuilt.")
        return files.read(cls.result_path(iteration), shape).model_copy(update={"path": str(iteration.path)})

    @classmethod
    def is_finished(cls, iteration: Iteration | None) -> bool:
        """Whether `--resume` has nothing to add."""
        return bool(iteration and not cls.stored_stop(iteration))

    @classmethod
    def stored_stop(cls, iteration: Iteration) -> str | None:
        """Why its stored result is unfinished, if it is. So is one that is missing or damaged."""
        try:
            return files.read(cls.result_path(iteration), _Ending).stopped
        except InputError:
            return UNFINISHED


def all_studies() -> list[type[Study]]:
    for package in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if package.ispkg:
            importlib.import_module(f"{__package__}.{package.name}.study")
    found = Study.__subclasses__()
    found += [kind for study in found for kind in study.__subclasses__()]
    return [study for study in found if not inspect.isabstract(study)]


def study_of(iteration: Iteration) -> type[Study]:
    kind = iteration.manifest().kind
    for study in all_studies():
        if kind in study.kinds:
            return study
    raise InputError(f"{iteration.path}: written by a newer skill-lift, for `{kind}`; upgrade to read it")


def run_study(study: Study, progress: Progress) -> CommandResult:
    """The whole of a command that is one study."""
    settings = study.plan.settings
    if settings.dry_run:
        return dry_run([study], progress)
    if study.asks_first():
        progress.note(describe(estimate_all([study], progress), settings.budget))
        if not (settings.yes or progress.confirm("Start?")):
            raise Interrupted("Nothing was run.")
    resumed = iteration_to_resume(study.plan)
    if resumed and study.is_finished(resumed):
        progress.note(f"{resumed.name} is finished, so nothing was run.")
        study.iteration, stop = resumed, None
    else:
        stop = execute([study], progress)
    result = report_on(type(study), study.iteration, settings, progress) if study.iteration else CommandResult()
    return replace(result, stop=stop or result.stop)


def report_on(study: type[Study], iteration: Iteration, settings: Settings, progress: Progress) -> CommandResult:
    """A study's report, led by whatever in the set-up got in the way of its runs, unless it says that itself."""
    result = study.report(iteration, settings, progress)
    if HINDERED in result.summary or not iteration.ours:
        return result
    first = render_blocks(caveats(about_set_up(iteration.results())))
    return replace(result, summary=f"{first}\n\n{result.summary}") if first else result


def dry_run(studies: Sequence[Study], progress: Progress) -> CommandResult:
    estimates, reader = estimate_all(studies, progress), LayoutReader()
    for plan in (study.plan for study in studies if study.plan.cases):
        for lack in lacks_of(plan.skill.suite, plan.settings, reader):
            if not any(lack.detail in note for note in plan.manifest.notes):
                progress.note_once(f"warning: {plan.manifest.skill}: {lack.message}")
        for missing in missing_for(plan.skill.suite):
            progress.note_once(f"warning: {missing}")
    return CommandResult(estimates, f"{describe(estimates, studies[0].plan.settings.budget)}\n\nNothing was run.")


def estimate_all(studies: Sequence[Study], progress: Progress) -> list[Estimate]:
    session = Session(studies[0].command, studies[0].plan.settings, progress)

    async def estimate_one(study: Study) -> Estimate:
        plan, resumed = study.plan, iteration_to_resume(study.plan, progress)
        for note in plan.manifest.notes:
            progress.note_once(note)
        # Only --reuse needs the agent's own word on its version, so a plain estimate works without the agent.
        agent = PreparedAgent(plan.agent, plan.agent.spec, AgentInfo())
        agent = await prepare(session, plan) if plan.settings.reuse else agent
        requests, further = (
            ([], FurtherWork()) if study.is_finished(resumed) else (study.requests(), study.further_work(resumed))
        )
        made = estimate(plan, agent, resumed, requests, further, session.scheduler.jobs)
        return made if study.arm_titles is None else made.model_copy(update={"arms": study.arm_titles})

    async def work() -> list[Estimate]:
        return [await estimate_one(study) for study in studies]

    return session.run(work)


def execute(studies: Sequence[Study], progress: Progress) -> CommandStopped | None:
    """Run them side by side, on one budget. Returns what stopped them, which each unfinished manifest records."""
    session = Session(studies[0].command, studies[0].plan.settings, progress, resumable=True)

    async def work() -> None:
        agents = [await prepare(session, study.plan) for study in studies]
        for study, agent in zip(studies, agents, strict=True):
            study.check(agent)
        runners = {}
        for study, agent in zip(studies, agents, strict=True):
            runners[study] = await open_runner(session, study.plan, agent)
            study.iteration = runners[study].iteration
        session.state_overrun([step for study in studies for step in runners[study].budget_steps(study.requests())])
        expectations = {study: ExitStack() for study in studies}
        for study in studies:
            expectations[study].enter_context(runners[study].expecting(study.requests() if study.asks_at_once else ()))
        await gather(partial(_run_to_its_end, study, runners[study], expectations[study]) for study in studies)

    stop = session.run_until_stopped(work, state_cost=studies[0].states_cost)
    if isinstance(stop, Interrupted):
        progress.note("The runs have been stopped. Writing the report of those that finished.")
    for study in studies if stop else ():
        if study.iteration and study.iteration.manifest().stopped == UNFINISHED:
            study.iteration.amend(stopped=str(stop))
    return stop


async def _run_to_its_end(study: Study, runner: IterationRunner, expectation: ExitStack) -> None:
    try:
        with expectation:
            await study.run(runner)
    except CommandStopped as stop:  # Each study of a matrix may stop for a reason of its own.
        runner.iteration.amend(stopped=str(stop))
        raise
    runner.iteration.amend(stopped=None)


def stored_runs(iteration: Iteration) -> RunSource:
    """A source that makes no run, and stops at the first request that it cannot meet."""
    runs = {iteration.folder_of(run): run for run in iteration.runs()}

    async def source(requests: Sequence[RunRequest]) -> list[StoredRun]:
        folders = [
            run_folder(iteration, request.item, arm.name, number)
            for request in requests
            for number in request.numbers
            for arm in request.arms
        ]
        if not all(folder in runs for folder in folders):
            raise CommandStopped(UNFINISHED)
        return [runs[folder] for folder in folders]

    return source


def replay(iteration: Iteration, search: Callable[[RunSource], Awaitable[object]]) -> str | None:
    """Take a search through its stored runs again, as far as they go. Returns why it is unfinished, if it is."""
    try:
        drive(partial(search, stored_runs(iteration)))
    except CommandStopped as stop:
        return iteration.manifest().stopped or str(stop)
    return None
