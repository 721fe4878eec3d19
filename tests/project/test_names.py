"""One class name has one meaning in the whole source."""

import ast
from collections import defaultdict

from tests.support.project import ROOT

PACKAGES = (ROOT / "skill_evals", ROOT / "runner/skill_evals_runner")


def test_no_class_name_is_defined_twice():
    places = defaultdict(list)
    for package in PACKAGES:
        for path in sorted(package.rglob("*.py")):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.ClassDef):
                    places[node.name].append(f"{path.relative_to(ROOT)}:{node.lineno}")

    assert "Job" in places and "Manifest" in places
    assert {name: found for name, found in places.items() if len(found) > 1} == {}
