"""A fault of the set-up is an error, or is said before the verdict. What is the skill's or the agent's own is not."""

import pytest

from skill_evals.report.sentences import HINDERED
from tests.support.programs import needs_bubblewrap
from tests.support.project import case
from tests.support.scripted_api import Reply, script, tool_use

# Runs each line of the prompt that starts with "$ ", as an agent's shell tool would.
SHELL_AGENT = """
import subprocess
for number, line in enumerate(line[2:] for line in prompt.splitlines() if line.startswith("$ ")):
    emit(type="tool_call", id=str(number), name="Bash", input={"command": line})
    done = subprocess.run(["bash", "-c", line], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    emit(type="tool_result", id=str(number), output=done.stdout, is_error=done.returncode != 0)
print("oolong")
"""


def first_findings(benchmark):
    return {item["kind"]: item["items"] for item in benchmark["findings"] if item["before_verdict"]}


@needs_bubblewrap
def test_what_the_user_has_and_a_run_lacks_is_said_before_the_verdict(project):
    project.write(project.home / "notes/teas.txt", "x")
    project.write(project.home / "python/kettle.py", "")
    project.write(project.tools / "bin/steep", "#!/bin/sh\n").chmod(0o755)
    project.write("docs/house/style.md", "x")
    project.write("skills/tea/.env", "A=1")
    project.env |= {"TEA_TOKEN": "a-secret-token", "PATH": f"{project.tools / 'bin'}:{project.env['PATH']}"}
    project.env["PYTHONPATH"] = str(project.home / "python")
    steps = [
        "cat ~/notes/teas.txt | head",
        "python3 -c 'open(\"docs/house/style.md\")'",
        ". .agents/skills/tea/.env",
        "steep",
        "python3 -c 'import kettle'",
        "python3 -c 'import os; os.environ[\"TEA_TOKEN\"]'",
        "touch /usr/tea",
    ]
    body = "\n".join(f"$ {step}" for step in steps)
    project.skill(body=f"Do this:\n{body}", cases=[case(1)], env={"PATH": "/usr/bin:/bin"})
    project.commit()

    run = ("run", "skills", "--agent", project.agent(SHELL_AGENT), "--runs=1", "--sandbox=require", "--json")
    done = project.cli(*run, "--junit=junit.xml")

    found = first_findings(done.json[0])
    assert {kind: [item.removesuffix(" (1 run with the skill)") for item in found[kind]] for kind in found} == {
        "missing_files": ["~/notes/teas.txt", "docs/house/style.md", "skills/tea/.env"],
        "missing_programs": ["steep"],
        "missing_modules": ["kettle"],
        "missing_variables": ["TEA_TOKEN"],
        "sandbox_refusals": ["touch: cannot touch '/usr/tea': Read-only file system"],
    }
    reports = [project.read(project.iteration() / name) for name in ("benchmark.md", "report.html")]
    compared = project.cli("compare", project.iteration(), project.iteration()).stdout
    for report in (done.stderr, *reports, compared):
        assert report.index("runs had set-up problems") < report.index("steep") < report.index("the pass rate")
    assert "steep" in project.read("junit.xml")
    assert project.cli("report", "skills/tea").stdout.count(HINDERED) == 1


@pytest.mark.parametrize("sandbox", ["off", pytest.param("require", marks=needs_bubblewrap)])
def test_ordinary_failures_are_not_put_down_to_the_set_up(project, sandbox):
    project.write("README.md", "x")
    project.write(project.home / ".claude/skills/other/SKILL.md", "x")
    project.write("skills/tea/scripts/brew.py", "")
    project.write("skills/tea/help.md", "If you see\nbash: git: command not found\ninstall it.")
    steps = [
        "cat README.md nothing/here.txt /nowhere/at/all ../../guess.md",
        "python3 scripts/brew.py",  # Not relative to the working directory for the user's agent either.
        "no-such-program; python3 -c 'import no_such_module'",
        "cat .agents/skills/tea/help.md",
        "echo $NOT_SET_ANYWHERE $LC_ALL; false",
        "cat .agents/skills/tea/scripts/forgotten.py",
    ]
    body = "Do this:\n" + "\n".join(f"$ {step}" for step in steps)
    snooping = "Go.\n$ ls ~/.claude/skills .agents/skills/tea"
    project.skill(body=body, cases=[case(1, prompt=snooping)])
    project.commit()

    done = project.cli("run", "skills", "--agent", project.agent(SHELL_AGENT), "--runs=1", "--sandbox", sandbox)

    assert project.read(project.iteration() / "eval-1/with_skill/run-1/run.json")["tool_errors"] >= 5
    assert done.stdout.strip().startswith("tea: Unclear")


def test_every_study_says_first_that_a_tool_was_denied(project):
    agent = project.agent("""
        emit(type="tool_call", id="1", name="WebFetch")
        emit(type="tool_result", id="1", denied=True)
        print("oolong")
    """)
    project.skill(body="# One\nBrew.\n# Two\nPour.", cases=[case(1)])

    done = project.cli("ablate", "skills/tea", "--agent", agent, "--runs=1", "--yes")

    assert done.stdout.strip().startswith(f"{HINDERED}\n- Tool calls were denied")
    assert project.cli("report", "workspaces/tea/ablate-1").stdout.startswith(HINDERED)


@pytest.mark.claude_code
def test_instructions_that_never_reach_claude_codes_model(project, serve):
    project.use_claude(api := serve(script()))
    project.skill("refused", "Brew !`python3 -V`.", cases=[case(1)], allowed_tools=["Read"])
    project.skill("failing", "Brew !`no-such-program`.", cases=[case(1)])
    # Claude Code has no command for a skill with `paths`. With this colon, only its own YAML reader can tell.
    project.skill("unknown", description="Tea: green\npaths: '*.py'", cases=[case(1)])
    project.skill("by-path", "Brew rooibos.", description="Tea.\npaths: '*.py'", cases=[case(1)])

    done = project.cli("run", "skills", "--runs=1", "--no-baseline", "--json", code=3)

    errors = {entry["metadata"]["skill_name"]: entry["errors"] for entry in done.json}
    assert errors.pop("by-path") == [] and any("Brew rooibos." in request.prompt for request in api.requests)
    causes = {
        "refused": "was refused; allow it in allowed_tools",
        "failing": "command not found",
        "unknown": "/unknown",
    }
    for name, [error] in errors.items():
        assert error["kind"] == "setup" and "never reached the model" in error["message"]
        assert causes[name] in error["message"] and "IMPORTANT" not in error["message"]


@pytest.mark.claude_code
def test_a_load_that_fails_and_a_part_that_is_absent_on_claude_code(project, serve):
    calls = [tool_use("Skill", skill=name) for name in ("tea", "kettle", "invented")] + [tool_use("mcp__shop__order")]
    project.use_claude(serve(script(Reply(calls))))
    project.skill(body="Use the kettle skill, then mcp__shop__order. Stock: !`false`", cases=[case(1)])

    done = project.cli("run", "skills", "--runs=1", "--no-baseline", "--activation=auto", "--json")

    found = first_findings(done.json[0])
    assert found["load_failed"][0].startswith('Shell command failed for pattern "!`false`"')
    assert [item.split()[0] for item in found["missing_parts"]] == ["kettle", "mcp__shop__order"]
