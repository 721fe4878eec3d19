"""Editing trigger queries in the user's own file. Only the bytes of what changed are touched.

Each edit is made twice, on the text and on the parsed value, and is saved only if the two agree.
"""

import codecs
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from skill_evals.errors import InputError
from skill_evals.suites import aliases
from skill_evals.suites.documents import decode, read_bytes, read_document
from skill_evals.suites.editing.splicing import Items, parse, spliced
from skill_evals.suites.entries import Entry, ProblemLog, normal
from skill_evals.suites.model import Query, Suite
from skill_evals.suites.shapes import open_suite, open_triggers
from skill_evals_runner.data import Data

_PAIRS = (("true", "false"), ("yes", "no"), ("1", "0"), ("trigger", "no_trigger"), ("trigger", "not_trigger"))
_OPPOSITES = {a: b for pair in (("should_trigger", "should_not_trigger"), *_PAIRS[::-1]) for a, b in (pair, pair[::-1])}
KeyPath = tuple[str | int, ...]


class Revision(Data):
    action: Literal["save", "add", "remove"]
    """Saving a draft approves it."""
    number: int = 0
    was: str = ""
    """The text that the editor saw, in case the file has changed since."""
    text: str = ""
    should_trigger: bool = True


@dataclass(frozen=True)
class WrittenQuery:
    query: Query
    file: Path
    row: Entry
    """A bare string is shown as an object with only its text."""
    label: bool | None
    """Of the list that it is in."""
    places: list[KeyPath]
    """Where it is in the document: more than one place, if a YAML alias repeats it."""

    @property
    def text(self) -> str:
        return self.row.text("query") or ""


def written_queries(suite: Suite) -> list[WrittenQuery]:
    queries, found, number = {query.number: query for query in suite.queries}, [], 0
    for file in suite.query_files:
        log = ProblemLog(file)
        source = open_suite(file, log) if file == suite.evals_file else open_triggers(file, log, chosen=True)
        if not source or not source.queries:
            continue
        top = source.top.raw
        places: dict[int, list[KeyPath]] = {}
        for place, value in _walk(top if isinstance(read_document(file), dict) else next(iter(top.values())), ()):
            places.setdefault(id(value), []).append(place)
        for row, label in source.queries:
            number += 1
            if number in queries:
                entry = Entry(row if isinstance(row, dict) else {"query": row}, aliases.QUERY, log)
                found.append(WrittenQuery(queries[number], file, entry, label, places.get(id(row), [])))
    return found


def _walk(value: Any, place: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    yield place, value
    for key, item in value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ()):
        yield from _walk(item, (*place, key))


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
    document, place = _open(row)
    if revision.action == "remove":
        document.remove(place)
    else:
        _change(document, place, row, text, revision.should_trigger)
    document.save()


def _open(row: WrittenQuery) -> tuple["_Document", KeyPath]:
    document = _Document(row.file)
    if len(row.places) != 1:
        raise document.refusal(f"query {row.query.number} is written in more than one place")
    return document, row.places[0]


def _change(document: "_Document", place: KeyPath, row: WrittenQuery, text: str, should_trigger: bool) -> None:
    changes: dict[str, Any] = {}
    if text != row.text:
        changes[next(key for key in row.row.keys("query") if row.row.raw[key])] = text
    if should_trigger != row.query.should_trigger:
        if row.label is not None or row.row.keys("expected_skill"):
            raise document.refusal("this query's label comes from its list, or from `expected_skill`")
        changes |= {key: _opposite(row.row.raw[key]) for key in row.row.keys("should_trigger")}
    if row.query.draft:
        changes[next(iter(row.row.keys("draft")), "draft")] = False
    if isinstance(document.at(place), str):
        document.replace(place, {"query": text, "draft": False} if row.query.draft else text)
        return
    for key, value in changes.items():
        document.put(place, key, value)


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
    fitting = [row for row in fitting if row.query.split != "held-out" or row.row.keys("split")]
    if not fitting:
        raise InputError(f"{suite.folder}: no list there takes such a query. Add the first one in the file itself.")
    model = fitting[-1]
    document, place = _open(model)
    new: dict[str, Any] = {model.row.keys("query")[0]: text}
    if model.label is None:
        key = next(iter(model.row.keys("should_trigger")), "should_trigger")
        label = model.row.raw.get(key)
        same = model.query.should_trigger == should_trigger
        new[key] = should_trigger if label is None else label if same else _opposite(label)
    if model.query.draft and not model.row.keys("draft"):  # The whole file is marked as a draft.
        new["draft"] = False
    document.add_beside(place, text if len(new) == 1 and isinstance(document.at(place), str) else new)
    document.save()


class _Document:
    def __init__(self, path: Path) -> None:
        content = read_bytes(path)
        self.path, self.text, self.value = path, decode(content), read_document(path)
        self.encoding = "utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8"
        self.is_yaml = path.suffix.lower() in (".yaml", ".yml")

    def refusal(self, reason: str = "this edit would change something else in it too") -> InputError:
        return InputError(f"{self.path}: {reason}. Nothing was saved; make this edit in the file itself.")

    def at(self, place: KeyPath) -> Any:
        value = self.value
        for key in place:
            value = value[key]
        return value

    def replace(self, place: KeyPath, value: Any) -> None:
        self._splice(*self._span(self._node(place)), json.dumps(value, ensure_ascii=False))  # YAML too.
        self.at(place[:-1])[place[-1]] = value

    def put(self, place: KeyPath, key: str, value: Any) -> None:
        if key in self.at(place):
            self.replace((*place, key), value)
        else:
            self._extend(place, {key: value})

    def add_beside(self, place: KeyPath, value: Any) -> None:
        self._list(place)
        self._extend(place[:-1], [value])

    def remove(self, place: KeyPath) -> None:
        rows, index = self._list(place)
        start, end = self._span(rows.value[index])
        if not rows.flow_style:
            start, end = self.text.rfind("\n", 0, start) + 1, (self.text + "\n").index("\n", end) + 1
        elif index + 1 < len(rows.value):
            end = rows.value[index + 1].start_mark.index
        else:
            start = self._span(rows.value[index - 1])[1] if index else rows.start_mark.index + 1
        self._splice(start, end, "")
        del self.at(place[:-1])[index]

    def save(self) -> None:
        try:
            reread = parse(self.text, self.is_yaml)
        except (InputError, ValueError) as error:
            raise self.refusal() from error
        if reread != self.value:
            raise self.refusal()
        target = self.path.resolve()
        handle, name = tempfile.mkstemp(dir=target.parent, prefix=".")
        try:
            with os.fdopen(handle, "wb") as stream:
                stream.write(self.text.encode(self.encoding))
            shutil.copymode(target, name)
            Path(name).replace(target)
        finally:
            Path(name).unlink(missing_ok=True)

    def _list(self, place: KeyPath) -> tuple[Any, int]:
        if not place or not isinstance(place[-1], int):
            raise self.refusal("this query is not in a list")
        return self._node(place[:-1]), place[-1]

    def _extend(self, place: KeyPath, items: Items) -> None:
        try:
            self.text = spliced(self.text, self.is_yaml, place, items)
        except InputError as error:
            raise self.refusal() from error
        self.value = parse(self.text, self.is_yaml)

    def _splice(self, start: int, end: int, text: str) -> None:
        self.text = self.text[:start] + text + self.text[end:]

    def _span(self, node: Any) -> tuple[int, int]:
        """Without the blank lines and comments that a parser counts to the end of a block."""
        last = node
        while not isinstance(last, yaml.ScalarNode) and not last.flow_style:
            last = last.value[-1][1] if isinstance(last, yaml.MappingNode) else last.value[-1]
        return node.start_mark.index, len(self.text[: last.end_mark.index].rstrip())

    def _node(self, place: KeyPath) -> Any:
        # JSON is YAML but for tabs and some characters in strings. Blanking those keeps every position.
        blanked = re.sub(r'"(?:[^"\\]|\\.)*"', lambda found: f'"{"x" * (len(found[0]) - 2)}"', self.text)
        value = self.value
        try:
            node: Any = yaml.compose(self.text if self.is_yaml else blanked.replace("\t", " "), yaml.BaseLoader)
        except yaml.YAMLError as error:
            raise self.refusal() from error
        for key in place:
            if len(node.value) != len(value):  # A merge key.
                raise self.refusal()
            node = node.value[key] if isinstance(key, int) else node.value[list(value).index(key)][1]
            value = value[key]
        return node
