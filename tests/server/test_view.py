"""What the review server refuses, and the runs that it starts."""

import json
import re
import time

import psutil
import pytest

from tests.support.project import case
from tests.support.viewing import viewing

pytestmark = pytest.mark.slow

REVIEW = "skills/tea/review/iteration-1/"
COMMENT = {"run": "eval-1/with_skill/run-1", "text": "hello"}
ORDER = {"cases": ["1"], "baseline": "alone", "runs": 1, "triggers": False}


def until(condition):
    deadline = time.monotonic() + 180
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def test_answers_only_its_own_pages_and_only_from_the_workspace(project):
    project.skill(cases=[case(1)])
    project.cli("run", "skills", "--agent", project.agent(), "--runs", 1)
    secret = project.write("private/response.md", "the-secret")
    with_skill, without = (project.iteration() / f"eval-1/{arm}/run-1" for arm in ("with_skill", "without_skill"))
    for name in ("response.md", "link.txt"):
        (with_skill / "outputs" / name).unlink(missing_ok=True)
        (with_skill / "outputs" / name).symlink_to(secret)
    (without / "outputs").rename(without / "moved")
    (without / "outputs").symlink_to(secret.parent)

    with viewing(project) as view:
        assert view.ask(REVIEW)[0] == 200
        refused = [
            view.ask("/"),
            view.ask(f"/wrong-token/{REVIEW}"),
            view.ask(REVIEW, Host="rebound.invalid"),
            view.ask(REVIEW, Origin="http://other.invalid"),
            view.ask(REVIEW + "feedback", COMMENT, Origin="null"),
            view.ask(REVIEW + "feedback", COMMENT, Origin=None),
            view.ask("skills/tea/run", ORDER, **{"Content-Type": "text/plain"}),
        ]
        assert [status for status, *_ in refused] == [403] * len(refused)
        assert view.ask(REVIEW + "feedback", COMMENT | {"run": "../x"})[0] == 400
        for wrong in ({"baseline": "../private"}, {"cases": ["--agent=cmd:x"]}, {"runs": 0}):
            assert view.ask("skills/tea/run", ORDER | wrong)[0] == 400
        assert view.ask("skills/tea/progress")[1] == "null"
        assert project.read(project.iteration() / "feedback.json")["reviews"] == []

        assert view.ask("skills/tea/files/iteration-1/benchmark.md")[0] == 200
        outside = ["../../private/response.md", "..%2F..%2Fprivate/response.md", str(secret), "a%00b"]
        outside += ["iteration-1/eval-1/with_skill/run-1/outputs/link.txt"]
        assert {view.ask(f"skills/tea/files/{path}")[0] for path in outside} == {404}
        status, text, _ = view.ask(REVIEW + "case?key=1&run=1")
        assert (status, "the-secret" in text) == (200, False)

        port = view.origin.rpartition(":")[2]
        assert f"--port {port}" in project.cli("view", "--no-open", "--port", port, code=2).stderr


@pytest.mark.parametrize("ending", ["cancel", "interrupt", "kill"])
def test_no_run_outlives_a_cancel_or_the_server(project, ending):
    project.skill(cases=[case(1)])
    started = project.shared / "started"
    agent = project.agent(f"pathlib.Path({str(started)!r}).touch(); time.sleep(900)")
    with viewing(project, "--agent", agent) as view:
        assert view.ask("skills/tea/run", ORDER)[0] == 200
        assert "under way" in view.ask("skills/tea/run", ORDER)[1]
        until(started.exists)
        children = psutil.Process(view.process.pid).children(recursive=True)
        assert len(children) >= 2
        if ending == "cancel":
            view.ask("skills/tea/cancel", {})
            until(lambda: json.loads(view.ask("skills/tea/progress")[1])["state"] == "Cancelled")
        elif ending == "kill":
            view.process.kill()

    def gone(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(lambda: all(map(gone, children)))


def test_shows_a_workspace_of_skill_creators_and_leaves_its_files_alone(project):
    home = "tea-workspace/iteration-1"
    for arm in ("with_skill", "without_skill"):
        project.write(f"{home}/eval-a/{arm}/grading.json", {"expectations": [{"text": "Is tea", "passed": True}]})
    project.write(f"{home}/eval-a/with_skill/outputs/out.md", "*brewed*")
    theirs = {"reviews": [{"run_id": "eval-a-with_skill", "feedback": "too weak"}], "status": "complete"}
    project.write(f"{home}/feedback.json", theirs)

    project.cli("report", home)
    assert "<em>brewed</em>" in project.read(f"{home}/skill-lift/report.html")
    with viewing(project, "tea-workspace") as view:
        review = "skills/tea-workspace/review/iteration-1/"
        assert "too weak" in view.ask(review + "case?key=a&run=1")[1]
        assert view.ask(review + "feedback", {"run": "eval-a/without_skill", "text": "fine"})[0] == 200
        for name in ("review/iteration-1/", "trends", "cost", "compare", "suggestions"):
            assert view.ask(f"skills/tea-workspace/{name}")[0] == 200
    assert project.read(f"{home}/feedback.json") == theirs
    assert len(project.read(f"{home}/skill-lift/feedback.json")["reviews"]) == 2


def test_says_so_when_there_is_nothing_to_show(project):
    assert "no skill here" in project.cli("view", "--no-open", code=2).stderr


def test_the_run_page_takes_auto_and_gives_the_likely_cost_and_the_most(project):
    project.skill(cases=[case(1), case(2)])
    order = ORDER | {"cases": ["1", "2"], "baseline": "none"}
    with viewing(project, "skills", "--agent", project.agent()) as view:
        assert re.search(r'name="runs"[^>]* value="auto"', view.ask("skills/tea/run")[1])
        auto, fixed, wrong = (view.ask("skills/tea/estimate", order | {"runs": runs}) for runs in ("auto", "2", "many"))
    assert re.search(r"likely about \$[\d.]+ and .*, and at most \$9.60", auto[1])
    assert "8 case runs" in fixed[1]
    assert "likely" not in fixed[1]
    assert (wrong[0], "give auto or a number" in wrong[1]) == (400, True)


def test_resumes_a_skills_own_iteration_on_its_own_agent_whatever_has_run_since(project):
    project.skill(cases=[case(1), case(2)])
    project.skill("coffee", cases=[case(1)])
    run = ("--agent", project.agent(), "--runs", 1, "--no-baseline")
    project.cli("run", "skills/tea", *run, "--case", 2, "--budget", 0, code=3)
    resume = {"iteration": "iteration-1"}

    with viewing(project, "skills", "--agent", "cmd:cat") as view:
        for address, order in (("coffee/run", ORDER), ("tea/resume", resume)):
            assert view.ask(f"skills/{address}", order)[0] == 200
            until(lambda: not json.loads(view.ask("skills/tea/progress")[1])["running"])
        status, text, _ = view.ask("skills/tea/resume", resume)
        assert (status, "has been finished" in text) == (400, True)
        assert view.ask("skills/tea/try", {"suggestion": "--agent=cmd:x"})[0] == 400
    benchmark = project.read(project.iteration() / "benchmark.json")
    assert (benchmark["complete"], benchmark["metadata"]["evals_run"]) == (True, [2])
    assert not project.iteration(2).exists()
