"""The `api` agent's real loop and the real SDK, against the scripted API."""

import json
import os
import time
from unittest import mock

import anyio
import pytest

from skill_evals_runner.agents.api.tools import Denied, Toolbox
from skill_evals_runner.events import Answer, SkillLoad, ToolCall, ToolResult
from skill_evals_runner.execute import run_job
from skill_evals_runner.job import AgentSpec, Bundle, File, Job, Needs, Probe
from tests.support.programs import SANDBOXES
from tests.support.project import DUMMY_KEY, case
from tests.support.scripted_api import Error, Hang, Reply, keyword_trigger, script, text, tool_use

pytestmark = pytest.mark.slow


def skill(name, **fields):
    files = (File(path="SKILL.md", content=b"Brew oolong."), File(path="notes.md", content=b"Three minutes."))
    return Bundle(name=name, description=f"Advice on {name}.", body="Brew oolong.", files=files, **fields)


def call(name, **arguments):
    return Reply([tool_use(name, **arguments)])


def of(kind, outcome):
    return [event for event in outcome.events if isinstance(event, kind)]


@pytest.fixture
def play(project, serve):
    def play(policy, **fields):
        project.use_api(api := serve(policy))
        # Unconfined, so that it is the agent's own tools that are seen to keep to the run folder.
        job = Job(**{"agent": AgentSpec(name="api"), "turns": ("Make tea.",), "sandbox": "off"} | fields)
        with mock.patch.dict(os.environ, project.env, clear=True):
            return anyio.run(run_job, job), api.requests

    return play


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_a_conversation_that_uses_every_tool(play, sandbox):
    policy = script(
        Reply([text("Looking."), tool_use("Skill", skill="tea")], cache_read=7, cache_write=3),
        call("Read", file_path=".agents/skills/tea/notes.md"),
        call("Write", file_path="out/cup.txt", content="茶\n"),
        call("Bash", command="cat out/cup.txt; sleep 600 & exit 3"),
        call("Bash", command="env | rev; tr '\\0' '\\n' < /proc/$PPID/environ | rev; true"),
        Reply([text("Oolong.")]),
    )
    outcome, requests = play(
        policy,
        turns=("Make tea.", "Thanks."),
        skills=(skill("tea"), skill("hidden", model_invocable=False)),
        files=(File(path="json.py", content=b"raise SystemExit"),),
        sandbox=sandbox,
    )
    assert outcome.status == "completed", outcome.failure
    assert [answer.text for answer in of(Answer, outcome)] == ["Oolong.", "done"]
    assert [(file.path, file.content) for file in outcome.outputs] == [("out/cup.txt", "茶\n".encode())]
    assert [event.loads_skill for event in of(ToolCall, outcome)] == [True, False, False, False, False]
    loaded, read, _, failed, variables = of(ToolResult, outcome)
    assert "Brew oolong." in loaded.output
    assert (read.output, failed.output, failed.is_error) == ("Three minutes.", "Exit code 3\n茶\n", True)
    # Reversed, because the runner would redact the key itself.
    assert "HTAP" in variables.output
    assert DUMMY_KEY[::-1] not in variables.output
    assert [usage.total_tokens for usage in outcome.usage] == [130] + [120] * 6
    assert requests[0].skills == {"tea": "Advice on tea."}
    assert requests[-1].texts()[-2:] == ["Oolong.", "Thanks."]
    assert json.dumps(requests[-1].body).count("cache_control") == 1


def test_a_probe_changes_nothing_and_stops_at_its_skill(play):
    policy = script(call("Bash", command="touch x"), call("Skill", skill="coffee"), call("Skill", skill="/tea"))
    outcome, requests = play(policy, skills=(skill("coffee"), skill("tea")), probe=Probe(skill="tea"))
    assert (outcome.status, len(requests), len(outcome.usage)) == ("triggered", 3, 3)
    assert of(ToolResult, outcome)[0].denied
    assert [event.skill for event in of(SkillLoad, outcome)] == ["coffee", "tea"]


def test_no_request_is_made_past_the_limit_on_turns(play):
    outcome, requests = play(lambda req: call("Bash", command="echo x >> log"), max_turns=2)
    assert (outcome.status, len(requests), outcome.outputs[0].content) == ("max_turns", 2, b"x\nx\n")


def test_passing_errors_are_retried_and_a_command_that_was_cut_off_is_not_run(play):
    cut_off = Reply([text("Almost."), tool_use("Bash", command="touch x")], stop_reason="max_tokens")
    replies = iter([Error(429), Reply([text("lost")], cut_after=2), cut_off])
    outcome, _ = play(lambda req: next(replies))
    assert (outcome.answer, outcome.throttled, outcome.outputs) == ("Almost.", True, ())
    assert outcome.notes == ("A reply ended early (max_tokens).",)


def test_a_wait_that_the_provider_asks_for_is_no_part_of_the_runs_time(play):
    replies = iter([Error(429, headers={"retry-after": "2"}), Reply([text("Done.")])])
    started = time.monotonic()
    outcome, _ = play(lambda req: next(replies))
    assert (outcome.answer, outcome.throttled) == ("Done.", True)
    assert 0 < outcome.seconds <= time.monotonic() - started - 2


@pytest.mark.parametrize(
    ("reply", "kind", "fields"),
    [
        (Error(401, f"bad key {DUMMY_KEY}"), "auth", {}),
        (Error(429, headers={"retry-after": "901"}), "rate_limit", {}),
        (Hang(), "hang", {"timeout": 3}),
        (None, "setup", {"needs": Needs(mcp_config={"mcpServers": {"files": {"command": "serve"}}})}),
    ],
)
def test_errors_are_errors(play, reply, kind, fields):
    outcome, requests = play(lambda req: reply, **fields)
    assert (outcome.status, outcome.failure.kind) == ("error", kind)
    assert len(requests) <= 1
    assert DUMMY_KEY not in outcome.model_dump_json()


@pytest.mark.parametrize(
    "needs",
    [
        {"mocks": {"mcp": {"shop": {"order": [{"output": "OK"}]}}}},
        {"mcp_config": {"mcpServers": {"shop": {"command": "true"}}}},
    ],
    ids=["mock", "server"],
)
def test_mcp_is_refused_before_anything_is_paid(project, serve, needs):
    project.use_api(api := serve())
    project.skill(cases=[case("plain"), case("order", prompt="Order tea.", **needs)])

    for command in (["run", "--dry-run"], ["run"], ["doctor"]):
        refusal = project.cli(*command, "skills/tea", "--agent", "api", code=2).text
        assert "case order needs MCP servers" in refusal
        assert "codex" in refusal
    assert "the local agent cannot" in project.cli("run", "skills", "--agent", "local", "--dry-run", code=2).text
    project.cli("run", "skills", "--agent", "api", "--case", "plain", "--dry-run")

    project.skill(cases=[case("plain")], queries={"Which tea?": True}, **needs)
    assert "queries need MCP servers" in project.cli("triggers", "skills", "--agent", "api", code=2).text
    assert not api.requests
    assert not project.iteration().exists()


def test_a_skill_that_needs_mcp_does_not_stop_the_others(project, serve):
    project.use_api(serve(script()))
    project.skill(cases=[case("plain")])
    project.skill("chai", cases=[case("order", mocks={"mcp": {"shop": {"order": [{"output": "OK"}]}}})])

    result = project.cli("run", "skills", "--agent", "api", "--runs", 1, code=3)

    assert "chai: case order needs MCP servers" in result.stderr
    assert project.read(project.iteration() / "benchmark.json")["complete"]


def test_a_suite_cannot_move_the_endpoint(play, serve):
    other = serve()
    policy = script(call("Bash", command="echo $ANTHROPIC_BASE_URL"))
    outcome, _ = play(policy, needs=Needs(env={"ANTHROPIC_BASE_URL": other.url}))
    assert (of(ToolResult, outcome)[0].output.strip(), other.requests) == (other.url, [])


@pytest.mark.parametrize(
    ("allowed", "tool", "target", "permitted"),
    [
        ("Read", "Bash", "echo hi", False),
        ("Bash", "Bash", "echo $(echo hi)", True),
        ("Bash(echo:*)", "Bash", "echo", True),
        ("Bash(echo *)", "Bash", "echo a 2>&1 && echo b | echo c", True),
        ("Bash(echo:*)", "Bash", "echoes", False),
        ("Bash(echo:*)", "Bash", "echo a; touch b", False),
        ("Bash(echo:*)", "Bash", "echo $(touch b)", False),
        ("Edit", "Write", "a.txt", True),
        ("Write(./docs/**)", "Write", "docs/a/b.md", True),
        ("Write(./docs/**)", "Write", "docs/../b.md", False),
        ("Write", "Write", "../a.txt", False),
        ("Write", "Write", "link/a.txt", False),
        ("Write", "Write", ".agents/skills/tea/SKILL.md", False),
        ("Read", "Read", "link/outside.txt", False),
    ],
)
def test_permissions(project, monkeypatch, allowed, tool, target, permitted):
    monkeypatch.chdir(project.root)
    (project.root / "link").symlink_to(project.home)
    try:
        Toolbox([], [allowed]).use(tool, {"command": target, "file_path": target, "content": ""})
    except Denied:
        assert not permitted
    else:
        assert permitted


def test_through_the_command_line(project, serve):
    def policy(req):
        if "oolong" in req.prompt:
            return Reply([text("oolong")])
        return keyword_trigger({"tea": "tea"})(req)

    project.skill(cases=[case(1)], queries={"Which tea?": True})
    assert "ANTHROPIC_API_KEY" in project.cli("run", "skills", "--agent", "api", code=None).stderr
    project.use_api(serve(policy))
    (benchmark,) = project.cli("run", "skills", "--agent", "api", "--runs", 1, "--json").json
    assert (benchmark["verdict"]["lift"], benchmark["triggers"]["trigger_accuracy"]) == (1, 1)
