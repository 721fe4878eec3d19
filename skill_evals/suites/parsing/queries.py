"""Trigger queries."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from skill_evals.suites.fixtures import FixtureCollector, PathResolver
from skill_evals.suites.model import Query, Skill, Split
from skill_evals.suites.parsing import aliases
from skill_evals.suites.parsing.entries import Entry, ProblemLog, QueryRow, brief
from skill_evals.suites.parsing.prompts import fill_placeholders, own_names, without_invocation


def read_routing(entry: Entry, skill: Skill) -> tuple[bool | None, str | None]:
    """Whether this skill should load, and which skill is named to. Naming this one does not settle the first."""
    should_trigger, winner = entry.flag("should_trigger"), entry.text("expected_skill")
    if not entry.keys("expected_skill"):
        return should_trigger, None
    if winner and "\n" in winner:
        entry.reject("expected_skill", "the name of one skill", entry.get("expected_skill"))
    ours = winner is not None and winner.lstrip("/").rpartition(":")[2] in own_names(skill)
    if winner and should_trigger is not None and should_trigger != ours:
        entry.log.error(f"`should_trigger` is {brief(should_trigger)}, but `expected_skill` is {brief(winner)}")
    if ours:
        return should_trigger, skill.name
    return should_trigger or False, winner


def split_by_name(file: Path) -> Split | None:
    words = re.split(r"[\W_]+", re.sub("held[-_]out", "heldout", file.stem.lower()))
    if words[0] == "test" and any(file.parent.glob("train*")):
        return "held-out"
    # `trigger-test.json` is a test of triggers, not a test split.
    return next((aliases.SPLITS[word] for word in words if word in aliases.SPLITS and word != "test"), None)


def read_queries(rows: list[QueryRow], file: Entry, resolver: PathResolver, first: int) -> Iterator[Query]:
    split, draft = file.split() or split_by_name(resolver.file), bool(file.flag("draft"))
    for position, (row, label) in enumerate(rows):
        if query := _query(row, label, first + position, split, draft, resolver, file.log.at(f"query {position + 1}")):
            yield query


def _query(
    row: Any, label: bool | None, number: int, split: Split | None, draft: bool, resolver: PathResolver, log: ProblemLog
) -> Query | None:
    if not isinstance(row, dict | str):
        log.error(f"must be an object with `query` and `should_trigger`, not {brief(row)}")
        return None
    entry = Entry(row if isinstance(row, dict) else {"query": row}, aliases.QUERY, log)
    entry.report_unknown()
    if not (text := entry.text("query")):
        log.error(entry.lacks("text", "query"))
        return None
    should_trigger, winner = read_routing(entry, resolver.skill)
    ours = winner == resolver.skill.name
    labels = {value for value in (should_trigger, label, ours or None) if value is not None}
    if len(labels) != 1:
        if label is not None:
            log.error("its own label contradicts the list that it is in")
        elif not entry.values("should_trigger"):
            log.error(entry.lacks("label", "should_trigger"))
        return None
    if labels == {False} and not winner and (near := entry.text("near_miss_of")) not in own_names(resolver.skill):
        winner = near
    text = fill_placeholders(text)
    if without_invocation(text, resolver.skill) is not None:
        log.warn("invokes the skill by name, which says nothing about its description")
    fixtures, inputs = FixtureCollector(resolver, text, log).read(entry)
    return Query(
        number=number,
        text=text,
        should_trigger=labels.pop(),
        expected_skill=None if ours else winner,
        split=entry.split() or split,
        fixtures=fixtures,
        inputs=inputs,
        draft=bool(entry.flag("draft", draft)),
    )
