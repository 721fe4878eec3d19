"""Faults that make a trigger test lie, through the command line and the real Claude Code."""

import os
import signal

import pytest

from tests.support.jobs import eventually, running, unique_sleep
from tests.support.project import case
from tests.support.scripted_api import Error, Hang, Reply, script, text, tool_use

pytestmark = pytest.mark.claude_code

QUERIES = {f"{topic} question {number}": topic == "tea" for topic in ("tea", "tax") for number in range(10)}


def plant_in_home(project):
    """The user's own copy of the skill, with their memory, a hook and a command."""
    claude = project.home / ".claude"
    project.write(claude / "skills/tea/SKILL.md", "---\nname: tea\ndescription: PLANTED\n---\nPLANTED oolong")
    project.write(claude / "commands/brew.md", "PLANTED")
    project.write(claude / "CLAUDE.md", "PLANTED")
    hook = {"hooks": [{"type": "command", "command": "echo PLANTED"}]}
    project.write(claude / "settings.json", {"hooks": {"SessionStart": [hook]}})
    project.env["TMPDIR"] = str(project.home)


def test_twenty_of_twenty_in_parallel_whatever_comes_first(project, serve):
    def picks_rightly(request):
        first = [[], [tool_use("Bash", command="ls")], [tool_use("Skill", skill="dataviz")]]
        steps = [first[int(request.prompt[-1]) % 3]]
        if "tea" in request.prompt and request.skills.get("tea") == "Advice on tea.":
            steps.append([tool_use("Skill", skill="tea")])
        return script(*(Reply(step) for step in steps if step))(request)

    api = serve(picks_rightly)
    project.use_claude(api)
    plant_in_home(project)
    [result] = project.cli("triggers", project.skill(queries=QUERIES), "--jobs", 10, "--runs", 1, "--json").json

    assert {row["query"]: row["triggered"] for row in result["triggers"]["queries"]} == QUERIES
    assert (
        len(api.requests) == 20 + 12
    )  # One more for each run that does something else first, and none after a trigger.
    assert all([name for name in request.skills if "tea" in name] == ["tea"] for request in api.requests)
    assert not any("PLANTED" in str(request.body) for request in api.requests)
    assert len({str([request.body["tools"], request.body["system"]]) for request in api.requests}) == 1


@pytest.mark.parametrize("sandbox", ["off", "auto"])
def test_the_users_copy_reaches_neither_arm(project, serve, sandbox):
    def policy(request):
        knows = "oolong" in str(request.body["messages"])
        return script(Reply([tool_use("Skill", skill="tea")]), Reply([text("oolong" if knows else "no idea")]))(request)

    api = serve(policy)
    project.use_claude(api)
    plant_in_home(project)
    [result] = project.cli("run", project.skill(cases=[case(1)]), "--runs", 1, "--sandbox", sandbox, "--json").json
    assert result["verdict"]["lift"] == 1
    assert not any("PLANTED" in str(request.body) for request in api.requests)


@pytest.mark.parametrize(("reply", "kind"), [(Error(401), "auth"), (Error(500), "server"), (Hang(), "hang")])
def test_a_failing_api_is_never_a_result(project, serve, reply, kind):
    project.use_claude(serve(lambda _: reply))
    skill = project.skill(queries={"tax question": False})
    timeout = 2 if kind == "hang" else 100
    [result] = project.cli("triggers", skill, "--runs", 1, "--timeout", timeout, "--json", code=3).json
    assert {error["kind"] for error in result["errors"]} == {kind}
    assert result["triggers"]["no_trigger_accuracy"] is None


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_stopping_the_command_leaves_no_child(project, serve, number):
    mark = unique_sleep()
    project.use_claude(serve(lambda _: Reply([tool_use("Bash", command=f"sleep {mark}")])))
    with project.start("run", project.skill(cases=[case(1)]), "--runs", 1) as command:
        eventually(lambda: len(running(mark)) == 2)
        os.killpg(command.pid, number)
        command.communicate(timeout=60)
    assert command.returncode == (130 if number == signal.SIGINT else -number)
    eventually(lambda: not running(mark), seconds=20)
