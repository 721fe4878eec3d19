"""`check` and `--dry-run` warn of what a skill names that its runs will lack, and of nothing that they will have."""

import random

import pytest

from skill_evals.context import mentions
from tests.support.project import case

NEEDY = """
Read ~/notes/teas.txt, docs/house/style.md and the keys in .env. Then invoke the `kettle` skill.
Order with mcp__shop__order, and look prices up with WebFetch.
```bash
steep --token "$TEA_TOKEN" | sort -r
python3 scripts/brew.py
```
"""


def warnings(project, *options):
    [result] = project.cli("check", "skills/tea", "--json", *options).json
    return [problem["message"] for problem in result["problems"]]


@pytest.fixture
def needy(project):
    project.env["TEA_REGION"] = "a-value-to-keep-private"
    for path in (project.home / "notes/teas.txt", "docs/house/style.md", "skills/tea/.env"):
        project.write(path, "x")
    project.write("skills/tea/scripts/brew.py", "import os\nos.environ['TEA_REGION']\nos.getenv('TEA_DEBUG')")
    project.skill("kettle")
    project.skill(body=f"# One\n{NEEDY}\n# Two\nPour.", cases=[case(1)])
    project.commit()
    return project


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_check_names_each_lack_with_its_remedy(needy, newline):
    needy.write("skills/tea/SKILL.md", needy.read("skills/tea/SKILL.md").replace("\n", newline))

    assert warnings(needy) == [
        "Runs will lack these skills, which it calls on: kettle. Add each with --with.",
        "Runs will lack these MCP servers: shop. Give the suite `mocks` or `mcp_config`.",
        "Runs will lack these files, which you have: ~/notes/teas.txt, docs/house/style.md, .env. "
        "Move them into the skill, or list them in a case's `files`.",
        "The skill's commands use programs that are not on PATH: steep. "
        "Install those that your cases need, here or in the suite's `setup`.",
        "Runs will lack these variables: TEA_TOKEN, TEA_REGION. Pass each with --env, or set it in the suite's `env`.",
        "Claude Code will be denied these tools: WebFetch. Add them to the suite's `allowed_tools`.",
    ]


@pytest.mark.parametrize("command", ["run", "ablate"])
def test_a_dry_run_warns_once_of_what_its_options_do_not_provide(needy, command):
    done = needy.cli(command, "skills/tea", "--dry-run", "--with=skills/kettle", "--env=TEA_REGION")

    assert done.stderr.count("warning: tea: Runs will lack these variables: TEA_TOKEN.") == 1
    assert "steep" in done.stderr and "kettle" not in done.stderr


def test_each_remedy_ends_its_warning(needy):
    needy.env["SKILL_LIFT_SANDBOX"] = "off"
    needy.write("skill-lift.toml", 'env = ["TEA_REGION"]\nwith = ["skills/kettle"]')
    needy.skill(
        body=NEEDY,
        cases=[case(1, files=[{"path": path, "content": "x"} for path in ("docs/house/style.md", ".env")])],
        env={"TEA_TOKEN": "none"},
        setup="make steep",
        allowed_tools=["Bash", "WebFetch"],
        mcp_config={"mcpServers": {"shop": {"command": "true"}}},
    )

    assert warnings(needy) == []


def test_parts_of_a_plugin_are_lacking_only_when_it_is_not_staged(project):
    project.skill(body="Ask the `tea-taster` subagent to read ${CLAUDE_PLUGIN_ROOT}/menu.md.", cases=[case(1)])
    project.write(".claude-plugin/plugin.json", {"name": "cafe"})
    project.write("agents/tea-taster.md", "Taste.")
    project.commit()

    assert warnings(project) == []
    [lack] = warnings(project, "--context=skill")
    assert "the variable CLAUDE_PLUGIN_ROOT, the subagent tea-taster. Use --context plugin" in lack


def test_prose_examples_and_placeholders_are_no_lack(project):
    body = """
See also the kettle skill, README.md, ~/absent.txt, src/main.py and evals/evals.json. Never use `steep`.
```console
$ cat <<EOF > $OUTPUT_FILE
pour slowly
EOF
brewed in 3 minutes
```
```sh
# strain first
MY_TOKEN=1; echo "$MY_TOKEN ${OTHER_KEY:-none} | whisk it"
brew install whisk && whisk leaves
sip() { true; }
sip twice
```
```python
boil water
```
"""
    project.write("README.md", "x")
    project.skill("kettle")
    project.skill(body=body, cases=[case(1)])
    project.commit()

    assert warnings(project) == []


def test_any_text_can_be_searched():
    pieces = ["```bash\n", "```\n", "$", "{", "'", '"', "\\", "<<", "A_KEY", "tea ", "\n", "!`", "~/", "\0", "import "]
    draw = random.Random(1)
    for _ in range(300):
        text = "".join(draw.choices(pieces, k=40))
        for search in (mentions.shell_variables, mentions.files, mentions.python_modules):
            assert all(name in text for name in search(text))
        assert all(name.startswith(("tea", "import")) for name in mentions.programs(text) if name.isalpha())
