"""A run's events as steps that a reader can follow: each call with its result, and with what it caused under it."""

import difflib
import json
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from skill_evals import wording
from skill_evals_runner.calls.actions import Action, Delegate, EditFile, Shell, WriteFile
from skill_evals_runner.calls.standard_form import standardised
from skill_evals_runner.events import AgentText, Answer, Event, Gap, SkillLoad, ToolCall, ToolResult, UserMessage

_DEEPEST = 6
_DIFFED_LINES = 2_000
"""Comparing takes quadratic time, so a longer edit is shown as all of the old text and then all of the new."""
_SUBJECTS = ("command", "arguments", "pattern", "file_path", "url", "query", "skill", "description")
"""The arguments that say what a call is about. The first that it has stands beside its name."""
_SUBJECT_CHARACTERS = 300
Form = Literal["plain", "markdown", "diff"]


@dataclass(frozen=True)
class StepText:
    """Some of a step's text, and how it is to be shown."""

    text: str
    form: Form = "plain"


@dataclass
class Step:
    """A message, a call or a remark."""

    label: str
    kind: Literal["user", "agent", "call", "remark"]
    at: float | None = None
    subject: str = ""
    body: list[StepText] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    inner: list["Step"] = field(default_factory=list)
    """A subagent's work, or the mocks that a command called."""
    result: StepText | None = None
    fault: str | None = None
    """In a word or two, if it went wrong."""
    is_mock: bool = False
    action: Action | None = None
    depth: int = 0

    @property
    def is_delegation(self) -> bool:
        return isinstance(self.action, Delegate)


def steps_of(events: Iterable[Event]) -> list[Step]:
    builder = _StepBuilder()
    for event in events:
        builder.add(event)
    return builder.steps


def every_step(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        yield from every_step(step.inner)


class _StepBuilder:
    """Puts each event where it belongs among the steps so far."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._calls: dict[str, Step] = {}
        self._waiting = defaultdict[str, deque[Step]](deque)
        """The calls that have no result yet, by id. An agent that gives no ids answers its calls in order."""
        self._delegations: list[Step] = []

    def add(self, event: Event) -> None:
        match event:
            case UserMessage():
                self._waiting.clear()
                self._delegations.clear()
                label = "Simulated user" if event.simulated else "User"
                self._place(Step(label, "user", event.at, body=[StepText(event.text)]))
            case AgentText(role="subagent"):
                self._place(_said("Subagent", event), self._speaking_subagent())
            case AgentText():
                self._place(_said("Housekeeping" if event.role == "housekeeping" else "Agent", event))
            case Answer():
                self._add_answer(event)
            case ToolCall():
                self._add_call(event)
            case ToolResult():
                self._add_result(event)
            case Gap():
                self._place(Step("Not recorded", "remark", event.at, body=[StepText(event.reason, "markdown")]))
            case SkillLoad():
                self._place(Step("Skill given" if event.forced else "Skill loaded", "remark", event.at, event.skill))

    def _place(self, step: Step, parent: Step | None = None) -> None:
        if parent and parent.depth < _DEEPEST:
            step.depth = parent.depth + 1
            parent.inner.append(step)
        else:
            self.steps.append(step)

    def _add_answer(self, answer: Answer) -> None:
        """Most agents report their answer twice: as their last message, and as the answer."""
        last = self.steps[-1] if self.steps else None
        if last and last.kind == "agent" and last.body[0].text.strip() == answer.text.strip():
            self.steps.pop()
        self._place(_said("Answer", answer))

    def _add_call(self, call: ToolCall) -> None:
        parent = self._calls.get(call.parent or "")
        if call.is_mock and not call.parent and call.by == "agent":
            # An older run does not say which command called a mock.
            parent = _only([step for step in self._unanswered() if isinstance(step.action, Shell)])
        steps = list(map(_call_step, standardised(call)))
        for step in steps:
            self._place(step, parent)
        self._delegations += [step for step in steps if step.is_delegation]
        if call.id:
            self._calls[call.id] = steps[-1]
        self._waiting[call.id].append(steps[-1])

    def _add_result(self, result: ToolResult) -> None:
        if waiting := self._waiting.get(result.id):
            step = waiting.popleft()
            if not waiting:
                del self._waiting[result.id]
        else:
            step = Step("Result", "call", result.at)
            self._place(step)
        if result.denied or result.is_error:
            step.fault = "denied" if result.denied else "error"
        step.result = StepText(result.output, "markdown" if step.is_delegation and not step.fault else "plain")

    def _unanswered(self) -> list[Step]:
        return [step for steps in self._waiting.values() for step in steps]

    def _speaking_subagent(self) -> Step | None:
        """The record does not say whose words these are. Where several subagents are at work, that is not guessed."""
        at_work = [step for step in self._delegations if step.result is None]
        return _only(at_work or self._delegations)


def _only(steps: Sequence[Step]) -> Step | None:
    return steps[0] if len(steps) == 1 else None


def _said(label: str, event: AgentText | Answer) -> Step:
    return Step(label, "agent", event.at, body=[StepText(event.text, "markdown")])


def _call_step(call: ToolCall) -> Step:
    """A call in the standard form. Every argument is shown, each once."""
    [action] = call.actions
    step = Step(wording.clip(call.name, 60), "call", call.at, is_mock=call.is_mock, action=action)
    if call.by != "agent":
        step.tags.append(f"by the {call.by}")
    arguments = dict(call.input)
    subject = next((key for key in _SUBJECTS if isinstance(arguments.get(key), str)), None)
    if subject:
        text = arguments.pop(subject)
        if "\n" in text or len(text) > _SUBJECT_CHARACTERS:
            step.body.append(StepText(text))
        else:
            step.subject = text

    main = None
    shown_in_main: tuple[str, ...] = ()
    if isinstance(action, EditFile) and action.old != action.new:
        main, shown_in_main = StepText(_diff(action.old, action.new), "diff"), ("old_string", "new_string")
    elif isinstance(action, WriteFile) and action.content:
        main, shown_in_main = StepText(_diff("", action.content), "diff"), ("content",)
    elif isinstance(action, Delegate) and action.prompt:
        main, shown_in_main = StepText(action.prompt, "markdown"), ("prompt",)

    lines = []
    for name, value in arguments.items():
        if name not in shown_in_main:
            lines.append(f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}")
    if lines:
        step.body.append(StepText("\n".join(lines)))
    if main:
        step.body.append(main)
    return step


def _diff(old: str, new: str) -> str:
    before = old.splitlines()
    after = new.splitlines()
    if before != after and max(len(before), len(after)) <= _DIFFED_LINES:
        lines = difflib.unified_diff(before, after, lineterm="", n=_DIFFED_LINES)
        return "\n".join(list(lines)[3:])
    return "\n".join([*(f"-{line}" for line in before), *(f"+{line}" for line in after)])
