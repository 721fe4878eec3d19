"""From stored runs to written reports and an exit code."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from skill_evals.analysis import Benchmark, analyse, matrix
from skill_evals.errors import Exit
from skill_evals.records import Calibration, Results
from skill_evals.report import html, junit, markdown, terminal
from skill_evals.settings import Settings, Thresholds
from skill_evals.store import feedback, files
from skill_evals.store.imported import read_imported
from skill_evals.store.iteration import Iteration


@dataclass
class CommandResult:
    """What a command measured."""

    benchmarks: list[Benchmark] = field(default_factory=list)
    failed: bool = False
    """The gate was on, and found a failure."""
    interrupted: bool = False
    stopped: str | None = None
    _results: dict[Path, Results] = field(default_factory=dict)
    """Of iterations that ran together, since each one's report needs all the others."""

    def add(
        self,
        iteration: Iteration,
        strict: bool,
        thresholds: Thresholds | None = None,
        calibration: Calibration | None = None,
    ) -> None:
        """The report shows the gate if this command or the one that made the iteration asked for it."""
        results = iteration.results() if iteration.ours else read_imported(iteration)
        if calibration:
            results = replace(results, manifest=results.manifest.model_copy(update={"calibration": calibration}))
        if strict:
            # Today's thresholds apply, if there are any. Otherwise those that the iteration was run under do.
            held_to = thresholds if thresholds and thresholds != Thresholds() else results.manifest.thresholds
            changes = {"strict": True, "thresholds": held_to}
            results = replace(results, manifest=results.manifest.model_copy(update=changes))
        peers = [(iteration.path / path).resolve() for path in results.manifest.together]
        self._results |= {p: Iteration(p).results() for p in peers if p not in self._results and Iteration(p).ours}
        benchmark = _write_reports(iteration, results, [self._results[p] for p in peers if p in self._results])
        self.benchmarks.append(benchmark)
        self.failed |= strict and benchmark.gate.failed

    @property
    def exit_code(self) -> Exit:
        if self.interrupted:
            return Exit.INTERRUPTED
        if self.failed:
            return Exit.FAILED
        complete = not self.stopped and all(benchmark.complete for benchmark in self.benchmarks)
        return Exit.MEASURED if complete else Exit.INCOMPLETE

    @property
    def compared(self) -> list[Benchmark]:
        """The benchmarks of a matrix, if some skill ran on several agents or models."""
        measured = [benchmark for benchmark in self.benchmarks if benchmark.path]
        skills = {Path(benchmark.path or "").parent for benchmark in measured}
        return measured if len(skills) < len(measured) else []

    def summary(self) -> str:
        blocks = [
            terminal.summary(benchmark, name_agent=bool(self.compared)) + _where(benchmark)
            for benchmark in self.benchmarks
        ]
        blocks += dict.fromkeys(terminal.routing(benchmark) for benchmark in self.benchmarks)
        if self.compared:
            blocks.append(terminal.matrix(matrix(self.compared)))
        return "\n\n".join(filter(None, blocks))

    def deliver(self, settings: Settings) -> None:
        """Write what covers the whole command: JUnit XML, the matrix and GitHub's step summary."""
        if settings.junit:
            try:
                files.write(settings.junit, junit.render(self.benchmarks))
            except OSError as error:  # The results are still worth printing.
                self.stopped = f"--junit {settings.junit} could not be written: {error.strerror}"
        pages = []
        if self.compared:
            pages.append(markdown.render_matrix(matrix(self.compared)))
            for benchmark in self.compared:
                files.write(Iteration(Path(benchmark.path or "")).report_path("matrix.md"), pages[0])
        if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
            pages += map(markdown.render, self.benchmarks)
            with Path(step_summary).open("ab") as summary:
                summary.write(files.encode("".join(f"{page}\n" for page in pages)))


def _write_reports(iteration: Iteration, results: Results, peers: list[Results]) -> Benchmark:
    benchmark = analyse(results, together=peers)
    benchmark = benchmark.model_copy(update={"path": str(iteration.path)})
    files.write(iteration.report_path("benchmark.json"), benchmark)
    files.write(iteration.report_path("benchmark.md"), markdown.render(benchmark))
    feedback.start(iteration)
    files.write(iteration.report_path("report.html"), html.render(iteration, results, benchmark))
    return benchmark


def shown(path: Path) -> Path:
    """Relative, if it is below the working directory."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _where(benchmark: Benchmark) -> str:
    if not benchmark.path:
        return ""
    report, page = (
        shown(Iteration(Path(benchmark.path)).report_path(name)) for name in ("benchmark.md", "report.html")
    )
    return f"\nOutputs: {page}\nReport: {report}"
