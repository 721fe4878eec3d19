"""`calibrate`: today's judge against labels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from skill_evals.analysis.agreement import calibration
from skill_evals.analysis.wording import count
from skill_evals.checks import Sentence
from skill_evals.errors import InputError
from skill_evals.execution.costs import CostTracker
from skill_evals.execution.session import Session, run_session
from skill_evals.execution.subject import Subject
from skill_evals.execution.tasks import gather
from skill_evals.judging import Judge, grade
from skill_evals.judging.labelling import graded_items, spread
from skill_evals.progress import Progress
from skill_evals.records import Calibration, RunRecord
from skill_evals.store import files
from skill_evals.store.committed import Calibrations, calibrations_path
from skill_evals.store.labels import LabelBook
from skill_evals.store.runs import RunFolder
from skill_evals.suites.model import Case


@dataclass(frozen=True)
class _Sample:
    case: Case
    folder: RunFolder
    record: RunRecord
    labels: dict[str, bool]


def calibrate(subject: Subject, progress: Progress, from_checks: int | None) -> Calibration:
    """Against the user's labels or, given a number, against that many results of typed checks."""
    samples = _checked(subject, from_checks) if from_checks else _labelled(subject, progress)

    async def work(lab: Session) -> Calibration:
        model = await lab.model(subject.settings)
        folder = subject.workspace.open(subject.suite.skill)
        account = CostTracker(lab, subject.settings, subject.suite.skill.name, folder)
        judge = Judge(model, subject.settings.judge_votes, folder.cache)
        progress.note(f"Asking {model.name} about {len(samples)} runs, twice each.")
        judged = await gather(partial(_judge_twice, sample, subject, judge, account) for sample in samples)
        return calibration(model.name, [row for rows in judged for row in rows], from_checks=bool(from_checks))

    found = run_session("calibrate", subject.settings, progress, work, state_cost=True)
    path = calibrations_path(subject.suite)
    stored = (files.read_if_present(path, Calibrations) or Calibrations(judges={})).judges
    outranked = from_checks and (earlier := stored.get(found.judge_model)) and earlier.source == "labels"
    if not outranked and found.ungraded < found.labels:
        files.write(path, Calibrations(judges=stored | {found.judge_model: found}))
    return found


async def _judge_twice(
    sample: _Sample, subject: Subject, judge: Judge, account: CostTracker
) -> list[tuple[bool, bool | None, bool | None]]:
    verdicts = []
    # The cache is by repeat, so a repeat that no run has gets an independent second opinion.
    for number in (sample.record.number, -sample.record.number):
        record = sample.record.model_copy(update={"number": number})
        async with account.consulting(judge.model, "judge") as meter:
            grading = await grade(
                sample.case, sample.folder, record, skill=subject.suite.skill, judge=judge, meter=meter
            )
        verdicts.append({row.text: row.passed for row in grading.expectations})
        for missing in grading.ungraded[:1]:
            account.lab.note_once(f"Left ungraded: {missing.reason}")
    return [(label, verdicts[0].get(text), verdicts[1].get(text)) for text, label in sample.labels.items()]


def _labelled(subject: Subject, progress: Progress) -> list[_Sample]:
    book = LabelBook(subject.suite)
    stored, labels = book.read(), defaultdict[str, dict[str, bool]](dict)
    for (sample, text), passed in book.verdicts().items():
        labels[sample][text] = passed
    if not labels:
        raise InputError(
            "There are no labels yet. Run this in a terminal to give some, or use --sheet FILE and then --labels FILE."
        )
    today = {subject.case_hash(case): case.fixtures for case in book.suite.cases}
    samples, stale = [], 0
    for sample, given in labels.items():
        folder = book.run_of(sample)
        if not (record := folder.record()) or not (case := stored.cases.get(sample)):
            raise InputError(f"{book.path}: the run for {sample} is missing from {folder.path.parent}")
        fixtures = today.get(stored.input_hashes.get(sample, ""), ())
        if case.inputs and not fixtures:
            stale += len(given)
        else:
            samples.append(_Sample(case.model_copy(update={"fixtures": fixtures}), folder, record, given))
    if not samples:
        raise InputError(f"{book.path}: every label is about input files that the suite no longer has. Label new runs.")
    if stale:
        progress.note(f"Left out, as their case or its input files have changed: {count(stale, 'label')}.")
    return samples


def _checked(subject: Subject, size: int) -> Sequence[_Sample]:
    items = spread(list(graded_items(subject.folder, lambda check: check.judge_can_verify)), size)
    if not items:
        raise InputError("--from-checks: no stored run has a check on text, files or tools. Run the suite first.")
    samples = []
    for item in items:
        sentence = Sentence(text=item.check.text, turn=item.check.turn)
        case = item.case.model_copy(update={"assertions": (sentence,)})
        samples.append(_Sample(case, item.iteration.folder_of(item.run), item.run.record, {sentence.text: item.passed}))
    return samples
