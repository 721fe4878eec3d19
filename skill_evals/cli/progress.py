"""Progress on stderr: a live bar on a terminal, and plain lines in a log."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from skill_evals.cli.output import plain, say
from skill_evals.progress import Progress
from skill_evals.records import StoredRun


class LineProgress(Progress):
    """One line for each finished run."""

    def __init__(self) -> None:
        super().__init__()
        self.total = self.done = 0
        self.interactive = sys.stdin.isatty()

    def planned(self, runs: int) -> None:
        self.total += runs

    def confirm(self, question: str) -> bool:
        with self.paused():
            return not self.interactive or click.confirm(question, default=True, err=True)

    def choose(self, question: str, choices: Sequence[str]) -> str:
        with self.paused():
            return str(click.prompt(question, type=click.Choice(choices, case_sensitive=False), err=True))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Keep the display still while the user is asked a question."""
        yield

    def finished(self, label: str, run: StoredRun, fresh: bool) -> None:
        self.done += 1
        say(f"[{self.done}/{self.total}] {label}: {_describe(run, fresh)}")

    def note(self, text: str) -> None:
        say(text)


class _Bar(LineProgress):
    def __init__(self) -> None:
        super().__init__()
        from rich import progress
        from rich.console import Console

        self.bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self.task = self.bar.add_task("starting", total=None)
        self.errors = 0
        self.running: set[str] = set()
        self.cost: float | None = 0

    def planned(self, runs: int) -> None:
        self.total += runs
        self._refresh()

    def started(self, label: str) -> None:
        self.running.add(label)
        self._refresh()

    def finished(self, label: str, run: StoredRun, fresh: bool) -> None:
        self.done += 1
        self.running.discard(label)
        if run.record.failure:
            self.errors += 1
            self.note(f"{label}: {_describe(run, fresh)}")
        self._refresh()

    def spent(self, usd: float | None) -> None:
        self.cost = usd
        self._refresh()

    def note(self, text: str) -> None:
        self.bar.console.print(plain(text), markup=False, highlight=False, emoji=False, soft_wrap=True)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.bar.stop()
        yield
        self.bar.start()

    def _refresh(self) -> None:
        parts = [f"{len(self.running)} running", "cost unknown" if self.cost is None else f"${self.cost:.2f} spent"]
        if self.errors:
            parts.append(f"{self.errors} errored")
        self.bar.update(self.task, total=self.total or None, completed=self.done, description=", ".join(parts))


@contextmanager
def progress_display() -> Iterator[LineProgress]:
    """Show progress for the length of a command: as a bar on a terminal, and otherwise as lines."""
    if not sys.stderr.isatty():
        yield LineProgress()
        return
    live = _Bar()
    with live.bar:
        yield live


def _describe(run: StoredRun, fresh: bool) -> str:
    record = run.record
    if record.failure:
        return f"error ({record.failure.kind}): {' '.join(record.failure.message.split())[:200]}"
    parts = [_outcome(run)]
    if record.case is not None and record.status != "completed":
        parts.append("out of time" if record.status == "timeout" else "out of turns")
    if not fresh:
        parts.append("reused" if record.purpose == "reused" else "done earlier")
    elif record.seconds is not None:
        parts.append(f"{record.seconds:.1f} s")
    return ", ".join(parts)


def _outcome(run: StoredRun) -> str:
    """Say which skills a query's run loaded, or how a case's run was graded."""
    if run.record.query is not None:
        return f"loaded {', '.join(run.record.triggered) or 'no skill'}"
    grading = run.grading
    parts = []
    if grading and grading.expectations:
        parts.append(f"{grading.summary.passed} of {grading.summary.total} passed")
    if grading and grading.ungraded:
        parts.append(f"{len(grading.ungraded)} ungraded")
    return ", ".join(parts) or "for review"
