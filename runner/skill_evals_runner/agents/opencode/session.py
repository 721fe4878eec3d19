"""Turns the parts of OpenCode's messages into a run's events."""

import re
from dataclasses import dataclass, field

from skill_evals_runner.agents.base import Child, Run
from skill_evals_runner.agents.headless import Record
from skill_evals_runner.agents.opencode import tools
from skill_evals_runner.agents.opencode.journal import Journal
from skill_evals_runner.agents.opencode.program import OPENCODE, OVERFLOW, explain, lasting_failure
from skill_evals_runner.agents.recorder import EventRecorder
from skill_evals_runner.calls.actions import AskUser, OtherAction
from skill_evals_runner.events import Gap, TextRole, Usage

_PRINTED_PARTS = ("step_start", "step_finish", "text", "reasoning", "tool_use")
_IGNORED_EVENTS = frozenset(
    {"session.updated", "session.deleted", "message.removed", "message.part.removed"}
    | {"session.next.agent.switched", "session.next.model.switched"}
)
_IGNORED_PARTS = frozenset({"reasoning", "snapshot", "patch", "file", "agent", "subtask", "retry"})
_GOES_ON = ("tool-calls", "unknown")
"""The reasons for a reply's end after which OpenCode asks its model again."""
_MOST_OVERFLOWS = 3


@dataclass
class _OpenCodeTurn:
    """What is known of the main conversation in one user turn."""

    reason: str | None = None
    """Why the last reply ended. None while one is under way."""
    has_text: bool = False
    has_calls: bool = False
    """These two are about the last reply."""
    in_afterword: bool = False
    """The reply had ended when OpenCode compacted the history and told the model to go on."""
    overflows: int = 0
    """How many compactions in a row led to no reply, or to none but an afterword."""
    errors: list[Record] = field(default_factory=list)

    @property
    def has_ended(self) -> bool:
        return self.reason not in (None, "error", "content-filter", *_GOES_ON) and not self.has_calls


class OpenCodeSession:
    """One run's conversation, over all its processes."""

    def __init__(self, run: Run, model: str, journal: Journal) -> None:
        self.run = run
        self.recorder = EventRecorder(run)
        self.id = ""
        self._model = model
        self._journal = journal
        self._turn = _OpenCodeTurn()
        self._messages: dict[str, Record] = {}
        self._parents: dict[str, str] = {}
        """The call that started each subagent's session."""
        self._waiting: list[Record] = []
        self._seen: set[tuple[str, str]] = set()

    def on_output(self, event: Record) -> None:
        """Take in a printed event. Its part is in the journal already, unless that cannot be read."""
        self.id = self.id or event.get("sessionID", "")
        self._read_journal()
        kind = event.get("type")
        if kind == "error":
            self._turn.errors.append(event["error"])
        elif kind and kind not in _PRINTED_PARTS:
            self.recorder.unknown(str(kind))
        elif kind and not self._messages:
            self._take({"type": kind.replace("_", "-")} | event.get("part", {}))

    def poll(self, child: Child) -> bool:
        """Read the journal, and say whether to stop OpenCode, which has no limit on turns or compactions itself."""
        self._read_journal()
        is_stuck = self._turn.overflows >= _MOST_OVERFLOWS or lasting_failure(child.stderr) is not None
        return self.run.out_of_turns or is_stuck

    def _read_journal(self) -> None:
        for kind, event in self._journal.new_events():
            if kind == "message.part.updated":
                self._take(event["part"])
            elif kind == "message.updated":
                self._messages[event["info"]["id"]] = event["info"]
            elif kind == "session.created":
                self.id = self.id or event["info"]["id"]
            elif kind not in _IGNORED_EVENTS:
                self.recorder.unknown(kind)

    def _take(self, part: Record) -> None:
        """Emit a part in its turn. Words that come before a call are only complete after that call has begun."""
        if self._message_of(part).get("role") == "user" and part["type"] != "compaction":
            return
        self.run.progress()
        if part["type"] == "step-start":  # What is unfinished by now broke off, and is being asked for again.
            self._waiting = [other for other in self._waiting if not _is_open(other, part.get("sessionID"))]
        for place, other in enumerate(self._waiting):
            if part["type"] == "text" and other.get("id") == part.get("id"):
                self._waiting[place] = part
                break
        else:
            self._waiting.append(part)
        while self._waiting and not _is_open(self._waiting[0], self._waiting[0].get("sessionID")):
            self._emit(self._waiting.pop(0))

    def _message_of(self, part: Record) -> Record:
        return self._messages.get(part.get("messageID", ""), {})

    def _is_new(self, what: str, part: Record) -> bool:
        """Whether this is seen for the first time. A part is reported each time that it changes."""
        if "id" not in part:
            return True
        is_new = (what, part["id"]) not in self._seen
        self._seen.add((what, part["id"]))
        return is_new

    def _is_main(self, part: Record) -> bool:
        """Whether it belongs to the work of the main conversation, rather than to a subagent or to a summary."""
        return part.get("sessionID", self.id) == self.id and not self._message_of(part).get("summary")

    def _emit(self, part: Record) -> None:
        kind = part["type"]
        if self.run.out_of_turns and kind != "step-finish":
            return
        if kind == "tool":
            self._on_tool(part)
        elif not self._is_new("part", part):
            return
        elif kind == "step-start":
            self._on_start(part)
        elif kind == "text":
            self._on_text(part)
        elif kind == "step-finish":
            self._on_finish(part)
        elif kind == "compaction":
            self._on_compaction(part)
        elif kind not in _IGNORED_PARTS:
            self.recorder.unknown(f"part/{kind}")

    def _on_start(self, part: Record) -> None:
        turn = self._turn
        if self._is_main(part) and not turn.in_afterword:
            turn.reason = None
            turn.has_text = False
            turn.has_calls = False
            self.recorder.begin_step()

    def _on_text(self, part: Record) -> None:
        if part.get("synthetic"):
            return
        role: TextRole | None = None
        if part.get("sessionID", self.id) != self.id:
            role = "subagent"
        elif self._turn.in_afterword or not self._is_main(part):
            role = "housekeeping"
        elif part["text"].strip():
            self._turn.has_text = True
        self.recorder.text(part["text"], role)

    def _on_tool(self, part: Record) -> None:
        state = part["state"]
        if state["status"] == "pending":  # The model is still writing the arguments.
            return
        id = part["id"]  # A provider may give several calls the same `callID`.
        if self._is_new("call", part):
            self._on_call(part)
        if part["tool"] == "task" and (child := state.get("metadata", {}).get("sessionId")):
            self._parents[child] = id
        if state["status"] != "running" and self._is_new("result", part):
            output, is_error, denied = tools.outcome(part)
            self.recorder.result(id, output, is_error=is_error, denied=denied)

    def _on_call(self, part: Record) -> None:
        turn = self._turn
        if self._is_main(part):
            if turn.in_afterword:  # The model found more to do, so what it says next is about its work again.
                turn.in_afterword = False
                self._on_start(part)
            turn.has_calls = True
        name = part["tool"]
        arguments = part["state"].get("input", {})
        actions = tools.actions(self.run.job, name, arguments)
        self.recorder.call(part["id"], name, arguments, actions, parent=self._parents.get(part["sessionID"]))
        if name == "task" and not self._messages:
            self.recorder.gap("calls", "OpenCode's database could not be read, and only it has a subagent's calls.")
        if name == tools.INVALID and not isinstance(actions[0], AskUser | OtherAction):
            self.recorder.gap("calls", "OpenCode turned a call away, and did not keep its arguments.")

    def _on_finish(self, part: Record) -> None:
        turn = self._turn
        model = self._message_of(part).get("modelID", self._model)
        used = part["tokens"]
        usage = Usage(
            model=model,
            input_tokens=used["input"],
            output_tokens=used["output"] + used["reasoning"],
            cache_read_tokens=used["cache"]["read"],
            cache_write_tokens=used["cache"]["write"],
            cost_usd=part.get("cost") or None,  # It says 0 for a model whose price it does not know.
            step=self.recorder.step or None,
        )
        self.run.emit(usage)
        self.recorder.announce_loads()
        if not self._is_main(part) or turn.in_afterword or self.run.out_of_turns:
            return
        self.recorder.answered_by(model)
        turn.reason = part["reason"]
        turn.overflows = 0
        if turn.has_calls or turn.reason in _GOES_ON:
            self.recorder.stop_at_limit()
        elif turn.reason == "length":
            self.recorder.cut_off()

    def _on_compaction(self, part: Record) -> None:
        turn = self._turn
        if not self._is_main(part):
            return
        if part.get("overflow") or turn.in_afterword:
            turn.overflows += 1
        if turn.has_ended and turn.has_text and turn.reason != "length":
            turn.in_afterword = True

    def wind_up(self) -> None:
        """Emit the rest of what a process did, however it ended."""
        self._read_journal()
        while self._waiting:
            self._emit(self._waiting.pop(0))
        self.recorder.announce_loads()
        if self.run.ended and not self._messages:
            reason = "The run was stopped, and OpenCode prints a call only once it has ended."
            self.run.emit(Gap(of="calls", reason=reason, onwards=True))

    def end_turn(self, stderr: str) -> None:
        """End the turn, or raise the reason why it failed."""
        turn = self._turn
        self._turn = _OpenCodeTurn()
        self.run.throttled |= bool(re.search(r"APICallError: .*(rate.limit|too many|overloaded)", stderr, re.I))
        if self.run.out_of_turns:
            return
        # OpenCode reports an overflow, and then compacts the history and goes on.
        others = [error for error in turn.errors if error.get("name") != OVERFLOW]
        if turn.has_ended and turn.reason != "length" and others:
            self.run.note(f"After its answer, {explain(others[0], stderr).failure.message}")
        elif others:
            raise explain(others[0], stderr)
        elif not turn.has_ended:
            if lasting := lasting_failure(stderr):
                raise lasting
            if turn.errors:
                raise explain(turn.errors[-1], stderr)
            raise OPENCODE.failure(f"it ended before its model had answered. {stderr}")
        self.recorder.end_turn()


def _is_open(part: Record, session: str | None) -> bool:
    """Whether this is text of that session which the model is still writing."""
    is_unfinished = part["type"] == "text" and "time" in part and "end" not in part["time"]
    return is_unfinished and part.get("sessionID") == session
