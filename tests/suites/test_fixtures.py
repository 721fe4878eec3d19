import pytest

from skill_evals.suites import limits, load_fixtures


def staged(case):
    return {file.path: file.content.decode() for file in load_fixtures(case.fixtures)}


def test_paths_resolve_against_the_skill_then_the_file_then_the_repository(read_case, project):
    for path in ("skills/tea/a", "skills/tea/evals/a", "skills/tea/evals/b", "b", "c", "skills/d", "e/f/g"):
        project.write(path, path)
    case, problems = read_case(files=["./a", "b", "c", "../d", "e\\f", {"path": "h/i", "content": "inline"}])
    assert staged(case) == {
        "a": "skills/tea/a",
        "b": "skills/tea/evals/b",
        "c": "c",
        "d": "skills/d",
        "e/f/g": "e/f/g",
        "h/i": "inline",
    }
    assert (case.inputs, problems) == (("a", "b", "c", "d", "e/f/", "h/i"), [])


def test_a_fixture_goes_where_the_prompt_says_it_is(read_case, project):
    project.write("skills/tea/evals/fixtures/one/menu.md", "menu")
    files = ["fixtures/one/menu.md"]
    assert read_case(prompt="Read <run-dir>/work/menu.md.", files=files)[0].inputs == ("work/menu.md",)
    assert read_case(prompt="Read evals/fixtures/one/menu.md", files=files)[0].inputs == (f"evals/{files[0]}",)
    assert staged(read_case(fixture="one")[0]) == {"menu.md": "menu"}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("gone.txt", "gone.txt was not found"),
        ("x" * 5000, "was not found"),
        ("/data/a.csv", "absolute path"),
        ("C:\\data\\a.csv", "absolute path"),
        ("~/a.csv", "absolute path"),
        ("../../../home/outside.txt", "leaves the repository"),
        ("links/out", "leaves the repository"),
        ("links", "out is a link that leaves the repository"),
        ({"path": "a/../../b", "content": ""}, "inside the run folder"),
        (7, "must be a path"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_fixture_is_an_error_of_its_case_alone(read, project, entry, message):
    (project.home / "outside.txt").write_bytes(b"private")
    (project.write("skills/tea/evals/links/a", "").parent / "out").symlink_to(project.home / "outside.txt")
    suite = read([{"id": "bad", "prompt": "a", "files": [entry]}, {"prompt": "b"}])
    [error] = [problem for problem in suite.problems if problem.severity == "error"]
    assert (error.case, suite.cases[0].fixtures, len(suite.cases)) == ("bad", (), 2)
    assert error.message.startswith("case bad: fixture ")
    assert message in error.message


def test_neither_the_skill_nor_the_answers_are_staged(read_case, project):
    folder = project.skill(body="See forms.md.")
    for path in ("forms.md", "references/a.md", "data.csv", ".env", "evals/in.txt", "evals/want.txt", "evals/pin.json"):
        project.write(folder / path, "x")
    project.write(folder / "evals/copy/SKILL.md", (folder / "SKILL.md").read_bytes())
    check = {"type": "equals_file", "reference": "want.txt"}
    case, problems = read_case(files=["SKILL.md", "references", ".", "evals"], assertions=[check])
    assert set(staged(case)) == {"data.csv", "evals/in.txt"}
    assert case.inputs == ("data.csv", "evals/")
    assert all(problem.startswith("warning") for problem in problems)
    assert any("own text in SKILL.md" in problem for problem in problems)
    assert any("evals/evals.json, which holds the answers" in problem for problem in problems)


@pytest.mark.parametrize(
    "files",
    [
        {"eval.json": {"prompt": "Brew", "assertions": ["Says oolong"], "files": ["evals/hot"]}},
        {
            "case.yaml": {"schema_version": "1", "execution": {"prompt": "Brew"}, "context": {"add_dirs": ["."]}},
            "graders/tea.md": "---\ntype: regex\npattern: oolong\n---\n",
        },
    ],
    ids=["eval.json", "claude plugin eval"],
)
def test_a_case_that_is_given_its_own_folder_does_not_get_its_assertions(read, project, files):
    for name, content in (files | {"menu.txt": "menu"}).items():
        project.write(f"skills/tea/evals/hot/{name}", content)
    suite = read()
    assert list(staged(suite.cases[0]).values()) == ["menu"]
    assert any("holds the answers" in problem.message for problem in suite.problems)


def test_clashes_and_size(read_case, monkeypatch):
    def inline(path, content="12345"):
        return {"path": path, "content": content}

    assert "two different files" in read_case(files=[inline("a"), inline("a", "other")])[1][0]
    assert "both a file and a folder" in read_case(files=[inline("a"), inline("a/b")])[1][0]
    monkeypatch.setattr(limits, "TREE_BYTES", 100)
    assert "the limit is" in read_case(files=[inline("a", "x" * 101)])[1][0]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("ghp_" + "a1" * 18, "an access token"),
        ("-----BEGIN RSA " + "PRIVATE KEY-----", "a private key"),
        ("postgres://app:" + "h7Gk29xq@db/app", "a password"),
        ("078-05-1120", "a social security number"),
        ("4012 8888 8888 1881", "a payment card number"),
        ("someone@gmail.com", "a personal email address"),
        ("patient_name,dob", "health data"),
        ("4012 8888 8888 1882, a@example.com, password = read_password2(), sk-your-key-goes-here-0000000000", None),
    ],
)
def test_sensitive_data_is_named_but_not_repeated(read_case, text, kind):
    _, problems = read_case(prompt=f"Use {text}", files=[{"path": "a", "content": text}])
    assert len(problems) == (2 if kind else 0)
    assert all(problem.startswith("warning") and kind in problem and text not in problem for problem in problems)
