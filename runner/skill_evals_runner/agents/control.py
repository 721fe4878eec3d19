"""What stands in for the agent when a case itself is tested: no work, an empty claim, or the case's solution."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from skill_evals_runner.agents.base import Agent, Run
from skill_evals_runner.events import Answer, Gap, NoToolCalls
from skill_evals_runner.job import SOLUTION_LACKS_CALLS, AgentInfo, AgentSpec, Control, echo_of


class ControlAgent(Agent):
    """Plays the job's `Control`. It calls no model."""

    reports_progress = False

    @asynccontextmanager
    async def prepare(self, spec: AgentSpec) -> AsyncIterator[tuple[AgentSpec, AgentInfo]]:
        yield spec, AgentInfo()

    async def converse(self, run: Run) -> None:
        control = run.job.control or Control()
        turns_left = len(run.job.turns)
        async for prompt in run.turns():
            turns_left -= 1
            run.emit(Gap(of="calls", reason=SOLUTION_LACKS_CALLS) if control.is_solution else NoToolCalls())
            answer = ""
            if control.echoes:
                answer = echo_of(prompt)
            elif not turns_left:
                printed = await run.run_suite_command(control.command) if control.command else ""
                answer = printed.rstrip() if control.answer is None else control.answer
            run.emit(Answer(text=answer))
