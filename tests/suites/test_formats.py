"""Finding a suite wherever it is, and reading it whole or saying what was lost."""

import pytest

from skill_evals.suites import bundle, read_suite
from tests.support.project import case

SUITE = {"evals": [case(1)]}


def errors(suite):
    return [problem.message for problem in suite.problems if problem.severity == "error"]


@pytest.mark.parametrize(
    ("place", "content"),
    [
        ("skills-test/tea/evals/evals.json", SUITE),
        ("evaluations/tea.json", SUITE),
        ("tests/kitchen/tea/eval.yaml", SUITE),
        ("qa/tea.evals.json", SUITE),
        ("qa/mate/first.json", {"skill_name": "tea"} | SUITE),
        ("skills/tea/evals/hot/eval.json", case("hot")),
        ("tests/kitchen/tea/hot/eval.json", case("hot")),
    ],
)
def test_a_suite_belongs_to_the_skill_that_it_or_its_path_names(project, place, content):
    tea, mate = project.skill(), project.skill("mate")
    file = project.write(place, content)
    project.write("src/tea/config.json", {"tests": ["a"]})
    project.write("skills/tea/assets/example.json", SUITE)
    project.commit()
    suite = read_suite(tea)
    assert (len(suite.cases), suite.problems, read_suite(mate).cases) == (1, (), ())
    assert any(map(file.is_relative_to, suite.private))


def test_a_usual_place_wins_and_any_other_tie_is_an_error(project):
    tea = project.skill()
    for place in ("qa/tea.json", "checks/tea/suite.json"):
        project.write(place, SUITE)
    project.commit()
    [tie] = errors(read_suite(tea))
    assert "qa/tea.json" in tie and "checks/tea/suite.json" in tie
    project.skill(cases=[case(1), case(2)])
    assert (len(read_suite(tea).cases), errors(read_suite(tea))) == (2, [])


def test_skills_of_one_name_are_told_apart_by_the_rest_of_the_path(project):
    skills = [project.write(f"plugins/{p}/skills/tea/SKILL.md", "Brew.").parent for p in ("home", "shop")]
    project.write("tests/shop/tea/eval.yaml", SUITE)
    project.commit()
    assert [len(read_suite(skill).cases) for skill in skills] == [0, 1]
    project.write("qa/tea.json", SUITE)
    assert "could be the suite of both" in errors(read_suite(skills[0]))[0]


@pytest.mark.parametrize(
    ("runner", "files"),
    [
        ("promptfoo", {"tests/promptfooconfig.yaml": "tests: file://more.yaml", "tests/more.yaml": "[]"}),
        ("waza", {"eval.yaml": "tasks: [tasks/*.yaml]", "tasks/a.yaml": "id: a"}),
        ("skillgrade", {"eval.yaml": "tasks: [{instruction: a, run: sh graders/a.sh}]", "graders/a.sh": ""}),
        ("skill-up", {"eval/eval.yaml": "cases: {files: [a.yaml]}", "eval/a.yaml": "id: a"}),
        ("Tessl", {"evals/a/task.md": "Brew", "evals/a/criteria.json": "{}"}),
        ("Harbor", {"evaluations/a/task.toml": "", "evaluations/a/instruction.md": "Brew"}),
    ],
)  # fmt: skip
def test_another_runners_suite_is_named_and_never_staged(project, runner, files):
    tea = project.skill(cases=[case(1)])
    for path, content in files.items():
        project.write(tea / path, content)
    suite = read_suite(tea)
    assert [problem.message for problem in suite.problems] == [
        f"is a suite for {runner}, which skill-lift does not read"
    ]
    assert [file.path for file in bundle(tea, private=suite.private).files] == ["SKILL.md"]


def test_the_scenarios_dialect_keeps_its_meaning(project):
    project.skill()
    project.write("tests/kitchen/tea/menu/green.txt", "sencha")
    project.write(
        "tests/kitchen/tea/trigger_tests.yaml",
        "should_trigger_prompts: [{prompt: tea}]\nshould_not_trigger_prompts: [bike]",
    )
    project.write("tests/kitchen/tea/eval.yaml", """
scenarios:
  - name: Brews
    prompt: Brew it
    setup:
      copy_test_files: true
      files: [{path: log.txt, content: warm}]
      commands: ["false", "echo built > built.txt"]
    assertions:
      - {type: output_contains, value: OOLONG}
      - {type: output_not_contains, value: DONE}
      - {type: output_matches, pattern: "^oolong"}
      - {type: output_not_matches, pattern: "^done"}
      - {type: file_contains, path: "*.txt", value: sencha}
      - {type: file_exists, path: built.txt}
      - {type: file_not_exists, path: eval.yaml}
      - {type: exit_success}
    expect_tools: [view]
    reject_tools: [bash]
    max_turns: 1
""")  # fmt: skip
    project.commit()
    agent = project.agent(
        'emit(type="tool_call", name="Read", step=1)\nemit(type="text", text="", step=2)\nprint("Oolong\\nDone")'
    )
    [benchmark] = project.cli("run", "skills", "--agent", agent, "--runs", 1, "--no-baseline", "--json").json
    assert [row["passed"] for row in benchmark["runs"][0]["expectations"]] == [True, False, *[True] * 8, False]
    assert len(benchmark["triggers"]["queries"]) == 2


def test_a_prompt_in_a_file_and_a_sentence_under_any_key_are_read(project):
    sentences = [
        {"type": "llm", "criteria": "Is brief."},
        {"type": "semantic", "value": "Is kind."},
        {"rubric": "Is hot."},
    ]
    rows = [
        case(1, *sentences, prompt="prompts/a.md", grading_criteria=["Names a tea."]),
        case(2, prompt="prompts/a.md", files=["prompts/a.md"]),
        case(3, prompt="prompts/gone.md"),
    ]
    project.write("skills/tea/evals/prompts/a.md", "\ufeffBrew it.\r\n")
    suite = read_suite(project.skill(cases=rows))
    assert [each.prompt for each in suite.cases[:2]] == ["Brew it.", "prompts/a.md"]
    assert [check.text for check in suite.cases[0].checks] == ["Is brief.", "Is kind.", "Is hot.", "Names a tea."]
    assert errors(suite)[0].startswith("case 3: the prompt's file")


def test_a_case_that_lost_its_files_or_its_checks_is_named_and_not_run(project):
    lost = [case(2, workspace_files=["a.csv"]), {"id": 3, "prompt": "Brew", "validators": [{"regex": "a"}]}]
    project.skill(cases=[case(1), *lost])
    done = project.cli("run", "skills", "--agent", project.agent(), "--runs", 1, "--json")
    assert done.json[0]["metadata"]["evals_run"] == [1]
    assert "says why: 2, 3" in project.read(project.iteration() / "benchmark.md")


def test_one_problem_takes_one_line_and_json_keeps_every_place(project):
    project.skill(
        cases=[
            case(n, "Is brief.", {"type": "human", "text": f"Tastes like no. {n}"}, assertoins=["a"])
            for n in range(200)
        ]
    )
    assert len([line for line in project.cli("check", "skills").stdout.splitlines() if "  warning" in line]) == 2
    problems = project.cli("check", "skills", "--json").json[0]["problems"]
    assert (len(problems), len(problems[0]["places"])) == (201, 200)


def test_weights_count_alike_in_a_run_and_in_its_pin(project):
    checks = [{"type": "contains", "value": "oolong", "weight": 3}, {"contains": "coffee"}]
    project.skill(cases=[case(n, *checks, prompt=f"Day {n}") for n in range(3)])
    run = ("run", "skills", "--agent", project.agent(), "--json")
    assert project.cli(*run).json[0]["verdict"]["lift"] == 0.75
    project.cli("pin", "skills/tea")
    assert project.cli(*run, "--strict").json[0]["regression"]["change"] == 0


@pytest.mark.parametrize("place", ["src/tea/tests/chat.json", "tea/examples/evals.json", "tests/tea/b/eval.yaml"])
def test_a_folder_far_above_a_file_does_not_claim_it(project, place):
    tea = project.skill()
    project.skill("mate")
    project.write(place, SUITE)
    project.commit()
    assert not read_suite(tea).cases


def test_a_plugins_cases_stay_its_own_beside_a_skills_suite(project):
    tea, mate = project.skill(), project.skill("mate")
    project.write(".claude-plugin/plugin.json", {"name": "kitchen"})
    project.write("evals/tea/hot/prompt.md", "Brew.")
    project.write("evals/tea/hot/graders/g.md", "---\ntype: regex\npattern: oolong\n---\n")
    project.write("evals/mate.json", SUITE)
    project.commit()
    found = [[each.id for each in read_suite(path).cases] for path in (project.root, tea, mate)]
    assert found == [
        ["tea/hot"],
        [],
        [1],
    ]

    project.write("evals/tea/cold/case.yaml", "graders:\n\t- type: regex")
    assert "case.yaml" in project.cli("check", ".", code=2).text


def test_answers_that_a_suite_points_to_or_the_skill_mentions_are_not_staged(project):
    tea = project.skill(body="Maintainers: see tests/eval.yaml.", cases=[case(1)])
    project.write(tea / "promptfooconfig.yaml", "tests: file://cases.yaml")
    project.write(tea / "cases.yaml", "- assert: oolong")
    project.write(tea / "tests/eval.yaml", SUITE)
    suite = read_suite(tea)
    assert [file.path for file in bundle(tea, private=suite.private).files] == ["SKILL.md"]
