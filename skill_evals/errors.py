"""The ways a command ends early, and the exit codes."""

from enum import IntEnum


class Exit(IntEnum):
    """What a command exits with."""

    MEASURED = 0
    FAILED = 1
    BAD_INPUT = 2
    INCOMPLETE = 3
    INTERRUPTED = 130


class InputError(Exception):
    """Bad usage or input. The message names the file and the place, and says what to do."""


class CommandStopped(Exception):
    """Measuring cannot go on: a bad key, a spent budget, a full disk. Finished runs are kept."""


class BudgetSpent(CommandStopped):
    """The next step does not fit in `--budget`."""


class UsageLimitReached(CommandStopped):
    """The agent or the judge may not be used until a limit resets. `resumable` is whether `--resume` goes on."""

    def __init__(self, message: str, resumable: bool = False) -> None:
        super().__init__(message)
        self.resumable = resumable


class Interrupted(CommandStopped):
    """The user stopped the command, with Ctrl-C or a signal."""
