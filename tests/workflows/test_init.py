import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import validate

from skill_evals.errors import InputError
from skill_evals.suites import bundle, read_suite
from skill_evals.suites.editing.document import Document
from skill_evals.suites.editing.extending import with_assertions, with_cases, with_queries
from skill_evals.suites.parsing.documents import parse_document
from tests.support.scripted_api import Reply, text
from tests.support.scripted_judge import is_judge, judge, structured

CASES = [
    {"name": "Guests", "prompt": "Four guests at five.", "files": [], "assertions": ["It names oolong."]},
    {
        "name": "Stock",
        "prompt": "What is in stock.csv?",
        "files": [{"path": "stock.csv", "content": "tea,7\n"}],
        "assertions": ["It counts seven."],
    },
]
QUERIES = {
    "should_trigger": [f"Which leaves for guest {n}?" for n in range(10)] + ["/tea now", "which  leaves for guest 1?"],
    "near_misses": [f"Clean teapot {n}" for n in range(10)],
}
YAML_SUITE = """\
# Keep me.
test_cases:
  - id: rainy   # and me
    question: |
      What shall I brew?
  - id: sunny
    question: Iced?
    expectations: []

advisory: true
"""


def drafter(req):
    if is_judge(req):
        return judge(lambda assertion, work: "oolong" in work)(req)
    system = json.dumps(req.body["system"])
    if "You map the tests" in system:
        return structured(req, {"links": []})
    if "near_misses" in system:
        return structured(req, QUERIES)
    return structured(req, {"assertions": ["It names a tea."]} if "for this case" in system else {"cases": CASES})


def keeps(old, new):
    """Every character is still there, in order."""
    rest = iter(new)
    return all(character in rest for character in old)


def assert_fits_its_schema(path):
    document = json.loads(path.read_bytes())
    validate(document, json.loads((path.parent / document["$schema"]).read_bytes()))


def test_a_starter_runs_nothing_and_drafts_fill_it(project, serve):
    project.use_api(api := serve(drafter))
    folder = project.skill() / "evals"
    project.cli("init", "skills/tea")
    starter = (folder / "evals.json").read_text(encoding="utf-8")
    assert "no cases or trigger queries" in project.cli("run", "skills", "--agent", project.agent(), code=2).stderr
    assert project.cli("init", "skills/tea", "--json").json[0]["files"] == []
    assert "udget" in project.cli("init", "skills/tea", "--draft", "--budget", 0, code=3).stderr
    assert api.requests == []

    assert "Added 2 cases, 2 assertions, 20 queries" in project.cli("init", "skills/tea", "--draft").stdout

    assert keeps(starter, (folder / "evals.json").read_text(encoding="utf-8"))
    assert_fits_its_schema(folder / "evals.json")
    assert_fits_its_schema(folder / "triggers.json")
    suite = read_suite(folder.parent)
    assert [query.should_trigger for query in suite.queries] == [True] * 10 + [False] * 10
    assert suite.cases[1].fixtures[0].content == "tea,7\n"
    assert ["not yet reviewed" in problem.message for problem in suite.problems] == [True, True]
    logged = [json.loads(line) for line in project.read("workspaces/tea/costs.jsonl").splitlines()]
    assert [(call["command"], call["role"]) for call in logged] == [
        ("init", role) for role in ("optimizer", *["judge"] * 4, "optimizer")
    ]
    project.cli("run", "skills", "--agent", project.agent(), "--runs", 1, "--case", 1)
    assert "not yet reviewed" in project.read(project.iteration() / "benchmark.md")


def test_drafts_extend_a_suite_in_its_own_dialect(project, serve):
    def fails_on_queries(req):
        return Reply([text("no")]) if "near_misses" in json.dumps(req.body["system"]) else drafter(req)

    project.use_api(api := serve(fails_on_queries))
    skill = project.skill()
    original = "\ufeff" + YAML_SUITE.replace("\n", "\r\n")
    path = project.write("skills/tea/evals/evals.yaml", original)
    assert "run the suite first" in project.cli("init", skill, "--draft", "--only", "assertions", code=2).stderr
    project.cli("run", "skills", "--agent", project.agent(), "--runs", 1)

    (added,) = project.cli("init", skill, "--draft", "--json", code=3).json

    assert (added["cases"], added["assertions"], added["queries"]) == (2, 4, 0)
    answers = [output["work"]["answer"].strip() for output in json.loads(api.requests[0].prompt)["outputs"]]
    assert answers == ["oolong", "no idea"]
    new = path.read_bytes().decode()
    assert keeps(original, new) and new.count("\n") == new.count("\r\n")
    rows = yaml.safe_load(new)["test_cases"]
    assert [row["id"] for row in rows] == ["rainy", "sunny", "case-3", "case-4"]
    assert all(row["draft"] and row["question"] and row["expectations"] for row in rows)


@pytest.mark.parametrize(
    ("name", "document", "target"),
    [
        ("eval_queries.json", [{"q": "Old", "expect": True}], "eval_queries.json"),
        ("triggers.json", {"should_trigger": ["Old"], "should_not_trigger": []}, "triggers_more.json"),
        ("validation_queries.json", [{"query": "Old", "should_trigger": True}], "triggers_more.json"),
        ("evals.json", [{"query": "Old", "should_trigger": True}], "triggers.json"),
    ],
)
@pytest.mark.parametrize("folder", ["skills/tea/evals", "evals/tea"])
def test_new_queries_go_where_the_reader_finds_them(project, folder, name, document, target):
    skill = project.skill()
    project.write(f"{folder}/{name}", document)
    for query in ("New", "Newer"):
        texts = with_queries(read_suite(skill), [{"query": query, "should_trigger": False}], None)
        assert next(iter(texts)) == project.root / folder / target
        for path, content in texts.items():
            project.write(path, content)
    found = {query.text: query.split for query in read_suite(skill).queries}
    assert (sorted(found), found["New"]) == (["New", "Newer", "Old"], None)


@pytest.mark.parametrize(
    "document", [{"prompt": "One"}, {"evals": {"a": {"prompt": "One"}}}, [{"query": "Q", "should_trigger": True}]]
)
def test_a_suite_without_a_list_of_cases_is_refused(project, document):
    skill = project.skill()
    project.write("skills/tea/evals/evals.json", document)
    with pytest.raises(InputError, match=r"evals\.json cannot be extended"):
        with_cases(read_suite(skill), [{"prompt": "Two"}])


def test_a_value_is_never_replaced(project):
    skill = project.skill(cases=[{"prompt": "One", "draft": False}])
    with pytest.raises(InputError, match="already has a value for `draft`"):
        with_assertions(read_suite(skill), "1", ["It is right."])
    with pytest.raises(InputError, match="would change"):
        Document(Path("a.yaml"), "a: &shared [1]\nb: *shared\n").extend(["a"], [2])


def test_a_starter_that_would_displace_settings_is_undone(project):
    skill = project.skill()
    project.write("skills/tea/evals/triggers.json", {"advisory": True, "should_trigger": ["Tea?"]})
    assert "would change how the suite is read" in project.cli("init", skill, code=2).stderr
    assert [path.name for path in (skill / "evals").iterdir()] == ["triggers.json"]


_texts = st.text("ab é:#,]}\"'\\\n-", max_size=12)
_rows = st.lists(st.dictionaries(st.sampled_from(["prompt", "x"]), _texts | st.lists(_texts, max_size=2)), max_size=3)
_LAYOUTS = [
    (False, json.dumps),
    (False, lambda value: json.dumps(value, indent="\t").replace("\n", "\r\n")),
    (True, yaml.safe_dump),
    (True, lambda value: yaml.safe_dump(value, default_flow_style=None).rstrip()),
]


@given(_rows, _rows.filter(bool), st.sampled_from(_LAYOUTS))
def test_splicing_adds_and_removes_nothing(old, new, layout):
    is_yaml, write = layout
    before = write({"evals": old, "z": 1})
    document = Document(Path("evals.yaml" if is_yaml else "evals.json"), before)
    document.extend(["evals"], new)
    after = document.content
    assert parse_document(after, is_yaml) == {"evals": old + new, "z": 1}
    assert keeps(before, after)


@pytest.mark.parametrize(
    ("repository", "cwd", "folder"),
    [(True, "skills/tea", ".skill-lift"), (False, ".", ".skill-lift"), (False, "../home", "skills/{}/evals")],
    ids=["a repository", "the working directory", "neither"],
)
def test_a_project_has_one_copy_of_the_schemas(project, repository, cwd, folder):
    skills = [project.skill(name) for name in ("mate", "tea")]
    if repository:
        project.commit()
    project.cli("init", project.root / "skills", cwd=project.root / cwd)
    for kind in ("evals", "triggers"):
        expected = {project.root / folder.format(skill.name) / f"{kind}.schema.json" for skill in skills}
        assert set(project.root.rglob(f"{kind}.schema.json")) == expected
        for skill in skills:
            assert_fits_its_schema(skill / f"evals/{kind}.json")


def test_the_schemas_are_no_part_of_a_skill_that_is_its_own_repository(project):
    project.write("SKILL.md", "---\nname: tea\ndescription: Tea.\n---\nBrew.\n")
    project.commit()
    project.cli("init", ".")
    assert_fits_its_schema(project.root / "evals/evals.json")
    assert [file.path for file in bundle(project.root).files] == ["SKILL.md"]


def test_doctor_advises_init_only_until_it_has_been_run(project):
    def remedies():
        found = project.cli("doctor", "skills/tea", "--agent", "cmd:cat", "--json", code=2).json
        return [each["remedy"] for each in found if each["topic"] == "skill"]

    project.skill()
    assert remedies() == ["`skill-lift init SKILL` starts a suite."]
    project.cli("init", "skills/tea")
    assert remedies() == ["Write a case in skills/tea/evals/evals.json."]
