"""Every result that is not green ends with one step, whose command is pasted here to see that it does what it says."""

import json
import shlex
import shutil
import subprocess

import pytest

from tests.support.project import case
from tests.support.schemas import validate_workspace
from tests.support.scripted_judge import judge
from tests.support.states import AGENT, BAD, GOOD, cases, every_state

pytestmark = pytest.mark.slow

# With the new skill, it passes or fails its runs in the order that `pattern` gives, and then starts over.
FLAKY = """
emit(type="usage", cost_usd=0.01)
passes = "oolong" in prompt
if "Sometimes" in prompt:
    turn = 0
    while True:
        try:
            (shared / f"turn-{turn}").mkdir()
            break
        except FileExistsError:
            turn += 1
    pattern = (shared / "pattern").read_text()
    passes = pattern[turn % len(pattern)] == "1"
print("oolong" if passes else "no idea")
"""


def run(project, *options, source=AGENT, command="run", code=0, **more):
    return project.cli(command, "skills/tea", "--agent", project.agent(source), "--json", *options, code=code, **more)


def step_of(result):
    return result.json[0]["next_step"]


def paste(project, step, code=0):
    """Run the step's command. Returns its first result, and the runs and the money that it spent."""
    words = shlex.split(step["command"])
    start = words.index("skill-lift")
    variables = dict(word.split("=") for word in words[:start])
    before = len(calls(project))
    result = project.cli(*words[start + 1 :], "--json", env=variables, code=code)
    spent = calls(project)[before:]
    return result.json[0], sum(call["role"] == "agent" for call in spent), sum(call["cost_usd"] or 0 for call in spent)


def calls(project):
    return [json.loads(line) for log in project.root.glob("*/tea/costs.jsonl") for line in log.read_text().splitlines()]


def keeps_its_word(project, step, state, code=0):
    found, runs, cost = paste(project, step, code)
    assert found["status"]["state"] == state
    # Rounds stop at the verdict, which a steady agent reaches sooner than a forecast dares to say.
    least = step["runs"] / 2 if "--max-runs" in step["command"] else step["runs"]
    assert least <= runs <= step["runs"]
    assert cost / runs == pytest.approx(step["cost_usd"] / step["runs"])
    return found


def old_version(project, body=GOOD):
    project.write("old/SKILL.md", f"---\nname: tea\ndescription: Advice on tea.\n---\n{body}\n")


def test_each_result_that_is_not_green_has_one_step_and_it_comes_last(project):
    result = every_state(project)

    for found in result.json:
        name = found["metadata"]["skill_name"]
        step = found["next_step"]
        markdown = project.read(project.iteration(skill=name) / "benchmark.md")
        html = project.read(project.iteration(skill=name) / "report.html")
        is_green = name in ("helps", "improved", "held")
        assert (step is None, markdown.count("## Next step"), html.count(">Next step<")) == (
            is_green,
            *[not is_green] * 2,
        )
        assert project.read(project.iteration(skill=name) / "benchmark.json")["next_step"] == step
        rebuilt = project.cli("report", project.iteration(skill=name), code=None).stdout
        assert rebuilt.count("Next: ") == (not is_green)
        if step:
            assert rebuilt.rstrip().endswith(step["command"] or step["message"])
            assert markdown.rstrip("`\n").endswith(step["command"] or step["message"])
    leads = [line.split(":")[0] for line in result.stderr.splitlines() if line.startswith("Next")]
    assert leads == [f"Next for {name}" for name in ("broken", "failing", "incomplete", "hurts", "unneeded")]
    assert result.stderr.endswith("For 1 other result, the next step is at the end of its report.\n")
    validate_workspace(project.root / "workspaces")


@pytest.mark.parametrize("too_few", [("--max-runs", 1), ("--runs", 1)])
def test_more_runs_settle_an_unclear_lift_at_the_price_that_was_named(project, too_few):
    project.skill(cases=cases(), queries={"Which tea?": True})
    step = step_of(run(project, *too_few, "--workspace", "my results"))

    assert step["message"].startswith(f"About {step['runs']} more runs (${step['cost_usd']:.2f}")
    (estimate,) = project.cli(*shlex.split(step["command"])[1:], "--dry-run", "--json").json
    assert step["cost_usd"] == pytest.approx(estimate["likely_cost_usd"])
    keeps_its_word(project, step, "helps")
    assert (project.root / "my results/tea/iteration-2").is_dir()


def test_the_price_includes_the_judge(project, serve):
    project.use_api(serve(judge()))
    project.write("skill-lift.toml", '[prices."claude-sonnet-5-5"]\ninput = 1000\noutput = 0')
    project.skill(
        cases=[case(n, {"type": "contains", "value": "oolong"}, "Names a tea", prompt=f"{n}") for n in (1, 2)]
    )
    step = step_of(run(project, "--max-runs", 1, source=AGENT + "print(os.urandom(8).hex())"))

    assert step["cost_usd"] == pytest.approx(0.11 * step["runs"])
    keeps_its_word(project, step, "helps")


def test_a_price_that_nobody_reported_is_called_unknown(project):
    project.skill(cases=cases())
    step = step_of(run(project, "--max-runs", 1, source="print(prompt)"))
    assert step["cost_usd"] is None
    assert "more runs (price unknown)" in step["message"]


@pytest.mark.parametrize(
    ("prompts", "state", "instead"),
    [
        (["Easy 1", "Easy 2"], "unneeded", "add harder cases, or retire the skill"),
        (["Easy", "mint"], "unclear", "add cases"),
    ],
)
def test_where_runs_cannot_tell_the_step_is_free_and_buys_none(project, prompts, state, instead):
    project.skill(cases=[case(number, prompt=prompt) for number, prompt in enumerate(prompts)])
    (found,) = run(project).json
    step = found["next_step"]
    assert (found["status"]["state"], step["cost_usd"], step["command"]) == (state, 0, None)
    assert step["message"] == f"More runs will not help; {instead}. That is free."


@pytest.mark.parametrize(
    ("day", "options", "state", "mended"),
    [
        ("Hard", ("--baseline", "old", "--strict"), "broken", "held"),
        ("Hard", ("--strict",), "failing", "helps"),
        ("Easy", ("--runs", 3), "hurts", "unneeded"),
    ],
)
def test_after_the_edit_that_a_step_asks_for_its_command_measures_again(project, day, options, state, mended):
    old_version(project)
    project.skill(body=BAD, cases=cases(day))
    (found,) = run(project, *options, code=None).json
    assert (found["status"]["state"], found["next_step"]["kind"]) == (state, "mend")

    project.skill(body=f"{GOOD} Gently.")
    again, runs, _ = paste(project, found["next_step"])

    assert again["status"]["state"] == mended
    assert again["metadata"]["baseline_arm"] == found["metadata"]["baseline_arm"]
    assert runs / 2 <= found["next_step"]["runs"] <= runs * 2


@pytest.mark.parametrize("against", [("--baseline", "old"), ()], ids=["old version", "pin"])
def test_a_suspect_is_settled_by_the_runs_that_the_step_names(project, against):
    # Six failures in twenty fresh runs are a fall of 30 points, and a seventh would confirm it.
    (project.shared / "pattern").write_text("00" + "0110110111" * 40)
    old_version(project)
    if not against:
        project.skill(body=GOOD, cases=[case(1)])
        run(project, source=FLAKY)
        project.cli("pin", "skills/tea")
    project.skill(body="Sometimes.", cases=[case(1)])
    (found,) = run(project, *against, "--strict", "--jobs", 1, source=FLAKY).json
    assert found["status"]["state"] == "suspect"

    settled, runs, _ = paste(project, found["next_step"], code=1)

    assert settled["status"]["state"] == "broken"
    assert len(settled["runs"]) == found["next_step"]["runs"] <= runs


def test_declined_fresh_runs_are_bought_even_if_the_settings_file_declines_them(project):
    old_version(project)
    project.write("skill-lift.toml", "no_confirm = true")
    project.skill(
        body=f"{GOOD} Gently.",
        cases=[case(1, prompt="Easy"), case(2, {"type": "not_contains", "value": "Gently"}, prompt="Go.")],
    )
    (found,) = run(
        project, "--baseline", "old", "--strict", source='emit(type="usage", cost_usd=0.01); print(prompt, "Done.")'
    ).json
    assert found["status"]["state"] == "unclear"

    settled, _, _ = paste(project, found["next_step"], code=1)

    assert (settled["status"]["state"], settled["metadata"]["iteration"]) == ("broken", "iteration-1")


def test_a_gate_that_was_asked_for_later_gets_the_runs_that_it_needs(project):
    project.skill(cases=cases())
    run(project)
    project.cli("pin", "skills/tea")
    project.skill(body=BAD, cases=cases())
    run(project, "--no-baseline")
    later = project.cli("report", "skills/tea", "--strict", "--json", code=3)

    found, _, _ = paste(project, step_of(later), code=1)

    assert (found["status"]["state"], found["metadata"]["iteration"]) == ("broken", "iteration-2")


def test_a_new_skill_among_others_goes_on_without_the_baseline_that_it_lacks(project):
    project.skill("mate", cases=cases())
    project.commit()
    project.skill(cases=cases())
    result = project.cli("run", "skills", "--agent", project.agent(AGENT), "--baseline", "main", "--runs", 1, "--json")
    keeps_its_word(project, result.json[1]["next_step"], "helps")


def test_a_run_with_no_baseline_is_told_to_measure_the_lift(project):
    project.skill(cases=cases())
    step = step_of(run(project, "--no-baseline", "--runs", 3))
    keeps_its_word(project, step, "helps")


def test_queries_that_went_right_lead_on_to_the_cases(project):
    project.skill(cases=cases(), queries={"Which coffee?": False})
    step = step_of(run(project, command="triggers"))
    assert paste(project, step)[0]["status"]["state"] == "helps"


@pytest.mark.parametrize("is_latest", [True, False])
def test_errored_runs_are_made_again_and_no_others(project, is_latest):
    project.skill(cases=[*cases(), case(3, prompt="crash")])
    source = AGENT.replace('"crash" in prompt', '"crash" in prompt and not (shared / "mended").exists()')
    mended = project.shared / "mended"
    run(project, "--retries", 0, "--runs", 2, source=source, code=3)
    if not is_latest:
        run(project, "--case", 1, "--runs", 1, source=source)
    step = step_of(project.cli("report", project.iteration(), "--json", code=3))
    mended.touch()

    found = keeps_its_word(project, step, "helps")

    assert (step["runs"], len(found["cases"])) == (4, 3)


def test_a_spent_budget_ends_with_one_command_that_finishes_the_work(project):
    project.skill(cases=cases())
    result = run(project, "--runs", 3, "--budget", 0.085, code=3)
    assert (result.stderr.count("skill-lift run"), result.stderr.count("--resume")) == (1, 1)
    keeps_its_word(project, step_of(result), "helps")


def test_a_step_that_the_budget_would_stop_says_so_and_keeps_the_budget(project):
    project.skill(cases=cases())
    step = step_of(run(project, "--runs", 5, "--budget", 0.045, code=3))
    assert "more than its --budget of $0.0450" in step["message"]
    assert "--budget 0.045" in step["command"]


def test_after_a_stop_one_command_finishes_every_skill(project):
    for name in ("tea", "mate"):
        project.skill(name, cases=cases())
    result = project.cli("run", "skills", "--agent", project.agent(AGENT), "--runs", 3, "--budget", 0.125, code=3)
    assert "Next: Finish 2 results: about 12 more runs ($0.12)." in result.stderr
    assert result.text.count("skill-lift run") == 1


def test_a_gate_that_stops_at_a_failure_prices_the_runs_that_would_confirm_it(project):
    old_version(project)
    project.skill(body=BAD, cases=[case(1)])
    stopped = run(project, "--baseline", "old", "--strict", "--budget", 0.025, code=3)
    step = step_of(stopped)
    assert "1 failed a run: running it again." in stopped.stderr
    assert "looks broken" not in stopped.stderr

    _, runs, _ = paste(project, step | {"command": step["command"].replace("0.025", "1")}, code=1)

    assert runs == step["runs"]
    report = project.read(project.iteration() / "benchmark.md")
    assert "| Runs finished | 1 |\n| Extra runs after a failure | 5 |" in report


@pytest.mark.parametrize(
    ("body", "options", "state", "lead"),
    [
        (BAD, ("--baseline", "old", "--strict"), "broken", "Read the failed runs"),
        (BAD, ("--no-baseline", "--strict"), "failing", 'Give the cases a "user"'),
        (GOOD, ("--max-runs", 1), "unclear", "About "),
    ],
    ids=["only the new version asks", "the skill asks", "only the baseline asks"],
)
def test_an_open_question_is_the_step_only_where_it_may_be_the_cause(project, body, options, state, lead):
    old_version(project)
    project.skill(body=body, cases=[case(1), case(2)])
    source = 'print("oolong" if "oolong" in prompt else "Which tea do you have?")'
    (found,) = run(project, *options, source=source, code=None).json

    assert "unanswered_questions" in [finding["kind"] for finding in found["findings"]]
    assert found["status"]["state"] == state
    assert found["next_step"]["message"].startswith(lead)


def test_a_new_threshold_on_queries_that_were_spared_counts_their_runs(project):
    old_version(project)
    project.skill(body=f"{GOOD} Gently.", cases=[case(1)], queries={"Which coffee?": False})
    run(project, "--baseline", "old", "--strict")
    project.write("skill-lift.toml", "[gate]\nmin_no_trigger_accuracy = 0.9")
    step = step_of(project.cli("report", "skills/tea", "--strict", "--json", code=3))
    found, runs, _ = paste(project, step)
    assert (found["status"]["state"], runs) == ("held", step["runs"])


def test_status_ends_with_the_step_for_where_the_skill_stands_today(project):
    project.skill(cases=cases())
    step = step_of(run(project, "--max-runs", 1))
    assert project.cli("status").stdout.endswith(f"Next: {step['message']}\n  {step['command']}\n")

    project.skill(body=f"{GOOD} Gently.")
    *_, message, command = project.cli("status").stdout.splitlines()
    assert message.startswith("Next: It has changed since, so run it again: about 4 runs")

    paste(project, {"command": command.replace("--max-runs 1", "")})
    assert "Next" not in project.cli("status").stdout


@pytest.mark.parametrize("asked_of", ["report", "status"])
def test_a_new_critical_mark_is_given_the_runs_that_it_needs(project, asked_of):
    assertion = {"type": "contains", "value": "oolong"}
    suite = [{"id": 1, "prompt": "Which tea?", "assertions": [assertion]}]
    old_version(project)
    project.skill(body=f"{GOOD} Gently.", cases=suite)
    run(project, "--baseline", "old", "--strict")
    assertion["critical"] = True
    project.skill(body=f"{GOOD} Gently.", cases=suite)

    shown = project.cli(asked_of, "skills/tea", *["--strict"] * (asked_of == "report"), code=None)
    message, command = shown.stdout.strip().splitlines()[-2:]

    assert message.startswith("Next: Make the runs that --strict needs: about 2 more runs")
    found, runs, _ = paste(project, {"command": command})
    assert (found["status"]["state"], runs) == ("held", 2)


@pytest.mark.parametrize("part", [("--case", 1), ("--no-triggers",)])
def test_after_a_run_of_a_part_the_step_of_status_leaves_nothing_stale(project, part):
    project.skill(cases=cases(), queries={"Which coffee?": False})
    run(project, "--max-runs", 1, *part)

    paste(project, {"command": project.cli("status").stdout.splitlines()[-1]})

    assert not project.cli("status", "--json").json[0]["stale"]


def test_a_lift_is_not_green_while_a_pinned_assertion_is_lost(project):
    source = 'emit(type="usage", cost_usd=0.01); print(prompt)'
    of_mint = case("mint", {"type": "contains", "value": "mint"})
    project.skill(body="Brew oolong. Add mint.", cases=[*map(case, range(1, 8)), of_mint])
    project.commit()
    run(project, "--runs", 3, source=source)
    project.cli("pin", "skills/tea")
    project.skill(body="Brew oolong.")

    result = run(project, source=source)

    assert (result.json[0]["verdict"]["result"], result.json[0]["status"]["state"]) == ("better", "suspect")
    assert "“mint” passed when pinned and failed every run here" in result.json[0]["status"]["reason"]
    assert project.cli("status", "--json").json[0]["state"] == "suspect"
    found, _, _ = paste(project, step_of(result), code=1)
    assert found["status"]["state"] == "broken"


def test_a_small_difference_on_too_few_runs_is_not_told_that_more_will_not_help(project):
    tea, mint = ({"type": "contains", "value": word} for word in ("oolong", "mint"))
    project.skill(cases=[case(1, tea, mint), case(2, mint), case(3, mint)])
    step = step_of(run(project, "--max-runs", 1))
    assert "will not help" not in step["message"]
    _, runs, _ = paste(project, step)
    assert runs > 0


def test_an_unreadable_skill_is_told_to_check_itself(project):
    project.skill(cases=cases())
    broken = project.write(project.skill("mate") / "evals/evals.json", "{")
    found = project.cli("run", "skills", "--agent", project.agent(AGENT), "--json", code=3).json
    assert [each["next_step"] and each["next_step"]["command"] for each in found] == [
        None,
        "skill-lift check skills/mate",
    ]
    broken.write_text(json.dumps({"evals": cases()}))
    project.cli("check", "skills/mate")


def test_in_a_matrix_a_step_is_for_its_own_model(project):
    project.skill(cases=cases())
    result = run(project, "--runs", 1, "--model", "small", "--model", "large")
    found = keeps_its_word(project, result.json[1]["next_step"], "helps")
    assert found["metadata"]["settings"]["model"] == "large"


def test_the_command_works_in_a_real_shell_from_any_folder_with_options_from_variables(project):
    folder = project.skill(cases=cases()).rename(project.root / "skills/it's $(tea) `x`")
    variables = {"SKILL_LIFT_AGENT": project.agent(AGENT), "SKILL_LIFT_WORKSPACE": "a b;c"}
    project.cli("run", folder.relative_to(project.root), "--max-runs", 1, env=variables)

    rebuilt = project.cli("report", project.root / "a b;c/tea/iteration-1", cwd=project.home)
    # The environment of the tests has the command of this checkout on its PATH.
    shell = subprocess.run(
        ["sh", "-c", rebuilt.stdout.splitlines()[-1]], cwd=project.home, env=project.env, capture_output=True, text=True
    )

    assert (shell.returncode, shell.stdout.count("tea: Helps")) == (0, 1), shell.stderr
    assert (project.root / "a b;c/tea/iteration-2").is_dir()


def test_no_secret_reaches_a_command_or_a_file(project):
    project.skill(cases=cases())
    secrets = ["kJ83hsPq92LmXz71", "Zq81mmTr55vbNc20"]
    options = ["--agent", f"{project.agent(AGENT)} --api-key {secrets[0]}"]
    options += ["--judge-url", f"http://me:{secrets[1]}@127.0.0.1:1/v1", "--max-runs", 1]

    result = project.cli("run", "skills/tea", *options)

    assert "Put your secret back in place of [redacted]." in result.stdout
    stored = b"".join(path.read_bytes() for path in (project.root / "workspaces").rglob("*") if path.is_file())
    assert not [secret for secret in secrets if secret in result.text or secret.encode() in stored]


def test_an_iteration_that_stored_no_command_still_gets_one(project):
    project.skill(cases=cases())
    run(project, "--runs", 1, "--workspace", "elsewhere")
    iteration = project.root / "elsewhere/tea/iteration-1"
    (iteration / "command.json").unlink()
    keeps_its_word(project, step_of(project.cli("report", iteration, "--json")), "helps")


def test_in_a_copy_of_the_project_the_step_does_not_lead_to_the_original(project):
    project.skill(cases=[case(1)])
    project.cli("run", "skills/tea", "--agent", project.agent(), "--runs", 1)
    copy = shutil.copytree(project.root, project.tmp / "copy")

    (found,) = project.cli("report", "skills/tea", "--json", cwd=copy).json

    assert found["next_step"]["folder"] == str(copy)
