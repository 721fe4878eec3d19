"""skill-lift's own tool loop, on any endpoint that speaks the Messages API. The loop is in `loop`."""

import json
import os
import site
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from skill_evals_runner.agents.base import Agent, Child, Run
from skill_evals_runner.agents.recorder import EventRecorder, model_refused
from skill_evals_runner.events import event_parser
from skill_evals_runner.job import AgentError, AgentInfo, AgentSpec
from skill_evals_runner.processes.environment import endpoint

DEFAULT_MODEL = "claude-sonnet-5-5"
DEFAULT_TOOLS = ("Read", "Write", "Bash")
WHOLE_REPLY = ("end_turn", "tool_use", "stop_sequence")
"""The stop reasons of a reply that the model itself ended."""


class Api(Agent):
    """The `api` agent, which needs only an API key."""

    supports_mcp = False
    takes_ceiling = True

    @asynccontextmanager
    async def prepare(self, spec: AgentSpec) -> AsyncIterator[tuple[AgentSpec, AgentInfo]]:
        import importlib.metadata  # Not at the top: every run starts `loop`, which imports this package first.

        options = with_defaults(spec, max_tokens="16000")
        if not any(os.environ.get(f"ANTHROPIC_{name}") for name in ("API_KEY", "AUTH_TOKEN")):
            raise AgentError(
                "unavailable",
                "The api agent needs ANTHROPIC_API_KEY (any value will do for an endpoint that checks none). "
                "With a Claude subscription use --agent claude; with neither, --agent local.",
            )
        spec = spec.model_copy(update={"model": spec.model or DEFAULT_MODEL, "options": options})
        version = f"anthropic {importlib.metadata.version('anthropic')}"
        details = endpoint(os.environ.get("ANTHROPIC_BASE_URL"))
        yield spec, AgentInfo(version=version, model=spec.model, reports_cost=False, details=details)

    async def inspect_set_up(self, spec: AgentSpec) -> str:
        return ", ".join(name for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN") if os.environ.get(name))

    def model_hosts(self, spec: AgentSpec) -> list[str]:
        return [os.environ.get("ANTHROPIC_BASE_URL") or "api.anthropic.com"]

    async def converse(self, run: Run) -> None:
        # On standard input, because a shell command can read the environment that its parent started with.
        await play(run, {name: value for name, value in os.environ.items() if name.startswith("ANTHROPIC_")})


def with_defaults(spec: AgentSpec, **defaults: str) -> dict[str, str]:
    """The agent's options, checked. One whose default is a number takes a whole number above 0."""
    for name, value in spec.options.items():
        if name not in defaults:
            raise AgentError(
                "unavailable", f"The {spec.name} agent has no option {name}. It has: {', '.join(defaults)}."
            )
        if defaults[name].isdecimal() and not (value.isdecimal() and 0 < int(value) < 2**31):
            raise AgentError("unavailable", f"--agent-option {name} must be a whole number above 0, not {value!r}.")
    return defaults | spec.options


async def play(run: Run, credentials: Mapping[str, str]) -> None:
    """Run the loop in a child process, and relay its events."""
    job = run.job
    if job.needs.servers:
        raise AgentError("setup", f"This run needs MCP servers, which the {job.agent.name} agent cannot use.")
    allowed = DEFAULT_TOOLS if job.needs.allowed_tools is None else job.needs.allowed_tools
    task = {
        "agent": job.agent.name,
        "model": job.agent.model or DEFAULT_MODEL,
        "options": job.agent.options,
        "credentials": credentials,
        "skills": [
            {"name": skill.name, "description": skill.description, "body": skill.body}
            for skill in job.skills
            if skill.model_invocable
        ],
        "forced": job.force,
        "allowed": ["Read"] if job.probe else [*allowed, *job.extra_tools],
        "is_probe": job.probe is not None,
        "timeout": job.timeout,
        "ceiling": job.ceiling and job.ceiling.model_dump(),
    }
    # -P keeps a fixture named like a module from being imported.
    argv = [sys.executable, "-P", "-m", "skill_evals_runner.agents.api.loop"]
    async with run.spawn(argv, readable=[Path(site.getusersitepackages())]) as child:
        await child.send(json.dumps(task) + "\n", close=False)
        lines = child.lines()
        recorder = EventRecorder(run)
        async for turn in run.turns():
            await child.send(json.dumps(turn) + "\n", close=False)
            if not await _relay(recorder, child, lines):
                return


async def _relay(recorder: EventRecorder, child: Child, lines: AsyncIterator[str]) -> bool:
    """Pass on the events of one user turn. Returns whether it ended in an answer."""
    run = recorder.run
    async for line in lines:
        record: dict[str, Any] = json.loads(line)
        if record["type"] == "end_turn":
            recorder.end_turn()
            return True
        if record["type"] != "step":
            _record(recorder, record)
            continue
        recorder.stop_at_limit()
        if run.out_of_turns or run.ended:
            return False
        recorder.begin_step()
        await child.send("\n", close=False)
    code = await child.wait()
    last_words = child.stderr.strip().rpartition("\n")[2]
    raise AgentError("crash", f"The agent's loop exited with code {code}. {last_words}".strip())


def _record(recorder: EventRecorder, record: dict[str, Any]) -> None:
    run = recorder.run
    match record["type"]:
        case "failure":
            raise AgentError(record["kind"], record["message"], record["retry_after"])
        case "progress":
            run.progress()
        case "backoff":
            run.throttled |= record["throttled"]
            run.discount(record["seconds"])
        case "reply":
            recorder.answered_by(record["model"])
            recorder.text(record["text"])
            if record["stop"] == "refusal":
                raise model_refused(record["reason"] or "")
            if record["stop"] not in WHOLE_REPLY:
                run.note(f"A reply ended early ({record['stop']}).")
        case "tool_call":
            recorder.call(record["id"], record["name"], record["input"])
            recorder.announce_loads()
        case _:
            run.emit(event_parser().validate_python(record | {"step": recorder.step}))
