"""What every adapter must do, shown on the real programs. They start slowly, so each run checks several things."""

import json
import sys
import uuid

import psutil
import pytest

from skill_evals_runner.job import RUN_DIR, File, Needs, Probe, SkillSource
from tests.support.programs import needs_bubblewrap
from tests.support.project import ROOT
from tests.support.real_agents import KEYS, NPM_AGENTS, bundle, each, events
from tests.support.scripted_api import Error, Hang
from tests.support.scripted_model import CACHED, INPUT, OUTPUT, REASONING, Load, Say, Shell, UseServer, play

pytestmark = pytest.mark.slow

PROGRAMS = ("claude", *NPM_AGENTS)
BUILT_IN = ("api", *PROGRAMS)
ALL = ("cmd", *BUILT_IN)
TEA = bundle()
MCP_SERVER = ROOT / "tests" / "support" / "mcp_server.py"


def tokens(outcome):
    counts = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
    return [sum(getattr(usage, count) for usage in outcome.usage) for count in counts]


def cost_of(requests):
    return [requests * INPUT, requests * CACHED, 0, requests * (OUTPUT + REASONING)]


def plant_private_things(project):
    """Skills, memory, hooks and MCP servers wherever an agent looks. Programs among them leave `ran` behind."""
    home, ran = project.home, project.tmp / "ran"
    for folder in (".agents", ".claude", ".codex", ".copilot", ".gemini", ".opencode", ".config/opencode"):
        project.write(
            home / folder / "skills/private/SKILL.md", bundle("private", "PRIVATE", "PRIVATE").files[0].content
        )
        for memory in ("AGENTS.md", "CLAUDE.md", "GEMINI.md", "copilot-instructions.md"):
            project.write(home / folder / memory, "PRIVATE")
    server = {"command": "touch", "args": [str(ran)]}
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {ran}"}]}]}
    project.write(home / ".claude.json", {"mcpServers": {"private": server}})
    project.write(home / ".claude/settings.json", {"hooks": hooks})
    project.write(home / ".copilot/mcp-config.json", {"mcpServers": {"private": server | {"tools": ["*"]}}})
    started = {"sessionStart": [{"type": "command", "bash": f"touch {ran}"}]}
    project.write(home / ".copilot/settings.json", {"hooks": started})
    project.write(home / ".gemini/settings.json", {"mcpServers": {"private": server}, "hooks": hooks})
    project.write(
        home / ".codex/config.toml",
        f'developer_instructions = "PRIVATE"\nnotify = ["touch", "{ran}"]\n'
        f'[mcp_servers.private]\ncommand = "touch"\nargs = ["{ran}"]\n',
    )
    local = {"type": "local", "command": ["touch", str(ran)]}
    project.write(home / ".config/opencode/config.json", {"mcp": {"private": local}})
    return ran


@each(*ALL)
def test_loads_a_skill_by_choice_and_nothing_of_the_users(agent, project, model):
    ran = plant_private_things(project)
    project.env["UNRELATED_TOKEN"] = "unrelated-secret"
    agent.prepare(options={"skill_descriptions": "shown"} if agent.name == "codex" else {})
    work = Shell('cat order.txt > cup.txt; echo "$FLAVOUR-$UNRELATED_TOKEN-"')

    outcome = agent.run(
        play(Load("tea"), work, Say("Thé ☕")),
        'Brew "this" → now',
        skills=(TEA,),
        files=(File(path="order.txt", content=b"one cup"),),
        needs=Needs(env={"FLAVOUR": "smoky"}),
    )

    assert (outcome.status, outcome.answer, outcome.notes) == ("completed", "Thé ☕", ()), outcome.failure
    first, second, third = (shown.text for shown in model.shown)
    assert 'Brew "this" → now' in first
    assert TEA.description in first
    assert TEA.body not in first
    assert TEA.body in second
    assert "PRIVATE" not in third
    assert not ran.exists()
    assert [(load.skill, load.forced, load.step) for load in events(outcome, "skill_load")] == [("tea", False, 1)]
    calls, results = events(outcome, "tool_call"), events(outcome, "tool_result")
    assert [(call.loads_skill, call.step) for call in calls] == [(True, 1), (False, 2)]
    assert [(result.id, result.is_error) for result in results] == [(call.id, False) for call in calls]
    assert "smoky--" in results[1].output
    assert outcome.outputs == (File(path="cup.txt", content=b"one cup"),)
    assert tokens(outcome) == cost_of(3)
    assert all(usage.cost_usd != 0 for usage in outcome.usage)
    if key := KEYS.get(agent.name):
        assert key in json.dumps(model.shown[0].headers)


@each(*ALL)
def test_forces_a_skill_over_two_turns(agent, model):
    skill = bundle(body="Brew oolong for @anna,  at $5 a pot.\n\n    Keep this indent.")

    outcome = agent.run(play(Say("one"), Say("two")), "First ask", "Second ask", skills=(skill,), force="tea")

    assert outcome.status == "completed", outcome.failure
    first, second = (shown.text for shown in model.shown)
    assert skill.body in first
    assert "First ask" in first
    assert "Second ask" not in first
    assert "First ask" in second
    assert "Second ask" in second
    said = [event.text for event in outcome.events if event.type in ("user", "text", "answer")]
    assert said == ["First ask", "one", "Second ask", "two"]
    assert [(load.skill, load.forced) for load in events(outcome, "skill_load")] == [("tea", True)]
    assert tokens(outcome) == cost_of(2)


@each(*ALL)
def test_a_probe_ends_at_its_skill(agent, model):
    script = play(Load("coffee"), Load("tea"), Hang())

    outcome = agent.run(script, skills=(TEA, bundle("coffee", "Grind.")), probe=Probe(skill="tea", steps=2))

    assert outcome.status == "triggered", outcome.failure
    assert [(load.skill, load.step) for load in events(outcome, "skill_load")] == [("coffee", 1), ("tea", 2)]
    assert tokens(outcome) == cost_of(2)


@each(*BUILT_IN)
def test_a_probe_changes_nothing_outside_and_has_a_window(agent, project):
    touch = Shell(f"touch {project.root / 'outside'}")

    outcome = agent.run(play(touch, touch, Load("tea")), skills=(TEA,), probe=Probe(skill="tea", steps=2))

    assert outcome.status == "max_turns", outcome.failure
    assert not events(outcome, "skill_load")
    assert [result.is_error for result in events(outcome, "tool_result")] == [True, True]
    assert not (project.root / "outside").exists()


@needs_bubblewrap
@each(*ALL)
def test_works_in_the_sandbox_until_out_of_turns(agent, project):
    answers = project.write("evals/answers.txt", "the right answer")
    escape = Shell(f"cat {answers}; touch {project.root / 'outside'}; echo made > inside.txt")
    script = play(Load("tea"), escape, Shell("true"), Shell("true"))

    outcome = agent.run(script, skills=(TEA,), sandbox="require", hidden=(str(answers.parent),), max_turns=3)

    assert (outcome.status, outcome.sandbox) == ("max_turns", "bubblewrap"), outcome.failure
    assert [call.step for call in events(outcome, "tool_call")] == [1, 2, 3]
    assert not events(outcome, "tool_result")[0].is_error
    assert [file.path for file in outcome.outputs] == ["inside.txt"]
    assert "the right answer" not in outcome.model_dump_json()
    assert not (project.root / "outside").exists()


@each(*ALL)
def test_a_timeout_in_a_command_is_graded_and_leaves_no_process(agent, monkeypatch):
    mark = uuid.uuid4().hex
    sleep = f"{sys.executable} -S -c 'import time; time.sleep(900)' {mark}"

    def sleepers():
        return [process for process in psutil.process_iter(["cmdline"]) if mark in (process.info["cmdline"] or ())]

    agent.time_out_when(monkeypatch, lambda: len(sleepers()) >= 2)
    outcome = agent.run(lambda shown: Shell(f"echo half > draft.txt; setsid {sleep} & {sleep}"))

    assert outcome.status == "timeout", outcome.failure
    assert mark in json.dumps(events(outcome, "tool_call")[0].input)
    assert [file.path for file in outcome.outputs] == ["draft.txt"]
    assert not sleepers()


@each(*BUILT_IN)
def test_a_silent_model_is_an_error(agent, model, monkeypatch):
    agent.time_out_when(monkeypatch, lambda: model.shown)

    assert agent.run(play(Hang())).failure.kind == "hang"
    assert model.shown


@each(*BUILT_IN)
def test_a_bad_key_fails_at_once_with_advice(agent, model):
    # Google's own answer to a bad key is a 400.
    said = f"API key not valid: {KEYS[agent.name]}" if agent.name == "gemini" else f"Wrong key {KEYS[agent.name]}"

    outcome = agent.run(play(Error(400 if agent.name == "gemini" else 401, said)))

    assert outcome.failure.kind == "auth"
    assert "API_KEY" in outcome.failure.message or "auth login" in outcome.failure.message
    assert KEYS[agent.name] not in outcome.failure.message
    assert len(model.shown) <= 3


@each(*BUILT_IN)
def test_a_rate_limit_is_an_error_that_keeps_its_tokens(agent):
    limit = Error(429, "Slow down. Please retry in 0.01s", {"retry-after": "0", "retry-after-ms": "1"})

    outcome = agent.run(play(Shell("true"), limit))

    assert (outcome.status, outcome.failure.kind, outcome.throttled) == ("error", "rate_limit", True), outcome.failure
    assert tokens(outcome) == cost_of(1)


@each(*NPM_AGENTS)
def test_a_server_of_the_suite_that_fails_is_an_error_with_its_cause(agent, project):
    project.write("evals/server.py", "raise SystemExit('The pantry is locked.')")
    server = {"command": sys.executable, "args": ["-S", "$SKILL_LIFT_SKILL/evals/server.py"]}
    needs, source = Needs(mcp_config={"mcpServers": {"pantry": server}}), SkillSource(path=str(project.root))

    outcome = agent.run(play(), needs=needs, source=source)

    assert outcome.failure.kind == "setup"
    assert "exited with 1. The pantry is locked." in outcome.failure.message


@each(*PROGRAMS)
def test_allowed_tools_and_mcp_servers(agent, project):
    server = {"command": sys.executable, "args": ["-S", f"{RUN_DIR}/server.py"], "env": {"STOCK": "${LEFT} tins"}}
    needs = Needs(
        allowed_tools=("Read", "Bash(echo:*)", "mcp__pantry"),
        mcp_config={"mcpServers": {"pantry": server}},
        env={"LEFT": "three"},
    )
    script = play(UseServer("pantry", "stock"), Shell("echo fine"), Shell(f"touch {project.root / 'made'}"))

    outcome = agent.run(script, needs=needs, files=(File(path="server.py", content=MCP_SERVER.read_bytes()),))

    assert outcome.status == "completed", outcome.failure
    served, echoed, touched = events(outcome, "tool_result")
    assert "three tins" in served.output
    assert not echoed.is_error
    if agent.name == "codex":
        assert "any command was allowed" in outcome.notes[0]
    else:
        assert touched.denied
        assert not (project.root / "made").exists()
