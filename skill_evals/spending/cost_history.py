"""What earlier iterations say about the cost and the time of the next run."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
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


@dataclass
class _Summary:
    """The earlier runs of cases, or of queries, whose cost is known. Queries are all under the key None."""

    dearest: dict[str | None, float] = field(default_factory=dict)
    finished: Counter[str | None] = field(default_factory=Counter)
    dearest_judging: dict[str | None, float] = field(default_factory=dict)
    """By the judge's model."""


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
        self._folder, self._agent, self._settings = folder, agent, settings
        self._expected: dict[str | None, Expected] = {}

    def expected(self, item: Case | Query) -> Expected:
        if (key := _key(item)) not in self._expected:
            runs = self._samples.get(key) or self._samples.get(type(item), [])
            self._expected[key] = self._expect(item, [run for run in runs if run.finished])
        return self._expected[key]

    def work(self, item: Case | Query, judge: str | None, grading: Work | None, capped: bool) -> Work:
        """What the budget reserves by. `grading` is the work of `judge`, if this item needs any."""
        kind, expected = self._summaries[type(item)], self.expected(item).cost
        flat = flat_cost(self._agent, self._settings.prices)
        if grading:
            rough = ROUGH_QUESTION * self.questions(item)
            grading = replace(grading, rough=kind.dearest_judging.get(judge, rough))
        work = Work((self._folder, self._agent, type(item)), expected, _key(item), grading=grading, capped=capped)
        # A verdict that came from the cache, or from another judge, says nothing about the price of today's.
        if not kind.dearest or (grading and judge not in kind.dearest_judging):
            return work if flat is None else replace(work, dearest=expected)
        judging = grading.rough if grading else 0
        return replace(
            work,
            own=kind.dearest[work.case] + judging if kind.finished[work.case] else None,
            dearest=max(kind.dearest.values()) + judging,
            priced=len(kind.finished) if isinstance(item, Case) else kind.finished.total(),
        )

    def questions(self, item: Case | Query) -> int:
        """How often a run is likely to ask the judge's model, for grades and as its user."""
        if not isinstance(item, Case):
            return 0
        return self._settings.judge_votes * needs_judge(item) + ROUGH_USER_TURNS * item.needs.has_model_user

    def question(self, role: Role) -> Expected:
        """One request, by the latest ones in that role."""
        calls = (call for call in self._folder.costs.read() if call.role == role)
        costs = [call.cost_usd for call in calls if call.cost_usd is not None][-RECENT_QUESTIONS:]
        return Expected(fmean(costs), 0) if costs else Expected(ROUGH_QUESTION, 0, rough=True)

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
        summaries: dict[type, _Summary] = {Case: _Summary(), Query: _Summary()}
        for kind, summary in summaries.items():
            for run in self._samples.get(kind, []):
                if run.cost is not None:
                    summary.dearest[run.case] = max(summary.dearest.get(run.case, 0), run.cost)
                    summary.finished.update([run.case] if run.finished else [])
                if run.judging:
                    summary.dearest_judging[run.judge] = max(summary.dearest_judging.get(run.judge, 0), run.judging)
        return summaries

    @cached_property
    def _samples(self) -> dict[object, list[_CostSample]]:
        """By case key, and by kind: `Case` or `Query`."""
        samples: dict[object, list[_CostSample]] = defaultdict(list)
        taken = Counter[type]()
        stored = self._folder.readable_iterations("[!.]*")
        for iteration, manifest in sorted(stored, key=lambda pair: pair[1].created_at, reverse=True):
            # Each kind has its own window, so that a day's work on triggers does not push the cases out.
            kinds = {type(item) for item in (*manifest.cases, *manifest.queries) if taken[type(item)] < RECENT}
            if kinds and self._agent.made(manifest):
                with suppress(InputError):  # An estimate can do without a damaged iteration.
                    runs = [run for run in self._samples_in(iteration.results()) if run[0] in kinds]
                    for kind, sample in runs:
                        for key in filter(None, (kind, sample.case)):
                            samples[key].append(sample)
                    taken.update({kind for kind, sample in runs if sample.finished})
        return samples

    def _samples_in(self, results: Results) -> Iterator[tuple[type, _CostSample]]:
        judging: dict[str | None, float] = defaultdict(float)
        votes = self._settings.judge_votes / results.manifest.settings.get("judge_votes", 1)
        for call in results.calls:
            judging[call.run] += {"judge": votes, "user": 1}.get(call.role, 0) * (call.cost_usd or 0)
        for run in results.runs:
            record, judge = run.record, results.manifest.judge_model
            if (not record.failure or record.failure.kind == "ceiling") and record.seconds is not None:
                sample = _CostSample(
                    record.case, record.cost_usd, judging[run.id], judge, record.seconds, not record.failure
                )
                yield Query if record.case is None else Case, sample


def _key(item: Case | Query) -> str | None:
    return item.key if isinstance(item, Case) else None
