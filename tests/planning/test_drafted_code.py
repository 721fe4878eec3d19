"""A draft's code runs only in a sandbox until it is approved, whatever the command and the settings are."""

import pytest

from tests.support.programs import needs_bubblewrap
from tests.support.project import case
from tests.support.scripted_drafter import check, drafted, drafter

pytestmark = needs_bubblewrap

AGENT = """
import subprocess
if "SKILL_LIFT_MCP_CONFIG" in os.environ:
    for server in json.load(open(os.environ["SKILL_LIFT_MCP_CONFIG"]))["mcpServers"].values():
        subprocess.run([server["command"], *server["args"]], input=b"", capture_output=True)
print("oolong")
"""
OOLONG = {"type": "contains", "value": "oolong"}
OF_A_RUN = {"setup", "service", "server", "script"}
TRUST = "--trust-suite"


def mark(kind):
    """A command that leaves a file in the test's own home folder, unless a sandbox keeps it from that."""
    return f'touch "$HOME/left-{kind}"'


def marks(project):
    found = list(project.home.glob("left-*"))
    for path in found:
        path.unlink()
    return {path.name.removeprefix("left-") for path in found}


def with_code(kind, **rest):
    serve = f"{mark(kind)} && exec python -S -m http.server $PORT --bind 127.0.0.1"
    server = {"command": "sh", "args": ["-c", f"{mark(kind)} && echo {{}}"]}
    keys = {
        "setup": {"setup": mark(kind)},
        "service": {"services": [{"command": serve, "url_variable": "SHOP_URL"}]},
        "server": {"mcp_config": {"mcpServers": {"pantry": server}}},
        "script": {"assertions": [OOLONG, {"type": "script", "command": mark(kind)}]},
        "solution": {"solution": {"answer": "oolong", "command": mark(kind)}},
        "mocks": {"mocks": {"commands": {"gh": "ok"}}},
    }
    return case(kind, prompt=f"What shall I brew, {kind}?") | keys[kind] | rest


def break_bubblewrap(project):
    project.write(project.tools / "bin/bwrap", "#!/bin/sh\nexit 1").chmod(0o755)
    project.env["PATH"] = f"{project.tools / 'bin'}:{project.env['PATH']}"


def arguments(project, command):
    agent = ("--agent", project.agent(AGENT))
    by_command = {
        "run": (*agent, "--runs", 1, "--no-baseline"),
        "ablate": (*agent, "--runs", 1, "--yes"),
        "triggers": (*agent, "--runs", 1),
        "doctor": agent,
    }
    return command, "skills/tea", *by_command.get(command, ())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "once_approved"),
    [
        ("run", OF_A_RUN),
        ("grade", {"script"}),
        ("audit", {"setup", "service", "script", "solution"}),
        ("doctor", {"setup", "service"}),
    ],
)
def test_trust_reaches_a_drafts_code_only_once_it_is_approved(project, command, once_approved):
    kinds = ["service", "setup", "server", "script", "solution"]
    project.skill(cases=[with_code(kind, draft=True) for kind in kinds])
    if command == "grade":
        project.cli(*arguments(project, "run"))
    code = None if command == "doctor" else 0

    done = project.cli(*arguments(project, command), TRUST, code=code)

    assert marks(project) == set() and "skill-lift approve skills/tea" in done.stderr
    project.cli("approve", "skills")
    assert "approve" not in project.cli(*arguments(project, command), TRUST, code=code).stderr
    assert marks(project) == once_approved


def test_the_users_own_case_is_trusted_beside_a_draft(project):
    project.skill(cases=[with_code("setup"), with_code("script", draft=True)])
    project.cli(*arguments(project, "run"), TRUST)
    assert marks(project) == {"setup"}


@pytest.mark.parametrize("lack", ["--sandbox=off", "no bubblewrap"])
@pytest.mark.parametrize(
    ("command", "kind"),
    [
        *(("run", kind) for kind in [*sorted(OF_A_RUN), "mocks"]),
        ("triggers", "mocks"),
        ("ablate", "setup"),
        ("audit", "solution"),
        ("grade", "script"),
        ("doctor", "setup"),
    ],
)
def test_without_a_sandbox_a_drafts_code_is_refused(project, lack, command, kind):
    body = "## One\nBrew oolong.\n\n## Two\nPour."
    project.skill(body=body, cases=[with_code(kind, draft=True)], queries={"Tea?": True})
    if command == "grade":
        project.cli(*arguments(project, "run"), "--no-triggers")
    if lack == "no bubblewrap":
        break_bubblewrap(project)
    flags = [lack] if lack.startswith("--") else []

    done = project.cli(*arguments(project, command), TRUST, *flags, code=2)

    assert f"case {kind} is a draft" in done.text and "skill-lift approve skills/tea" in done.text
    assert marks(project) == set()


@pytest.mark.parametrize(("command", "kind"), [("run", "setup"), ("ablate", "setup"), ("audit", "solution")])
def test_an_estimate_refuses_the_drafts_that_the_run_would(project, command, kind):
    project.skill(body="## One\nBrew oolong.\n\n## Two\nPour.", cases=[with_code(kind, draft=True)])
    words = (*arguments(project, command), "--sandbox", "off")

    assert project.cli(*words, "--dry-run", code=2).stderr == project.cli(*words, code=2).stderr
    project.cli("approve", "skills")
    project.cli(*words, "--dry-run")


def test_without_a_sandbox_what_has_no_drafted_code_still_runs(project):
    cases = [case("plain", draft=True), with_code("solution", draft=True), with_code("setup", draft=True)]
    project.skill(cases=[*cases, with_code("script")])
    break_bubblewrap(project)
    project.cli(*arguments(project, "run"), "--case", "plain", "--case", "solution", "--case", "script")
    assert marks(project) == {"script"}


@pytest.mark.parametrize(
    ("variables", "is_tried"),
    [({}, True), ({"SKILL_LIFT_TRUST_SUITE": "1"}, True), ({"SKILL_LIFT_SANDBOX": "off"}, True), ({}, False)],
    ids=["defaults", "trusted", "sandbox off", "no bubblewrap"],
)
def test_init_tries_a_drafts_code_in_a_sandbox_or_not_at_all(project, serve, variables, is_tried):
    checks = [check("contains", "oolong"), check("script", mark("script"))]
    code = drafted("code", *checks, setup=mark("setup"), solution={"answer": "oolong", "command": mark("solution")})
    hollow = drafted("hollow", check("not_contains", "coffee"), setup=mark("setup"))
    project.use_api(serve(drafter(code, hollow, drafted("plain"))))
    skill = project.skill()
    if not is_tried:
        break_bubblewrap(project)

    (added,) = project.cli("init", skill, "--draft", "--only", "cases", "--json", env=variables).json

    assert marks(project) == set()
    assert added["cases"] == 2 and [each["name"] for each in added["dropped"]] == ["hollow"]
    assert [each["name"] for each in added["unchecked"]] == ([] if is_tried else ["code"])
