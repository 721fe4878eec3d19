"""Recognising that an account can go no further, for every agent and judge.

A usage limit, such as a plan's five hours, resets by itself. Spent credit lasts until someone pays. Providers send
both under the statuses of other faults, mostly 429, so only their words tell.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from skill_evals_runner.backoff import LONGEST_RETRY_AFTER
from skill_evals_runner.job import TRANSIENT, AgentError, Failure

BILLING_ADVICE = " Add credit to the account, or raise its spending cap."

_SPENT_CREDIT = re.compile(
    r"""
    insufficient[ _](quota|credits?|balance|funds)      # OpenAI, OpenRouter, DeepSeek and others
    | exceeded[ ]your[ ]current[ ]quota.*platform\.openai\.com  # Google opens a limit per minute with the same words.
    | quota[ ]exceeded\.[ ]check[ ]your[ ]plan | out[ ]of[ ]credits | upgrade[ ]to[ ]plus  # Codex
    | credit[ _]balance | billing_(error|hard_limit|not_active|disabled) | payment[ ]required
    | credits[ _](are[ ])?depleted | used[ ]all[ ]available[ ]credits | requires[ ]more[ ]credits
    | (hit|reached|exceeded)[ ](your|its)[ ](monthly[ ])?spend(ing)?[ ]cap
    | reached[ ]its[ ]spend[ ]limit | spend_limit_exceeded
    | budget[ ]has[ ]been[ ]exceeded | key[ ]limit[ ]exceeded  # LiteLLM and OpenRouter
    | requires[ ]billing[ ]to[ ]be[ ]enabled
    """,
    re.I | re.S | re.X,
)
_LIMIT = re.compile(r"(?<!not your )usage[ _]limit|exhausted your (capacity|daily quota)|spend_limit_reached", re.I)
_ANTHROPIC_DATE = re.compile(r"regain access on (\d{4}-\d\d-\d\d at \d\d:\d\d) UTC")
_CODEX_TIME = re.compile(r"try again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)", re.I)
_DELAY = re.compile(r"(?:reset after|try again in) ((?:[\d.]+ ?[dhms][a-z]* ?)+)", re.I)
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def is_usage_limit(failure: Failure) -> bool:
    """Whether the failure is a usage limit. A provider that asks for a very long wait has one, by any name."""
    too_long = failure.kind in TRANSIENT and (failure.retry_after or 0) > LONGEST_RETRY_AFTER
    return failure.kind == "usage_limit" or too_long


def account_limit_in(message: str, retry_after: float | None = None, body: str = "") -> AgentError | None:
    """The error to raise, if this message of a provider's tells of spent credit or a usage limit.

    `body` is the rest of the provider's reply, where a code may say what the message does not.
    """
    if _SPENT_CREDIT.search(message) or _SPENT_CREDIT.search(body):
        return AgentError("billing", f"{message.rstrip('.')}.{BILLING_ADVICE}")
    if not _LIMIT.search(message):
        return None
    if delay := _DELAY.search(message):
        parts = re.findall(r"(\d+(?:\.\d+)?) ?(ms|[dhms])", delay[1].lower())
        seconds = sum(float(number) * _SECONDS.get(unit, 0) for number, unit in parts)
        # Gemini words its limit per minute in the same way as its limit per day.
        return AgentError("usage_limit" if seconds > LONGEST_RETRY_AFTER else "rate_limit", message, seconds)
    return AgentError("usage_limit", message, _seconds_until_reset(message) if retry_after is None else retry_after)


def _seconds_until_reset(message: str) -> float | None:
    now = datetime.now()
    with suppress(ValueError):  # No such date.
        if date := _ANTHROPIC_DATE.search(message):
            return datetime.strptime(date[1], "%Y-%m-%d at %H:%M").replace(tzinfo=UTC).timestamp() - now.timestamp()
        if time := _CODEX_TIME.search(message):
            # Codex gives this machine's time, drops the seconds, and leaves out the date if it is today's.
            day = datetime.strptime(f"{time[1]} {time[2]}", "%b %d %Y") if time[1] else now
            reset = datetime.combine(day, datetime.strptime(time[3], "%I:%M %p").time()) + timedelta(minutes=1)
            return reset.timestamp() - now.timestamp()
    return None
