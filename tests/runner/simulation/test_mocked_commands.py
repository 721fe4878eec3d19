"""A mocked command is never the real one, and its calls are recorded whole and in order."""

import json

import pytest

from tests.support.programs import SANDBOXES, needs_bubblewrap, require
from tests.support.project import case

pytestmark = pytest.mark.slow

SHELL = (
    "import subprocess\nprint(subprocess.run(prompt.partition('Run: ')[2], shell=True, stdout=-1, text=True).stdout)"
)
GH = {"commands": {"gh": [{"output": "mocked"}]}}


def run(project, scripts, *options, checks=(), agent=SHELL, code=0, **suite):
    """Runs each shell script as a case of its own."""
    cases = [case(key, *checks, prompt=f"Run: {script}") for key, script in scripts.items()]
    project.skill(cases=cases, **{"mocks": GH} | suite)
    options = ("--agent", project.agent(agent), "--runs", 1, "--no-baseline", "--json", *options)
    return project.cli("run", "skills", *options, code=code).json[0]


def stored(project, key, name):
    return project.read(project.iteration() / f"eval-{key}/with_skill/run-1" / name)


def answers(project, keys):
    return {key: stored(project, key, "outputs/response.md").strip() for key in keys}


def calls(project, key):
    events = map(json.loads, stored(project, key, "transcript.jsonl").splitlines())
    return [event for event in events if event["type"] == "tool_call"]


def install(project, name, script="echo real"):
    """Puts a program on the user's PATH."""
    program = project.write(project.tools / "bin" / name, f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    project.env["PATH"] = f"{program.parent}:{project.env['PATH']}"
    return program


@pytest.mark.parametrize("sandbox", SANDBOXES)
@pytest.mark.parametrize("zsh_folder", [".", ".config/zsh"])
def test_every_shell_finds_the_mock_whatever_its_start_up_files_do(project, sandbox, zsh_folder):
    require("zsh")
    real = install(project, "gh")
    path = f"export PATH={real.parent}:$PATH\n"
    project.write(project.home / ".profile", path)
    project.write(project.home / ".bash_profile", f". ~/.profile\ngh() {{ {real}; }}\n")
    project.write(project.home / ".bashrc", f"alias gh={real}\n")
    project.write(project.home / ".zshenv", f"{path}export ZDOTDIR=$HOME/{zsh_folder}\n")
    for name in (".zprofile", ".zshrc", ".zlogin"):
        project.write(project.home / zsh_folder / name, f"{path}alias gh={real}\n")
    shells = ["sh -lc", "/bin/sh -lc", "bash -lc", "/bin/bash -ic", "zsh -c", "zsh -lc", "zsh -ic", "zsh -lic"]
    scripts = {number: f"{shell} 'gh; sh -lc gh'" for number, shell in enumerate(shells)}

    run(project, scripts, "--sandbox", sandbox)

    assert answers(project, scripts) == dict.fromkeys(scripts, "mocked\nmocked")


def test_without_a_sandbox_the_users_profile_and_files_still_apply(project):
    project.write(project.home / ".profile", "export CUP=blue\n")
    project.write(project.home / ".config/kettle", "hot\n")
    run(project, {1: "sh -lc 'echo $CUP; cat ~/.config/kettle'"}, "--sandbox", "off")
    assert answers(project, [1]) == {1: "blue\nhot"}


@needs_bubblewrap
def test_in_a_sandbox_no_path_leads_to_the_real_program(project):
    real = install(project, "gh-2.40")
    real.with_name("gh").symlink_to(real)
    wrapper = install(project, "wrapper", 'echo "real ${0##*/}"')
    for name in ("psql", "pg_dump"):
        wrapper.with_name(name).symlink_to(wrapper)
    expected = {
        f"{real.parent}/gh": "mocked",
        f"env -i {real.parent}/psql": "mocked",
        "pg_dump": "real pg_dump",
        "PATH=/usr/bin tac": "mocked",
        "/usr/sbin/chroot": "mocked",
    }
    mocks = {"commands": dict.fromkeys(("gh", "psql", "tac", "chroot"), "mocked")}

    run(project, dict(enumerate(expected)), mocks=mocks)

    assert answers(project, range(len(expected))) == dict(enumerate(expected.values()))


def test_without_a_sandbox_a_full_path_to_the_real_program_is_an_error(project):
    real = install(project, "gh")
    agent = (
        "emit(type='tool_call', id='1', name='Bash', input={'command': prompt.partition('Run: ')[2]}); print('Done')"
    )
    benchmark = run(project, {1: f"{real} pr merge", 2: f"ls {real}"}, "--sandbox", "off", agent=agent, code=3)
    assert [(error["kind"], str(real) in error["message"]) for error in benchmark["errors"]] == [("isolation", True)]


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_what_is_piped_to_a_mock_is_recorded_and_a_loop_keeps_its_input(project, sandbox):
    long = "".join(f"{number}\n" for number in range(1, 50_001))
    loop = 'while read -r name; do gh "$name"; done'
    expected = {
        "echo DROP | gh": [("", "DROP\n")],
        "echo DROP | gh -": [("-", "DROP\n")],
        "gh <<SQL\nDROP\nSQL": [("", "DROP\n")],
        "bash -c 'gh <<< DROP'": [("", "DROP\n")],
        "echo DROP > q.sql; gh < q.sql; rm q.sql": [("", "DROP\n")],
        "(sleep 1; echo DROP) | gh": [("", "DROP\n")],
        "echo DROP | timeout 60 sh -c 'gh; true'": [("", "DROP\n")],
        "echo DROP | sh -c 'gh auth; gh -f -'": [("auth", None), ("-f -", "DROP\n")],
        "seq 50000 | gh": [("", long)],
        f"printf 'a\\nb\\n' | {loop}": [("a", None), ("b", None)],
        f"printf 'a\\nb\\n' > list; {loop} < list": [("a", None), ("b", None)],
        f"{loop} <<END\na\nb\nEND": [("a", None), ("b", None)],
        "printf 'a\\nb\\n' | while read -r name; do [ $name = b ] || gh $name; done": [("a", None)],
        "mkfifo open; exec 3<>open; rm open; gh - <&3": [("-", None)],
        "gh <&-": [("", None)],
    }

    run(project, dict(enumerate(expected)), "--sandbox", sandbox)

    for key, (script, wanted) in enumerate(expected.items()):
        recorded = [(call["input"]["arguments"], call["input"].get("stdin")) for call in calls(project, key)]
        assert recorded == wanted, script


def test_a_prompt_that_the_agent_left_unread_is_not_a_mocks_input(project):
    project.skill(cases=[case(1)], mocks=GH)
    project.cli("run", "skills", "--agent", "cmd:sh -c 'gh pr list; true'", "--runs", 1, "--no-baseline")
    assert [call["input"] for call in calls(project, 1)] == [{"arguments": "pr list"}]


def test_input_past_the_limit_leaves_a_check_on_it_ungraded(project):
    never = {"type": "tool_not_called", "tool": "gh", "pattern": "DROP"}
    in_script = {"type": "script", "command": """! grep -q '"stdin.*DROP' "$SKILL_LIFT_TRANSCRIPT" """}
    scripts = {"early": "(echo DROP; yes) | gh", "late": "(yes | head -c 6000000; echo DROP) | gh", "none": "echo | gh"}
    run(project, scripts, checks=[never, in_script], code=None)
    graded = {key: [each["passed"] for each in stored(project, key, "grading.json")["expectations"]] for key in scripts}
    assert graded == {"early": [False], "late": [], "none": [True, True]}


def test_a_query_does_not_reach_a_program_that_only_a_case_mocks(project):
    install(project, "gh")
    cases = [
        case(name, prompt=f"Run: gh {name}", should_trigger=False, mocks={"commands": {"gh": name}}) for name in "ab"
    ]
    project.skill(cases=cases, queries={"Run: gh query": False})

    project.cli("triggers", "skills", "--agent", project.agent(SHELL), "--runs", 1)

    transcripts = sorted(project.iteration().glob("triggers/*/run-1/transcript.jsonl"))
    assert [json.loads(project.read(path).splitlines()[-1])["text"].strip() for path in transcripts] == ["a", "a", "b"]


REPORTS = """
import subprocess
for word in prompt.partition("Run: ")[2].split():
    kind, _, id = word.partition(":")
    if kind == "gh":
        subprocess.run(["gh", id], stdout=subprocess.DEVNULL)
    elif kind == "end":
        emit(type="tool_result", id=id)
    elif kind == "read":
        emit(type="tool_call", id=id, name="Read", input={"file_path": id}, step=1 if "together" in prompt else None)
    elif kind in ("bash", "script"):
        command = f"gh {id}" if kind == "bash" else "sh deploy.sh"
        emit(type="tool_call", id=id, name="Bash", input={"command": command}, step=1 if "together" in prompt else None)
print("Done")
"""


def test_calls_stand_in_the_order_in_which_they_happened_under_their_command(project):
    expected = {
        "read:r gh:a read:s gh:b": "r a() s b()",
        "script:x gh:a gh:b end:x gh:c": "x a(x) b(x) c()",
        "gh:a bash:a end:a read:r": "a a(a) r",
        "gh:a script:x end:x": "a() x",
        "together bash:a read:r bash:b gh:a end:a end:r gh:b end:b": "a a(a) r b b(b)",
        "together bash:a bash:b gh:b gh:a end:a end:b": "a b b(b) a(a)",
        "together gh:a gh:b bash:a end:a read:r end:r bash:b end:b": "a a(a) r b b(b)",
    }

    run(project, dict(enumerate(expected)), agent=REPORTS)

    def shown(call):
        return f"{call['input']['arguments']}({call.get('parent', '')})" if call["name"] == "gh" else call["id"]

    assert {script: " ".join(map(shown, calls(project, key))) for key, script in enumerate(expected)} == expected


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_no_path_or_variable_of_a_run_announces_a_test(project, sandbox):
    run(project, {1: "pwd; command -v gh; env"}, "--sandbox", sandbox)
    shown = answers(project, [1])[1].replace(project.env["PATH"], "").replace(str(project.root.parent), "").lower()
    lines = [line for line in shown.splitlines() if any(word in line for word in ("skill", "eval", "test", "mock"))]
    # These are how a `cmd:` agent is spoken to.
    assert sorted(line.partition("=")[0] for line in lines) == [
        f"skill_lift_{n}" for n in ("events", "history", "turn")
    ]
