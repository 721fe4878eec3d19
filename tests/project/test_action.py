"""The composite action and its example workflows."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import yaml

from tests.support.programs import give_up
from tests.support.project import ROOT, case

ACTION = yaml.safe_load((ROOT / "action.yml").read_text(encoding="utf-8"))
ACTIONLINT = shutil.which("actionlint", path=f"{ROOT / '.tools/actionlint/bin'}{os.pathsep}{os.environ['PATH']}")


def test_actionlint_accepts_the_workflows_and_the_action(project):
    if not ACTIONLINT:
        give_up("actionlint is not installed")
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


def run_step(project, id, context, **variables):
    """Runs a step as GitHub would, with `context` for its expressions. Returns its exit code and its outputs."""
    step = next(step for step in ACTION["runs"]["steps"] if step.get("id") == id)
    context = {f"inputs.{name}": spec["default"] for name, spec in ACTION["inputs"].items()} | context
    env = {name: context[value.strip("${ }")] for name, value in step["env"].items()}
    output = project.write(project.tmp / "output", "")
    env |= {"RUNNER_TEMP": str(project.tmp), "GITHUB_OUTPUT": str(output), "GITHUB_JOB": "measure", **variables}
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], cwd=project.root, env=project.env | env)
    return done.returncode, dict(line.split("=", 1) for line in project.read(output).splitlines())


def test_the_install_step_leaves_the_workflows_python_first_on_the_path(project):
    # It stands for Python and pip, and makes the programs that a virtual environment would hold.
    python = project.write(
        project.tools / "python",
        '#!/bin/sh\n[ "$2" = venv ] || exit 0\nmkdir -p "$3/bin"\n'
        'for name in python python3 pip skill-lift; do cp "$0" "$3/bin/$name"; done\n',
    )
    python.chmod(0o755)
    context = {"steps.python.outputs.python-path": str(python), "inputs.claude-version": ""}

    for _ in range(2):  # A job may use the action twice.
        variables = {"GITHUB_PATH": str(project.tmp / "path"), "GITHUB_ACTION_PATH": str(ROOT)}
        code, outputs = run_step(project, "install", context, **variables)
        assert code == 0

    path = os.pathsep.join([*project.read(project.tmp / "path").splitlines(), project.env["PATH"]])
    assert Path(shutil.which("skill-lift", path=path)).resolve() == Path(outputs["python"]).with_name("skill-lift")
    for name in ("python", "python3", "pip"):
        assert Path(shutil.which(name, path=path)).parent == Path(sys.executable).parent


@pytest.mark.parametrize(
    ("runner", "state", "commands", "works"),
    [
        ("github-hosted", ["installed", "allowed"], [], True),
        ("github-hosted", ["allowed"], ["apt-get update", "apt-get install"], True),
        ("github-hosted", [], ["apt-get update", "apt-get install", "sysctl --write"], True),
        ("self-hosted", ["installed"], [], False),
        ("self-hosted", ["no-root"], [], False),
    ],
)
def test_the_sandbox_step_does_only_what_the_runner_lacks(project, capfd, runner, state, commands, works):
    # PATH holds only these stand-ins, so the step cannot reach the machine's own sudo, apt-get or sysctl.
    tools = project.tools
    log = project.write(tools / "log", "")
    stand_ins = {
        "id": "echo 1001",
        "sudo": f'[ ! -e {tools}/no-root ] || exit 1; shift; echo "$1 $2" >> {log}; "$@"',
        "apt-get": f'[ "$1" != install ] || /bin/cp {tools}/bin/package {tools}/bin/bwrap',
        "sysctl": f": > {tools}/allowed",
        "package": f"[ -e {tools}/allowed ]",
    }
    if "installed" in state:
        stand_ins["bwrap"] = stand_ins["package"]
    for name, script in stand_ins.items():
        project.write(tools / "bin" / name, f"#!/bin/sh\n{script}\n").chmod(0o755)
    (tools / "bin/bash").symlink_to(shutil.which("bash"))
    for name in state:
        (tools / name).touch()

    code, _ = run_step(project, "sandbox", {"runner.environment": runner}, PATH=str(tools / "bin"))

    assert (code, project.read(log).splitlines()) == (0, commands)
    assert ("::warning::" not in capfd.readouterr().out) is works


def test_the_run_step_keeps_inputs_as_text_and_passes_on_the_exit_code(project):
    project.skill("my tea", body="Brew mint.", cases=[case(1)]).rename(project.root / "$(touch hacked) tea")
    given = {"paths": "$(touch hacked) tea\n", "budget": "5", "args": f"--runs=1\n--agent={project.agent()}\n"}

    code, outputs = run_step(project, "run", {f"inputs.{name}": value for name, value in given.items()})

    assert (code, outputs["exit-code"]) == (1, "1")
    assert project.read(f"{outputs['workspace']}/results.json")[0]["gate"]["failed"]
    assert not (project.root / "hacked").exists()


def test_the_artifact_has_every_file_and_a_name_of_its_own(project):
    plain = {"results.json", "tea/outputs/.env", "tea/outputs/café [1].txt"}
    unusual = {"tea/outputs/log-10:30.txt", "tea/why?/inner.txt", *(f"tea/a{mark}n" for mark in '"<>|*\\\r\n')}
    for name in plain | unusual:
        project.write(f"results/{name}", name)

    def prepare(matrix=None, name="skill-lift"):
        context = {"toJSON(matrix)": json.dumps(matrix, indent=2), "inputs.artifact": name}
        code, outputs = run_step(project, "artifact", context | {"steps.run.outputs.workspace": "results"})
        assert code == 0
        return outputs

    def files(folder):
        return {path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file()}

    first = prepare()
    assert first["name"] == "skill-lift"
    assert files(first["path"]) == plain | {"unusual-names.tar.gz"}
    with tarfile.open(Path(first["path"], "unusual-names.tar.gz")) as archive:
        assert {member.name.removeprefix("./") for member in archive if member.isfile()} == unusual
    assert files(project.root / "results") == plain | unusual
    in_matrix = prepare({"agent": "opencode:openai/gpt-5.5", "runs": 3})
    assert in_matrix["name"] == "skill-lift-measure-opencode-openai-gpt-5.5-3"
    assert prepare({"agent": "codex"}, name="mine")["name"] == "mine"
    assert re.fullmatch(r"\w+", first["ending"]) and first["ending"] != in_matrix["ending"]
    uploads = [step["with"] for step in ACTION["runs"]["steps"] if "upload-artifact" in step.get("uses", "")]
    assert [upload["include-hidden-files"] for upload in uploads] == [True, True]


@pytest.mark.parametrize(
    ("listing", "wanted"),
    [("true", "POST repos/o/r/issues/7/comments"), ("echo 41", "PATCH repos/o/r/issues/comments/41"), ("exit 1", None)],
)
def test_the_comment_is_made_once_then_updated_and_a_refusal_fails_nothing(project, listing, wanted):
    log = project.write(project.tmp / "gh.log", "")
    script = f'#!/bin/sh\nif [ "$2" = --paginate ]; then {listing}; else echo "$4 $5" >> {log}; fi\n'
    project.write(project.tools / "gh", script).chmod(0o755)
    project.write(project.tmp / "skill-lift-comment.md", "# Summary\n")
    context = {"github.token": "dummy", "github.event.pull_request.number": "7", "toJSON(matrix)": "null"}
    path = f"{project.tools}{os.pathsep}{project.env['PATH']}"

    code, _ = run_step(project, "comment", context, GITHUB_REPOSITORY="o/r", PATH=path)

    assert (code, project.read(log).strip() or None) == (0, wanted)
    assert project.read(project.tmp / "skill-lift-comment.md.body").endswith("-->\n# Summary\n")


def test_the_manual_lists_every_input_with_its_default_and_every_output():
    page = (ROOT / "docs/github-actions.md").read_text(encoding="utf-8")
    inputs, outputs = (page.partition(f"## {title}\n")[2].partition("\n#")[0] for title in ("Inputs", "Outputs"))

    defaults = dict(re.findall(r"^\| `(\S+)` \| (?:`(\S+)` )?\|", inputs, re.M))

    assert defaults == {name: about["default"] for name, about in ACTION["inputs"].items()}
    assert re.findall(r"^\| `(\S+)`", outputs, re.M) == list(ACTION["outputs"])
