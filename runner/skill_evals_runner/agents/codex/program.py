"""The Codex program, and what its failures mean."""

import re

from skill_evals_runner.agents.codex.login import ADVICE
from skill_evals_runner.agents.headless import AgentCli
from skill_evals_runner.agents.recorder import model_refused
from skill_evals_runner.job import AgentError

CODEX = AgentCli("Codex", "codex", "@openai/codex", ADVICE, switches={})

_REFUSALS = ("invalid_prompt", "cyber_policy", "bio_policy", "misalignment_policy_violation", "inference_hook_denied")


def is_output_limit(said: str) -> bool:
    """Whether a turn failed because a reply reached the model's output limit. Codex never asks for the rest."""
    return said.endswith("reason: max_output_tokens")


def explain(said: str, code: str = "") -> AgentError:
    """The error for a request that failed. `code` is Codex's own name for the cause, which only its log gives."""
    said = re.sub(r"^Reconnecting\S* \S+ \((.*)\)$", r"\1", said, flags=re.S)
    if code in _REFUSALS or said.endswith("reason: content_filter"):
        return model_refused(said)
    if is_output_limit(said):
        return AgentError("request", "The model reached its output limit before it answered, and Codex gave up.")
    if re.search(r"model.{0,60}(not supported|does not exist)", said):
        return CODEX.failure(said, kind="model")
    status = re.search(r"status:? (\d{3})", said)
    # A 400 arrives as its bare body; a 500 or a lost connection as prose.
    is_rejected = said.startswith("{") or code in ("context_window_exceeded", "bad_request")
    return CODEX.failure(said, int(status[1]) if status else None, "request" if is_rejected else "server", body=code)
