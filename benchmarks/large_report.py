"""What report.html costs in time, memory and size, from a usual iteration to one of 10,000 runs.

Each run has 1 kB of Markdown and one tool call. The time and the memory that it adds include the imports.

Run `python benchmarks/large_report.py` on a quiet machine. It exits 1 if a target is missed.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from skill_evals.analysis import analyse
from skill_evals.store.iteration import Iteration
from tests.support.large_iteration import write_large

SIZES = ((6, 3), (100, 5), (1000, 5))
"""Cases, and runs per arm."""
SCALING_TARGET = 12
"""10,000 runs, as a multiple of the time for 1,000."""
MEGABYTES_TARGET = 15


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def measure(iteration: Iteration) -> dict[str, float]:
    """In a process of its own, so that imports count."""
    results = iteration.results()
    benchmark = analyse(results)
    memory, start = peak_megabytes(), time.process_time()
    from skill_evals.report.html import standalone

    size = len(standalone.render(iteration, results, benchmark).encode())
    return {"seconds": time.process_time() - start, "memory": peak_megabytes() - memory, "size": size / 1e6}


def main() -> int:
    found = []
    print("| Runs | CPU seconds | Added memory, MB | File, MB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        skill = Path(scratch, "tea")
        skill.mkdir()
        (skill / "SKILL.md").write_text("---\nname: tea\ndescription: Tea.\n---\nBrew.\n", encoding="utf-8")
        for cases, runs in SIZES:
            iteration = write_large(skill, Path(scratch, f"workspace-{cases}"), cases, runs)
            found.append(row := json.loads(subprocess.check_output([sys.executable, __file__, iteration.path])))
            print(f"| {2 * cases * runs:,} | {row['seconds']:.1f} | {row['memory']:.0f} | {row['size']:.1f} |")
    return int(found[2]["seconds"] > SCALING_TARGET * found[1]["seconds"] or found[2]["size"] > MEGABYTES_TARGET)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(Iteration(Path(sys.argv[1])))))
    else:
        sys.exit(main())
