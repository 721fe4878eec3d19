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
        """Around a question to the user."""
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
        parts += [f"{self.errors} errored"] if self.errors else []
        self.bar.update(self.task, total=self.total or None, completed=self.done, description=", ".join(parts))


@contextmanager
def progress_display() -> Iterator[LineProgress]:
    if not sys.stderr.isatty():
        yield LineProgress()
        return
    live = _Bar()
    with live.bar:
        yield live


def _describe(run: StoredRun, fresh: bool) -> str:
    record, grading = run.record, run.grading
    if record.failure:
        return f"error ({record.failure.kind}): {' '.join(record.failure.message.split())[:200]}"
    if record.query is not None:
        parts = [f"loaded {', '.join(record.triggered)}" if record.triggered else "loaded no skill"]
    elif grading and (grading.expectations or grading.ungraded):
        parts = [f"{grading.summary.passed} of {grading.summary.total} passed"] if grading.expectations else []
        parts += [f"{len(grading.ungraded)} ungraded"] if grading.ungraded else []
    else:
        parts = ["for review"]
    if record.case is not None and record.status != "completed":
        parts.append("out of time" if record.status == "timeout" else "out of turns")
    if not fresh:
        parts.append("reused" if record.purpose == "reused" else "done earlier")
    elif record.seconds is not None:
        parts.append(f"{record.seconds:.1f} s")
    return ", ".join(parts)
