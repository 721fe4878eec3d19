"""The formats that suites and trigger sets come in, one to a module or a package. A new one here is a new format.

`evals_json` and `triggers_json` are our own. Every other module is a `ForeignFormat`, and is asked before them.
"""

import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, cast

from skill_evals.errors import InputError
from skill_evals.suites.model import Kind
from skill_evals.suites.parsing import aliases
from skill_evals.suites.parsing.documents import read_document
from skill_evals.suites.parsing.entries import Entry, ProblemLog, RawSuite
from skill_evals.suites.parsing.readers import evals_json, triggers_json


class ForeignFormat(Protocol):
    """The two functions of a module that reads another tool's format."""

    def claim(self, path: Path) -> Kind | None:
        """Whether this file or folder is a suite or a trigger set in this format. It is cheap, and never raises."""

    def read(self, path: Path, log: ProblemLog) -> dict[str, Any]:
        """The same tests as an evals.json would hold them. Raises `InputError` if none can be read."""


@cache
def _foreign_formats() -> list[ForeignFormat]:
    modules = (import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__))
    return [cast(ForeignFormat, module) for module in modules if module not in (evals_json, triggers_json)]


def foreign_kind(path: Path) -> Kind | None:
    return next(filter(None, (format.claim(path) for format in _foreign_formats())), None)


def is_suite(path: Path) -> bool:
    """For a file or folder whose name says nothing."""
    return foreign_kind(path) == "evals" or evals_json.has_shape(path)


def open_suite(path: Path, log: ProblemLog) -> RawSuite:
    log = log.in_file(path)
    foreign = next((format for format in _foreign_formats() if format.claim(path)), None)
    try:
        return evals_json.parse(foreign.read(path, log) if foreign else read_document(path), log)
    except InputError as error:
        log.error(str(error))
        return RawSuite(Entry({}, aliases.FILE, log))


def open_triggers(path: Path, log: ProblemLog, chosen: bool) -> RawSuite | None:
    """None if this is some other file with a suggestive name. A file `chosen` by the user must be a trigger set."""
    return open_suite(path, log) if foreign_kind(path) else triggers_json.read(path, log.in_file(path), chosen)
