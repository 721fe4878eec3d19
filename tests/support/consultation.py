"""Asking a model a question from the test's own process."""

import os
from unittest import mock

import anyio
from pydantic import BaseModel, Field

from skill_evals.llm import Question, ask, open_model
from skill_evals.settings import Settings


class Marks(BaseModel):
    marks: list[int] = Field(min_length=1)
    note: str = ""


class Consultation:
    """Asks in this process, with the scratch project's environment in place of the real one."""

    def __init__(self, project):
        self.project, self.spent, self.waits = project, [], []

    def environment(self):
        return mock.patch.dict(os.environ, self.project.env, clear=True)

    async def ask(self, *parts, check=None, **settings):
        async with open_model(Settings(**settings)) as self.model:
            question = Question("Mark the work.", parts or ("The work.",))
            return (await ask(self.model, question, Marks, self.spent.append, check=check)).marks

    def __call__(self, *parts, **options):
        with self.environment():
            return anyio.run(lambda: self.ask(*parts, **options))
