"""Turns what an agent reports into neutral events, and numbers the model turns."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from skill_evals_runner.agents.base import Run
from skill_evals_runner.answering.choice import ASIDES
from skill_evals_runner.calls.actions import Action
from skill_evals_runner.events import AgentText, Gap, GapKind, TextRole, ToolCall, ToolResult
from skill_evals_runner.job import AgentError

ROLES_OF_PHASES: dict[str | None, TextRole] = {
    "commentary": "commentary",
    "partial_answer": "partial",
    "final_answer": "final",
}
"""By the `phase` that OpenAI's Responses API gives a message."""


class CallIds:
    """Gives each call of a run an id of its own. Some models and gateways number the calls of each reply afresh."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()

    def new(self, id: str) -> str:
        """Our id for a call that begins under this one."""
        self._uses[id] += 1
        return self.latest(id)

    def latest(self, id: str) -> str:
        """Our id for the last call that began under this one."""
        return id if self._uses[id] <= 1 else f"{id}-{self._uses[id]}"


class EventRecorder:
    """Emits a run's events for an adapter, and counts the model turns that they belong to."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.step = 0
        self.limit = run.job.step_limit
        self._steps_before = 0
        self._cut_off = False

    def begin_step(self) -> None:
        self.announce_loads()
        self.step += 1
        self.run.progress()

    def text(self, text: str, role: TextRole | None = None, *, continues: bool = False) -> None:
        """Emit one message, exactly as the model wrote it. Give a `role` only if the program tells it."""
        if not text.strip():
            return
        if role not in ASIDES:
            continues = continues or self._cut_off
            self._cut_off = False
        self.run.emit(AgentText(text=text, role=role, continues=continues, step=self.step or None))

    def cut_off(self) -> None:
        """Say that the reply ended at the output limit, so that the next message continues it."""
        self._cut_off = True

    def answered_by(self, model: str | None) -> None:
        """Name the model that wrote a reply of the main conversation."""
        if model:
            self.run.models.append(model)

    def call(
        self,
        id: str,
        name: str,
        input: dict[str, Any],
        actions: Sequence[Action] = (),
        *,
        parent: str | None = None,
    ) -> None:
        """Emit a tool call, with the agent's own name and input and with what it does."""
        self._cut_off = False
        step = self.step or None
        self.run.emit(ToolCall(id=id, name=name, input=input, actions=tuple(actions), parent=parent, step=step))

    def result(
        self, id: str, output: str, *, is_error: bool = False, denied: bool = False, protected: str | None = None
    ) -> None:
        failed = is_error or denied
        step = self.step or None
        self.run.emit(ToolResult(id=id, output=output, is_error=failed, denied=denied, protected=protected, step=step))

    def gap(self, of: GapKind, reason: str) -> None:
        """Say that this turn's record lacks something, and why, in a sentence."""
        self.run.emit(Gap(of=of, reason=reason))

    def unknown(self, event: str) -> None:
        """Note the type of an event that the adapter neither reads nor knowingly ignores."""
        self.run.unknown_event(event)

    def announce_loads(self) -> None:
        """Emit the loads so far. One ends a probe at once, so call this when the turn's tokens have been counted."""
        self.run.announce_loads()

    def stop_at_limit(self) -> None:
        """Mark the run as out of turns if it is. Call this when the agent is about to ask its model again."""
        self.run.out_of_turns = self.step - self._steps_before >= self.limit

    def end_turn(self, effort: str | None = None) -> None:
        """End a user turn that the agent calls a success. The runner works out its answer."""
        if self._cut_off:
            self.run.note("A reply reached the model's output limit and was not continued, so it is cut short.")
        self.run.end_turn(effort=effort)
        self._steps_before = self.step
        self._cut_off = False


def model_refused(reason: str = "") -> AgentError:
    """The error for a turn that ended because the provider's safeguards stopped the reply."""
    reason = " ".join(reason.split())[:500].rstrip(".") or "no reason was given"
    return AgentError("request", f"The model refused to answer, or its reply was blocked: {reason}.")
