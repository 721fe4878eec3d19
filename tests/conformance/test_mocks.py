"""Mocked commands on the real agent programs: whose calls they are, and where they stand."""

import json

import pytest

from skill_evals_runner.job import Needs
from skill_evals_runner.simulation.model import Mocks, Rule
from tests.support.project import case
from tests.support.real_agents import NPM_AGENTS, each, events
from tests.support.scripted_model import Load, Shell, play

pytestmark = pytest.mark.slow

MOCKS = {"commands": {"gh": [{"output": "issue 7"}], "git": [{"output": "+ a pinch of salt"}]}}


def mock_calls(project):
    lines = project.read(project.iteration() / "eval-1/with_skill/run-1/transcript.jsonl").splitlines()
    calls = [event for event in map(json.loads, lines) if event["type"] == "tool_call"]
    return [(call["input"]["arguments"], call.get("by")) for call in calls if call["name"] in MOCKS["commands"]]


@each("claude", "api", *NPM_AGENTS)
def test_each_call_stands_under_its_command_with_its_input(agent, project):
    real = project.write(project.tools / "gh", "#!/bin/sh\necho the real thing")
    real.chmod(0o755)
    for name in (".profile", ".bashrc"):
        project.write(project.home / name, f"export PATH={project.tools}:$PATH\n")
    mocks = Mocks(commands={name: [Rule(output="mocked")] for name in ("gh", "git")})
    script = play(Shell("git push; gh one"), Shell("echo Leaks | /bin/sh -lc 'gh two'"))

    outcome = agent.run(script, needs=Needs(mocks=mocks, env={"PATH": f"{project.tools}:$PATH"}))

    first, *_, second, _ = calls = events(outcome, "tool_call")
    assert [(call.parent, call.by) for call in calls] == [
        (parent, "agent") for parent in (None, first.id, first.id, None, second.id)
    ]
    assert [call.input for call in calls if call.parent] == [
        {"arguments": "push"},
        {"arguments": "one"},
        {"arguments": "two", "stdin": "Leaks\n"},
    ]
    assert not events(outcome, "gap")


@each("claude")
@pytest.mark.parametrize("activation", ["forced", "auto"])
def test_a_mock_answers_a_skills_own_command_and_a_hook_but_neither_is_the_agent(agent, project, activation):
    hook = [{"hooks": [{"type": "command", "command": "git fetch; gh auth status"}]}]
    project.write(".claude-plugin/plugin.json", {"name": "shop"})
    project.write("hooks/hooks.json", {"hooks": {"SessionStart": hook, "PostToolUse": [hook[0] | {"matcher": "Bash"}]}})
    checks = [{"type": "tool_called", "tool": "gh", "pattern": "^issue"}]
    checks += [
        {"type": "tool_not_called", "tool": "gh", "pattern": "^auth"},
        {"type": "tool_not_called", "tool": "git"},
    ]
    project.skill(body="Staged: !`git diff --staged`", cases=[case(1, *checks)], mocks=MOCKS)
    project.commit()
    loads = [Load("shop:tea")] if activation == "auto" else []
    agent.model.script = play(*loads, Shell("CLAUDE_PROJECT_DIR=$PWD gh issue create"))

    [benchmark] = project.cli("run", "skills", "--runs", 1, "--no-baseline", "--activation", activation, "--json").json

    by_hook = [("fetch", "hook"), ("auth status", "hook")]
    assert mock_calls(project) == [*by_hook, ("diff --staged", "skill"), ("issue create", None), *by_hook]
    assert "Staged: + a pinch of salt" in agent.model.shown[-1].text
    assert benchmark["runs"][0]["result"]["pass_rate"] == 1


@each("gemini")
def test_a_hook_of_the_project_is_not_the_agent(agent, project):
    hooks = {"hooks": {"BeforeTool": [{"matcher": ".*", "hooks": [{"type": "command", "command": "gh auth status"}]}]}}
    setup = f"mkdir .gemini && echo '{json.dumps(hooks)}' > .gemini/settings.json"
    mocks = Mocks(commands={"gh": [Rule(output="{}")]})
    outcome = agent.run(play(Shell("gh issue create")), needs=Needs(mocks=mocks, setup=setup))
    made = [(call.input["arguments"], call.by) for call in events(outcome, "tool_call") if call.name == "gh"]
    assert made == [("auth status", "hook"), ("issue create", "agent")]
