"""OpenCode."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import partial

from skill_evals_runner.agents import headless
from skill_evals_runner.agents.base import Agent, Run
from skill_evals_runner.agents.grants import grants_for
from skill_evals_runner.agents.opencode import login, tools
from skill_evals_runner.agents.opencode.catalogue import Provider
from skill_evals_runner.agents.opencode.journal import Journal
from skill_evals_runner.agents.opencode.program import OPENCODE, require_ripgrep, spare_downloads, user_cache
from skill_evals_runner.agents.opencode.session import OpenCodeSession
from skill_evals_runner.job import AgentError, AgentInfo, AgentSpec
from skill_evals_runner.processes.environment import endpoint
from skill_evals_runner.processes.shell_start import Withheld

_RUN = ("run", "--format", "json", "--pure", "--auto", "--print-logs", "--log-level", "ERROR")


class OpenCode(Agent):
    """The adapter that runs `opencode run` once for each user turn."""

    @asynccontextmanager
    async def prepare(self, spec: AgentSpec) -> AsyncIterator[tuple[AgentSpec, AgentInfo]]:
        version = await OPENCODE.ask("--version")
        provider, model = _provider_and_model(spec)
        await provider.look_up()
        details = {"provider": provider.name} | endpoint(provider.base_url)
        prepared = spec.model_copy(update={"model": f"{provider.name}/{model}"})
        yield prepared, AgentInfo(version=version, model=model, details=details)

    async def inspect_set_up(self, spec: AgentSpec) -> str:
        provider, _ = _provider_and_model(spec)
        await provider.look_up()
        has_saved_login = bool(login.saved_login(provider.name))
        sources = [name for name in provider.variables(has_saved_login=has_saved_login) if "_BASE_URL" not in name]
        if has_saved_login:
            sources.append("a saved login")
        if provider.configured:
            sources.append("the provider's configuration")
        if not sources and provider.name != "opencode":  # Its own provider has models that need no key.
            reads = f" It reads {', '.join(provider.key_names)}." if provider.key_names else ""
            raise AgentError("auth", f"OpenCode has no login for {provider.name}. {OPENCODE.login}{reads}")
        require_ripgrep()
        return ", ".join(sources)

    def model_hosts(self, spec: AgentSpec) -> list[str]:
        provider, _ = _provider_and_model(spec)
        return provider.hosts()

    async def converse(self, run: Run) -> None:
        provider, model = _provider_and_model(run.job.agent)
        await provider.look_up()
        grants = grants_for(run, OPENCODE.title, tools.TOOLS)
        if grants.tools:
            require_ripgrep()
        home = run.scratch / "home"
        data = home / ".local/share/opencode"
        spare_downloads(home)
        lent = login.lend(provider.name, data)
        keys = provider.variables(has_saved_login=bool(login.saved_login(provider.name)))
        config = run.scratch / "opencode.json"
        headless.conceal_keys(provider.configured | keys)
        headless.write_private(config, json.dumps(_settings(provider, model) | tools.settings(run.job, grants)))
        env = keys | headless.scratch_variables(home) | dict(OPENCODE.switches) | {"OPENCODE_CONFIG": str(config)}
        withheld = Withheld(names=tuple(keys), mark="OPENCODE_PID")
        with closing(Journal(data)) as journal:
            session = OpenCodeSession(run, model, journal)
            async for prompt in run.turns():
                # Without a title, it asks the model for one and reports no tokens for that.
                thread = ["--session", session.id] if session.id else ["--title", "run"]
                argv = [OPENCODE.locate(), *_RUN, "--dir", str(run.folder), *thread]
                spawn = run.spawn(argv, env=env, readable=[user_cache()], writable=lent, withheld=withheld)
                try:
                    async with login.alone_while_expired(data / "auth.json", provider.name), spawn as child:
                        await child.send(prompt)
                        await headless.follow(child, session.on_output, partial(session.poll, child))
                finally:
                    session.wind_up()
                session.end_turn(child.stderr)


def _provider_and_model(spec: AgentSpec) -> tuple[Provider, str]:
    user = login.user_config()
    name, _, model = login.chosen_model(spec, user).partition("/")
    return Provider(name, user.get("provider", {}).get(name, {})), model


def _settings(provider: Provider, model: str) -> headless.Record:
    return {
        "model": f"{provider.name}/{model}",
        "enabled_providers": [provider.name],
        "provider": {provider.name: provider.configured} if provider.configured else {},
        "autoupdate": False,
        "share": "disabled",
        "snapshot": False,
    }
