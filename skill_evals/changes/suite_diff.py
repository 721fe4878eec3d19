"""The diff of two suites: which cases, assertions and queries are the same, and how the rest differ.

Every command that asks whether a stored result still speaks for a case asks here. Names and positions do not decide
it: a case that was renumbered, or a typed check that was renamed, is the same one.
"""

import difflib
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Literal

from skill_evals.changes.measured import MeasuredCase, MeasuredQuery, MeasuredSuite, QueryKey
from skill_evals.changes.parts import Part, changed_parts, describe_change, portable
from skill_evals.records import Fingerprint
from skill_evals.wording import quote
from skill_evals_runner.data import is_sealed, sealed

_REWORDED = 0.7
"""How alike two texts must be for one query to pass for the other, reworded."""

CaseDifference = Literal["same", "renumbered", "runs_changed", "grades_changed"]
QueryDifference = Literal["same", "runs_changed", "relabelled", "new", "removed"]


@dataclass(frozen=True)
class AssertionDiff:
    """How the assertions of one case differ."""

    unchanged: Mapping[str, str] = field(default_factory=dict)
    """The earlier name of each, by its later name."""
    edited: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The parts that changed in each one that has kept its name."""
    new: Sequence[str] = ()
    removed: Sequence[str] = ()

    def heirs(self, earlier: str) -> list[str]:
        """The later assertions that stand for an earlier one. One that was reworded looks removed, and then new."""
        if earlier in self.edited:
            return [earlier]
        renamed = [later for later, was in self.unchanged.items() if was == earlier]
        return renamed or list(self.new)


@dataclass(frozen=True)
class CaseDiff:
    """A case that both suites have, and how it differs between them."""

    before: MeasuredCase
    after: MeasuredCase
    changed_runs: Sequence[str]
    """The parts that changed among those that its runs depend on."""
    assertions: AssertionDiff
    has_same_prompt: bool
    """If not, only its name or its id says that it is the same case."""

    @property
    def kind(self) -> CaseDifference:
        if self.changed_runs:
            return "runs_changed"
        if self.assertions.edited or self.assertions.new or self.assertions.removed or self._is_relabelled:
            return "grades_changed"
        return "same" if self.before.key == self.after.key else "renumbered"

    @property
    def is_unchanged(self) -> bool:
        return self.kind in ("same", "renumbered")

    @property
    def comparable(self) -> Mapping[str, str]:
        """The assertions whose grades mean the same on both sides: the earlier name of each, by its later name."""
        return {} if self.changed_runs else self.assertions.unchanged

    @property
    def _is_relabelled(self) -> bool:
        return {self.before.should_trigger, self.after.should_trigger} == {True, False}


@dataclass(frozen=True)
class QueryDiff:
    """What became of one query."""

    key: QueryKey
    kind: QueryDifference
    changed_runs: Sequence[str] = ()


@dataclass(frozen=True)
class SuiteDiff:
    """How a later suite differs from an earlier one."""

    cases: Mapping[str, CaseDiff]
    """Those that both have, by their later keys."""
    new_cases: Sequence[MeasuredCase]
    removed_cases: Sequence[MeasuredCase]
    """Not those that the later side merely left out."""
    queries: Sequence[QueryDiff]

    @cached_property
    def by_earlier_key(self) -> dict[str, CaseDiff]:
        return {case.before.key: case for case in self.cases.values()}

    @cached_property
    def same_queries(self) -> set[QueryKey]:
        return {query.key for query in self.queries if query.kind == "same"}

    @property
    def is_unchanged(self) -> bool:
        """Whether the two differ at most in the numbering and the order of their cases and queries."""
        if self.new_cases or self.removed_cases or len(self.same_queries) < len(self.queries):
            return False
        return all(case.is_unchanged for case in self.cases.values())

    def heirs_of_query(self, text: str) -> list[str]:
        """The later queries that stand for an earlier one: itself or, if it is gone, new ones in nearly its words."""
        earlier = next((query for query in self.queries if query.key[0] == text and query.kind != "new"), None)
        if earlier is None or earlier.kind == "relabelled":
            return []
        if earlier.kind != "removed":
            return [text]
        new = [query.key[0] for query in self.queries if query.kind == "new" and query.key[1] == earlier.key[1]]
        return difflib.get_close_matches(text, new, cutoff=_REWORDED)

    def edits(self) -> list[str]:
        """A line for each way in which something was edited or removed, with all that it concerns."""
        found = [edit for case in self.cases.values() for edit in _edits_of(case)]
        found += [(case.label, "the case was removed") for case in self.removed_cases if case.assertions]
        for query in self.queries:
            if query.kind not in ("same", "new"):
                found.append((quote(query.key[0], 60), _edit_of(query)))
        return _lines(found)

    def additions(self) -> list[str]:
        """The same for what is merely new, which cannot have weakened a check."""
        found = [(case.label, "the case is new") for case in self.new_cases if case.assertions]
        for case in self.cases.values():
            if not case.changed_runs:
                found += [(case.after.label, f"{quote(name, 80)} is new") for name in case.assertions.new]
        found += [(quote(query.key[0], 60), "the query is new") for query in self.queries if query.kind == "new"]
        return _lines(found)

    def lines(self) -> list[str]:
        return [*self.edits(), *self.additions()]


def diff_suites(before: MeasuredSuite, after: MeasuredSuite, *, share_ids: bool = True) -> SuiteDiff:
    """Pair each case and query with its earlier self, and say what changed in it.

    Two suites from different files do not `share_ids`, so only their content can pair their cases.
    """
    yardstick = _Yardstick.for_both(before, after)
    pairs = _pair_cases(before, after, yardstick, share_ids)
    cases = {}
    new_cases = []
    for case in after.cases:
        if case.key not in pairs:
            new_cases.append(case)
            continue
        earlier = pairs[case.key]
        changed_runs = changed_parts(yardstick.of_runs(earlier), yardstick.of_runs(case))
        has_same_prompt = not changed_runs or yardstick.of_prompt(earlier) == yardstick.of_prompt(case)
        assertions = _diff_assertions(earlier, case, yardstick)
        cases[case.key] = CaseDiff(earlier, case, changed_runs, assertions, has_same_prompt)

    continued = {case.key for case in pairs.values()}
    removed_cases = [case for case in before.cases if case.key not in continued and not _is_left_out(case, after)]
    return SuiteDiff(cases, new_cases, removed_cases, _diff_queries(before.queries, after.queries, yardstick))


@dataclass(frozen=True)
class _Yardstick:
    """The finest measure that both sides have: fingerprints, else input hashes, else the prompts alone."""

    detail: Literal["fingerprints", "input_hashes", "prompts"]
    has_modes: bool
    to_seal: frozenset[str] = frozenset()
    """The parts that only one side has sealed, as an earlier release sealed fewer. Equal parts must look equal."""

    @classmethod
    def for_both(cls, before: MeasuredSuite, after: MeasuredSuite) -> "_Yardstick":
        finest = cls._finest(before, after)
        return replace(finest, to_seal=finest._sealed_parts(before) ^ finest._sealed_parts(after))

    def _sealed_parts(self, suite: MeasuredSuite) -> frozenset[str]:
        if self.detail == "prompts":
            return frozenset()
        return frozenset(key for case in suite.cases for key, value in self.of_runs(case).items() if is_sealed(value))

    @classmethod
    def _finest(cls, before: MeasuredSuite, after: MeasuredSuite) -> "_Yardstick":
        cases = [*before.cases, *after.cases]
        has_modes = before.has_modes and after.has_modes
        if all(case.dependencies for case in cases):
            return cls("fingerprints", has_modes)
        if all(case.input_hash for case in cases):
            return cls("input_hashes", has_modes)
        return cls("prompts", has_modes)

    def counted(self, fingerprint: Fingerprint) -> Fingerprint:
        return fingerprint if self.has_modes else portable(fingerprint)

    def of_runs(self, case: MeasuredCase) -> Fingerprint:
        parts = dict(self._as_recorded(case))
        for key in self.to_seal & parts.keys():
            if not is_sealed(parts[key]):
                parts[key] = sealed(parts[key])
        return parts

    def _as_recorded(self, case: MeasuredCase) -> Fingerprint:
        if self.detail == "fingerprints" and case.dependencies:
            return self.counted(case.dependencies.runs)
        inputs = case.input_hash if self.detail == "input_hashes" else case.prompt
        return {Part.INPUTS: inputs or ""}

    def of_prompt(self, case: MeasuredCase) -> str | None:
        return self.of_runs(case).get(Part.PROMPT, case.prompt)

    def of_grade(self, case: MeasuredCase, name: str) -> Fingerprint:
        """Without a fingerprint, an assertion is known by its name."""
        if self.detail == "fingerprints" and case.dependencies:
            grades = case.dependencies.grades
            fingerprint = grades.get(name) or grades.get(re.sub(r" \(\d+\)$", "", name))
            if fingerprint:
                return self.counted(fingerprint)
        return {Part.ASSERTION: name}


_Trait = Callable[[MeasuredCase], Hashable]


def _pair_cases(
    before: MeasuredSuite, after: MeasuredSuite, yardstick: _Yardstick, share_ids: bool
) -> dict[str, MeasuredCase]:
    """The earlier case that each later one continues, by the later key. The strongest likeness is tried first."""

    def key(case: MeasuredCase) -> Hashable:
        return case.key

    def label(case: MeasuredCase) -> Hashable:
        return case.label

    def runs(case: MeasuredCase) -> Hashable:
        return frozenset(yardstick.of_runs(case).items())

    def grades(case: MeasuredCase) -> Hashable:
        return frozenset(frozenset(yardstick.of_grade(case, name).items()) for name in case.assertions)

    prompt = yardstick.of_prompt
    unedited: list[list[_Trait]] = [[runs, grades, key], [runs, grades], [runs, key], [runs]]
    edited: list[list[_Trait]] = [[prompt, label], [prompt]]
    if share_ids:
        edited += [[label], [key]]

    pairs: dict[str, MeasuredCase] = {}
    earlier = list(before.cases)
    later = list(after.cases)
    for traits in unedited:
        earlier, later = _pair_alike(earlier, later, traits, pairs)
    # A case that the other side left out is known to be another one, whatever it has in common with those that ran.
    earlier = [case for case in earlier if case.label not in after.left_out.values()]
    later = [case for case in later if case.label not in before.left_out.values()]
    for traits in edited:
        earlier, later = _pair_alike(earlier, later, traits, pairs)
    return pairs


def _pair_alike(
    earlier: list[MeasuredCase], later: list[MeasuredCase], traits: Sequence[_Trait], pairs: dict[str, MeasuredCase]
) -> tuple[list[MeasuredCase], list[MeasuredCase]]:
    """Add to `pairs` the cases that agree in all these traits, and return what is left of each side."""
    if not earlier or not later:
        return earlier, later
    waiting = defaultdict[tuple[Hashable, ...], list[MeasuredCase]](list)
    for case in earlier:
        waiting[tuple(trait(case) for trait in traits)].append(case)
    for case in later:
        likeness = tuple(trait(case) for trait in traits)
        if waiting[likeness] and None not in likeness:
            pairs[case.key] = waiting[likeness].pop(0)
    taken = {case.key for case in pairs.values()}
    return [case for case in earlier if case.key not in taken], [case for case in later if case.key not in pairs]


def _is_left_out(case: MeasuredCase, suite: MeasuredSuite) -> bool:
    return case.key in suite.left_out or case.label in suite.left_out.values()


def _diff_assertions(before: MeasuredCase, after: MeasuredCase, yardstick: _Yardstick) -> AssertionDiff:
    changes = partial(_changed_grade, before, after, yardstick)
    unchanged = {name: name for name in after.assertions if name in before.assertions and not changes(name, name)}
    unclaimed = [name for name in before.assertions if name not in unchanged]

    # A typed check that was only renamed is unchanged too.
    others = []
    for name in after.assertions:
        if name in unchanged:
            continue
        former_name = next((earlier for earlier in unclaimed if not changes(earlier, name)), None)
        if former_name is None:
            others.append(name)
        else:
            unchanged[name] = former_name
            unclaimed.remove(former_name)

    edited = {}
    new = []
    for name in others:
        if name in unclaimed:
            edited[name] = changes(name, name)
            unclaimed.remove(name)
        else:
            new.append(name)
    return AssertionDiff(unchanged, edited, new, removed=unclaimed)


def _changed_grade(
    before: MeasuredCase, after: MeasuredCase, yardstick: _Yardstick, earlier: str, later: str
) -> list[str]:
    """The parts in which an assertion of the later case differs from one of the earlier."""
    parts = changed_parts(yardstick.of_grade(before, earlier), yardstick.of_grade(after, later))
    if parts or yardstick.detail == "fingerprints":
        return parts
    # Without fingerprints, the checks themselves can show an edit, where both sides have them.
    was = before.assertions[earlier]
    now = after.assertions[later]
    if was and now and was != now.model_copy(update={"critical": was.critical}):
        return [Part.ASSERTION]
    return []


def _diff_queries(
    before: Mapping[QueryKey, MeasuredQuery], after: Mapping[QueryKey, MeasuredQuery], yardstick: _Yardstick
) -> list[QueryDiff]:
    found = []
    for key, earlier in before.items():
        text, should_trigger = key
        if key in after:
            parts = _changed_query(earlier, after[key], yardstick)
            found.append(QueryDiff(key, "runs_changed" if parts else "same", parts))
        elif (text, not should_trigger) in after:
            found.append(QueryDiff(key, "relabelled"))
        else:
            found.append(QueryDiff(key, "removed"))
    known = {text for text, _ in before}
    return found + [QueryDiff(key, "new") for key in after if key[0] not in known]


def _changed_query(before: MeasuredQuery, after: MeasuredQuery, yardstick: _Yardstick) -> list[str]:
    if not before.dependencies or not after.dependencies:
        return []
    parts = changed_parts(yardstick.counted(before.dependencies), yardstick.counted(after.dependencies))
    if before.is_case == after.is_case:
        return parts
    # `triggers` puts a case's prompt to the agent as a query, with its fixtures and nothing else of the case.
    return [part for part in parts if part == Part.FIXTURES]


def _edits_of(case: CaseDiff) -> list[tuple[str, str]]:
    label = case.after.label
    if case.changed_runs:
        return [(label, describe_change(case.changed_runs))]
    edited = case.assertions.edited
    edits = [(label, f"for {quote(name, 80)}, {describe_change(edited[name])}") for name in edited]
    for name, earlier in case.assertions.unchanged.items():
        was = case.before.assertions[earlier]
        now = case.after.assertions[name]
        if was and now and was.critical and not now.critical:
            edits.append((label, f"{quote(name, 80)} is no longer critical"))
    return edits + [(label, f"{quote(name, 80)} was removed") for name in case.assertions.removed]


def _edit_of(query: QueryDiff) -> str:
    if query.kind == "removed":
        return "the query was removed"
    if query.kind == "relabelled":
        return "`should_trigger` changed"
    return describe_change(query.changed_runs)


def _lines(changes: Iterable[tuple[str, str]]) -> list[str]:
    """One line for each change, led by all the subjects that it happened to."""
    subjects = defaultdict[str, list[str]](list)
    for subject, change in changes:
        subjects[change].append(subject)
    return [f"{', '.join(names)}: {change}" for change, names in subjects.items()]
