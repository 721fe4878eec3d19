"""The real agent programs, each logged in to a `ScriptedModel` as a user would be to a provider."""

import asyncio
import os
import shlex
import shutil
import sys
from pathlib import Path

import anyio
import pytest

from skill_evals_runner.active import ActiveRun
from skill_evals_runner.agents import load_agent
from skill_evals_runner.execute import run_job
from skill_evals_runner.job import AgentSpec, Bundle, File, Job
from tests.support.programs import give_up
from tests.support.project import DUMMY_KEY, ROOT

MODULES = ROOT / ".tools" / "agents" / "node_modules"
# Or each test's home would get a copy of its own, of over 200 MB.
COPILOT_CACHE = MODULES.parent / "unpacked"
NPM_AGENTS = ("codex", "copilot", "gemini", "opencode")
MODELS = {
    "claude": "claude-sonnet-5-5",
    "api": "claude-sonnet-5-5",
    "codex": None,
    "copilot": "scripted-model",
    "gemini": None,
    "opencode": "scripted/model",
}
KEYS = {name: f"dummy-{name}-key-for-tests" for name in NPM_AGENTS} | dict.fromkeys(("claude", "api"), DUMMY_KEY)


def choice(name):
    """The value of `--agent` for a program. One with no model in `MODELS` runs on its own default."""
    return f"{name}:{MODELS[name]}" if MODELS[name] else name


def each(*names):
    """Parametrizes `agent`, marking the real agent programs, which `make check` leaves out."""
    marks = dict.fromkeys(NPM_AGENTS, pytest.mark.other_agents) | {"claude": pytest.mark.claude_code}
    marked = [pytest.param(name, marks=marks.get(name, ())) for name in names]
    return pytest.mark.parametrize("agent", marked, indirect=True)


def bundle(name="tea", body="Brew oolong.", description="Advice on hot drinks."):
    text = f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"
    files = (File(path="SKILL.md", content=text.encode()),)
    return Bundle(name=name, description=description, body=body, files=files)


def _add_npm_programs(project):
    node = shutil.which("node")
    if not (node and (MODULES.parent / "installed").exists()):
        give_up("The agents from npm are not installed: run .ci/install-agents")
    # OpenCode needs ripgrep, and Codex happens to ship it.
    folders = [MODULES / ".bin", *MODULES.glob("@openai/codex-*/vendor/*/codex-path"), Path(node).parent]
    project.env["PATH"] = os.pathsep.join([project.env["PATH"], *map(str, folders)][::-1])


def log_in(project, model, name):
    """Puts one agent on the project's PATH, with a dummy key and nowhere to go but `model`."""
    project.env |= {"HTTPS_PROXY": model.url, "HTTP_PROXY": model.url, "NO_PROXY": "127.0.0.1"}
    if name in NPM_AGENTS:
        _add_npm_programs(project)
    if name == "codex":
        project.env |= {"OPENAI_BASE_URL": f"{model.url}/v1", "OPENAI_API_KEY": KEYS[name]}
    elif name == "copilot":
        project.env |= {"COPILOT_PROVIDER_BASE_URL": f"{model.url}/v1", "COPILOT_PROVIDER_API_KEY": KEYS[name]}
        project.env["COPILOT_PKG_CACHE_HOME"] = str(COPILOT_CACHE)
    elif name == "gemini":
        project.env |= {"GOOGLE_GEMINI_BASE_URL": model.url, "GEMINI_API_KEY": KEYS[name]}
    elif name == "opencode":
        project.env["MY_KEY"] = KEYS[name]
        options = {"baseURL": f"{model.url}/v1", "apiKey": "{env:MY_KEY}"}
        provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"model": {}}}
        project.write(project.home / ".config/opencode/opencode.json", {"provider": {"scripted": provider}})
    elif name == "claude":
        project.use_claude(model)
    elif name == "api":
        project.use_api(model)


class RealAgent:
    """Runs jobs in this process, under the project's environment."""

    def __init__(self, name, project, model):
        self.name, self.project, self.model = name, project, model
        log_in(project, model, name)
        program = shlex.join([sys.executable, "-S", str(Path(__file__).with_name("small_agent.py")), model.url])
        self.spec = AgentSpec(name=name, model=MODELS.get(name), command=program if name == "cmd" else None)

    def _under_project(self, work):
        with pytest.MonkeyPatch.context() as patch:
            for name in list(os.environ):
                patch.delenv(name)
            for name, value in self.project.env.items():
                patch.setenv(name, value)
            return anyio.run(work)

    def prepare(self, **changes):
        async def work():
            async with load_agent(self.name).prepare(self.spec.model_copy(update=changes)) as (self.spec, info):
                return info

        return self._under_project(work)

    def time_out_when(self, monkeypatch, condition):
        """Puts the deadline at a point in the run. No number of seconds would suit both a fast and a loaded machine."""

        async def deadline(run):
            with anyio.move_on_after(run.job.timeout):
                while not condition():
                    await anyio.sleep(0.25)
                await anyio.sleep(1)
            run._end("timeout")

        monkeypatch.setattr(ActiveRun, "_end_on_time", deadline)

    def run(self, script, *turns, **job):
        return self.run_several(1, script, *turns, **job)[0]

    def run_several(self, count, script, *turns, **job):
        self.model.script = script
        self.model.shown.clear()
        # Unconfined, or the sandbox would hide that an adapter lets the user's own files into a run.
        defaults = {"sandbox": "off", "timeout": 400}
        job = Job(agent=self.spec, turns=turns or ("What shall I brew?",), **defaults | job)

        async def work():
            return await asyncio.gather(*(run_job(job) for _ in range(count)))

        outcomes = self._under_project(work)
        assert not self.model.elsewhere, "the agent called a host other than its model"
        return outcomes


def events(outcome, type):
    return [event for event in outcome.events if event.type == type]
