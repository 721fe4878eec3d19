"""A break or a failure of `--strict`, which outlives the iteration that found it.

It stays until what fell passes again on the same agent and model, or is pinned, merged or removed from the suite.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from skill_evals.analysis.benchmark import Benchmark, analyse
from skill_evals.analysis.cases import Count
from skill_evals.analysis.falls import Item
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.status.measurement import Measurement, Today
from skill_evals.analysis.status.state import Status, failing
from skill_evals.changes.measured import MeasuredSuite
from skill_evals.changes.suite_diff import SuiteDiff, diff_suites
from skill_evals.errors import InputError
from skill_evals.records import OLD_SKILL, Pin, Version

_ENOUGH_RUNS = 3
"""One lucky run of the same version must not outweigh the several that showed a break."""


@dataclass(frozen=True)
class Fault:
    """What one iteration found wrong, and has not passed since."""

    source: Measurement
    benchmark: Benchmark
    status: Status
    items: Mapping[Item, Count]
    """By the source's keys and names, with how often each passed there."""
    dropped: frozenset[Item] = frozenset()
    """Those that a later suite no longer had. Only they themselves can come back, and nothing new stands for them."""

    def after(self, later: Measurement) -> "Fault":
        """What is left of it once a later iteration has run."""
        if later.runner != self.source.runner:
            return self
        benchmark = later.benchmark_or_report
        if benchmark is None:
            return self
        diff = diff_suites(self.source.suite, later.suite)
        counts = _counts(benchmark)
        is_same_version = later.version == self.source.version
        # What `--strict` failed, it can pass by another rule, as against an old version.
        is_overruled = self.status.state == "failing" and _passes_strictly(benchmark)

        items = {}
        dropped = set(self.dropped)
        for item, then in self.items.items():
            heirs = self._heirs(item, diff)
            now = [counts.get(heir, Count.of([])) for heir in heirs]
            if heirs and (is_overruled or all(_has_recovered(then, count, is_same_version) for count in now)):
                continue
            items[item] = then
            if not heirs and _was_removed(item, diff):
                dropped.add(item)
        return replace(self, items=items, dropped=frozenset(dropped))

    def within(self, suite: MeasuredSuite) -> "Fault":
        """What is left of it among the things that this suite still asks."""
        diff = diff_suites(self.source.suite, suite)
        return replace(self, items={item: then for item, then in self.items.items() if self._heirs(item, diff)})

    def is_held_by(self, pin: Pin) -> bool:
        """Whether the pin has scores for every case of it. The pin of some cases accepts nothing of the others."""
        pinned = diff_suites(self.source.suite, MeasuredSuite.of_pin(pin)).by_earlier_key
        return all(case in pinned for case, _ in self.items if case is not None)

    def is_merged_by(self, later: Measurement) -> bool:
        """Whether a later run against the same branch found that the branch now has this break too."""
        then = _old_version(self.source)
        now = _old_version(later)
        if not then or not now or self.benchmark.fall or now.label != then.label or now.hash == then.hash:
            return False
        if then.label.startswith(("HEAD", "@")):  # Committing is not merging, so only a run of no edit at all counts.
            return now.hash == later.version == self.source.version
        return now.hash == self.source.version or self._fails_in_old_arm(later)

    def _fails_in_old_arm(self, later: Measurement) -> bool:
        benchmark = later.benchmark_or_report
        if benchmark is None or later.runner != self.source.runner:
            return False
        diff = diff_suites(self.source.suite, later.suite)
        failed = {
            (case.key, row.text) for case in benchmark.cases for row in case.assertions if row.baseline.mostly_failed
        }
        return all(failed.intersection(self._heirs(item, diff)) for item in self.items)

    def _heirs(self, item: Item, diff: SuiteDiff) -> list[Item]:
        """What asks the same thing in a later suite. Editing a case or rewording its assertion mends nothing."""
        key, name = item
        if key is None:
            kept = any(query.key[0] == name and query.kind in ("same", "runs_changed") for query in diff.queries)
            return [item] if kept else []
        case = diff.by_earlier_key.get(key)
        if case is None:
            return []
        names = case.assertions.heirs(name)
        if item in self.dropped:
            names = [heir for heir in names if heir in case.comparable]
        return [(case.after.key, heir) for heir in names]


def faults_found_by(measurement: Measurement, today: Today) -> list[Fault]:
    """The break, and the failure of `--strict`, that an iteration shows. Thresholds are not judged here."""
    benchmark = measurement.benchmark_or_report if measurement.may_have_a_fault else None
    if benchmark is None:
        return []
    faults = []
    if benchmark.status.state == "broken":
        counts = _counts(benchmark)
        failed = [item for item, count in counts.items() if count.passed < count.graded]
        items = {item: counts[item] for item in benchmark.fallen or failed if item in counts}
        faults.append(Fault(measurement, benchmark, benchmark.status, items))
    if benchmark.gate.failed_strictly and benchmark.gate.absolute_failures:
        faults += _strict_failure(measurement, benchmark, today)
    return faults


def is_undone(measurement: Measurement, today: Today) -> bool:
    """Whether the iteration showed an edit to break the skill, and the skill is now as it was before that edit."""
    manifest = measurement.manifest
    before = manifest.pin.version if manifest.pin else manifest.old_version
    if before is None or not today.has_version(before.hash) or today.is_tested_by(measurement):
        return False
    benchmark = measurement.benchmark_or_report if measurement.may_have_a_fault else None
    if benchmark is None or benchmark.status.state != "broken":
        return False
    may_be_the_models = benchmark.fall or any(finding.kind == "pin_differs" for finding in benchmark.findings)
    return not may_be_the_models


def pins_that_accept(measurement: Measurement, history: Sequence[Measurement], today: Today) -> list[Pin]:
    """The pins whose maker could have seen this iteration: they are of it, of its matrix, or of a later one."""
    if today.pin is None:
        return []
    since = history[history.index(measurement) :]
    versions = {each.version for each in since}
    peers = {each.manifest.created_at for each in history if each.name in measurement.manifest.matrix}
    pins = [today.pin, *(each.manifest.pin for each in since if each.manifest.pin)]
    return [
        pin
        for pin in pins
        if pin.version.hash in versions
        and (pin.created_at >= measurement.manifest.created_at or pin.created_at in peers)
    ]


def _strict_failure(measurement: Measurement, benchmark: Benchmark, today: Today) -> list[Fault]:
    """What failed the absolute check, as far as today's thresholds have not taken that check's place."""
    policy = Policy.of(measurement.manifest).made_strict().held_to(today.thresholds)
    with suppress(InputError):  # If a run is damaged, its last report stands.
        benchmark = analyse(measurement.results, policy=policy)
    failures = benchmark.gate.absolute_failures
    if not failures or not benchmark.gate.failed:
        return []
    counts = _counts(benchmark)
    wrong = {(check.case, check.query) for check in failures if check.name == "query"}
    items: list[Item] = [(check.case, check.assertion) for check in failures if check.assertion is not None]
    items += [(None, row.query) for row in benchmark.triggers.queries if (row.case, row.number) in wrong]
    return [Fault(measurement, benchmark, failing(failures), {item: counts[item] for item in items})]


def _has_recovered(then: Count, now: Count, is_same_version: bool) -> bool:
    """Whether something that fell passes again. After an edit of the skill, fewer runs will do if none fails."""
    if now.graded < min(then.graded, _ENOUGH_RUNS):
        return now.all_passed and not is_same_version
    is_better = now.passed * then.graded > then.passed * now.graded
    return now.all_passed or (now.mostly_passed and is_better)


def _passes_strictly(benchmark: Benchmark) -> bool:
    return benchmark.gate.strict and benchmark.complete and not benchmark.gate.failed


def _was_removed(item: Item, diff: SuiteDiff) -> bool:
    """For an item with no heirs, whether the later suite lacked it, and did not merely leave its case out."""
    key, _ = item
    return key in diff.by_earlier_key or any(case.key == key for case in diff.removed_cases)


def _old_version(measurement: Measurement) -> Version | None:
    manifest = measurement.manifest
    return manifest.old_version if manifest.baseline_arm == OLD_SKILL else None


def _counts(benchmark: Benchmark) -> dict[Item, Count]:
    """How often each assertion passed. A query counts once, as right or wrong."""
    counts: dict[Item, Count] = {}
    for query in benchmark.triggers.queries:
        if query.correct is not None:
            counts[None, query.query] = Count.of([query.correct])
    for case in benchmark.cases:
        for row in case.assertions:
            counts[case.key, row.text] = row.with_skill
    return counts
