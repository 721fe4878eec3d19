"""`--dry-run` for a benchmark, whose runs depend on its results: the likely cost, and the most."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress

from skill_evals.analysis.sampling.forecast import Habits, likely_runs
from skill_evals.analysis.sampling.most import most_requested, still_open
from skill_evals.analysis.sampling.wants import Item, Place
from skill_evals.errors import InputError
from skill_evals.execution.dry_run import cases_to_list, count_ungraded, in_all
from skill_evals.execution.edit_coverage import EditQuestion
from skill_evals.execution.reuse import RunCache
from skill_evals.execution.run_spec import Arm, RunRequest, RunSpec
from skill_evals.planning.agents import PreparedAgent
from skill_evals.planning.plan import Plan
from skill_evals.records import WITH_SKILL, Estimate, Results, StoredRun
from skill_evals.spending.cost_history import CostEstimator, Expected
from skill_evals.spending.cost_samples import RECENT
from skill_evals.store.iteration import Iteration
from skill_evals.suites.model import Case, Query


def estimate_benchmark(
    plan: Plan, agent: PreparedAgent, resumed: Iteration | None, arms: Sequence[Arm], jobs: int
) -> Estimate:
    """Count and price the runs that are likely and those that are possible, without those that are stored."""
    manifest = plan.manifest
    items: dict[Item, Case | Query] = {case.key: case for case in plan.cases}
    items |= {query.number: query for query in manifest.queries}
    stored = _stored_runs(plan, agent, resumed, items, arms)
    wanted = likely_runs(manifest, Habits(_latest_results(plan)), stored)
    likely = [place for place in wanted if place not in stored]
    most = still_open(manifest, stored)

    # A stored run counts if it is the iteration's own, or if `--reuse` is likely to take it.
    own = {Place.of(run.record) for run in resumed.runs()} if resumed else set()
    kept = {place: stored[place] for place in (*own, *wanted) if place in stored}
    pricing = _Pricing(plan, items, jobs, resumed)
    expected = pricing.of(likely, kept)
    ceiling = pricing.of(most.requested, stored if most.requested else kept)
    both = in_all([(expected, 1), (ceiling, 1)], jobs)
    return Estimate(
        skill=manifest.skill,
        agent=plan.agent.label,
        model=plan.agent.model,
        cases=cases_to_list(plan, resumed, {place.item for place in (*likely, *most.requested)}),
        arms=list(manifest.arms),
        queries=len(manifest.asked_queries),
        case_runs=_of_cases(most.requested),
        query_runs=len(most.requested) - _of_cases(most.requested),
        questions=pricing.of_the_edit,
        stored_runs=len(kept),
        may_confirm=bool(most.confirmation),
        cost_usd=round(ceiling.cost, 4),
        seconds=round(ceiling.seconds, 1),
        basis=both.basis,
        assumed_usd=dict(both.assumed),
        before_edit=both.before_edit,
        likely_case_runs=_of_cases(likely),
        likely_query_runs=len(likely) - _of_cases(likely),
        likely_cost_usd=round(expected.cost, 4),
        likely_seconds=round(expected.seconds, 1),
        confirmation_runs=sum(limit.runs for limit in most.confirmation),
        confirmation_cost_usd=round(sum(pricing.dearest(limit.items) * limit.runs for limit in most.confirmation), 4),
    )


class _Pricing:
    """Prices runs by the skill's history, with the judge's work on them and on the stored ones."""

    def __init__(self, plan: Plan, items: Mapping[Item, Case | Query], jobs: int, resumed: Iteration | None) -> None:
        self._plan = plan
        self._items = items
        self._jobs = jobs
        self._estimator = CostEstimator(plan)
        self.of_the_edit = 0 if resumed and resumed.manifest().edited_rules else EditQuestion(plan).requests
        """The questions on whether the cases test the edit."""
        preferences = resumed.results().preferences if resumed and plan.settings.pairwise else []
        self._compared = {(each.case, each.number) for each in preferences if each.skill_first and each.skill_second}

    def of(self, places: Sequence[Place], kept: Mapping[Place, StoredRun]) -> Expected:
        counts = Counter((place.item, place.arm) for place in places)
        steps = [(self._estimator.expected(self._items[item], arm), runs) for (item, arm), runs in counts.items()]
        questions = count_ungraded(self._plan, list(kept.values())) * self._plan.settings.judge_votes
        questions += self.of_the_edit + 2 * self._pairs_to_compare([*places, *kept])
        if questions:
            steps.append((self._estimator.question("judge"), questions))
        return in_all(steps, self._jobs)

    def dearest(self, items: Sequence[Item]) -> float:
        """The cost of one run of the dearest of these."""
        return max(self._estimator.expected(self._items[item], WITH_SKILL).cost for item in items)

    def _pairs_to_compare(self, places: Sequence[Place]) -> int:
        manifest = self._plan.manifest
        if not (self._plan.settings.pairwise and manifest.baseline_arm):
            return 0
        requested = [place for place in places if place.number < manifest.first_fresh_run]
        return len({(item, number) for item, _, number in requested if isinstance(item, str)} - self._compared)


def _stored_runs(
    plan: Plan, agent: PreparedAgent, resumed: Iteration | None, items: Mapping[Item, Case | Query], arms: Sequence[Arm]
) -> dict[Place, StoredRun]:
    """The finished runs of the iteration that goes on, and those that `--reuse` could take."""
    stored = {Place.of(run.record): run for run in (resumed.runs() if resumed else ()) if not run.record.failure}
    if not plan.settings.reuse:
        return stored
    cache = RunCache(plan, resumed)
    by_name = {arm.name: arm for arm in arms}
    for want in most_requested(plan.manifest):
        item = items[want.item]
        has_pairs = isinstance(item, Case) and plan.manifest.sampling != "lazy"
        together = [by_name[name] for name in (plan.manifest.arms if has_pairs else [want.arm])]
        spec = RunSpec(plan, agent, RunRequest(item, together, want.numbers), by_name[want.arm])
        for place in want.places:
            found = None if place in stored else cache.find(spec, place.number)
            if found:
                record = found.record.model_copy(update=spec.identity())
                stored[place] = StoredRun(str(found.origin), record, found.folder.grading())
    return stored


def _latest_results(plan: Plan) -> list[Results]:
    """The skill's last iterations on this agent and model, newest first. A damaged one is left out."""
    iterations = [pair for pair in plan.folder.readable_iterations() if plan.agent.made(pair[1])]
    latest = []
    for iteration, manifest in iterations[:RECENT]:
        with suppress(InputError):
            latest.append(Results(iteration.name, manifest, iteration.runs()))
    return latest


def _of_cases(places: Sequence[Place]) -> int:
    return sum(isinstance(place.item, str) for place in places)
