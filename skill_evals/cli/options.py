"""Command-line options, generated from `Settings` so that each means the same on every command."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click

from skill_evals.cli.output import owe_json, say
from skill_evals.config import Config
from skill_evals.settings import OPTIONS, Option

PATH = click.Path(path_type=Path)
Callback = Callable[..., Any]

FIXED_RUNS_OF_CASES = "Runs of each case, on each version of the skill. Here auto means 3."
RUNS_OF_QUERIES = "The most runs of each query. Here auto means 3."


def options(commands: str, **own_help: str) -> Callable[[Callback], Callback]:
    """Give a command its options, which it receives as `config`.

    `commands` is its name and its groups. `own_help` rewords an option that means something narrower on this command.
    """
    taken = [option for option in OPTIONS.values() if option.is_for(commands)]

    def decorate(function: Callback) -> Callback:
        @functools.wraps(function)
        def configured(**arguments: Any) -> Any:
            flags = {option.key: arguments.pop(option.name) for option in taken}
            config = Config(flags={key: value for key, value in flags.items() if value not in (None, ())})
            owe_json(config.settings.json)
            for warning in config.vet(taken):
                say(warning)
            return function(config=config, **arguments)

        for option in reversed(taken):
            _click_option(option, own_help.get(option.key, option.help))(configured)
        return configured

    return decorate


def _click_option(option: Option, help: str) -> Callable[[Callback], Callback]:
    default = option.default
    metavar = "|".join(get_args(option.type)) if get_origin(option.type) is Literal else option.metavar
    if default and "efault" not in help:
        help += f" Default: {default:g}." if isinstance(default, float) else f" Default: {default}."
    is_flag = option.type is bool
    # No default here: an option that was not given must leave room for the environment and the file.
    return click.option(
        option.flag, option.name, default=None, is_flag=is_flag, multiple=option.repeatable, metavar=metavar, help=help
    )
