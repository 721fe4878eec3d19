"""OpenAI-compatible chat completions: a gateway that the user names, or llama.cpp on this machine."""

import base64
import math
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import anyio

from skill_evals.config import Config
from skill_evals.errors import InputError
from skill_evals.llm.base import (
    IMAGES,
    CutOff,
    InvalidReply,
    Media,
    MediaRefused,
    Meter,
    Question,
    describe_schema,
    says_schema_is_too_large,
)
from skill_evals_runner import local_model
from skill_evals_runner.backoff import retry_after
from skill_evals_runner.events import Usage
from skill_evals_runner.job import AgentError, kind_of_status
from skill_evals_runner.processes.environment import endpoint
from skill_evals_runner.usage_limits import BILLING_ADVICE, account_limit_in

if TYPE_CHECKING:
    import httpx2

KEY, URL = "SKILL_LIFT_JUDGE_KEY", "SKILL_LIFT_JUDGE_URL"
_ROUTE = "/chat/completions"
_CUT_OFF = ("length", "max_tokens", "max_output_tokens")
_LIMIT_NAMES = ("max_tokens", "max_completion_tokens")
"""Most servers know only the first, and OpenAI's reasoning models take only the second."""
_ABOUT_PICTURES = re.compile(r"image|multi-?modal|vision", re.IGNORECASE)


@dataclass(frozen=True)
class _Completion:
    text: str
    ending: str
    """The `finish_reason`, in lower case."""
    tokens: int | None


class GatewayModel:
    """A `Model` that answers through an OpenAI-compatible endpoint."""

    reports_cost = False
    media_types = IMAGES
    max_chars = 200_000

    def __init__(self, name: str, client: "httpx2.AsyncClient", url: str, timeout: float) -> None:
        self.name = name
        self._client = client
        self._timeout = timeout
        self.origin = "" if self.reports_cost else endpoint(url)["endpoint"]  # The local one has a new port each time.
        parts = urlsplit(url)
        self._url = parts._replace(path=parts.path.rstrip("/").removesuffix(_ROUTE) + _ROUTE).geturl()
        self._host = parts.netloc.rpartition("@")[2]
        self._refused: set[str] = set()
        self._reached = False

    async def complete(self, question: Question, schema: dict[str, Any], meter: Meter) -> str:
        body = self._accepted(self._body(question, schema), question)
        response = await self._post(body)
        refused = _unsupported(question, response) & body.keys()
        if refused:
            self._refused |= refused
            return await self.complete(question, schema, meter)
        if _refuses_media(question, response):
            raise MediaRefused
        if not response.is_success:
            raise self._explain(response)
        completion = self._read(response, meter)
        limit = next((body[name] for name in _LIMIT_NAMES if name in body), None)
        # Some servers say `stop` whatever ended the reply.
        if completion.ending in _CUT_OFF or completion.tokens == (limit or question.max_tokens):
            higher = self._body(replace(question, max_tokens=question.max_tokens + 1, limit_raised=True), schema)
            raise CutOff(can_raise=higher["max_tokens"] > (limit or math.inf))
        return completion.text

    def _accepted(self, body: dict[str, Any], question: Question) -> dict[str, Any]:
        """The body without what the server has refused, and with the limit under a name that it takes."""
        if not question.enforce_schema:
            del body["response_format"]
        if "max_tokens" in self._refused:
            body["max_completion_tokens"] = body["max_tokens"]
        return {name: value for name, value in body.items() if name not in self._refused}

    def _read(self, response: "httpx2.Response", meter: Meter) -> _Completion:
        """Meter the response and take its completion. Raises for one that no higher limit would mend."""
        try:
            reply = response.json()
            usage = reply.get("usage") or {}
            meter(self._usage(usage) if usage else None)
            choice = reply["choices"][0]
            parts = _content_parts(choice["message"])
            ending = str(choice.get("finish_reason")).lower()
            text = "".join(part["text"] for part in parts if _is_answer(part))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise AgentError("server", f"{self._host} sent no chat completion: {response.text[:200]}") from None
        if ending == "content_filter" or any(part.get("refusal") for part in (choice["message"], *parts)):
            raise InvalidReply("the model declined to answer")
        if ending == "error":
            raise AgentError("server", f"{self._host} broke off in the middle of the reply")
        if ending == "model_length":
            raise CutOff("the end of the model's context", can_raise=False)
        return _Completion(text, ending, usage.get("completion_tokens"))

    def _body(self, question: Question, schema: dict[str, Any]) -> dict[str, Any]:
        texts = [part for part in question.parts if isinstance(part, str)]
        # Text-only servers may take nothing but a string.
        content = "\n\n".join(texts) if len(texts) == len(question.parts) else [_part(part) for part in question.parts]
        shape = {"name": "reply", "strict": True, "schema": _strict(schema)}
        return {
            "model": self.name,
            "messages": [
                {"role": "system", "content": f"{question.system}\n\n{describe_schema(schema)}"},
                {"role": "user", "content": content},
            ],
            "max_tokens": question.max_tokens,
            "response_format": {"type": "json_schema", "json_schema": shape},
        }

    def _usage(self, usage: dict[str, Any]) -> Usage:
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
        return Usage(
            model=self.name,
            input_tokens=max(0, (usage.get("prompt_tokens") or 0) - cached),
            output_tokens=usage.get("completion_tokens") or 0,
            cache_read_tokens=cached,
            cost_usd=0 if self.reports_cost else None,
        )

    async def _post(self, body: dict[str, Any]) -> "httpx2.Response":
        import httpx2

        try:
            with anyio.fail_after(self._timeout):
                response = await self._client.post(self._url, json=body)
        except TimeoutError:
            raise AgentError("hang", f"{self._host} gave no reply in {self._timeout:g} s") from None
        except httpx2.HTTPError as error:
            if self._reached or not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
                raise AgentError("server", f"the connection to {self._host} failed ({error!r})") from None
            raise AgentError("unavailable", f"cannot connect to {self._host} ({error}). Check --judge-url.") from None
        self._reached = True
        return response

    def _explain(self, response: "httpx2.Response") -> AgentError:
        """The error for a response that failed, with advice where the user can mend it."""
        if 300 <= response.status_code < 400:
            message = f"{self._host} redirects elsewhere. Give the final address as --judge-url."
            return AgentError("unavailable", message)
        kind = kind_of_status(response.status_code)
        withheld = os.environ.get(KEY) and "authorization" not in self._client.headers
        advice = {
            "auth": f" {KEY} was not sent; if it is for this host, set {URL} to it." if withheld else f" Check {KEY}.",
            "billing": BILLING_ADVICE,
            "model": " Check --judge-model, and --judge-url, which usually ends in /v1.",
        }
        said = " ".join(response.text.split())[:500]
        message = f"{self._host} answered {response.status_code}: {said.rstrip('.')}."
        wait = retry_after(response.headers)
        return account_limit_in(message, wait, response.text) or AgentError(kind, message + advice.get(kind, ""), wait)


class LocalModel(GatewayModel):
    """A `Model` that llama.cpp serves on this machine."""

    reports_cost = True
    media_types = frozenset()

    def __init__(
        self, name: str, client: "httpx2.AsyncClient", server: local_model.ModelServer, timeout: float
    ) -> None:
        super().__init__(name, client, f"{server.url}/v1", timeout)
        self._max_tokens = server.context // 8
        # Of the context, a quarter is left for the reply and the schema. Code can be as dense as 2 characters a token.
        self.max_chars = server.context * 3 // 4 * 2
        self._turn = anyio.Lock()

    def _body(self, question: Question, schema: dict[str, Any]) -> dict[str, Any]:
        limit = self._max_tokens * (2 if question.limit_raised else 1)
        return super()._body(question, schema) | {"temperature": 0, "max_tokens": limit}

    async def _post(self, body: dict[str, Any]) -> "httpx2.Response":
        # The server takes one request at a time, and waiting for it is no hang.
        async with self._turn:
            return await super()._post(body)


@asynccontextmanager
async def open_gateway(name: str, url: str, timeout: float) -> AsyncIterator[GatewayModel]:
    """A model at the user's endpoint. The key is sent only to an address that it was set for."""
    if _origin(url) is None:
        raise InputError("--judge-url must be a whole address, such as http://localhost:11434/v1.")
    key = os.environ.get(KEY, "").strip() if _is_the_users(url) else ""
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{KEY} holds a character that no key has. Copy it again.")
    async with _client(headers={"authorization": f"Bearer {key}"} if key else {}) as client:
        yield GatewayModel(name, client, url, timeout)


@asynccontextmanager
async def open_local(name: str, timeout: float) -> AsyncIterator[LocalModel]:
    async with local_model.serve(name) as server, _client(trust_env=False) as client:
        yield LocalModel(name, client, server, timeout)


def _client(**options: Any) -> "httpx2.AsyncClient":
    import httpx2

    return httpx2.AsyncClient(follow_redirects=False, timeout=httpx2.Timeout(None, connect=10), **options)


def _is_the_users(url: str) -> bool:
    """Whether the key was set for this address. A settings file comes with a repository, so it cannot say."""
    if tied := os.environ.get(URL):
        return _origin(tied) == _origin(url)
    return url not in Config().in_file("judge_url")


def _origin(url: str) -> tuple[str, str, int | None] | None:
    """The scheme, host and port, or None if this is no whole HTTP address."""
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or not url.isprintable():
            return None
        return parts.scheme, parts.hostname, parts.port
    except ValueError:
        return None


def _unsupported(question: Question, response: "httpx2.Response") -> set[str]:
    """The parameters that a server refuses by name. One that is only too large this time is left to `ask`."""
    refused: set[str] = set()
    if response.status_code not in (400, 422):
        return refused
    error = response.text
    if "response_format" in error and not says_schema_is_too_large(error):
        refused.add("response_format")
    # A server may complain of the limit by the name that it was not sent under.
    if any(name in error for name in _LIMIT_NAMES) and not question.limit_raised:
        refused.update(_LIMIT_NAMES)
    return refused


def _refuses_media(question: Question, response: "httpx2.Response") -> bool:
    """Whether the pictures may be why the request failed. Servers have no common status or words for that."""
    if all(isinstance(part, str) for part in question.parts) or response.is_success:
        return False
    if response.status_code in (400, 404, 413, 415, 422):
        return not says_schema_is_too_large(response.text)
    return response.is_server_error and bool(_ABOUT_PICTURES.search(response.text))


def _content_parts(message: dict[str, Any]) -> list[dict[str, Any]]:
    """The content as parts. It may come as a string, a part or a list of either. A reasoning field is never read."""
    content = message.get("content") or []
    parts = content if isinstance(content, list) else [content]
    return [{"text": part} if isinstance(part, str) else part for part in parts]


def _is_answer(part: dict[str, Any]) -> bool:
    is_text = part.get("type", "text") in ("text", "output_text") and isinstance(part.get("text"), str)
    return is_text and not part.get("thought")


def _part(part: str | Media) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    url = f"data:{part.media_type};base64,{base64.b64encode(part.content).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _strict(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema as strict mode takes it: all properties required, no others, no defaults, nothing beside a $ref."""
    if "$ref" in schema and "$defs" not in schema:
        return {"$ref": schema["$ref"]}
    strict = {key: value for key, value in schema.items() if key != "default"}
    for key in strict.keys() & {"properties", "$defs"}:
        strict[key] = {name: _strict(inner) for name, inner in strict[key].items()}
    for key in strict.keys() & {"anyOf", "prefixItems"}:
        strict[key] = [_strict(inner) for inner in strict[key]]
    if isinstance(strict.get("items"), dict):
        strict["items"] = _strict(strict["items"])
    if "properties" in strict:
        strict |= {"required": list(strict["properties"]), "additionalProperties": False}
    return strict
