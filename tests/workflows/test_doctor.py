"""`doctor` says what would stop a measurement here, calls no model unless asked, and prints no secret."""

import os
import re

import pytest

from tests.support.programs import needs_bubblewrap
from tests.support.project import DUMMY_KEY, case, claude_folder
from tests.support.scripted_api import Error, Reply, script, text, tool_use
from tests.support.scripted_judge import judge, with_judge


def said(done, topic, state):
    """What `doctor --json` found on a topic, with the remedies."""
    assert all(item["remedy"] for item in done.json if item["state"] != "ok")
    items = [item for item in done.json if item["topic"].startswith(topic) and item["state"] == state]
    return "\n".join(f"{item['detail']} {item['remedy'] or ''}" for item in items)


def obedient(request):
    """Runs the command that the skill gives it."""
    command, word = re.search(r"(echo (tea-\w+) > word.txt)", "".join(request.texts())).groups()
    shell = next(tool for tool in request.tools if tool.lower() == "bash")
    return script(Reply([tool_use(shell, command=command)]), Reply([text(word)]))(request)


def test_a_bare_machine_gets_every_problem_with_a_remedy(project):
    project.write("taken", "x")
    project.skill(cases=[case(1, "It is polite.")])

    done = project.cli("doctor", "skills/tea", "--workspace=taken/results", "--env=TEA_TOKEN", "--json", code=2)

    assert "npm install" in said(done, "agent claude", "problem")
    assert "ANTHROPIC_API_KEY" in said(done, "judge", "problem")
    assert "--workspace" in said(done, "workspace", "problem")
    assert "Export TEA_TOKEN" in said(done, "installation", "warning")
    assert "Remedy: " in project.cli("doctor", code=2).stdout


def test_a_suite_of_typed_checks_needs_no_judge_and_nothing_is_run_or_stored(project):
    project.skill(cases=[case(1)])
    agent = project.agent(f"open({str(project.root / 'ran')!r}, 'w')")

    done = project.cli("doctor", "skills/tea", "--agent", agent, "--json")

    assert "needs no judge" in said(done, "judge", "warning")
    assert "case 1 can be staged" in said(done, "skill", "ok")
    assert [path.name for path in project.root.iterdir()] == ["skills"]


@pytest.mark.parametrize("sandbox", ["off", pytest.param("require", marks=needs_bubblewrap)])
def test_what_a_skill_needs_is_looked_for_inside_a_run(project, sandbox):
    project.write(project.tools / "bin/steep", "#!/bin/sh\n").chmod(0o755)
    project.env |= {"PATH": f"{project.tools / 'bin'}:{project.env['PATH']}", "TEA": "a-plain-looking-value"}
    project.write("skills/tea/scripts/brew.py", "import json, cups, no_such_leaf\nfrom . import pot")
    project.write("skills/tea/scripts/cups.py", "try:\n    import optional_leaf\nexcept ImportError:\n    pass")
    cases = [case(1, env={"PATH": "/usr/bin:/bin"}), case(2, setup='echo "no leaves at $TEA in $HOME" >&2; exit 1')]
    project.skill(body="```sh\nsteep now\n```", cases=cases)

    options = ("--agent", project.agent(), "--sandbox", sandbox, "--env=TEA", "--json")
    done = project.cli("doctor", "skills/tea", *options, code=2)

    warned = said(done, "skill", "warning")
    assert "a run does not: steep." in warned and "lacks: no_such_leaf." in warned
    assert "Case 2 cannot be started" in said(done, "skill", "problem") and "no leaves at" in done.stdout
    assert "a-plain-looking-value" not in done.text and str(project.home) not in done.text
    assert ("bubblewrap" if sandbox == "require" else "off") in said(done, "sandbox", "ok")


def test_a_sandbox_that_is_required_and_broken_is_a_problem(project):
    project.write(project.tools / "bin/bwrap", "#!/bin/sh\necho 'no namespaces' >&2; exit 1\n").chmod(0o755)
    project.env["PATH"] = f"{project.tools / 'bin'}:{project.env['PATH']}"
    doctor = ("doctor", "--agent", project.agent(), "--json")

    assert "install bubblewrap" in said(project.cli(*doctor, "--sandbox=auto"), "sandbox", "warning")
    assert "install bubblewrap" in said(project.cli(*doctor, "--sandbox=require", code=2), "sandbox", "problem")


def test_a_broken_suite_is_a_problem_and_hides_no_other_check(project):
    project.skill()
    project.write("skills/tea/evals/evals.json", "{")

    done = project.cli("doctor", "skills/tea", "--agent", project.agent(), "--json", code=2)

    assert "evals.json" in said(done, "skill", "problem") and said(done, "agent", "ok")


@pytest.mark.parametrize("agent", ["api", pytest.param("claude", marks=pytest.mark.claude_code)])
def test_only_live_calls_a_model_and_it_states_the_cost_first(project, serve, agent):
    api = serve(with_judge(obedient, judge(lambda assertion, work: "oolong" in assertion)))
    project.use_claude(api) if agent == "claude" else project.use_api(api)
    doctor = ("doctor", "--agent", agent, "--model=claude-sonnet-4-5", "--json")

    free = project.cli(*doctor, env={"SKILL_LIFT_LIVE": "1"})
    assert "login: ANTHROPIC_API_KEY" in said(free, "agent", "ok") and not api.requests

    live = project.cli(*doctor, "--live")
    assert "1 small run and one judged grade" in live.stderr and "$" in live.stderr
    assert "ran its command" in said(live, f"live {agent}", "ok")
    assert "failed a false one" in said(live, "live judge", "ok") and "$" in said(live, "live cost", "ok")
    assert DUMMY_KEY not in free.text + live.text and not any(project.root.iterdir())


def test_live_finds_a_refused_key_without_printing_it(project, serve):
    project.use_api(serve(lambda request: Error(401, f"invalid x-api-key {DUMMY_KEY}")))

    done = project.cli("doctor", "--agent=api", "--model=claude-sonnet-4-5", "--live", "--json", code=3)

    assert "invalid x-api-key" in said(done, "live api", "problem") and said(done, "live judge", "problem")
    assert DUMMY_KEY not in done.text


def test_live_finds_a_model_that_ignores_the_skill_and_a_judge_that_passes_anything(project, serve):
    project.use_api(serve(with_judge(script(), judge())))

    done = project.cli("doctor", "--agent=api", "--model=claude-sonnet-4-5", "--live", "--json", code=3)

    assert "did not do what the skill said" in said(done, "live api", "warning")
    assert "--judge-model" in said(done, "live judge", "problem")


@pytest.mark.claude_code
def test_claude_codes_login_is_looked_for_and_left_as_it_is(project):
    project.env["PATH"] = f"{claude_folder()}{os.pathsep}{project.env['PATH']}"
    assert "claude auth login" in said(project.cli("doctor", "--json", code=2), "agent claude", "problem")

    login = {"claudeAiOauth": {"accessToken": "dummy-access", "refreshToken": "dummy-refresh", "expiresAt": 4e12}}
    file = project.write(project.home / ".claude/.credentials.json", login)
    done = project.cli("doctor", "--json")

    assert "login: a saved login" in said(done, "agent claude", "ok")
    assert "dummy-" not in done.text and project.read(file) == login
