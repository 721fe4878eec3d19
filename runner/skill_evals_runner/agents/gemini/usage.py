"""The requests that Gemini CLI made of its models: who answered, how each reply ended, and what it used.

Only its telemetry, which goes to a file of the run, names the model that answered and the reason why a reply ended.
That file is written in batches, so a process that was stopped leaves out its last requests. The chat log has those,
under the name that was asked for. The totals have everything, but only for a process that came to its end.
"""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from skill_evals_runner.agents.headless import Record
from skill_evals_runner.events import Usage

_RESPONSE = re.compile(r'\{[^{}]*"event\.name": "gemini_cli\.api_response",[^{}]*\}')


@dataclass
class Request:
    """One request that a model answered."""

    model: str | None
    tokens: Counter[str]
    """`input` includes `cached`, and only `total` includes the reasoning."""
    is_main: bool
    """It belongs to the main conversation, and not to the router, a summary or a subagent."""
    finish_reasons: tuple[str, ...] = ()
    time: str = ""
    step: int | None = None

    def usage(self) -> Usage:
        return Usage(
            model=self.model,
            input_tokens=max(0, self.tokens["input"] - self.tokens["cached"]),
            output_tokens=max(0, self.tokens["total"] - self.tokens["input"]),
            cache_read_tokens=self.tokens["cached"],
            step=self.step,
        )


def telemetry_variables(path: Path) -> dict[str, str]:
    """The variables that send telemetry to this file and nowhere else. They outrank the settings of a fixture."""
    return {
        "GEMINI_TELEMETRY_ENABLED": "true",
        "GEMINI_TELEMETRY_TARGET": "local",
        "GEMINI_TELEMETRY_OUTFILE": str(path),
        "GEMINI_TELEMETRY_LOG_PROMPTS": "false",
    }


def take_telemetry(path: Path) -> list[Request]:
    """The requests in a telemetry file, in order. The file is removed, so that the next process starts a new one."""
    if not path.is_file():
        return []
    text = path.read_text(encoding="utf-8", errors="replace")
    path.unlink()
    requests = []
    for found in _RESPONSE.findall(text):
        said = json.loads(found)
        tokens = _tokens(said, "input_token_count", "cached_content_token_count", "total_token_count")
        reasons = tuple(said.get("finish_reasons", ()))
        requests.append(Request(said["model"], tokens, said.get("role") == "main", reasons, said["event.timestamp"]))
    return requests


def logged_request(message: Record, *, is_main: bool, step: int) -> Request:
    tokens = _tokens(message.get("tokens") or {}, "input", "cached", "total")
    return Request(message.get("model"), tokens, is_main, step=step or None)


def each_once(reported: list[Request], logged: list[Request], totals: Record) -> list[Request]:
    """Every request once. They are matched by their tokens, since the three sources name a model differently."""
    unmatched = list(reported)
    requests = list(reported)
    for request in logged:
        for other in unmatched:
            if (other.tokens, other.is_main) == (request.tokens, request.is_main):
                other.step = request.step
                unmatched.remove(other)
                break
        else:
            requests.append(request)
    return requests + _only_in_totals(requests, totals)


def _only_in_totals(requests: list[Request], totals: Record) -> list[Request]:
    by_model = {model: _tokens(used, "input_tokens", "cached", "total_tokens") for model, used in totals.items()}
    counted: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    for request in requests:
        counted[request.model] += request.tokens
    missing = sum(by_model.values(), Counter[str]()) - sum(counted.values(), Counter[str]())
    rest = []
    for model, tokens in by_model.items():
        share = (tokens - counted[model]) & missing
        if share:
            missing -= share
            rest.append(Request(model, share, is_main=False))
    return rest


def _tokens(record: Record, input: str, cached: str, total: str) -> Counter[str]:
    return Counter(input=record.get(input) or 0, cached=record.get(cached) or 0, total=record.get(total) or 0)
