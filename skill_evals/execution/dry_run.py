"""`--dry-run`: the requests that the run loop would get, counted and priced instead of run."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from skill_evals.execution.reuse import RunCache
from skill_evals.execution.run_spec import RunRequest, RunSpec
from skill_evals.judging import needs_judge
from skill_evals.planning.agents import PreparedAgent
from skill_evals.planning.plan import Plan
from skill_evals.records import Estimate, Role, RunRecord, StoredRun
from skill_evals.spending.cost_history import CostEstimator, Expected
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


@dataclass(frozen=True)
class _RunCounts:
    """The runs that a command would make, and those that it would not have to."""

    to_make: list[tuple[Case | Query, int]]
    reused: int
    """Taken from other iterations."""

    def of_kind(self, kind: type[Case | Query]) -> int:
        return sum(count for item, count in self.to_make if isinstance(item, kind))


def estimate(
    plan: Plan,
    agent: PreparedAgent,
    resumed: Iteration | None,
    requests: Sequence[RunRequest],
    further: FurtherWork,
    jobs: int,
) -> Estimate:
    """Count and price the requests, without the runs that `--resume` or `--reuse` would not make."""
    stored = resumed.runs() if resumed else []
    finished = [run for run in stored if not run.record.failure]
    specs = [RunSpec(plan, agent, request, arm) for request in requests for arm in request.arms]
    runs = _count_runs(specs, further, RunCache(plan, resumed), finished)
    questions = further.questions + count_ungraded(plan, finished) * plan.settings.judge_votes
    expected = _expect(plan, runs, questions, further.role, jobs)
    return Estimate(
        skill=plan.manifest.skill,
        agent=plan.agent.label,
        model=plan.agent.model,
        cases=cases_to_list(plan, resumed, {_key(item) for item, count in runs.to_make if count}),
        arms=list(dict.fromkeys(spec.arm.name for spec in specs)),
        queries=len(plan.manifest.asked_queries),
        case_runs=runs.of_kind(Case),
        query_runs=runs.of_kind(Query),
        questions=further.questions,
        stored_runs=len(finished) + runs.reused,
        is_search=bool(further.runs),
        may_confirm=further.may_confirm,
        smallest_gain=further.smallest_gain,
        cost_usd=round(expected.cost, 4),
        seconds=round(expected.seconds, 1),
        basis=expected.basis,
        assumed_usd=dict(expected.assumed),
        before_edit=expected.before_edit,
    )


def cases_to_list(plan: Plan, resumed: Iteration | None, to_run: Collection[str | int]) -> list[str]:
    """The keys of the cases that an estimate names. With `--resume`, a case that needs no more runs is left out."""
    if resumed is None:
        return [case.key for case in plan.cases]
    return [case.key for case in plan.cases if case.key in to_run]


def _count_runs(
    specs: Sequence[RunSpec], further: FurtherWork, cache: RunCache, finished: Sequence[StoredRun]
) -> _RunCounts:
    """Count the runs that are missing. A finished run that no request claims was part of the further work."""
    unclaimed = Counter(_key_of_record(run.record) for run in finished)
    to_make = []
    reused = 0
    for spec in specs:
        request = spec.request
        lacking = len(request.numbers)
        for number in request.numbers:
            found = cache.find(spec, number)
            if not found:
                continue
            lacking -= 1
            if found.origin is None:
                unclaimed[_key(request.item)] -= 1
            else:
                reused += 1
        to_make.append((request.item, lacking))
    for item, most in further.runs:
        to_make.append((item, max(0, most - unclaimed[_key(item)])))
    return _RunCounts(to_make, reused)


def count_ungraded(plan: Plan, finished: Sequence[StoredRun]) -> int:
    """How many of the stored runs the judge has yet to grade."""
    judged_cases = {case.key for case in plan.cases if needs_judge(case)}
    judged_runs = [run for run in finished if run.record.case in judged_cases]
    return sum(not (run.grading and run.grading.complete) for run in judged_runs)


def _expect(plan: Plan, runs: _RunCounts, questions: int, role: Role, jobs: int) -> Expected:
    estimator = CostEstimator(plan)
    steps = [(estimator.expected(item), count) for item, count in runs.to_make if count]
    if questions:
        steps.append((estimator.question(role), questions))
    return in_all(steps, jobs)


def in_all(steps: Sequence[tuple[Expected, int]], jobs: int) -> Expected:
    """The cost and time of so many of each step. However many jobs there are, it takes as long as the longest."""
    total_seconds = sum(step.seconds * count for step, count in steps)
    longest = max((step.seconds for step, _ in steps), default=0)
    return Expected(
        cost=sum(step.cost * count for step, count in steps),
        seconds=max(total_seconds / jobs, longest),
        assumed={work: price for step, _ in steps for work, price in step.assumed.items()},
        has_history=any(step.has_history for step, _ in steps),
        before_edit=any(step.before_edit for step, _ in steps),
    )


def _key(item: Case | Query) -> str | int:
    return item.key if isinstance(item, Case) else item.number


def _key_of_record(record: RunRecord) -> str | int | None:
    return record.query if record.case is None else record.case
