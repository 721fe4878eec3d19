"""Codex's config.toml for one run."""

from collections.abc import Sequence
from typing import Literal

from skill_evals_runner.agents.base import Run
from skill_evals_runner.agents.grants import ToolGrants
from skill_evals_runner.agents.headless import Record, pick
from skill_evals_runner.job import AgentError

DESCRIPTIONS = "skill_descriptions"
"""The agent option that shows or hides the descriptions of skills."""

CodexSandbox = Literal["read-only", "workspace-write", "danger-full-access"]

_FEATURES_OFF = (
    *("plugins", "apps", "hooks", "memories", "goals", "daemon_auto_start", "api_key_model_discovery"),
    *("image_generation", "skill_mcp_dependency_install", "unbounded_connection_retries"),
)
_CACHES = (".cache", ".local", ".npm", ".cargo", ".m2", ".gradle", "go", "Library/Caches")
"""Where package managers write below a home."""


def sandbox_for(run: Run, grants: ToolGrants) -> CodexSandbox:
    """How Codex is to confine its own commands."""
    if not grants.tools:
        return "read-only"
    if run.sandboxed:
        return "danger-full-access"  # Its own sandbox cannot start inside ours.
    if not (grants.tools & {"Write", "Edit", "Bash"} or grants.commands):
        return "read-only"
    return "danger-full-access" if run.job.sandbox == "off" else "workspace-write"


def settings_for(run: Run, grants: ToolGrants, sandbox: CodexSandbox, withheld: Sequence[str]) -> Record:
    """The settings of one run. Its shell is not given the variables in `withheld`."""
    has_shell = bool(grants.tools)  # Codex reads files, and so skills, through its shell alone.
    features = dict.fromkeys(_FEATURES_OFF, False) | {"shell_tool": has_shell, "view_image": has_shell}
    if shown := run.job.agent.options.get(DESCRIPTIONS):
        features["omit_skill_descriptions"] = shown == "hidden"
    opened = _open_folders(run) if sandbox == "workspace-write" else []
    model: Record = {"model": run.job.agent.model} if run.job.agent.model else {}
    return model | {
        "approval_policy": "never",
        "sandbox_mode": sandbox,
        "sandbox_workspace_write": {"exclude_slash_tmp": True, "network_access": True, "writable_roots": opened},
        "shell_environment_policy": {"ignore_default_excludes": True, "exclude": list(withheld)},
        "allow_login_shell": False,  # A login shell would replace PATH.
        "web_search": "live" if "WebSearch" in grants.tools else "disabled",
        "agents": {"enabled": "Task" in grants.tools},
        "mcp_servers": {name: _server(server) for name, server in grants.servers.items()},
        "skills": {"bundled": {"enabled": False}},
        "features": features,
        "cli_auth_credentials_store": "file",
        "check_for_update_on_startup": False,
        "analytics": {"enabled": False},
        "feedback": {"enabled": False},
    }


def _open_folders(run: Run) -> list[str]:
    """Make and list the folders that Codex keeps read-only until a user approves, since a run has nobody to ask.

    The rest of the run's home stays closed, because Codex runs the shell's start-up files outside its sandbox.
    """
    folders = [run.folder / ".git", run.folder / ".agents", *(run.scratch / "home" / name for name in _CACHES)]
    opened = []
    for folder in folders:
        if folder.is_symlink():  # A link could lead anywhere.
            continue
        if not folder.exists():
            folder.mkdir(parents=True)
        opened.append(str(folder))
    return opened


def _server(server: Record) -> Record:
    if server.get("type") == "sse":
        raise AgentError("setup", "Codex cannot reach an MCP server of type `sse`. Use `http` or a command.")
    headers = {"http_headers": server["headers"]} if "headers" in server else {}
    always = {"required": True, "default_tools_approval_mode": "approve"}
    return pick(server, "command", "args", "env", "url") | headers | always
