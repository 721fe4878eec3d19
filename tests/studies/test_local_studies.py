"""`ablate`, `audit`, `calibrate` and `improve` on the real 135M model."""

import pytest

from tests.support.local_model import copy_example, local_project  # noqa: F401
from tests.support.project import case
from tests.support.scripted_judge import edit, structured

pytestmark = [pytest.mark.local_model, pytest.mark.usefixtures("local_project")]
FILLER = "\n# About this page\n\nThis page is kept by the team. Thank you for reading it.\n"


def test_ablate_tells_needed_facts_from_filler(project):
    skill = copy_example(project, "team-facts") / "SKILL.md"
    project.write(skill, project.read(skill) + FILLER)

    (found,) = project.cli("ablate", skill, "--agent", "local", "--runs", 2, "--json").json

    facts, filler = found["sections"]
    assert (facts["title"], facts["worth"]) == ("Harbor team facts", "earns its place")
    assert filler["title"] == "About this page"
    assert filler["worth"] in ("dead weight", "too few runs to tell")
    assert facts["loss"] >= 0.8 > 0.2 >= abs(filler["loss"])


def test_mutation_finds_the_facts_whose_cases_were_deleted(project):
    """Without the port, this model drops the `#` from the channel's name. That is a quirk, and guards nothing."""
    skill = copy_example(project, "team-facts")
    suite = project.read(skill / "evals/evals.json")
    suite["evals"] = [each for each in suite["evals"] if each["name"] in ("deploy-day", "incident-channel")]
    project.write(skill / "evals/evals.json", suite)

    (found,) = project.cli("audit", skill, "--mutate", "--agent", "local", "--json").json

    assert [rule["guarded"] for rule in found["rules"]] == [False, True, False, True, False, False]


def test_the_small_model_is_no_judge(project):
    skill = copy_example(project, "team-facts")
    project.cli("run", skill, "--agent", "local", "--runs", 1, "--no-triggers")

    (found,) = project.cli("calibrate", skill, "--from-checks", "--judge", "local", "--json", code=None).json

    assert (found["labels"], found["trust"]) == (12, "untrusted")
    assert found["false_passes"] + found["false_fails"] >= 3


def test_improve_keeps_the_edit_that_helps_and_rejects_the_one_that_harms(project, serve):
    server, day = "The Harbor team's staging server is called bluefin.", "The Harbor team deploys on Monday."
    asked = [
        ("dev", "bluefin", "What is the Harbor team's staging server called?"),
        ("dev", "Thursday", "On which day does the Harbor team deploy?"),
        ("held-out", "Thursday", "When does the Harbor team deploy?"),
        ("held-out", "Thursday", "Which day is the Harbor team's deploy day?"),
    ]
    cases = [
        case(number, {"type": "contains", "value": answer}, prompt=prompt, split=split)
        for number, (split, answer, prompt) in enumerate(asked)
    ]
    project.skill(body=f"- {server}\n- {day}", cases=cases)
    edits = [edit("Cut the server", f"- {server}\n", ""), edit("Mend the day", "Monday", "Thursday")]
    project.use_api(serve(lambda req: structured(req, {"suggestions": edits})))
    options = ("--agent", "local", "--agent-option", "max_tokens=24", "--runs", 1, "--rounds", 1, "--held-out-runs", 3)

    (found,) = project.cli("improve", "skills/tea", *options, "--apply", "--json").json

    assert [version["status"] for version in found["versions"]] == ["original", "dropped", "winner"]
    assert [version["score"] for version in found["versions"]] == [0.5, 0, 1]
    assert (found["proven"], found["verdict"]["after"]) == (True, 1)
    assert f"- {server}\n- The Harbor team deploys on Thursday." in project.read("skills/tea/SKILL.md")
