"""An iteration set against today's suite: which of today's cases it speaks for, and whether it is stale."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from skill_evals.analysis import scores
from skill_evals.analysis.benchmark import Benchmark, analyse
from skill_evals.analysis.gate.critical import critical_today
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.scores import CaseRuns
from skill_evals.analysis.status.measurement import Measurement, Today
from skill_evals.changes.suite_diff import CaseDiff, SuiteDiff, diff_suites
from skill_evals.records import Manifest

QUERIES = "/queries"
"""Stands for all of a skill's queries among the keys of its cases, none of which has a slash."""


@dataclass(eq=False)
class Matched:
    """An iteration, set against today's suite."""

    measurement: Measurement
    today: Today
    twin: "Matched | None" = None
    """An earlier iteration of the very same suite. Most of a long history is such, and needs no diff of its own."""

    @classmethod
    def each(cls, history: Iterable[Measurement], today: Today) -> list["Matched"]:
        """Set each of these iterations against today's suite."""
        matched = []
        last_of_kind: dict[str, Matched] = {}
        for measurement in history:
            manifest = measurement.manifest
            other = last_of_kind.get(manifest.kind)
            if other and _suite_as_recorded(other.measurement.manifest) == _suite_as_recorded(manifest):
                matched.append(cls(measurement, today, other))
            else:
                matched.append(cls(measurement, today))
                last_of_kind[manifest.kind] = matched[-1]
        return matched

    @cached_property
    def diff(self) -> SuiteDiff:
        if self.twin:
            return self.twin.diff
        is_same_file = self.measurement.manifest.evals_file in (None, self.today.suite_file)
        return diff_suites(self.measurement.suite, self.today.suite, share_ids=is_same_file)

    @cached_property
    def keys(self) -> set[str]:
        """Today's keys for what it measured."""
        keys = set(self.diff.cases) - self.today.skipped
        if self.measurement.manifest.asked_queries and self.today.suite.queries:
            keys.add(QUERIES)
        return keys

    @property
    def spares_todays_queries(self) -> bool:
        """Whether it ran today's skill, and found that today's queries could not change its answer."""
        is_spared = self.measurement.manifest.query_plan == "spared"
        return is_spared and self.today.is_tested_by(self.measurement) and self._has_todays_queries

    @property
    def _has_todays_queries(self) -> bool:
        asked = {key for key, query in self.today.suite.queries.items() if not query.is_case}
        return asked <= self.diff.same_queries

    @property
    def asks_more_than_today(self) -> bool:
        """Whether it has a case, an assertion or a query that the suite no longer asks."""
        lost_queries = any(query.kind in ("removed", "relabelled") for query in self.diff.queries)
        lost_assertions = any(map(_dropped_assertions, self.diff.cases.values()))
        return lost_queries or lost_assertions or len(self.keys - {QUERIES}) < len(self.measurement.suite.cases)

    def has_cases_of(self, other: "Matched") -> bool:
        """Whether the two iterations asked the same cases, with the same assertions."""
        if (self.twin or self) is (other.twin or other):
            return True
        diff = diff_suites(self.measurement.suite, other.measurement.suite)
        return not (diff.new_cases or diff.removed_cases) and all(case.is_unchanged for case in diff.cases.values())

    @cached_property
    def edits(self) -> list[str]:
        """The parts of the skill and its plugin that have changed since."""
        return self.today.edits_since(self.measurement)

    def is_stale(self, key: str) -> bool:
        """Whether the skill has changed since, or this case or these queries have."""
        if self.edits:
            return True
        if key != QUERIES:
            return not self.diff.cases[key].is_unchanged
        return not self._has_todays_queries

    @cached_property
    def cases(self) -> dict[str, CaseRuns]:
        """Its runs by today's keys, with the grades of the assertions that are still asked."""
        stored = {case.case.key: case for case in scores.by_case(self.measurement.results)}
        cases = {}
        for key, case in self.diff.cases.items():
            runs = stored[case.before.key]
            dropped = _dropped_assertions(case)
            cases[key] = runs.without(dropped) if dropped else runs
        return cases

    @cached_property
    def policy(self) -> Policy:
        """The one that it was run under, with today's thresholds and critical assertions."""
        manifest = self.measurement.manifest
        return Policy.of(manifest).held_to(self.today.thresholds).with_critical(critical_today(manifest, self.diff))

    @cached_property
    def under_todays_policy(self) -> Benchmark:
        manifest = self.measurement.manifest
        if self.policy == Policy.of(manifest) and manifest.strict == self.measurement.benchmark.gate.strict:
            return self.measurement.benchmark
        return analyse(self.measurement.results, policy=self.policy)


def _suite_as_recorded(manifest: Manifest) -> tuple[object, ...]:
    """All of a manifest that its diff with another suite depends on."""
    recorded = manifest.dependencies
    hashes = manifest.case_hashes, recorded.cases, recorded.queries, recorded.has_modes
    return *hashes, manifest.evals_file, manifest.triggers, manifest.unselected, manifest.queries, manifest.cases


def _dropped_assertions(case: CaseDiff) -> list[str]:
    """Those that were removed from the case, with nothing in their place."""
    return [name for name in case.assertions.removed if not case.assertions.heirs(name)]
