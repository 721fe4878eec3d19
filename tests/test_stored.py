"""`grade` and `report` keep to what the iteration was run with."""

from tests.support.project import case

ONCE = ("--runs", "1")


def test_grade_reads_the_suite_that_the_run_named(project):
    project.skill(cases=[case(1, {"type": "contains", "value": "coffee"})])
    project.write("other.json", [case(1)])
    project.cli("run", "skills/tea", "--agent", project.agent(), "--evals", "other.json", *ONCE)

    (graded,) = project.cli("grade", "skills/tea", "--json").json
    assert graded["run_summary"]["with_skill"]["pass_rate"]["mean"] == 1

    (project.root / "other.json").unlink()
    assert "name it with --evals" in project.cli("grade", "skills/tea", code=2).stderr


def test_a_run_made_under_another_setup_is_not_graded_again(project):
    project.skill(cases=[case(1, setup="echo a > menu")])
    project.cli("run", "skills/tea", "--agent", project.agent(), *ONCE)
    project.skill(cases=[case(1, setup="echo b > menu")])
    assert "Not graded again: case 1" in project.cli("grade", "skills/tea").text


def test_report_obeys_the_strict_of_the_skill(project):
    project.skill(cases=[case(1, {"type": "contains", "value": "coffee"})])
    project.cli("run", "skills/tea", "--agent", project.agent(), *ONCE)
    project.write("skill-lift.toml", "[skills.tea]\nstrict = true\n[skills.tea.gate]\nmin_pass_rate = 0.9\n")
    project.cli("report", "skills/tea", code=1)
