"""`optimize` and `triggers --description`, through the command line."""

import json
import signal
import time

import pytest

from tests.support.schemas import validate_workspace
from tests.support.scripted_api import Error, Reply, text, tool_use
from tests.support.scripted_judge import structured

pytestmark = pytest.mark.slow

VAGUE = "Helps with drinks."
GOOD = "Use for brewing tea."
GREEDY = "Tea or coffee."
QUERIES = {
    "tea for a cold morning": True,
    "which tea goes with cake": True,
    "my tea tastes bitter today": True,
    "store loose tea in summer": True,
    "fix the chain of my bike": False,
    "plan a trip to the coast": False,
    "write a limerick about cats": False,
    "sort these numbers for me": False,
}
TOPICS = ("tea", "coffee", "bike", "trip", "limerick", "numbers")

# Loads the skill whose description names the prompt's topic; of several, the last by name.
READER = f"""
import re
with open(shared / "calls", "a") as log:
    log.write("x")
described = {{name: re.search("description:(.*)", text)[1].lower() for name, text in skills.items()}}
topics = [topic for topic in {TOPICS} if topic in prompt]
for name in sorted(name for name, text in described.items() if any(topic in text for topic in topics))[-1:]:
    emit(type="skill_load", skill=name)
emit(type="usage", input_tokens=100, output_tokens=20, cost_usd=0.01)
print("ok")
"""


def is_proposer(req):
    return "You write the description of an Agent Skill" in json.dumps(req.body.get("system", ""))


def proposer(*descriptions):
    return lambda req: structured(req, {"diagnosis": "Too vague.", "descriptions": list(descriptions)})


def reader(project, then=""):
    (project.shared / "calls").touch()
    return project.agent(READER + then)


def calls(project):
    return len(project.read(project.shared / "calls"))


@pytest.fixture
def optimize(project, serve):
    """A vague skill, and a function that searches with these proposals and returns the output and the API."""
    project.skill(description=VAGUE, queries=QUERIES)
    agent = reader(project)

    def run(*options, proposing=(GOOD,), code=0):
        api = serve(proposing if callable(proposing) else proposer(*proposing))
        project.use_api(api)
        return project.cli("optimize", "skills/tea", "--agent", agent, "--runs", 2, *options, code=code), api

    return run


def test_finds_a_better_description_and_applies_it_later_for_nothing(project, optimize):
    before = (
        f"\ufeff---\r\n# ours\r\nname: tea\r\ndescription: {VAGUE} # why\r\nlicense: MIT\r\n---\r\nBrew.\r\n".encode()
    )
    file = project.write("skills/tea/SKILL.md", before)
    file.chmod(0o640)
    listing = "For: " + ", ".join(query for query, wanted in QUERIES.items() if wanted)
    proposals = (f"{GOOD} And more.", GOOD, "Hot water.", listing, "tea " * 300, VAGUE)

    result, api = optimize("--json", "--candidates", 6, proposing=proposals)

    (search,) = result.json
    assert (search["winner"], search["applied"], search["finished"]) == (GOOD, False, True)
    assert [item["status"] for item in search["candidates"]] == [
        "original", "dropped", "winner", "dropped", "rejected", "rejected",
    ]  # fmt: skip
    verdict = search["verdict"]
    assert (verdict["result"], verdict["lift"], verdict["queries"], verdict["runs"]) == ("better", 0.5, 4, 6)
    assert verdict["p_value"] == pytest.approx(2 / 924**2)
    assert "lists the queries" in result.stderr and "the limit is 1,024" in result.stderr
    assert "too few to tell" in result.stderr and "init --draft" in result.stderr
    # The original, the control, three candidates once, the best of them again, and the held-out queries.
    assert calls(project) == search["cost"]["runs"] == 8 + 4 + 12 + 4 + 48
    assert search["cost"]["agent_usd"] == 0.76 and search["cost"]["optimizer_usd"] > 0
    assert len(api.requests) == 1
    assert search == project.read("workspaces/tea/optimize-1/search.json")
    assert GOOD in project.read("workspaces/tea/optimize-1/search.md")
    assert validate_workspace(project.root / "workspaces") >= {"search", "proposals"}
    assert file.read_bytes() == before

    file.write_bytes(before + b"An edit.")
    refused = project.cli("optimize", "skills/tea", "--resume", "--apply", code=2)
    assert "Not applied: skills/tea/SKILL.md has changed since" in refused.stdout
    file.write_bytes(before)
    applied = project.cli("optimize", "skills/tea", "--resume", "--apply")
    assert "Applied the new description to skills/tea/SKILL.md." in applied.stdout
    assert "unproven" not in applied.stdout
    assert file.read_bytes() == before.replace(VAGUE.encode(), GOOD.encode())
    assert file.stat().st_mode & 0o777 == 0o640
    assert calls(project) == 76

    perfect, api = optimize("--apply")
    assert "nothing to fix" in perfect.stdout and "have judged 1 earlier search" in perfect.stdout
    assert (calls(project), api.requests) == (76 + 8, [])


def test_a_spent_budget_is_resumed_without_paying_twice(project, optimize):
    (estimate,) = optimize("--dry-run", "--json")[0].json
    assert estimate["query_runs"] == 4 * 2 * 10 + 48 and not (project.root / "workspaces").exists()

    stopped, api = optimize("--budget", 0.3, "--apply", "--json", code=3)
    (search,) = stopped.json
    assert (search["finished"], search["winner"], search["verdict"], len(api.requests)) == (False, GOOD, None, 1)
    assert "nothing is proven yet" in stopped.stderr and VAGUE in project.read("skills/tea/SKILL.md")

    assert "--rounds changed from 3 to 2" in optimize("--resume", "--rounds", 2, code=2)[0].stderr
    resumed, api = optimize("--resume", "--json")
    assert (resumed.json[0]["verdict"]["result"], resumed.json[0]["earlier_uses"], api.requests) == ("better", 0, [])
    assert calls(project) == 8 + 4 + 8 + 48

    (again,) = optimize("--reuse", "--held-out-runs", 1, "--apply", "--json")[0].json
    assert calls(project) == 68 + 8, "only the held-out queries are run again"
    assert (again["verdict"]["result"], again["earlier_uses"], again["applied"]) == ("inconclusive", 1, True)
    assert "The gain is unproven" in project.cli("optimize", "skills/tea", "--resume", "--apply").stdout


def test_an_interrupted_search_is_stored(project, serve):
    project.skill(description=VAGUE, queries=QUERIES)
    project.use_api(serve(proposer(GOOD)))
    with project.start("optimize", "skills/tea", "--agent", reader(project, then="time.sleep(300)")) as process:
        while not calls(project) and process.poll() is None:
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert "Go on with --resume" in process.communicate()[0]
    assert process.returncode == 130
    assert not project.read("workspaces/tea/optimize-1/search.json")["finished"]


@pytest.mark.parametrize(
    ("agent", "reason"), [("print('ok')", "loaded no skill for any query"), ("sys.exit('boom')", "8 of 8 runs errored")]
)
def test_a_dead_signal_stops_the_search_before_any_proposal(project, optimize, agent, reason):
    project.agent(agent)
    result, api = optimize("--retries", 0, code=3)
    assert reason in result.stdout and api.requests == []


def test_a_failing_proposer_leaves_a_search_to_resume(project, optimize):
    assert "No descriptions were proposed" in optimize(proposing=lambda req: Error(400), code=3)[0].stdout
    result, api = optimize("--resume", proposing=("Hot water.",))
    assert "No candidate beat" in result.stdout and "were not run" in result.stdout
    assert (len(api.requests), calls(project)) == (3, 8 + 4 + 4)


def test_trying_one_description(project):
    project.skill(description=VAGUE, queries=QUERIES)
    project.skill("coffee", description="On coffee.", queries={"grind coffee finely": True})
    command = ("triggers", "skills/tea", "--agent", reader(project), "--strict", "--runs", 2, "--description")

    (good,) = project.cli(*command, GOOD, "--json").json
    assert (good["verdict"]["result"], good["verdict"]["queries"], calls(project)) == ("better", 8, 32)
    assert (good["triggers"]["trigger_accuracy"], good["triggers"]["no_trigger_accuracy"]) == (1, 1)
    assert any("1 sibling" in note for note in good["notes"])

    greedy = project.cli(*command, GREEDY, "--with", "skills", code=1).stdout
    assert "But it takes its neighbours' queries" in greedy and "“grind coffee finely”, from coffee" in greedy
    assert VAGUE in project.read("skills/tea/SKILL.md")

    assert "limit is 1,024" in project.cli(*command, "x" * 1025, code=2).stderr
    assert "nothing to compare" in project.cli(*command, VAGUE, code=2).stderr
    assert "takes one skill" in project.cli(*command, GOOD, "--together", code=2).stderr


def test_a_skill_that_claude_code_does_not_list_is_refused(project, serve):
    project.skill(description=f"{VAGUE}\ndisable-model-invocation: true", queries=QUERIES)
    project.use_claude(api := serve())
    assert "No description can change" in project.cli("optimize", "skills/tea", code=2).stderr
    assert api.requests == [] and not (project.root / "workspaces").exists()


def test_claude_code_with_no_api_key_improves_a_description_and_spares_the_neighbour(project, serve):
    wanted, unwanted = list(QUERIES)[:2], list(QUERIES)[4:6]
    secret = (wanted[1], unwanted[1])
    project.skill(description=VAGUE, body=f"Brew. For example: {secret[0]}")
    rows = [
        {"query": query, "should_trigger": QUERIES[query], "split": "validation" if query in secret else "train"}
        for query in (*wanted, *unwanted)
    ]
    project.write("skills/tea/evals/triggers.json", rows)
    project.skill("coffee", description="On coffee.", queries={"grind coffee finely": True, secret[1]: True})

    def choose(req):
        topics = [topic for topic in TOPICS if topic in req.prompt]
        names = [name for name in ("tea", "coffee") if any(t in req.skills.get(name, "").lower() for t in topics)]
        return Reply([tool_use("Skill", skill=names[0]) if names and req.step == 0 else text("done")])

    project.use_claude(api := serve(lambda req: (proposer(GREEDY, GOOD) if is_proposer(req) else choose)(req)))
    project.env["CLAUDE_CODE_OAUTH_TOKEN"] = project.env.pop("ANTHROPIC_API_KEY")

    options = ("--judge", "claude", "--with", "skills", "--runs", 1, "--held-out-runs", 4, "--jobs", 2, "--json")
    (search,) = project.cli("optimize", "skills/tea", *options).json

    assert (search["winner"], search["verdict"]["result"], search["verdict"]["lift"]) == (GOOD, "better", 0.5)
    greedy = search["candidates"][1]
    assert (greedy["status"], greedy["taken"]) == ("rejected", [{"query": "grind coffee finely", "owner": "coffee"}])
    asked = [req for req in api.requests if is_proposer(req)]
    assert asked and all("StructuredOutput" in req.tools and "x-api-key" not in req.headers for req in asked)
    sent = json.dumps([req.body for req in asked])
    assert wanted[0] in sent and not any(query in sent for query in secret)
    held_out_runs = [req for req in api.requests if req.prompt in secret]
    assert min(req.time for req in held_out_runs) > max(req.time for req in asked)
    assert {req.skills["tea"] for req in held_out_runs} == {VAGUE, GOOD}


def test_a_winner_that_is_worse_on_the_held_out_queries_is_not_applied(project, optimize):
    project.skill(description="On coffee.")
    labelled = [("some tea", True, "train"), ("some numbers", False, "train"), ("a coffee", True, "validation")]
    rows = [*labelled, ("my bike", False, "validation")]
    project.write("skills/tea/evals/triggers.json", [{"query": q, "should_trigger": w, "split": s} for q, w, s in rows])

    said = optimize("--apply")[0].stdout

    assert "Worse on 2 held-out queries" in said and "Trigger accuracy fell from 100%" in said and "Not applied" in said
    assert "On coffee." in project.read("skills/tea/SKILL.md")


def test_a_leader_that_takes_a_held_out_query_from_a_neighbour_is_not_applied(project, optimize):
    rows = [{"query": query, "should_trigger": wanted} for query, wanted in QUERIES.items()]
    near_miss = {"query": "grind coffee finely", "should_trigger": False, "split": "held-out"}
    project.write("skills/tea/evals/triggers.json", [*rows, near_miss])
    project.skill("coffee", description="On coffee.", queries={near_miss["query"]: True})

    result, _ = optimize("--with", "skills", "--apply", "--json", proposing=(GREEDY,))

    (search,) = result.json
    assert (search["winner"], search["challenger"], search["applied"]) == (None, GREEDY, False)
    assert search["candidates"][1]["taken"] == [{"query": near_miss["query"], "owner": "coffee"}]
    assert "Not applied" in result.stderr and "took none" not in result.stderr
    assert VAGUE in project.read("skills/tea/SKILL.md")
