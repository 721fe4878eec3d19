"""OpenAI's Codex CLI."""

import os
import re
import sys
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import tomli_w

from skill_evals_runner.agents import headless
from skill_evals_runner.agents.base import Agent, Run
from skill_evals_runner.agents.codex import trace
from skill_evals_runner.agents.codex.configuration import DESCRIPTIONS, CodexSandbox, sandbox_for, settings_for
from skill_evals_runner.agents.codex.login import CodexLogin, find_login, user_config, user_home
from skill_evals_runner.agents.codex.program import CODEX
from skill_evals_runner.agents.codex.session import CodexSession
from skill_evals_runner.agents.grants import READING, grants_for
from skill_evals_runner.agents.headless import Record, pick
from skill_evals_runner.agents.lending import lend
from skill_evals_runner.job import AgentError, AgentInfo, AgentSpec, Bundle
from skill_evals_runner.processes.environment import endpoint

_LONGEST_DESCRIPTION = 1024
_TOOLS = (*READING, "Write", "Edit", "Bash", "TodoWrite", "WebSearch", "Task")


class Codex(Agent):
    """The adapter that runs `codex exec` once for each user turn."""

    @asynccontextmanager
    async def prepare(self, spec: AgentSpec) -> AsyncIterator[tuple[AgentSpec, AgentInfo]]:
        version = (await CODEX.ask("--version")).split()[-1]
        user = user_config()
        login = find_login().config
        shown = spec.options.get(DESCRIPTIONS)
        if shown not in (None, "shown", "hidden"):
            raise AgentError("unavailable", f"--agent-option {DESCRIPTIONS} is `shown` or `hidden`, not {shown!r}.")
        if shown is None:
            omits = re.search(r"^omit_skill_descriptions\s.*\strue$", await CODEX.ask("features", "list"), re.M)
            shown = "hidden" if omits and user.get("features", {}).get("omit_skill_descriptions", True) else "shown"
        details = {DESCRIPTIONS: shown} | endpoint(_base_url(login))
        details |= pick(login, "model_reasoning_effort", "model_verbosity")
        model = spec.model or login.get("model")
        ready = spec.model_copy(update={"model": model, "options": spec.options | {DESCRIPTIONS: shown}})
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
        if spec.options.get(DESCRIPTIONS) != "shown":
            return [
                "Codex shows its model each skill's name but not its description, so no description affects what "
                f"loads. To measure the description, add --agent-option {DESCRIPTIONS}=shown."
            ]
        long = [skill.name for skill in skills if len(skill.description) > _LONGEST_DESCRIPTION]
        return [f"Codex cuts the description of {name} at about {_LONGEST_DESCRIPTION} characters." for name in long]

    async def converse(self, run: Run) -> None:
        home = run.scratch / "home" / ".codex"
        login = find_login()
        # Codex runs `git status` outside its sandbox, and git would obey settings that the agent wrote inside it.
        own = {trace.VARIABLE: str(home / "traces"), "GIT_DIR": os.devnull}
        env = headless.scratch_variables(home.parent) | login.keys | own | {"CODEX_HOME": str(home)}
        withheld = [*own, *(name for name in login.keys if name not in run.job.pass_env)]
        broken_sandbox = await _configure(run, login, home, env, withheld)
        dotenv = headless.link_files(user_home(), home, ".env")
        session = CodexSession(
            run, home / "sessions", home / "traces", borrowed=login.file is not None, broken_sandbox=broken_sandbox
        )
        run.catch_up = session.catch_up
        async with lend(login.saved(CODEX.locate(), run.job.pass_env), home / "auth.json") as waited:
            run.discount(waited)
            async for prompt in run.turns():
                resume = ["resume", session.thread] if session.thread else []
                argv = [CODEX.locate(), "exec", "--json", "--skip-git-repo-check", *resume, "-"]
                # As mounts of their own, the folders that we keep writing to cannot be swapped for links.
                async with run.spawn(argv, env=env, readable=dotenv, writable=[home.parent, home]) as child:
                    await child.send(prompt)
                    try:
                        await headless.follow(child, session.on_output, session.poll)
                    finally:
                        session.close()
                session.end_turn(child.stderr)


async def _configure(run: Run, login: CodexLogin, home: Path, env: dict[str, str], withheld: list[str]) -> str | None:
    """Write the run's config.toml. Returns why Codex's own sandbox does not start, if the run relies on it."""
    grants = grants_for(run, CODEX.title, _TOOLS)
    if grants.tools and "Bash" not in grants.tools and not run.job.probe:
        run.note("Codex reads files through its shell and cannot narrow it, so any command was allowed.")

    def write(sandbox: CodexSandbox) -> None:
        settings = login.config | settings_for(run, grants, sandbox, withheld)
        headless.write_private(home / "config.toml", tomli_w.dumps(settings))
        run.own_sandbox = sandbox != "danger-full-access"

    write(sandbox_for(run, grants))
    if not (run.own_sandbox and grants.tools):
        return None
    problem = await _sandbox_problem(run, env)
    if problem and run.job.sandbox == "off":
        run.note(f"Codex's read-only sandbox does not start here ({problem}), so its commands were not confined.")
        write("danger-full-access")
        return None
    return problem


async def _sandbox_problem(run: Run, env: dict[str, str]) -> str | None:
    """Why Codex's sandbox does not start, if it does not. In a run, Codex would only tell its model."""
    began = time.monotonic()
    async with run.spawn([CODEX.locate(), "sandbox", "--", sys.executable, "-Sc", ""], env=env) as child:
        await child.send("")
        code = await child.wait()
    run.discount(time.monotonic() - began)
    if code == 0:
        return None
    return child.stderr.strip().rpartition("\n")[2] or f"it exited with {code}"


def _provider(config: Record) -> Record:
    provider: Record = config.get("model_providers", {}).get(config.get("model_provider"), {})
    return provider


def _base_url(config: Record) -> str | None:
    return _provider(config).get("base_url") or config.get("openai_base_url")
