"""Which skills earn their tokens, in `status`, the summary and the list of `view`."""

import re

import pytest

from tests.support import states
from tests.support.viewing import viewing

pytestmark = pytest.mark.slow

DEAR = """
knows = "oolong" in prompt
emit(type="usage", cost_usd=0.03 if knows else 0.01)
print("oolong" if knows else "no idea")
"""
FIGURES = ("state", "description_tokens", "body_tokens", "pass_rate", "lift", "extra_cost_usd")


def figures(project):
    return {row["skill"]: [row[name] for name in FIGURES] for row in project.cli("status", "--json").json}


def test_sizes_need_no_suite_and_the_lift_survives_a_run_against_an_old_version(project):
    project.env["SKILL_LIFT_AGENT"] = project.agent(DEAR)
    project.skill(cases=states.cases())
    project.skill("mate", "x" * 4000, "y" * 200)
    project.write("skills/torn/SKILL.md", b"\xff")
    assert figures(project) == {
        "torn": ["invalid", None, None, None, None, None],
        "mate": ["untested", 50, 1000, None, None, None],
        "tea": ["untested", 3, 3, None, None, None],
    }

    project.cli("run", "skills/tea")
    project.skill(body="Brew oolong, gently.")
    project.cli("run", "skills/tea", "--baseline", "previous", "--runs", 1)

    assert figures(project)["tea"] == ["held", 3, 5, 1, 1, 0.02]
    wide = project.cli("status").stdout
    assert re.search(r"^held +tea +100% +\+100† +3 +5 +\+\$0\.0200 +\d{4}-\d\d-\d\d  ██$", wide, re.M)
    assert "  held        No regression was found" in wide
    assert "† The lift and the extra cost are those of an earlier version" in wide
    assert "██" not in project.cli("status", env={"COLUMNS": "70"}).stdout
    summary = project.read("workspaces/summary.md")
    assert "| [tea](tea/iteration-2/benchmark.md) | held | 100% | [+100†](tea/iteration-1/benchmark.md) |" in summary


def test_a_lift_is_marked_as_older_until_every_case_has_run_on_the_edited_skill(project):
    project.env["SKILL_LIFT_AGENT"] = project.agent(DEAR)
    project.skill(cases=states.cases()[:2])
    project.cli("run", "skills/tea", "--runs", 1)
    project.skill(body="Brew oolong, gently.")

    project.cli("run", "skills/tea", "--runs", 1, "--case", 1)
    assert "+100†" in project.cli("status").stdout
    project.cli("run", "skills/tea", "--runs", 1, "--case", 2)
    assert "†" not in project.cli("status").stdout


def test_a_skill_that_never_loads_misfires_and_leads_to_its_queries(project):
    project.env["SKILL_LIFT_AGENT"] = project.agent(DEAR)
    project.skill(cases=states.cases(), queries={f"Cup {number}": True for number in range(4)})
    project.cli("run", "skills", "--no-triggers")
    project.cli("triggers", "skills", "--runs", 1, "--json")

    said = project.cli("status").stdout

    assert figures(project)["tea"] == ["misfires", 3, 3, 1, 1, 0.02]
    assert "tea: The skill loaded for 0 of 4 queries that should trigger." in said
    assert re.search(r"Next: Reword the description.*\n  skill-lift triggers skills/tea", said)
    assert 'href="tea/iteration-2/report.html#triggers"' in project.read("workspaces/summary.html")


def test_many_skills_with_no_suite_are_one_row_with_their_total_size(project):
    for number in range(5):
        project.skill(f"tea-{number}")
    assert re.findall(r"^untested.*", project.cli("status").stdout, re.M) == ["untested  5 skills           15    15"]


@pytest.mark.parametrize("paths", [[], ["skills"]])
def test_view_finds_a_new_skill_and_says_what_is_wrong_with_an_invalid_one(project, paths):
    project.skill(cases=states.cases())
    project.cli("run", "skills", "--agent", project.agent(DEAR), "--runs", 1)

    with viewing(project, *paths) as view:
        assert "is invalid today" not in view.ask("skills/tea/review/iteration-1/")[1]
        project.skill("mate")
        assert view.ask("skills/mate/run")[0] == 200
        project.write("skills/torn/SKILL.md", b"\xff")
        project.write("skills/tea/evals/evals.json", "{")
        listed = view.ask("")[1]
        review = view.ask("skills/tea/review/iteration-1/")[1]

    assert "3 skills: 2 invalid, 1 untested" in listed
    assert re.findall(r'<td><a href="([^"]+)', listed) == ["skills/tea/review", "skills/mate/review"]
    assert re.search(r"is invalid today.*evals\.json", review)


def test_the_review_of_a_later_run_leads_to_a_break_that_still_stands(project):
    project.env["SKILL_LIFT_AGENT"] = project.agent(DEAR)
    project.skill(cases=states.cases()[:1])
    project.cli("run", "skills", "--runs", 1)
    project.skill(body="Brew mint.")
    project.cli("run", "skills", "--baseline", "previous", "--strict", code=1)
    project.cli("run", "skills", "--runs", 1)

    with viewing(project) as view:
        found = view.ask("skills/tea/review/iteration-2/")[1]
        later = view.ask("skills/tea/review/iteration-3/")[1]

    assert "is broken today" not in found
    assert re.search(r'is broken today.*\s+<a href="[^"]*review/iteration-2/">', later)
