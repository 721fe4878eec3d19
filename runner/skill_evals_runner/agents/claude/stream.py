"""Claude Code's `stream-json` output, read into events and errors."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from skill_evals_runner.agents.base import Run
from skill_evals_runner.agents.claude.listing import BuiltInSkills
from skill_evals_runner.agents.claude.permissions import Approver
from skill_evals_runner.agents.claude.schema import IGNORED_BLOCKS, IGNORED_EVENTS, MODEL_SWITCHES
from skill_evals_runner.agents.claude.usage import RequestUsage, UsageTracker, usage_limit_of
from skill_evals_runner.agents.recorder import EventRecorder, model_refused
from skill_evals_runner.calls.actions import UseSkill
from skill_evals_runner.calls.skill_loads import skill_named
from skill_evals_runner.job import AgentError, ErrorKind, Plugin, ServersNotStarted, ceiling_reached, kind_of_status
from skill_evals_runner.usage_limits import BILLING_ADVICE

Message = dict[str, Any]

_EARLY_RETRIES = 2
"""While nothing is paid for, the caller can retry as cheaply, and it knows how busy the provider is."""
_KINDS: dict[str | None, ErrorKind] = {
    "authentication_failed": "auth",
    "oauth_org_not_allowed": "auth",
    "verification_required": "auth",
    "cloud_credential_error": "auth",
    "billing_error": "billing",
    "account_on_hold": "billing",
    "model_not_found": "model",
    "rate_limit": "rate_limit",
    "overloaded": "rate_limit",
    "invalid_request": "request",
}
_ADVICE = {
    "auth": " Check ANTHROPIC_API_KEY, or unset it and log in with `claude auth login`.",
    "billing": BILLING_ADVICE,
    "model": " Check --model, and `model` in the skill's frontmatter.",
}
_BASE_DIRECTORY = re.compile(r"Base directory for this skill: (.+)")
_SHELL_FAILED = re.compile(r"Shell command (permission check )?failed for pattern (\".*?\"): (.*)", re.DOTALL)
_BROKEN_HOOK = re.compile(r"No such file|not found|can(no|')t open|Traceback|Syntax error", re.IGNORECASE)
_FORK = "forked-command-"
"""The parent of the messages of a command with `context: fork`, which answers the user in the agent's place."""
_HARMLESS = {"Read", "Glob", "Grep", "Skill"}


class StreamParser:
    """Reads the messages of one conversation, emits their events, and raises `AgentError` for a failure."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.approver = Approver(run)
        self._tracker = UsageTracker()
        self._recorder = EventRecorder(run)
        self._built_in = BuiltInSkills(run.job.skills)
        self._streaming = RequestUsage("")
        self._writes_call = False
        """The block that is being streamed is a tool call, so a reply that breaks off has finished its text."""
        self._failed: Message = {}
        """The message in which Claude Code said why the last request failed, if it did."""
        self._ends_in_text: str | None = None
        """The id of the reply whose latest block is text."""
        self.effort: str | None = None
        self._plan_limit: Message = {}
        self.denied: set[str] = set()
        self._asked: set[str] = set()
        """The calls for a probe's skill. Their load ends the run, so it waits until the request's cost is known."""
        self._stopped = self._skill_loaded = self._paid = False
        self.awaited_command = False
        """The message that was just sent is a /command that must load the forced skill."""

    def read(self, message: Message) -> None:
        match message.get("type"):
            case "stream_event":
                self._partial(message["event"])
            case "assistant":
                self._assistant(message)
            case "user":
                if not self._run.ended:  # Our interruption shows as a tool call that the user refused.
                    self._user(message)
            case "result":
                self._result(message)
            case "system":
                self._system(message)
            case "rate_limit_event":
                self._plan_limit = message.get("rate_limit_info") or {}
            case "control_response":
                self._built_in.learn(message["response"].get("response") or {})
            case str(other) if other not in IGNORED_EVENTS:
                self._recorder.unknown(other)

    def _system(self, message: Message) -> None:
        match message.get("subtype"):
            case "init":
                self._check_start(message)
            case "hook_response":
                self._hook(message)
            case "api_retry":
                self._retry(message)
            case "permission_denied":
                self.denied.add(message["tool_use_id"])
            case "task_progress":
                self._run.progress()
            case "commands_changed":
                self._built_in.learn(message)
            case switch if switch in MODEL_SWITCHES:
                models = f"from {message.get('original_model')} to {message.get('fallback_model')}"
                self._run.note(f"Claude Code fell back {models}{MODEL_SWITCHES[switch]}.")
            case other if f"system/{other}" not in IGNORED_EVENTS:
                self._recorder.unknown(f"system/{other}")

    def close(self) -> None:
        """Emit what was held back, however the conversation ended."""
        for usage in self._tracker.settle({}):
            self._run.emit(usage)
        self._recorder.announce_loads()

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
            self._writes_call = False
        elif event["type"] == "content_block_start":
            self._writes_call = event["content_block"]["type"] == "tool_use"
        elif event["type"] == "message_delta":
            self._streaming.update(event.get("usage") or {})
            self._streaming.final = True
            self._stop(event["delta"].get("stop_reason"))
        if event["type"] != "ping":
            self._run.progress()

    def _stop(self, reason: str | None) -> None:
        if reason in ("max_tokens", "model_context_window_exceeded") and not self._writes_call:
            self._recorder.cut_off()
        elif reason == "refusal":
            self._run.note("The provider's safeguards stopped a reply.")

    def _request(self, reply: Message) -> RequestUsage:
        self._paid = True
        request = self._tracker.open.setdefault(reply["id"], RequestUsage(reply["model"]))
        request.update(reply.get("usage") or {})
        return request

    def _assistant(self, message: Message) -> None:
        reply = message["message"]
        parent = _subagent_of(message)
        if reply["model"] == "<synthetic>":
            if message.get("error") and not parent:
                self._failed = message
            return
        request = self._request(reply)
        if request.step is None:  # Counted at its first block, so that a stream that broke off is no model turn.
            if not parent:
                self._failed = {}
                self._recorder.begin_step()
                self._recorder.answered_by(reply["model"])
            request.step = self._recorder.step or None
        for block in reply["content"]:
            self._block(block, reply["id"], parent)
        if not parent:
            self._stop(reply.get("stop_reason"))  # Only a reply that was not streamed has one here.

    def _block(self, block: Message, reply: str, parent: str | None) -> None:
        match block["type"]:
            case "text" if parent:
                self._recorder.text(block["text"], "subagent")
            case "text":  # The API divides one text into blocks, as at each citation.
                self._recorder.text(block["text"], continues=self._ends_in_text == reply)
                self._ends_in_text = reply
            case "tool_use":
                self._call(block, parent)
            case "server_tool_use":  # The provider runs it.
                self._call(block, parent)
                self._recorder.result(block["id"], "")
            case other if other not in IGNORED_BLOCKS and not other.endswith("_tool_result"):
                self._recorder.unknown(f"assistant/{other}")

    def _call(self, block: Message, parent: str | None) -> None:
        arguments = block["input"] if isinstance(block["input"], dict) else {}
        actions = []
        if block["name"] == "Skill":
            actions.append(self._skill_use(arguments))
            if not parent and self._is_probed(arguments):
                self._asked.add(block["id"])
        self._recorder.call(block["id"], block["name"], arguments, actions, parent=parent)
        if actions and not self._asked:
            self._recorder.announce_loads()

    def _skill_use(self, arguments: Message) -> UseSkill:
        asked = str(arguments.get("skill", ""))
        return UseSkill(skill=asked, arguments=str(arguments.get("args", "")), built_in=self._built_in.answers(asked))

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
        job = self._run.job
        use = self._skill_use(arguments)
        return job.probe is not None and skill_named(use, job) == job.probe.skill

    def _user(self, message: Message) -> None:
        content = message["message"]["content"]
        if message.get("isReplay"):  # Our own message, as the model got it.
            awaited = self.awaited_command
            self.awaited_command = False
            last_block = _text_of(content[-1:] if isinstance(content, list) else content)
            if awaited and last_block.startswith("/"):
                raise self._undelivered(f"Claude Code did not know {last_block.split()[0]} as a command.")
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
                self._recorder.announce_loads()
            return
        about_call: Message = next((item for item in details if item["id"] == call), {})
        denied = call in self.denied or about_call.get("non_execution_kind") == "permission-rule"
        output = _text_of(block.get("content"))
        protected = self.approver.protected_subject(output) if denied else None
        self._recorder.result(call, output, is_error=bool(block.get("is_error")), denied=denied, protected=protected)
        if not self._asked:  # The call may have read a SKILL.md.
            self._recorder.announce_loads()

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
            self._recorder.announce_loads()
        elif message["subtype"] == "error_max_turns":
            self._run.out_of_turns = True
        elif message["subtype"] == "error_max_budget_usd" and self._run.job.ceiling:
            raise ceiling_reached(self._run.job.ceiling)
        else:
            self._require_success(message, said, asked_model=bool(totals) or self._paid)
            self._recorder.end_turn(self.effort)

    def _require_success(self, result: Message, said: str, asked_model: bool) -> None:
        """Raise `AgentError` unless the result that ends a turn holds the model's answer."""
        if result["subtype"] != "success":
            reasons = "; ".join(result.get("errors") or [result["subtype"]])
            raise AgentError("crash", f"Claude Code stopped: {reasons}")
        failed = self._failed  # A forked command calls a failure a success, and gives the error as its answer.
        self._failed = {}
        if failed.get("error") == "max_output_tokens":
            return  # What it wrote is graded as cut short, as on an agent that continues no reply.
        if "refusal" in (result.get("stop_reason"), failed.get("message", {}).get("stop_reason")):
            raise model_refused(said.removeprefix("API Error: ").partition("\n")[0])
        if result.get("is_error") or failed:
            limit = usage_limit_of(result, self._plan_limit)
            raise limit or _failure(failed.get("error"), result.get("api_error_status"), said)
        if not asked_model:
            self._check_expansion(said)
            raise AgentError("request", f"Claude Code never asked the model. It said: {said.strip()}")


def _subagent_of(message: Message) -> str | None:
    """The call that started the subagent whose message this is. None in the conversation that answers the user."""
    parent = message.get("parent_tool_use_id")
    return None if not parent or parent.startswith(_FORK) else str(parent)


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
