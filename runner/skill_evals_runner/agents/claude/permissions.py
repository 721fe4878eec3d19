"""What Claude Code may do in a run: its settings, and our answer when it would ask a user."""

import os
import re
import sys
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from skill_evals_runner.agents.base import Run
from skill_evals_runner.job import Job
from skill_evals_runner.staging.skills import plugin_roots, plugins_folder

_OWN_FILES = "Edit(./**)"
_PROBE_TOOLS = ("Bash", "Edit", "Read", "Skill", "WebFetch", "WebSearch", "Write")
"""What a model would weigh a skill against. A probe's shell runs only what Claude Code knows to be read-only."""
_PATH_ARGUMENTS = {"Write": "file_path", "Edit": "file_path", "NotebookEdit": "notebook_path"}
_UNCONFINED = {".claude", ".git"}
"""These can name commands that Claude Code runs outside its own sandbox, such as hooks."""
_Decision = dict[str, str]
_ALLOW: _Decision = {"behavior": "allow"}


def _with_powershell(rules: list[str]) -> list[str]:
    """The rules and, on Windows, each rule for Bash again for PowerShell, which may be the shell tool there."""
    if sys.platform != "win32":
        return rules
    shell = [rule for rule in rules if rule.partition("(")[0] == "Bash"]
    return [*rules, *(rule.replace("Bash", "PowerShell", 1) for rule in shell)]


def _allowed(job: Job) -> list[str]:
    mocked = [_server_rule(server) for server in job.needs.mocks.mcp]
    if job.probe:
        return ["Skill", _OWN_FILES, *mocked]
    tools = job.needs.allowed_tools
    if tools is None:
        tools = ("Bash", *map(_server_rule, job.needs.servers))
    # A bare Write or Edit would reach every file on the machine.
    rules = [_OWN_FILES if tool in ("Write", "Edit") else tool for tool in ("Skill", *tools, *job.extra_tools)]
    return list(dict.fromkeys(_with_powershell([*rules, *mocked])))


def _server_rule(server: str) -> str:
    return f"mcp__{re.sub(r'[^A-Za-z0-9_-]', '_', server)}"


def permission_flags(job: Job) -> list[str]:
    if job.probe:
        return ["--permission-mode", "dontAsk", "--tools", ",".join(_with_powershell([*_PROBE_TOOLS]))]
    # Not dontAsk, which would refuse a protected path before the `Approver` is asked.
    flags = ["--permission-mode", "acceptEdits" if job.needs.allowed_tools is None else "default"]
    if job.needs.user:  # This offers the question tool. It would offer plan mode too, which needs a user's approval.
        flags += ["--permission-prompt-tool", "stdio", "--disallowedTools=EnterPlanMode,ExitPlanMode"]
    return flags


def _plugin_rules(run: Run) -> list[str]:
    """Rules for reading the plugins and writing their data. They lie outside the run folder, but a user would agree."""
    if not plugin_roots(run.job, run.scratch):
        return []
    folder = "/" + re.sub(r"^(\w):", lambda drive: f"/{drive[1].lower()}", plugins_folder(run.scratch).as_posix())
    rules = [f"Read({folder}/**)"]
    if _may_write(run.job):
        rules.append(f"Edit({folder}/data/**)")
    return rules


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


class Approver:
    """Answers Claude Code in one run, wherever it would ask a user for permission."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._refusals: dict[str, str] = {}
        """Each message with which a protected call was refused, and the path or command that it was about."""

    def answer_hook(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """The output of the PermissionRequest hook. An empty one leaves the call refused."""
        decision = self._decide(tool, arguments)
        if not decision:
            return {}
        return {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}}

    async def answer_prompt(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Our reply on the channel that a case with a `user` opens. That user answers, and approves nothing."""
        if tool == "AskUserQuestion":
            return await self._ask_user(arguments)
        decision = self._decide(tool, arguments) or {"behavior": "deny", "message": f"{tool} is not allowed."}
        return {"updatedInput": arguments} | decision

    def protected_subject(self, output: str) -> str | None:
        """What a denied call was about, if it was refused as protected.

        The hook is not told which call it decides. But the message that it gave comes back in that call's output.
        """
        sent = [message for message in self._refusals if message in output]
        return self._refusals[max(sent, key=len)] if sent else None

    def _decide(self, tool: str, arguments: dict[str, Any]) -> _Decision | None:
        """Allow or refuse a call that the rules allow, but that Claude Code asks about. None for any other call."""
        if tool in _PATH_ARGUMENTS:
            return self._decide_write(str(arguments.get(_PATH_ARGUMENTS[tool], "")))
        rules = _allowed(self._run.job)
        if tool in ("Bash", "PowerShell") and (tool in rules or f"{tool}(*)" in rules):
            return self._decide_command(" ".join(str(arguments.get("command")).split()))
        return None

    def _decide_write(self, written: str) -> _Decision | None:
        job = self._run.job
        if _in_folder(self._plugin_data, str(self._run.folder / written)) and _may_write(job):
            return _ALLOW
        path = _in_folder(self._run.folder, written)
        if path is None:
            return None
        if job.needs.allowed_tools is not None and not any(_covers(rule, path) for rule in _allowed(job)):
            return None
        return self._decide_protected(path, escapes=not _UNCONFINED.isdisjoint(path.lower().split("/")))

    def _decide_command(self, command: str) -> _Decision:
        if self._plugin_data.as_posix() in command:  # A plugin's data is protected too, but each run has its own.
            return _ALLOW
        return self._decide_protected(f"the command `{command[:100]}`", escapes=False)

    def _decide_protected(self, subject: str, *, escapes: bool) -> _Decision:
        """Allow the call where a sandbox bounds the harm. One that `escapes` is not bounded by Claude Code's own.

        Whatever the rules allow, Claude Code asks before it touches a protected path such as .vscode/ or .mcp.json. A
        user who had asked for that would agree.
        """
        if self._run.sandboxed or (self._run.own_sandbox and not escapes):
            return _ALLOW
        message = f"Only a user can approve this, whatever the permission rules allow: {subject}"
        self._refusals[message] = subject
        return {"behavior": "deny", "message": message}

    @property
    def _plugin_data(self) -> Path:
        return plugins_folder(self._run.scratch) / "data"

    async def _ask_user(self, arguments: dict[str, Any]) -> dict[str, Any]:
        asked = arguments["questions"]
        questions = [f"{item['question']}\n{item.get('header', '')}".strip() for item in asked]
        replies = await self._run.ask_user(questions, [_options_of(item) for item in asked])
        if replies is None:
            return {"behavior": "deny", "message": "The user has left, and answers no more questions."}
        answers = {item["question"]: reply for item, reply in zip(asked, replies, strict=True)}
        return {"behavior": "allow", "updatedInput": arguments | {"answers": answers}}


def _options_of(question: dict[str, Any]) -> str:
    options = question.get("options", ())
    return "\n".join(f"- {option['label']}: {option.get('description', '')}" for option in options)


def _may_write(job: Job) -> bool:
    return job.needs.allowed_tools is None or _OWN_FILES in _allowed(job)


def _in_folder(folder: Path, written: str) -> str | None:
    """The path relative to the folder once its links are followed, or None if it leads out."""
    root = Path(os.path.realpath(folder))
    path = Path(os.path.realpath(folder / written))
    return path.relative_to(root).as_posix() if path.is_relative_to(root) else None


def _covers(rule: str, path: str) -> bool:
    """Whether a rule such as `Edit(.vscode/**)` names this path of the run folder."""
    scope = re.fullmatch(r"(?:Edit|Write)\((?:\.?/)?(.+)\)", rule)
    return scope is not None and fnmatchcase(path, scope[1].removeprefix("**/"))
