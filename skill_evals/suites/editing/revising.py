"""Editing trigger queries in the user's own file."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from skill_evals.errors import InputError
from skill_evals.suites import aliases
from skill_evals.suites.documents import read_document
from skill_evals.suites.editing.document import Document, KeyPath
from skill_evals.suites.entries import Entry, ProblemLog, normal
from skill_evals.suites.model import Query, Suite
from skill_evals.suites.readers import foreign_kind, open_suite, open_triggers
from skill_evals_runner.data import Data

_PAIRS = (("true", "false"), ("yes", "no"), ("1", "0"), ("trigger", "no_trigger"), ("trigger", "not_trigger"))
_OPPOSITES = {a: b for pair in (("should_trigger", "should_not_trigger"), *_PAIRS[::-1]) for a, b in (pair, pair[::-1])}


class Revision(Data):
    """One change to a query, as the review page sends it."""

    action: Literal["save", "add", "remove"]
    """Saving a draft approves it."""
    number: int = 0
    was: str = ""
    """The text that the editor saw, in case the file has changed since."""
    text: str = ""
    should_trigger: bool = True


@dataclass(frozen=True)
class WrittenQuery:
    """A query, with its row and that row's position in its file."""

    query: Query
    file: Path
    entry: Entry
    """A bare string is shown as an object with only its text."""
    label: bool | None
    """Of the list that it is in."""
    positions: list[KeyPath]
    """Where it is in the document: more than one position, if a YAML alias repeats it."""

    @property
    def text(self) -> str:
        return self.entry.text("query") or ""


def written_queries(suite: Suite) -> list[WrittenQuery]:
    queries, number = {query.number: query for query in suite.queries}, 0
    written = []
    for file in suite.query_files:
        log = ProblemLog(file)
        raw = open_suite(file, log) if file == suite.evals_file else open_triggers(file, log, chosen=True)
        if not raw or not raw.queries:
            continue
        is_bare_list = not foreign_kind(file) and isinstance(read_document(file), list)
        positions: dict[int, list[KeyPath]] = {}
        for where, value in _walk(next(iter(raw.top.raw.values())) if is_bare_list else raw.top.raw, ()):
            positions.setdefault(id(value), []).append(where)
        for row, label in raw.queries:
            number += 1
            if number in queries:
                entry = Entry(row if isinstance(row, dict) else {"query": row}, aliases.QUERY, log)
                written.append(WrittenQuery(queries[number], file, entry, label, positions.get(id(row), [])))
    return written


def _walk(value: Any, where: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    yield where, value
    for key, item in value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ()):
        yield from _walk(item, (*where, key))


def revise(suite: Suite, revision: Revision) -> None:
    text, rows = revision.text.strip(), written_queries(suite)
    if revision.action != "remove" and not text:
        raise InputError("A query needs some text.")
    if revision.action == "add":
        _add(suite, rows, text, revision.should_trigger)
        return
    row = next((row for row in rows if (row.query.number, row.text) == (revision.number, revision.was)), None)
    if row is None:
        raise InputError("That query has changed in its file. Reload the page.")
    document, where = _open(row, in_list=revision.action == "remove")
    if revision.action == "remove":
        document.remove(where[:-1], int(where[-1]))
    else:
        _change(document, where, row, text, revision.should_trigger)
    _save(document)


def _open(row: WrittenQuery, *, in_list: bool) -> tuple[Document, KeyPath]:
    document = Document(row.file)
    if len(row.positions) != 1:
        raise document.refusal(f"query {row.query.number} is written in more than one place")
    where = row.positions[0]
    if in_list and not (where and isinstance(where[-1], int)):
        raise document.refusal("this query is not in a list")
    return document, where


def _change(document: Document, where: KeyPath, row: WrittenQuery, text: str, should_trigger: bool) -> None:
    changes: dict[str, Any] = {}
    if text != row.text:
        changes[next(key for key in row.entry.keys("query") if row.entry.raw[key])] = text
    if should_trigger != row.query.should_trigger:
        if row.label is not None or row.entry.keys("expected_skill"):
            raise document.refusal("this query's label comes from its list, or from `expected_skill`")
        changes |= {key: _opposite(row.entry.raw[key]) for key in row.entry.keys("should_trigger")}
    if row.query.draft:
        changes[next(iter(row.entry.keys("draft")), "draft")] = False
    if isinstance(document.at(where), str):
        document.replace(where, {"query": text, "draft": False} if row.query.draft else text)
        return
    for key, value in changes.items():
        if key in row.entry.raw:
            document.replace((*where, key), value)
        else:
            document.extend(where, {key: value})


def _opposite(label: Any) -> Any:
    """In the same spelling."""
    if isinstance(label, int):
        return type(label)(not label)
    return label and _OPPOSITES[normal(label)]


def _add(suite: Suite, rows: list[WrittenQuery], text: str, should_trigger: bool) -> None:
    """Beside the last query that could have this label, in that query's words, and never among the held-out."""
    if not suite.query_files and not (path := suite.folder / "triggers.json").exists():
        path.parent.mkdir(exist_ok=True)
        content = json.dumps([{"query": text, "should_trigger": should_trigger}], indent=2, ensure_ascii=False)
        path.write_text(content + "\n", encoding="utf-8")
        return
    fitting = [row for row in rows if row.label in (None, should_trigger)]
    fitting = [row for row in fitting if row.query.split != "held-out" or row.entry.keys("split")]
    if not fitting:
        raise InputError(f"{suite.folder}: no list there takes such a query. Add the first one in the file itself.")
    template = fitting[-1]
    document, where = _open(template, in_list=True)
    new: dict[str, Any] = {template.entry.keys("query")[0]: text}
    if template.label is None:
        key = next(iter(template.entry.keys("should_trigger")), "should_trigger")
        label = template.entry.raw.get(key)
        same = template.query.should_trigger == should_trigger
        new[key] = should_trigger if label is None else label if same else _opposite(label)
    if template.query.draft and not template.entry.keys("draft"):  # The whole file is marked as a draft.
        new["draft"] = False
    document.extend(where[:-1], [text if len(new) == 1 and isinstance(document.at(where), str) else new])
    _save(document)


def _save(document: Document) -> None:
    target = document.path.resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as folder:
        draft = Path(folder, target.name)
        draft.write_bytes(document.content.encode())
        shutil.copymode(target, draft)
        draft.replace(target)
