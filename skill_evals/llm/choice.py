"""Which backend answers, and with which model."""

import os
from contextlib import AbstractAsyncContextManager

from skill_evals.errors import InputError
from skill_evals.llm.base import Model
from skill_evals.settings import DEFAULT_JUDGE_MODEL, Settings


def model_name(settings: Settings) -> str:
    """The name that the opened model will have."""
    return settings.judge_model or DEFAULT_JUDGE_MODEL


def open_model(settings: Settings) -> AbstractAsyncContextManager[Model]:
    """Calls no model. Raises `InputError` when no judge is available."""
    from skill_evals.llm.api import open_api

    if not (os.environ.get("ANTHROPIC_API_KEY") or os.environ.get("ANTHROPIC_AUTH_TOKEN")):
        raise InputError("No judge is available. Set ANTHROPIC_API_KEY.")
    return open_api(model_name(settings), settings.timeout)
