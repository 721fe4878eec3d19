"""Which backend answers, and with which model."""

import os
import shutil
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, asynccontextmanager, nullcontext

from skill_evals.errors import InputError
from skill_evals.imports import import_ahead
from skill_evals.llm.base import Model
from skill_evals.settings import DEFAULT_JUDGE_MODEL, Settings
from skill_evals_runner import local_model
from skill_evals_runner.agents import agent_names
from skill_evals_runner.agents.claude.login import network_settings
from skill_evals_runner.job import AgentError

_JUDGING_AGENTS = ("codex", "copilot", "gemini", "opencode")
_NO_JUDGE = """No model is available to judge, or to play a user. Any one of these will do:
  set ANTHROPIC_API_KEY
  install Claude Code and log in
  --judge codex, copilot, gemini or opencode
  --judge-url URL --judge-model NAME, for an OpenAI-compatible endpoint"""


def model_name(settings: Settings) -> str:
    """The name that the opened model will have. An agent left to its default model goes by its own name."""
    backend = backend_name(settings)
    if settings.judge_model:
        return settings.judge_model
    if backend in (None, "api", "claude", "gateway"):
        return DEFAULT_JUDGE_MODEL
    if tested := _agent_model(settings, backend):
        return tested
    return local_model.DEFAULT_MODEL if backend == "local" else backend


@asynccontextmanager
async def open_model(settings: Settings) -> AsyncIterator[Model]:
    """Open the judge's model without calling it. Raises `InputError`, saying what to do, if none is available."""
    async with AsyncExitStack() as stack:
        try:
            model = await stack.enter_async_context(_opener(settings))
        except AgentError as error:
            raise InputError(f"The judge cannot be used: {error}") from None
        yield model


def prepare_backend(backend: str | None) -> None:
    """Have a backend's library ready for a command that will ask it. Opening a model imports none."""
    if backend == "api":
        import_ahead("anthropic")


def backend_name(settings: Settings) -> str | None:
    """The backend that `--judge` names or, for `auto`, the best that this machine has. None if it has none."""
    if settings.judge != "auto":
        return settings.judge
    if settings.judge_url:
        return "gateway"
    if _has_key():
        # A proxy that only Claude Code's settings name may be the one way to the API.
        return "claude" if network_settings() and shutil.which("claude") else "api"
    # The agent under test is known to be logged in; a CLI that merely is installed may not be.
    tested = [agent.partition(":")[0] for agent in settings.agent]
    can_judge = [name for name in tested if name in _JUDGING_AGENTS]
    if can_judge and "claude" not in tested:
        return can_judge[0]
    return "claude" if shutil.which("claude") else None


def _has_key() -> bool:
    return bool(os.environ.get("ANTHROPIC_API_KEY") or os.environ.get("ANTHROPIC_AUTH_TOKEN"))


def _agent_model(settings: Settings, backend: str) -> str | None:
    """The first model under test on this agent. It stays the same across a matrix."""
    for agent in settings.agent:
        name, _, model = agent.partition(":")
        if name == backend:
            return model or next(iter(settings.model), None)
    return None


def _opener(settings: Settings) -> AbstractAsyncContextManager[Model]:
    from skill_evals.llm import agent, api, claude, gateway

    backend, name = backend_name(settings), model_name(settings)
    match backend:
        case None:
            raise InputError(_NO_JUDGE)
        case "api" if not _has_key():
            raise InputError("--judge api needs ANTHROPIC_API_KEY. With a subscription, use --judge claude.")
        case "api":
            return aclosing(api.ApiModel(name, settings.timeout))
        case "claude":
            return nullcontext(claude.ClaudeModel(name, settings.timeout))
        case "gateway" if not (settings.judge_url and settings.judge_model):
            raise InputError("A gateway needs both --judge-url and --judge-model.")
        case "gateway":
            return gateway.open_gateway(name, str(settings.judge_url), settings.timeout)
        case "local":
            return gateway.open_local(name, settings.timeout)
    names = ["auto", "gateway", *(known for known in agent_names() if known != "cmd")]
    if backend not in names:
        raise InputError(f"--judge: there is no judge named {backend!r}. Choose from {', '.join(names)}.")
    return agent.open_agent(backend, None if name == backend else name, settings)
