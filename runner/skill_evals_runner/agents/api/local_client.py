"""The loop's connection to llama.cpp. Importing the SDK would take longer than a small model takes to answer."""

import json
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from skill_evals_runner.job import AgentError, kind_of_status

Json = dict[str, Any]
_NO_SKILL = "no skill"
"""With a space, which no skill's name has."""


class LocalClient:
    """A `Client` for the llama.cpp server on this machine."""

    def __init__(self, model: str, options: Mapping[str, str], emit: Callable[..., None]) -> None:
        self._model, self._url, self._max_tokens, self._emit = model, options["url"], int(options["max_tokens"]), emit
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def reply(self, system: str, messages: list[Json], tools: list[Json]) -> Json:
        message = self._post("messages", system=system, messages=messages, tools=tools, max_tokens=self._max_tokens)
        self._count(message["usage"]["input_tokens"], message["usage"]["output_tokens"])
        return message

    def choose(self, skills: Sequence[dict[str, str]], request: str) -> dict[str, str] | None:
        """The skill that the model picks when a grammar lets it say nothing but a name, or that none fits."""
        listing = "\n".join(f"- {skill['name']}: {' '.join(skill['description'].split())}" for skill in skills)
        question = (
            f"Skills:\n{listing}\n- {_NO_SKILL}: Any other request.\n\nRequest: {request}\n\n"
            "Which skill fits the request? Answer with its name."
        )
        names = [*(skill["name"] for skill in skills), _NO_SKILL]
        grammar = "root ::= " + " | ".join(json.dumps(name, ensure_ascii=False) for name in names)
        # Only this route enforces a grammar.
        reply = self._post("chat/completions", messages=[{"role": "user", "content": question}], grammar=grammar)
        self._count(reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"])
        return next((skill for skill in skills if skill["name"] == reply["choices"][0]["message"]["content"]), None)

    def _count(self, read: int, written: int) -> None:
        self._emit("usage", model=self._model, input_tokens=read, output_tokens=written, cost_usd=0)

    def _post(self, route: str, **body: Any) -> Json:
        data = json.dumps({**body, "temperature": 0}).encode()
        request = urllib.request.Request(f"{self._url}/v1/{route}", data, {"content-type": "application/json"})
        try:
            with self._opener.open(request) as response:
                reply: Json = json.load(response)
        except urllib.error.HTTPError as error:
            said = json.load(error)["error"]
            advice = " with --agent-option context=N" if said["type"] == "exceed_context_size_error" else ""
            raise AgentError(kind_of_status(error.code), f"llama.cpp: {said['message']}{advice}") from None
        except OSError as error:
            advice = "It may have run out of memory. It serves this machine only, so it cannot be used with a cluster."
            raise AgentError("unavailable", f"The local model cannot be reached ({error}). {advice}") from None
        return reply
