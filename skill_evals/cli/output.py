"""Results go to stdout and everything else to stderr."""

import json
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from pydantic import BaseModel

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
