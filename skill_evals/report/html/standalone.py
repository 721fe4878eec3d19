"""report.html: one file that needs no server. What does not fit its budget is linked."""

import os
from collections import defaultdict
from functools import partial
from pathlib import Path
from urllib.parse import quote

from markupsafe import Markup

from skill_evals.analysis import Benchmark
from skill_evals.records import Results
from skill_evals.report.html.previews import IMAGE_TYPES
from skill_evals.report.html.review import Review
from skill_evals.store.iteration import Iteration

FILE_NAME = "report.html"
BUDGET_BYTES = 10_000_000
BUDGET_RUNS = 1_000
_RUN_BYTES = (40_000, 1_500_000)
# Most runs use little of their even share, so each may take several.
_SHARES = 4
# From a folder, a browser would run an agent's HTML, SVG or XML with no sandbox. Only these are linked.
_DOCUMENTS = ".pdf .md .txt .log .csv .tsv .json .jsonl .yaml .yml .toml .py .sql .zip .gz .docx .xlsx .pptx"
_INERT = {*_DOCUMENTS.split(), *IMAGE_TYPES} - {".svg"}


def render(iteration: Iteration, results: Results, benchmark: Benchmark) -> str:
    review = Review(iteration, results, benchmark, partial(_link, iteration.report_path(FILE_NAME).parent))
    pairs = _embedded(review)
    return review.page({row.key: review.case(row, pairs[row.key]) for row in benchmark.cases if row.key in pairs})


def _link(home: Path, path: Path) -> str | None:
    if path.suffix.lower() not in _INERT:
        return None
    return quote(os.fsencode(os.path.relpath(path, home).replace(os.sep, "/")))


def _embedded(review: Review) -> dict[str, dict[int, Markup]]:
    """Every case's first run before any second one, and the worst cases first."""
    wanted = sorted(
        (turn, row.with_skill.pass_rate or 0, position, row.key, number)
        for position, row in enumerate(review.benchmark.cases)
        for turn, number in enumerate(sorted(review.pairs[row.key]))
    )
    runs = sum(len(review.pairs[key][number]) for *_, key, number in wanted)
    least, most = _RUN_BYTES
    max_bytes = min(most, max(least, _SHARES * BUDGET_BYTES // max(1, runs)))
    pairs = defaultdict[str, dict[int, Markup]](dict)
    size = count = 0
    for *_, key, number in wanted:
        count += len(review.pairs[key][number])
        if size >= BUDGET_BYTES or count > BUDGET_RUNS:
            break
        pairs[key][number] = review.pair(key, number, max_bytes)
        size += len(pairs[key][number].encode("utf-8", "replace"))
    return pairs
