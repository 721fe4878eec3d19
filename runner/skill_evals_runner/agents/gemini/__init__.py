"""Google's Gemini CLI."""

import json
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import json5
import tomli_w

from skill_evals_runner.agents import headless
from skill_evals_runner.agents.base import Agent, Run
from skill_evals_runner.agents.gemini import tools, usage
from skill_evals_runner.agents.gemini.program import GEMINI, MOST_ATTEMPTS, tries_too_often
from skill_evals_runner.agents.gemini.session import GeminiSession
from skill_evals_runner.agents.grants import ToolGrants, grants_for, skills_to_turn_off
from skill_evals_runner.agents.headless import Record, pick
from skill_evals_runner.job import AgentInfo, AgentSpec, Bundle
from skill_evals_runner.processes.environment import endpoint, named_variables
from skill_evals_runner.processes.shell_start import Withheld

_LOGIN_FILES = ("oauth_creds.json", "google_accounts.json", "gemini-credentials.json", ".env")
# Only `yolo` offers the skill tool, and the policy outranks it. Without raw output, escape codes are cut from replies.
_HEADLESS = ("--output-format", "stream-json", "--approval-mode", "yolo", "--raw-output", "--accept-raw-output-risk")
_MENTION = re.compile(r"""(?<!\\)@([^\s,;!?()\[\]{}"'`]+)""")


class Gemini(Agent):
    """The adapter that runs `gemini` once for each user turn."""

    hook_variable = "GEMINI_PROJECT_DIR"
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

    def forced_prompt(self, skill: Bundle, prompt: str, folder: Path) -> str:
        body = _escape_mentions(skill.body, folder.parents[2])
        return super().forced_prompt(skill.model_copy(update={"body": body}), prompt, folder)

    async def converse(self, run: Run) -> None:
        home = run.scratch / "home"
        session = GeminiSession(run, home)
        grants = grants_for(run, GEMINI.title, tools.TOOLS)
        login = _login_type(_user_settings())
        settings = _settings(run, grants, login)
        headless.write_private(home / ".gemini" / "settings.json", json.dumps(settings))
        policy = tomli_w.dumps({"rule": tools.rules(run.job, grants)})
        headless.write_private(home / ".gemini" / "policies" / "tools.toml", policy)
        # Google's refresh tokens can be used again, so a run need not write a refreshed login back.
        files = headless.link_files(_user_home(), home / ".gemini", *_LOGIN_FILES)
        if login == "vertex-ai":
            default = ".config/gcloud/application_default_credentials.json"
            files.append(headless.user_folder("GOOGLE_APPLICATION_CREDENTIALS", default))
        model = [f"--model={run.job.agent.model}"] if run.job.agent.model else []
        telemetry = usage.telemetry_variables(session.telemetry)
        env = {**GEMINI.switches, **telemetry, "GEMINI_CLI_HOME": str(home)}
        withheld = Withheld(names=(*named_variables(self.variables), *_dotenv_names(), *telemetry), mark="GEMINI_CLI")
        async for prompt in run.turns():
            resume = ["--resume", session.id] if session.id else []
            argv = [GEMINI.locate(), *_HEADLESS, *model, *resume]
            try:
                async with run.spawn(argv, env=env, readable=files, withheld=withheld) as child:
                    await child.send(prompt)
                    await headless.follow(child, session.on_output, partial(session.poll, child))
                    code = 1 if tries_too_often(child.stderr) else await child.wait()
            finally:
                session.wind_up()
            session.end_turn(code, child.stderr)


def _escape_mentions(body: str, run_folder: Path) -> str:
    """The body with a backslash before each `@word` that Gemini CLI would take for a file.

    In a prompt it turns `@param` into any path that has "param" in it, and attaches that file. A skill that the
    model loads is left alone.
    """
    if not _MENTION.search(body):
        return body
    paths = "\n".join(f"./{path.relative_to(run_folder).as_posix()}/" for path in run_folder.rglob("*")).lower()

    def escape(mention: re.Match[str]) -> str:
        word = mention[1].rstrip(".").lower()
        if word and word in paths:
            return f"\\{mention[0]}"
        return mention[0]

    return _MENTION.sub(escape, body)


def _dotenv_names() -> list[str]:
    """The variables that Gemini CLI loads from the user's `.env`."""
    text = headless.read_text(_user_home() / ".env")
    return re.findall(r"^\s*(?:export\s+)?(\w+)\s*=", text, re.M)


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


def _settings(run: Run, grants: ToolGrants, login: str | None) -> Record:
    # Its redaction stays off, as it is for a user, since it drops any name with KEY or AUTH in it even if allowed.
    # GITHUB_SHA turns it on all the same.
    needed = [*named_variables(run.job.pass_env), *run.job.needs.env]
    if "GITHUB_SHA" in needed:
        run.note("Given GITHUB_SHA, Gemini CLI keeps variables that look like secrets from its shell.")
    security: Record = {"environmentVariableRedaction": {"enabled": False, "allowed": needed}}
    if login:
        security["auth"] = {"selectedType": login}
    return {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False, "maxAttempts": MOST_ATTEMPTS},
        "privacy": {"usageStatisticsEnabled": False},
        "security": security,
        "advanced": {"ignoreLocalEnv": True},
        # With no tools there is nothing to loop over, and a judge's rulings are alike enough to be taken for a loop.
        "model": {"maxSessionTurns": run.job.step_limit, "disableLoopDetection": not grants.tools},
        "skills": {"disabled": skills_to_turn_off(run.job, tools.BUILT_IN_SKILLS)},
        "mcpServers": {
            name: pick(server, "type", "command", "args", "env", "url", "headers")
            for name, server in grants.servers.items()
        },
    }
