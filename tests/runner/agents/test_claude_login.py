"""The user's login reaches an isolated Claude Code, and comes to no harm. Every server is on loopback."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from skill_evals_runner.agents.claude.login import ClaudeLogin
from skill_evals_runner.job import Needs
from tests.support.jobs import eventually, of_type, play
from tests.support.programs import SANDBOXES, give_up
from tests.support.project import DUMMY_KEY, case, claude_folder
from tests.support.scripted_api import Error, Reply, script, text, tool_use
from tests.support.scripted_judge import is_judge, with_judge
from tests.support.token_server import TokenServer

pytestmark = pytest.mark.claude_code
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, runs use the user's own login as it is")

SCOPES = ["user:inference", "user:profile"]
LOOK = (
    "cat $CLAUDE_SECURESTORAGE_CONFIG_DIR/.credentials.json ~/.claude/{.credentials.json,history.jsonl} ~/.claude.json"
)
PRY = Reply([tool_use("Bash", command=LOOK)])
RUN = ("run", "skills/tea", "--runs", 1, "--json")


@pytest.fixture
def tokens(project):
    """The token server, in place of the internet."""
    if not shutil.which("openssl"):
        give_up("the token server needs openssl for its certificate")
    with TokenServer(scope=" ".join(SCOPES)) as server:
        server.variables = server.trust(project.tools)
        project.env |= server.variables
        yield server


@pytest.fixture
def api(project, serve, tokens):
    """A scripted API, no key, and a skill with one judged case."""
    api = serve(with_judge(script(PRY)))
    project.use_claude(api)
    del project.env["ANTHROPIC_API_KEY"]
    project.skill(cases=[case(1, "It answers.")])
    return api


def save(project, name, content):
    return project.write(project.home / name, content)


def log_in(project, api, tokens, seconds_left):
    """From now on the API takes only the newest access token."""
    login = {"accessToken": tokens.access_token, "refreshToken": tokens.refresh_token, "scopes": SCOPES}
    save(
        project,
        ".claude/.credentials.json",
        {"claudeAiOauth": login | {"expiresAt": (time.time() + seconds_left) * 1000}},
    )
    policy = api.policy
    api.policy = lambda request: policy(request) if tokens.accepts(request.headers) else Error(401, "revoked")


def saved(project):
    return json.loads((project.home / ".claude/.credentials.json").read_text(encoding="utf-8"))


def assert_logged_in(project, tokens, renewals=1):
    assert (tokens.renewals, tokens.replays) == (renewals, [])
    assert saved(project)["claudeAiOauth"]["refreshToken"] == tokens.refresh_token


def assert_graded(benchmarks):
    assert [run["result"]["pass_rate"] for run in benchmarks[0]["runs"]] == [1, 1]


def own_terminal(project):
    """The user's own Claude Code, which renews the login when the API refuses its token."""
    command = [claude_folder() / "claude", "-p", "Mine.", "--tools", ""]
    env = project.env | {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    return subprocess.run(command, env=env, cwd=project.tools, input="", text=True, capture_output=True).stdout.strip()


@linux_only
@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_a_run_gets_a_renewed_token_and_no_means_to_renew_it(project, api, tokens, sandbox):
    log_in(project, api, tokens, seconds_left=-60)
    save(project, ".claude/history.jsonl", "private chat")
    save(project, ".claude.json", {"projects": {"/private/project": {}}})

    outcome = play(project, "claude", sandbox=sandbox)

    assert outcome.failure is None
    assert_logged_in(project, tokens)
    seen = of_type(outcome, "tool_result")[0].output
    assert "[redacted]" in seen and "made-up" not in repr(outcome)
    assert ("private" in seen, "refreshToken" in seen) == (sandbox == "off", sandbox == "off")


@linux_only
@pytest.mark.parametrize("first", ["user", pytest.param("cluster", marks=pytest.mark.cluster)])
def test_the_user_and_a_command_that_find_the_login_expired_renew_it_once(project, api, tokens, first):
    api.policy = with_judge(script())
    log_in(project, api, tokens, seconds_left=-60)
    tokens.may_answer.clear()
    ours = lambda: project.cli(*RUN, *(["--cluster", "local"] if first == "cluster" else [])).json  # noqa: E731

    def both_are_renewing():  # Each Claude Code that has started leaves a file here.
        return len(list(project.home.glob(".claude/sessions/*.json"))) >= 2

    project.cli("--version")  # The first command of all is slow to start.
    with ThreadPoolExecutor() as threads:
        early = threads.submit(own_terminal, project) if first == "user" else threads.submit(ours)
        assert tokens.asked.wait(120)
        late = threads.submit(ours) if first == "user" else threads.submit(own_terminal, project)
        patience = time.monotonic() + 15  # Claude Code gives its token server 30 s, however loaded the machine is.
        eventually(lambda: both_are_renewing() or time.monotonic() > patience)
        tokens.may_answer.set()
    user, command = (early, late) if first == "user" else (late, early)

    assert user.result() == "done"
    assert_graded(command.result())
    assert_logged_in(project, tokens)


@linux_only
def test_the_user_renews_during_a_run_and_again_during_a_judgement(project, api, tokens):
    agents, renewed_for = with_judge(script(PRY)), set()
    lock = threading.Lock()

    def policy(request):
        if request.prompt.startswith("Mine."):
            return Error(401) if tokens.renewals < len(renewed_for) else Reply([text("done")])
        with lock:
            if is_judge(request) not in renewed_for:
                renewed_for.add(is_judge(request))
                assert own_terminal(project) == "done"
        return agents(request) if tokens.accepts(request.headers) else Error(401, "revoked")

    api.policy = policy
    log_in(project, api, tokens, seconds_left=3600)

    assert_graded(project.cli(*RUN).json)
    assert_logged_in(project, tokens, renewals=2)


@linux_only
def test_a_login_that_nears_its_end_during_a_run_is_renewed(project, api, tokens):
    def policy(request):
        if request.step == 0 and not tokens.renewals:
            login = saved(project)["claudeAiOauth"] | {"expiresAt": time.time() * 1000}
            save(project, ".claude/.credentials.json", {"claudeAiOauth": login})
            eventually(lambda: tokens.renewals)
        return script(PRY)(request)

    api.policy = policy
    log_in(project, api, tokens, seconds_left=3600)

    assert play(project, "claude", sandbox="auto").answer == "done"
    assert_logged_in(project, tokens)


@linux_only
def test_a_renewal_is_saved_though_the_command_is_killed(project, api, tokens):
    log_in(project, api, tokens, seconds_left=-60)
    tokens.may_answer.clear()

    with project.start(*RUN, "--sandbox", "off") as command:
        assert tokens.asked.wait(120)
        os.killpg(command.pid, signal.SIGKILL)
        command.communicate()
    eventually(lambda: not list(project.tmp.glob("tmp.*")))  # The watchdog has ended all that it knows of.
    tokens.may_answer.set()

    eventually(lambda: tokens.refresh_token in (project.home / ".claude/.credentials.json").read_text())
    assert_logged_in(project, tokens)


def test_a_login_that_cannot_be_renewed_says_how_to_log_in(project, api, tokens):
    log_in(project, api, tokens, seconds_left=-60)
    tokens.renewals = 7

    failure = play(project, "claude").failure

    assert failure.kind == "auth" and "claude auth login" in failure.message
    assert len(tokens.replays) == 1


@linux_only
def test_the_login_to_an_mcp_server_is_renewed_where_the_user_keeps_it(project, api, tokens):
    def mcp(asked, headers):
        if not tokens.accepts(headers):
            return 401, {}
        results = {
            "initialize": {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "shop", "version": "1"},
            },
            "tools/list": {"tools": [{"name": "stock", "inputSchema": {"type": "object"}}]},
        }
        if "id" not in asked:
            return (202 if asked else 405), {}
        known = (
            {"result": results[asked["method"]]}
            if asked["method"] in results
            else {"error": {"code": -32601, "message": "no"}}
        )
        return 200, {"jsonrpc": "2.0", "id": asked["id"]} | known

    endpoints = {
        "issuer": tokens.url,
        "authorization_endpoint": f"{tokens.url}/ask",
        "token_endpoint": f"{tokens.url}/token",
    }
    tokens.routes["/.well-known/oauth-authorization-server"] = lambda *_: (
        200,
        endpoints | {"response_types_supported": ["code"]},
    )
    tokens.routes["/mcp"] = mcp
    server = {"type": "http", "url": f"{tokens.url}/mcp"}
    key = (
        "shop|" + hashlib.sha256(json.dumps(server | {"headers": {}}, separators=(",", ":")).encode()).hexdigest()[:16]
    )
    entry = {"serverName": "shop", "serverUrl": server["url"], "clientId": "me", "expiresAt": time.time() * 1000 - 1}
    entry |= {"accessToken": "made-up-stale", "refreshToken": tokens.refresh_token}
    save(project, ".claude/.credentials.json", {"mcpOAuth": {key: entry}})
    project.env["ANTHROPIC_API_KEY"] = DUMMY_KEY

    outcome = play(project, "claude", sandbox="auto", needs=Needs(mcp_config={"mcpServers": {"shop": server}}))

    assert outcome.failure is None
    assert "mcp__shop__stock" in json.dumps(api.requests[-1].body)
    assert (tokens.renewals, tokens.replays) == (1, [])
    assert saved(project)["mcpOAuth"][key]["refreshToken"] == tokens.refresh_token


@pytest.mark.parametrize("way", ["token", "console", "helper", "settings"])
def test_other_logins_work(project, api, way):
    key = f"sk-ant-made-up-{way}"
    if way == "token":
        project.env["CLAUDE_CODE_OAUTH_TOKEN"] = key
    elif way == "console":
        save(project, ".claude.json", {"primaryApiKey": key})
    elif way == "helper":
        save(project, ".claude/settings.json", {"apiKeyHelper": f"sh {save(project, 'key.sh', f'echo {key}')}"})
    else:
        save(project, ".claude/settings.json", {"env": {"ANTHROPIC_AUTH_TOKEN": key}})
    outcome = play(project, "claude", sandbox="auto")
    assert outcome.status == "completed", outcome.failure
    assert key in str(api.requests[-1].headers) and key not in repr(outcome)


def test_the_proxy_and_certificate_in_the_settings_reach_the_agent_and_the_judge(project, api, tokens):
    """The API's address is one that knows no API, so only a request through the proxy is answered."""
    certificate = save(project, "company.pem", (project.tools / "certificate.pem").read_text())
    for name in tokens.variables:
        del project.env[name]
    project.env |= {"ANTHROPIC_API_KEY": DUMMY_KEY, "ANTHROPIC_BASE_URL": tokens.url}
    network = {"HTTP_PROXY": api.url, "HTTPS_PROXY": api.url, "NODE_EXTRA_CA_CERTS": str(certificate)}
    save(project, ".claude/settings.json", {"env": network})
    api.policy = with_judge(script(Reply([tool_use("Bash", command="head -1 $NODE_EXTRA_CA_CERTS")])))

    assert_graded(project.cli(*RUN).json)
    assert "BEGIN CERTIFICATE" in json.dumps([request.body for request in api.requests])


@pytest.mark.parametrize(
    ("cloud", "variable", "folder"),
    [
        ("MANTLE", "AWS_PROFILE", ".aws"),
        ("ANTHROPIC_AWS", "AWS_PROFILE", ".aws"),
        ("VERTEX", "GOOGLE_CLOUD_PROJECT", ".config/gcloud"),
    ],
)
def test_a_cloud_brings_its_own_credentials_and_no_others(project, cloud, variable, folder):
    credentials = {"AWS_PROFILE": "work", "GOOGLE_CLOUD_PROJECT": "work"}
    save(project, ".claude/settings.json", {"env": {f"CLAUDE_CODE_USE_{cloud}": "1"}, "gcpAuthRefresh": "renew"})
    with mock.patch.dict(os.environ, project.env | credentials, clear=True):
        login = ClaudeLogin()
        assert credentials.keys() & login.environment().keys() == {variable}
        assert (login.readable(), login.helpers) == ([project.home / folder], {"gcpAuthRefresh": "renew"})


def test_no_login_says_how_to_log_in(project, api):
    failure = play(project, "claude").failure
    assert failure.kind == "auth" and "claude auth login" in failure.message
