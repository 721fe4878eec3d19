"""`calibrate`: today's judge against labels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from skill_evals.analysis.agreement import calibration
from skill_evals.checks import Sentence
from skill_evals.command_result import CommandResult
from skill_evals.config import Config
from skill_evals.errors import Exit, InputError
from skill_evals.execution.metered_model import MeteredModel
from skill_evals.execution.session import Session
from skill_evals.execution.tasks import gather
from skill_evals.judging import Judge, grade, labelling
from skill_evals.planning.skill import results_folder
from skill_evals.progress import Progress
from skill_evals.records import Calibration, RunRecord
from skill_evals.report.calibration import describe
from skill_evals.settings import Settings
from skill_evals.store import files
from skill_evals.store.committed import Calibrations, calibrations_path
from skill_evals.store.labels import LabelStore
from skill_evals.store.runs import RunFolder
from skill_evals.store.workspace import SkillFolder, Workspace
from skill_evals.suites.fixture_cache import FixtureCache
from skill_evals.suites.model import Case, Fixture, Skill, Suite
from skill_evals.wording import count
from skill_evals.workflows.locate import one_skill


@dataclass(frozen=True)
class _LabelledSample:
    case: Case
    folder: RunFolder
    record: RunRecord
    labels: dict[str, bool]


def calibrate(path: Path, config: Config, progress: Progress) -> CommandResult:
    """Gather labels in the way that the options ask for, then measure the judge against them."""
    suite, settings = one_skill(path, config)
    if sum(map(bool, (settings.sheet, settings.labels, settings.from_checks))) > 1:
        raise InputError("--sheet, --labels and --from-checks each work alone")
    folder = results_folder(suite.skill, settings)
    store = LabelStore(suite)
    size = settings.sample or labelling.ENOUGH
    if sheet := settings.sheet:
        rows = labelling.write_sheet(sheet, labelling.unlabelled(folder, store, size), suite.skill)
        progress.note(f"Wrote {rows} rows to {sheet}. Set each `passed` to true or false, then use --labels {sheet}.")
        return CommandResult()
    if settings.labels:
        progress.note(f"Took {labelling.take_sheet(settings.labels, folder, store)} labels.")
    elif not settings.from_checks and (settings.sample or progress.interactive):
        _ask_for_labels(store, labelling.unlabelled(folder, store, settings.sample), progress)
    samples = _checked(folder, size) if settings.from_checks else _labelled(store, progress)
    measured = _measure(samples, suite, settings, progress)
    _save(measured, calibrations_path(suite))
    return CommandResult([measured], describe(measured), Exit.INCOMPLETE if measured.ungraded else Exit.MEASURED)


def _ask_for_labels(store: LabelStore, items: Sequence[labelling.GradedAssertion], progress: Progress) -> None:
    for number, item in enumerate(items, 1):
        row = item.row(store.suite.skill)
        parts = (f"Prompt:\n{row.prompt}", row.given, row.work, f"Assertion: {row.assertion}")
        progress.note(f"\n── {number} of {len(items)} ──\n" + "\n\n".join(filter(None, parts)))
        answer = progress.choose("Does it hold? yes, no, skip or quit", ["y", "n", "s", "q"])
        if answer == "q":
            return
        if answer != "s":
            labelling.label(store, item, answer == "y")


def _measure(samples: Sequence[_LabelledSample], suite: Suite, settings: Settings, progress: Progress) -> Calibration:
    """Have the judge grade each sample twice, and compare its verdicts with the labels."""
    session = Session("calibrate", settings, progress)
    skill = suite.skill

    async def work() -> Calibration:
        model = await session.model(settings)
        folder = Workspace.chosen(settings.workspace).open(skill)
        metered = session.metered(model, session.costs(settings, skill.name, folder))
        judge = Judge(model, settings.judge_votes, session.cache(folder))
        progress.note(f"Asking {model.name} about {len(samples)} runs, twice each.")
        judged = await gather(partial(_judge_twice, sample, skill, judge, metered, progress) for sample in samples)
        return calibration(model.name, [row for rows in judged for row in rows], from_checks=settings.from_checks)

    return session.run(work, state_cost=True)


def _save(measured: Calibration, path: Path) -> None:
    """Store the calibration if anything was graded. One against typed checks never replaces one against labels."""
    stored = (files.read_if_present(path, Calibrations) or Calibrations(judges={})).judges
    earlier = stored.get(measured.judge_model)
    outranked = measured.source != "labels" and earlier and earlier.source == "labels"
    if not outranked and measured.ungraded < measured.labels:
        files.write(path, Calibrations(judges=stored | {measured.judge_model: measured}))


async def _judge_twice(
    sample: _LabelledSample, skill: Skill, judge: Judge, model: MeteredModel, progress: Progress
) -> list[tuple[bool, bool | None, bool | None]]:
    """For each of the sample's labels: the label, and the judge's first and second verdicts."""
    verdicts = []
    # The cache is by repeat, so a repeat that no run has gets an independent second opinion.
    for number in (sample.record.number, -sample.record.number):
        record = sample.record.model_copy(update={"number": number})
        async with model.metered_call("judge") as meter:
            grading = await grade(sample.case, sample.folder, record, skill=skill, judge=judge, meter=meter)
        verdicts.append({row.text: row.passed for row in grading.expectations})
        if grading.ungraded:
            progress.note_once(f"Left ungraded: {grading.ungraded[0].reason}")
    return [(label, verdicts[0].get(text), verdicts[1].get(text)) for text, label in sample.labels.items()]


def _labelled(store: LabelStore, progress: Progress) -> list[_LabelledSample]:
    """The runs that the user has labelled, without those whose input files the suite no longer has."""
    stored = store.read()
    labels = defaultdict[str, dict[str, bool]](dict)
    for (sample, text), passed in store.verdicts().items():
        labels[sample][text] = passed
    if not labels:
        raise InputError(
            "There are no labels yet. Run this in a terminal to give some, or use --sheet FILE and then --labels FILE."
        )
    cache = FixtureCache()
    today: dict[str, tuple[Fixture, ...]] = {}
    for hash_of in (cache.case_hash, cache.quick_case_hash, cache.unsealed_case_hash):
        today |= {hash_of(case): case.fixtures for case in store.suite.cases}
    samples = []
    stale = 0
    for sample, given in labels.items():
        folder = store.run_of(sample)
        record = folder.record()
        case = stored.cases.get(sample)
        if not (record and case):
            raise InputError(f"{store.path}: the run for {sample} is missing from {folder.path.parent}")
        fixtures = today.get(stored.input_hashes.get(sample, ""), ())
        if case.inputs and not fixtures:
            stale += len(given)
        else:
            samples.append(_LabelledSample(case.model_copy(update={"fixtures": fixtures}), folder, record, given))
    if not samples:
        raise InputError(
            f"{store.path}: every label is about input files that the suite no longer has. Label new runs."
        )
    if stale:
        progress.note(f"Left out, as their case or its input files have changed: {count(stale, 'label')}.")
    return samples


def _checked(folder: SkillFolder, size: int) -> Sequence[_LabelledSample]:
    """A sample of typed checks, each put to the judge as a sentence and labelled with the check's own result."""
    items = labelling.spread(list(labelling.graded_items(folder, lambda check: check.judge_can_verify)), size)
    if not items:
        raise InputError("--from-checks: no stored run has a check on text, files or tools. Run the suite first.")
    samples = []
    for item in items:
        sentence = Sentence(text=item.check.text, turn=item.check.turn)
        case = item.case.model_copy(update={"assertions": (sentence,)})
        samples.append(
            _LabelledSample(case, item.iteration.folder_of(item.run), item.run.record, {sentence.text: item.passed})
        )
    return samples
