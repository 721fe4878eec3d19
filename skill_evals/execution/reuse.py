"""The one rule for which runs need not be made. The run loop and the estimate both ask it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from skill_evals.changes.measured import MeasuredSuite
from skill_evals.changes.suite_diff import SuiteDiff, diff_suites
from skill_evals.errors import InputError
from skill_evals.execution.run_spec import RunSpec, run_folder
from skill_evals.planning.plan import Plan
from skill_evals.records import OLD_SKILL, WITH_SKILL, WITHOUT_SKILL, Manifest, RunRecord
from skill_evals.settings import OPTIONS
from skill_evals.store.iteration import Iteration
from skill_evals.store.runs import RunFolder
from skill_evals.store.workspace import ITERATION
from skill_evals.suites.model import Case, Query


@dataclass(frozen=True)
class CachedRun:
    """A finished run that stands in for one that was asked for."""

    folder: RunFolder
    record: RunRecord
    origin: str | None = None
    """Where it was first made, if it has yet to be copied from another iteration."""


class RunCache:
    """The finished runs of the iteration itself and, under `--reuse`, those of earlier ones with the same inputs."""

    def __init__(self, plan: Plan, iteration: Iteration | None) -> None:
        self._iteration = iteration
        self._earlier = _earlier_iterations(plan, iteration) if plan.settings.reuse else []
        self._has_pin = plan.manifest.pin is not None
        self._taken: set[str | None] = set()
        if iteration and self._earlier:
            self._taken = {run.record.reused_from for run in iteration.runs()}

    def find(self, spec: RunSpec, number: int) -> CachedRun | None:
        """A finished run that will do for this one.

        Run K is only ever taken from an earlier run K, and no run is handed out twice.
        """
        request = spec.request
        if self._iteration:
            folder = run_folder(self._iteration, request.item, spec.arm.name, number)
            record = folder.record()
            if record and not record.failure and not folder.damage():
                return CachedRun(folder, record)
        if request.purpose != "requested" or request.fresh:
            return None
        if self._has_pin and spec.arm.name == OLD_SKILL:  # A stored run may be the pinned one, and would count twice.
            return None
        for earlier in self._earlier:
            for folder in earlier.candidates(request.item, spec.arm.name, number):
                with suppress(InputError):  # A damaged run is no evidence, so it is made again.
                    if run := self._take(earlier.iteration, folder, spec):
                        return run
        return None

    def _take(self, iteration: Iteration, folder: RunFolder, spec: RunSpec) -> CachedRun | None:
        record = folder.record()
        # Confirmation runs exist because a case looked broken, and belong to that one test.
        if not record or record.failure or record.purpose == "confirmation":
            return None
        origin = record.reused_from or f"{iteration.name}/{iteration.id_of(folder)}"
        if not spec.has_inputs_of(record) or origin in self._taken or folder.damage():
            return None
        self._taken.add(origin)
        return CachedRun(folder, record.model_copy(update={"input_hash": spec.input_hash}), origin)


@dataclass(frozen=True)
class _EarlierIteration:
    """An iteration that runs may be taken from, in which the cases and queries may have had other numbers."""

    iteration: Iteration
    manifest: Manifest
    today: MeasuredSuite

    @cached_property
    def _diff(self) -> SuiteDiff:
        return diff_suites(MeasuredSuite.of_manifest(self.manifest), self.today)

    def candidates(self, item: Case | Query, own_arm: str, number: int) -> list[RunFolder]:
        """Where it would have stored this run, in any arm. The run's hash decides whether one of those will do."""
        arms = dict.fromkeys((own_arm, WITH_SKILL, WITHOUT_SKILL, OLD_SKILL))
        if isinstance(item, Case):
            continued = self._diff.cases.get(item.key)
            key = continued.before.key if continued else item.key
            return [self.iteration.case_run(key, arm, number) for arm in arms]
        numbers = [item.number, *(query.number for query in self.manifest.queries if query.text == item.text)]
        return [self.iteration.query_run(query, arm, number) for query in dict.fromkeys(numbers) for arm in arms]


def _earlier_iterations(plan: Plan, own: Iteration | None) -> list[_EarlierIteration]:
    """The skill's other iterations that were run with the same options, newest first."""
    # A search for a description takes only its own kind of runs: those that chose a winner must not judge it.
    prefixes = dict.fromkeys([plan.prefix, ITERATION] if plan.cases else [plan.prefix])
    options = [key for key in plan.manifest.settings if key in OPTIONS and OPTIONS[key].affects == "runs"]
    today = MeasuredSuite.of_manifest(plan.manifest)
    earlier = []
    for prefix in prefixes:
        for iteration, manifest in plan.folder.readable_iterations(prefix):
            if iteration != own and all(manifest.option(key) == plan.manifest.option(key) for key in options):
                earlier.append(_EarlierIteration(iteration, manifest, today))
    return earlier
