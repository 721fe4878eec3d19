"""Workspaces that skill-creator wrote."""

import random
import shutil

import pytest

from skill_evals.analysis import analyse
from skill_evals.store.imported import read_imported
from skill_evals.store.iteration import Iteration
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


def write_runs(project, folder, with_skill, without_skill, leaf="", **metadata):
    for arm, passed in (("with_skill", with_skill), ("without_skill", without_skill)):
        if passed is not None:
            project.write(f"old/{folder}/{arm}/{leaf}grading.json", {"expectations": rows(*passed)})
    if metadata:
        project.write(f"old/{folder}/eval_metadata.json", metadata)


def test_the_note_on_two_baselines_names_them_in_words(project):
    write_runs(project, "eval-1", [True], [False])
    project.write("old/eval-1/old_skill/grading.json", {"expectations": rows(False)})
    assert "The lift is against the old version. Runs without the skill are left out." in reported(project)[2]


def reported(project):
    """The number of cases and of runs, and the summary in the terminal. The report opens with the same gaps."""
    [benchmark] = project.cli("report", "old", "--json", code=None).json
    said = project.cli("report", "old", code=None).stdout
    opening = project.read("old/skill-lift/benchmark.md").partition("\n## ")[0].replace("\\", "")
    for finding in benchmark["findings"]:
        if finding["kind"] == "imported":
            assert finding["message"] in said and finding["message"] in opening
    return len(benchmark["cases"]), len(benchmark["runs"]), said


@pytest.mark.parametrize(
    ("named", "numbered", "cases"),
    [
        ({"eval_id": 1, "prompt": "Brew"}, {"eval_id": 1, "prompt": "Brew"}, 1),
        ({"eval_id": "1"}, {}, 1),
        ({}, {"eval_name": "sencha"}, 1),
        ({}, {}, 1),
        ({"eval_id": 1, "prompt": "Brew"}, {"eval_id": 1, "prompt": "Pour"}, 2),
        ({"eval_id": 2, "prompt": "Brew"}, {"eval_id": 1, "prompt": "Brew"}, 2),
    ],
)
def test_a_case_that_is_stored_twice_counts_once(project, named, numbered, cases):
    write_runs(project, "sencha", [True], [False], **named)
    write_runs(project, "eval-1", [True], [False], "run-1/", **numbered)
    found, runs, said = reported(project)
    assert (found, runs, "stored twice" in said) == (cases, 2 * cases, cases == 1)


def test_a_case_whose_prompt_was_not_kept_says_so(project):
    write_runs(project, "eval-1", [True], [False])
    project.cli("report", "old")
    assert "It was not recorded." in project.read("old/skill-lift/report.html")


def test_copies_that_disagree_are_named_and_each_arm_is_taken_once(project):
    write_runs(project, "sencha", [False], [False], eval_id=1)
    write_runs(project, "eval-1", [True], None, "run-1/", eval_id=1)
    cases, runs, said = reported(project)
    assert (cases, runs) == (1, 2) and "100% with the skill" in said and "their grades differ" in said


@pytest.mark.parametrize("leaf", ["outputs/", "run-1/outputs/", "run_1/"])
def test_a_grading_is_found_among_the_outputs(project, leaf):
    write_runs(project, "eval-a", [True], [True])
    write_runs(project, "eval-b", [False], [False], leaf)
    assert reported(project)[:2] == (2, 4)


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        ("eval-b/with_skill/outputs/plan.md", "Brew", "have no grades, and are in no total: eval-b/with_skill"),
        ("eval-b/with_skill/outputs/grading.json", {"mine": 1}, "not read"),
        (
            "eval-b/with_skill/checks/grading.json",
            {"expectations": rows(True)},
            "eval-b/with_skill/checks/grading.json",
        ),
        ("eval-b/with-skill/grading.json", {"expectations": rows(True)}, "eval-b/with-skill/grading.json"),
        ("eval-a/with_skill/grading_v2.json", {"expectations": rows(False)}, "eval-a/with_skill/grading_v2.json"),
        ("eval-a/with_skill/grading.json", {"expectations": rows(True), "passed": 1, "total": 2}, "(50%, not 100%)"),
        ("benchmark.json", "{", "benchmark.json cannot be read"),
        ("benchmark.json", {"score": 3}, "No totals were found"),
    ],
)
def test_whatever_is_left_out_is_named(project, path, content, message):
    write_runs(project, "eval-a", [True], [False])
    project.write(f"old/{path}", content)
    assert message in reported(project)[2]


def listed(id, arm, *passed, **result):
    totals = {"passed": sum(passed), "total": len(passed)} | result
    return {"eval_id": id, "configuration": arm, "result": totals, "expectations": rows(*passed)}


RUNS = [
    listed(1, "with_skill", True),
    listed(1, "without_skill", False),
    listed(2, "with_skill", True, False, False, False),
    listed(2, "without_skill", False, False, False, False),
]
LAYOUTS = [
    lambda rate: {"run_summary": {"with_skill": {"pass_rate": {"mean": rate, "stddev": 0.9, "min": 0}}}},
    lambda rate: {"summary": {"with_skill": {"avg_pass_rate": f"{rate:.1%}"}}},
    lambda rate: {"configurations": [{"name": "with_skill", "aggregate": {"mean_pass_rate": rate * 100}}]},
    lambda rate: {"iterations": [{"summary": {"pass_rate_with_skill_mean": rate}}]},
    lambda rate: {"with_skill": {"total_passed": rate * 40, "total_assertions": 40}},
]


def write_two_cases(project):
    write_runs(project, "eval-1", [True], [False])
    write_runs(project, "eval-2", [True, False, False, False], [False] * 4)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_totals_are_compared_in_any_layout(project, layout):
    write_two_cases(project)
    project.write("old/benchmark.json", layout(0.625))
    assert "benchmark.json" not in reported(project)[2]
    project.write("old/benchmark.json", layout(0.4))
    assert "with_skill is 62% here and 40% there. Its rate pools all assertions" in reported(project)[2]


@pytest.mark.parametrize(
    ("theirs", "extra", "why"),
    [
        (LAYOUTS[0](0.9), {}, "do not follow from the grading rows"),
        ({"run_summary": {"delta": {"pass_rate": "-0.62"}}}, {}, "It subtracts the tested version"),
        ({"run_summary": {"with_skill": {"tokens": {"mean": 50}}}}, {}, "whose timing has no tokens"),
        (LAYOUTS[0](0.75), {"eval-3/with_skill": rows(True)}, "in one arm only"),
        (
            LAYOUTS[0](0.375),
            {"eval-1/with_skill": [*rows(True), {"text": "The skill is loaded", "passed": False}]},
            "skill was used",
        ),
        (LAYOUTS[0](0.375), {"eval-1/with_skill": rows(True, None)}, "without a verdict"),
        ({"runs": RUNS[:2]}, {}, "eval-2/with_skill (no run there, 25% here)"),
        ({"runs": [listed(1, "with_skill", False), *RUNS[1:]]}, {}, "eval-1/with_skill (0% there, 100% here)"),
        ({"runs": [listed(1, "with_skill", True, tokens=9), *RUNS[1:]]}, {}, "other times or tokens"),
        ({"runs": [*RUNS, {"eval_id": 7, "configuration": "with_skill", "pass_rate": 1}]}, {}, "left out: eval-7"),
    ],
)
def test_each_difference_has_its_reason(project, theirs, extra, why):
    write_two_cases(project)
    project.write("old/benchmark.json", theirs)
    for place, graded in extra.items():
        project.write(f"old/{place}/grading.json", {"expectations": graded})
    assert why in reported(project)[2]


@pytest.mark.parametrize("with_folders", [False, True])
def test_grades_that_only_benchmark_json_has_are_read(project, with_folders):
    if with_folders:
        write_runs(project, "eval-1", [True], [False])
        project.write("old/eval-2/with_skill/outputs/plan.md", "Brew")
    project.write("old/benchmark.json", {"runs": RUNS} | LAYOUTS[0](0.625))
    cases, runs, said = reported(project)
    assert (cases, runs) == (2, 4) and "their grades are those in benchmark.json" in said and "differ" not in said
    assert "those in benchmark.json" in project.cli("compare", "old", "old").text


def test_totals_alone_are_refused_and_a_skill_with_such_a_file_is_still_a_skill(project):
    project.write("old/benchmark.json", LAYOUTS[0](0.5))
    assert "its benchmark.json lists no run with its grades" in project.cli("report", "old", code=2).stderr
    project.skill(cases=[{"prompt": "tea", "assertions": [{"contains": "oolong"}]}])
    project.write("skills/tea/benchmark.json", {"runs": RUNS})
    project.cli("run", "skills/tea", "--agent", project.agent(), "--runs", 1)
    assert project.cli("report", "skills/tea", "--json").json[0]["metadata"]["kind"] == "run"


def test_any_value_in_benchmark_json_leaves_the_gradings_as_they_are(project):
    write_two_cases(project)
    keys = ["runs", "result", "eval_id", "eval_name", "configuration", "pass_rate", "passed", "total", "tokens"]
    keys += ["with_skill", "delta", "iterations", "expectations", "metadata", "name", "timestamp"]
    plain = [None, True, 0, 1, 1e300, 10**400, "", "1/0", "nan", "%", "²", "with_skill"]
    draw = random.Random(29)

    def value(depth):
        if not depth or draw.random() < 0.2:
            return draw.choice(plain)
        table = {draw.choice(keys): value(depth - 1) for _ in range(5)}
        return [table, value(0)] if draw.random() < 0.3 else table

    for _ in range(150):
        project.write("old/benchmark.json", {draw.choice(keys): value(3) for _ in range(4)})
        assert analyse(read_imported(Iteration(project.root / "old"))).verdict.lift == 0.625


def test_a_link_to_a_case_or_a_run_is_not_another(project):
    write_runs(project, "eval-sencha", [True], [False], "run-1/")
    (project.root / "old/best").symlink_to("eval-sencha")
    (project.root / "old/eval-sencha/with_skill/run-latest").symlink_to("run-1")
    cases, runs, said = reported(project)
    assert (cases, runs) == (1, 2) and "not read" not in said


@pytest.mark.parametrize(
    ("name", "passed", "cases"),
    [(" copy", True, 1), (" - Copy (2)", True, 1), (" (1)", True, 1), (".bak", True, 1), ("-copy", False, 2)],
)
def test_a_folder_that_is_named_as_a_copy_and_has_the_same_grades_counts_once(project, name, passed, cases):
    write_runs(project, "eval-ad", [True], [False])
    write_runs(project, f"eval-ad{name}", [passed], [False])
    found, _, said = reported(project)
    assert (found, "stored twice" in said) == (cases, cases == 1)


@pytest.mark.parametrize(("numbers", "runs"), [((1, 1), 1), ((1, 2), 2), ((None, None), 2)])
def test_a_run_that_benchmark_json_lists_twice_counts_once(project, numbers, runs):
    run = {"eval_id": 1, "configuration": "with_skill", "expectations": rows(True)}
    project.write("old/benchmark.json", {"runs": [run | {"run_number": number} for number in numbers]})
    _, found, said = reported(project)
    assert (found, "twice or more" in said) == (runs, runs == 1)
