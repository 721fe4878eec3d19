"""GitHub's Copilot CLI."""

import json
import os
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from skill_evals_runner.agents import headless
from skill_evals_runner.agents.base import Agent, Run
from skill_evals_runner.agents.copilot import tools
from skill_evals_runner.agents.copilot.login import BASE_URL, MODEL_VARIABLES, find_login, github_host, user_settings
from skill_evals_runner.agents.copilot.program import CACHE_VARIABLE, COPILOT, package_cache, unpack
from skill_evals_runner.agents.copilot.session import CopilotSession
from skill_evals_runner.agents.grants import ToolGrants, grants_for, skills_to_turn_off
from skill_evals_runner.agents.headless import Record, pick
from skill_evals_runner.job import AgentError, AgentInfo, AgentSpec, Bundle
from skill_evals_runner.processes.environment import endpoint, named_variables
from skill_evals_runner.processes.shell_start import restoring

_OPTIONS = (
    *("--output-format=json", "--bash-env=on", "--disable-builtin-mcps"),
    *("--disable-client-telemetry", "--no-remote-export"),
)
_BUILT_IN_SKILLS = {"customize-cloud-agent", "discover-resources", "github-pr-media"}
_MODEL_SETTINGS = ("effortLevel", "contextTier")
_LONGEST_DESCRIPTION = 1024
_LISTING_CHARACTERS = 14_000
_MOST_RELATED_FILES = 100
_USER_IS_THERE = "A user reads your reply and can answer it. To ask them something, end your reply with the question.\n"


class Copilot(Agent):
    """The adapter that runs `copilot` once for each user turn."""

    @asynccontextmanager
    async def prepare(self, spec: AgentSpec) -> AsyncIterator[tuple[AgentSpec, AgentInfo]]:
        version = await unpack()
        model = _model(spec)
        login = await find_login(model)
        details = endpoint(os.environ.get(BASE_URL)) | pick(login.variables, *MODEL_VARIABLES)
        details |= {name: str(value) for name, value in pick(user_settings(), *_MODEL_SETTINGS).items()}
        info = AgentInfo(version=version, model=model, reports_cost=False, details=details)
        yield spec.model_copy(update={"model": model}), info

    async def inspect_set_up(self, spec: AgentSpec) -> str:
        return (await find_login(spec.model)).source

    def model_hosts(self, spec: AgentSpec) -> list[str]:
        if url := os.environ.get(BASE_URL):
            return [url]
        host = github_host()
        return [f"api.{host}", f"copilot-api.{host}", "*.githubcopilot.com"]

    def forced_prompt(self, skill: Bundle, prompt: str, folder: Path) -> str:
        """The skill as the program's own tool delivers it. Headless, it does not expand `/NAME`."""
        parts = [f"Base directory for this skill: {folder}"]
        related = sorted(f"  - {folder / file.path}" for file in skill.files if file.path != "SKILL.md")
        if len(related) > _MOST_RELATED_FILES:
            related[_MOST_RELATED_FILES:] = ["  ...and more files (listing truncated)"]
        if related:
            parts.append("\n".join(["Related files (use view tool to read):", *related]))
        context = "\n\n".join([*parts, skill.body.strip()])
        return f'<skill-context name="{skill.name}">\n{context}\n\n</skill-context>\n\n{prompt}'

    def listing_warnings(self, spec: AgentSpec, skills: Sequence[Bundle]) -> list[str]:
        warnings = []
        for skill in skills:
            if len(skill.description) > _LONGEST_DESCRIPTION:
                limit = f"{_LONGEST_DESCRIPTION} characters"
                warnings.append(f"Copilot CLI does not load {skill.name}, since its description is over {limit}.")
        if sum(len(skill.description) for skill in skills) > _LISTING_CHARACTERS:
            warnings.append("Copilot CLI has no room for all the descriptions, and lists some skills by name alone.")
        return warnings

    async def converse(self, run: Run) -> None:
        home = run.scratch / "home" / ".copilot"
        grants = grants_for(run, COPILOT.title, tools.TOOLS)
        session = CopilotSession(run, home, grants)
        _configure(run, home, grants)
        env = headless.scratch_variables(home.parent) | dict(COPILOT.switches) | session.requests.variables
        env |= {"COPILOT_HOME": str(home), CACHE_VARIABLE: str(package_cache())}
        # The program drops some variables from its shell by their names, such as OPENAI_API_KEY.
        given = [*named_variables(run.job.pass_env), *run.job.needs.env]
        env |= restoring(given, run.environment(), home / "bash-start")
        if os.environ.get(BASE_URL) and "WebFetch" not in grants.tools:
            env["COPILOT_OFFLINE"] = "true"
        argv = [COPILOT.locate(), *_OPTIONS, f"--session-id={uuid.uuid4()}", *tools.permission_options(run, grants)]
        model = _model(run.job.agent)
        if model:
            argv.append(f"--model={model}")
        login = await find_login(model)
        async for prompt in run.turns():
            async with run.spawn(argv, env=env | login.variables, readable=[package_cache() / "pkg"]) as child:
                await child.send(prompt)
                try:
                    async for line in child.lines():
                        await session.on_output(headless.parse_line(line))
                        if run.out_of_turns:
                            break
                finally:
                    session.close()
            session.end_turn(child.stderr)


def _model(spec: AgentSpec) -> str | None:
    """The model to ask for. None leaves the choice to the program, which only a GitHub login can."""
    model = spec.model or os.environ.get("COPILOT_MODEL")
    if not os.environ.get(BASE_URL):
        return model or user_settings().get("model")
    model = model or os.environ.get("COPILOT_PROVIDER_MODEL_ID")
    if not model:
        advice = "Try --agent copilot:MODEL, or set COPILOT_MODEL."
        raise AgentError("model", f"Copilot CLI needs a model for the provider in {BASE_URL}. {advice}")
    return model


def _configure(run: Run, home: Path, grants: ToolGrants) -> None:
    """Write the run's settings, its MCP servers and its instructions."""
    settings = pick(user_settings(), *_MODEL_SETTINGS, "proxyUrl")
    settings["disabledSkills"] = skills_to_turn_off(run.job, _BUILT_IN_SKILLS)
    headless.write_private(home / "settings.json", json.dumps(settings))
    servers = {name: _server(server) for name, server in grants.servers.items()}
    headless.write_private(home / "mcp-config.json", json.dumps({"mcpServers": servers}))
    if run.job.needs.user:  # Headless, the program tells its model that nobody can be asked.
        headless.write_private(home / "copilot-instructions.md", _USER_IS_THERE)


def _server(server: Record) -> Record:
    if "url" in server:
        return {"type": "http", "tools": ["*"]} | pick(server, "type", "url", "headers")
    return {"type": "stdio", "args": [], "tools": ["*"]} | pick(server, "command", "args", "env")
