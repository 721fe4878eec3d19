"""A break, a suspected one or a failure of `--strict`, which outlives the iteration that found it.

It stays until what fell passes again on the same agent and model, or is pinned, merged or removed from the suite.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from skill_evals.analysis.benchmark import Benchmark, analyse
from skill_evals.analysis.cases import Count
from skill_evals.analysis.falls import Item
from skill_evals.analysis.gate.checks import ACCURACIES
from skill_evals.analysis.scores import tally
from skill_evals.analysis.status.matched import Matched
from skill_evals.analysis.status.measurement import Measurement, Today
from skill_evals.analysis.status.state import Status, failing
from skill_evals.changes.measured import MeasuredSuite
from skill_evals.changes.parts import Part, changed_version
from skill_evals.changes.suite_diff import SuiteDiff, diff_suites
from skill_evals.errors import InputError
from skill_evals.records import OLD_SKILL, Pin, Version

_NEVER_RUN = Count(passed=0, graded=0)
_ENOUGH_RUNS = 3
"""One lucky run of the same version must not outweigh the several that showed a break."""


@dataclass(frozen=True)
class Fault:
    """What one iteration found wrong, and has not passed since."""

    origin: Matched
    benchmark: Benchmark
    status: Status
    items: Mapping[Item, Count]
    """By the keys and names of its origin, with how often each passed there."""
    dropped: frozenset[Item] = frozenset()
    """Those that a later suite no longer had. Only they themselves can come back, and nothing new stands for them."""
    reruns: Mapping[Item, Count] = field(default_factory=dict)
    """How each has done since on the same version, in runs that are still too few to tell."""

    @property
    def source(self) -> Measurement:
        return self.origin.measurement

    def after(self, later: Matched) -> "Fault":
        """What is left of it once a later iteration has run."""
        measurement = later.measurement
        benchmark = measurement.benchmark_or_report if measurement.runner == self.source.runner else None
        if benchmark is None:
            return self
        diff = diff_suites(self.source.suite, measurement.suite)
        counts = _counts(benchmark)
        staged = self.source.manifest.dependencies.staged
        is_same_version = not changed_version(staged, measurement.manifest.dependencies.staged)
        # What `--strict` failed, it can pass by another rule, as against an old version.
        is_overruled = self.status.state == "failing" and _passes_strictly(benchmark)

        items = {}
        dropped = set(self.dropped)
        reruns = dict(self.reruns)
        for item, then in self.items.items():
            heirs = self._heirs(item, diff)
            if not heirs and _was_removed(item, diff):
                dropped.add(item)
            since = [counts.get(heir, _NEVER_RUN) for heir in heirs]
            is_repeat = is_same_version and not _was_edited(item, heirs, diff)
            if is_repeat and len(since) == 1:  # `--runs auto` may give it one run a command, so they add up.
                total = _sum(reruns.pop(item, _NEVER_RUN), since[0])
                since = [total]
                if total.graded < _ENOUGH_RUNS:
                    reruns[item] = total
            recovered = all(_has_recovered(then, now, is_repeat) for now in since)
            is_ended = bool(heirs) and (recovered or is_overruled) and self._is_same_case(item, diff, later)
            if not is_ended:
                items[item] = then
        return replace(self, items=items, dropped=frozenset(dropped), reruns=reruns)

    def still_asked(self) -> "Fault":
        """What is left of it among the things that today's suite asks."""
        items = {item: then for item, then in self.items.items() if self._heirs(item, self.origin.diff)}
        return replace(self, items=items)

    @property
    def renamed_cases(self) -> dict[str, str]:
        """Today's name for each of its cases that had another, as after renumbering."""
        cases = [self.origin.diff.by_earlier_key.get(key or "") for key, _ in self.items]
        return {case.before.label: case.after.label for case in cases if case and case.before.label != case.after.label}

    def is_accepted_by(self, pin: Pin) -> bool:
        """Whether a later pin has settled for what fell.

        One of another agent or model has left this one behind. One that still expects a pass has accepted nothing.
        """
        made_with = self.source.manifest.provenance
        is_elsewhere = (pin.provenance.agent, pin.provenance.model) != (made_with.agent, made_with.model)
        diff = diff_suites(self.source.suite, MeasuredSuite.of_pin(pin))
        counts = _pinned_counts(pin)

        def accepts(item: Item, then: Count) -> bool:
            key, _ = item
            if key is None and (is_elsewhere or pin.queries is None):
                return True
            if key is not None and key not in diff.by_earlier_key:  # The pin of some cases says nothing of the others.
                return False
            if key is not None and (is_elsewhere or pin.version.hash == self.source.version):
                return True
            pinned = [counts.get(heir, _NEVER_RUN) for heir in self._heirs(item, diff)]
            return not all(_has_recovered(then, count, is_same_version=False) for count in pinned)

        return all(accepts(item, then) for item, then in self.items.items())

    def is_merged_by(self, later: Measurement) -> bool:
        """Whether a later run against the same branch found that the branch now has this break too."""
        then = _old_version(self.source)
        now = _old_version(later)
        if not then or not now or self.benchmark.fall or _branch(now) != _branch(then) or now.hash == then.hash:
            return False
        if then.label.startswith(("HEAD", "@")):  # Committing is not merging, so only a run of no edit at all counts.
            return now.hash == later.version == self.source.version
        if now.hash == self.source.version:
            return True
        if later.runner != self.source.runner:
            return False
        diff = diff_suites(self.source.suite, later.suite)
        failed = _failed_by_old_version(later)
        if later.manifest.query_plan == "spared" and later.manifest.description == self.source.manifest.description:
            failed |= {(None, query.text) for query in later.manifest.queries}  # The branch has that description now.
        return all(failed.intersection(self._heirs(item, diff)) for item in self.items)

    def _heirs(self, item: Item, diff: SuiteDiff) -> list[Item]:
        """What asks the same thing in a later suite. Rewording a case, an assertion or a query mends nothing."""
        key, name = item
        if key is None:
            texts = diff.heirs_of_query(name)
            return [(None, text) for text in texts if text == name or item not in self.dropped]
        case = diff.by_earlier_key.get(key)
        if case is None:
            return []
        names = case.assertions.heirs(name)
        if item in self.dropped:
            names = [heir for heir in names if heir in case.comparable]
        return [(case.after.key, heir) for heir in names]

    def _is_same_case(self, item: Item, diff: SuiteDiff, later: Matched) -> bool:
        """Whether the later iteration's case is this item's, and not another that has taken its id.

        If their prompts differ, today's suite must show that the first was edited into the second.
        """
        key, _ = item
        if key is None or diff.by_earlier_key[key].has_same_prompt:
            return True
        mine = self.origin.diff.by_earlier_key.get(key)
        theirs = later.diff.by_earlier_key.get(diff.by_earlier_key[key].after.key)
        if mine is None or theirs is None:
            return False
        return mine.after.key == theirs.after.key and not mine.has_same_prompt


def faults_found_by(iteration: Matched) -> list[Fault]:
    """The break, the doubt or unfinished test of one, and the failure of `--strict`. Thresholds are not judged here."""
    measurement = iteration.measurement
    benchmark = measurement.benchmark_or_report if measurement.may_have_a_fault else None
    if benchmark is None:
        return []
    faults = []
    if benchmark.status.state == "broken":
        counts = _counts(benchmark)
        failed = [item for item, count in counts.items() if count.passed < count.graded]
        items = {item: counts[item] for item in benchmark.fallen or failed if item in counts}
        faults.append(Fault(iteration, benchmark, benchmark.status, items))
    elif benchmark.status.state == "incomplete":
        faults += _unsettled_suspects(iteration, benchmark)
    elif benchmark.status.state == "suspect":
        faults.append(_doubt(iteration, benchmark))
    if benchmark.gate.failed_strictly and benchmark.gate.absolute_failures:
        faults += _strict_failure(iteration, benchmark)
    return faults


def is_undone(measurement: Measurement, today: Today) -> bool:
    """Whether the iteration showed an edit to break the skill, and the skill is now as it was before that edit."""
    manifest = measurement.manifest
    before = manifest.pin.version if manifest.pin else manifest.old_version
    if before is None:
        return False
    staged = manifest.pin.staged if manifest.pin else manifest.dependencies.old_staged
    if not today.has_version(staged | {Part.SKILL: before.hash}):
        return False
    benchmark = measurement.benchmark_or_report if measurement.may_have_a_fault else None
    if benchmark is None or benchmark.status.state not in ("broken", "suspect") or not today.edits_since(measurement):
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


def _unsettled_suspects(iteration: Matched, benchmark: Benchmark) -> list[Fault]:
    """The cases that look broken, and whose fresh runs are missing or ungraded."""
    counts = _counts(benchmark)
    items: dict[Item, Count] = {}
    for suspect in benchmark.regression.confirmations if benchmark.regression else ():
        if suspect.outcome == "not_measured":
            items |= {(suspect.key, name): counts[suspect.key, name] for name in suspect.assertions}
    return [Fault(iteration, benchmark, benchmark.status, items)] if items else []


def _doubt(iteration: Matched, benchmark: Benchmark) -> Fault:
    """The assertions that fell in fresh runs too, and were not confirmed. What ends a break ends this."""
    items: dict[Item, Count] = {}
    for suspect in benchmark.regression.doubted if benchmark.regression else ():
        items |= {(suspect.key, counts.assertion): counts.new for counts in suspect.in_doubt}
    return Fault(iteration, benchmark, benchmark.status, items)


def _strict_failure(iteration: Matched, benchmark: Benchmark) -> list[Fault]:
    """What failed the absolute check, as far as today's thresholds have not taken that check's place."""
    measurement = iteration.measurement
    policy = iteration.policy.made_strict()
    with suppress(InputError):  # If a run is damaged or lost, its last report stands.
        if benchmark is measurement.benchmark:
            benchmark = analyse(measurement.results, policy=policy)
    failures = benchmark.gate.absolute_failures
    if not failures or not benchmark.gate.failed:
        return []
    counts = _counts(benchmark)
    wrong = {(check.case, check.query) for check in failures if check.name == "query"}
    items: list[Item] = [(check.case, check.assertion) for check in failures if check.assertion is not None]
    items += [(None, row.query) for row in benchmark.triggers.queries if (row.case, row.number) in wrong]
    return [Fault(iteration, benchmark, failing(failures), {item: counts[item] for item in items})]


def _has_recovered(then: Count, now: Count, is_same_version: bool) -> bool:
    """Whether something that fell passes again. After an edit of the skill, fewer runs will do if none fails."""
    if now.graded < min(then.graded, _ENOUGH_RUNS):
        return now.all_passed and not is_same_version
    is_better = now.passed * then.graded > then.passed * now.graded
    return now.all_passed or (now.mostly_passed and is_better)


def _sum(first: Count, second: Count) -> Count:
    return Count(passed=first.passed + second.passed, graded=first.graded + second.graded)


def _passes_strictly(benchmark: Benchmark) -> bool:
    return benchmark.gate.strict and benchmark.complete and not benchmark.gate.failed


def _was_edited(item: Item, heirs: Sequence[Item], diff: SuiteDiff) -> bool:
    """Whether an assertion or its case has been edited, so that a pass is no lucky repeat of what failed."""
    key, _ = item
    case = diff.by_earlier_key.get(key or "")
    return case is not None and any(name not in case.comparable for _, name in heirs)


def _was_removed(item: Item, diff: SuiteDiff) -> bool:
    """For an item with no heirs, whether the later suite lacked it, and did not merely leave its case out."""
    key, _ = item
    if key is None:
        return any(query.kind == "same" for query in diff.queries)  # It ran queries, but not this one.
    return key in diff.by_earlier_key or any(case.key == key for case in diff.removed_cases)


def _old_version(measurement: Measurement) -> Version | None:
    manifest = measurement.manifest
    return manifest.old_version if manifest.baseline_arm == OLD_SKILL else None


def _branch(version: Version) -> str:
    """The name that `--baseline` was given, which is the same for a branch and for its copy on the remote."""
    return re.sub(r"^(refs/(heads|remotes)/)?(origin/|upstream/)?", "", version.label)


def _failed_by_old_version(measurement: Measurement) -> set[Item]:
    """What its old version fails too."""
    benchmark = measurement.benchmark_or_report
    if benchmark is None:
        return set()
    failed: set[Item] = set()
    for case in benchmark.cases:
        failed |= {(case.key, row.text) for row in case.assertions if row.baseline.mostly_failed}
    if benchmark.regression and benchmark.regression.lazy:
        failed |= {(failure.key, failure.assertion) for failure in benchmark.regression.lazy.shared_failures}
    # The same frontmatter gets the same queries wrong. So does another, if it was tested and no accuracy fell.
    outcomes = {check.outcome for check in benchmark.gate.checks if check.name in ACCURACIES}
    if not measurement.manifest.frontmatter_changed or outcomes == {"passed"}:
        failed |= {(None, row.query) for row in benchmark.triggers.queries if row.correct is False}
    return failed


def _pinned_counts(pin: Pin) -> dict[Item, Count]:
    counts: dict[Item, Count] = {(None, query.text): Count.of([query.correct]) for query in pin.queries or ()}
    for key, case in pin.cases.items():
        counts |= {(key, name): Count.of(results) for name, results in tally(case.runs).items()}
    return counts


def _counts(benchmark: Benchmark) -> dict[Item, Count]:
    """How often each assertion passed. A query counts once, as right or wrong."""
    counts: dict[Item, Count] = {}
    for query in benchmark.triggers.queries:
        if query.correct is not None:
            counts[None, query.query] = Count.of([query.correct])
    for case in benchmark.cases:
        for row in case.assertions:
            counts[case.key, row.text] = row.with_skill
    if benchmark.regression and benchmark.regression.lazy:  # Most of its runs of a case that failed are fresh ones.
        for confirmation in benchmark.regression.confirmations:
            counts |= {(confirmation.key, each.assertion): each.new for each in confirmation.counts}
    return counts
