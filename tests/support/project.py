"""A scratch project in which tests run the real command line."""

import importlib.util
import json
import os
import shlex
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tests.support.programs import in_ci, missing_sandbox
from tests.support.warm_process import ForkedCommand, startup_variables

ROOT = Path(__file__).parents[2]
CORPUS = ROOT.parent / "shared" / "corpus"
DUMMY_KEY = "sk-ant-dummy-key-for-tests"
# A font cache per test would cost seconds each.
STARTUP_VARIABLES = {"LANG": "C.UTF-8", "MPLCONFIGDIR": str(ROOT / ".tools" / "matplotlib")}

# Says the secret word only if the skill's body reached it, and loads the skill for prompts about tea.
TEA_AGENT = """
if "tea" in prompt and "tea" in skills and "oolong" not in prompt:
    emit(type="skill_load", skill="tea")
    prompt += skills["tea"]
emit(type="usage", input_tokens=100, output_tokens=20, cost_usd=0.01)
print("oolong" if "oolong" in prompt else "no idea")
"""

_AGENT_PRELUDE = """
import json, os, pathlib, sys, time
prompt = sys.stdin.read()
skills = {p.parent.name: p.read_text(encoding="utf-8") for p in pathlib.Path(".agents/skills").glob("*/SKILL.md")}
shared = pathlib.Path(sys.argv[0]).with_name("shared")
def emit(**event):
    with open(os.environ["SKILL_LIFT_EVENTS"], "a", encoding="utf-8") as file:
        file.write(json.dumps(event) + "\\n")
"""

# The mount goes last among the options, which end at the first `--`, so that no other mount covers it.
_BWRAP_WITH_FOLDER = """#!/bin/sh
added=
for argument do
    shift
    if [ "$argument" = -- ] && [ -z "$added" ]; then
        set -- "$@" --bind {folder} {folder}
        added=yes
    fi
    set -- "$@" "$argument"
done
exec {bwrap} "$@"
"""


def claude_folder():
    """The folder of the real Claude Code binary."""
    return Path(importlib.util.find_spec("claude_agent_sdk").origin).parent / "_bundled"


def case(id, *assertions, prompt="What shall I brew?", **rest):
    assertions = assertions or [{"type": "contains", "value": "oolong"}]
    return {"id": id, "prompt": prompt, "assertions": list(assertions), **rest}


@dataclass
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def text(self):
        return self.stdout + self.stderr


class Project:
    """`root` is the working directory. The environment is built from nothing, so no real key or login is in reach.

    Every setting is at its default, so agents run under bubblewrap where that works. In CI it has to.
    """

    def __init__(self, folder, fresh=False):
        if in_ci():
            assert missing_sandbox() is None, missing_sandbox()
        self.fresh = fresh
        self.root, self.home, self.tools, self.tmp = (folder / name for name in ("project", "home", "tools", "tmp"))
        for path in (self.root, self.home, self.tools, self.tmp):
            path.mkdir(parents=True)
        self.env = {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.defpath.split(os.pathsep)]),
            "HOME": str(self.home),
            "TMPDIR": str(self.tmp),
            **STARTUP_VARIABLES,
        }

    @cached_property
    def shared(self):
        """A folder that the test and its scripted agents can all read and write, for counters and signals.

        The sandbox lets a run write nowhere else that lasts. So the first use puts a `bwrap` on PATH that adds this one
        folder to the real one's mounts, and must come before the command starts.
        """
        folder = self.tools / "shared"
        folder.mkdir()
        if real := shutil.which("bwrap", path=self.env["PATH"]):
            script = _BWRAP_WITH_FOLDER.format(bwrap=shlex.quote(real), folder=shlex.quote(str(folder)))
            wrapper = self.write(self.tools / "sharing/bwrap", script)
            wrapper.chmod(0o755)
            self.env["PATH"] = f"{wrapper.parent}{os.pathsep}{self.env['PATH']}"
        return folder

    def write(self, path, content):
        target = self.root / path
        target.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = json.dumps(content, indent=2)
        target.write_bytes(content.encode() if isinstance(content, str) else content)
        return target

    def read(self, path):
        text = (self.root / path).read_text(encoding="utf-8")
        return json.loads(text) if str(path).endswith(".json") else text

    def skill(self, name="tea", body="Brew oolong.", description="Advice on tea.", cases=None, queries=None, **suite):
        """Writes skills/NAME. `queries` maps each text to whether it should trigger."""
        folder = Path("skills", name)
        self.write(folder / "SKILL.md", f"---\nname: {name}\ndescription: {description}\n---\n{body}\n")
        if cases is not None:
            self.write(folder / "evals/evals.json", {"skill_name": name, **suite, "evals": cases})
        if queries is not None:
            rows = [{"query": text, "should_trigger": wanted} for text, wanted in queries.items()]
            self.write(folder / "evals/triggers.json", rows)
        return self.root / folder

    def agent(self, source=TEA_AGENT, name="agent"):
        """A value for --agent. The source has `prompt`, `skills` (name to text), `shared` and `emit(**event)`."""
        path = self.tools / f"{name}.py"
        path.write_text(_AGENT_PRELUDE + textwrap.dedent(source), encoding="utf-8")
        return f"cmd:{shlex.join([sys.executable, '-S', str(path)])}"

    def use_api(self, api):
        self.env |= {"ANTHROPIC_BASE_URL": api.url, "ANTHROPIC_API_KEY": DUMMY_KEY}

    def use_claude(self, api):
        """Puts the real CLI on PATH. It never goes there without a scripted API to talk to."""
        self.use_api(api)
        self.env["PATH"] = f"{claude_folder()}{os.pathsep}{self.env['PATH']}"

    def git(self, *args):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *identity, *args], cwd=self.root, env=self.env, text=True).strip()

    def commit(self, message="change"):
        self.git("init", "-q", "-b", "main")
        self.git("add", "-A")
        self.git("commit", "-qm", message)
        return self.git("rev-parse", "HEAD")

    def start(self, *args, cwd=None, env=None, fresh=False):
        """Starts skill-lift in a session of its own, as a fork of a warm process where that makes no difference.

        With `fresh`, or in a test marked `fresh_interpreter`, it is a new Python. Ask for that to test what is
        imported, what /proc says of the command, or whether commands with different hash seeds agree.
        """
        args, cwd, env = list(map(str, args)), cwd or self.root, self.env | (env or {})
        # The system libraries of macOS do not survive a fork, and Windows has none.
        can_fork = sys.platform == "linux" and startup_variables(env) == STARTUP_VARIABLES
        if can_fork and not (fresh or self.fresh):
            return ForkedCommand("skill_evals", args, cwd=cwd, env=env)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-m", "skill_evals", *args]
        return subprocess.Popen(command, cwd=cwd, env=env, encoding="utf-8", start_new_session=True, **pipes)

    def cli(self, *args, code=0, stdin="", **options):
        """Runs skill-lift, and checks the exit code (unless `code` is None) and that there is no traceback."""
        with self.start(*args, **options) as process:
            try:
                stdout, stderr = process.communicate(stdin, timeout=1800)
            finally:
                process.kill()
        result = Result(process.returncode, stdout, stderr)
        assert "Traceback (most recent call last)" not in stderr, stderr
        assert code in (None, result.code), result.text
        return result

    def iteration(self, number=1, skill="tea"):
        return self.root / "workspaces" / skill / f"iteration-{number}"
