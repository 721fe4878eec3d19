"""Suites at a plugin's root, and plugins of many skills."""

from collections import Counter

import pytest

from skill_evals.config import Config
from skill_evals.context import plugin_files, plugins
from skill_evals.context.lacks import with_lacks
from skill_evals.suites import limits, read_suites
from tests.support.project import case

GRADER = "---\ntype: regex\npattern: oolong\n---\n"
HOOKS = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "true"}]}]}}
SUITES = {
    "plugin eval": {"evals/one/prompt.md": "Brew", "evals/one/graders/a.md": GRADER},
    "case folders": {"evals/one/eval.json": case("one")},
    "evals.json": {"evals/evals.json": {"evals": [case(1)]}},
    "any name": {"evals/first.json": {"evals": [case(1)]}},
    "declared": {"evals/first.json": {"skill_name": "tea", "evals": [case(1)]}},
    "affix": {"evals/tea-evals.json": {"evals": [case(1)]}},
    "scenarios": {"evals/eval.yaml": {"scenarios": [{"prompt": "Brew", "rubric": ["Is tea"]}]}},
    "Vally": {"evals/eval.yaml": {"stimuli": [{"prompt": "Brew", "rubric": ["Is tea"]}]}},
}


def write_plugin(project, files, name="tea", skills=("tea",)):
    project.write(f"plugins/{name}/.claude-plugin/plugin.json", {"name": name})
    for skill in skills:
        project.write(
            f"plugins/{name}/skills/{skill}/SKILL.md", f"---\nname: {skill}\ndescription: Tea.\n---\nBrew oolong.\n"
        )
    for path, content in files.items():
        project.write(f"plugins/{name}/{path}", content)
    project.commit()


@pytest.mark.parametrize("files", SUITES.values(), ids=SUITES)
@pytest.mark.parametrize(
    ("name", "skills"), [("tea", ["tea"]), ("tea", ["tea", "mate"]), ("tea-testing", ["tea-testing", "tea"])]
)
def test_a_suite_is_read_once(project, files, name, skills):
    write_plugin(project, files, name, skills)
    assert sum(entry["cases"] for entry in project.cli("check", ".", "--json").json) == 1


def test_it_is_run_once(project):
    write_plugin(project, SUITES["plugin eval"])
    assert len(project.cli("run", "plugins/tea", "--agent", project.agent(), "--runs", 1, "--json").json) == 1


def test_paths_start_from_the_plugin_before_the_repository(project):
    wanted = {"type": "contains", "value": "the plugin's, prepared"}
    cases = [case(1, wanted, files=["evals/menu.csv"], setup="sh evals/prepare.sh")]
    project.write("evals/menu.csv", "the repository's")
    files = {"evals/menu.csv": "the plugin's", "evals/prepare.sh": "printf ', prepared' >> evals/menu.csv"}
    write_plugin(project, files | {"evals/evals.json": {"skill_name": "tea", "evals": cases}})
    agent = project.agent("print(pathlib.Path('evals/menu.csv').read_text())")
    [result] = project.cli("run", "plugins/tea", "--agent", agent, "--runs", 1, "--no-baseline", "--json").json
    assert result["run_summary"]["with_skill"]["pass_rate"]["mean"] == 1


@pytest.mark.parametrize(
    ("files", "code", "message"),
    [
        ({"case.yaml": ""}, 2, "case.yaml: is empty"),
        ({"case.yaml": "# To do\n"}, 2, "has no grader"),
        ({"case.yaml": "name: [a\n"}, 2, "not valid YAML"),
        ({"case.yaml": "schema_version: '1.1'\n"}, 2, "has no grader"),
        ({"prompt.md": "---\nmax_turns: 3\n---\nBrew"}, 2, "has no grader"),
        (
            {"prompt.md": "Brew", "graders/a.md": "Names a tea"},
            2,
            "graders/a.md is skipped, because it has no frontmatter",
        ),
        ({"prompt.md": "Brew", "graders/a.md": "Tea", "graders/b.md": GRADER}, 0, "graders/a.md is skipped"),
        ({"prompt.md": "Brew", "graders/a.yaml": "type: llm", "graders/b.md": GRADER}, 0, "graders/a.yaml is skipped"),
    ],
)
def test_a_case_or_a_grader_that_cannot_be_read_is_named(project, files, code, message):
    write_plugin(project, {f"evals/one/{path}": text for path, text in files.items()}, name="kitchen")
    assert message in project.cli("check", ".", code=code).stdout


def write_skills(project, count, place):
    project.write(".claude-plugin/marketplace.json", {"plugins": [{"name": "kitchen", "source": "./"}]})
    project.write("hooks/hooks.json", HOOKS)
    for number in range(count):
        project.skill(f"tea-{number}")
        project.write(place.format(f"tea-{number}"), {"evals": [case(1)]})
    project.commit()


@pytest.mark.parametrize("place", ["skills/{}/evals/evals.json", "evals/{}/evals.json", "tests/{}.evals.json"])
@pytest.mark.parametrize("most_files", [limits.TREE_FILES, 10])
def test_a_plugin_is_read_once_for_all_its_skills(project, monkeypatch, place, most_files):
    write_skills(project, 12, place)
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(limits, "TREE_FILES", most_files)
    calls = Counter()

    def counted(module, name):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *args: calls.update([(name, args[0])]) or real(*args))

    for name in ("files_under", "private_paths", "name_of_skill"):
        counted(plugin_files, name)
    counted(plugins, "_marketplace_plugins")
    config = Config({})
    suites = list(with_lacks(read_suites([project.root], config), lambda suite: config.settings))
    assert calls["files_under", project.root] == max(calls.values()) == 1
    assert sum(len(suite.errors) for suite in suites) == (most_files == 10)


def test_a_plugin_over_the_limit_is_refused_once(project):
    write_skills(project, 5, "skills/{}/evals/evals.json")
    for number in range(limits.TREE_FILES):
        project.write(f"glazes/{number}", "")
    checked = project.cli("check", ".", code=2).stdout
    assert checked.count("which is the limit") == 1 and "This holds for 5 skills" in checked
    assert project.cli("run", ".", "--agent", "cmd:cat", code=2).stderr.count("which is the limit") == 1
    project.cli("check", ".", "--context", "skill")


def test_thirty_skills_without_a_suite_are_one_line(project):
    project.skill(cases=[case(1)])
    for number in range(30):
        project.skill(f"bare-{number}")
    project.skill("bare-odd", body="See [more](missing.md).")
    commands = [("check", "."), ("run", ".", "--agent", project.agent(), "--runs", 1), ("status",)]
    for command in commands:
        lines = project.cli(*command).text.splitlines()
        assert sum("have no cases" in line and "31 skills" in line for line in lines) == 1, command
        assert not any("bare-17" in line or "has no cases" in line for line in lines), command
    assert "missing.md" in project.cli("check", ".").stdout
    assert len(project.cli("check", ".", "--json").json) == len(project.cli("status", "--json").json) == 32
