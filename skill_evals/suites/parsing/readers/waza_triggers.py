"""waza's trigger_tests.yaml: two lists of prompts."""

from pathlib import Path
from typing import Any

from skill_evals.errors import InputError
from skill_evals.suites.model import Kind
from skill_evals.suites.parsing.documents import mentions, read_document
from skill_evals.suites.parsing.entries import as_list
from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.wording import brief

_LISTS = {"should_trigger_prompts": True, "should_not_trigger_prompts": False}


def claim(path: Path) -> Kind | None:
    return "triggers" if "trigger" in path.name.lower() and mentions(path, b"_trigger_prompts") else None


def read(path: Path, log: ProblemLog) -> dict[str, Any]:
    document = read_document(path)
    if not isinstance(document, dict):
        raise InputError(f"must hold an object with `should_trigger_prompts`, not {brief(document)}")
    queries = []
    for key, label in _LISTS.items():
        for row in as_list(document.get(key)):
            query = row if isinstance(row, dict) else {"query": row}
            if query.get("should_trigger", label) != label:
                raise InputError(f"{brief(query.get('prompt'))} has a label that contradicts `{key}`")
            queries.append(query | {"should_trigger": label})
    return {key: value for key, value in document.items() if key not in _LISTS} | {"queries": queries}
