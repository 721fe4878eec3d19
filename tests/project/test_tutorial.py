"""docs/tutorial.md, followed as a reader would follow it."""

import re
import subprocess

import pytest
import yaml

from tests.support.project import ROOT

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
# Each fenced block, with the prose that leads up to it.
BLOCKS = re.findall(r"(.*?)^```(\w+)\n(.*?)^```$", PAGE, re.S | re.M)


def follow(project):
    """Saves each file under the last path named before it, and runs each command. Returns the finished commands."""
    finished = []
    for prose, language, text in BLOCKS:
        if language != "sh":
            project.write(re.findall(r"`(\S+/\S+)`", prose)[-1], text)
            continue
        for line in text.splitlines():
            done = subprocess.run(
                ["sh", "-c", line], cwd=project.root, env=project.env, input="", capture_output=True, encoding="utf-8"
            )
            promised = re.search(r"# exits (\d+)$", line)
            assert done.returncode == (int(promised[1]) if promised else 0), f"{line}\n{done.stdout}{done.stderr}"
            finished.append(done)
    return finished


def test_the_tutorial_leads_to_a_gate_that_fails_on_a_breaking_edit(project):
    # A forced skill's body comes ahead of the prompt, so an echo knows exactly what the skill says.
    project.env["SKILL_LIFT_AGENT"] = project.agent('emit(type="usage", cost_usd=0.01)\nprint(prompt)')
    project.write("README.md", "A tea shop.")
    project.commit()
    project.git("config", "user.name", "reader")
    project.git("config", "user.email", "reader@example.invalid")

    gates = [done for done in follow(project) if "--strict" in done.args[-1]]

    assert [done.returncode for done in gates] == [1, 0]
    assert "hours" in gates[0].stdout
    states = [project.read(project.iteration(number) / "benchmark.json")["status"]["state"] for number in (1, 2, 3)]
    assert states == ["helps", "broken", "held"]
    assert (project.iteration() / "report.html").is_file()
    assert project.git("status", "--porcelain") == ""


def test_the_workflow_gives_only_inputs_that_the_action_has():
    (workflow,) = (yaml.safe_load(text) for _, language, text in BLOCKS if language == "yaml")
    action = yaml.safe_load((ROOT / "action.yml").read_text(encoding="utf-8"))

    assert set(workflow["jobs"]["skills"]["steps"][-1]["with"]) <= set(action["inputs"])
