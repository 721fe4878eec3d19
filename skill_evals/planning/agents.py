"""Which agents a command asks for."""

from collections.abc import Sequence
from dataclasses import dataclass

from skill_evals.errors import InputError
from skill_evals.records import Manifest, Provenance
from skill_evals.settings import Settings
from skill_evals_runner.agents import agent_names
from skill_evals_runner.job import CONTROL, AgentInfo, AgentSpec
from skill_evals_runner.secrets.credentials import secrets_in
from skill_evals_runner.secrets.redaction import conceal, redact


@dataclass(frozen=True)
class AgentConfig:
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

    def made(self, manifest: Manifest) -> bool:
        """Whether that iteration was run with this agent and model."""
        return (manifest.settings.get("agent"), manifest.settings.get("model")) == (self.label, self.model)


NO_AGENT = AgentConfig(CONTROL)
"""For a plan that makes only controls."""


@dataclass(frozen=True)
class PreparedAgent:
    """An agent that was found to work, with what it says of itself."""

    config: AgentConfig
    spec: AgentSpec
    info: AgentInfo

    @property
    def provenance(self) -> Provenance:
        info = self.info
        model = info.model or self.config.model
        return Provenance(agent=self.config.label, agent_version=info.version, model=model, details=info.details)


def agent_configs(settings: Settings) -> list[AgentConfig]:
    """Every combination of `--agent` and `--model`."""
    options = tuple(map(_option, settings.agent_option))
    for text in settings.env:
        name, has_value, _ = text.partition("=")
        if has_value:
            raise InputError(f"--env {name}: give only the name, and set the variable in your shell")
    configs: list[AgentConfig] = []
    for text in settings.agent:
        configs += _configs_of(text, settings.model, options)
    if not configs:
        raise InputError("`agent` is empty; name at least one")
    return list(dict.fromkeys(configs))


def _option(text: str) -> tuple[str, str]:
    key, has_value, value = text.partition("=")
    if not has_value:
        raise InputError(f"--agent-option {text}: write it as KEY=VALUE")
    return key, value


def _configs_of(text: str, models: Sequence[str], options: tuple[tuple[str, str], ...]) -> list[AgentConfig]:
    """One `--agent` with each of the models, unless it names its own, as in `claude:opus`."""
    name, _, rest = text.partition(":")
    if name not in agent_names():
        raise InputError(f"--agent {text}: no such agent; choose from {', '.join(agent_names())}")
    command = None
    if name == "cmd":
        if not rest.strip():
            raise InputError('--agent cmd needs a program, as in --agent "cmd:python agent.py"')
        command = rest
        conceal(*secrets_in([("", command)]))
    elif rest:
        models = [rest]
    if not models:
        return [AgentConfig(name, command, None, options)]
    return [AgentConfig(name, command, model, options) for model in models]


def only_agent(settings: Settings) -> AgentConfig:
    """The agent and the model for a command that takes just one of each."""
    first, *others = agent_configs(settings)
    if others:
        raise InputError("this command takes one --agent and one --model")
    return first
