from tests.support.project import case


def test_the_report_and_one_unreadable_skill_among_several(project):
    project.skill(cases=[case(1, files=["gone.csv"]), case(2)], queries={"Brew tea": True})
    project.skill("coffee", cases=[case(1, "Is hot", "Is black")])
    project.write("skills/broken/SKILL.md", b"\xff")
    assert project.cli("check", ".", code=2).stdout.splitlines() == [
        "broken (skills/broken)",
        "  error    SKILL.md: line 1: is not UTF-8 text; save the file as UTF-8",
        "  warning  SKILL.md: has no cases and no trigger queries; `skill-lift init` starts a suite",
        "",
        "coffee (skills/coffee)",
        "  1 case, 2 assertions in evals/evals.json",
        "",
        "tea (skills/tea)",
        "  2 cases, 2 assertions in evals/evals.json",
        "  1 query (1 should trigger, 0 should not) in evals/triggers.json",
        "  error    evals/evals.json: case 1: fixture gone.csv was not found in the skill's folder, "
        "beside evals.json or in the repository",
        "  warning  evals/triggers.json: has no query that should not trigger, "
        "so a skill that always loads scores 100%",
        "",
        "3 skills checked: 2 errors and 2 warnings. Errors must be fixed before a run.",
    ]
    assert "--evals names the file of one skill" in project.cli("check", ".", "--evals", "a.json", code=2).stderr


def test_json_with_files_named_by_flag_and_by_settings(project):
    folder = project.skill(body="See [café](café.md).", cases=[case(1)])
    project.write("other/suite.yaml", "- prompt: a\n  assertions: [Is hot, Is black]\n- prompt: b\n  expected: c")
    project.write("other/asks.json", {"should_trigger": ["a"], "should_not_trigger": ["b", "c"]})
    project.write("skill-lift.toml", '[skills.tea]\nqueries = "other/asks.json"')
    problem = {
        "severity": "warning",
        "file": "skills/tea/SKILL.md",
        "message": "links to files that do not exist: café.md",
    }
    assert project.cli("check", "skills", "--evals", "other/suite.yaml", "--json").json == [
        {"skill": "tea", "path": str(folder), "cases": 2, "assertions": 2, "queries": 3, "problems": [problem]}
    ]


def test_a_missing_script_is_named_also_by_its_path_from_the_skill(project):
    service = {"command": "python $SKILL_LIFT_SKILL/evals/api.py $PORT", "url_variable": "SHOP_URL"}
    skill = project.skill(cases=[case(1, setup="mkdir data", services=[service])])
    assert "runs $SKILL_LIFT_SKILL/evals/api.py" in project.cli("check", "skills").text

    project.write(skill / "evals/api.py", "")
    assert "api.py" not in project.cli("check", "skills").text
