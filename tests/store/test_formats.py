"""What a release stored must open in every later one. Each folder of a format is frozen: never regenerate it."""

import shutil

import pytest

from tests.support.project import ROOT


@pytest.mark.parametrize("stored", sorted((ROOT / "tests/fixtures/formats").iterdir()), ids=lambda path: path.name)
def test_a_stored_workspace_and_pin_still_open(project, stored):
    shutil.copytree(stored, project.root, dirs_exist_ok=True)
    (project.root / "results").rename(project.root / "workspaces")
    before = project.read(project.iteration() / "benchmark.json")

    (history,) = project.cli("history", "--json").json
    (report,) = project.cli("report", "tea", "--json").json
    (graded,) = project.cli("grade", "tea", "--json").json

    assert [(entry["pass_rate"], entry["runs"]) for entry in history["iterations"]] == [(1, 3)]
    for key in ("verdict", "run_summary", "triggers", "runs", "spend"):
        assert holds(report[key], before[key]) and holds(graded[key], before[key]), key
    (gated,) = project.cli("run", "tea", "--agent", "cmd:cat", "--no-triggers", "--strict", "--json").json
    assert (gated["gate"]["basis"], gated["regression"]["cases"]) == (["pin"], 1)


def holds(new, old):
    """Everything in `old` is in `new`, which may have gained keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old
