"""`skill-lift view`, running for the length of a test."""

import http.client
import json
import signal
from contextlib import contextmanager
from dataclasses import dataclass
from subprocess import Popen
from urllib.parse import urlsplit


@dataclass
class View:
    process: Popen
    address: str

    @property
    def origin(self):
        return "/".join(self.address.split("/")[:3])

    @property
    def base(self):
        return "/".join(self.address.split("/")[:4]) + "/"

    def ask(self, path, body=None, **headers):
        """The status, the text and the headers. A path from the root is sent as it is, without the token."""
        parts = urlsplit(self.base)
        if body is not None:
            headers = {"Origin": self.origin, "Content-Type": "application/json"} | headers
        connection = http.client.HTTPConnection(parts.netloc, timeout=300)
        try:
            target = path if path.startswith("/") else parts.path + path
            sent = {name: value for name, value in headers.items() if value}
            connection.request(
                "GET" if body is None else "POST", target, (body is not None and json.dumps(body)) or None, sent
            )
            response = connection.getresponse()
            return response.status, response.read().decode("utf-8", "replace"), response.headers
        finally:
            connection.close()


@contextmanager
def viewing(project, *args, port=0):
    with project.start("view", "--no-open", "--port", port, *args) as process:
        try:
            address = process.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:"), process.stderr.read()
            yield View(process, address)
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in (stderr := process.communicate(timeout=120)[1]), stderr
        finally:
            process.kill()
