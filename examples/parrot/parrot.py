"""An example of an agent in a package of its own. It answers each message with that message."""

from contextlib import asynccontextmanager

from skill_evals_runner.agents.base import Agent
from skill_evals_runner.events import Answer
from skill_evals_runner.job import AgentInfo


class Parrot(Agent):
    @asynccontextmanager
    async def prepare(self, spec):
        yield spec, AgentInfo(version="7.1")

    async def converse(self, run):
        async for prompt in run.turns():
            run.emit(Answer(text=prompt))
