"""Our own trigger file, in the many layouts that people give it. A suite may hold such lists of queries too."""

import re
from pathlib import Path
from typing import Any

from skill_evals.errors import InputError
from skill_evals.suites.parsing import aliases
from skill_evals.suites.parsing.documents import read_bytes, read_document
from skill_evals.suites.parsing.entries import Entry, ProblemLog, QueryRow, RawSuite, as_list, brief, normal

_PLAINLY_TRIGGERS = re.compile(
    r"((eval|train|validation|trigger)[-_])?queries|trigger(s|ing|[-_](evals?|cases|fixtures|tests?|set))?"
)
_NAMED_AS_RESULTS = re.compile(r"result|report|baseline|output|benchmark", re.IGNORECASE)
_KEY = re.compile(rb"""\b([A-Za-z][\w-]{0,40})[^\w\s:]{0,3}[ \t]*:""")
_BYTES_SCANNED = 65_536


def read(path: Path, log: ProblemLog, chosen: bool) -> RawSuite | None:
    certain = chosen or bool(_PLAINLY_TRIGGERS.fullmatch(path.stem.lower()))
    try:
        top = top_level(read_document(path), "queries", log)
        rows = query_rows(top, ("queries", "evals"))
        if not chosen and holds_results(top, [row for row, _ in rows]):
            if certain or not _NAMED_AS_RESULTS.search(path.name):
                log.warn("not read, because it holds the results of a run; to use it anyway, pass it as --queries")
            return None
        if not rows and not any(map(top.keys, ("queries", "evals", "should_trigger"))):
            raise InputError(top.lacks("list of queries", "queries", "should_trigger"))
        if not certain and rows and not any(label is not None or _is_labelled(row, log) for row, label in rows):
            raise InputError("no entry has `query` and `should_trigger`")
    except InputError as error:
        if certain or seems_to_have(path, aliases.QUERY, ("query",), ("should_trigger", "expected_skill")):
            log.error(str(error))
            return RawSuite(Entry({}, aliases.FILE, log))
        log.warn(f"not read as trigger queries: {error}")
        return None
    top.report_unknown()
    return RawSuite(top, queries=rows)


def top_level(document: Any, role: str, log: ProblemLog) -> Entry:
    if not isinstance(document, dict | list):
        raise InputError(f"must hold a list, or an object with `{role}`, not {brief(document)}")
    return Entry(document if isinstance(document, dict) else {role: document}, aliases.FILE, log)


def query_rows(top: Entry, roles: tuple[str, ...]) -> list[QueryRow]:
    """From the lists under `roles`, and from a pair of lists that are labelled as a whole."""
    rows: list[QueryRow] = []
    for value in (value for role in roles for value in top.values(role)):
        inner = Entry(value, aliases.FILE, top.log) if isinstance(value, dict) else None
        if inner and (nested := query_rows(inner, ("queries",))):
            inner.report_unknown()
            rows += nested
        else:
            rows += [(row, None) for row in as_list(value)]
    for role, label in (("should_trigger", True), ("should_not_trigger", False)):
        rows += [(row, label) for value in top.values(role) if not isinstance(value, int) for row in as_list(value)]
    return rows


def _is_labelled(row: Any, log: ProblemLog) -> bool:
    entry = Entry(row if isinstance(row, dict) else {}, aliases.QUERY, log)
    return bool(entry.keys("query") and (entry.keys("should_trigger") or entry.keys("expected_skill")))


def holds_results(top: Entry, rows: list[Any]) -> bool:
    objects = [top.raw, *(row for row in rows if isinstance(row, dict))]
    return any(normal(key) in aliases.RESULTS for item in objects for key in item)


def seems_to_have(path: Path, table: aliases.Table, *wanted: tuple[str, ...]) -> bool:
    """Whether a file that cannot be read has a key for one role of each group. A typo must not make tests vanish."""
    try:
        head = read_bytes(path)[:_BYTES_SCANNED].replace(b"\0", b"")
    except InputError:
        return False
    keys = {normal(key.decode()) for key in _KEY.findall(head)}
    if keys & (aliases.RESULTS - aliases.NOTES):
        return False
    return all(any(keys.intersection(table[role]) for role in roles) for roles in wanted)
