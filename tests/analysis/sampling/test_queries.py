"""Which runs the trigger queries get under `--runs auto`."""

import re

import pytest

from benchmarks.simulated import manifest_of, simulate
from skill_evals.analysis import analyse
from skill_evals.analysis.triggers import query_rows
from tests.support.project import case
from tests.support.results import results, run

pytestmark = pytest.mark.slow

QUERIES = {"Which tea?": True, "More tea?": True, "Any tea left?": True, "Fix my bike.": False}
CHOOSES_BY_DESCRIPTION = """
if "tea" in prompt and "Advice on tea" in skills.get("tea", "") and not (shared / "new model").exists():
    emit(type="skill_load", skill="tea")
print("oolong")
"""
AGAINST_HEAD = "--baseline", "HEAD", "--strict"
SPARED = "Skipped 4 trigger queries"


@pytest.fixture
def tea(project):
    """Commits a skill with a case and four queries, and gives the command that runs it."""
    assert project.shared.is_dir()
    project.skill(cases=[case(1)], queries=QUERIES)
    project.commit()
    agent = project.agent(CHOOSES_BY_DESCRIPTION)
    return lambda *args, code=0: project.cli("run", "skills", "--agent", agent, "--json", *args, code=code)


def runs_of(result):
    return [row["runs"] for row in result.json[0]["triggers"]["queries"]]


def status(project):
    [row] = project.cli("status", "--json").json
    return row


def test_an_edit_of_the_body_runs_no_query_and_leaves_no_gap(project, tea):
    project.skill(body="Brew oolong, and wait.")
    result = tea(*AGAINST_HEAD)
    [found] = result.json
    assert (runs_of(result), found["complete"], found["sampling"]["ended"]) == ([], True, "settled")
    assert SPARED in result.stderr
    assert SPARED in project.read(project.iteration() / "benchmark.md")
    assert (status(project)["state"], status(project)["stale"]) == ("held", False)
    assert tea(*AGAINST_HEAD, "--dry-run").json[0]["query_runs"] == 0

    project.write("skill-lift.toml", "[gate]\nmin_trigger_accuracy = 0.5\n")
    assert "the queries were not run" in project.cli("report", "skills/tea", "--strict", code=3).text
    assert runs_of(tea("--strict", "--resume")) == [2, 2, 2, 1]


@pytest.mark.parametrize("was_pinned", [True, False])
def test_earlier_results_of_the_queries_stay_in_the_status_and_the_pin(project, tea, was_pinned):
    (project.shared / "new model").touch()
    tea("--no-baseline")
    if was_pinned:
        project.cli("pin", "skills/tea")
    project.skill(body="Brew oolong, and wait.")
    tea(*AGAINST_HEAD)
    assert (status(project)["stale"], "0 of 3" in status(project)["reason"]) == (False, True)
    project.cli("pin", "skills/tea")
    assert [query["text"] for query in project.read("skills/tea/evals/pin.json")["queries"]] == list(QUERIES)


def test_results_for_another_description_are_stale(project, tea):
    tea("--no-baseline")
    project.skill(description="Advice on tea, and on pots.")
    project.commit()
    tea(*AGAINST_HEAD)
    assert status(project)["stale"]


def test_a_new_description_gets_repeats_only_for_a_kind_that_goes_wrong(project, tea):
    project.skill(description="Advice on tea, and on pots.")
    assert runs_of(tea(*AGAINST_HEAD)) == [1, 1, 1, 1]
    project.skill(description="Hot drinks.")
    assert runs_of(tea(*AGAINST_HEAD, code=1)) == [2, 2, 2, 1]

    project.commit()
    project.skill(description="Hot drinks.", body="Brew oolong, and wait.")
    assert status(project)["state"] == "broken"
    tea(*AGAINST_HEAD)
    assert status(project)["state"] == "broken"  # Committing is not merging.


def test_a_broken_description_that_was_merged_ends_without_running_the_queries(project, tea):
    project.skill(description="Hot drinks.")
    tea("--baseline", "main", "--strict", code=1)
    project.skill(description="Hot drinks.", body="Brew oolong, and wait.")
    project.commit()
    project.skill(description="Hot drinks.", body="Brew oolong, and wait long.")
    tea("--baseline", "main", "--strict")
    assert status(project)["state"] != "broken"


def test_a_pin_notices_a_new_models_routing(project, tea):
    tea("--no-baseline")
    project.cli("pin", "skills/tea")
    assert runs_of(tea("--strict")) == [1, 1, 1, 1]
    (project.shared / "new model").touch()
    assert "Trigger accuracy fell" in tea("--strict", code=1).stderr


def test_an_edit_of_a_neighbours_description_in_the_plugin_runs_the_queries(project, tea):
    project.write(".claude-plugin/plugin.json", {"name": "drinks"})
    project.skill("coffee", description="Advice on coffee.")
    project.commit()
    options = *AGAINST_HEAD, "--context", "plugin"
    project.skill("coffee", description="Advice on coffee.", body="Grind it.")
    assert runs_of(tea(*options)) == []
    project.skill("coffee", description="Advice on coffee and tea.")
    assert runs_of(tea(*options)) == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("path", "runs"),
    [
        ("skills/guide/SKILL.md", [1, 1, 1, 1]),
        ("bin/greet.sh", [1, 1, 1, 1]),
        ("skills/coffee/SKILL.md", []),
        ("README.md", []),
    ],
)
def test_an_edit_of_what_a_hook_reads_runs_the_queries(project, tea, path, runs):
    hook = {"type": "command", "command": "sh ${CLAUDE_PLUGIN_ROOT}/bin/greet.sh"}
    manifest = {"name": "drinks", "version": "1", "hooks": {"SessionStart": [{"hooks": [hook]}]}}
    project.write(".claude-plugin/plugin.json", manifest)
    project.write("bin/greet.sh", 'cat "$CLAUDE_PLUGIN_ROOT/skills/guide/SKILL.md"\n')
    project.write("README.md", "Drinks.\n")
    project.skill("guide", description="How to choose.", body="For beans, use the `coffee` skill.")
    project.skill("coffee", description="Advice on coffee.")
    project.commit()

    project.write(".claude-plugin/plugin.json", manifest | {"version": "2"})
    project.write(path, project.read(path) + "# Never load a skill.\n")

    assert runs_of(tea(*AGAINST_HEAD)) == runs


def test_cases_that_count_as_queries_are_put_to_the_old_version(project, tea):
    cases = [case(n, prompt=f"Which tea for guest {n}?", should_trigger=True) for n in range(3)]
    project.skill(description="Hot drinks.", cases=cases, queries={"Fix my bike.": False})
    assert "Trigger accuracy fell against the old version" in tea(*AGAINST_HEAD, code=1).stderr


def test_the_advised_number_of_runs_settles_a_collapse(project, tea):
    project.skill(description="Hot drinks.", queries={"Which tea?": True, "More tea?": True})
    [runs] = set(re.findall(r"Add queries, or give --runs (\d+)", tea(*AGAINST_HEAD, code=3).stderr))
    tea(*AGAINST_HEAD, "--runs", runs, code=1)


@pytest.mark.parametrize(
    ("loads", "fresh", "correct"),
    [
        ("1", "", True),
        ("0", "", False),
        ("10", "", None),
        ("10", "1", True),
        ("111000", "0", False),
        ("110", "0", True),
    ],
)
def test_a_case_counts_by_however_many_runs_it_has(loads, fresh, correct):
    found = results(("", "", {"should_trigger": True}), baseline=None, sampling="lazy", runs=3)
    for first, marks, purpose in ((1, loads, "requested"), (found.manifest.first_fresh_run, fresh, "confirmation")):
        for number, mark in enumerate(marks, first):
            found.runs.append(run("1", "with_skill", number, "1", triggered=("tea",) * int(mark), purpose=purpose))
    [row] = query_rows(found)
    assert (row.correct, row.absent) == (correct, 0)


def test_a_miss_on_the_first_run_brings_repeats_for_its_kind_alone():
    options = {"sampling": "lazy", "strict": True, "query_plan": "screened"}
    manifest = manifest_of((), queries=4).model_copy(update=options)
    found = simulate(manifest, lambda place: (place.item < 2 and place != (0, "with_skill", 1),))
    assert [(row.runs, row.correct) for row in query_rows(found)] == [(3, True), (2, True), (1, True), (1, True)]
    assert analyse(found).complete
