"""Confirm by its shape what a file holds, and take out its rows."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skill_evals.errors import InputError
from skill_evals.suites import aliases
from skill_evals.suites.documents import read_bytes, read_document
from skill_evals.suites.entries import Entry, ProblemLog, brief, normal
from skill_evals.suites.queries import Row, query_rows

_PLAINLY_TRIGGERS = re.compile(
    r"((eval|train|validation|trigger)[-_])?queries|trigger(s|ing|[-_](evals?|cases|fixtures|tests?|set))?"
)
_NAMED_AS_RESULTS = re.compile(r"result|report|baseline|output|benchmark", re.IGNORECASE)
_KEY = re.compile(rb"""\b([A-Za-z][\w-]{0,40})[^\w\s:]{0,3}[ \t]*:""")
_GLANCE = 65_536
_MARKS_OF_A_CASE = ("assertions", "expected_output", "must_have", "must_not_have", "must_not", "turns", "user_replies")


@dataclass(frozen=True)
class RawSuite:
    """One input file."""

    path: Path
    top: Entry
    cases: list[Any] = field(default_factory=list)
    queries: list[Row] = field(default_factory=list)


def open_suite(path: Path, log: ProblemLog) -> RawSuite:
    try:
        return _suite(path, read_document(path), log.in_file(path))
    except InputError as error:
        log.in_file(path).error(str(error))
        return RawSuite(path, Entry({}, aliases.FILE, log.in_file(path)))


def looks_like_a_suite(path: Path) -> bool:
    """For a file whose name says nothing: it has prompts with checks, and no results."""
    try:
        source = _suite(path, read_document(path), ProblemLog(path))
    except InputError:
        return _seems_to_have(path, aliases.CASE, ("prompt", "turns"), _MARKS_OF_A_CASE)
    entries = [Entry(row, aliases.CASE, ProblemLog(path)) for row in source.cases if isinstance(row, dict)]
    return not _holds_results(source.top, source.cases) and any(
        (entry.values("prompt") or entry.values("turns")) and any(map(entry.values, _MARKS_OF_A_CASE))
        for entry in entries
    )


def _seems_to_have(path: Path, table: aliases.Table, *wanted: tuple[str, ...]) -> bool:
    """Whether a file that cannot be read has a key for one role of each group. A typo must not make tests vanish."""
    try:
        head = read_bytes(path)[:_GLANCE].replace(b"\0", b"")
    except InputError:
        return False
    keys = {normal(key.decode()) for key in _KEY.findall(head)}
    if keys & (aliases.RESULTS - aliases.NOTES):
        return False
    return all(any(keys.intersection(table[role]) for role in roles) for roles in wanted)


def _suite(path: Path, document: Any, log: ProblemLog) -> RawSuite:
    top = _top(document, "evals", log)
    if not top.keys("evals"):
        lone = Entry(top.raw, aliases.CASE, log)
        if lone.values("prompt") or lone.values("turns"):
            return RawSuite(path, Entry({}, aliases.FILE, log), [top.raw])
    cases = [row for value in top.values("evals") for row in _rows(value, top)]
    queries = query_rows(top, ("queries",))
    if not top.keys("evals") and not queries:
        raise InputError(top.lacks("list of cases", "evals"))
    top.report_unknown()
    if cases and all(_is_only_a_query(row, log) for row in cases):
        return RawSuite(path, top, [], [(row, None) for row in cases] + queries)
    return RawSuite(path, top, cases, queries)


def _top(document: Any, role: str, log: ProblemLog) -> Entry:
    if not isinstance(document, dict | list):
        raise InputError(f"must hold a list, or an object with `{role}`, not {brief(document)}")
    return Entry(document if isinstance(document, dict) else {role: document}, aliases.FILE, log)


def _rows(value: Any, top: Entry) -> list[Any]:
    if isinstance(value, list):
        return value
    if not isinstance(value, dict):
        raise InputError(f"`{top.keys('evals')[0]}` must be a list of cases, not {brief(value)}")
    if all(isinstance(row, dict) for row in value.values()):
        return [{"id": id} | row for id, row in value.items()]
    return [value]


def _is_only_a_query(row: Any, log: ProblemLog) -> bool:
    if not isinstance(row, dict):
        return False
    entry = Entry(row, aliases.CASE, log)
    return "query" in row and bool(entry.keys("should_trigger")) and not any(map(entry.values, _MARKS_OF_A_CASE))


def open_triggers(path: Path, log: ProblemLog, chosen: bool) -> RawSuite | None:
    """None if this is some other file with a suggestive name. A file `chosen` by the user must be a trigger set."""
    log = log.in_file(path)
    certain = chosen or bool(_PLAINLY_TRIGGERS.fullmatch(path.stem.lower()))
    try:
        top = _top(read_document(path), "queries", log)
        rows = query_rows(top, ("queries", "evals"))
        if not chosen and _holds_results(top, [row for row, _ in rows]):
            if certain or not _NAMED_AS_RESULTS.search(path.name):
                log.warn("not read, because it holds the results of a run; to use it anyway, pass it as --queries")
            return None
        if not rows and not any(map(top.keys, ("queries", "evals", "should_trigger"))):
            raise InputError(top.lacks("list of queries", "queries", "should_trigger"))
        if not certain and rows and not any(label is not None or _is_labelled(row, log) for row, label in rows):
            raise InputError("no entry has `query` and `should_trigger`")
    except InputError as error:
        if certain := certain or _seems_to_have(path, aliases.QUERY, ("query",), ("should_trigger", "expected_skill")):
            log.error(str(error))
        else:
            log.warn(f"not read as trigger queries: {error}")
        return RawSuite(path, Entry({}, aliases.FILE, log)) if certain else None
    top.report_unknown()
    return RawSuite(path, top, [], rows)


def _is_labelled(row: Any, log: ProblemLog) -> bool:
    entry = Entry(row if isinstance(row, dict) else {}, aliases.QUERY, log)
    return bool(entry.keys("query") and (entry.keys("should_trigger") or entry.keys("expected_skill")))


def _holds_results(top: Entry, rows: list[Any]) -> bool:
    objects = [top.raw, *(row for row in rows if isinstance(row, dict))]
    return any(normal(key) in aliases.RESULTS for item in objects for key in item)
