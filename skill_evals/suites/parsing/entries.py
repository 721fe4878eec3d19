"""One object of an input file, whose keys are found under any of their names."""

import difflib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Generic, TypeVar

from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals_runner.data import first_few

T = TypeVar("T", covariant=True)
V = TypeVar("V")
Table = dict[str, tuple[str, ...]]
"""For each role that a key can play, every name that it has. The first is ours, and is the role's name too."""
Schema = dict[str, Any]
Definitions = dict[str, Schema]
"""The `$defs` of a schema that is being built."""

NOTES = frozenset({
    "id", "name", "description", "notes", "note", "comment", "category", "reason", "rationale", "trap", "passed",
    "evidence", "skills", "version", "schema", "schema_version", "trigger_threshold", "near_miss_of",
})  # fmt: skip
"""Keys that people add for themselves, and that change no measurement."""
_LOOKS_LIKE_CHECKS = re.compile(
    r"assert|expect|check|criteri|must|should|rubric|grad(er|ing)|verif|validat|forbid|require|contain|pattern|regex"
    r"|fail|fixture|(^|_)files?$|(cases|tests|queries|prompts)$"
    r"|facts|success|baseline|^system|^(needs|steps|context|skip|disabled|enabled|weight|timeout|max_turns|model)$"
)
_KEYS_QUOTED = 12


@lru_cache(maxsize=4096)
def normal(key: str) -> str:
    """A key in snake case, so that `expectedOutput` and `Expected-Output` are `expected_output`."""
    with_breaks = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key.strip())
    return re.sub(r"[\s-]+", "_", with_breaks).lower()


@lru_cache(maxsize=4096)
def nearest(word: str, known: tuple[str, ...]) -> str | None:
    """The known word that this one may be a misspelling of."""
    matches = difflib.get_close_matches(word[:100], known, 1, 0.8)
    return matches[0] if matches else None


def quoted(keys: Iterable[str]) -> str:
    """Keys as a message lists them."""
    names = [f"`{key[:40]}`" for key in keys]
    return first_few(names, _KEYS_QUOTED) or "no keys"


def as_list(value: Any) -> list[Any]:
    """A value as a list: a lone one is a list of one, and null or empty text is a list of none."""
    if isinstance(value, list):
        return value
    if value is None or value == "":
        return []
    return [value]


def as_text(value: Any) -> str | None:
    """A value as text, or None if it is something else.

    A whole number is text too, so that `2024` needs no quotes. A fraction is not, as it has already lost its spelling.
    """
    if isinstance(value, str) or type(value) is int:
        return str(value)
    return None


class ValueType(ABC, Generic[T]):
    """What a key holds: how the value is read and checked, and what an editor is told about it."""

    def take(self, entry: "Entry", role: str) -> Any:
        """What `read` is given. By default that is the value under the key's preferred name, or None."""
        return entry.get(role)

    @abstractmethod
    def read(self, value: Any, name: str, log: ProblemLog) -> T:
        """The meaning of a written value. `name` is what a message calls its key."""

    @abstractmethod
    def schema(self, definitions: Definitions) -> Schema:
        """The JSON Schema of the recommended way to write the value. `read` may accept more."""


class Entry:
    """One object of an input file, whose keys are looked up by their role, whatever the file calls them."""

    def __init__(self, raw: dict[str, Any], table: Table, log: ProblemLog) -> None:
        self.raw = raw
        self.table = table
        self.log = log
        self._keys: dict[str, list[str]] = {}
        for key in raw:
            self._keys.setdefault(normal(key), []).append(key)

    def keys(self, role: str) -> list[str]:
        """The keys that play this role, as written, the preferred one first."""
        return [key for alias in self.table[role] for key in self._keys.get(alias, ())]

    def values(self, role: str) -> list[Any]:
        """The values of all the keys that play this role, without nulls."""
        return [self.raw[key] for key in self.keys(role) if self.raw[key] is not None]

    def get(self, role: str) -> Any:
        """The value of the preferred key that holds something. Other keys that disagree with it are warned of."""
        keys = [key for key in self.keys(role) if self.raw[key] is not None]
        if not keys:
            return None
        preferred, *others = sorted(keys, key=lambda key: self.raw[key] == "")
        value = self.raw[preferred]
        if ignored := [key for key in others if self.raw[key] not in (value, "")]:
            self.log.warn(f"{quoted(ignored)} is ignored, because it means the same as `{preferred}`")
        return value

    def items(self, role: str) -> list[Any]:
        """All the lists that play this role, joined. A lone value is a list of one."""
        return [item for value in self.values(role) for item in as_list(value)]

    def read(self, role: str, value_type: ValueType[V]) -> V:
        """The value of a role, checked against its type."""
        return value_type.read(value_type.take(self, role), self.name_of(role), self.log)

    def name_of(self, role: str) -> str:
        """What a message calls the key that plays this role."""
        keys = self.keys(role)
        return keys[0] if keys else role

    def lacks(self, what: str, *roles: str) -> str:
        """The message for an entry that needs one of these roles, and has none."""
        for key in self.keys(roles[0]):
            if self.raw[key] is None or not str(self.raw[key]).strip():
                return f"`{key}` is empty"
        expected = quoted(alias for role in roles for alias in self.table[role][:4])
        return f"has no {what}: found {quoted(self.raw)}; expected one of {expected}"

    def lost(self, pattern: re.Pattern[str]) -> list[str]:
        """The keys that match a pattern, hold something, and are read by nothing."""
        unknown = [key for key in self.unread() if pattern.search(normal(key))]
        return [key for key in unknown if _is_more_than_a_note(key, self.raw[key])]

    def unread(self) -> list[str]:
        """The keys that play no role."""
        known = self._known_names()
        return [keys[0] for name, keys in self._keys.items() if name not in known]

    def report_unknown(self, every: bool = False) -> None:
        """Warns of unknown keys that are misspelt or look as if they should change a result, or of `every` one.

        The rest are taken for people's own notes.
        """
        known = self._known_names()
        for name, keys in self._keys.items():
            if name in known or name in NOTES or name.startswith(("$", "_", "x_")):
                continue
            value = self.raw[keys[0]]
            if value in (None, "", [], {}):
                continue
            if close := nearest(name, known):
                self.log.warn(f"{quoted(keys)} is not understood, and is ignored; did you mean `{close}`?")
            elif every or _LOOKS_LIKE_CHECKS.search(name) or self._holds_tests(value):
                self.log.warn(f"{quoted(keys)} is not understood, and is ignored")

    def _known_names(self) -> tuple[str, ...]:
        return tuple(alias for names in self.table.values() for alias in names)

    def _holds_tests(self, value: Any) -> bool:
        """Whether the value of an unknown key has tests in it. A form that may hold tests says how to tell."""
        return False


def _is_more_than_a_note(key: str, value: Any) -> bool:
    """Whether a value holds data. Text is a note, unless its key says that it is a path."""
    if not value:
        return False
    return isinstance(value, list | dict) or key.lower().endswith(("dir", "file"))
