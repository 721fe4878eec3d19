"""The user's own verdicts, kept beside the suite with the work that they are about, so any judge can be tried."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pydantic import Field

from skill_evals.errors import InputError
from skill_evals.records import Run, Versioned, now
from skill_evals.store import files
from skill_evals.store.iteration import Iteration
from skill_evals.store.runs import RunFolder
from skill_evals.suites.assertions import Assertion, Judged
from skill_evals.suites.model import Case, Suite
from skill_evals_runner.data import Data, digest


class Label(Data):
    sample: str
    """The folder in `labelled/` that holds a copy of the run."""
    assertion: str
    passed: bool
    at: datetime


class Labels(Versioned):
    """labels.json."""

    labels: tuple[Label, ...] = ()
    cases: dict[str, Case] = Field(default_factory=dict)
    """By sample: the case as it was when the run was graded."""


def sample_of(case: Case, run: RunFolder) -> str:
    """Names a run's work by its content, so that identical outputs are labelled once."""
    outputs = (part for name, path in run.outputs().items() for part in (name, path.read_bytes()))
    conduct = (e.model_dump_json(include={"type", "name", "text"}) for e in run.events() if e.type != "usage")
    return digest(case.prompt, *case.follow_ups, run.answer(), *outputs, *conduct)


@dataclass(frozen=True)
class LabelBook:
    suite: Suite

    @property
    def path(self) -> Path:
        return self.suite.folder / "labels.json"

    def read(self) -> Labels:
        return files.read_if_present(self.path, Labels) or Labels()

    def verdicts(self) -> dict[tuple[str, str], bool]:
        """By sample and assertion."""
        return {(label.sample, label.assertion): label.passed for label in self.read().labels}

    def run_of(self, sample: str) -> RunFolder:
        if not sample.isalnum():
            raise InputError(f"{self.path}: {sample!r} is not the name of a sample")
        return RunFolder(self.suite.folder / "labelled" / sample)

    def add(self, iteration: Iteration, run: Run, case: Case, assertion: str, passed: bool) -> None:
        """Record a verdict on one of a stored run's assertions, in place of any earlier one."""
        source, book = iteration.folder_of(run), self.read()
        sample = sample_of(case, source)
        if not self.run_of(sample).record():
            self.run_of(sample).save_copy(source, run.record)
        others = [label for label in book.labels if (label.sample, label.assertion) != (sample, assertion)]
        label = Label(sample=sample, assertion=assertion, passed=passed, at=now())
        kept = _portable(case, book.cases[sample].checks if sample in book.cases else ())
        files.write(self.path, Labels(labels=(*others, label), cases=book.cases | {sample: kept}))


def _portable(case: Case, earlier: Sequence[Assertion]) -> Case:
    """With every assertion that was ever labelled on this sample, and without this machine's paths."""
    judged = {check.text: check for check in (*earlier, *case.checks) if isinstance(check, Judged)}
    return case.model_copy(update={"assertions": tuple(judged.values()), "fixtures": ()})
