"""What report.html costs in time, memory and size, from a usual iteration to one of 10,000 runs.

Each run has 1 kB of Markdown and one tool call. The time and the memory that it adds include the imports.
A report of 10 MB is then opened in Chromium. It is usable once it has answered a key by showing a case's runs.

Run `python benchmarks/large_report.py` on a quiet machine. It exits 1 if a target is missed.
"""

import json
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from skill_evals.analysis import analyse
from skill_evals.store.iteration import Iteration
from skill_evals_runner.job import File
from tests.support.large_iteration import write_large

SIZES = ((6, 3), (100, 5), (1000, 5))
"""Cases, and runs per arm."""
SCALING_TARGET = 12
"""10,000 runs, as a multiple of the time for 1,000."""
MEGABYTES_TARGET = 15
OPENED_MEGABYTES = 10
SECONDS_TO_USE_TARGET = 3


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


def seconds_to_use(report: Path) -> float:
    """The median of three openings, each in a new tab of a browser that is running already."""
    from playwright.sync_api import sync_playwright

    times = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(3):
            page = browser.new_page()
            start = time.perf_counter()
            page.goto(report.as_uri())
            page.keyboard.press("j")
            page.wait_for_function("() => document.querySelector('.arm.lined-up')?.offsetHeight")
            times.append(time.perf_counter() - start)
            page.close()
    return statistics.median(times)


def full_report(skill: Path, workspace: Path) -> Path:
    """A report that fills its budget with many small elements, which is the slowest kind to open."""
    from skill_evals.report.html import standalone

    notes = File(path="notes.md", content=b"- A line of **notes**, with `code` in it.\n" * 100)
    iteration = write_large(skill, workspace, 100, 5, [notes])
    results = iteration.results()
    report = workspace / standalone.FILE_NAME
    report.write_text(standalone.render(iteration, results, analyse(results)), encoding="utf-8")
    return report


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
        report = full_report(skill, Path(scratch, "workspace-full"))
        megabytes = report.stat().st_size / 1e6
        seconds = seconds_to_use(report)
    print(f"\nA report of {megabytes:.1f} MB is usable {seconds:.1f} s after it is opened.")
    scales = found[2]["seconds"] <= SCALING_TARGET * found[1]["seconds"] and found[2]["size"] <= MEGABYTES_TARGET
    opens = megabytes >= OPENED_MEGABYTES and seconds <= SECONDS_TO_USE_TARGET
    return int(not (scales and opens))


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(Iteration(Path(sys.argv[1])))))
    else:
        sys.exit(main())
