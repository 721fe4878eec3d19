"""`--dry-run` gives what a benchmark is likely to buy, and the most that it can."""

import random

import pytest

from skill_evals.analysis.gate.pin import make_pin
from skill_evals.analysis.sampling.forecast import replay
from skill_evals.analysis.sampling.most import still_open
from skill_evals.records import StoredRun, Version
from skill_evals.settings import Thresholds
from tests.support import results as stored
from tests.support.project import case
from tests.support.states import AGENT, GOOD, cases

GATE = ("--baseline", "old", "--strict")


@pytest.fixture
def command(project):
    project.write("old/SKILL.md", f"---\nname: tea\ndescription: Advice on tea.\n---\n{GOOD}\n")
    project.skill(body=f"{GOOD} Gently.", cases=cases(), queries={"Which coffee?": False})
    return "run", "skills", "--agent", project.agent(AGENT)


def estimate(project, *command):
    (found,) = project.cli(*command, "--dry-run", "--json").json
    return found


def bought(project, *command, code=0):
    log = project.root / "workspaces/tea/costs.jsonl"
    before = log.read_text().count("\n") if log.exists() else 0
    project.cli(*command, code=code)
    return log.read_text().count("\n") - before


@pytest.mark.slow
@pytest.mark.parametrize("options", [(), ("--runs", 2), GATE, ("--no-baseline",), ("--reuse", *GATE)], ids=str)
def test_a_steady_skill_buys_just_what_its_last_results_make_likely(project, command, options):
    project.cli(*command, *options)
    project.skill(body=f"{GOOD} Slowly.")

    found = estimate(project, *command, *options)
    runs = bought(project, *command, *options)

    assert found["likely_case_runs"] + found["likely_query_runs"] == runs
    assert found["likely_cost_usd"] == pytest.approx(0.01 * runs)
    assert found["cost_usd"] == pytest.approx(0.01 * (found["case_runs"] + found["query_runs"]))
    assert found["cost_usd"] >= found["likely_cost_usd"]
    for again in ("--resume", "--reuse"):
        nothing = estimate(project, *command, *options, again)
        assert [nothing[key] for key in ("likely_cost_usd", "cost_usd", "confirmation_runs")] == [0, 0, 0]


@pytest.mark.slow
def test_a_resumed_estimate_is_of_what_is_left(project, command):
    first = bought(project, *command, "--no-triggers", "--budget", 0.05, code=3)
    found = estimate(project, *command, "--resume")
    assert (found["stored_runs"], found["case_runs"]) == (first, 24 - first)
    assert found["likely_case_runs"] == bought(project, *command, "--resume")


@pytest.mark.parametrize(
    ("options", "arms"),
    [
        ((), "with the skill and without the skill"),
        (GATE, "with the skill and on the old version"),
        (("--no-baseline",), "with the skill"),
    ],
)
def test_the_text_names_the_arms_in_words(project, command, options, arms):
    assert f"; {arms}\n" in project.cli(*command, *options, "--dry-run").stdout


def test_a_resumed_estimate_names_only_the_unfinished_cases(project):
    project.skill(cases=[case("done"), case("left", prompt="Fail.")])
    agent = project.agent("print('oolong'); sys.exit('Fail' in prompt)")
    command = ("run", "skills", "--agent", agent, "--runs", 1, "--retries", 0)
    project.cli(*command, code=3)
    assert estimate(project, *command)["cases"] == ["done", "left"]
    assert "2 case runs: case left;" in project.cli(*command, "--resume", "--dry-run").stdout


def test_the_text_gives_the_likely_cost_the_most_and_what_confirmation_adds(project, command):
    text = project.cli(*command, *GATE, "--dry-run", "--budget", 5).stdout
    assert "likely 2 of at most 24 case runs" in text
    assert "likely about $0.80 and 2 min, and at most $9.60" in text
    assert "up to 82 runs ($32.80) more to confirm it, for a total of at most $42.40" in text
    assert "The budget of $5.00 covers the likely cost, but not the highest possible." in text


def drawn_manifest(draw):
    size = draw.randint(1, 4)
    pin = make_pin(stored.results(*[(" ".join("1" * draw.randint(1, 3)), "")] * size, baseline=None))
    against = draw.choice(
        [
            {"baseline_arm": "without_skill", "sampling": "rounds"},
            {"baseline_arm": "old_skill", "sampling": draw.choice(["rounds", "lazy", "fixed"])},
            {"baseline_arm": None, "sampling": "lazy"},
            {
                "baseline_arm": None,
                "sampling": "lazy",
                "pin": pin,
                "old_version": draw.choice([None, Version(hash="old")]),
            },
        ]
    )
    options = {
        "strict": draw.random() < 0.7,
        "max_runs": draw.choice([1, 2, 6]),
        "frontmatter_changed": draw.random() < 0.5,
        "thresholds": Thresholds(min_pass_rate=draw.choice([None, 0.5])),
    }
    suite = [("1", "", {"should_trigger": draw.choice([None, None, True])}) for _ in range(size)]
    return stored.results(*suite, queries=[(True, []), (False, [])], runs=3).manifest.model_copy(
        update=against | options
    )


@pytest.mark.parametrize("seed", range(150))
def test_no_results_make_a_design_buy_more_than_the_most(seed):
    draw = random.Random(seed)
    manifest = drawn_manifest(draw)
    chances = {"with_skill": draw.choice([0, 0.3, 0.6]), "old_skill": draw.choice([0.7, 1]), "without_skill": 0.2}

    def make(place, purpose):
        item, arm, number = place
        mark = str(int(draw.random() < chances[arm]))
        run = stored.run(str(item), arm, number, mark, purpose=purpose, triggered=draw.choice([(), ("tea",)]))
        if isinstance(item, int):
            return StoredRun(run.id, run.record.model_copy(update={"case": None, "query": item}))
        return run

    most = still_open(manifest, {})
    made = replay(manifest, make)

    requested = {place for place, run in made.items() if run.record.purpose == "requested"}
    assert requested <= set(most.requested)
    assert len(made) - len(requested) <= sum(allowance.runs for allowance in most.confirmation)
