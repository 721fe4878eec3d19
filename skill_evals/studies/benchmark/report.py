"""From stored runs to written reports and an exit code."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from skill_evals.analysis import Benchmark, analyse, matrix
from skill_evals.analysis.comparison import fall_from
from skill_evals.command_result import CommandResult
from skill_evals.errors import CommandStopped, Exit, InputError
from skill_evals.progress import Progress
from skill_evals.records import Results
from skill_evals.report import junit, markdown, terminal
from skill_evals.report.html import standalone
from skill_evals.report.html.templating import render_template
from skill_evals.report.summary import Summary
from skill_evals.settings import Settings, Thresholds
from skill_evals.store import feedback, files
from skill_evals.store.imported import read_imported
from skill_evals.store.iteration import Iteration
from skill_evals.store.workspace import Workspace
from skill_evals.suites.paths import shown

_STEP_SUMMARY_BYTES = 1_000_000


class BenchmarkReports:
    """The reports of a command's iterations, and what covers them all."""

    def __init__(self, untested: Sequence[str] = ()) -> None:
        self.benchmarks: list[Benchmark] = []
        self._untested = untested
        self._failed = False
        self._peers: dict[Path, Results] = {}  # Of iterations that ran together, since each report needs them all.

    def add(self, iteration: Iteration, strict: bool, thresholds: Thresholds | None = None) -> Benchmark:
        """Write its reports. They show the gate if this command or the one that made the iteration asked for it."""
        if iteration.ours:
            _compare_with_first_model(iteration)
        results = iteration.results() if iteration.ours else read_imported(iteration)
        if strict:
            # Today's thresholds apply, if there are any. Otherwise those that the iteration was run under do.
            held_to = thresholds if thresholds and thresholds != Thresholds() else results.manifest.thresholds
            changes = {"strict": True, "thresholds": held_to}
            results = replace(results, manifest=results.manifest.model_copy(update=changes))
        peers = [(iteration.path / path).resolve() for path in results.manifest.together]
        self._peers |= {p: Iteration(p).results() for p in peers if p not in self._peers and Iteration(p).ours}
        benchmark = analyse(results, together=[self._peers[peer] for peer in peers if peer in self._peers])
        benchmark = benchmark.model_copy(update={"path": str(iteration.path)})
        files.write(iteration.report_path("benchmark.json"), benchmark)
        files.write(iteration.report_path("benchmark.md"), markdown.render(benchmark))
        feedback.start(iteration)
        files.write(iteration.report_path("report.html"), standalone.render(iteration, results, benchmark))
        self.benchmarks.append(benchmark)
        self._failed |= strict and benchmark.gate.failed
        return benchmark

    def publish(self, settings: Settings, progress: Progress, stop: CommandStopped | None = None) -> CommandResult:
        """Write what covers the whole command: JUnit XML, the matrix and GitHub's step summary."""
        benchmarks, compared = self.benchmarks, _in_matrix(self.benchmarks)
        if settings.junit:
            try:
                files.write(settings.junit, junit.render(benchmarks))
            except OSError as error:  # A build that reads the file would see no failure, so this must not exit 0.
                stop = stop or CommandStopped(f"--junit {settings.junit} could not be written: {error.strerror}")
        for benchmark in compared:
            page = markdown.render_matrix(matrix(compared))
            files.write(Iteration(Path(benchmark.path or "")).report_path("matrix.md"), page)
        several, is_part = benchmarks[1:] or self._untested, bool(settings.failed or settings.case)
        workspace = Workspace.chosen(settings.workspace).path if several else Path()
        summary = Summary.of(benchmarks, workspace, bool(compared), self._untested, is_part) if several else None
        if summary:
            files.write(workspace / "summary.md", summary.markdown())
            files.write(workspace / "summary.html", render_template("summary.html", live=False, summary=summary))
        if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
            try:
                with Path(step_summary).open("ab") as file:
                    file.write(_step_summary(summary, benchmarks, _STEP_SUMMARY_BYTES - file.tell()))
            except OSError as error:
                progress.note(f"warning: GITHUB_STEP_SUMMARY ({step_summary}) could not be written: {error.strerror}")
        blocks = [
            terminal.summary(benchmark, name_agent=bool(compared)) + _where(benchmark) for benchmark in benchmarks
        ]
        blocks += dict.fromkeys(map(terminal.routing, benchmarks))
        if summary:
            where = f"Summary: {shown(workspace / 'summary.html')}"
            blocks += [terminal.render_blocks(summary.blocks), f"{summary.headline}\n{where}"]
        complete = all(benchmark.complete for benchmark in benchmarks)
        code = Exit.FAILED if self._failed else Exit.MEASURED if complete else Exit.INCOMPLETE
        return CommandResult(benchmarks, "\n\n".join(filter(None, blocks)), code, stop)


def _compare_with_first_model(iteration: Iteration) -> None:
    """The finding is stored, so that whatever reads this iteration alone gives it the same status."""
    manifest = iteration.manifest()
    with suppress(InputError):  # The first model's iteration may have been deleted.
        peers = (Iteration(iteration.path.with_name(name)) for name in manifest.matrix)
        first = next((peer for peer in peers if peer.manifest().provenance.agent == manifest.provenance.agent), None)
        if first and first != iteration:
            fall, lost = fall_from(first.results(), iteration.results())
            if (fall, lost) != (manifest.fall, manifest.lost_cases):
                iteration.amend(fall=fall, lost_cases=lost)


def _step_summary(summary: Summary | None, benchmarks: list[Benchmark], room: int) -> bytes:
    """As many reports as GitHub will show, worst first. It shows nothing at all of a file that is too long."""
    pages = [summary.markdown(linked=False)] if summary else []
    pages += map(markdown.render, sorted(benchmarks, key=lambda benchmark: benchmark.status.rank))
    text = b""
    for page in (files.encode(f"{page}\n") for page in pages):
        if len(text) + len(page) > room:
            return text + b"The other reports did not fit here. They are in the workspace.\n"
        text += page
    return text


def _in_matrix(benchmarks: list[Benchmark]) -> list[Benchmark]:
    """All that were measured, if some skill ran on several agents or models."""
    measured = [benchmark for benchmark in benchmarks if benchmark.path]
    skills = {Path(benchmark.path or "").parent for benchmark in measured}
    return measured if len(skills) < len(measured) else []


def _where(benchmark: Benchmark) -> str:
    if not benchmark.path:
        return ""
    report, page = (
        shown(Iteration(Path(benchmark.path)).report_path(name)) for name in ("benchmark.md", "report.html")
    )
    return f"\nOutputs: {page}\nReport: {report}"
