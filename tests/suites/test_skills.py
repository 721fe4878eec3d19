from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from skill_evals.errors import InputError
from skill_evals.suites import bundle, find_skills, read_skill, read_suite, replace_description, with_text

SKILL = "---\nname: tea\ndescription: Tea.\n---\nBrew.\n"
SUITE = {"evals": [{"prompt": "a", "assertions": ["Is brief"]}]}


def test_finding_skills(project):
    wanted = [".claude/skills/a", "cogni-workspace/skills/b", "skills/c", "skills/evals", "skills/iteration-planner"]
    unwanted = [
        "skills/c/evals/files/x", "skills/c/assets/template", "tests/fixtures/x", "node_modules/x", "out/x",
        "c-workspace/skill-snapshot", "c-workspace/iteration-1/x",
    ]  # fmt: skip
    for folder in wanted + unwanted:
        project.write(f"{folder}/SKILL.md", SKILL)
    project.write("out/skill-lift.json", {})
    (project.root / ".claude/skills/link").symlink_to(project.root / "skills/c")
    (project.root / "skills/c/assets/loop").symlink_to(project.root / "skills/c")
    assert find_skills([project.root, project.root / "skills/c/SKILL.md"]) == [project.root / name for name in wanted]
    assert find_skills([project.root / "tests/fixtures/x"]) == [project.root / "tests/fixtures/x"]
    project.write("lower/skill.md", SKILL)
    for path, message in (("gone", "no such folder"), ("lower", "rename skill.md"), ("out/skill-lift.json", "--evals")):
        with pytest.raises(InputError, match=message):
            find_skills([project.root / path])


@pytest.mark.parametrize(
    "place",
    [
        "skills/tea/evals/scenarios.json",
        "skills/tea/tests/evals.json",
        "skills/tea/evals.json",
        "evals/tea/evals.json",
        "evals/tea/cases.yaml",
        "evals/tea.json",
        "testing/tea/evals/evals.json",
        "evals/evals.json",
    ],
)
def test_a_suite_is_found_and_kept_from_the_agent(project, place):
    folder = project.skill(queries={"a": True, "b": False})
    (project.root / ".git").mkdir()
    file = project.write(place, SUITE)
    suite = read_suite(folder)
    assert (suite.evals_file, len(suite.cases), len(suite.queries), suite.problems) == (file, 1, 2, ())
    assert any(file.is_relative_to(path) for path in suite.private)
    assert [file.path for file in bundle(folder, private=suite.private).files] == ["SKILL.md"]


def test_a_suite_above_several_skills_goes_to_the_one_it_names(project):
    tea, coffee = project.skill(), project.skill("coffee")
    project.write("evals/evals.json", SUITE | {"skill_name": "tea"})
    assert (len(read_suite(tea).cases), len(read_suite(coffee).cases)) == (1, 0)


@pytest.mark.parametrize(
    ("written", "description"),
    [
        (">\n  Tea,\n  hot.", "Tea, hot."),
        ("|-\n  Tea,\n  hot.", "Tea,\nhot."),
        ("Tea,\n  hot.", "Tea, hot."),
        ("Use when: tea\n  is hot", "Use when: tea is hot"),
        ("\n  Use when: tea", "Use when: tea"),
        ('"Tea" or "chai"!', '"Tea" or "chai"!'),
        ("[beta]", "[beta]"),
        ("no", "no"),
    ],
)
@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_frontmatter_as_agents_accept_it(project, written, description, start, newline):
    text = f"{start}---\nname: tea\ndescription: {written}\nextra:\n  - 1\n---\nA\n---\nB\n"
    skill = read_skill(project.write("tea/SKILL.md", text.replace("\n", newline)).parent)
    assert (skill.description, skill.frontmatter["extra"], skill.body) == (description, [1], "A\n---\nB\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Brew.", "does not open with frontmatter"),
        (SKILL.replace("name: tea", "name: ../Tea"), "should be lower-case"),
        (SKILL.replace("name: tea", "name: chai"), "differs from the folder's"),
        (SKILL.replace("Tea.", "Use when: tea"), "read line by line"),
        (SKILL.replace("Tea.", "Posts to #tea daily"), "for a comment"),
        (SKILL.replace("Tea.", "x" * 1025), "the specification allows 1,024"),
        (SKILL.replace("Tea.", "Tea\nwhen_to_use: " + "x" * 1536), "Claude Code cuts"),
        (SKILL.replace("Tea.", "Tea\nallowed_tools: Read"), "did you mean `allowed-tools`"),
        (SKILL.replace("Tea.", "Tea\ndisable-model-invocation: true"), "no query can trigger it"),
        (SKILL + "[a](gone.md#b) [c](https://a.example/b) `[d](e.md)` [f](SKILL.md)", "do not exist: gone.md\n"),
        (SKILL + "[a](evals/triggers.json)", "a run will not have"),
    ],
    ids=lambda value: value[-25:],
)
def test_flaws_of_a_skill_are_warnings(project, text, message):
    folder = project.skill(queries={"a": True, "b": False})
    project.write(folder / "SKILL.md", text)
    suite = read_suite(folder)
    assert {problem.severity for problem in suite.problems} == {"warning"}
    assert message in "".join(f"{problem.message}\n" for problem in suite.problems)
    assert Path(suite.skill.name).name == suite.skill.name


def test_a_bundle_holds_the_skill_and_nothing_else(project):
    folder = project.skill(description="Tea.\nallowed-tools: Read Bash(git add:*)\nuser-invocable: false", cases=[])
    (project.root / ".git").mkdir()
    left_out = [".env", ".env.local", "node_modules/a", "scripts/__pycache__/a", "skill-lift.toml", "key.txt"]
    for path in [*left_out, "runs/skill-lift.json", "tea-workspace/iteration-1/a", ".env.example", "docs/evals/a.md"]:
        project.write(folder / path, "x")
    project.write(folder / "scripts/go.sh", "x").chmod(0o755)
    (folder / "shared.md").symlink_to(project.write("shared.md", "shared"))
    (folder / "peek").symlink_to(folder / "evals/evals.json")
    (folder / "scripts/loop").symlink_to(folder)
    made = bundle(folder, private=[folder / "key.txt"], name="old")
    assert {file.path: file.executable for file in made.files} == {
        ".env.example": False, "SKILL.md": False, "docs/evals/a.md": False, "scripts/go.sh": True, "shared.md": False,
    }  # fmt: skip
    assert (made.allowed_tools, made.user_invocable) == (("Read", "Bash(git add:*)"), False)
    other = with_text(made, SKILL.encode())
    assert (other.name, other.body, other.allowed_tools, len(other.files)) == ("old", "Brew.\n", (), 5)
    assert other.hash != made.hash
    (folder / "out").symlink_to(project.home)
    with pytest.raises(InputError, match="out is a link that leaves"):
        bundle(folder)


# Each is a way to write the value, and what stays around the new one.
STYLES = [
    (" old", " ", ""),
    (" old\n  and more", " ", ""),
    (" old  # why", " ", "  # why"),
    (" 'it''s' # why", " ", " # why"),
    (' "a\n  b"', " ", ""),
    (" >-  # why\n  a\n\n  # text\n  b", " ", "  # why"),
    (" |\n  a\n  name: b", " ", ""),
    ("\n  # why\n  old", "\n  # why\n  ", ""),
    (" Use when: tea", " ", ""),
    ("", " ", ""),
]


@given(
    st.text(st.characters(codec="utf-8"), min_size=1)
    | st.sampled_from(["a: b", "no", "1", "- a", "a\n---\nb", "a #b"]),
    st.sampled_from(["", "\ufeff"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_replacing_a_description_changes_nothing_else(description, start, newline):
    head, tail = f"{start}---\n# top\nname: tea\ndescription:", "\n\n# next\nlicense: MIT\n---\ndescription: body\n"
    for old, before, after in STYLES:
        result = replace_description((head + old + tail).replace("\n", newline).encode(), description).decode()
        prefix, suffix = (head + before).replace("\n", newline), (after + tail).replace("\n", newline)
        assert result.startswith(prefix)
        assert result.endswith(suffix)
        value = result[len(prefix) : -len(suffix)]
        assert "\n" not in value
        assert yaml.safe_load(f"key: {value}") == {"key": description}


def test_a_missing_description_is_added():
    assert replace_description(b"---\nname: a\n---\nB", "New") == b"---\nname: a\ndescription: New\n---\nB"
    assert replace_description(b"B\r\n", "New") == b"---\r\ndescription: New\r\n---\r\nB\r\n"


@pytest.mark.parametrize("key", ["metadata.version", "argument hint", "版本", "$schema", "2nd"])
def test_a_description_with_a_colon_ends_before_any_key(key):
    rest = f"\n# why\n{key}: 2\n---\nBrew."
    new = replace_description(f"---\nname: a\ndescription: Use when: tea{rest}".encode(), "New")
    assert new.decode() == f"---\nname: a\ndescription: New{rest}"
