"""What earlier iterations say about the cost and the time of the next run."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from skill_evals.errors import InputError
from skill_evals.execution.agents import AgentConfig
from skill_evals.execution.budget import Work
from skill_evals.judging import needs_judge
from skill_evals.records import Results, Role
from skill_evals.settings import Settings
from skill_evals.store.workspace import SkillFolder
from skill_evals.suites.model import Case, Query

RECENT = 3
RECENT_QUESTIONS = 50
_Sample = tuple[float | None, float]
"""A run's cost, if it is known, and its seconds."""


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


class CostEstimator:
    """Learns from the recent runs of one skill on one agent, in every study."""

    def __init__(self, folder: SkillFolder, agent: AgentConfig, settings: Settings) -> None:
        self._folder, self._agent, self._settings = folder, agent, settings
        self._estimates: dict[str | None, tuple[Expected, Work]] = {}

    def expected(self, item: Case | Query) -> Expected:
        return self._estimate(item)[0]

    def work(self, item: Case | Query) -> Work:
        """What the budget reserves by."""
        return self._estimate(item)[1]

    def question(self, role: Role) -> Expected:
        """One request, by the latest ones in that role."""
        calls = (call for call in self._folder.costs.read() if call.role == role)
        costs = [call.cost_usd for call in calls if call.cost_usd is not None][-RECENT_QUESTIONS:]
        return Expected(fmean(costs), 0) if costs else Expected(ROUGH_QUESTION, 0, rough=True)

    def _estimate(self, item: Case | Query) -> tuple[Expected, Work]:
        key = item.key if isinstance(item, Case) else None
        if key not in self._estimates:
            own, of_kind = self._samples.get(key, []), self._samples.get(type(item), [])
            expected = self._expect(item, own or of_kind)
            work = Work((self._folder, self._agent, type(item)), expected.cost, _dearest(of_kind), _dearest(own))
            self._estimates[key] = expected, work
        return self._estimates[key]

    def _expect(self, item: Case | Query, samples: list[_Sample]) -> Expected:
        rough = ROUGH_CASE if isinstance(item, Case) else ROUGH_QUERY
        costs = [cost for cost, _ in samples if cost is not None]
        seconds = fmean(seconds for _, seconds in samples) if samples else rough.seconds
        if costs:
            return Expected(fmean(costs), seconds)
        flat = self._agent.flat_cost(self._settings.prices)
        judging = ROUGH_QUESTION * self._settings.judge_votes * (isinstance(item, Case) and needs_judge(item))
        return Expected(judging + (rough.cost if flat is None else flat), seconds, rough=True)

    @cached_property
    def _samples(self) -> dict[object, list[_Sample]]:
        """By case key, and by kind: `Case` or `Query`."""
        samples: dict[object, list[_Sample]] = defaultdict(list)
        taken = Counter[type]()
        stored = self._folder.readable_iterations("[!.]*")
        for iteration, manifest in sorted(stored, key=lambda pair: pair[1].created_at, reverse=True):
            # Each kind has its own window, so that a day's work on triggers does not push the cases out.
            kinds = {type(item) for item in (*manifest.cases, *manifest.queries) if taken[type(item)] < RECENT}
            if kinds and self._agent.made(manifest):
                with suppress(InputError):  # An estimate can do without a damaged iteration.
                    runs = [run for run in self._samples_in(iteration.results()) if run[0] in kinds]
                    for kind, case, sample in runs:
                        for key in filter(None, (kind, case)):
                            samples[key].append(sample)
                    taken.update({kind for kind, _, _ in runs})
        return samples

    def _samples_in(self, results: Results) -> Iterator[tuple[type, str | None, _Sample]]:
        judging: dict[str | None, float] = defaultdict(float)
        votes = self._settings.judge_votes / results.manifest.settings.get("judge_votes", 1)
        for call in results.calls:
            judging[call.run] += votes * (call.cost_usd or 0) if call.role == "judge" else 0
        for run in results.runs:
            record = run.record
            if not record.failure and record.seconds is not None:
                cost = None if record.cost_usd is None else record.cost_usd + judging[run.id]
                yield Query if record.case is None else Case, record.case, (cost, record.seconds)


def _dearest(samples: list[_Sample]) -> float | None:
    return max((cost for cost, _ in samples if cost is not None), default=None)
