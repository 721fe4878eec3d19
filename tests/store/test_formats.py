"""What a release stored must open in every later one, with the same figures.

Each folder of tests/fixtures/formats is frozen: never regenerate it. tools/freeze_format.py makes a new one.
"""

import json
import shutil
import subprocess

import pytest

from tests.support.project import ROOT
from tests.support.scripted_judge import judge

pytestmark = pytest.mark.slow

FORMATS = ROOT / "tests/fixtures/formats"
# The first holds one run of one skill, `tea`. The others hold what the recipe makes.
FIRST = FORMATS / "1"
EVERY = sorted(FORMATS.iterdir())
BY_RECIPE = [frozen for frozen in EVERY if frozen != FIRST]

RESULT_FILES = ("audit.json", "benchmark.json", "ablation.json", "bisection.json", "improvement.json", "search.json")
WORDING = (".status.reason", ".gate.reasons", ".message", ".items", ".notes", ".stopped")
ORIGIN = (".path", ".next_step.folder", ".skill_path", ".format_version", ".tool_version")


def name(frozen):
    return frozen.name


def read(path):
    return json.loads(path.read_bytes())


def differences(new, old, place=""):
    """Lists each figure or state of `old` that `new` does not have. `new` may have gained keys."""
    if place.endswith(WORDING + ORIGIN):
        return []
    found = []
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            found += differences(new.get(key, "absent"), value, f"{place}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(new) == len(old):
        for index, value in enumerate(old):
            found += differences(new[index], value, f"{place}[{index}]")
    elif new != old:
        found.append(f"{place} was {old!r}, and is {new!r}")
    return found


def stored_result(folder):
    """What the release worked out for an iteration or a study."""
    (path,) = [folder / file for file in RESULT_FILES if (folder / file).exists()]
    return read(path)


def runs_of(project):
    """The record of each stored run, by its path. A run that is made again gets another record."""
    return {path: path.read_bytes() for path in (project.root / "workspaces").rglob("run-*/run.json")}


@pytest.fixture
def thawed(project, serve, frozen):
    """A project that holds a copy of the frozen one, with its git history and a scripted judge."""
    shutil.copytree(frozen, project.root, dirs_exist_ok=True)
    (project.root / "results").rename(project.root / "workspaces")
    if frozen != FIRST:
        project.git("init", "-q", "-b", "main")
        commits = (frozen / "commits.txt").read_bytes()
        subprocess.run(["git", "fast-import", "--quiet"], input=commits, cwd=project.root, env=project.env, check=True)
        project.git("reset", "-q")
    project.use_api(serve(judge(lambda assertion, work: "oolong" in work)))
    return project


@pytest.mark.parametrize("frozen", EVERY, ids=name)
def test_every_iteration_and_study_is_reported_as_it_was(thawed, frozen):
    folders = [path.parent for path in sorted(frozen.glob("results/*/*/iteration.json"))]
    assert folders
    for folder in folders:
        before = stored_result(folder)
        if "judging" in before and before["judging"]["calibration"] is None:
            del before["judging"]["calibration"]  # A report takes in labels that were made after the run.
        copy = thawed.root / "workspaces" / folder.parent.name / folder.name

        (report,) = thawed.cli("report", copy, "--json", code=None).json

        assert differences(report, before) == [], copy
        assert differences(stored_result(copy), before) == [], copy


@pytest.mark.parametrize("frozen", [FIRST], ids=name)
def test_the_first_format_serves_every_command(thawed, frozen):
    before = stored_result(frozen / "results/tea/iteration-1")
    runs = runs_of(thawed)

    (history,) = thawed.cli("history", "--json").json
    (status,) = thawed.cli("status", "--json").json
    (resumed,) = thawed.cli("run", "tea", "--agent", "cmd:cat", "--runs", 1, "--resume", "--json").json
    (graded,) = thawed.cli("grade", "tea", "--json").json

    assert [(entry["pass_rate"], entry["runs"]) for entry in history["iterations"]] == [(1, 3)]
    assert (status["state"], status["iteration"]) == ("unclear", "iteration-1")
    assert runs_of(thawed) == runs
    for key in ("verdict", "run_summary", "triggers", "runs", "spend"):
        assert differences(resumed[key], before[key]) == []
        assert differences(graded[key], before[key]) == []

    (gated,) = thawed.cli("run", "tea", "--agent", "cmd:cat", "--no-triggers", "--strict", "--json").json
    (compared,) = thawed.cli("compare", thawed.iteration(1), thawed.iteration(2), "--json").json

    assert (gated["gate"]["basis"], gated["regression"]["cases"]) == (["pin"], 1)
    assert (compared["verdict"]["cases"], compared["verdict"]["lift"]) == (1, 0)


@pytest.mark.parametrize("frozen", BY_RECIPE, ids=name)
class TestWhatTheRecipeMade:
    def test_status_gives_the_same_states(self, thawed, frozen):
        before = read(frozen / "printed/status.json")
        for row in before:
            del row["reason"]

        assert differences(thawed.cli("status", "--json").json, before) == []

    def test_history_gives_the_same_figures(self, thawed, frozen):
        assert differences(thawed.cli("history", "--json").json, read(frozen / "printed/history.json")) == []

    @pytest.mark.parametrize(("skill", "cases", "lift"), [("tea", 2, 0), ("coffee", 1, -1), ("cocoa", 1, 0)])
    def test_two_iterations_compare(self, thawed, skill, cases, lift):
        (compared,) = thawed.cli("compare", thawed.iteration(1, skill), thawed.iteration(2, skill), "--json").json

        assert (compared["verdict"]["cases"], compared["verdict"]["lift"]) == (cases, lift)

    @pytest.mark.parametrize(
        ("command", "folders"),
        [
            ("run skills/tea --strict", ["tea/iteration-2"]),
            ("run skills/coffee --strict", ["coffee/iteration-2"]),
            ("run skills/cocoa --model small --model large", ["cocoa/iteration-1", "cocoa/iteration-2"]),
            ("run kitchen/skills/juice", ["juice/iteration-1"]),
            ("ablate skills/mate", ["mate/ablate-1"]),
            ("bisect skills/coffee", ["coffee/bisect-1"]),
            ("improve skills/mate", ["mate/improve-1"]),
            ("optimize skills/tea", ["tea/optimize-1"]),
            ("suggest skills/mate --try 1", ["mate/trial-1"]),
        ],
    )
    def test_resuming_finished_work_runs_nothing(self, thawed, frozen, command, folders):
        runs = runs_of(thawed)

        results = thawed.cli(*command.split(), "--resume", "--json", code=None).json

        assert runs_of(thawed) == runs
        assert differences(results, [stored_result(frozen / "results" / folder) for folder in folders]) == []

    def test_resuming_a_stopped_run_makes_only_the_missing_runs(self, thawed, frozen):
        before = stored_result(frozen / "results/cider/iteration-1")
        runs = runs_of(thawed)

        (resumed,) = thawed.cli("run", "skills/cider", "--resume", "--json").json

        assert (before["complete"], resumed["complete"], resumed["verdict"]["lift"]) == (False, True, 1)
        assert runs_of(thawed).items() >= runs.items()
        assert len(runs_of(thawed)) - len(runs) == before["absent_runs"] == 2
        assert resumed["spend"]["calls"] == 4

    @pytest.mark.parametrize("folder", ["tea/iteration-1", "chai/iteration-1"])
    def test_grading_again_gives_the_same_grades(self, thawed, frozen, folder):
        before = stored_result(frozen / "results" / folder)

        (graded,) = thawed.cli("grade", f"workspaces/{folder}", "--json").json

        for key in ("verdict", "run_summary", "triggers", "runs", "cases"):
            assert differences(graded[key], before[key]) == []

    @pytest.mark.parametrize(("skill", "cases"), [("skills/tea", 2), ("kitchen/skills/juice", 1)])
    def test_a_pin_passes_the_same_skill(self, thawed, skill, cases):
        (gated,) = thawed.cli("run", skill, "--no-baseline", "--strict", "--json").json

        assert (gated["gate"]["basis"], gated["status"]["state"]) == (["pin"], "held")
        assert (gated["regression"]["cases"], gated["regression"]["not_compared"]) == (cases, [])

    def test_a_pin_stops_a_break(self, thawed):
        skill = "kitchen/skills/juice"
        thawed.write(f"{skill}/SKILL.md", thawed.read(f"{skill}/SKILL.md").replace("apples", "pears"))

        (gated,) = thawed.cli("run", skill, "--no-baseline", "--strict", "--json", code=1).json

        assert (gated["gate"]["basis"], gated["status"]["state"]) == (["pin"], "broken")

    def test_labels_measure_the_judge_as_they_did(self, thawed, frozen):
        (calibration,) = thawed.cli("calibrate", "skills/tea", "--json").json

        assert (calibration["labels"], calibration["agreement"]) == (2, 1)
