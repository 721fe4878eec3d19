"""From stored runs to written reports and an exit code."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from skill_evals.analysis import Benchmark, analyse, matrix
from skill_evals.analysis.benchmark import as_reported
from skill_evals.analysis.gate.policy import Critical, Policy
from skill_evals.command_result import CommandResult
from skill_evals.errors import CommandStopped, Exit
from skill_evals.progress import Progress
from skill_evals.records import Calibration, Results
from skill_evals.report import junit, markdown, terminal
from skill_evals.report.activity_reading import with_activity
from skill_evals.report.html import standalone
from skill_evals.report.next_step import with_next_step
from skill_evals.report.stored import last_report
from skill_evals.report.summary import Summary, in_matrix
from skill_evals.settings import Settings, Thresholds
from skill_evals.store import feedback, files
from skill_evals.store.imported import read_results
from skill_evals.store.iteration import Iteration
from skill_evals.suites.paths import shown

_STEP_SUMMARY_BYTES = 1_000_000


class BenchmarkReports:
    """The reports of a command's iterations, and what covers them all."""

    def __init__(self, untested: Sequence[str] = ()) -> None:
        self.benchmarks: list[Benchmark] = []
        self._untested = untested
        self._failed = False
        self._peers: dict[Iteration, Results] = {}  # Those that ran together, since each report needs them all.

    def add(
        self,
        iteration: Iteration,
        strict: bool,
        thresholds: Thresholds | None = None,
        calibration: Calibration | None = None,
        critical: Critical | None = None,
    ) -> Benchmark:
        """Write an iteration's reports. They show the gate if this command, or the one that made it, was strict.

        A `strict` command holds it to today's `thresholds` and `critical` assertions, where those are known.
        """
        results = read_results(iteration)
        together = [self._results_of(peer) for peer in iteration.peers()]
        earlier = last_report(iteration)
        policy = None
        if strict:
            policy = Policy.of(results.manifest).made_strict().held_to(thresholds).with_critical(critical)
            benchmark = analyse(results, policy=policy, together=together)
        elif earlier and earlier.gate.failed_strictly and earlier.gate.absolute_failures:
            benchmark = as_reported(results, earlier, together=together)  # Leaving out the flag is no cure.
        else:
            benchmark = analyse(results, together=together)
        benchmark = benchmark.with_calibration(calibration).model_copy(update={"path": str(iteration.path)})
        benchmark = with_activity(benchmark, results, iteration)
        benchmark = with_next_step(benchmark, results, iteration, policy)
        files.write(iteration.report_path("benchmark.json"), benchmark)
        files.write(iteration.report_path("benchmark.md"), markdown.render(benchmark))
        feedback.start(iteration)
        files.write(iteration.report_path("report.html"), standalone.render(iteration, results, benchmark))
        self.benchmarks.append(benchmark)
        if strict and benchmark.gate.failed:
            self._failed = True
        return benchmark

    def publish(self, settings: Settings, progress: Progress, stop: CommandStopped | None = None) -> CommandResult:
        """Write what covers the whole command: JUnit XML, the matrix and GitHub's step summary."""
        benchmarks = self.benchmarks
        if settings.junit:
            try:
                files.write(settings.junit, junit.render(benchmarks))
            except OSError as error:  # A build that reads the file would see no failure, so this must not exit 0.
                stop = stop or CommandStopped(f"--junit {settings.junit} could not be written: {error.strerror}")
        compared = in_matrix(benchmarks)
        for benchmark in compared:
            page = markdown.render_matrix(matrix(compared))
            files.write(Iteration(Path(benchmark.path or "")).report_path("matrix.md"), page)
        summary = None
        if len(benchmarks) > 1 or self._untested:
            summary = Summary.of_command(benchmarks, self._untested, is_part=bool(settings.failed or settings.case))
        _add_to_step_summary(summary, benchmarks, progress)

        blocks = [terminal.summary(each, name_agent=bool(compared)) + _where(each) for each in benchmarks]
        blocks += dict.fromkeys(map(terminal.routing, benchmarks))
        if summary:
            blocks += [terminal.render_blocks(summary.blocks), summary.headline]
        result = CommandResult(benchmarks, "\n\n".join(filter(None, blocks)), self._exit_code(), stop)
        return _with_closing(result, benchmarks, name_agent=bool(compared))

    def _exit_code(self) -> Exit:
        if self._failed:
            return Exit.FAILED
        return Exit.MEASURED if all(benchmark.complete for benchmark in self.benchmarks) else Exit.INCOMPLETE

    def _results_of(self, peer: Iteration) -> Results:
        if peer not in self._peers:
            self._peers[peer] = peer.results()
        return self._peers[peer]


def _with_closing(result: CommandResult, benchmarks: Sequence[Benchmark], name_agent: bool) -> CommandResult:
    """End with the next steps. After a stop that left several results unfinished, one command finishes them all."""
    unfinished = [each for each in benchmarks if each.next_step and each.next_step.kind == "finish"]
    if result.stop and len(benchmarks) > 1:
        closing = terminal.what_is_left(unfinished)
        return replace(result, closing=closing, says_how_to_resume=bool(closing), needs_the_whole_command=True)
    closing = terminal.next_steps(benchmarks, name_agent)
    return replace(result, closing=closing, says_how_to_resume=bool(unfinished))


def _add_to_step_summary(summary: Summary | None, benchmarks: list[Benchmark], progress: Progress) -> None:
    step_summary = os.environ.get("GITHUB_STEP_SUMMARY")
    if not step_summary:
        return
    try:
        with Path(step_summary).open("ab") as file:
            file.write(_step_summary(summary, benchmarks, _STEP_SUMMARY_BYTES - file.tell()))
    except OSError as error:
        progress.note(f"warning: GITHUB_STEP_SUMMARY ({step_summary}) could not be written: {error.strerror}")


def _step_summary(summary: Summary | None, benchmarks: list[Benchmark], room: int) -> bytes:
    """As many reports as GitHub will show, worst first. It shows nothing at all of a file that is too long."""
    pages = [summary.markdown()] if summary else []
    pages += map(markdown.render, sorted(benchmarks, key=lambda benchmark: benchmark.status.rank))
    text = b""
    for page in (files.encode(f"{page}\n") for page in pages):
        if len(text) + len(page) > room:
            return text + b"The other reports did not fit here. They are in the workspace.\n"
        text += page
    return text


def _where(benchmark: Benchmark) -> str:
    if not benchmark.path:
        return ""
    iteration = Iteration(Path(benchmark.path))
    page = shown(iteration.report_path("report.html"))
    report = shown(iteration.report_path("benchmark.md"))
    return f"\nOutputs: {page}\nReport: {report}"
