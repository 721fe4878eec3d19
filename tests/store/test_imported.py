"""Workspaces that skill-creator wrote."""

import shutil

import pytest

from tests.support.project import CORPUS


def rows(*passed):
    return [{"text": f"check {n}", "passed": value, "evidence": "seen"} for n, value in enumerate(passed)]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("key", "run"), [("expectations", "run-1/"), ("assertion_results", ""), ("evaluations", "")])
def test_totals_are_recomputed_and_nothing_is_overwritten(project, key, run):
    place = "tea-workspace/iteration-10"
    wrong = {"summary": {"passed": 9, "total": 9, "pass_rate": 1}}
    project.write(f"{place}/eval-0-sencha/with_skill/{run}grading.json", {key: rows(True, True, True, False)} | wrong)
    project.write(f"{place}/eval-0-sencha/with_skill/{run}timing.json", {"total_tokens": 500, "duration_ms": 2500})
    project.write(f"{place}/eval-0-sencha/old_skill/{run}grading.json", {key: rows(True, False, False, False)})
    project.write(f"{place}/eval-0-sencha/old_skill/{run}timing.json", {"total_tokens": 0})
    project.write(f"{place}/benchmark.json", {"metadata": {"executor_model": "<model-name>"}})
    project.write(f"{place}/benchmark.md", "theirs")
    project.write("tea-workspace/iteration-9/eval-0/with_skill/grading.json", {key: rows(False)})
    before = contents(project.root)

    (benchmark,) = project.cli("report", "tea-workspace", "--json").json

    assert (benchmark["metadata"]["skill_name"], benchmark["metadata"]["executor_model"]) == ("tea", None)
    assert benchmark["run_summary"]["delta"]["pass_rate"] == "+0.50"
    found = {
        r["configuration"]: (r["eval_id"], r["result"]["tokens"], r["result"]["time_seconds"])
        for r in benchmark["runs"]
    }
    assert found == {"with_skill": (0, 500, 2.5), "old_skill": (0, None, None)}
    assert before.items() < contents(project.root).items()
    assert (project.root / place / "skill-lift/benchmark.md").exists()
    assert "only `report` and `compare`" in project.cli("grade", place, code=2).stderr


@pytest.mark.parametrize(
    ("grading", "message"),
    [
        ("{", "grading.json: Expecting property name"),
        ({"results": []}, "found the keys results; expected a list under expectations"),
        ({"expectations": [{"text": "a", "passed": "partly"}]}, "row 1 of expectations"),
    ],
)
def test_an_unreadable_grading_is_named(project, grading, message):
    project.write("old/eval-1/with_skill/grading.json", grading)
    assert message in project.cli("report", "old", code=2).stderr


def test_no_arm_is_dropped_or_merged_unseen(project):
    for arm in ("with_skill", "other_model/run-1"):
        project.write(f"old/eval-1/{arm}/grading.json", {"expectations": rows(True)})
    (benchmark,) = project.cli("report", "old", "--json").json
    assert any("The grades under other_model are left out" in note for note in benchmark["notes"])
    project.write("old/eval-1/new_skill/grading.json", {"expectations": rows(False)})
    assert "both with_skill and new_skill" in project.cli("report", "old", code=2).stderr


@pytest.mark.skipif(not CORPUS.exists(), reason="needs the corpus")
def test_a_public_workspace(project):
    theirs = project.root / "theirs"
    shutil.copytree(CORPUS / "workspaces/solutions-workspace", theirs)
    for path in (theirs, *theirs.rglob("*")):
        path.chmod(0o755)

    (benchmark,) = project.cli("report", "theirs/iteration-1", "--json").json

    assert benchmark["metadata"]["evals_run"] == [1, 2, 3]
    third = next(
        run["result"] for run in benchmark["runs"] if (run["eval_id"], run["configuration"]) == (3, "with_skill")
    )
    assert (third["passed"], third["total"], third["tokens"], third["time_seconds"]) == (5, 5, 51192, 249.6)
    (compared,) = project.cli("compare", "theirs/iteration-1", "theirs/iteration-2", "--json").json
    assert len(compared["cases"]) == 3


def test_loading_the_skill_is_no_part_of_the_lift(project):
    for arm, loaded in (("with_skill", True), ("without_skill", False)):
        graded = [{"text": "The agent read SKILL.md", "passed": loaded}, *rows(True)]
        project.write(
            f"tea-workspace/iteration-1/eval-0/{arm}/grading.json", {"expectations": [], "evaluations": graded}
        )
    (benchmark,) = project.cli("report", "tea-workspace", "--json").json
    assert benchmark["run_summary"]["delta"]["pass_rate"] == "+0.00"
