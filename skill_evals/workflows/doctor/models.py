"""Checks of the agents and the judge. A login is looked for, and never used."""

import shutil
from collections.abc import AsyncIterator

from skill_evals.errors import InputError
from skill_evals.llm import backend_name
from skill_evals.planning.agents import AgentConfig, PreparedAgent
from skill_evals.planning.plan import judge_model_for
from skill_evals.spending.prices import is_priced
from skill_evals.workflows.doctor.base import Diagnosis, Setup, ok, problem, title, warning
from skill_evals_runner.agents import agent_names, load_agent
from skill_evals_runner.job import AgentError, AgentSpec
from skill_evals_runner.processes.environment import endpoint


async def agent(config: AgentConfig, setup: Setup) -> AsyncIterator[Diagnosis]:
    """Whether the agent can be started, has a login, and has a known price."""
    topic = f"agent {title(config)}"
    try:
        async with setup.session() as session:
            prepared = await session.agent(config, setup.settings)
            login = None if setup.is_remote else await _login(prepared.spec)
    except (InputError, AgentError) as error:
        others = [name for name in agent_names() if name not in ("cmd", config.name) and shutil.which(name)]
        remedy = "Fix that, and run doctor again."
        if others:
            remedy = f"Fix that, or use an --agent that is on PATH: {', '.join(others)}."
        yield problem(topic, str(error), remedy)
        return
    yield ok(topic, _described(prepared, login))
    model = prepared.provenance.model
    if prepared.info.reports_cost is False and model and not is_priced(setup.settings.prices, model, config.name):
        yield _unpriced(topic, model)


async def judge(setup: Setup) -> AsyncIterator[Diagnosis]:
    """Whether the judge can be set up. If not, that is a problem only for a suite that needs one."""
    settings = setup.settings
    backend = backend_name(settings)
    try:
        async with setup.session() as session:
            model = await session.model(settings)
            login = await _judges_login(backend, model.name)
    except (InputError, AgentError) as error:
        remedy = "Fix that, or choose another --judge."
        if setup.suite and judge_model_for(setup.suite.cases, settings):
            yield problem("judge", str(error), remedy)
        else:
            yield warning("judge", str(error), f"{remedy} A suite with only typed checks needs no judge.")
        return
    host = endpoint(settings.judge_url).get("endpoint") if backend == "gateway" else None
    yield ok("judge", "; ".join(filter(None, [f"{model.name}, through {host or backend}", login])))
    if not model.reports_cost and not is_priced(settings.prices, model.name):
        yield _unpriced("judge", model.name)


async def _login(spec: AgentSpec) -> str | None:
    # An adapter need not inherit from `Agent`, and so may lack a method that was added after it was written.
    inspect = getattr(load_agent(spec.name), "inspect_set_up", None)
    found = await inspect(spec) if inspect else None
    return f"login: {found}" if found else None


async def _judges_login(backend: str | None, model: str) -> str | None:
    if not backend or backend not in agent_names():
        return None
    try:
        return await _login(AgentSpec(name=backend, model=model))
    except AgentError as error:
        if error.failure.kind == "auth":
            raise
        return None  # The rest is about loading skills and using tools, which a judge does not do.


def _described(prepared: PreparedAgent, login: str | None) -> str:
    made = prepared.provenance
    parts = []
    if made.agent_version:
        parts.append(f"version {made.agent_version}")
    parts.append(made.model or "its default model")
    if login:
        parts.append(login)
    parts += [f"{name}: {value}" for name, value in made.details.items()]
    return "; ".join(parts)


def _unpriced(topic: str, model: str) -> Diagnosis:
    detail = f"No price is known for {model}, so costs will be unknown and --budget is refused."
    return warning(topic, detail, f'Set `input` and `output` under [prices."{model}"] in skill-lift.toml.')
