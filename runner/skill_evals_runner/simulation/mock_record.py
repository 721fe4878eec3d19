"""Putting the calls that mocks answered into a transcript: in their order, and under the command that made each.

The runner hears of a mock's call as it happens. An agent may report the command ahead of that, together with others
that run later, or only once it has ended. So the order of arrival is not the order in which things happened.
"""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from skill_evals_runner.calls.actions import McpCall, MockedCommand, Opaque, Shell, UseSkill
from skill_evals_runner.calls.translation import actions_of
from skill_evals_runner.events import Caller, Event, Gap, ToolCall, ToolResult, UserMessage
from skill_evals_runner.job import Job
from skill_evals_runner.processes.environment import at_home
from skill_evals_runner.shell import read_commands
from skill_evals_runner.simulation.piped_input import MAX_BYTES, PipedInput

_SKILL_COMMAND = re.compile(r"!`([^`]+)`|^```!\s*\n(.*?)^```", re.MULTILINE | re.DOTALL)
_FORKS = re.compile(r"^context:\W*fork", re.MULTILINE)
_SAME_MOMENT_SECONDS = 0.02
_UNRELATED = 0
_MAY_RUN = 1
_RUNS = 2


@dataclass(frozen=True)
class MockCall:
    """What the runner knows of a call to a mock, beyond its events."""

    given: PipedInput | None = None
    from_tool: bool = False
    """It is certain that the agent's shell tool, or one of its MCP servers, made the call."""


@dataclass
class _Reported:
    """A call that the agent reported, with the places of its events."""

    call: ToolCall
    place: int
    result: ToolResult | None = None
    result_place: int = 0
    explained: Counter[str] = field(default_factory=Counter)
    """The arguments of the mock calls that have been put under it."""

    @cached_property
    def script(self) -> str:
        return _script_of(self.call)

    def does(self, *kinds: type) -> bool:
        return any(isinstance(action, kinds) for action in actions_of(self.call))

    def is_in_step_with(self, other: "_Reported") -> bool:
        return other is self or (self.call.step is not None and self.call.step == other.call.step)

    @property
    def came_with_its_result(self) -> bool:
        """Whether the agent told of it only when it was over."""
        return self.result is not None and (self.result.at or 0) - (self.call.at or 0) < _SAME_MOMENT_SECONDS


def with_mocks_in_place(events: Sequence[Event], mocked: dict[str, MockCall], job: Job) -> list[Event]:
    """The events with each call of a mock where it happened. `mocked` has those calls by their ids."""
    turns: list[list[Event]] = [[]]
    for event in events:
        if isinstance(event, UserMessage):
            turns.append([])
        turns[-1].append(event)
    placed = []
    for turn in turns:
        placed += _MockPlacer(turn, mocked, job).arranged()
    return placed


def real_program_started(events: Sequence[Event], commands: Collection[str], run_home: Path) -> str | None:
    """The full path by which a shell command started a mocked program. Only bubblewrap can lead that to the mock."""
    denied = {event.id for event in events if isinstance(event, ToolResult) and event.denied}
    for event in events:
        if not commands or not isinstance(event, ToolCall) or event.id in denied:
            continue
        for simple in read_commands(_script_of(event), inline_scripts=True):
            path = at_home(re.sub(r"^\$\{?HOME\}?/", "~/", simple.program).replace("\0", ""))
            is_mocked = path.name in commands and path.is_absolute() and os.access(path, os.X_OK)
            if is_mocked and not path.resolve().is_relative_to(run_home):
                return str(path)
    return None


class _MockPlacer:
    """Arranges the events from one message of the user to the next."""

    def __init__(self, events: Sequence[Event], mocked: dict[str, MockCall], job: Job) -> None:
        self._mocked = mocked
        self._job = job
        self._others: list[Event] = []
        self._reported: list[_Reported] = []
        self._arrivals: list[tuple[ToolCall, int]] = []
        """Each call of a mock, and how many other events had come before it."""
        self._results: dict[str, ToolResult] = {}
        self._repeats: set[int] = set()
        """The places of the agent's own reports of mocked MCP calls."""
        waiting: dict[str, _Reported] = {}
        for event in events:
            place = len(self._others)
            if isinstance(event, ToolCall) and event.id in mocked:
                self._arrivals.append((event, place))
                continue
            if isinstance(event, ToolResult) and event.id in mocked:
                self._results[event.id] = event
                continue
            self._others.append(event)
            if isinstance(event, ToolCall):
                waiting[event.id] = _Reported(event, place)
                self._reported.append(waiting[event.id])
            elif isinstance(event, ToolResult) and event.id in waiting:
                reported = waiting.pop(event.id)
                reported.result = event
                reported.result_place = place

    def arranged(self) -> list[Event]:
        ahead_of: dict[int, list[Event]] = {}
        earliest = 0
        for call, arrival in self._arrivals:
            action = actions_of(call)[0]
            if isinstance(action, MockedCommand):
                call, place = self._place_command(call, action, arrival)
            else:
                call, place = self._place_tool(call, arrival)
            earliest = max(earliest, place)  # Among themselves, they arrived in the right order.
            ahead_of.setdefault(earliest, []).extend(self._events_of(call))
        events = []
        for place, event in enumerate(self._others):
            events += ahead_of.get(place, [])
            if place not in self._repeats:
                events.append(event)
        return events + ahead_of.get(len(self._others), [])

    def _events_of(self, call: ToolCall) -> list[Event]:
        """The call with what was piped to it, its result, and a gap if some of its input is missing."""
        events: list[Event] = [call]
        if call.id in self._results:
            events.append(self._results[call.id])
        given = self._mocked[call.id].given
        if given and given.content:
            text = given.content.decode("utf-8", "replace")
            action = actions_of(call)[0].model_copy(update={"stdin": text})
            events[0] = call.model_copy(update={"input": call.input | {"stdin": text}, "actions": (action,)})
        if given and not given.is_complete and call.by == "agent":
            what = f"over {MAX_BYTES >> 20} MB, and the rest was dropped" if given.content else "out of reach"
            reason = f"What was piped to the mock of {call.name} was {what}."
            events.append(Gap(of="input", call=call.id, reason=reason, at=call.at))
        return events

    def _place_tool(self, call: ToolCall, arrival: int) -> tuple[ToolCall, int]:
        """A mocked MCP call takes the place of the agent's own report of it, which most give under another name."""
        for reported in self._reported:
            if reported.place not in self._repeats and _is_same_tool_call(call, reported.call):
                self._repeats.add(reported.place)
                if reported.result:
                    self._repeats.add(reported.result_place)
                known = {"step": reported.call.step, "by": reported.call.by, "parent": reported.call.parent}
                return call.model_copy(update=known), reported.place
        return call, arrival

    def _place_command(self, call: ToolCall, command: MockedCommand, arrival: int) -> tuple[ToolCall, int]:
        """The call with its caller, and the place of the event ahead of which it belongs."""
        if call.by == "hook":
            return call, arrival
        running = self._running_at(arrival)
        shells = [reported for reported in running if reported.does(Shell)]
        if not _best_match(shells, command) and self._is_the_skills(call, command, running):
            return call.model_copy(update={"by": "skill"}), arrival
        if not shells:
            shells = self._reported_late(arrival, command)
        if match := _best_match(shells, command):
            match.explained[command.arguments] += 1
            return self._under(match, call, arrival)
        if call.by != "agent" and not self._mocked[call.id].from_tool:
            return call, arrival
        possible = shells or [reported for reported in running if reported.does(McpCall, Opaque)]
        if len(possible) == 1:
            return self._under(possible[0], call, arrival)
        if possible:
            return _made_by(call, "agent"), max(arrival, possible[0].place + 1)
        if self._skills_fork:  # The work of a forked skill can come before the agent has shown any.
            return _made_by(call, "agent"), arrival
        return call, arrival

    def _under(self, caller: _Reported, call: ToolCall, arrival: int) -> tuple[ToolCall, int]:
        """The call under its caller. It goes ahead of the calls that were only announced along with that one."""
        call = call.model_copy(update={"parent": caller.call.id or None, "by": caller.call.by})
        between = [reported for reported in self._reported if caller.place < reported.place < arrival]
        if all(caller.is_in_step_with(reported) for reported in between):
            return call, caller.place + 1
        return call, arrival

    def _running_at(self, arrival: int) -> list[_Reported]:
        """The calls that had begun and not ended. One that never gets a result lasts until the next step."""
        begun = [reported for reported in self._reported if reported.place < arrival]
        running = []
        for reported in begun:
            if reported.result_place >= arrival or (not reported.result and reported.is_in_step_with(begun[-1])):
                running.append(reported)
        return running

    def _reported_late(self, arrival: int, command: MockedCommand) -> list[_Reported]:
        """The shell commands that may have been running unreported: those of the next step that was reported."""
        later = [reported for reported in self._reported if reported.place >= arrival]
        late = []
        for reported in later:
            if reported.is_in_step_with(later[0]) and reported.does(Shell):
                is_late = reported.came_with_its_result and reported.call.step is not None
                if is_late or _likelihood(reported.script, command) == _RUNS:
                    late.append(reported)
        return late

    def _is_the_skills(self, call: ToolCall, command: MockedCommand, running: Sequence[_Reported]) -> bool:
        """Whether a !`command` in a skill made the call, which Claude Code runs as it loads the skill."""
        is_loading = call.by == "program" or (bool(running) and running[0].does(UseSkill))
        if not (is_loading and self._mocked[call.id].from_tool and self._skill_commands):
            return False
        return not self._skills_fork or _likelihood(self._skill_commands, command) != _UNRELATED

    @cached_property
    def _skill_texts(self) -> list[str]:
        return [file.content.decode("utf-8", "replace") for file in self._job.skill_files if file.path.endswith(".md")]

    @cached_property
    def _skill_commands(self) -> str:
        found = _SKILL_COMMAND.findall("\n".join(self._skill_texts))
        return "\n".join(inline or block for inline, block in found)

    @cached_property
    def _skills_fork(self) -> bool:
        return any(_FORKS.search(text) for text in self._skill_texts)


def _script_of(call: ToolCall) -> str:
    return "\n".join(action.command for action in actions_of(call) if isinstance(action, Shell))


def _made_by(call: ToolCall, caller: Caller) -> ToolCall:
    return call.model_copy(update={"by": caller})


def _best_match(shells: Sequence[_Reported], command: MockedCommand) -> _Reported | None:
    """The shell call whose text shows that it runs the command. Of equals, the first that has not yet run it."""
    if not shells:
        return None
    best = max(shells, key=lambda shell: (_likelihood(shell.script, command), -shell.explained[command.arguments]))
    return best if _likelihood(best.script, command) != _UNRELATED else None


def _likelihood(script: str, command: MockedCommand) -> int:
    """How surely a shell's text runs the command."""
    likelihood = _UNRELATED
    for simple in read_commands(script, inline_scripts=True):
        words = [word.text for word in simple.words]
        names = [posixpath.basename(word) for word in words]
        if command.program not in names:
            continue
        arguments = " ".join(words[names.index(command.program) + 1 :])
        if arguments == command.arguments:
            return _RUNS
        if "xargs" in names or re.search(r"[$`*?{~]", arguments):
            likelihood = _MAY_RUN
    return likelihood


def _is_same_tool_call(ours: ToolCall, theirs: ToolCall) -> bool:
    if actions_of(ours) == actions_of(theirs):
        return True
    return bool(theirs.id) and theirs.input == ours.input and _letters(ours.name).endswith(_letters(theirs.name))


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name)
