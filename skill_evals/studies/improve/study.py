"""`improve`: the search within a budget, its stored result, and `--apply`."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import ClassVar, Self

from skill_evals.analysis import stats
from skill_evals.changes.fingerprints import DependencyReader
from skill_evals.changes.measured import MeasuredSuite
from skill_evals.changes.skill_diff import diff, patch
from skill_evals.changes.suite_diff import diff_suites
from skill_evals.command_result import CommandResult
from skill_evals.errors import BudgetSpent, CommandStopped, Exit, InputError
from skill_evals.execution.dry_run import FurtherWork
from skill_evals.execution.run_spec import RunRequest
from skill_evals.execution.runner import IterationRunner
from skill_evals.progress import Progress
from skill_evals.records import Manifest, Versioned
from skill_evals.report.blocks import Page
from skill_evals.settings import Settings
from skill_evals.store import files
from skill_evals.store.iteration import Iteration
from skill_evals.studies.improve import report
from skill_evals.studies.improve.analysis import CaseGain, Improvement, smallest_gain
from skill_evals.studies.improve.plan import USUAL_GAIN, plan_search
from skill_evals.studies.improve.proposals import EditProposals, RoundProposer, stored_proposals
from skill_evals.studies.improve.search import ORIGINAL, BodySearch
from skill_evals.studies.improve.winner import winner_of
from skill_evals.studies.replay import RunSource, replay, stored_runs
from skill_evals.studies.searching.analysis import search_record
from skill_evals.studies.searching.rounds import SearchLimits
from skill_evals.studies.searching.split import tasks_of
from skill_evals.studies.searching.study import SearchStudy
from skill_evals.studies.suggest.edits import write_changes
from skill_evals.studies.suggest.proposer import EditProposer
from skill_evals.suites import bundle
from skill_evals.suites.bundles import working_copy
from skill_evals.suites.model import Suite
from skill_evals.suites.paths import shown
from skill_evals.wording import count
from skill_evals_runner.data import Data


class Finalist(Versioned):
    """finalist.json: the budget ended the rounds. Once the held-out cases may have run, no later round can follow."""

    kept: tuple[int, ...]


class BodyStudy(SearchStudy[Improvement]):
    """One arm for the skill as it is, and one for each edit that is measured."""

    kinds = ("improve",)
    stored_types: ClassVar[dict[str, type[Data]]] = {
        "improvement": Improvement,
        "edits": EditProposals,
        "finalist": Finalist,
    }
    result_type = Improvement

    @classmethod
    def planned(cls, suite: Suite, settings: Settings) -> Self:
        study = cls("improve", plan_search(suite, settings))
        study.arm_titles = ["the skill as it is", "each edit"]
        return study

    def _search(self, progress: Progress | None = None) -> BodySearch:
        limits = SearchLimits.recorded_in(self.plan.manifest.settings)
        return BodySearch(self.plan.cases, limits, self.plan.skill.bundle, (progress or Progress()).note)

    def requests(self) -> list[RunRequest]:
        return self._search().first_requests()

    def further_work(self, resumed: Iteration | None) -> FurtherWork:
        """Count as if every edit earned all its runs, and all but a round's first were measured on a new leader."""
        search = self._search()
        limits = search.limits
        each = limits.rounds * (limits.candidates * (limits.runs + 1) - 1)
        runs = [(case, each) for case in search.dev]
        runs += [(case, 2 * limits.held_out_runs) for case in search.held_out]
        gain = smallest_gain(search.held_out, limits.held_out_runs)
        return FurtherWork(runs, limits.rounds, "optimizer", may_confirm=True, smallest_gain=gain)

    def asks_first(self) -> bool:
        return not self.plan.settings.resume and (self.further_work(None).smallest_gain or 0) > USUAL_GAIN

    async def run(self, runner: IterationRunner) -> None:
        search = self._search(runner.progress)
        iteration = runner.iteration
        skill = self.plan.skill
        steering = count(len(search.dev), "development case")
        runner.progress.note(f"Searching on {steering}, with {len(search.held_out)} held out for the final test.")
        if not await _replay_if_closed(search, iteration) and runner.model:
            proposer = EditProposer(runner.model, skill.bundle, search.dev, search.held_out, skill.suite.cases)
            search.source = runner.run
            search.propose = RoundProposer(iteration, proposer)
            try:
                with runner.setting_aside(search.final_requests()):
                    await search.choose(search.limits)
            except BudgetSpent:
                if not search.winner:
                    raise
                files.write(_finalist_path(iteration), Finalist(kept=tuple(search.kept)))
                runner.progress.note(report.CUT_SHORT)
        await search.prove(runner.run)

    @classmethod
    def report(cls, iteration: Iteration, settings: Settings, progress: Progress) -> CommandResult:
        manifest = iteration.manifest()
        skill = bundle(iteration.snapshot_path, name=manifest.skill)
        search = BodySearch(manifest.cases, SearchLimits.recorded_in(manifest.settings), skill, lambda _: None)

        async def again(source: RunSource) -> None:
            if not await _replay_if_closed(search, iteration):
                search.source = source
                search.propose = partial(stored_proposals, iteration)
                await search.choose(search.limits)
            await search.prove(source)

        result = _result(iteration, search, replay(iteration, again), cls.was_applied(iteration))
        best = iteration.report_path("best.diff")
        if search.winner:
            changes = patch(search.skills[ORIGINAL], search.skills[search.winner])
            files.write(best, files.encode(report.patch_heading(result)) + changes)
        return cls.publish(iteration, result, report.next_step(result, best), Exit.MEASURED)

    @classmethod
    def in_words(cls, result: Improvement) -> tuple[Page, str]:
        return report.page(result), report.summary(result)

    @classmethod
    def apply(cls, result: Improvement, iteration: Iteration, suite: Suite) -> tuple[Improvement, str]:
        folder = suite.skill.path
        best = iteration.report_path("best.diff")
        if not result.kept:
            return result, "Nothing to apply: the skill stays as it is."
        if not result.proven:
            return result, f"Not applied. {report.next_step(result, best)}"
        tested = bundle(iteration.snapshot_path, name=result.skill)
        winner = winner_of(result, tested)
        today = working_copy(folder, private=suite.private)
        today = today.model_copy(update={"files": tuple(file for file in today.files if not file.ignored)})
        skill_changed = diff(today, tested) and diff(today, winner)
        changed = shown(folder) if skill_changed else _changed_case(iteration.manifest(), suite)
        if changed:
            advice = f"Undo that and use --resume --apply, or take what you want from {shown(best)}."
            raise InputError(f"Not applied: {changed} has changed since the search began. {advice}")
        lines = [
            f"Applied {count(len(result.kept), 'edit')} to {shown(folder)}.",
            *write_changes(folder, today, winner),
        ]
        return result.model_copy(update={"applied": True}), "\n".join(lines)


def _changed_case(manifest: Manifest, suite: Suite) -> str | None:
    """Name a case that has been edited since the search, whose proof holds only for the cases as they were.

    A case that has been added takes nothing from the proof.
    """
    shared = diff_suites(MeasuredSuite.of_manifest(manifest), DependencyReader(suite).measured()).cases
    for case in suite.cases:
        if case.key in shared and not shared[case.key].is_unchanged:
            return f"case {case.id}"
    return None


def _finalist_path(iteration: Iteration) -> Path:
    return iteration.report_path("finalist.json")


async def _replay_if_closed(search: BodySearch, iteration: Iteration) -> bool:
    """If the budget ended the rounds, take them as far as they went then, whatever the budget is now."""
    finalist = files.read_if_present(_finalist_path(iteration), Finalist)
    if not finalist:
        return False
    tell = search.tell
    search.tell = lambda _: None
    search.source = stored_runs(iteration)
    search.propose = partial(stored_proposals, iteration)
    with suppress(CommandStopped):
        await search.choose(search.limits)
    if tuple(search.kept) != finalist.kept:
        raise CommandStopped(f"{shown(iteration.path)}: runs that chose its winner are missing. Start a new search.")
    search.tell = tell
    return True


def _result(iteration: Iteration, search: BodySearch, stopped: str | None, applied: bool) -> Improvement:
    results = iteration.results()
    cases = search.cases
    kept = search.kept
    checked = search.regression
    before = search.rates(ORIGINAL, cases)
    after = search.rates(search.leader, cases)
    record = search_record(results, str(iteration.path), stopped, applied)
    if search.proven:  # The forecast that the suite is too small is then beside the point.
        forecast = results.manifest.design.get("forecast")
        record = record.model_copy(update={"notes": tuple(note for note in record.notes if note != forecast)})
    return Improvement(
        **dict(record),
        skill_path=results.manifest.skill_path or ".",
        proven=search.proven,
        held_out_tasks=len(tasks_of(search.held_out)),
        verdict=search.verdict,
        confirmations=checked.confirmations if checked else (),
        unconfirmed=checked.unchecked if checked else (),
        critical_losses=tuple(search.critical_losses),
        kept=tuple(kept),
        versions=tuple(search.versions),
        diff=diff(search.skills[ORIGINAL], search.skills[search.leader]),
        cases=tuple(
            CaseGain(
                key=case.key,
                case=case.label,
                split=case.split or "dev",
                before=stats.mean(old),
                after=stats.mean(new) if kept else None,
            )
            for case, old, new in zip(cases, before, after, strict=True)
        ),
        cut_short=_finalist_path(iteration).is_file(),
    )
