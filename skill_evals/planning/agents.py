"""Which agents a command asks for."""

from dataclasses import dataclass

from skill_evals.errors import InputError
from skill_evals.records import Manifest, Provenance
from skill_evals.settings import Settings
from skill_evals_runner.agents import agent_names
from skill_evals_runner.job import AgentInfo, AgentSpec
from skill_evals_runner.secrets.redaction import conceal, redact, secrets_in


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
        return (manifest.settings.get("agent"), manifest.settings.get("model")) == (self.label, self.model)


@dataclass(frozen=True)
class PreparedAgent:
    """An agent that was found to work, with what it says of itself."""

    config: AgentConfig
    spec: AgentSpec
    info: AgentInfo

    @property
    def provenance(self) -> Provenance:
        info, model = self.info, self.info.model or self.config.model
        return Provenance(agent=self.config.label, agent_version=info.version, model=model, details=info.details)


def agent_configs(settings: Settings) -> list[AgentConfig]:
    """Every combination of `--agent` and `--model`."""
    if malformed := [text for text in settings.agent_option if "=" not in text]:
        raise InputError(f"--agent-option {malformed[0]}: write it as KEY=VALUE")
    if valued := [text.partition("=")[0] for text in settings.env if "=" in text]:
        raise InputError(f"--env {valued[0]}: give only the name, and set the variable in your shell")
    options = tuple((key, value) for key, _, value in (text.partition("=") for text in settings.agent_option))
    configs: list[AgentConfig] = []
    for text in settings.agent:
        name, _, rest = text.partition(":")
        if name not in agent_names():
            raise InputError(f"--agent {text}: no such agent; choose from {', '.join(agent_names())}")
        if name == "cmd" and not rest.strip():
            raise InputError('--agent cmd needs a program, as in --agent "cmd:python agent.py"')
        command = rest if name == "cmd" else None
        conceal(*secrets_in([("", command)]))
        models = (rest,) if rest and not command else settings.model or (None,)
        configs += [AgentConfig(name, command, model, options) for model in models]
    if not configs:
        raise InputError("`agent` is empty; name at least one")
    return list(dict.fromkeys(configs))


def only_agent(settings: Settings) -> AgentConfig:
    first, *others = agent_configs(settings)
    if others:
        raise InputError("this command takes one --agent and one --model")
    return first
