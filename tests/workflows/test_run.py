"""The main job, through the command line, with a scripted `cmd:` agent."""

import asyncio
import json

import pytest

import skill_evals
from tests.support.project import case
from tests.support.schemas import validate_workspace

QUERIES = {"make tea": True, "tea for two": True, "a cuppa": True, "fix my bike": False, "wash a car": False}
ECHO = (
    "print(json.dumps({'prompt': prompt, 'files': sorted(str(p) for p in pathlib.Path().rglob('*') if p.is_file())}))"
)


def answer(project, path, number=1):
    return project.read(project.iteration(number) / path / "outputs/response.md")


def test_measures_the_lift_and_the_triggers(project):
    project.skill(cases=[case(1), case(2), case(3, {"type": "regex", "pattern": "."})], queries=QUERIES)

    (benchmark,) = project.cli("run", "skills", "--agent", project.agent(), "--json").json

    assert benchmark["verdict"]["result"] == "better"
    assert benchmark["verdict"]["lift"] == pytest.approx(2 / 3, abs=1e-3)
    assert benchmark["run_summary"]["delta"]["pass_rate"] == "+0.67"
    assert benchmark["triggers"]["trigger_accuracy"] == pytest.approx(2 / 3, abs=1e-3)
    assert benchmark["triggers"]["no_trigger_accuracy"] == 1
    assert {query["runs"] for query in benchmark["triggers"]["queries"]} == {2}
    assert benchmark == project.read(project.iteration() / "benchmark.json")
    run = project.iteration() / "eval-1/with_skill/run-3"
    assert project.read(run / "timing.json")["total_tokens"] == 120
    assert project.read(run / "transcript.md").startswith("## Eval Prompt\n\nWhat shall I brew?\n")
    assert not (project.iteration() / "triggers/query-1/run-1/outputs").exists()
    assert not (project.iteration() / "skill-snapshot/evals").exists()
    assert len(project.read("workspaces/tea/costs.jsonl").splitlines()) == 18 + 10
    assert validate_workspace(project.root / "workspaces") >= {"run", "timing", "grading", "benchmark", "transcript"}


def test_the_arms_differ_by_the_skill_alone(project):
    project.skill(cases=[case(1, files=["evals/menu.txt"])])
    project.write("skills/tea/evals/menu.txt", "green")
    project.cli("run", "skills", "--agent", project.agent(ECHO), "--runs", 1)

    with_skill, without = (
        json.loads(answer(project, f"eval-1/{arm}/run-1")) for arm in ("with_skill", "without_skill")
    )
    assert without["prompt"] == "What shall I brew?\n\nInput files, in the working directory:\n- evals/menu.txt"
    assert with_skill["prompt"].endswith("Brew oolong.\n\n" + without["prompt"])
    assert set(with_skill["files"]) - set(without["files"]) == {".agents/skills/tea/SKILL.md", ".git/info/exclude"}
    assert "evals/menu.txt" in without["files"]


def test_a_case_with_should_trigger_is_never_forced(project):
    project.skill(cases=[case(1, prompt="some tea", should_trigger=True), case(2, prompt="x", should_trigger=False)])
    for command in ("run", "triggers"):
        (benchmark,) = project.cli(command, "skills", "--agent", project.agent(), "--json").json
        assert [query["triggered"] for query in benchmark["triggers"]["queries"]] == [True, False]
    assert answer(project, "eval-2/with_skill/run-1").strip() == "no idea"


def test_a_split_query_gets_its_deciding_run(project):
    project.skill(queries={"tea": True})
    agent = project.agent(f"""
        try:
            os.mkdir({str(project.shared / "once")!r})
        except FileExistsError:
            emit(type="skill_load", skill="tea")
        print("ok")
    """)
    (query,) = project.cli("triggers", "skills", "--agent", agent, "--json").json[0]["triggers"]["queries"]
    assert (query["runs"], query["fired"], query["triggered"]) == (3, 2, True)


def test_errors_are_retried_and_never_scored(project):
    project.skill(cases=[case(1), case(2, prompt="crash")])
    agent = project.agent("sys.exit('boom') if 'crash' in prompt else print('oolong')")

    (benchmark,) = project.cli("run", "skills", "--agent", agent, "--runs", 1, "--strict", "--json", code=3).json

    assert benchmark["run_summary"]["with_skill"]["pass_rate"]["mean"] == 1
    assert [error["kind"] for error in benchmark["errors"]] == ["crash", "crash"]
    run = project.iteration() / "eval-2/with_skill/run-1"
    assert project.read(run / "run.json")["attempts"] == 3
    assert not (run / "grading.json").exists()


@pytest.mark.parametrize(
    "peek",
    [
        "emit(type='skill_load', skill='tea')",
        "emit(type='tool_result', output='Steep the leaves for exactly three minutes. ' * 2"
        " + 'Never pour boiling water over a green tea.')",
    ],
)
def test_a_baseline_that_saw_the_skill_is_an_error(project, peek):
    body = "Steep the leaves for exactly three minutes.\nNever pour boiling water over a green tea."
    project.skill(body=body, cases=[case(1)])
    result = project.cli("run", "skills", "--agent", project.agent(f"{peek}; print(1)"), "--runs", 1, "--json", code=3)
    assert [(e["run"], e["kind"]) for e in result.json[0]["errors"]] == [("eval-1/without_skill/run-1", "isolation")]


def test_the_daily_loop(project):
    project.skill(cases=[case(1), case(2, {"type": "contains", "value": "mint"}, name="minty")], queries=QUERIES)
    common = ("run", "skills", "--agent", project.agent(), "--runs", 1, "--no-baseline", "--json")
    assert "no earlier iteration" in project.cli(*common, "--failed", code=2).stderr
    assert "The ids are: 1, 2" in project.cli(*common, "--case", 9, code=2).stderr

    def ran(*more):
        return [(run["eval_id"], run["configuration"]) for run in project.cli(*common, *more).json[0]["runs"]]

    assert ran("--case", 1, "--case", "minty") == [(1, "with_skill"), (2, "with_skill")]
    assert not (project.iteration() / "triggers").exists()
    project.skill(body="Brew oolong or mint.")
    assert ran("--failed", "--agent", project.agent("print(prompt)")) == [(2, "with_skill")]
    assert project.cli(*common, "--failed").json == []


def test_one_unreadable_skill_does_not_stop_the_others(project):
    project.skill(cases=[case(1)])
    project.skill("broken")
    project.write("skills/broken/evals/evals.json", "{nope")
    options = ("--agent", project.agent(), "--runs", 1, "--json")

    tea, broken = project.cli("run", "skills", *options, code=3).json

    assert tea["verdict"]["lift"] == 1
    assert "evals.json" in broken["errors"][0]["message"]
    assert "evals.json" in project.cli("run", "skills/broken", *options, code=2).stderr


def test_grade_uses_todays_assertions_and_no_agent(project):
    project.skill(cases=[case(1), case(2)])
    project.cli("run", "skills", "--agent", project.agent(), "--runs", 1)
    project.agent("sys.exit(1)")
    project.skill(cases=[case(1, {"type": "contains", "value": "mint"}), case(2, prompt="Something else")])

    result = project.cli("grade", "skills/tea", "--json")

    assert "case 2" in result.stderr
    assert [r["result"]["passed"] for r in result.json[0]["runs"] if r["configuration"] == "with_skill"] == [0, 1]
    assert project.read(project.iteration() / "eval-1/with_skill/run-1/grading.1.json")["summary"]["passed"] == 1
    (project.iteration() / "benchmark.md").unlink()
    assert project.cli("report", project.iteration(), "--json").json == result.json
    assert (project.iteration() / "benchmark.md").exists()


def test_an_agents_own_response_file_is_kept_apart_from_the_answer(project):
    checks = [{"type": "contains", "value": "file", "path": "response.md"}, {"type": "contains", "value": "said"}]
    project.skill(cases=[case(1, *checks)])
    agent = project.agent("pathlib.Path('response.md').write_text('file'); print('said')")
    project.cli("run", "skills", "--agent", agent, "--runs", 1, "--no-baseline", "--strict")


def test_no_workspace_is_inside_a_skill(project):
    skill = project.skill(cases=[case(1)])
    options = ("--agent", project.agent(), "--runs", 1)
    project.cli("run", ".", *options, cwd=skill)
    assert (project.root / "skills/tea-workspace/tea/iteration-1/benchmark.md").exists()
    assert "inside the skill" in project.cli("run", skill, *options, "--workspace", skill / "out", code=2).stderr


def test_two_skills_of_one_name_never_share_a_folder(project):
    project.skill(cases=[case(1)])
    project.write("more/tea/SKILL.md", "---\nname: tea\ndescription: Other.\n---\nBrew mint.\n")
    project.write("more/tea/evals/evals.json", {"evals": [case(1)]})
    options = ("--agent", project.agent(), "--runs", 1, "--json")
    first = [benchmark["path"] for benchmark in project.cli("run", ".", *options).json]
    assert len({path.removesuffix("iteration-1") for path in first}) == 2
    assert project.cli("run", "skills", *options).json[0]["path"] == first[1].replace("iteration-1", "iteration-2")


def test_commands_at_once_take_different_numbers(project):
    project.skill(cases=[case(1)])
    agent = project.agent()
    commands = [project.start("run", "skills", "--agent", agent, "--runs", 1, "--json") for _ in range(4)]
    paths = sorted(json.loads(command.communicate()[0])[0]["path"] for command in commands)
    assert paths == [str(project.iteration(number)) for number in (1, 2, 3, 4)]


def test_changed_since_runs_only_what_changed(project):
    project.skill(cases=[case(1)])
    project.skill("coffee", cases=[case(1)])
    project.commit()
    command = ("run", "skills", "--agent", project.agent(), "--runs", 1, "--json", "--changed-since")
    assert project.cli(*command, "HEAD").json == []
    project.write("skills/coffee/notes.md", "new")
    assert [b["metadata"]["skill_name"] for b in project.cli(*command, "HEAD").json] == ["coffee"]
    assert "no commit named nope" in project.cli(*command, "nope", code=2).stderr


def test_every_way_to_name_an_older_version(project):
    project.skill(cases=[case(1)], body="Brew mint.")
    project.write("shared.md", "shared")
    (project.root / "skills/tea/shared.md").symlink_to("../../shared.md")
    project.write("old/SKILL.md", project.read("skills/tea/SKILL.md"))
    project.commit()
    command = ("run", "skills/tea", "--agent", project.agent(), "--runs", 1, "--json", "--baseline")
    assert "no earlier iteration" in project.cli(*command, "previous", code=2).stderr
    assert "must be `none`" in project.cli(*command, "nope", code=2).stderr
    project.cli(*command, "none")
    project.skill(body="Brew oolong. Never tested.")
    project.cli(*command, "none", "--budget", 0, code=3)
    project.skill(body="Brew oolong.")

    for number, baseline in enumerate(("previous", "HEAD", "old"), 3):
        (benchmark,) = project.cli(*command, baseline).json
        assert benchmark["verdict"]["lift"] == 1
        assert {run["configuration"] for run in benchmark["runs"]} == {"with_skill", "old_skill"}
        assert "+Brew oolong." in project.read(project.iteration(number) / "benchmark.md")
    assert project.read(project.iteration(4) / "old-skill-snapshot/shared.md") == "shared"
    assert project.git("status", "--porcelain") == "M skills/tea/SKILL.md"


def test_ci_files(project):
    project.skill(cases=[case(1)])
    summary = project.write("summary.md", "earlier step\n")
    options = ("--agent", project.agent(), "--runs", 1, "--junit", "out/junit.xml")
    project.cli("run", "skills", *options, env={"GITHUB_STEP_SUMMARY": str(summary)})
    assert project.read(summary) == f"earlier step\n{project.read(project.iteration() / 'benchmark.md')}\n"
    assert "<testcase" in project.read("out/junit.xml")


def test_the_public_api(project, monkeypatch):
    skill = project.skill(cases=[case(1), case(2, {"type": "contains", "value": "mint"})], queries={"tea": True})
    monkeypatch.chdir(project.root)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    options = {"agent": project.agent(), "runs": 1, "strict": True}

    assert skill_evals.run(skill, case=1, **options).ok
    failing = skill_evals.run(skill, **options)
    assert (failing.exit_code, failing.benchmarks[0]["verdict"]["lift"]) == (1, 0.5)
    assert "mint" in failing.summary
    assert skill_evals.triggers(skill, **options).benchmarks[0]["triggers"]["trigger_accuracy"] == 1
    with pytest.raises(skill_evals.InputError, match="did you mean runs"):
        skill_evals.run(skill, run=1)

    async def in_a_loop():
        with pytest.raises(skill_evals.InputError, match="to_thread"):
            skill_evals.triggers(skill, **options)
        return await asyncio.to_thread(skill_evals.triggers, skill, **options)

    assert asyncio.run(in_a_loop()).benchmarks[0]["triggers"]["trigger_accuracy"] == 1


def test_failed_remembers_the_cases_that_the_last_iteration_left_out(project):
    project.skill(cases=[case(1), case(2, {"type": "contains", "value": "mint"})])
    command = ("run", "skills", "--agent", "cmd:cat", "--runs", 1, "--no-baseline", "--json")
    project.cli(*command)
    project.cli(*command, "--case", 1)
    assert [run["eval_id"] for run in project.cli(*command, "--failed").json[0]["runs"]] == [2]


def test_a_skill_at_the_root_of_a_worktree_that_then_moves(project):
    main = project.root / "thé vert"
    project.skill(cases=[case(1)], body="Brew mint.")
    project.write("skills/tea/evals/menu.txt", "menu")
    project.write("skills/tea/evals/triggers.json", [{"query": "tea", "should_trigger": True, "files": ["menu.txt"]}])
    (project.root / "skills/tea").rename(main)
    for args in (("init", "-q"), ("add", "-A"), ("commit", "-qm", "one"), ("worktree", "add", "-q", "../a b/tea")):
        project.git("-C", str(main), *args)
    skill = project.root / "a b/tea"
    project.write(skill / "SKILL.md", project.read(skill / "SKILL.md").replace("mint", "oolong"))
    answers = str(main / "evals/evals.json")
    agent = project.agent(f"""
        if "mint" in prompt:
            emit(type="tool_call", id="1", name="Read", input={{"path": {answers!r}}})
        os.makedirs({str(skill / "junit.xml")!r}, exist_ok=True)
        os.mkdir("response.md")
        open("response.md/x", "w").close()
        print(prompt)
    """)
    # Only an unconfined agent can read the answers, or spoil the place of the JUnit file.
    options = ("--agent", agent, "--sandbox", "off", "--runs", 1, "--baseline", "HEAD", "--junit")
    assert "--junit evals: no file" in project.cli("run", ".", *options, "evals", cwd=skill, code=2).stderr

    result = project.cli("run", ".", *options, "junit.xml", cwd=skill, code=3)

    assert "old_skill/run-1: error (isolation)" in result.stderr
    assert "--junit junit.xml could not be written" in result.stderr
    assert "Report: " in result.stdout
    (project.root / "a b").rename(project.root / "moved")
    (benchmark,) = project.cli("grade", ".", "--json", cwd=project.root / "moved/tea", code=3).json
    assert benchmark["pass_rate"] == 1


def test_a_stored_iteration_is_gated_by_todays_thresholds(project):
    project.skill(cases=[case(1), {"id": "review", "prompt": "Anything"}])
    project.cli("run", "skills", "--agent", project.agent(), "--runs", 1, "--strict")
    assert not list(project.iteration().glob("eval-review/*/*/grading.json"))
    project.write("skill-lift.toml", "[skills.tea.gate]\nmax_cost = 0.001")
    assert "misses the maximum" in project.cli("report", "skills/tea", "--strict", code=1).stdout


def test_failed_follows_a_case_that_moved_or_was_reworded(project):
    def write(*prompts):
        project.skill(cases=[{"prompt": p, "assertions": [{"type": "contains", "value": "good"}]} for p in prompts])

    def rerun():
        (benchmark,) = project.cli("run", "skills", *options, "--failed", "--json").json
        return benchmark["metadata"]["evals_run"]

    options = ("--agent", "cmd:cat", "--runs", 1, "--no-baseline")
    write("good", "bad")
    project.cli("run", "skills", *options)
    write("new", "good", "bad")
    assert rerun() == [1, 3]
    write("new", "good", "still bad")
    assert rerun() == [1, 3]


def test_a_skipped_case_still_counts_in_the_suite_hash(project):
    options = ("--agent", "cmd:cat", "--runs", 1, "--json")
    project.skill(cases=[case(1), case(2)])
    project.cli("run", "skills", *options)
    project.skill(cases=[case(1), case(2, prompt="Reworded")])
    (both,) = project.cli("grade", "skills/tea", "--json").json
    (one,) = project.cli("run", "skills", *options, "--case", 1).json
    assert both["metadata"]["suite_hash"] != one["metadata"]["suite_hash"]


@pytest.mark.parametrize(
    ("usage", "cost"), [("cost_usd=0.5", 0.5), ("model='claude-sonnet-4-5', total_tokens=900", None)]
)
def test_tokens_that_were_not_reported_are_unknown(project, usage, cost):
    project.skill(cases=[case(1, {"type": "max_tokens", "value": 10})])
    agent = project.agent(f"emit(type='usage', {usage}); print('tea')")
    project.cli("run", "skills/tea", "--agent", agent, "--runs", "1", code=3)
    for path in project.iteration().rglob("with_skill/run-1"):
        record, grading = project.read(path / "run.json"), project.read(path / "grading.json")
    assert (record["tokens"], record["cost_usd"], grading["expectations"]) == (None, cost, [])


def test_an_answer_keeps_its_indentation_and_a_tilde_may_begin_a_name(project):
    project.skill(cases=[case(1, {"type": "equals_file", "reference": "evals/table.txt"})])
    project.write("skills/tea/evals/table.txt", "  1 oolong\n 10 sencha \n")
    agent = project.agent("print('  1 oolong'); print(' 10 sencha ')")
    (found,) = project.cli(
        "run", "skills/tea", "--agent", agent, "--runs", "1", "--workspace", "~results", "--json"
    ).json
    assert found["run_summary"]["with_skill"]["pass_rate"]["mean"] == 1
    assert (project.root / "~results/tea").is_dir()
