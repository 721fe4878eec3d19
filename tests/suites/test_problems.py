"""What is done with a problem depends on its kind, and never on its wording."""

from pathlib import Path

import pytest

from skill_evals.suites.parsing.problems import ProblemLog
from skill_evals.suites.summary import condensed
from tests.support.project import case


@pytest.mark.parametrize(
    ("messages", "kinds", "lines"),
    [
        (["one", "two", "three", "four"], "aaaa", 1),
        (["one", "two", "three"], "aaa", 3),
        (['has "1"', 'has "2"', 'has "3"', 'has "4"'], "abcd", 4),
        (["the same"] * 4, [None] * 4, 1),
        (["one", "two", "three", "four"], [None] * 4, 4),
    ],
)
def test_problems_are_condensed_by_kind(messages, kinds, lines):
    log = ProblemLog(Path("evals.json"))
    for number, (message, kind) in enumerate(zip(messages, kinds, strict=True), 1):
        log.at("case", number).about(f"assertion {number}").error(message, kind)
    assert len(condensed(log.problems())) == lines


def test_check_condenses_warnings_that_quote_different_text(project):
    cases = [{"id": f"a: {n}", "prompt": "Brew", "assertions": ["It is hot", f"B{n}"]} for n in range(5)]
    output = project.cli("check", project.skill(cases=cases)).stdout
    assert output.count("is not graded") == 1
    assert "(4 more like this: case a: 1, case a: 2, case a: 3 and 1 more;" in output


@pytest.mark.parametrize(("skills", "times"), [(3, 3), (5, 1)])
def test_check_gives_a_warning_that_many_skills_share_once(project, skills, times):
    for number in range(skills):
        project.skill(f"tea-{number}", body="See [the table](gone.md).", cases=[case(1)])
    project.skill("mate", cases=[case(1, "It is hot", "It is hot")])

    output = project.cli("check", "skills").stdout

    assert output.count("links to files that do not exist") == times
    assert ("5 warnings like this, in 5 skills (tea-0, tea-1, tea-2 and 2 more)" in output) == (times == 1)
    assert '  warning  evals/evals.json: case 1: the assertion "It is hot" appears more than once' in output
    assert f"checked: {skills + 1} warnings." in output
    assert [len(skill["problems"]) for skill in project.cli("check", "skills", "--json").json] == [1] * (skills + 1)


def test_check_gives_every_error_under_its_own_skill(project):
    for number in range(5):
        project.skill(f"tea-{number}", cases=[{"id": 1}])
    assert project.cli("check", "skills", code=2).stdout.count("  error  ") == 5


@pytest.mark.parametrize(
    ("assertion", "skipped"),
    [
        ({"type": "human", "text": "It tastes good"}, None),
        ({"type": "persona", "value": "a butler"}, "none of its checks can be graded"),
    ],
)
def test_only_a_check_for_a_person_keeps_an_ungraded_case_running(read_case, assertion, skipped):
    found, _ = read_case(assertions=[assertion])
    assert found.skipped == skipped
