"""`ablate` and `calibrate` on the real 135M model."""

import pytest

from tests.support.local_model import copy_example, local_project  # noqa: F401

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


def test_the_small_model_is_no_judge(project):
    skill = copy_example(project, "team-facts")
    project.cli("run", skill, "--agent", "local", "--runs", 1, "--no-triggers")

    (found,) = project.cli("calibrate", skill, "--from-checks", "--judge", "local", "--json", code=None).json

    assert (found["labels"], found["trust"]) == (12, "untrusted")
    assert found["false_passes"] + found["false_fails"] >= 3
