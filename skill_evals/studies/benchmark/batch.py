"""The benchmarks of one command, for any number of skills and agents, and what is reported across them."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from skill_evals.analysis import Benchmark
from skill_evals.analysis.falls import from_first_model
from skill_evals.analysis.grouping import grouped
from skill_evals.command_result import CommandResult
from skill_evals.errors import CommandStopped, Exit, InputError
from skill_evals.planning.plan import Plan
from skill_evals.progress import Progress
from skill_evals.settings import Settings
from skill_evals.store.iteration import Iteration
from skill_evals.studies.benchmark.report import BenchmarkReports
from skill_evals.studies.benchmark.study import BenchmarkStudy
from skill_evals.studies.benchmark.traces import export, open_collector
from skill_evals.studies.lifecycle import StudyBatch


class BenchmarkBatch(StudyBatch):
    """One benchmark for each plan.

    `unreadable` stand for the skills that could not be planned, and `untested` names those that have no suite.
    """

    def __init__(
        self,
        command: str,
        plans: Sequence[Plan],
        settings: Settings,
        unreadable: Sequence[Benchmark] = (),
        untested: Sequence[str] = (),
    ) -> None:
        studies = [BenchmarkStudy(command, plan) for plan in plans]
        if settings.together:
            for study in studies:
                on_its_agent = [other for other in studies if other.plan.agent == study.plan.agent]
                study.together = [other for other in on_its_agent if other is not study]
        super().__init__(studies, settings)
        self._unreadable = unreadable
        self._untested = untested
        self._collector = open_collector(plan.settings for plan in plans)

    def estimate(self, progress: Progress) -> CommandResult:
        result = super().estimate(progress)
        return replace(result, code=Exit.INCOMPLETE) if self._unreadable else result

    def check(self) -> None:
        if self.settings.junit:
            _require_writable(self.settings.junit)

    def report(self, stop: CommandStopped | None, progress: Progress) -> CommandResult:
        self._record_matrices()
        reports = BenchmarkReports(self._untested)
        measured = []
        for study in self.studies:
            if study.iteration:
                benchmark = reports.add(study.iteration, study.plan.manifest.strict)
                measured.append((benchmark, study.plan.settings))
        reports.benchmarks += self._unreadable
        result = reports.publish(self.settings, progress, stop)
        if self._collector and result.exit_code != Exit.INTERRUPTED:
            export(self._collector, measured, progress)
        return result

    def _record_matrices(self) -> None:
        """Where a skill ran on several agents or models, have each of its iterations name them all."""
        started = [study.iteration for study in self.studies if study.iteration]
        for of_skill in grouped(started, lambda iteration: iteration.path.parent).values():
            if len(of_skill) > 1:
                names = tuple(iteration.name for iteration in of_skill)
                for iteration in of_skill:
                    iteration.amend(matrix=names)
                    _record_fall(iteration)


def _record_fall(iteration: Iteration) -> None:
    """Store how a later model did beside the first, so that deleting the first one's iteration hides no break."""
    with suppress(InputError):  # Its report names what is damaged.
        results = iteration.results()
        fall = from_first_model(results, results.first_model)
        iteration.amend(fall=fall.sentence, lost_cases=fall.lost_cases)


def _require_writable(junit: Path) -> None:
    nearest = next(folder for folder in junit.absolute().parents if os.path.lexists(folder))
    if junit.is_dir() or not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"--junit {junit}: no file can be written there")
