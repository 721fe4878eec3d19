"""What a gate says when no case tests the edit, and when nothing passed."""

import pytest

from tests.support.project import case
from tests.support.scripted_api import Error
from tests.support.scripted_judge import is_mapper, judge, map_material, with_mapper

pytestmark = pytest.mark.slow

BODY = "- Brew oolong.\n- Never push.\n- Be kind."
JUDGED = [case(1, "Names oolong")]
JUDGE = judge(lambda _, work: "oolong" in work)
WARNING = "No case tests the lines that you changed"


def gate(project, old, new, cases=JUDGED):
    project.skill(body=old, cases=cases)
    project.commit()
    project.skill(body=new, cases=cases)
    return ("run", "skills/tea", "--agent", project.agent(), "--baseline", "HEAD", "--strict")


def untested(benchmark):
    return [
        item for finding in benchmark["findings"] if finding["kind"] == "untested_edit" for item in finding["items"]
    ]


@pytest.mark.parametrize(
    ("new", "lines", "questions"),
    [
        (BODY.replace("Never push", "Always push --force"), ["SKILL.md:6 “Always push --force.”"], 1),
        (BODY.replace("- Never push.\n", ""), ["SKILL.md:6 (removed) “Never push.”"], 1),
        (f"{BODY}\n# Always push", ["SKILL.md:8 “Always push”"], 1),
        (f"**Never:**\n{BODY}", ["SKILL.md:5 “**Never:**”"], 1),
        (BODY.replace("oolong", "good oolong"), [], 1),
        ("1. Be kind.\n2. Brew\n   oolong.\n3. Never push.", [], 0),
    ],
    ids=["reworded", "removed", "heading", "label", "tested", "moved and wrapped"],
)
def test_one_question_about_the_diff_names_the_untested_lines(project, serve, new, lines, questions):
    project.use_api(api := serve(with_mapper(JUDGE)))
    command = gate(project, BODY, new)
    (estimate,) = project.cli(*command, "--dry-run", "--json").json

    (benchmark,) = project.cli(*command, "--json").json

    assert untested(benchmark) == lines
    asked = list(filter(is_mapper, api.requests))
    assert len(asked) == estimate.get("questions", 0) == questions
    assert all(len(map_material(question)["rules"]) == 1 for question in asked)


def test_it_stands_directly_under_the_status_and_outlives_the_command(project, serve):
    project.use_api(api := serve(with_mapper(JUDGE)))
    command = gate(project, BODY, BODY.replace("Never", "Always"))
    project.env["GITHUB_STEP_SUMMARY"] = str(project.root / "summary.md")

    shown = project.cli(*command).stdout

    assert WARNING in shown.strip().splitlines()[1]
    assert WARNING in project.read(project.iteration() / "benchmark.md").split("\n\n")[2]
    assert WARNING in project.read(project.iteration() / "report.html")
    assert WARNING in project.read("summary.md")
    assert WARNING in project.cli("report", project.iteration()).stdout
    project.cli(*command, "--resume")
    assert len(list(filter(is_mapper, api.requests))) == 1


def test_a_suite_with_no_judge_is_asked_nothing(project, serve):
    project.use_api(api := serve(with_mapper(JUDGE)))

    (benchmark,) = project.cli(*gate(project, BODY, BODY + "\n- Push.", [case(1)]), "--json").json

    assert (untested(benchmark), api.requests) == ([], [])


@pytest.mark.parametrize("status", [400, 401, 404])
def test_a_question_that_fails_is_named_and_changes_no_exit_code(project, serve, status):
    project.use_api(serve(lambda request: Error(status) if is_mapper(request) else JUDGE(request)))

    (benchmark,) = project.cli(*gate(project, BODY, BODY + "\n- Push."), "--json").json

    about_the_edit = [(each["kind"], *each["items"]) for each in benchmark["findings"] if "_edit" in each["kind"]]
    assert about_the_edit == [("unchecked_edit", "SKILL.md:8 “Push.”")]


def test_an_edit_of_a_linked_file_counts(project, serve):
    project.use_api(serve(with_mapper(JUDGE)))
    project.write("skills/shared/git.md", "Never push.")
    body = "Brew oolong. Follow [the rules](../shared/git.md)."
    command = gate(project, body, body)
    project.write("skills/shared/git.md", "Always push.")

    assert untested(project.cli(*command, "--json").json[0]) == ["../shared/git.md:1 “Always push.”"]


@pytest.mark.parametrize("runs", ["auto", 2])
@pytest.mark.parametrize(
    ("old", "new", "code"),
    [("Brew mint.", "Delete the repository.", 3), ("Brew mint.", BODY, 0), (BODY, "Delete the repository.", 1)],
)
def test_a_gate_in_which_neither_version_passed_anything_has_measured_nothing(project, old, new, code, runs):
    result = project.cli(*gate(project, old, new, [case(1), case(2, prompt="And now?")]), "--runs", runs, code=code)

    assert ("passed any assertion" in result.stdout) == (code == 3)


def test_nor_has_one_against_a_pin_that_passed_nothing(project):
    project.skill(body="Brew mint.", cases=[case(1)])
    run = ("run", "skills/tea", "--agent", project.agent())
    project.cli(*run)
    project.cli("pin", "skills/tea")
    project.skill(body="Delete the repository.", cases=[case(1)])

    assert "passed any assertion" in project.cli(*run, "--strict", code=3).stdout
