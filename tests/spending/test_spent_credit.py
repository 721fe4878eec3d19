"""An account that needs someone to pay stops the command at once, whichever agent or judge meets it."""

import pytest

from skill_evals_runner.usage_limits import account_limit_in
from tests.support.project import case
from tests.support.real_agents import choice, log_in
from tests.support.scripted_api import Error
from tests.support.scripted_model import Rejection, ScriptedModel, SpentCredit

QUOTA = "You exceeded your current quota, please check your plan and billing details."
ONE_BY_ONE = ("--runs", 1, "--no-baseline", "--jobs", 1)
NO_QUOTA = Rejection(429, {"type": "insufficient_quota", "code": "insufficient_quota", "message": QUOTA})
NO_CREDITS = Rejection(
    429,
    {"type": "usage_limit_reached", "plan_type": "team"},
    {"x-codex-rate-limit-reached-type": "workspace_member_credits_depleted"},
)
PROJECT_LIMIT = Rejection(429, {"code": "project_spend_limit_exceeded", "message": "No."})
UNPAID = Rejection(402, {"message": "No."})
CAP = Rejection(
    429, {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": "Your project has exceeded its monthly spending cap."}
)
GATEWAY_BUDGET = Error(400, "Budget has been exceeded! Current cost: 10.2, Max budget: 10.0")


@pytest.mark.parametrize(
    ("said", "kind"),
    [
        (f"{QUOTA} For more information on this error, read the docs: https://platform.openai.com/docs", "billing"),
        ("Your workspace is out of credits. Ask your workspace owner to refill in order to continue.", "billing"),
        ("You hit your spend cap set in your workspace. Increase your spend cap to continue.", "billing"),
        ("Your prepayment credits are depleted.", "billing"),
        ("Your credit balance is too low to access the Anthropic API.", "billing"),
        ("Insufficient balance or no resource package. Please recharge.", "billing"),
        ("Your team has either used all available credits or reached its monthly spending limit.", "billing"),
        ("You've hit your usage limit. Purchase more credits or try again in 3 hours.", "usage_limit"),
        (f"{QUOTA} For more information, head to: https://ai.google.dev/gemini-api/docs/rate-limits", None),
        ("Rate limit reached. You can increase your rate limit by adding a payment method.", None),
        ("Rate limit exceeded: free-models-per-min. Add 10 credits to unlock more.", None),
        ("Disk quota exceeded (os error 122)", None),
    ],
)
def test_the_providers_words_tell_spent_credit_from_a_limit_that_passes(said, kind):
    error = account_limit_in(said)
    assert (error and error.failure.kind) == kind


def on(name, *rest):
    marks = {"api": (), "gateway": (), "claude": pytest.mark.claude_code}.get(name, pytest.mark.other_agents)
    return pytest.param(name, *rest, marks=marks)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "rejection"),
    [
        on("codex", NO_CREDITS),
        on("codex", PROJECT_LIMIT),
        on("codex", UNPAID),
        on("gemini", CAP),
        on("claude", GATEWAY_BUDGET),
        on("api", GATEWAY_BUDGET),
    ],
)
def test_the_first_run_without_credit_is_the_last(project, name, rejection):
    project.skill(cases=[case(number, prompt=f"brew {number}") for number in (1, 2, 3)])
    with ScriptedModel(lambda shown: rejection) as model:
        log_in(project, model, name)
        stopped = project.cli("run", "skills", "--agent", choice(name), *ONE_BY_ONE, "--wait", code=3)

    assert "Add credit" in stopped.text
    (record,) = project.iteration().rglob("run.json")
    run = project.read(record)
    assert (run["failure"]["kind"], run["attempts"]) == ("billing", 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("printed", "kind", "runs"),
    [("Traceback\\nRateLimitError: insufficient_quota", "billing", 1), ("Insufficient funds\\nKeyError", "crash", 2)],
)
def test_a_program_is_out_of_credit_only_if_its_last_line_says_so(project, printed, kind, runs):
    project.skill(cases=[case(1), case(2)])
    script = project.write("agent.sh", f"printf '{printed}' >&2; exit 1")

    project.cli("run", "skills", "--agent", f"cmd:sh {script}", *ONE_BY_ONE, "--retries", 0, code=3)

    records = [project.read(path) for path in project.iteration().rglob("run.json")]
    assert [record["failure"]["kind"] for record in records] == [kind] * runs


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "rejection"),
    [on("gateway", NO_QUOTA), on("api", GATEWAY_BUDGET), on("claude", SpentCredit()), on("codex", NO_CREDITS)],
)
def test_a_judge_without_credit_is_asked_once(project, name, rejection):
    project.skill(cases=[case(1, "Names a tea")])
    with ScriptedModel(lambda shown: rejection) as model:
        log_in(project, model, name)
        judge = ("--judge-url", f"{model.url}/v1", "--judge-model", "m") if name == "gateway" else ("--judge", name)
        stopped = project.cli("run", "skills", "--agent", "cmd:cat", *judge, *ONE_BY_ONE, code=3)

    assert "Add credit" in stopped.text
    assert len(model.shown) == 1
