"""The base of every value that is stored or sent to another machine, and helpers for plain values."""

import hashlib
from collections.abc import Collection
from itertools import islice

from pydantic import BaseModel, ConfigDict


class Data(BaseModel):
    """Immutable, and built on first use so that commands start quickly."""

    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_bytes="base64", val_json_bytes="base64")


class Described(Data):
    """For a type whose schema a model or an editor is given at run time, with its fields' docstrings in it.

    Finding those means parsing the source on import, which for every type would add about 15% to the time of `check`.
    """

    model_config = ConfigDict(use_attribute_docstrings=True)


def first_few(items: Collection[str], limit: int = 5, separator: str = ", ") -> str:
    """The first items of a list and the number of the rest, as in "a, b and 3 more"."""
    shown = separator.join(islice(items, limit))
    hidden = len(items) - limit
    if hidden <= 0:
        return shown
    # Items that need a stronger separator than a comma would run into the count without one.
    before_count = " " if separator == ", " else separator
    return f"{shown}{before_count}and {hidden:,} more"


def digest(*parts: str | bytes) -> str:
    """A content hash. Lengths go in too, so that moving text from one part to the next changes it."""
    state = hashlib.sha256()
    for part in parts:
        raw = part.encode("utf-8", "surrogatepass") if isinstance(part, str) else part
        state.update(b"%d:" % len(raw))
        state.update(raw)
    return state.hexdigest()[:16]
