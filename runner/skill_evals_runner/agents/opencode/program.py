"""The `opencode` program: its folders, what it needs beside it, and what its failures mean."""

import json
import re
import shutil
from pathlib import Path

from skill_evals_runner.agents import headless
from skill_evals_runner.agents.headless import AgentCli, Record
from skill_evals_runner.agents.recorder import model_refused
from skill_evals_runner.job import AgentError, ErrorKind

OPENCODE = AgentCli(
    "OpenCode",
    "opencode",
    "opencode-ai",
    "Run `opencode auth login`, or set the provider's API key variable.",
    switches={f"OPENCODE_DISABLE_{what}": "1" for what in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD")},
)
OVERFLOW = "ContextOverflowError"


def user_folder(kind: str, default: str) -> Path:
    return headless.user_folder(f"XDG_{kind}_HOME", default) / "opencode"


def user_cache() -> Path:
    return user_folder("CACHE", ".cache")


def require_ripgrep() -> None:
    if not (shutil.which("rg") or shutil.which("rg", path=user_cache() / "bin")):
        raise AgentError("unavailable", "OpenCode needs ripgrep to load a skill. Install it, so `rg` is on PATH.")


def spare_downloads(home: Path) -> None:
    """Give a fresh home what it would fetch: the list of models, ripgrep and, even with --pure, the plugin package."""
    cache = user_cache()
    for name in ("models.json", "bin/rg", "bin/rg.exe"):
        if (cache / name).is_file():
            headless.link(home / ".cache/opencode" / name, cache / name)
    (home / ".config/opencode/node_modules").mkdir(parents=True)
    installed = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    headless.write_private(home / ".config/opencode/package-lock.json", json.dumps(installed))


def lasting_failure(log: str) -> AgentError | None:
    """A failure in the log that no retry mends, such as spent credit. OpenCode would try for over a minute."""
    for said in re.findall(r'message="stream error".*APICallError: (.*)"', log):
        error = OPENCODE.failure(said)
        if error.failure.kind in ("billing", "usage_limit"):
            return error
    return None


def explain(error: Record, log: str) -> AgentError:
    """The error for one of OpenCode's error events. `log` is its standard error."""
    name = error.get("name", "")
    data = error.get("data", {})
    said = data.get("message") or name
    if "ref" in data:  # The event only says to look in the log.
        cause = re.search(rf'ref={re.escape(data["ref"])} error="(?:\w+Error: )?(.*?)" ', log)
        if cause:
            said = cause[1]
    if name == "ContentFilterError":
        return model_refused(said)
    if name == OVERFLOW:
        return OPENCODE.failure(said, kind="request")
    if name == "ProviderAuthError":
        return OPENCODE.failure(said, kind="auth")
    if "Model not found" in said:
        return OPENCODE.failure(f"{said} A provider without a login has no models.", kind="model")
    kind: ErrorKind = "server" if name == "APIError" else "crash"
    return OPENCODE.failure(said, data.get("statusCode"), kind, body=data.get("responseBody", ""))
