"""The user's login reaches an isolated Claude Code. Every token here is made up, and every server is on loopback."""

import asyncio
import json
import shutil
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from skill_evals_runner.execute import run_job
from tests.runner.jobs import SANDBOXES, job, of_type, play, within
from tests.support.scripted_api import Reply, script, tool_use

pytestmark = pytest.mark.claude_code

OLD, NEW = "sk-ant-oat01-made-up-old", "sk-ant-oat01-made-up-new"
SCOPES = ["user:inference", "user:profile"]


class TokenServer(BaseHTTPRequestHandler):
    """A proxy that forwards nothing: it answers every HTTPS request itself, and knows only how to renew a token."""

    def log_message(self, *args):
        pass

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as inner:
            TokenServer(inner, self.client_address, self.server)

    def do_POST(self):
        asked = self.rfile.read(int(self.headers.get("content-length", 0)))
        tokens = {"access_token": NEW, "refresh_token": "made-up-next", "expires_in": 28800, "scope": " ".join(SCOPES)}
        status = 200 if self.path.endswith("/oauth/token") else 404
        if status == 200 and b"made-up-first" in asked:  # A refresh token works once.
            status = 200 if self.server.unused.acquire(blocking=False) else 400
            time.sleep(2 if status == 200 else 0)
        body = json.dumps(tokens if status == 200 else {"error": "invalid_grant"}).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST


@pytest.fixture
def api(project, serve):
    """A scripted API, no key, and the token server in place of the internet."""
    if not shutil.which("openssl"):
        pytest.skip("the token server needs openssl for its certificate")
    key, certificate = project.tools / "key.pem", project.tools / "certificate.pem"
    names = "subjectAltName=DNS:*.claude.com,DNS:*.anthropic.com"
    request = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext {names}"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), TokenServer) as proxy:
        proxy.unused = threading.Lock()
        proxy.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        proxy.tls.load_cert_chain(certificate, key)
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        api = serve(script(Reply([tool_use("Bash", command="cat ~/.claude/.cred* ~/.claude.json ~/.claude/history*")])))
        project.use_claude(api)
        del project.env["ANTHROPIC_API_KEY"]
        project.env["HTTPS_PROXY"] = f"http://127.0.0.1:{proxy.server_port}"
        project.env |= {"NO_PROXY": "127.0.0.1", "NODE_EXTRA_CA_CERTS": str(certificate)}
        yield api
        proxy.shutdown()


def save(project, name, content):
    return project.write(project.home / name, content)


async def side_by_side(task, count):
    return await asyncio.gather(*(run_job(task) for _ in range(count)))


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_an_expired_login_is_renewed_once_and_saved_but_never_stored(project, api, sandbox):
    expired = {"accessToken": OLD, "refreshToken": "made-up-first", "expiresAt": time.time() * 1000, "scopes": SCOPES}
    tokens = save(project, ".claude/.credentials.json", {"claudeAiOauth": expired})
    save(project, ".claude/history.jsonl", "private chat")
    save(project, ".claude.json", {"projects": {"/private/project": {}}})
    outcomes = within(project, side_by_side, job("claude", sandbox=sandbox), 3)
    outcome = outcomes[0]

    assert [outcome.failure for outcome in outcomes] == [None] * 3
    assert api.requests[-1].headers["authorization"] == f"Bearer {NEW}"
    assert json.loads(tokens.read_text())["claudeAiOauth"]["refreshToken"] == "made-up-next"
    seen = of_type(outcome, "tool_result")[0].output
    assert "[redacted]" in seen and "made-up" not in repr(outcome)
    assert ("private" in seen) == (sandbox == "off")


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


def test_no_login_says_how_to_log_in(project, api):
    failure = play(project, "claude").failure
    assert failure.kind == "auth" and "claude auth login" in failure.message
