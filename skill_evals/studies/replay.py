"""Takes a search through its stored runs again, which rebuilds its result at no cost."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from skill_evals.errors import CommandStopped, Unfinished
from skill_evals.execution.run_spec import RunRequest, run_folder
from skill_evals.execution.tasks import drive
from skill_evals.records import StoredRun
from skill_evals.store.iteration import Iteration

RunSource = Callable[[Sequence[RunRequest]], Awaitable[list[StoredRun]]]
"""Where a search gets its runs: from the run loop or, to rebuild its result, from the stored ones."""


def stored_runs(iteration: Iteration) -> RunSource:
    """Return a source that makes no run, and stops at the first request that the stored runs cannot meet."""
    runs = {iteration.folder_of(run): run for run in iteration.runs()}

    def stored(request: RunRequest, arm: str, number: int) -> StoredRun:
        folder = run_folder(iteration, request.item, arm, number)
        if folder not in runs:
            raise Unfinished
        return runs[folder]

    async def source(requests: Sequence[RunRequest]) -> list[StoredRun]:
        found: list[StoredRun] = []
        for request in requests:
            for number in request.numbers:
                found += [stored(request, arm.name, number) for arm in request.arms]
        return found

    return source


def replay(iteration: Iteration, search: Callable[[RunSource], Awaitable[object]]) -> str | None:
    """Take a search through its stored runs again, as far as they go. Returns why it is unfinished, if it is."""
    try:
        drive(partial(search, stored_runs(iteration)))
    except CommandStopped as stop:
        return iteration.manifest().stopped or str(stop)
    return None
