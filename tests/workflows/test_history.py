import json
import shutil

import pytest

from tests.support.project import case


def test_history_and_compare_follow_the_files(project):
    project.skill(cases=[case(1), case(2)], queries={"tea": True})
    assert "No iterations yet" in project.cli("history").stderr
    run = ("run", "skills", "--agent", project.agent(), "--runs", 2)
    project.cli(*run)
    assert len(project.cli("history", "--json").json[0]["iterations"]) == 1
    project.skill(body="Brew mint.")
    project.cli(*run, "--model", "other")

    commands = [project.start("history", "skills", "--json", *more) for more in ((), ("--rebuild",), ())]
    history, *others = (json.loads(command.communicate()[0])[0] for command in commands)

    assert others == [history, history]
    assert [(entry["pass_rate"], entry["lift"], entry["runs"]) for entry in history["iterations"]] == [
        (1, 1, 10),
        (0, 0, 10),
    ]
    assert [version["iterations"] for version in history["versions"]] == [1, 1]
    cost = pytest.approx(0.2)
    assert history["use_by_role"] == {
        "agent": {"requests": 20, "tokens": 2400, "known_tokens": 2400, "cost_usd": cost, "priced_cost_usd": cost}
    }
    project.write("workspaces/history.sqlite", "damaged" * 1000)
    assert project.cli("history", "--json").json == [history]

    compared = project.cli("compare", project.iteration(1), "skills/tea", "--json")
    assert compared.json[0]["pass_rate"] == {"a": 1, "b": 0, "change": -1}
    assert "model" in compared.stderr
    assert "oolong" in project.cli("compare", project.iteration(1), project.iteration(2)).stdout

    project.skill(cases=[case(1, {"type": "contains", "value": "idea"}), case(2)])
    project.cli("grade", "skills/tea")
    assert "Compare scores only where Suite is the same" in project.cli("history").stdout
    shutil.rmtree(project.iteration(1))
    assert [(e["name"], e["pass_rate"]) for e in project.cli("history", "--json").json[0]["iterations"]] == [
        ("iteration-2", 0.5)
    ]


def test_an_advisory_suite_becomes_stable_enough_to_gate(project):
    project.skill(cases=[case(1)], body="Brew mint.", advisory=True)
    run = ("run", "skills", "--agent", project.agent(), "--runs", 1, "--no-baseline", "--strict")
    project.cli(*run)
    project.skill()
    project.cli(*run)
    for number in (3, 4, 5):
        shutil.copytree(project.iteration(2), project.iteration(number))
    assert "not yet stable enough to gate: the gate would have passed its last 4" in project.cli("history").stdout
    project.cli(*run)
    assert "is stable enough to gate" in project.cli("history").stdout
