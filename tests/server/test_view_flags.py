"""The agent and the judge of a command that a page shows or starts."""

import html
import re
import shlex

from tests.support.project import case
from tests.support.viewing import viewing

SECRET = "sk-ant-api03-" + "a1B2" * 10


def flags_shown(project, *given):
    with viewing(project, *given) as view:
        page = view.ask("skills/tea/improve")[1]
    command = html.unescape(re.search(r'<pre class="command"[^>]*>(.*)</pre>', page)[1])
    return [word for word in shlex.split(command)[3:-1] if not word.startswith("--workspace=")]


def test_they_are_those_of_view_or_else_of_the_last_iteration_unless_that_was_cloned(project):
    project.skill(cases=[case(1)])
    project.cli("run", "skills", "--agent", "cmd:cat", "--judge-model", "small", "--runs", 1, "--no-baseline")

    assert flags_shown(project) == ["--agent=cmd:cat", "--judge-model=small"]
    judge, agent = flags_shown(project, "--agent", f"cmd:other --api-key {SECRET}")
    assert (judge, agent.startswith("--agent=cmd:other"), SECRET in agent) == ("--judge-model=small", True, False)

    project.root.joinpath("workspaces/.gitignore").unlink()
    project.commit()
    project.git("remote", "add", "origin", project.tmp / "elsewhere")
    assert flags_shown(project) == []
