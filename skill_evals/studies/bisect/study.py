"""Find the commit that broke a case. Each version is exported apart, and tested with today's suite."""

from collections import Counter
from typing import ClassVar

from skill_evals.changes.skill_diff import diff
from skill_evals.command_result import CommandResult
from skill_evals.errors import CommandStopped
from skill_evals.execution.dry_run import FurtherWork
from skill_evals.execution.run_spec import RunRequest
from skill_evals.execution.runner import IterationRunner
from skill_evals.planning.agents import only_agent
from skill_evals.planning.plan import new_plan
from skill_evals.planning.selection import scored_cases
from skill_evals.planning.skill import SkillReader
from skill_evals.progress import Progress
from skill_evals.settings import Settings
from skill_evals.store import files
from skill_evals.store.iteration import Iteration
from skill_evals.studies.base import Study
from skill_evals.studies.bisect.analysis import Bisection
from skill_evals.studies.bisect.history import distinct, history
from skill_evals.studies.bisect.report import summary
from skill_evals.studies.bisect.search import FRESH_RUNS, CommitSearch, Revision
from skill_evals.studies.lifecycle import run_study
from skill_evals.studies.replay import replay
from skill_evals.suites.model import Suite
from skill_evals.suites.paths import shown
from skill_evals_runner.data import Data


def bisect(suite: Suite, settings: Settings, progress: Progress) -> CommandResult:
    return run_study(BisectionStudy(suite, settings), progress)


class BisectionStudy(Study):
    """One arm for each version that the search comes to."""

    kinds = ("bisect",)
    stored_types: ClassVar[dict[str, type[Data]]] = {"bisection": Bisection}

    def __init__(self, suite: Suite, settings: Settings) -> None:
        agent = only_agent(settings)
        cases = scored_cases(suite, settings, agent, held_out=True)
        skill = SkillReader().read(suite, settings.with_, settings.context)
        versions, untested = distinct(history(skill, settings.good, settings.bad))
        skills = [version.skill for version in versions]
        revisions = [
            Revision(
                version=entry.version,
                diff=diff(skills[max(place - 1, 0)], entry.skill),
                untested=untested.get(place, ()),
            )
            for place, entry in enumerate(versions)
        ]
        ends = {"good": skills[0].hash, "bad": skills[-1].hash}
        design = {"revisions": [revision.model_dump(mode="json") for revision in revisions]}
        super().__init__("bisect", new_plan("bisect", skill, agent, settings, cases, must_match=ends, design=design))
        self.arm_titles = [f"some of {len(versions)} versions"]
        self._search = CommitSearch(cases, revisions, settings.repeats, skills)
        self._search_runs = (len(versions) - 2).bit_length() * settings.repeats + 2 * FRESH_RUNS

    def requests(self) -> list[RunRequest]:
        return self._search.first_requests()

    def further_work(self, resumed: Iteration | None) -> FurtherWork:
        made = Counter(run.record.case for run in (resumed.runs() if resumed else ()))
        followed = max(self.plan.cases, key=lambda case: made[case.key])
        return FurtherWork([(followed, self._search_runs)], may_confirm=True)

    async def run(self, runner: IterationRunner) -> None:
        await self._search.run(runner.run)

    @classmethod
    def report(cls, iteration: Iteration, settings: Settings, progress: Progress) -> CommandResult:
        manifest = iteration.manifest()
        path = str(iteration.path)
        if revisions := [Revision.model_validate(revision) for revision in manifest.design.get("revisions", ())]:
            search = CommitSearch(manifest.cases, revisions, manifest.runs)
            stopped = replay(iteration, search.run)
            result = Bisection(
                skill=manifest.skill, path=path, versions=len(revisions), stopped=stopped, **search.findings()
            )
        else:
            result = cls.stored_result(iteration, Bisection)
        files.write(cls.result_path(iteration), result)
        text = f"{summary(result)}\n\nRuns: {shown(iteration.path)}"
        return CommandResult([result], text, stop=CommandStopped(result.stopped) if result.stopped else None)
