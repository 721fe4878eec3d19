"""report.html and feedback.json. What needs a browser is in tests/browser/."""

import re

import pytest

from skill_evals.analysis import analyse
from skill_evals.report.html import standalone
from skill_evals.report.html.previews import ByteBudget, Previewer
from skill_evals.report.html.text import TextRenderer
from skill_evals.store import feedback
from skill_evals.store.iteration import Iteration
from skill_evals_runner.job import File
from tests.support import documents
from tests.support.large_iteration import write_large
from tests.support.project import case


def page_of(iteration):
    results = iteration.results()
    return standalone.render(iteration, results, analyse(results))


def test_a_rebuild_keeps_and_shows_feedback_and_errors(project):
    project.skill(cases=[case(1), case(2, prompt="crash")])
    agent = project.agent("sys.exit('boom') if 'crash' in prompt else print('oolong')")
    project.cli("run", "skills", "--agent", agent, "--runs", 1, "--retries", 0, code=3)
    iteration = Iteration(project.iteration())
    assert project.read(iteration.path / "feedback.json") == {"reviews": [], "status": "in_progress"}

    feedback.save(iteration, "eval-1/with_skill/run-1", "Too <short>")
    project.cli("report", "skills/tea", code=3)

    assert feedback.read(iteration) == {"eval-1/with_skill/run-1": "Too <short>"}
    page = project.read(iteration.path / "report.html")
    assert "Too &lt;short&gt;" in page
    assert page.count(">errored</span>") == 2


def test_with_nothing_to_plot_no_plotting_library_is_loaded(project):
    project.skill(queries={"tea": True})
    result = project.cli("triggers", "skills", "--agent", project.agent(), env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "jinja2" in result.stderr
    assert "matplotlib" not in result.stderr
    page = project.read(project.iteration() / "report.html")
    assert 'class="steps"' in page and "transcript.md" not in page


def test_the_report_links_to_nothing_and_scales_a_large_picture_to_fit(project):
    outputs = [File(path="big.bin", content=bytes(20_000_000)), File(path="big.txt", content=b"x" * 2_000_000)]
    outputs.append(File(path="a b/big.png", content=documents.noise(2000)))
    page = page_of(write_large(project.skill(), project.root / "workspaces", 1, 1, outputs))
    assert len(page) < standalone.BUDGET_BYTES
    assert re.findall(r'href="(?!#|data:)[^"]*', page) == []
    assert 'alt="a b/big.png" src="data:image/' in page
    assert "Only the start is shown" in page and "left out of this page" in page


def test_past_the_budget_every_case_keeps_its_first_run(project, monkeypatch):
    monkeypatch.setattr(standalone, "BUDGET_RUNS", 8)
    page = page_of(write_large(project.skill(), project.root / "workspaces", 3, 3))
    assert [page.count(f'data-run="{number}"') for number in (1, 2, 3)] == [3, 1, 0]
    assert page.count("2 more runs did not fit") == 2


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'tea,price\n"x, y",2\n'),
        ("a.CSV", '\ufefftea,price\r\n"x, y",2\r\n\r\n'),
        ("a.csv", "tea;price\nx, y;2"),
        ("a.tsv", "tea\tprice\rx, y\t2\r"),
    ],
)
def test_tables_as_they_are_really_saved(project, name, content):
    previewer = Previewer({}, ByteBudget(1000), TextRenderer())
    table = previewer.preview(name, project.write(name, content), None).table
    assert (table.headers, table.rows) == (["tea", "price"], [["x, y", "2"]])
