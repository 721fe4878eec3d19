"""The settings that give a run more than its sandbox does. A file that came with a clone cannot choose them.

Otherwise a stranger's repository could grant its own suite the user's rights, keys or files.
"""

import shlex
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from skill_evals.settings import Option
from skill_evals_runner.processes.environment import at_home, named_variables

HAVE_A_SAFE_DEFAULT = ("sandbox", "trust_suite")
"""A command goes on without these. Without any other, it would pay for runs that the file's author did not mean."""


def grant(option: Option, value: Any, project: Path) -> str | None:
    """What this value of the option would grant, as the end of a sentence, or None if it grants nothing."""
    if (option.key, value) in (("sandbox", "off"), ("trust_suite", True)):
        return "let code out of the sandbox"
    if option.key == "cluster" and value not in (None, "local"):
        return f"send runs to {value}"
    if option.key == "env" and (names := _secret_variables(value)):
        return f"hand runs the secret in {', '.join(names)}"
    if option.key == "agent" and (paths := _private_arguments(value, project)):
        return f"open {', '.join(paths)} to a run"
    return None


def may_set(option: Option, text: str | None) -> bool:
    """Whether a settings file with this text gives the option anything but its default. A damaged one may."""
    try:
        table = tomllib.loads((text or "").removeprefix("\ufeff"))
        layers = [table, *table.get("skills", {}).values()]
        written = [(key.replace("-", "_").rstrip("_"), value) for layer in layers for key, value in layer.items()]
    except (ValueError, AttributeError, RecursionError):
        return True
    return any(key == option.key and value != option.default for key, value in written)


def _secret_variables(patterns: list[str]) -> list[str]:
    """The variables of this process that the patterns name, and that hold a secret."""
    # Not at the top, so that --help starts quickly.
    from skill_evals_runner.secrets.credentials import handed_over

    return [name for name, value in named_variables(patterns).items() if handed_over({name: value})]


def _private_arguments(agents: list[str], project: Path) -> list[str]:
    """The arguments of `cmd:` agents that lie in the user's home or above it, and outside the project."""
    from skill_evals_runner.confinement.bubblewrap import named_paths

    home = Path.home().resolve()
    found = []
    for agent in agents:
        words: list[str] = []
        with suppress(ValueError):  # Planning says what is wrong with the command.
            words = shlex.split(agent.removeprefix("cmd:"))
        for path in named_paths([str(at_home(word)) for word in words[1:]]):
            place = path.resolve()
            if home.is_relative_to(place) or (place.is_relative_to(home) and not place.is_relative_to(project)):
                found.append(str(path))
    return found
