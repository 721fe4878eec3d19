"""What `--runs auto` bought, and what it left out and why."""

from skill_evals.analysis import Benchmark
from skill_evals.wording import count

_ENDINGS = {
    "settled": "when the verdict was settled",
    "futile": "since more were unlikely to tell",
    "limit": "which is the most that --max-runs allows",
}


def not_run(benchmark: Benchmark) -> str | None:
    """Say why there were no more runs. A fixed number needs no reason, and a stop gives its own."""
    return None
