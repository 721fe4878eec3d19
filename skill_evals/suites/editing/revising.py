"""Editing trigger queries in the user's own file."""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from skill_evals.errors import InputError
from skill_evals.suites.editing.document import Document, KeyPath
from skill_evals.suites.model import Query, Suite
from skill_evals.suites.parsing.documents import read_document
from skill_evals.suites.parsing.entries import normal
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.parsing.queries import split_by_name
from skill_evals.suites.parsing.readers import foreign_kind, open_suite, open_triggers
from skill_evals.suites.parsing.written.suite import (
    WrittenQuery,
    WrittenTop,
)
from skill_evals_runner.data import Data

_PAIRS = (("true", "false"), ("yes", "no"), ("1", "0"), ("trigger", "no_trigger"), ("trigger", "not_trigger"))
_OPPOSITES = {a: b for pair in (("should_trigger", "should_not_trigger"), *_PAIRS[::-1]) for a, b in (pair, pair[::-1])}


class QueryRevision(Data):
    """One change to a query, as the review page sends it."""

    action: Literal["save", "add", "remove"]
    """Saving a draft approves it."""
    number: int = 0
    was: str = ""
    """The text that the editor saw, in case the file has changed since."""
    text: str = ""
    should_trigger: bool = True


@dataclass(frozen=True)
class LocatedQuery:
    """A query, with its row and that row's position in its file."""

    query: Query
    file: Path
    entry: WrittenQuery
    """A bare string is shown as an object with only its text."""
    label: bool | None
    """Of the list that it is in."""
    positions: list[KeyPath]
    """Where it is in the document: more than one position, if a YAML alias repeats it."""

    @property
    def text(self) -> str:
        return self.entry.query or ""


def written_queries(suite: Suite) -> list[LocatedQuery]:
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
                entry = WrittenQuery(row if isinstance(row, dict) else {"query": row}, log)
                written.append(LocatedQuery(queries[number], file, entry, label, positions.get(id(row), [])))
    return written


def _walk(value: Any, where: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    yield where, value
    for key, item in value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ()):
        yield from _walk(item, (*where, key))


def revise(suite: Suite, revision: QueryRevision) -> None:
    text, rows = revision.text.strip(), written_queries(suite)
    if revision.action != "remove" and not text:
        raise InputError("A query needs some text.")
    row = next((row for row in rows if (row.query.number, row.text) == (revision.number, revision.was)), None)
    if revision.action != "remove" and not (row and row.text == text and revision.action == "save"):
        _require_new(text, [other for other in rows if other is not row])
    if revision.action == "add":
        _save(_added(suite, rows, text, revision.should_trigger))
        return
    if row is None:
        raise InputError("That query has changed in its file. Reload the page.")
    moves = row.label is not None and revision.should_trigger != row.label
    document, where = _open(row, in_list=revision.action == "remove" or moves)
    if revision.action == "remove":
        document.remove(where[:-1], int(where[-1]))
    else:
        _change(document, where, row, text, revision.should_trigger, suite.skill.name)
        if moves:
            moved = document.at(where)
            document.remove(where[:-1], int(where[-1]))
            _append(document, where[:-2], revision.should_trigger, moved)
    _save(document)


def _require_new(text: str, rows: list[LocatedQuery]) -> None:
    for row in rows:
        if row.text.casefold().split() == text.casefold().split():
            label = "should" if row.query.should_trigger else "should not"
            raise InputError(f"This is query {row.query.number} already, which {label} trigger. Change that one.")


def _append(document: Document, holder: KeyPath, should_trigger: bool, row: Any) -> None:
    """To the one of two lists that has this label."""
    role = "should_trigger" if should_trigger else "should_not_trigger"
    lists = WrittenTop(document.at(holder), ProblemLog(document.path))
    if keys := lists.keys(role):
        document.extend((*holder, keys[0]), [row])
    else:
        document.extend(holder, {role: [row]})


def _open(row: LocatedQuery, *, in_list: bool) -> tuple[Document, KeyPath]:
    document = Document(row.file)
    if len(row.positions) != 1:
        raise document.refusal(f"query {row.query.number} is written in more than one place")
    where = row.positions[0]
    if in_list and not (where and isinstance(where[-1], int)):
        raise document.refusal("this query is not in a list")
    return document, where


def _change(document: Document, where: KeyPath, row: LocatedQuery, text: str, should_trigger: bool, skill: str) -> None:
    changes: dict[str, Any] = {}
    if text != row.text:
        changes[next(key for key in row.entry.keys("query") if row.entry.raw[key])] = text
    if should_trigger != row.query.should_trigger:
        changes |= dict.fromkeys(row.entry.keys("expected_skill"), skill if should_trigger else None)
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


def _added(suite: Suite, rows: list[LocatedQuery], text: str, should_trigger: bool) -> Document:
    """Beside the last query that could have this label, in that query's words, and never among the held-out."""
    fitting = [row for row in rows if row.query.split != "held-out" or row.entry.keys("split")]
    fitting = [row for row in fitting if not foreign_kind(row.file)]
    if not fitting:
        return _started(suite, {"query": text, "should_trigger": should_trigger})
    if (last := fitting[-1]).label == (not should_trigger) and all(row.label != should_trigger for row in fitting):
        document, where = _open(last, in_list=True)
        _append(document, where[:-2], should_trigger, text)
        return document
    fitting = [row for row in fitting if row.label in (None, should_trigger)]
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
    if _is_held_out(document):
        new["split"] = "dev"
    document.extend(where[:-1], [text if len(new) == 1 and isinstance(document.at(where), str) else new])
    return document


def _is_held_out(document: Document) -> bool:
    """Whether that is what a query of this file is unless it says otherwise."""
    top = WrittenTop(document.value if isinstance(document.value, dict) else {}, ProblemLog(document.path))
    return (top.split or split_by_name(document.path)) == "held-out"


def _started(suite: Suite, row: dict[str, Any]) -> Document:
    """With no query to go by: in the first of the skill's own lists, or else in a new file."""
    for path in (path for path in suite.query_files if path != suite.evals_file and not foreign_kind(path)):
        document = Document(path)
        row |= {"split": "dev"} if _is_held_out(document) else {}
        top = WrittenTop(document.value if isinstance(document.value, dict) else {}, ProblemLog(path))
        if not isinstance(document.value, dict) or (keys := top.keys("queries") + top.keys("evals")):
            document.extend(keys[:1] if top.raw else (), [row])
        else:
            _append(document, (), row.pop("should_trigger"), row if len(row) > 1 else row["query"])
        return document
    path = (suite.query_files[0].parent if suite.query_files else suite.folder) / "triggers.json"
    path.parent.mkdir(exist_ok=True)
    document = Document(path, None if path.exists() else "[]\n")
    document.extend((), [row])
    return document


def _save(document: Document) -> None:
    target = document.path.resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as folder:
        draft = Path(folder, target.name)
        draft.write_bytes(document.content.encode())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
