"""The base of every value that is stored or sent to another machine, and helpers for plain values."""

import hashlib
from collections.abc import Collection
from functools import lru_cache
from itertools import islice

from pydantic import BaseModel, ConfigDict

_SEALED = "s"
"""Begins a sealed hash. No other begins with it, as it is no hexadecimal digit."""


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


@lru_cache(maxsize=4096)
def sealed(plain: str) -> str:
    """The hash to store in place of one that covers a private file. It is slow to make, so guesses are slow to test.

    It has no random salt, since a pin must hold on every machine.
    """
    slow = hashlib.scrypt(plain.encode(), salt=b"skill-lift", n=2**14, r=8, p=1, dklen=8)
    return _SEALED + slow.hex()[1:]


def is_sealed(stored: str) -> bool:
    return stored.startswith(_SEALED)


def is_same_hash(one: str | None, other: str | None) -> bool:
    """Whether two hashes are of the same content. It may have been private when only one of them was made."""
    if one and other and is_sealed(one) != is_sealed(other):
        return one == sealed(other) if is_sealed(one) else sealed(one) == other
    return one == other
