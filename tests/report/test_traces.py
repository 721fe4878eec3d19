"""`--otel`, against an OTLP receiver on loopback."""

import json
import socket
import subprocess
import sys
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.project import case
from tests.support.scripted_judge import judge

pytestmark = pytest.mark.slow

otlp = pytest.importorskip("opentelemetry.proto.collector.trace.v1.trace_service_pb2")

AGENT = """
emit(type="tool_call", id="a", name="Bash", input={"command": "PRIVATE-argument"})
emit(type="tool_result", id="a", output="PRIVATE-result", is_error=True)
emit(type="usage", model="small", input_tokens=100, cache_read_tokens=50, cache_write_tokens=7, output_tokens=20,
     cost_usd=0.01)
print("PRIVATE-answer", "oolong" if "oolong" in prompt else "", [name for name in os.environ if "OTEL_EXP" in name])
"""


class Receiver(ThreadingHTTPServer):
    """Answers with `status`, or not at all if that is None."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.status, self.bodies, self.closing = 200, [], threading.Event()

    def take(self):
        """The spans accepted since the last call, and their bytes."""
        bodies, self.bodies = self.bodies, []
        requests = map(otlp.ExportTraceServiceRequest.FromString, bodies)
        spans = [span for request in requests for span in request.resource_spans[0].scope_spans[0].spans]
        return spans, b"".join(bodies)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        server.seen = self.path, self.headers["Authorization"]
        if server.status is None:
            server.closing.wait()
            return
        if server.status == 200:
            server.bodies.append(body)
        self.send_response(server.status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture
def receiver(project):
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        project.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}/api/public/otel"
        project.env["OTEL_EXPORTER_OTLP_HEADERS"] = "Authorization=Basic ZHVtbXk=,x-langfuse-ingestion-version=4"
        yield server
        server.closing.set()
        server.shutdown()


def attributes(item):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in item.attributes}


def named(spans, start):
    return [span for span in spans if span.name.startswith(start)]


def cost(spans):
    return sum(attributes(span).get("gen_ai.usage.cost", 0) for span in spans)


def test_an_iteration_is_sent_once_and_without_its_texts(project, serve, receiver):
    project.use_api(serve(judge(lambda assertion, work: "oolong" in work)))
    one = case(1, "PRIVATE-assertion", prompt="PRIVATE-prompt", name="PRIVATE-name", expected_output="PRIVATE-hope")
    project.skill(cases=[one], queries={"PRIVATE-query": False})
    run = ("run", "skills", "--agent", project.agent(AGENT) + " PRIVATE-key", "--runs", 1, "--judge", "api")

    project.cli(*run, "--otel", "metadata")

    spans, raw = receiver.take()
    assert receiver.seen == ("/api/public/otel/v1/traces", "Basic ZHVtbXk=")
    assert b"PRIVATE" not in raw and b"Scripted evidence" not in raw and str(project.root).encode() not in raw
    logged = [json.loads(line) for line in project.read("workspaces/tea/costs.jsonl").splitlines()]
    assert cost(spans) == pytest.approx(sum(call["cost_usd"] for call in logged))
    assert len(named(spans, "chat")) == len(logged) == 5
    request = attributes(named(spans, "chat small")[0])
    assert {name.removeprefix("gen_ai.usage."): request[name] for name in request if name.endswith("_tokens")} == {
        "input_tokens": 157,
        "output_tokens": 20,
        "cache_read.input_tokens": 50,
        "cache_write.input_tokens": 7,
        "cache_creation.input_tokens": 7,
    }
    (whole,) = named(spans, "iteration")
    assert attributes(whole)["skill_lift.lift"] == 1
    roots = {attributes(span)["skill_lift.run"]: span for span in named(spans, "invoke_agent")}
    assert len({span.trace_id for span in roots.values()}) == 3
    assert len({attributes(span)["langfuse.experiment.id"] for span in roots.values()}) == 3
    root = roots["eval-1/with_skill/run-1"]
    record = project.read(project.iteration() / "eval-1/with_skill/run-1/run.json")
    assert root.start_time_unix_nano / 1e9 == pytest.approx(
        datetime.fromisoformat(record["started_at"]).timestamp(), abs=1e-3
    )
    assert (root.end_time_unix_nano - root.start_time_unix_nano) / 1e9 == pytest.approx(record["seconds"], abs=1e-3)
    assert (root.parent_span_id, root.links[0].span_id) == (b"", whole.span_id)
    trace = [span for span in spans if span.trace_id == root.trace_id]
    assert {attributes(span)["langfuse.experiment.item.root_observation_id"] for span in trace} == {root.span_id.hex()}
    assert attributes(named(trace, "execute_tool Bash")[0])["error.type"] == "tool_error"
    assert attributes(named(trace, "judge")[0].events[0])["gen_ai.evaluation.score.label"] == "pass"
    assert project.read(project.iteration() / "eval-1/with_skill/run-1/outputs/response.md").strip().endswith("[]")

    assert "Sent 0 new spans" in project.cli(*run, "--otel", "metadata", "--resume").stderr
    assert receiver.take() == ([], b"")

    project.cli(*run, "--otel", "content", "--reuse")
    spans, raw = receiver.take()
    assert (len(named(spans, "invoke_agent")), named(spans, "chat small"), named(spans, "execute_tool")) == (3, [], [])
    for kind in ("prompt", "answer", "assertion", "hope", "query"):
        assert f"PRIVATE-{kind}".encode() in raw


def test_a_failing_collector_fails_nothing_and_can_catch_up(project, receiver):
    project.skill(cases=[case(1)])
    run = ("run", "skills", "--agent", project.agent(AGENT), "--runs", 1)
    project.cli(*run)
    assert not hasattr(receiver, "seen")

    receiver.status = None
    assert "traces were not delivered" in project.cli(*run, "--otel", "metadata").stderr
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
        assert "not delivered" in project.cli("report", "skills/tea", "--otel", "metadata", env=env).stderr
    receiver.status = 401
    assert "401" in project.cli("report", "skills/tea", "--otel", "metadata").stderr
    receiver.status = 200
    project.cli("report", "skills/tea", "--otel", "content")

    spans, raw = receiver.take()
    assert cost(spans) == pytest.approx(0.02)
    assert b"PRIVATE-argument" in raw and b"PRIVATE-result" in raw


@pytest.mark.parametrize(
    "target",
    [
        "skill_evals.studies.benchmark.traces.spans_of",
        "opentelemetry.exporter.otlp.proto.http.trace_exporter.OTLPSpanExporter.export",
    ],
)
def test_no_exception_of_an_export_changes_the_result(project, receiver, target):
    project.skill(cases=[case(1)], body="Brew mint.")
    patch = f"from unittest import mock; mock.patch({target!r}, side_effect=KeyError('bug')).start()"
    command = [sys.executable, "-c", f"{patch}; from skill_evals.cli import main; main()"]
    command += ["run", "skills", "--agent", project.agent(), "--runs=1", "--strict", "--json", "--otel=metadata"]

    done = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True, encoding="utf-8")

    assert (done.returncode, json.loads(done.stdout)[0]["gate"]["failed"]) == (1, True)
    assert "traces were not delivered" in done.stderr and "Traceback" not in done.stderr


def test_asking_without_the_means_is_refused_before_any_run(project, receiver):
    endpoint = project.env.pop("OTEL_EXPORTER_OTLP_ENDPOINT")
    project.skill(cases=[case(1)])
    run = ("run", "skills", "--agent", project.agent(), "--otel", "metadata")
    assert "no default host" in project.cli(*run, code=2).stderr

    hidden = project.write("hidden/opentelemetry.py", "raise ImportError")
    env = {"PYTHONPATH": str(hidden.parent), "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint}
    assert "skill-lift[otel]" in project.cli(*run, code=2, env=env).stderr
    assert not (project.root / "workspaces").exists()
