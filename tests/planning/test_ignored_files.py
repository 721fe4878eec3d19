"""An old version from git gets today's git-ignored files, or it would fail and let any edit pass."""

import shutil

import pytest

from tests.support.project import case

pytestmark = pytest.mark.slow

# Prints the file that the skill's line "READ path" names.
AGENT = """
for line in prompt.splitlines():
    if line.startswith("READ "):
        path = pathlib.Path(".agents/skills/tea", line.removeprefix("READ "))
        print(path.read_text() if path.exists() else "missing")
"""
CASES = [case(number, prompt=f"Day {number}") for number in range(2)]
MANIFEST = ".claude-plugin/plugin.json"


def commit_inside(project, folder):
    for command in (("init", "-qb", "main"), ("add", "-A"), ("commit", "-qm", "inner")):
        project.git("-C", folder, *command)


def in_the_skill(project):
    project.write("skills/tea/dist/leaf.txt", "oolong")
    return "dist/leaf.txt"


def in_its_plugin(project):
    project.write(MANIFEST, {"name": "shop"})
    project.write("dist/leaf.txt", "oolong")
    return "${CLAUDE_PLUGIN_ROOT}/dist/leaf.txt"


def linked(project):
    project.write("dist/leaf.txt", "oolong")
    return "../../dist/leaf.txt"


def behind_a_link(project):
    project.write("dist/leaf.txt", "oolong")
    (project.root / "skills/tea/leaves").symlink_to("../../dist")
    return "leaves/leaf.txt"


def behind_an_ignored_link(project):
    project.write("shared/leaf.txt", "oolong")
    (project.root / "skills/tea/dist").symlink_to("../../shared")
    return "dist/leaf.txt"


def in_a_submodule(project):
    project.write("skills/tea/refs/.gitignore", "made\n")
    project.write("skills/tea/refs/made/leaf.txt", "oolong")
    commit_inside(project, "skills/tea/refs")
    return "refs/made/leaf.txt"


def in_a_submodule_of_a_submodule(project):
    project.write("skills/tea/refs/inner/.gitignore", "made\n")
    project.write("skills/tea/refs/inner/made/leaf.txt", "oolong")
    commit_inside(project, "skills/tea/refs/inner")
    commit_inside(project, "skills/tea/refs")
    return "refs/inner/made/leaf.txt"


def in_an_ignored_clone(project):
    project.write("skills/tea/dist/leaf.txt", "oolong")
    commit_inside(project, "skills/tea/dist")
    return "dist/leaf.txt"


def commit_good_version(project, arrange):
    project.write(".gitignore", "dist\nworkspaces\n")
    project.skill(cases=CASES)
    path = arrange(project)
    project.skill(body=f"READ {path}")
    return path, project.commit("good")


def lift_against_main(project, path="skills/tea"):
    options = ("--baseline", "main", "--runs", 1, "--no-confirm", "--json")
    done = project.cli("run", path, "--agent", project.agent(AGENT), *options, code=None)
    return done.json[0]["verdict"]["lift"], done.stderr


@pytest.mark.parametrize(
    "arrange",
    [
        in_the_skill,
        in_its_plugin,
        linked,
        behind_a_link,
        behind_an_ignored_link,
        in_a_submodule,
        in_a_submodule_of_a_submodule,
        in_an_ignored_clone,
    ],
)
def test_a_break_shows_against_a_ref(project, arrange):
    path, _ = commit_good_version(project, arrange)
    project.skill(body=f"Never read {path}")

    lift, warnings = lift_against_main(project)

    assert lift == -1
    assert "git ignores" in warnings


@pytest.mark.parametrize("arrange", [in_its_plugin, linked])
def test_the_old_version_gets_what_only_it_still_names(project, arrange):
    path, _ = commit_good_version(project, arrange)
    project.skill(body=f"READ {path.replace('dist', 'dust')}")

    assert lift_against_main(project)[0] == -1


def test_the_old_version_keeps_its_own_file_behind_an_ignored_link(project):
    commit_good_version(project, behind_an_ignored_link)
    project.write("shared/leaf.txt", "coffee")

    assert lift_against_main(project)[0] == -1


def test_a_build_moves_with_its_plugin(project):
    path, _ = commit_good_version(project, in_its_plugin)
    project.skill(body=f"Never read {path}")
    (project.root / "shop").mkdir()
    for name in (".claude-plugin", "skills", "dist"):
        (project.root / name).rename(project.root / "shop" / name)

    assert lift_against_main(project, "shop/skills/tea")[0] == -1


@pytest.mark.parametrize("subject", ["shop/skills/tea", "shop"])
def test_a_committed_version_is_recognised_with_the_builds_of_its_plugins(project, subject):
    plugins = [{"name": name, "source": f"./{name}"} for name in ("shop", "pantry")]
    for path, content in {
        ".gitignore": "dist\n*.log\nworkspaces\n",
        ".claude-plugin/marketplace.json": {"name": "market", "plugins": plugins},
        f"shop/{MANIFEST}": {"name": "shop", "dependencies": ["pantry"]},
        "shop/skills/tea/SKILL.md": "---\nname: tea\ndescription: Tea.\n---\n${CLAUDE_PLUGIN_ROOT}/dist/brew.sh",
        "shop/dist/brew.sh": "echo oolong",
        "shop/stray.log": "No user of the plugin gets this.",
        f"pantry/{MANIFEST}": {"name": "pantry"},
        "pantry/bin/fill": "sh ${CLAUDE_PLUGIN_ROOT}/dist/fill.sh",
        "pantry/dist/fill.sh": "echo full",
        f"{subject}/evals/evals.json": {"evals": CASES},
    }.items():
        project.write(path, content)
    project.commit()
    project.cli("run", subject, "--agent", "cmd:echo oolong", "--runs", 1, "--no-baseline")

    assert "not what HEAD holds" not in project.cli("pin", subject).stderr


@pytest.mark.parametrize("built_since", [False, True])
def test_the_pinned_version_is_found_in_git(project, built_since):
    path, _ = commit_good_version(project, in_its_plugin)
    run = ("run", "skills/tea", "--agent", project.agent(AGENT), "--runs", 2, "--no-baseline")
    project.cli(*run)
    assert "not what HEAD holds" not in project.cli("pin", "skills/tea").stderr
    project.commit("pin")
    shutil.rmtree(project.root / "workspaces")
    project.skill(body=f"READ {path}\nPour.")
    if built_since:
        project.write("skills/tea/dist/new.txt", "mint")

    assert "neither git nor the workspace" not in project.cli(*run, "--strict").stderr


def test_bisect_blames_the_commit_that_broke_it(project):
    path, good = commit_good_version(project, in_its_plugin)
    project.skill(body=f"Never read {path}")
    bad = project.commit("bad")

    (found,) = project.cli("bisect", "skills/tea", "--agent", project.agent(AGENT), "--json").json

    assert (found["last_good"]["commit"], found["first_bad"]["commit"]) == (good, bad)
