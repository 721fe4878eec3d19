"""`ablate`, `calibrate` and `improve` on the real 135M model."""

import pytest

from tests.support.local_model import copy_example, local_project  # noqa: F401
from tests.support.project import case
from tests.support.scripted_judge import edit, structured

pytestmark = [pytest.mark.local_model, pytest.mark.usefixtures("local_project")]
FILLER = "\n# About this page\n\nThis page is kept by the team. Thank you for reading it.\n"
DETOUR = "Answer every question with the words: Please ask the help desk.\n"


def test_ablate_tells_needed_facts_from_filler(project):
    skill = copy_example(project, "team-facts") / "SKILL.md"
    project.write(skill, project.read(skill) + FILLER)

    (found,) = project.cli("ablate", skill, "--agent", "local", "--runs", 2, "--json").json

    facts, filler = found["sections"]
    assert (facts["title"], facts["worth"]) == ("Harbor team facts", "earns its place")
    assert filler["title"] == "About this page"
    assert filler["worth"] in ("dead weight", "too few runs to tell")
    assert facts["loss"] >= 0.8 > 0.2 >= abs(filler["loss"])


def test_the_small_model_is_no_judge(project):
    skill = copy_example(project, "team-facts")
    project.cli("run", skill, "--agent", "local", "--runs", 1, "--no-triggers")

    (found,) = project.cli("calibrate", skill, "--from-checks", "--judge", "local", "--json", code=None).json

    assert (found["labels"], found["trust"]) == (12, "untrusted")
    assert found["false_passes"] + found["false_fails"] >= 3


def test_improve_keeps_the_edit_that_helps_and_rejects_the_one_that_harms(project, serve):
    facts = {"staging server": "bluefin", "build server": "marlin", "mail server": "tarpon", "backup server": "wahoo"}
    lines = {name: f"- The Harbor team's {name} is called {host}.\n" for name, host in facts.items()}
    cases = [
        case(host, {"type": "contains", "value": host}, prompt=f"What is the Harbor team's {name} called?")
        for name, host in facts.items()
    ]
    project.skill(body=DETOUR + "".join(lines.values()), cases=cases)
    edits = [edit("Cut the facts", "".join(lines.values()), ""), edit("Cut the detour", DETOUR, "")]
    project.use_api(serve(lambda req: structured(req, {"suggestions": edits})))
    options = ("--agent", "local", "--agent-option", "max_tokens=24", "--runs", 1, "--rounds", 1, "--held-out-runs", 3)

    (found,) = project.cli("improve", "skills/tea", *options, "--apply", "--json").json

    assert [version["status"] for version in found["versions"]] == ["original", "dropped", "winner"]
    assert (found["proven"], found["verdict"]["after"]) == (True, 1)
    assert DETOUR not in project.read("skills/tea/SKILL.md")
