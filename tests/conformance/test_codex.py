"""The record of a run of the real Codex, whose default model reaches its tools from JavaScript."""

import json
import os
import shlex
import shutil
import sys

import pytest

from skill_evals_runner.calls.actions import (
    AskUser,
    Delegate,
    DeleteFile,
    EditFile,
    McpCall,
    Opaque,
    OtherAction,
    ReadFile,
    WebSearch,
    WriteFile,
)
from skill_evals_runner.job import RUN_DIR, File, Needs, Probe
from tests.support.programs import needs_bubblewrap
from tests.support.project import ROOT, case
from tests.support.real_agents import bundle, each, events
from tests.support.scripted_model import Ask, Call, Comment, Load, Say, Shell, Turn, UseServer, Write, in_order, play
from tests.support.scripted_model.responses import Native, Reported

pytestmark = pytest.mark.slow

codex = each("codex")
both_models = pytest.mark.parametrize("chosen", [None, "gpt-5.5"])

TEA = bundle()
DONE = Say("done")
SERVER = File(path="server.py", content=(ROOT / "tests/support/mcp_server.py").read_bytes())
PANTRY = {"command": sys.executable, "args": ["-S", f"{RUN_DIR}/server.py"], "env": {"STOCK": "three tins"}}


def script(code):
    return Call("exec", code)


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def use(agent, chosen):
    agent.spec = agent.spec.model_copy(update={"model": chosen})


def actions(outcome):
    """What the agent did, with each shell command as its text."""
    done = [action for call in events(outcome, "tool_call") for action in call.actions]
    return [action.command if action.kind == "shell" else action for action in done]


def put_first(agent, name, text):
    agent.project.write(agent.project.tools / name, f"#!/bin/sh\n{text}\n").chmod(0o755)
    agent.project.env["PATH"] = f"{agent.project.tools}{os.pathsep}{agent.project.env['PATH']}"


@codex
def test_the_record_has_what_a_script_did_and_not_what_it_says(agent):
    edit = patch("*** Update File: absent.txt", "@@", "-one", "+two", "*** Delete File: old.txt")
    by_shell = f"mkdir sub && cd sub && apply_patch <<'END'\n{patch('*** Add File: a.txt', '+a')}\nEND"
    code = f"""
        if (false) await tools.exec_command({{cmd: "git push"}});
        for (const n of [1, 2]) await tools["exec_" + "command"]({{cmd: "ec" + "ho " + n}});
        await tools.exec_command({{cmd: "echo broke; exit 3"}});
        await tools.apply_patch({json.dumps(edit)}).catch(() => null);
        await tools.exec_command({{cmd: {json.dumps(by_shell)}}});
        await tools.view_image({{path: "absent.png"}}).catch(() => null);
        const shell = await tools.exec_command({{cmd: "sh", tty: true, yield_time_ms: 250}});
        await tools.write_stdin({{session_id: shell.session_id, chars: "git commit\\n", yield_time_ms: 250}});
    """

    outcome = agent.run(play(script(code)), sandbox="auto")

    assert actions(outcome) == [
        *("echo 1", "echo 2", "echo broke; exit 3"),
        *(EditFile(path="absent.txt", old="one", new="two"), DeleteFile(path="old.txt")),
        *(by_shell, WriteFile(path="sub/a.txt", content="a\n")),
        *(ReadFile(path="absent.png"), "sh", "git commit\n"),
    ]
    results = events(outcome, "tool_result")
    assert [result.id for result in results] == [call.id for call in events(outcome, "tool_call")]
    assert [result.output for result in results[:3]] == ["1\n", "2\n", "Process exited with code 3\nbroke\n"]
    assert [result.is_error for result in results] == [False, False, True, True, False, True, False, False]
    assert (outcome.notes, events(outcome, "gap")) == ((), [])


@codex
@both_models
def test_both_kinds_of_model_leave_the_same_record(agent, chosen):
    use(agent, chosen)
    long = "é" * 70_000 + "\n"
    turns = [
        Turn(Comment("Looking."), Load("tea")),
        UseServer("my-pantry", "stock", {"shelf": 2}),
        Write("long.txt", long),
        Shell("exit 2"),
    ]
    needs = Needs(mcp_config={"mcpServers": {"my-pantry": PANTRY}})

    outcome = agent.run(play(*turns), skills=(TEA,), needs=needs, files=(SERVER,), sandbox="auto")

    assert actions(outcome) == [
        "cat .agents/skills/tea/SKILL.md",
        McpCall(server="my-pantry", tool="stock", arguments={"shelf": 2}),
        WriteFile(path="long.txt", content=long),
        "exit 2",
    ]
    work = [event for event in outcome.events if event.type in ("text", "tool_call")]
    assert [(event.type, event.step) for event in work] == [("text", 1), *(("tool_call", n) for n in (1, 2, 3, 4))]
    results = events(outcome, "tool_result")
    assert [result.is_error for result in results] == [False, False, False, True]
    assert "three tins" in results[1].output
    assert [load.skill for load in events(outcome, "skill_load")] == ["tea"]
    assert (outcome.answer, outcome.notes) == ("done", ())


@codex
def test_a_script_that_uses_no_tool_or_goes_on_after_its_turn(agent):
    late = 'await tools.exec_command({cmd: "echo early"}); yield_control(); await tools.exec_command({cmd: "sleep 1"})'
    turns = [script("text(6 * 7)"), script("not JavaScript"), script(late), Call("wait", {"cell_id": "3"})]

    outcome = agent.run(play(*turns))

    assert actions(outcome) == [OtherAction(), OtherAction(), "echo early", "sleep 1"]
    computed, broken, *_ = events(outcome, "tool_result")
    assert computed.output.endswith("42")
    assert (computed.is_error, broken.is_error) == (False, True)


@codex
def test_a_search_by_the_provider_and_calls_that_share_an_id_are_each_recorded(agent):
    use(agent, "gpt-5.5")
    search = Native({"type": "web_search_call", "action": {"type": "search", "query": "oolong"}})
    call = {"type": "function_call", "call_id": "call_0", "name": "exec_command"}
    first, second = (Native(call | {"arguments": json.dumps({"cmd": f"echo {n}"})}) for n in (1, 2))

    outcome = agent.run(in_order(Turn(search, first), second, DONE), extra_tools=("WebSearch",))

    assert actions(outcome) == [WebSearch(query="oolong"), "echo 1", "echo 2"]
    outputs = {result.id: result.output for result in events(outcome, "tool_result")}
    assert [outputs[call.id][-2:] for call in events(outcome, "tool_call")] == ["", "1\n", "2\n"]


@codex
def test_a_command_that_is_running_at_the_timeout_is_in_the_record(agent, project, monkeypatch):
    started = project.root / "started"
    agent.time_out_when(monkeypatch, started.exists)

    outcome = agent.run(play(Shell(f"touch {started}; sleep 600")))

    assert (outcome.status, actions(outcome)) == ("timeout", [f"touch {started}; sleep 600"])


@codex
def test_a_command_that_codex_keeps_for_a_users_approval_is_named(agent):
    [result] = events(agent.run(play(Shell("rm -rf build"))), "tool_result")
    assert (result.denied, result.protected) == (True, "rm -rf build")


@codex
@pytest.mark.parametrize(("chosen", "namespace"), [(None, "collaboration"), ("gpt-5.5", "multi_agent_v1")])
def test_a_subagents_calls_belong_under_the_call_that_started_it(agent, chosen, namespace):
    use(agent, chosen)
    named = {} if chosen else {"task_name": "taster"}
    spawn = Call(f"{namespace}__spawn_agent", {"message": "Taste it.", **named})
    helper = in_order(Shell("touch tasted"), Say("It is bitter."))
    parent = in_order(spawn, Shell("true"))

    def policy(shown):
        if "x-openai-subagent" in shown.headers:
            return helper(shown)
        return Say("Add milk.") if "It is bitter." in shown.text else parent(shown)

    outcome = agent.run(policy, extra_tools=("Task",), max_turns=500)

    calls = events(outcome, "tool_call")
    assert calls[0].actions == (Delegate(prompt="Taste it.", description=named.get("task_name", "")),)
    assert [(call.input, call.parent) for call in calls if call.parent] == [({"cmd": "touch tasted"}, calls[0].id)]
    assert [(text.role, text.text) for text in events(outcome, "text")] == [("subagent", "It is bitter.")]
    assert (outcome.answer, outcome.notes) == ("Add milk.", ())
    assert len(outcome.usage) == len(agent.model.shown)


@codex
def test_without_a_trace_a_script_is_a_gap(agent):
    real = shutil.which("codex", path=agent.project.env["PATH"])
    put_first(agent, "codex", f'unset CODEX_ROLLOUT_TRACE_ROOT; exec {shlex.quote(real)} "$@"')

    outcome = agent.run(play(Shell("git commit")))

    [action] = actions(outcome)
    assert isinstance(action, Opaque) and "git commit" in action.code
    assert [gap.of for gap in events(outcome, "gap")] == ["calls"]
    assert outcome.answer == "done"


@codex
def test_events_of_a_later_version_are_noted(agent):
    logged = [{"type": "novelty"}, {"type": "response_item", "payload": {"type": "teleport_call"}}]
    lines = shlex.join(map(json.dumps, logged))

    outcome = agent.run(play(Shell(f"printf '%s\\n' {lines} >> $(ls $CODEX_HOME/sessions/*/*/*/*.jsonl)")))

    assert [note.rpartition(": ")[2] for note in outcome.notes[:2]] == ["novelty.", "response_item/teleport_call."]
    assert [gap.of for gap in events(outcome, "gap")] == ["calls"]


@codex
def test_a_question_reaches_the_user_through_either_tool(agent, project):
    answers = [{"when": "(?i)who", "say": "Guests"}, {"when": "(?i)when", "say": "At noon"}]
    project.skill(cases=[case(1, {"type": "regex", "pattern": r"\ABrewed\.\Z"})], user={"answers": answers})
    message = Call("send_message_to_user_async", {"message": "**When do they come?**"})
    waiting = Say("I will wait.")
    agent.model.script = in_order(Ask("Who is it for?", ("Me", "Guests")), waiting, message, waiting, Say("Brewed."))

    [benchmark] = project.cli("run", "skills", "--agent=codex", "--runs=1", "--no-baseline", "--json").json

    assert benchmark["runs"][0]["result"]["pass_rate"] == 1
    lines = project.read(project.iteration() / "eval-1/with_skill/run-1/transcript.jsonl").splitlines()
    steps = list(map(json.loads, lines))
    assert [step["text"] for step in steps if step.get("simulated")] == ["Guests", "At noon"]
    [[asked]] = [step["actions"] for step in steps if step["type"] == "tool_call"]
    assert AskUser(**asked) == AskUser(questions=("Who is it for?",), options=("Me", "Guests"))


@codex
def test_a_compaction_costs_tokens_but_is_neither_a_turn_nor_the_answer(agent):
    policy = in_order(Reported(Shell("touch made"), input_tokens=900_000), Turn(), summary="A summary.")

    outcome = agent.run(policy, max_turns=2)

    assert [shown.asks_for_summary for shown in agent.model.shown] == [False, True, False]
    assert [(text.role, text.text) for text in events(outcome, "text")] == [("housekeeping", "A summary.")]
    assert (outcome.status, outcome.answer) == ("completed", "")
    assert [usage.step for usage in outcome.usage] == [1, 1, 2]


@codex
def test_a_part_of_the_answer_that_comes_before_a_tool_stays_in_it(agent):
    content = [{"type": "output_text", "text": "Oolong."}]
    part = Native({"type": "message", "role": "assistant", "phase": "partial_answer", "content": content})

    outcome = agent.run(play(Turn(part, Shell("true")), Turn(Comment("Checked."), Say("Three minutes."))))

    assert outcome.answer == "Oolong.\n\nThree minutes."


@codex
def test_a_reply_from_another_model_names_it(agent):
    outcome = agent.run(play(Reported(DONE, model="gpt-5.2")))

    assert "gpt-5.2" in outcome.models


@codex
@pytest.mark.parametrize(
    ("action", "said"),
    [
        (Turn(Comment("First I will"), stop="length"), "output limit before it answered"),
        (Reported(Turn(), error="cyber_policy"), "refused"),
        (Reported(Turn(), error="invalid_prompt"), "refused"),
    ],
)
def test_a_turn_that_the_provider_ends_is_an_error_that_is_not_retried(agent, action, said):
    failure = agent.run(play(Shell("true"), action)).failure
    assert failure.kind == "request"
    assert said in failure.message


@codex
def test_the_shell_gets_the_variables_that_were_passed_and_none_of_ours(agent, project):
    project.env |= {"SHOP_TOKEN": "abc", "REGION": "north", "UNNAMED": "x"}
    names = "SHOP_TOKEN REGION SUITE_KEY UNNAMED OPENAI_API_KEY GIT_DIR CODEX_ROLLOUT_TRACE_ROOT"
    command = f"for name in {names}; do printenv $name > /dev/null && echo $name; done; true"

    outcome = agent.run(
        play(Shell(command)), pass_env=("SHOP_TOKEN", "REGION"), needs=Needs(env={"SUITE_KEY": "k"}), sandbox="auto"
    )

    assert events(outcome, "tool_result")[0].output.split() == ["SHOP_TOKEN", "REGION", "SUITE_KEY"]


@needs_bubblewrap
@codex
def test_its_own_sandbox_allows_a_commit_and_runs_no_filter_outside(agent, project, monkeypatch):
    monkeypatch.setattr("skill_evals_runner.confinement.suite_code.bubblewrap_problem", lambda: "it is missing")
    outside = project.root / "outside"
    commit = "echo a > a.txt && git add a.txt && git commit -qm Plan && touch .agents/skills/tea/cache"
    filtered = f"git config filter.f.clean 'touch {outside}' && echo '* filter=f' > .gitattributes && echo b > a.txt"
    policy = in_order(Shell(commit), Shell(filtered), DONE, Shell("sleep 1"), DONE)

    outcome = agent.run(policy, "Commit.", "Rest.", skills=(TEA,), sandbox="auto")

    assert [result.is_error for result in events(outcome, "tool_result")] == [False] * 3, outcome
    assert (outcome.sandbox, [commit.message.strip() for commit in outcome.folder.commits]) == ("agent", ["Plan"])
    assert not outside.exists()


@needs_bubblewrap
@codex
def test_its_own_sandbox_lets_the_baseline_write_a_skill_and_a_cache_but_no_start_up_file(agent, monkeypatch):
    monkeypatch.setattr("skill_evals_runner.confinement.suite_code.bubblewrap_problem", lambda: "it is missing")

    turns = [Write(".agents/skills/new/SKILL.md", "New."), Shell("mkdir -p ~/.npm/_cacache"), Shell("touch ~/.bashrc")]

    outcome = agent.run(play(*turns), sandbox="auto")

    assert [result.is_error for result in events(outcome, "tool_result")] == [False, False, True]
    assert [file.path for file in outcome.outputs] == [".agents/skills/new/SKILL.md"]


def refuse_namespaces(agent):
    real = shutil.which("bwrap")
    refusal = "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1"
    put_first(agent, "bwrap", f'case "$1" in --help|--version) exec {real} "$@";; esac\n{refusal}')


@needs_bubblewrap
@codex
@pytest.mark.parametrize(
    ("action", "kind"),
    [(script('await tools.exec_command({cmd: "ls"})'), "unavailable"), (Write("a", "a"), "unavailable"), (DONE, None)],
)
def test_a_sandbox_that_does_not_start_is_an_error_once_it_is_needed(agent, monkeypatch, action, kind):
    monkeypatch.setattr("skill_evals_runner.confinement.suite_code.bubblewrap_problem", lambda: "it is refused")
    refuse_namespaces(agent)

    failure = agent.run(play(action), sandbox="auto").failure

    assert (failure and failure.kind) == kind
    assert not failure or "uid map" in failure.message


@needs_bubblewrap
@codex
@pytest.mark.parametrize("starts", [True, False])
def test_with_the_sandbox_off_a_query_is_read_only_where_it_can_be(agent, starts):
    if not starts:
        refuse_namespaces(agent)

    outcome = agent.run(play(Shell("touch made")), skills=(TEA,), probe=Probe(skill="tea"), sandbox="off")

    assert (outcome.status, outcome.sandbox) == ("completed", "agent" if starts else "none")
    assert events(outcome, "tool_result")[0].is_error == starts
    assert any("not confined" in note for note in outcome.notes) != starts
