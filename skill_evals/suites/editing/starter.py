"""The first text of a suite and of a trigger file.

Their lists are empty and the example is under a key that is not read, so no placeholder can be run and paid for.
"""

import json
from pathlib import Path
from typing import Any

from skill_evals.suites.model import Kind
from skill_evals.suites.schemas import written_schemas

_LISTS = {"evals": "evals", "triggers": "queries"}
_HELP: dict[Kind, dict[str, Any]] = {
    "evals": {
        "$comment": "Put your cases in `evals`, shaped like `_example`, which is never run.",
        "_example": {
            "id": 1,
            "prompt": "A real request, as a user would type it. Do not name the skill.",
            "assertions": [
                "A sentence that is true of a good result. A model judges it.",
                {"type": "contains", "value": "text that the answer must hold"},
            ],
        },
    },
    "triggers": {
        "$comment": "Put about 20 queries in `queries`, half of each kind in `_example`, which is never run.",
        "_example": [
            {"query": "A request that needs this skill, and does not name it.", "should_trigger": True},
            {"query": "A near miss: it sounds alike, but needs something else.", "should_trigger": False},
        ],
    },
}


def starter_files(path: Path, kind: Kind, skill: str, *, with_example: bool) -> dict[Path, str]:
    """The file, and a copy of its schema beside it, which an editor finds on any machine and with no network."""
    schema = path.with_name(f"{kind}.schema.json")
    head = {"$schema": f"./{schema.name}", "skill_name": skill}
    example = _HELP[kind] if with_example else {}
    documents: dict[Path, Any] = {path: head | example | {_LISTS[kind]: []}}
    if not schema.exists():
        documents[schema] = written_schemas()[kind]
    return {path: json.dumps(value, indent=2, ensure_ascii=False) + "\n" for path, value in documents.items()}
