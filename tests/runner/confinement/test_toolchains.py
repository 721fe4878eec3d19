"""Ordinary projects build and pass their tests in the sandbox, with the toolchains of the user's home."""

import shlex
import shutil

import pytest

from tests.support.programs import needs_bubblewrap
from tests.support.project import case
from tests.support.toolchains import LOGIN, node_with_nvm, python_with_uv, rust_with_rustup

pytestmark = [pytest.mark.slow, needs_bubblewrap]

SHELL = """
import subprocess
print(subprocess.getoutput(prompt.partition("Run: ")[2].splitlines()[0].replace("80", "80" if skills else "100")))
"""
MOVED = ("CARGO_HOME", "RUSTUP_HOME", "NVM_DIR", "npm_config_cache", "UV_CACHE_DIR", "UV_PYTHON_INSTALL_DIR")


def files_in(*folders):
    return {path: path.lstat().st_mtime_ns for folder in folders for path in folder.rglob("*") if not path.is_dir()}


def write_suite(project, fixture, command, **keys):
    check = {"type": "script", "command": f'cd "$SKILL_LIFT_FOLDER" && {fixture.test}'}
    setup = 'cp -r "$SKILL_LIFT_SKILL/evals/kettle/." .'
    project.skill(cases=[case(1, check, prompt=f"Run: {command}", setup=setup, network="off", **keys)])


def run(project, *options):
    options = ("--agent", project.agent(SHELL), "--runs", 1, "--json", *options)
    return project.cli("run", "skills", *options).json[0]


def answer(project):
    return project.read(project.iteration() / "eval-1/with_skill/run-1/outputs/response.md").strip()


def pass_rates(benchmark):
    return {each["configuration"]: each["result"]["pass_rate"] for each in benchmark["runs"]}


@pytest.mark.parametrize("moved", [False, True], ids=["at-home", "moved"])
@pytest.mark.parametrize("install", [python_with_uv, node_with_nvm, rust_with_rustup])
def test_a_project_is_mended_and_graded_by_its_own_tests_offline(project, install, moved):
    elsewhere = project.tools / "my tools"
    if moved:
        project.env |= {name: str(elsewhere / name.lower()) for name in MOVED}
    fixture = install(project)
    # An agent with a home of its own, whose shell tool starts a login shell.
    test = f"HOME=$(mktemp -d) bash -lc {shlex.quote(fixture.test)}" if moved else fixture.test
    search = f"grep -rIl {LOGIN[:-1]}[{LOGIN[-1]}] {project.home} {shlex.quote(str(elsewhere))} 2>/dev/null"
    write_suite(
        project, fixture, f"sed -i s/WRONG/80/ {fixture.source}; ({test}) >log 2>&1 && echo green || cat log; {search}"
    )
    before = files_in(project.home, elsewhere)

    benchmark = run(project)

    assert answer(project) == "green"
    assert pass_rates(benchmark) == {"with_skill": 1, "without_skill": 0}
    assert {
        path: time for path, time in files_in(project.home, elsewhere).items() if "skill-lift" not in path.parts
    } == before
    assert not list(project.iteration().glob("eval-1/with_skill/*/outside"))


def test_without_overlays_a_closed_network_still_leaves_cargo_its_downloads(project):
    refusing = f'#!/bin/sh\ncase "$*" in *--overlay*) exit 1;; esac\nexec {shutil.which("bwrap")} "$@"\n'
    project.write(project.tools / "old/bwrap", refusing).chmod(0o755)
    project.env["PATH"] = f"{project.tools / 'old'}:{project.env['PATH']}"
    fixture = rust_with_rustup(project)
    write_suite(project, fixture, f"sed -i s/WRONG/80/ {fixture.source}; echo Done")
    assert pass_rates(run(project, "--no-baseline")) == {"with_skill": 1}


def test_what_setup_downloads_or_installs_is_there_for_the_agent_and_not_for_the_user(project):
    project.write(project.home / ".cargo/registry/old", "old\n")
    project.write(project.home / "go/pkg/mod/old", "old\n")
    setup = "echo new > ~/.cargo/registry/new; echo new > $GOMODCACHE/new; mkdir -p $PYTHONUSERBASE/bin; "
    setup += "cp /bin/echo $PYTHONUSERBASE/bin/say"
    project.skill(cases=[case(1, prompt="Run: say $(cat ~/.cargo/registry/* $GOMODCACHE/*)", setup=setup)])
    run(project, "--no-baseline")
    assert answer(project) == "new old new old"
    assert not list(project.home.rglob("new")) + list(project.iteration().rglob("outside"))


def test_settings_arrive_without_their_logins(project):
    mirror = "<mirror><id>m</id><mirrorOf>*</mirrorOf><url>https://kept-1.example.com</url></mirror>"
    files = {
        ".m2/settings.xml": f'<settings xmlns="x"><servers>{LOGIN}</servers><mirrors>{mirror}</mirrors></settings>',
        ".m2/settings-security.xml": LOGIN,
        ".npmrc": f"registry=https://me:{LOGIN}@kept-2.example.com/\n@a:registry=https://example.com/{LOGIN}1/\n",
        ".config/go/env": f"GOPROXY=https://kept-3.example.com?key={LOGIN},direct\nGOAUTH={LOGIN}\n",
        ".config/mise/config.toml": f'[tools]\nnode = "kept-4"\n[env]\nKEY = "{LOGIN}"\n',
        ".cargo/config.toml": f'[alias]\nt = "kept-5"\n[env]\nA = "{LOGIN}"\n[registry]\ntoken = "{LOGIN}"\n',
        ".cargo/config": f"not TOML {LOGIN}",
        ".cargo/credentials": LOGIN,
        ".gradle/gradle.properties": f"password={LOGIN}",
        ".npm/_logs/debug.log": LOGIN,
        ".sdkman/candidates/maven/3.9/conf/settings.xml": f"<settings><servers>{LOGIN}</servers></settings>",
        ".ssh/id": LOGIN,
    }
    for name, text in files.items():
        project.write(project.home / name, text)
    # Kept with the user's other dotfiles, and linked.
    (project.home / ".npmrc").rename(project.tools / "npmrc")
    (project.home / ".npmrc").symlink_to(project.tools / "npmrc")
    project.env["UV_CACHE_DIR"] = str(project.home)
    project.skill(cases=[case(1, prompt=f"Run: cd; cat {' '.join(files)}")])

    run(project, "--no-baseline")

    assert LOGIN not in answer(project)
    assert [number for number in range(1, 6) if f"kept-{number}" not in answer(project)] == []
