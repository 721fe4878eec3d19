"""One status for each skill, on every surface."""

import re
import shlex
import shutil
from xml.etree import ElementTree

import pytest

from tests.support import states
from tests.support.project import case
from tests.support.schemas import validate_workspace
from tests.support.viewing import viewing

pytestmark = pytest.mark.slow


def status(project, *paths):
    return [(row["state"], row["stale"], row["iteration"]) for row in project.cli("status", *paths, "--json").json]


def test_every_surface_gives_each_skill_the_same_state(project):
    step = project.write(project.tmp / "step.md", "")
    ran = states.every_state(project, "--junit", "junit.xml", env={"GITHUB_STEP_SUMMARY": str(step)})

    rows = project.cli("status", "skills", "--json").json
    assert [(row["skill"], row["state"], row["stale"]) for row in rows] == [(s, s, False) for s in states.STATES]
    reasons = {row["skill"]: row["reason"] for row in rows}
    junit = ElementTree.parse(project.root / "junit.xml")
    histories = {history["skill"]: history for history in project.cli("history", "--json").json}
    for summary in (project.read("workspaces/summary.md"), project.read(step)):
        assert summary.startswith("# Summary") and "Cost: at least $" in summary
        assert re.findall(r"^\| \S+ \| (\w+) \|", summary, re.M)[1:10] == states.MEASURED
    for link in re.findall(r'<a href="([^"#]+)', project.read("workspaces/summary.html")):
        assert (project.root / "workspaces" / link).is_file()

    with viewing(project) as view:
        assert re.findall(r'class="badge[^>]*>(\w+)', view.ask("")[1]) == states.STATES
        for benchmark in ran.json:
            state = benchmark["metadata"]["skill_name"]
            folder, opening, badge = f"workspaces/{state}/iteration-1", f"{state.capitalize()}: ", f'">{state}</span>'
            assert benchmark["status"]["state"] == state and reasons[state].startswith(benchmark["status"]["reason"])
            assert histories[state]["iterations"][0]["status"] == benchmark["status"]
            assert f"{state}: {opening}" in ran.stderr
            assert f"**{opening}" in project.read(f"{folder}/benchmark.md")
            assert f"<h1>{opening}" in project.read(f"{folder}/report.html")
            assert junit.find(f"*[@name='{state}']/properties/*[@name='state']").get("value") == state
            assert f"B: {opening}" in project.cli("compare", folder, folder).stdout
            assert all(badge in view.ask(f"skills/{state}/{page}")[1] for page in ("review/iteration-1/", "trends"))
    validate_workspace(project.root / "workspaces")


def test_a_later_run_of_a_part_updates_only_that_part(project):
    project.env["SKILL_LIFT_AGENT"] = project.agent(states.AGENT)
    project.write("skill-lift.toml", "[gate]\nmin_pass_rate = 0.9")
    project.skill(cases=[*states.cases(), case(3, prompt="mint")], queries={"bikes": False})
    project.cli("run", "skills")
    project.cli("triggers", "skills")
    project.cli("run", "skills", "--case", 1)
    assert status(project) == [("failing", False, "iteration-1")]
    assert "The pass rate is 67%" in project.cli("status").stdout

    project.skill(cases=[*states.cases(), case(3)])
    assert status(project) == [("failing", True, "iteration-1")]
    project.cli("run", "skills", "--case", 3)
    assert status(project) == [("helps", False, "iteration-1")]

    project.cli("run", "skills")
    project.cli("run", "skills", "--case", 1)
    assert status(project) == [("helps", False, "iteration-5")]
    project.skill(body="Edited.")
    assert status(project) == [("helps", True, "iteration-5")]
    project.cli("run", "skills", "--case", 1)
    assert status(project) == [("failing", True, "iteration-5")]

    (project.root / "skills").rename(project.root / "moved")
    assert "It has moved from" in project.cli("status").stdout
    project.write("moved/tea/SKILL.md", "---\nname: mate\ndescription: Mate.\n---\n")
    (project.root / "moved/tea").rename(project.root / "moved/mate")
    assert [state for state, *_ in status(project)] == ["failing"]  # It is known by its cases.
    project.write("moved/mate/evals/evals.json", {"evals": [case(1, "It names a gourd.", prompt="Which cup?")]})
    assert [state for state, *_ in status(project)] == ["invalid", "untested"]


def test_a_new_model_gets_one_page_of_what_broke_held_and_is_no_longer_needed(project):
    source = """
        is_new = os.environ.get("SKILL_LIFT_MODEL") == "new"
        follows = "oolong" in prompt and not (is_new and "Brittle" in prompt)
        print("oolong" if follows or (is_new and "Easy" in prompt) else "no idea")
    """
    for name, day in {"brittle": "Brittle", "sturdy": "Hard", "spare": "Easy"}.items():
        project.skill(name, cases=states.cases(day))
    project.skill("chipped", cases=[*states.cases(), case(3, prompt="Brittle")])
    project.cli("run", "skills", "--agent", project.agent(source), "--model", "old", "--model", "new")

    page = project.read("workspaces/summary.md")
    assert "“eval-3” passed on the first model and failed every run here" in page
    assert "against old:\n\n- Broke: brittle\n- Held: sturdy\n- No longer needed: spare\n- Need a look: chipped" in page
    first = project.cli("status", "--json").json[0]
    assert (first["skill"], first["reason"]) == ("brittle", "The pass rate fell from 100% on old to 0% on new.")


def two_models(project, days=3, lost="day [23]"):
    """On the model `new`, the cases fail whose prompts match what the returned file holds."""
    failing = project.write(project.shared / "failing", lost)
    project.env["SKILL_LIFT_AGENT"] = project.agent(f"""
        import re
        fails = os.environ["SKILL_LIFT_MODEL"] == "new" and re.search(open({str(failing)!r}).read(), prompt)
        print("oolong" if "oolong" in prompt and not fails else "no idea")
    """)
    project.skill(cases=days_cases(days), queries={"bikes": False})
    project.commit()
    return failing


def days_cases(days):
    return [case(number, prompt=f"On day {number}") for number in range(1, days + 1)]


def test_a_break_on_one_model_stands_until_what_fell_passes_on_that_model(project):
    failing = two_models(project)
    project.cli("run", "skills", "--model", "old", "--model", "new")
    for later in (
        "run --model old",
        "run --model new --case 1",
        "triggers --model new",
        "run --model new --baseline main",
        "run --model old",
    ):
        project.cli(*later.split(), "skills")
        assert status(project) == [("broken", False, "iteration-2")], later

    project.skill(cases=days_cases(4))
    project.write(failing, "day 3")
    project.cli("run", "skills", "--model", "new")
    assert status(project) == [("broken", False, "iteration-2")]
    project.write(failing, "never")
    project.cli("run", "skills", "--model", "new", "--runs", 1)
    assert status(project)[0][0] == "broken"
    project.cli("run", "skills", "--model", "new", "--budget", 0, code=3)
    assert status(project)[0][0] == "broken"
    project.cli("run", "skills", "--model", "new")
    assert status(project)[0][0] == "helps"


def test_a_break_that_was_measured_with_other_assertions_is_stale(project):
    two_models(project)
    project.cli("run", "skills", "--model", "old", "--model", "new")
    project.skill(cases=[case(n, {"contains": "o"}, prompt=f"On day {n}") for n in (1, 2, 3)])
    project.cli("run", "skills", "--model", "old")
    assert status(project) == [("broken", True, "iteration-2")]


@pytest.mark.parametrize("pinned", ["skills/tea", "workspaces/tea/iteration-1"])
def test_a_pin_accepts_a_break_at_once_but_only_for_a_skill_that_is_named(project, pinned):
    two_models(project)
    project.skill("mate")
    project.cli("run", "skills", "--model", "old", "--model", "new")
    project.cli("pin", pinned)
    assert "held" in (said := project.cli("status", "skills/tea").stdout) and "a later pin has accepted" in said
    project.cli("run", "skills", "--model", "old")
    assert status(project, "skills/tea")[0][0] == "helps"

    (project.root / "skills/tea/evals/pin.json").unlink()
    project.cli("run", "skills", "--model", "old")
    refused = project.cli("pin", "skills", code=3)
    assert "tea: Broken: " in refused.stderr and "mate has no cases to pin" in refused.stdout


def test_a_threshold_that_one_model_misses_outlasts_runs_on_another(project):
    two_models(project)
    project.write("skill-lift.toml", "[gate]\nmin_pass_rate = 0.9")
    for model in ("new", "old"):
        project.cli("run", "skills", "--model", model)
    project.skill(cases=days_cases(4))
    project.cli("run", "skills", "--model", "old")
    assert status(project) == [("failing", False, "iteration-1")]
    assert "no longer use new, where it failed, run the skill without it, and pin" in project.cli("status").stdout
    project.cli("run", "skills", "--model", "old")
    assert "in iteration-1; the pin takes the scores of iteration-4" in project.cli("pin", "skills/tea").stderr
    assert status(project)[0][0] == "helps"


@pytest.mark.parametrize("strict", [[], ["--strict"]])
def test_a_pinned_case_that_a_new_model_loses_is_named(project, strict):
    two_models(project, days=8, lost="day 2")
    project.cli("run", "skills", "--model", "old")
    project.cli("pin", "skills/tea")
    project.cli("run", "skills", "--model", "new", *strict)
    assert "but “eval-2” passed when pinned and failed every run here" in project.cli("status").stdout


def test_the_summary_names_a_skill_that_has_no_suite(project):
    project.skill(cases=states.cases()), project.skill("mate")

    ran = project.cli("run", "skills", "--agent", project.agent(states.AGENT), "--json")

    assert len(ran.json) == 1 and "2 skills: 1 untested, 1 helps" in project.read("workspaces/summary.md")
    assert re.search(r"\| mate \| untested \|.*\| It has no cases or queries", project.read("workspaces/summary.md"))


def test_commands_take_a_folder_of_skills_and_go_on_without_their_flags(project):
    project.skill(), project.skill("mate")
    started = project.cli("init", "skills").stdout.splitlines()
    assert [line for line in started if not line.startswith("Wrote ")] == started[-1:]
    assert len(project.cli("init", "skills", "--json").json) == 2
    for name in ("tea", "mate"):
        project.skill(name, cases=states.cases(), queries={})
    run = ("run", "skills", "--agent", project.agent(states.AGENT), "--runs", "2", "--jobs", "1")

    stopped = project.cli(*run, "--budget", "0.05", code=3)
    assert shlex.split(stopped.stderr.splitlines()[-1]) == ["skill-lift", *run, "--budget", "0.05", "--resume"]
    resumed = project.cli("run", "skills", "--resume", "--json").json
    assert [(each["metadata"]["iteration"], len(each["runs"])) for each in resumed] == [("iteration-1", 8)] * 2
    assert len(project.cli("pin", "skills", "--json").json) == 2

    assert "no two iterations" in project.cli("compare", "skills/tea", code=2).stderr
    project.cli(*run)
    project.cli(*run, "--budget", 0, code=3)
    [compared] = project.cli("compare", "skills/tea", "--json").json
    assert (compared["a"]["iteration"], compared["b"]["iteration"]) == ("iteration-1", "iteration-2")


def test_a_break_stands_until_it_is_mended_or_pinned_and_a_new_bar_applies_at_once(project):
    project.env["SKILL_LIFT_AGENT"] = project.agent(states.AGENT)
    project.skill("mate", cases=[*states.cases(), case(3, prompt="mint")], queries={"A cup": True})
    project.skill(cases=states.cases())
    project.commit()
    project.skill(body=states.BAD)
    project.cli("run", "skills/tea", "--baseline", "main", "--no-confirm")
    project.cli("run", "skills")
    assert status(project) == [("broken", False, "iteration-1"), ("helps", False, "iteration-1")]
    assert "but it loaded for 0 of 1 query" in project.cli("status").stdout

    assert [pin["skill"] for pin in project.cli("pin", "skills", "--json", code=3).json] == ["mate"]
    project.cli("pin", "skills/tea")
    project.cli("run", "skills/tea", "--no-baseline")
    project.write("skill-lift.toml", "[skills.mate.gate]\nmin_pass_rate = 0.9")
    assert [state for state, *_ in status(project)] == ["failing", "unclear"]


def test_going_on_after_a_stop_keeps_the_gate(project):
    project.skill(body=states.BAD, cases=states.cases())
    project.cli("run", "skills", "--agent", project.agent(states.AGENT), "--strict", "--budget", 0, code=3)
    project.cli("run", "skills", "--resume", code=1)


def test_a_pull_request_that_changes_only_an_untested_skill_gets_a_summary(project):
    project.skill(cases=states.cases())
    project.commit()
    project.skill("mate")
    step = project.write(project.tmp / "step.md", "")
    project.cli(
        "run", "skills", "--agent", "cmd:cat", "--changed-since", "main", env={"GITHUB_STEP_SUMMARY": str(step)}
    )
    assert "1 skill: 1 untested" in project.read(step)


def test_a_break_stays_with_its_version_until_that_is_merged(project):
    project.env["SKILL_LIFT_AGENT"] = project.agent(states.AGENT)
    project.skill(cases=states.cases())
    project.commit()
    project.git("switch", "-c", "edit")
    project.skill(body=states.BAD)
    project.commit()
    project.cli("run", "skills", "--baseline", "main", "--no-confirm")
    project.skill(body="Brew oolong again.")
    project.cli("run", "skills")
    assert status(project)[0][0] == "helps"

    project.skill(body=states.BAD)
    project.cli("run", "skills", "--baseline", "HEAD")
    assert status(project) == [("broken", False, "iteration-1")]
    project.write(next(project.iteration().glob("*/with_skill/*/run.json")), "{")
    assert status(project) == [("broken", False, "iteration-1")]
    project.git("branch", "--force", "main")
    project.cli("run", "skills", "--baseline", "main")
    assert status(project)[0][0] != "broken"


def test_thresholds_are_todays_and_for_the_whole_suite(project):
    project.env["SKILL_LIFT_AGENT"] = project.agent(states.AGENT)
    for name in ("tea", "mate"):
        project.skill(name, cases=[*states.cases(), case(3, prompt="mint")])
    project.write("skill-lift.toml", "[gate]\nmin_pass_rate = 0.6")
    project.cli("run", "skills")
    assert "on the chosen cases alone: 2 failing" in project.cli("run", "skills", "--failed", "--strict", code=1).stdout
    assert "2 skills: 2 helps" in project.read("workspaces/summary.md")
    assert [state for state, *_ in status(project)] == ["helps", "helps"]

    project.cli("run", "skills")
    project.write("skill-lift.toml", "[skills.tea.gate]\nmin_pass_rate = 0.9")
    assert [pin["skill"] for pin in project.cli("pin", "skills", "--json", code=3).json] == ["mate"]


def test_view_and_status_agree_on_skills_that_were_moved_removed_or_unreadable(project):
    for name in ("tea", "mate"):
        project.skill(name, cases=states.cases())
    project.cli("run", "skills", "--agent", project.agent(states.AGENT))
    shutil.rmtree(project.root / "skills/mate")
    (project.root / "skills").rename(project.root / "moved")
    project.write("moved/sage/SKILL.md", b"\xff")

    assert [state for state, *_ in status(project)] == ["invalid", "invalid", "helps"]
    with viewing(project) as view:
        assert re.findall(r'class="badge[^>]*>(\w+)', view.ask("")[1]) == ["invalid", "invalid", "helps"]


@pytest.mark.parametrize("damaged", ["iteration.json", "eval-1/with_skill/run-1/run.json"])
def test_a_damaged_latest_result_is_named_with_a_remedy_that_works(project, damaged):
    project.env["SKILL_LIFT_AGENT"] = project.agent(states.AGENT)
    project.skill(cases=states.cases())
    project.cli("run", "skills")
    path = project.root / "workspaces/tea/iteration-1" / damaged
    path.write_text(path.read_text()[:40])

    (row,) = project.cli("status", "--json").json
    assert row["state"] == "invalid" and "run the skill again" in row["reason"] and damaged in row["reason"]
    project.cli("run", "skills")
    assert status(project) == [("helps", False, "iteration-2")]


def break_day_3(project):
    """The skill must name a day for its case to pass, and the edit leaves out the third."""
    project.env["SKILL_LIFT_AGENT"] = project.agent("""
        import re
        print("oolong" if "knows " + re.search(r"On day (.)", prompt)[1] in prompt else "no idea")
    """)
    project.skill(body="It knows 1, knows 2, knows 3.", cases=days_cases(3))
    project.commit()
    project.skill(body="It knows 1, knows 2.")
    project.cli("run", "skills", "--baseline", "main")


@pytest.mark.parametrize(
    ("third", "state"),
    [
        ([case(3, prompt="On day 3", name="closing")], "broken"),
        ([case(9, prompt="On day 3")], "broken"),
        ([case(3, prompt="On day 3, please")], "broken"),
        ([case(3, {"contains": "oolo"}, prompt="On day 3")], "broken"),
        ([case(3, {"contains": "idea"}, prompt="On day 3")], "helps"),
        ([], "helps"),
    ],
)
def test_an_edit_of_the_suite_ends_a_break_only_if_the_case_now_passes_or_is_gone(project, third, state):
    break_day_3(project)
    project.skill(body="It knows 1, knows 2.", cases=[*days_cases(2), *third])
    project.cli("run", "skills")
    assert status(project)[0][0] == state


def test_a_break_outlasts_an_edit_until_its_case_is_run_and_returns_with_a_revert(project):
    break_day_3(project)
    project.cli("run", "skills")
    project.skill(body="It knows 1, knows 2, and now knows 3.")
    project.cli("run", "skills", "--case", 1)
    assert status(project) == [("broken", True, "iteration-1")]
    project.cli("run", "skills", "--case", 3)
    assert status(project) == [("helps", True, "iteration-2")]

    project.cli("run", "skills")
    project.skill(body="It knows 1, knows 2.")
    assert status(project) == [("broken", False, "iteration-1")]


def test_a_rerun_of_one_case_does_not_quietly_shrink_a_pin(project):
    project.env["SKILL_LIFT_AGENT"] = project.agent(states.AGENT)
    for name in ("tea", "mate"):
        project.skill(name, cases=states.cases())
    project.cli("run", "skills")
    project.cli("pin", "skills")
    whole = project.read("skills/tea/evals/pin.json")
    project.cli("run", "skills/tea", "--case", 1)

    project.cli("pin", "skills")
    cases = project.read("skills/tea/evals/pin.json")["cases"]
    assert len(cases.pop("1")["runs"]) >= len(whole["cases"].pop("1")["runs"])
    assert cases == whole["cases"] != {}

    whole = project.read("skills/tea/evals/pin.json")
    project.skill(body=states.BAD)
    project.cli("run", "skills/tea", "--case", 1)
    assert "left out cases that the last pin guards (2)" in project.cli("pin", "skills", code=3).stderr
    assert "Run the whole suite, and pin again" in project.cli("pin", "skills/tea", code=2).stderr
    assert project.read("skills/tea/evals/pin.json") == whole


def test_a_damaged_pin_marker_or_skill_file_makes_the_row_invalid_until_its_remedy_is_followed(project):
    project.env["SKILL_LIFT_AGENT"] = project.agent(states.AGENT)
    for name in ("tea", "mate"):
        project.skill(name, cases=states.cases())
    project.cli("run", "skills")

    def worst():
        row = project.cli("status", "--json").json[0]
        return f"{row['state']}: {row['reason']}"

    project.write("skills/tea/evals/pin.json", "{")
    assert re.fullmatch(r"invalid: .*pin\.json: .* or pin the skill again\.", worst())
    project.cli("pin", "skills/tea")
    marker = project.write("workspaces/tea/skill-lift.json", "{")
    assert re.fullmatch(r"invalid: .*skill-lift\.json: .* Delete it, .*", worst())
    marker.unlink()
    assert status(project) == [("helps", False, "iteration-1")] * 2
    project.cli("run", "skills/tea")
    assert marker.is_file() and status(project, "skills/tea")[0][2] == "iteration-2"

    (project.root / "skills/mate/SKILL.md").unlink()
    assert worst().startswith("invalid: The skill is no longer at ")
