"""Editing trigger queries in the user's own file."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from skill_evals.errors import InputError
from skill_evals.suites.editing.document import Document, KeyPath
from skill_evals.suites.editing.marks import top_of, unmark
from skill_evals.suites.model import Query, Suite
from skill_evals.suites.parsing.documents import read_document
from skill_evals.suites.parsing.entries import normal
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.parsing.queries import split_by_name
from skill_evals.suites.parsing.readers import foreign_kind, open_suite, open_triggers
from skill_evals.suites.parsing.written.suite import (
    RawSuite,
    WrittenQuery,
    WrittenTop,
)
from skill_evals_runner.data import Data

_OPPOSITES = {
    "true": "false",
    "false": "true",
    "yes": "no",
    "no": "yes",
    "1": "0",
    "0": "1",
    "trigger": "no_trigger",
    "no_trigger": "trigger",
    "not_trigger": "trigger",
    "should_trigger": "should_not_trigger",
    "should_not_trigger": "should_trigger",
}


class QueryRevision(Data):
    """One change to a query, as the review page sends it."""

    action: Literal["save", "add", "remove"]
    """Saving a draft approves it."""
    number: int = 0
    was: str = ""
    """The text that the editor saw, in case the file has changed since."""
    was_label: bool | None = None
    """The label that the editor saw. If `should_trigger` is the same, the file's own label stays."""
    text: str = ""
    should_trigger: bool = True
    replaces: str | None = None
    """The other skill that the query was meant for, if the editor has agreed to take it from that one."""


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

    @property
    def rival(self) -> str | None:
        """The other skill that its `expected_skill` names, which a change of its label would overwrite."""
        return None if self.query.should_trigger else self.entry.expected_skill


def written_queries(suite: Suite) -> list[LocatedQuery]:
    """Each query of a suite, with where and how it is written."""
    queries = {query.number: query for query in suite.queries}
    number = 0
    written = []
    for file in suite.query_files:
        log = ProblemLog(file)
        raw = open_suite(file, log) if file == suite.evals_file else open_triggers(file, log, chosen=True)
        if not raw or not raw.queries:
            continue
        positions = _positions(raw)
        for row, label in raw.queries:
            number += 1
            if number in queries:
                entry = WrittenQuery(row if isinstance(row, dict) else {"query": row}, log)
                written.append(LocatedQuery(queries[number], file, entry, label, positions.get(id(row), [])))
    return written


def _positions(raw: RawSuite) -> dict[int, list[KeyPath]]:
    """Where each value of a file is, by the value's identity."""
    document: Any = raw.top.raw
    if not foreign_kind(raw.path) and isinstance(read_document(raw.path), list):
        [document] = document.values()  # The reader put the bare list under a key.
    positions: dict[int, list[KeyPath]] = {}
    for where, value in _walk(document, ()):
        positions.setdefault(id(value), []).append(where)
    return positions


def _walk(value: Any, where: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    yield where, value
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _walk(item, (*where, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _walk(item, (*where, index))


def revise(suite: Suite, revision: QueryRevision) -> None:
    """Makes one change in the user's file. Raises `InputError`, and saves nothing, if it cannot be made safely."""
    rows = written_queries(suite)
    row = _meant_by(revision, rows)
    if row and revision.action == "save":
        revision = _against_the_file(revision, row)
    if revision.action == "remove":
        _removed(_require_found(row)).save()
        return
    text = revision.text.strip()
    if not text:
        raise InputError("A query needs some text.")
    keeps_its_text = revision.action == "save" and row is not None and row.text == text
    if not keeps_its_text:
        _require_new(text, [other for other in rows if other is not row])
    if revision.action == "add":
        _added(suite, rows, text, revision.should_trigger).save()
    else:
        _changed(_require_found(row), text, revision.should_trigger, suite.skill.name).save()


def _meant_by(revision: QueryRevision, rows: list[LocatedQuery]) -> LocatedQuery | None:
    """The query with the text that the editor saw. Other edits renumber it, so its number only tells twins apart."""
    found = [row for row in rows if row.text == revision.was]
    if len(found) > 1:
        found = [row for row in found if row.query.number == revision.number]
    return found[0] if found else None


def _against_the_file(revision: QueryRevision, row: LocatedQuery) -> QueryRevision:
    """The revision, changing nothing that its editor left alone. It is refused if it would overwrite the unseen."""
    if revision.should_trigger == revision.was_label:
        return revision.model_copy(update={"should_trigger": row.query.should_trigger})
    if revision.should_trigger and row.rival and revision.replaces != row.rival:
        raise InputError(f"Its expected_skill is {row.rival}, which this would overwrite. Nothing was saved.")
    return revision


def _require_found(row: LocatedQuery | None) -> LocatedQuery:
    if row is None:
        raise InputError("That query has changed in its file.")
    return row


def _removed(row: LocatedQuery) -> Document:
    document, where = _open(row, in_list=True)
    document.remove(where[:-1], int(where[-1]))
    return document


def _changed(row: LocatedQuery, text: str, should_trigger: bool, skill: str) -> Document:
    """The query's file with its new text and label. A query in a labelled list moves to the other list if it must."""
    moves = row.label is not None and should_trigger != row.label
    document, where = _open(row, in_list=moves)
    _change(document, where, row, text, should_trigger, skill)
    if moves:
        _move(document, where, should_trigger)
    return document


def _require_new(text: str, rows: list[LocatedQuery]) -> None:
    for row in rows:
        if row.text.casefold().split() == text.casefold().split():
            label = "should" if row.query.should_trigger else "should not"
            raise InputError(f"This is query {row.query.number} already, which {label} trigger. Change that one.")


def _append(document: Document, holder: KeyPath, should_trigger: bool, row: Any) -> None:
    """Adds a row to the one of two lists that has this label, and starts that list if it is missing."""
    key = _list_for(document, holder, should_trigger)
    if key in document.at(holder):
        document.extend((*holder, key), [row])
    else:
        document.extend(holder, {key: [row]})


def _move(document: Document, where: KeyPath, should_trigger: bool) -> None:
    """Takes a row to the one of two lists that has this label, and starts that list if it is missing."""
    holder = where[:-2]
    key = _list_for(document, holder, should_trigger)
    if key not in document.at(holder):
        document.extend(holder, {key: []})
    document.move(where[:-1], int(where[-1]), (*holder, key))


def _list_for(document: Document, holder: KeyPath, should_trigger: bool) -> str:
    """The key of the list that has this label, in the file's own spelling."""
    role = "should_trigger" if should_trigger else "should_not_trigger"
    keys = WrittenTop(document.at(holder), ProblemLog(document.path)).keys(role)
    return keys[0] if keys else role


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
    if isinstance(document.at(where), str):
        document.replace(where, text)
    else:
        for key, value in changes.items():
            if key in row.entry.raw:
                document.replace((*where, key), value)
            else:
                document.extend(where, {key: value})
    if row.query.draft:
        unmark(document, where, "query")


def _opposite(label: Any) -> Any:
    """The other label, in the same spelling."""
    if isinstance(label, int):
        return type(label)(not label)
    return label and _OPPOSITES[normal(label)]


def _added(suite: Suite, rows: list[LocatedQuery], text: str, should_trigger: bool) -> Document:
    """A file with the new query beside the last one that could have this label, and never among the held-out."""
    neighbours = [row for row in rows if _may_have_a_new_neighbour(row)]
    if not neighbours:
        return _started(suite, text, should_trigger)
    last = neighbours[-1]
    last_is_in_the_other_list = last.label is not None and last.label != should_trigger
    if last_is_in_the_other_list and all(row.label != should_trigger for row in neighbours):
        document, where = _open(last, in_list=True)
        _append(document, where[:-2], should_trigger, text)
        return document
    template = [row for row in neighbours if row.label in (None, should_trigger)][-1]
    document, where = _open(template, in_list=True)
    new = _row_like(template, text, should_trigger)
    if _is_held_out(document):
        new["split"] = "dev"
    can_be_bare = len(new) == 1 and isinstance(document.at(where), str)
    document.extend(where[:-1], [text if can_be_bare else new])
    return document


def _may_have_a_new_neighbour(row: LocatedQuery) -> bool:
    whole_file_is_held_out = row.query.split == "held-out" and not row.entry.keys("split")
    return not whole_file_is_held_out and not foreign_kind(row.file)


def _row_like(template: LocatedQuery, text: str, should_trigger: bool) -> dict[str, Any]:
    """A new query, with the keys and the spelling of labels that another one uses."""
    row: dict[str, Any] = {template.entry.name_of("query"): text}
    if template.label is None:
        key = template.entry.name_of("should_trigger")
        label = template.entry.raw.get(key)
        if label is None:
            row[key] = should_trigger
        elif template.query.should_trigger == should_trigger:
            row[key] = label
        else:
            row[key] = _opposite(label)
    if template.query.draft and not template.entry.keys("draft"):  # The whole file is marked as a draft.
        row["draft"] = False
    return row


def _is_held_out(document: Document) -> bool:
    """Whether a query of this file is held out unless it says otherwise."""
    return (top_of(document).split or split_by_name(document.path)) == "held-out"


def _started(suite: Suite, text: str, should_trigger: bool) -> Document:
    """A file with the new query, when there is none to go by: the skill's first trigger file, or else a new one."""
    for path in suite.query_files:
        if path != suite.evals_file and not foreign_kind(path):
            return _with_first_query(Document(path), text, should_trigger)
    folder = suite.query_files[0].parent if suite.query_files else suite.folder
    folder.mkdir(exist_ok=True)
    path = folder / "triggers.json"
    document = Document(path, None if path.exists() else "[]\n")
    document.extend((), [{"query": text, "should_trigger": should_trigger}])
    return document


def _with_first_query(document: Document, text: str, should_trigger: bool) -> Document:
    split = {"split": "dev"} if _is_held_out(document) else {}
    top = top_of(document)
    lists = top.keys("queries") + top.keys("evals")
    if lists or not isinstance(document.value, dict):
        document.extend(lists[:1], [{"query": text, "should_trigger": should_trigger} | split])
    else:
        _append(document, (), should_trigger, {"query": text} | split if split else text)
    return document
