"""A collector on loopback, in place of both of the addresses that the page gives."""

from base64 import b64encode
from http.server import BaseHTTPRequestHandler

AUTHORIZATION_BY_PATH = {
    "/v1/traces": None,
    "/api/public/otel/v1/traces": f"Basic {b64encode(b'pk-dummy:sk-dummy').decode()}",
}


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        is_expected = (self.path, self.headers["Authorization"]) in AUTHORIZATION_BY_PATH.items()
        self.send_response(200 if is_expected else 401)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *args):
        pass


def start_a_collector(reader):
    server = reader.serve()
    server.RequestHandlerClass = Collector
    reader.replacements |= {"http://localhost:4318": server.url, "http://localhost:3000": server.url}
    reader.project.env |= {"LANGFUSE_PUBLIC_KEY": "pk-dummy", "LANGFUSE_SECRET_KEY": "sk-dummy"}


SCENE = {"Traces": start_a_collector}
