"""Where a skill stands today: a fold of its iterations, oldest to newest, into the latest results and open faults."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce

from skill_evals.analysis.benchmark import Benchmark, metadata
from skill_evals.analysis.gate.policy import Policy
from skill_evals.analysis.status.faults import Fault, faults_found_by, is_undone, pins_that_accept
from skill_evals.analysis.status.figures import SkillFigures, figures_of
from skill_evals.analysis.status.latest import Latest, as_one, sources_of
from skill_evals.analysis.status.matched import QUERIES, Matched
from skill_evals.analysis.status.measurement import Measurement, Runner, Today
from skill_evals.analysis.status.state import NEEDS_WORK, Status, accepted, status_without_absolute_check
from skill_evals.changes.parts import is_of_the_plugin
from skill_evals.errors import InputError


@dataclass(frozen=True)
class Standing:
    """A skill's status, and the result that it comes from."""

    status: Status
    benchmark: Benchmark
    stale: bool
    """The skill or its suite has changed since the runs that it rests on."""
    runner: Runner
    last_runner: Runner
    """That of the newest iteration. Where it is not `runner`, the user may have moved on from the one at fault."""
    renamed_cases: Mapping[str, str] = field(default_factory=dict)
    """Today's name for each case at fault that the reason calls by another."""
    plugin_edits: Sequence[str] = ()
    """The parts of its plugin that make it stale."""
    policy: Policy | None = None
    """Today's, for the iteration that its benchmark is named after."""
    figures: SkillFigures = field(default_factory=SkillFigures)


@dataclass(frozen=True)
class Ledger:
    """All that the iterations so far have shown."""

    latest: Mapping[Runner, Latest] = field(default_factory=dict)
    """The runner that was used last comes last."""
    faults: Sequence[Fault] = ()

    def after(self, iteration: Matched) -> "Ledger":
        """One step of the fold."""
        measurement = iteration.measurement
        faults = [fault.after(iteration) for fault in self.faults]
        faults += faults_found_by(iteration)

        latest = dict(self.latest)
        earlier = latest.pop(measurement.runner, {})
        kept = {key: source for key, source in earlier.items() if key not in iteration.keys}
        latest[measurement.runner] = kept | dict.fromkeys(sorted(iteration.keys), iteration)
        return Ledger(latest, [fault for fault in faults if fault.items])


def standing(history: Sequence[Measurement], today: Today) -> Standing | None:
    """The worst of the skill's open faults and its latest results. `history` is oldest first.

    None if nothing of today's suite was measured. Raises `InputError` if one of the latest runs is damaged.
    """
    iterations = Matched.each([each for each in history if not is_undone(each, today)], today)
    iterations = [iteration for iteration in iterations if iteration.keys]
    if not iterations:
        return None
    # After a revert, the runs of today's version are the latest again.
    iterations.sort(key=lambda iteration: today.is_tested_by(iteration.measurement))
    ledger = reduce(Ledger.after, iterations, Ledger())
    newest = iterations[-1].measurement
    sparing = [each.measurement.manifest for each in iterations if each.spares_todays_queries]
    is_outdated = iterations[-1].asks_more_than_today or not _is_all_measured(ledger, today, bool(sparing))

    def is_stale(key: str, source: Matched) -> bool:
        """Queries that were not needed since are as current as the description that they were put to."""
        if key == QUERIES and any(later.description == source.measurement.manifest.description for later in sparing):
            return False
        return source.is_stale(key)

    def stands(status: Status, benchmark: Benchmark, runner: Runner, latest: Latest) -> Standing:
        sources = [source for key, source in latest.items() if is_stale(key, source)]
        edits = dict.fromkeys(key for source in reversed(sources) for key in source.edits if is_of_the_plugin(key))
        stale = is_outdated or bool(sources)
        return Standing(status, benchmark, stale, runner, newest.runner, plugin_edits=list(edits))

    candidates = []
    for fault in reversed(_open_faults(ledger, history, today)):
        runner = fault.source.runner
        found = stands(fault.status, fault.benchmark, runner, ledger.latest[runner])
        candidates.append(replace(found, renamed_cases=fault.renamed_cases))

    main = _main_runner(ledger, newest)
    latest = _with_queries(ledger, main)
    benchmark = as_one(latest)
    status = _status_of_latest(benchmark, latest, history, today)
    if status.state == "misfires" and QUERIES in latest:  # Its link and its next step lead to the queries.
        benchmark = benchmark.model_copy(update={"metadata": metadata(latest[QUERIES].measurement.results)})
    candidates.append(stands(status, benchmark, main, latest))

    for runner, latest in ledger.latest.items():
        if runner != main and (benchmark_of_other := _still_amiss(latest, newest, history, today)):
            status = status_without_absolute_check(benchmark_of_other)
            candidates.append(stands(status, benchmark_of_other, runner, latest))
    worst = min(candidates, key=lambda candidate: candidate.status.rank)
    policies = (each.policy for each in iterations if each.measurement.name == worst.benchmark.metadata.iteration)
    pass_rate = benchmark.pass_rate if worst.runner == main else worst.benchmark.pass_rate
    return replace(worst, policy=next(policies, None), figures=figures_of(iterations, worst.runner, pass_rate))


def _open_faults(ledger: Ledger, history: Sequence[Measurement], today: Today) -> list[Fault]:
    """Those that have not passed again, without what was removed from the suite, pinned or merged."""
    faults = []
    for fault in ledger.faults:
        fault = fault.still_asked()
        is_pinned = any(fault.is_accepted_by(pin) for pin in pins_that_accept(fault.source, history, today))
        since = history[history.index(fault.source) + 1 :]
        if fault.items and not is_pinned and not any(map(fault.is_merged_by, since)):
            faults.append(fault)
    return faults


def _is_all_measured(ledger: Ledger, today: Today, spares_queries: bool) -> bool:
    asked = {case.key for case in today.suite.cases} - today.skipped
    if not spares_queries and any(not query.is_case for query in today.suite.queries.values()):
        asked.add(QUERIES)
    return asked <= {key for latest in ledger.latest.values() for key in latest}


def _main_runner(ledger: Ledger, newest: Measurement) -> Runner:
    """The agent and model that have run the most cases of the newest version. Of several, the one used last."""

    def cases_run(runner: Runner) -> tuple[int, bool]:
        sources = [source for key, source in ledger.latest[runner].items() if key != QUERIES]
        return sum(source.measurement.version == newest.version for source in sources), bool(sources)

    return max(reversed(list(ledger.latest)), key=cases_run)


def _with_queries(ledger: Ledger, runner: Runner) -> Latest:
    """A runner's latest results. If it never ran the queries, those of the last one that did."""
    latest = ledger.latest[runner]
    for other in reversed(list(ledger.latest.values())):
        if QUERIES not in latest and QUERIES in other:
            return {QUERIES: other[QUERIES], **latest}
    return latest


def _status_of_latest(benchmark: Benchmark, latest: Latest, history: Sequence[Measurement], today: Today) -> Status:
    """The status of the latest runs. A failure of the absolute check is not part of it, since that is a fault."""
    status = status_without_absolute_check(benchmark)
    is_pinned = any(pins_that_accept(source.measurement, history, today) for source in sources_of(latest))
    return accepted(benchmark) if status.state in ("broken", "suspect") and is_pinned else status


def _still_amiss(latest: Latest, newest: Measurement, history: Sequence[Measurement], today: Today) -> Benchmark | None:
    """The latest result on an agent or model other than the main one, if it needs work and no pin has left it behind.

    That is a missed threshold, runs that all crashed or, in the newest matrix, any state that needs work.
    """
    sources = [source.measurement for source in sources_of(latest)]
    last = sources[0]
    is_in_newest_matrix = last.name in newest.manifest.matrix or last is newest
    if last.version != newest.version or (pins_that_accept(last, history, today) and not is_in_newest_matrix):
        return None
    with suppress(InputError):  # Only a damaged run of the main one makes the standing unknown.
        benchmark = as_one(latest)
        state = status_without_absolute_check(benchmark).state
        # A few cases may miss a threshold that the suite meets.
        is_partial = all(source.manifest.unselected.cases for source in sources)
        has_crashed = bool(benchmark.errors) and benchmark.pass_rate is None
        if state == "failing":
            return None if is_partial else benchmark
        if state not in ("broken", "suspect") and state in NEEDS_WORK and (is_in_newest_matrix or has_crashed):
            return benchmark
    return None
