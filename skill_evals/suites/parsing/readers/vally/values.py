"""The types of value in Vally's files. Each function raises `InputError` for a value of another type."""

import re
from typing import Any

from skill_evals.errors import InputError
from skill_evals.suites.parsing.entries import as_text
from skill_evals.wording import brief

Mapping = dict[str, Any]
_DURATION = re.compile(r"\s*(\d{1,12}\.?\d*)\s*(ms|s|m|h|d)\s*")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}


def mapping(holder: Mapping, key: str) -> Mapping:
    """The object under a key. It is empty if the key is absent."""
    value = holder.get(key)
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise InputError(f"`{key}` must be an object, not {brief(value)}")
    return value


def listed(holder: Mapping, key: str) -> list[Any]:
    """The list under a key. It is empty if the key is absent."""
    value = holder.get(key)
    if value is None:
        return []
    if not isinstance(value, list):
        raise InputError(f"`{key}` must be a list, not {brief(value)}")
    return value


def objects(holder: Mapping, key: str) -> list[Mapping]:
    items = listed(holder, key)
    for item in items:
        if not isinstance(item, dict):
            raise InputError(f"each of `{key}` must be an object, not {brief(item)}")
    return items


def text(holder: Mapping, key: str) -> str:
    """The text under a key that is required."""
    value = holder.get(key)
    if value in (None, ""):
        raise InputError(f"needs `{key}`")
    written = as_text(value)
    if written is None:
        raise InputError(f"`{key}` must be text in quotes, not {brief(value)}")
    return written


def texts(holder: Mapping, key: str) -> list[str]:
    found = []
    for item in listed(holder, key):
        written = as_text(item)
        if written is None:
            raise InputError(f"each of `{key}` must be text in quotes, not {brief(item)}")
        found.append(written)
    return found


def flag(holder: Mapping, key: str, default: bool) -> bool:
    value = holder.get(key)
    if value is None:
        return default
    if not isinstance(value, bool):
        raise InputError(f"`{key}` must be true or false, not {brief(value)}")
    return value


def whole_number(holder: Mapping, key: str, default: int | None = None) -> int:
    value = holder.get(key)
    if value is None:
        value = default
    if isinstance(value, str) and re.fullmatch("[0-9]{1,18}", value):
        value = int(value)
    if type(value) is not int or value < 0:
        raise InputError(f"`{key}` must be a whole number, not {brief(value)}")
    return value


def seconds(holder: Mapping, key: str) -> float | None:
    """A duration such as `90s` or `2m`, or None if the key is absent."""
    value = holder.get(key)
    if value is None:
        return None
    duration = _DURATION.fullmatch(str(value))
    if not duration:
        raise InputError(f"`{key}` must be a duration with a unit, such as 90s or 2m, not {brief(value)}")
    return float(duration[1]) * _SECONDS[duration[2]]
