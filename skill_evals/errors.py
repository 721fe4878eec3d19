"""The ways a command ends early, and the exit codes."""

from enum import IntEnum
from typing import Literal

StopKind = Literal["unfinished", "grading", "budget", "usage_limit", "interrupted", "error"]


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
    """Measuring cannot go on: a bad key, a spent budget, a full disk. Finished runs are kept.

    `cause` is what happened, for a message that goes on to give figures or advice. `how_to_go_on` ends the message,
    unless a next step says it better.
    """

    kind: StopKind = "error"

    def __init__(self, message: str, *, cause: str | None = None, how_to_go_on: str = "") -> None:
        super().__init__(f"{message} {how_to_go_on}".rstrip())
        self.news = message
        self.cause = cause or message


class Unfinished(CommandStopped):
    """An iteration lacks runs, and its command never said why, as after a kill."""

    kind = "unfinished"

    def __init__(self) -> None:
        cause = "The command ended before this iteration did"
        super().__init__(f"{cause}.", cause=cause, how_to_go_on="Go on with --resume.")


class GradingUnfinished(CommandStopped):
    """`grade` began on an iteration, and did not come to its end."""

    kind = "grading"

    def __init__(self) -> None:
        cause = "Grading ended early, so some grades are of older assertions"
        super().__init__(f"{cause}.", cause=cause, how_to_go_on="Run `skill-lift grade` again.")


class BudgetSpent(CommandStopped):
    """The next step does not fit in `--budget`."""

    kind = "budget"


class UsageLimitReached(CommandStopped):
    """The agent or the judge may not be used until a limit resets. `resumable` is whether `--resume` goes on."""

    kind = "usage_limit"

    def __init__(self, message: str, resumable: bool = False, *, cause: str | None = None) -> None:
        super().__init__(message, cause=cause)
        self.resumable = resumable


class Interrupted(CommandStopped):
    """The user stopped the command, with Ctrl-C or a signal."""

    kind = "interrupted"


class InterruptedBeforeStart(Interrupted):
    """No iteration had been opened, so `--resume` would take up an earlier one."""

    def __init__(self) -> None:
        super().__init__("Interrupted before any run started.", cause="Interrupted")
