"""Turns what Codex reports of one run into events."""

import re
from pathlib import Path

from skill_evals_runner.agents.base import Run
from skill_evals_runner.agents.codex.calls import CallRecorder
from skill_evals_runner.agents.codex.program import CODEX, explain, is_output_limit
from skill_evals_runner.agents.headless import Record, SessionLogs, text_of
from skill_evals_runner.agents.recorder import ROLES_OF_PHASES, EventRecorder
from skill_evals_runner.events import SkillLoad, Usage
from skill_evals_runner.job import AgentError

# What we knowingly ignore, because it is a setting or bookkeeping, or because we read the same news elsewhere.
_IGNORED_OUTPUT = ("turn.started", "item.started", "item.updated", "item.completed")
_IGNORED_RECORDS = (
    *("session_meta", "turn_context", "world_state", "dynamic_tools_updated", "compacted", "security_risk_score"),
    *("inter_agent_communication", "inter_agent_communication_metadata"),
)
_IGNORED_EVENTS = ("task_started", "task_complete", "turn_aborted", "token_count", "thread_settings_applied")
_IGNORED_FINISHED = (
    *("UserMessage", "AgentMessage", "Reasoning", "Plan", "ContextCompaction", "FunctionCallOutput"),
    *("SubAgentActivity", "CollabAgentToolCall", "Sleep", "Extension"),
)
_IGNORED_HISTORY = (
    *("message", "agent_message", "additional_tools", "configuration_update", "web_search_call"),
    *("compaction", "compaction_trigger", "context_compaction"),
)


class CodexSession:
    """Reads Codex's session logs for messages and tokens, its trace for calls, and its output for how a turn ended.

    The output alone has no model turns, and no tokens for an unfinished run.
    """

    def __init__(self, run: Run, sessions: Path, traces: Path, *, borrowed: bool, broken_sandbox: str | None) -> None:
        self._run = run
        self._logs = SessionLogs(sessions, "**/*.jsonl")
        self._recorder = EventRecorder(run)
        self._calls = CallRecorder(self._recorder, traces)
        self.thread = ""
        self._hopeless = ("billing", "model") if borrowed else ("auth", "billing", "model")
        """Failures that no retry mends. A borrowed login may be renewed between two tries."""
        self._broken_sandbox = broken_sandbox
        self._failure: AgentError | None = None
        self._last_words = ""
        self._error_code = ""
        self._rerouted_to: str | None = None
        self._completed = False
        self._responding = False
        self._compacting = False
        self._called = False
        self._answering = False
        """The latest reply ends in words that are no commentary."""
        self._awaited_skill = run.job.force
        self._counted: set[str] = set()

    def on_output(self, event: Record) -> None:
        match event:
            case {"type": "thread.started", "thread_id": thread}:
                self.thread = thread
            case {"type": "turn.completed"}:
                self._completed = True
            case {"type": "turn.failed", "error": {"message": said}}:
                self._last_words = said
            case {"type": "error", "message": said}:
                error = explain(said)
                self._run.throttled |= error.failure.kind == "rate_limit"
                if error.failure.kind in self._hopeless and not re.search(r"\bwss?://", said):
                    self._failure = self._failure or error  # Codex would try five more times.
            case {"item": {"type": "error", "message": warning}}:
                if rerouted := re.match(r"model rerouted: \S+ -> (\S+)", warning):
                    self._rerouted_to = rerouted[1]
                    self._recorder.answered_by(self._rerouted_to)
            case {"type": kind} if kind not in _IGNORED_OUTPUT:
                self._recorder.unknown(str(kind))

    def poll(self) -> bool:
        """Catch up, and say whether Codex should be stopped."""
        self.catch_up()
        return self._run.out_of_turns or self._failure is not None

    def catch_up(self) -> None:
        """Emit what is new in the logs."""
        for record, is_main in self._logs.new_records():
            self._read(record, is_main)
            self._calls.catch_up()
        self._calls.catch_up()
        if not self._responding:
            self._recorder.announce_loads()
        if self._broken_sandbox and self._calls.needed_sandbox:
            why = f"Codex's sandbox does not start here ({self._broken_sandbox})."
            self._failure = AgentError("unavailable", f"{why} Allow user namespaces, or use --sandbox off.")

    def close(self) -> None:
        """Emit what was held back, however the process ended."""
        self._calls.close()

    def end_turn(self, stderr: str) -> None:
        """End the turn, or raise the reason why it has no answer."""
        self._recorder.announce_loads()
        if self._failure:
            raise self._failure
        if self._run.out_of_turns:
            return
        if self._answering and is_output_limit(self._last_words):
            self._recorder.cut_off()
        elif self._last_words:
            raise explain(self._last_words, self._error_code)
        elif not self._completed:
            raise CODEX.failure(stderr)
        if not self._counted:
            raise AgentError("unavailable", "Codex logged no tokens. Its provider must report usage; update Codex too.")
        self._completed = False
        self._last_words = ""
        self._rerouted_to = None
        self._recorder.end_turn()

    def _read(self, record: Record, is_main: bool) -> None:
        payload = record.get("payload", {})
        match record.get("type"):
            case "token_usage_record":
                self._usage(payload, is_main)
            case "event_msg":
                self._event(payload, is_main)
            case "response_item" if not is_main:
                pass  # A subagent's log opens with its parent's history.
            case "response_item" if record.get("metadata", {}).get("compaction_output"):
                self._compacting = True
                self._recorder.text(text_of(payload.get("content")), "housekeeping")
            case "response_item":
                self._history_item(payload)
            case kind if kind not in _IGNORED_RECORDS:
                self._recorder.unknown(str(kind))

    def _event(self, event: Record, is_main: bool) -> None:
        match event:
            case {"type": "item_completed", "item": item}:
                self._finished_item(item, event.get("thread_id", ""), is_main)
            case {"type": "token_count"} if is_main:  # It follows a reply's tools, and also a reply that broke off.
                self._responding = False
                if self._called and not self._run.out_of_turns:
                    self._recorder.stop_at_limit()
            case {"type": "task_complete", "error": {"codex_error_info": str(code)}} if is_main:
                self._error_code = code
            case _ if event.get("type") not in _IGNORED_EVENTS:
                self._recorder.unknown(f"event_msg/{event.get('type')}")

    def _finished_item(self, item: Record, thread: str, is_main: bool) -> None:
        match item:
            case {"type": "CommandExecution" | "FileChange" | "McpToolCall" | "ImageView", "id": id}:
                self._calls.finished(id)
            case {"type": "WebSearch"}:
                self._calls.searched(item, thread)
            case {"type": "AgentMessage", "content": content} if not is_main:
                self._recorder.text(text_of(content), "subagent")
            case _ if item.get("type") not in _IGNORED_FINISHED:
                self._recorder.unknown(f"item_completed/{item.get('type')}")

    def _history_item(self, item: Record) -> None:
        match item:
            case {"type": "message", "role": "user", "content": content}:
                if given := re.match(r"<skill>\s*<name>.*</name>\s*<path>(.*)</path>", text_of(content)):
                    self._given(Path(given[1]).parent.name)
            case {"type": "message", "role": "assistant", "content": content}:
                self._respond()
                self._answering = item.get("phase") != "commentary"
                self._recorder.text(text_of(content), ROLES_OF_PHASES.get(item.get("phase")))
            case {"type": "reasoning"}:
                self._respond()
            case {"type": "function_call" | "custom_tool_call" | "tool_search_call", "call_id": _}:
                self._respond()
                self._called = True
                self._answering = False
                self._calls.asked(item)
            case {"type": "function_call_output" | "custom_tool_call_output" | "tool_search_output", "call_id": _}:
                self._calls.answered(item)
            case {"type": str(kind)} if kind not in _IGNORED_HISTORY:
                self._recorder.unknown(f"response_item/{kind}")
                if kind.endswith("_call"):
                    self._recorder.gap("calls", f"Codex made a kind of call that skill-lift does not know: {kind}.")

    def _usage(self, record: Record, is_main: bool) -> None:
        if record["response_id"] in self._counted:  # A subagent's log may open with its parent's history.
            return
        self._counted.add(record["response_id"])
        model = record.get("model")
        if is_main and self._compacting:
            self._compacting = False
        elif is_main:
            self._respond()
            self._responding = False
            model = self._rerouted_to or model
            self._recorder.answered_by(model)
        used = record["usage"]
        read = used.get("cached_input_tokens", 0)
        written = used.get("cache_write_input_tokens", 0)
        usage = Usage(
            model=model,
            input_tokens=max(0, used["input_tokens"] - read - written),
            output_tokens=used["output_tokens"],
            cache_read_tokens=read,
            cache_write_tokens=written,
            step=self._recorder.step,
        )
        self._run.emit(usage)

    def _respond(self) -> None:
        """Begin a model turn, unless one is under way. By now the forced skill must have been given."""
        if not self._responding:
            self._responding = True
            self._called = False
            self._answering = False
            self._recorder.begin_step()
        if self._awaited_skill:
            why = f"Codex did not accept the skill {self._awaited_skill}. It needs a name and a description."
            self._failure = self._failure or AgentError("setup", why)

    def _given(self, skill: str) -> None:
        if skill == self._awaited_skill:
            self._awaited_skill = None
        else:  # The prompt itself says `$skill`.
            self._run.emit(SkillLoad(skill=skill, step=self._recorder.step + 1))
