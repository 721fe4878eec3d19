"""Gemini CLI on its default model, which a router chooses, with a model that is not tidy."""

import json
import sys

import pytest

from skill_evals_runner.calls.actions import AskUser, Delegate, McpCall
from skill_evals_runner.job import File, Needs
from skill_evals_runner.simulation.model import Mocks, ScriptedAnswer, User
from tests.support.project import ROOT
from tests.support.real_agents import KEYS, bundle, each, events
from tests.support.scripted_api import Error
from tests.support.scripted_model import CACHED, INPUT, Call, Load, Say, Shell, Turn, Write, in_order, play
from tests.support.scripted_model.gemini import Gemini

pytestmark = [pytest.mark.slow, each("gemini")]

ODD = "<!-- keep -->\n\U0001f469\u200d\U0001f4bb \u0645\u06cc\u200c\u0634\u0648\u062f \u2028 \x1b[1mbold\x1b[0m\n"


@pytest.fixture(autouse=True)
def on_the_default_model(agent):
    agent.spec = agent.spec.model_copy(update={"model": None})


def requests_of(outcome):
    return [(usage.model, usage.input_tokens + usage.cache_read_tokens) for usage in outcome.usage]


def test_words_arrive_as_written_and_each_request_counts_once_under_the_model_that_answered(agent, model, monkeypatch):
    reply = Gemini.reply

    def under_another_name(shown, parts, stop):
        return [chunk | {"modelVersion": f"{shown.model}-001"} for chunk in reply(shown, parts, stop)]

    monkeypatch.setattr(Gemini, "reply", under_another_name)
    model.router.is_billed = True

    outcome = agent.run(play(Turn(Say(ODD), Shell("echo a"), Shell("exit 3")), Turn(Say(ODD), stop="length")))

    told = [event for event in outcome.events if event.type not in ("user", "usage")]
    assert [event.type for event in told] == ["text", *["tool_call"] * 2, *["tool_result"] * 2, "answer"]
    assert (told[0].text, outcome.answer) == (ODD, ODD)
    assert [result.is_error for result in events(outcome, "tool_result")] == [False, True]
    asked = [f"{shown.model}-001" for shown in (*model.router.shown, *model.shown)]
    assert requests_of(outcome) == [(name, INPUT + CACHED) for name in asked]
    assert outcome.models == (asked[-1],)
    [note] = outcome.notes
    assert "output limit" in note


def test_a_reply_that_breaks_off_and_is_asked_for_again_is_not_doubled(agent, monkeypatch):
    reply = Gemini.reply

    def without_an_end(shown, parts, stop):
        [chunk] = reply(shown, parts, stop)
        if parts == [Say("Half of")]:
            del chunk["candidates"][0]["finishReason"]
            return [chunk]
        return [{"candidates": [{"content": {"role": "model", "parts": [{"text": "All \ud83c"}]}}]}, chunk]

    monkeypatch.setattr(Gemini, "reply", without_an_end)

    outcome = agent.run(in_order(Say("Half of"), Say("\udf75<!-- of --> it.")))

    assert outcome.answer == "All \U0001f375<!-- of --> it."


def test_work_is_kept_when_the_last_reply_runs_out_of_tokens_before_a_word(agent):
    outcome = agent.run(in_order(Write("plan.txt", "cone six"), Turn(stop="length")))

    assert (outcome.status, outcome.answer) == ("completed", ""), outcome.failure
    assert outcome.outputs == (File(path="plan.txt", content=b"cone six"),)


def test_a_reply_that_is_blocked_halfway_is_an_error_with_its_reason(agent):
    failure = agent.run(in_order(Turn(Say("First you"), stop="refusal"))).failure

    assert failure.kind == "request"
    assert "safety" in failure.message


def test_a_result_that_it_never_sends_to_a_full_context_is_an_error(agent, monkeypatch):
    monkeypatch.setattr(
        "tests.support.scripted_model.gemini.USAGE", {"promptTokenCount": 1_048_570, "totalTokenCount": 1_048_600}
    )

    failure = agent.run(in_order(Shell("seq 100"), Say("done"), summary="")).failure

    assert failure.kind == "request"
    assert "overflow" in failure.message


def test_a_compressed_history_adds_no_words_and_no_steps(agent, model, monkeypatch):
    monkeypatch.setattr(
        "tests.support.scripted_model.gemini.USAGE", {"promptTokenCount": 900_000, "totalTokenCount": 900_050}
    )
    script = in_order(Turn(Say("Counting."), Shell("seq 2000")), Say("Counted."), Shell("true"), Say("Yes."))

    outcome = agent.run(script, "Count", "Sure?")

    assert any(shown.asks_for_summary for shown in model.shown)
    said = [(event.text, event.step) for event in outcome.events if event.type in ("text", "answer")]
    assert said == [("Counting.", 1), ("Counted.", 2), ("Yes.", 4)]
    assert (len(outcome.usage), outcome.notes) == (len(model.shown), ())


def test_a_fallback_to_another_model_is_recorded_and_the_conversation_goes_on(agent, model):
    agent.spec = agent.spec.model_copy(update={"model": "flash-lite"})
    script = play(Say("one"), Say("two"))

    def at_first_without_lite(shown):
        if "lite" in shown.model and "Second" not in shown.text:
            return Error(404)
        return script(shown)

    outcome = agent.run(at_first_without_lite, "First", "Second")

    assert [answer.text for answer in events(outcome, "answer")] == ["one", "two"], outcome.failure
    assert set(outcome.models) == {shown.model for shown in model.shown}
    assert len(outcome.models) == 2


def test_its_shell_has_the_runs_variables_and_mocks_but_not_its_own_key(agent, project):
    project.env |= {"SHOP_TOKEN": "dummy-shop-0123456789", "GOOGLE_CLOUD_PROJECT": "mine"}
    given = {"KILN_API_KEY": "fixture", "AUTHOR": "ann", "DATABASE_URL": "https://ann:secret-word@db.example/kiln"}
    needs = Needs(env=given, mocks=Mocks.model_validate({"commands": {"gh": [{"output": "the mock"}]}}))
    command = Shell("env | cut -d= -f1; gh status")

    outcome = agent.run(play(command), needs=needs, pass_env=("SHOP_*", "GOOGLE_CLOUD_PROJECT"), sandbox="auto")

    shown = events(outcome, "tool_result")[-1].output
    assert {*given, "SHOP_TOKEN", "GOOGLE_CLOUD_PROJECT"} <= set(shown.split())
    assert "GEMINI_API_KEY" not in shown
    assert "the mock" in shown


def test_a_shim_in_bash_still_hands_it_the_key_and_an_unknown_event_is_noted(agent, project, model):
    path = project.env["PATH"]
    shim = f"""#!/usr/bin/env bash\necho '{{"type": "weather"}}'\nPATH='{path}' exec gemini "$@"\n"""
    project.write(project.root / "shims/gemini", shim).chmod(0o755)
    project.env["PATH"] = f"{project.root / 'shims'}:{path}"

    [note] = agent.run(play()).notes

    assert model.shown[0].headers["x-goog-api-key"] == KEYS["gemini"]
    assert "weather" in note


def test_a_subagents_calls_and_tokens_belong_to_the_call_that_started_it(agent, model):
    def script(shown):
        if "complete_task" not in shown.tools:
            tasks = [Call("invoke_agent", {"agent_name": "generalist", "prompt": f"Do {name}."}) for name in "AB"]
            return play(Turn(*tasks))(shown)
        name = "A" if "Do A." in shown.text else "B"
        finish = Call("complete_task", {"result": {"response": "Done."}})
        return play(Turn(Say("On it."), Shell(f"echo {name}")), finish)(shown)

    outcome = agent.run(script, extra_tools=("Task",))

    calls = events(outcome, "tool_call")
    assert calls[0].actions == (Delegate(prompt="Do A.", agent="generalist"),)
    parents = {call.input["command"]: call.parent for call in calls if "command" in call.input}
    assert parents == {"echo A": calls[0].id, "echo B": calls[1].id}
    results = events(outcome, "tool_result")
    assert sorted((result.id, result.is_error) for result in results) == sorted((call.id, False) for call in calls)
    assert [result.id for result in results[-2:]] == [calls[0].id, calls[1].id]
    assert (outcome.answer, len(outcome.usage), outcome.notes) == ("done", len(model.shown), ())


def test_a_call_of_its_question_tool_reaches_the_user(agent):
    ask = Call("ask_user", {"questions": [{"question": "Who is the audience?", "header": "Who", "type": "text"}]})
    user = User(answers=(ScriptedAnswer(when="audience", say="Engineers"),))

    outcome = agent.run(play(ask, Say("I will wait."), Say("A brief for them.")), needs=Needs(user=user))

    assert events(outcome, "tool_call")[0].actions == (AskUser(questions=("Who is the audience?",)),)
    assert "Engineers" in events(outcome, "user")[-1].text
    assert outcome.answer == "A brief for them."


def test_an_mcp_call_has_the_names_that_the_suite_gave(agent, model):
    program = (ROOT / "tests/support/mcp_server.py").read_text(encoding="utf-8")
    server = {"command": sys.executable, "args": ["-S", "-c", program], "env": {"STOCK": "tins"}}
    needs = Needs(mcp_config={"mcpServers": {"my_pantry/a": server}})

    outcome = agent.run(play(Call("mcp_my_pantry_a_stock")), needs=needs)

    assert events(outcome, "tool_call")[0].actions == (McpCall(server="my_pantry/a", tool="stock"),)
    assert not events(outcome, "tool_result")[0].is_error


@pytest.mark.parametrize("is_staged", [True, False])
def test_a_built_in_skill_of_the_same_name_is_never_ours(agent, model, is_staged):
    ours = bundle("skill-creator")

    outcome = agent.run(play(Load("skill-creator")), skills=(ours,) if is_staged else (), tested=ours.name)

    assert outcome.status == "completed", outcome.failure
    assert (ours.name in [load.skill for load in events(outcome, "skill_load")]) == is_staged
    assert (ours.body in model.shown[1].text) == is_staged
    assert events(outcome, "tool_result")[0].is_error != is_staged


def test_a_forced_skill_names_no_file_by_accident_and_the_prompt_still_can(agent, model):
    skill = bundle(body="Write @param for each argument, and tell @anna.")
    files = (File(path="src/Params.py", content=b"UNASKED"), File(path="order.txt", content=b"one cup"))

    agent.run(play(), "Brew @order.txt", skills=(skill,), force="tea", files=files)

    asked = json.dumps(model.shown[0].body["contents"])
    assert "@param for each argument, and tell @anna." in asked
    assert "one cup" in asked
    assert "UNASKED" not in asked
