"""The user's custom provider or GitHub login, as the variables that hand it to a run."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import json5

from skill_evals_runner.agents import headless
from skill_evals_runner.agents.copilot.program import COPILOT
from skill_evals_runner.agents.headless import Record
from skill_evals_runner.processes.environment import named_variables
from skill_evals_runner.processes.process import run_command
from skill_evals_runner.secrets.redaction import conceal

BASE_URL = "COPILOT_PROVIDER_BASE_URL"
MODEL_VARIABLES = ("COPILOT_PROVIDER_MODEL_ID", "COPILOT_PROVIDER_WIRE_MODEL")
"""What a custom provider's model is known as. They outrank `--model`."""

_TOKEN = "COPILOT_GITHUB_TOKEN"
_KEY = "COPILOT_PROVIDER_API_KEY"
_KEY_COMMAND = "COPILOT_PROVIDER_API_KEY_COMMAND"
_KEYCHAIN_SERVICE = "copilot-cli"
_COMMAND_SECONDS = 60

_from_keychain: dict[str, str] = {}
"""The token of each account that has been looked up. The system may ask the user's leave for every look-up."""


@dataclass(frozen=True)
class CopilotLogin:
    """What a run needs in order to reach its model. Copilot CLI keeps these variables from its own shell."""

    variables: dict[str, str]
    source: str
    """Where it comes from, without any secret."""


def user_settings() -> Record:
    return _user_file("settings.json")


def github_host() -> str:
    """The GitHub host of the login, which differs from github.com for an enterprise with data residency."""
    named = os.environ.get("COPILOT_GH_HOST") or os.environ.get("GH_HOST")
    host = named or _user_file("config.json").get("lastLoggedInUser", {}).get("host", "github.com")
    return str(urlsplit(host).netloc or host)


async def find_login(model: str | None) -> CopilotLogin:
    """The login that Copilot CLI would use in the user's terminal. Raises `AgentError` if there is none.

    It is looked up here because a run has neither the user's home nor their keychain.
    """
    if os.environ.get(BASE_URL):
        return await _custom_provider(model)
    source, token = await _github_token()
    conceal(token)
    return CopilotLogin({_TOKEN: token, "COPILOT_GH_HOST": github_host()}, source)


async def _custom_provider(model: str | None) -> CopilotLogin:
    variables = named_variables(["COPILOT_PROVIDER_*"])
    usual_model = os.environ.get("COPILOT_MODEL") or variables.get("COPILOT_PROVIDER_MODEL_ID")
    if usual_model and model != usual_model:  # Or the usual model would answer under this one's name.
        variables = {name: value for name, value in variables.items() if name not in MODEL_VARIABLES}
    headers = variables.get("COPILOT_PROVIDER_HEADERS", "").replace("\\n", "\n").splitlines()
    headless.conceal_keys({name: value.strip() for name, _, value in (header.partition(":") for header in headers)})
    if command := variables.pop(_KEY_COMMAND, None):
        variables[_KEY] = await _printed_by(command)
        if not variables[_KEY]:
            raise COPILOT.failure(f"{_KEY_COMMAND} gave no key.", kind="auth")
        conceal(variables[_KEY])
        return CopilotLogin(variables, _KEY_COMMAND)
    keys = [name for name in ("COPILOT_PROVIDER_BEARER_TOKEN", _KEY) if variables.get(name)]
    return CopilotLogin(variables, keys[0] if keys else "a custom provider, with no key")


async def _github_token() -> tuple[str, str]:
    """Where the token is, and the token. The places are tried in Copilot CLI's own order."""
    for name in (_TOKEN, "GH_TOKEN", "GITHUB_TOKEN"):
        if token := os.environ.get(name):
            return name, token
    config = _user_file("config.json")
    if user := config.get("lastLoggedInUser"):
        account = f"{user.get('host')}:{user.get('login')}"
        if token := config.get("authTokens", {}).get(account, {}).get("token"):
            return str(_user_home() / "config.json"), token
        if account not in _from_keychain:
            _from_keychain[account] = await _printed_by(_keychain_command(account))
        if token := _from_keychain[account]:
            return "the system's keychain", token
    if token := await _printed_by(["gh", "auth", "token", "--hostname", github_host()]):
        return "the GitHub CLI's login", token
    raise COPILOT.failure(f"it has no login, and {BASE_URL} names no provider.", kind="auth")


def _keychain_command(account: str) -> list[str]:
    if sys.platform == "darwin":
        return ["security", "find-generic-password", "-s", _KEYCHAIN_SERVICE, "-a", account, "-w"]
    return ["secret-tool", "lookup", "service", _KEYCHAIN_SERVICE, "username", account]


async def _printed_by(command: Sequence[str] | str) -> str:
    """What a command prints in the user's own environment, or nothing if it fails or is not installed."""
    done = await run_command(command, cwd=Path.cwd(), env=os.environ, timeout=_COMMAND_SECONDS)
    return done.stdout.strip() if done.code == 0 else ""


def _user_home() -> Path:
    return headless.user_folder("COPILOT_HOME", ".copilot")


def _user_file(name: str) -> Record:
    return headless.read_config(_user_home() / name, json5.loads)
