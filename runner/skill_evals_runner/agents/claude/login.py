"""Carrying the user's Claude Code login, and nothing else of theirs, into an isolated run."""

import os
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from skill_evals_runner.agents.headless import conceal_keys, parse_line, pick
from skill_evals_runner.environment import child_environment

VARIABLES = (
    "ANTHROPIC_*",
    "API_TIMEOUT_MS",
    "CLAUDE_CONFIG_DIR",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_*",
    "CLAUDE_CODE_SKIP_*_AUTH",
    "CLAUDE_CODE_CLIENT_*",
    "CLAUDE_CODE_GIT_BASH_PATH",
)
# Cloud credentials open far more than a model, so a run gets them only when that cloud serves the model.
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": (("AWS_*",), ".aws"),
    "CLAUDE_CODE_USE_VERTEX": (("GOOGLE_*", "GCLOUD_*", "CLOUD_ML_REGION", "VERTEX_*"), ".config/gcloud"),
    "CLAUDE_CODE_USE_FOUNDRY": (("AZURE_*",), ".azure"),
}
_FILE_VARIABLES = (
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "CLAUDE_CODE_CLIENT_CERT",
    "CLAUDE_CODE_CLIENT_KEY",
)
_HELPERS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport")
_ACCOUNT = ("oauthAccount", "primaryApiKey", "customApiKeyResponses", "userID")


class Login:
    """The login as it is now. Reading it tells `redact` of its secrets."""

    def __init__(self) -> None:
        moved = os.environ.get("CLAUDE_CONFIG_DIR")
        folder = Path(moved).absolute() if moved else Path.home() / ".claude"
        self.tokens_file = folder / ".credentials.json"
        self.state_file = (folder if moved else Path.home()) / ".claude.json"
        settings, state = _read(folder / "settings.json"), _read(self.state_file)
        self.helpers = pick(settings, *_HELPERS)
        """The settings that fetch keys."""
        self.account = pick(state, *_ACCOUNT)
        """The part of the state file that a login needs. The rest names the user's projects and servers."""

        written = settings["env"] if isinstance(settings.get("env"), dict) else {}
        known = {**os.environ, **{name: str(value) for name, value in written.items()}}
        self.clouds = [name for name in _CLOUDS if known.get(name, "").lower() not in ("", "0", "false")]
        patterns = [*VARIABLES, *(pattern for cloud in self.clouds for pattern in _CLOUDS[cloud][0])]
        self.variables = {n: v for n, v in known.items() if any(fnmatchcase(n, pattern) for pattern in patterns)}
        if moved:
            self.variables["CLAUDE_CONFIG_DIR"] = str(folder)
        conceal_keys({"variables": self.variables, "account": self.account, "tokens": _read(self.tokens_file)})

    @property
    def is_subscription(self) -> bool:
        keys = (self.variables.get("ANTHROPIC_API_KEY"), self.variables.get("ANTHROPIC_AUTH_TOKEN"))
        return not (any(keys) or self.clouds or self.helpers or self.account.get("primaryApiKey"))

    def environment(self) -> dict[str, str]:
        return child_environment() | self.variables

    def readable(self) -> list[Path]:
        words = [word.strip("'\"") for helper in self.helpers.values() for word in str(helper).split()]
        return [
            *(Path.home() / _CLOUDS[cloud][1] for cloud in self.clouds),
            *(Path(self.variables[name]) for name in _FILE_VARIABLES if name in self.variables),
            *(Path(word).expanduser() for word in words if word.startswith(("/", "~/"))),
        ]


def _read(path: Path) -> dict[str, Any]:
    try:
        return parse_line(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):  # Claude Code goes on without such a file too.
        return {}
