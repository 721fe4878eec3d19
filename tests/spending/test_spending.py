"""Estimates, budgets, resuming and reuse: no paid run is wasted or repeated."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from tests.support.project import case
from tests.support.schemas import validate_workspace
from tests.support.scripted_api import Error, Reply, text, tool_use
from tests.support.scripted_judge import judge

CASES = [case(number, prompt=f"brew {number}") for number in (1, 2, 3)]


@pytest.fixture
def counted(project):
    """An agent that costs $0.10, counts its launches, and waits while the file `hold` names its prompt."""
    log, hold = project.shared / "launches", project.shared / "hold"
    log.touch()
    agent = project.agent(f"""
        with open({str(log)!r}, "a") as log:
            log.write(prompt.splitlines()[-1] + "\\n")
        hold = pathlib.Path({str(hold)!r})
        while hold.exists() and hold.read_text() in prompt:
            time.sleep(0.05)
        emit(type="usage", input_tokens=100, output_tokens=20, cost_usd=0.1)
        print(prompt, os.urandom(8).hex())
    """)
    return agent, lambda: log.read_text().splitlines()


def calls(project):
    return [json.loads(line) for line in project.read("workspaces/tea/costs.jsonl").splitlines()]


def test_a_dry_run_calls_nothing_and_learns_from_history(project, counted):
    agent, launches = counted
    project.skill(cases=CASES, queries={"tea": True})
    command = ("run", "skills", "--agent", agent, "--runs", 1)

    assert "rough guess" in project.cli(*command, "--dry-run").stdout
    assert (launches(), (project.root / "workspaces").exists()) == ([], False)
    project.cli(*command)
    (estimate,) = project.cli(*command, "--dry-run", "--json").json
    assert [estimate[key] for key in ("case_runs", "query_runs", "cost_usd", "basis")] == [6, 1, 0.7, "history"]
    (estimate,) = project.cli(*command, "--dry-run", "--reuse", "--json").json
    assert [estimate[key] for key in ("case_runs", "stored_runs", "cost_usd")] == [0, 7, 0]


def test_a_dry_run_names_only_the_prices_that_it_assumed(project, counted):
    agent, _ = counted
    project.skill(cases=CASES, queries={"tea": True})

    def estimate():
        return project.cli("run", "skills", "--agent", agent, "--dry-run").stdout

    assert "a rough guess until this skill has run (at $0.40 a case run, $0.0500 a query run)" in estimate()
    project.cli("triggers", "skills", "--agent", agent, "--runs", 1)
    assert "partly from this skill's earlier runs, and partly a rough guess (at $0.40 a case run)" in estimate()
    project.write("skill-lift.toml", "[prices.cmd]\nper_run = 0.25")
    assert "(at $0.25 a case run)" in estimate()


def test_resuming_without_the_same_neighbours_blames_the_option(project):
    project.skill(cases=CASES)
    project.skill("chai")
    command = ("run", "skills/tea", "--agent", project.agent(), "--runs", 1, "--no-baseline")
    project.cli(*command, "--with", "skills/chai")

    refused = project.cli(*command, "--resume", code=2)
    assert "resume workspaces/tea/iteration-1: the skills of --with changed from chai to unset. " in refused.stderr

    project.skill("chai", body="Add milk.")
    assert "the skill chai changed" in project.cli(*command, "--with", "skills/chai", "--resume", code=2).stderr


def test_a_budget_finishes_pairs_and_resume_finishes_the_rest(project, counted):
    agent, launches = counted
    project.skill(cases=CASES)
    command = ("run", "skills", "--agent", agent, "--runs", 3, "--json")

    stopped = project.cli(*command, "--budget", 0.75, code=3)

    assert "may go over by" in stopped.stderr
    assert "budget of $0.75 ran out" in project.read(project.iteration() / "benchmark.md")
    arms = sorted(run["configuration"] for run in stopped.json[0]["runs"])
    assert arms == ["with_skill"] * 3 + ["without_skill"] * 3
    assert sum(call["cost_usd"] for call in calls(project)) == pytest.approx(0.6)
    validate_workspace(project.root / "workspaces")

    assert len(project.cli(*command, "--resume").json[0]["runs"]) == len(launches()) == 18
    assert not project.iteration(2).exists()


def test_a_budget_covers_the_judge_and_each_call_is_logged(project, serve):
    project.use_api(api := serve(judge()))
    project.skill(cases=[case(number, "Names a tea", prompt=f"brew {number}") for number in range(4)])
    project.write("skill-lift.toml", '[prices."claude-sonnet-5-5"]\ninput = 1000\noutput = 0')

    project.cli("run", "skills", "--agent", project.agent(), "--budget", 0.5, code=3)

    judged = [call for call in calls(project) if call["role"] == "judge"]
    assert [call["cost_usd"] for call in judged] == [pytest.approx(0.1)] * 4
    assert len(api.requests) == 4


@pytest.mark.parametrize(
    ("usage", "price", "cost"),
    [
        ("", "[prices.cmd]\nper_run = 0.25", 0.25),
        ("model='mine', input_tokens=1000, output_tokens=10", "[prices.mine]\ninput = 2\noutput = 100", 0.003),
    ],
)
def test_a_budget_asks_for_a_price_that_nobody_knows(project, usage, price, cost):
    project.skill(cases=CASES)
    agent = project.agent(f"emit(type='usage', {usage}); print(1)" if usage else "print(1)")
    command = ("run", "skills", "--agent", agent, "--budget", 2, "--runs", 1)

    assert f'[prices."{"mine" if usage else "cmd"}"]' in project.cli(*command, code=3).text
    assert [call["cost_usd"] for call in calls(project)] == [None, None]
    project.write("skill-lift.toml", price)
    project.cli(*command)
    assert calls(project)[-1]["cost_usd"] == pytest.approx(cost)


def test_the_price_table_counts_cached_tokens_apart(project):
    project.skill(cases=CASES[:1])
    counts = "input_tokens=1000, output_tokens=100, cache_read_tokens=10000, cache_write_tokens=2000"
    agent = project.agent(f"emit(type='usage', model='claude-sonnet-5-5', {counts}); print(1)")
    project.cli("run", "skills", "--agent", agent, "--runs", 1)
    assert calls(project)[0]["cost_usd"] == pytest.approx(0.002 + 0.001 + 0.001 + 0.005)


def test_an_interruption_before_the_first_run_offers_nothing_to_resume(project):
    project.skill(cases=CASES)
    asked = project.shared / "asked"
    project.write("bin/claude", f"#!/bin/sh\ntouch '{asked}'\nexec sleep 20\n")
    (project.root / "bin/claude").chmod(0o755)
    path = f"{project.root / 'bin'}{os.pathsep}{project.env['PATH']}"
    with project.start("run", "skills", env={"PATH": path}) as process:
        while not asked.exists():
            assert process.poll() is None
            time.sleep(0.05)
        os.kill(process.pid, signal.SIGINT)
        _, stderr = process.communicate()

    assert process.returncode == 130
    assert stderr.endswith("Interrupted before any run started.\nGo on with this command:\n  skill-lift run skills\n")


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_resume_repeats_no_finished_run(project, counted, sent, code):
    agent, launches = counted
    project.skill(cases=CASES)
    (project.shared / "hold").write_text("brew 3")
    command = ("run", "skills", "--agent", agent, "--runs", 1)
    with project.start(*command) as process:
        while len(launches()) < 6 or len(list(project.iteration().glob("eval-*/*/run-*/grading.json"))) < 4:
            assert process.poll() is None
            time.sleep(0.05)
        assert "another skill-lift command" in project.cli(*command, "--resume", code=2).stderr
        assert project.cli("history", "--json").json[0]["use_by_role"]["agent"]["requests"] == 4
        os.kill(process.pid, sent)
        process.communicate()
    assert process.returncode == code
    assert "at least $0.40" in project.cli("history").stdout
    assert (
        "billed for 2 calls that ended without reporting a cost" in project.cli("report", "skills/tea", code=3).stdout
    )
    (project.shared / "hold").unlink()

    assert "Cost: at least $0.60." in project.cli(*command, "--resume").stdout

    assert sorted(launches()) == ["brew 1"] * 2 + ["brew 2"] * 2 + ["brew 3"] * 4
    assert [call["run"][:6] for call in calls(project) if call["cut_off"]] == ["eval-3"] * 2
    assert len(calls(project)) == len(launches())
    assert not list((project.root / "workspaces/tea/.under-way").iterdir())


def test_resume_refuses_a_changed_variable_but_takes_a_renewed_key(project, counted):
    agent, launches = counted
    project.skill(cases=CASES)
    command = ("run", "skills", "--agent", agent, "--runs", 1, "--resume", "--env", "REGION", "--env", "SHOP_TOKEN")
    project.cli(*command, "--budget", 0.2, env={"REGION": "eu", "SHOP_TOKEN": "expired-token"}, code=3)

    assert "the value of --env REGION changed" in project.cli(*command, env={"REGION": "us"}, code=2).stderr
    project.cli(*command, env={"REGION": "eu", "SHOP_TOKEN": "renewed-token"})

    assert len(launches()) == 6


def test_resume_refuses_when_something_changed(project, counted):
    agent, launches = counted
    project.skill(cases=CASES)
    command = ("run", "skills", "--agent", agent, "--resume")
    project.cli(*command, "--runs", 3, "--budget", 0.2, code=3)
    assert "--runs changed from 3 to 2" in project.cli(*command, "--runs", 2, code=2).stderr
    assert ": --case changed from unset to 1. " in project.cli(*command, "--case", 1, code=2).stderr
    project.skill(cases=CASES[:2], body="Brew mint.")
    assert "the skill changed; the suite changed" in project.cli(*command, code=2).stderr
    assert len(launches()) == 2


def test_after_a_body_edit_reuse_runs_only_the_with_skill_arm(project, counted):
    agent, launches = counted
    project.skill(cases=CASES[:1])
    command = ("run", "skills", "--agent", agent, "--reuse")
    project.cli(*command, "--runs", 2)
    project.skill(body="Brew oolong, hot.")

    project.cli(*command, "--runs", 3)

    assert len(launches()) == 4 + 3 + 1
    baseline = [project.iteration(2) / f"eval-1/without_skill/run-{number}" for number in (1, 2, 3)]
    assert [project.read(run / "run.json")["purpose"] for run in baseline] == ["reused", "reused", "requested"]
    assert len({project.read(run / "outputs/response.md") for run in baseline}) == 3
    project.cli(*command, "--runs", 1, "--timeout", 99)
    assert len(launches()) == 8 + 2


def test_reuse_never_puts_one_run_in_both_arms(project, counted):
    agent, launches = counted
    project.skill(cases=CASES[:1])
    project.commit()
    command = ("run", "skills", "--agent", agent, "--runs", 1)
    project.cli(*command, "--no-baseline")
    project.cli(*command, "--baseline", "HEAD", "--reuse")
    assert len(launches()) == 2


def test_the_longest_case_starts_first(project):
    project.skill(cases=CASES)
    command = ("run", "skills", "--agent", project.agent(), "--runs", 1, "--no-baseline", "--jobs", 1)
    project.cli(*command)
    path = project.iteration() / "eval-2/with_skill/run-1/run.json"
    project.write(path, project.read(path) | {"seconds": 500})
    project.cli(*command)
    started = {
        n: project.read(project.iteration(2) / f"eval-{n}/with_skill/run-1/run.json")["started_at"] for n in "123"
    }
    assert min(started, key=started.get) == "2"


def test_a_full_disk_leaves_no_half_line_in_the_cost_log(tmp_path):
    program = """
import pathlib, resource, signal, sys
from skill_evals.records import Call, now
from skill_evals.store.costs import CostLog
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (250, 250))
for _ in range(2):
    CostLog(pathlib.Path(sys.argv[1])).append(Call(at=now(), command="run", role="agent", skill="tea"))
"""
    done = subprocess.run([sys.executable, "-B", "-c", program, tmp_path / "log"], capture_output=True, text=True)
    assert "No space left" in done.stderr
    assert json.loads((tmp_path / "log").read_bytes())["skill"] == "tea"


def test_a_budget_knows_a_dear_case_from_a_cheap_one(project):
    project.skill(cases=CASES[:2])
    agent = project.agent("emit(type='usage', input_tokens=1, cost_usd=1 if 'brew 2' in prompt else 0.01); print(1)")
    command = ("run", "skills", "--agent", agent, "--no-baseline", "--jobs", 1)
    project.cli(*command, "--runs", 1)

    assert "Raise --budget" in project.cli(*command, "--case", 2, "--budget", 0.5, code=3).text
    project.cli(*command, "--runs", 3, "--budget", 0.5, code=3)

    assert [call["cost_usd"] for call in calls(project)[2:]] == [0.01] * 3


def test_one_crash_of_claude_code_does_not_end_a_budget(project, serve):
    """Its default model is in no price table, and a run that dies never gets to say what it cost."""

    def policy(request):
        dies = "brew 1" in " ".join(request.texts("user"))
        return Reply([tool_use("Bash", command="kill -9 $PPID") if dies else text("oolong")])

    project.use_claude(serve(policy))
    project.skill(cases=CASES[:2])
    options = ("--budget", 5, "--runs", 1, "--no-baseline", "--jobs", 1, "--retries", 0, "--json")

    (benchmark,) = project.cli("run", "skills", *options, code=3).json

    assert [error["kind"] for error in benchmark["errors"]] == ["crash"]
    assert [call["cost_usd"] is None for call in calls(project)] == [True, False]


@pytest.mark.slow
def test_an_unusable_model_costs_the_rest_of_a_matrix_nothing(project, serve):
    api = serve(lambda request: Error(404) if request.body["model"] == "typo" else Reply([text("oolong")]))
    project.use_api(api)
    project.skill(cases=CASES)
    options = ("--agent", "api", "--model", "typo", "--model", "good", "--runs", 1, "--jobs", 2, "--json")

    typo, good = project.cli("run", "skills", *options, "--resume", code=3).json

    assert (typo["complete"], good["complete"], len(good["runs"])) == (False, True, 6)
    assert sum(request.body.get("model") == "typo" for request in api.requests) <= 2


def test_an_unusable_judge_stops_new_runs_and_keeps_the_started_ones(project, serve, counted):
    agent, launches = counted
    project.use_api(api := serve(lambda request: Error(401)))
    project.skill(cases=[case(number, "Names a tea", prompt=f"brew {number}") for number in range(1, 10)])
    (hold := project.shared / "hold").write_text("brew 1")
    with project.start("run", "skills", "--agent", agent, "--runs", 1, "--no-baseline", "--jobs", 2) as process:
        while not api.requests:
            assert process.poll() is None
            time.sleep(0.05)
        hold.unlink()
        process.communicate()

    assert process.returncode == 3
    assert len(list(project.iteration().glob("eval-*/*/run-1/run.json"))) == len(launches())
    assert "brew 1" in launches()


def test_resume_says_when_the_agent_itself_changed(project):
    project.skill(cases=CASES[:1])
    command = ("run", "skills", "--runs", 1, "--retries", 0, "--resume", "--agent")
    project.cli(*command, project.agent("sys.exit(1)"), code=3)
    project.cli(*command, project.agent())
    assert "Resumed with a changed agent (version" in project.read(project.iteration() / "benchmark.md")


def test_reuse_sees_a_variable_behind_a_pattern_and_a_script_made_executable(project, counted):
    agent, launches = counted
    project.skill(cases=CASES[:1])
    script = project.write("skills/tea/scripts/brew.sh", "echo tea")
    command = ("run", "skills", "--agent", agent, "--runs", 1, "--reuse", "--env", "TEA_*")
    assert "--env TEA_*: no such variable" in project.cli(*command).stderr
    project.cli(*command, env={"TEA_KIND": "green"})
    assert len(launches()) == 4
    script.chmod(0o755)
    project.cli(*command, env={"TEA_KIND": "green"})
    assert len(launches()) == 5
    assert "hunter2" not in project.cli(*command, "--env", "TOKEN=hunter2", code=2).text


def test_a_search_is_estimated_and_reused_from_earlier_searches(project, counted):
    agent, launches = counted
    project.skill(cases=CASES[:1], body="## One\nOolong.\n## Two\nHot.")
    command = ("ablate", "skills/tea", "--agent", agent, "--reuse")
    assert "may go over by 7 runs (price not known yet)" in project.cli(*command, "--runs", 1, "--budget", 9).text

    (estimate,) = project.cli(*command, "--runs", 2, "--dry-run", "--json").json
    project.cli(*command, "--runs", 2)

    assert [estimate[key] for key in ("case_runs", "stored_runs", "cost_usd", "basis")] == [3, 3, 0.3, "history"]
    assert len(launches()) == 6


def test_a_budget_is_shared_between_the_skills(project, counted):
    agent, launches = counted
    for name in ("mate", "tea"):
        project.skill(name, cases=[case(1, prompt=name)])
    project.cli("run", "skills", "--agent", agent, "--runs", 3, "--no-baseline", "--jobs", 1, "--budget", 0.25, code=3)
    assert launches() == ["mate", "tea"]


def test_every_skills_first_runs_go_before_any_repeat(project):
    for name in ("aa", "bb"):
        project.skill(name, cases=[case(n) for n in range(3)])
    project.write("skill-lift.toml", "[prices.cmd]\nper_run = 0.015")
    command = ("run", "skills", "--agent", "cmd:cat", "--jobs", 8, "--json")
    assert project.cli(*command, "--runs", 3, "--dry-run").json[0]["cost_usd"] == 0.27
    project.cli(*command, "--runs", 1)

    stopped = project.cli(*command, "--runs", 3, "--budget", 0.2, code=3)

    assert [[run["run_number"] for run in each["runs"]] for each in stopped.json] == [[1] * 6] * 2
    assert "too small" not in stopped.stderr


def test_an_estimate_counts_votes_comparisons_and_grading_that_is_still_due(project, serve):
    def estimate(*more):
        return project.cli(*command, "--dry-run", *more).json[0]["cost_usd"]

    project.use_api(serve(judge()))
    project.skill(cases=[case(1, "Is kind")])
    project.write("skill-lift.toml", "[prices.cmd]\nper_run = 0.1\n[prices.dear]\ninput = 1000\noutput = 0")
    command = ("run", "skills", "--agent", "cmd:cat", "--runs", 1, "--judge-model", "dear", "--json")
    question = (project.cli(*command).json[0]["spend"]["cost_usd"] - 0.2) / 2

    assert estimate("--judge-votes", 5) == pytest.approx(0.2 + 10 * question, abs=1e-4)
    assert estimate("--pairwise") == pytest.approx(0.2 + 4 * question, abs=1e-4)
    next(project.iteration().rglob("grading.json")).unlink()
    assert estimate("--resume") == pytest.approx(question, abs=1e-4)
