"""The `claude` agent: the real Claude Code, with the user's login and none of their configuration."""

import json
import re
import shutil
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

from skill_evals_runner.agents.base import Agent, Child, Run
from skill_evals_runner.agents.claude.launch import ENVIRONMENT, find_program, spawn
from skill_evals_runner.agents.claude.listing import frontmatter, listing_warnings
from skill_evals_runner.agents.claude.login import VARIABLES, ClaudeLogin
from skill_evals_runner.agents.claude.stream import Message, StreamParser
from skill_evals_runner.agents.headless import parse_line
from skill_evals_runner.job import AgentError, AgentInfo, AgentSpec, Bundle
from skill_evals_runner.processes.environment import endpoint
from skill_evals_runner.processes.process import run_command
from skill_evals_runner.processes.temporary import temporary_root
from skill_evals_runner.secrets.redaction import redact

_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_EXIT_SECONDS = 3


class Claude(Agent):
    """The adapter for Claude Code, which plays all of a run's turns in one process."""

    skills_folder = ".claude/skills"
    loads_plugins = True
    variables = VARIABLES
    frontmatter_settings = ("model", "effort")
    hook_variable = "CLAUDE_PROJECT_DIR"
    takes_ceiling = True

    @asynccontextmanager
    async def prepare(self, spec: AgentSpec) -> AsyncIterator[tuple[AgentSpec, AgentInfo]]:
        login = ClaudeLogin()
        env = login.environment() | ENVIRONMENT
        done = await run_command([find_program(), "--version"], cwd=temporary_root(), env=env, timeout=60)
        if done.code != 0 or not done.stdout.strip():
            said = redact(done.stderr).strip()[-500:]
            raise AgentError("unavailable", f"`claude --version` failed. Reinstall Claude Code. {said}".strip())
        model = spec.model or login.variables.get("ANTHROPIC_MODEL")
        if model:
            model = login.aliases.get(model, model)
        details = {}
        if login.clouds:
            details["provider"] = login.clouds[0].removeprefix("CLAUDE_CODE_USE_").lower()
        details |= {f"alias {alias}": meant for alias, meant in login.aliases.items()}
        details |= endpoint(login.variables.get("ANTHROPIC_BASE_URL"))
        if effort := spec.options.get("effort"):
            if effort not in _EFFORTS:
                raise AgentError("unavailable", f"--agent-option effort={effort}: choose from {', '.join(_EFFORTS)}.")
            details["effort"] = effort
        priced = not model or re.search("claude|opus|sonnet|haiku", model)
        version = done.stdout.split()[0]
        yield spec, AgentInfo(version=version, model=model, reports_cost=True if priced else None, details=details)

    async def converse(self, run: Run) -> None:
        stream = StreamParser(run)
        run.own_sandbox = not run.sandboxed and run.job.sandbox != "off" and self.has_own_sandbox()
        try:
            async with spawn(run) as child:
                await _send(child, _hook_request(["PreToolUse"] if run.job.probe else ["PermissionRequest", "Stop"]))
                invoked = _invoked_skill(run)
                async for prompt in run.turns():
                    message = _user_message(run, prompt, invoked)
                    stream.awaited_command = invoked is not None
                    await _send(child, message)
                    await _read_turn(child, stream)
                    stream.awaited_command = False
                    invoked = None
                await child.send("")
                with anyio.move_on_after(_EXIT_SECONDS):  # It may be saving a refreshed login.
                    await child.wait()
        finally:
            stream.close()
            ClaudeLogin()  # Tokens that were refreshed during the run are secrets too.

    def forced_prompt(self, skill: Bundle, prompt: str, folder: Path) -> str:
        if _is_command(skill):
            return f"/{skill.command or skill.name} {prompt}"
        body = skill.body.replace("${CLAUDE_SKILL_DIR}", folder.as_posix())
        return super().forced_prompt(skill.model_copy(update={"body": body}), prompt, folder)

    async def inspect_set_up(self, spec: AgentSpec) -> str:
        # Not `claude auth status`, which would renew an expired login.
        if source := ClaudeLogin().source:
            return source
        advice = "Run `claude auth login`, or set ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN."
        raise AgentError("auth", f"Claude Code has no login. {advice}")

    def model_hosts(self, spec: AgentSpec) -> list[str]:
        return ClaudeLogin().hosts

    def has_own_sandbox(self) -> bool:
        # On Linux it rests on bubblewrap, and is asked for only where that does not work.
        return sys.platform == "darwin" and shutil.which("sandbox-exec") is not None

    def listing_warnings(self, spec: AgentSpec, skills: Sequence[Bundle]) -> list[str]:
        return listing_warnings(spec.model or ClaudeLogin().variables.get("ANTHROPIC_MODEL"), skills)


def _is_command(skill: Bundle) -> bool:
    """Whether `/name` loads the skill. One with `paths` is no command until the agent has touched a matching file."""
    return skill.user_invocable and bool(re.fullmatch(r"[\w.-]+", skill.name)) and not frontmatter(skill).get("paths")


def _invoked_skill(run: Run) -> Bundle | None:
    """The forced skill, if the first message is a command that loads it."""
    return next((skill for skill in run.job.skills if skill.name == run.job.force and _is_command(skill)), None)


def _user_message(run: Run, prompt: str, invoked: Bundle | None) -> Message:
    """One user turn as Claude Code takes it. `invoked` is the skill whose command the prompt begins with."""
    message: Message = {"type": "user", "message": {"role": "user", "content": prompt}}
    if invoked:
        message["message"]["content"] = _command_content(run, invoked, prompt)
    elif prompt.startswith("/") and not _invokes_plugin(run, prompt):
        message["client_composed"] = True  # Or it would be run as one of Claude Code's commands.
    return message


def _command_content(run: Run, skill: Bundle, line: str) -> str | list[Message]:
    """A command and its prompt, in a form that changes the skill's body only if the skill asks for arguments.

    Claude Code fills `$1` with a word of what follows the command. It fills nothing from a block before the command.
    """
    numbered = re.search(r"\$\d+", skill.body)
    command, _, prompt = line.partition(" ")
    if not (numbered and prompt.strip()):
        return line
    if "$ARGUMENTS" in skill.body or frontmatter(skill).keys() & {"argument-hint", "arguments"}:
        run.note(
            f"{skill.name} asks for arguments, so Claude Code may replace {numbered[0]} with a word of the prompt."
        )
        return line
    return [{"type": "text", "text": prompt}, {"type": "text", "text": command}]


def _invokes_plugin(run: Run, prompt: str) -> bool:
    """Whether it is a command of a plugin that is under test as a whole. The baseline gets it as text."""
    around = run.job.surroundings
    if not (around and around.plugins) or around.skill:
        return False
    plugin = around.plugins[0]
    name = prompt.split()[0].removeprefix("/").rpartition(":")[2]
    skills = {place.rpartition("/")[2] for place in plugin.skills}
    return name in skills or any(f"/{file.path}".endswith(f"/commands/{name}.md") for file in plugin.files)


async def _send(child: Child, message: Message) -> None:
    await child.send(json.dumps(message) + "\n", close=False)


def _hook_request(events: Sequence[str]) -> Message:
    hooks = {event: [{"hookCallbackIds": [event]}] for event in events}
    request = {"subtype": "initialize", "hooks": hooks, "forwardSubagentText": True}
    return {"type": "control_request", "request_id": "hook", "request": request}


def _hook_output(stream: StreamParser, hook: Message) -> Message:
    match hook["hook_event_name"]:
        case "PermissionRequest":
            return stream.approver.answer_hook(hook["tool_name"], hook["tool_input"])
        case "Stop":  # Only hooks are told the effort.
            stream.effort = (hook.get("effort") or {}).get("level")
            return {}
    return stream.decide(hook)


async def _response_to(request: Message, stream: StreamParser) -> Message | None:
    """Our response to one of Claude Code's control requests, or None if it needs none."""
    match request.get("subtype"):
        case "hook_callback":
            return _hook_output(stream, request["input"])
        case "can_use_tool":
            decision = await stream.approver.answer_prompt(request["tool_name"], request["input"])
            if decision["behavior"] == "deny" and request["tool_name"] != "AskUserQuestion":
                stream.denied.add(request["tool_use_id"])
            return decision
    return None


async def _read_turn(child: Child, stream: StreamParser) -> None:
    """Read Claude Code's output up to the result of one user turn, and answer its requests on the way."""
    async for line in child.lines():
        message = parse_line(line)
        if message.get("type") == "control_request":
            decision = await _response_to(message["request"], stream)
            if decision is not None:
                response = {"subtype": "success", "request_id": message["request_id"], "response": decision}
                await _send(child, {"type": "control_response", "response": response})
        stream.read(message)
        if message.get("type") == "result":
            return
    code = await child.wait()
    said = redact(child.stderr).strip()[-1000:]
    if "unknown option" in said:
        raise AgentError("unavailable", f"This Claude Code is too old ({said}). Run `claude update`.")
    raise AgentError("crash", f"Claude Code exited with {code} before it answered. {said}".strip())
