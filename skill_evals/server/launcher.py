"""Starting `skill-lift run` for the browser, which picks from lists and never supplies a command line."""

import json
import re
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from skill_evals.analysis import Benchmark
from skill_evals.errors import Exit, InputError
from skill_evals.records import Estimate
from skill_evals.report.sentences import first_error
from skill_evals.server.catalog import SkillEntry
from skill_evals.settings import OPTIONS
from skill_evals_runner.data import Data

_PROGRESS = re.compile(r"\[(\d+)/(\d+)\] ")
_RUNS = re.compile(r"auto|[1-9][0-9]{0,2}|1000")
_LINES_KEPT = 200
_ENDINGS: dict[int, str] = {
    Exit.MEASURED: "Finished",
    Exit.FAILED: "Finished, and the gate failed",
    Exit.BAD_INPUT: "Could not start",
    Exit.INCOMPLETE: "Not fully measured",
}


class RunForm(Data):
    """What the user chose on the page that starts a run."""

    cases: tuple[str, ...]
    """By key."""
    baseline: str
    runs: int | str
    """`auto`, or a number."""
    triggers: bool
    listed: tuple[str, ...] | None = None
    """The keys of all the cases that the page showed."""
    queries: int | None = None
    """How many it showed."""


def baselines(entry: SkillEntry, configured: str) -> dict[str, tuple[str, str]]:
    """List the baselines that the page offers, each with its label and its flag."""
    choices = {
        "none": ("The agent without the skill", "--baseline=none"),
        "previous": ("The last tested version that differs", "--baseline=previous"),
        "HEAD": ("The version in git's HEAD", "--baseline=HEAD"),
        "alone": ("No baseline", "--no-baseline"),
    }
    choices.setdefault(configured, (configured, f"--baseline={configured}"))
    for iteration in reversed(entry.iterations()):
        choices[iteration.name] = (f"The version in {iteration.name}", f"--baseline={iteration.snapshot_path}")
    return choices


class RunProcess:
    """A `skill-lift` command in a process of its own, with its progress and its log."""

    def __init__(self, skill: str, arguments: Sequence[str]) -> None:
        self.skill = skill
        self.arguments = arguments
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
            "resumable": bool(made and incomplete),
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


class Launcher:
    """One run at a time, so that a double click cannot spend twice."""

    def __init__(self, flags: Mapping[str, Any]) -> None:
        self.process: RunProcess | None = None
        self._lock = threading.Lock()
        self._flags = flags

    def estimate(self, entry: SkillEntry, form: RunForm) -> list[Estimate]:
        process = RunProcess(entry.id, [*self._arguments(entry, form), "--dry-run"])
        process.wait()
        if not process.printed:
            raise InputError(process.log.removeprefix("error: "))
        return list(map(Estimate.model_validate, process.printed))

    def start(self, entry: SkillEntry, form: RunForm) -> None:
        self._launch(entry.id, self._arguments(entry, form))

    def resume(self) -> None:
        if not self.process:
            raise InputError("There is no run to go on with.")
        self._launch(self.process.skill, [*self.process.arguments, "--resume"])

    def _launch(self, skill: str, arguments: Sequence[str]) -> None:
        with self._lock:
            if self.process and self.process.running:
                raise InputError(f"A run of {self.process.skill} is under way. Wait for it, or cancel it.")
            self.process = RunProcess(skill, arguments)

    def close(self) -> None:
        if self.process:
            self.process.cancel()
            self.process.wait()

    def _arguments(self, entry: SkillEntry, form: RunForm) -> list[str]:
        suite = entry.suite()
        cases = {case.key: case for case in suite.cases}
        offered = baselines(entry, entry.config.for_skill(suite.skill).baseline)
        if form.baseline not in offered or not cases.keys() >= set(form.cases):
            raise InputError("That case or baseline is not one of this skill's. Reload the page.")
        if form.listed is not None and (set(form.listed), form.queries) != (set(cases), len(suite.queries)):
            raise InputError("The cases or the queries have changed since this page was opened. Reload it.")
        if not _RUNS.fullmatch(str(form.runs)):
            raise InputError("For runs, give auto or a number from 1 to 1000.")
        if not form.cases and not form.triggers:
            raise InputError("Choose a case, or the trigger queries.")
        # The results belong beside the earlier ones, and the path may hold further skills that were not chosen.
        shared = [f"--runs={form.runs}", f"--workspace={entry.folder.workspace_path}"]
        skill = str(suite.skill.path / "SKILL.md")
        if not form.cases:
            return ["triggers", skill, *self._flags_for("AGENT"), *shared]
        chosen = [] if set(form.cases) == cases.keys() else [f"--case={cases[key].id}" for key in form.cases]
        _, baseline_flag = offered[form.baseline]
        chosen.append(baseline_flag)
        if not form.triggers:
            chosen.append("--no-triggers")
        return ["run", skill, *self._flags_for("run AGENT MODEL GRADING"), *shared, *chosen]

    def _flags_for(self, commands: str) -> list[str]:
        """Return those of the flags that `view` was given which these commands take."""
        flags = []
        for key, given in self._flags.items():
            option = OPTIONS[key]
            if not option.is_for(commands):
                continue
            values = given if isinstance(given, tuple) else (given,)
            flags += [option.flag if value is True else f"{option.flag}={value}" for value in values]
        return flags
