"""A pin is compared with only where the same thing was measured, and says what it no longer guards."""

import json

import pytest

from tests.support.project import case

SCRIPT = {"type": "script", "command": "sh evals/check.sh", "text": "is checked"}


def has(value, text="is right"):
    return {"type": "contains", "value": value, "text": text}


def cases(**edits):
    """Three cases with no ids, the last of which is known to fail."""
    usual = {
        "leaf": {"prompt": "Which leaf?", "assertions": [has("oolong"), has("Brew", "is an order")]},
        "heat": {"prompt": "How hot?", "assertions": [has("85"), SCRIPT]},
        "cup": {"prompt": "Which cup?", "assertions": [has("porcelain")]},
    }
    edited = {name: edits.get(name, {}) for name in {**dict.fromkeys(edits), **usual}}
    return [{"name": name, **usual.get(name, {}), **edit} for name, edit in edited.items() if edit is not None]


@pytest.fixture
def gate(project):
    """Pins a skill, and returns the gate against that pin."""
    project.skill(body="Brew oolong at 85.", cases=cases())
    project.write("skills/tea/evals/check.sh", "true")
    run = ("run", "skills", "--agent", "cmd:cat", "--runs", 1, "--no-baseline", "--json")
    project.cli(*run)
    project.cli("pin", "skills/tea")

    def gate(*options, code=0):
        result = project.cli(*run, "--strict", *options, code=code)
        [found] = result.json
        named = [item for finding in found["findings"] if finding["kind"] == "pin_stale" for item in finding["items"]]
        assert all(item in result.stderr for item in named[:3])
        return found, named, result.stderr

    return gate


def test_a_stricter_check_on_the_same_skill_is_named_and_is_no_regression(project, gate):
    project.skill(body="Brew oolong at 85.", cases=cases(leaf={"assertions": [has("sencha"), has("Brew", "renamed")]}))
    project.write("skills/tea/evals/check.sh", "false")

    found, named, said = gate("--timeout", 99)

    assert named == [
        "leaf: for “is right”, the assertion changed",
        "heat: for “is checked”, the file evals/check.sh changed",
    ]
    assert (found["regression"]["change"], found["regression"]["cases"]) == (0, 3)
    assert "--timeout differs" in said
    [compared] = project.cli("compare", project.iteration(1), project.iteration(2), "--json").json
    assert (compared["pass_rate"]["change"], compared["broken"], compared["differences"]) == (0, [], named)


def test_an_edit_of_the_suite_does_not_hide_a_broken_skill(project, gate):
    project.skill(body="Brew mint at 85.", cases=cases(leaf={"assertions": [has("at")]}, cup=None))
    _, named, said = gate()
    assert named == [
        "leaf: for “is right”, the assertion changed",
        "leaf: “is an order” was removed",
        "cup: the case was removed",
    ]
    assert "Pin again once they pass" in said

    project.skill(body="Brew mint at 85.", cases=cases(leaf={"prompt": "Which leaf, please?"}))
    found, named, _ = gate(code=1)
    assert named == ["leaf: the prompt changed"]
    assert (found["gate"]["basis"], found["gate"]["reasons"]) == (
        ["pin", "absolute"],
        ["Case “leaf” failed “is right” in 1 of 1 run."],
    )

    (project.root / "skills/tea/evals/evals.json").unlink()
    project.skill("coffee", cases=[case(1)])
    refused = project.cli("run", "skills", "--agent", "cmd:cat", "--runs", 1, "--strict", code=3)
    assert "the suite that it pins is gone" in refused.stderr


def test_a_case_is_followed_when_it_moves_and_one_left_out_is_not_called_removed(project, gate):
    project.skill(body="Brew oolong.", cases=cases(first={"prompt": "Hello?", "assertions": [has("Brew")]}))

    found, named, _ = gate(code=1)

    assert named == ["first: the case is new"]
    assert [(item["case"], item["outcome"]) for item in found["regression"]["confirmations"]] == [("heat", "confirmed")]
    _, named, said = gate("--case", "leaf")
    assert (named, "It does not cover the 3 cases left out." in said) == ([], True)


def test_a_pin_without_fingerprints_still_guards_and_says_what_it_cannot_show(project, gate):
    pin = project.read("skills/tea/evals/pin.json")
    pin = {key: value for key, value in pin.items() if key not in ("queries", "staged", "settings", "models_seen")}
    pin["cases"] = {key: {"input_hash": was["input_hash"], "runs": was["runs"]} for key, was in pin["cases"].items()}
    project.write("skills/tea/evals/pin.json", json.dumps(pin))
    project.skill(body="Brew mint at 85.")

    found, named, _ = gate(code=1)

    assert (found["gate"]["basis"], found["regression"]["cases"]) == (["pin"], 3)
    assert named == ["heat: the pin is too old to show whether its typed checks were edited"]


def test_a_check_that_was_weakened_since_the_old_version_is_named(project):
    project.write("shared/check.sh", "true")
    project.write("shared/menu.txt", "oolong")
    outside = {"files": ["../../shared/menu.txt"], "assertions": [{**SCRIPT, "command": "sh ../../shared/check.sh"}]}
    project.skill(body="Brew oolong at 85.", cases=cases(heat=outside), queries={"Tea?": True, "Coffee?": False})
    project.commit()
    edited = cases(
        first={"prompt": "Hello?"},
        leaf={"assertions": [has("mint"), has("Brew", "is an order")]},
        heat=outside,
        cup=None,
    )
    project.skill(body="Brew mint at 85.", cases=edited, queries={"Coffee?": False})

    run = ("run", "skills", "--agent", "cmd:cat", "--runs", 1, "--no-triggers", "--no-confirm", "--json")
    result = project.cli(*run, "--baseline", "HEAD")

    [named] = [finding["items"] for finding in result.json[0]["findings"] if finding["kind"] == "suite_edited"]
    assert named == [
        "leaf: for “is right”, the assertion changed",
        "cup: the case was removed",
        "“Tea?”: the query was removed",
    ]
    assert named[0] in result.stderr


@pytest.mark.parametrize(("body", "runs", "state"), [("Brew an oolong.", 1, "held"), ("Brew mint.", 2, "broken")])
def test_without_strict_or_a_baseline_a_loss_against_the_pin_gets_the_runs_that_can_show_it(project, body, runs, state):
    project.skill(cases=[case(number, prompt=f"Day {number}") for number in (1, 2, 3)])
    run = ("run", "skills", "--agent", "cmd:cat", "--no-baseline", "--json")
    project.cli(*run)
    project.cli("pin", "skills/tea")
    project.skill(body=body)

    [found] = project.cli(*run).json

    assert (len(found["runs"]), found["status"]["state"]) == (3 * runs, state)
