"""`view` gives a skill the state and the reason that `status` gives it."""

import html
import re

import pytest

from tests.support.project import case
from tests.support.viewing import viewing


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("SKILL.md", "---\nname: tea\ndescription: Advice on tea.\n---\nBrew mint.\n"),
        ("SKILL.md", "---\nname: [tea\n---\nBrew oolong.\n"),
        ("SKILL.md", "Brew oolong.\n"),
        ("SKILL.md", b"\xff\xfe\x00\xd8"),
        ("evals/evals.json", "{"),
    ],
)
def test_the_list_of_skills_agrees_with_status_after_an_edit(project, name, content):
    project.skill(cases=[case(1)])
    project.cli("run", "skills", "--agent", project.agent(), "--runs", 1)
    project.write(f"skills/tea/{name}", content)

    [row] = project.cli("status", "--json").json
    with viewing(project) as view:
        page = view.ask("")[1]

    assert re.findall(r'class="badge[^>]*>(\w+)', page) == [row["state"]]
    assert f">{row['reason']}</td>" in html.unescape(re.sub(r"</?code>", "`", page))
    assert (">changed since<" in page) == row["stale"]
