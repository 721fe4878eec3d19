"""The user's own verdicts, kept beside the suite with the work that they are about, so any judge can be tried."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pydantic import Field

from skill_evals.checks import Assertion, JudgedCheck
from skill_evals.errors import InputError
from skill_evals.records import StoredRun, Versioned, now
from skill_evals.store import files
from skill_evals.store.iteration import Iteration
from skill_evals.store.runs import RunFolder
from skill_evals.suites.finding.discovery import LABELLED
from skill_evals.suites.model import Case, Suite
from skill_evals_runner.data import Data, digest


class Label(Data):
    """The user's verdict on one assertion of one run."""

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
    input_hashes: dict[str, str] = Field(default_factory=dict)
    """By sample: of the prompt and the fixtures, which are not copied."""


def sample_of(case: Case, input_hash: str, run: RunFolder) -> str:
    """Names a run's work by its content and its inputs, so that identical work is labelled once."""
    outputs = (part for name, path in run.outputs().items() for part in (name, path.read_bytes()))
    seen = {"type", "name", "text", "input", "output", "is_error", "denied"}
    events = (event.model_dump_json(include=seen) for event in run.events() if event.type != "usage")
    rest: list[str | bytes] = []
    if record := run.folder_record():
        rest += [*record.deleted, *(commit.model_dump_json() for commit in record.commits)]
        rest += [part for name, path in run.outside(record).items() for part in (name, path.read_bytes())]
    return digest(input_hash, case.expected_output or "", run.answer(), *outputs, *events, *rest)


@dataclass(frozen=True)
class LabelStore:
    """Reads and writes a suite's labels, and the copies of the runs that they are about."""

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
        return RunFolder(self.suite.folder / LABELLED / sample)

    def add(self, iteration: Iteration, run: StoredRun, case: Case, assertion: str, passed: bool) -> None:
        """Record a verdict on one of a stored run's assertions, in place of any earlier one."""
        source, stored = iteration.folder_of(run), self.read()
        input_hash = iteration.manifest().case_hashes[case.key]
        sample = sample_of(case, input_hash, source)
        if not self.run_of(sample).record():
            self.run_of(sample).save_copy(source, run.record)
        others = [label for label in stored.labels if (label.sample, label.assertion) != (sample, assertion)]
        label = Label(sample=sample, assertion=assertion, passed=passed, at=now())
        labelled = {other.assertion for other in others if other.sample == sample}
        earlier = stored.cases[sample].checks if sample in stored.cases else ()
        cases = stored.cases | {sample: _portable(case, [check for check in earlier if check.text in labelled])}
        hashes = stored.input_hashes | {sample: input_hash}
        files.write(self.path, Labels(labels=(*others, label), cases=cases, input_hashes=hashes))


def _portable(case: Case, labelled: Sequence[Assertion]) -> Case:
    """Without this machine's paths. An assertion stays as it was when it was labelled."""
    judged = {check.text: check for check in (*case.checks, *labelled) if isinstance(check, JudgedCheck)}
    return case.model_copy(update={"assertions": tuple(judged.values()), "fixtures": ()})
