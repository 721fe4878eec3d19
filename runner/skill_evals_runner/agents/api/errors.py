"""What the `anthropic` SDK's replies and errors mean, for the `api` agent and the judge alike."""

from typing import TYPE_CHECKING

from skill_evals_runner.backoff import retry_after
from skill_evals_runner.events import Usage
from skill_evals_runner.job import AgentError, ErrorKind, kind_of_status
from skill_evals_runner.usage_limits import BILLING_ADVICE, account_limit_in

if TYPE_CHECKING:
    from anthropic.types import Message

LONGEST_SILENCE = 120.0
"""Seconds. A stream that is alive sends pings, even while the model thinks."""

# An error inside a stream arrives under status 200, so only its type tells what it is.
_KIND_OF_TYPE: dict[str | None, ErrorKind] = {"overloaded_error": "rate_limit", "rate_limit_error": "rate_limit"}


def usage_of(message: "Message") -> Usage:
    usage = message.usage
    return Usage(
        model=message.model,
        input_tokens=usage.input_tokens or 0,
        output_tokens=usage.output_tokens or 0,
        cache_read_tokens=usage.cache_read_input_tokens or 0,
        cache_write_tokens=usage.cache_creation_input_tokens or 0,
    )


def explain(error: Exception, model_flag: str) -> AgentError:
    """What an error of the SDK or its HTTP client means. `model_flag` is the option that names the model."""
    import anthropic
    import httpx2

    if isinstance(error, anthropic.APITimeoutError | httpx2.TimeoutException):
        return AgentError("hang", "the API stopped answering")
    if not isinstance(error, anthropic.APIStatusError):
        return AgentError("server", f"the connection to the API failed ({error.__cause__ or error})")
    status = error.status_code
    said = (error.api_message or error.message)[:500]
    kind = _KIND_OF_TYPE.get(error.type, "server") if status < 300 else kind_of_status(status)
    advice = {
        "auth": " Check ANTHROPIC_API_KEY.",
        "billing": BILLING_ADVICE,
        "model": f" Check {model_flag}, and ANTHROPIC_BASE_URL if it is set.",
    }
    message = f"the API answered {status}: {said.rstrip('.')}.{advice.get(kind, '')}"
    wait = retry_after(error.response.headers)
    limit = account_limit_in(f"the API answered {status}: {said}", wait, str(error.body))
    return limit or AgentError(kind, message, wait)
