"""Starting Claude Code for one run: its flags, variables and settings, and what the sandbox lets through."""

import json
import shutil
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from skill_evals_runner.agents.base import Child, Run
from skill_evals_runner.agents.claude.login import Login
from skill_evals_runner.agents.claude.permissions import mcp_servers, permission_settings
from skill_evals_runner.job import RUN_DIR, AgentError
from skill_evals_runner.process import temporary_root
from skill_evals_runner.sandbox import program_files

_FLAGS = (
    *("--print", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"),
    *("--include-partial-messages", "--setting-sources", "project", "--strict-mcp-config", "--no-session-persistence"),
)
ENVIRONMENT = {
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


def find_program() -> str:
    if not (program := shutil.which("claude")):  # On Windows this finds claude.cmd too.
        raise AgentError(
            "unavailable",
            "Claude Code is not installed: there is no `claude` on PATH. "
            "Install it (npm install -g @anthropic-ai/claude-code), or choose another --agent.",
        )
    return str(Path(program).absolute())


def spawn(run: Run) -> AbstractAsyncContextManager[Child]:
    job, login = run.job, Login()
    # Files, as claude.cmd would pass quoted JSON through cmd.exe.
    settings = _write(run.scratch / "settings.json", login.helpers | permission_settings(run))
    argv = [find_program(), *_FLAGS, "--settings", str(settings)]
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
        for server in mcp_servers(job).values():
            readable += program_files([str(server.get("command")), *map(str, server.get("args", ()))], job.hidden)
    env = login.variables | ENVIRONMENT | {"CLAUDE_CODE_TMPDIR": str(run.scratch / "tmp")}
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


def _write(path: Path, content: object) -> Path:
    path.write_text(json.dumps(content), encoding="utf-8")
    return path
