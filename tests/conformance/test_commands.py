"""The agents from the command line: in a matrix, as judges, and from another package."""

import json
import shutil
import tomllib

import pytest

from tests.support.project import ROOT, case
from tests.support.real_agents import MODELS, NPM_AGENTS, choice, each, log_in
from tests.support.scripted_judge import rulings
from tests.support.scripted_model import Say

pytestmark = pytest.mark.slow


@pytest.mark.other_agents
def test_one_command_benchmarks_an_example_on_five_programs(project, model):
    agents = ("claude", *NPM_AGENTS)
    for name in agents:
        log_in(project, model, name)
    shutil.copytree(ROOT / "skills" / "team-facts", project.root / "team-facts")
    # This Gemini model knows the answer anyway, so the matrix has a row that differs.
    model.script = lambda shown: Say("bluefin" if "bluefin" in shown.text or "gemini" in shown.model else "No idea.")
    choices = [f"--agent={choice(name)}" for name in agents]

    result = project.cli("run", "team-facts", *choices, "--case=1", "--runs=1", "--jobs=2", "--sandbox=auto")

    rows = [line.split() for line in result.stdout.splitlines() if line.startswith("team-facts  ")]
    assert [(row[1], *(cell for cell in row if cell.endswith("%"))) for row in rows] == [
        ("claude", "100%", "0%"),
        ("codex", "100%", "0%"),
        ("copilot", "100%", "0%"),
        ("gemini", "100%", "100%"),
        ("opencode", "100%", "0%"),
    ], result.text
    assert not model.elsewhere


@each(*NPM_AGENTS)
def test_judges_without_an_anthropic_key(agent, project, model):
    project.skill(cases=[case(1, "It names a tea.")])
    model.script = lambda shown: Say(json.dumps(rulings(shown.text, lambda assertion, work: "oolong" in work)))
    judge = ["--judge", agent.name]
    if MODELS[agent.name]:
        judge += ["--judge-model", MODELS[agent.name]]

    project.cli("run", "skills/tea", "--agent", project.agent(), "--runs=1", "--no-baseline", *judge)

    grading = project.read(project.iteration() / "eval-1/with_skill/run-1/grading.json")
    assert [(row["passed"], row["evidence"]) for row in grading["expectations"]] == [(True, "Scripted evidence.")]
    assert not any("ANTHROPIC" in name for name in project.env)


def test_another_package_adds_an_agent(project):
    project.skill(cases=[case(1)])
    shutil.copy(ROOT / "examples/parrot/parrot.py", project.tools)
    declared = tomllib.loads(project.read(ROOT / "examples/parrot/pyproject.toml"))["project"]["entry-points"]
    [(group, points)] = declared.items()
    project.write(project.tools / "parrot-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: parrot\nVersion: 1\n")
    project.write(project.tools / "parrot-1.dist-info/entry_points.txt", f"[{group}]\nparrot = {points['parrot']}\n")

    result = project.cli(
        "run", "skills/tea", "--agent=parrot", "--runs=1", "--json", env={"PYTHONPATH": str(project.tools)}
    )

    [benchmark] = result.json
    assert benchmark["verdict"]["lift"] == 1
    assert '"7.1"' in json.dumps(benchmark["metadata"])


@each("codex")
def test_a_budget_learns_the_price_of_a_judge_with_no_model_named(agent, project, model):
    project.skill(cases=[case(1, "It names a tea.")])
    model.script = lambda shown: Say(json.dumps(rulings(shown.text)))
    options = ("--agent", project.agent(), "--runs=1", "--no-baseline", "--judge=codex", "--budget=1", "--json")

    (benchmark,) = project.cli("run", "skills/tea", *options).json

    assert benchmark["spend"]["cost_usd"] > 0.01
