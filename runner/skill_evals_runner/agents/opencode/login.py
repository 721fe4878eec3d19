"""What a run takes from the user's own OpenCode: the model, its provider's configuration, and that one login."""

import json
import os
import re
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import anyio
import json5

from skill_evals_runner.agents import headless
from skill_evals_runner.agents.headless import Record, pick
from skill_evals_runner.agents.opencode.program import user_folder
from skill_evals_runner.job import AgentError, AgentSpec
from skill_evals_runner.processes.environment import at_home
from skill_evals_runner.secrets.redaction import conceal

_refreshing: set[str] = set()
"""The providers whose expired login a run of this process is refreshing."""


def user_config() -> Record:
    """The user's model and providers, from each file that OpenCode would read."""
    folder = user_folder("CONFIG", ".config")
    paths = [folder / name for name in ("config.json", "opencode.json", "opencode.jsonc")]
    if named := os.environ.get("OPENCODE_CONFIG"):
        paths.append(Path(named))
    merged: Record = {}
    for path in paths:
        config = _resolve(pick(headless.read_config(path, json5.loads), "model", "provider"), path.parent)
        merged |= config | {"provider": merged.get("provider", {}) | config.get("provider", {})}
    return merged


def _resolve(value: Any, folder: Path) -> Any:
    """Fill in `{env:NAME}` and `{file:PATH}`, which a run could not reach."""

    def fill(match: re.Match[str]) -> str:
        if match[1] == "env":
            return os.environ.get(match[2], "")
        path = folder / at_home(match[2])
        text = headless.read_text(path).strip()
        conceal(text)
        return text

    if isinstance(value, dict):
        return {key: _resolve(item, folder) for key, item in value.items()}
    return re.sub(r"\{(env|file):([^}]+)\}", fill, value) if isinstance(value, str) else value


def chosen_model(spec: AgentSpec, user: Record) -> str:
    """The model, which must be named. Left to itself, OpenCode would send the skill to any free hosted model."""
    model = str(spec.model or user.get("model", ""))
    if "/" not in model:
        had = f"not {model!r}" if model else "and its configuration names none"
        why = f"OpenCode needs a model as PROVIDER/MODEL, {had}. Try --agent opencode:openai/gpt-5.5."
        raise AgentError("model", why)
    return model


def saved_login(provider: str) -> Record:
    """What `opencode auth login` stored for a provider, or nothing."""
    logins = headless.read_config(user_folder("DATA", ".local/share") / "auth.json", json.loads)
    return dict(logins.get(provider, {}))


def lend(provider: str, data: Path) -> list[Path]:
    """Put the provider's saved login in a run's `data` folder. Returns the user's files that the run must write.

    A key is copied by itself, so that the run has no other provider's. A login that OpenCode renews must be the
    user's own file, or the renewal would log them out.
    """
    login = saved_login(provider)
    if login.get("type") == "oauth":
        return headless.link_files(user_folder("DATA", ".local/share"), data, "auth.json")
    if login:
        headless.conceal_keys(login)
        headless.write_private(data / "auth.json", json.dumps({provider: login}))
    return []


def _expired(auth: Path, provider: str) -> bool:
    # It writes the file in place, so a reader may find half of it. A login that never expires says 0.
    stored = headless.parse_line(auth.read_bytes()) if auth.is_file() else {}
    return bool(0 < stored.get(provider, {}).get("expires", 0) < time.time() * 1000)


@asynccontextmanager
async def alone_while_expired(auth: Path, provider: str) -> AsyncIterator[None]:
    """While a login has expired, one run goes ahead to refresh it. Several would each spend the same refresh token."""
    while provider in _refreshing and _expired(auth, provider):
        await anyio.sleep(0.1)
    with ExitStack() as stack:
        if _expired(auth, provider):
            _refreshing.add(provider)
            stack.callback(_refreshing.discard, provider)
        yield
