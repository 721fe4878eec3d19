"""What earlier iterations say about the cost and the time of the next run."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean

from skill_evals.errors import InputError
from skill_evals.judging import needs_judge
from skill_evals.planning.agents import AgentConfig
from skill_evals.records import Results, Role
from skill_evals.settings import Settings
from skill_evals.spending.budget import Work
from skill_evals.spending.prices import flat_cost
from skill_evals.store.iteration import Iteration
from skill_evals.store.workspace import SkillFolder
from skill_evals.suites.model import Case, Query

RECENT = 3
RECENT_QUESTIONS = 50


@dataclass(frozen=True)
class _CostSample:
    """An earlier run."""

    case: str | None
    cost: float | None
    """The agent's, if it is known."""
    judging: float
    judge: str | None
    seconds: float
    finished: bool
    """False if its ceiling stopped it, which shows only that the case costs more than that."""

    @property
    def kind(self) -> type:
        return Query if self.case is None else Case


@dataclass
class _Summary:
    """The earlier runs of cases, or of queries, whose cost is known. Queries are all under the key None."""

    dearest: dict[str | None, float] = field(default_factory=dict)
    finished: Counter[str | None] = field(default_factory=Counter)
    dearest_judging: dict[str | None, float] = field(default_factory=dict)
    """By the judge's model."""

    @classmethod
    def of(cls, runs: list[_CostSample]) -> "_Summary":
        summary = cls()
        for run in runs:
            if run.cost is not None:
                summary.dearest[run.case] = max(summary.dearest.get(run.case, 0), run.cost)
                if run.finished:
                    summary.finished[run.case] += 1
            if run.judging:
                summary.dearest_judging[run.judge] = max(summary.dearest_judging.get(run.judge, 0), run.judging)
        return summary


@dataclass(frozen=True)
class Expected:
    """The likely cost and time of one run, with its grading."""

    cost: float
    seconds: float
    rough: bool = False
    """The cost is a typical figure, not this skill's."""


ROUGH_CASE = Expected(0.40, 120, rough=True)
ROUGH_QUERY = Expected(0.05, 10, rough=True)
ROUGH_QUESTION = 0.03
"""One request to the judge or the optimizer."""
ROUGH_USER_TURNS = 3


class CostEstimator:
    """Learns from the recent runs of one skill on one agent, in every study."""

    def __init__(self, folder: SkillFolder, agent: AgentConfig, settings: Settings) -> None:
        self._folder = folder
        self._agent = agent
        self._settings = settings
        self._expected: dict[str | None, Expected] = {}

    def expected(self, item: Case | Query) -> Expected:
        """The likely cost and time of one run, by this case's earlier runs or else by those of its kind."""
        key = _key(item)
        if key not in self._expected:
            runs = self._samples.get(key) or self._samples.get(type(item), [])
            self._expected[key] = self._expect(item, [run for run in runs if run.finished])
        return self._expected[key]

    def work(self, item: Case | Query, judge: str | None, grading: Work | None, capped: bool) -> Work:
        """What the budget reserves by. `grading` is the work of `judge`, if this item needs any."""
        history = self._summaries[type(item)]
        expected = self.expected(item).cost
        if grading:
            rough = ROUGH_QUESTION * self.questions(item)
            grading = replace(grading, rough=history.dearest_judging.get(judge, rough))
        work = Work((self._folder, self._agent, type(item)), expected, _key(item), grading=grading, capped=capped)
        # A verdict that came from the cache, or from another judge, says nothing about the price of today's.
        judge_is_new = grading is not None and judge not in history.dearest_judging
        if judge_is_new or not history.dearest:
            if flat_cost(self._agent, self._settings.prices) is None:
                return work
            return replace(work, dearest=expected)
        judging = grading.rough if grading else 0
        return replace(
            work,
            own=history.dearest[work.case] + judging if history.finished[work.case] else None,
            dearest=max(history.dearest.values()) + judging,
            priced=len(history.finished) if isinstance(item, Case) else history.finished.total(),
        )

    def questions(self, item: Case | Query) -> int:
        """How often a run is likely to ask the judge's model, for grades and as its user."""
        if not isinstance(item, Case):
            return 0
        for_grades = self._settings.judge_votes if needs_judge(item) else 0
        as_user = ROUGH_USER_TURNS if item.needs.has_model_user else 0
        return for_grades + as_user

    def question(self, role: Role) -> Expected:
        """The likely cost of one request, by the latest ones in that role."""
        calls = (call for call in self._folder.costs.read() if call.role == role)
        costs = [call.cost_usd for call in calls if call.cost_usd is not None]
        if not costs:
            return Expected(ROUGH_QUESTION, 0, rough=True)
        return Expected(fmean(costs[-RECENT_QUESTIONS:]), 0)

    def _expect(self, item: Case | Query, samples: list[_CostSample]) -> Expected:
        rough = ROUGH_CASE if isinstance(item, Case) else ROUGH_QUERY
        costs = [run.cost + run.judging for run in samples if run.cost is not None]
        seconds = fmean(run.seconds for run in samples) if samples else rough.seconds
        if costs:
            return Expected(fmean(costs), seconds)
        flat = flat_cost(self._agent, self._settings.prices)
        judging = ROUGH_QUESTION * self.questions(item)
        return Expected(judging + (rough.cost if flat is None else flat), seconds, rough=True)

    @cached_property
    def _summaries(self) -> dict[type, _Summary]:
        return {kind: _Summary.of(self._samples.get(kind, [])) for kind in (Case, Query)}

    @cached_property
    def _samples(self) -> dict[object, list[_CostSample]]:
        """The runs of the recent iterations, by case key and also by kind: `Case` or `Query`."""
        samples: dict[object, list[_CostSample]] = defaultdict(list)
        taken = Counter[type]()
        stored = self._folder.readable_iterations("[!.]*")
        for iteration, manifest in sorted(stored, key=lambda pair: pair[1].created_at, reverse=True):
            # Each kind has its own window, so that a day's work on triggers does not push the cases out.
            kinds = {type(item) for item in (*manifest.cases, *manifest.queries) if taken[type(item)] < RECENT}
            if not (kinds and self._agent.made(manifest)):
                continue
            runs = [run for run in self._samples_in(iteration) if run.kind in kinds]
            for run in runs:
                samples[run.kind].append(run)
                if run.case:
                    samples[run.case].append(run)
            taken.update({run.kind for run in runs if run.finished})
        return samples

    def _samples_in(self, iteration: Iteration) -> Iterator[_CostSample]:
        """The iteration's runs that say something about cost. An estimate can do without a damaged iteration."""
        try:
            results = iteration.results()
        except InputError:
            return
        judging = self._judging_costs(results)
        for run in results.runs:
            record = run.record
            if record.seconds is None or (record.failure and record.failure.kind != "ceiling"):
                continue
            yield _CostSample(
                case=record.case,
                cost=record.cost_usd,
                judging=judging[run.id],
                judge=results.manifest.judge_model,
                seconds=record.seconds,
                finished=not record.failure,
            )

    def _judging_costs(self, results: Results) -> defaultdict[str | None, float]:
        """What the judge's model is known to have cost for each run, scaled to today's number of votes."""
        votes = self._settings.judge_votes / results.manifest.settings.get("judge_votes", 1)
        costs = defaultdict[str | None, float](float)
        for call in results.calls:
            if call.cost_usd is None:
                continue
            if call.role == "judge":
                costs[call.run] += votes * call.cost_usd
            elif call.role == "user":
                costs[call.run] += call.cost_usd
        return costs


def _key(item: Case | Query) -> str | None:
    return item.key if isinstance(item, Case) else None
