"""`improve`, with a scripted proposer and an agent that repeats what the skill says."""

import json
import os
import shutil
import signal
import subprocess
import time

import pytest

from benchmarks.improve_simulation import BREAK, NO_GAIN, REAL_GAIN, SHORTER, simulate
from tests.support.project import case
from tests.support.schemas import validate_workspace
from tests.support.scripted_judge import edit, structured
from tests.support.viewing import viewing

pytestmark = pytest.mark.slow

BODY = "Brew oolong. Serve it. Tea is a very old drink."
AGENT = """
with open(shared / "calls", "a") as log:
    log.write("x")
while (shared / "hold").exists() and len((shared / "calls").read_text()) > int((shared / "hold").read_text()):
    time.sleep(0.05)
emit(type="usage", input_tokens=100, output_tokens=20, cost_usd=1)
print(prompt, *(path.read_text() for path in pathlib.Path(".agents/skills").glob("*/references/*")))
"""
HELP = edit("Say how", "Serve it.", "Serve it hot.")
HARM = edit("Another leaf", "oolong", "peppermint")
PAD = edit("Add lore", "old drink.", "old drink, and a fine one.")
TRIM = edit("Cut the lore", " Tea is a very old drink.", "")


def holds(*values):
    return [{"type": "contains", "value": value} for value in values]


def cases(*extra, dev=2, held_out=3):
    wanted = holds("oolong", "hot", *extra)
    steering = [case(n, *wanted, prompt=f"Advise guest {n}") for n in range(dev)]
    return steering + [case(f"h{n}", *wanted, prompt=f"Secret visitor {n}", split="held-out") for n in range(held_out)]


@pytest.fixture
def improve(project, serve):
    """Sets the proposer's replies, one for each round, and returns the command."""

    def command(*rounds):
        replies = list(rounds)
        command.api = serve(lambda req: structured(req, {"suggestions": replies.pop(0) if replies else []}))
        project.use_api(command.api)
        return ("improve", "skills/tea", "--agent", project.agent(AGENT), "--runs", 2, "--held-out-runs", 2)

    (project.shared / "calls").touch()
    command.calls = lambda: len((project.shared / "calls").read_text())
    return command


def outcomes(found):
    return {version["edit"]["title"]: version["status"] for version in found["versions"][1:]}


def test_keeps_what_helps_proves_it_and_applies_it_only_when_asked(project, improve):
    skill = project.skill(body=BODY, cases=cases("fresh")) / "SKILL.md"
    before, command = skill.read_bytes(), improve([HARM, HELP, PAD], [TRIM])

    (found,) = project.cli(*command, "--json").json

    assert outcomes(found) == {
        "Another leaf": "dropped",
        "Say how": "winner",
        "Add lore": "dropped",
        "Cut the lore": "winner",
    }
    assert (found["proven"], found["earlier_uses"], skill.read_bytes()) == (True, 0, before)
    assert found["verdict"]["lift"] == pytest.approx(1 / 3)
    second = json.loads(improve.api.requests[1].prompt)
    assert [tried["outcome"] for tried in second["tried_edits"]] == ["did not help", "kept", "did not help"]
    assert "Serve it hot." in second["skill_files"]["SKILL.md"]
    assert not any("Secret" in request.prompt for request in improve.api.requests)
    folder = project.root / "workspaces/tea/improve-1"
    assert {"improvement", "edits"} <= set(validate_workspace(folder))
    assert "Proven gain" in project.read(folder / "improvement.md")
    assert project.cli("report", folder, "--json").json == [found]

    copy = shutil.copytree(skill.parent, project.tools / "copy")
    subprocess.run(["git", "apply", folder / "best.diff"], cwd=copy, check=True)
    made = improve.calls()
    skill.write_bytes(before + b"A later thought.")
    assert "has changed" in project.cli("improve", skill, "--resume", "--apply", code=2).text
    project.skill(body=BODY, cases=cases("iced"))
    assert "case 0 has changed" in project.cli("improve", skill, "--resume", "--apply", code=2).text
    project.skill(body=BODY, cases=cases("fresh", held_out=4))
    shown = " ".join(project.cli("improve", skill, "--resume", "--apply").stdout.split())
    assert "Applied 2 edits" in shown
    assert "kept, as it is shorter" in shown and "Edit 4 cuts text" in shown
    assert skill.read_bytes() == (copy / "SKILL.md").read_bytes()
    assert skill.read_text(encoding="utf-8").endswith("Brew oolong. Serve it hot.\n")
    assert improve.calls() == made
    with viewing(project) as view:
        assert "The winner was applied" in view.ask("skills/tea/improve")[1]
        skill.write_bytes(before)
        reverted = view.ask("skills/tea/improve")[1]
        assert "has been reverted" in reverted and "--resume --apply" in reverted
        assert view.ask("skills/tea/improve?search=improve-9")[0] == 404


def test_two_edits_of_one_round_both_count_and_may_add_a_file(project, improve):
    project.skill(body=BODY, cases=cases("fresh"))
    water = [{"path": "references/water.md", "content": "Use fresh water.\n"}]
    reference = edit("Water", "old drink.", "old drink. See references/water.md.", new_files=water)

    (found,) = project.cli(*improve([reference, HELP]), "--apply", "--json").json

    assert (sorted(found["kept"]), found["verdict"]["after"], found["applied"]) == ([1, 2], 1, True)
    assert project.read("skills/tea/references/water.md") == "Use fresh water.\n"
    assert len(improve.api.requests) == 1, "nothing is left to gain"


def test_a_gain_on_the_development_cases_alone_is_left_unproven(project, improve):
    held_out = [case(f"h{n}", prompt=f"Secret {n}", split="held-out") for n in range(2)]
    project.skill(body=BODY, cases=cases(held_out=0) + held_out)

    shown = project.cli(*improve([HELP]), "--apply").stdout

    assert "Unproven" in shown and "patch -p1" in shown
    assert BODY in project.read("skills/tea/SKILL.md")
    assert project.read("workspaces/tea/improve-1/best.diff").startswith("# Unproven")
    (again,) = project.cli(*improve([HELP]), "--json").json
    assert again["earlier_uses"] == 1


def test_a_winner_that_breaks_a_case_is_not_applied(project, improve):
    no_heat = {"type": "not_contains", "value": "hot"}
    iced = case("iced", no_heat, prompt="Something for a summer day", split="held-out")
    project.skill(body=BODY, cases=[*cases(held_out=12), iced])

    (found,) = project.cli(*improve([HELP]), "--apply", "--json").json

    assert (found["verdict"]["result"], found["proven"], found["applied"]) == ("better", False, False)
    assert [item["outcome"] for item in found["confirmations"]] == ["confirmed"]
    assert BODY in project.read("skills/tea/SKILL.md")


def test_edits_that_break_a_rule_cost_no_run(project, improve):
    answer = case("sum", *holds("4,812.50"), prompt="What did the tea cost?")
    project.skill(body=BODY, cases=[answer, *cases()])
    edits = [
        edit("Paste", "Serve it.", "Serve it. The total is 4812.5."),
        edit("Header", "Advice on tea.", "Advice on all."),
        edit("Bloat", "Serve it.", "Serve it hot. " + "Stir well. " * 300),
    ]

    (found,) = project.cli(*improve(edits), "--json").json

    reasons = [version["reason"] for version in found["versions"][1:]]
    assert ["an answer" in reasons[0], "frontmatter" in reasons[1], "growth" in reasons[2]] == [True] * 3
    assert (improve.calls(), found["verdict"]) == (3 * 2, None)


def test_the_proposer_sees_feedback_and_a_contrast_but_no_variant_of_a_held_out_task(project, improve):
    variant = case("variant", prompt="Another wording", group="visit")
    hidden = case("hidden", *holds("sealed"), prompt="Secret visitor arrives", group="visit", split="held-out")
    project.skill(body=f"{BODY} For example: Secret visitor arrives.", cases=[*cases(held_out=0), variant, hidden])
    project.cli("run", "skills", "--agent", "cmd:cat", "--runs", 1, "--no-baseline")
    reviews = [{"run_id": f"eval-{n}-with_skill-run-1", "feedback": f"Curt in {n}"} for n in (0, "variant", "hidden")]
    project.write(project.iteration() / "feedback.json", {"reviews": reviews})
    command = improve()
    project.agent(AGENT + "print('hot' * (len((shared / 'calls').read_text()) == 1))")

    project.cli(*command, "--jobs", 1)

    sent = improve.api.requests[0].prompt
    assert "Curt in 0" in sent and "only_the_good_run_passed" in sent
    assert not [
        text
        for text in ("Another wording", "Secret visitor arrives", "sealed", "in variant", "in hidden")
        if text in sent
    ]


def test_a_file_of_the_skill_that_only_a_held_out_case_uses_is_neither_shown_nor_edited(project, improve):
    both = [case(n, *holds("hot"), prompt=f"Read the menu {n}", files=["data/menu.txt"]) for n in range(2)]
    both[1] |= {"split": "held-out", "files": ["data/menu.txt", "data/ledger.csv"]}
    golden = case("golden", {"type": "equals_file", "reference": "assets/golden.md"}, prompt="Copy", split="held-out")
    project.skill(body=BODY, cases=[*both, golden])
    for path in ("data/menu.txt", "data/ledger.csv", "assets/golden.md"):
        project.write(f"skills/tea/{path}", f"The text of {path}")

    (found,) = project.cli(*improve([edit("Cook the books", "text", "sum", file="data/ledger.csv")]), "--json").json

    sent = improve.api.requests[0].prompt
    assert [f"text of {path}" in sent for path in ("data/menu", "data/ledger", "assets/golden")] == [True, False, False]
    assert "a held-out case uses" in found["versions"][1]["reason"]


def test_variants_of_one_task_say_no_more_about_further_tasks_than_one_does(project, improve):
    variants = [case(f"v{n}", *holds("hot"), prompt=f"Wording {n}", group="visit", split="held-out") for n in range(7)]
    project.skill(body=BODY, cases=[*cases(held_out=0), *variants, case("unmoved", prompt="Other", split="held-out")])

    result = project.cli(*improve([HELP]))

    shown = " ".join(result.stdout.split())
    assert "Proven gain, on these cases only" in shown and "8 held-out cases of 2 tasks" in shown
    assert "2 tasks are too few to tell" in shown
    assert f"[{improve.calls()}/{improve.calls()}]" in result.stderr


def test_applying_an_edit_through_a_link_names_the_file_that_changed(project, improve):
    (project.root / ".git").mkdir()
    project.write("shared/style.md", "Pour slowly.")
    references = project.skill(body=BODY, cases=cases()) / "references"
    references.mkdir()
    (references / "style.md").symlink_to("../../../shared/style.md")

    shown = project.cli(*improve([edit("Heat", "slowly", "it hot", file="references/style.md")]), "--apply").stdout

    assert "references/style.md is a link, so shared/style.md changed" in shown


def test_a_suite_with_no_split_gets_the_same_one_in_any_order(project, improve):
    suite = [case(n, prompt=f"Task {n}", group=f"pair {n // 2}") for n in range(10)]
    sides = []
    for order in (suite, suite[::-1]):
        project.skill(body=BODY, cases=order)
        (found,) = project.cli(*improve(), "--runs", 1, "--json").json
        sides.append(sorted(int(row["key"]) for row in found["cases"] if row["split"] == "held-out"))
    assert sides[0] == sides[1]
    assert (len(sides[0]), len({n // 2 for n in sides[0]})) == (4, 2)
    assert improve.api.requests == [], "a skill that passes everything needs no proposal"


def test_a_small_suite_is_called_small_before_anything_is_spent(project, improve):
    project.skill(body=BODY, cases=cases(held_out=1))
    shown = " ".join(project.cli(*improve(), "--dry-run").text.split())
    assert "too small" in shown and "skill-lift init skills/tea --draft --only cases" in shown

    project.skill(body=BODY, cases=cases("a", "b", "c", dev=12, held_out=8))
    result = project.cli("improve", "skills/tea", "--agent", "cmd:cat", "--dry-run", "--json")
    assert 0.2 < result.json[0]["smallest_gain"] < 0.3 and "too small" not in result.text

    project.skill(body=BODY, cases=cases(dev=1, held_out=0))
    assert "only one case" in project.cli(*improve(), code=2).stderr
    assert improve.calls() == 0


def test_the_final_test_gets_its_part_of_the_budget_first(project, improve):
    project.skill(body=BODY, cases=cases("fresh"))
    command = improve([HELP], [TRIM, PAD])

    (found,) = project.cli(*command, "--budget", 21, "--json").json

    assert (found["cut_short"], found["proven"], found["kept"]) == (True, True, [1])
    assert improve.calls() == 20
    assert project.cli(*command, "--budget", 99, "--resume", "--apply", "--json").json[0]["kept"] == [1]
    assert improve.calls() == 20, "no round may follow the final test"


@pytest.mark.parametrize("finished", [7, 14])
def test_a_killed_search_repeats_no_finished_run_and_no_proposal(project, improve, finished):
    project.skill(body=BODY, cases=cases())
    command = (*improve([HARM, HELP]), "--jobs", 1)
    (project.shared / "hold").write_text(str(finished))
    folder = project.root / "workspaces/tea/improve-1"
    with project.start(*command) as process:
        while process.poll() is None and (improve.calls() <= finished or len([*folder.rglob("run.json")]) < finished):
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGKILL)
    (project.shared / "hold").unlink()

    (found,) = project.cli("improve", "skills/tea", "--resume", "--json").json

    assert (found["proven"], found["cost"]["runs"], len(improve.api.requests)) == (True, 22, 1)
    assert improve.calls() == 22 + 1, "only the run under way was made twice"


def test_seeded_searches_claim_little_that_is_false_and_prove_what_is_true():
    assert max(simulate(scenario, 60)["proven"] for scenario in (NO_GAIN, SHORTER)) <= 0.05
    assert simulate(REAL_GAIN, 40)["proven"] >= 0.7
    assert simulate(BREAK, 20)["proven"] <= 0.2


@pytest.mark.parametrize(("held_out", "proven"), [(1, False), (3, True)])
def test_a_proven_gain_drops_the_forecast_that_the_suite_is_too_small(project, improve, held_out, proven):
    project.skill(body=BODY, cases=cases(held_out=held_out))

    (found,) = project.cli(*improve([HELP]), "--json").json

    assert found["proven"] == proven
    assert ("too small to prove much" in project.read(f"{found['path']}/improvement.md")) != proven


@pytest.mark.parametrize(
    ("edited", "code"),
    [({"id": "renamed"}, 0), ({"prompt": "Advise a stranger"}, 2), ({"env": {"CUP": "large"}}, 2)],
)
def test_the_proof_holds_for_a_case_that_was_only_renamed(project, improve, edited, code):
    first, *others = cases()
    project.skill(body=BODY, cases=[first, *others])
    project.cli(*improve([HELP]))
    project.skill(body=BODY, cases=[first | edited, *others])

    said = project.cli("improve", "skills/tea", "--resume", "--apply", code=code).text

    assert ("case 0 has changed" if code else "Applied 1 edit") in said


def test_a_stop_is_said_once(project, improve):
    project.skill(body=BODY, cases=cases())

    stopped = project.cli(*improve([HELP]), "--budget", 1, "--jobs", 1, code=3)

    assert "Stopped: " in stopped.stdout
    assert "stopped: " not in stopped.stderr


@pytest.mark.parametrize("split", ["dev", "held-out"])
def test_a_gain_that_costs_a_critical_assertion_is_refused(project, improve, split):
    suite = cases("fresh", "clear", held_out=5)
    guarded = suite[0] if split == "dev" else suite[-1]
    guarded["assertions"].append({"type": "not_contains", "value": "boiling", "critical": True})
    project.skill(body=BODY, cases=suite)
    risky = edit("Say how", "Serve it.", "Serve it boiling hot, fresh and clear.")

    (found,) = project.cli(*improve([risky]), "--json", "--apply").json

    assert (found["proven"], "boiling" in project.read("skills/tea/SKILL.md")) == (False, False)
    assert "fails the critical assertion" in project.read("workspaces/tea/improve-1/improvement.md")
