"""The one run loop: cases and queries of one skill, on one agent, into one iteration.

A run that is already stored is never made again, so resuming is just asking for the same runs twice.
"""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial
from itertools import product

import anyio

from skill_evals.analysis.triggers import majority
from skill_evals.errors import CommandStopped
from skill_evals.execution.budget import Reservation
from skill_evals.execution.grader import IterationGrader
from skill_evals.execution.past import Past, run_folder
from skill_evals.execution.run_spec import Arm, Rig, Trial
from skill_evals.execution.tasks import gather
from skill_evals.records import Purpose, Run, now
from skill_evals.store.runs import RunFolder
from skill_evals.suites.model import Case, Query
from skill_evals_runner.job import FATAL, Outcome

UNCONFINED = (
    "The agent is running without a sandbox, so its commands can reach your files. "
    "Install bubblewrap, or accept this with --sandbox off."
)


class IterationRunner:
    def __init__(self, rig: Rig, assessor: IterationGrader, past: Past) -> None:
        self.rig, self.assessor, self.past = rig, assessor, past
        self.iteration, self.account = assessor.iteration, assessor.account
        self._lab, self._settings = self.account.lab, rig.subject.settings

    async def run_cases(
        self, cases: Sequence[Case], arms: Sequence[Arm], numbers: range, purpose: Purpose = "requested"
    ) -> list[Run]:
        """Run and grade each case in each arm, once per number. A case's arms start together."""
        trials = {case.key: self.rig.trials(case, arms) for case in cases}
        groups = sorted(product(numbers, cases), key=lambda group: self._rank(*group))
        self._lab.state_overrun(self.step_cost(cases, len(arms)))
        self._lab.progress.planned(len(groups) * len(arms))
        done = await gather(partial(self._group, trials[case.key], number, purpose) for number, case in groups)
        return [run for runs in done for run in runs]

    async def run_queries(
        self, queries: Sequence[Query], arm: Arm, runs: int, settle: bool = True, purpose: Purpose = "requested"
    ) -> list[Run]:
        """Run each query `runs` times or, with `settle`, only until its majority cannot change."""
        self._lab.state_overrun(self.step_cost(queries, 1))
        trials = [trial for query in queries for trial in self.rig.trials(query, [arm])]
        done = await gather(partial(self._query, trial, runs, settle, purpose) for trial in trials)
        return [run for runs in done for run in runs]

    def step_cost(self, items: Sequence[Case | Query], arms: int) -> float:
        return arms * max((self.past.expected(item).cost for item in items), default=0)

    def _rank(self, number: int, item: Case | Query) -> tuple[float, ...]:
        """The longest go first. But a budget is better spent on everything once than on one case thrice."""
        return 0 if self._lab.budget.limit is None else number, -self.past.expected(item).seconds

    async def _query(self, trial: Trial, limit: int, settle: bool, purpose: Purpose) -> list[Run]:
        runs: list[Run] = []
        while True:
            fired = [self.rig.subject.skill.name in run.record.triggered for run in runs if not run.record.failure]
            lead = max(fired.count(True), fired.count(False))
            count = min(limit - len(runs), majority(limit) - lead if settle else limit)
            if count <= 0:
                return runs
            self._lab.progress.planned(count)
            numbers = range(len(runs) + 1, len(runs) + 1 + count)
            for group in await gather(partial(self._group, [trial], number, purpose) for number in numbers):
                runs += group

    async def _group(self, trials: Sequence[Trial], number: int, purpose: Purpose) -> list[Run]:
        stored = [(trial, self._stored(trial, number, purpose)) for trial in trials]
        missing = [trial for trial, run in stored if not run]
        runs = await self._launch(missing, number, purpose) if missing else []
        return runs + [await self._conclude(trial, run, None) for trial, run in stored if run]

    def _stored(self, trial: Trial, number: int, purpose: Purpose) -> Run | None:
        folder = self._folder(trial, number)
        if (record := folder.record()) and not record.failure:
            return Run(self.iteration.id_of(folder), record, folder.grading())
        if self._settings.reuse and purpose == "requested" and (found := self.past.reusable(trial, number)):
            origin, source, record = found
            record = record.model_copy(update={**trial.identity(), "purpose": "reused", "reused_from": origin})
            folder.save_copy(source, record)
            return Run(self.iteration.id_of(folder), record)
        return None

    async def _launch(self, trials: Sequence[Trial], number: int, purpose: Purpose) -> list[Run]:
        scheduler = self._lab.scheduler
        slots = await scheduler.take(len(trials), self._rank(number, trials[0].item))
        lanes = anyio.Semaphore(slots)
        unfinished = len(trials)

        async def perform(trial: Trial, reservation: Reservation) -> Run:
            nonlocal unfinished
            async with lanes:
                with self._lab.using(self.rig.subject.choice):
                    run = await self._perform(trial, number, purpose, reservation)
            unfinished -= 1
            if unfinished < slots:  # No arm is waiting for this slot, and grading needs none.
                scheduler.release()
            return await self._conclude(trial, run, reservation)

        async with AsyncExitStack() as stack:
            stack.callback(lambda: scheduler.release(min(slots, unfinished)))
            work = self.past.work(trials[0].item)
            reservation = await stack.enter_async_context(self._lab.budget.reserve(work, len(trials)))
            if self.assessor.model:  # No more runs are bought once they cannot be graded.
                self._lab.require_usable(self.assessor.model.name)
            return await gather(partial(perform, trial, reservation) for trial in trials)

    async def _perform(self, trial: Trial, number: int, purpose: Purpose, reservation: Reservation) -> Run:
        lab, folder = self._lab, self._folder(trial, number)
        run_id = self.iteration.id_of(folder)
        started_at, cost = now(), None

        async def attempt() -> Outcome:
            nonlocal started_at, cost
            started_at = now()
            with self.account.under_way("agent", run_id, self.rig.provenance.model, self.rig.subject.flat_cost):
                outcome = await lab.executor.run(trial.job)
                cost = self.account.charge_run(reservation, outcome, self.rig.subject.choice, run_id)
            return outcome

        lab.progress.started(self._label(run_id))
        outcome, attempts = await lab.scheduler.run_with_retries(attempt, self._settings.retries, lab.budget.has_room)
        outcome = trial.screened(outcome)
        record = trial.record(
            outcome, number=number, purpose=purpose, attempts=attempts, started_at=started_at, cost_usd=cost
        )
        with anyio.CancelScope(shield=True):  # It is paid for.
            await anyio.to_thread.run_sync(folder.save, record, trial.prompt, outcome)
        if outcome.failure and outcome.failure.kind in FATAL:
            lab.progress.finished(self._label(run_id), Run(run_id, record), fresh=True)
            raise CommandStopped(outcome.failure.message)
        if outcome.sandbox == "none" and self._settings.sandbox == "auto" and not outcome.failure:
            lab.note_once(UNCONFINED)
        return Run(run_id, record)

    async def _conclude(self, trial: Trial, run: Run, reservation: Reservation | None) -> Run:
        if isinstance(trial.item, Case) and not (run.grading and run.grading.complete):
            run = await self.assessor.grade(trial.item, run, reservation)
        self._lab.progress.finished(self._label(run.id), run, fresh=reservation is not None)
        return run

    def _folder(self, trial: Trial, number: int) -> RunFolder:
        return run_folder(self.iteration, trial.item, trial.arm.name, number)

    def _label(self, run_id: str) -> str:
        return f"{self.account.folder.path.name}/{self.iteration.name}/{run_id}"
