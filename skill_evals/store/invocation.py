"""command.json: the command that last worked on an iteration, from which a report writes its next step."""

from contextlib import suppress
from typing import Any

from pydantic import Field

from skill_evals.errors import InputError
from skill_evals.records import Versioned
from skill_evals.store import files
from skill_evals.store.iteration import Iteration

FILE_NAME = "command.json"


class Invocation(Versioned):
    """A command as it would be for one skill alone. Its secrets are hidden."""

    folder: str
    """Where it ran."""
    skill: str
    """The skill's path from there."""
    flags: dict[str, Any] = Field(default_factory=dict)
    variables: dict[str, Any] = Field(default_factory=dict)
    """The options that came from the environment or from a Python caller."""

    @property
    def options(self) -> dict[str, Any]:
        return self.variables | self.flags


def save_invocation(iteration: Iteration, invocation: Invocation) -> None:
    files.write(iteration.path / FILE_NAME, invocation)


def read_invocation(iteration: Iteration) -> Invocation | None:
    """The stored command, or None if it is missing or damaged. No result depends on it."""
    with suppress(InputError):
        return files.read_if_present(iteration.path / FILE_NAME, Invocation)
    return None
