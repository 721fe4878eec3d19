"""Command-line options, generated from `Settings` so that each means the same on every command."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args, get_origin

import click

from skill_evals.cli.output import owe_json
from skill_evals.settings import Settings

if TYPE_CHECKING:
    from skill_evals.config import Config

F = TypeVar("F", bound=Callable[..., Any])

INPUTS = ("evals", "queries")
AGENT = (
    "agent", "model", "agent_option", "runs", "jobs", "timeout", "max_turns", "trigger_turns", "retries",
    "with_", "sandbox", "env", "cluster",
)  # fmt: skip
JUDGE = ("judge", "judge_model", "judge_url", "judge_votes")
SPENDING = ("budget", "dry_run", "resume")
RESULTS = ("workspace", "json")

PATH = click.Path(path_type=Path)
_FIELDS = {field.name: field for field in dataclasses.fields(Settings)}


def options(*names: str) -> Callable[[F], F]:
    """Add these settings as options. They arrive as keyword arguments, to be handed to `configure`."""

    def decorate(function: F) -> F:
        for name in reversed(names):
            function = _option(_FIELDS[name])(function)
        return function

    return decorate


def _option(field: "dataclasses.Field[Any]") -> Callable[[F], F]:
    help, metavar = field.metadata["help"], field.metadata["metavar"]
    if get_origin(field.type) is Literal:
        metavar = "|".join(get_args(field.type))
    if field.default and "efault" not in help:
        help += f" Default: {field.default:g}." if isinstance(field.default, float) else f" Default: {field.default}."
    flag = "--" + field.name.rstrip("_").replace("_", "-")
    many = isinstance(field.default, tuple)
    # No default here: an option that was not given must leave room for the environment and the file.
    return click.option(
        flag, field.name, default=None, is_flag=field.type is bool, multiple=many, metavar=metavar, help=help
    )


def configure(given: dict[str, Any]) -> "Config":
    from skill_evals.config import Config

    config = Config({name: value for name, value in given.items() if value not in (None, ())})
    owe_json(config.settings.json)
    return config
