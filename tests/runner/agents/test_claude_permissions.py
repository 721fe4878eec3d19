"""Protected paths, Claude Code's own sandbox and its Windows shell."""

import sys
from types import SimpleNamespace

import pytest

from skill_evals_runner.agents.claude import Claude, permissions
from skill_evals_runner.job import Needs, Probe
from tests.support.jobs import files_of, job, of_type, play
from tests.support.programs import needs_bubblewrap, require
from tests.support.project import case
from tests.support.scripted_api import Reply, script, tool_use
from tests.support.token_server import TokenServer

pytestmark = pytest.mark.claude_code

SHELL_WRITE = tool_use("Bash", command="mkdir .husky && echo x > .husky/pre-commit")


def writes(*paths):
    return [tool_use("Write", file_path=path, content="{}") for path in paths]


def denials(outcome):
    return [result.denied for result in of_type(outcome, "tool_result")]


@needs_bubblewrap
@pytest.mark.parametrize(
    ("tools", "made"),
    [
        (None, [".husky/pre-commit", ".mcp.json", ".vscode/settings.json"]),
        (["Write"], [".mcp.json", ".vscode/settings.json"]),
        (["Edit(.vscode/**)", "Bash(git:*)"], [".vscode/settings.json"]),
    ],
)
def test_in_a_sandbox_an_allowed_tool_writes_protected_paths_of_the_folder(project, serve, tools, made):
    project.use_claude(serve(script(Reply([*writes(".vscode/settings.json", ".mcp.json", "../.bashrc"), SHELL_WRITE]))))
    outcome = play(project, "claude", sandbox="require", needs=Needs(allowed_tools=tools))
    assert sorted(files_of(outcome)) == made
    assert denials(outcome).count(True) == 4 - len(made)


def test_without_a_sandbox_the_report_gives_the_true_cause(project, serve):
    project.use_claude(serve(script(Reply([*writes(".vscode/settings.json"), SHELL_WRITE]))))
    project.skill(cases=[case(1)])

    result = project.cli("run", "skills/tea", "--runs", 1, "--no-baseline", "--sandbox", "off", "--json")

    findings = {finding["kind"]: finding["items"] for finding in result.json[0]["findings"]}
    assert "denied_tools" not in findings
    assert findings["protected_paths"] == [
        ".vscode/settings.json (1 run with the skill)",
        "the command `mkdir .husky && echo x > .husky/pre-commit` (1 run with the skill)",
    ]


@needs_bubblewrap
def test_the_settings_for_macos_leave_the_network_open_and_hooks_out_of_reach(project, serve, monkeypatch):
    """On Linux a command has a loopback of its own, so it reaches ours as any other host: by the sandbox's proxy."""
    require("socat", "curl")
    monkeypatch.setattr(
        "skill_evals_runner.confinement.suite_code.bubblewrap_problem", lambda: "bubblewrap runs on Linux only"
    )
    monkeypatch.setattr(Claude, "has_own_sandbox", lambda _: True)
    (project.root / "outside").mkdir()
    with TokenServer() as shop:
        shop.routes["/stock"] = lambda *_: (200, {"tins": 7})
        fetch = tool_use("Bash", command=f"ln -s {project.root}/outside out; curl -s --noproxy '' {shop.url}/stock")
        edits = writes(".vscode/settings.json", ".claude/settings.json", ".git/hooks/pre-commit", "out/.bashrc")
        project.use_claude(serve(script(Reply([fetch]), Reply(edits))))
        outcome = play(project, "claude", sandbox="require")

    assert (outcome.sandbox, of_type(outcome, "tool_result")[0].output) == ("agent", '{"tins": 7}')
    assert denials(outcome) == [False, False, True, True, True]


def test_on_windows_a_rule_for_bash_is_one_for_powershell(monkeypatch):
    run = SimpleNamespace(
        job=job("claude", needs=Needs(allowed_tools=["Bash(git:*)"])), own_sandbox=False, scratch=None
    )
    probe = job("claude", probe=Probe(skill="tea"))
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        settings, flags = permissions.permission_settings(run), permissions.permission_flags(probe)
    assert settings["permissions"]["allow"] == ["Skill", "Bash(git:*)", "PowerShell(git:*)"]
    assert "PowerShell" in flags[-1].split(",")
