"""`optimize` and `triggers --description`."""

from functools import partial
from typing import ClassVar, Self

from skill_evals.command_result import CommandResult
from skill_evals.errors import Exit, InputError
from skill_evals.execution.dry_run import FurtherWork
from skill_evals.execution.run_spec import RunRequest
from skill_evals.execution.runner import IterationRunner
from skill_evals.planning.agents import PreparedAgent
from skill_evals.planning.plan import Plan
from skill_evals.progress import Progress
from skill_evals.records import Manifest
from skill_evals.report.blocks import Page
from skill_evals.settings import Settings
from skill_evals.store.iteration import Iteration
from skill_evals.studies.optimize import report
from skill_evals.studies.optimize.analysis import KINDS, Search
from skill_evals.studies.optimize.apply import apply_winner
from skill_evals.studies.optimize.measuring import QueryRunner, described, description_arm, query_request
from skill_evals.studies.optimize.plan import plan_search, plan_trial, split_of
from skill_evals.studies.optimize.proposer import DescriptionProposer, Proposals, stored_proposals
from skill_evals.studies.optimize.result import search_result
from skill_evals.studies.optimize.search import DescriptionSearch, Propose
from skill_evals.studies.replay import RunSource, replay
from skill_evals.studies.searching.rounds import SearchLimits
from skill_evals.studies.searching.study import SearchStudy
from skill_evals.suites import bundle
from skill_evals.suites.model import Suite
from skill_evals.wording import count
from skill_evals_runner.agents import load_agent
from skill_evals_runner.data import Data
from skill_evals_runner.job import Bundle


class DescriptionStudy(SearchStudy[Search]):
    """One arm for the skill's description, and one for each that challenges it."""

    kinds = KINDS
    stored_types: ClassVar[dict[str, type[Data]]] = {"search": Search, "proposals": Proposals}
    result_type = Search

    @classmethod
    def planned(cls, suite: Suite, settings: Settings) -> Self:
        if settings.description is None:
            return cls("optimize", plan_search(suite, settings))
        return cls("triggers", plan_trial(suite, settings, settings.description))

    def __init__(self, command: str, plan: Plan) -> None:
        super().__init__(command, plan)
        self.arm_titles = []
        self._split = split_of(self.plan.manifest)
        self._given = self.plan.manifest.settings.get("description")

    def requests(self) -> list[RunRequest]:
        skill = self.plan.skill.bundle
        original = description_arm(skill, skill.description)
        runs = self.plan.settings.repeats
        if not self._given:
            return [query_request(query, original, runs) for query in self._split.dev]
        given = description_arm(skill, self._given)
        requests = []
        for query in self._split.dev:
            requests += [query_request(query, original, runs), query_request(query, given, runs)]
        return requests + [query_request(query, given, 1) for query in self._split.borrowed]

    def further_work(self, resumed: Iteration | None) -> FurtherWork:
        """Count as if no candidate were dropped. Runs that confirm the taking of a neighbour's query come on top."""
        split = self._split
        if self._given:
            return FurtherWork(may_confirm=bool(split.borrowed))
        limits = SearchLimits.recorded_in(self.plan.manifest.settings)
        tried = limits.rounds * limits.candidates
        runs = [(query, tried * limits.runs) for query in split.dev]
        runs += [(query, tried) for query in split.borrowed]
        runs += [(query, 2 * limits.held_out_runs) for query in split.held_out]
        return FurtherWork(runs, limits.rounds, "optimizer", may_confirm=bool(split.borrowed))

    def check(self, agent: PreparedAgent) -> None:
        """Refuse an agent that warns of even the shortest description, since no description can cure that."""
        bare = self.plan.skill.bundle.model_copy(update={"description": "x", "files": ()})
        if warnings := load_agent(agent.spec.name).listing_warnings(agent.spec, [bare]):
            raise InputError(f"No description can change what this agent loads. {' '.join(warnings)}")

    async def run(self, runner: IterationRunner) -> None:
        skill = self.plan.skill
        split = self._split
        iteration = runner.iteration
        spec = runner.agent.spec
        search = DescriptionSearch(skill.bundle.name, skill.bundle.description, split, runner.progress.note)
        propose: Propose = partial(stored_proposals, iteration)
        if runner.model:
            steering = count(len(split.dev), "development query", "development queries")
            runner.progress.note(f"Searching on {steering}; {len(split.held_out)} are held out for the verdict.")
            propose = DescriptionProposer(iteration, runner.model, skill, split.held_out)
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
        manifest = iteration.manifest()
        if manifest.design:
            skill = bundle(iteration.snapshot_path, name=manifest.skill)
            search = DescriptionSearch(skill.name, skill.description, split_of(manifest), lambda _: None)
            stopped = replay(iteration, partial(_search, search, manifest, skill, partial(stored_proposals, iteration)))
            result = search_result(iteration, search, stopped, cls.was_applied(iteration))
        else:
            result = cls.stored_result(iteration, Search)
        harmful = settings.strict and result.kind == "description" and result.harmful
        return cls.publish(iteration, result, report.next_step(result), Exit.FAILED if harmful else Exit.MEASURED)

    @classmethod
    def in_words(cls, result: Search) -> tuple[Page, str]:
        return report.page(result), report.summary(result)

    @classmethod
    def apply(cls, result: Search, iteration: Iteration, suite: Suite) -> tuple[Search, str]:
        return apply_winner(result, iteration.snapshot_path, suite.skill.path)


async def _search(
    search: DescriptionSearch, manifest: Manifest, skill: Bundle, propose: Propose, source: RunSource
) -> None:
    if given := manifest.settings.get("description"):
        await search.try_one(QueryRunner(skill, source), given, manifest.runs)
    else:
        await search.optimize(QueryRunner(skill, source), propose, SearchLimits.recorded_in(manifest.settings))
