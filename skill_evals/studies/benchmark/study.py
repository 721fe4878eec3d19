"""The requested runs, then the extra ones that their results call for."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar

from skill_evals.analysis import Benchmark
from skill_evals.analysis.gate.policy import Critical
from skill_evals.analysis.sampling.schedule import schedule
from skill_evals.analysis.sampling.wants import Want
from skill_evals.command_result import CommandResult
from skill_evals.execution.adaptive_estimate import estimate_benchmark
from skill_evals.execution.edit_coverage import EditQuestion
from skill_evals.execution.run_spec import Arm, RunRequest
from skill_evals.execution.runner import IterationRunner
from skill_evals.execution.tasks import gather
from skill_evals.llm.backends import prepare_backend
from skill_evals.planning.agents import PreparedAgent
from skill_evals.planning.invocation import invocation_of
from skill_evals.planning.plan import Plan
from skill_evals.progress import Progress
from skill_evals.records import OLD_SKILL, WITH_SKILL, WITHOUT_SKILL, Calibration, Estimate, Results, StoredRun
from skill_evals.report.html import charts
from skill_evals.settings import Settings
from skill_evals.store.invocation import save_invocation
from skill_evals.store.iteration import Iteration
from skill_evals.studies.base import Study
from skill_evals.studies.benchmark.report import BenchmarkReports
from skill_evals.studies.benchmark.traces import export, open_collector
from skill_evals.studies.buying import Orders, buy
from skill_evals.suites.model import Case
from skill_evals_runner.data import Data


class BenchmarkStudy(Study):
    """The cases in both arms, and the trigger queries."""

    kinds = ("run", "triggers", "trial")
    stored_types: ClassVar[dict[str, type[Data]]] = {"benchmark": Benchmark}
    states_cost = False
    states_set_up = True
    always_resumes = True  # There may be errors to retry, or confirmation runs that were declined.
    asks_at_once = True

    def __init__(self, command: str, plan: Plan) -> None:
        super().__init__(command, plan)
        self.together: Sequence[BenchmarkStudy] = ()
        """The other skills' studies, under `--together`."""
        self._arms = [Arm(WITH_SKILL, plan.skill.bundle), Arm(WITHOUT_SKILL, None)]
        if plan.old:
            self._arms.append(Arm(OLD_SKILL, plan.old.skill))

    def requests(self) -> list[RunRequest]:
        return self._orders().new(schedule(Results("", self.plan.manifest, [])).wants)

    def estimate(self, agent: PreparedAgent, resumed: Iteration | None, jobs: int) -> Estimate:
        return estimate_benchmark(self.plan, agent, resumed, self._arms, jobs)

    async def run(self, runner: IterationRunner) -> None:
        iteration = runner.iteration
        save_invocation(iteration, invocation_of(self.plan.skill.suite.skill, self.plan.settings))
        peers = (study.iteration.path for study in self.together if study.iteration)
        iteration.amend(together=tuple(Path(os.path.relpath(peer, iteration.path)).as_posix() for peer in peers))
        prepare_backend(self.plan.manifest.judge)
        if self.plan.cases:
            charts.prepare()
        runs = await self._buy_and_ask(runner)
        baseline = self.plan.manifest.baseline_arm
        if self.plan.settings.pairwise and baseline:
            await runner.grader.compare(self.plan.cases, runs, baseline)
        provenance = iteration.manifest().provenance
        models = (run.record.provenance.model for run in runs if not run.record.failure)
        iteration.amend(provenance=provenance.model_copy(update={"model": provenance.model or next(models, None)}))

    @classmethod
    def report(
        cls,
        iteration: Iteration,
        settings: Settings,
        progress: Progress,
        calibration: Calibration | None = None,
        critical: Critical | None = None,
    ) -> CommandResult:
        reports = BenchmarkReports()
        benchmark = reports.add(iteration, settings.strict, settings.gate, calibration, critical)
        if not iteration.ours and settings.otel != "off":
            progress.note("warning: another tool wrote this iteration, so it has no traces to send.")
        elif collector := open_collector([settings]):
            export(collector, [(benchmark, settings)], progress)
        return reports.publish(settings, progress)

    def _orders(self) -> Orders:
        return Orders(self.plan.cases, self.plan.manifest.queries, self._arms)

    async def _buy_and_ask(self, runner: IterationRunner) -> list[StoredRun]:
        """Make the runs, and ask whether the cases test the edit. Under a budget, the runs have the first claim."""
        runs: list[StoredRun] = []
        question = EditQuestion(self.plan)

        async def make_runs() -> None:
            runs.extend(await self._buy(runner))

        async def ask() -> None:
            is_answered = any(rule.is_tested is not None for rule in runner.iteration.manifest().edited_rules)
            if runner.model and question.requests and not is_answered:
                runner.iteration.amend(edited_rules=await question.ask(runner.model, runner.grader.cache))

        if self.plan.settings.budget is None:
            await gather([make_runs, ask])
        else:
            await make_runs()
            await ask()
        return runs

    async def _buy(self, runner: IterationRunner) -> list[StoredRun]:
        """Make every run that the iteration comes to want.

        Those that it has stored are asked for too, so that `--resume` makes again any that errored.
        """
        iteration = runner.iteration
        manifest = iteration.manifest()
        stored = [Want.again(run.record) for run in iteration.runs()]
        made: dict[str, StoredRun] = {}

        def wanted() -> list[Want]:
            return [*schedule(Results(iteration.name, manifest, list(made.values()))).wants, *stored]

        async def run(requests: Sequence[RunRequest]) -> None:
            for note in _reasons(requests):
                runner.progress.note_once(f"{manifest.skill}: {note}")
            runs = await runner.run(requests)
            made.update({run.id: run for run in runs})
            settled = await runner.grader.settled(list(made.values()))
            made.update({run.id: run for run in settled})

        await buy(wanted, self._orders(), run)
        return sorted(made.values(), key=lambda run: run.id)


def _reasons(requests: Sequence[RunRequest]) -> Iterator[str]:
    """Why runs are bought that the user did not expect. A case looks broken only once both versions are to run."""
    for request in requests:
        if request.purpose != "confirmation":
            continue
        item = request.item
        if not isinstance(item, Case):
            yield "Some queries went wrong: running them on the old version, to see whether that is new."
        elif any(arm.name == OLD_SKILL for arm in request.arms):
            yield f"{item.name} looks broken: running it again to confirm."
        else:
            yield f"{item.name} failed a run: running it again."
