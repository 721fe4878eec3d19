"""`--dry-run`: the requests that the run loop would get, counted and priced instead of run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from skill_evals.execution.reuse import RunCache
from skill_evals.execution.run_spec import RunRequest, RunSpec
from skill_evals.execution.runner import runs_to_majority
from skill_evals.judging import needs_judge
from skill_evals.planning.agents import PreparedAgent
from skill_evals.planning.plan import Plan
from skill_evals.records import Estimate, Role
from skill_evals.spending.cost_history import CostEstimator
from skill_evals.store.iteration import Iteration
from skill_evals.suites.model import Case, Query


@dataclass(frozen=True)
class FurtherWork:
    """The most that a study may add to its first requests, once it sees their results."""

    runs: Sequence[tuple[Case | Query, int]] = ()
    """How many runs each item may get, in arms that are not known yet."""
    questions: int = 0
    """Requests to the judge's model, beyond grading."""
    role: Role = "judge"
    may_confirm: bool = False
    """Still more runs, which are not estimated, would confirm a result that looks worse."""
    smallest_gain: float | None = None


def estimate(
    plan: Plan,
    agent: PreparedAgent,
    resumed: Iteration | None,
    requests: Sequence[RunRequest],
    further: FurtherWork,
    jobs: int,
) -> Estimate:
    """Leaves out the runs that `--resume` or `--reuse` would not make."""
    cache = RunCache(plan, resumed)
    finished = [run for run in (resumed.runs() if resumed else ()) if not run.record.failure]
    unclaimed = Counter[object](run.record.query if run.record.case is None else run.record.case for run in finished)
    counts: list[tuple[Case | Query, int]] = []
    reused = 0
    for request in requests:
        for arm in request.arms:
            spec = RunSpec(plan, agent, request, arm)
            stored = [run for number in request.numbers if (run := cache.find(spec, number))]
            records, limit = [run.record for run in stored], len(request.numbers)
            settled = request.until_majority and not runs_to_majority(plan.manifest.skill, records, limit)
            counts.append((request.item, 0 if settled else limit - len(stored)))
            reused += sum(run.origin is not None for run in stored)
            unclaimed[_key(request.item)] -= sum(run.origin is None for run in stored)
    counts += [(item, max(0, most - unclaimed[_key(item)])) for item, most in further.runs]

    judged = {case.key for case in plan.cases if needs_judge(case)}
    ungraded = sum(run.record.case in judged and not (run.grading and run.grading.complete) for run in finished)
    questions = further.questions + ungraded * plan.settings.judge_votes
    estimator = CostEstimator(plan.folder, plan.agent, plan.settings)
    steps = [(estimator.expected(item), count) for item, count in counts if count]
    steps += [(estimator.question(further.role), questions)] if questions else []
    seconds = sum(step.seconds * count for step, count in steps)
    return Estimate(
        skill=plan.manifest.skill,
        agent=plan.agent.label,
        model=plan.agent.model,
        cases=[case.key for case in plan.cases],
        arms=list(dict.fromkeys(arm.name for request in requests for arm in request.arms)),
        queries=len(plan.manifest.queries),
        case_runs=sum(count for item, count in counts if isinstance(item, Case)),
        query_runs=sum(count for item, count in counts if isinstance(item, Query)),
        stored_runs=len(finished) + reused,
        is_search=bool(further.runs),
        may_confirm=further.may_confirm,
        smallest_gain=further.smallest_gain,
        cost_usd=round(sum(step.cost * count for step, count in steps), 4),
        seconds=round(max([seconds / jobs, *(step.seconds for step, _ in steps)]), 1),
        basis="rough" if any(step.rough for step, _ in steps) else "history",
    )


def _key(item: Case | Query) -> str | int:
    return item.key if isinstance(item, Case) else item.number
