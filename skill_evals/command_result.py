"""How a command ended."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from skill_evals.errors import CommandStopped, Exit, Interrupted


@dataclass(frozen=True)
class CommandResult:
    """What a command prints, and what decides its exit code."""

    entries: Sequence[Any] = ()
    """The models that `--json` prints."""
    summary: str = ""
    code: Exit = Exit.MEASURED
    """What the entries alone call for."""
    stop: CommandStopped | None = None
    states_stop: bool = False
    """Whether the summary gives the stop's whole message, which then need not be printed again."""
    closing: str = ""
    """The next step, which is printed last."""
    says_how_to_resume: bool = False
    """Whether the closing goes on after the stop, whose own hint is then left out."""
    needs_the_whole_command: bool = False
    """Whether the closing is for several results, and so is followed by the command that was given, to resume."""

    @property
    def exit_code(self) -> Exit:
        if isinstance(self.stop, Interrupted):
            return Exit.INTERRUPTED
        return Exit.INCOMPLETE if self.stop and self.code == Exit.MEASURED else self.code
