"""The one lifecycle of any number of studies: estimate, ask, resume, run, stop and report."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from skill_evals.analysis.findings import about_set_up
from skill_evals.command_result import CommandResult
from skill_evals.errors import CommandStopped, Interrupted, InterruptedBeforeStart
from skill_evals.execution.opening import open_runner, prepare
from skill_evals.execution.runner import IterationRunner
from skill_evals.execution.session import Session
from skill_evals.execution.tasks import gather
from skill_evals.planning.resume import iteration_to_resume
from skill_evals.progress import Progress
from skill_evals.records import Stop
from skill_evals.report.dry_run import describe
from skill_evals.report.outline import caveats
from skill_evals.report.terminal import render_blocks
from skill_evals.settings import Settings
from skill_evals.spending.overrun import Step
from skill_evals.store.iteration import Iteration
from skill_evals.studies.base import Study
from skill_evals.studies.estimating import dry_run, estimate_all


class StudyBatch(ABC):
    """The studies of one command. They share its budget, and end in one result."""

    def __init__(self, studies: Sequence[Study], settings: Settings) -> None:
        self.studies = studies
        self.settings = settings

    def estimate(self, progress: Progress) -> CommandResult:
        """Return the result of `--dry-run`."""
        return dry_run(self.studies, progress)

    def check(self) -> None:  # noqa: B027  (Most results go to the workspace alone.)
        """Raise `InputError` if the result could not be delivered. It is called before anything is spent."""

    @abstractmethod
    def report(self, stop: CommandStopped | None, progress: Progress) -> CommandResult:
        """Write the reports of the studies that started. `stop` is what ended them early, if anything did."""


class _OneStudy(StudyBatch):
    """The batch of a command that is one study, whose report is the command's result."""

    def report(self, stop: CommandStopped | None, progress: Progress) -> CommandResult:
        [study] = self.studies
        if not study.iteration:
            return CommandResult(stop=stop)
        result = report_on(type(study), study.iteration, self.settings, progress)
        if stop is None:
            return result
        # The report gives the stop that was stored. Of several at once, the session may have chosen another.
        is_stored_stop = str(stop) == str(result.stop)
        return replace(result, stop=stop, states_stop=result.states_stop and is_stored_stop)


def run_study(study: Study, progress: Progress) -> CommandResult:
    """Take a command that is one study through the lifecycle."""
    return run_batch(_OneStudy([study], study.plan.settings), progress)


def run_batch(batch: StudyBatch, progress: Progress) -> CommandResult:
    """Take a command's studies through the lifecycle, and return the command's result."""
    if batch.settings.dry_run:
        return batch.estimate(progress)
    batch.check()
    if any(study.asks_first() for study in batch.studies):
        _ask_to_start(batch, progress)
    unfinished = []
    for study in batch.studies:
        if finished := _finished_iteration(study):
            progress.note(f"{finished.name} is finished, so nothing was run.")
            study.iteration = finished
        else:
            unfinished.append(study)
    return batch.report(execute(unfinished, progress), progress)


def report_on(study: type[Study], iteration: Iteration, settings: Settings, progress: Progress) -> CommandResult:
    """Write a study's report, and lead its summary with whatever in the set-up got in the way of its runs."""
    result = study.report(iteration, settings, progress)
    if study.states_set_up or not iteration.ours:
        return result
    set_up = render_blocks(caveats(about_set_up(iteration.results())))
    if not set_up:
        return result
    return replace(result, summary=f"{set_up}\n\n{result.summary}")


def execute(studies: Sequence[Study], progress: Progress) -> CommandStopped | None:
    """Run the studies side by side, on one budget. Returns what stopped them, which unfinished manifests record."""
    if not studies:
        return None
    first = studies[0]
    session = Session(first.command, first.plan.settings, progress, resumable=True)
    stop = session.run_until_stopped(partial(_run_side_by_side, studies, session), state_cost=first.states_cost)
    if stop is None:
        return None
    if isinstance(stop, Interrupted):
        if not any(study.iteration for study in studies):
            return InterruptedBeforeStart()
        progress.note("The runs have been stopped. Writing the report of those that finished.")
    for study in studies:
        recorded = study.iteration.manifest().stop if study.iteration else None
        if study.iteration and recorded and recorded.kind == "unfinished":
            study.iteration.amend(stop=Stop.of(stop))
    return stop


def _ask_to_start(batch: StudyBatch, progress: Progress) -> None:
    progress.note(describe(estimate_all(batch.studies, progress), batch.settings.budget))
    if not (batch.settings.yes or progress.confirm("Start?")):
        raise Interrupted("Nothing was run.")


def _finished_iteration(study: Study) -> Iteration | None:
    """Return the iteration that `--resume` would go on with, if there is nothing to add to it."""
    if study.always_resumes:
        return None
    resumed = iteration_to_resume(study.plan)
    return resumed if study.is_finished(resumed) else None


async def _run_side_by_side(studies: Sequence[Study], session: Session) -> None:
    runners = await _open_runners(studies, session)
    steps: list[Step] = []
    for study, runner in runners.items():
        steps += runner.budget_steps(study.requests())
    session.state_overrun(steps)
    tasks = []
    for study, runner in runners.items():
        expectation = ExitStack()
        expectation.enter_context(runner.expecting(study.requests() if study.asks_at_once else ()))
        tasks.append(partial(_run_to_its_end, study, runner, expectation))
    await gather(tasks)


async def _open_runners(studies: Sequence[Study], session: Session) -> dict[Study, IterationRunner]:
    """Open each study's iteration. Every agent is checked first, so that one that is refused leaves no folder."""
    agents = {study: await prepare(session, study.plan) for study in studies}
    for study, agent in agents.items():
        study.check(agent)
    runners = {}
    for study, agent in agents.items():
        runners[study] = await open_runner(session, study.plan, agent)
        study.iteration = runners[study].iteration
    return runners


async def _run_to_its_end(study: Study, runner: IterationRunner, expectation: ExitStack) -> None:
    try:
        with expectation:
            await study.run(runner)
    except CommandStopped as stop:  # Each study of a matrix may stop for a reason of its own.
        runner.iteration.amend(stop=Stop.of(stop))
        raise
    runner.iteration.amend(stop=None)
