"""What stands in for the world around a run: its user, and the commands, MCP servers and services that it calls."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Literal, TypeVar

from pydantic import Field

from skill_evals_runner.data import Data

_PATTERN_SECONDS = 2


class Conditional(Data):
    """An entry of a list in which the first that matches is the one that counts."""

    when: str | None = None
    """A regular expression. None matches anything."""


C = TypeVar("C", bound=Conditional)


def first_match(entries: Iterable[C], text: str, *, by_line: bool = False) -> C | None:
    """The first entry whose `when` is found in the text. None if there is none, or a pattern takes too long."""
    import regex

    flags = regex.MULTILINE if by_line else 0
    for entry in entries:
        try:
            if entry.when is None or regex.search(entry.when, text, flags, timeout=_PATTERN_SECONDS):
                return entry
        except TimeoutError:
            return None  # A later, looser entry must not answer in its place.
    return None


class ScriptedAnswer(Conditional):
    """What the user says to a question."""

    say: str


class User(Data):
    """Who answers the agent's questions: a model that follows `instructions`, or else the `answers`."""

    instructions: str | None = None
    answers: tuple[ScriptedAnswer, ...] = ()
    otherwise: str | None = None
    max_turns: int = 10
    """How often the user replies in one run."""


class Dialogue(Data):
    """All that a user who is played by a model has seen."""

    instructions: str
    messages: tuple[tuple[Literal["user", "agent"], str], ...]
    questions: tuple[str, ...] = ()
    """What the agent's question tool is asking. Without any, it is the user's turn to write."""


UserModel = Callable[[Dialogue], Awaitable[list[str]]]
"""Gives a reply to each question or, for a turn, one reply or none. Raises `AgentError` if the model fails."""


class Rule(Conditional):
    """How a mock answers a call."""

    output: str = ""
    stderr: str = ""
    exit: int = 0
    """For an MCP tool, anything but 0 makes the output an error."""


class MockTool(Data):
    """One tool of a mocked MCP server."""

    rules: tuple[Rule, ...]
    description: str = ""
    input_schema: dict[str, Any] = Field(default_factory=lambda: {"type": "object"})
    files: dict[str, str] = Field(default_factory=dict)
    """What `{{file:PATH}}` in an output may stand for."""


class Mocks(Data):
    """The commands and the MCP servers that are answered by rules."""

    commands: dict[str, tuple[Rule, ...]] = Field(default_factory=dict)
    mcp: dict[str, dict[str, MockTool]] = Field(default_factory=dict)


class Service(Data):
    """A server that lives as long as one run."""

    command: str
    """For a shell. It is to listen on 127.0.0.1, at $PORT."""
    url_variable: str | None = None
