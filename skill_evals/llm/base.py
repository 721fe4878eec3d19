"""The protocol for the models that skill-lift itself consults: the judge and the optimizer."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from skill_evals_runner.events import Usage

Meter = Callable[[Usage | None], None]
"""Told of every model request, usable or not. None if the server did not say what it used."""

IMAGES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
PDF = "application/pdf"
# No provider has a code for this. These are the words of Anthropic, OpenAI and Google.
_TOO_LARGE = re.compile(
    r"(schema|grammar).{0,200}?(too (large|big|complex|many)|exceeds? (the )?(limit|max))"
    r"|grammar compilation timed out",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Media:
    """An image or a PDF."""

    media_type: str
    content: bytes


@dataclass(frozen=True)
class Question:
    """What a model is asked: a system prompt, and one message of text and media."""

    system: str
    parts: tuple[str | Media, ...]
    max_tokens: int = 8000
    limit_raised: bool = False
    """`max_tokens` is above what was first asked for, because a reply was cut off."""
    enforce_schema: bool = True
    """If not, the model is only told of the schema, which the server would not take."""


class InvalidReply(Exception):
    """No reply of the right shape could be had. The message says why, for the user."""


class CutOff(InvalidReply):
    """The reply reached a limit on its length."""

    def __init__(self, where: str = "the limit on its length", *, can_raise: bool = True) -> None:
        super().__init__(f"it was cut off at {where}")
        self.can_raise = can_raise
        """Whether the limit was the question's `max_tokens`."""


class SchemaTooLarge(InvalidReply):
    """The server will not enforce so large a schema. Nothing was paid."""


class MediaRefused(Exception):
    """The server would not take a question with media, so it should be put again without. Nothing was paid."""


class Model(Protocol):
    """What a backend provides in order to serve as the judge or the optimizer."""

    name: str
    """The model, as provenance and the price table know it."""
    origin: str
    """Whatever else decides which model answers to that name. Its cached verdicts are kept apart by it."""
    reports_cost: bool
    media_types: frozenset[str]
    """The `Media` that it can be sent."""
    max_chars: int
    """How much text a question may hold."""

    async def complete(self, question: Question, schema: dict[str, Any], meter: Meter) -> str:
        """One attempt at JSON that fits `schema`. Raises `CutOff`, `InvalidReply` for a refusal, or `AgentError`."""


def says_schema_is_too_large(error: str) -> bool:
    return bool(_TOO_LARGE.search(error))


def describe_schema(schema: dict[str, Any]) -> str:
    """The schema as an instruction, for a backend that does not show it to the model itself."""
    return f"Reply with one JSON object and nothing else. It must fit this JSON Schema:\n{json.dumps(schema)}"
