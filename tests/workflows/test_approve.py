"""Approving drafts, by command and in `view`, byte for byte."""

import re

import pytest

from skill_evals.suites import read_suite
from tests.support.project import case
from tests.support.viewing import viewing

YAML = """\
# Mine
evals:
  - id: 1   # first
    prompt: One
    draft: true

    # Why
    assertions: [Kind]
  - draft: true
    prompt: Two
  - {prompt: Three, draft: yes, id: 3}
  - prompt: Four
    draft: true  # check the price
"""
YAML_AFTER = """\
# Mine
evals:
  - id: 1   # first
    prompt: One

    # Why
    assertions: [Kind]
  - prompt: Two
  - {prompt: Three, id: 3}
  - prompt: Four
    draft: false  # check the price
"""
WINDOWS = '\ufeff{"evals": [{\r\n\t"prompt": "\\u00e9 #1",\r\n\t"x": 1.50,\r\n\t"draft": true\r\n}]}\r\n'
WHOLE_FILE = '{"draft": true, "evals": ["One", {"prompt": "Two"}, {"prompt": "Three", "draft": true}]}'


@pytest.mark.parametrize(
    ("name", "before", "flags", "after"),
    [
        ("evals.yaml", YAML, (), YAML_AFTER),
        ("evals.yaml", YAML.replace("\n", "\r\n"), (), YAML_AFTER.replace("\n", "\r\n")),
        ("evals.yaml", "- prompt: One\n  draft: true", (), "- prompt: One\n"),
        ("evals.json", WINDOWS, (), WINDOWS.replace(',\r\n\t"draft": true', "")),
        ("evals.json", '[{"Draft": true, "prompt": "One"}]', (), '[{"prompt": "One"}]'),
        ("evals.json", '{"prompt": "One", "draft": true}', (), '{"prompt": "One"}'),
        ("evals.json", '{"cases": {"a": {"prompt": "One", "draft": true}}}', (), '{"cases": {"a": {"prompt": "One"}}}'),
        ("evals.json", WHOLE_FILE, (), '{"evals": ["One", {"prompt": "Two"}, {"prompt": "Three"}]}'),
        ("evals.json", WHOLE_FILE, ("--case", 1), WHOLE_FILE.replace('"One"', '{"prompt": "One", "draft": false}')),
        ("evals.json", WHOLE_FILE, ("--case", 2), WHOLE_FILE.replace('"Two"', '"Two", "draft": false')),
        ("evals.json", WHOLE_FILE, ("--case", 3), WHOLE_FILE.replace("true}", "false}")),
        ("triggers.json", '[{"q": "A", "trigger": true, "draft": true}]', (), '[{"q": "A", "trigger": true}]'),
        ("triggers.yaml", "draft: true\npositive: [A]\nnegative: [B]\n", (), "positive: [A]\nnegative: [B]\n"),
    ],
)
def test_only_the_mark_changes(project, name, before, flags, after):
    skill = project.skill()
    path = project.write(skill / "evals" / name, before)
    (result,) = project.cli("approve", skill, *flags, "--json").json
    assert path.read_bytes().decode() == after
    suite = read_suite(skill)
    assert not suite.errors and sum(item.draft for item in (*suite.cases, *suite.queries)) == result["drafts_left"]


@pytest.fixture
def skill(project):
    skill = project.skill(cases=[case(1, draft=True), case("b", draft=True, prompt="<b>Two</b>", setup="echo <i>")])
    project.write(skill / "evals/triggers.json", [{"query": "Tea?", "should_trigger": True, "draft": True}])
    return skill


def drafts_in(skill):
    suite = read_suite(skill)
    return [each.id for each in suite.cases if each.draft] + [each.text for each in suite.queries if each.draft]


@pytest.mark.parametrize(
    ("flags", "left", "said"),
    [
        ((), [], "tea: approved 2 cases (1, b) and 1 query."),
        (("--case", "b"), [1, "Tea?"], "tea: approved 1 case (b), with 2 drafts left."),
        (("--only", "cases"), ["Tea?"], "tea: approved 2 cases (1, b), with 1 draft left."),
        (("--only", "queries"), [1, "b"], "tea: approved 1 query, with 2 drafts left."),
    ],
)
def test_a_folder_of_skills_is_approved_whole_or_in_part(project, skill, flags, left, said):
    project.skill("mate", cases=[case(1)])
    assert project.cli("approve", "skills", *flags).stdout.strip() == said
    assert drafts_in(skill) == left
    assert ("skill-lift approve" in project.cli("check", "skills").stdout) == bool(left)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("evals: [", (), "evals.yaml"),
        ("evals: [{prompt: One, draft: true}, {id: 2}]", (), "some of its cases cannot be read"),
        ("_base: &base {draft: true}\nevals: [{<<: *base, prompt: One}]", (), "make the change by hand"),
        ("evals: [{prompt: One, draft: true}]", ("--case", 9), "no case has that id"),
        ("evals: [{prompt: One, draft: true}]", ("--only", "assertions"), "with their case"),
    ],
)
def test_what_cannot_be_done_exactly_changes_no_file(project, text, flags, message):
    skill = project.skill()
    texts = {"evals.yaml": text, "triggers.yaml": "- {query: A, should_trigger: true, draft: true}"}
    for name, content in texts.items():
        project.write(skill / "evals" / name, content)
    assert message in project.cli("approve", skill, *flags, code=2).stderr
    assert {name: project.read(skill / "evals" / name) for name in texts} == texts


def test_approval_makes_no_result_stale(project):
    skill = project.skill(cases=[case(1, draft=True)])
    project.cli("run", skill, "--agent", project.agent(), "--runs", 1)
    before = project.cli("status", "skills", "--json").json
    project.cli("approve", skill)
    assert project.cli("status", "skills", "--json").json == before
    assert project.cli("approve", skill).stdout == "There are no drafts to approve.\n"


def test_the_page_approves_only_what_it_showed(project, skill):
    with viewing(project) as view:
        assert view.ask("skills/tea/review")[2]["Location"].endswith("/drafts")
        page = view.ask("skills/tea/drafts")[1]
        assert "&lt;b&gt;Two&lt;/b&gt;" in page and "setup: echo &lt;i&gt;" in page
        first, second, query = re.findall(r'data-draft="(\w+)"', page)
        path = skill / "evals/evals.json"
        path.write_text(path.read_text().replace("echo <i>", "echo edited"))

        status, message, _ = view.ask("skills/tea/drafts", {"drafts": [first, second, query]})

        assert status == 400 and "has changed" in message and drafts_in(skill) == [1, "b", "Tea?"]
        assert view.ask("skills/tea/drafts", {"drafts": [first, query]})[0] == 200
        assert drafts_in(skill) == ["b"]
