"""Results go to stdout and everything else to stderr."""

import json
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import click

from skill_evals.config import Config
from skill_evals.errors import CommandStopped, Exit, Interrupted

if TYPE_CHECKING:
    from pydantic import BaseModel

    from skill_evals.command_result import CommandResult

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_WORKFLOW_COMMAND = re.compile(r"^(\s*):(?=:)", re.MULTILINE)
_OWED = "skill_lift.json_owed"


def plain(text: str) -> str:
    """Text from skills and agents must steer neither the terminal nor a CI runner that reads the log."""
    return _WORKFLOW_COMMAND.sub(r"\1: ", _CONTROL.sub(" ", text))


def show(text: str) -> None:
    click.echo(plain(text))


def say(text: str) -> None:
    click.echo(plain(text), err=True)


def owe_json(owed: bool) -> None:
    click.get_current_context().meta[_OWED] = owed


def settle_json() -> None:
    """A command that was stopped before it had a result still prints a list."""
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
    if result.summary:
        (say if config.settings.json else show)("\n" * bool(progress.done) + result.summary)
    if isinstance(result.stop, Interrupted) or (result.stop and str(result.stop).rstrip(".") not in result.summary):
        say(f"\n{stop_line(result.stop)}")
    return result.exit_code


def stop_line(stop: CommandStopped) -> str:
    return str(stop) if isinstance(stop, Interrupted) else f"stopped: {stop}"
