"""Turns what an agent reports into neutral events: it numbers the model turns and recognises skill loads."""

import json
import re

from skill_evals_runner.agents.base import Run
from skill_evals_runner.agents.headless import Record
from skill_evals_runner.events import AgentText, Answer, SkillLoad, ToolCall, ToolResult
from skill_evals_runner.job import AgentError


class EventRecorder:
    """Emits a run's events for an adapter, and counts the model turns that they belong to."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.step = 0
        self.limit = run.job.step_limit
        self._steps_before = 0
        self._texts: list[str] = []
        self._worked = False
        self._loads: list[SkillLoad] = []

    def begin_step(self) -> None:
        self.announce_loads()
        self.step += 1
        self._texts = []
        self.run.progress()

    def text(self, text: str) -> None:
        if text.strip():
            self._texts.append(text)
            self.run.emit(AgentText(text=text, step=self.step))

    def call(self, id: str, name: str, input: Record, skill: str | None = None, reads: bool = False) -> None:
        """Emit a tool call.

        `skill` is what a skill tool was asked for. A tool that `reads` loads any skill whose SKILL.md it names.
        """
        skills = []
        if skill:
            skills = [skill]
        elif reads:
            skills = self._named_in(json.dumps(input, ensure_ascii=False))
        self._worked = True
        self._loads += [SkillLoad(skill=skill, step=self.step) for skill in skills]
        self.run.emit(ToolCall(id=id, name=name, input=input, loads_skill=bool(skills), step=self.step))

    def _named_in(self, request: str) -> list[str]:
        """The skills whose SKILL.md a call names, even apart, as in `cd .agents/skills/tea && cat SKILL.md`."""
        if "SKILL.md" not in request:
            return []
        names = [skill.name for skill in self.run.job.skills]
        return [name for name in names if re.search(rf"(skills|\br\d+)[/\\]+({re.escape(name)}|\*)(?![\w.-])", request)]

    def result(self, id: str, output: str, *, is_error: bool = False, denied: bool = False) -> None:
        self.run.emit(ToolResult(id=id, output=output, is_error=is_error or denied, denied=denied, step=self.step))

    def announce_loads(self) -> None:
        """Emit the loads so far. One ends a probe at once, so call this when the turn's tokens have been counted."""
        while self._loads:
            self.run.emit(self._loads.pop(0))

    def stop_at_limit(self) -> None:
        """Mark the run as out of turns if it is. Call this when the agent is about to ask its model again."""
        self.run.out_of_turns = self.step - self._steps_before >= self.limit

    def answer(self, agent: str) -> None:
        """End a user turn that the agent calls a success."""
        if not (self._texts or self._worked):
            raise AgentError("crash", f"{agent} ended without an answer or a tool call.")
        if not self._texts:
            self.run.note(f"{agent} used tools and then ended without an answer.")
        self.run.emit(Answer(text="\n\n".join(self._texts), step=self.step))
        self._steps_before = self.step
        self._texts = []
        self._worked = False
