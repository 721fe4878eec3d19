"""A scripted token server whose refresh tokens work once. Every token is made up."""

import json
import ssl
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

_HOSTS = "subjectAltName=DNS:*.claude.com,DNS:*.anthropic.com,DNS:*.googleapis.com"


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        with suppress(OSError), self.server.tls.wrap_socket(self.connection, server_side=True) as inner:
            _Handler(inner, self.client_address, self.server)

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        asked = json.loads(body) if body.startswith("{") else dict(parse_qsl(body))
        path = urlsplit(self.path).path
        route = self.server.renew if path.endswith("/token") else self.server.routes.get(path, lambda *_: (404, {}))
        status, reply = route(asked, self.headers)
        reply = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST


class TokenServer(ThreadingHTTPServer):
    """Also a proxy that forwards nothing: with `trust`, it answers HTTPS requests for the providers' hosts itself.

    A renewal spends the refresh token and revokes the access token at once. Its reply waits for `may_answer`.
    """

    def __init__(self, access_token=lambda number: f"sk-ant-oat01-made-up-{number}", **fields):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.renewals, self.replays, self.routes = 0, [], {}
        self.asked, self.may_answer = threading.Event(), threading.Event()
        self.may_answer.set()
        self._make_access_token, self._fields, self._lock = access_token, fields, threading.Lock()
        self.access_token = access_token(0)

    @property
    def refresh_token(self):
        return f"made-up-refresh-{self.renewals}"

    def accepts(self, headers):
        return headers.get("authorization") == f"Bearer {self.access_token}"

    def renew(self, asked, _headers):
        with self._lock:
            if asked.get("refresh_token") != self.refresh_token:
                self.replays.append(asked.get("refresh_token"))
                return 400, {"error": "invalid_grant"}
            self.renewals += 1
            self.access_token = self._make_access_token(self.renewals)
            tokens = {"access_token": self.access_token, "refresh_token": self.refresh_token}
        self.asked.set()
        self.may_answer.wait()
        return 200, tokens | {"token_type": "Bearer", "expires_in": 28800} | self._fields

    def trust(self, folder):
        """The variables that send Claude Code's HTTPS requests here."""
        key, certificate = folder / "key.pem", folder / "certificate.pem"
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
        subprocess.run([*request.split(), _HOSTS, "-keyout", key, "-out", certificate], check=True, capture_output=True)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate, key)
        proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), self.url)
        return proxies | {"NO_PROXY": "127.0.0.1", "NODE_EXTRA_CA_CERTS": str(certificate)}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exc):
        self.may_answer.set()
        self.shutdown()
        self.server_close()
