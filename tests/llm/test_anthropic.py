"""The SDK and the real claude CLI, against the scripted API."""

import json
import random
import threading

import anyio
import psutil
import pytest

from skill_evals.errors import CommandStopped
from skill_evals.llm import InvalidReply, Media
from tests.support.project import DUMMY_KEY
from tests.support.scripted_api import Error, Hang, Reply, text, tool_use

GIF = bytes.fromhex("47494638396101000100800000000000ffffff21f90401000000002c00000000010001000002024401003b")


def marks(value, **options):
    def reply(req):
        if "StructuredOutput" in req.tools:
            return Reply([tool_use("StructuredOutput", marks=value)], **options)
        return Reply([text(json.dumps({"marks": value}))], **options)

    return reply


def in_turn(*replies):
    """The last reply is repeated."""
    queue = list(replies)

    def policy(req):
        reply = queue.pop(0) if len(queue) > 1 else queue[0]
        return reply(req) if callable(reply) else reply

    return policy


@pytest.fixture(params=["api", "claude"])
def judge(request, project, serve):
    """`judge(*replies)` serves them to a user with a key, or to one with a subscription and no key."""

    def start(*replies):
        api = serve(in_turn(*replies))
        project.use_claude(api)
        if request.param == "claude":
            project.env["CLAUDE_CODE_OAUTH_TOKEN"] = project.env.pop("ANTHROPIC_API_KEY")
        return api

    start.backend = request.param
    return start


def test_one_request_carries_the_question_and_its_media(judge, consult):
    api = judge(marks([3], cache_read=7))
    assert consult("Look.", " ", Media("image/gif", GIF), Media("application/pdf", b"%PDF")) == [3]

    (request,) = api.requests
    assert [block["type"] for block in request.body["messages"][0]["content"]][:3] == ["text", "image", "document"]
    assert "Mark the work." in json.dumps(request.body["system"])
    assert not {"temperature", "tool_choice"} & request.body.keys()
    assert ("StructuredOutput" in request.tools) == (judge.backend == "claude")
    (usage,) = consult.spent
    assert (usage.model, usage.total_tokens, usage.cache_read_tokens) == ("claude-sonnet-5-5", 127, 7)
    assert bool(usage.cost_usd) == consult.model.reports_cost == (judge.backend == "claude")


def test_a_wrong_shape_is_asked_again_with_the_fault_named(judge, consult):
    # The CLI decodes an array that was sent as a string, before we see it.
    api = judge(marks("[1]" if judge.backend == "api" else "one"), marks([]), marks([3]))
    assert consult() == [3]
    assert "marks" in api.requests[1].texts("user")[1]
    assert len(consult.spent) == 3


def test_a_refusal_is_never_used_but_is_paid_for(judge, consult):
    api = judge(Reply([text('{"marks": [1]}')], stop_reason="refusal"))
    with pytest.raises(InvalidReply, match=r"3 attempts.*declined"):
        consult()
    assert sum(usage.total_tokens for usage in consult.spent) == 120 * len(api.requests)


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (Error(401, f"bad key {DUMMY_KEY}"), "ANTHROPIC_API_KEY"),
        (Error(400, "Your credit balance is too low to access the API"), "Add credit"),
        (Error(404, "model: nope"), "--judge-model"),
    ],
)
def test_what_no_retry_can_cure_halts_at_once(judge, consult, error, advice):
    judge(error)
    with pytest.raises(CommandStopped, match=advice) as raised:
        consult()
    assert DUMMY_KEY not in str(raised.value)
    assert consult.waits == []


def test_passing_errors_do_not_use_up_attempts(judge, consult):
    judge(Error(500), Error(529), Error(429), marks([1], cut_after=3), Error(503), marks([2]))
    assert consult() in ([1], [2])  # The CLI itself asks again for a reply that broke off.


def test_a_cut_off_reply_is_never_bought_twice_at_one_limit(judge, consult):
    api = judge(Reply([text('{"marks": [1]}')], stop_reason="max_tokens"))
    with pytest.raises(InvalidReply, match="cut off"):
        consult()
    limits = [request.body["max_tokens"] for request in api.requests if request.step == 0]
    assert limits == ([8000, 32_000, 64_000] if judge.backend == "api" else [128_000])
    assert sum(usage.total_tokens for usage in consult.spent) == 120 * len(api.requests)


def test_a_schema_that_is_too_large_goes_in_the_prompt_and_a_draft_is_passed_over(judge, consult):
    def policy(req):
        if "format" in req.body.get("output_config", {}) or "StructuredOutput" in req.tools:
            return Error(400, "Schema is too complex for compilation.")
        assert "minItems" in json.dumps(req.body)
        return Reply([text('Perhaps {"marks": [1]}. No:\n'), text('{"marks": [2]}')])

    judge(policy)
    assert consult() == [2]
    assert len(consult.spent) == 1


def test_a_request_that_is_refused_is_not_repeated(project, serve, consult):
    project.use_api(api := serve(in_turn(Error(400, "prompt is too long"))))
    with pytest.raises(InvalidReply, match="too long"):
        consult()
    assert len(api.requests) == 1


def test_waits_are_as_told(project, serve, consult):
    told = [Error(429, headers={"retry-after": value}) for value in ("7", "900", "soon", "nan")]
    project.use_api(api := serve(in_turn(*told, Error(500))))
    with pytest.raises(InvalidReply, match=r"7 tries.*500"):
        consult()
    assert consult.waits[:2] == [7, 900]
    assert all(0 < wait <= 8 for wait in consult.waits[2:])
    assert len(api.requests) == 7


def test_a_wait_past_the_limit_is_not_taken(project, serve, consult):
    project.use_api(api := serve(in_turn(Error(429, headers={"retry-after": "86400"}))))
    with pytest.raises(InvalidReply, match=r"for the next 86,400 s.*429"):
        consult()
    assert (consult.waits, len(api.requests)) == ([], 1)


def test_one_failure_in_five_loses_nothing(project, serve, consult):
    chance = random.Random(1)
    project.use_api(api := serve(lambda req: Error(500) if chance.random() < 0.2 else marks([1])(req)))
    assert [consult() for _ in range(15)] == [[1]] * 15
    assert len(api.requests) > 15


@pytest.mark.parametrize("hang", [Hang(), Hang(send_headers=True)])
def test_silence_has_a_deadline(judge, consult, hang):
    judge(hang)
    with pytest.raises(InvalidReply, match="2 tries"):
        consult(timeout=0.5)


def test_a_failed_check_is_explained_to_the_model(project, serve, consult):
    def check(reply):
        if reply.marks != [2]:
            raise InvalidReply("the mark is odd")

    project.use_api(api := serve(in_turn(marks([1]), Reply([text('Here:\n```json\n{"marks": [2]}\n```')]))))
    assert consult(check=check) == [2]
    assert "the mark is odd" in api.requests[1].texts()[-1]
    schema = api.requests[0].body["output_config"]["format"]["schema"]
    assert schema["additionalProperties"] is False


def test_the_cli_takes_graded_text_as_text_and_ignores_the_users_setup(project, serve, consult):
    private = project.write("private.txt", "PLANTED")
    (project.home / ".claude").mkdir()
    (project.home / ".claude/CLAUDE.md").write_text("PLANTED", encoding="utf-8")
    project.use_claude(api := serve(marks([1])))
    assert consult(f"/help @{private}", judge="claude") == [1]
    assert "PLANTED" not in json.dumps(api.requests[0].body)
    assert "Bash" not in api.requests[0].tools


def test_a_cli_that_is_logged_out_says_how_to_log_in(project, serve, consult):
    project.use_claude(serve())
    del project.env["ANTHROPIC_API_KEY"]
    with pytest.raises(CommandStopped, match="log in"):
        consult()


def test_cancelling_leaves_no_process(project, serve, consult):
    asked = threading.Event()
    project.use_claude(serve(lambda req: asked.set() or Hang()))

    def running():
        return [child for child in psutil.Process().children(recursive=True) if "claude" in child.name()]

    async def cancel_once_asked():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(lambda: consult.ask(judge="claude"))
            await anyio.to_thread.run_sync(asked.wait, 120)
            assert running()
            tasks.cancel_scope.cancel()

    with consult.environment():
        anyio.run(cancel_once_asked)
    assert not running()
