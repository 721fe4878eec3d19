"""Which agents a command asks for, and where their jobs run."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from skill_evals.errors import InputError
from skill_evals.records import Provenance
from skill_evals.settings import Settings
from skill_evals_runner.agents import agent_names, load_agent
from skill_evals_runner.environment import redact
from skill_evals_runner.execute import run_job
from skill_evals_runner.job import AgentInfo, AgentSpec, Job, Outcome


@dataclass(frozen=True)
class Choice:
    """One agent with one model."""

    name: str
    command: str | None = None
    model: str | None = None
    options: tuple[tuple[str, str], ...] = ()

    @property
    def label(self) -> str:
        return redact(f"{self.name}:{self.command}") if self.command else self.name

    @property
    def spec(self) -> AgentSpec:
        return AgentSpec(name=self.name, command=self.command, model=self.model, options=dict(self.options))

    def provenance(self, info: AgentInfo) -> Provenance:
        model = info.model or self.model
        return Provenance(agent=self.label, agent_version=info.version, model=model, details=info.details)


def choices(settings: Settings) -> list[Choice]:
    """Every combination of `--agent` and `--model`."""
    if malformed := [text for text in settings.agent_option if "=" not in text]:
        raise InputError(f"--agent-option {malformed[0]}: write it as KEY=VALUE")
    if valued := [text.partition("=")[0] for text in settings.env if "=" in text]:
        raise InputError(f"--env {valued[0]}: give only the name, and set the variable in your shell")
    options = tuple((key, value) for key, _, value in (text.partition("=") for text in settings.agent_option))
    found: list[Choice] = []
    for text in settings.agent:
        name, _, rest = text.partition(":")
        if name not in agent_names():
            raise InputError(f"--agent {text}: no such agent; choose from {', '.join(agent_names())}")
        if name == "cmd" and not rest.strip():
            raise InputError('--agent cmd needs a program, as in --agent "cmd:python agent.py"')
        command = rest if name == "cmd" else None
        models = (rest,) if rest and not command else settings.model or (None,)
        found += [Choice(name, command, model, options) for model in models]
    if not found:
        raise InputError("`agent` is empty; name at least one")
    return list(dict.fromkeys(found))


def only_choice(settings: Settings) -> Choice:
    first, *others = choices(settings)
    if others:
        raise InputError("this command takes one --agent and one --model")
    return first


class Executor(Protocol):
    def prepare(self, spec: AgentSpec) -> AbstractAsyncContextManager[tuple[AgentSpec, AgentInfo]]: ...

    async def run(self, job: Job) -> Outcome: ...


class ThisMachine:
    def prepare(self, spec: AgentSpec) -> AbstractAsyncContextManager[tuple[AgentSpec, AgentInfo]]:
        return load_agent(spec.name).prepare(spec)

    async def run(self, job: Job) -> Outcome:
        return await run_job(job)
