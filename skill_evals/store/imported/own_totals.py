"""What another tool's benchmark.json says. Few follow skill-creator's schema, so its figures are found by name."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from skill_evals.errors import InputError
from skill_evals.store.imported.folders import FoundCase, FoundRun
from skill_evals.store.imported.tables import (
    ARMS,
    ROW_KEYS,
    Table,
    grading_in,
    inner,
    number,
    positive,
    share,
    stated,
    stated_rate,
)
from skill_evals.suites.parsing.entries import as_list

DELTA = "delta"
_ARM = re.compile("|".join(ARMS))
_FIGURES = {
    "pass_rate": "pass_rate",
    "time_seconds": "time_seconds",
    "duration_seconds": "time_seconds",
    "time": "time_seconds",
    "tokens": "tokens",
    "passed": "passed",
    "assertions": "total",
}
_FILLERS = re.compile(
    r"\b(run|summary|aggregates?|overall|totals?|results?|configurations?|configs?|mean|avg|average|stats)\b"
)
_DEEPEST = 8


@dataclass(frozen=True)
class ListedRun:
    """A run as benchmark.json lists it."""

    id: str | None
    name: str | None
    arm: str
    run: FoundRun
    number: float | None = None
    """Its `run_number`, if it has one."""

    @property
    def label(self) -> str:
        return self.name or f"eval-{self.id}"

    def is_of(self, case: FoundCase) -> bool:
        return self.id == str(case.id) or not {self.id, self.name}.isdisjoint({case.name, case.key, case.place})


def of_iteration(table: Table, name: str) -> Table:
    """The part of a file that is about the iteration of this name. Some hold the earlier ones too."""
    parts: list[Table] = [part for part in as_list(table.get("iterations")) if isinstance(part, dict)]
    own = [part for part in parts if f"iteration-{part.get('iteration')}" == name]
    return (own or parts or [table])[-1]


def listed_runs(table: Table, skill: str) -> list[ListedRun]:
    return list(_runs_in(table, None, None, skill, _DEEPEST))


def _arm_in(text: object) -> str | None:
    found = {ARMS[name] for name in _ARM.findall(str(text).lower().replace("-", "_").replace(" ", "_"))}
    return found.pop() if len(found) == 1 else None


def _arm_of(table: Table) -> str | None:
    """The arm that an object says it is about."""
    written = (table.get(key) for key in ("configuration", "config", "variant", "name"))
    return next((ARMS[name] for name in written if isinstance(name, str) and name in ARMS), None)


def _names_a_case(table: Table) -> bool:
    return isinstance(table.get("eval_id"), int | str) or bool(stated(table, "eval_name"))


def _runs_in(value: Any, case: Table | None, arm: str | None, skill: str, depth: int) -> Iterator[ListedRun]:
    if isinstance(value, list) and depth:
        for item in value:
            yield from _runs_in(item, case, arm, skill, depth - 1)
    if not (isinstance(value, dict) and depth):
        return
    arm = _arm_of(value) or arm
    if _names_a_case(value):
        case = value
    if case and arm and (run := _run(value, skill)):
        id = case.get("eval_id")
        name = stated(case, "eval_name")
        yield ListedRun(None if id is None else str(id), name, arm, run, number(value.get("run_number")))
        return
    for key, item in value.items():
        yield from _runs_in(item, case, _arm_in(key) or arm, skill, depth - 1)


def _run(table: Table, skill: str) -> FoundRun | None:
    figures = table | inner(table, "result")
    grading = None
    with suppress(InputError):  # Its totals can still be compared.
        grading = grading_in(figures, skill, (*ROW_KEYS, "assertions", "assertion_details"))
    run = FoundRun("", grading, positive(figures, "time_seconds"), positive(figures, "tokens"), stated_rate(figures))
    return None if run.rate is None and run.stated_rate is None else run


def totals(table: Table) -> dict[tuple[str, str], float]:
    """The means that the file gives, by the arm or `DELTA`, and by their names in our `run_summary`."""
    found: dict[tuple[str, str], float] = {}
    for path, value in _leaves(table, "", _DEEPEST):
        owner = DELTA if DELTA in path else _arm_in(path)
        rest = _FILLERS.sub(" ", _ARM.sub(" ", path).replace(DELTA, " ").replace("_", " "))
        figure = _FIGURES.get("_".join(rest.split()))
        amount = share(value) if figure == "pass_rate" else number(value)
        if owner and figure and amount is not None:
            found.setdefault((owner, figure), amount)
    for arm in ARMS.values():
        passed = found.pop((arm, "passed"), None)
        total = found.pop((arm, "total"), None)
        if passed is not None and total:
            found.setdefault((arm, "pass_rate"), passed / total)
    return found


def _leaves(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    """Each plain value that is about no single case, with the keys that lead to it."""
    if not isinstance(value, list | dict):
        yield path, value
    elif isinstance(value, list) and depth:
        for item in value:
            if isinstance(item, dict) and _arm_of(item):
                yield from _leaves(item, path, depth - 1)
    elif isinstance(value, dict) and depth and not _names_a_case(value):
        for key, item in value.items():
            yield from _leaves(item, f"{path} {_arm_of(value) or ''} {key.lower().replace('-', '_')}", depth - 1)
