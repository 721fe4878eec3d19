"""OpenCode with a model that is not tidy, and with the providers of its own catalogue."""

import json
import sys

import anyio
import pytest

from skill_evals_runner.agents import load_agent
from skill_evals_runner.calls.actions import EditFile, McpCall, WriteFile
from skill_evals_runner.job import AgentError, File, Needs
from tests.support.project import ROOT
from tests.support.real_agents import bundle, each, events
from tests.support.scripted_model import Call, Load, Overflow, Say, Shell, Turn, in_order, play
from tests.support.scripted_model.chat import Chat

pytestmark = [pytest.mark.slow, each("opencode")]

FULL = "(The context is full.)"
"""A reply that has these words reports more tokens than the model's context holds."""


def configure(agent, provider, model="model", **settings):
    options = {"baseURL": f"{agent.model.url}/v1"} | settings.pop("options", {})
    models = {model: {"limit": {"context": 64000, "output": 8000}}}
    config = {"provider": {provider: {"options": options, "models": models} | settings}}
    agent.project.write(agent.project.home / ".config/opencode/opencode.json", config)
    agent.spec = agent.spec.model_copy(update={"model": f"{provider}/{model}"})


@pytest.fixture
def small_context(agent, monkeypatch):
    configure(agent, "scripted", options={"apiKey": "dummy"})
    reply = Chat.reply

    def filling(shown, parts, stop):
        start, end = reply(shown, parts, stop)
        if FULL in str(parts):
            end["usage"] = {"prompt_tokens": 60000, "completion_tokens": 50, "total_tokens": 60050}
        return [start, end]

    monkeypatch.setattr(Chat, "reply", filling)


@pytest.mark.usefixtures("small_context")
@pytest.mark.parametrize(
    ("replies", "answer"),
    [
        pytest.param([Say(f"Oolong. {FULL}"), Say("Nothing more.")], f"Oolong. {FULL}", id="after the answer"),
        pytest.param([Say(f"Oolong. {FULL}"), Say(f"No more. {FULL}")], f"Oolong. {FULL}", id="without end"),
        pytest.param([Say(f"Half. {FULL}"), Shell("true"), Say("Oolong.")], "Oolong.", id="then more work"),
        pytest.param([Turn(Say(f"{FULL} Ool"), stop="length"), Say("ong.")], f"{FULL} Oolong.", id="in a cut reply"),
    ],
)
def test_a_compaction_does_not_change_the_answer(agent, model, replies, answer):
    outcome = agent.run(in_order(*replies))

    assert any(shown.asks_for_summary for shown in model.shown)
    assert (outcome.status, outcome.answer, outcome.notes) == ("completed", answer, ()), outcome.failure


def test_an_overflow_that_no_compaction_cures_is_an_error(agent):
    failure = agent.run(in_order(Shell("true"), Overflow())).failure

    assert failure.kind == "request"
    assert "maximum context length" in failure.message


def test_without_its_database_the_output_is_read_and_what_that_lacks_is_said(agent, project):
    used = {"input": 1, "output": 1, "reasoning": 0, "cache": {"read": 0, "write": 0}}
    task = {"type": "tool", "tool": "task", "state": {"status": "completed", "input": {}, "output": "Brewed."}}
    parts = [
        ("tool_use", task),
        ("weather", {}),
        ("step_start", {"type": "step-start"}),
        ("text", {"type": "text", "text": "Oolong."}),
        ("step_finish", {"type": "step-finish", "reason": "stop", "tokens": used}),
    ]
    printed = [{"type": kind, "sessionID": "s", "part": part | {"id": kind, "sessionID": "s"}} for kind, part in parts]
    lines = "".join(f"echo '{json.dumps(event)}'\n" for event in printed)
    project.write(project.root / "older/opencode", f"#!/bin/sh\n{lines}").chmod(0o755)
    project.env["PATH"] = f"{project.root / 'older'}:{project.env['PATH']}"

    outcome = agent.run(play())

    assert outcome.answer == "Oolong.", outcome.failure
    assert [gap.of for gap in events(outcome, "gap")] == ["calls"]
    assert any("weather" in note for note in outcome.notes)


def test_calls_are_in_the_order_in_which_they_began_and_a_subagents_are_under_its_call(agent, model):
    task = Call("task", {"description": "Brew", "prompt": "Brew it.", "subagent_type": "general"})
    waits = Shell("until [ -e brewed ]; do sleep 0.1; done")

    def script(shown):
        if "What shall I brew?" in shown.text:
            return play(Turn(Say("Two things."), waits, task))(shown)
        return play(Load("tea"), Shell("touch brewed"), Say("Brewed."))(shown)

    outcome = agent.run(script, skills=(bundle(),), extra_tools=("Task",), sandbox="auto")

    calls = events(outcome, "tool_call")
    assert [(call.name, call.parent) for call in calls] == [
        ("bash", None),
        ("task", None),
        ("skill", calls[1].id),
        ("bash", calls[1].id),
    ]
    assert (outcome.events[1].text, outcome.answer) == ("Two things.", "done")
    assert [load.skill for load in events(outcome, "skill_load")] == ["tea"]
    assert (len(outcome.usage), outcome.notes) == (len(model.shown), ())


def test_a_patch_and_an_mcp_call_are_translated(agent):
    configure(agent, "scripted", model="gpt-5.5", options={"apiKey": "dummy"})
    patch = "*** Begin Patch\n*** Add File: new.txt\n+tea\n*** Update File: old.txt\n@@\n-cold\n+hot\n*** End Patch"
    program = (ROOT / "tests/support/mcp_server.py").read_text(encoding="utf-8")
    server = {"command": sys.executable, "args": ["-S", "-c", program], "env": {"STOCK": "tins"}}
    script = play(Call("apply_patch", {"patchText": patch}), Call("my_pantry_stock"))

    outcome = agent.run(
        script,
        needs=Needs(mcp_config={"mcpServers": {"my.pantry": server}}),
        files=(File(path="old.txt", content=b"cold\n"),),
    )

    patched, served = events(outcome, "tool_call")
    assert [(type(action), action.path) for action in patched.actions] == [
        (WriteFile, "new.txt"),
        (EditFile, "old.txt"),
    ]
    assert served.actions == (McpCall(server="my.pantry", tool="stock"),)
    assert [result.is_error for result in events(outcome, "tool_result")] == [False, False]


@pytest.mark.parametrize("is_staged", [True, False])
def test_a_built_in_skill_of_the_same_name_is_never_ours(agent, model, is_staged):
    ours = bundle("customize-opencode")

    outcome = agent.run(play(Load(ours.name)), skills=(ours,) if is_staged else (), tested=ours.name)

    assert outcome.status == "completed", outcome.failure
    assert (ours.name in [load.skill for load in events(outcome, "skill_load")]) == is_staged
    assert (ours.body in model.shown[1].text) == is_staged
    assert events(outcome, "tool_result")[0].is_error != is_staged


def test_a_run_has_the_key_that_the_catalogue_names_and_no_other(agent, project, model):
    configure(agent, "togetherai")
    project.env |= {"TOGETHER_API_KEY": "dummy-together-0123456789", "GROQ_API_KEY": "dummy-groq-0123456789"}
    project.write(project.home / ".local/share/opencode/auth.json", {"xai": {"type": "api", "key": "dummy-xai"}})
    look = Shell('env | cut -d= -f1; cat "$XDG_DATA_HOME/opencode/auth.json"')

    outcome = agent.run(play(look))

    assert model.shown[0].headers["authorization"] == "Bearer dummy-together-0123456789"
    assert "API_KEY" not in model.shown[1].latest
    assert "xai" not in model.shown[1].latest
    assert outcome.status == "completed"


def test_the_catalogue_names_a_missing_key_and_the_host_of_the_model(agent, project, monkeypatch):
    spec = agent.spec.model_copy(update={"model": "huggingface/some-model"})
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("HF_TOKEN", raising=False)

    with pytest.raises(AgentError, match="HF_TOKEN"):
        anyio.run(load_agent("opencode").inspect_set_up, spec)
    assert "https://router.huggingface.co/v1" in load_agent("opencode").model_hosts(spec)
