import subprocess
import sys

import pytest

from skill_evals.errors import InputError
from skill_evals.llm import model_name
from skill_evals.settings import DEFAULT_JUDGE_MODEL, Settings
from skill_evals_runner.local_model import DEFAULT_MODEL


@pytest.mark.parametrize(
    ("key", "settings", "name"),
    [
        (True, {"agent": ("codex",)}, DEFAULT_JUDGE_MODEL),
        (False, {"agent": ("codex",)}, "codex"),
        (False, {"agent": ("api", "gemini:flash")}, "flash"),
        (False, {"agent": ("opencode",), "model": ("a/b", "a/c")}, "a/b"),
        (False, {"agent": ("codex", "claude")}, DEFAULT_JUDGE_MODEL),
        (False, {"agent": ("local",)}, DEFAULT_JUDGE_MODEL),
        (False, {"judge": "local"}, DEFAULT_MODEL),
        (True, {"judge": "codex", "judge_model": "big"}, "big"),
    ],
)
def test_who_judges(project, serve, consult, key, settings, name):
    project.use_claude(serve())
    if not key:
        del project.env["ANTHROPIC_API_KEY"]
    with consult.environment():
        assert model_name(Settings(**settings)) == name


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"agent": ("local",)}, "set ANTHROPIC_API_KEY"),
        ({"judge": "api"}, "needs ANTHROPIC_API_KEY"),
        ({"judge": "claude"}, "not on PATH"),
        ({"judge": "codex"}, "npm install"),
        ({"judge": "gateway", "judge_model": "small"}, "--judge-url"),
        ({"judge": "sonnet"}, "Choose from auto"),
        ({"judge": "local", "judge_model": "missing.gguf"}, "no such file"),
    ],
)
def test_a_judge_that_is_not_there_is_bad_input(project, consult, settings, advice):
    project.env["PATH"] = str(project.tools)
    with pytest.raises(InputError, match=advice):
        consult(**settings)


def test_opening_neither_imports_the_sdk_nor_calls_it(project, serve):
    project.use_api(api := serve())
    program = """
import anyio, sys
from skill_evals.llm import open_model
from skill_evals.settings import Settings
async def main():
    async with open_model(Settings()) as model:
        print(model.name, "anthropic" in sys.modules)
anyio.run(main)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], env=project.env, text=True)
    assert printed.split() == [DEFAULT_JUDGE_MODEL, "False"]
    assert not api.requests
