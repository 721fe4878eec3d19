"""The requested runs, then the extra ones that their results call for."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar

from skill_evals.analysis import Benchmark
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.gate.reference import Reference
from skill_evals.analysis.gate.rule import confirmations
from skill_evals.analysis.gate.trigger_change import in_doubt
from skill_evals.analysis.triggers import majority, query_rows
from skill_evals.command_result import CommandResult
from skill_evals.execution.dry_run import FurtherWork
from skill_evals.execution.run_spec import Arm, RunRequest
from skill_evals.execution.runner import IterationRunner
from skill_evals.execution.tasks import gather
from skill_evals.planning.plan import Plan
from skill_evals.progress import Progress
from skill_evals.records import OLD_SKILL, WITH_SKILL, WITHOUT_SKILL, Calibration, StoredRun
from skill_evals.settings import Settings
from skill_evals.store.iteration import Iteration
from skill_evals.studies.base import Study
from skill_evals.studies.benchmark.report import BenchmarkReports
from skill_evals.studies.benchmark.traces import export, open_collector
from skill_evals.studies.confirming import confirm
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
        manifest = plan.manifest
        self.together: Sequence[BenchmarkStudy] = ()
        """The other skills' studies, under `--together`."""
        self._own = Arm(WITH_SKILL, plan.skill.bundle)
        self._old = [Arm(OLD_SKILL, plan.old.skill)] if plan.old else []
        self._baseline: list[Arm] = []
        if manifest.baseline_arm == OLD_SKILL:
            self._baseline = self._old
        elif manifest.baseline_arm == WITHOUT_SKILL:
            self._baseline = [Arm(WITHOUT_SKILL, None)]
        self._numbers = range(1, manifest.runs + 1)
        self._reference = Reference.of(manifest)
        self._confirms = bool(plan.cases) and Policy.of(manifest).buys_fresh_runs(self._reference)

    def requests(self) -> list[RunRequest]:
        return self._case_requests() + self._query_requests()

    def further_work(self, resumed: Iteration | None) -> FurtherWork:
        pairs = len(self.plan.cases) * len(self._numbers) if self.plan.settings.pairwise and self._baseline else 0
        return FurtherWork(questions=2 * pairs, may_confirm=self._confirms)

    async def run(self, runner: IterationRunner) -> None:
        iteration = runner.iteration
        peers = (study.iteration.path for study in self.together if study.iteration)
        iteration.amend(together=tuple(Path(os.path.relpath(peer, iteration.path)).as_posix() for peer in peers))
        case_runs, query_runs = await gather(
            [partial(self._run_cases, runner), partial(runner.run, self._query_requests())]
        )
        await self._run_old_queries(runner)
        provenance = iteration.manifest().provenance
        models = (run.record.provenance.model for run in (*case_runs, *query_runs) if not run.record.failure)
        iteration.amend(provenance=provenance.model_copy(update={"model": provenance.model or next(models, None)}))

    @classmethod
    def report(
        cls, iteration: Iteration, settings: Settings, progress: Progress, calibration: Calibration | None = None
    ) -> CommandResult:
        reports = BenchmarkReports()
        benchmark = reports.add(iteration, settings.strict, settings.gate, calibration)
        if not iteration.ours and settings.otel != "off":
            progress.note("warning: another tool wrote this iteration, so it has no traces to send.")
        elif collector := open_collector([settings]):
            export(collector, [(benchmark, settings)], progress)
        return reports.publish(settings, progress)

    def _case_requests(self) -> list[RunRequest]:
        return [RunRequest(case, [self._own, *self._baseline], self._numbers) for case in self.plan.cases]

    def _query_requests(self) -> list[RunRequest]:
        queries = self.plan.manifest.queries
        return [RunRequest(query, [self._own], self._numbers, until_majority=True) for query in queries]

    async def _run_cases(self, runner: IterationRunner) -> list[StoredRun]:
        runs = await runner.run(self._case_requests())
        if self._confirms:
            await self._confirm(runner)
        if self.plan.settings.pairwise and self._baseline:
            await runner.grader.compare(self.plan.cases, runs, self._baseline[0].name)
        return runs

    async def _confirm(self, runner: IterationRunner) -> None:
        """Settle the cases that look broken. Against a pin, the old arm is the pinned version, if that was found."""
        names = {case.key: case.name for case in self.plan.cases}

        def announce(keys: Sequence[str]) -> None:
            for key in keys:
                runner.progress.note(f"{names[key]} looks broken: fresh runs will tell.")

        requested = {case.key: RunRequest(case, [self._own, *self._old], self._numbers) for case in self.plan.cases}
        await confirm(requested, lambda: confirmations(runner.iteration.results()), runner.run, announce)

    async def _run_old_queries(self, runner: IterationRunner) -> None:
        """Put the queries that went wrong to the old version.

        Forced cases pass whatever the description says, so only queries can show that an edit of it did harm.
        """
        manifest = self.plan.manifest
        if not (self._confirms and self._reference.compares_triggers):
            return
        doubted = {row.number for row in in_doubt(query_rows(runner.iteration.results()), self._reference)}
        if queries := [query for query in manifest.queries if query.number in doubted]:
            runner.progress.note("Some queries went wrong: the old version will show whether that is new.")
            numbers = range(1, majority(manifest.runs) + 1)
            await runner.run([RunRequest(query, self._old, numbers, "confirmation") for query in queries])
