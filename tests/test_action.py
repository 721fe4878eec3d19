"""The composite action and its example workflows."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.project import ROOT, case

ACTION = yaml.safe_load((ROOT / "action.yml").read_text(encoding="utf-8"))
ACTIONLINT = shutil.which("actionlint", path=f"{ROOT / '.tools/actionlint/bin'}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.skipif(not ACTIONLINT and not os.environ.get("CI"), reason="needs actionlint")
def test_actionlint_accepts_the_workflows_and_the_action(project):
    project.git("init", "-q")
    shutil.copy(ROOT / "action.yml", project.root)
    for example in (ROOT / "examples/workflows").glob("*.yml"):
        # As a local action, its inputs are checked too.
        text = example.read_text(encoding="utf-8").replace("OWNER/skill-lift@main", "./")
        project.write(f".github/workflows/{example.name}", text)
    # actionlint reads no composite steps, so present them as a job.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
    project.write(".github/workflows/steps.yml", yaml.safe_dump(steps))

    env = project.env | {"PATH": f"{Path(ACTIONLINT).parent}{os.pathsep}{project.env['PATH']}"}
    done = subprocess.run([ACTIONLINT], cwd=project.root, env=env, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr


def test_the_run_step_keeps_inputs_as_text_and_passes_on_the_exit_code(project):
    project.skill("my tea", body="Brew mint.", cases=[case(1)]).rename(project.root / "$(touch hacked) tea")
    step = next(step for step in ACTION["runs"]["steps"] if step.get("id") == "run")
    given = {name: spec["default"] for name, spec in ACTION["inputs"].items()}
    given |= {"paths": "$(touch hacked) tea\n", "budget": "5", "args": f"--runs=1\n--agent={project.agent()}\n"}
    env = {name: given[value.split(".")[1].rstrip(" }")] for name, value in step["env"].items()}
    env |= {"RUNNER_TEMP": str(project.tmp), "GITHUB_OUTPUT": str(project.tmp / "output")}

    done = subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], cwd=project.root, env=project.env | env)

    assert done.returncode == 1
    assert project.read(project.tmp / "output").startswith("exit-code=1\n")
    assert project.read(project.tmp / "skill-lift-results/results.json")[0]["gate"]["failed"]
    assert not (project.root / "hacked").exists()
