"""The first text of a suite and of a trigger file.

Their lists are empty and the example is under a key that is not read, so no placeholder can be run and paid for.
"""

import json
import os
from pathlib import Path
from typing import Any

from skill_evals.suites.model import Kind, Skill, Suite
from skill_evals.suites.paths import SCHEMA_FOLDER, project_root, real, shown, within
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


def starter_files(path: Path, kind: Kind, skill: Skill, *, with_example: bool) -> dict[Path, str]:
    """The file, and the project's copy of its schema if it has none yet. An editor finds that with no network."""
    schema = _schema_for(path, kind, skill)
    reference = Path(os.path.relpath(schema, real(path.parent))).as_posix()
    head = {"$schema": reference if reference.startswith("../") else f"./{reference}", "skill_name": skill.name}
    example = _HELP[kind] if with_example else {}
    documents: dict[Path, Any] = {path: head | example | {_LISTS[kind]: []}}
    if not os.path.lexists(schema):
        documents[schema] = written_schemas()[kind]
    return {path: json.dumps(value, indent=2, ensure_ascii=False) + "\n" for path, value in documents.items()}


def _schema_for(path: Path, kind: Kind, skill: Skill) -> Path:
    """The copy at the top of the project or, outside one, in the working directory. Failing both, beside the file."""
    folder = real(path.parent)
    beside = folder / f"{kind}.schema.json"
    top = project_root(skill.path) or real(Path.cwd())
    if beside.exists() or not (within(folder, [top]) and within(skill.path, [top])):
        return beside
    return top / SCHEMA_FOLDER / beside.name


def how_to_start(suite: Suite) -> str:
    """What to do about a skill with no cases and no queries. `init` is no advice for one that has its files."""
    if suite.evals_file:
        return f"Write a case in {shown(suite.evals_file)}."
    return "`skill-lift init SKILL` starts a suite."
