"""The `gemini` program, and what its failures mean."""

import re

from skill_evals_runner.agents.headless import AgentCli, Record
from skill_evals_runner.job import AgentError

GEMINI = AgentCli(
    "Gemini CLI",
    "gemini",
    "@google/gemini-cli",
    "Set GEMINI_API_KEY, or run `gemini` and sign in.",
    switches={"GEMINI_CLI_NO_RELAUNCH": "true", "GEMINI_CLI_TRUST_WORKSPACE": "true", "NO_BROWSER": "true"},
)
OUT_OF_TURNS = 53
MOST_ATTEMPTS = 3
"""At one request. Ten, the default, take four minutes."""
_TRIES_AGAIN = re.compile(rf"^Attempt {MOST_ATTEMPTS} failed(?: with status (\d+))?(.*Retrying (after|with).*)", re.M)
_BAD_LOGIN = 41
_BAD_INPUT = 42
_BAD_SETTINGS = 52


def tries_too_often(stderr: str) -> bool:
    """Whether it goes on past `MOST_ATTEMPTS`, as it does for the model that its router has as a last resort."""
    return bool(_TRIES_AGAIN.search(stderr))


def explain(code: int, result: Record, stderr: str) -> AgentError:
    """The error for a process that failed. `result` is its last event, if it got that far."""
    said = result.get("error", {}).get("message") or stderr
    if code == _BAD_LOGIN:
        return GEMINI.failure(said, kind="auth")
    if code in (_BAD_INPUT, _BAD_SETTINGS):
        return GEMINI.failure(said, kind="request")
    if not result and (last := _TRIES_AGAIN.search(stderr)):
        status = int(last[1] or 0) or None
        return GEMINI.failure(last[0], status, "rate_limit" if last[3] == "after" else "server")
    if not result:
        return GEMINI.failure(said)
    if "ModelNotFoundError" in stderr:
        return GEMINI.failure(said, kind="model")
    # The exit code is the HTTP status modulo 256.
    return GEMINI.failure(said, code + 256 if code >= 400 - 256 else None, "server")
