"""The `gemini` program, and what its failures mean."""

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
_BAD_LOGIN = 41
_BAD_INPUT = 42
_BAD_SETTINGS = 52


def explain(code: int, result: Record, stderr: str) -> AgentError:
    """The error for a process that failed. `result` is its last event, if it got that far."""
    said = result.get("error", {}).get("message") or stderr
    if code == _BAD_LOGIN:
        return GEMINI.failure(said, kind="auth")
    if code in (_BAD_INPUT, _BAD_SETTINGS):
        return GEMINI.failure(said, kind="request")
    if not result:
        return GEMINI.failure(said)
    if "ModelNotFoundError" in stderr:
        return GEMINI.failure(said, kind="model")
    # The exit code is the HTTP status modulo 256.
    return GEMINI.failure(said, code + 256 if code >= 400 - 256 else None, "server")
