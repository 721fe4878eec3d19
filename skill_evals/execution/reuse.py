"""The one rule for which runs need not be made. The run loop and the estimate both ask it."""

from contextlib import suppress
from dataclasses import dataclass

from skill_evals.errors import InputError
from skill_evals.execution.run_spec import RunSpec, run_folder
from skill_evals.planning.plan import Plan
from skill_evals.records import OLD_SKILL, WITH_SKILL, WITHOUT_SKILL, Manifest, RunRecord
from skill_evals.settings import OPTIONS
from skill_evals.store.iteration import Iteration
from skill_evals.store.runs import RunFolder
from skill_evals.store.workspace import ITERATION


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
        # A search for a description takes only its own kind of runs: those that chose a winner must not judge it.
        prefixes = dict.fromkeys([plan.prefix, ITERATION] if plan.cases else [plan.prefix])
        self._earlier = [
            earlier
            for prefix in (prefixes if plan.settings.reuse else ())
            for earlier, manifest in plan.folder.readable_iterations(prefix)
            if earlier != iteration and _same_options(manifest, plan.manifest)
        ]
        self._taken = {run.record.reused_from for run in iteration.runs()} if iteration and self._earlier else set()

    def find(self, spec: RunSpec, number: int) -> CachedRun | None:
        """Run K is only ever taken from an earlier run K, and no run is handed out twice."""
        request = spec.request
        if self._iteration:
            folder = run_folder(self._iteration, request.item, spec.arm.name, number)
            record = folder.record()
            if record and not record.failure and not folder.damage():
                return CachedRun(folder, record)
        for earlier in self._earlier if request.purpose == "requested" and not request.fresh else ():
            for arm in dict.fromkeys((spec.arm.name, WITH_SKILL, WITHOUT_SKILL, OLD_SKILL)):
                folder = run_folder(earlier, request.item, arm, number)
                with suppress(InputError):  # A damaged run is no evidence, so it is made again.
                    record = folder.record()
                    # Confirmation runs exist because a case looked broken, and belong to that one test.
                    if not record or record.failure or record.purpose == "confirmation":
                        continue
                    origin = record.reused_from or f"{earlier.name}/{earlier.id_of(folder)}"
                    if record.input_hash == spec.input_hash and origin not in self._taken and not folder.damage():
                        self._taken.add(origin)
                        return CachedRun(folder, record, origin)
        return None


def _same_options(earlier: Manifest, planned: Manifest) -> bool:
    """An option that an older release did not have was at its default."""
    return all(
        earlier.settings.get(key, OPTIONS[key].as_json(OPTIONS[key].default)) == value
        for key, value in planned.settings.items()
        if key in OPTIONS and OPTIONS[key].affects == "runs"
    )
