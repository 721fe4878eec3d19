"""What a run can and cannot reach under bubblewrap."""

import json
import os
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from skill_evals_runner.confinement import bubblewrap
from skill_evals_runner.processes.temporary import temporary_root
from tests.support.jobs import files_of, play
from tests.support.programs import needs_bubblewrap

TRY_PATHS = """
def works(path, mode):
    try:
        with open(path, mode) as file:
            return bool(file.read() if mode == "r" else file.write("x"))
    except OSError:
        return False
reads, writes = json.loads(prompt)
print(json.dumps([path for path in reads if works(path, "r")]))
for path in writes:
    works(path, "w")
"""


@pytest.fixture
def all_is_public(monkeypatch):
    """Treats the test's folder like a project in /srv, which the sandbox shows unless told to hide it."""
    monkeypatch.setattr(bubblewrap, "_private_places", lambda: [Path.home()])


def write(path, text="secret", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    path.chmod(mode)
    return path


@needs_bubblewrap
def test_a_run_reads_no_private_file_and_writes_only_to_its_folder(project):
    with tempfile.TemporaryDirectory(dir=temporary_root()) as other_run:
        private = [project.home / ".ssh/id", project.tmp / "x", project.tools / ".env", Path(other_run, "answer")]
        reads = [str(write(path)) for path in private]
        writes = [str(project.home / "new"), str(project.tools / "new"), "mine", "../beside"]
        agent, prompt = project.agent(TRY_PATHS), json.dumps([reads, writes])
        outcome = play(project, agent, prompt, sandbox="auto")
        assert (outcome.sandbox, outcome.answer, list(files_of(outcome))) == ("bubblewrap", "[]", ["mine"])
        assert not any(Path(path).exists() for path in writes[:2])
        assert json.loads(play(project, agent, prompt).answer) == reads


@needs_bubblewrap
def test_hidden_paths_stay_hidden_under_every_name(project, all_is_public):
    skill, public, answers = project.skill(), project.write("public", "x"), project.write("answers", "x")
    (project.home / "alias").symlink_to(project.root)
    reads = [public, answers, skill / "SKILL.md", project.home / "alias/skills/tea/SKILL.md"]
    prompt = json.dumps([list(map(str, reads)), [str(public), str(project.root / "new")]])
    agent = f"{project.agent(TRY_PATHS)} {project.home}/alias"
    hidden = [str(skill), str(answers), str(project.root / uuid.uuid4().hex)]
    public.write_text("unchanged")
    assert json.loads(play(project, agent, prompt, sandbox="require", hidden=hidden).answer) == [str(public)]
    assert public.read_text() == "unchanged" and not (project.root / "new").exists()


@needs_bubblewrap
def test_an_agents_own_code_works_even_inside_a_hidden_folder(project):
    skill = project.skill(cases=[])
    inside = write(skill / "evals/agent.sh", f"#!/bin/sh\nls {skill}/evals", 0o755)
    assert play(project, f"cmd:{inside}", sandbox="require", hidden=[str(skill)]).answer == "agent.sh"

    project.write("helper.py", "WORD = 'imported'")
    data = project.write("data.txt", "given")
    script = project.write("agent.py", "import helper, sys; print(helper.WORD, open(sys.argv[1][7:]).read())")
    outcome = play(project, f"cmd:python {script} --data={data}", sandbox="require", hidden=[str(skill)])
    assert outcome.answer == "imported given"


@needs_bubblewrap
def test_programs_installed_in_the_home_directory_work(project):
    home = project.home
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home / "venv"], check=True)
    write(next(home.glob("venv/lib/*/site-packages")) / "mine.py", "print('venv')")
    write(home / ".nvm/v1/lib/node_modules/tool/data", "nvm\n")
    tool = write(
        home / ".nvm/v1/lib/node_modules/tool/cli", '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/data"', 0o755
    )
    native = write(home / ".local/share/native/1.0", "#!/bin/sh\necho native", 0o755)
    write(home / ".local/share/keyring")
    for link, target in ((home / ".nvm/v1/bin/tool", tool), (home / ".local/bin/native", native)):
        link.parent.mkdir()
        link.symlink_to(os.path.relpath(target, link.parent))
    project.env["PATH"] = f"{home}/venv/bin:{home}/.nvm/v1/bin:{home}/.local/bin:{home}:{os.defpath}"
    outcome = play(project, "cmd:sh -c 'python -m mine; tool; native; ls ~/.local/share'", sandbox="require")
    assert outcome.answer.split() == ["venv", "nvm", "native", "native"]


def test_without_bubblewrap_auto_goes_on_and_require_refuses(project, monkeypatch):
    monkeypatch.setattr(
        "skill_evals_runner.confinement.suite_code.bubblewrap_problem", lambda: "bubblewrap is not installed"
    )
    outcome = play(project, "cmd:cat", sandbox="auto")
    assert (outcome.status, outcome.sandbox) == ("completed", "none")
    failure = play(project, "cmd:true", sandbox="require").failure
    assert failure.kind == "unavailable" and "bubblewrap is not installed" in failure.message
