"""What earlier iterations say about the cost and the time of the next run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from skill_evals.judging import needs_judge
from skill_evals.planning.plan import Plan
from skill_evals.records import PriceBasis, Priced, Role
from skill_evals.spending.budget import Work
from skill_evals.spending.cost_samples import CostSample, recent_samples
from skill_evals.spending.prices import flat_cost
from skill_evals.suites.model import Case, Query

RECENT_QUESTIONS = 50


class ArmInputs(NamedTuple):
    """One arm of a case or a query, as a run's record would name it."""

    skill_hash: str | None
    input_hash: str


@dataclass(frozen=True)
class Expected:
    """The likely cost and time of one run, with its grading."""

    cost: float
    seconds: float
    assumed: Mapping[Priced, float] = field(default_factory=dict)
    """The prices in it that are typical or the user's, and not from this skill's runs."""
    has_history: bool = False
    """Some of the cost is from this skill's runs."""
    before_edit: bool = False
    """The cost is that of runs from before an edit."""

    @property
    def basis(self) -> PriceBasis:
        if not self.assumed:
            return "history"
        return "mixed" if self.has_history else "rough"


ROUGH_CASE = Expected(0.40, 120)
ROUGH_QUERY = Expected(0.05, 10)
ROUGH_QUESTION = 0.03
"""One request to the judge or the optimizer."""
ROUGH_USER_TURNS = 3


class CostEstimator:
    """Learns from the recent runs of one skill on one agent, in every study.

    Any of them will do for an estimate. Only those with today's inputs give the budget a price.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._settings = plan.settings
        self._flat = flat_cost(plan.agent, plan.settings.prices)
        self._expected: dict[tuple[str | None, str | None], Expected] = {}

    def expected(self, item: Case | Query, arm: str | None = None) -> Expected:
        """The likely cost and time of one run, by this case's earlier runs or else by those of its kind.

        With the name of an arm, it goes by the runs of that arm, if there are any.
        """
        key = (_key(item), arm)
        if key not in self._expected:
            runs = [run for run in self._alike(item) if run.finished]
            of_arm = [run for run in runs if run.record.arm == arm]
            self._expected[key] = self._expect(item, of_arm or runs)
        return self._expected[key]

    def work(self, item: Case | Query, arms: Sequence[ArmInputs], grading: Work | None, capped: bool) -> Work:
        """What the budget reserves by, for runs in these arms. `grading` is the judge's work, if there is any."""
        unchanged = {arm.skill_hash: self._unchanged(item, arm) for arm in arms}
        runs = [run for of_arm in unchanged.values() for run in of_arm]
        judging = 0.0
        if grading and isinstance(item, Case):
            judged = [run.judging for run in runs if run.is_judged_as(self._plan.manifest, item)]
            judging = max(judged, default=0)
            grading = replace(grading, rough=judging or self._guess_judging(item))
        # A verdict that came from the cache says nothing about the price of today's.
        if grading and not judging:
            finished = dict.fromkeys(unchanged, 0)
        else:
            finished = {arm: sum(run.finished for run in of_arm) for arm, of_arm in unchanged.items()}
        typical = self._typical(item).cost
        work = Work(
            kind=(self._plan.folder, self._plan.agent, type(item)),
            rough=max(typical, self.expected(item).cost),
            case=_key(item),
            grading=grading,
            capped=capped,
            arms=tuple(arm.skill_hash for arm in arms),
            new_arms=frozenset(arm for arm, number in finished.items() if not number),
            priced=min(finished.values()) if isinstance(item, Query) else 0,
        )
        if any(finished.values()):
            work = replace(work, own=max(_agent_costs(runs)) + judging)
        elif self._flat is not None and isinstance(item, Query):
            work = replace(work, own=typical, new_arms=frozenset())
        return self._with_guess(work, item)

    def questions(self, item: Case | Query) -> int:
        """How often a run is likely to ask the judge's model, for grades and as its user."""
        if not isinstance(item, Case):
            return 0
        for_grades = self._settings.judge_votes if needs_judge(item) else 0
        as_user = ROUGH_USER_TURNS if item.needs.has_model_user else 0
        return for_grades + as_user

    def question(self, role: Role) -> Expected:
        """The likely cost of one request, by the latest ones in that role."""
        calls = (call for call in self._plan.folder.costs.read() if call.role == role)
        costs = [call.cost_usd for call in calls if call.cost_usd is not None]
        if not costs:
            return Expected(ROUGH_QUESTION, 0, {"question": ROUGH_QUESTION})
        return Expected(fmean(costs[-RECENT_QUESTIONS:]), 0, has_history=True)

    def _expect(self, item: Case | Query, samples: list[CostSample]) -> Expected:
        current = [run for run in samples if not run.predates_edit(self._plan.manifest, item)]
        samples = current or samples
        typical = self._typical(item)
        seconds = fmean(run.seconds for run in samples) if samples else typical.seconds
        costs = [run.record.cost_usd + run.judging for run in samples if run.record.cost_usd is not None]
        if costs:
            return Expected(fmean(costs), seconds, has_history=True, before_edit=not current)
        return replace(typical, seconds=seconds)

    def _typical(self, item: Case | Query) -> Expected:
        """What is assumed with no history."""
        rough = ROUGH_CASE if isinstance(item, Case) else ROUGH_QUERY
        agent = rough.cost if self._flat is None else self._flat
        questions = self.questions(item)
        assumed: dict[Priced, float] = {"case_run" if isinstance(item, Case) else "query_run": agent}
        if questions:
            assumed["question"] = ROUGH_QUESTION
        return replace(rough, cost=agent + ROUGH_QUESTION * questions, assumed=assumed)

    def _with_guess(self, work: Work, item: Case | Query) -> Work:
        """The work, with what it is likely to cost while it has no price."""
        costs = _agent_costs(self._alike(item))
        if costs:
            judging = work.grading.rough if work.grading else 0
            return replace(work, dearest=max(costs) + judging, before_edit=self.expected(item).before_edit)
        if self._flat is not None:
            return replace(work, dearest=self._typical(item).cost)
        return work

    def _guess_judging(self, case: Case) -> float:
        """The most that today's judge has cost for such a run, and at least a typical cost."""
        judge = self._plan.manifest.judge_model
        costs = [run.judging for run in self._alike(case) if run.manifest.judge_model == judge]
        return max([ROUGH_QUESTION * self.questions(case), *costs])

    def _unchanged(self, item: Case | Query, arm: ArmInputs) -> list[CostSample]:
        """The runs of known cost that had this arm's inputs. A query shares the price of those that ran beside it."""
        runs = self._by_inputs.get(arm.input_hash, [])
        if isinstance(item, Query):
            iterations = {run.manifest.created_at for run in runs}
            beside = [run for run in self._alike(item) if run.manifest.created_at in iterations]
            runs = [run for run in beside if run.record.skill_hash == arm.skill_hash]
        prices_hash = self._plan.manifest.prices_hash
        return [run for run in runs if run.record.cost_usd is not None and run.manifest.prices_hash == prices_hash]

    def _alike(self, item: Case | Query) -> list[CostSample]:
        """The runs of this case, whatever was edited since, or else those of its kind."""
        return self._by_case.get(_key(item)) or [run for run in self._samples if run.kind is type(item)]

    @cached_property
    def _samples(self) -> list[CostSample]:
        return recent_samples(self._plan)

    @cached_property
    def _by_case(self) -> dict[str | None, list[CostSample]]:
        """Queries are all under the key None."""
        runs = defaultdict(list)
        for run in self._samples:
            runs[run.record.case].append(run)
        return runs

    @cached_property
    def _by_inputs(self) -> dict[str | None, list[CostSample]]:
        runs = defaultdict(list)
        for run in self._samples:
            runs[run.record.input_hash].append(run)
        return runs


def _agent_costs(runs: Sequence[CostSample]) -> list[float]:
    return [run.record.cost_usd for run in runs if run.record.cost_usd is not None]


def _key(item: Case | Query) -> str | None:
    return item.key if isinstance(item, Case) else None
