"""Any registered agent as a model: one run with no skills and no tools, whose answer is the JSON."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from skill_evals.llm.base import InvalidReply, Meter, Question, describe_schema
from skill_evals.settings import Settings
from skill_evals_runner.agents import load_agent
from skill_evals_runner.job import AgentError, AgentInfo, AgentSpec, Job, Needs
from skill_evals_runner.secrets.redaction import Redactor, Restorer

_MAX_TURNS = 4


class AgentModel:
    """A `Model` that answers by running an agent."""

    media_types: frozenset[str] = frozenset()
    max_chars = 200_000

    def __init__(self, spec: AgentSpec, settings: Settings, name: str, info: AgentInfo) -> None:
        self.name = name
        self.origin = info.model_dump_json(exclude={"reports_cost"})
        # Only a reply names an agent's default model, so no price can be asked for before one.
        self.reports_cost = bool(info.reports_cost) or name == spec.name
        self._spec = spec
        self._settings = settings

    async def complete(self, question: Question, schema: dict[str, Any], meter: Meter) -> str:
        from skill_evals_runner.execute import run_job

        texts = [part for part in question.parts if isinstance(part, str)]
        job = Job(
            agent=self._spec,
            turns=("\n\n".join([question.system, *texts, f"Use no tools. {describe_schema(schema)}"]),),
            needs=Needs(allowed_tools=()),
            timeout=self._settings.timeout,
            max_turns=_MAX_TURNS,
            pass_env=self._settings.env,
            sandbox=self._settings.sandbox,
        )
        outcome = await run_job(job)
        for usage in outcome.usage:
            meter(usage)
        if failure := outcome.failure:
            message = failure.message.replace("--model", "--judge-model")
            raise AgentError(failure.kind, message, failure.retry_after)
        if outcome.status == "timeout":
            raise AgentError("hang", f"it was still working after {job.timeout:g} s")
        if outcome.status != "completed":
            raise InvalidReply("it called tools and never answered")
        marks = outcome.redactions
        if not marks:
            return outcome.answer
        # Its quotes are checked against what it was shown, so they must come back as it wrote them.
        return Restorer(marks.salt, marks.answer, Redactor().secrets).text(outcome.answer, marks.answer)


@asynccontextmanager
async def open_agent(agent: str, model: str | None, settings: Settings) -> AsyncIterator[AgentModel]:
    async with load_agent(agent).prepare(AgentSpec(name=agent, model=model)) as (spec, info):
        yield AgentModel(spec, settings, model or agent, info)
