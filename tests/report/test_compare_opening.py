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


@pytest.mark.parametrize(("slips", "broken"), [(1, []), (99, ["Says oolong"])])
def test_a_slip_that_the_gate_cleared_is_neither_broken_nor_mended(project, slips, broken):
    agent = project.agent(f"""
        tally = pathlib.Path({str(project.shared / "tally")!r})
        if "Edited" in prompt:
            with tally.open("a") as marks:
                marks.write("x")
        print("mint" if "Edited" in prompt and len(tally.read_text()) <= {slips} else "oolong")
    """)
    project.skill(cases=[case(1, {"type": "contains", "value": "oolong", "text": "Says oolong"})])
    project.cli("run", "skills", "--agent", agent, "--no-baseline")
    project.skill(body="Edited.")
    project.cli("run", "skills", "--agent", agent, "--baseline", "previous", "--strict", code=1 if broken else 0)

    [forward] = project.cli("compare", project.iteration(1), project.iteration(2), "--json").json
    [backward] = project.cli("compare", project.iteration(2), project.iteration(1), "--json").json

    assert forward["pass_rate"]["b"] == 0
    assert [flip["assertion"] for flip in forward["broken"]] == broken
    assert [flip["assertion"] for flip in backward["fixed"]] == broken
