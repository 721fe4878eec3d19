"""OpenAI's Codex CLI."""

import re
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import tomli_w

from skill_evals_runner.agents import headless
from skill_evals_runner.agents.base import Agent, Run
from skill_evals_runner.agents.codex.login import ADVICE, find_login, user_config, user_home
from skill_evals_runner.agents.grants import READING, ToolGrants, grants_for
from skill_evals_runner.agents.headless import AgentCli, Record, SessionLogs, pick, text_of
from skill_evals_runner.agents.lending import lend
from skill_evals_runner.agents.recorder import EventRecorder
from skill_evals_runner.events import SkillLoad, Usage
from skill_evals_runner.job import AgentError, AgentInfo, AgentSpec, Bundle
from skill_evals_runner.processes.environment import endpoint

CODEX = AgentCli("Codex", "codex", "@openai/codex", ADVICE, switches={})
_DESCRIPTIONS = "skill_descriptions"
_LONGEST_DESCRIPTION = 1024
_FEATURES_OFF = (
    *("plugins", "apps", "hooks", "memories", "goals", "daemon_auto_start", "api_key_model_discovery"),
    *("image_generation", "skill_mcp_dependency_install", "unbounded_connection_retries"),
)
_TOOLS = (*READING, "Write", "Edit", "Bash", "TodoWrite", "WebSearch", "Task")


class Codex(Agent):
    """The adapter that runs `codex exec` once for each user turn."""

    @asynccontextmanager
    async def prepare(self, spec: AgentSpec) -> AsyncIterator[tuple[AgentSpec, AgentInfo]]:
        version = (await CODEX.ask("--version")).split()[-1]
        user = user_config()
        login = find_login().config
        shown = spec.options.get(_DESCRIPTIONS)
        if shown not in (None, "shown", "hidden"):
            raise AgentError("unavailable", f"--agent-option {_DESCRIPTIONS} is `shown` or `hidden`, not {shown!r}.")
        if shown is None:
            omits = re.search(r"^omit_skill_descriptions\s.*\strue$", await CODEX.ask("features", "list"), re.M)
            shown = "hidden" if omits and user.get("features", {}).get("omit_skill_descriptions", True) else "shown"
        details = {_DESCRIPTIONS: shown} | endpoint(_base_url(login))
        details |= pick(login, "model_reasoning_effort", "model_verbosity")
        model = spec.model or login.get("model")
        ready = spec.model_copy(update={"model": model, "options": spec.options | {_DESCRIPTIONS: shown}})
        yield ready, AgentInfo(version=version, model=model, reports_cost=False, details=details)

    async def inspect_set_up(self, spec: AgentSpec) -> str | None:
        login = find_login()
        key = _provider(login.config).get("env_key")
        if key and key not in login.keys:
            raise AgentError("auth", f"Codex's provider takes its key from {key}, which is not set. Export it.")
        if login.file:
            return str(login.file)
        return ", ".join(login.keys) or None

    def model_hosts(self, spec: AgentSpec) -> list[str]:
        login = find_login().config
        return [_base_url(login) or "api.openai.com", login.get("chatgpt_base_url") or "chatgpt.com", "auth.openai.com"]

    def has_own_sandbox(self) -> bool:
        return sys.platform in ("linux", "darwin")

    def forced_prompt(self, skill: Bundle, prompt: str, folder: Path) -> str:
        return f"[${skill.name}]({folder / 'SKILL.md'}) {prompt}"

    def listing_warnings(self, spec: AgentSpec, skills: Sequence[Bundle]) -> list[str]:
        if spec.options.get(_DESCRIPTIONS) != "shown":
            return [
                "Codex shows its model each skill's name but not its description, so no description affects what "
                f"loads. To measure the description, add --agent-option {_DESCRIPTIONS}=shown."
            ]
        long = [skill.name for skill in skills if len(skill.description) > _LONGEST_DESCRIPTION]
        return [f"Codex cuts the description of {name} at about {_LONGEST_DESCRIPTION} characters." for name in long]

    async def converse(self, run: Run) -> None:
        home = run.scratch / "home" / ".codex"
        login = find_login()
        grants = grants_for(run, CODEX.title, _TOOLS)
        config = login.config | _settings(run, grants, [name for name in login.keys if name not in run.job.pass_env])
        headless.write_private(home / "config.toml", tomli_w.dumps(config))
        dotenv = headless.link_files(user_home(), home, ".env")
        env = headless.scratch_variables(home.parent) | login.keys | {"CODEX_HOME": str(home)}
        session = _CodexSession(run, SessionLogs(home / "sessions", "**/*.jsonl"), borrowed=login.file is not None)
        async with lend(login.saved(CODEX.locate(), run.job.pass_env), home / "auth.json") as waited:
            run.discount(waited)
            async for prompt in run.turns():
                resume = ["resume", session.thread] if session.thread else []
                argv = [CODEX.locate(), "exec", "--json", "--skip-git-repo-check", *resume, "-"]
                # As mounts of their own, the folders that we keep writing to cannot be swapped for links.
                async with run.spawn(argv, env=env, readable=dotenv, writable=[home.parent, home]) as child:
                    await child.send(prompt)
                    await headless.follow(child, session.on_output, session.poll)
                session.end_turn(child.stderr)


def _provider(config: Record) -> Record:
    provider: Record = config.get("model_providers", {}).get(config.get("model_provider"), {})
    return provider


def _base_url(config: Record) -> str | None:
    return _provider(config).get("base_url") or config.get("openai_base_url")


def _settings(run: Run, grants: ToolGrants, secret_names: list[str]) -> Record:
    """Codex's config.toml for one run. Its shell is not given the variables in `secret_names`."""
    tools = grants.tools
    shell = bool(tools)  # Codex reads files, and so skills, through its shell alone.
    writes = bool(tools & {"Write", "Edit", "Bash"} or grants.commands)
    if shell and "Bash" not in tools and not run.job.probe:
        run.note("Codex reads files through its shell and cannot narrow it, so any command was allowed.")
    if shell and (run.sandboxed or (writes and run.job.sandbox == "off")):
        sandbox = "danger-full-access"  # Its own sandbox cannot start inside ours.
    else:
        sandbox = "workspace-write" if writes else "read-only"
        run.own_sandbox = True
    features = dict.fromkeys(_FEATURES_OFF, False) | {"shell_tool": shell, "view_image": shell}
    if shown := run.job.agent.options.get(_DESCRIPTIONS):
        features["omit_skill_descriptions"] = shown == "hidden"
    model: Record = {"model": run.job.agent.model} if run.job.agent.model else {}
    return model | {
        "approval_policy": "never",
        "sandbox_mode": sandbox,
        "sandbox_workspace_write": {"exclude_slash_tmp": True, "network_access": True},
        "shell_environment_policy": {"ignore_default_excludes": True, "exclude": secret_names},
        "allow_login_shell": False,  # A login shell would replace PATH.
        "web_search": "live" if "WebSearch" in tools else "disabled",
        "agents": {"enabled": "Task" in tools},
        "mcp_servers": {name: _server(server) for name, server in grants.servers.items()},
        "skills": {"bundled": {"enabled": False}},
        "features": features,
        "cli_auth_credentials_store": "file",
        "check_for_update_on_startup": False,
        "analytics": {"enabled": False},
        "feedback": {"enabled": False},
    }


def _server(server: Record) -> Record:
    if server.get("type") == "sse":
        raise AgentError("setup", "Codex cannot reach an MCP server of type `sse`. Use `http` or a command.")
    headers = {"http_headers": server["headers"]} if "headers" in server else {}
    always = {"required": True, "default_tools_approval_mode": "approve"}
    return pick(server, "command", "args", "env", "url") | headers | always


class _CodexSession:
    """Turns one run's session log into events.

    Codex's own output has no model turns, no tokens for an unfinished run, and not every command.
    """

    def __init__(self, run: Run, logs: SessionLogs, borrowed: bool) -> None:
        self.run = run
        self.logs = logs
        self.recorder = EventRecorder(run)
        self.thread = ""
        self._hopeless = ("model",) if borrowed else ("auth", "model")
        """Failures that no retry mends. A borrowed login may be renewed between two tries."""
        self._failure: AgentError | None = None
        self._completed = self._responding = self._called = False
        self._awaited_skill = run.job.force
        self._counted: set[str] = set()

    def on_output(self, event: Record) -> None:
        match event:
            case {"type": "thread.started", "thread_id": thread}:
                self.thread = thread
            case {"type": "turn.completed"}:
                self._completed = True
            case {"type": "turn.failed", "error": {"message": said}}:
                self._failure = self._failure or _explain(said)
            case {"type": "error", "message": said}:
                error = _explain(said)
                self.run.throttled |= error.failure.kind == "rate_limit"
                if error.failure.kind in self._hopeless and not re.search(r"\bwss?://", said):
                    self._failure = self._failure or error  # Codex would try five more times.

    def poll(self) -> bool:
        """Read what is new in the logs. True once Codex should be stopped."""
        for record, main in self.logs.new_records():
            payload = record.get("payload", {})
            if record.get("type") == "token_usage_record":
                self._usage(payload, main)
            elif main and record.get("type") == "response_item":
                self._item(payload)
            elif main and payload.get("type") == "token_count" and self._called and not self.run.out_of_turns:
                self.recorder.stop_at_limit()
        return self.run.out_of_turns or self._failure is not None

    def _usage(self, record: Record, main: bool) -> None:
        if record["response_id"] in self._counted:  # A subagent's log may open with its parent's history.
            return
        self._counted.add(record["response_id"])
        if main:
            self._respond()
            self._responding = False
        used = record["usage"]
        read = used.get("cached_input_tokens", 0)
        written = used.get("cache_write_input_tokens", 0)
        usage = Usage(
            model=record.get("model"),
            input_tokens=max(0, used["input_tokens"] - read - written),
            output_tokens=used["output_tokens"],
            cache_read_tokens=read,
            cache_write_tokens=written,
            step=self.recorder.step,
        )
        self.run.emit(usage)
        self.recorder.announce_loads()

    def _respond(self) -> None:
        """Begin a model turn, unless one is under way. By now the forced skill must have been given."""
        if not self._responding:
            self._responding = True
            self._called = False
            self.recorder.begin_step()
        if self._awaited_skill:
            why = f"Codex did not accept the skill {self._awaited_skill}. It needs a name and a description."
            self._failure = self._failure or AgentError("setup", why)

    def _item(self, item: Record) -> None:
        match item:
            case {"type": "message", "role": "user", "content": content}:
                if given := re.match(r"<skill>\s*<name>.*</name>\s*<path>(.*)</path>", text_of(content)):
                    self._given(Path(given[1]).parent.name)
            case {"type": "message", "role": "assistant", "content": content}:
                self._respond()
                self.recorder.text(text_of(content))
            case {"type": "reasoning"}:
                self._respond()
            case {"type": "function_call" | "custom_tool_call", "call_id": id, "name": name}:
                self._respond()
                self._called = True
                arguments = headless.parse_line(item.get("arguments", ""))
                if "input" in item:
                    arguments = {"code" if name == "exec" else "input": item["input"]}
                self.recorder.call(id, name, arguments)
            case {"type": "web_search_call"}:  # The provider runs it, and shows no result.
                self._respond()
                self.recorder.call(item.get("id", ""), "web_search", item.get("action", {}))
                self.recorder.result(item.get("id", ""), "")
            case {"type": "function_call_output" | "custom_tool_call_output", "call_id": id, "output": output}:
                self._result(id, text_of(output))

    def _given(self, skill: str) -> None:
        if skill == self._awaited_skill:
            self._awaited_skill = None
        else:  # The prompt itself says `$skill`.
            self.run.emit(SkillLoad(skill=skill, step=self.recorder.step + 1))

    def _result(self, id: str, output: str) -> None:
        failed = re.search(r'^Process exited with code [^0]|^Script failed|"exit_code": ?[^0n ]', output, re.M)
        denied = re.match(r"unsupported (custom tool )?call|patch rejected", output)
        self.recorder.result(id, output, is_error=bool(failed), denied=bool(denied))
        broken = re.search(r'(?:^|"output": ?")(bwrap: [^\n"]*)', output, re.M)
        if failed and broken and self.run.own_sandbox:
            why = f"Codex's sandbox does not start here ({broken[1]}). Allow user namespaces, or use --sandbox off."
            self._failure = AgentError("unavailable", why)

    def end_turn(self, stderr: str) -> None:
        """Emit the turn's answer, or raise the reason why there is none."""
        self.recorder.announce_loads()
        if self._failure:
            raise self._failure
        if self.run.out_of_turns:
            return
        if not self._completed:
            raise CODEX.failure(stderr)
        if not self._counted:
            raise AgentError("unavailable", "Codex logged no tokens. Its provider must report usage; update Codex too.")
        self._completed = False
        self.recorder.end_turn()


def _explain(said: str) -> AgentError:
    said = re.sub(r"^Reconnecting\S* \S+ \((.*)\)$", r"\1", said, flags=re.S)
    status = re.search(r"status:? (\d{3})", said)
    if re.search(r"model.{0,60}(not supported|does not exist)", said):
        return CODEX.failure(said, kind="model")
    # A 400 arrives as its bare body; a 500 or a lost connection as prose.
    refused = said.startswith("{") or "context window" in said
    return CODEX.failure(said, int(status[1]) if status else None, "request" if refused else "server")
