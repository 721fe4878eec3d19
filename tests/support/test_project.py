"""Tests run commands as users do, in the sandbox, and CI cannot pass without one."""

import pytest

from tests.support import programs
from tests.support.programs import give_up, needs_bubblewrap
from tests.support.project import Project, case


def run(project, source):
    project.skill(cases=[case(1)])
    project.cli("run", "skills", "--agent", project.agent(source), "--runs", 1, "--no-baseline")
    return project.read(project.iteration() / "eval-1/with_skill/run-1/run.json")


@needs_bubblewrap
def test_an_agent_runs_under_bubblewrap(project):
    assert run(project, "print('oolong')")["sandbox"] == "bubblewrap"


@needs_bubblewrap
def test_only_the_shared_folder_is_opened_to_an_agent(project):
    project.write(project.shared / "order", "oolong")
    source = """
        order = (shared / "order").read_text()
        (shared / "copy").write_text(order)
        (shared.parent / "copy").write_text(order)
        print(order)
    """

    record = run(project, source)

    assert record["sandbox"] == "bubblewrap"
    assert project.read(project.shared / "copy") == "oolong"
    assert not (project.tools / "copy").exists()


@pytest.mark.parametrize(("ci", "ending"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)])
def test_a_missing_program_skips_a_test_but_fails_it_in_ci(monkeypatch, ci, ending):
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception)) as raised:
        give_up("it is missing")
    assert raised.type is ending


def test_in_ci_no_project_is_made_without_bubblewrap(monkeypatch, tmp_path):
    monkeypatch.setenv("CI", "true")
    monkeypatch.setattr(programs, "bubblewrap_problem", lambda: "bubblewrap is not installed")
    with pytest.raises(AssertionError, match="not installed"):
        Project(tmp_path)
