"""The new text of each file, once entries are added to a suite in its own dialect. Nothing here writes."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from skill_evals.errors import InputError
from skill_evals.suites.editing.document import Additions, Document, KeyPath
from skill_evals.suites.editing.starter import starter_files
from skill_evals.suites.finding.discovery import find_inputs
from skill_evals.suites.model import Kind, Suite
from skill_evals.suites.parsing.forms import Form
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.parsing.written.suite import (
    WrittenCase,
    WrittenQuery,
    WrittenTop,
)

Row = dict[str, Any]
Texts = dict[Path, str]
_MORE_QUERIES = "triggers_more.json"


class _RowList(Document):
    """A file with one list of entries, or the starter where there is no file yet."""

    def __init__(self, path: Path, kind: Kind, suite: Suite) -> None:
        self._new = {} if os.path.lexists(path) else starter_files(path, kind, suite.skill, with_example=False)
        super().__init__(path, self._new.get(path))
        self._where: KeyPath = ()
        if isinstance(self.value, dict):
            top = WrittenTop(self.value, ProblemLog(path))
            lists = top.keys("evals")
            if kind == "triggers":
                lists += top.keys("queries")
            self._where = lists
        is_blank = self._is_yaml and len(self._where) == 1 and self.at(self._where) is None
        if len(self._where) > 1 or not (is_blank or isinstance(self.at(self._where), list)):
            raise self.refusal("its entries are not in one list")
        self.rows: list[Any] = self.at(self._where) or []

    def in_own_keys(self, row: Row, form: type[Form]) -> Row:
        """The row, with each key called what the file's own entries call it."""
        entries = [form(raw, ProblemLog(self.path)) for raw in self.rows if isinstance(raw, dict)]
        renamed = {}
        for role, value in row.items():
            in_use = (key for entry in entries for key in entry.keys(role))
            renamed[next(in_use, role)] = value
        return renamed

    def add(self, items: Additions, *within: str | int) -> Texts:
        if items:
            self.extend((*self._where, *within), items)
        return self._new | {self.path: self.content}


def missing_files(suite: Suite) -> Texts:
    """A starter suite and a starter trigger file, each only if the skill has none."""
    texts: Texts = {}
    if not suite.evals_file:
        texts |= starter_files(_suite_path(suite), "evals", suite.skill, with_example=True)
    if not suite.query_files:
        texts |= starter_files(_new_query_path(suite), "triggers", suite.skill, with_example=True)
    return {path: text for path, text in texts.items() if not os.path.lexists(path)}


def with_cases(suite: Suite, rows: Sequence[Row]) -> Texts:
    """The suite with these cases at its end, each under an id that is free."""
    file = _cases_file(suite)
    numbered = ({"id": id} | row for id, row in zip(_free_ids(suite), rows, strict=False))
    return file.add([file.in_own_keys(row, WrittenCase) for row in numbered])


def with_assertions(suite: Suite, key: str, assertions: list[Any]) -> Texts:
    """The suite with assertions added to one case, which becomes a draft so that the user is asked to read them."""
    file = _cases_file(suite)
    if len(suite.cases) != len(file.rows):
        raise file.refusal("some of its cases cannot be read; `skill-lift check` names them")
    position = [case.key for case in suite.cases].index(key)
    row = file.rows[position]
    if not isinstance(row, dict):
        raise file.refusal(f"case {key} is a bare prompt; make it an object")
    entry = WrittenCase(row, ProblemLog(file.path))
    additions: Row = {} if entry.draft else {"draft": True}
    if lists := [name for name in entry.keys("assertions") if row[name] == []]:
        file.add(assertions, position, lists[0])
    else:
        additions = {"assertions": assertions} | additions
    if taken := [name for role in additions for name in entry.keys(role)]:
        raise file.refusal(f"case {key} already has a value for `{taken[0]}`, and none is ever replaced")
    return file.add(file.in_own_keys(additions, WrittenCase), position)


def with_queries(suite: Suite, rows: Sequence[Row], chosen: Path | None) -> Texts:
    """The texts with these queries added.

    They go in the `chosen` file, else in the skill's one trigger file, else in a file of their own beside the others.
    """

    def added_to(path: Path) -> Texts:
        file = _RowList(path, "triggers", suite)
        return file.add([file.in_own_keys(row, WrittenQuery) for row in rows])

    if chosen:
        return added_to(suite.query_files[0])
    own = [path for path in suite.query_files if path != suite.evals_file]
    # A new query must not fall into a split that covers a whole file.
    whole_split = {query.split for query in suite.queries} in ({"dev"}, {"held-out"})
    if len(own) == 1 and not whole_split:
        with suppress(InputError):
            return added_to(own[0])
    return added_to(_new_query_path(suite))


def _suite_path(suite: Suite) -> Path:
    return suite.evals_file or suite.folder / "evals.json"


def _new_query_path(suite: Suite) -> Path:
    """Where a new trigger file goes: beside the others, since only the first folder that has any is read."""
    inputs = find_inputs(suite.skill)
    return inputs.triggers[0].with_name(_MORE_QUERIES) if inputs.triggers else inputs.folder / "triggers.json"


def _cases_file(suite: Suite) -> _RowList:
    file = _RowList(_suite_path(suite), "evals", suite)
    if len(file.rows) != suite.written.cases:
        raise file.refusal("it holds trigger queries, and not cases")
    return file


def _free_ids(suite: Suite) -> Iterable[int | str]:
    ids = [case.id for case in suite.cases]
    numbers = count(max([suite.written.cases, *(id for id in ids if isinstance(id, int))]) + 1)
    if all(isinstance(id, int) for id in ids):
        return numbers
    names = (f"case-{number}" for number in numbers)
    return (name for name in names if name not in ids)
