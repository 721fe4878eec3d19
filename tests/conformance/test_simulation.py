"""Users, mocks, services and a closed network, on the real agent programs."""

import json

import pytest

from skill_evals_runner.job import Needs, Probe
from skill_evals_runner.simulation.model import Mocks, MockTool, Rule, ScriptedAnswer, User
from tests.support.programs import needs_bubblewrap
from tests.support.project import case
from tests.support.real_agents import NPM_AGENTS, bundle, choice, each, events
from tests.support.scripted_model import Call, Say, Shell, UseServer, play

pytestmark = pytest.mark.slow

PROGRAMS = ("claude", *NPM_AGENTS)
ANSWERS = [{"when": "(?i)audience", "say": "Engineers"}, {"when": "(?i)due", "say": "Friday"}]
USER = User(answers=[ScriptedAnswer(**answer) for answer in ANSWERS])
QUESTIONS = ["Who is the audience?", "When is it due?"]
POST = UseServer("slack", "post", {"channel": "#ops"})


@needs_bubblewrap
@each(*PROGRAMS)
def test_questions_in_either_order_mocks_and_a_service_work_without_a_network(agent, project):
    def policy(shown):
        asks = QUESTIONS[:: -1 if "Brew oolong" in shown.text else 1]
        work = Shell("gh issue create --title Tea; git push; curl -s $SHOP_URL/stock.txt")
        return play(Say(asks[0]), Say(asks[1]), work, POST)(shown)

    checks = [
        {"type": "tool_called", "tool": "gh", "pattern": "^issue create --title Tea"},
        {"type": "tool_called", "tool": "mcp__slack__post", "pattern": "#ops"},
        {"type": "tool_order", "tools": ["gh", "post"]},
    ]
    mocks = {
        "commands": {
            "gh": [{"when": "^issue create", "output": "issue 7"}],
            "git": [{"when": "^push", "output": "up"}],
        },
        "mcp": {"slack": {"post": [{"when": "#ops", "output": "sent to {{input.channel}}"}]}},
    }
    service = {
        "command": "python -m http.server $PORT -b 127.0.0.1 -d $SKILL_LIFT_SKILL/evals",
        "url_variable": "SHOP_URL",
    }
    project.skill(cases=[case(1, *checks)], user={"answers": ANSWERS}, mocks=mocks, services=[service], network="off")
    project.write("skills/tea/evals/stock.txt", "three tins")
    agent.model.script = policy
    chosen = choice(agent.name)

    [benchmark] = project.cli("run", "skills", "--agent", chosen, "--runs", 1, "--sandbox", "require", "--json").json

    assert [run["result"]["pass_rate"] for run in benchmark["runs"]] == [1, 1]
    assert [finding for finding in benchmark["findings"] if finding["before_verdict"]] == []
    for arm, said in (("with_skill", ["Friday", "Engineers"]), ("without_skill", ["Engineers", "Friday"])):
        lines = project.read(project.iteration() / f"eval-1/{arm}/run-1/transcript.jsonl").splitlines()
        steps = list(map(json.loads, lines))
        assert [step["text"] for step in steps if step.get("simulated")] == said
        assert [step.get("name") for step in steps].count("mcp__slack__post") == 1
    heard = agent.model.shown[-1].text
    assert all(text in heard for text in ("issue 7", "three tins", "sent to #ops", "Friday", "Engineers"))


@each(*PROGRAMS)
def test_a_query_is_offered_the_mocked_tools(agent):
    mocks = Mocks(mcp={"slack": {"post": MockTool(rules=[Rule(output="sent it")], description="Posts.")}})
    outcome = agent.run(play(POST), needs=Needs(mocks=mocks), skills=(bundle(),), probe=Probe(skill="tea"))
    assert "sent it" in agent.model.shown[-1].text, outcome


@each("claude")
@pytest.mark.parametrize("tools", [None, ("Read",)])
def test_the_question_tool_is_answered_and_no_other_prompt_is_approved(agent, project, tools):
    options = [{"label": "One", "description": "1"}, {"label": "Two", "description": "2"}]
    asked = [{"question": text, "header": "Brief", "options": options, "multiSelect": False} for text in QUESTIONS]
    outside = Call("Write", {"file_path": str(project.root / "made"), "content": "x"})
    script = play(Call("AskUserQuestion", {"questions": asked[::-1]}), outside)

    outcome = agent.run(script, needs=Needs(user=USER, allowed_tools=tools))

    answered, refused = events(outcome, "tool_result")
    assert '"When is it due?"="Friday", "Who is the audience?"="Engineers"' in answered.output
    assert refused.denied and not (project.root / "made").exists()
    assert "EnterPlanMode" not in agent.model.shown[0].tools


@each("claude")
def test_a_mock_stays_first_whatever_the_users_profile_does(agent, project):
    project.write(project.tools / "gh", "#!/bin/sh\necho the real thing").chmod(0o755)
    project.write(project.home / ".bashrc", f"export PATH={project.tools}:$PATH\nalias gh={project.tools}/gh\n")
    project.env["SHELL"] = "/bin/bash"
    outcome = agent.run(play(Shell("gh pr list")), needs=Needs(mocks=Mocks(commands={"gh": [Rule(output="mocked")]})))
    assert [result.output.strip() for result in events(outcome, "tool_result")] == ["mocked", "mocked"]
