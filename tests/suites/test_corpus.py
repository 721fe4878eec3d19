"""Suites from public repositories, as their authors wrote them."""

import csv

import pytest

from skill_evals.suites import find_skills, read_suite
from tests.support.project import CORPUS
from tests.support.schemas import validate_workspace
from tests.support.scripted_api import Reply, script, text, tool_use
from tests.support.scripted_judge import judge, with_judge

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CORPUS.is_dir(), reason="the corpus is not here")]


def manifest():
    with (CORPUS / "MANIFEST.tsv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["kind"] in ("evals", "triggers")]
    assert rows
    return rows


def test_each_file_has_the_counts_in_the_manifest():
    for row in manifest():
        file = CORPUS / row["file"]
        if row["kind"] == "evals":
            suite = read_suite(file.parents[1], evals=file)
            counts = len(suite.cases), sum(len(case.assertions) for case in suite.cases)
            assert counts == (int(row["cases"]), int(row["assertions"])), file
        else:
            labels = [query.should_trigger for query in read_suite(file.parents[1], queries=file).queries]
            assert (labels.count(True), labels.count(False)) == (int(row["positive"]), int(row["negative"])), file


def test_check_finds_every_file_and_only_missing_fixtures_are_errors(project):
    expected = {}
    for row in manifest():
        file = CORPUS / row["file"]
        counts = expected.setdefault(str(file.parents[1].resolve()), {"cases": 0, "assertions": 0, "queries": 0})
        if row["kind"] == "triggers" or file.stem == file.parents[1].name:
            counts["queries"] += int(row["positive"]) + int(row["negative"])
        if file.stem in ("evals", file.parents[1].name):
            counts |= {"cases": int(row["cases"]), "assertions": int(row["assertions"])}
    found = project.cli("check", CORPUS, "--json", code=2).json
    assert {
        skill["path"]: {key: skill[key] for key in ("cases", "assertions", "queries")} for skill in found
    } == expected
    errors = [problem for skill in found for problem in skill["problems"] if problem["severity"] == "error"]
    assert all(": fixture " in error["message"] for error in errors)


def test_every_suite_runs_or_names_the_fixture_that_it_lacks(project, serve):
    project.use_api(serve(judge()))
    suites = [suite for suite in map(read_suite, find_skills([CORPUS])) if suite.cases]
    lacking = [suite for suite in suites if any(problem.severity == "error" for problem in suite.problems)]
    agent = project.agent("emit(type='no_tool_calls'); print('An answer.')")
    options = ["--agent", agent, "--runs", 1, "--no-baseline", "--no-triggers"]

    refused = project.cli("run", *(suite.skill.path for suite in lacking), *options, code=2)
    for problem in (problem for suite in lacking for problem in suite.problems if problem.severity == "error"):
        assert problem.message in refused.stderr

    whole = [suite for suite in suites if suite not in lacking]
    results = project.cli("run", *(suite.skill.path for suite in whole), *options, "--json").json
    assert [result["errors"] for result in results] == [[]] * len(whole)
    assert len(list(project.root.glob("workspaces/*/iteration-1/eval-*/with_skill/run-1/run.json"))) == sum(
        len(suite.cases) for suite in whole
    )


def test_two_public_skills_run_on_the_real_claude_code_and_every_file_fits_its_schema(project, serve):
    skills = [next(CORPUS.glob(f"*/{name}")) for name in ("jargon-extractor", "requirements-engineering")]
    wanted = [query.text for query in read_suite(skills[1]).queries if query.should_trigger]

    def agent(request):
        if any(query in request.prompt for query in wanted):
            return script(Reply([tool_use("Skill", skill=skills[1].name)]))(request)
        loaded = any("Base directory for this skill" in part for part in request.texts("user"))
        return Reply([text("By the book." if loaded else "A guess.")])

    project.use_claude(serve(with_judge(agent, judge(lambda _, work: "By the book." in work))))
    results = project.cli("run", *skills, "--agent", "claude", "--runs", 1, "--json").json
    jargon, requirements = sorted(results, key=lambda result: result["metadata"]["skill_name"])

    assert [(result["verdict"]["lift"], len(result["runs"])) for result in (jargon, requirements)] == [(1, 12), (1, 6)]
    triggers = requirements["triggers"]
    assert (triggers["trigger_accuracy"], triggers["no_trigger_accuracy"], len(triggers["queries"])) == (1, 1, 21)
    written = validate_workspace(project.root / "workspaces")
    assert written >= {"benchmark", "eval_metadata", "grading", "run", "timing", "transcript"}
