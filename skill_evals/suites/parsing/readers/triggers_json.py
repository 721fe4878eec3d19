"""Our own trigger file, in the many layouts that people give it. A suite may hold such lists of queries too."""

import re
from pathlib import Path
from typing import Any

from skill_evals.errors import InputError
from skill_evals.suites.parsing.documents import read_bytes, read_document
from skill_evals.suites.parsing.entries import NOTES, as_list, normal
from skill_evals.suites.parsing.forms import Form
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.parsing.written.suite import (
    RESULTS,
    QueryRow,
    RawSuite,
    WrittenQuery,
    WrittenTop,
)
from skill_evals.wording import brief

_PLAINLY_TRIGGERS = re.compile(
    r"((eval|train|validation|trigger)[-_])?queries|trigger(s|ing|[-_](evals?|cases|fixtures|tests?|set))?"
)
_NAMED_AS_RESULTS = re.compile(r"result|report|baseline|output|benchmark", re.IGNORECASE)
_KEY = re.compile(rb"""\b([A-Za-z][\w-]{0,40})[^\w\s:]{0,3}[ \t]*:""")
_BYTES_SCANNED = 65_536


def read(path: Path, log: ProblemLog, chosen: bool) -> RawSuite | None:
    """The rows of a trigger file, or None if it turns out to be something else. The user may have `chosen` it."""
    certain = chosen or bool(_PLAINLY_TRIGGERS.fullmatch(path.stem.lower()))
    try:
        top = top_level(read_document(path), "queries", log)
        rows = query_rows(top, ("queries", "evals"))
        if not chosen and holds_results(top, [row for row, _ in rows]):
            if certain or not _NAMED_AS_RESULTS.search(path.name):
                log.warn("not read, because it holds the results of a run; to use it anyway, pass it as --queries")
            return None
        _require_queries(top, rows, certain)
    except InputError as error:
        if certain or seems_to_hold_queries(path):
            log.error(str(error))
            return RawSuite(WrittenTop({}, log))
        log.warn(f"not read as trigger queries: {error}")
        return None
    top.report_unknown()
    return RawSuite(top, queries=rows)


def _require_queries(top: WrittenTop, rows: list[QueryRow], certain: bool) -> None:
    """Raises `InputError` if there is no list of queries or, in a file that may be anything, none has a label."""
    if not rows:
        if not any(map(top.keys, ("queries", "evals", "should_trigger"))):
            raise InputError(top.lacks("list of queries", "queries", "should_trigger"))
    elif not certain and not any(label is not None or _is_labelled(row, top.log) for row, label in rows):
        raise InputError("no entry has `query` and `should_trigger`")


def top_level(document: Any, role: str, log: ProblemLog) -> WrittenTop:
    """The top of a parsed file. A bare list is taken to be under the key `role`."""
    if not isinstance(document, dict | list):
        raise InputError(f"must hold a list, or an object with `{role}`, not {brief(document)}")
    return WrittenTop(document if isinstance(document, dict) else {role: document}, log)


def query_rows(top: WrittenTop, roles: tuple[str, ...]) -> list[QueryRow]:
    """The queries in the lists under `roles`, and in the pair of lists that are labelled as a whole."""
    rows: list[QueryRow] = []
    for role in roles:
        for value in top.values(role):
            rows += _rows_under(value, top.log)
    for role, label in (("should_trigger", True), ("should_not_trigger", False)):
        for value in top.values(role):
            if not isinstance(value, int):  # Such as a count, or a flag.
                rows += [(row, label) for row in as_list(value)]
    return rows


def _rows_under(value: Any, log: ProblemLog) -> list[QueryRow]:
    """The queries under one key, which holds a list of them or an object that has such lists."""
    if isinstance(value, dict):
        inner = WrittenTop(value, log)
        if nested := query_rows(inner, ("queries",)):
            inner.report_unknown()
            return nested
    return [(row, None) for row in as_list(value)]


def _is_labelled(row: Any, log: ProblemLog) -> bool:
    entry = WrittenQuery(row if isinstance(row, dict) else {}, log)
    return bool(entry.keys("query") and (entry.keys("should_trigger") or entry.keys("expected_skill")))


def holds_results(top: WrittenTop, rows: list[Any]) -> bool:
    """Whether a file is the record of a run, going by its keys and those of its rows."""
    objects = [top.raw, *(row for row in rows if isinstance(row, dict))]
    return any(normal(key) in RESULTS for item in objects for key in item)


def seems_to_hold_queries(path: Path) -> bool:
    return seems_to_have(path, WrittenQuery, ("query",), ("should_trigger", "expected_skill"))


def seems_to_have(path: Path, form: type[Form], *wanted: tuple[str, ...]) -> bool:
    """Whether a file that cannot be read has a key for one role of each group. A typo must not make tests vanish."""
    try:
        head = read_bytes(path)[:_BYTES_SCANNED].replace(b"\0", b"")
    except InputError:
        return False
    keys = {normal(key.decode()) for key in _KEY.findall(head)}
    if keys & (RESULTS - NOTES):
        return False
    return all(any(keys.intersection(form.names[role]) for role in roles) for roles in wanted)
