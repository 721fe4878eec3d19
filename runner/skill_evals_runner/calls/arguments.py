"""Reads the arguments of a tool call. A model writes them, so any of them may be absent or of any type."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

Input = Mapping[str, Any]


def text_in(given: Input, *keys: str) -> str:
    """The first of these arguments that is text."""
    for key in keys:
        if isinstance(given.get(key), str):
            return str(given[key])
    return ""


def list_in(given: Input, *keys: str) -> list[Any]:
    """The first of these arguments that is a list."""
    for key in keys:
        if isinstance(given.get(key), list):
            return list(given[key])
    return []


def objects_in(given: Input, key: str) -> list[dict[str, Any]]:
    """The objects in an argument that is a list."""
    return [item for item in list_in(given, key) if isinstance(item, dict)]


def labels_of(items: Sequence[Any], *keys: str) -> tuple[str, ...]:
    """The text of each item, which is either a string or an object with one of these keys."""
    return tuple(text_in(item, *keys) if isinstance(item, dict) else str(item) for item in items)


def strings_in(value: object) -> Iterator[str]:
    """Every text among the arguments, at any depth. Their names are left out."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from strings_in(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from strings_in(item)
