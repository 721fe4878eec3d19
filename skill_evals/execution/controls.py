"""Putting a case's controls through the real staging and the real graders. No agent is started."""

from dataclasses import replace
from functools import partial

import anyio

from skill_evals.analysis.controls import ECHO, NOTHING, SOLUTION, ControlGrades, counted
from skill_evals.checks import JudgedCheck
from skill_evals.execution.grader import IterationGrader
from skill_evals.execution.run_record import record_of
from skill_evals.execution.run_spec import Arm, RunRequest, RunSpec
from skill_evals.execution.tasks import gather
from skill_evals.judging import needs_judge
from skill_evals.planning.agents import NO_AGENT, PreparedAgent
from skill_evals.planning.plan import Plan
from skill_evals.records import StoredRun, now
from skill_evals.store import files
from skill_evals.suites.commands import ProjectPaths
from skill_evals.suites.model import Case
from skill_evals_runner.data import digest
from skill_evals_runner.execute import run_job
from skill_evals_runner.job import AgentInfo, Control, Job, SkillSource


class ControlRunner:
    """Makes, stores and grades the controls of a plan's cases, in the grader's iteration."""

    def __init__(self, plan: Plan, grader: IterationGrader) -> None:
        self._plan = plan
        self._grader = grader
        self._iteration = grader.iteration
        self._slots = anyio.CapacityLimiter(grader.slots.total_tokens)

    async def run(self, case: Case) -> dict[str, StoredRun]:
        """The controls that the case needs, by name. One that is stored is kept, unless it runs a command."""
        found: dict[str, StoredRun] = {}

        async def try_without_work() -> None:
            if not case.scored:
                return
            for name, control in ((NOTHING, Control()), (ECHO, Control(echoes=True))):
                found[name] = await self._graded(case, name, await self._made(case, name, control))
                if not ControlGrades.of(case, name, found[name]).failed:
                    return

        async def try_solution() -> None:
            solution = case.whole_solution
            if solution and counted(case, SOLUTION):
                control = Control(answer=solution.answer, command=solution.command, is_solution=True)
                found[SOLUTION] = await self._graded(case, SOLUTION, await self._made(case, SOLUTION, control))

        await gather([try_without_work, try_solution])
        return found

    async def _made(self, case: Case, name: str, control: Control) -> StoredRun:
        arm = Arm(name, None)
        agent = PreparedAgent(NO_AGENT, NO_AGENT.spec, AgentInfo())
        spec = RunSpec(self._plan, agent, RunRequest(case, [arm], [1]), arm)
        input_hash = spec.input_hash if control.command else digest(spec.input_hash, control.model_dump_json())
        folder = self._iteration.control_run(case.key, name)
        run_id = self._iteration.id_of(folder)
        stored = folder.run(run_id) if not folder.damage() else None
        # There is no telling what a command reads, and running it again costs nothing.
        if stored and not (stored.record.failure or control.command) and stored.record.input_hash == input_hash:
            return stored
        files.remove(folder.path)
        async with self._slots:
            started_at = now()
            outcome = await run_job(self._job(spec, case, control))
        record = record_of(spec, outcome, number=1, attempts=1, started_at=started_at, cost_usd=0)
        record = record.model_copy(update={"input_hash": input_hash})
        await anyio.to_thread.run_sync(partial(folder.save, record, case.prompt, outcome))
        return StoredRun(run_id, record)

    def _job(self, spec: RunSpec, case: Case, control: Control) -> Job:
        """The job of a run without the skill, with the control in the agent's place."""
        suite = self._plan.skill.suite
        job = spec.job
        source = job.source
        paths = ProjectPaths(suite, [fixture.path for fixture in case.fixtures])
        if control.command:
            control = control.model_copy(update={"command": paths.command(control.command)})
            source = source or SkillSource(path=str(suite.skill.path))
        needs = job.needs.model_copy(update={"user": None})
        return job.model_copy(update={"control": control, "needs": needs, "source": source})

    async def _graded(self, case: Case, name: str, run: StoredRun) -> StoredRun:
        """Grade a control. One that should fail is not shown to the judge once a typed check has failed it."""
        if run.record.failure or ControlGrades.of(case, name, run).is_settled:
            return run
        has_typed_checks = not all(isinstance(check, JudgedCheck) for check in counted(case, name).values())
        if name != SOLUTION and needs_judge(case) and has_typed_checks:
            run = await replace(self._grader, model=None).grade(case, run)
            if ControlGrades.of(case, name, run).failed:
                return run
        return await self._grader.grade(case, run)
