"""Reports under `--runs auto` say what was not run, and give no rate to runs that followed a failure."""

import re

import pytest

from skill_evals.analysis import analyse
from skill_evals.report import markdown
from skill_evals.report.traces import spans_of
from skill_evals.store.iteration import Iteration
from tests.support.project import case
from tests.support.results import confirm, results
from tests.support.states import AGENT, BAD, GOOD


def gate(project, body):
    project.write("old/SKILL.md", f"---\nname: tea\ndescription: Advice on tea.\n---\n{GOOD}\n")
    steady = case(1, {"type": "not_contains", "value": "coffee"})
    project.skill(body=body, cases=[steady, case(2)], queries={"Which tea?": True})
    options = ("--baseline", "old", "--strict", "--junit", "junit.xml")
    text = project.cli("run", "skills", "--agent", project.agent(AGENT), *options, code=None).stdout
    return text, *(
        project.read(project.iteration() / name) for name in ("benchmark.json", "benchmark.md", "report.html")
    )


def test_a_harmless_edit_says_what_was_not_run_and_lacks_nothing(project):
    text, found, page, html = gate(project, f"{GOOD} Gently.")

    for report in (text, page, html, project.read("junit.xml")):
        assert "The old version was not run, as no case kept failing." in report
        assert "Skipped 1 trigger query" in report
        assert "never" not in report.split("<script")[0].split("</style>")[-1]
    assert (found["complete"], found["absent_runs"], found["metadata"]["runs_per_configuration"]) == (True, 0, 1)


def test_an_old_version_that_ran_only_where_the_new_one_failed_has_counts_and_no_rate(project):
    text, found, page, html = gate(project, BAD)

    assert list(found["run_summary"]) == ["with_skill", "delta"]
    assert set(found["run_summary"]["delta"].values()) == {None}
    assert [(row["baseline"], row["lift"]) for row in found["cases"]] == [(None, None)] * 2
    assert [run["configuration"] for run in found["runs"]] == ["with_skill"] * 2
    old_runs = found["cases"][1]["extra_runs"]["old_skill"]
    for report in (text, page, html):
        assert f"ran only where the new one failed ({old_runs} runs, in 1 of 2 cases)" in report
        assert "Skipped 1 trigger query" in report
        assert not re.search(r"\bp [=<] \d", report)
    assert f"| {old_runs} of {old_runs} | 0 of " in page
    assert "| Old version" not in page
    assert "This run was never made" not in html
    assert "Fresh runs are numbered from 7." in html

    iteration = Iteration(project.iteration())
    names = {
        span.attributes.get("langfuse.experiment.name") for span in spans_of(iteration, analyse(iteration.results()))
    }
    arms = {" ".join(name.split()[2:-1]) for name in names if name}
    assert arms == {"with_skill", "with_skill after a failure", "old_skill after a failure"}


@pytest.mark.parametrize(
    ("marks", "max_runs", "ending"),
    [
        (("1 1", "0 0"), 6, "2 runs per case and arm, which was enough for a verdict."),
        (
            ("1 1", "1 1"),
            6,
            "2 runs per case and arm, as more runs, up to --max-runs, were unlikely to give a verdict.",
        ),
        (("1", "0"), 1, "1 run per case and arm, the most that --max-runs allows."),
    ],
)
def test_rounds_say_why_they_ended(marks, max_runs, ending):
    stored = results(*[marks] * 4, sampling="rounds", runs=3, max_runs=max_runs)
    assert f"Stopped after {ending}" in markdown.render(analyse(stored))


def findings(stored):
    return {finding.kind: finding.line for finding in analyse(stored).findings}


def test_one_run_is_not_passed_off_as_every_run():
    found = findings(results(("10", "10"), sampling="rounds", runs=3, max_runs=1))
    assert found["passes_in_both"].startswith("Passed its one run in each arm, so it may show nothing")
    assert found["fails_in_both"].startswith("Failed its one run in each arm")


def test_a_failure_that_its_fresh_run_cleared_is_flaky():
    stored = results(("0", ""), baseline="old_skill", sampling="lazy", strict=True, runs=3, max_runs=3)
    assert findings(confirm(stored, "1", "1"))["flaky"].endswith("passed 1 of 2 runs")
