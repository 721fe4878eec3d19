"""Carrying the user's Claude Code login, and nothing else of theirs, into an isolated run."""

import json
import math
import os
import re
import sys
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from skill_evals_runner.agents.headless import Record, conceal_keys, parse_line, pick, user_folder
from skill_evals_runner.agents.lending import SavedLogin, lend
from skill_evals_runner.processes.environment import child_environment

VARIABLES = (
    "ANTHROPIC_*",
    "API_TIMEOUT_MS",
    "CLAUDE_CONFIG_DIR",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_*",
    "CLAUDE_CODE_SKIP_*_AUTH",
    "CLAUDE_CODE_CLIENT_*",
    "CLAUDE_CODE_GIT_BASH_PATH",
    "CLAUDE_CODE_CERT_STORE",
    "CLAUDE_CODE_PROXY_*",
    "CLAUDE_CODE_ENABLE_PROXY_AUTH_HELPER",
    "NODE_TLS_REJECT_UNAUTHORIZED",
    "NODE_USE_SYSTEM_CA",
)
_NETWORK = (
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
)


class _Cloud(NamedTuple):
    """What a run needs in order to reach a model that a cloud serves."""

    variables: tuple[str, ...]
    folder: str
    """Holds its credentials, below the home folder."""
    hosts: tuple[str, ...]


# Cloud credentials open far more than a model, so a run gets them only when that cloud serves the model.
_AWS = _Cloud(("AWS_*",), ".aws", ("bedrock*.amazonaws.com", "sts*.amazonaws.com", "*sso*.amazonaws.com", "*.api.aws"))
_GOOGLE = _Cloud(
    ("GOOGLE_*", "GCLOUD_*", "CLOUDSDK_*", "CLOUD_ML_REGION", "VERTEX_*", "METADATA_SERVER_DETECTION"),
    ".config/gcloud",
    ("*aiplatform*.googleapis.com", "oauth2.googleapis.com", "sts.googleapis.com", "iamcredentials.googleapis.com"),
)
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": _AWS,
    "CLAUDE_CODE_USE_VERTEX": _GOOGLE,
    "CLAUDE_CODE_USE_FOUNDRY": _Cloud(("AZURE_*",), ".azure", ("*.services.ai.azure.com", "login.microsoftonline.com")),
    "CLAUDE_CODE_USE_MANTLE": _AWS,
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": _AWS,
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": _GOOGLE,
}
_FILE_VARIABLES = (
    "AWS_CA_BUNDLE",
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "CLOUDSDK_CONFIG",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "CLAUDE_CODE_CLIENT_CERT",
    "CLAUDE_CODE_CLIENT_KEY",
)
_HELPERS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "proxyAuthHelper")
_ACCOUNT = ("oauthAccount", "primaryApiKey", "customApiKeyResponses", "userID")
_ALIAS = re.compile(r"ANTHROPIC_DEFAULT_(\w+)_MODEL")
_STORAGE = "CLAUDE_SECURESTORAGE_CONFIG_DIR"
# With no prompt it calls no model, yet renews a login that is about to expire. `claude auth status` does that too, but
# exits after 8 s, and so loses a renewal that a slow server has granted.
_IDLE = (
    *("--print", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"),
    *("--setting-sources", "", "--strict-mcp-config", "--no-session-persistence"),
)


class ClaudeLogin:
    """The login as it is now. Reading it tells `redact` of its secrets."""

    def __init__(self) -> None:
        moved = os.environ.get("CLAUDE_CONFIG_DIR")
        folder = _user_folder()
        self.tokens_file = Path(os.environ.get(_STORAGE) or folder).absolute() / ".credentials.json"
        self.state_file = (folder if moved else Path.home()) / ".claude.json"
        settings = _read(folder / "settings.json")
        state = _read(self.state_file)
        self.helpers = pick(settings, *_HELPERS)
        """The settings that fetch keys."""
        self.account = pick(state, *_ACCOUNT)
        """The part of the state file that a login needs. The rest names the user's projects and servers."""

        known = {**os.environ, **_written_variables(settings)}
        self.network = network_settings()
        self.clouds = [name for name in _CLOUDS if known.get(name, "").lower() not in ("", "0", "false")]
        patterns = list(VARIABLES)
        for cloud in self.clouds:
            patterns += _CLOUDS[cloud].variables
        self.variables = {name: value for name, value in known.items() if _matches_any(name, patterns)}
        if moved:
            self.variables["CLAUDE_CONFIG_DIR"] = str(folder)
        if os.environ.get(_STORAGE):
            self.variables[_STORAGE] = str(self.tokens_file.parent)
        for part in (self.variables, self.network, self.account, _read(self.tokens_file)):
            conceal_keys(part)

    @property
    def _has_key(self) -> bool:
        keys = (self.variables.get("ANTHROPIC_API_KEY"), self.variables.get("ANTHROPIC_AUTH_TOKEN"))
        return bool(any(keys) or self.clouds or self.helpers.get("apiKeyHelper"))

    @property
    def is_subscription(self) -> bool:
        return not (self._has_key or self.account.get("primaryApiKey"))

    @property
    def source(self) -> str | None:
        """Where the credentials come from, in Claude Code's order of preference."""
        saved = _read(self.tokens_file)
        # On macOS the tokens are in the keychain, and only the account is in a file.
        in_keychain = sys.platform == "darwin" and self.account.get("oauthAccount")
        sources = {
            **dict.fromkeys(self.clouds, True),
            **{name: self.variables.get(name) for name in ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY")},
            "apiKeyHelper in settings.json": self.helpers.get("apiKeyHelper"),
            "CLAUDE_CODE_OAUTH_TOKEN": self.variables.get("CLAUDE_CODE_OAUTH_TOKEN"),
            "a saved API key": self.account.get("primaryApiKey"),
            "a saved login": in_keychain or saved.get("claudeAiOauth") or saved.get("enterpriseGateway"),
        }
        return next((name for name, found in sources.items() if found), None)

    @property
    def aliases(self) -> dict[str, str]:
        """The models that the user has put behind names such as `sonnet`. The rest come with Claude Code's version."""
        aliases = {}
        for name, model in self.variables.items():
            match = _ALIAS.fullmatch(name)
            if match and model:
                aliases[match[1].lower()] = model
        return dict(sorted(aliases.items()))

    @property
    def hosts(self) -> list[str]:
        """The URLs and hosts of the model and the login."""
        urls = [value for name, value in self.variables.items() if name.endswith("BASE_URL")]
        hosts = list(urls)
        for cloud in self.clouds:
            hosts += _CLOUDS[cloud].hosts
        if self.is_subscription or not urls:
            hosts.append("api.anthropic.com")
        return hosts

    def environment(self) -> dict[str, str]:
        return child_environment() | self.network | self.variables

    @asynccontextmanager
    async def lent(
        self, program: str, folder: Path, servers: Mapping[str, Record] | None = None
    ) -> AsyncIterator[tuple[dict[str, str], float]]:
        """Lend the saved tokens, in `folder`, to one Claude Code that may connect to these MCP servers.

        Yields the variables that send it there, and the seconds spent waiting for a renewal.
        """
        # Elsewhere the tokens may be in a keychain, and with no bubblewrap a run shares the user's own lock.
        if sys.platform != "linux" or not self.tokens_file.is_file():
            yield {}, 0
            return
        with_login = {entry.get("serverName") for entry in _server_logins(_read(self.tokens_file))}
        remote = {name: server for name, server in (servers or {}).items() if name in with_login and "url" in server}
        connect = {"subtype": "mcp_set_servers", "servers": remote}
        saved = SavedLogin(
            file=self.tokens_file,
            without_renewal=_without_refresh_tokens,
            expiry=lambda tokens: self._expiry(tokens, remote.values()),
            argv=[program, *_IDLE, "--settings", json.dumps(self.helpers)],
            env=self.environment() | {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
            requests=[{"type": "control_request", "request_id": "connect", "request": connect}] if remote else [],
        )
        folder.mkdir()
        async with lend(saved, folder / self.tokens_file.name) as waited:
            yield {_STORAGE: str(folder)}, waited

    def _expiry(self, tokens: Record, servers: Iterable[Record]) -> float:
        """When the first renewable token that a run needs expires. Infinite if there is none."""
        urls = [server["url"] for server in servers]
        needed = [entry for entry in _server_logins(tokens) if entry.get("serverUrl") in urls]
        if not (self._has_key or self.variables.get("CLAUDE_CODE_OAUTH_TOKEN")):
            needed += [tokens.get(name) or {} for name in ("claudeAiOauth", "enterpriseGateway")]
        renewable = (entry for entry in needed if entry.get("refreshToken") or entry.get("idpRefreshToken"))
        return min((entry["expiresAt"] / 1000 for entry in renewable if entry.get("expiresAt")), default=math.inf)

    def readable(self) -> list[Path]:
        """The files of the login that the sandbox must let through."""
        words = [word.strip("'\"") for helper in self.helpers.values() for word in str(helper).split()]
        return [
            *(Path.home() / _CLOUDS[cloud].folder for cloud in self.clouds),
            *(Path(self.variables[name]) for name in _FILE_VARIABLES if name in self.variables),
            *(Path(word).expanduser() for word in words if word.startswith(("/", "~/"))),
        ]


def network_settings() -> dict[str, str]:
    """The proxy and certificate variables that settings.json sets, where the shell does not say the same."""
    written = _written_variables(_read(_user_folder() / "settings.json"))
    return {name: value for name, value in written.items() if name.upper() in _NETWORK and value != os.getenv(name)}


def _matches_any(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _user_folder() -> Path:
    return user_folder("CLAUDE_CONFIG_DIR", ".claude")


def _written_variables(settings: Record) -> dict[str, str]:
    written = settings.get("env")
    return {name: str(value) for name, value in written.items()} if isinstance(written, dict) else {}


def _server_logins(tokens: Record) -> list[Record]:
    return list((tokens.get("mcpOAuth") or {}).values())


def _without_refresh_tokens(tokens: Record) -> Record:
    return {
        name: _without_refresh_tokens(value) if isinstance(value, dict) else value
        for name, value in tokens.items()
        if not name.lower().endswith("refreshtoken")
    }


def _read(path: Path) -> dict[str, Any]:
    try:
        return parse_line(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):  # Claude Code goes on without such a file too.
        return {}
