"""The real Claude Code against a scripted API, one job at a time."""

import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skill_evals_runner.agents import load_agent
from skill_evals_runner.agents.claude import Claude
from skill_evals_runner.agents.claude.usage import RequestUsage, UsageTracker
from skill_evals_runner.job import AgentError, AgentSpec, Needs, Probe
from tests.support.jobs import bundle, files_of, of_type, play, running, unique_sleep
from tests.support.programs import SANDBOXES, needs_bubblewrap, require
from tests.support.project import DUMMY_KEY, claude_folder
from tests.support.scripted_api import Error, Hang, Reply, script, text, tool_use

pytestmark = pytest.mark.claude_code

PROBE = {"skills": [bundle()], "probe": Probe(skill="tea")}
MCP_SERVER = """
import json, sys
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}},
    "tools/list": {"tools": [{"name": "stock", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "7 tins"}]},
}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": results.get(message["method"], {})}), flush=True)
"""  # noqa: E501


def bash(command):
    return tool_use("Bash", command=command)


def load(name):
    return Reply([tool_use("Skill", skill=name)])


@pytest.fixture
def claude(project, serve):
    """`claude(policy, *turns, **job)` gives the outcome and the requests."""

    def run(policy, *turns, **fields):
        api = serve(policy)
        project.use_claude(api)
        return play(project, "claude", *turns, **fields), api.requests

    return run


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_a_conversation_with_a_forced_skill(claude, sandbox):
    mark = unique_sleep()
    work = bash(f"echo $ANTHROPIC_API_KEY | tee key.txt; nohup sleep {mark} >/dev/null 2>&1 &")
    policy = script(Reply([text("On it."), work], cache_read=900, cache_write=50), Reply([text("First.")]))
    skill = bundle(body="Brew oolong for: $ARGUMENTS")
    outcome, requests = claude(policy, "two\nguests", "/clear the table", skills=[skill], force="tea", sandbox=sandbox)

    assert "Brew oolong for: two\nguests" in requests[0].texts("user")[-1]
    assert (requests[2].step, requests[2].texts("user")[-1]) == (2, "/clear the table")
    assert [event.type for event in outcome.events if event.type != "usage"] == [
        "user", "skill_load", "text", "tool_call", "tool_result", "answer", "user", "answer",
    ]  # fmt: skip
    assert [event.text for event in of_type(outcome, "answer")] == ["First.", "done"]
    assert [usage.total_tokens for usage in outcome.usage] == [1070, 120, 120]
    assert all(usage.cost_usd for usage in outcome.usage)
    assert files_of(outcome) == {"key.txt": b"[redacted]\n"} and DUMMY_KEY not in repr(outcome)
    assert not running(mark)


def test_tools_and_system_prompt_are_the_same_in_every_run(claude):
    _, [forced] = claude(
        None, "Brew.", skills=[bundle(user_invocable=False, front="user-invocable: false\n")], force="tea"
    )
    _, [baseline] = claude(None, "--help me with something else entirely")
    assert forced.prompt.endswith("Brew oolong.\n\nBrew.")
    assert baseline.prompt == "--help me with something else entirely"
    assert [forced.body[part] for part in ("tools", "system")] == [baseline.body[part] for part in ("tools", "system")]


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_a_probe_stops_before_the_next_request_and_has_its_cost(claude, sandbox):
    policy = script(Reply([bash("ls")]), load("coffee"), load("/tea"))
    outcome, requests = claude(policy, skills=[bundle(), bundle("coffee")], probe=Probe(skill="tea"), sandbox=sandbox)
    assert (outcome.status, len(requests)) == ("triggered", 3)
    assert [event.skill for event in of_type(outcome, "skill_load")] == ["coffee", "tea"]
    assert not any(result.is_error for result in of_type(outcome, "tool_result"))
    assert [(usage.total_tokens, bool(usage.cost_usd)) for usage in outcome.usage] == [(120, True)] * 3


@pytest.mark.parametrize(
    "read", [tool_use("Read", file_path=".claude/skills/tea/SKILL.md"), bash("cat .claude/skills/tea/SKILL.md")]
)
def test_reading_the_staged_skill_is_a_trigger(claude, read):
    outcome, _ = claude(script(Reply([read])), **PROBE)
    assert (outcome.status, [event.skill for event in of_type(outcome, "skill_load")]) == ("triggered", ["tea"])


def test_a_probe_changes_nothing_outside_even_when_another_skill_grants_tools(claude, project):
    target = project.root / "changed"
    attempts = [[bash(f"touch {target}"), tool_use("Write", file_path=str(target), content="x")] for _ in range(2)]
    policy = script(Reply(attempts[0]), load("coffee"), Reply(attempts[1]), load("tea"))
    skills = [bundle(), bundle("coffee", front="allowed-tools: Bash, Write\n")]
    outcome, requests = claude(policy, skills=skills, probe=Probe(skill="tea", steps=3), extra_tools=["Bash"])
    assert (outcome.status, len(requests), target.exists()) == ("max_turns", 3, False)
    assert sum(result.denied for result in of_type(outcome, "tool_result")) == 4


def test_allowed_tools_replace_the_default(claude, project):
    outside = project.root / "outside"
    writes = [tool_use("Write", file_path=path, content="x") for path in ("inside", str(outside))]
    policy = script(Reply([*writes, bash("python3 -c 1"), bash("perl -e 1")]))
    outcome, _ = claude(policy, needs=Needs(allowed_tools=["Write"]), extra_tools=["Bash(python3:*)"])
    assert [result.denied for result in of_type(outcome, "tool_result")] == [False, True, False, True]
    assert list(files_of(outcome)) == ["inside"] and not outside.exists()


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_an_mcp_server_is_started_and_allowed(claude, project, sandbox):
    server = {"command": sys.executable, "args": [str(project.write("server.py", MCP_SERVER))]}
    needs = Needs(mcp_config={"mcpServers": {"shop": server}})
    outcome, _ = claude(script(Reply([tool_use("mcp__shop__stock")])), needs=needs, sandbox=sandbox)
    assert of_type(outcome, "tool_result")[0].output == "7 tins"


def test_an_mcp_server_that_does_not_start_is_an_error(claude):
    outcome, _ = claude(None, needs=Needs(mcp_config={"mcpServers": {"shop": {"command": "false"}}}))
    assert outcome.failure.kind == "setup"


def test_a_subagents_requests_are_counted(claude):
    def policy(request):
        if request.prompt == "Look":
            return Reply([text("Found.")], output_tokens=333)
        return script(Reply([tool_use("Agent", description="x", prompt="Look")]))(request)

    outcome, requests = claude(policy)
    assert len(outcome.usage) == len(requests) == 3
    assert sorted(usage.output_tokens for usage in outcome.usage) == [20, 20, 333]


def test_a_model_that_claude_code_cannot_price_has_no_cost(claude):
    outcome, _ = claude(None, model="some-gateway-model")
    assert [(usage.total_tokens, usage.cost_usd) for usage in outcome.usage] == [(120, None)]


@pytest.mark.parametrize(
    ("reply", "kind", "advice"),
    [
        (Error(401), "auth", "ANTHROPIC_API_KEY"),
        (Error(403), "auth", "ANTHROPIC_API_KEY"),
        (Error(400, "Your credit balance is too low"), "billing", "Add credit"),
        (Error(404), "model", "--model"),
        (Error(400), "request", "mock failure"),
        (Error(429, headers={"retry-after": "1"}), "rate_limit", "429"),
        (Error(529), "rate_limit", "529"),
        (Error(500), "server", "500"),
    ],
)
def test_a_failing_api_is_an_error_of_its_kind(claude, reply, kind, advice):
    outcome, requests = claude(lambda _: reply, **PROBE)
    assert (outcome.status, outcome.failure.kind, outcome.throttled) == ("error", kind, kind == "rate_limit")
    assert advice in outcome.failure.message
    assert kind in ("model", "request") or len(requests) <= 3
    assert reply.status != 429 or outcome.failure.retry_after >= 1


def test_a_run_that_recovers_says_that_it_was_throttled(claude):
    replies = iter([Error(429), Reply([text("cut off here")], cut_after=3)])
    outcome, _ = claude(lambda _: next(replies, Reply([text("done")])))
    assert (outcome.status, outcome.answer, outcome.throttled) == ("completed", "done", True)


def test_a_change_of_model_is_noted(claude):
    models = []

    def first_model_is_gone(request):
        models.append(request.body["model"])
        return Error(404) if models[-1] == models[0] else Reply([text("done")])

    outcome, _ = claude(first_model_is_gone)
    assert outcome.notes == (f"Claude Code fell back from {models[0]} to {models[-1]}.",)


def test_a_silent_api_is_a_hang(claude):
    outcome, _ = claude(lambda _: Hang(send_headers=True), timeout=3)
    assert outcome.failure.kind == "hang"


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_a_timeout_keeps_the_work_and_the_cost_and_leaves_no_child(claude, sandbox):
    mark = unique_sleep()
    policy = script(Reply([text("So far."), bash(f"touch draft; sleep {mark}")]))
    outcome, _ = claude(policy, timeout=15, sandbox=sandbox)
    assert (outcome.status, outcome.answer, list(files_of(outcome))) == ("timeout", "So far.", ["draft"])
    assert outcome.usage[0].cost_usd and not of_type(outcome, "tool_result") and not running(mark)


def test_running_out_of_turns_keeps_the_last_text(claude):
    outcome, requests = claude(lambda r: Reply([text(f"Try {r.step}"), bash("ls")]), "one", "two", max_turns=2)
    assert (outcome.status, outcome.answer, len(requests)) == ("max_turns", "Try 1", 2)


def test_a_skill_that_never_reaches_the_model_is_an_error(claude):
    outcome, requests = claude(None, skills=[bundle(body="Today: !`false`")], force="tea")
    assert (outcome.failure.kind, requests) == ("setup", [])


def test_a_missing_cli_says_how_to_install_it(project):
    project.env["PATH"] = str(project.tools)
    with pytest.raises(AgentError, match="npm install"):
        play(project, "claude")


@needs_bubblewrap
def test_claude_codes_own_sandbox_stands_in_for_ours(claude, project, monkeypatch):
    """It is meant for macOS. On Linux the same settings drive Claude Code's own use of bubblewrap."""
    require("socat")
    monkeypatch.setattr(
        "skill_evals_runner.confinement.suite_code.bubblewrap_problem", lambda: "bubblewrap runs on Linux only"
    )
    monkeypatch.setattr(Claude, "has_own_sandbox", lambda _: True)
    skill = project.skill()
    commands = ["echo x > mine", f"touch {project.root}/new", f"cat {skill}/SKILL.md", f"sh -c 'cat {skill}/*.md'"]
    policy = script(Reply([bash(command) for command in commands]))
    outcome, _ = claude(policy, sandbox="require", hidden=[str(skill)])
    assert (outcome.status, outcome.sandbox) == ("completed", "agent")
    assert list(files_of(outcome)) == ["mine"]
    assert "oolong" not in json.dumps(outcome.model_dump(mode="json")) and not (project.root / "new").exists()


@pytest.mark.parametrize(
    ("model", "skills", "warning"),
    [
        (None, [bundle(description="x" * 1000)], None),
        (None, [bundle(description="x" * 1000, front=f"when_to_use: {'y' * 600}\n")], "cuts the description"),
        (None, [bundle(front="paths: '*.tea'\n")], "sets paths"),
        (None, [bundle(front="disable-model-invocation: true\n", model_invocable=False)], "does not list"),
        (None, [bundle(f"s{n}", description="x" * 1000) for n in range(20)], None),
        (None, [bundle(f"s{n}", description="x" * 1000) for n in range(26)], "by name only"),
        ("claude-sonnet-4-5", [bundle(description="x" * 1000)], None),
        ("claude-sonnet-4-5", [bundle(f"s{n}", description="x" * 1000) for n in range(2)], "by name only"),
    ],
)
def test_listing_warnings_agree_with_what_the_model_is_sent(claude, model, skills, warning):
    warnings = load_agent("claude").listing_warnings(AgentSpec(name="claude", model=model), skills)
    assert [warning in line for line in warnings] == ([True] if warning else [])
    _, [request] = claude(None, model=model, skills=skills, probe=Probe(skill="tea"))
    assert all(request.skills.get(skill.name) == skill.description for skill in skills) == (warning is None)


@given(st.lists(st.tuples(st.integers(0, 999), st.booleans()), max_size=5), st.integers(1, 5000))
def test_usage_always_adds_up_to_the_totals(seen, total):
    tracker = UsageTracker()
    for number, (tokens, final) in enumerate(seen):
        tracker.open[str(number)] = RequestUsage("as-answered", final=final)
        tracker.open[str(number)].update({"output_tokens": tokens})
    usage = tracker.settle({"as-asked": {"outputTokens": total, "costUSD": 0.5}})
    assert sum(event.output_tokens for event in usage) == total
    assert sum(event.cost_usd for event in usage) == pytest.approx(0.5)


def test_an_event_that_is_not_known_is_noted(project, serve):
    project.use_claude(serve(None))
    news = "\n".join(json.dumps(event) for event in ({"type": "omen"}, {"type": "system", "subtype": "sign"}))
    wrapper = f'#!/bin/sh\n[ "$1" = --version ] || echo \'{news}\'\nexec {claude_folder()}/claude "$@"\n'
    project.write(project.tools / "wrapped/claude", wrapper).chmod(0o755)
    project.env["PATH"] = f"{project.tools / 'wrapped'}:{project.env['PATH']}"
    outcome = play(project, "claude")
    assert outcome.answer == "done"
    assert [note.rpartition(": ")[2] for note in outcome.notes] == ["omen.", "system/sign."]


def test_a_reply_that_never_ends_is_graded_as_cut_short(claude):
    outcome, requests = claude(lambda _: Reply([text("tea ")], stop_reason="max_tokens"))
    assert (outcome.status, outcome.answer) == ("completed", "tea " * len(requests))
    assert ["cut short" in note for note in outcome.notes] == [True]
