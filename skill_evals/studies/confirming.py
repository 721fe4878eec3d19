"""The one confirmation loop: fresh runs of the cases that look broken, a few at a time, until each is settled."""

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace

from skill_evals.execution.run_spec import RunRequest


async def confirm(
    requested: Mapping[str, RunRequest],
    wanted: Callable[[], Mapping[str, int]],
    run: Callable[[Sequence[RunRequest]], Awaitable[object]],
    announce: Callable[[Sequence[str]], None],
) -> None:
    """Ask `wanted` how many fresh runs each case should have by now, `run` those it lacks, and ask again.

    `requested` holds, by case key, what a case's fresh runs are modelled on: they are made in the same arms, and
    numbered on from its last. `announce` is given the keys of the cases that are about to get their first.
    """
    asked = Counter[str]()
    while lacking := Counter(wanted()) - asked:
        if new_suspects := [key for key in lacking if key not in asked]:
            announce(new_suspects)
        requests = []
        for key, runs in lacking.items():
            first = requested[key].numbers.stop + asked[key]
            requests.append(replace(requested[key], numbers=range(first, first + runs), purpose="confirmation"))
        await run(requests)
        asked += lacking
