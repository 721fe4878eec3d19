"""A transcript as a list of calls, each with its result and with its shell commands read once."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from skill_evals_runner.calls.actions import Action, Shell
from skill_evals_runner.calls.exchanges import exchanges
from skill_evals_runner.calls.shell_reading import is_idle, only_looks
from skill_evals_runner.calls.standard_form import standardised
from skill_evals_runner.calls.translation import actions_of, is_recorded_by_mock
from skill_evals_runner.events import Event, ToolCall, ToolResult
from skill_evals_runner.shell import SimpleCommand, read_commands


@dataclass(frozen=True)
class CallStep:
    """One tool call, and its result if it got one."""

    call: ToolCall
    result: ToolResult | None

    @property
    def output(self) -> str:
        return self.result.output if self.result else ""

    @cached_property
    def actions(self) -> tuple[Action, ...]:
        return actions_of(self.call)

    @cached_property
    def commands(self) -> list[SimpleCommand]:
        """What it ran in a shell."""
        texts = [action.command for action in self.actions if isinstance(action, Shell)]
        return [command for text in texts for command in read_commands(text, inline_scripts=True)]

    @property
    def only_looks(self) -> bool:
        """Whether it is a shell command that does no more than show files or their names."""
        return bool(self.commands) and all(is_idle(each) or only_looks(each) for each in self.commands)

    @cached_property
    def tool(self) -> str:
        """The tool's standard name. For the shell, with the first program that does something."""
        name = standardised(self.call)[0].name
        programs = (command.program.rpartition("/")[2] for command in self.commands if not is_idle(command))
        program = next(programs, None)
        return f"{name}: {program}" if program else name


def steps_of(events: Iterable[Event]) -> list[CallStep]:
    """The calls of a run. A mock's own record is left out, as it repeats a part of the call that reached it."""
    return [CallStep(call, result) for call, result in exchanges(events) if not is_recorded_by_mock(call)]
