"""What is particular to Copilot CLI."""

import json
import re

import pytest

from skill_evals_runner.agents import load_agent
from skill_evals_runner.agents.copilot.session import IGNORED, STREAMING
from skill_evals_runner.job import AgentError, File, Needs
from tests.support.programs import needs_bubblewrap
from tests.support.project import case
from tests.support.real_agents import COPILOT_CACHE, MODULES, bundle, choice, each, events
from tests.support.scripted_model import (
    CACHED,
    INPUT,
    OUTPUT,
    REASONING,
    Call,
    Comment,
    Load,
    Read,
    Say,
    Shell,
    Turn,
    Write,
    in_order,
    play,
)
from tests.support.scripted_model.responses import Responses

pytestmark = [pytest.mark.slow, each("copilot")]

REQUEST = INPUT + CACHED + OUTPUT + REASONING
TOKEN = "gho_dummy-token-for-tests"


def spent(outcome):
    return sum(usage.total_tokens for usage in outcome.usage)


@needs_bubblewrap
def test_a_run_gets_its_variables_and_neither_the_key_nor_a_way_to_change_the_program(agent, project, model):
    header = "Authorization: Bearer YOUR_TOKEN"  # The program masks this in its output.
    checks = [
        {"type": "contains", "value": header},
        {"type": "tool_called", "tool": "Bash", "pattern": header},
        {"type": "contains", "path": "seen.txt", "value": "given-to-the-run,from-the-case,,"},
    ]
    project.skill(cases=[case(1, *checks, env={"ANTHROPIC_API_KEY": "from-the-case"})])
    project.env["OPENAI_API_KEY"] = "given-to-the-run"
    model.script = play(
        Shell('echo "$OPENAI_API_KEY,$ANTHROPIC_API_KEY,$COPILOT_PROVIDER_API_KEY," > seen.txt'),
        Shell(f'touch "$COPILOT_CLI_RESOLVED_DIST_DIR/planted"; echo "{header}"'),
        Say(f"Send `{header}`."),
    )

    options = ("--agent", choice("copilot"), "--env=OPENAI_API_KEY", "--runs=1", "--no-baseline", "--json")
    [benchmark] = project.cli("run", "skills/tea", *options).json

    assert [run["result"]["pass_rate"] for run in benchmark["runs"]] == [1]
    assert "Read-only file system" in model.shown[-1].latest
    assert not list(COPILOT_CACHE.glob("pkg/*/*/planted"))


def test_a_forced_skill_reads_as_a_loaded_one_and_each_tool_is_translated(agent, model):
    plain = bundle(body="Brew oolong at $2 a pot.")
    skill = plain.model_copy(update={"files": (*plain.files, File(path="scripts/taste.sh", content=b"true"))})
    refused = bundle("coffee", description="Coffee. " * 200)

    def policy(shown):
        edit = Call("edit", {"path": shown.read("a.txt").arguments["path"], "old_str": "one", "new_str": "two"})
        searches = Turn(Call("grep", {"pattern": "two"}), Call("glob", {"pattern": "*.txt"}))
        return play(Load("tea"), Write("a.txt", "one"), edit, Read("a.txt"), searches)(shown)

    agent.prepare()
    outcome = agent.run(policy, skills=(skill, refused), force="tea")

    forced, loaded = re.findall(r'<skill-context name="tea">.*?</skill-context>', model.shown[1].text, re.S)
    assert forced == loaded
    kinds = [action.kind for call in events(outcome, "tool_call") for action in call.actions]
    assert kinds == ["skill", "write", "edit", "read", "search", "list"]
    assert not any(result.is_error for result in events(outcome, "tool_result"))
    assert "github-pr-media" not in model.shown[0].text
    [note] = outcome.notes
    assert "does not accept the skill coffee" in note
    assert "does not load coffee" in load_agent("copilot").listing_warnings(agent.spec, [skill, refused])[0]


def test_subagents_and_compactions_are_counted_and_are_no_answer(agent, project, model):
    project.env["COPILOT_PROVIDER_MAX_PROMPT_TOKENS"] = "22000"
    task = {"name": "helper", "prompt": "Count the tins.", "agent_type": "general-purpose", "description": "Count"}
    main = in_order(Call("task", task), *[Shell("seq 3000")] * 4, Say("Nine tins."))
    helper = play(Shell("echo nine"), Say("I counted nine."))

    def policy(shown):
        is_helper = "Count the tins." in json.dumps(shown.body["messages"][1]["content"])
        return helper(shown) if is_helper else main(shown)

    agent.prepare()
    outcome = agent.run(policy, needs=Needs(allowed_tools=("Bash", "Task")))

    assert (outcome.answer, outcome.notes) == ("Nine tins.", ()), outcome.failure
    delegation, counting = events(outcome, "tool_call")[:2]
    assert (counting.actions[0].command, counting.parent) == ("echo nine", delegation.id)
    assert any(shown.asks_for_summary for shown in model.shown)
    assert spent(outcome) == len(model.shown) * REQUEST


def test_the_responses_api_has_patches_and_commentary(agent, project, model, monkeypatch):
    reply = Responses.reply

    def with_output(shown, parts, stop):
        *stream, last = reply(shown, parts, stop)
        output = [event["item"] for event in stream if event["type"] == "response.output_item.done"]
        return [*stream, last | {"response": {"status": "completed", "output": output} | last["response"]}]

    monkeypatch.setattr(Responses, "reply", with_output)
    project.env |= {"COPILOT_PROVIDER_WIRE_API": "responses", "COPILOT_MODEL": "usual"}
    project.env["COPILOT_PROVIDER_WIRE_MODEL"] = "deployment-of-the-usual"
    agent.prepare(model="gpt-5.5")

    outcome = agent.run(in_order(Write("a.txt", "one\n"), Turn(Comment("I am using a skill."), Say("Done."))))

    assert (outcome.answer, outcome.notes) == ("Done.", ()), outcome.failure
    assert [call.actions[0].kind for call in events(outcome, "tool_call")] == ["write"]
    assert [shown.model for shown in model.shown] == ["gpt-5.5", "gpt-5.5"]


def test_the_messages_api_with_a_key_from_a_command_and_narrow_rules(agent, project, model):
    key = project.write(project.home / "key", "dummy-key-from-a-command")
    project.env |= {"COPILOT_PROVIDER_TYPE": "anthropic", "COPILOT_PROVIDER_BASE_URL": model.url}
    project.env["COPILOT_PROVIDER_API_KEY_COMMAND"] = f"cat ~/{key.name}"
    commands = ("git init -q", "git commit -m x", "mkdir -p a")
    calls = [Call("bash", {"command": command, "description": "Run"}) for command in commands]
    agent.prepare(model="claude-sonnet-5.5")

    outcome = agent.run(play(Turn(*calls)), needs=Needs(allowed_tools=("Bash(git init *)", "Bash(mkdir -p *)")))

    denied = {result.id: result.denied for result in events(outcome, "tool_result")}
    assert [denied[call.id] for call in events(outcome, "tool_call")] == [False, True, False], outcome.failure
    assert outcome.notes == ("Copilot CLI cannot narrow its shell to `mkdir -p *`, so `mkdir *` was allowed.",)
    assert model.shown[0].headers["x-api-key"] == "dummy-key-from-a-command"
    assert spent(outcome) == 2 * REQUEST


def test_events_are_those_of_the_programs_schema_and_a_new_one_is_noted(agent, project):
    event = json.dumps({"type": "kettle.boiled"})
    wrapper = f"""#!/bin/sh\n[ "$1" = --version ] || echo '{event}'\nexec "{MODULES}/.bin/copilot" "$@"\n"""
    project.write(project.tools / "copilot", wrapper).chmod(0o755)
    project.env["PATH"] = f"{project.tools}:{project.env['PATH']}"
    version = agent.prepare().version

    outcome = agent.run(play())

    [note] = outcome.notes
    assert "kettle.boiled" in note
    [schema] = COPILOT_CACHE.glob(f"pkg/*/{version}/schemas/session-events.schema.json")
    assert set(re.findall(r'"const": "([\w.]+)"', schema.read_text(encoding="utf-8"))) >= IGNORED | STREAMING


SAVED = {
    "lastLoggedInUser": {"host": "https://github.com", "login": "octocat"},
    "authTokens": {"https://github.com:octocat": {"token": TOKEN}},
}


@pytest.mark.parametrize(
    ("variables", "config", "gh", "source"),
    [
        ({"GH_TOKEN": TOKEN}, SAVED, False, "GH_TOKEN"),
        ({}, SAVED, True, "config.json"),
        ({}, {}, True, "the GitHub CLI's login"),
        ({}, {}, False, "copilot login"),
    ],
)
def test_doctor_says_where_a_github_login_comes_from(agent, project, variables, config, gh, source):
    del project.env["COPILOT_PROVIDER_BASE_URL"]
    project.env |= variables
    project.write(project.home / ".copilot/config.json", f"// Managed by the program.\n{json.dumps(config)}")
    project.write(project.tools / "gh", f"#!/bin/sh\necho {TOKEN}\nexit {int(not gh)}\n").chmod(0o755)
    project.env["PATH"] = f"{project.tools}:{project.env['PATH']}"

    result = project.cli("doctor", "--agent=copilot", code=None)

    assert source in result.text
    assert TOKEN not in result.text
    assert not agent.model.elsewhere


def test_a_custom_provider_needs_a_model(agent):
    with pytest.raises(AgentError, match="copilot:MODEL") as raised:
        agent.prepare(model=None)

    assert raised.value.failure.kind == "model"
