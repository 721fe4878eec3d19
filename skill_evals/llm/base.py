"""The protocol for the models that skill-lift itself consults: the judge and the optimizer."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from skill_evals_runner.events import Usage

Meter = Callable[[Usage | None], None]
"""Told of every model request, usable or not. None if the server did not say what it used."""

IMAGES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
PDF = "application/pdf"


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


class InvalidReply(Exception):
    """No reply of the right shape could be had. The message says why, for the user."""


class Model(Protocol):
    """What a backend provides in order to serve as the judge or the optimizer."""

    name: str
    """The model, as provenance and the price table know it."""
    reports_cost: bool
    media_types: frozenset[str]
    """The `Media` that it can be sent."""
    max_chars: int
    """How much text a question may hold."""

    async def complete(self, question: Question, schema: dict[str, Any], meter: Meter) -> str:
        """One attempt at JSON that fits `schema`. Raises `InvalidReply` for a refusal or cut-off, else `AgentError`."""


def describe_schema(schema: dict[str, Any]) -> str:
    """For a backend that does not show the schema to the model itself."""
    return f"Reply with one JSON object and nothing else. It must fit this JSON Schema:\n{json.dumps(schema)}"
