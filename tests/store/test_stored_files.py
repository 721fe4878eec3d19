"""The files are the record: what is shown follows them, a damaged one is named, and none has to be writable."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from skill_evals.records import Grading, Preference
from skill_evals.store.iteration import Iteration
from tests.support.programs import needs_bubblewrap
from tests.support.project import case
from tests.support.viewing import viewing

pytestmark = pytest.mark.slow

RUN = "eval-1/with_skill/run-1"


def run(project, *options, skill="skills/tea", **more):
    return project.cli("run", skill, "--agent", project.agent(), "--runs", 1, *options, **more)


@pytest.fixture
def twice(project):
    """The project, with two iterations that pass and cost two cents each."""
    project.skill(cases=[case(1)])
    run(project)
    run(project)
    return project


def fail(project, number):
    """Edits a stored grade by hand, and leaves the reports as they are."""
    grading = project.read(project.iteration(number) / RUN / "grading.json")
    grading["expectations"][0]["passed"] = False
    project.write(project.iteration(number) / RUN / "grading.json", Grading(**grading).model_dump_json())


def entries(project, *names):
    (history,) = project.cli("history", "--json").json
    return [tuple(entry[name] for name in names) for entry in history["iterations"]]


def test_every_command_follows_a_grade_that_changed_on_disk(twice):
    def compared():
        return twice.cli("compare", twice.iteration(1), twice.iteration(2), "--json").json[0]["pass_rate"]

    def shown():
        pages = ("", "skills/tea/trends", "skills/tea/review/iteration-2/")
        tops = (view.ask(page)[1].partition("<body>")[2].partition("Without skill")[0] for page in pages)
        return [">0%<" in top or " 0% with the skill" in top for top in tops]

    with viewing(twice) as view:
        assert (compared()["change"], shown()) == (0, [False] * 3)
        assert entries(twice, "pass_rate", "lift", "gate_passed") == [(1, 1, True)] * 2
        fail(twice, 2)
        assert (compared()["change"], shown()) == (-1, [True] * 3)
        assert entries(twice, "pass_rate", "lift", "gate_passed") == [(1, 1, True), (0, 0, False)]
    shutil.rmtree(twice.iteration(1) / RUN)
    assert entries(twice, "runs", "complete") == [(1, False), (2, True)]


def test_the_gate_of_a_strict_report_stands_until_a_grade_changes(twice):
    twice.write("skill-lift.toml", "[skills.tea.gate]\nmax_cost = 0.001\n")
    twice.cli("report", "skills/tea", "--strict", code=1)
    assert entries(twice, "pass_rate", "gate_passed") == [(1, True), (1, False)]
    fail(twice, 2)
    assert entries(twice, "pass_rate") == [(1,), (0,)]


def test_a_number_that_is_used_again_does_not_inherit_the_cost(twice):
    shutil.rmtree(twice.iteration(2))
    run(twice)
    (history,) = twice.cli("history", "--json").json
    costs = {name: total["cost_usd"] for name, total in history["use_by_iteration"].items()}
    assert costs == {"iteration-1": 0.02, "iteration-2": 0.02}
    assert history["use_by_role"]["agent"]["cost_usd"] == 0.06
    with viewing(twice) as view:
        page = view.ask("skills/tea/cost")[1]
    assert ("Spent on tea: $0.0600" in page, "$0.0400" in page) == (True, False)


def test_the_index_is_used_and_no_state_of_it_changes_the_history(twice):
    index = twice.root / "workspaces/history.sqlite"
    expected = twice.cli("history", "--json").json
    with closing(sqlite3.connect(index, isolation_level=None)) as database:
        database.execute("""UPDATE entries SET text = replace(text, '"runs":2', '"runs":7')""")
        assert entries(twice, "runs") == [(7,), (7,)]
        database.execute("BEGIN EXCLUSIVE")
        assert twice.cli("history", "--json").json == expected
    assert twice.cli("history", "--json", "--rebuild").json == expected
    with closing(sqlite3.connect(index, isolation_level=None)) as database:
        database.execute("UPDATE entries SET text = '{}'")
    assert twice.cli("history", "--json").json == expected
    index.unlink()
    index.mkdir()
    assert twice.cli("history", "--json", "--rebuild").json == expected


@needs_bubblewrap
def test_a_read_only_workspace_can_be_read(twice, monkeypatch):
    workspace = str(twice.root / "workspaces")
    read_only = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--ro-bind", workspace, workspace]

    def start(*args):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [*read_only, sys.executable, "-m", "skill_evals", *map(str, args)]
        return subprocess.Popen(command, cwd=twice.root, env=twice.env, encoding="utf-8", **pipes)

    twice.cli("history")
    fail(twice, 2)
    monkeypatch.setattr(twice, "start", start)
    assert entries(twice, "pass_rate") == [(1,), (0,)]
    assert "2 iterations" in twice.cli("history", "--rebuild").stdout
    assert "from 100% to 0%" in twice.cli("compare", twice.iteration(1), "skills/tea").stdout
    with viewing(twice) as view:
        pages = ("review/iteration-2/", "review/iteration-2/case?key=1&run=1", "trends", "compare", "cost", "labels")
        assert {view.ask(f"skills/tea/{page}")[0] for page in pages} == {200}
        status, text, _ = view.ask("skills/tea/review/iteration-2/feedback", {"run": RUN, "text": "weak"})
        assert (status, "Read-only" in text) == (400, True)


@pytest.mark.parametrize("name", [f"{RUN}/run.json", f"{RUN}/grading.json", "iteration.json", "eval-1/pairwise-1.json"])
def test_a_damaged_file_is_named_and_costs_only_its_own_iteration(twice, name):
    twice.cli("history")
    damaged = str(twice.write(twice.iteration(1) / name, b"\xff{"))

    (history,) = twice.cli("history", "--json").json

    assert [entry["name"] for entry in history["iterations"]] == ["iteration-2"]
    assert [message.partition(": ")[0] for message in history["damaged"]] == [damaged]
    assert history["use_by_role"]["agent"]["cost_usd"] == 0.04
    assert damaged in twice.cli("history").stdout
    assert damaged in twice.cli("compare", twice.iteration(1), twice.iteration(2), code=2).stderr
    twice.cli("report", twice.iteration(2))
    with viewing(twice) as view:
        for page, expected in (("trends", 200), ("review/iteration-1/", 400)):
            status, text, _ = view.ask(f"skills/tea/{page}")
            assert (status, damaged in text) == (expected, True)
        assert view.ask("skills/tea/review/iteration-2/case?key=1&run=1")[0] == 200


def test_a_damaged_report_or_feedback_blocks_no_run(twice):
    report, feedback = (twice.write(twice.iteration(1) / name, "") for name in ("benchmark.json", "feedback.json"))
    run(twice)
    assert str(report) in (said := twice.cli("history").stdout) and "folder to `skill-lift report`" in said
    twice.cli("report", twice.iteration(1))
    assert "damaged" not in twice.cli("history", "--json").json[0]
    assert f"{feedback}: " in twice.read(twice.iteration(1) / "report.html")
    assert feedback.read_bytes() == b""


@pytest.mark.parametrize("other", ["tea", "tea-kettle"])
def test_a_damaged_marker_stops_only_its_own_skill(project, other):
    project.skill(other, cases=[case(1)]).rename(project.root / "other")
    run(project, skill="other")
    marker = str(project.write(f"workspaces/{other}/skill-lift.json", "{"))
    project.skill(cases=[case(1)])

    run(project)

    assert marker in run(project, skill="other", code=2).stderr
    histories = project.cli("history", "--json").json
    assert sorted((len(one["iterations"]), marker in str(one.get("damaged"))) for one in histories) == [
        (1, False),
        (1, True),
    ]
    assert [marker in row["reason"] for row in project.cli("status", "--json").json] == [True, False]
    with viewing(project) as view:
        status, text, _ = view.ask("")
        assert (status, marker in text, "100%" in text) == (200, True, True)


def test_the_stamp_changes_with_every_file_that_a_score_comes_from(twice):
    iteration = Iteration(twice.iteration(1))
    stamps = [iteration.stamp()]
    assert iteration.stamp() == stamps[0]
    lengths = {"skill_length": 1, "baseline_length": 1}
    iteration.save_preference(Preference(case="1", number=1, skill_first="tie", skill_second="tie", **lengths))
    stamps.append(iteration.stamp())
    for name in (f"{RUN}/grading.json", f"{RUN}/run.json", "benchmark.json", "iteration.json"):
        twice.write(iteration.path / name, twice.read(iteration.path / name))
        stamps.append(iteration.stamp())
    assert len(set(stamps)) == 6
