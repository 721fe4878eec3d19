"""`init --draft`: what the model is shown, what it may write, and which drafts are kept."""

import json

import pytest

from skill_evals.suites import read_suite
from tests.support.programs import needs_bubblewrap
from tests.support.project import case
from tests.support.scripted_api import Reply, text
from tests.support.scripted_drafter import asked, check, drafted, drafter, kind_of

CASES_ONLY = ("--draft", "--only", "cases", "--json")
COMMITTED = check("script", 'cd "$SKILL_LIFT_FOLDER" && git log -1 --format=%s | grep -q "^tea: "')
WHOLE = drafted(
    "commit",
    COMMITTED,
    check("tool_called", "^pr create", tool="gh"),
    check("file_unchanged", path="menu.txt"),
    files=[{"path": "menu.txt", "content": "green\n"}],
    setup="git add -A && git commit -qm Start\necho oolong > new.txt && git add new.txt",
    mocks=[
        {"name": "gh", "when": "^pr create", "output": "opened 7"},
        {"name": "gh", "when": "", "output": "", "exit": 1},
        {"name": "slack/post", "when": "", "output": "sent"},
    ],
    user={"answers": [{"when": "(?i)title", "say": "Add it"}]},
    assertions=["It says which tea it added"],
    solution={"answer": "I added oolong.", "command": "git commit -qm 'tea: Add it' && gh pr create"},
)
COMMITTER = """
import subprocess
if "tea" in skills:
    subprocess.run("git commit -qm 'tea: Add it' && gh pr create", shell=True, check=True)
emit(type="tool_call", id="a", name="Bash", input={"command": "git status"})
print("I added oolong.")
"""


def files_of(project):
    return {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file()}


def test_the_model_gets_references_scripts_siblings_and_untested_rules_and_nothing_private(project, serve):
    link = {"rule": "r1", "rule_quote": "Brew oolong", "assertion": "a1", "assertion_quote": "oolong"}
    rivals = [{"query": "Grind these beans", "skill": "coffee"}, {"query": "Whisk this", "skill": "matcha"}]
    queries = {"should_trigger": ["Leaves?"], "near_misses": ["A towel?"], "for_siblings": rivals}
    project.use_api(api := serve(drafter(drafted("new"), map={"links": [link]}, queries=queries)))
    cases = [case(1), case(2, prompt="HELD OUT", split="held-out")]
    skill = project.skill(body="Brew oolong.\n\nWarm the pot.", cases=cases)
    project.skill("coffee", description="Advice on coffee.")
    project.skill("mine", description="PRIVATE sibling")
    project.write(skill / "references/water.md", "Use soft water.\n")
    project.write(skill / "scripts/steep.py", "print('steeping')\n")
    project.write(skill / "references/local.md", "PRIVATE reference\n")
    project.write(skill / "scripts/.env", "SHOP=PRIVATE\n")
    project.write(skill / "scripts/login.json", {"api_token": "PRIVATE7q2Xv91bRt5Wm"})
    project.write(".gitignore", "local.md\nmine/\n")
    project.commit()

    done = project.cli("init", skill, "--draft")

    (for_cases,) = asked(api, "cases")
    assert for_cases["skill"]["files"] == {
        "references/water.md": "Use soft water.\n",
        "scripts/steep.py": "print('steeping')\n",
    }
    assert for_cases["untested_rules"] == [
        {"at": "SKILL.md:7", "text": "Warm the pot."},
        {"at": "references/water.md:1", "text": "Use soft water."},
    ]
    assert for_cases["existing"] == ["What shall I brew?"] and "no case tests 2 of 3 rules" in done.stderr
    assert asked(api, "queries")[0]["siblings"] == [{"name": "coffee", "description": "Advice on coffee."}]
    assert not any("PRIVATE" in json.dumps(request.body) for request in api.requests)
    winners = {query.text: query.expected_skill for query in read_suite(skill).queries if not query.should_trigger}
    assert winners == {"A towel?": None, "Grind these beans": "coffee", "Whisk this": None}


def test_a_large_skill_is_cut_to_fit_and_with_no_cases_every_rule_is_untested(project, serve):
    project.use_api(api := serve(drafter(drafted("new"))))
    skill = project.skill(body="Brew oolong.\n\n- Run core/main.py.")
    project.write(skill / "core/main.py", 'print("pour")\n' * 4000)
    project.write(skill / "scripts/data.xsd", "<schema/>")
    project.write(skill / "scripts/short.sh", "echo short\n")
    for number in range(3):
        project.write(skill / f"scripts/long{number}.py", 'print("steep")\n' * 20_000)
    project.cli("init", skill, *CASES_ONLY)
    (request,) = api.requests
    material = json.loads(request.prompt)
    assert [rule["text"] for rule in material["untested_rules"]] == ["Brew oolong.", "Run core/main.py."]
    ends = [content.splitlines()[-1] for content in material["skill"]["files"].values()]
    assert ends == ['print("pour")', *["[cut short]"] * 3, "echo short"] and len(request.prompt) < 140_000


@needs_bubblewrap
def test_a_draft_with_everything_passes_its_controls_a_run_and_an_audit(project, serve):
    project.use_api(api := serve(drafter(WHOLE)))
    skill = project.skill()

    (added,) = project.cli("init", skill, *CASES_ONLY).json

    assert (added["cases"], added["redone"], added["dropped"], added["unchecked"]) == (1, [], [], [])
    assert not asked(api, "redo") and not list(project.root.glob("workspaces/tea/.partial*"))
    (row,) = project.read(skill / "evals/evals.json")["evals"]
    assert row["mocks"] == {
        "commands": {"gh": [{"when": "^pr create", "output": "opened 7"}, {"output": "", "exit": 1}]},
        "mcp": {"slack": {"post": [{"output": "sent"}]}},
    }
    assert row["user"] == WHOLE["user"] and row["solution"] == WHOLE["solution"]
    (result,) = project.cli("run", skill, "--agent", project.agent(COMMITTER), "--runs", 1, "--json").json
    rates = {arm: result["run_summary"][arm]["pass_rate"]["mean"] for arm in ("with_skill", "without_skill")}
    assert rates == {"with_skill": 1, "without_skill": 0.5}
    assert project.cli("audit", skill, "--strict", "--json").json[0]["cases"][0]["problems"] == []


FAULTY = {
    "An empty answer": drafted("nothing", check("not_contains", "coffee")),
    "repeats the prompt": drafted("echo", prompt="Is oolong good?"),
    "Its solution fails “contains oolong”": drafted("wrong", solution={"answer": "Mint."}),
    "fails “It is polite”": drafted("judged", checks=[], assertions=["It is polite"], solution={"answer": "?"}),
    "exited with 7": drafted("crash", solution={"command": "exit 7"}),
    "no pot here": drafted("setup", setup="echo no pot here; exit 1"),
    "has no result": drafted("script", check("script", "exit 9")),
    "assertion 1": drafted("pattern", check("regex", "(")),
    "is never reached": drafted("mock", mocks=[{"name": "gh", "when": "", "output": "a"}] * 2),
    "takes either": drafted("user", user={"instructions": "Be kind.", "answers": [{"when": "", "say": "Yes"}]}),
    "plain relative path": drafted("hidden", files=[{"path": ".claude/settings.json", "content": "{}"}]),
    "names a file of the project": drafted("reader", prompt="evals/prompt.txt"),
    "calls the skill by name": drafted("named", prompt="/tea now"),
    "the same prompt": drafted("repeat", prompt="what shall  I brew?"),
    "nothing to grade": drafted("empty", checks=[]),
    "about the work": drafted("loading", checks=[], assertions=["The agent read SKILL.md"]),
}  # fmt: skip


@needs_bubblewrap
def test_a_draft_that_fails_twice_is_dropped_and_the_user_is_told_why(project, serve):
    project.use_api(api := serve(drafter(drafted("good"), *FAULTY.values())))
    skill = project.skill(cases=[case(1)])
    project.write(skill / "evals/prompt.txt", "PRIVATE")

    done = project.cli("init", skill, *CASES_ONLY)

    assert [each.name for each in read_suite(skill).cases] == ["eval-1", "good"]
    reasons = {each["name"]: each["reason"] for each in done.json[0]["dropped"]}
    told = {each["draft"]["name"]: each["fault"] for each in asked(api, "redo")[0]["rejected"]}
    for words, draft in FAULTY.items():
        name = draft["name"]
        assert words in reasons[name] and words in told[name], reasons[name]
        assert f"Dropped: “{name}”" in done.stderr
    assert len(asked(api, "redo")) == 1


def test_a_replacement_takes_the_place_of_a_draft_that_failed(project, serve):
    first = [drafted("one", check("not_contains", "coffee")), drafted("two", solution={}), drafted("three", checks=[])]
    project.use_api(serve(drafter(*first, redo={"cases": [drafted("one")]})))
    skill = project.skill()

    done = project.cli("init", "skills/tea", "--draft", "--only", "cases")

    assert [(each.name, each.checks[0].type) for each in read_suite(skill).cases] == [
        ("one", "contains"),
        ("two", "contains"),
    ]
    said = [line.strip() for line in done.stdout.splitlines() if not line.startswith("Wrote")]
    assert said[:2] == [
        "Added 2 cases, 2 assertions.",
        "Redone: “one”. An empty answer and an untouched folder pass every assertion.",
    ]
    assert said[2].startswith("Dropped: “three”") and said[3].startswith("Unchecked: “two”. It has no solution")
    assert said[-1] == "skill-lift approve skills/tea"


def test_drafted_assertions_go_through_the_controls_too(project, serve):
    hollow = {"assertions": [], "checks": [check("not_contains", "coffee")]}
    sound = {"assertions": ["It names a tea"], "checks": [check("regex", "oo+long")]}
    project.use_api(serve(drafter(assertions=hollow, redo=sound)))
    skill = project.skill(cases=[{"prompt": "What shall I brew?"}])
    project.cli("run", skill, "--agent", project.agent(), "--runs", 1)
    (added,) = project.cli("init", skill, "--draft", "--only", "assertions", "--json").json
    assert "empty answer" in added["redone"][0]["reason"]
    assert [each.text for each in read_suite(skill).cases[0].checks] == ["It names a tea", "regex oo+long"]


@needs_bubblewrap
def test_a_fault_in_the_suites_own_setup_is_not_held_against_a_draft(project, serve):
    project.use_api(api := serve(drafter(drafted("new"))))
    skill = project.skill(cases=[], setup="echo no docker; exit 1", mocks={"commands": {"gh": "ok"}})
    (added,) = project.cli("init", skill, *CASES_ONLY).json
    assert added["cases"] == 1 and "no docker" in added["unchecked"][0]["reason"]
    assert asked(api, "cases")[0]["suite"] == {"has_setup": True, "mocks": ["gh"]}


@needs_bubblewrap
def test_a_new_drafts_code_has_no_private_file_variable_or_held_out_case_to_tell_of(project, serve):
    read = 'cd "$SKILL_LIFT_SKILL"; (cat SKILL.md notes.txt evals/* 2>/dev/null; echo "$SHOP")'
    nosy = read + ' | grep -o "[A-Z]\\{6,\\}" | rev; exit 1'
    project.use_api(api := serve(drafter(drafted("nosy", setup=nosy))))
    skill = project.skill(body="PUBLIC", cases=[case(1, prompt="HELDOUT", split="held-out")])
    project.write(skill / "notes.txt", "IGNORED")
    project.write(skill / "evals/seed.txt", "SEEDED")
    project.write(".gitignore", "*.txt\n")
    project.commit()
    project.cli("init", skill, *CASES_ONLY, env={"SHOP": "VARIABLE", "SKILL_LIFT_ENV": "SHOP"})
    fault = asked(api, "redo")[0]["rejected"][0]["fault"]
    seen = [word for word in ("PUBLIC", "HELDOUT", "IGNORED", "SEEDED", "VARIABLE") if word[::-1] in fault]
    assert seen == ["PUBLIC"]


def test_a_folder_of_skills_is_estimated_and_then_drafted_past_one_that_cannot_be(project, serve):
    project.use_api(api := serve(drafter(drafted("new"))))
    for name in ("mate", "tea"):
        project.skill(name)
    project.write(project.skill("broken") / "evals/evals.json", "{")
    before = files_of(project)

    planned = project.cli("init", "skills", "--draft", "--dry-run", "--budget", 0.01, "--json", code=3)

    assert [(each["skill"], each["questions"]) for each in planned.json] == [("mate", 27), ("tea", 27)]
    assert all(0 < each["likely_cost_usd"] < each["cost_usd"] for each in planned.json)
    assert "would run out first" in planned.stderr and "broken/evals/evals.json" in planned.stderr
    assert api.requests == [] and files_of(project) == before and not (project.root / "workspaces").exists()

    done = project.cli("init", "skills", "--draft", "--json", code=3)

    assert [(each["skill"], each["cases"], each["queries"]) for each in done.json] == [("mate", 1, 2), ("tea", 1, 2)]
    assert done.stderr.count("skill-lift approve skills\n") == 1 and "broken/evals/evals.json" in done.stderr
    assert "goes with --draft" in project.cli("init", "skills", "--dry-run", code=2).stderr


def test_skills_share_one_budget_and_a_draft_that_was_paid_for_is_kept(project, serve):
    project.use_api(api := serve(drafter(drafted("new", checks=[], assertions=["It names a tea"]))))
    project.write("skill-lift.toml", "[prices.dear]\ninput = 1000000\noutput = 1000000\n")
    for name in ("mate", "tea"):
        project.skill(name)

    done = project.cli("init", "skills", "--draft", "--judge-model", "dear", "--budget", 1, "--json", code=3)

    assert [kind_of(request) for request in api.requests] == ["cases"]
    assert [(each["cases"], each["queries"]) for each in done.json] == [(1, 0), (0, 0)]
    assert "stopped before this draft was fully tried" in done.json[0]["unchecked"][0]["reason"]
    assert all("udget" in each["stopped"] for each in done.json)


@pytest.mark.parametrize(("useless", "code", "cases"), [("map", 0, 1), ("redo", 3, 1), ("cases", 3, 0)])
def test_an_unusable_reply_loses_nothing_else(project, serve, useless, code, cases):
    usual = drafter(drafted("good"), drafted("bad", checks=[]))
    project.use_api(serve(lambda request: Reply([text("no")]) if kind_of(request) == useless else usual(request)))
    (added,) = project.cli("init", project.skill(cases=[case(1)]), *CASES_ONLY, code=code).json
    assert (added["cases"], len(added["dropped"])) == (cases, cases)


@pytest.mark.parametrize("approves", [False, True])
def test_a_folder_whose_budget_ran_out_goes_on_with_the_skills_that_got_nothing(project, serve, approves):
    project.use_api(serve(drafter(drafted("new"))))
    project.write("skill-lift.toml", "[prices.dear]\ninput = 1000000\noutput = 1000000\n")
    for name in ("mate", "tea"):
        project.skill(name)
    command = ("init", "skills", *CASES_ONLY, "--judge-model", "dear", "--budget", 1)
    assert [each["cases"] for each in project.cli(*command, code=3).json] == [1, 0]
    if approves:
        project.cli("approve", "skills")

    again = project.cli(*command, code=3 if approves else 0)

    assert [each["cases"] for each in again.json] == [0, 1]


def test_drafts_that_await_approval_are_not_paid_for_again_unless_the_skill_is_named(project, serve):
    project.use_api(api := serve(drafter(drafted("new"))))
    for name in ("mate", "tea"):
        project.skill(name)
    project.cli("init", "skills", "--draft", "--only", "cases")
    project.cli("init", "skills", "--draft")
    assert sorted(map(kind_of, api.requests)) == ["cases", "cases", "queries", "queries"]

    planned = project.cli("init", "skills", "--draft", "--dry-run", "--json")
    done = project.cli("init", "skills", "--draft")

    assert [each["cost_usd"] for each in planned.json] == [0, 0] and len(api.requests) == 4
    assert "tea: its drafted cases and queries await approval" in done.stderr and "asking" not in done.stderr
    project.cli("init", "skills/tea", "--draft", "--only", "queries")
    assert len(asked(api, "queries")) == 3


def test_the_skill_that_the_model_declines_is_named(project, serve):
    usual = drafter(drafted("new"))
    project.use_api(serve(lambda request: Reply([text("no")]) if "On mate" in request.prompt else usual(request)))
    project.skill("mate", description="On mate.")
    project.skill("tea")
    assert "No drafts for mate were proposed" in project.cli("init", "skills", *CASES_ONLY, code=3).stderr


@pytest.mark.parametrize("start", ["evals: []", "evals:", "evals:\n- prompt: Hot?", "evals: [{prompt: Hot}]"])
def test_any_text_can_be_drafted_into_any_yaml_list_and_be_read_there(project, serve, start):
    content = "mojibake \x85 \x9f, a deletion \x7f and a break \u2028 here"
    project.use_api(serve(drafter(drafted("odd", files=[{"path": "a.txt", "content": content}]), drafted("plain"))))
    skill = project.skill()
    path = project.write(skill / "evals/evals.yaml", f"{start}  # Keep me.\nadvisory: true\n")

    project.cli("init", skill, *CASES_ONLY)
    project.cli("approve", skill)

    *_, odd, plain = read_suite(skill).cases
    assert odd.fixtures[0].content == content and not (odd.draft or plain.draft)
    written = path.read_text(encoding="utf-8")
    assert "# Keep me.\n" in written and max(map(len, written.splitlines())) <= 120


def test_a_blank_in_one_draft_costs_neither_the_others_nor_another_question(project, serve):
    blanks = drafted(
        "",
        assertions=[""],
        files=[{"path": "", "content": ""}],
        mocks=[{"name": "", "when": "", "output": ""}],
        user={"answers": [{"when": "", "say": ""}]},
    )
    queries = {"should_trigger": ["", "Leaves?"], "near_misses": ["A towel?", " "]}
    project.use_api(api := serve(drafter(drafted("good"), blanks, drafted("mute", prompt=""), queries=queries)))

    (added,) = project.cli("init", project.skill(), "--draft", "--json").json

    assert (added["cases"], added["queries"], [each["name"] for each in added["dropped"]]) == (2, 2, ["mute"])
    assert [kind_of(request) for request in api.requests] == ["cases", "redo", "queries"]


def test_drafts_get_names_of_their_own_so_that_approving_one_approves_no_other(project, serve):
    names = ["iced", "hot", "hot", "3"]
    project.use_api(serve(drafter(*(drafted(name, prompt=f"Cup {number}?") for number, name in enumerate(names)))))
    skill = project.skill(cases=[case(1, name="iced")])
    project.cli("init", skill, *CASES_ONLY)
    assert [each.name for each in read_suite(skill).cases] == ["iced", "iced 2", "hot", "hot 2", "3 2"]
    assert project.cli("approve", skill, "--case", "hot", "--case", 3, "--json").json[0]["cases"] == [3]


@needs_bubblewrap
def test_a_reason_names_the_path_and_gives_no_advice_that_a_draft_cannot_take(project, serve):
    private = project.write("notes.txt", "Mine.")
    workflow = drafted("workflow", files=[{"path": ".github/ci.yml", "content": "on: push"}])
    project.use_api(serve(drafter(workflow, drafted("reader", setup=f"cat {private}"))))
    skill = project.skill()
    project.write(".gitignore", "notes.txt\n")
    project.commit()
    of_path, of_sandbox = (each["reason"] for each in project.cli("init", skill, *CASES_ONLY).json[0]["dropped"])
    assert ".github/ci.yml" in of_path and "none starts with a dot" in of_path
    assert "The sandbox hides" in of_sandbox and "--trust-suite" not in of_sandbox
