"""Starting Claude Code for one run: its flags, variables and settings, and what the sandbox lets through."""

import json
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from skill_evals_runner.agents.base import Child, Run
from skill_evals_runner.agents.claude.login import ClaudeLogin
from skill_evals_runner.agents.claude.permissions import permission_flags, permission_settings
from skill_evals_runner.job import RUN_DIR, AgentError
from skill_evals_runner.simulation.stubs import tool_shell_file
from skill_evals_runner.staging.skills import plugin_options, plugin_roots, plugins_folder

_FLAGS = (
    *("--print", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"),
    *("--include-partial-messages", "--setting-sources", "project", "--strict-mcp-config", "--no-session-persistence"),
    "--replay-user-messages",  # Only this shows whether a /command was expanded.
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


def find_program() -> str:
    program = shutil.which("claude")  # On Windows this finds claude.cmd too.
    if not program:
        raise AgentError(
            "unavailable",
            "Claude Code is not installed: there is no `claude` on PATH. "
            "Install it (npm install -g @anthropic-ai/claude-code), or choose another --agent.",
        )
    return str(Path(program).absolute())


@asynccontextmanager
async def spawn(run: Run) -> AsyncIterator[Child]:
    """Start Claude Code for one run, with the user's login lent to it."""
    job = run.job
    login = ClaudeLogin()
    argv = _command_line(run, login)
    env = _variables(run, login)
    readable = login.readable()
    stand_ins = {login.state_file: _write(run.scratch / "state.json", login.account)} if run.sandboxed else {}
    # As a mount of its own, the folder that we keep writing to cannot be swapped for a link out of the sandbox.
    tokens = run.scratch / "login"
    async with (
        login.lent(argv[0], tokens, job.needs.servers) as (storage, waited),
        run.spawn(
            argv, env=env | storage, readable=readable, writable=[tokens], stand_ins=stand_ins, interrupt=True
        ) as child,
    ):
        run.discount(waited)
        yield child


def _command_line(run: Run, login: ClaudeLogin) -> list[str]:
    """Claude Code's arguments. JSON is passed in files, since claude.cmd would send its quotes through cmd.exe."""
    job = run.job
    settings = _write(run.scratch / "settings.json", _settings(run, login))
    argv = [find_program(), *_FLAGS, "--settings", str(settings), "--max-turns", str(job.step_limit)]
    argv += permission_flags(job)
    if effort := job.agent.options.get("effort"):
        argv += [f"--effort={effort}"]
    if job.ceiling:
        argv += ["--max-budget-usd", f"{max(job.ceiling.usd, 1e-6):.6f}"]  # It refuses zero.
    if job.agent.model:
        argv += [f"--model={job.agent.model}"]
    if job.needs.mcp_config:
        folder_in_json = json.dumps(str(run.folder))[1:-1]
        config = json.loads(json.dumps(job.needs.mcp_config).replace(RUN_DIR, folder_in_json))
        argv += ["--mcp-config", str(_write(run.scratch / "mcp.json", config))]
    if roots := plugin_roots(job, run.scratch):
        argv += ["--include-hook-events", *(f"--plugin-dir={root}" for root in roots.values())]
    return argv


def _settings(run: Run, login: ClaudeLogin) -> dict[str, Any]:
    settings = login.helpers | permission_settings(run)
    options = {f"{name}@inline": {"options": values} for name, values in plugin_options(run.job).items() if values}
    if options:
        settings["pluginConfigs"] = options
    return settings


def _variables(run: Run, login: ClaudeLogin) -> dict[str, str]:
    job = run.job
    env = {name: value for name, value in login.network.items() if name not in job.needs.env}
    env |= login.variables | ENVIRONMENT | {"CLAUDE_CODE_TMPDIR": str(run.scratch / "tmp")}
    if plugin_roots(job, run.scratch):
        # Or all runs would share the data folder of the user's own copy of the plugin.
        env["CLAUDE_CODE_PLUGIN_CACHE_DIR"] = str(plugins_folder(run.scratch))
    if job.needs.mocks.commands:
        env["CLAUDE_ENV_FILE"] = str(tool_shell_file(run.scratch))  # Its shell reads this after the user's profile.
    if not login.is_subscription:
        # The system prompt would open with a tag made from the user's prompt. A subscription's billing may need it.
        env["CLAUDE_CODE_ATTRIBUTION_HEADER"] = "0"
    return env


def _write(path: Path, content: object) -> Path:
    path.write_text(json.dumps(content), encoding="utf-8")
    return path
