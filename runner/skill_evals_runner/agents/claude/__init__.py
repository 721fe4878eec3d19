"""The `claude` agent: the real Claude Code, with the user's login and none of their configuration."""

import json
import re
import shutil
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any

import anyio

from skill_evals_runner.agents.base import Agent, Child, Run
from skill_evals_runner.agents.claude.listing import listing_warnings
from skill_evals_runner.agents.claude.login import VARIABLES, Login
from skill_evals_runner.agents.claude.stream import Message, StreamParser
from skill_evals_runner.agents.headless import parse_line
from skill_evals_runner.environment import endpoint, redact
from skill_evals_runner.job import RUN_DIR, AgentError, AgentInfo, AgentSpec, Bundle, Job
from skill_evals_runner.process import run_command, temporary_root
from skill_evals_runner.sandbox import program_files

_FLAGS = (
    *("--print", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"),
    *("--include-partial-messages", "--setting-sources", "project", "--strict-mcp-config", "--no-session-persistence"),
)
_ENVIRONMENT = {
    "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1",
    # These two would tell the model of a path or of the staged files, which differ from run to run.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS": "1",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_MAX_RETRIES": "6",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_TELEMETRY": "1",
}
_PROBE_TOOLS = "Bash,Edit,Read,Skill,WebFetch,WebSearch,Write"
"""What a model would weigh a skill against. A probe's shell runs only what Claude Code knows to be read-only."""
_OWN_FILES = "Edit(./**)"
_HOOK = {"subtype": "initialize", "hooks": {"PreToolUse": [{"hookCallbackIds": ["probe"]}]}}
_EXIT_SECONDS = 3


class Claude(Agent):
    """The adapter for Claude Code, which plays all of a run's turns in one process."""

    skills_folder = ".claude/skills"
    variables = VARIABLES

    @asynccontextmanager
    async def prepare(self, spec: AgentSpec) -> AsyncIterator[tuple[AgentSpec, AgentInfo]]:
        login = Login()
        env = login.environment() | _ENVIRONMENT
        done = await run_command([_program(), "--version"], cwd=temporary_root(), env=env, timeout=60)
        if done.code != 0 or not done.stdout.strip():
            said = redact(done.stderr).strip()[-500:]
            raise AgentError("unavailable", f"`claude --version` failed. Reinstall Claude Code. {said}".strip())
        model = spec.model or login.variables.get("ANTHROPIC_MODEL")
        details = {"provider": login.clouds[0].rpartition("_")[2].lower()} if login.clouds else {}
        details |= endpoint(login.variables.get("ANTHROPIC_BASE_URL"))
        priced = not model or re.search("claude|opus|sonnet|haiku", model)
        version = done.stdout.split()[0]
        yield spec, AgentInfo(version=version, model=model, reports_cost=True if priced else None, details=details)

    async def converse(self, run: Run) -> None:
        stream = StreamParser(run)
        run.own_sandbox = not run.sandboxed and run.job.sandbox != "off" and self.has_own_sandbox()
        try:
            async with _spawn(run) as child:
                if run.job.probe:
                    await _send(child, {"type": "control_request", "request_id": "hook", "request": _HOOK})
                invokes = _invokes_skill(run)
                async for prompt in run.turns():
                    message: Message = {"type": "user", "message": {"role": "user", "content": prompt}}
                    if prompt.startswith("/") and not invokes:
                        message["client_composed"] = True  # Or it would be run as one of Claude Code's commands.
                    invokes = False
                    await _send(child, message)
                    await _read_turn(child, stream)
                await child.send("")
                with anyio.move_on_after(_EXIT_SECONDS):  # It may be saving a refreshed login.
                    await child.wait()
        finally:
            stream.close()
            Login()  # Tokens that were refreshed during the run are secrets too.

    def forced_prompt(self, skill: Bundle, prompt: str, folder: Path) -> str:
        return f"/{skill.name} {prompt}" if _is_command(skill) else super().forced_prompt(skill, prompt, folder)

    def has_own_sandbox(self) -> bool:
        # On Linux it rests on bubblewrap, and is asked for only where that does not work.
        return sys.platform == "darwin" and shutil.which("sandbox-exec") is not None

    def listing_warnings(self, spec: AgentSpec, skills: Sequence[Bundle]) -> list[str]:
        return listing_warnings(spec.model or Login().variables.get("ANTHROPIC_MODEL"), skills)


def _program() -> str:
    if not (program := shutil.which("claude")):  # On Windows this finds claude.cmd too.
        raise AgentError(
            "unavailable",
            "Claude Code is not installed: there is no `claude` on PATH. "
            "Install it (npm install -g @anthropic-ai/claude-code), or choose another --agent.",
        )
    return str(Path(program).absolute())


def _is_command(skill: Bundle) -> bool:
    return skill.user_invocable and re.fullmatch(r"[\w.-]+", skill.name) is not None


def _invokes_skill(run: Run) -> bool:
    skill = next((skill for skill in run.job.skills if skill.name == run.job.force), None)
    if skill is None or not _is_command(skill):
        return False
    if found := re.search(r"(?<!\\)\$\d\b", skill.body):
        run.note(f"Claude Code replaces {found[0]} in the body of {skill.name} with a word of the prompt.")
    return True


def _spawn(run: Run) -> AbstractAsyncContextManager[Child]:
    job, login = run.job, Login()
    # Files, as claude.cmd would pass quoted JSON through cmd.exe.
    settings = _write(run.scratch / "settings.json", login.helpers | _settings(run))
    argv = [_program(), *_FLAGS, "--settings", str(settings)]
    argv += ["--max-turns", str(job.probe.steps if job.probe else job.max_turns)]
    argv += ["--permission-mode", "dontAsk" if job.probe or job.needs.allowed_tools is not None else "acceptEdits"]
    readable = login.readable()
    if job.probe:
        argv += ["--tools", _PROBE_TOOLS]
    if job.agent.model:
        argv += [f"--model={job.agent.model}"]
    if job.needs.mcp_config:
        config = json.loads(json.dumps(job.needs.mcp_config).replace(RUN_DIR, json.dumps(str(run.folder))[1:-1]))
        argv += ["--mcp-config", str(_write(run.scratch / "mcp.json", config))]
        for server in _servers(job).values():
            readable += program_files([str(server.get("command")), *map(str, server.get("args", ()))], job.hidden)
    env = login.variables | _ENVIRONMENT | {"CLAUDE_CODE_TMPDIR": str(run.scratch / "tmp")}
    if not login.is_subscription:
        # The system prompt would open with a tag made from the user's prompt. A subscription's billing may need it.
        env["CLAUDE_CODE_ATTRIBUTION_HEADER"] = "0"
    writable, stand_ins = [], {}
    if run.sandboxed:
        stand_ins[login.state_file] = _write(run.scratch / "state.json", login.account)
    if run.sandboxed and login.tokens_file.is_file():
        # A refresh token works once, so runs must take turns, by the lock that Claude Code keeps beside the tokens.
        shared = temporary_root() / "claude-login"
        shared.mkdir(exist_ok=True)
        env["CLAUDE_SECURESTORAGE_CONFIG_DIR"] = str(shared)
        stand_ins[shared / login.tokens_file.name] = login.tokens_file
        writable = [shared, login.tokens_file]
    return run.spawn(argv, env=env, readable=readable, writable=writable, stand_ins=stand_ins, interrupt=True)


def _servers(job: Job) -> dict[str, Any]:
    return dict((job.needs.mcp_config or {}).get("mcpServers", {}))


def _allowed(job: Job) -> list[str]:
    if job.probe:
        return ["Skill", _OWN_FILES]
    tools = job.needs.allowed_tools
    if tools is None:
        tools = ("Bash", *(f"mcp__{re.sub(r'[^A-Za-z0-9_-]', '_', server)}" for server in _servers(job)))
    # A bare Write or Edit would reach every file on the machine.
    rules = (_OWN_FILES if tool in ("Write", "Edit") else tool for tool in ("Skill", *tools, *job.extra_tools))
    return list(dict.fromkeys(rules))


def _settings(run: Run) -> dict[str, Any]:
    permissions = {"allow": _allowed(run.job)}
    if not run.own_sandbox:
        return {"permissions": permissions, "sandbox": {"enabled": False}}
    permissions["deny"] = [f"Read(/{path}{below})" for path in run.job.hidden for below in ("", "/**")]
    sandbox = {
        "enabled": True,
        "failIfUnavailable": True,
        "allowUnsandboxedCommands": False,
        "autoAllowBashIfSandboxed": False,
        "filesystem": {"denyRead": run.job.hidden},
    }
    return {"permissions": permissions, "sandbox": sandbox}


def _write(path: Path, content: object) -> Path:
    path.write_text(json.dumps(content), encoding="utf-8")
    return path


async def _send(child: Child, message: Message) -> None:
    await child.send(json.dumps(message) + "\n", close=False)


async def _read_turn(child: Child, stream: StreamParser) -> None:
    async for line in child.lines():
        message = parse_line(line)
        if message.get("type") == "control_request" and message["request"]["subtype"] == "hook_callback":
            decision = stream.decide(message["request"]["input"])
            response = {"subtype": "success", "request_id": message["request_id"], "response": decision}
            await _send(child, {"type": "control_response", "response": response})
        stream.read(message)
        if message.get("type") == "result":
            return
    code, said = await child.wait(), redact(child.stderr).strip()[-1000:]
    if "unknown option" in said:
        raise AgentError("unavailable", f"This Claude Code is too old ({said}). Run `claude update`.")
    raise AgentError("crash", f"Claude Code exited with {code} before it answered. {said}".strip())
