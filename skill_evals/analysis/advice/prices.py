"""What further work would cost, at the prices that one iteration paid."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from skill_evals.analysis import stats
from skill_evals.analysis.grouping import grouped
from skill_evals.analysis.sampling.wants import Item, Place
from skill_evals.checks import JudgedCheck
from skill_evals.records import Call, Results
from skill_evals.suites.model import Case
from skill_evals.wording import count, dollars


@dataclass(frozen=True)
class Quote:
    """Some runs and their price. Each part is None if it is not known."""

    runs: int | None = 0
    agent: float | None = 0
    judge: float | None = 0

    @property
    def cost(self) -> float | None:
        if self.agent is None or self.judge is None:
            return None
        return round(self.agent + self.judge, 4)

    @property
    def price(self) -> str:
        """The cost in words. A part is never passed off as the whole."""
        if self.cost is not None:
            return dollars(self.cost) if self.cost else "free"
        if self.agent:
            return f"{dollars(self.agent)}, and the judge's price is unknown"
        if self.judge:
            return f"{dollars(self.judge)} for the judge, and the agent's price is unknown"
        return "price unknown"

    def phrase(self, noun: str = "run") -> str:
        """Such as "about 12 more runs ($4.80)"."""
        if self.runs:
            return f"about {count(self.runs, noun)} ({self.price})"
        return f"about {self.price}" if self.cost else self.price

    def __add__(self, other: "Quote") -> "Quote":
        runs = None if self.runs is None or other.runs is None else self.runs + other.runs
        return Quote(runs, _sum([self.agent, other.agent]), _sum([self.judge, other.judge]))


UNKNOWN = Quote(None, None, None)


class OwnPrices:
    """Prices a run by the iteration's runs of the same case and arm, or else by those that are most like it."""

    def __init__(self, results: Results) -> None:
        self._cases = {case.key: case for case in results.manifest.cases}
        self._pairwise = bool(results.manifest.option("pairwise"))
        finished = [run.record for run in results.runs if not run.record.failure]
        self._by_item = grouped(finished, lambda record: Place.of(record).item)
        self._by_kind = grouped(finished, lambda record: record.case is None)
        cases = {run.id: run.record.case for run in results.runs}
        self._asked = [call for call in results.calls if call.role in ("judge", "user") and not call.cut_off]
        self._asked_by_case = grouped(self._asked, lambda call: cases.get(call.run or ""))

    def of_runs(self, places: Iterable[Place]) -> Quote:
        """Price these runs, with their grading."""
        total = Quote()
        for (item, arm), number in Counter((place.item, place.arm) for place in places).items():
            total += Quote(number, _times(self._agent(item, arm), number), _times(self._judge(item), number))
        return total

    def of_grading(self, keys: Iterable[str]) -> Quote:
        """Price the grading of one stored run of each of these cases."""
        return Quote(judge=_sum([self._judge(key) for key in keys]))

    def _agent(self, item: Item, arm: str) -> float | None:
        records = self._by_item[item] or self._by_kind[isinstance(item, int)]
        of_arm = [record for record in records if record.arm == arm]
        return stats.mean(record.cost_usd for record in of_arm or records)

    def _judge(self, item: Item) -> float | None:
        """What the judge's model costs for one run. A verdict that came from the cache says nothing of that."""
        if isinstance(item, int):
            return 0
        if not (self._pairwise or _asks_a_model(self._cases[item]) or self._asked_by_case[item]):
            return 0
        return _per_run(self._asked_by_case[item] or self._asked)


def _asks_a_model(case: Case) -> bool:
    return any(isinstance(check, JudgedCheck) for check in case.checks)


def _per_run(calls: Sequence[Call]) -> float | None:
    total = _sum([call.cost_usd for call in calls])
    if not calls or total is None:
        return None
    return total / len({call.run for call in calls})


def _times(price: float | None, number: int) -> float | None:
    return None if price is None else price * number


def _sum(parts: Sequence[float | None]) -> float | None:
    known = [part for part in parts if part is not None]
    return sum(known) if len(known) == len(parts) else None
