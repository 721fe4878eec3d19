"""What Claude Code may do in a run, as its settings say it."""

import re
from typing import Any

from skill_evals_runner.agents.base import Run
from skill_evals_runner.job import Job

_OWN_FILES = "Edit(./**)"


def mcp_servers(job: Job) -> dict[str, Any]:
    return dict((job.needs.mcp_config or {}).get("mcpServers", {}))


def _allowed(job: Job) -> list[str]:
    if job.probe:
        return ["Skill", _OWN_FILES]
    tools = job.needs.allowed_tools
    if tools is None:
        tools = ("Bash", *(f"mcp__{re.sub(r'[^A-Za-z0-9_-]', '_', server)}" for server in mcp_servers(job)))
    # A bare Write or Edit would reach every file on the machine.
    rules = (_OWN_FILES if tool in ("Write", "Edit") else tool for tool in ("Skill", *tools, *job.extra_tools))
    return list(dict.fromkeys(rules))


def permission_settings(run: Run) -> dict[str, Any]:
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
