import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skill_evals.analysis.agreement import calibration, kappa, kappa_interval
from tests.support.project import case
from tests.support.schemas import validator
from tests.support.scripted_judge import judge

pytestmark = pytest.mark.slow

ASSERTION = "Recommends oolong"


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=60))
def test_kappa_agrees_with_scikit_learn(pairs):
    from sklearn.metrics import cohen_kappa_score

    if len({value for pair in pairs for value in pair}) == 1:
        assert (kappa(pairs), kappa_interval(pairs)) == (None, None)
    else:
        assert kappa(pairs) == pytest.approx(cohen_kappa_score(*zip(*pairs, strict=True)), abs=1e-9)
        low, high = kappa_interval(pairs)
        assert low - 1e-4 <= kappa(pairs) <= high + 1e-4


@pytest.mark.parametrize("accuracy", [0.6, 0.9, 0.98])
def test_the_interval_covers_the_true_kappa(accuracy):
    chance = random.Random(1)
    covered = 0
    for _ in range(200):
        labels = [chance.random() < 0.5 for _ in range(30)]
        low, high = kappa_interval([(label, label == (chance.random() < accuracy)) for label in labels])
        covered += low <= 2 * accuracy - 1 <= high
    assert covered >= 182


@pytest.mark.parametrize(
    ("judged", "trust"),
    [
        ([(True, True, True), (False, False, False)] * 6, "unproven"),
        ([(True, True, True), (False, False, False)] * 15, "trusted"),
        ([(True, True, True)] * 30, "unproven"),
        ([(True, True, True), (False, True, True)] * 15, "untrusted"),
        ([(True, None, None), (False, None, None), (True, True, True)] * 10, "untrusted"),
    ],
)
def test_trust_needs_evidence(judged, trust):
    assert calibration("judge", judged, from_checks=False).trust == trust


def test_labels_outlive_the_workspace_and_serve_another_judge(project, serve):
    def by_model(req):
        lenient = req.body["model"] == "claude-haiku-4-5"
        return judge(lambda assertion, work: lenient or "oolong" in work)(req)

    project.use_api(serve(by_model))
    project.skill(cases=[case(n, ASSERTION, prompt=f"brew {n}") for n in range(6)])
    project.cli("run", "skills", "--agent", project.agent(), "--runs", 1)
    assert "no labels yet" in project.cli("calibrate", "skills/tea", code=2).stderr

    project.cli("calibrate", "skills/tea", "--sheet", "sheet.json", "--sample", 11)
    sheet = project.read("sheet.json")
    assert [row["passed"] for row in sheet] == [None] * 11
    assert not any(word in str(sheet) for word in ("with_skill", "without_skill", "Scripted evidence"))
    project.write("sheet.json", [sheet[0] | {"passed": "maybe"}])
    assert "row 1, passed" in project.cli("calibrate", "skills/tea", "--labels", "sheet.json", code=2).stderr
    project.write("sheet.json", [row | {"passed": "oolong" in row["work"]} for row in sheet])
    project.cli("calibrate", "skills/tea", "--labels", "sheet.json")
    last = "n" if sum("oolong" in row["work"] for row in sheet) == 6 else "y"
    typed = project.cli("calibrate", "skills/tea", "--sample", 5, "--json", stdin=f"{last}\n")

    assert "1 of 1" in typed.stderr
    assert [typed.json[0][key] for key in ("labels", "kappa", "self_agreement")] == [12, 1, 1]
    project.cli("run", "skills", "--agent", project.agent(), "--runs", 1, "--case", 1)
    assert "1.00" in project.read(project.iteration(2) / "benchmark.md")

    (project.root / "workspaces").rename(project.tmp / "gone")
    (other,) = project.cli("calibrate", "skills/tea", "--judge-model", "claude-haiku-4-5", "--json").json
    assert [other[key] for key in ("agreement", "kappa", "false_passes", "false_fails", "trust")] == [
        0.5,
        0,
        6,
        0,
        "untrusted",
    ]
    for name in ("labels", "calibration"):
        validator(name).validate(project.read(f"skills/tea/evals/{name}.json"))
    assert project.cli("check", "skills", "--json").json[0]["cases"] == 6


def test_a_judge_that_changes_its_mind_is_seen(project, serve):
    seen = set()

    def fickle(assertion, work):
        first_time = work not in seen
        seen.add(work)
        return first_time

    project.use_api(serve(judge(fickle)))
    project.skill(cases=[case(1)])
    project.cli("run", "skills", "--agent", project.agent(), "--runs", 1)
    (found,) = project.cli("calibrate", "skills/tea", "--from-checks", "--json").json
    assert [found[key] for key in ("source", "labels", "false_passes", "self_agreement")] == ["checks", 2, 1, 0]


def test_a_sheet_shows_the_inputs_hides_the_arm_and_tells_work_apart(project, serve):
    project.use_api(serve(judge(lambda *_: True)))
    project.skill(cases=[case(1, ASSERTION, files=["evals/menu.txt"], expected_output="A dark tea")])
    project.write("skills/tea/evals/menu.txt", "Monday: sencha")
    agent = project.agent("""
        if skills:
            emit(type="tool_call", id="1", name="Read", input={"path": ".agents/skills/tea/notes.md"})
        emit(type="tool_call", id="2", name="Bash", input={"command": "ls" if skills else "rm -r ."})
        pathlib.Path("cup.bin").write_bytes(b"\\0")
        print("oolong")
    """)
    project.cli("run", "skills", "--agent", agent, "--runs", 1)

    project.cli("calibrate", "skills/tea", "--sheet", "sheet.json")

    sheet = project.read("sheet.json")
    assert sorted("rm -r" in row["work"] for row in sheet) == [False, True]
    assert all("Monday: sencha" in row["given"] and "A dark tea" in row["given"] for row in sheet)
    assert not any(word in str(sheet) for word in ("with_skill", "without_skill", ".agents"))
    assert project.read(sheet[0]["work"].rpartition("[open ")[2][:-1]) == "\0"

    project.write("sheet.json", [row | {"passed": "rm -r" not in row["work"]} for row in sheet])
    project.cli("calibrate", "skills/tea", "--labels", "sheet.json")
    (report,) = project.cli("report", "skills/tea", "--json").json
    assert report["judging"]["calibration"]["labels"] == 2
    project.write("skills/tea/evals/menu.txt", "Monday: mint")
    assert "input files that the suite no longer has" in project.cli("calibrate", "skills/tea", code=2).stderr


def test_editing_a_rubric_does_not_change_what_was_labelled(project, serve):
    project.use_api(serve(judge(lambda *_: True)))
    rubric = {"type": "rubric", "text": "Tone", "pass_mark": 70, "sections": ["Warmth"]}
    for assertions in ([rubric], [rubric | {"pass_mark": 95}, ASSERTION]):
        project.skill(cases=[case(1, *assertions)])
        project.cli("run", "skills", "--agent", project.agent(), "--runs", 1, "--no-baseline")
        project.cli("calibrate", "skills/tea", "--sample", 1, stdin="y\n")
    (labelled,) = project.read("skills/tea/evals/labels.json")["cases"].values()
    assert [check.get("pass_mark") for check in labelled["assertions"]] == [70, None]
