"""report.html: one file that needs nothing beside it, since people get it alone. It says what did not fit."""

from collections import defaultdict
from itertools import islice
from pathlib import Path

from markupsafe import Markup

from skill_evals.analysis import Benchmark
from skill_evals.records import Results
from skill_evals.report.html.review import ReviewPage
from skill_evals.store.iteration import Iteration

FILE_NAME = "report.html"
BUDGET_BYTES = 10_000_000
BUDGET_RUNS = 1_000
_LEAST_RUN_BYTES = 40_000
_CELL_BYTES = 120
_GROWTH = 1.4
"""What base64 and markup make of a byte."""


def render(iteration: Iteration, results: Results, benchmark: Benchmark) -> str:
    review = ReviewPage(iteration, results, benchmark, link=lambda path: None)
    pairs = _embedded(review)
    return review.page({row.key: review.case(row, pairs[row.key]) for row in benchmark.cases if row.key in pairs})


def _share(sizes: list[int]) -> int:
    """Return the most bytes that a run may use. Small runs take what they have, and the large ones split the rest."""
    left = BUDGET_BYTES / _GROWTH
    for done, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - done) > left:
            break
        left -= size
    else:
        return int(left) + max(sizes, default=0)
    return max(_LEAST_RUN_BYTES, int(left / (len(sizes) - done)))


def _size(folder: Path) -> int:
    return sum(path.lstat().st_size for path in folder.rglob("*"))


def _embedded(review: ReviewPage) -> dict[str, dict[int, Markup]]:
    """Render the runs that fit, by case and number.

    The run that each case opens on comes before any second one, and the worst cases come first.
    """
    ranked = []
    for position, row in enumerate(review.benchmark.cases):
        for turn, number in enumerate(review.grid(row.key).numbers):
            urgency = (turn, row.with_skill.pass_rate or 0, position)
            ranked.append((urgency, row.key, number))
    wanted = [(key, number) for _, key, number in sorted(ranked)]
    runs = (run for key, number in wanted for run in review.pairs[key][number].values())
    max_bytes = _share([_size(review.iteration.folder_of(run).path) for run in islice(runs, BUDGET_RUNS)])
    pairs = defaultdict[str, dict[int, Markup]](dict)
    size = count = 0
    for key, number in wanted:
        count += len(review.pairs[key][number])
        if size >= BUDGET_BYTES or count > BUDGET_RUNS:
            break
        if key not in pairs:
            size += _CELL_BYTES * review.grid(key).size
        pairs[key][number] = review.pair(key, number, max_bytes)
        size += len(pairs[key][number].encode("utf-8", "replace"))
    return pairs
