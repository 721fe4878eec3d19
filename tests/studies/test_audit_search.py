"""The search of `--mutate`, on drawn grades."""

import random
from dataclasses import replace

import pytest

from benchmarks.mutation_simulation import SCENARIOS, Scenario, searched, simulate
from skill_evals.studies.audit.search import most_runs, search


@pytest.mark.slow
@pytest.mark.parametrize("scenario", [each for each in SCENARIOS if each.has_targets], ids=lambda each: each.label)
def test_it_finds_the_guarded_rules_at_a_quarter_of_the_runs(scenario):
    figures = simulate(scenario, trials=10)
    assert figures.meet_the_targets, figures


@pytest.mark.parametrize("seed", range(20))
def test_with_steady_grades_it_is_exact_whatever_the_map_says(seed):
    rng = random.Random(seed)
    rules = rng.randint(1, 20)
    scenario = Scenario("", "at random", rules=rules, guarded=rng.randint(0, min(rules, 4)), cases=rng.randint(1, 3))
    needs = scenario.needs(rng)
    links = replace(scenario, links=rng.choice(["none", "right", "wrong"])).map_of(needs, rng)

    found, runs = searched(rules, needs, 0, rng, links)

    assert set(found.guards) == {rule for assertions in needs.values() for needed in assertions for rule in needed}
    assert found.cleared_cases == set(needs)
    rng.shuffle(runs)
    assert search(rules, list(needs), links, runs) == found, "the order in which runs ended makes no difference"


@pytest.mark.parametrize("seed", range(10))
def test_a_case_that_is_a_coin_toss_ends_within_its_limit_and_guards_nothing(seed):
    found, runs = searched(12, {"0": [set(), set()]}, 0.5, random.Random(seed))

    assert len(runs) <= most_runs(12)
    assert not found.guards


def test_a_right_map_saves_runs():
    with_map, without = (simulate(Scenario("", flips=0, links=links), trials=2) for links in ("right", "none"))
    assert with_map.runs < 0.85 * without.runs
