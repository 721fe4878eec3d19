"""What format 1 left out, or kept as a sentence, is made explicit as it is read."""

import json

import pytest

from skill_evals.store.iteration import Iteration
from tests.support import states
from tests.support.project import ROOT

FIRST = json.loads((ROOT / "tests/fixtures/formats/1/results/tea/iteration-1/iteration.json").read_bytes())


def read(folder, **fields):
    (folder / "iteration.json").write_text(json.dumps(FIRST | fields), encoding="utf-8")
    return Iteration(folder).manifest()


@pytest.mark.parametrize(
    ("message", "kind", "cause"),
    [
        ("The budget of $1.00 ran out: $0.90 is spent. Go on.", "budget", "The budget of $1.00 ran out"),
        ("Interrupted. Finished runs are kept.", "interrupted", "Interrupted"),
        ("claude has reached a usage limit. Nothing more.", "usage_limit", "claude has reached a usage limit"),
        ("Grading ended early. Run it again.", "grading", "Grading ended early"),
        ("The key was refused", "error", "The key was refused"),
    ],
)
def test_a_stop_gets_its_kind(tmp_path, message, kind, cause):
    manifest = read(tmp_path, stopped=message)

    assert (manifest.stop.kind, manifest.stop.cause, manifest.stopped) == (kind, cause, message)


def test_an_iteration_keeps_its_rule_of_confirmation_and_its_notes(tmp_path):
    manifest = read(tmp_path, notes=["A note.", "Not graded again: case 1 (one) is no longer in the suite."])

    assert (manifest.confirmation, manifest.notes, len(manifest.not_regraded)) == ("fixed", ("A note.",), 1)
    assert read(tmp_path, confirmation="sequential").confirmation == "sequential"


def test_a_pass_in_doubt_is_told_from_other_notes(project):
    project.skill(cases=states.cases())
    project.cli("run", "skills", "--agent", "cmd:cat", "--runs", 1)
    path = project.iteration() / "eval-1/with_skill/run-1/grading.json"
    doubt = "“No secret” passed without reading the untouched notes.txt."
    project.write(path, project.read(path) | {"notes": [doubt]})

    (report,) = project.cli("report", "skills/tea", "--json").json

    assert [each["items"] for each in report["findings"] if each["kind"] == "unread_files"] == [[f"{doubt} (1 run)"]]


def test_a_matrix_that_did_not_record_itself_still_shows_its_break(project):
    project.skill(cases=states.cases())
    agent = project.agent("print(prompt if os.environ['SKILL_LIFT_MODEL'] == 'old' else 'no idea')")
    project.cli("run", "skills", "--agent", agent, "--model", "old", "--model", "new")
    for number in (1, 2):
        path = project.iteration(number) / "iteration.json"
        kept = {key: value for key, value in project.read(path).items() if key in FIRST}
        project.write(path, kept | {"format_version": 1})

    (row,) = project.cli("status", "--json").json

    assert (row["state"], row["reason"]) == ("broken", "The pass rate fell from 100% on old to 0% on new.")


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"format_version": 3}, "written by a newer skill-lift"),
        ({"dependencies": {"cases": 1}}, "a part of it is missing or damaged"),
        ({"runs": "many"}, "runs: Input should be a valid integer"),
    ],
)
def test_what_cannot_be_upgraded_is_named(project, fields, said):
    project.write("results/iteration-1/iteration.json", FIRST | fields)

    error = project.cli("report", "results/iteration-1", code=2).stderr

    assert "iteration.json: " in error and said in error
