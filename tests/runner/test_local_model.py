"""The `local` agent and judge. Tests marked `local_model` run the real 135M model."""

import json
import re
import subprocess
import sys

import psutil
import pytest

from skill_evals_runner.job import AgentError
from skill_evals_runner.local_model import DEFAULT_MODEL
from skill_evals_runner.local_model.weights import choose_gguf
from tests.support.local_model import copy_example, local_project  # noqa: F401
from tests.support.project import case

pytest.importorskip("xllamacpp")
with_the_model = pytest.mark.usefixtures("local_project")
LOCAL = ("--agent", "local", "--runs", 1)

# Enough of the usual convention for llama.cpp to see that the model is shown tools.
TOOL_TEMPLATE = """<|im_start|>system
{% for tool in tools or [] %}{{ tool | tojson }}
{% endfor %}<|im_end|>
{% for message in messages %}<|im_start|>{{ message.role }}
{{ message.content }}{% for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def passed(benchmark, arm):
    runs = [run for run in benchmark["runs"] if run["configuration"] == arm]
    return {run["eval_name"] for run in runs if run["result"]["pass_rate"] == 1}


def responses(iteration):
    paths = iteration.glob("eval-*/with_skill/run-1/outputs/response.md")
    return {path.relative_to(iteration): path.read_bytes() for path in paths}


@pytest.mark.local_model
@with_the_model
def test_the_demo_shows_a_lift_and_the_gate_catches_deleted_facts(project):
    skill = copy_example(project, "team-facts")
    project.commit()
    result = project.cli("run", skill, *LOCAL, "--json")
    (benchmark,) = result.json
    assert (len(passed(benchmark, "with_skill")), passed(benchmark, "without_skill")) == (6, set())
    assert [(query["runs"], query["errors"]) for query in benchmark["triggers"]["queries"]] == [(1, 0)] * 8
    assert [query["triggered"] for query in benchmark["triggers"]["queries"]][:6] == [True] * 4 + [False] * 2
    assert "llama_" not in result.stderr
    assert benchmark["metadata"]["executor_model"] == "HuggingFaceTB/SmolLM2-135M-Instruct"

    whole = (skill / "SKILL.md").read_text(encoding="utf-8")
    project.write("skills/team-facts/SKILL.md", re.sub(r".*(6142|#lighthouse).*\n", "", whole))
    gate = ("run", skill, "--agent", "local", "--baseline", "HEAD", "--strict", "--no-triggers")
    cases = ("--case", "database-port", "--case", "incident-channel")
    broken = project.cli(*gate, *cases, code=1)
    assert "database-port" in broken.text
    assert "incident-channel" in broken.text

    project.write("skills/team-facts/SKILL.md", whole)
    project.cli(*gate, *cases, "--runs", 1, "--jobs", 1)
    first, again = (responses(project.iteration(number, "team-facts")) for number in (1, 3))
    assert len(again) == 2
    assert again.items() <= first.items()


@pytest.mark.local_model
@with_the_model
def test_a_model_whose_template_shows_tools_gets_them(project):
    find = f"from skill_evals_runner.local_model.weights import *; print(find_weights({DEFAULT_MODEL!r}))"
    weights = subprocess.check_output([sys.executable, "-c", find], env=project.env, text=True).strip()
    capable = project.tools / "capable.gguf"
    edit = ["-m", "gguf.scripts.gguf_new_metadata", "--force", "--chat-template", TOOL_TEMPLATE, weights, capable]
    subprocess.run([sys.executable, *edit], check=True, capture_output=True)
    project.skill(cases=[case(1)])
    options = ("--model", capable, "--agent-option", "max_tokens=8", "--no-baseline")
    project.cli("run", "skills", *LOCAL, *options)
    project.cli("run", "skills", *LOCAL, *options, "--agent-option", "tools=off")
    capable.unlink()
    with_tools, without = (
        project.read(project.iteration(number) / "eval-1/with_skill/run-1/timing.json") for number in (1, 2)
    )
    assert with_tools["total_tokens"] > without["total_tokens"] + 200


@pytest.mark.local_model
@with_the_model
def test_the_local_judge_is_held_to_the_schema_and_the_server_dies_with_its_parent(project):
    program = """
import anyio, pydantic, sys
from skill_evals.llm import Question, ask, open_model
from skill_evals.settings import Settings
class Ruling(pydantic.BaseModel):
    passed: bool
async def main():
    async with open_model(Settings(judge="local")) as model:
        spent = []
        await ask(model, Question("Judge.", ("Is oolong a tea?",)), Ruling, spent.append)
        print([usage.cost_usd for usage in spent], flush=True)
        await anyio.sleep_forever()
anyio.run(main)
"""
    with subprocess.Popen([sys.executable, "-c", program], env=project.env, stdout=subprocess.PIPE) as parent:
        try:
            assert json.loads(parent.stdout.readline()) == [0]
            (server,) = psutil.Process(parent.pid).children()
            assert {link.laddr.ip for link in server.net_connections()} == {"127.0.0.1"}
        finally:
            parent.kill()
    _, alive = psutil.wait_procs([server], timeout=10)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--model", "models/missing.gguf"), "no such file"),
        (("--model", "text.gguf"), "not a GGUF file"),
        (("--model", "torn.gguf"), "could not load"),
        (("--model", "other"), "NAME-GGUF"),
        (("--agent-option", "context=lots"), "whole number"),
    ],
)
def test_a_model_that_cannot_be_served_is_explained(project, options, message):
    project.skill(cases=[case(1)])
    project.write("text.gguf", "A pointer to the real file.")
    project.write("torn.gguf", b"GGUF\x03\x00\x00\x00")
    project.write("other/config.json", {"model_type": "gpt2"})
    project.write("other/tokenizer.json", {})
    assert message in project.cli("run", "skills", *LOCAL, *options, code=2).stderr


def test_choosing_a_file_from_a_repository():
    shards = ["m-Q4_K_M-00001-of-00002.gguf", "m-Q4_K_M-00002-of-00002.gguf"]
    files = ["README.md", "mmproj-F16.gguf", "m-BF16.gguf", "m-F16.gguf", "m-Q8_0.gguf", *reversed(shards)]
    assert choose_gguf(files, None) == shards
    assert choose_gguf(files, "f16") == ["m-F16.gguf"]
    assert choose_gguf(["model.safetensors"], None) == []
    with pytest.raises(AgentError, match="m-Q8_0"):
        choose_gguf(files, "Q2_K")


def test_a_download_that_fails_is_explained(project, serve):
    project.skill(cases=[case(1)])
    project.env["HF_ENDPOINT"] = serve().url
    assert (
        "Could not download nobody/none"
        in project.cli("run", "skills", *LOCAL, "--model", "nobody/none", code=2).stderr
    )
