"""Read one object of an input file through a table of aliases, and collect what is wrong with it."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from skill_evals.suites.model import Problem, Split
from skill_evals.suites.parsing import aliases
from skill_evals.suites.paths import shown
from skill_evals.wording import brief as brief
from skill_evals_runner.data import first_few

_LOOKS_LIKE_CHECKS = re.compile(
    r"assert|expect|check|criteri|must|should|rubric|grad(er|ing)|verif|validat|forbid|require|contain|pattern|regex"
    r"|fail|fixture|(^|_)files?$|(cases|tests|queries|prompts)$"
    r"|facts|success|baseline|^system|^(needs|steps|context|skip|disabled|enabled|weight|timeout|max_turns|model)$"
)
_KEYS_OF_A_TEST = frozenset(
    alias for role in ("prompt", "assertions", "files", "should_trigger") for alias in aliases.CASE[role]
)
_PLACES_NAMED = 4
QueryRow = tuple[Any, bool | None]
"""A query as written, and the label of the list that it was in."""
_Finding = tuple[Literal["error", "warning"], Path, str, str, str | None]


@dataclass(frozen=True)
class ProblemLog:
    """Where problems go. `at` and `about` give a view of the same log that names a narrower place."""

    file: Path
    place: str = ""
    case: str | None = None
    detail: str = ""
    findings: dict[_Finding, list[str]] = field(default_factory=dict)

    def in_file(self, file: Path) -> "ProblemLog":
        return ProblemLog(file, findings=self.findings)

    def at(self, place: str, case: str | None = None) -> "ProblemLog":
        return ProblemLog(self.file, place, case, findings=self.findings)

    def about(self, detail: str) -> "ProblemLog":
        return replace(self, detail=f"{self.detail}{detail}: ")

    def error(self, message: str) -> None:
        self.findings["error", self.file, self.place, self.detail + message, self.case] = []

    def warn(self, message: str) -> None:
        """One warning that holds for many cases is given once, and names them."""
        kind, _, which = self.place.partition(" ")
        self.findings.setdefault(("warning", self.file, kind, self.detail + message, None), []).append(which)

    def problems(self) -> tuple[Problem, ...]:
        problems = []
        for (severity, file, place, message, case), places in self.findings.items():
            where = _places(place, list(dict.fromkeys(places))) if place and places else place
            text = f"{where}: {message}" if where else message
            every = tuple(dict.fromkeys(places)) if len(set(places)) > _PLACES_NAMED else ()
            problems.append(Problem(severity=severity, file=shown(file), message=text, places=every, case=case))
        return tuple(sorted(problems, key=lambda problem: problem.severity))


def _places(kind: str, which: list[str]) -> str:
    if len(which) == 1:
        return f"{kind} {which[0]}"
    return f"{'queries' if kind == 'query' else kind + 's'} {first_few(which, _PLACES_NAMED)}"


@lru_cache(maxsize=4096)
def normal(key: str) -> str:
    return re.sub(r"[\s-]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key.strip())).lower()


@lru_cache(maxsize=4096)
def nearest(word: str, known: tuple[str, ...]) -> str | None:
    return next(iter(difflib.get_close_matches(word[:100], known, 1, 0.8)), None)


def quoted(keys: Iterable[str]) -> str:
    names = [f"`{key[:40]}`" for key in keys]
    return ", ".join(names[:12]) + (", …" if len(names) > 12 else "") if names else "no keys"


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None or value == "" else [value]


def as_text(value: Any) -> str | None:
    """A whole number is text too: `2024` needs no quotes. A fraction has already lost its spelling."""
    return str(value) if isinstance(value, str) or type(value) is int else None


class Entry:
    """One object of an input file, whose keys are looked up by their role, whatever the file calls them."""

    def __init__(self, raw: dict[str, Any], table: aliases.Table, log: ProblemLog) -> None:
        self.raw, self.table, self.log = raw, table, log
        self._keys: dict[str, list[str]] = {}
        for key in raw:
            self._keys.setdefault(normal(key), []).append(key)

    def keys(self, role: str) -> list[str]:
        """The keys that play this role, as written, the preferred one first."""
        return [key for alias in self.table[role] for key in self._keys.get(alias, ())]

    def values(self, role: str) -> list[Any]:
        return [self.raw[key] for key in self.keys(role) if self.raw[key] is not None]

    def get(self, role: str) -> Any:
        keys = [key for key in self.keys(role) if self.raw[key] is not None]
        keys.sort(key=lambda key: self.raw[key] == "")
        if others := [key for key in keys[1:] if self.raw[key] not in (self.raw[keys[0]], "")]:
            self.log.warn(f"{quoted(others)} is ignored, because it means the same as `{keys[0]}`")
        return self.raw[keys[0]] if keys else None

    def items(self, role: str) -> list[Any]:
        """All the lists that play this role, joined. A lone value is a list of one."""
        return [item for value in self.values(role) for item in as_list(value)]

    def text(self, role: str) -> str | None:
        """A list of lines is accepted, since JSON has no other way to break a long text."""
        value = self.get(role)
        lines = [as_text(line) for line in as_list(value)]
        if None in lines:
            self.reject(role, "text", value)
            return None
        return "\n".join(line or "" for line in lines).strip() or None

    def flag(self, role: str, default: bool | None = None) -> bool | None:
        value = self.get(role)
        flag = aliases.BOOLEANS.get(normal(str(value)))
        if flag is None and value is not None:
            self.reject(role, "true or false", value)
        return default if flag is None else flag

    def split(self) -> Split | None:
        value = self.get("split")
        split = aliases.SPLITS.get(normal(str(value)))
        if value and not split:
            self.log.warn(f"`{self.keys('split')[0]}` is {brief(value)}, not dev or held-out, so it is ignored")
        return split

    def reject(self, role: str, wanted: str, value: Any) -> None:
        self.log.error(f"`{self.keys(role)[0]}` must be {wanted}, not {brief(value)}")

    def lacks(self, what: str, *roles: str) -> str:
        if empty := [key for key in self.keys(roles[0]) if self.raw[key] is None or not str(self.raw[key]).strip()]:
            return f"`{empty[0]}` is empty"
        expected = quoted(alias for role in roles for alias in self.table[role][:4])
        return f"has no {what}: found {quoted(self.raw)}; expected one of {expected}"

    def lost(self, kind: re.Pattern[str]) -> list[str]:
        """The keys of this kind that hold something and that nothing reads."""
        known = {alias for names in self.table.values() for alias in names}
        unknown = (keys[0] for name, keys in self._keys.items() if name not in known and kind.search(name))
        return [key for key in unknown if _holds(key, self.raw[key])]

    def report_unknown(self, every: bool = False) -> None:
        """Unknown keys are people's own notes, unless they are misspelt or look as if they should change a result."""
        known = tuple(alias for names in self.table.values() for alias in names)
        for name, keys in self._keys.items():
            if name in known or name in aliases.NOTES or name.startswith(("$", "_", "x_")):
                continue
            if self.raw[keys[0]] in (None, "", [], {}):
                continue
            if close := nearest(name, known):
                self.log.warn(f"{quoted(keys)} is not understood, and is ignored; did you mean `{close}`?")
            elif every or _LOOKS_LIKE_CHECKS.search(name) or _holds_tests(self.raw[keys[0]]):
                self.log.warn(f"{quoted(keys)} is not understood, and is ignored")


@dataclass(frozen=True)
class RawSuite:
    """The rows of one suite or trigger set, as written, and the settings at its top."""

    top: Entry
    cases: list[Any] = field(default_factory=list)
    queries: list[QueryRow] = field(default_factory=list)

    @property
    def path(self) -> Path:
        return self.top.log.file


def _holds_tests(value: Any) -> bool:
    if isinstance(value, dict):
        return any(normal(key) in _KEYS_OF_A_TEST or _holds_tests(inner) for key, inner in value.items())
    return isinstance(value, list) and any(map(_holds_tests, value))


def _holds(key: str, value: Any) -> bool:
    """Text is a note, unless its key says that it is a path."""
    return bool(value) and (isinstance(value, list | dict) or key.lower().endswith(("dir", "file")))
