"""Applies a JSON Schema or a JSONPath to a document.

The libraries run a user's patterns with no deadline, so this file also runs alone, as a program that ends itself.
To start quickly it imports nothing from skill-lift.
"""

import faulthandler
import json
import sys
from typing import Any

Result = tuple[bool | None, str]
"""Whether the document passes, or None if that cannot be told, and why."""


def apply(task: dict[str, Any]) -> Result:
    """Checks the task's `document` against its `schema`, or else its `query` and `value`. It never raises."""
    try:
        if "schema" in task:
            return _validate(task["schema"], task["document"])
        return _look_up(task["query"], task["value"], task["document"])
    except RecursionError:
        return None, "the document is nested too deeply, or the schema refers to itself without end"
    except Exception as error:  # Such as a number too large to divide. One odd output must not end a paid run.
        return None, f"{type(error).__name__}: {error}"


def schema_validator(schema: dict[str, Any]) -> Any:
    """A validator for a schema. Raises `SchemaError` if the schema itself is not valid.

    It has a registry of its own, so that the library does not download what a `$ref` names.
    """
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    validator = validators.validator_for(schema, default=Draft202012Validator)
    validator.check_schema(schema)
    return validator(schema, registry=Registry())


def rooted(query: str) -> str:
    """A JSONPath with its leading `$`, which a suite may leave out."""
    if query.startswith("$"):
        return query
    return f"${query}" if query.startswith((".", "[")) else f"$.{query}"


def _validate(schema: dict[str, Any], document: Any) -> Result:
    from jsonschema.exceptions import SchemaError, best_match
    from referencing.exceptions import Unresolvable

    try:
        error = best_match(schema_validator(schema).iter_errors(document))
    except SchemaError as problem:
        return None, f"the schema is not valid: {problem.message}"
    except Unresolvable as problem:
        return None, f"the $ref {problem.ref} is not in the schema, and nothing is fetched"
    if error is None:
        return True, "it fits the schema"
    return False, f"at {error.json_path}, {_short(error.message)}"


def _look_up(query: str, expected: Any, document: Any) -> Result:
    import jsonpath_rfc9535 as jsonpath

    try:
        path = jsonpath.compile(rooted(query))
        values = path.find(document).values()
    except jsonpath.JSONPathError as error:
        return None, f"the JSONPath cannot be used: {error}"
    whole = not path.singular_query() and _same(values, expected)
    if not values and not whole:
        return False, f"there is nothing at {query}"
    actual = f"{query} is {_shown(values[0] if len(values) == 1 else values)}"
    if whole or all(_same(value, expected) for value in values):
        return True, actual
    return False, f"{actual}, not {_shown(expected)}"


def _same(left: Any, right: Any) -> bool:
    """Equality as JSON means it: 1 is 1.0, but not true."""
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_same, left, right))
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_same(value, right[key]) for key, value in left.items())
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def _shown(value: Any) -> str:
    return _short(json.dumps(value, ensure_ascii=False))


def _short(text: str) -> str:
    return text if len(text) <= 300 else f"{text[:150]} … {text[-150:]}"


if __name__ == "__main__":
    # This watchdog needs no interpreter lock, so it fires inside a match, and even if the parent was killed.
    faulthandler.dump_traceback_later(float(sys.argv[1]), exit=True)
    print(json.dumps(apply(json.load(sys.stdin))))
