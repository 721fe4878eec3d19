"""The loop's connection to llama.cpp. Importing the SDK would take longer than a small model takes to answer."""

import json
import math
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any

from skill_evals_runner.job import AgentError, kind_of_status

Json = dict[str, Any]
_NO_SKILL = {"name": "general", "description": "Helps with any request."}
_REQUEST_TOKENS = 40
"""Only so many are weighed, since each costs a step of the model for every skill."""
_MARGIN = math.log(2)
"""A skill must make each token twice as likely as no skill does. Any description on a nearby subject helps a little."""


class LocalClient:
    """A `Client` for the llama.cpp server on this machine."""

    def __init__(self, model: str, options: Mapping[str, str], emit: Callable[..., None]) -> None:
        self._model = model
        self._url = options["url"]
        self._max_tokens = int(options["max_tokens"])
        self._emit = emit
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def reply(self, system: str, messages: list[Json], tools: list[Json]) -> Json:
        message = self._post("v1/messages", system=system, messages=messages, tools=tools, max_tokens=self._max_tokens)
        self._count(message["usage"]["input_tokens"], message["usage"]["output_tokens"])
        return message | {"model": self._model}  # llama.cpp calls it by the path of its weights.

    def choose(self, skills: Sequence[dict[str, str]], request: str) -> dict[str, str] | None:
        """The skill whose description makes the request likeliest.

        A small model that is asked to name a skill gives one answer to everything. It is far better at predicting text.
        """
        tokens = self._post("tokenize", content=request.strip())["tokens"][:_REQUEST_TOKENS]
        *scores, without = (self._likelihood(skill, tokens) for skill in (*skills, _NO_SKILL))
        best = max(scores)
        if best <= without + _MARGIN:
            return None
        return skills[scores.index(best)]

    def _likelihood(self, skill: dict[str, str], tokens: list[int]) -> float:
        """The mean log probability of the tokens, as an example of a request for this skill."""
        description = " ".join(skill["description"].split())
        text = f'Skill: {skill["name"]}\nDescription: {description}\nExample of a request for this skill: "'
        opening = self._post("tokenize", content=text, add_special=True)["tokens"]
        found: list[float] = []
        # The server scores only what it writes, so it is made to write each token. It scores no part of a character.
        for place, token in enumerate(tokens):
            forced = {"logit_bias": [[token, 1000]], "n_predict": 1, "n_probs": 1, "cache_prompt": place > 0}
            reply = self._post("completion", prompt=opening + tokens[:place], **forced)
            found += (step["logprob"] for step in reply.get("completion_probabilities", ()))
        self._count(len(opening) + len(tokens), 0)
        return fmean(found or [0])

    def _count(self, read: int, written: int) -> None:
        self._emit("usage", model=self._model, input_tokens=read, output_tokens=written, cost_usd=0)

    def _post(self, route: str, **body: Any) -> Json:
        data = json.dumps({**body, "temperature": 0}).encode()
        request = urllib.request.Request(f"{self._url}/{route}", data, {"content-type": "application/json"})
        try:
            with self._opener.open(request) as response:
                reply: Json = json.load(response)
        except urllib.error.HTTPError as error:
            said = json.load(error)["error"]
            advice = " with --agent-option context=N" if said["type"] == "exceed_context_size_error" else ""
            raise AgentError(kind_of_status(error.code), f"llama.cpp: {said['message']}{advice}") from None
        except OSError as error:
            advice = "It may have run out of memory."
            raise AgentError("unavailable", f"The local model cannot be reached ({error}). {advice}") from None
        return reply
