"""Freeze a project, its workspace and its pins as a release writes them, for tests/store/test_formats.py.

python tools/freeze_format.py PATH/TO/skill-lift tests/fixtures/formats/NAME

Run it once for each new `format_version`. The agent is a shell script and the judge a scripted API on loopback, so
nothing is spent. The work is done in /tmp/project, which must not exist, so that what is stored names no one's folders.

In the target, `results/` is the workspace, `printed/` holds what `status` and `history` said of it, and `commits.txt`
is the git repository as `git fast-import` reads it.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.scripted_api import Reply, Request, ScriptedAPI
from tests.support.scripted_judge import edit, is_judge, judge, structured, with_mapper

PROJECT = Path("/tmp/project")
HOME = Path("/tmp/project-home")

# Repeats its prompt, which holds the skill's body. It loads tea for more requests if the description is better.
AGENT = """\
prompt=$(cat)
asks='^Make tea'
if grep -qs brewing .agents/skills/tea/SKILL.md; then
    asks='^(Make|Which) tea'
fi
if echo "$prompt" | grep -Eq "$asks"; then
    echo '{"type": "skill_load", "skill": "tea"}' >> "$SKILL_LIFT_EVENTS"
fi
echo '{"type": "tool_call", "id": "1", "name": "sh", "actions": [{"kind": "shell", "command": "ls"}]}
{"type": "tool_result", "id": "1", "output": "menu.txt"}' >> "$SKILL_LIFT_EVENTS"
echo '{"type": "usage", "input_tokens": 100, "output_tokens": 20, "cost_usd": 0.01}' >> "$SKILL_LIFT_EVENTS"
echo "$prompt"
"""
CONFIG = """\
agent = "cmd:sh agent.sh"
runs = 1
jobs = 1
"""
QUERIES = [
    {"query": "Make tea for two", "should_trigger": True},
    {"query": "Which tea goes with cake?", "should_trigger": True},
    {"query": "Fix the chain of my bike", "should_trigger": False},
    {"query": "Which tea suits a cold morning?", "should_trigger": True, "split": "held-out"},
    {"query": "Plan a trip to the coast", "should_trigger": False, "split": "held-out"},
]


class Scratch:
    """The project in the making, and the command that is being frozen."""

    def __init__(self, command: Path, api: ScriptedAPI) -> None:
        self.command = command
        self.env = {
            "PATH": os.defpath,
            "HOME": str(HOME),
            "LANG": "C.UTF-8",
            "ANTHROPIC_BASE_URL": api.url,
            "ANTHROPIC_API_KEY": "sk-ant-dummy-key-for-tests",
        }

    def write(self, path: str, content: Any) -> None:
        if not isinstance(content, str):
            content = json.dumps(content, indent=2) + "\n"
        (PROJECT / path).parent.mkdir(parents=True, exist_ok=True)
        (PROJECT / path).write_text(content, encoding="utf-8")

    def read(self, path: str) -> Any:
        return json.loads((PROJECT / path).read_text(encoding="utf-8"))

    def skill(self, folder: str, body: str, description: str = "Advice on a drink.") -> None:
        self.write(f"{folder}/SKILL.md", f"---\nname: {Path(folder).name}\ndescription: {description}\n---\n{body}\n")

    def suite(self, folder: str, *cases: dict[str, Any], **settings: Any) -> None:
        self.write(f"{folder}/evals/evals.json", {"skill_name": Path(folder).name, **settings, "evals": cases})

    def git(self, *args: str) -> bytes:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *identity, *args], cwd=PROJECT, env=self.env)

    def commit(self, message: str) -> None:
        self.git("add", "--all", "--", ".", ":!workspaces")
        self.git("commit", "--quiet", "--message", message)

    def cli(self, line: str, code: int = 0) -> str:
        print(f"skill-lift {line}", flush=True)
        argv = [str(self.command), *line.split()]
        done = subprocess.run(argv, cwd=PROJECT, env=self.env, input="", capture_output=True, encoding="utf-8")
        if done.returncode != code:
            sys.exit(f"It exited {done.returncode}, not {code}:\n{done.stdout}{done.stderr}")
        return done.stdout


def contains(value: str, **rest: Any) -> dict[str, Any]:
    return {"type": "contains", "value": value, **rest}


def case(id: int, *assertions: Any, **rest: Any) -> dict[str, Any]:
    return {"id": id, "prompt": f"Advise guest {id}.", "assertions": assertions, **rest}


def model(request: Request) -> Reply:
    """Answers as the judge, and as the proposer of descriptions and of edits."""
    if is_judge(request):
        return judge(lambda assertion, work: "oolong" in work)(request)
    if "You write the description of an Agent Skill" in json.dumps(request.body["system"]):
        return structured(request, {"diagnosis": "Too vague.", "descriptions": ["Use for brewing tea."]})
    return structured(request, {"suggestions": [edit("Say how", "Serve it.", "Serve it hot.")]})


def pinned(scratch: Scratch) -> None:
    """tea: cases with every sort of input, queries, feedback, labels, a pin, a run against it, and `optimize`."""
    scratch.skill("skills/tea", "Brew oolong.", description="Advice on tea.")
    scratch.write("skills/tea/evals/files/menu.csv", "tea,price\nsencha,4\n")
    scratch.write("skills/tea/evals/setup.sh", "echo full > kettle.txt\n")
    scratch.write("skills/tea/evals/check.sh", 'grep oolong "$SKILL_LIFT_OUTPUTS/response.md"\n')
    scratch.write("skills/tea/evals/triggers.json", QUERIES)
    scratch.write("house-rules.txt", "No milk.\n")
    furnished = case(
        2,
        {"type": "script", "command": "sh evals/check.sh"},
        contains("oolong", weight=3),
        contains("biscuit"),
        files=["evals/files/menu.csv", {"path": "order.txt", "content": "One pot.\n"}],
        setup="sh evals/setup.sh",
        env={"SEASON": "winter"},
        mocks={"commands": {"gh": [{"output": "done"}]}},
        tags=["furnished"],
    )
    scratch.suite("skills/tea", case(1, "Recommends oolong"), furnished, depends_on=["house-rules.txt"])
    scratch.commit("Add tea")
    scratch.cli("run skills/tea --pairwise")

    review = {
        "run_id": "eval-1-with_skill-run-1",
        "feedback": "Name a temperature.",
        "timestamp": "2026-01-01T12:00:00Z",
    }
    scratch.write("workspaces/tea/iteration-1/feedback.json", {"reviews": [review], "status": "complete"})
    scratch.cli("calibrate skills/tea --sheet sheet.json")
    scratch.write("sheet.json", [row | {"passed": "oolong" in row["work"]} for row in scratch.read("sheet.json")])
    scratch.cli("calibrate skills/tea --labels sheet.json")
    (PROJECT / "sheet.json").unlink()

    scratch.cli("pin skills/tea")
    scratch.commit("Pin tea")
    scratch.cli("run skills/tea --no-baseline --strict")
    scratch.cli("optimize skills/tea --rounds 1 --candidates 1 --held-out-runs 1")


def broken(scratch: Scratch) -> None:
    """coffee: a break that further runs confirm against the old version, and `bisect`."""
    scratch.skill("skills/coffee", "Brew arabica.")
    scratch.suite("skills/coffee", case(1, contains("arabica")))
    scratch.commit("Add coffee")
    scratch.git("tag", "arabica")
    scratch.cli("run skills/coffee --no-baseline")
    scratch.skill("skills/coffee", "Brew robusta.")
    scratch.commit("Change the bean")
    scratch.cli("run skills/coffee --baseline arabica --runs 3 --strict", code=1)
    scratch.cli("bisect skills/coffee --runs 3")


def studied(scratch: Scratch) -> None:
    """mate: `suggest` with a trial, `improve` and `ablate`."""
    scratch.skill("skills/mate", "## Leaves\nBrew yerba. Serve it.\n## Lore\nIt is a very old drink.")
    wanted = [contains("yerba"), contains("hot")]
    scratch.suite("skills/mate", case(1, *wanted), case(2, *wanted), case(3, *wanted, split="held-out"))
    scratch.commit("Add mate")
    scratch.cli("run skills/mate --no-baseline")
    scratch.cli("suggest skills/mate")
    scratch.cli("suggest skills/mate --try 1")
    scratch.cli("improve skills/mate --rounds 1 --candidates 1 --held-out-runs 1")
    scratch.cli("ablate skills/mate")


def matrix(scratch: Scratch) -> None:
    """cocoa: two models."""
    scratch.skill("skills/cocoa", "Whisk it.")
    scratch.suite("skills/cocoa", case(1, contains("Whisk")))
    scratch.commit("Add cocoa")
    scratch.cli("run skills/cocoa --model small --model large")


def regraded(scratch: Scratch) -> None:
    """chai: graded again after one case's assertion changed, and the prompt of the other, which is skipped."""
    scratch.skill("skills/chai", "Add ginger.")
    scratch.suite("skills/chai", case(1, contains("clove")), case(2, contains("ginger")))
    scratch.commit("Add chai")
    scratch.cli("run skills/chai")
    scratch.suite("skills/chai", case(1, contains("ginger")), case(2, contains("ginger"), prompt="Warm me up."))
    scratch.commit("Edit the suite of chai")
    scratch.cli("grade skills/chai")


def in_a_plugin(scratch: Scratch) -> None:
    """juice: measured and pinned in its plugin."""
    scratch.write("kitchen/.claude-plugin/plugin.json", {"name": "kitchen"})
    scratch.write("kitchen/shared/fruit.md", "Apples keep.\n")
    scratch.skill("kitchen/skills/ice", "Crush it.")
    scratch.skill("kitchen/skills/juice", "Press apples. Read ${CLAUDE_PLUGIN_ROOT}/shared/fruit.md.")
    scratch.suite("kitchen/skills/juice", case(1, contains("apples")))
    scratch.commit("Add the kitchen")
    scratch.cli("run kitchen/skills/juice")
    scratch.cli("pin kitchen/skills/juice")
    scratch.commit("Pin juice")


def stopped(scratch: Scratch) -> None:
    """cider: stopped by its budget with some runs made."""
    scratch.skill("skills/cider", "Mull it.")
    scratch.suite("skills/cider", case(1, contains("Mull")), case(2, contains("Mull")))
    scratch.commit("Add cider")
    scratch.cli("run skills/cider --budget 0.025", code=3)


def adaptive(scratch: Scratch) -> None:
    """rooibos: `--runs auto` in rounds, and then the lazy gate, which confirms a break and spares the queries."""
    scratch.skill("skills/rooibos", "Steep it long, with honey.")
    cases = [case(1, contains("Steep", critical=True)), case(2, contains("honey")), case(3, contains("long"))]
    scratch.suite("skills/rooibos", *cases)
    scratch.write("skills/rooibos/evals/triggers.json", [{"query": "Fix my bike", "should_trigger": False}])
    scratch.commit("Add rooibos")
    scratch.git("tag", "honey")
    scratch.cli("run skills/rooibos --runs auto")
    scratch.skill("skills/rooibos", "Steep it long.")
    scratch.commit("Leave out the honey")
    scratch.cli("run skills/rooibos --runs auto --baseline honey --strict", code=1)


def audited(scratch: Scratch) -> None:
    """oolong: a gate that names an untested edit, and an audit with stored runs, a solution, a map and `--mutate`."""
    scratch.skill("skills/oolong", "- Brew oolong.\n- Be kind.")
    scratch.suite("skills/oolong", case(1, "Recommends oolong", solution={"answer": "oolong"}), case(2, contains("2")))
    scratch.commit("Add oolong")
    scratch.git("tag", "kind")
    scratch.skill("skills/oolong", "- Brew oolong.\n- Be brief.")
    scratch.commit("Be brief")
    scratch.cli("run skills/oolong --baseline kind --strict")
    scratch.cli("audit skills/oolong --mutate --strict --yes", code=1)


def freeze(scratch: Scratch, target: Path) -> None:
    """Copies the project without the pages, cache and locks that commands make again, and without git's own files."""
    left_out = shutil.ignore_patterns(".git", ".gitignore", "*.html", "history.sqlite*", ".lock", ".under-way")
    shutil.copytree(PROJECT, target, ignore=left_out)
    (target / "workspaces").rename(target / "results")
    (target / "commits.txt").write_bytes(scratch.git("fast-export", "--all"))


def main(command: Path, target: Path) -> None:
    for folder in (target, PROJECT, HOME):
        if folder.exists():
            sys.exit(f"{folder} exists already.")
    PROJECT.mkdir()
    HOME.mkdir()
    try:
        with ScriptedAPI(with_mapper(model)) as api:
            scratch = Scratch(command, api)
            scratch.git("init", "--quiet", "--initial-branch", "main")
            scratch.write("agent.sh", AGENT)
            scratch.write("skill-lift.toml", CONFIG)
            for make in (pinned, broken, studied, matrix, regraded, in_a_plugin, stopped, adaptive, audited):
                make(scratch)
            for name in ("status", "history"):
                scratch.write(f"printed/{name}.json", scratch.cli(f"{name} --json"))
            freeze(scratch, target)
    finally:
        shutil.rmtree(PROJECT)
        shutil.rmtree(HOME)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]))
