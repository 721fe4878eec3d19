import io
import json
import socket
from contextlib import ExitStack
from types import SimpleNamespace

import anyio
import httpx2
import pytest
from PIL import Image

from skill_evals.errors import CommandStopped, InputError
from skill_evals.llm import InvalidReply, Media, Question, ask, open_model
from skill_evals.llm.gateway import LocalModel
from skill_evals.settings import Settings
from tests.support import scripted_api
from tests.support.consultation import Marks
from tests.support.project import DUMMY_KEY, case
from tests.support.scripted_api import Error, Hang, Request, ScriptedAPI

KEY = "gateway-dummy-key"


class ChatHandler(scripted_api._Handler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        request = Request("POST", self.path, {k.lower(): v for k, v in self.headers.items()}, body, 0, 0)
        self.server.record(request)
        reply = self.server.policy(request)
        if isinstance(reply, Hang):
            return self.server.stopping.wait()
        return self._error(reply) if isinstance(reply, Error) else self._json(200, reply)


def completion(content='{"marks": [1]}', finish_reason="stop", **message):
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": 30}}
    return {"choices": [{"message": {"content": content, **message}, "finish_reason": finish_reason}], "usage": usage}


def limit_of(request):
    return request.body.get("max_tokens") or request.body.get("max_completion_tokens")


@pytest.fixture
def gateway():
    def start(policy=lambda req: completion()):
        server = ScriptedAPI(policy)
        server.RequestHandlerClass = ChatHandler
        server.settings = {"judge_url": f"{server.url}/v1/", "judge_model": "small"}
        return stack.enter_context(server)

    with ExitStack() as stack:
        yield start


def test_a_gateway_gets_a_strict_schema_and_its_own_key_alone(project, gateway, consult):
    project.env |= {"SKILL_LIFT_JUDGE_KEY": f"{KEY}\n", "ANTHROPIC_API_KEY": DUMMY_KEY, "OPENAI_API_KEY": DUMMY_KEY}
    server = gateway()
    assert consult("Look.", Media("image/png", b"png"), **server.settings) == [1]

    (request,) = server.requests
    assert (request.path, request.headers["authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert DUMMY_KEY not in repr(request)
    assert request.body["messages"][1]["content"][1]["image_url"]["url"] == "data:image/png;base64,cG5n"
    schema = request.body["response_format"]["json_schema"]["schema"]
    assert (schema["required"], schema["additionalProperties"]) == (["marks", "note"], False)
    (usage,) = consult.spent
    assert (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens, usage.cost_usd) == (70, 30, 20, None)


@pytest.mark.parametrize("setting", ['judge_url = "{}"', '[skills.tea]\njudge-url = "{}"'])
def test_a_settings_file_cannot_direct_the_key(project, gateway, consult, setting):
    server = gateway(lambda req: completion() if "authorization" in req.headers else Error(401))
    project.write("skill-lift.toml", setting.format(server.settings["judge_url"]))
    project.env["SKILL_LIFT_JUDGE_KEY"] = KEY
    with pytest.raises(CommandStopped, match="set SKILL_LIFT_JUDGE_URL"):
        consult(**server.settings)
    assert KEY not in repr(server.requests)

    project.env["SKILL_LIFT_JUDGE_URL"] = server.url
    assert consult(**server.settings) == [1]


def test_the_key_reaches_no_other_host_by_flag_or_by_redirect(project, gateway, consult):
    other = gateway()
    own = gateway(lambda req: Error(307, headers={"location": f"{other.url}/v1/chat/completions"}))
    project.env |= {"SKILL_LIFT_JUDGE_KEY": KEY, "SKILL_LIFT_JUDGE_URL": own.url}
    with pytest.raises(CommandStopped, match="redirects"):
        consult(**own.settings)
    assert consult(**other.settings) == [1]
    assert ["authorization" in request.headers for request in other.requests] == [False]


def test_parameters_that_a_server_refuses_by_name_are_left_out(gateway, consult):
    def picky(req):
        refused = [name for name in ("max_tokens", "response_format") if name in req.body]
        return Error(400, f"Unsupported parameter: {refused[0]}") if refused else completion()

    assert consult(**gateway(picky).settings) == [1]


@pytest.mark.parametrize(
    ("reply", "raised", "why", "paid"),
    [
        (completion(finish_reason="length"), InvalidReply, "cut off", 3),
        (completion(None, refusal="No."), InvalidReply, "declined", 3),
        (completion(finish_reason="model_length"), InvalidReply, "end of the model's context", 1),
        (completion(finish_reason="error"), InvalidReply, "broke off", 7),
        (completion([{"type": "refusal", "refusal": "No."}]), InvalidReply, "declined", 3),
        (completion(None, reasoning_content='{"marks": [1]}'), InvalidReply, "no answer", 3),
        (completion([{"type": "reasoning", "text": '{"marks": [1]}'}]), InvalidReply, "no answer", 3),
        (completion([7]), InvalidReply, "no chat completion", 7),
        (completion("Looks fine."), InvalidReply, "wrong shape", 3),
        (["not a completion"], InvalidReply, "no chat completion", 0),
        (Error(401, f"bad key {KEY}"), CommandStopped, "Check SKILL_LIFT_JUDGE_KEY", 0),
        (Error(429, "insufficient_quota"), CommandStopped, "Add credit", 0),
        (Error(404), CommandStopped, "ends in /v1", 0),
    ],
)
def test_faults(project, gateway, consult, reply, raised, why, paid):
    project.env["SKILL_LIFT_JUDGE_KEY"] = KEY
    with pytest.raises(raised, match=why) as caught:
        consult(**gateway(lambda req: reply).settings)
    assert KEY not in str(caught.value)
    assert len(consult.spent) == paid


@pytest.mark.parametrize(
    "content",
    [
        [{"type": "text", "text": '{"mar'}, {"type": "output_text", "text": 'ks": [2]}'}],
        [{"type": "thinking", "thinking": [{"type": "text", "text": '{"marks": [1]}'}]}, '{"marks": [2]}'],
        [{"text": '{"marks": [2]}'}, {"type": "text", "text": '{"marks": [1]}', "thought": True}],
        {"type": "text", "text": '<think>{"marks": [1]}</think>{"marks": [2]}'},
    ],
)
def test_content_may_be_parts(gateway, consult, content):
    assert consult(**gateway(lambda req: completion(content)).settings) == [2]
    assert len(consult.spent) == 1


@pytest.mark.parametrize(
    ("highest", "needed", "limits", "answered"),
    [
        (99_000, 20_000, [8000, 32_000, 32_000], True),
        (16_384, 12_000, [8000, 32_000, 16_000, 16_000], True),
        (8192, 12_000, [8000, 32_000, 16_000], False),
        (4096, 12_000, [8000, 8000, None], False),
    ],
)
def test_the_limit_rises_as_far_as_the_model_allows_and_stays(gateway, consult, highest, needed, limits, answered):
    def policy(req):
        limit = limit_of(req) or highest
        if limit > highest:
            return Error(400, f"max_tokens is too large: {limit}")
        return completion() if limit >= needed else completion('<think>{"marks": [9]}', "length")

    async def ask_twice():
        async with open_model(Settings(**server.settings)) as model:
            return [(await ask(model, Question("Mark.", ("Work.",)), Marks, lambda _: None)).marks for _ in range(2)]

    server = gateway(policy)
    with consult.environment():
        if answered:
            assert anyio.run(ask_twice) == [[1], [1]]
        else:
            with pytest.raises(InvalidReply, match=r"1 attempt: it was cut off"):
                anyio.run(ask_twice)
    assert [limit_of(request) for request in server.requests] == limits


def test_silence_has_a_deadline(gateway, consult):
    with pytest.raises(InvalidReply, match="no reply in"):
        consult(timeout=0.2, **gateway(lambda req: Hang()).settings)


def test_a_server_that_is_not_running_halts(consult):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(CommandStopped, match="cannot connect"):
            consult(judge_url=f"http://127.0.0.1:{reserved.getsockname()[1]}", judge_model="small")


@pytest.mark.parametrize("url", ["localhost:11434", "http://", "http://host:port/v1", "file:///v1"])
def test_an_address_must_be_whole(consult, url):
    with pytest.raises(InputError, match="whole address"):
        consult(judge_url=url, judge_model="small")


def test_a_local_model_is_not_asked_twice_at_a_limit_that_cut_it_off(gateway):
    server = gateway(lambda req: completion('{"marks": [', "length"))

    async def consult_it():
        async with httpx2.AsyncClient(trust_env=False) as client:
            model = LocalModel("small", client, SimpleNamespace(url=server.url, context=8192), 60)
            await ask(model, Question("Mark it.", ("Look.",)), Marks, lambda _: None)

    with pytest.raises(InvalidReply, match="cut off"):
        anyio.run(consult_it)
    assert [request.body["max_tokens"] for request in server.requests] == [1024, 2048]


def test_a_server_that_refuses_max_tokens_is_sent_the_newer_name(gateway, consult):
    refusal = Error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    server = gateway(lambda req: refusal if "max_tokens" in req.body else completion())

    assert consult(**server.settings) == [1]
    assert server.requests[-1].body["max_completion_tokens"] == 8000


@pytest.mark.parametrize(
    ("words", "counts", "answered"),
    [
        (9000, [4096], False),
        (9000, [5000], False),
        (3000, [4096, 4096, 4096], False),
        (3000, [4095, 4095, 4095], False),
        (3000, [4096, 4130], True),
        (3000, [4500], True),
        (9000, [12], True),
        (10, [4096], True),
    ],
)
def test_a_reply_to_a_prompt_that_was_cut_is_not_used(gateway, consult, words, counts, answered):
    remaining = iter(counts)
    server = gateway(lambda req: completion() | {"usage": {"prompt_tokens": next(remaining), "completion_tokens": 9}})

    if answered:
        assert consult("kiln " * words, **server.settings) == [1]
    else:
        with pytest.raises(InvalidReply, match="OLLAMA_CONTEXT_LENGTH"):
            consult("kiln " * words, **server.settings)
    assert len(server.requests) == len(counts)


@pytest.mark.parametrize(
    "refusal",
    [
        Error(404, "No endpoints found that support image input"),
        Error(400, "messages[1].content must be a string"),
        Error(500, "image input is not supported"),
    ],
)
def test_a_judge_that_refuses_pictures_is_asked_without_them(project, gateway, refusal):
    def policy(request):
        if "image_url" in json.dumps(request.body["messages"]):
            return refusal
        if "winner" in request.body["response_format"]["json_schema"]["schema"]["properties"]:
            return completion(json.dumps({"reason": "Alike.", "winner": "tie"}))
        verdict = {"evidence": "Read it.", "quotes": ["oolong"], "passed": True, "remark": "none"}
        verdicts = {"a1": verdict | {"needs_omitted": False}, "a2": verdict | {"needs_omitted": True}}
        return completion(json.dumps(verdicts))

    server = gateway(policy)
    picture = io.BytesIO()
    Image.new("RGB", (4, 4)).save(picture, "PNG")
    project.skill(cases=[case(1, "The answer names a tea", "The chart is blue")])
    agent = project.agent(f"pathlib.Path('chart.png').write_bytes({picture.getvalue()!r})\nprint('oolong')")
    judge = ["--judge-url", server.settings["judge_url"], "--judge-model", "small"]

    project.cli("run", "skills/tea", "--agent", agent, "--runs", 1, "--pairwise", *judge, code=3)

    (path,) = project.iteration().glob("eval-*/with_skill/run-1/grading.json")
    grading = project.read(path)
    assert [(row["text"], row["passed"]) for row in grading["expectations"]] == [("The answer names a tea", True)]
    assert "was not shown: chart.png" in grading["ungraded"][0]["reason"]
    assert "refused the pictures" in " ".join(grading["notes"])
    assert sum("winner" in json.dumps(request.body) for request in server.requests) == 3
