"""What `compare` says first."""

import html

import pytest

from tests.support.project import case
from tests.support.viewing import viewing

AGENT = """
if "cup" in prompt and "cup" in skills.get("tea", ""):
    emit(type="skill_load", skill="tea")
print(prompt)
"""
WORDS = ("oolong", "kettle", "saucer")


def measure(project, body):
    checks = [{"type": "contains", "value": word, "text": f"Says {word}"} for word in WORDS]
    project.skill(body=body, cases=[case(1, *checks, prompt="Advise me.")], queries={"A cup": True})
    project.cli("run", "skills/tea", "--agent", project.agent(AGENT), "--runs", 2, "--no-baseline")


@pytest.mark.parametrize(
    ("before", "after", "opening"),
    [
        ("kettle", "kettle oolong", "“Says oolong” in “eval-1” now passes 2 of 2 runs, up from 0 of 2."),
        (
            "oolong kettle",
            "saucer",
            "“Says oolong” in “eval-1” now passes 0 of 2 runs, down from 2 of 2, and 1 other assertion fell too. "
            "“Says saucer” in “eval-1” now passes 2 of 2 runs, up from 0 of 2.",
        ),
        ("kettle", "kettle cup", "The query “A cup” now goes right."),
    ],
)
def test_names_what_flipped_and_then_what_the_test_shows(project, before, after, opening):
    measure(project, before)
    measure(project, after)

    _, first, second, *_ = project.cli("compare", "skills/tea").stdout.split("\n\n")
    assert first == opening
    assert second.startswith("From A to B the pass rate went")
    assert project.cli("compare", "skills/tea", "--markdown").stdout.split("\n\n")[1] == f"**{opening}**"
    with viewing(project) as view:
        assert f"<h1>{opening}</h1>" in html.unescape(view.ask("skills/tea/compare")[1])


def test_opens_with_the_test_if_nothing_flipped(project):
    measure(project, "kettle")

    compared = project.cli("compare", project.iteration(), project.iteration()).stdout

    assert compared.split("\n\n")[1] == "From A to B the pass rate went from 33% to 33%, on 1 case."
