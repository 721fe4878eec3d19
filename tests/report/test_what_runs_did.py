"""Recurring errors, unopened files and the extra tokens and time, in every report."""

import shutil

import pytest

from tests.support import busy_runs
from tests.support.viewing import viewing

pytestmark = pytest.mark.slow


def test_every_report_says_what_the_runs_did(project):
    done = project.cli("run", "skills", "--agent", busy_runs.busy(project), "--runs", 1)

    activity = project.read(project.iteration() / "benchmark.json")["activity"]
    [error] = activity["recurring_errors"]
    assert (error["message"], len(error["runs"]), error["baseline_runs"]) == ("uv: command not found", 3, 0)
    assert activity["unopened_files"] == ["references/history.md", "scripts/pour.py"]
    assert activity["usage"]["tokens"]["input"] == {"with_skill": 900, "baseline": 100}
    assert "“uv: command not found” in 3 of 3 runs, and 0 of 3 without it" in done.stdout

    text = project.read(project.iteration() / "benchmark.md")
    assert "| uv: command not found | 3 of 3 | 0 of 3 | first-cup, run 1 |" in text
    assert "| Reading the skill | +1 | +1,200 | 0.0 s |\n| Bash: python3 | +1 | +2 | +0.7 s |" in text
    with viewing(project) as view:
        served = view.ask("skills/tea/review/iteration-1/")[1]
    for page in (project.read(project.iteration() / "report.html"), served):
        assert '<a href="#case/1/1">first-cup, run 1</a>' in page
        assert "<li>scripts/pour.py</li>" in page
        assert "“Reading the skill” adds the most text: about 1,200 tokens" in page

    (project.iteration() / "eval-2/with_skill/run-1/transcript.jsonl").write_text("")
    [again] = project.cli("report", "skills/tea", "--json").json
    assert again["activity"]["unopened_files"] is None
    assert "A run's transcript is missing or damaged." in project.read(project.iteration() / "benchmark.md")
    shutil.rmtree(project.iteration() / "skill-snapshot")
    assert project.cli("report", "skills/tea", "--json").json[0]["activity"]["usage"]["body_tokens"] is None


@pytest.mark.parametrize(
    ("agent", "why"), [(None, "A subagent's calls were not reported."), ("cmd:cat", "The agent reported no tool calls")]
)
def test_no_file_is_called_unopened_where_the_record_has_a_gap(project, agent, why):
    own = busy_runs.busy(project, prompt="Leave a gap")

    [done] = project.cli("run", "skills", "--agent", agent or own, "--runs", 1, "--case", 1, "--json").json

    assert (done["activity"]["unopened_files"], done["activity"]["usage"]["tools"]) == (None, [])
    text = project.read(project.iteration() / "benchmark.md")
    assert why in text
    assert "pour.py" not in text
