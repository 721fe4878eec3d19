"""Grading stored runs against today's assertions. No agent runs."""

from functools import partial

from skill_evals.changes.fingerprints import DependencyReader
from skill_evals.errors import CommandStopped, InputError
from skill_evals.execution.grader import IterationGrader
from skill_evals.execution.session import Session
from skill_evals.execution.tasks import gather
from skill_evals.llm import backend_name
from skill_evals.planning.plan import chosen_evals, judge_model_for, storable
from skill_evals.planning.selection import require_sound
from skill_evals.records import UNFINISHED_GRADING
from skill_evals.settings import Settings
from skill_evals.store.committed import read_calibration
from skill_evals.store.iteration import Iteration
from skill_evals.store.workspace import SkillFolder
from skill_evals.suites.model import Case, Suite
from skill_evals_runner.data import digest, first_few

SKIPPED = "Not graded again: case"


async def regrade(session: Session, suite: Suite, settings: Settings, iteration: Iteration) -> None:
    manifest, reader = iteration.manifest(), DependencyReader(suite)
    fixtures = reader.fixtures
    if not manifest.cases:
        raise InputError(f"{iteration.path}: has no case to grade")
    today = {case.key: case for case in suite.cases if case.key in manifest.case_hashes}
    require_sound(suite, today.values())
    cases: dict[str | None, Case] = {
        key: case for key, case in today.items() if fixtures.case_hash(case) == manifest.case_hashes[key]
    }
    skipped = [
        f"{SKIPPED} {case.id} ({case.name}) "
        + ("has a different prompt, fixtures or setup now." if case.key in today else "is no longer in the suite.")
        for case in manifest.cases
        if case.key not in cases
    ]
    for note in skipped:
        session.progress.note(note)
    dependencies = reader.regraded(manifest.dependencies, cases.values())
    judge_model = judge_model_for(list(cases.values()), settings)
    costs = session.costs(settings, manifest.skill, SkillFolder(iteration.path.parent), iteration.name)
    model = session.metered(await session.model(settings), costs) if judge_model else None
    grader = IterationGrader(
        iteration, suite.skill, model, settings.judge_votes, session.scheduler.grading, session.renderer
    )

    with iteration.claimed():
        for damage in iteration.set_aside_damaged(runs=False):
            session.progress.note(f"warning: this is damaged, so it is set aside: {damage}")
        stopped = None if manifest.stopped == UNFINISHED_GRADING else manifest.stopped
        iteration.amend(stopped=stopped or UNFINISHED_GRADING)
        runs = [run for run in iteration.runs() if run.record.case in cases]
        await gather(partial(grader.grade, cases[run.record.case], run) for run in runs)
        if settings.pairwise and manifest.baseline_arm:
            await grader.compare(list(cases.values()), runs, manifest.baseline_arm)
        graded = [cases.get(case.key, case) for case in manifest.cases]
        # A stored query names its files where they were then, and they may have moved or gone.
        files = {query.text: query.fixtures for query in suite.queries}
        queries = [query.model_copy(update={"fixtures": files.get(query.text, ())}) for query in manifest.queries]
        suite_hash = fixtures.suite_hash([case for case in graded if case.key in cases], queries)
        if kept := [manifest.case_hashes[case.key] for case in graded if case.key not in cases]:
            # Skipped cases still count in the scores, so this is not the same suite as one without them.
            suite_hash = digest(suite_hash, *kept)
        changes = {
            "stopped": stopped,
            "cases": tuple(map(storable, graded)),
            "suite_hash": suite_hash,
            "dependencies": dependencies,
            "evals_file": chosen_evals(suite, settings) or manifest.evals_file,
            "judge": backend_name(settings) if judge_model else manifest.judge,
            "judge_model": judge_model or manifest.judge_model,
            "calibration": read_calibration(suite, judge_model),
            "settings": manifest.settings | {"judge_votes": settings.judge_votes},
            "strict": settings.strict,
            "notes": (*(note for note in manifest.notes if not note.startswith(SKIPPED)), *skipped),
        }
        iteration.save_manifest(manifest.model_copy(update=changes))
    # An iteration that did not record which cases it left out cannot show that one is new.
    expected = (case for case in suite.cases if case.key in today or manifest.unselected)
    left_out = manifest.unselected.cases if manifest.unselected else {}
    missing = [str(case.id) for case in expected if case.key not in cases and case.key not in left_out]
    if settings.strict and missing:
        raise CommandStopped(f"These cases are new or changed, so they have no runs to grade: {first_few(missing)}.")
