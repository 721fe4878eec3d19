"""OpenCode."""

import json
import os
import re
import shutil
import sqlite3
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any

import anyio
import json5

from skill_evals_runner.agents import headless
from skill_evals_runner.agents.base import Agent, Run
from skill_evals_runner.agents.grants import ToolGrants, grants_for
from skill_evals_runner.agents.headless import AgentCli, Record, pick
from skill_evals_runner.agents.recorder import EventRecorder
from skill_evals_runner.events import Usage
from skill_evals_runner.job import AgentError, AgentInfo, AgentSpec
from skill_evals_runner.processes.environment import at_home, endpoint, named_variables
from skill_evals_runner.secrets.redaction import conceal

OPENCODE = AgentCli(
    "OpenCode",
    "opencode",
    "opencode-ai",
    "Run `opencode auth login`, or set the provider's API key variable.",
    switches={f"OPENCODE_DISABLE_{what}": "1" for what in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD")},
)
_RUN = ("run", "--format", "json", "--pure", "--auto", "--print-logs", "--log-level", "ERROR")
_TOOLS = {
    "Read": ["read"],
    "Glob": ["glob", "list"],
    "Grep": ["grep"],
    "Write": ["edit"],
    "Edit": ["edit"],
    "Bash": ["bash"],
    "TodoWrite": ["todowrite"],
    "WebFetch": ["webfetch"],
    "WebSearch": ["websearch"],
    "Task": ["task"],
    "Skill": ["skill"],
}
# Other providers read PROVIDER_API_KEY and PROVIDER_BASE_URL.
_VARIABLES = {
    "google": ("GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"),
    "amazon-bedrock": ("AWS_*",),
    "azure": ("AZURE_RESOURCE_NAME",),
}
_HOSTS = {
    "google": ["generativelanguage.googleapis.com"],
    "amazon-bedrock": ["bedrock*.amazonaws.com"],
    "azure": ["*.openai.azure.com"],
    "openai": ["api.openai.com", "chatgpt.com", "auth.openai.com"],
    "opencode": ["opencode.ai"],
    "openrouter": ["openrouter.ai"],
}
_refreshing: set[str] = set()
"""The providers whose expired login a run of this process is refreshing."""


class OpenCode(Agent):
    """The adapter that runs `opencode run` once for each user turn."""

    @asynccontextmanager
    async def prepare(self, spec: AgentSpec) -> AsyncIterator[tuple[AgentSpec, AgentInfo]]:
        version = await OPENCODE.ask("--version")
        user = _user_config()
        model = _model(spec, user)
        provider, _, name = model.partition("/")
        details = {"provider": provider} | endpoint(_base_url(user, provider))
        yield spec.model_copy(update={"model": model}), AgentInfo(version=version, model=name, details=details)

    async def inspect_set_up(self, spec: AgentSpec) -> str:
        user = _user_config()
        provider = _model(spec, user).partition("/")[0]
        saved = headless.read_config(_user_folder("DATA", ".local/share") / "auth.json", json.loads)
        sources = [*named_variables([f"{_prefix(provider)}_API_KEY", *_VARIABLES.get(provider, ())])]
        if provider in saved:
            sources.append("a saved login")
        if provider in user.get("provider", {}):
            sources.append("the provider's configuration")
        if not sources and provider != "opencode":  # Its own provider has models that need no key.
            raise AgentError("auth", f"OpenCode has no login for {provider}. {OPENCODE.login}")
        _require_ripgrep()
        return ", ".join(sources)

    def model_hosts(self, spec: AgentSpec) -> list[str]:
        user = _user_config()
        provider = _model(spec, user).partition("/")[0]
        if url := _base_url(user, provider):
            return [url]
        listed = headless.read_config(_user_folder("CACHE", ".cache") / "models.json", json.loads).get(provider, {})
        hosts = list(_HOSTS.get(provider, [f"api.{provider}.com"]))
        if listed.get("api"):
            hosts.append(listed["api"])
        return hosts

    async def converse(self, run: Run) -> None:
        home = run.scratch / "home"
        user = _user_config()
        model = _model(run.job.agent, user)
        provider, _, name = model.partition("/")
        grants = grants_for(run, OPENCODE.title, _TOOLS)
        login = {"provider": pick(user.get("provider", {}), provider), "enabled_providers": [provider], "model": model}
        headless.conceal_keys(login)
        headless.write_private(run.scratch / "opencode.json", json.dumps(login | _settings(run, grants)))
        data = home / ".local/share/opencode"
        cache = _user_folder("CACHE", ".cache")
        auth = headless.link_files(_user_folder("DATA", ".local/share"), data, "auth.json")
        _spare_downloads(home, cache)
        if grants.tools:
            _require_ripgrep()
        keys = [f"{_prefix(provider)}_API_KEY", f"{_prefix(provider)}_BASE_URL", *_VARIABLES.get(provider, ())]
        env = named_variables(keys) | headless.scratch_variables(home) | dict(OPENCODE.switches)
        env["OPENCODE_CONFIG"] = str(run.scratch / "opencode.json")
        session = _OpenCodeSession(run, name, data)
        async for prompt in run.turns():
            # Without a title, it asks the model for one and reports no tokens for that.
            thread = ["--session", session.id] if session.id else ["--title", "run"]
            argv = [OPENCODE.locate(), *_RUN, "--dir", str(run.folder), *thread]
            spawn = run.spawn(argv, env=env, readable=[cache], writable=auth)
            async with _alone_while_expired(data / "auth.json", provider), spawn as child:
                await child.send(prompt)
                async for line in child.lines():
                    session.on_output(headless.parse_line(line))
                    if run.out_of_turns:
                        break
            session.end_turn(child.stderr)


def _require_ripgrep() -> None:
    if not (shutil.which("rg") or shutil.which("rg", path=_user_folder("CACHE", ".cache") / "bin")):
        raise AgentError("unavailable", "OpenCode needs ripgrep to load a skill. Install it, so `rg` is on PATH.")


def _base_url(user: Record, provider: str) -> str | None:
    url = user.get("provider", {}).get(provider, {}).get("options", {}).get("baseURL")
    return url or os.environ.get(f"{_prefix(provider)}_BASE_URL")


def _prefix(provider: str) -> str:
    return re.sub(r"\W", "_", provider).upper()


def _user_folder(kind: str, default: str) -> Path:
    return headless.user_folder(f"XDG_{kind}_HOME", default) / "opencode"


def _expired(auth: Path, provider: str) -> bool:
    # It writes the file in place, so a reader may find half of it. A login that never expires says 0.
    stored = headless.parse_line(auth.read_bytes()) if auth.is_file() else {}
    return bool(0 < stored.get(provider, {}).get("expires", 0) < time.time() * 1000)


@asynccontextmanager
async def _alone_while_expired(auth: Path, provider: str) -> AsyncIterator[None]:
    """While a login has expired, one run goes ahead to refresh it. Several would each spend the same refresh token."""
    while provider in _refreshing and _expired(auth, provider):
        await anyio.sleep(0.1)
    with ExitStack() as stack:
        if _expired(auth, provider):
            _refreshing.add(provider)
            stack.callback(_refreshing.discard, provider)
        yield


def _spare_downloads(home: Path, cache: Path) -> None:
    """Give a fresh home what it would fetch: the list of models, ripgrep and, even with --pure, the plugin package."""
    for name in ("models.json", "bin/rg", "bin/rg.exe"):
        if (cache / name).is_file():
            headless.link(home / ".cache/opencode" / name, cache / name)
    (home / ".config/opencode/node_modules").mkdir(parents=True)
    installed = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    headless.write_private(home / ".config/opencode/package-lock.json", json.dumps(installed))


def _user_config() -> Record:
    """The user's model and providers, from each file that OpenCode would read."""
    folder = _user_folder("CONFIG", ".config")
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
        text = str(headless.read_config(path, lambda text: {"text": text.strip()}).get("text", ""))
        conceal(text)
        return text

    if isinstance(value, dict):
        return {key: _resolve(item, folder) for key, item in value.items()}
    return re.sub(r"\{(env|file):([^}]+)\}", fill, value) if isinstance(value, str) else value


def _model(spec: AgentSpec, user: Record) -> str:
    """The model, which must be named. Left to itself, OpenCode would send the skill to any free hosted model."""
    model = str(spec.model or user.get("model", ""))
    if "/" not in model:
        had = f"not {model!r}" if model else "and its configuration names none"
        why = f"OpenCode needs a model as PROVIDER/MODEL, {had}. Try --agent opencode:openai/gpt-5.5."
        raise AgentError("model", why)
    return model


def _settings(run: Run, grants: ToolGrants) -> Record:
    # The last rule that matches wins. Nothing is left at "ask", which ends a run with no answer and exit 0.
    permission: Record = {"*": "deny"} | {name: "allow" for tool in sorted(grants.tools) for name in _TOOLS[tool]}
    if grants.commands:
        permission["bash"] = {"*": "deny"} | dict.fromkeys(grants.commands, "allow")
    if grants.tools:
        permission |= {"skill": {"*": "allow", "customize-opencode": "deny"}, "invalid": "allow", "doom_loop": "allow"}
        permission["external_directory"] = "allow" if "Bash" in grants.tools else "deny"
    if "Task" in grants.tools:
        run.note("OpenCode reports neither the tokens nor the tool calls of its subagents.")
    permission |= {f"{name}_*": "allow" for name in grants.servers}
    servers = {name: _server(server) for name, server in grants.servers.items()}
    return {"permission": permission, "mcp": servers, "autoupdate": False, "share": "disabled", "snapshot": False}


def _server(server: Record) -> Record:
    if "url" in server:
        return {"type": "remote", "oauth": False} | pick(server, "url", "headers")
    command = [server["command"], *server.get("args", [])]
    return {"type": "local", "command": command, "environment": server.get("env", {})}


class _OpenCodeSession:
    """Turns the output of one run into events."""

    def __init__(self, run: Run, model: str, data: Path) -> None:
        self.run = run
        self.model = model
        self.data = data
        self.recorder = EventRecorder(run)
        self.id = ""
        self._reason: str | None = None
        self._error: Record = {}

    def on_output(self, event: Record) -> None:
        self.id = self.id or event.get("sessionID", "")
        match event:
            case {"type": "step_start"}:
                self._reason = None
                self.recorder.begin_step()
            case {"type": "text", "part": {"text": text}}:
                self.recorder.text(text)
            case {"type": "tool_use", "part": part}:
                self._call(part)
                self._result(part)
            case {"type": "step_finish", "part": part}:
                self._finish(part)
            case {"type": "error", "error": error}:
                self._error = self._error or error

    def _call(self, part: Record) -> None:
        name = part["tool"]
        arguments = part["state"].get("input", {})
        self.recorder.call(part["callID"], name, arguments)

    def _result(self, part: Record) -> None:
        state = part["state"]
        error = state.get("error", "")
        denied = part["tool"] == "invalid" and "unavailable tool" in state.get("output", "")
        denied |= bool(re.match(r"The user (has specified a rule|rejected)|Model tried to call unavailable", error))
        failed = bool(error or state.get("metadata", {}).get("exit")) or part["tool"] == "invalid"
        self.recorder.result(part["callID"], error or state.get("output", ""), is_error=failed, denied=denied)

    def _finish(self, part: Record) -> None:
        used = part["tokens"]
        usage = Usage(
            model=self.model,
            input_tokens=used["input"],
            output_tokens=used["output"] + used["reasoning"],
            cache_read_tokens=used["cache"]["read"],
            cache_write_tokens=used["cache"]["write"],
            cost_usd=part.get("cost") or None,  # It says 0 for a model whose price it does not know.
            step=self.recorder.step,
        )
        self.run.emit(usage)
        self.recorder.announce_loads()
        self._reason = part["reason"]
        if self._reason == "tool-calls":
            self.recorder.stop_at_limit()

    def _unfinished_calls(self) -> list[Record]:
        """The calls that were still running, from OpenCode's database.

        A call is printed only when it ends, so nothing else tells a run stuck in a command from a silent model.
        """
        query = "SELECT data FROM part WHERE session_id = ? AND json_extract(data, '$.state.status') = 'running'"
        for path in self.data.glob("opencode*.db"):
            with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as database:
                return [json.loads(data) for (data,) in database.execute(query, [self.id])]
        return []

    def end_turn(self, stderr: str) -> None:
        """Emit the turn's answer, or raise the reason why there is none."""
        reason = self._reason
        self._reason = None
        if reason is None:
            for part in self._unfinished_calls():
                self._call(part)
        self.recorder.announce_loads()
        self.run.throttled |= bool(re.search(r"APICallError: .*(rate.limit|too many|overloaded)", stderr, re.I))
        if self.run.out_of_turns:
            return
        if self._error:
            raise _explain(self._error, stderr)
        if reason not in ("stop", "length"):
            raise OPENCODE.failure(f"it ended before its model had answered. {stderr}")
        self.recorder.end_turn()


def _explain(error: Record, log: str) -> AgentError:
    data = error.get("data", {})
    said = data.get("message") or error.get("name", "")
    if "ref" in data:  # The event only says to look in the log.
        cause = re.search(rf'ref={re.escape(data["ref"])} error="(?:\w+Error: )?(.*?)" ', log)
        if cause:
            said = cause[1]
    if error.get("name") == "ProviderAuthError":
        return OPENCODE.failure(said, kind="auth")
    if "Model not found" in said:
        return OPENCODE.failure(f"{said} A provider without a login has no models.", kind="model")
    return OPENCODE.failure(said, data.get("statusCode"), "server" if error.get("name") == "APIError" else "crash")
