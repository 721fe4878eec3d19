"""Grading an iteration's stored runs, within the budget."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from skill_evals.execution.budget import Reservation
from skill_evals.execution.costs import CostTracker
from skill_evals.execution.tasks import gather
from skill_evals.judging import Judge, grade, needs_judge, prefer
from skill_evals.llm.base import Meter, Model
from skill_evals.records import WITH_SKILL, Run
from skill_evals.store.iteration import Iteration
from skill_evals.suites.model import Case, Skill


@dataclass(frozen=True)
class IterationGrader:
    account: CostTracker
    iteration: Iteration
    skill: Skill
    model: Model | None

    @property
    def judge(self) -> Judge | None:
        account = self.account
        return (
            Judge(model=self.model, votes=account.settings.judge_votes, cache=account.folder.cache)
            if self.model
            else None
        )

    async def grade(self, case: Case, run: Run, reservation: Reservation | None = None) -> Run:
        """A fresh run's reservation covers its grading, so that no paid run is left ungraded for lack of budget."""
        if run.record.failure:
            return run
        model = self.model if needs_judge(case) else None
        if reservation is None and model:
            async with self.account.consulting(model, "judge", run.id) as meter:
                return await self._grade(case, run, meter)
        async with self.account.lab.scheduler.grading:
            meter = self.account.meter(reservation, self.model, "judge", run.id) if reservation else lambda _: None
            if not model:
                return await self._grade(case, run, meter)
            with self.account.lab.using(model.name), self.account.under_way("judge", run.id, model.name):
                return await self._grade(case, run, meter)

    async def compare(self, cases: Sequence[Case], runs: Sequence[Run], baseline: str) -> None:
        """Judge each pair of requested runs side by side, unless that was done already."""
        usable = {
            (run.record.case, run.record.arm, run.record.number): run
            for run in runs
            if not run.record.failure and run.record.purpose != "confirmation"
        }
        by_key = {case.key: case for case in cases}
        await gather(
            partial(self._compare, by_key[key], run, usable[key, baseline, number])
            for (key, arm, number), run in usable.items()
            if key is not None and key in by_key and arm == WITH_SKILL and (key, baseline, number) in usable
        )

    async def _grade(self, case: Case, run: Run, meter: Meter) -> Run:
        folder = self.iteration.folder_of(run)
        grading = await grade(case, folder, run.record, skill=self.skill, judge=self.judge, meter=meter)
        if case.checks or folder.grading():  # skill-creator's aggregator stops at a grading with no pass rate.
            folder.save_grading(grading)
        return replace(run, grading=grading)

    async def _compare(self, case: Case, with_skill: Run, baseline: Run) -> None:
        number = with_skill.record.number
        earlier = self.iteration.preference(case.key, number)
        if not (judge := self.judge) or (earlier and earlier.skill_first and earlier.skill_second):
            return
        first, second = self.iteration.folder_of(with_skill), self.iteration.folder_of(baseline)
        async with self.account.consulting(judge.model, "judge", with_skill.id) as meter:
            preference = await prefer(case, first, second, number, skill=self.skill, judge=judge, meter=meter)
        self.iteration.save_preference(preference)
