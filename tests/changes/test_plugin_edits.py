"""`--changed-since` in a plugin: the skills that an edit selects, and the file that the reason names."""

import re
import shutil

import pytest

from tests.support.project import case

pytestmark = pytest.mark.slow

MANIFEST = ".claude-plugin/plugin.json"
MARKETPLACE = ".claude-plugin/marketplace.json"
HOOKS = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "sh ${CLAUDE_PLUGIN_ROOT}/lib/hi.sh"}]}]}}


def reasons(project, *options, path="skills"):
    done = project.cli("run", path, "--agent", "cmd:cat", "--changed-since", "main", "--dry-run", *options)
    return dict(re.findall(r"(\S+) is selected, because (.*)\.", done.stderr))


def marketplace(*others, **entry):
    return {"plugins": [{"name": "kitchen", "source": "./", **entry}, *others]}


def lay_out(project):
    """`tea` names a sibling, `mate` names a subagent and has a query, and `cocoa` names nothing."""
    project.write(MANIFEST, {"name": "kitchen"})
    project.write(MARKETPLACE, marketplace())
    project.write("README.md", "About.")
    project.write("docs/old.md", "Old.")
    project.write("shared/water.md", "Soft.")
    project.write("agents/sipper.md", "---\nname: taster\ndescription: Tastes.\n---\nTaste.")
    project.skill("brew-coffee", "Read ${CLAUDE_PLUGIN_ROOT}/shared/.")
    project.skill("tea", "For coffee, use brew-coffee.", cases=[case(1)])
    project.skill("mate", "Ask the taster subagent.", cases=[case(1)], queries={"Mate?": True})
    project.skill("cocoa", cases=[case(1)])


def writes(path, content):
    return lambda project: project.write(path, content)


def removes(path):
    return lambda project: project.git("rm", "-rq", path)


def changed(path, *skills):
    return dict.fromkeys(skills, f"{path} has changed")


def removed(path, *skills):
    return dict.fromkeys(skills, f"{path} was removed")


COFFEE = "skills/brew-coffee/SKILL.md"
EDITS = {
    "the README": (writes("README.md", "More."), {}),
    "a deleted document": (removes("docs"), {}),
    "another plugin's entry": (writes(MARKETPLACE, marketplace({"name": "cellar", "source": "./cellar"})), {}),
    "an unnamed skill's body": (lambda p: p.skill("cocoa", "Stir."), changed("skills/cocoa/SKILL.md", "cocoa")),
    "an unnamed skill's description": (
        lambda p: p.skill("cocoa", description="For mate too."),
        changed("skills/cocoa/SKILL.md", "cocoa", "mate"),
    ),
    "a new command": (writes("commands/pour.md", "Pour."), changed("commands/pour.md", "mate")),
    "a named skill": (lambda p: p.skill("brew-coffee", "Boil."), changed(COFFEE, "tea")),
    "what that names": (writes("shared/water.md", "Hard."), changed("shared/water.md", "tea")),
    "a new file in a named folder": (writes("shared/milk.md", "Oat."), changed("shared/milk.md", "tea")),
    "a deleted folder": (removes("shared"), removed("shared/water.md", "tea")),
    "a deleted skill": (removes("skills/brew-coffee"), removed(COFFEE, "tea", "mate")),
    "a subagent's new name": (
        writes("agents/sipper.md", "---\nname: judge\ndescription: Tastes.\n---\nTaste."),
        changed("agents/sipper.md", "mate"),
    ),
    "the manifest": (writes(MANIFEST, {"name": "kitchen", "version": "2"}), changed(MANIFEST, "tea", "mate")),
    "the plugin's entry": (writes(MARKETPLACE, marketplace(hooks=HOOKS)), changed(MARKETPLACE, "tea", "mate", "cocoa")),
    "no plugin any more": (removes(".claude-plugin"), removed(MANIFEST, "tea", "mate")),
    "a first hook": (writes("hooks/hooks.json", HOOKS), changed("hooks/hooks.json", "tea", "mate", "cocoa")),
}


def test_an_edit_selects_the_skills_that_it_can_reach(project):
    lay_out(project)
    project.commit()
    found = {}
    for name, (edit, _) in EDITS.items():
        edit(project)
        found[name] = reasons(project)
        project.git("reset", "-q", "--hard")
        project.git("clean", "-qfd")

    assert found == {name: wanted for name, (_, wanted) in EDITS.items()}


def test_descriptions_count_only_where_the_agent_chooses(project):
    lay_out(project)
    project.commit()
    project.skill("cocoa", description="For tea and mate too.")

    assert set(reasons(project, "--no-triggers")) == {"cocoa"}
    assert set(reasons(project, "--activation", "auto")) == {"cocoa", "mate", "tea"}


def test_a_hook_reaches_every_skill_with_what_it_names(project):
    lay_out(project)
    project.write("hooks/hooks.json", HOOKS)
    project.write("lib/hi.sh", 'cat "$(dirname "$0")/../skills/intro/SKILL.md"')
    project.skill("intro", "Welcome.")
    project.commit()
    everyone = ("tea", "mate", "cocoa")

    project.write("README.md", "More.")
    assert reasons(project) == {}
    project.skill("intro", "Go away.")
    assert reasons(project) == changed("skills/intro/SKILL.md", *everyone)
    project.git("checkout", "-q", ".")
    (project.root / "lib/hi.sh").chmod(0o755)
    assert reasons(project) == changed("lib/hi.sh", *everyone)
    project.git("checkout", "-q", ".")
    project.write("hooks/hooks.json", {"hooks": {}})
    assert reasons(project) == changed("hooks/hooks.json", *everyone)


def test_an_ignored_folder_selects_only_the_skills_that_it_can_reach(project):
    lay_out(project)
    project.write(".gitignore", "dist/\n")
    project.write("dist/grind.js", "grind()")
    project.skill("brew-coffee", "Run ${CLAUDE_PLUGIN_ROOT}/dist/grind.js.")
    project.commit()
    wanted = {"tea": "git does not follow dist/grind.js, which it depends on"}

    assert reasons(project) == wanted
    project.write("README.md", "More.")
    assert reasons(project) == wanted
    shutil.rmtree(project.root / "dist")
    assert reasons(project) == {}


def test_a_link_counts_by_what_it_leads_to(project):
    lay_out(project)
    (project.root / "shared/milk.md").symlink_to("../docs/old.md")
    project.commit()
    project.write("docs/old.md", "New.")

    assert reasons(project) == changed("docs/old.md", "tea")


def test_a_whole_plugin_is_selected_by_any_part_and_not_by_its_readme(project):
    project.write(MANIFEST, {"name": "kitchen"})
    project.write("evals/evals.json", {"evals": [case(1)]})
    project.skill("tea")
    project.skill("mate")
    project.commit()

    project.write("README.md", "More.")
    assert reasons(project, path=".") == {}
    project.skill("mate", "Stir.")
    assert reasons(project, path=".") == changed("skills/mate/SKILL.md", "kitchen")
