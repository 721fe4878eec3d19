"""Running `skill-lift` for the browser, in a process of its own."""

import json
import re
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from skill_evals.analysis import Benchmark
from skill_evals.errors import Exit, InputError
from skill_evals.records import Estimate
from skill_evals.report.sentences import first_error

_PROGRESS = re.compile(r"\[(\d+)/(\d+)\] ")
_LINES_KEPT = 200
_ENDINGS: dict[int, str] = {
    Exit.MEASURED: "Finished",
    Exit.FAILED: "Finished, and the gate failed",
    Exit.BAD_INPUT: "Could not start",
    Exit.INCOMPLETE: "Not fully measured",
}


class RunProcess:
    """A `skill-lift` command in a process of its own, with its progress and its log."""

    def __init__(self, skill: str, arguments: Sequence[str]) -> None:
        self.skill = skill
        self.cancelled = False
        self.printed: list[dict[str, Any]] = []
        """What it printed as JSON."""
        self._lines = deque[str](maxlen=_LINES_KEPT)
        self._progress = (0, 0)
        self._stdout = tempfile.TemporaryFile()  # noqa: SIM115  (`_follow` closes it.)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "skill_evals.cli.child_process", *arguments, "--json"],
            stdin=subprocess.PIPE,
            stdout=self._stdout,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,  # Or Ctrl-C at the terminal would interrupt it a second time.
        )
        self._follower = threading.Thread(target=self._follow, daemon=True)
        self._follower.start()

    @property
    def running(self) -> bool:
        return self._follower.is_alive()

    @property
    def log(self) -> str:
        return "".join(self._lines.copy()).strip()

    def cancel(self) -> None:
        """Close its input, which it takes as Ctrl-C."""
        if self.running:
            self.cancelled = True
        if self._process.stdin:
            self._process.stdin.close()

    def wait(self) -> None:
        self._follower.join()

    def status(self) -> dict[str, object]:
        """Return what the page shows of it."""
        running = self.running
        done, total = self._progress
        ended = [Benchmark.model_validate(result) for result in self.printed]
        incomplete = [benchmark for benchmark in ended if not benchmark.complete]
        for benchmark in incomplete:
            done -= len({error.run for error in benchmark.errors if error.run})
        said: list[str] = []
        for benchmark in ended:
            step = benchmark.next_step.message if benchmark.next_step else None
            said += filter(None, (benchmark.status.line, first_error(benchmark), step))
        made = [Path(benchmark.path).name for benchmark in ended if benchmark.path]
        return {
            "skill": self.skill,
            "state": self._state(running),
            "running": running,
            "done": max(0, done),
            "total": total,
            "said": " ".join(said),
            "log": self.log,
            "iteration": made[-1] if made else None,
        }

    def _state(self, running: bool) -> str:
        if running:
            return "Cancelling" if self.cancelled else "Running"
        if self.cancelled and not any(result.get("complete") for result in self.printed):
            return "Cancelled"
        return _ENDINGS.get(self._process.returncode, "Stopped")

    def _follow(self) -> None:
        with self._stdout, self._process:
            for line in self._process.stderr or ():
                self._lines.append(line[:2000])
                if counts := _PROGRESS.match(line):
                    self._progress = int(counts[1]), int(counts[2])
            self._process.wait()
            self._stdout.seek(0)
            with suppress(ValueError):  # It printed nothing, and the log says why.
                self.printed = json.load(self._stdout)


def to_its_end(skill: str, arguments: Sequence[str]) -> RunProcess:
    """Run a command that is quick and free. Raises `InputError` with its own words if it gave no result."""
    process = RunProcess(skill, arguments)
    process.wait()
    if not process.printed:
        raise InputError(process.log.removeprefix("error: "))
    return process


def estimates(skill: str, arguments: Sequence[str]) -> list[Estimate]:
    return list(map(Estimate.model_validate, to_its_end(skill, [*arguments, "--dry-run"]).printed))


class Launcher:
    """One run at a time, so that a double click cannot spend twice."""

    def __init__(self) -> None:
        self.process: RunProcess | None = None
        self._lock = threading.Lock()

    @property
    def running_skill(self) -> str | None:
        process = self.process
        return process.skill if process and process.running else None

    def start(self, skill: str, arguments: Sequence[str]) -> None:
        with self._lock:
            if other := self.running_skill:
                raise InputError(f"A run of {other} is under way. Wait for it, or cancel it.")
            self.process = RunProcess(skill, arguments)

    def close(self) -> None:
        if self.process:
            self.process.cancel()
            self.process.wait()
