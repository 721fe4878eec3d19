"""Reads back the report that an iteration last got."""

from contextlib import suppress

from skill_evals.analysis import Benchmark
from skill_evals.errors import InputError
from skill_evals.store import files
from skill_evals.store.iteration import Iteration


def last_report(iteration: Iteration) -> Benchmark | None:
    """The stored benchmark.json, or None if it is missing or damaged."""
    with suppress(InputError):
        return files.read_if_present(iteration.benchmark_path, Benchmark) if iteration.ours else None
    return None
