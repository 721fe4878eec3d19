"""Every study stops, reports and resumes in the same way."""

import json
import signal
import time

import pytest

from tests.support.project import case

pytestmark = pytest.mark.slow

# Its third run waits while the file `hold` exists.
AGENT = """
with open(shared / "calls", "a") as log:
    log.write("x")
while (shared / "hold").exists() and len((shared / "calls").read_text()) > 2:
    time.sleep(0.05)
if "tea" in prompt and "tea" in skills:
    emit(type="skill_load", skill="tea")
print(prompt)
"""
STUDIES = {
    "ablate-1/ablation.json": ("ablate",),
    "bisect-1/bisection.json": ("bisect",),
    "description-1/search.json": ("triggers", "--description", "Use for brewing."),
}


@pytest.fixture
def calls(project):
    for leaf in ("oolong", "mint"):
        body = f"## Leaves\nBrew {leaf}.\n## Lore\nOld."
        project.skill(body=body, cases=[case(1)], queries={"some tea": True, "a bike": False})
        project.commit()
    (project.shared / "calls").touch()
    return lambda: len((project.shared / "calls").read_text())


@pytest.mark.parametrize("result", STUDIES)
def test_an_interrupted_study_reports_and_resumes(project, calls, result):
    command = (*STUDIES[result], "skills/tea", "--agent", project.agent(AGENT), "--jobs", 1, "--json")
    path = project.root / "workspaces/tea" / result
    (project.shared / "hold").touch()
    with project.start(*command) as process:
        while calls() < 3 and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        stdout, stderr = process.communicate()

    assert process.returncode == 130 and "--resume" in stdout + stderr
    assert json.loads(stdout) == [project.read(path)]
    assert "nterrupted" in project.read(path)["stopped"]
    assert "nterrupted" in project.read(path.with_name("iteration.json"))["stopped"]

    (project.shared / "hold").unlink()
    (finished,) = project.cli(*command, "--resume").json

    assert finished["stopped"] is None
    assert calls() == len(list(path.parent.rglob("run.json"))) + 1, "only the interrupted run was made twice"
    path.unlink()
    assert project.cli("report", path.parent, "--json").json == [finished] == [project.read(path)]


def test_the_estimate_of_a_description_counts_what_will_be_reused(project, calls):
    command = ("triggers", "skills/tea", "--description", "Use for brewing.", "--agent", project.agent(AGENT))
    (cold,) = project.cli(*command, "--reuse", "--dry-run", "--json").json
    project.cli(*command)
    made = calls()

    (warm,) = project.cli(*command, "--reuse", "--dry-run", "--json").json
    project.cli(*command, "--reuse")

    assert (cold["query_runs"], warm["query_runs"], calls()) == (made, 0, made)


def test_the_settings_file_takes_a_study_option_but_no_action(project, calls):
    project.write("skill-lift.toml", "rounds = 0")
    assert "rounds" in project.cli("optimize", "skills/tea", "--dry-run", code=2).stderr
    project.write("skill-lift.toml", "apply = true")
    assert "--apply" in project.cli("optimize", "skills/tea", "--dry-run", code=2).stderr
    project.write("skill-lift.toml", "rounds = 1")
    project.skill(queries={f"{word} {n}": word == "tea" for word in ("tea", "bike") for n in range(5)})
    command = ("optimize", "skills/tea", "--agent", "cmd:cat", "--dry-run", "--json")
    one, three = (project.cli(*command, *flags).json[0]["query_runs"] for flags in ((), ("--rounds", 3)))
    assert one < three


def test_an_unwritable_step_summary_changes_no_result(project, calls):
    project.write("skill-lift.toml", "[gate]\nmin_pass_rate = 1")
    command = ("run", "skills/tea", "--agent", "cmd:cat", "--no-triggers", "--strict", "--json")

    result = project.cli(*command, env={"GITHUB_STEP_SUMMARY": str(project.tools)}, code=1)

    assert result.json[0]["gate"]["failed"] and "GITHUB_STEP_SUMMARY" in result.stderr


def test_a_damaged_iteration_shows_no_case_to_have_passed(project):
    project.skill(cases=[case(1)])
    command = ("run", "skills/tea", "--agent", "cmd:cat", "--runs", 1, "--json")
    project.cli(*command)
    next(project.iteration().rglob("run.json")).write_text("{")

    (again,) = project.cli(*command, "--failed").json

    assert len(again["runs"]) == 2


def test_resume_never_takes_an_older_iteration_for_a_damaged_one(project):
    project.skill(cases=[case(1)])
    command = ("run", "skills/tea", "--agent", "cmd:cat", "--runs", 1)
    project.cli(*command)
    project.cli(*command)
    project.write(project.iteration(2) / "iteration.json", "{")

    assert "iteration-2/iteration.json" in project.cli(*command, "--resume", code=2).stderr


def test_resume_rebuilds_a_damaged_result(project, calls):
    command = ("bisect", "skills/tea", "--agent", project.agent(AGENT))
    assert "up to" in project.cli(*command, "--dry-run").stdout
    found, made = project.cli(*command, "--json").json, calls()
    project.write("workspaces/tea/bisect-1/bisection.json", "{")

    assert (project.cli(*command, "--json", "--resume").json, calls()) == (found, made)
