"""Installed away from the checkout, the command does the main job."""

import shutil
import subprocess
import sys

import pytest

from tests.support.project import ROOT, case

pytestmark = pytest.mark.install

UV = [sys.executable, "-m", "uv", "--quiet"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job(project, source):
    copy = project.tools / "source"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "workspaces", "dist"))
    if source == "wheel":
        subprocess.run([*UV, "build", "--wheel", copy, "--out-dir", project.tools / "dist"], check=True)
        requirement = next((project.tools / "dist").glob("*.whl"))
    else:
        for step in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "source"]):
            project.git("-C", str(copy), *step)
        requirement = f"git+{copy.as_uri()}"
    venv = project.tools / "venv"
    subprocess.run([*UV, "venv", "--python", sys.executable, venv], check=True)
    install = ["pip", "install", "--python", venv, "--constraint", ROOT / "constraints.txt", requirement]
    subprocess.run([*UV, *install], check=True)
    shutil.rmtree(copy)
    project.skill(
        cases=[case(1), case(2, {"type": "json_schema", "schema": {"type": "object"}})], queries={"tea": True}
    )

    command = [venv / "bin/skill-lift", "run", "skills", "--agent", project.agent(), "--runs", "1"]
    done = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert project.read(project.iteration() / "benchmark.json")["verdict"]["lift"] == 0.5
    assert (project.iteration() / "report.html").exists()
    shipped = {path.name for path in venv.glob("lib/*/site-packages/skill_evals/schemas/*")}
    assert shipped == {path.name for path in (ROOT / "schemas").iterdir()}
