"""Where jobs run: on this machine, or on a cluster."""

from contextlib import AbstractAsyncContextManager
from typing import Protocol

from skill_evals_runner.agents import load_agent
from skill_evals_runner.execute import run_job
from skill_evals_runner.job import AgentInfo, AgentSpec, Job, Outcome
from skill_evals_runner.simulation.model import UserModel


class Executor(Protocol):
    """Where jobs run: this machine or a cluster."""

    def prepare(self, spec: AgentSpec) -> AbstractAsyncContextManager[tuple[AgentSpec, AgentInfo]]: ...

    async def run(self, job: Job, user_model: UserModel | None = None) -> Outcome: ...


class LocalExecutor:
    """Runs jobs on this machine."""

    def prepare(self, spec: AgentSpec) -> AbstractAsyncContextManager[tuple[AgentSpec, AgentInfo]]:
        return load_agent(spec.name).prepare(spec)

    async def run(self, job: Job, user_model: UserModel | None = None) -> Outcome:
        return await run_job(job, user_model)
