"""Google's Gemini CLI."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import json5
import tomli_w

from skill_evals_runner.agents import headless
from skill_evals_runner.agents.base import Agent, Run
from skill_evals_runner.agents.grants import ToolGrants, grants_for
from skill_evals_runner.agents.headless import AgentCli, Record, SessionLogs, pick, text_of
from skill_evals_runner.agents.recorder import EventRecorder
from skill_evals_runner.events import Usage
from skill_evals_runner.job import AgentError, AgentInfo, AgentSpec
from skill_evals_runner.processes.environment import endpoint

GEMINI = AgentCli(
    "Gemini CLI",
    "gemini",
    "@google/gemini-cli",
    "Set GEMINI_API_KEY, or run `gemini` and sign in.",
    switches={"GEMINI_CLI_NO_RELAUNCH": "true", "GEMINI_CLI_TRUST_WORKSPACE": "true", "NO_BROWSER": "true"},
)
_LOGIN_FILES = ("oauth_creds.json", "google_accounts.json", "gemini-credentials.json", ".env")
_SHELL = "run_shell_command"
_TOOLS = {
    "Read": ["read_file", "read_many_files"],
    "Glob": ["glob", "list_directory"],
    "Grep": ["grep_search"],
    "Write": ["write_file"],
    "Edit": ["replace"],
    "Bash": [_SHELL, "list_background_processes", "read_background_output"],
    "TodoWrite": ["write_todos", "update_topic"],
    "WebFetch": ["web_fetch"],
    "WebSearch": ["google_web_search"],
    "Task": ["invoke_agent"],
    "Skill": ["activate_skill"],
}
_BAD_LOGIN = 41
_BAD_INPUT = 42
_BAD_SETTINGS = 52
_OUT_OF_TURNS = 53


class Gemini(Agent):
    """The adapter that runs `gemini` once for each user turn."""

    variables = (
        *("GEMINI_API_KEY*", "GEMINI_MODEL", "GEMINI_CLI_CUSTOM_HEADERS", "GEMINI_FORCE_*", "GOOGLE_API_KEY"),
        *("GOOGLE_*_BASE_URL", "GOOGLE_GENAI_*", "GOOGLE_CLOUD_*", "GOOGLE_APPLICATION_CREDENTIALS"),
    )

    @asynccontextmanager
    async def prepare(self, spec: AgentSpec) -> AsyncIterator[tuple[AgentSpec, AgentInfo]]:
        version = await GEMINI.ask("--version")
        user = _user_settings()
        url = os.environ.get("GOOGLE_GEMINI_BASE_URL")
        kind = _login_type(user)
        if not (kind or url or os.environ.get("GOOGLE_GENAI_USE_GCA") or (_user_home() / ".env").is_file()):
            raise GEMINI.failure("it has no login.", kind="auth")
        details = endpoint(url)
        if kind:
            details["login"] = kind
        model = spec.model or os.environ.get("GEMINI_MODEL") or user.get("model", {}).get("name")
        info = AgentInfo(version=version, model=model, reports_cost=False, details=details)
        yield spec.model_copy(update={"model": model}), info

    async def inspect_set_up(self, spec: AgentSpec) -> str | None:
        has_key = os.environ.get("GEMINI_API_KEY")
        saved = [name for name in _LOGIN_FILES if (_user_home() / name).is_file()]
        if _login_type(_user_settings()) in ("gemini-api-key", "oauth-personal") and not (has_key or saved):
            raise GEMINI.failure("its settings name a way to log in, but there is no key or saved login.", kind="auth")
        return None  # `prepare` gives the kind of login among its details.

    def model_hosts(self, spec: AgentSpec) -> list[str]:
        services = ("generativelanguage", "cloudcode-pa", "*aiplatform", "oauth2", "www")
        return [*super().model_hosts(spec), *(f"{service}.googleapis.com" for service in services)]

    async def converse(self, run: Run) -> None:
        home = run.scratch / "home"
        session = _GeminiSession(run, SessionLogs(home / ".gemini" / "tmp", "*/chats/*.jsonl"))
        grants = grants_for(run, GEMINI.title, _TOOLS)
        login = _login_type(_user_settings())
        settings = _settings(run, grants, login, session.recorder.limit)
        headless.write_private(home / ".gemini" / "settings.json", json.dumps(settings))
        headless.write_private(home / ".gemini" / "policies" / "tools.toml", tomli_w.dumps({"rule": _rules(grants)}))
        # Google's refresh tokens can be used again, so a run need not write a refreshed login back.
        files = headless.link_files(_user_home(), home / ".gemini", *_LOGIN_FILES)
        if login == "vertex-ai":
            default = ".config/gcloud/application_default_credentials.json"
            files.append(headless.user_folder("GOOGLE_APPLICATION_CREDENTIALS", default))
        model = [f"--model={run.job.agent.model}"] if run.job.agent.model else []
        env = {**GEMINI.switches, "GEMINI_CLI_HOME": str(home)}
        async for prompt in run.turns():
            resume = ["--resume", session.id] if session.id else []
            # Only `yolo` offers the skill tool. The policy outranks it.
            argv = [GEMINI.locate(), "--output-format", "stream-json", "--approval-mode", "yolo", *model, *resume]
            async with run.spawn(argv, env=env, readable=files) as child:
                await child.send(prompt)
                await headless.follow(child, session.on_output, session.poll)
                code = await child.wait()
            session.end_turn(code, child.stderr)


def _user_home() -> Path:
    return headless.user_folder("GEMINI_CLI_HOME", "") / ".gemini"


def _user_settings() -> Record:
    return headless.read_config(_user_home() / "settings.json", json5.loads)


def _login_type(user: Record) -> str | None:
    """How the user logs in. None leaves it to Gemini CLI, which also reads its `.env`."""
    if chosen := user.get("security", {}).get("auth", {}).get("selectedType"):
        return str(chosen)
    if os.environ.get("GOOGLE_GENAI_USE_VERTEXAI") == "true":
        return "vertex-ai"
    return "gemini-api-key" if os.environ.get("GEMINI_API_KEY") else None


def _settings(run: Run, grants: ToolGrants, login: str | None, turns: int) -> Record:
    needed = [*run.job.pass_env, *run.job.needs.env]
    security: Record = {"environmentVariableRedaction": {"enabled": True, "allowed": needed}}
    if login:
        security["auth"] = {"selectedType": login}
    return {
        # Ten attempts, the default, take four minutes.
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False, "maxAttempts": 3},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "security": security,
        "advanced": {"ignoreLocalEnv": True},
        "model": {"maxSessionTurns": turns},
        "skills": {"disabled": sorted({"skill-creator", "antigravity-support"} - {s.name for s in run.job.skills})},
        "mcpServers": {
            name: pick(server, "type", "command", "args", "env", "url", "headers")
            for name, server in grants.servers.items()
        },
    }


def _rules(grants: ToolGrants) -> list[Record]:
    """The policy that denies every tool but those that were granted."""
    allowed = [name for tool in sorted(grants.tools) for name in _TOOLS[tool]]
    if grants.servers:
        allowed.append("mcp_*")
    allow = {"decision": "allow", "priority": 200, "allowRedirection": True, "allowCommandSubstitution": True}
    rules: list[Record] = [{"toolName": "*", "decision": "deny", "priority": 100}]
    rules += [{"toolName": name} | allow for name in allowed]
    rules += [{"toolName": _SHELL, "commandPrefix": rule.partition("*")[0].strip()} | allow for rule in grants.commands]
    return rules


class _GeminiSession:
    """Turns one run's session log into events.

    Gemini CLI's own output has no model turns, no tokens for an unfinished run, and only abridged results.
    """

    def __init__(self, run: Run, logs: SessionLogs) -> None:
        self.run = run
        self.logs = logs
        self.recorder = EventRecorder(run)
        self.id = ""
        self._result: Record = {}
        self._seen: set[tuple[str, str]] = set()
        self._counted: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def on_output(self, event: Record) -> None:
        self.run.progress()
        if event.get("type") == "init":
            self.id = event["session_id"]
        elif event.get("type") == "result":
            self._result = event

    def poll(self) -> bool:
        for record, _ in self.logs.new_records():
            if record.get("type") == "gemini":
                self._reply(record)
        return False

    def _is_new(self, kind: str, id: str) -> bool:
        """Whether this is seen for the first time. The log repeats a message each time that it grows."""
        new = (kind, id) not in self._seen
        self._seen.add((kind, id))
        return new

    def _reply(self, message: Record) -> None:
        if self._is_new("message", message["id"]):
            self.recorder.begin_step()
            self.recorder.text(text_of(message.get("content")))
        if message.get("tokens") and self._is_new("tokens", message["id"]):
            self._usage(message["model"], Counter(pick(message["tokens"], "input", "cached", "total")))
        for call in message.get("toolCalls", []):
            id = call["id"]
            name = call["name"]
            arguments = call.get("args", {})
            if self._is_new("call", id):
                self.recorder.call(id, name, arguments)
            if call.get("status") in ("success", "error", "cancelled") and self._is_new("result", id):
                self._outcome(call)
        self.recorder.announce_loads()

    def _outcome(self, call: Record) -> None:
        replies = [part.get("functionResponse", {}).get("response", {}) for part in call.get("result") or []]
        output = "\n".join(str(reply.get("output") or reply.get("error") or "") for reply in replies)
        refused = call["status"] != "success"
        denied = refused and re.match(r'Tool "\S+" not found|Tool execution denied|Path not in workspace', output)
        failed = call["name"] == _SHELL and re.search(r"^Exit Code: [^0]", output, re.M)
        self.recorder.result(call["id"], output, is_error=refused or bool(failed), denied=bool(denied))

    def _usage(self, model: str, used: Counter[str]) -> None:
        self._counted[model] += used
        usage = Usage(
            model=model,
            input_tokens=max(0, used["input"] - used["cached"]),
            output_tokens=max(0, used["total"] - used["input"]),  # Only the total has the reasoning.
            cache_read_tokens=used["cached"],
            step=self.recorder.step or None,
        )
        self.run.emit(usage)

    def end_turn(self, code: int, stderr: str) -> None:
        """Emit the usage that the log lacked and the turn's answer, or raise the reason why there is none."""
        result = self._result
        self._result = {}
        # The router's requests and those of subagents are in the totals alone.
        for model, stats in result.get("stats", {}).get("models", {}).items():
            total = Counter(input=stats["input_tokens"], cached=stats["cached"], total=stats["total_tokens"])
            if rest := total - self._counted[model]:
                self._usage(model, rest)
        self._counted.clear()
        self.run.throttled |= bool(re.search(r"status:? (429|529)\b", stderr))
        if code == _OUT_OF_TURNS:
            self.run.out_of_turns = True
        elif result.get("status") == "success":
            self.recorder.end_turn()
        else:
            raise _explain(code, result, stderr)


def _explain(code: int, result: Record, stderr: str) -> AgentError:
    said = result.get("error", {}).get("message") or stderr
    if code == _BAD_LOGIN:
        return GEMINI.failure(said, kind="auth")
    if code in (_BAD_INPUT, _BAD_SETTINGS):
        return GEMINI.failure(said, kind="request")
    if not result:
        return GEMINI.failure(said)
    if "ModelNotFoundError" in stderr:
        return GEMINI.failure(said, kind="model")
    # The exit code is the HTTP status modulo 256.
    return GEMINI.failure(said, code + 256 if code >= 400 - 256 else None, "server")
