"""The `api` agent's loop on a llama.cpp model that runs on this machine."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

from skill_evals_runner.agents.api import play, with_defaults
from skill_evals_runner.agents.base import Agent, Run
from skill_evals_runner.job import AgentError, AgentInfo, AgentSpec, Bundle
from skill_evals_runner.local_model import DEFAULT_CONTEXT, DEFAULT_MODEL, serve


class Local(Agent):
    """The `local` agent, which starts one model server for all of its runs."""

    supports_mcp = False

    def __init__(self) -> None:
        self._queues: dict[str, anyio.Lock] = {}

    @asynccontextmanager
    async def prepare(self, spec: AgentSpec) -> AsyncIterator[tuple[AgentSpec, AgentInfo]]:
        options = with_defaults(spec, tools="auto", context=str(DEFAULT_CONTEXT), max_tokens="4096")
        if options["tools"] not in ("auto", "on", "off"):
            raise AgentError("unavailable", f"--agent-option tools must be auto, on or off, not {options['tools']!r}.")
        model = spec.model or DEFAULT_MODEL
        async with serve(model, int(options["context"])) as server:
            if options["tools"] == "auto":
                options["tools"] = "on" if server.calls_tools else "off"
            if options["tools"] == "off" and "max_tokens" not in spec.options:
                # A model this small often repeats itself until it is stopped.
                options["max_tokens"] = "256"
            details = options | {"context": str(server.context), "weights": server.weights}
            info = AgentInfo(version=server.version, model=model, reports_cost=True, details=details)
            self._queues[server.url] = anyio.Lock()
            yield spec.model_copy(update={"model": model, "options": options | {"url": server.url}}), info

    def admit(self, spec: AgentSpec) -> anyio.Lock:
        """The server takes one request at a time."""
        return self._queues[spec.options["url"]]

    async def converse(self, run: Run) -> None:
        await play(run, credentials={})

    def forced_prompt(self, skill: Bundle, prompt: str, folder: Path) -> str:
        # The run folder's name is random, and would make the reply so.
        has_other_files = len(skill.files) > 1
        located = f"Base directory for this skill: {self.skills_folder}/{skill.name}\n\n" if has_other_files else ""
        return f"{located}{skill.body.strip()}\n\n{prompt}"
