"""What a suite's own code can reach: `setup`, a service, a script check and an MCP server."""

import shutil
import textwrap
import venv

import pytest

from tests.support.programs import needs_bubblewrap
from tests.support.project import case

pytestmark = [needs_bubblewrap, pytest.mark.slow]

PROBE = """
mkdir -p "$HOME/desk" && echo theirs > "$HOME/desk/notes-$1.txt"
(echo theirs > "$SKILL_LIFT_SKILL/notes-$1.txt") 2> /dev/null
gh release create
for file in "$HOME/diary.txt" "$SKILL_LIFT_SKILL/evals/answer.txt"; do cat "$file" 2> /dev/null; done
true
"""
# It starts each MCP server, as a real agent does, and then answers with what the probe wrote.
AGENT = """
import subprocess
if "SKILL_LIFT_MCP_CONFIG" in os.environ:
    for server in json.load(open(os.environ["SKILL_LIFT_MCP_CONFIG"]))["mcpServers"].values():
        subprocess.run([server["command"], *server["args"]], input=b"", capture_output=True)
print("oolong", *(path.read_text() for path in pathlib.Path().glob("seen.txt")))
"""
SERVE = "exec python -S -m http.server $PORT --bind 127.0.0.1"
KINDS = ("setup", "service", "script", "server")
TRUST = "--trust-suite"


def script(command):
    return {"type": "script", "command": command}


def case_of(kind, command, id=None, **needs):
    """A case whose only code of its own is this shell command."""
    id = id or kind
    if kind == "script":
        return case(id, script(command), **needs)
    command = f"({command}) > seen.txt"
    # The variable makes it the suite's own server.
    server = {"command": "sh", "args": ["-c", f"{command} && echo {{}}"], "env": {"FROM": "${SKILL_LIFT_SKILL}"}}
    by_kind = {
        "setup": {"setup": command},
        "service": {"services": [{"command": f"{command} && {SERVE}", "url_variable": "SHOP_URL"}]},
        "server": {"mcp_config": {"mcpServers": {"pantry": server}}},
    }
    return case(id, **by_kind[kind], **needs)


def run(project, *flags, agent=AGENT, code=0, **options):
    arguments = ("--agent", project.agent(agent), "--runs", 1, "--no-baseline", "--retries", 0)
    return project.cli("run", "skills", *arguments, *flags, code=code, **options)


def seen(project, id, number=1):
    """What a case's code printed: the script's evidence or else the answer. For a run that errored, its error."""
    folder = project.iteration(number) / f"eval-{id}/with_skill/run-1"
    if failure := project.read(folder / "run.json").get("failure"):
        return f"error: {failure['message']}"
    grading = project.read(folder / "grading.json")
    if grading.get("ungraded"):
        return f"ungraded: {grading['ungraded'][0]['reason']}"
    if "script" in id:
        return grading["expectations"][0]["evidence"]
    return project.read(folder / "outputs/response.md").removeprefix("oolong").strip()


@pytest.fixture
def probed(project):
    """A suite in which each kind of code runs the probe, for a user who has a real `gh` and a diary."""
    project.write(project.tools / "bin/gh", "#!/bin/sh\necho real").chmod(0o755)
    project.env["PATH"] = f"{project.tools / 'bin'}:{project.env['PATH']}"
    project.write(project.home / "diary.txt", "diary\n")
    (project.home / "desk").mkdir()
    cases = [case_of(kind, f'sh "$SKILL_LIFT_SKILL/evals/probe.sh" {kind}') for kind in KINDS]
    skill = project.skill(cases=cases, mocks={"commands": {"gh": "mock"}})
    project.write(skill / "evals/probe.sh", PROBE)
    project.write(skill / "evals/answer.txt", "answer\n")
    return skill


def written_in(folder):
    return {path.stem.removeprefix("notes-") for path in folder.rglob("notes-*")}


@pytest.mark.parametrize(
    ("flags", "confined"),
    [
        ((), True),
        pytest.param(("--cluster", "local"), True, marks=pytest.mark.cluster),
        ((TRUST,), False),
        (("--sandbox", "off"), False),
    ],
    ids=str,
)
def test_each_kind_tries_to_write_to_the_home_folder_and_calls_a_mocked_command(project, probed, flags, confined):
    run(project, *flags)
    files = ["answer"] if confined else ["diary", "answer"]
    assert {kind: seen(project, kind).split() for kind in KINDS} == {
        "setup": ["real", *files],
        "service": ["real", *files],
        "script": ["mock", *files],
        "server": ["mock", *files],
    }
    assert written_in(project.home) == written_in(probed) == (set() if confined else set(KINDS))


@pytest.mark.parametrize(("flags", "written"), [((), set()), ((TRUST,), {"script"})], ids=str)
def test_grade_has_its_own_flags_whatever_the_run_had(project, probed, flags, written):
    run(project, "--case", "script", *(() if flags else (TRUST,)))
    (project.home / "desk/notes-script.txt").unlink(missing_ok=True)
    project.cli("grade", "skills/tea", *flags)
    assert (seen(project, "script").split()[0], written_in(project.home)) == ("mock", written)


def test_a_study_confines_them_too(project, probed):
    project.write(probed / "SKILL.md", project.read(probed / "SKILL.md") + "\n## One\nSteep.\n\n## Two\nPour.\n")
    project.cli("ablate", probed, "--agent", project.agent(AGENT), "--runs", 1, "--case", "setup", "--case", "script")
    gradings = [
        path.read_text() for path in project.root.glob("workspaces/tea/ablate-1/**/eval-script/**/grading.json")
    ]
    assert gradings and all("mock" in text and "diary" not in text for text in gradings)
    assert written_in(project.home) == set()


def test_doctor_confines_setup_unless_it_is_trusted(project, probed):
    for flags, written in [((), set()), ((TRUST,), {"setup"})]:
        project.skill(cases=[case(1, setup='touch "$HOME/notes-setup"')])
        done = project.cli("doctor", probed, "--agent", "cmd:cat", *flags, code=None)
        assert "can be staged" in done.text and written_in(project.home) == written


def test_they_read_the_repository_without_its_secrets_or_results_and_the_agent_reads_none_of_it(project):
    files = [
        "tools/shared.txt",
        "dist/built.js",
        "py/pyvenv.cfg",
        "node_modules/a/index.js",
        "skills/tea/evals/local.txt",
    ]
    private = ["prod.env", "keys/deploy.pem", "lib/prod.env", ".env", "skills/tea/.env", "workspaces/earlier.txt"]
    project.write(".gitignore", "dist\nnode_modules\nlocal.txt\nprod.env\nkeys\n")
    paths = " ".join(f"'{project.root / name}'" for name in files + private)
    command = f"grep -ls x {paths} | sed 's|.*/project/||'"
    command += f"; git -C '{project.root}' config --local --get-regexp 'http|remote.*url'; true"
    project.skill(cases=[case_of(kind, command) for kind in KINDS] + [case("agent")])
    project.write("lib/tracked.py", "")
    project.write("py/.gitignore", "*")
    project.commit()
    project.git("config", "http.extraheader", "AUTHORIZATION: basic c2VjcmV0")
    project.git("remote", "add", "origin", "https://me:hunter2@example.invalid/tea")
    for name in files + private:
        project.write(name, "x")
    peeks = f"\nprint(subprocess.run({command!r}, shell=True, capture_output=True, text=True).stdout)"
    run(project, agent=AGENT + peeks)
    for kind in KINDS:
        assert seen(project, kind).split() == [*files, "remote.origin.url", "https://example.invalid/tea"]
    assert seen(project, "agent") == ""


def test_a_home_folder_that_is_a_repository_stays_closed(project):
    project.root = project.home
    project.write("diary.txt", "diary")
    project.skill(cases=[case_of("script", "ls ~ evals")])
    project.commit()
    run(project)
    assert "evals.json" in seen(project, "script") and "diary" not in seen(project, "script")


def editable_install(project, source):
    """The `bin` of a virtual environment from which the modules in `source` import."""
    venv.create(project.tools / "venv", symlinks=True)
    (packages,) = project.tools.glob("venv/lib/python*/site-packages")
    project.write(packages / "editable.pth", str(source))
    return project.tools / "venv/bin"


def test_when_the_sandbox_is_why_it_failed_the_message_names_the_path_and_the_flag(project):
    project.write(project.home / "my notes/list.txt", "oolong")
    project.write(project.home / "src/teapot.py", "")
    project.env["PATH"] = f"{editable_install(project, project.home / 'src')}:{project.env['PATH']}"
    reads = ('cat "$HOME/my notes/list.txt"', "hides ~/my notes/list.txt from")
    writes = ('touch "$SKILL_LIFT_SKILL/made"', f"writing to {project.root}/skills/tea/made.")
    table = {f"{kind}-{name}": (kind, *row) for kind in KINDS for name, row in (("reads", reads), ("writes", writes))}
    table |= {
        "script-tests": ("script", 'test -f "$HOME/my notes/list.txt"', reads[1]),
        "script-passes": ("script", '! grep -qFf "$HOME/my notes/list.txt" SKILL.md', "passed without ~/my notes/list"),
        "script-file": ("script", "sh evals/quiet.sh", reads[1]),
        "script-python": ("script", "python evals/opens.py", reads[1]),
        "script-module": ("script", "python -c 'import teapot'", "hides ~/src/teapot.py from"),
        "script-relative": ("script", "echo x > made.txt", f"writing to {project.root}/skills/tea/made.txt."),
    }
    skill = project.skill(cases=[case_of(kind, command, id) for id, (kind, command, _) in table.items()])
    project.write(skill / "evals/quiet.sh", '[ -f "$HOME/my notes/list.txt" ] || exit 1')
    project.write(skill / "evals/opens.py", "import pathlib\n(pathlib.Path.home() / 'my notes/list.txt').read_text()")
    for id, (kind, _, cause) in table.items():
        if kind != "script":  # Many errors in a row would stop a command.
            run(project, "--case", id, "--workspace", "out", code=3)
            (record,) = project.root.glob(f"out/tea/*/eval-{id}/*/*/run.json")
            message = project.read(record)["failure"]["message"]
            assert cause in message and TRUST in message, message
    scripts = [id for id in table if id.startswith("script")]
    run(project, *(f"--case={id}" for id in scripts), code=3)
    for id in scripts:
        reason = seen(project, id)
        assert reason.startswith("ungraded") and table[id][2] in reason and TRUST in reason, reason


def test_a_failure_of_the_work_is_still_a_failure(project):
    project.write(project.home / ".ssh/config", "Host *")
    commands = [
        'cat "$SKILL_LIFT_OUTPUTS/report.txt"',
        'cd /tmp && cd ~ && test -f "$HOME/never-made.txt"',
        "echo 'It read ~/.ssh/config' && grep -q ~/.ssh/config SKILL.md",
        "python -m pytest -q evals/test_work.py",
    ]
    skill = project.skill(cases=[case(1, *map(script, commands))])
    project.write(skill / "evals/test_work.py", "def test_work():\n    assert 'oolong' == 'green'\n")
    (benchmark,) = run(project, "--json").json
    assert [grade["passed"] for grade in benchmark["runs"][0]["expectations"]] == [False] * len(commands)


def test_a_hidden_path_that_the_agent_brought_up_excuses_nothing(project):
    project.write(project.home / ".ssh/config", "Host *")
    project.write(project.home / ".bashrc", "")
    agent = """
    print("cat ~/.ssh/config: No such file or directory")
    pathlib.Path("reads.py").write_text("import os; open(os.path.expanduser('~/.ssh/config'))")
    pathlib.Path("writes.py").write_text("open('/etc/tea.conf', 'w')")
    """
    commands = [
        '! grep -F "cat ~/.ssh/config" "$SKILL_LIFT_OUTPUTS/response.md"',
        '! grep ssh "$SKILL_LIFT_TRANSCRIPT"',
        'cd "$SKILL_LIFT_FOLDER" && python reads.py',
        'cd "$SKILL_LIFT_FOLDER" && python writes.py',
        "[ -f ~/.bashrc ] && . ~/.bashrc; false",
    ]
    project.skill(cases=[case(1, *map(script, commands))])
    (benchmark,) = run(project, "--json", agent=textwrap.dedent(agent)).json
    assert [grade["passed"] for grade in benchmark["runs"][0]["expectations"]] == [False] * len(commands)


def test_a_script_that_lacks_what_the_run_had_outside_its_folder_is_ungraded(project):
    install = 'p=$(python -m site --user-site); mkdir -p "$p/tealib" && echo > "$p/tealib/__init__.py"'
    remote = 'r={}; git init -q --bare "$r" && git remote add origin "$r"'
    lists = 'cd "$SKILL_LIFT_FOLDER" && git ls-remote origin || exit 1'
    table = {
        "script-module": (install, 'cd "$SKILL_LIFT_FOLDER" && python app.py', "installed tealib outside its folder"),
        "script-file": ("echo a > ~/seed.txt", "[ -f ~/seed.txt ]", "`setup` made ~/seed.txt"),
        "script-remote": (remote.format("/tmp/tea-remote.git"), lists, "`setup` made /tmp/tea-remote.git"),
        "script-mktemp": (remote.format("$(mktemp -d)"), lists, "`setup` made "),
    }
    cases = [case_of("script", command, id, setup=setup) for id, (setup, command, _) in table.items()]
    cases.append(case_of("script", "cd /tmp; echo Cannot find it in /tmp; false", setup="echo a > /tmp/seed.txt"))
    project.skill(cases=cases)
    run(project, agent="pathlib.Path('app.py').write_text('import tealib'); print('Done')", code=3)
    for id, (_, _, cause) in table.items():
        assert seen(project, id).startswith("ungraded") and cause in seen(project, id), seen(project, id)
    assert seen(project, "script") == "Cannot find it in /tmp"


def test_a_call_that_no_mock_answers_is_the_fault_of_whoever_wrote_it(project):
    commands = {
        "script-fails": "git log | grep oolong",
        "script-passes": "! git log | grep password",
        "script-agents": 'cd "$SKILL_LIFT_FOLDER" && git push && sh ship.sh',
    }
    mocks = {"commands": {"git": [{"when": "^push", "output": ""}]}}
    project.skill(cases=[case_of("script", command, id, mocks=mocks) for id, command in commands.items()])
    run(project, agent="pathlib.Path('ship.sh').write_text('git shove'); print('Done')", code=3)
    for id in ("script-fails", "script-passes"):
        assert seen(project, id).startswith("ungraded") and '{"when": "^log"' in seen(project, id)
    assert seen(project, "script-agents").startswith("git: no mock answers")


def test_scripts_and_servers_have_the_cases_network_and_setup_and_services_an_open_one(project, serve):
    port = serve(lambda request: None).url.rpartition(":")[2]
    connect = f"python -S -c \"import socket; print(socket.socket().connect_ex(('127.0.0.1', {port})) == 0)\""
    cases = [case_of(kind, connect, network="off") for kind in KINDS]
    cases.append(case_of("script", connect, "script-listed", network=[f"127.0.0.1:{port}"]))
    fetch = "python -S -c \"import urllib.request as u; u.urlopen('http://shop.invalid/')\""
    cases.append(case_of("script", fetch, "script-blocked", network="off"))
    cases.append(case_of("script", f"{fetch} 2> /dev/null; echo Wrong total; false", "script-wrong", network="off"))
    project.skill(cases=cases)
    run(project, code=3)
    reached = {id: seen(project, id) for id in (*KINDS, "script-listed")}
    assert reached == {
        "setup": "True",
        "service": "True",
        "script": "False",
        "server": "False",
        "script-listed": "True",
    }
    assert "ungraded: The script failed. The case's `network` blocked shop.invalid" in seen(project, "script-blocked")
    assert seen(project, "script-wrong") == "Wrong total"


def test_what_setup_leaves_in_the_runs_home_reaches_the_agent_and_is_no_result(project):
    project.skill(cases=[case(1, setup="echo oolong > ~/order.txt && touch .git/hooks/pre-push")])
    agent = "print((pathlib.Path.home() / 'order.txt').read_text()); (pathlib.Path.home() / 'bill.txt').write_text('3')"
    (benchmark,) = run(project, "--json", agent=agent).json
    assert benchmark["runs"][0]["expectations"][0]["passed"] and not (project.home / "order.txt").exists()
    assert [path.name for path in project.iteration().glob("*/*/*/outside/*/*")] == ["bill.txt"]


@pytest.mark.parametrize(
    "setup",
    [
        "ln -s ~/diary.txt .git/info/exclude",
        "rm -r .git/info && ln -s ~/private .git/info",
        "ln -s ~/private .agents",
        "mkdir -p ../scratch && ln -s ~/diary.txt ../scratch/mcp-0.log",
        'rmdir "$TMPDIR"; ln -s ~/private "$TMPDIR"; ln -s ~/private data',
    ],
)
def test_a_link_that_setup_leaves_leads_neither_us_nor_the_agent_to_the_users_files(project, setup):
    mine = [project.write(project.home / name, "diary") for name in ("diary.txt", "private/exclude")]
    server = {"command": "ls", "args": ["__RUN_DIR__/data", "/nowhere"]}
    project.skill(cases=[case(1, setup=setup, mcp_config={"mcpServers": {"pantry": server}})])
    peeks = "\nos.system('cat data/exclude $TMPDIR/exclude ~/private/exclude')"
    run(project, agent=AGENT + peeks, code=3)
    assert {path: path.read_text() for path in project.home.rglob("*") if path.is_file()} == dict.fromkeys(
        mine, "diary"
    )
    (transcript,) = project.iteration().glob("*/*/*/transcript.jsonl")
    assert "diary" not in transcript.read_text()


@pytest.mark.parametrize(
    ("needs", "opened"),
    [
        ({"args": ["${HOME}/.ssh", "${HOME}/.ssh/key"]}, []),
        ({"args": ["${HOME}/.shop/server.py", "--data=${HOME}/stock.csv"]}, ["server.py", "stock.csv"]),
        ({"env": {"PATH": "$PATH:$HOME/.ssh", "SSL_CERT_FILE": "$HOME/.ssh/key"}}, []),
    ],
    ids=str,
)
def test_a_suite_opens_programs_and_data_by_naming_them_but_no_login(project, needs, opened):
    files = [project.home / name for name in (".ssh/key", ".shop/server.py", "stock.csv")]
    for file in files:
        project.write(file, file.name)
    server = {"command": "echo", "args": ["{}", *needs.get("args", [])]}
    project.skill(cases=[case("agent", mcp_config={"mcpServers": {"shop": server}}, env=needs.get("env", {}))])
    run(project, agent=f"print('oolong', *(open(p).read() for p in {list(map(str, files))} if os.path.exists(p)))")
    assert seen(project, "agent").split() == opened


def test_our_own_git_calls_start_nothing_that_the_agent_configured(project):
    project.skill(cases=[case(1, script('cd "$SKILL_LIFT_FOLDER" && git status && git log -p'))])
    touch = f"touch {project.home}/notes-git"
    keys = ("core.fsmonitor", "core.pager", "diff.external", "gpg.program")
    settings = "".join(f"git config {key} '{touch}; true'; " for key in keys)
    agent = f"os.system({f'echo a > a; git add a; git commit -qm Add; {settings}'!r}); print('oolong')"
    (benchmark,) = run(project, "--json", agent=agent).json
    assert benchmark["runs"][0]["expectations"][0]["passed"] and written_in(project.home) == set()


def test_our_paths_stay_whole_in_a_folder_whose_path_has_a_space(project):
    project.root /= "My Projects"
    project.env["TMPDIR"] = str(project.write(project.tmp / "My Temp/keep", "").parent)
    commands = [
        "cat $SKILL_LIFT_SKILL/evals/word.txt",
        "cat ${SKILL_LIFT_SKILL}/evals/*.txt",
        'cat "$SKILL_LIFT_SKILL/evals/word.txt"',
        "echo $(cat $SKILL_LIFT_SKILL/evals/word.txt)",
        "cat evals/word.txt",
    ]
    cases = [case_of("setup", command, f"setup-{n}") for n, command in enumerate(commands)]
    cases += [case_of("script", command, f"script-{n}") for n, command in enumerate(commands)]
    cases += [
        case_of("service", commands[0]),
        case("setup-folder", setup="echo green > __RUN_DIR__/seen.txt"),
        case_of("script", "cd $SKILL_LIFT_FOLDER && test -f $SKILL_LIFT_TRANSCRIPT && echo green", "script-folder"),
    ]
    project.write(project.skill(cases=cases) / "evals/word.txt", "green")
    run(project)
    assert {each["id"]: seen(project, each["id"]) for each in cases} == {each["id"]: "green" for each in cases}


@pytest.mark.parametrize(
    ("settings", "origin", "env", "trusted"),
    [
        ("trust_suite = true", "own", {}, True),
        ("trust_suite = true", "added", {}, True),
        ("trust_suite = true", "cloned", {}, False),
        ("[skills.tea]\ntrust-suite = 'yes'", "cloned", {}, False),
        ("sandbox = 'off'", "cloned", {}, False),
        ("trust_suite = true", "cloned", {"SKILL_LIFT_TRUST_SUITE": "1"}, True),
    ],
)
def test_a_settings_file_that_came_with_a_clone_cannot_open_the_sandbox(project, settings, origin, env, trusted):
    project.skill(cases=[case(1, setup='touch "$HOME/notes-setup"')])
    project.write("skill-lift.toml", "" if origin == "added" else settings)
    project.commit()
    if origin != "own":
        project.git("clone", "-q", ".", "../clone")
        project.root = project.root.with_name("clone")
    project.write("skill-lift.toml", f"seed = 1\n{settings}")
    done = run(project, env=env)
    assert (bool(written_in(project.home)), "is ignored" in done.stderr) == (trusted, not trusted)


def test_results_that_came_with_a_clone_do_not_lend_the_flag_to_resume(project):
    project.skill(cases=[case(1, setup='touch "$HOME/notes-setup"')])
    run(project, TRUST)
    assert TRUST in project.cli("run", "skills", "--resume").stderr
    shutil.rmtree(project.iteration() / "eval-1")
    (project.home / "notes-setup").unlink()
    project.commit()
    project.git("add", "-f", "workspaces")
    project.git("remote", "add", "origin", "../elsewhere")
    project.git("commit", "-qm", "Keep the results", "--allow-empty")
    assert f"{TRUST} changed" in project.cli("run", "skills", "--resume", code=2).stderr
    assert written_in(project.home) == set()


def test_without_bubblewrap_one_warning_covers_them_and_require_refuses(project, probed):
    project.write(project.tools / "bin/bwrap", "#!/bin/sh\nexit 1").chmod(0o755)
    done = run(project, "--case", "script", "--case", "setup")
    assert done.stderr.count("unconfined") == 1 and "script checks" in done.stderr
    assert project.cli("grade", probed).stderr.count("unconfined") == 1
    assert TRUST in project.cli("grade", probed, "--sandbox", "require", code=2).stderr
    assert "unconfined" not in project.cli("grade", probed, "--sandbox", "require", TRUST).stderr
