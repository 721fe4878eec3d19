"""What works in the user's shell works in a run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from skill_evals_runner.job import Needs
from tests.support.jobs import play
from tests.support.programs import SANDBOXES, needs_bubblewrap
from tests.support.project import ROOT, case
from tests.support.scripted_api import Reply, script, tool_use

SHELL = "import subprocess; print(subprocess.getoutput(prompt.strip().splitlines()[-1]))"
SERVER = (ROOT / "tests/support/mcp_server.py").read_text(encoding="utf-8")


def answers(project, command, *options, env=None, **suite):
    """What the command printed in each arm."""
    project.skill(cases=[case(1, prompt=command)], **suite)
    project.cli("run", "skills", "--agent", project.agent(SHELL), "--runs", 1, *options, env=env)
    return [project.read(path).strip() for path in project.iteration().glob("eval-1/*/run-1/outputs/response.md")]


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_commits_have_a_neutral_identity(project, sandbox):
    project.write(
        project.home / ".gitconfig", "[user]\nname = Potter\nemail = p@example.invalid\n[commit]\ngpgsign = 1"
    )
    command = "git commit -q --allow-empty -m x && git log --format='%an %ae'"
    assert answers(project, command, "--sandbox", sandbox) == ["Test User user@example.com"] * 2


@needs_bubblewrap
def test_packages_installed_for_the_user_import(project):
    python = os.path.realpath(sys.executable)  # A virtual environment ignores them.
    site = subprocess.check_output([python, "-m", "site", "--user-site"], env=project.env, text=True).strip()
    project.write(Path(site, "kettle.py"), "print('boiling')")
    assert answers(project, f"{python} -c 'import kettle'", "--sandbox", "require") == ["boiling"] * 2


def test_env_expands_only_the_variables_that_a_run_may_have(project):
    variables = {"PATH": "__RUN_DIR__/bin:$PATH", "SAID": "${TEAM} ${UNSET:-none} $PRIVATE"}
    setup = "mkdir bin && printf '#!/bin/sh\\necho $SAID' > bin/say && chmod +x bin/say"
    project.skill(cases=[case(1, prompt="say | cat", env=variables, setup=setup)])
    options = ("--agent", project.agent(SHELL), "--runs", 1, "--no-baseline", "--env", "TEAM")
    project.cli("run", "skills", *options, env={"TEAM": "red", "PRIVATE": "mine"})
    run = project.iteration() / "eval-1/with_skill/run-1"
    assert project.read(run / "outputs/response.md").strip() == "red none $PRIVATE"
    assert "$PRIVATE, since a run has no such variable without --env" in str(project.read(run / "run.json"))


@pytest.mark.parametrize("options", [(), pytest.param(("--cluster", "local"), marks=pytest.mark.cluster)])
def test_setup_finds_the_suites_files_and_the_agent_does_not(project, options):
    project.write("skills/tea/evals/setup.sh", 'cp "$SKILL_LIFT_SKILL/evals/one.txt" .')
    project.write("skills/tea/evals/one.txt", "1")
    project.write("skills/tea/evals/two.txt", "2")
    setup = "sh evals/setup.sh && cp evals/two.txt . && mkdir evals && echo 3 > evals/one.txt"
    command = "cat one.txt two.txt evals/one.txt; echo $SKILL_LIFT_SKILL"
    assert answers(project, command, *options, setup=setup) == ["123"] * 2


def test_check_warns_of_a_script_that_is_nowhere(project):
    servers = {"pantry": {"command": "python", "args": ["evals/srever.py"]}}
    project.skill(cases=[case(1, setup="sh evals/stup.sh"), case(2, mcp_config={"mcpServers": servers})])
    said = project.cli("check", "skills").text
    assert "runs evals/stup.sh" in said and "runs evals/srever.py" in said


def ask_the_pantry(project, serve, source, *options, code=0):
    project.use_claude(api := serve(script(Reply([tool_use("mcp__pantry__stock")]))))
    project.write("skills/tea/evals/server.py", source)
    server = {"command": "python", "args": ["evals/server.py"], "env": {"STOCK": "7 tins"}}
    project.skill(cases=[case(1)], mcp_config={"mcpServers": {"pantry": server}})
    return api, project.cli("run", "skills", "--runs", 1, "--no-baseline", *options, code=code)


@pytest.mark.claude_code
@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_an_mcp_server_of_the_suite_starts_by_its_relative_path(project, serve, sandbox):
    api, _ = ask_the_pantry(project, serve, SERVER, "--sandbox", sandbox)
    assert "7 tins" in str(api.requests[-1].body["messages"])


@pytest.mark.claude_code
def test_a_server_of_the_suite_that_fails_gives_its_cause(project, serve):
    _, done = ask_the_pantry(project, serve, "import no_such_package", code=None)
    assert done.code in (2, 3) and "No module named 'no_such_package'" in " ".join(done.text.split())


@pytest.mark.claude_code
def test_a_server_that_is_not_installed_is_named(project, serve):
    project.use_claude(serve())
    outcome = play(project, "claude", needs=Needs(mcp_config={"mcpServers": {"shop": {"command": "no-such-server"}}}))
    assert outcome.failure.kind == "setup" and "Cannot start no-such-server: No such file" in outcome.failure.message
