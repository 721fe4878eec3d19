"""`--changed-since` in a plugin: the skills that an edit selects, and the file that the reason names."""

import re
import shutil

import pytest

from tests.support.project import ROOT, case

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

    def through_hooks(file):
        found = changed(file, *everyone)
        return {
            name: f"{reason}, and its plugin's hooks or settings lead to that file" for name, reason in found.items()
        }

    project.write("README.md", "More.")
    assert reasons(project) == {}
    project.skill("intro", "Go away.")
    assert reasons(project) == through_hooks("skills/intro/SKILL.md")
    project.git("checkout", "-q", ".")
    (project.root / "lib/hi.sh").chmod(0o755)
    assert reasons(project) == through_hooks("lib/hi.sh")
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


RUN = ("run", "skills/tea", "--runs", 1, "--json")


def bought(project, agent, *options):
    """The arms that `--reuse` makes runs of."""
    (result,) = project.cli(*RUN, "--agent", agent, "--reuse", *options).json
    return sorted(run["configuration"] for run in result["runs"] if run["purpose"] != "reused")


def status(project):
    (row,) = project.cli("status", "skills/tea", "--json").json
    return row


def test_status_and_resume_name_the_file(project):
    lay_out(project)
    project.cli(*RUN, "--agent", "cmd:cat")
    project.write("shared/water.md", "Hard.")

    assert "the plugin's shared/water.md changed" in status(project)["reason"]
    refused = project.cli(*RUN, "--agent", "cmd:cat", "--resume", code=2)
    assert "the plugin's shared/water.md changed" in refused.stderr


@pytest.mark.parametrize(
    "use",
    [
        'emit(type="skill_load", skill="cocoa")',
        'emit(type="tool_call", id="1", name="Bash", input={"command": "cat .agents/skills/cocoa/SKILL.md"})',
    ],
)
def test_a_run_is_held_to_a_part_that_it_used_unnamed(project, use):
    lay_out(project)
    agent = project.agent(f'{use}\nemit(type="answer", text="oolong")')
    (first,) = project.cli(*RUN, "--agent", agent).json
    assert "skills/cocoa/SKILL.md, which the skill does not name" in str(first["findings"])

    project.write("README.md", "More.")
    assert bought(project, agent) == []
    project.skill("cocoa", "Whisk.")
    assert status(project)["stale"]
    assert "`depends_on` does not list" in project.cli(*RUN, "--agent", agent, "--resume", code=2).stderr
    assert bought(project, agent) == ["with_skill", "without_skill"]


def test_an_old_version_is_held_to_what_it_names_itself(project):
    lay_out(project)
    project.commit()
    project.skill("tea", "Ask the taster subagent.")
    project.cli(*RUN, "--agent", "cmd:cat", "--baseline", "main")

    project.write("README.md", "More.")
    project.git("commit", "-qm", "readme", "README.md")
    project.cli(*RUN, "--agent", "cmd:cat", "--baseline", "main", "--resume")
    project.skill("brew-coffee", "Boil.")
    project.git("commit", "-qm", "coffee", COFFEE)
    refused = project.cli(*RUN, "--agent", "cmd:cat", "--baseline", "main", "--resume", code=2)
    assert "the baseline version changed" in refused.stderr
    assert bought(project, "cmd:cat", "--baseline", "main") == ["old_skill"]


@pytest.mark.parametrize(("path", "code"), [("README.md", 0), ("shared/water.md", 1)])
def test_a_new_case_that_fails_is_blamed_only_on_an_edit_that_can_reach_it(project, path, code):
    lay_out(project)
    cases = [case(1, {"contains": "coffee"})]
    project.skill("tea", "For coffee, use brew-coffee.", cases=cases)
    project.cli(*RUN, "--agent", "cmd:cat")
    project.cli("pin", "skills/tea")
    project.skill("tea", "For coffee, use brew-coffee.", cases=[*cases, case(2, prompt="And now?")])
    project.write(path, "Edited.")

    project.cli(*RUN, "--agent", "cmd:cat", "--strict", code=code)


def test_a_result_and_a_pin_of_an_earlier_release_are_held_to_the_whole_plugin(project):
    frozen = ROOT / "tests/fixtures/formats/2"
    shutil.copytree(frozen, project.root, dirs_exist_ok=True)
    (project.root / "results").rename(project.root / "workspaces")
    juice = "kitchen/skills/juice"

    def is_stale():
        return project.cli("status", juice, "--json").json[0]["stale"]

    assert not is_stale()
    project.write("kitchen/README.md", "New.")
    assert is_stale()
    (gated,) = project.cli("run", juice, "--no-baseline", "--strict", "--json").json
    assert gated["gate"]["basis"] == ["pin"]
    assert "pin_differs" not in [finding["kind"] for finding in gated["findings"]]
    project.write("kitchen/README.md", "Newer.")
    assert not is_stale()
