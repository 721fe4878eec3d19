"""`optimize` and `triggers --description`."""

from contextlib import suppress
from functools import partial
from typing import ClassVar

from skill_evals.analysis.wording import count
from skill_evals.command_result import CommandResult
from skill_evals.errors import CommandStopped, Exit, InputError
from skill_evals.execution.agents import PreparedAgent
from skill_evals.execution.estimate import FurtherWork
from skill_evals.execution.run_spec import RunRequest
from skill_evals.execution.runner import IterationRunner
from skill_evals.execution.skill import results_folder
from skill_evals.progress import Progress
from skill_evals.records import Manifest
from skill_evals.settings import Settings
from skill_evals.store import files
from skill_evals.store.iteration import Iteration
from skill_evals.studies.base import RunSource, Study, replay, run_study
from skill_evals.studies.optimize import report
from skill_evals.studies.optimize.analysis import KINDS, Search
from skill_evals.studies.optimize.apply import apply_winner
from skill_evals.studies.optimize.measuring import QueryRunner, described, description_arm, query_request
from skill_evals.studies.optimize.plan import plan_search, plan_trial, split_of
from skill_evals.studies.optimize.proposer import Proposals, Proposer, stored_proposals
from skill_evals.studies.optimize.result import search_result
from skill_evals.studies.optimize.search import DescriptionSearch, Propose, SearchLimits
from skill_evals.suites import bundle
from skill_evals.suites.model import Suite
from skill_evals.suites.paths import shown
from skill_evals_runner.agents import load_agent
from skill_evals_runner.data import Data
from skill_evals_runner.job import Bundle


def optimize(suite: Suite, settings: Settings, progress: Progress) -> CommandResult:
    """Search for a description or, with `--description`, try that one."""
    applies = settings.apply and not settings.dry_run
    latest = results_folder(suite.skill, settings).iterations("optimize")[-1:] if applies and settings.resume else []
    # Applying a finished search runs nothing, so it does not need that search's options again.
    if latest and DescriptionStudy.is_finished(latest[0]):
        return _apply(latest[0], suite, Exit.BAD_INPUT)
    study = DescriptionStudy(suite, settings)
    if warnings := sum(problem.severity == "warning" for problem in suite.problems):
        progress.note(f"`skill-lift check` has {count(warnings, 'warning')} for this skill.")
    result = run_study(study, progress)
    if applies and study.iteration and not result.stop:
        return _apply(study.iteration, suite, Exit.INCOMPLETE)
    return result


class DescriptionStudy(Study):
    """One arm for the skill's description, and one for each that challenges it."""

    kinds = KINDS
    stored_types: ClassVar[dict[str, type[Data]]] = {"search": Search, "proposals": Proposals}
    states_cost = False

    def __init__(self, suite: Suite, settings: Settings) -> None:
        if settings.description is None:
            super().__init__("optimize", plan_search(suite, settings))
        else:
            super().__init__("triggers", plan_trial(suite, settings, settings.description))
        self.arm_titles = []
        self._split, self._given = split_of(self.plan.manifest), self.plan.manifest.settings.get("description")

    def requests(self) -> list[RunRequest]:
        skill, split = self.plan.skill.bundle, self._split
        arms = [description_arm(skill, text) for text in (skill.description, *filter(None, [self._given]))]
        requests = [query_request(query, arm, self.plan.settings.runs) for query in split.dev for arm in arms]
        return requests + [query_request(query, arm, 1) for query in split.borrowed for arm in arms[1:]]

    def further_work(self, resumed: Iteration | None) -> FurtherWork:
        """As if no candidate were dropped. Runs that confirm the taking of a neighbour's query come on top."""
        split = self._split
        if self._given:
            return FurtherWork(may_confirm=bool(split.borrowed))
        limits = _limits(self.plan.manifest)
        tried = limits.rounds * limits.candidates
        sides = ((split.dev, tried * limits.runs), (split.borrowed, tried), (split.held_out, 2 * limits.held_out_runs))
        runs = [(query, most) for queries, most in sides for query in queries]
        return FurtherWork(runs, limits.rounds, "optimizer", may_confirm=bool(split.borrowed))

    def check(self, agent: PreparedAgent) -> None:
        """A warning that even the shortest description gets is one that no description can cure."""
        bare = self.plan.skill.bundle.model_copy(update={"description": "x", "files": ()})
        if warnings := load_agent(agent.spec.name).listing_warnings(agent.spec, [bare]):
            raise InputError(f"No description can change what this agent loads. {' '.join(warnings)}")

    async def run(self, runner: IterationRunner) -> None:
        skill, split, iteration, spec = self.plan.skill, self._split, runner.iteration, runner.agent.spec
        search = DescriptionSearch(skill.bundle.name, skill.bundle.description, split, runner.progress.note)
        propose: Propose = partial(stored_proposals, iteration)
        if runner.model:
            steering = count(len(split.dev), "development query", "development queries")
            runner.progress.note(f"Searching on {steering}; {len(split.held_out)} are held out for the verdict.")
            propose = Proposer(iteration, runner.model, skill, split.held_out)
        try:
            await _search(search, self.plan.manifest, skill.bundle, propose, runner.run)
        finally:
            # A longer description may overflow a listing that the original fitted in.
            if challenger := self._given or search.finalist or search.winner:
                staged = [described(skill.bundle, challenger), *skill.neighbours]
                warnings = load_agent(spec.name).listing_warnings(spec, staged)
                iteration.amend(notes=tuple(dict.fromkeys([*iteration.manifest().notes, *warnings])))

    @classmethod
    def report(cls, iteration: Iteration, settings: Settings, progress: Progress) -> CommandResult:
        manifest, applied = iteration.manifest(), False
        if manifest.design:
            skill = bundle(iteration.snapshot_path, name=manifest.skill)
            search = DescriptionSearch(skill.name, skill.description, split_of(manifest), lambda _: None)
            stopped = replay(iteration, partial(_search, search, manifest, skill, partial(stored_proposals, iteration)))
            with suppress(InputError):  # Only the earlier result knows this.
                applied = cls.stored_result(iteration, Search).applied
            result = search_result(iteration, search, stopped, applied)
        else:
            result = cls.stored_result(iteration, Search)
        harmful = settings.strict and result.kind == "description" and result.harmful
        return _publish(iteration, result, report.next_step(result), Exit.FAILED if harmful else Exit.MEASURED)


def _limits(manifest: Manifest) -> SearchLimits:
    return SearchLimits(**{name: manifest.settings[name] for name in ("rounds", "candidates", "runs", "held_out_runs")})


async def _search(
    search: DescriptionSearch, manifest: Manifest, skill: Bundle, propose: Propose, source: RunSource
) -> None:
    if given := manifest.settings.get("description"):
        await search.try_one(QueryRunner(skill, source), given, manifest.runs)
    else:
        await search.optimize(QueryRunner(skill, source), propose, _limits(manifest))


def _apply(iteration: Iteration, suite: Suite, refusal: Exit) -> CommandResult:
    """`refusal` is the exit code if the file has changed, which depends on whether this command spent anything."""
    search = DescriptionStudy.stored_result(iteration, Search)
    try:
        search, message = apply_winner(search, iteration.snapshot_path, suite.skill.path)
    except InputError as error:
        return _publish(iteration, search, str(error), refusal)
    return _publish(iteration, search, message, Exit.MEASURED)


def _publish(iteration: Iteration, search: Search, last_line: str | None, code: Exit) -> CommandResult:
    page = iteration.report_path("search.md")
    files.write(DescriptionStudy.result_path(iteration), search)
    files.write(page, report.render(search))
    lines = [report.summary(search), f"Report: {shown(page)}", *filter(None, [last_line])]
    return CommandResult([search], "\n".join(lines), code, CommandStopped(search.stopped) if search.stopped else None)
