"""Builds a typed check from the operands that an assertion gives. All that it knows of a kind comes from its class."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from skill_evals.checks import SUPPORTED_KINDS, Check
from skill_evals.checks.base import FROM_SUITE
from skill_evals.errors import InputError
from skill_evals.suites.parsing.entries import Entry, Table, as_list, as_text
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.parsing.prompts import from_run_folder
from skill_evals.suites.parsing.written.values import Flag
from skill_evals.wording import brief
from skill_evals_runner.data import Data

FindFile = Callable[[str], Path]


def _fields_by_key(model: type[Data]) -> dict[str, FieldInfo]:
    return {field.alias or name: field for name, field in model.model_fields.items()}


def _key_table(*models: type[Data]) -> Table:
    """Every key of these models with its spellings. A field that is a spelling of `value` is read as `value`."""
    table: Table = {}
    for model in models:
        for key, names in getattr(model, "key_spellings", {}).items():
            table[key] = (key, *names.split())
    for model in models:
        for key in _fields_by_key(model):
            if key not in table.get("value", ()):
                table.setdefault(key, (key,))
    return table


KEYS = _key_table(Check, *SUPPORTED_KINDS.values())
"""Every key that an assertion of any kind may have."""
_COMMON = ("type", *Check.model_fields)


def given_operands(entry: Entry) -> list[str]:
    """The roles that an assertion fills, apart from those that every kind has."""
    return [role for role in entry.table if role not in _COMMON and entry.values(role)]


def typed_check(kind: str, spelling: str, entry: Entry, turn: int | None, find_file: FindFile) -> Check:
    """A check of this kind, as yet without its text. `spelling` is what the assertion calls the kind."""
    fields = {role: entry.get(role) for role in given_operands(entry)}
    if fields.pop("case_sensitive", None) is not None:
        fields["ignore_case"] = entry.read("case_sensitive", Flag()) is False
    fields = SUPPORTED_KINDS[kind].adapt(spelling, fields | {"type": kind})
    kind = fields["type"]
    wanted = _fields_by_key(SUPPORTED_KINDS[kind])
    _place_value(fields, wanted, entry)
    _drop_meaningless(fields, wanted, entry.log)
    operands = {
        key: _operand(key, wanted[key].annotation, value, entry.log, find_file) for key, value in fields.items()
    }
    return _validated(kind, operands | {"text": "", "turn": turn})


def _place_value(fields: dict[str, Any], wanted: dict[str, FieldInfo], entry: Entry) -> None:
    """Moves `value` to the operand that the kind still lacks, since other tools call every operand `value`."""
    if "value" in wanted:
        # Where any value will do, null is one.
        if wanted["value"].annotation is Any and entry.keys("value"):
            fields.setdefault("value", None)
        return
    if "value" not in fields or not SUPPORTED_KINDS[fields["type"]].shorthand:
        return
    for key, field in wanted.items():
        is_free = key not in _COMMON and key not in fields
        if is_free and (field.is_required() or key in KEYS["value"]):
            fields[key] = fields.pop("value")
            return


def _drop_meaningless(fields: dict[str, Any], wanted: dict[str, FieldInfo], log: ProblemLog) -> None:
    if "scope" in fields and "scope" in wanted and "path" not in fields:
        del fields["scope"]
        log.warn("`scope` means nothing without a `path`, and is ignored")
    for key in sorted(fields.keys() - wanted.keys()):
        del fields[key]
        log.warn(f"`{key}` means nothing to a `{fields['type']}` check, and is ignored")


def _operand(key: str, annotation: Any, value: Any, log: ProblemLog, find_file: FindFile) -> Any:
    """A written value, in the shape of the field that it is for."""
    if get_origin(annotation) is tuple:
        return [_operand(key, get_args(annotation)[0], item, log, find_file) for item in as_list(value)]
    while get_args(annotation):  # Looks inside `Annotated[X, ...]` and `X | None`.
        annotation = get_args(annotation)[0]
    if annotation is Path:
        if not isinstance(value, str):
            raise InputError(f"`{key}` must be a path, not {brief(value)}")
        return find_file(value)
    if isinstance(annotation, type) and issubclass(annotation, Data):
        return _part(annotation, value, log)
    if key == "path" and isinstance(value, str):
        return from_run_folder(value)
    if annotation is str:
        return as_text(value) or value
    return value


def _part(model: type[Data], value: Any, log: ProblemLog) -> dict[str, Any]:
    """The fields of an object inside a check, such as a section of a rubric. A bare value is its first field."""
    if not isinstance(value, dict):
        return {next(iter(model.model_fields)): value}
    part = Entry(value, _key_table(model), log)
    part.report_unknown(every=True)
    return {name: part.get(name) for name in part.table if part.values(name)}


def _validated(kind: str, fields: dict[str, Any]) -> Check:
    try:
        return SUPPORTED_KINDS[kind].model_validate(fields, context=FROM_SUITE)
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(str(part + 1 if isinstance(part, int) else part) for part in first["loc"])
        if first["type"] == "missing":
            raise InputError(f"a `{kind}` check needs `{name}`") from error
        reason = first["msg"].replace("Input should", "should").replace("valid string", "text, in quotes")
        raise InputError(f"`{name}` of a `{kind}` check: {reason} (got {brief(first['input'])})") from error
