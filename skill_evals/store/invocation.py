"""command.json: the command that last worked on an iteration, from which a report writes its next step."""

import os
from contextlib import suppress
from pathlib import Path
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
        if stored := files.read_if_present(iteration.path / FILE_NAME, Invocation):
            return _in_this_copy(stored, iteration)
    return None


def _in_this_copy(stored: Invocation, iteration: Iteration) -> Invocation:
    """If the project was copied with its results, a command must not lead back to the original."""
    place = iteration.path.resolve()
    if place.is_relative_to(stored.folder):
        return stored
    for folder in place.parents[:-1]:
        original = Path(stored.folder, place.relative_to(folder), FILE_NAME)
        is_a_copy = os.path.lexists(original) and not original.resolve().is_relative_to(place)
        if is_a_copy and os.path.lexists(folder / stored.skill):
            return stored.model_copy(update={"folder": str(folder)})
    return stored
