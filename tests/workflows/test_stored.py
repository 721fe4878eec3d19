"""`grade` and `report` keep to what the iteration was run with."""

from tests.support.project import case
from tests.support.scripted_judge import judge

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


def test_grade_keeps_the_judge_and_its_votes_unless_told_otherwise(project, serve):
    project.use_api(api := serve(judge(lambda *_: True)))
    project.skill(cases=[case(1, "Recommends oolong")])
    chosen = ("--judge-model", "claude-haiku-4-5", "--judge-votes", 3)
    project.cli("run", "skills/tea", "--agent", project.agent(), "--no-baseline", *chosen, *ONCE)

    project.cli("grade", "skills/tea")

    grading = project.read(project.iteration() / "eval-1/with_skill/run-1/grading.json")
    assert (grading["judge_model"], grading["expectations"][0]["votes"]) == ("claude-haiku-4-5", [True] * 3)
    assert len(api.requests) == 3
    project.cli("grade", "skills/tea", "--judge-model", "claude-sonnet-4-5")
    assert [request.body["model"] for request in api.requests[3:]] == ["claude-sonnet-4-5"] * 3
