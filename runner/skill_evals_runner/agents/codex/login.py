"""How Codex reaches a model: the user's provider, keys and stored login, and nothing else of theirs."""

import base64
import json
import math
import os
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from skill_evals_runner.agents import headless
from skill_evals_runner.agents.headless import Record
from skill_evals_runner.agents.lending import SavedLogin
from skill_evals_runner.job import AgentError
from skill_evals_runner.processes.environment import child_environment

ADVICE = "Run `codex login`, or set CODEX_API_KEY or OPENAI_API_KEY."
_KEYS = ("CODEX_API_KEY", "OPENAI_API_KEY")
_KEPT = (
    *("model", "model_provider", "model_reasoning_effort", "model_verbosity", "model_context_window"),
    *("openai_base_url", "chatgpt_base_url", "forced_login_method", "forced_chatgpt_workspace_id"),
)
_READ_ACCOUNT: tuple[Record, ...] = (
    {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "skill-lift", "version": "1"}}},
    {"method": "initialized"},
    {"id": "account", "method": "account/read", "params": {"refreshToken": False}},
)
"""Asked for the account, Codex's app server renews a login that is about to expire, and no other."""


def user_home() -> Path:
    return headless.user_folder("CODEX_HOME", ".codex")


def user_config() -> Record:
    return headless.read_config(user_home() / "config.toml", tomllib.loads)


@dataclass(frozen=True)
class CodexLogin:
    """The provider, keys and stored login that a run of Codex is given."""

    config: Record
    """The part of the user's configuration that reaches a model."""
    keys: dict[str, str]
    file: Path | None
    """The user's auth.json, if runs need it."""

    def saved(self, program: str, pass_env: Sequence[str]) -> SavedLogin | None:
        """The stored login as something to lend to a run, if runs need it."""
        if self.file is None:
            return None
        return SavedLogin(
            file=self.file,
            without_renewal=_without_refresh_token,
            expiry=_expiry,
            argv=[program, "app-server"],
            env=child_environment(pass_env) | {"CODEX_HOME": str(user_home())},
            requests=_READ_ACCOUNT,
            last_reply='"id":"account"',
        )


def find_login() -> CodexLogin:
    """The login that Codex itself would use. Raises `AgentError` if it has none."""
    user = user_config()
    config = headless.pick(user, *_KEPT)
    name = config.get("model_provider", "openai")
    key = next(filter(os.environ.get, _KEYS), None)
    url = os.environ.get("OPENAI_BASE_URL")
    if name == "openai" and url:
        # As a provider of its own, a gateway is not sent the ChatGPT login, nor asked for WebSockets.
        provider: Record = {"name": "gateway", "base_url": url}
        if key:
            provider["env_key"] = key
        name = config["model_provider"] = "gateway"
    else:
        provider = user.get("model_providers", {}).get(name, {})
    if provider:
        config["model_providers"] = {name: provider}
        headless.conceal_keys(provider)
    wanted = [provider.get("env_key", ""), *provider.get("env_http_headers", {}).values()]
    keys = {variable: os.environ[variable] for variable in wanted if variable in os.environ}
    if name != "openai" and not provider.get("requires_openai_auth"):
        return CodexLogin(config, keys, None)
    file = (user_home() / "auth.json").resolve()
    if file.is_file() and key != "CODEX_API_KEY":
        return CodexLogin(config, keys, file)
    if key:
        return CodexLogin(config, keys | {"CODEX_API_KEY": os.environ[key]}, None)
    keyring = 'A login in the system keyring needs `cli_auth_credentials_store = "file"` in config.toml.'
    raise AgentError("auth", f"Codex has no login in {user_home()}. {ADVICE} {keyring}")


def _without_refresh_token(stored: Record) -> Record:
    mode = stored.get("auth_mode") or ("apikey" if stored.get("OPENAI_API_KEY") else "chatgpt")
    if not (mode.startswith("chatgpt") and stored.get("tokens")):
        return stored | {"tokens": None}
    # In this mode Codex leaves renewal to its host, and reads the file again after a 401.
    return stored | {"auth_mode": "chatgptAuthTokens", "tokens": stored["tokens"] | {"refresh_token": ""}}


def _expiry(stored: Record) -> float:
    try:
        claims = _without_refresh_token(stored)["tokens"]["access_token"].split(".")[1]
        return float(json.loads(base64.urlsafe_b64decode(claims + "=="))["exp"])
    except (LookupError, TypeError, ValueError):  # An API key, which has no expiry.
        return math.inf
