"""The formats that suites and trigger sets come in, one to a module or a package. A new one here is a new format.

`evals_json` and `triggers_json` are our own. Every other module is a `ForeignFormat`, and is asked before them. One
whose suite may be spread over the files of a folder also has a function `parts`, which lists those.
"""

import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, cast

from skill_evals.errors import InputError
from skill_evals.suites.model import Kind
from skill_evals.suites.parsing.documents import read_document
from skill_evals.suites.parsing.entries import NOTES as NOTES
from skill_evals.suites.parsing.entries import Entry as Entry
from skill_evals.suites.parsing.forms import Form as Form
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.parsing.readers import evals_json, triggers_json
from skill_evals.suites.parsing.written.suite import REASON as REASON
from skill_evals.suites.parsing.written.suite import RESULTS as RESULTS
from skill_evals.suites.parsing.written.suite import SKIPPED as SKIPPED
from skill_evals.suites.parsing.written.suite import SOURCE as SOURCE
from skill_evals.suites.parsing.written.suite import (
    RawSuite,
    WrittenTop,
)
from skill_evals.suites.parsing.written.suite import WrittenCase as WrittenCase
from skill_evals.suites.parsing.written.suite import WrittenFixture as WrittenFixture
from skill_evals.suites.parsing.written.suite import WrittenQuery as WrittenQuery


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
    """What a file or folder holds, if it is in another tool's format."""
    for format in _foreign_formats():
        if kind := format.claim(path):
            return kind
    return None


def parts_of(folder: Path) -> list[Path]:
    """The files of a folder that are each a suite, and that their format also reads together as one."""
    return [file for format in _foreign_formats() if hasattr(format, "parts") for file in format.parts(folder)]


def is_suite(path: Path) -> bool:
    """Whether a file or folder has the shape of a suite, whatever its name."""
    return foreign_kind(path) == "evals" or evals_json.has_shape(path)


def open_suite(path: Path, log: ProblemLog) -> RawSuite:
    """The rows of a suite in any format. One that cannot be read has none, and an error in the log."""
    log = log.in_file(path)
    foreign = next((format for format in _foreign_formats() if format.claim(path)), None)
    try:
        document = foreign.read(path, log) if foreign else read_document(path)
        return evals_json.parse(document, log)
    except InputError as error:
        log.error(str(error))
        return RawSuite(WrittenTop({}, log))


def open_triggers(path: Path, log: ProblemLog, chosen: bool) -> RawSuite | None:
    """The rows of a trigger file, or None if it is some other file with a suggestive name.

    A file that was `chosen` by the user must be a trigger set.
    """
    if foreign_kind(path):
        return open_suite(path, log)
    return triggers_json.read(path, log.in_file(path), chosen)
