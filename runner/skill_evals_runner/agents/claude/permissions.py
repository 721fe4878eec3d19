"""What Claude Code may do in a run: its settings, and our answer when it would ask a user."""

import os
import re
import sys
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from skill_evals_runner.agents.base import Run
from skill_evals_runner.events import PROTECTED
from skill_evals_runner.job import Job
from skill_evals_runner.staging.skills import plugin_roots, plugins_folder

_OWN_FILES = "Edit(./**)"
_PROBE_TOOLS = ("Bash", "Edit", "Read", "Skill", "WebFetch", "WebSearch", "Write")
"""What a model would weigh a skill against. A probe's shell runs only what Claude Code knows to be read-only."""
_PATH_ARGUMENTS = {"Write": "file_path", "Edit": "file_path", "NotebookEdit": "notebook_path"}
_UNCONFINED = {".claude", ".git"}
"""These can name commands that Claude Code runs outside its own sandbox, such as hooks."""


def mcp_servers(job: Job) -> dict[str, Any]:
    return dict((job.needs.mcp_config or {}).get("mcpServers", {}))


def _with_powershell(rules: list[str]) -> list[str]:
    """On Windows the shell tool may be PowerShell, so a rule for Bash is one for that too."""
    shell = [rule for rule in rules if rule.partition("(")[0] == "Bash" and sys.platform == "win32"]
    return [*rules, *(rule.replace("Bash", "PowerShell", 1) for rule in shell)]


def _allowed(job: Job) -> list[str]:
    mocked = [_server_rule(server) for server in job.needs.mocks.mcp]
    if job.probe:
        return ["Skill", _OWN_FILES, *mocked]
    tools = job.needs.allowed_tools
    if tools is None:
        tools = ("Bash", *map(_server_rule, mcp_servers(job)))
    # A bare Write or Edit would reach every file on the machine.
    rules = [_OWN_FILES if tool in ("Write", "Edit") else tool for tool in ("Skill", *tools, *job.extra_tools)]
    return list(dict.fromkeys(_with_powershell([*rules, *mocked])))


def _server_rule(server: str) -> str:
    return f"mcp__{re.sub(r'[^A-Za-z0-9_-]', '_', server)}"


def permission_flags(job: Job) -> list[str]:
    if job.probe:
        return ["--permission-mode", "dontAsk", "--tools", ",".join(_with_powershell([*_PROBE_TOOLS]))]
    # Not dontAsk, which would refuse a protected path before `answer_request` is asked.
    flags = ["--permission-mode", "acceptEdits" if job.needs.allowed_tools is None else "default"]
    if job.needs.user:  # This offers the question tool. It would offer plan mode too, which needs a user's approval.
        flags += ["--permission-prompt-tool", "stdio", "--disallowedTools=EnterPlanMode,ExitPlanMode"]
    return flags


def _plugin_rules(run: Run) -> list[str]:
    """Plugins lie outside the run folder. A user would say yes to reading one, and to writing its data."""
    if not plugin_roots(run.job, run.scratch):
        return []
    folder = "/" + re.sub(r"^(\w):", lambda drive: f"/{drive[1].lower()}", plugins_folder(run.scratch).as_posix())
    return [f"Read({folder}/**)", *([f"Edit({folder}/data/**)"] if _may_write(run.job) else [])]


def permission_settings(run: Run) -> dict[str, Any]:
    permissions = {"allow": [*_allowed(run.job), *_plugin_rules(run)]}
    if not run.own_sandbox:
        return {"permissions": permissions, "sandbox": {"enabled": False}}
    permissions["deny"] = [f"Read(/{path}{below})" for path in run.job.hidden for below in ("", "/**")]
    sandbox = {
        "enabled": True,
        "failIfUnavailable": True,
        "allowUnsandboxedCommands": False,
        "autoAllowBashIfSandboxed": False,
        "filesystem": {"denyRead": run.job.hidden},
        "network": {"allowedDomains": ["*"], "allowLocalBinding": True},
        # Lets programs reach the macOS service that verifies certificates, which those written in Go need.
        "enableWeakerNetworkIsolation": True,
    }
    return {"permissions": permissions, "sandbox": sandbox}


def answer_request(run: Run, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """The output of the PermissionRequest hook. An empty one leaves the call refused.

    Whatever the rules allow, Claude Code asks before it touches a protected path such as .vscode/ or .mcp.json. A user
    who had asked for that would agree, and so do we where a sandbox bounds the harm.
    """
    rules, data = _allowed(run.job), plugins_folder(run.scratch) / "data"
    if tool in _PATH_ARGUMENTS:
        written = str(arguments.get(_PATH_ARGUMENTS[tool], ""))
        if _in_folder(data, str(run.folder / written)) and _may_write(run.job):
            return _decision(behavior="allow")
        path = _in_folder(run.folder, written)
        if path is None or not (run.job.needs.allowed_tools is None or any(_covers(rule, path) for rule in rules)):
            return {}
        subject, escapes = path, not _UNCONFINED.isdisjoint(path.lower().split("/"))
    elif tool in ("Bash", "PowerShell") and {tool, f"{tool}(*)"} & set(rules):
        command = " ".join(str(arguments.get("command")).split())
        if data.as_posix() in command:  # A plugin's data is protected too, but each run has its own.
            return _decision(behavior="allow")
        subject, escapes = f"the command `{command[:100]}`", False
    else:
        return {}
    if run.sandboxed or (run.own_sandbox and not escapes):
        return _decision(behavior="allow")
    return _decision(behavior="deny", message=PROTECTED + subject)


async def answer_prompt(run: Run, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Our reply on the channel that a case with a `user` opens. The user answers questions, and approves nothing."""
    if tool != "AskUserQuestion":
        decision = answer_request(run, tool, arguments).get("hookSpecificOutput", {}).get("decision")
        return {"updatedInput": arguments} | (decision or {"behavior": "deny", "message": f"{tool} is not allowed."})
    asked = arguments["questions"]
    questions = [f"{item['question']}\n{item.get('header', '')}".strip() for item in asked]
    options = ["\n".join(f"- {o['label']}: {o.get('description', '')}" for o in i.get("options", ())) for i in asked]
    if (replies := await run.ask_user(questions, options)) is None:
        return {"behavior": "deny", "message": "The user has left, and answers no more questions."}
    answers = {item["question"]: reply for item, reply in zip(asked, replies, strict=True)}
    return {"behavior": "allow", "updatedInput": arguments | {"answers": answers}}


def _decision(**decision: Any) -> dict[str, Any]:
    return {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}}


def _may_write(job: Job) -> bool:
    return job.needs.allowed_tools is None or _OWN_FILES in _allowed(job)


def _in_folder(folder: Path, written: str) -> str | None:
    root, path = Path(os.path.realpath(folder)), Path(os.path.realpath(folder / written))
    return path.relative_to(root).as_posix() if path.is_relative_to(root) else None


def _covers(rule: str, path: str) -> bool:
    """Whether a rule such as `Edit(.vscode/**)` names this path of the run folder."""
    scope = re.fullmatch(r"(?:Edit|Write)\((?:\.?/)?(.+)\)", rule)
    return scope is not None and fnmatchcase(path, scope[1].removeprefix("**/"))
