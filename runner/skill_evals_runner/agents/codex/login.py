"""How Codex reaches a model: the user's provider, keys and stored login, and nothing else of theirs."""

import base64
import json
import os
import time
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from skill_evals_runner.agents import headless
from skill_evals_runner.agents.headless import Record
from skill_evals_runner.data import digest
from skill_evals_runner.job import AgentError
from skill_evals_runner.process import temporary_root

ADVICE = "Run `codex login`, or set CODEX_API_KEY or OPENAI_API_KEY."
_KEYS = ("CODEX_API_KEY", "OPENAI_API_KEY")
_KEPT = (
    *("model", "model_provider", "model_reasoning_effort", "model_verbosity", "model_context_window"),
    *("openai_base_url", "chatgpt_base_url", "forced_login_method", "forced_chatgpt_workspace_id"),
)


def user_home() -> Path:
    return headless.user_folder("CODEX_HOME", ".codex")


def user_config() -> Record:
    return headless.read_config(user_home() / "config.toml", tomllib.loads)


@dataclass(frozen=True)
class Login:
    """The provider, keys and stored login that a run of Codex is given."""

    config: Record
    """The part of the user's configuration that reaches a model."""
    keys: dict[str, str]
    file: Path | None
    """The user's auth.json, if runs need it."""

    def expired(self) -> bool:
        stored = headless.read_config(self.file, json.loads) if self.file else {}
        try:
            claims = stored["tokens"]["access_token"].split(".")[1]
            return bool(json.loads(base64.urlsafe_b64decode(claims + "=="))["exp"] < time.time())
        except (LookupError, TypeError, ValueError):  # An API key, which has no expiry.
            return False


def find_login() -> Login:
    user = user_config()
    config = headless.pick(user, *_KEPT)
    name = config.get("model_provider", "openai")
    key = next(filter(os.environ.get, _KEYS), None)
    if name == "openai" and (url := os.environ.get("OPENAI_BASE_URL")):
        # As a provider of its own, a gateway is not sent the ChatGPT login, nor asked for WebSockets.
        provider: Record = {"name": "gateway", "base_url": url} | ({"env_key": key} if key else {})
        name = config["model_provider"] = "gateway"
    else:
        provider = user.get("model_providers", {}).get(name, {})
    if provider:
        config["model_providers"] = {name: provider}
        headless.conceal_keys(provider)
    wanted = [provider.get("env_key", ""), *provider.get("env_http_headers", {}).values()]
    keys = {variable: os.environ[variable] for variable in wanted if variable in os.environ}
    if name != "openai" and not provider.get("requires_openai_auth"):
        return Login(config, keys, None)
    file = (user_home() / "auth.json").resolve()
    if file.is_file() and key != "CODEX_API_KEY":
        return Login(config, keys, file)
    if key:
        return Login(config, keys | {"CODEX_API_KEY": os.environ[key]}, None)
    keyring = 'A login in the system keyring needs `cli_auth_credentials_store = "file"` in config.toml.'
    raise AgentError("auth", f"Codex has no login in {user_home()}. {ADVICE} {keyring}")


class SharedLogin:
    """One copy of auth.json for all the sandboxed runs of this process, kept equal to the user's.

    Codex saves a refreshed login by renaming a new file over the old. A sandbox allows that only where the whole
    folder is writable, and the user's folder also holds their hooks and skills.
    """

    def __init__(self, real: Path) -> None:
        self.folder = temporary_root() / f"login-{digest(str(real))}"
        self._real, self._copy = real, self.folder / "auth.json"
        self._last_synced = real.read_text(encoding="utf-8")
        headless.write_private(self._copy, self._last_synced)

    def sync(self) -> None:
        if not (self._real.is_file() and self._copy.is_file()):
            return
        theirs, ours = (path.read_text(encoding="utf-8", errors="replace") for path in (self._real, self._copy))
        if theirs != self._last_synced:
            self._copy_to(theirs, self._copy)
        elif ours != self._last_synced and _account(ours) and _account(ours) == _account(theirs):
            self._copy_to(ours, self._real)

    def _copy_to(self, login: str, path: Path) -> None:
        headless.write_private(path, login)
        headless.conceal_tokens(login)
        self._last_synced = login


shared_login = cache(SharedLogin)


def _account(login: str) -> object:
    """A run's commands can write to the copy too, so only a login to the same account goes back."""
    tokens = headless.parse_line(login).get("tokens")
    return tokens.get("account_id") if isinstance(tokens, dict) else None
