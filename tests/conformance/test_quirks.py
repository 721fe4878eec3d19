"""What is particular to Codex, Gemini CLI and OpenCode."""

import base64
import json
import os
import sys
import time

import pytest

from skill_evals_runner.agents import load_agent
from skill_evals_runner.agents.codex.login import SharedLogin
from skill_evals_runner.job import AgentError, Probe
from skill_evals_runner.sandbox import bubblewrap_problem
from tests.support.real_agents import KEYS, NPM_AGENTS, bundle, each, events
from tests.support.scripted_api import Error
from tests.support.scripted_model import Call, Load, Say, Shell, play

TEA = bundle()
SANDBOX = "off" if bubblewrap_problem() else "require"


def stand_in(agent, *printed):
    """Puts a program that prints these events, and exits, in the agent's place."""
    lines = "".join(f"print({json.dumps(event)!r})\n" for event in printed)
    agent.project.write(agent.project.tools / agent.name, f"#!{sys.executable} -S\n{lines}").chmod(0o755)
    agent.project.env["PATH"] = f"{agent.project.tools}{os.pathsep}{agent.project.env['PATH']}"


@each(*NPM_AGENTS)
def test_a_missing_program_says_what_to_install(agent, project):
    project.env["PATH"] = str(project.tools)
    with pytest.raises(AgentError, match="npm install -g"):
        agent.prepare()


@each("codex")
def test_codex_hides_descriptions_unless_asked(agent, model):
    info = agent.prepare()
    agent.run(play(), skills=(TEA,))

    assert info.details["skill_descriptions"] == "hidden"
    assert "tea/SKILL.md" in model.shown[0].text
    assert TEA.description not in model.shown[0].text
    [warning] = load_agent("codex").listing_warnings(agent.spec, [TEA])
    assert "--agent-option skill_descriptions=shown" in warning

    assert agent.prepare(options={"skill_descriptions": "shown"}).details["skill_descriptions"] == "shown"
    assert load_agent("codex").listing_warnings(agent.spec, [TEA]) == []
    with pytest.raises(AgentError, match="`shown` or `hidden`"):
        agent.prepare(options={"skill_descriptions": "yes"})


@each("codex")
@pytest.mark.parametrize(
    ("action", "loads"),
    [
        (Load("tea"), ["tea"]),
        (Shell("cd .agents/skills/tea && sed -n 1,200p SKILL.md"), ["tea"]),
        (Call("exec_command", {"cmd": "cat SKILL.md", "workdir": ".agents/skills/tea"}), ["tea"]),
        (Load("tea-party"), ["tea-party"]),
        (Shell("ls .agents/skills/tea"), []),
    ],
)
def test_codex_loads_by_reading_also_from_javascript(agent, action, loads):
    agent.spec = agent.spec.model_copy(update={"model": None})

    outcome = agent.run(play(action), skills=(TEA, bundle("tea-party")))

    assert [call.name for call in events(outcome, "tool_call")] == ["exec"]
    assert [load.skill for load in events(outcome, "skill_load")] == loads


@each("codex")
def test_codex_mentions(agent):
    assert agent.run(play(), "Use $tea", skills=(TEA,), probe=Probe(skill="tea")).status == "triggered"
    refused = agent.run(play(), skills=(bundle(description=""),), force="tea")
    assert "did not accept the skill" in refused.failure.message


@pytest.mark.skipif(bubblewrap_problem() is not None, reason="needs user namespaces")
@each("codex")
def test_codex_confines_itself_without_bubblewrap(agent, project, monkeypatch):
    monkeypatch.setattr("skill_evals_runner.execute.bubblewrap_problem", lambda: "it is missing")

    outcome = agent.run(play(Shell(f"touch inside; env; touch {project.root / 'outside'}")), sandbox="require")

    assert (outcome.sandbox, [file.path for file in outcome.outputs]) == ("agent", ["inside"]), outcome.failure
    assert not (project.root / "outside").exists()
    assert "API_KEY" not in events(outcome, "tool_result")[0].output


@each("codex")
@pytest.mark.parametrize("sandbox", sorted({"off", SANDBOX}))
def test_codex_refreshes_a_login_once_and_keeps_it(agent, project, model, sandbox):
    def token(seconds_left):
        claims = {"exp": int(time.time()) + seconds_left, "https://api.openai.com/auth": {"chatgpt_account_id": "a"}}
        return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.c2ln"

    old, new = token(-3600), token(3600)
    tokens = {"id_token": old, "access_token": old, "refresh_token": "first", "account_id": "a"}
    login = project.write(project.home / ".codex/auth.json", {"tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"})
    project.write(
        project.home / ".codex/config.toml",
        f'model_provider = "mine"\nchatgpt_base_url = "{model.url}"\n'
        f'model_providers.mine = {{name = "mine", base_url = "{model.url}/v1", requires_openai_auth = true}}\n',
    )
    refreshes = []

    def refresh():
        refreshes.append(None)
        time.sleep(1)
        return {"id_token": new, "access_token": new, "refresh_token": "second"}

    model.replies["/token"] = refresh
    project.env["CODEX_REFRESH_TOKEN_URL_OVERRIDE"] = f"{model.url}/token"

    def script(shown):
        return Say("done") if shown.headers["authorization"] == f"Bearer {new}" else Error(401)

    outcomes = agent.run_several(3, script, sandbox=sandbox, pass_env=("CODEX_REFRESH_TOKEN_URL_OVERRIDE",))

    assert [outcome.answer for outcome in outcomes] == ["done"] * 3, outcomes
    assert len(refreshes) == 1
    assert json.loads(login.read_text(encoding="utf-8"))["tokens"]["refresh_token"] == "second"


def test_a_run_cannot_put_another_account_in_the_users_codex_login(tmp_path):
    def login(account, token):
        return json.dumps({"tokens": {"account_id": account, "refresh_token": token}})

    real = tmp_path / "auth.json"
    real.write_text(login("mine", "first"), encoding="utf-8")
    shared = SharedLogin(real)
    copy = shared.folder / "auth.json"

    for written in ("{", login("other", "x")):
        copy.write_text(written, encoding="utf-8")
        shared.sync()
        assert real.read_text(encoding="utf-8") == login("mine", "first")

    real.write_text(login("mine", "second"), encoding="utf-8")
    shared.sync()
    assert copy.read_text(encoding="utf-8") == login("mine", "second")


@each("codex", "gemini")
def test_a_missing_login_is_found_before_any_run(agent, project):
    project.env = {name: value for name, value in project.env.items() if not name.endswith(("_BASE_URL", "_API_KEY"))}
    with pytest.raises(AgentError, match={"codex": "codex login", "gemini": "GEMINI_API_KEY"}[agent.name]):
        agent.prepare()


@each("codex")
@pytest.mark.parametrize(("status", "kind"), [(400, "request"), (404, "model"), (500, "server")])
def test_codex_errors(agent, status, kind):
    assert agent.run(play(Error(status, headers={"retry-after": "0"}))).failure.kind == kind


@each("gemini")
def test_gemini_takes_its_key_and_model_from_the_users_files(agent, project, model):
    project.write(project.home / ".gemini/.env", f"GEMINI_API_KEY={project.env.pop('GEMINI_API_KEY')}\n")
    auth = '"security": {"auth": {"selectedType": "gemini-api-key"}}'
    settings = f'\ufeff{{ // mine\r\n"model": {{"name": "gemini-2.5-flash"}}, {auth}}}'
    project.write(project.home / ".gemini/settings.json", settings)
    info = agent.prepare(model=None)

    outcome = agent.run(play(Shell("env"), Error(404)), sandbox=SANDBOX)

    assert info.model == "gemini-2.5-flash"
    assert "flash" in model.shown[0].model
    assert model.shown[0].headers["x-goog-api-key"] == KEYS["gemini"]
    assert "API_KEY" not in events(outcome, "tool_result")[0].output
    assert outcome.failure.kind == "model"


@each("opencode")
def test_opencode_takes_its_key_from_the_login_and_an_empty_reply_is_no_success(agent, project, model):
    config = project.home / ".config/opencode/opencode.json"
    provider = json.loads(config.read_text(encoding="utf-8"))["provider"]
    del provider["scripted"]["options"]["apiKey"]
    project.write(config, f'{{ // mine\n"model": "scripted/model", "provider": {json.dumps(provider)},\n}}')
    project.write(project.home / ".local/share/opencode/auth.json", {"scripted": {"type": "api", "key": "stored"}})
    agent.prepare(model=None)

    outcome = agent.run(play(Say("")), sandbox=SANDBOX)

    assert model.shown[0].headers["authorization"] == "Bearer stored"
    assert "without an answer" in outcome.failure.message


@each("opencode")
def test_opencode_that_exits_0_after_a_tool_call_has_failed(agent):
    used = {"input": 1, "output": 1, "reasoning": 0, "cache": {"read": 0, "write": 0}}
    finish = {"type": "step_finish", "part": {"reason": "tool-calls", "tokens": used}}
    stand_in(agent, {"type": "step_start"}, {"type": "text", "part": {"text": "Let me look."}}, finish)

    outcome = agent.run(play())

    assert (outcome.status, outcome.failure.kind) == ("error", "crash")


@each("opencode")
def test_opencode_with_a_model_that_it_does_not_know(agent):
    agent.spec = agent.spec.model_copy(update={"model": "gpt-5.5"})
    assert "PROVIDER/MODEL" in agent.run(play()).failure.message
    agent.spec = agent.spec.model_copy(update={"model": "scripted/typo"})
    failure = agent.run(play()).failure
    assert failure.kind == "model", failure
