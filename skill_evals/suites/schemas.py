"""JSON Schemas for editors, made from the declarations in `parsing/written`.

They describe the recommended way to write, and the reader accepts more.
"""

from skill_evals.suites.parsing.entries import Definitions, Schema
from skill_evals.suites.parsing.written.suite import WrittenQuery, WrittenTop
from skill_evals.suites.parsing.written.values import list_schema

_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def written_schemas() -> dict[str, Schema]:
    """The schemas of a suite and of a trigger file, as `evals` and `triggers`."""
    return {"evals": _suite_schema(), "triggers": _trigger_schema()}


def _suite_schema() -> Schema:
    definitions: Definitions = {}
    top = WrittenTop.object_schema(definitions)
    return {"$schema": _DIALECT, "title": "skill-lift suite", **top, "required": ["evals"], "$defs": definitions}


def _trigger_schema() -> Schema:
    definitions: Definitions = {}
    bare_list = list_schema(WrittenQuery.reference(definitions))
    top = WrittenTop.object_schema(definitions, without=["evals"]) | {"required": ["queries"]}
    return {"$schema": _DIALECT, "title": "skill-lift trigger queries", "anyOf": [bare_list, top], "$defs": definitions}
