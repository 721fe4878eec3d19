"""Which stored result speaks for a skill today: the latest runs of everything, or a fault that outlives them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from skill_evals.analysis import Benchmark, analyse
from skill_evals.analysis.grouping import grouped
from skill_evals.analysis.status.faults import is_mended
from skill_evals.analysis.status.history import as_reported
from skill_evals.analysis.status.state import NEEDS_WORK, Status, accepted
from skill_evals.errors import InputError
from skill_evals.planning.skill import SkillReader
from skill_evals.records import WITH_SKILL, Manifest, Pin, Results, StoredRun
from skill_evals.settings import Thresholds
from skill_evals.store import files
from skill_evals.store.imported import read_results
from skill_evals.store.iteration import Iteration
from skill_evals.suites.model import Suite
from skill_evals_runner.data import Data

QUERIES = "/queries"
"""Stands for all of a skill's queries among the keys of its cases, none of which has a slash."""


class Part(NamedTuple):
    """An iteration, with the keys of what no later one has measured again."""

    iteration: Iteration
    keys: set[str]
    manifest: Manifest

    @property
    def runner(self) -> tuple[str, str | None]:
        """The agent and the model that were asked for."""
        return self.manifest.provenance.agent, self.manifest.settings.get("model")

    @property
    def version(self) -> str | None:
        return self.manifest.version.hash if self.manifest.version else None

    @property
    def left_out_cases(self) -> bool:
        """A few cases may miss a threshold that the suite meets."""
        return bool(self.manifest.unselected and self.manifest.unselected.cases)


class Standing(NamedTuple):
    """A result, and the iterations that it rests on."""

    benchmark: Benchmark
    parts: Sequence[Part]
    """Newest first."""


def standing(
    iterations: Sequence[Iteration],
    suite: Suite | None,
    thresholds: Thresholds,
    pin: Pin | None,
    reader: SkillReader | None = None,
) -> Standing | None:
    """None if nothing was measured. With a `reader`, a fault also counts if the skill was reverted to its version."""
    asked = keys_of(suite) if suite else None
    if not (parts := list(_latest(iterations, asked))):
        return None
    now, last, pin = _as_one(parts, thresholds), parts[0], pin or parts[0].manifest.pin
    tested = grouped(_readable(iterations), lambda part: part.version)
    settled = _accepted_by(pin, tested.get(pin.version.hash, ())) if pin else set()
    is_accepted = pin and pin.version.hash == last.version and now.metadata.iteration in settled
    candidates = [Standing(accepted(now) if is_accepted else now, parts)]
    whole = {last.version}
    with suppress(InputError):  # The caller says what is wrong with the skill.
        whole |= {reader.read(suite, (), last.manifest.context).bundle.hash} if suite and reader else set()
    for version in filter(None, dict.fromkeys([*(part.version for part in parts), *whole])):
        current = [part for part in parts if part.version == version]
        # A version that is gone still answers for what has not been run since.
        keys = asked if version in whole else set[str]().union(*(part.keys for part in current))
        unsettled = [part for part in tested.get(version, ()) if part.iteration.name not in settled]
        for fault, own in _faults(unsettled, keys, thresholds):
            if version in whole or fault.status.state == "broken":
                candidates.append(Standing(fault, [*current, *own] or unsettled))
    return min(candidates, key=lambda candidate: candidate.benchmark.status.rank)


def _faults(of_one_version: Sequence[Part], keys: set[str] | None, thresholds: Thresholds) -> Iterator[Standing]:
    """A run on one agent or model says nothing of a fault that another has shown."""
    relevant = (part for part in of_one_version if keys is None or part.keys & keys)
    by_runner = grouped(relevant, lambda part: part.runner)
    for made in by_runner.values():
        found = _last_break(made)
        own = _on_one_runner(made, keys, thresholds) if found or len(by_runner) > 1 else None
        if found and not (own and is_mended(found, own.benchmark)):
            yield Standing(found, own.parts if own else ())
        if own and own.benchmark.status.state == "failing" and not all(part.left_out_cases for part in made):
            yield own


def _on_one_runner(newest_first: Sequence[Part], keys: set[str] | None, thresholds: Thresholds) -> Standing | None:
    """None if a damaged file leaves that unknown."""
    with suppress(InputError):
        if parts := list(_latest([part.iteration for part in reversed(newest_first)], keys)):
            return Standing(_as_one(parts, thresholds), parts)
    return None


def _readable(iterations: Sequence[Iteration]) -> Iterator[Part]:
    """Newest first, each with all that it measured."""
    for iteration in reversed(iterations):
        with suppress(InputError):
            then = _manifest(iteration)
            yield Part(iteration, keys_of(then), then)


def _accepted_by(pin: Pin, tested: Sequence[Part]) -> set[str]:
    """The names of the iterations that whoever made the pin could have seen: its own, its matrix, and earlier ones."""
    earlier = {part.iteration.name for part in tested if part.manifest.created_at <= pin.created_at}
    return earlier.union(*(part.manifest.matrix for part in tested if part.manifest.created_at == pin.created_at))


class _Reported(Data):
    """The one field of benchmark.json that saves analysing every iteration. Earlier releases did not write it."""

    status: Status | None = None


def _last_break(newest_first: Sequence[Part]) -> Benchmark | None:
    """A break against a branch is past once a later run has found this version on that branch, as after a merge."""
    merged_into: set[str] = set()
    for iteration, _, then in newest_first:
        old = None if then.pin else then.old_version
        if old and then.version and old.hash == then.version.hash:
            merged_into.add(old.label)
        if not (then.pin or then.fall or (old and old.label not in merged_into)):
            continue
        with suppress(InputError):
            if (reported := files.read(iteration.benchmark_path, _Reported).status) and reported.state != "broken":
                continue
        try:
            found: Benchmark | None = analyse(read_results(iteration))
        except InputError:  # A damaged run must not pass for a cure.
            found = last_report(iteration)
        if found and found.status.state == "broken":
            return found
    return None


def keys_of(of: Manifest | Suite) -> set[str]:
    cases = {case.key for case in of.cases if not case.skipped}
    return cases | {QUERIES} if of.queries else cases


def _manifest(iteration: Iteration) -> Manifest:
    return iteration.manifest() if iteration.ours else read_results(iteration).manifest


def _latest(iterations: Sequence[Iteration], asked: set[str] | None) -> Iterator[Part]:
    """Newest first. The iterations of one matrix measured the same things side by side, so all of them count."""
    seen: set[str] = set()
    peers: dict[str, set[str]] = {}
    for iteration in reversed(iterations):
        if asked is not None and asked <= seen and iteration.name not in peers:
            return
        try:
            manifest = _manifest(iteration)
        except InputError:
            if not seen:  # An older iteration must not pass for the latest.
                raise
            continue
        relevant = keys_of(manifest) if asked is None else keys_of(manifest) & asked
        if keys := peers.get(iteration.name) or relevant - seen:
            yield Part(iteration, keys, manifest)
            peers |= dict.fromkeys(manifest.matrix, keys)
            seen |= keys


def _as_one(parts: Sequence[Part], thresholds: Thresholds) -> Benchmark:
    """The latest runs of everything as one result, unless a part that is still current found worse by itself."""
    results = [read_results(part.iteration) for part in parts]
    alone = {
        place: as_reported(results[place], last_report(part.iteration))
        for place, part in enumerate(parts)
        if part.keys == keys_of(part.manifest)
    }
    base = max(range(len(parts)), key=lambda place: len(parts[place].manifest.cases))
    held_to = parts[base].manifest.thresholds if thresholds == Thresholds() else thresholds
    if len(parts) == 1 and alone and held_to == parts[0].manifest.thresholds:
        return alone[0]
    merged = analyse(_merged(parts, results, base, held_to))
    # Thresholds are for the whole, but a break or an error is one in any company.
    worse = [
        benchmark
        for place, benchmark in alone.items()
        if benchmark.status.state in (NEEDS_WORK if parts[place].manifest.matrix else ("broken", "incomplete"))
        or (benchmark.gate.failed_strictly and not (parts[place].left_out_cases and benchmark.gate.missed_thresholds))
    ]
    return min([merged, *worse], key=lambda benchmark: benchmark.status.rank)


def _merged(parts: Sequence[Part], results: Sequence[Results], base: int, thresholds: Thresholds) -> Results:
    """Each case's latest runs in each arm, under the baseline and the pin of the iteration that had most cases."""
    manifest = parts[base].manifest
    current = set[str]().union(*(part.keys for part in parts))
    cases = {case.key: case for part in reversed(parts) for case in part.manifest.cases if case.key in current}
    queries = next((part.manifest.queries for part in parts if QUERIES in part.keys), ())
    runs: dict[tuple[str, str | None], list[StoredRun]] = {}
    for part, own in zip(parts, results, strict=True):
        arms = grouped(own.runs, lambda run: (run.record.case or QUERIES, run.record.arm))
        for (key, arm), made in arms.items():
            if key in (part.keys if arm == WITH_SKILL else current):
                runs.setdefault((key, arm), made)
    changes = {
        "cases": tuple(cases.values()),
        "queries": queries,
        "triggers": manifest.triggers or bool(queries),
        "runs": min(part.manifest.runs for part in parts),
        "thresholds": thresholds,
        "fall": manifest.fall if parts[base].keys >= cases.keys() else None,
        "stopped": None,
    }
    # A case that was added since has no run of that baseline, and is no gap for it.
    lacks_baseline = any((key, manifest.baseline_arm) not in runs for key in cases.keys() - keys_of(manifest))
    changes |= {"baseline_arm": None} if lacks_baseline else {}
    kept = [run for made in runs.values() for run in made]
    return replace(results[base], manifest=manifest.model_copy(update=changes), runs=kept)


def last_report(iteration: Iteration) -> Benchmark | None:
    """The runs say all that a damaged one would."""
    with suppress(InputError):
        return files.read_if_present(iteration.benchmark_path, Benchmark) if iteration.ours else None
    return None
