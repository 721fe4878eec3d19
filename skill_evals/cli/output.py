"""Results go to stdout and everything else to stderr."""

import errno
import io
import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import click

from skill_evals.config import Config
from skill_evals.errors import BudgetSpent, CommandStopped, Exit, Interrupted, InterruptedBeforeStart, UsageLimitReached

if TYPE_CHECKING:
    from pydantic import BaseModel

    from skill_evals.command_result import CommandResult

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_WORKFLOW_COMMAND = re.compile(r"^(\s*):(?=:)", re.MULTILINE)
_OWED = "skill_lift.json_owed"
ARGUMENTS = "skill_lift.arguments"
"""Where a command's context keeps its command line."""
_READER_LEFT = (errno.EPIPE, errno.ECONNRESET, errno.EINVAL)  # Windows reports a closed pipe as EINVAL.


class _Outlet(io.FileIO):
    """A standard stream that discards what it cannot deliver, so that `| head` changes no result or exit code."""

    _failed = False

    def write(self, data: Any) -> int:
        if not self._failed:
            try:
                return super().write(data)
            except OSError as error:
                self._failed = True
                if self.fileno() == 1 and error.errno not in _READER_LEFT:
                    raise  # Someone is waiting for this result, in a file on a full disk perhaps.
        return len(data)


def prepare_streams() -> None:
    """Make the standard streams UTF-8, and safe to use when they are closed or nobody reads them."""
    if sys.stdin is None:
        sys.stdin = open(os.devnull, encoding="utf-8")  # noqa: SIM115, PTH123
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name) or open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115, PTH123
        if stream in (sys.__stdout__, sys.__stderr__) and not stream.isatty():
            outlet = _Outlet(stream.fileno(), "w", closefd=False)
            stream = io.TextIOWrapper(io.BufferedWriter(outlet), encoding="utf-8", line_buffering=True)
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
        setattr(sys, name, stream)


def plain(text: str) -> str:
    """Disarm control characters and CI commands, so that text from skills and agents steers no terminal or runner."""
    return _WORKFLOW_COMMAND.sub(r"\1: ", _CONTROL.sub(" ", text))


def show(text: str) -> None:
    """Print a result, on stdout."""
    click.echo(plain(text))


def say(text: str) -> None:
    """Print anything that is not a result, on stderr."""
    click.echo(plain(text), err=True)


def owe_json(owed: bool) -> None:
    """Record whether this command has yet to print its JSON list."""
    click.get_current_context().meta[_OWED] = owed


def settle_json() -> None:
    """Print an empty list if JSON is still owed, as it is when a command stops before it has a result."""
    if click.get_current_context().meta.get(_OWED):
        show_json([])


def show_json(entries: Iterable["BaseModel"]) -> None:
    owe_json(False)
    click.echo(json.dumps([entry.model_dump(mode="json") for entry in entries], indent=2))


def run_and_show(config: Config, work: Callable[..., "CommandResult"], *arguments: Any) -> Exit:
    """Call `work(*arguments, progress)`, and print what it returns. Under `--json`, its summary goes to stderr."""
    from skill_evals.cli.progress import progress_display

    with progress_display() as progress:
        result = work(*arguments, progress)
    if config.settings.json:
        show_json(result.entries)
    write = say if config.settings.json else show
    if result.summary:
        gap_after_progress = "\n" if progress.done else ""
        write(gap_after_progress + result.summary)
    if isinstance(result.stop, Interrupted) or (result.stop and not result.states_stop):
        say(f"\n{stop_line(result.stop, is_brief=result.says_how_to_resume)}")
    if result.closing:
        write_closing = say if result.stop else write  # How to go on belongs with the stop.
        write_closing(f"\n{result.closing}")
    if not result.closing or result.needs_the_whole_command:
        say_how_to_resume(result.stop)
    return result.exit_code


def stop_line(stop: CommandStopped, *, is_brief: bool = False) -> str:
    """Say why the command stopped and, unless it `is_brief`, how to go on."""
    message = stop.news if is_brief else str(stop)
    return message if isinstance(stop, Interrupted) else f"stopped: {message}"


def say_how_to_resume(stop: CommandStopped | None) -> None:
    """Print the command that goes on after this stop, if there is one."""
    if stop is None:
        return
    context = click.get_current_context()
    if isinstance(stop, UsageLimitReached):
        resumable = stop.resumable
        remark = " once the limit has reset, or now with --wait added"
    elif "resume" in context.params:
        resumable = not isinstance(stop, InterruptedBeforeStart)
        remark = " (its --budget starts again from zero)" if isinstance(stop, BudgetSpent) else ""
    else:
        return
    from skill_evals_runner.secrets.redaction import redact

    words = list(context.meta[ARGUMENTS])
    if "--rejudge" in words and not isinstance(stop, InterruptedBeforeStart):
        words.remove("--rejudge")  # The old verdicts are gone, and it would delete the new ones.
    if resumable and "--resume" not in words:
        end_of_options = words.index("--") if "--" in words else len(words)
        words.insert(end_of_options, "--resume")
    say(f"Go on with this command{remark}:")
    say(f"  {redact(shlex.join(['skill-lift', *words]))}")
