"""Grading stored runs against today's assertions. No agent runs."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from skill_evals.analysis import analyse
from skill_evals.changes.fingerprints import DependencyReader
from skill_evals.changes.measured import MeasuredSuite
from skill_evals.changes.numbering import numbered_as
from skill_evals.changes.parts import describe_change
from skill_evals.changes.suite_diff import SuiteDiff, diff_suites
from skill_evals.errors import CommandStopped, GradingUnfinished, InputError
from skill_evals.execution.grader import IterationGrader
from skill_evals.execution.session import Session
from skill_evals.execution.tasks import gather
from skill_evals.execution.unconfined import check_scripts
from skill_evals.llm import backend_name
from skill_evals.planning.ignored_files import conceal_inputs
from skill_evals.planning.plan import chosen_evals, judge_model_for, storable
from skill_evals.planning.selection import require_sound
from skill_evals.planning.skill import SkillReader
from skill_evals.planning.suite_rights import suite_rights
from skill_evals.records import CaseDependencies, Dependencies, Manifest, Stop
from skill_evals.settings import Settings
from skill_evals.store.committed import read_calibration
from skill_evals.store.iteration import Iteration
from skill_evals.store.workspace import SkillFolder
from skill_evals.suites.model import Case, Suite
from skill_evals_runner.data import digest, first_few


@dataclass(frozen=True)
class _Regrading:
    """Which of an iteration's cases today's suite can grade."""

    suite: Suite
    """Today's, with the ids that the iteration knew."""
    reader: DependencyReader
    diff: SuiteDiff
    cases: Mapping[str, Case]
    """Those whose stored runs are what today's case would get, by key."""
    notes: list[str]
    """On each of the iteration's other cases."""
    without_runs: list[Case]
    """Today's cases that are new, or whose runs would differ."""

    @classmethod
    def of(cls, manifest: Manifest, today: Suite) -> "_Regrading":
        suite = numbered_as(manifest, today)
        require_sound(suite, [case for case in suite.cases if case.key in manifest.case_hashes])
        reader = DependencyReader(suite)
        diff = diff_suites(MeasuredSuite.of_manifest(manifest), reader.measured())
        by_key = {case.key: case for case in suite.cases}
        cases = {}
        notes = []
        for stored in manifest.cases:
            continued = diff.by_earlier_key.get(stored.key)
            skipped = f"Not graded again: case {stored.id} ({stored.name})"
            if continued is None:
                notes.append(f"{skipped} is no longer in the suite.")
            elif continued.changed_runs:
                notes.append(f"{skipped} would run differently now: {describe_change(continued.changed_runs)}.")
            else:
                cases[stored.key] = by_key[continued.after.key]
        asked = [case for case in suite.cases if case.key in diff.cases or not _was_left_out(case, manifest)]
        return cls(suite, reader, diff, cases, notes, [case for case in asked if case.key not in cases])


def _was_left_out(case: Case, manifest: Manifest) -> bool:
    """Whether a case that the iteration did not run was in its suite, or cannot be run at all."""
    unselected = manifest.unselected
    return bool(case.skipped) or case.key in unselected.cases or digest(case.prompt) in unselected.prompts


async def regrade(session: Session, suite: Suite, settings: Settings, iteration: Iteration) -> None:
    """Grade the iteration's runs again. Under `--strict`, it is a stop if one of today's cases has no runs there."""
    manifest = iteration.manifest()
    if not manifest.cases:
        raise InputError(f"{iteration.path}: has no case to grade")
    regrading = _Regrading.of(manifest, suite)
    for note in regrading.notes:
        session.progress.note(note)
    cases = regrading.cases
    skills = []
    with suppress(InputError):  # What rests on one of the skill's ignored files is then ungraded.
        skills.append(SkillReader().read(suite, context=manifest.context).bundle)
    conceal_inputs(regrading.suite, regrading.reader, skills, list(cases.values()), ())
    check_scripts(cases.values(), suite.skill, settings, session.progress)
    judge_model = judge_model_for(list(cases.values()), settings)
    costs = session.costs(settings, manifest.skill, SkillFolder.of(iteration), iteration.name)
    model = session.metered(await session.model(settings), costs) if judge_model else None

    with iteration.claimed():
        grader = IterationGrader(
            iteration=iteration,
            skill=suite.skill,
            model=model,
            votes=settings.judge_votes,
            cache=session.cache(SkillFolder.of(iteration)),
            slots=session.scheduler.grading,
            renderer=session.renderer,
            sandbox=settings.sandbox,
            suite_rights=suite_rights(suite, settings, SkillFolder.of(iteration).path),
        )
        for damage in iteration.set_aside_damaged(runs=False):
            session.progress.note(f"warning: this is damaged, so it is set aside: {damage}")
        reworded_falls = _reworded_falls(iteration, regrading.diff)
        # The mark is written first and cleared last, so that it is true even after kill -9.
        stop_of_runs = manifest.stop if manifest.stop and manifest.stop.kind != "grading" else None
        iteration.amend(stop=stop_of_runs or Stop.of(GradingUnfinished()))
        runs = [run for run in iteration.runs() if run.record.case in cases]
        if settings.pairwise and (settings.rejudge or judge_model != manifest.judge_model):
            # Otherwise a stop would leave the choices of two judges side by side.
            iteration.remove_preferences(cases)
        if settings.rejudge and stop_of_runs:  # It has no mark, so `--resume` would keep what a stop left unjudged.
            for run in runs:
                iteration.folder_of(run).set_aside_grading()
        await gather(partial(grader.grade, cases[str(run.record.case)], run) for run in runs)
        if settings.pairwise and manifest.baseline_arm:
            await grader.compare(list(cases.values()), runs, manifest.baseline_arm, again=True)
        regraded = _as_regraded(manifest, regrading, settings, judge_model)
        iteration.save_manifest(regraded.model_copy(update={"stop": stop_of_runs, "reworded_falls": reworded_falls}))

    if settings.strict and regrading.without_runs:
        ids = first_few([str(case.id) for case in regrading.without_runs])
        raise CommandStopped(f"These cases are new or changed, so they have no runs to grade: {ids}.")


def _reworded_falls(iteration: Iteration, diff: SuiteDiff) -> tuple[tuple[str, str], ...]:
    """Today's assertions that take the place of ones that broke against the pin. Grading must not erase the break."""
    manifest = iteration.manifest()
    if manifest.pin is None:  # An old version or a first model has runs, which are graded again too.
        return ()
    falls = []
    for key, name in analyse(iteration.results()).fallen:
        case = diff.by_earlier_key.get(key or "")
        was_reworded = (key, name) in manifest.reworded_falls
        if case is None or case.changed_runs:  # Its grades stay as they are.
            if was_reworded:
                falls.append((str(key), name))
        elif was_reworded or name not in case.comparable.values():
            falls += [(case.before.key, heir) for heir in case.assertions.heirs(name)]
    return tuple(falls)


def _as_regraded(manifest: Manifest, regrading: _Regrading, settings: Settings, judge_model: str | None) -> Manifest:
    """The manifest with the assertions and the judge that its grades are now of."""
    changes = {
        "cases": tuple(storable(regrading.cases.get(case.key, case)) for case in manifest.cases),
        "suite_hash": _suite_hash(manifest, regrading),
        "dependencies": _dependencies(manifest.dependencies, regrading),
        "evals_file": chosen_evals(regrading.suite, settings) or manifest.evals_file,
        "judge": backend_name(settings) if judge_model else manifest.judge,
        "judge_model": judge_model or manifest.judge_model,
        "calibration": read_calibration(regrading.suite, judge_model),
        "settings": manifest.settings | {"judge_votes": settings.judge_votes},
        "strict": settings.strict,
        "not_regraded": tuple(regrading.notes),
    }
    return manifest.model_copy(update=changes)


def _suite_hash(manifest: Manifest, regrading: _Regrading) -> str:
    # A stored query names its files where they were then, and they may have moved or gone.
    files = {query.text: query.fixtures for query in regrading.suite.queries}
    queries = [query.model_copy(update={"fixtures": files.get(query.text, ())}) for query in manifest.queries]
    suite_hash = regrading.reader.fixtures.suite_hash(list(regrading.cases.values()), queries)
    # Skipped cases still count in the scores, so this is not the same suite as one without them.
    skipped = [manifest.case_hashes[case.key] for case in manifest.cases if case.key not in regrading.cases]
    return digest(suite_hash, *skipped) if skipped else suite_hash


def _dependencies(stored: Dependencies, regrading: _Regrading) -> Dependencies:
    """The grades now depend on today's assertions. The runs themselves are as they were."""
    cases = dict(stored.cases)
    for key in cases.keys() & regrading.cases.keys():
        cases[key] = CaseDependencies(runs=cases[key].runs, grades=regrading.reader.of_grades(regrading.cases[key]))
    return stored.model_copy(update={"cases": cases})
