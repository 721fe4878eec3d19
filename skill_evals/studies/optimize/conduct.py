"""Carrying out a search or a trial, and saying what it found."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from skill_evals.analysis.search import Asked, QueryChange, Search, SearchCost, tally
from skill_evals.analysis.triggers import Triggers, triggers
from skill_evals.analysis.wording import count
from skill_evals.errors import InputError
from skill_evals.execution.resume import find_rig, open_bench
from skill_evals.execution.runner import IterationRunner
from skill_evals.execution.session import Session
from skill_evals.records import WITH_SKILL, Call, Results
from skill_evals.studies.optimize.plan import SearchPlan
from skill_evals.studies.optimize.probes import ORIGINAL, Probes, arm_name, described
from skill_evals.studies.optimize.proposer import Proposer
from skill_evals.studies.optimize.search import DescriptionSearch
from skill_evals.suites.model import Query
from skill_evals_runner.agents import load_agent
from skill_evals_runner.job import AgentSpec, Bundle


@dataclass(frozen=True)
class Study:
    plan: SearchPlan
    bench: IterationRunner
    contest: DescriptionSearch

    @classmethod
    async def open(cls, lab: Session, plan: SearchPlan, reuse: bool) -> "Study":
        subject, skill = plan.subject, plan.subject.skill
        _require_descriptions_matter((await find_rig(lab, subject, plan.manifest)).spec, skill)
        # Of its own kind only: the runs that chose a search's winner must not go on to judge it in a trial.
        earlier = subject.folder.iterations(plan.kind)[::-1] if reuse else []
        bench = await open_bench(lab, subject, plan.manifest, prefix=plan.kind)
        contest = DescriptionSearch(
            skill.name, skill.description, plan.division, Probes(bench, earlier), lab.progress.note
        )
        return cls(plan, bench, contest)

    async def run(self, lab: Session) -> None:
        task, division, settings = self.plan.task, self.plan.division, self.plan.subject.settings
        if isinstance(task, str):
            return await self.contest.try_one(task, settings.runs)
        steering = count(len(division.dev), "development query", "development queries")
        lab.progress.note(f"Searching on {steering}; {len(division.held_out)} are held out for the verdict.")
        return await self.contest.optimize(Proposer(self.bench, await lab.model(settings), division.held_out), task)

    def result(self, stopped: str | None) -> Search:
        plan, contest, results = self.plan, self.contest, self.bench.iteration.results()
        manifest, skill = results.manifest, plan.subject.skill
        usable = [run.record for run in results.runs if not run.record.failure]
        asked = defaultdict[tuple[str, int | None], list[Asked]](list)
        for record in usable:
            asked[record.arm, record.query].append(record.triggered)
        challenger = plan.task if isinstance(plan.task, str) else contest.finalist or contest.winner
        new = arm_name(challenger, contest.original) if challenger else ""
        rows = [
            QueryChange(
                number=query.number,
                query=query.text,
                should_trigger=query.should_trigger,
                split=query.split if plan.kind == "optimize" else None,
                before=tally(skill.name, asked[ORIGINAL, query.number]),
                after=tally(skill.name, asked[new, query.number]),
            )
            for query in plan.division.own
        ]
        model = manifest.provenance.model or next((record.provenance.model for record in usable), None)
        return Search(
            kind=plan.kind,
            skill=skill.name,
            path=str(self.bench.iteration.path),
            original=contest.original,
            challenger=challenger,
            winner=contest.winner,
            verdict=contest.verdict,
            triggers=_accuracy(results, new, plan.division.own) if isinstance(plan.task, str) else None,
            candidates=tuple(contest.candidates.values()),
            queries=tuple(rows),
            neighbour_queries=len(plan.division.guards) + len(plan.division.last_guards),
            earlier_uses=plan.earlier_uses,
            notes=tuple(dict.fromkeys([*plan.manifest.notes, *self._listing_warnings(challenger)])),
            finished=stopped is None,
            stopped=stopped,
            cost=SearchCost(
                runs=sum(run.record.purpose != "reused" for run in results.runs),
                agent_usd=_total([call for call in results.calls if call.role == "agent"]),
                optimizer_usd=_total([call for call in results.calls if call.role == "optimizer"]),
                total_usd=_total(results.calls),
                priced_cost_usd=round(sum(call.cost_usd or 0 for call in results.calls), 6),
            ),
            provenance=manifest.provenance.model_copy(update={"model": model}),
            optimizer_model=manifest.judge_model,
            skill_hash=skill.hash,
            suite_hash=manifest.suite_hash,
            settings=manifest.settings,
        )

    def _listing_warnings(self, challenger: str | None) -> list[str]:
        """A longer description may overflow a listing that the original fitted in."""
        subject, spec = self.plan.subject, self.bench.rig.spec
        versions = [subject.skill, *([described(subject.skill, challenger)] if challenger else [])]
        agent = load_agent(spec.name)
        return [note for skill in versions for note in agent.listing_warnings(spec, [skill, *subject.neighbours])]


def _require_descriptions_matter(spec: AgentSpec, skill: Bundle) -> None:
    """A warning that even the shortest description gets is one that no description can cure."""
    bare = skill.model_copy(update={"description": "x", "files": ()})
    if warnings := load_agent(spec.name).listing_warnings(spec, [bare]):
        raise InputError(f"No description can change what this agent loads. {' '.join(warnings)}")


def _accuracy(results: Results, arm: str, queries: Sequence[Query]) -> Triggers:
    own = (run for run in results.runs if run.record.arm == arm)
    runs = [replace(run, record=run.record.model_copy(update={"arm": WITH_SKILL})) for run in own]
    return triggers(Results(results.name, results.manifest.model_copy(update={"queries": tuple(queries)}), runs))


def _total(calls: Sequence[Call]) -> float | None:
    costs = [call.cost_usd for call in calls if call.cost_usd is not None]
    return round(sum(costs), 6) if len(costs) == len(calls) else None
