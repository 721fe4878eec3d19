"""Claude Code's `stream-json` output, read into events and errors."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from skill_evals_runner.agents.base import Run
from skill_evals_runner.agents.claude.permissions import Approver
from skill_evals_runner.agents.claude.usage import RequestUsage, UsageTracker, usage_limit_of
from skill_evals_runner.events import AgentText, Answer, SkillLoad, ToolCall, ToolResult
from skill_evals_runner.job import AgentError, ErrorKind, Plugin, ServersNotStarted, ceiling_reached, kind_of_status

Message = dict[str, Any]

_EARLY_RETRIES = 2
"""While nothing is paid for, the caller can retry as cheaply, and it knows how busy the provider is."""
_KINDS: dict[str | None, ErrorKind] = {
    "authentication_failed": "auth",
    "billing_error": "billing",
    "model_not_found": "model",
    "rate_limit": "rate_limit",
    "overloaded": "rate_limit",
    "invalid_request": "request",
    "max_output_tokens": "request",
}
_ADVICE = {
    "auth": " Check ANTHROPIC_API_KEY, or unset it and log in with `claude auth login`.",
    "billing": " Add credit to the account, or use another key.",
    "model": " Check --model, and `model` in the skill's frontmatter.",
}
_BASE_DIRECTORY = re.compile(r"Base directory for this skill: (.+)")
_SHELL_FAILED = re.compile(r"Shell command (permission check )?failed for pattern (\".*?\"): (.*)", re.DOTALL)
_BROKEN_HOOK = re.compile(r"No such file|not found|can(no|')t open|Traceback|Syntax error", re.IGNORECASE)
_HARMLESS = {"Read", "Glob", "Grep", "Skill"}


class StreamParser:
    """Reads the messages of one conversation, emits their events, and raises `AgentError` for a failure."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.approver = Approver(run)
        self._tracker = UsageTracker()
        self._step = 0
        self._streaming = RequestUsage("")
        self._error: str | None = None
        self.effort: str | None = None
        self._plan_limit: Message = {}
        self.denied: set[str] = set()
        self._asked: dict[str, SkillLoad] = {}
        """Calls for a probe's skill. Emitting one ends the run, so it waits until the request's cost is known."""
        self._stopped = self._skill_loaded = self._paid = False
        self.awaited_command = False
        """The message that was just sent is a /command that must load the forced skill."""

    def read(self, message: Message) -> None:
        match message.get("type"), message.get("subtype"):
            case "stream_event", _:
                self._partial(message["event"])
            case "assistant", _:
                self._assistant(message)
            case "user", _ if not self._run.ended:  # Our interruption shows as a tool call that the user refused.
                self._user(message)
            case "result", _:
                self._result(message)
            case "rate_limit_event", _:
                self._plan_limit = message.get("rate_limit_info") or {}
            case "system", "init":
                self._check_start(message)
            case "system", "hook_response":
                self._hook(message)
            case "system", "api_retry":
                self._retry(message)
            case "system", "permission_denied":
                self.denied.add(message["tool_use_id"])
            case "system", "model_fallback":
                self._run.note(
                    f"Claude Code fell back from {message['original_model']} to {message['fallback_model']}."
                )
            case "system", "task_progress":
                self._run.progress()

    def close(self) -> None:
        """Emit what was held back, however the conversation ended."""
        for usage in self._tracker.settle({}):
            self._run.emit(usage)
        self._report_trigger()

    def decide(self, hook: Message) -> Message:
        """A probe's answer to the hook that Claude Code calls before each tool."""
        refusal = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "deny"}}
        if hook["tool_name"] == "Skill" and self._is_probed(hook["tool_input"]):
            self._stopped = True
            return refusal | {"continue": False}
        # The skill that came first may have granted tools through its `allowed-tools`.
        self._skill_loaded |= hook["tool_name"] == "Skill"
        return refusal if self._skill_loaded and hook["tool_name"] not in _HARMLESS else {}

    def _partial(self, event: Message) -> None:
        if event["type"] == "message_start":
            self._streaming = self._request(event["message"])
        elif event["type"] == "message_delta":
            self._streaming.update(event.get("usage") or {})
            self._streaming.final = True
        if event["type"] != "ping":
            self._run.progress()

    def _request(self, reply: Message) -> RequestUsage:
        self._paid = True
        request = self._tracker.open.setdefault(reply["id"], RequestUsage(reply["model"]))
        request.update(reply.get("usage") or {})
        return request

    def _assistant(self, message: Message) -> None:
        reply = message["message"]
        main = not message.get("parent_tool_use_id")
        if reply["model"] == "<synthetic>":
            self._error = message.get("error")
            return
        request = self._request(reply)
        if request.step is None:  # Counted at its first block, so that a stream that broke off is no model turn.
            if main:
                self._step += 1
            request.step = self._step or None
        for block in reply["content"]:
            if block["type"] == "text" and main and block["text"].strip():
                self._run.emit(AgentText(text=block["text"], step=request.step))
            elif block["type"] == "tool_use":
                self._call(block, request.step, main)

    def _call(self, block: Message, step: int | None, main: bool) -> None:
        arguments = block["input"] if isinstance(block["input"], dict) else {}
        loads = block["name"] == "Skill"
        self._run.emit(ToolCall(id=block["id"], name=block["name"], input=arguments, loads_skill=loads, step=step))
        if loads:
            load = SkillLoad(skill=self._skill_named(arguments), step=step)
            if main and self._is_probed(arguments):
                self._asked[block["id"]] = load
            else:
                self._run.emit(load)

    def _skill_named(self, arguments: Message) -> str:
        command = str(arguments.get("skill", "")).strip().removeprefix("/")
        around = self._run.job.surroundings
        return around.name_of(command) if around else command

    def _check_start(self, init: Message) -> None:
        """Raise `AgentError` if an MCP server or a plugin did not start."""
        failed = [item["name"] for item in init.get("mcp_servers", ()) if item["status"] == "failed"]
        if failed:
            raise ServersNotStarted(failed)
        if self._run.job.surroundings:
            self._check_plugins(init, self._run.job.surroundings.plugins)

    def _check_plugins(self, init: Message, staged: Sequence[Plugin]) -> None:
        loaded = {plugin["name"] for plugin in init.get("plugins") or ()}
        errors = init.get("plugin_errors") or ()
        # The baseline lacks the skill's folder, which the manifest may list.
        said = [error["message"] for error in errors if error.get("type") != "path-not-found"]
        for plugin in staged:
            if plugin.name not in loaded:
                why = " ".join(said)
                raise AgentError("setup", f"Claude Code did not load the plugin {plugin.name}. {why}".strip())
            for message in said:
                self._run.note(f"Claude Code loaded only part of a plugin: {message}")

    def _hook(self, response: Message) -> None:
        """Record a hook that broke.

        Exit code 2 is how a hook blocks on purpose, but also how Python and sh say that its script is missing.
        """
        code = response.get("exit_code")
        said = " ".join(str(response.get("stderr") or "").split())
        if code and (code != 2 or _BROKEN_HOOK.search(said)) and not self._run.ended:
            said = said.replace(str(self._run.scratch), "")[-300:]
            self._run.failed_hooks.append(f"{response.get('hook_name')} exited with {code}: {said}".removesuffix(": "))

    def _is_probed(self, arguments: Message) -> bool:
        return self._run.job.probe is not None and self._skill_named(arguments) == self._run.job.probe.skill

    def _user(self, message: Message) -> None:
        content = message["message"]["content"]
        if message.get("isReplay"):  # Our own message, as the model got it.
            awaited = self.awaited_command
            self.awaited_command = False
            if awaited and _text_of(content).startswith("/"):
                raise self._undelivered(f"Claude Code did not know {_text_of(content).split()[0]} as a command.")
            return
        if not isinstance(content, list):
            return
        for block in content:
            if block["type"] == "text" and message.get("isSynthetic"):
                self._check_origin(block["text"])
            elif block["type"] == "tool_result":
                self._tool_result(block, message.get("tool_result_meta", ()))

    def _tool_result(self, block: Message, details: Sequence[Message]) -> None:
        call = block["tool_use_id"]
        if call in self._asked:
            if not self._stopped:  # The call failed before it reached our hook.
                self._report_trigger()
            return
        about_call: Message = next((item for item in details if item["id"] == call), {})
        denied = call in self.denied or about_call.get("non_execution_kind") == "permission-rule"
        output = _text_of(block.get("content"))
        result = ToolResult(
            id=call,
            output=output,
            is_error=bool(block.get("is_error")),
            denied=denied,
            protected=self.approver.protected_subject(output) if denied else None,
            step=self._step or None,
        )
        self._run.emit(result)

    def _check_expansion(self, said: str) -> None:
        """Raise `AgentError` if a !`command` in the skill failed, which makes Claude Code give up loading it."""
        if found := _SHELL_FAILED.match(said):
            what = "was refused; allow it in allowed_tools" if found[1] else "failed"
            reason = " ".join(found[3].partition(" IMPORTANT: ")[0].removeprefix("[stderr]").split())[:500]
            raise self._undelivered(f"The command {found[2]} in it {what}. Claude Code said: {reason}")

    def _undelivered(self, why: str) -> AgentError:
        return AgentError("setup", f"The skill's instructions never reached the model. {why}")

    def _check_origin(self, text: str) -> None:
        if found := _BASE_DIRECTORY.match(text):
            origin = Path(found[1].strip())
            if not origin.is_relative_to(self._run.folder.parent) and "bundled-skills" not in origin.parts:
                raise AgentError("isolation", f"Claude Code loaded a skill from {origin}, outside the run's folder.")

    def _report_trigger(self) -> None:
        if self._asked:
            first = next(iter(self._asked.values()))
            self._run.emit(first)
        self._asked.clear()

    def _retry(self, message: Message) -> None:
        status = message.get("error_status")
        error = _failure(message.get("error"), status, f"the API answered {status}" if status else "")
        kind = error.failure.kind
        self._run.throttled |= kind == "rate_limit"
        if message["attempt"] > _EARLY_RETRIES and (kind == "auth" or not self._paid):
            wait = message["retry_delay_ms"] / 1000 if kind == "rate_limit" else None
            raise AgentError(kind, str(error), wait)

    def _result(self, message: Message) -> None:
        totals = message.get("modelUsage") or {}
        said = message.get("result") or ""
        for usage in self._tracker.settle(totals):
            self._run.emit(usage)
        if self._asked:
            self._report_trigger()
        elif message["subtype"] == "error_max_turns":
            self._run.out_of_turns = True
        elif message["subtype"] == "error_max_budget_usd" and self._run.job.ceiling:
            raise ceiling_reached(self._run.job.ceiling)
        else:
            self._require_success(message, said, asked_model=bool(totals) or self._paid)
            self._run.emit(Answer(text=said, effort=self.effort, step=self._step or None))

    def _require_success(self, result: Message, said: str, asked_model: bool) -> None:
        """Raise `AgentError` unless the result that ends a turn holds the model's answer."""
        if result["subtype"] != "success":
            reasons = "; ".join(result.get("errors") or [result["subtype"]])
            raise AgentError("crash", f"Claude Code stopped: {reasons}")
        if result.get("is_error"):
            limit = usage_limit_of(result, self._plan_limit)
            raise limit or _failure(self._error, result.get("api_error_status"), said)
        if not asked_model:
            self._check_expansion(said)
            raise AgentError("request", f"Claude Code never asked the model. It said: {said.strip()}")


def _failure(error: str | None, status: int | None, said: str) -> AgentError:
    kind = _kind_of(error, status)
    said = said or "the API cannot be reached. Check the network, and ANTHROPIC_BASE_URL if it is set"
    return AgentError(kind, f"Claude Code: {said.strip().rstrip('.')}.{_ADVICE.get(kind, '')}")


def _kind_of(error: str | None, status: int | None) -> ErrorKind:
    if status == 529:
        return "rate_limit"
    if error in _KINDS:
        return _KINDS[error]
    return kind_of_status(status) if status else "server"


def _text_of(content: str | list[Message] | None) -> str:
    if isinstance(content, list):
        return "\n".join(block.get("text", f"[{block['type']}]") for block in content)
    return content or ""
