"""What a check of `doctor` is given, and what it gives back."""

import json
import shlex
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Literal

from skill_evals.execution.session import Session
from skill_evals.planning.agents import AgentConfig
from skill_evals.progress import Progress
from skill_evals.settings import Settings
from skill_evals.suites.model import Suite
from skill_evals_runner.data import Data
from skill_evals_runner.job import AgentSpec, Job, Outcome


class Diagnosis(Data):
    """One entry of `doctor --json`."""

    topic: str
    """Such as `sandbox`, `agent claude` or `live judge`."""
    state: Literal["ok", "warning", "problem"]
    """A problem stops a measurement. A warning may spoil one."""
    detail: str
    remedy: str | None = None


def ok(topic: str, detail: str) -> Diagnosis:
    return Diagnosis(topic=topic, state="ok", detail=detail)


def warning(topic: str, detail: str, remedy: str) -> Diagnosis:
    return Diagnosis(topic=topic, state="warning", detail=detail, remedy=remedy)


def problem(topic: str, detail: str, remedy: str) -> Diagnosis:
    return Diagnosis(topic=topic, state="problem", detail=detail, remedy=remedy)


@dataclass(frozen=True)
class Setup:
    """What `run` would work with, given the same options."""

    settings: Settings
    agents: list[AgentConfig]
    suite: Suite | None
    progress: Progress

    @property
    def is_remote(self) -> bool:
        """Whether runs are made on other machines, whose logins and sandbox cannot be seen from here."""
        return self.settings.cluster not in (None, "local")

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        """A new session. Each check has its own, so that what a check starts ends with it."""
        session = Session("doctor", self.settings, self.progress)
        async with session.resources:
            yield session

    def stand_in(self, source: str) -> AgentConfig:
        """An agent that is only this Python code, and so costs nothing."""
        return AgentConfig("cmd", shlex.join(["python3" if self.is_remote else sys.executable, "-S", "-c", source]))

    async def rehearse(self, source: str, given: object, job: Job | None = None) -> Outcome:
        """Run Python code where the agent of `job` would run, with `given` as JSON on its standard input."""
        job = job or Job(agent=AgentSpec(name="cmd"), turns=(), pass_env=self.settings.env)
        # Whether a required sandbox is there depends on the agent, and has a check of its own.
        sandbox = "off" if self.settings.sandbox == "off" else "auto"
        async with self.session() as session:
            agent = await session.agent(self.stand_in(source), self.settings)
            changes = {"agent": agent.spec, "turns": (json.dumps(given),), "force": None, "probe": None}
            return await session.executor.run(job.model_copy(update=changes | {"sandbox": sandbox}))


def title(agent: AgentConfig) -> str:
    """The agent's name and model, without the arguments of a `cmd:` agent, which may hold a key."""
    return f"{agent.name}:{agent.model}" if agent.model else agent.name


Check = Callable[[Setup], AsyncIterator[Diagnosis]]
