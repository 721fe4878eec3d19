"""Checks stored files against the shipped schemas."""

import json
from functools import cache

from jsonschema import Draft202012Validator

from tests.support.project import ROOT


@cache
def validator(name):
    return Draft202012Validator(json.loads((ROOT / "schemas" / f"{name}.schema.json").read_text(encoding="utf-8")))


def validate_workspace(workspace):
    """Every JSON file of ours must have a schema, found by its name. Returns the schemas that were used."""
    used = set()
    for path in workspace.rglob("*.json*"):
        if {"outputs", "skill-snapshot", "old-skill-snapshot", ".cache"} & set(path.parts) or ".partial-" in str(path):
            continue
        name = path.name.split(".")[0].rstrip("-0123456789")
        content = path.read_bytes()
        for document in content.splitlines() if path.suffix == ".jsonl" else [content]:
            validator(name).validate(json.loads(document))
        used.add(name)
    return used
