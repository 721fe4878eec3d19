"""The JSON files of another tool's iteration, and the values in them."""

import json
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, Field, ValidationError

from skill_evals.checks.about_skill import only_says_skill_was_used
from skill_evals.errors import InputError
from skill_evals.records import OLD_SKILL, WITH_SKILL, WITHOUT_SKILL, Grade, Grading, Ungraded
from skill_evals_runner.data import Data

Table = dict[str, Any]
ARMS = {WITH_SKILL: WITH_SKILL, "new_skill": WITH_SKILL, WITHOUT_SKILL: WITHOUT_SKILL, OLD_SKILL: OLD_SKILL}
"""Our name of each arm, by the other tool's."""
ROW_KEYS = ("expectations", "assertion_results", "evaluations")


class _Row(Data):
    text: str = Field(validation_alias=AliasChoices("text", "assertion", "name"))
    passed: bool | None
    evidence: Any = None


def read_table(path: Path) -> Table:
    """The object in a file. It is empty if there is no such file."""
    if not path.is_file():
        return {}
    try:
        table = json.loads(path.read_text(encoding="utf-8-sig"))
        if not isinstance(table, dict):
            raise ValueError("expected a JSON object")
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from error
    return table


def grading_in(table: Table, skill: str, keys: tuple[str, ...] = ROW_KEYS) -> Grading:
    """The grades in the rows under one of these keys. The caller adds the file to an `InputError`."""
    lists = [key for key in keys if isinstance(table.get(key), list)]
    key = max(lists, key=lambda key: bool(table[key]), default=None)
    if key is None:
        raise InputError(f"found the keys {', '.join(table)}; expected a list under {' or '.join(keys)}")
    grades = []
    ungraded = []
    for number, written in enumerate(table[key], 1):
        try:
            row = _Row.model_validate(written)
        except ValidationError as error:
            raise InputError(f"row {number} of {key} needs `text`, and `passed` as true or false") from error
        about_skill = only_says_skill_was_used(row.text, skill)
        if row.passed is None:
            ungraded.append(Ungraded(text=row.text, reason="It was stored without a verdict.", about_skill=about_skill))
        else:
            evidence = str(row.evidence or "")
            grades.append(Grade(text=row.text, passed=row.passed, evidence=evidence, about_skill=about_skill))
    return Grading.of(grades, ungraded)


def number(value: Any) -> float | None:
    """A number that is written as one or as text, or None."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        amount = float(value)
    except (ValueError, OverflowError):
        return None
    return amount if abs(amount) < 1e15 else None


def share(value: Any) -> float | None:
    """A rate from 0 to 1, or a difference of two, which may be written as `0.85`, `85`, `85%` or `17/20`."""
    if isinstance(value, str) and "/" in value:
        passed, _, total = map(number, value.partition("/"))
        return passed / total if passed is not None and total else None
    is_percent = isinstance(value, str) and value.endswith(("%", "pp"))
    amount = number(value.rstrip("%p") if is_percent else value)
    if amount is None:
        return None
    return amount / 100 if is_percent or abs(amount) > 1 else amount


def stated_rate(table: Table) -> float | None:
    """The pass rate that a run's totals give, if they give one."""
    passed = number(table.get("passed", table.get("assertions_passed")))
    total = number(table.get("total", table.get("assertions_total")))
    if passed is not None and total:
        return passed / total
    return share(table.get("pass_rate"))


def positive(table: Table, key: str) -> float | None:
    """The number under `key`, or None. These workspaces write 0 for what was not measured."""
    amount = number(table.get(key))
    return amount if amount and amount > 0 else None


def stated(table: Table, key: str) -> str | None:
    """The text under `key`, unless it is a placeholder such as `<model-name>`."""
    value = table.get(key)
    return value if isinstance(value, str) and not value.startswith("<") else None


def inner(table: Table, key: str) -> Table:
    """The object under `key`, or an empty one."""
    value = table.get(key)
    return value if isinstance(value, dict) else {}
