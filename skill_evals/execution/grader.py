"""Grading an iteration's stored runs, within the budget."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial

from anyio import CapacityLimiter

from skill_evals.execution.call_reports import CallReports
from skill_evals.execution.metered_model import MeteredModel
from skill_evals.execution.tasks import gather
from skill_evals.judging import Judge, grade, needs_judge, prefer
from skill_evals.judging.script_runner import ScriptRunner
from skill_evals.llm.base import Meter
from skill_evals.records import WITH_SKILL, StoredRun
from skill_evals.rendering.renderer import Renderer
from skill_evals.spending.budget import Reservation
from skill_evals.store.cache import ReplyCache
from skill_evals.store.iteration import Iteration
from skill_evals.suites.model import Case, Skill
from skill_evals_runner.job import SandboxMode, SuiteRights
from skill_evals_runner.secrets.redaction import conceal, conceal_passwords


@dataclass(frozen=True)
class IterationGrader:
    """Grades the runs of one iteration, and stores the grades."""

    iteration: Iteration
    skill: Skill
    model: MeteredModel | None
    votes: int
    cache: ReplyCache
    slots: CapacityLimiter
    renderer: Renderer
    sandbox: SandboxMode
    suite_rights: SuiteRights

    @cached_property
    def _call_reports(self) -> CallReports:
        return CallReports(self.iteration)

    async def grade(self, case: Case, run: StoredRun, reservation: Reservation | None = None) -> StoredRun:
        """Render and grade a run, and store its grades. One that errored is returned as it is.

        A fresh run's reservation covers its grading, so that no paid run is left ungraded for lack of budget.
        """
        if run.record.failure:
            return run
        conceal(*case.needs.secrets)
        conceal_passwords(case.needs.named_values)
        folder = self.iteration.folder_of(run)
        self._call_reports.learn_from(case, run)
        reports_calls = self._call_reports.are_made
        model = self.model if needs_judge(case) else None
        await self.renderer.render_run(folder, self.cache.path, case.needs.network or ())
        async with AsyncExitStack() as stack:
            if reservation or not model:  # A call that waits for budget must not hold a slot that would free some.
                await stack.enter_async_context(self.slots)
            meter: Meter = lambda _: None  # noqa: E731
            if model:
                meter = await stack.enter_async_context(model.metered_call("judge", run.id, reservation))
            rights = self.suite_rights.for_draft() if case.draft else self.suite_rights
            scripts = ScriptRunner(self.sandbox, rights, case.needs)
            grading = await grade(
                case,
                folder,
                run.record,
                skill=self.skill,
                scripts=scripts,
                judge=self._judge(),
                meter=meter,
                reports_calls=reports_calls,
            )
            if case.checks or folder.grading():  # skill-creator's aggregator stops at a grading with no pass rate.
                folder.save_grading(grading)
        return replace(run, grading=grading)

    async def settled(self, runs: Sequence[StoredRun]) -> list[StoredRun]:
        """The runs, with those graded again whose grades depend on what the later ones have shown of the agent."""
        settled = []
        for run in runs:
            case = self._call_reports.case_to_grade_again(run)
            settled.append(await self.grade(case, run) if case else run)
        return settled

    async def compare(
        self, cases: Sequence[Case], runs: Sequence[StoredRun], baseline: str, *, again: bool = False
    ) -> None:
        """Judge each pair of requested runs side by side. One that has a result is left alone, unless `again`."""
        usable = [run for run in runs if not run.record.failure and run.record.purpose != "confirmation"]
        with_skill = _by_case_and_number(usable, WITH_SKILL)
        baselines = _by_case_and_number(usable, baseline)
        by_key: dict[str | None, Case] = {case.key: case for case in cases}
        comparisons = []
        for (key, number), run in with_skill.items():
            if key not in by_key or (key, number) not in baselines:
                continue
            earlier = self.iteration.preference(by_key[key].key, number)
            is_judged = earlier and earlier.skill_first and earlier.skill_second
            if again or not is_judged:
                comparisons.append(partial(self._compare, by_key[key], run, baselines[key, number]))
        await gather(comparisons)

    async def _compare(self, case: Case, with_skill: StoredRun, baseline: StoredRun) -> None:
        number = with_skill.record.number
        judge = self._judge()
        if not (self.model and judge):
            return
        first = self.iteration.folder_of(with_skill)
        second = self.iteration.folder_of(baseline)
        async with self.model.metered_call("judge", with_skill.id) as meter:
            preference = await prefer(case, first, second, number, skill=self.skill, judge=judge, meter=meter)
        self.iteration.save_preference(preference)

    def _judge(self) -> Judge | None:
        return Judge(self.model.model, self.votes, self.cache) if self.model else None


def _by_case_and_number(runs: Sequence[StoredRun], arm: str) -> dict[tuple[str | None, int], StoredRun]:
    return {(run.record.case, run.record.number): run for run in runs if run.record.arm == arm}
