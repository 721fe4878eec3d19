"""The one loop that buys runs: ask which are wanted, make those that were not asked for yet, and ask again."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial

from skill_evals.analysis.sampling.wants import Item, Place, Want
from skill_evals.execution.run_spec import Arm, RunRequest
from skill_evals.execution.tasks import gather
from skill_evals.records import Purpose
from skill_evals.suites.model import Case, Query


class Orders:
    """Turns wants into requests, and orders no run twice."""

    def __init__(self, cases: Iterable[Case], queries: Iterable[Query], arms: Iterable[Arm]) -> None:
        self._items: dict[Item, Case | Query] = {case.key: case for case in cases}
        self._items |= {query.number: query for query in queries}
        self.arms = {arm.name: arm for arm in arms}
        """A search adds each version that it comes to want."""
        self._ordered: set[Place] = set()

    def new(self, wants: Iterable[Want]) -> list[RunRequest]:
        """The requests for the runs that were not ordered before. Arms that want the same number start together."""
        arms_of_run = defaultdict[tuple[Item, Purpose, int], list[str]](list)
        for want in wants:
            for place in want.places:
                if place not in self._ordered and place.item in self._items and place.arm in self.arms:
                    self._ordered.add(place)
                    arms_of_run[place.item, want.purpose, place.number].append(place.arm)

        numbers_of_request = defaultdict[tuple[Item, Purpose, tuple[str, ...]], list[int]](list)
        for (item, purpose, number), names in arms_of_run.items():
            numbers_of_request[item, purpose, tuple(names)].append(number)
        requests = []
        for (item, purpose, arms), numbers in numbers_of_request.items():
            requests.append(RunRequest(self._items[item], [self.arms[arm] for arm in arms], sorted(numbers), purpose))
        return requests


async def buy(
    wanted: Callable[[], Iterable[Want]], orders: Orders, run: Callable[[Sequence[RunRequest]], Awaitable[object]]
) -> None:
    """Make runs until `wanted` has no new ones. It must see the results of each call of `run` that has returned.

    Cases and queries are bought apart, so that neither waits for the other's slowest run.
    """

    async def run_and_go_on(requests: Sequence[RunRequest]) -> None:
        await run(requests)
        await buy(wanted, orders, run)

    requests = orders.new(wanted())
    of_cases = [request for request in requests if isinstance(request.item, Case)]
    of_queries = [request for request in requests if isinstance(request.item, Query)]
    await gather(partial(run_and_go_on, batch) for batch in (of_cases, of_queries) if batch)
