"""Which queries or cases are held out."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from skill_evals.analysis.grouping import grouped
from skill_evals.studies.searching.phrases import Words, identity
from skill_evals.suites.model import Case, Query
from skill_evals_runner.data import digest

Item = TypeVar("Item", Case, Query)


def hold_out(groups: Sequence[Sequence[Item]], name: Callable[[Item], Words], share: float, seed: int) -> list[Item]:
    """Return the items of the groups in which the suite holds anything out.

    If there are none, draw `share` of the groups.
    """
    chosen = [group for group in groups if any(item.split == "held-out" for item in group)]
    if not chosen:
        # Ordering by a hash of the text keeps most of them on their side when the file is reordered or extended.
        free = [group for group in groups if not any(item.split for item in group)]
        free.sort(key=lambda group: digest(str(seed), *min(map(name, group))))
        chosen = free[: min(max(1, round(share * len(groups))), len(groups) - 1)]
    return [item for group in chosen for item in group]


def request_of(case: Case) -> tuple[Words, tuple[str, ...]]:
    """Return a key that is equal for two copies of a case, whatever their ids and assertions."""
    return identity("\n".join((case.prompt, *case.follow_ups))), case.inputs


def tasks_of(cases: Sequence[Case]) -> list[list[Case]]:
    """Group the variants of each task: cases that share a `group`, or that ask the same of the same files."""
    places = range(len(cases))
    by_request = grouped(places, lambda place: request_of(cases[place]))
    by_group = grouped(places, lambda place: cases[place].group)
    by_group.pop(None, None)
    task_of = list(places)  # A task is known by the place of its first case.
    for kin in (*by_request.values(), *by_group.values()):
        joined = {task_of[place] for place in kin}
        if len(joined) > 1:
            task_of = [min(joined) if task in joined else task for task in task_of]
    tasks = grouped(places, lambda place: task_of[place])
    return [[cases[place] for place in task] for task in tasks.values()]


def held_out_by_suite(cases: Sequence[Case]) -> list[Case]:
    """Return the cases that the suite holds out, and their variants."""
    held_out = []
    for task in tasks_of(cases):
        if any(case.split == "held-out" for case in task):
            held_out += task
    return held_out
