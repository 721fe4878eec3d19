"""A run's ceiling and a provider's usage limit, through the command line."""

import itertools
import shlex
import time
from datetime import datetime

import pytest

from skill_evals_runner.agents.codex import CODEX
from skill_evals_runner.usage_limits import account_limit_in
from tests.support.project import case
from tests.support.scripted_api import Error, Reply, text, tool_use
from tests.support.scripted_judge import judge

pytestmark = pytest.mark.slow

AGENTS = ["api", pytest.param("claude", marks=pytest.mark.claude_code)]
MONTHLY = "You have reached your specified API usage limits. You will regain access on {} at 00:00 UTC."
CASES = [case(number, prompt=f"brew {number}") for number in (1, 2, 3)]
ONE_BY_ONE = ("--runs", 1, "--no-baseline", "--jobs", 1)
OOLONG = Reply([text("oolong")])


def monthly_limit():
    """The refusal, and its time as a command that runs in UTC words it."""
    day = f"{datetime.fromtimestamp(time.time() + 9 * 86400):%Y-%m-%d}"
    return Error(400, MONTHLY.format(day)), f"resets at {day} 00:00 UTC"


def plan_limit(project):
    """Logs Claude Code in to a subscription whose five hours are used up."""
    del project.env["ANTHROPIC_API_KEY"]
    project.env["CLAUDE_CODE_OAUTH_TOKEN"] = "sk-ant-oat01-dummy"
    reset, prefix = int(time.time()) // 60 * 60 + 18030, "anthropic-ratelimit-unified"
    headers = {f"{prefix}-status": "rejected", f"{prefix}-reset": str(reset)}
    headers[f"{prefix}-representative-claim"] = "five_hour"
    return Error(429, headers=headers), time.strftime("resets at %Y-%m-%d %H:%M UTC", time.gmtime(reset))


def printed_command(result):
    program, *words = shlex.split(result.stderr.splitlines()[-1])
    assert program == "skill-lift"
    return words


@pytest.fixture(autouse=True)
def in_utc(project):
    project.env["TZ"] = "UTC"


@pytest.mark.parametrize("agent", AGENTS)
def test_a_ceiling_stops_a_runaway_as_an_error_and_is_no_input_of_the_run(project, serve, agent):
    endless = Reply([tool_use("Bash", command="true")], input_tokens=100_000)
    project.use_claude(api := serve(lambda request: OOLONG if "brew 1" in " ".join(request.texts()) else endless))
    project.skill(cases=CASES[:2])
    command = ("run", "skills", "--agent", agent, "--model", "claude-sonnet-5-5", *ONE_BY_ONE, "--json")

    stopped = project.cli(*command, "--budget", 0.5, code=3)

    (benchmark,) = stopped.json
    assert "Each run has its own cost limit" in stopped.stderr
    assert [error["kind"] for error in benchmark["errors"]] == ["ceiling"]
    assert [run["result"]["pass_rate"] for run in benchmark["runs"]] == [1]
    assert 0.5 <= benchmark["spend"]["cost_usd"] <= 0.5 + 0.21  # One request costs $0.20.
    asked = len(api.requests)
    project.cli(*command, "--case", 1, "--reuse")
    assert len(api.requests) == asked


@pytest.mark.parametrize("limit", ["monthly", "plan"])
@pytest.mark.claude_code
def test_the_agents_limit_stops_the_command_and_the_printed_command_finishes_it(project, serve, limit):
    project.use_claude(api := serve(lambda request: OOLONG if "brew 1" in " ".join(request.texts()) else refusal))
    refusal, reset = plan_limit(project) if limit == "plan" else monthly_limit()
    project.skill(cases=CASES)

    stopped = project.cli("run", "skills", *ONE_BY_ONE, "--workspace", "my results", code=3)

    assert reset in stopped.text
    assert reset in project.read("my results/tea/iteration-1/benchmark.md")
    assert project.read("my results/tea/iteration-1/eval-2/with_skill/run-1/run.json")["attempts"] == 1
    assert not any("brew 3" in " ".join(request.texts()) for request in api.requests)
    refusal = OOLONG
    api.requests.clear()
    project.cli(*printed_command(stopped))
    assert len(api.requests) == 2


@pytest.mark.parametrize("backend", AGENTS)
def test_the_judges_limit_stops_the_runs_too(project, serve, backend):
    project.use_claude(api := serve(lambda request: refusal))
    refusal, reset = plan_limit(project) if backend == "claude" else monthly_limit()
    project.skill(cases=[case(number, "Names a tea", prompt=f"brew {number}") for number in range(6)])
    project.write("skill-lift.toml", "[prices.cmd]\nper_run = 1")

    # So small a budget admits one run at a time, which makes the number of runs certain.
    options = ("--agent", "cmd:cat", "--judge", backend, *ONE_BY_ONE, "--budget", 4)
    stopped = project.cli("run", "skills", *options, code=3)

    assert "The judge (claude-sonnet-5-5) has reached a usage limit" in stopped.text
    assert reset in stopped.text
    assert printed_command(stopped)[-1] == "--resume"
    assert len(api.requests) == len(list(project.iteration().rglob("run.json"))) == 1


def test_wait_carries_on_after_the_agents_limit_and_the_judges(project, serve):
    asked, verdicts = {True: itertools.count(), False: itertools.count()}, judge()

    def policy(request):
        if next(asked[bool(request.tools)]) == 0:
            return Error(429, "You have reached your usage limit.", {"retry-after": "1"})
        return OOLONG if request.tools else verdicts(request)

    project.use_api(api := serve(policy))
    project.skill(cases=[case(1, "Names a tea")])

    result = project.cli("run", "skills", "--agent", "api", *ONE_BY_ONE, "--retries", 0, "--wait")

    assert result.stderr.count("Waiting until") == 2
    times = [request.time for request in api.requests]
    assert len(times) == 4
    assert min(times[1] - times[0], times[3] - times[2]) >= 1


@pytest.mark.parametrize(
    ("said", "kind", "seconds"),
    [
        ("You've hit your usage limit. Try again in 2 hours 5 minutes.", "usage_limit", 7500),
        ("You have exhausted your capacity on this model. Your quota will reset after 3h1m2s.", "usage_limit", 10862),
        ("You have exhausted your capacity on this model. Your quota will reset after 4s.", "rate_limit", 4),
        ("Usage limit reached. You will regain access on 2031-02-30 at 00:00 UTC.", "usage_limit", None),
    ],
)
def test_another_agents_words_give_the_limit_and_its_reset(said, kind, seconds):
    failure = CODEX.failure(said, 429).failure
    assert (failure.kind, failure.retry_after) == (kind, seconds)


def test_a_busy_server_is_no_usage_limit():
    assert account_limit_in("Server is temporarily limiting requests (not your usage limit)") is None
