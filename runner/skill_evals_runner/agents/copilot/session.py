"""Translates what Copilot CLI prints in its JSON mode."""

import json
import re
from pathlib import Path

from skill_evals_runner.agents.base import Run
from skill_evals_runner.agents.copilot.logs import MASK, ModelReply, RequestLog, UnmaskedEvents
from skill_evals_runner.agents.copilot.program import COPILOT
from skill_evals_runner.agents.copilot.tools import TOOLS, actions_of_call, offered_tools
from skill_evals_runner.agents.grants import ToolGrants
from skill_evals_runner.agents.headless import Record
from skill_evals_runner.agents.recorder import ROLES_OF_PHASES, CallIds, EventRecorder, model_refused
from skill_evals_runner.calls.actions import AskUser
from skill_evals_runner.events import Gap
from skill_evals_runner.job import FATAL, AgentError, ErrorKind, ServersNotStarted

STREAMING = frozenset({
    "assistant.message_start", "assistant.message_delta", "assistant.reasoning_delta", "assistant.tool_call_delta",
    "assistant.reasoning", "assistant.server_tool_progress",
})  # fmt: skip
"""The events that only show that the model is answering."""

IGNORED = frozenset({
    "abort", "agent.interrupted", "assistant.idle", "assistant.turn_retry", "user.message", "prompt_cache_break",
    "model.call_start", "model.call_finished", "model.call_final_result", "capabilities.changed", "commands.changed",
    "session.start", "session.resume", "session.info", "session.tools_updated", "session.todos_changed",
    "session.background_tasks_changed", "session.custom_agents_updated", "session.extensions_loaded",
    "session.indexed_search", "session.binary_asset", "session.usage_checkpoint", "session.usage_record",
    "session.quota_observation", "session.auto_mode_resolved", "session.auto_tier_recommendation",
    "session.managed_settings_resolved", "session.request_body_compression_disabled", "session.completion_receipt",
    "session.mcp_server_status_changed", "session.mcp_server_tools_loaded", "session.mcp_server_removed",
    "mcp.tools.list_changed", "mcp.resources.list_changed", "mcp.prompts.list_changed", "system.notification",
    "subagent.started", "subagent.configured", "subagent.completed", "subagent.failed", "tool_search.activated",
    "tool.shell_output", "tool.execution_partial_result", "tool.execution_progress",
})  # fmt: skip
"""The events that say nothing about the run that the others and the logs do not."""

_KINDS: dict[str | None, ErrorKind] = {
    "authentication": "auth",
    "authorization": "auth",
    "policy": "auth",
    "quota": "billing",
    "rate_limit": "rate_limit",
    "context_limit": "request",
    "query": "server",
}
_MASKED = "Copilot CLI masked some text that looked like a secret."


class CopilotSession:
    """Turns the output and the logs of one run into events."""

    def __init__(self, run: Run, home: Path, grants: ToolGrants) -> None:
        self.run = run
        self.recorder = EventRecorder(run)
        self.requests = RequestLog(home / "requests")
        self._unmasked = UnmaskedEvents(home)
        self._refused_tools = {name for names in TOOLS.values() for name in names} - set(offered_tools(grants))
        self._servers = grants.servers
        self._missing_servers: list[str] = []
        self._ids = CallIds()
        self._tools: dict[str, str] = {}
        """The name of each call's tool, by our id."""
        self._said: list[tuple[str, str | None]] = []
        """The messages of this model turn that are not yet recorded."""
        self._has_spoken = False
        self._turn = ""
        self._reply: ModelReply | None = None
        self._error: Record = {}
        self._failure: Record = {}
        """The last request of this model turn that failed, with the provider's own words."""
        self._exit_code: int | None = None

    async def on_output(self, event: Record) -> None:
        kind = event.get("type")
        if kind in ("assistant.message", "tool.execution_start") and MASK in json.dumps(event):
            event = await self._unmasked.find(event["id"]) or event | {"masked": True}
        data = event.get("data") or {}
        is_subagents = "agentId" in event
        match kind:
            case "assistant.turn_start" | "assistant.turn_end" | "session.error" if is_subagents:
                self.run.progress()
            case "assistant.turn_start":
                self._begin_step(data["turnId"])
            case "assistant.turn_end":
                self._end_step()
            case "assistant.message":
                self._message(event)
            case "tool.execution_start":
                self._call(event)
            case "tool.execution_complete":
                self._result(data)
            case "result":
                self._exit_code = event.get("exitCode")
            case str():
                self._notice(kind, data)

    def _notice(self, kind: str, data: Record) -> None:
        """Handle an event that is no part of the conversation."""
        if kind in STREAMING:
            self.run.progress()
        elif kind == "session.error":
            self._error = data
        elif kind == "model.call_failure":
            self._request_failed(data)
        elif kind == "session.warning":
            if self._servers or data.get("warningType") not in ("mcp", "policy"):
                self.run.note(f"Copilot CLI warned: {data.get('message')}")
        elif kind == "session.skills_loaded":
            self._check_skills(data["skills"])
        elif kind == "session.mcp_servers_loaded":
            running = {server["name"] for server in data["servers"] if server["status"] in ("connected", "pending")}
            self._missing_servers = [name for name in self._servers if name not in running]
        elif kind not in IGNORED:
            self.recorder.unknown(kind)

    def _check_skills(self, skills: list[Record]) -> None:
        """Compare the skills that the program found with those that were staged. It drops one without a word."""
        paths = [Path(skill["path"]).resolve() for skill in skills if skill["source"] != "builtin" and "path" in skill]
        for path in paths:
            if not path.is_relative_to(self.run.folder.resolve()):
                raise AgentError("isolation", f"Copilot CLI found a skill outside the run's folder: {path}.")
        found = {path.parent.name for path in paths}
        for skill in self.run.job.skills:
            if skill.name not in found:
                self.run.note(
                    f"Copilot CLI does not accept the skill {skill.name}, so its model cannot choose it. "
                    "Check that its frontmatter is valid YAML, and its name and description within the limits."
                )

    def _begin_step(self, turn: str) -> None:
        if self._missing_servers:
            raise ServersNotStarted(self._missing_servers)
        self._turn = turn
        self._reply = None
        self._has_spoken = False
        self._error = {}
        self._failure = {}
        self.recorder.begin_step()

    def _message(self, event: Record) -> None:
        data = event["data"]
        if event.get("masked"):
            self.recorder.gap("text", _MASKED)
        if "agentId" in event:
            self.recorder.text(data["content"], "subagent")
        else:
            self._said.append((data["content"], data.get("phase")))

    def _read_requests(self) -> None:
        """Count the tokens of every request up to this model turn's."""
        spent = list(self.requests.read())
        replies = self.requests.replies
        while replies and replies[0].turn == self._turn:
            self._reply = replies.popleft()
            self.recorder.answered_by(self._reply.model)
            spent.append(self._reply.usage)
        for usage in spent:
            self.run.emit(usage.model_copy(update={"step": self.recorder.step or None}))

    def _record_reply(self) -> None:
        """Record what the model said in this turn, once, and ahead of its calls."""
        self._read_requests()
        said = self._said
        self._said = []
        reply = self._reply
        # The output runs a comment and the answer together, and drops a reply that is to be continued.
        if reply and not self._has_spoken and len(reply.messages) > len(said):
            said = reply.messages
            if any(MASK in text for text, _ in said):
                self.recorder.gap("text", _MASKED)
        self._has_spoken = True
        for text, phase in said:
            self.recorder.text(text, ROLES_OF_PHASES.get(phase))

    def _end_step(self) -> None:
        self._record_reply()
        reply = self._reply
        if reply and reply.is_cut_off and reply.messages and not reply.has_calls:
            self.recorder.cut_off()
        self.recorder.announce_loads()
        if reply and reply.has_calls:
            self.recorder.stop_at_limit()

    def _call(self, event: Record) -> None:
        if "agentId" not in event:
            self._record_reply()
        call = event["data"]
        given = call.get("arguments") or {}
        if not isinstance(given, dict):  # A patch is plain text.
            given = {"input": given}
        delegation = call.get("parentToolCallId")
        parent = self._ids.latest(delegation) if delegation else None
        id = self._ids.new(call["toolCallId"])
        self._tools[id] = call["toolName"]
        actions = actions_of_call(call, given)
        self.recorder.call(id, call["toolName"], given, actions, parent=parent)
        if event.get("masked"):
            self.run.emit(Gap(of="input", reason=_MASKED, call=id))
        for action in actions:
            if isinstance(action, AskUser):
                self.run.ask_user_later(action.questions, ["\n".join(action.options)])

    def _result(self, data: Record) -> None:
        id = self._ids.latest(data["toolCallId"])
        error = data.get("error") or {}
        output = error.get("message") or (data.get("result") or {}).get("content", "")
        failed = not data["success"] or bool(data.get("shellExecution", {}).get("exitCode"))
        denied = error.get("code") in ("denied", "rejected") or (failed and self._tools.get(id) in self._refused_tools)
        self.recorder.result(id, output, is_error=failed, denied=denied)

    def _request_failed(self, failure: Record) -> None:
        """Stop at once if no retry can help. The program would try for minutes to get past spent credit."""
        self._failure = failure
        status = failure.get("statusCode")
        if status in (429, 529):
            self.run.throttled = True
            error = COPILOT.failure(failure.get("errorMessage", ""), status)
            if error.failure.kind in (*FATAL, "usage_limit"):
                raise error

    def close(self) -> None:
        """Count what the program spent up to its end, which may have come in the middle of a model turn."""
        self._record_reply()
        while self.requests.replies:
            self.run.emit(self.requests.replies.popleft().usage)

    def end_turn(self, stderr: str) -> None:
        """End the user's turn, or raise the reason why the program did not finish it."""
        exit_code = self._exit_code
        self._exit_code = None
        reply = self._reply
        self._reply = None
        if self.run.out_of_turns:
            return
        if reply and reply.refusal is not None and not reply.has_calls:
            raise model_refused(reply.refusal or "the provider's content filter stopped it")
        is_empty = reply is not None and not (reply.messages or reply.has_calls)  # The program calls that an error.
        if self._error and not is_empty:
            kind = _KINDS.get(self._error.get("errorType"), "crash")
            status = None if kind == "billing" else self._error.get("statusCode")
            raise COPILOT.failure(self._error["message"], status, kind, self._failure.get("errorMessage", ""))
        if exit_code is None or (exit_code and not is_empty):
            raise _explain_exit(stderr)
        if reply is None:
            self.recorder.gap("usage", "This version of Copilot CLI wrote no log of its requests that could be read.")
        self.recorder.end_turn(reply.effort if reply else None)


def _explain_exit(stderr: str) -> AgentError:
    """The error for a program that ended with no event to say why."""
    first_line = stderr.strip().partition("\n")[0]
    if re.search("authenticat|access token|access denied", first_line, re.I):
        return COPILOT.failure(first_line, kind="auth")
    if re.search("model .* not available", first_line, re.I):
        return COPILOT.failure(first_line, kind="model")
    return COPILOT.failure(stderr)
