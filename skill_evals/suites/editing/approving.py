"""Finding a suite's drafts in the user's own files, and approving them there."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from skill_evals.suites.editing.document import Document, KeyPath
from skill_evals.suites.editing.marks import top_of, unmark, unmark_file
from skill_evals.suites.editing.revising import written_queries
from skill_evals.suites.model import Case, Query, Suite
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.parsing.written.suite import WrittenCase
from skill_evals_runner.data import digest


class _Readable(yaml.SafeDumper):
    """Writes lines and quotation marks as they are, so that a command reads as it will run."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value or "'" in value else style)


@dataclass(frozen=True)
class Draft:
    """A case or a query that awaits approval, with where and how it is written."""

    item: Case | Query
    file: Path
    positions: Sequence[KeyPath]
    """More than one, if a YAML alias repeats it."""
    row: Any

    @property
    def is_case(self) -> bool:
        return isinstance(self.item, Case)

    @property
    def id(self) -> str:
        """Changes with any edit of it, so that nobody approves what they have not seen."""
        return digest(str(self.file), repr(self.positions), json.dumps(self.row, default=str))[:16]

    @property
    def details(self) -> str:
        """Every key of a case but its name and its prompt, as YAML. Nothing that it would run is left out."""
        if not isinstance(self.row, dict):
            return ""
        entry = WrittenCase(self.row, ProblemLog(self.file))
        shown_apart = {key for role in ("id", "name", "prompt", "draft") for key in entry.keys(role)}
        rest = {key: value for key, value in self.row.items() if key not in shown_apart}
        return yaml.dump(rest, Dumper=_Readable, allow_unicode=True, sort_keys=False, width=1000) if rest else ""


def drafts_of(suite: Suite) -> list[Draft]:
    """The drafts among a suite's cases, and then those among its queries."""
    drafts = []
    if suite.evals_file and any(case.draft for case in suite.cases):
        document = Document(suite.evals_file)
        places = _places_of_cases(document)
        if len(places) != len(suite.cases):
            raise document.refusal("some of its cases cannot be read; `skill-lift check` names them")
        for case, where in zip(suite.cases, places, strict=True):
            if case.draft:
                drafts.append(Draft(case, document.path, [where], document.at(where)))
    for row in written_queries(suite):
        if row.query.draft:
            drafts.append(Draft(row.query, row.file, row.positions, row.entry.raw))
    return drafts


def approve(suite: Suite, chosen: Sequence[Draft]) -> list[Path]:
    """Approves these of the suite's drafts, and returns the files that changed.

    Raises `InputError`, and saves nothing, if one of the edits cannot be made safely.
    """
    approved = {draft.id for draft in chosen}
    with_drafts_left = {draft.file for draft in drafts_of(suite) if draft.id not in approved}
    documents = {file: Document(file) for file in dict.fromkeys(draft.file for draft in chosen)}
    for file, document in documents.items():
        if file not in with_drafts_left:
            unmark_file(document)
    for draft in chosen:
        document = documents[draft.file]
        if len(draft.positions) == 1:
            unmark(document, draft.positions[0], "prompt" if draft.is_case else "query")
        elif draft.file in with_drafts_left or "draft" in map(str.lower, draft.row):
            raise document.refusal("one of its drafts is written in more than one place")
    for document in documents.values():
        document.save()
    return list(documents)


def _places_of_cases(document: Document) -> list[KeyPath]:
    """Where each case is: in a list, under its id, or alone."""
    top = top_of(document)
    holders: list[KeyPath] = [(key,) for key in top.keys("evals")]
    if isinstance(document.value, list):
        holders = [()]
    elif not holders:
        return [()]
    places: list[KeyPath] = []
    for holder in holders:
        rows = document.at(holder)
        if isinstance(rows, list):
            places += [(*holder, index) for index in range(len(rows))]
        elif isinstance(rows, dict) and all(isinstance(row, dict) for row in rows.values()):
            places += [(*holder, id) for id in rows]
        elif rows is not None:
            places.append(holder)
    return places
