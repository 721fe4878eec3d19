"""Turns what Gemini CLI prints and logs into a run's events.

Its output gives the order of things, and the text as the model wrote it. Its logs add what the output lacks.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

from skill_evals_runner.agents.base import Child, Run
from skill_evals_runner.agents.gemini import tools, usage
from skill_evals_runner.agents.gemini.chats import Chats, Finished, LoggedCall, LoggedReply, as_written
from skill_evals_runner.agents.gemini.program import GEMINI, OUT_OF_TURNS, explain, tries_too_often
from skill_evals_runner.agents.headless import Record, text_of
from skill_evals_runner.agents.recorder import CallIds, EventRecorder, model_refused
from skill_evals_runner.calls.arguments import text_in


@dataclass
class _GeminiTurn:
    """What is known of the process that plays one user turn."""

    first_step: int
    in_step: bool = False
    pieces: list[str] = field(default_factory=list)
    calls: list[Record] = field(default_factory=list)
    results: list[Record] = field(default_factory=list)
    """These three are printed and not yet emitted. They wait for the log, which is written a moment later."""
    texts: dict[int, str] = field(default_factory=dict)
    """The logged text of each step."""
    logged: list[usage.Request] = field(default_factory=list)
    last_reply: usage.Request | None = None
    model_due_at: str = ""
    """When the model was last given something to answer."""
    problem: str = ""
    warning: str = ""
    result: Record = field(default_factory=dict)


class GeminiSession:
    """One run's conversation, over all its processes."""

    def __init__(self, run: Run, home: Path) -> None:
        self.run = run
        self.recorder = EventRecorder(run)
        self.id = ""
        self.telemetry = run.scratch / "gemini-requests.log"
        self._chats = Chats(home, self.recorder)
        self._turn = _GeminiTurn(first_step=1)
        self._titles: dict[str, str] = {}
        """The calls that the log has, with the title of each one's tool."""
        self._finished: dict[str, Record] = {}
        self._ids = CallIds()
        self._delegations: dict[str, str] = {}
        """The prompt of each call whose subagent is at work."""
        self._parents: dict[str, str] = {}

    def on_output(self, event: Record) -> None:
        self.run.progress()
        turn = self._turn
        match event:
            case {"type": "init"}:
                self.id = event["session_id"]
            case {"type": "message", "role": "user"}:
                turn.model_due_at = event.get("timestamp", "")
            case {"type": "message", "role": "assistant"}:
                self._enter_step()
                turn.pieces.append(event["content"])
            case {"type": "tool_use"}:
                self._enter_step()
                turn.calls.append(event)
            case {"type": "tool_result"}:
                turn.in_step = False
                turn.model_due_at = event.get("timestamp", "")
                turn.results.append(event)
            case {"type": "error", "severity": "warning"}:
                turn.warning = event["message"]
                self.run.note(f"{GEMINI.title} warned: {event['message']}")
            case {"type": "error"}:
                turn.problem = event["message"]
            case {"type": "result"}:
                turn.result = event
            case {"type": unknown}:
                self.recorder.unknown(str(unknown))

    def poll(self, child: Child) -> bool:
        """Read the logs, and say whether to stop Gemini CLI."""
        self._catch_up(wait_for_log=True)
        return tries_too_often(child.stderr)

    def _enter_step(self) -> None:
        if not self._turn.in_step:
            self._catch_up(wait_for_log=False)
            self._turn.in_step = True
            self.recorder.begin_step()

    def _catch_up(self, *, wait_for_log: bool) -> None:
        """Emit what has been printed, as far as the log has it too."""
        turn = self._turn
        self._read_main_log()
        is_logged = any(call["tool_id"] in self._titles for call in turn.calls)
        if is_logged or turn.results or not wait_for_log:
            self._emit_reply()
        self._emit_subagents()
        while turn.results and (turn.results[0]["tool_id"] in self._finished or not wait_for_log):
            self._emit_result(turn.results.pop(0))
        self.recorder.announce_loads()

    def _read_main_log(self) -> None:
        turn = self._turn
        for news in self._chats.main.news():
            match news:
                case LoggedReply(message):
                    step = turn.first_step + len(turn.texts)
                    turn.texts[step] = text_of(message.get("content"))
                    turn.logged.append(usage.logged_request(message, is_main=True, step=step))
                case LoggedCall(call):
                    self._titles[call["id"]] = call.get("displayName", "")
                case Finished(call):
                    self._finished[call["id"]] = call

    def _emit_reply(self) -> None:
        turn = self._turn
        self.recorder.text(as_written(turn.pieces, turn.texts.get(self.recorder.step)))
        turn.pieces = []
        for call in turn.calls:
            id = call["tool_id"]
            self._emit_call(id, call["tool_name"], call.get("parameters") or {}, self._titles.get(id, ""))
        turn.calls = []

    def _emit_call(self, id: str, name: str, arguments: Record, title: str, parent: str | None = None) -> None:
        ours = self._ids.new(id)
        actions = tools.actions(self.run.job, name, arguments, title)
        self.recorder.call(ours, name, arguments, actions, parent=parent)
        if name == tools.DELEGATE:
            self._delegations[ours] = text_in(arguments, "prompt")
        elif name == tools.QUESTION and parent is None:  # Without a terminal, Gemini CLI refuses the call.
            self.run.ask_user_later(*tools.questions(arguments))

    def _emit_result(self, printed: Record) -> None:
        id = printed["tool_id"]
        output = printed.get("output") or printed.get("error", {}).get("message", "")
        is_error = printed.get("status") != "success"
        denied = False
        if id in self._finished:
            output, is_error, denied = tools.outcome(self._finished.pop(id))
        self._delegations.pop(self._ids.latest(id), None)
        self.recorder.result(self._ids.latest(id), output, is_error=is_error, denied=denied)

    def _emit_subagents(self) -> None:
        if not self._delegations:
            return
        for agent, log in self._chats.subagents().items():
            for news in log.news():
                self.run.progress()
                parent = self._parent_of(agent, log.prompt)
                match news:
                    case LoggedReply(message):
                        self.recorder.text(text_of(message.get("content")), "subagent")
                        self._turn.logged.append(usage.logged_request(message, is_main=False, step=self.recorder.step))
                    case LoggedCall(call):
                        title = call.get("displayName", "")
                        self._emit_call(f"{agent}/{call['id']}", call["name"], call.get("args", {}), title, parent)
                    case Finished(call):
                        output, is_error, denied = tools.outcome(call)
                        id = self._ids.latest(f"{agent}/{call['id']}")
                        self.recorder.result(id, output, is_error=is_error, denied=denied)

    def _parent_of(self, agent: str, prompt: str) -> str:
        """The call that started a subagent. Until it has ended, only its prompt tells."""
        if agent not in self._parents:
            free = [id for id in self._delegations if id not in self._parents.values()] or list(self._delegations)
            asked = [id for id in free if self._delegations[id] in prompt]
            self._parents[agent] = max(asked or free, key=lambda id: len(self._delegations[id]))
        return self._parents[agent]

    def wind_up(self) -> None:
        """Emit the rest of what a process did and used, however it ended."""
        turn = self._turn
        self._catch_up(wait_for_log=False)
        reported = usage.take_telemetry(self.telemetry)
        totals = turn.result.get("stats", {}).get("models", {})
        for request in reported:
            if request.is_main:
                turn.last_reply = request
        for request in usage.each_once(reported, turn.logged, totals):
            if request.step:  # An empty reply prints nothing, so it began no step.
                request.step = min(request.step, self.recorder.step) or None
            if request.tokens.total():
                self.run.emit(request.usage())
            if request.is_main:
                self.recorder.answered_by(request.model)

    def end_turn(self, code: int, stderr: str) -> None:
        """End the turn, or raise the reason why it failed."""
        turn = self._turn
        self._turn = _GeminiTurn(first_step=self.recorder.step + 1)
        self.run.throttled |= bool(re.search(r"status:? (429|529)\b|Retrying after \d", stderr))
        if code == OUT_OF_TURNS:
            self.run.out_of_turns = True
            return
        if not turn.result or "error" in turn.result:
            raise explain(code, turn.result, stderr)
        reasons = turn.last_reply.finish_reasons if turn.last_reply else ()
        if "content_filter" in reasons or "was blocked" in turn.problem:
            raise model_refused(turn.problem or "Gemini's safety filters stopped it")
        if turn.result.get("status") != "success":
            # An empty reply is no fault of the program's. The runner decides whether there is anything to grade.
            if not {"stop", "length"}.intersection(reasons):
                raise GEMINI.failure(turn.problem or stderr, kind="server")
            self.run.note(f"{GEMINI.title} said: {turn.problem}")
        if _was_never_sent(turn):
            said = "it ended without asking its model, as it does when a request would overflow the context"
            raise GEMINI.failure(said, kind="request")
        if "length" in reasons:
            self.recorder.cut_off()
        self.recorder.end_turn()


def _was_never_sent(turn: _GeminiTurn) -> bool:
    """Whether the last prompt or tool result never went to the model. Gemini CLI calls that a success."""
    if turn.in_step or turn.warning:  # It warns when it stops a model that goes round in circles.
        return False
    return turn.last_reply is None or turn.last_reply.time < turn.model_due_at
