"""Records Codex's tool calls from its trace, in step with the messages in its session log."""

from collections import deque
from pathlib import Path

from skill_evals_runner.agents.codex import tools
from skill_evals_runner.agents.codex.trace import CodexCall, Trace, input_of, tool_name
from skill_evals_runner.agents.headless import Record
from skill_evals_runner.agents.recorder import CallIds, EventRecorder
from skill_evals_runner.calls.actions import Action, Opaque, OtherAction
from skill_evals_runner.simulation.questions import questions_in

_SANDBOXED_TOOLS = ("exec_command", "apply_patch", "view_image")
_UNTRACED = "Codex left a tool call out of its trace, or wrote the trace in a form that skill-lift does not know."


class CallRecorder:
    """Emits each call that a script made as a call of its own, and leaves out the script.

    The trace runs ahead of the session log. So a call waits until the log has shown the reply that asked for it.
    """

    def __init__(self, recorder: EventRecorder, trace_root: Path) -> None:
        self._recorder = recorder
        self._trace = Trace(trace_root, recorder.unknown)
        self._waiting: deque[tuple[CodexCall, bool]] = deque()
        self._logged: dict[str, CodexCall] = {}
        """The calls in this turn's replies, as the session log has them."""
        self._finished: set[str] = set()
        self._ids = CallIds()
        self.needed_sandbox = False
        """A call has gone to a tool that Codex runs in its sandbox, if it has one."""

    def asked(self, item: Record) -> None:
        """Take note of a call in a reply of the main conversation."""
        name = item.get("name") or item["type"].removesuffix("_call")
        call = CodexCall(item["call_id"], tool_name(item.get("namespace"), name), input_of(name, item))
        self._logged[call.id] = call

    def answered(self, item: Record) -> None:
        """Take note of what the log says that such a call returned."""
        if call := self._logged.get(item["call_id"]):
            call.ended = True
            call.result = {"response_item": item}
            if not self._trace.exists:
                self._emit_untraced(self._logged.pop(call.id))

    def finished(self, id: str) -> None:
        """Take note of a command, patch or MCP call that the log shows as done. The trace must have it too."""
        self._finished.add(id)

    def searched(self, item: Record, thread: str) -> None:
        """Emit a use of the web that the provider ran, and whose result it does not show."""
        if item["id"] not in self._trace.calls:
            call = CodexCall(item["id"], "web_search", input=item.get("action") or {}, thread=thread, result={})
            self._start(call)
            self._end(call)

    def catch_up(self) -> None:
        """Emit what the trace has added, up to the first call that has to wait."""
        self._waiting += self._trace.news()
        while self._waiting and self._is_due(self._waiting[0][0]):
            self._emit(*self._waiting.popleft())

    def close(self) -> None:
        """Emit all that is left once Codex has stopped, and say so if the trace has missed something."""
        self._waiting += self._trace.news()
        while self._waiting:
            self._emit(*self._waiting.popleft())
        for call in self._logged.values():
            if call.ended and call.id not in self._trace.calls:
                self._emit_untraced(call)
        if self._finished - self._trace.calls.keys():
            self._recorder.gap("calls", _UNTRACED)
        self._logged = {}
        self._finished = set()

    def _is_due(self, call: CodexCall) -> bool:
        if call.name.startswith("mcp__") and not (call.mcp or call.ended):
            return False
        is_in_a_reply = call.script is None and call.thread not in self._trace.started_by
        return call.id in self._logged or not is_in_a_reply

    def _emit(self, call: CodexCall, is_end: bool) -> None:
        if call.name in ("exec", "wait"):  # The second only waits for more of a script's output.
            if is_end and call.name == "exec" and not call.has_called:  # It only computed, or it had an error.
                self._start(call)
                self._end(call)
        elif call.name == "send_message_to_user_async":
            if is_end and not call.failed:
                self._tell_user(str((call.input or {}).get("message", "")))
        elif is_end:
            self._end(call)
        else:
            self._start(call)

    def _emit_untraced(self, call: CodexCall) -> None:
        """Emit a call as the session log has it, which does not show what a script or a subagent did."""
        self._finished.discard(call.id)
        if call.name in ("exec", "spawn_agent"):
            self._start(call, [Opaque(code=str((call.input or {}).get("code", "")))])
        else:
            self._start(call)
        self._end(call)

    def _tell_user(self, message: str) -> None:
        self._recorder.text(message)
        questions = questions_in(message)
        self._recorder.run.ask_user_later(questions, [""] * len(questions))

    def _start(self, call: CodexCall, actions: list[Action] | None = None) -> None:
        self.needed_sandbox |= call.name in _SANDBOXED_TOOLS
        actions = actions or tools.actions_in(call) or [OtherAction()]
        spawner = self._trace.started_by.get(call.thread)
        parent = self._ids.latest(spawner) if spawner else None
        self._recorder.call(self._ids.new(call.id), call.name, call.input or {}, actions, parent=parent)

    def _end(self, call: CodexCall) -> None:
        result = tools.result_of(call)
        self._recorder.run.emit(
            result.model_copy(update={"id": self._ids.latest(call.id), "step": self._recorder.step})
        )
        if result.is_error:
            return
        if call.result is None:
            self._recorder.gap("results", "Codex's trace does not hold all that a tool returned.")
        if tools.actions_in(call) is None:
            self._recorder.unknown(f"tool/{call.name}")
        if call.name == "request_user_input_async":
            for question, choices in tools.questions_of(call):
                self._recorder.run.ask_user_later([question], ["\n".join(choices)])
