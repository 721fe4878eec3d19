"""Turns the rows of a trigger file into queries."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from skill_evals.suites.fixtures import FixtureCollector, PathResolver
from skill_evals.suites.model import Query, Skill, Split
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.parsing.prompts import fill_placeholders, own_names, without_invocation
from skill_evals.suites.parsing.written.suite import QueryRow, WrittenQuery, WrittenRequest, WrittenTop
from skill_evals.suites.parsing.written.values import SPLITS
from skill_evals.wording import brief


def read_routing(entry: WrittenRequest, skill: Skill) -> tuple[bool | None, str | None]:
    """Whether this skill should load, and which skill is named to. Naming this one does not settle the first."""
    should_trigger = entry.should_trigger
    if not entry.keys("expected_skill"):
        return should_trigger, None
    winner = entry.expected_skill
    is_ours = winner is not None and winner.lstrip("/").rpartition(":")[2] in own_names(skill)
    if winner and should_trigger is not None and should_trigger != is_ours:
        message = f"`should_trigger` is {brief(should_trigger)}, but `expected_skill` is {brief(winner)}"
        entry.log.error(message, kind="contradictory routing")
    if is_ours:
        return should_trigger, skill.name
    return bool(should_trigger), winner


def split_by_name(file: Path) -> Split | None:
    """The split that a file's name gives its queries, as `train_queries.json` does."""
    stem = re.sub("held[-_]out", "heldout", file.stem.lower())
    words = re.split(r"[\W_]+", stem)
    if words[0] == "test" and any(file.parent.glob("train*")):
        return "held-out"
    for word in words:
        # `trigger-test.json` is a test of triggers, not a test split.
        if word in SPLITS and word != "test":
            return SPLITS[word]
    return None


class QueryReader:
    """Turns the rows of one file into queries."""

    def __init__(self, top: WrittenTop, resolver: PathResolver) -> None:
        self._log = top.log
        self._resolver = resolver
        self._split = top.split or split_by_name(resolver.file)
        self._draft = bool(top.draft)

    def read(self, rows: list[QueryRow], first: int) -> Iterator[Query]:
        """The queries that can be read. Rows are numbered from `first`, those that cannot be read too."""
        for index, (row, label) in enumerate(rows):
            if query := self._query(row, label, first + index, self._log.at("query", index + 1)):
                yield query

    def _query(self, row: Any, list_label: bool | None, number: int, log: ProblemLog) -> Query | None:
        skill = self._resolver.skill
        if not isinstance(row, dict | str):
            log.error(f"must be an object with `query` and `should_trigger`, not {brief(row)}", kind="not a query")
            return None
        entry = WrittenQuery(row if isinstance(row, dict) else {"query": row}, log)
        entry.report_unknown()
        text = entry.query
        if not text:
            log.error(entry.lacks("text", "query"))
            return None
        routing = _routing(entry, list_label, skill)
        if routing is None:
            return None
        should_trigger, rival = routing
        text = fill_placeholders(text)
        if without_invocation(text, skill) is not None:
            log.warn("invokes the skill by name, which says nothing about its description")
        fixtures, inputs = FixtureCollector(self._resolver, text, log).read(entry.files)
        split = entry.split or self._split
        draft = entry.draft
        return Query(
            number=number,
            text=text,
            should_trigger=should_trigger,
            expected_skill=rival,
            split=split,
            fixtures=fixtures,
            inputs=inputs,
            draft=self._draft if draft is None else draft,
        )


def _routing(entry: WrittenQuery, list_label: bool | None, skill: Skill) -> tuple[bool, str | None] | None:
    """A query's label and the other skill that should win it, or None unless it has exactly one label."""
    own_label, winner = read_routing(entry, skill)
    labels = {label for label in (own_label, list_label) if label is not None}
    if winner == skill.name:
        labels.add(True)
        winner = None
    if len(labels) != 1:
        if list_label is not None:
            entry.log.error("its own label contradicts the list that it is in")
        elif not entry.values("should_trigger"):
            entry.log.error(entry.lacks("label", "should_trigger"))
        return None
    should_trigger = labels.pop()
    if not should_trigger and not winner and entry.near_miss_of not in own_names(skill):
        winner = entry.near_miss_of
    return should_trigger, winner
