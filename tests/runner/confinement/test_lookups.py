"""A script check that fails without a word: whether the sandbox is why, as seen from the paths that it looks up."""

import shutil
import sys
import tempfile
import venv

import pytest

from tests.support.programs import needs_bubblewrap
from tests.support.project import case

pytestmark = [needs_bubblewrap, pytest.mark.slow]

AGENT = """
pathlib.Path("probes.py").write_text(
    "import os; exit(not os.path.exists(os.getenv('HOME') + 'vsc.4202-secirp/'[::-1]))"
)
pathlib.Path("keys.py").write_text("import os; exit(not os.path.exists(os.path.expanduser('~/.ssh/key')))")
pathlib.Path("starts.sh").write_text("sh -c 'test -f ~/ref' || exit 1")
pathlib.Path("links.py").write_text("import os; os.symlink(os.path.expanduser('~/ref'), 'res' + 'ult.txt')")
pathlib.Path("roams.py").write_text(
    "import os, sys; os.listdir(sys.argv[1]); os.system('touch made.txt 2> /dev/null'); exit(1)"
)
pathlib.Path("sum.py").write_text("ref = 3")
print("See ~/diary.txt")
"""
HOME_FILES = (
    *("ref", "diary.txt", "prices-2024.csv", "data/tea/2024.csv", ".config/tea/rates", ".ssh/key", "src/teapot.py"),
    *(".gitconfig", ".config/git/config", ".config/git/ignore", ".profile", ".bashrc", "package.json", "setup.cfg"),
)
SUITE_FILES = {
    "joins.py": "import pathlib, sys\nsys.exit(not pathlib.Path(pathlib.Path.home(), 'data', 'tea').exists())",
    "configured.py": "import os, sys\nname = open('evals/name.txt').read()\n"
    "found = os.path.exists(os.path.join(os.environ['HOME'], name))\nimport json\nsys.exit(not found)",
    "name.txt": "ref",
    "notes.md": "Your name is in ~/.gitconfig.",
    "test_work.py": "def test_work():\n    assert 'logs' == 'setup.cfg'\n",
    "climbs.sh": 'd=$PWD; while [ -n "$d" ]; do test -f "$d/package.json"; d=${d%/*}; done; exit 1',
}


@pytest.fixture
def user(project):
    """A user with the project in their home folder, many files beside it, and an editable install."""
    project.root = project.home / "project"
    for name in HOME_FILES:
        project.write(project.home / name, "")
    project.write(project.home.parent / "x/ref", "")
    venv.create(project.tools / "venv", symlinks=True)
    (packages,) = project.tools.glob("venv/lib/python*/site-packages")
    project.write(packages / "editable.pth", str(project.home / "src"))
    project.env["PATH"] = f"{project.tools / 'venv/bin'}:{project.env['PATH']}"
    return project


def outcomes(project, commands, **needs):
    """For each command, `failed`, or the reason for which it is ungraded."""
    checks = [{"type": "script", "command": command} for command in commands]
    skill = project.skill(cases=[case(number, check, **needs) for number, check in enumerate(checks)])
    for name, text in SUITE_FILES.items():
        project.write(skill / "evals" / name, text)
    project.write(".gitignore", "logs\nstock.csv\n")
    project.commit()
    project.write("logs/today.txt", "x")
    project.write("stock.csv", "x")
    project.cli("run", "skills", "--agent", project.agent(AGENT), "--runs", 1, "--no-baseline", code=None)
    found = {}
    for number, command in enumerate(commands):
        grading = project.read(project.iteration() / f"eval-{number}/with_skill/run-1/grading.json")
        if grading.get("ungraded"):
            found[command] = grading["ungraded"][0]["reason"]
        else:
            found[command] = "passed" if grading["expectations"][0]["passed"] else "failed"
    return found


def hides(path):
    return f"The script failed. The sandbox hides {path} from it. --trust-suite runs it outside the sandbox."


def test_a_hidden_path_that_a_script_builds_is_named(user):
    expected = {
        'd="$HOME"/../x; test -f "$d/ref"': user.home.parent / "x/ref",
        "python evals/joins.py": "~/data/tea",
        "python evals/configured.py": "~/ref",
        'y=2024; test -f "$HOME/prices-$y.csv" || { /bin/true; exit 1; }': "~/prices-2024.csv",
        "y=2024; cd; cat data/tea/$y.csv 2> /dev/null | grep -q .": "~/data/tea/2024.csv",
        "c=~/.config; test -r $c/tea/rates || exit 2": "~/.config/tea/rates",
        "r=../..; test -s $r/stock.csv": "~/project/stock.csv",
        "r=../..; test -s $r/logs/today.txt": "~/project/logs/today.txt",
        'cd "$SKILL_LIFT_FOLDER" && python keys.py; python sum.py && n=ref && test -f ~/$n': "~/ref",
        "p=$(echo aet/atad | rev)/$((2023 + 1)).csv; test -f ~/$p || { /bin/true; exit 1; }": "~/data/tea/2024.csv",
        "ls ~ | grep -q data": "files in ~",
        'for f in "$HOME"/prices*; do test -f "$f"; done': "files in ~",
        "python -c 'import pathlib; exit(not any(pathlib.Path.home().glob(\"*.csv\")))'": "files in ~",
        'mkdir "$SKILL_LIFT_OUTPUTS/once" ~/once && n=ref && test -f ~/$n': "~/ref",
    }
    assert outcomes(user, list(expected)) == {command: hides(path) for command, path in expected.items()}


def test_so_is_a_write_whose_error_the_script_swallows(user):
    expected = {
        "{ echo x > report.txt; } 2> /dev/null || exit 1": "report.txt",
        "{ echo x >> evals/notes.md; } 2> /dev/null || exit 1": "evals/notes.md",
        "mkdir -p build/pages 2> /dev/null": "build",
        "rm evals/name.txt 2> /dev/null": "evals/name.txt",
        'mv "$SKILL_LIFT_FOLDER/sum.py" kept.txt 2> /dev/null': "kept.txt",
        "ln -s evals latest 2> /dev/null": "latest",
    }
    found = outcomes(user, list(expected))
    for command, path in expected.items():
        assert f"keeps it from writing to ~/project/skills/tea/{path}. --trust-suite" in found[command]


def test_it_is_seen_behind_mocks_and_a_closed_network(user):
    command = "n=$(gh name); test -f ~/$n"
    found = outcomes(user, [command], network="off", mocks={"commands": {"gh": "prices-2024.csv"}})
    assert found == {command: hides("~/prices-2024.csv")}


def test_a_relative_path_counts_where_the_script_looked_for_it(user):
    user.write("skills/tea/.env", "CUPS=2")
    expected = {
        'cd "$SKILL_LIFT_FOLDER" && cat ./.env': "failed",
        "cat ./.env": hides("~/project/skills/tea/.env"),
        "cd evals && cat ../../../stock.csv": hides("~/project/stock.csv"),
    }
    found = outcomes(user, list(expected))
    assert {command: reason.splitlines()[0] for command, reason in found.items()} == expected


def test_a_file_that_setup_made_is_named(user):
    commands = ['n=seed.txt; test -f ~/"$n"', 'n=seed.txt; test -f "$TMPDIR/$n"', "git config tea.kind"]
    found = outcomes(user, commands, setup='for f in ~/seed.txt ~/.gitconfig $TMPDIR/seed.txt; do echo "#" > $f; done')
    assert [reason.partition(" made ")[0] for reason in found.values()] == [
        "The script failed. `setup`",
        "The script failed. `setup`",
        "failed",
    ]


def test_a_script_that_works_in_tmp_misses_only_what_setup_left_there(user):
    commands = [
        'cp "$SKILL_LIFT_OUTPUTS/response.md" /tmp && cd /tmp && python -c "import json; exit(1)"',
        "ls /var/tmp/*.csv 2> /dev/null",
    ]
    with tempfile.NamedTemporaryFile(dir="/tmp"):
        found = outcomes(user, commands, setup="echo 1 > /var/tmp/seed.csv")
    assert found[commands[0]] == "failed"
    assert found[commands[1]].startswith("The script failed. `setup` made /var/tmp/seed.csv")


def test_what_tools_and_the_agent_look_for_excuses_nothing(user):
    commands = [
        "python -c 'exit(1)' src",
        f"{sys.executable} -m pytest -q --rootdir ../.. evals/test_work.py",
        "git config tea.kind",
        "git status -s | grep -q stock.csv",
        "git grep -q no-such-tea evals/notes.md",
        "bash -lc false",
        "mkdir -p evals; rm -f gone.txt; echo x > /dev/null; ls . .. ../.. $TMPDIR > /dev/null; false",
        'python "$SKILL_LIFT_FOLDER/roams.py" ~',
        "sh evals/climbs.sh",
        "test -d /nowhere && test -f ~/ref",
        "echo x > ~/ref && rm ~/ref && false",
        'cd "$SKILL_LIFT_FOLDER" && python probes.py',
        'cd "$SKILL_LIFT_FOLDER" && python links.py && test -f result.txt',
        'cd "$SKILL_LIFT_FOLDER" && secret=.ssh/key python keys.py',
        'cd "$SKILL_LIFT_FOLDER" && sh starts.sh ref',
        'cat "$SKILL_LIFT_FOLDER/starts.sh" | sh',
        'test -f ~/"$(cut -d/ -f2 "$SKILL_LIFT_OUTPUTS/response.md")"',
    ]
    if shutil.which("node"):
        user.write("skills/tea/evals/check.js", "process.exit('package.json' ? 1 : 0)")
        commands.append("node evals/check.js")
    assert outcomes(user, commands) == dict.fromkeys(commands, "failed")


def test_where_nothing_can_be_traced_a_path_in_the_scripts_text_still_counts(user):
    without_tracer = f'case "$*" in *tracer.py*) exit 1;; esac\nexec {shutil.which("bwrap")} "$@"'
    user.write(user.tools / "venv/bin/bwrap", f"#!/bin/sh\n{without_tracer}").chmod(0o755)
    expected = {"test -f ~/ref": hides("~/ref"), "n=ref; test -f ~/$n": "failed"}
    assert outcomes(user, list(expected)) == expected
