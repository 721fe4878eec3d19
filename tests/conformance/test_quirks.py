"""What is particular to Codex, Gemini CLI and OpenCode."""

import base64
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from skill_evals_runner import renewal
from skill_evals_runner.agents import load_agent
from skill_evals_runner.job import AgentError, Probe
from tests.support.jobs import eventually, running
from tests.support.programs import needs_bubblewrap
from tests.support.project import case
from tests.support.real_agents import KEYS, NPM_AGENTS, bundle, each, events
from tests.support.scripted_api import Error
from tests.support.scripted_model import Call, Load, Say, Shell, play
from tests.support.token_server import TokenServer

pytestmark = pytest.mark.slow

TEA = bundle()
TOKEN_URL = "CODEX_REFRESH_TOKEN_URL_OVERRIDE"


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
def test_codex_loads_by_reading(agent, action, loads):
    outcome = agent.run(play(action), skills=(TEA, bundle("tea-party")))

    assert [call.name for call in events(outcome, "tool_call")] == ["exec_command"]
    assert [load.skill for load in events(outcome, "skill_load")] == loads


@each("codex")
def test_codex_mentions(agent):
    assert agent.run(play(), "Use $tea", skills=(TEA,), probe=Probe(skill="tea")).status == "triggered"
    refused = agent.run(play(), skills=(bundle(description=""),), force="tea")
    assert "did not accept the skill" in refused.failure.message


@needs_bubblewrap
@each("codex")
def test_codex_confines_itself_without_bubblewrap(agent, project, monkeypatch):
    monkeypatch.setattr("skill_evals_runner.confinement.suite_code.bubblewrap_problem", lambda: "it is missing")

    outcome = agent.run(play(Shell(f"touch inside; env; touch {project.root / 'outside'}")), sandbox="require")

    assert (outcome.sandbox, [file.path for file in outcome.outputs]) == ("agent", ["inside"]), outcome.failure
    assert not (project.root / "outside").exists()
    assert "API_KEY" not in events(outcome, "tool_result")[0].output


def chatgpt_token(number):
    """The first has expired."""
    account = {"chatgpt_account_id": "a", "chatgpt_user_id": "u"}
    claims = {"exp": int(time.time()) + 3600 * number - 60, "https://api.openai.com/auth": account}
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.c2ln"


@pytest.fixture
def tokens(project, model):
    """The token server of a ChatGPT login that has expired."""
    with TokenServer(chatgpt_token) as server:
        saved = dict.fromkeys(("id_token", "access_token"), server.access_token) | {"account_id": "a"}
        login = {"tokens": saved | {"refresh_token": server.refresh_token}, "last_refresh": "2020-01-01T00:00:00Z"}
        project.write(project.home / ".codex/auth.json", login)
        project.write(
            project.home / ".codex/config.toml",
            f'model = "gpt-5.5"\nmodel_provider = "mine"\nchatgpt_base_url = "{model.url}"\n'
            f'model_providers.mine = {{name = "mine", base_url = "{model.url}/v1", requires_openai_auth = true}}\n'
            "features = {plugins = false, apps = false, daemon_auto_start = false}\nanalytics.enabled = false\n",
        )
        project.env[TOKEN_URL] = f"{server.url}/token"
        yield server


def saved_codex_login(project):
    return json.loads((project.home / ".codex/auth.json").read_text(encoding="utf-8"))["tokens"]


def own_codex(project):
    command = ["codex", "exec", "--skip-git-repo-check", "Mine."]
    return subprocess.run(command, env=project.env, cwd=project.tools, input="", text=True, capture_output=True).stdout


@each("codex")
@pytest.mark.parametrize("first", ["runs", "user"])
def test_codex_runs_and_their_user_that_renew_at_once_stay_logged_in(agent, project, model, tokens, first):
    def script(shown):
        if not tokens.accepts(shown.headers):
            return Error(401)
        return Say("done") if "Mine." in shown.text else play(Shell("cat $CODEX_HOME/auth.json"))(shown)

    def runs():
        return agent.run_several(2, script, sandbox="auto", pass_env=(TOKEN_URL,))

    model.script = script
    tokens.may_answer.clear()
    with ThreadPoolExecutor() as threads:
        early = threads.submit(own_codex, project) if first == "user" else threads.submit(runs)
        assert tokens.asked.wait(120)
        late = threads.submit(runs) if first == "user" else threads.submit(own_codex, project)
        eventually(lambda: tokens.replays)  # Codex takes no lock, so the later one spends the same token.
        tokens.may_answer.set()
    user, outcomes = (early, late) if first == "user" else (late, early)

    assert [user.result().strip(), *(outcome.answer for outcome in outcomes.result())] == ["done"] * 3
    assert tokens.renewals == 1
    assert saved_codex_login(project)["refresh_token"] == tokens.refresh_token
    seen = events(outcomes.result()[0], "tool_result")[0].output
    assert '"access_token": "[redacted]"' in seen and '"refresh_token": ""' in seen


@each("codex")
def test_codex_processes_take_turns_to_renew(agent, project, model, tokens):
    model.script = lambda shown: Say("oolong") if tokens.accepts(shown.headers) else Error(401)
    skills = [project.skill(name, cases=[case(1)]) for name in ("tea", "coffee")]
    options = ("--agent", "codex", "--runs", 1, "--no-baseline", "--env", TOKEN_URL, "--json")
    tokens.may_answer.clear()

    def both_wait():
        return sum(process.environ().get("HOME") == str(project.home) for process in running(renewal.__file__)) == 2

    with project.start("run", skills[0], *options) as one, project.start("run", skills[1], *options) as other:
        eventually(both_wait)
        tokens.may_answer.set()
        reports = [json.loads(command.communicate()[0])[0] for command in (one, other)]

    assert [report["runs"][0]["result"]["pass_rate"] for report in reports] == [1, 1]
    assert (tokens.renewals, tokens.replays) == (1, [])


@each("codex")
def test_codex_follows_a_renewal_by_its_user_and_never_writes_their_login(agent, project, tokens):
    def script(shown):
        if "Mine." in shown.text:
            return Say("done") if tokens.renewals == 2 else Error(401)
        if tokens.renewals == 1:
            own_codex(project)
        return play(Shell("echo {} > $CODEX_HOME/auth.json"))(shown) if tokens.accepts(shown.headers) else Error(401)

    assert agent.run(script, sandbox="auto", pass_env=(TOKEN_URL,)).answer == "done"
    assert (tokens.renewals, tokens.replays) == (2, [])
    assert saved_codex_login(project)["refresh_token"] == tokens.refresh_token


@each("codex")
def test_codex_saves_a_renewal_that_outlasts_its_run(agent, project, tokens, monkeypatch):
    tokens.may_answer.clear()
    agent.time_out_when(monkeypatch, tokens.asked.is_set)

    assert agent.run(play(), pass_env=(TOKEN_URL,)).status == "error"
    tokens.may_answer.set()

    eventually(lambda: saved_codex_login(project)["refresh_token"] == tokens.refresh_token)
    assert (tokens.renewals, tokens.replays) == (1, [])


@each("codex")
def test_codex_with_a_login_that_cannot_be_renewed_says_how_to_log_in(agent, tokens):
    tokens.renewals = 7
    assert "codex login" in agent.run(lambda _: Error(401), pass_env=(TOKEN_URL,)).failure.message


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

    outcome = agent.run(play(Shell("env"), Error(404)), sandbox="auto")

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

    outcome = agent.run(play(Say("")), sandbox="auto")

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
