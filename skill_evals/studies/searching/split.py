"""Which queries or cases are held out."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from skill_evals.analysis.grouping import grouped
from skill_evals.studies.searching.phrases import Words, identity
from skill_evals.suites.model import Case, Query
from skill_evals_runner.data import digest

Item = TypeVar("Item", Case, Query)


def hold_out(groups: Sequence[Sequence[Item]], name: Callable[[Item], Words], share: float, seed: int) -> list[Item]:
    """The groups in which the suite holds anything out. If there are none, `share` of the groups are drawn."""
    chosen = [group for group in groups if any(item.split == "held-out" for item in group)]
    if not chosen:
        # Ordering by a hash of the text keeps most of them on their side when the file is reordered or extended.
        free = [group for group in groups if not any(item.split for item in group)]
        free.sort(key=lambda group: digest(str(seed), *min(map(name, group))))
        chosen = free[: min(max(1, round(share * len(groups))), len(groups) - 1)]
    return [item for group in chosen for item in group]


def request_of(case: Case) -> tuple[Words, tuple[str, ...]]:
    """Equal for two copies of a case, whatever their ids and assertions."""
    return identity("\n".join((case.prompt, *case.follow_ups))), case.inputs


def tasks_of(cases: Sequence[Case]) -> list[list[Case]]:
    """The variants of each task: cases that share a `group`, or that ask the same of the same files."""
    task_of = list(range(len(cases)))
    for kinship in (request_of, lambda case: case.group):
        for kin, places in grouped(range(len(cases)), [kinship(case) for case in cases].__getitem__).items():
            if kin is not None and len(joined := {task_of[place] for place in places}) > 1:
                task_of = [min(joined) if task in joined else task for task in task_of]
    return [[cases[place] for place in places] for places in grouped(range(len(cases)), task_of.__getitem__).values()]


def held_out_by_suite(cases: Sequence[Case]) -> list[Case]:
    """Those that the suite holds out, and their variants."""
    return [case for task in tasks_of(cases) if any(case.split == "held-out" for case in task) for case in task]
