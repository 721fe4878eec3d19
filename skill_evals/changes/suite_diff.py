"""Which cases, assertions and queries of two results measured the same thing, and how the rest differ.

Names and positions do not decide it: a case that was renumbered, or a typed check that was renamed, is the same one.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from skill_evals.records import FILE_MODES, CaseDependencies, Fingerprint, changed_parts
from skill_evals.wording import quote

K = TypeVar("K")
QueryKey = tuple[str, bool]
"""A query's text, and whether it should trigger."""


@dataclass(frozen=True)
class MeasuredCase:
    """What one case measured, as far as its result records that."""

    label: str
    assertions: Sequence[str]
    """As `scores.numbered` names them."""
    dependencies: CaseDependencies | None
    input_hash: str | None = None
    """Stands in for the dependencies of its runs when either side lacks them."""


@dataclass(frozen=True)
class MeasuredQuery:
    """What the runs of one query depended on."""

    dependencies: Fingerprint | None
    is_case: bool


@dataclass
class Differences:
    """Each way in which a later suite differs from an earlier one, with the cases or queries that it concerns."""

    _subjects: dict[tuple[bool, str], list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, subject: str, what: str, *, new: bool = False) -> None:
        self._subjects[new, what].append(subject)

    def lines(self, *, with_new: bool = True) -> list[str]:
        """What is merely new comes last, since it cannot have weakened a check."""
        ordered = sorted(self._subjects.items(), key=lambda item: item[0][0])
        return [f"{', '.join(subjects)}: {what}" for (new, what), subjects in ordered if with_new or not new]


@dataclass(frozen=True)
class CaseMatch:
    """The earlier case that a later one continues."""

    key: str
    same_runs: bool
    assertions: dict[str, str]
    """The earlier name of each assertion that is unchanged, by its later name. Empty unless `same_runs`."""


def match_cases(
    before: Mapping[str, MeasuredCase],
    after: Mapping[str, MeasuredCase],
    differences: Differences,
    unselected: Mapping[str, str] | None = None,
) -> dict[str, CaseMatch]:
    """By the later key. `unselected` has the names, by key, of the later suite's cases that did not run."""
    same, edited = _pair_up(before, after, lambda was, now: not _changed_runs(before[was], after[now]))
    matches = {}
    for key, now in after.items():
        if key in same:
            matches[key] = CaseMatch(same[key], True, _match_assertions(before[same[key]], now, differences))
        elif key in edited:
            matches[key] = CaseMatch(key, False, {})
            differences.add(now.label, _changed(_changed_runs(before[key], now)))
        elif now.assertions:
            differences.add(now.label, "the case is new", new=True)
    left_out = unselected or {}
    kept = {*left_out, *(match.key for match in matches.values())}
    for key, was in before.items():
        if key not in kept and was.label not in left_out.values() and was.assertions:
            differences.add(was.label, "the case was removed")
    return matches


def match_queries(
    before: Mapping[QueryKey, MeasuredQuery], after: Mapping[QueryKey, MeasuredQuery], differences: Differences
) -> set[QueryKey]:
    """Those that are unchanged."""
    same = set()
    for key in {**before, **after}:
        text, should_trigger = key
        relabelled = (text, not should_trigger) in (after if key in before else before)
        if key not in after:
            differences.add(quote(text, 60), "`should_trigger` changed" if relabelled else "the query was removed")
        elif key not in before:
            if not relabelled:
                differences.add(quote(text, 60), "the query is new", new=True)
        elif parts := _changed_query(before[key], after[key]):
            differences.add(quote(text, 60), _changed(parts))
        else:
            same.add(key)
    return same


def _pair_up(before: Iterable[K], after: Iterable[K], alike: Callable[[K, K], bool]) -> tuple[dict[K, K], set[K]]:
    """The earlier name of each thing that is unchanged, and the names that now stand for something else."""
    free, later = dict.fromkeys(before), list(after)
    same = {name: name for name in later if name in free and alike(name, name)}
    free = {name: None for name in free if name not in same}
    for name in (name for name in later if name not in same):
        if (moved := next((was for was in free if alike(was, name)), None)) is not None:
            same[name] = moved
            del free[moved]
    return same, {name for name in later if name not in same and name in free}


def _match_assertions(was: MeasuredCase, now: MeasuredCase, differences: Differences) -> dict[str, str]:
    def changed(old: str, new: str) -> list[str]:
        then, today = _of_grade(was, old), _of_grade(now, new)
        return _parts(then, today) if then and today else [] if old == new else ["the assertion"]

    same, edited = _pair_up(was.assertions, now.assertions, lambda old, new: not changed(old, new))
    for name in now.assertions:
        if name in edited:
            differences.add(now.label, f"for {quote(name, 80)}, {_changed(changed(name, name))}")
        elif name not in same:
            differences.add(now.label, f"{quote(name, 80)} is new", new=True)
    for name in (name for name in was.assertions if name not in edited and name not in same.values()):
        differences.add(now.label, f"{quote(name, 80)} was removed")
    return same


def _of_grade(case: MeasuredCase, name: str) -> Fingerprint | None:
    grades = case.dependencies.grades if case.dependencies else {}
    return grades.get(name) or grades.get(unnumbered(name))


def _changed_runs(was: MeasuredCase, now: MeasuredCase) -> list[str]:
    if was.dependencies and now.dependencies:
        return _parts(was.dependencies.runs, now.dependencies.runs)
    return [] if was.input_hash == now.input_hash else ["the prompt, the fixtures or `setup`"]


def _changed_query(was: MeasuredQuery, now: MeasuredQuery) -> list[str]:
    if not (was.dependencies and now.dependencies):
        return []
    parts = _parts(was.dependencies, now.dependencies)
    # `triggers` puts a case's prompt to the agent as a query, with its fixtures and nothing else of the case.
    return parts if was.is_case == now.is_case else [part for part in parts if part == "the fixtures"]


def _parts(before: Fingerprint, after: Fingerprint) -> list[str]:
    """A pin made on one system must hold on another."""
    return [part for part in changed_parts(before, after) if part != FILE_MODES]


def _changed(parts: Sequence[str]) -> str:
    return f"{' and '.join(parts)} changed"


def unnumbered(name: str) -> str:
    return re.sub(r" \(\d+\)$", "", name)
