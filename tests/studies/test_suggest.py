import json

import pytest

from tests.support.project import case
from tests.support.schemas import validate_workspace
from tests.support.scripted_api import Error
from tests.support.scripted_judge import edit, structured

pytestmark = pytest.mark.slow

PROMPT = "What shall I brew on a rainy afternoon?"
SKILL = "---\r\nname: tea\r\ndescription: Advice on tea.\r\n---\r\nBrew mint.\r\nServe it hot. Serve it fast.\r\n"
SCRIPT = "import csv, sys\nrows = list(csv.reader(open(sys.argv[1])))\nprint(sum(float(row[2]) for row in rows))\n"


EDITS = [
    edit("Invented", "Brew coffee.", "Brew oolong."),
    edit("Name the tea", "Brew mint.\nServe it hot.", "Brew oolong.\nServe it hot."),
    edit("Ambiguous", "Serve it", "Pour it"),
    edit("Shout", "Brew mint.", "ALWAYS brew oolong."),
    edit("Bundle it", "fast.", "fast. Use scripts/sum.py.", new_files=[{"path": "scripts/sum.py", "content": SCRIPT}]),
]
WORSE = [
    edit("Escape", "fast.", "slow.", new_files=[{"path": "scripts/../../x.py", "content": ""}]),
    edit("Header", "Advice on tea.", "Advice on all."),
    edit("Overfit", "Brew mint.", f"If asked {PROMPT} say oolong."),
    edit("Answers", "x", "y", file="evals/evals.json"),
]


def test_suggest_try_and_apply(project, serve):
    replies = [WORSE, EDITS]
    project.use_api(api := serve(lambda req: structured(req, {"suggestions": replies.pop()})))
    project.skill(cases=[case(1, prompt=PROMPT), case(2), case(3, prompt="The hidden one", split="held-out")])
    skill = project.write("skills/tea/SKILL.md", SKILL)
    agent = project.agent(f"pathlib.Path(f'sum{{os.urandom(4).hex()}}.py').write_text({SCRIPT!r}); print(prompt)")
    assert "Run it first" in project.cli("suggest", "skills/tea", code=2).stderr
    project.cli("run", "skills", "--agent", agent, "--runs", 1, "--no-baseline")

    (found,) = project.cli("suggest", "skills/tea", "--json").json

    assert [each["title"] for each in found["suggestions"]] == ["Name the tea", "Bundle it"]
    assert len(found["dropped"]) == 3
    sent = json.loads(api.requests[0].prompt)
    assert sent["scripts_that_runs_keep_rewriting"] == [{"written_in": "2 of 2 runs", "example": SCRIPT}]
    assert sent["cases"][0]["failed_assertions"][0]["failed"] == "1 of 1 runs"
    assert "hidden one" not in api.requests[0].prompt
    assert "+Brew oolong." in project.cli("suggest", "skills/tea").stdout
    assert len(api.requests) == 1

    (trial,) = project.cli("suggest", "skills/tea", "--try", 1, "--agent", agent, "--json").json
    assert (trial["verdict"]["result"], trial["verdict"]["lift"]) == ("better", 1)
    assert skill.read_bytes() == SKILL.encode()
    assert not project.iteration(2).exists()
    validate_workspace(project.root / "workspaces")

    assert "unproven" not in project.cli("suggest", "skills/tea", "--apply", 1).stderr
    assert "unproven" in project.cli("suggest", "skills/tea", "--apply", 2).stderr
    assert "applied already" in project.cli("suggest", "skills/tea", "--apply", 2, code=2).stderr
    assert skill.read_bytes() == SKILL.replace("mint", "oolong").replace("fast.", "fast. Use scripts/sum.py.").encode()
    assert project.read("skills/tea/scripts/sum.py") == SCRIPT

    project.write(skill, SKILL)
    reviews = [{"run_id": f"eval-{n}-with_skill-run-1", "feedback": f"Too curt in {n}"} for n in (1, 3)]
    project.write(project.iteration() / "feedback.json", {"reviews": reviews, "status": "complete"})
    (found,) = project.cli("suggest", "skills/tea", "--json").json
    assert (found["suggestions"], len(found["dropped"])) == ([], 4)
    assert ("curt in 1" in api.requests[1].prompt, "curt in 3" in api.requests[1].prompt) == (True, False)


def test_what_a_trial_showed_is_neither_lost_nor_overstated(project, serve):
    edits = [edit("Harm", "oolong", "mint"), edit("Help", "Serve.", "Serve hot.")]
    project.use_api(serve(lambda req: structured(req, {"suggestions": edits})))
    project.skill(body="Brew oolong. Serve.", cases=[case(1), case(2, {"type": "contains", "value": "hot"})])
    project.cli("run", "skills", "--agent", "cmd:cat", "--runs", 1, "--no-baseline")
    project.cli("suggest", "skills/tea")
    assert "add --agent cmd:cat" in project.cli("suggest", "skills/tea", "--try", 1, code=2).stderr
    trial = ("suggest", "skills/tea", "--agent", "cmd:cat", "--runs", 4, "--try")

    project.cli(*trial, 1)
    project.cli(*trial, 1, "--budget", 0, code=3)
    project.cli(*trial, 2, "--case", 2)

    listed = " ".join(project.cli("suggest", "skills/tea").stdout.split())
    assert "Tried: Improved: " in listed and "on some cases only" in listed
    warning = project.cli("suggest", "skills/tea", "--apply", 1).stderr
    assert "did harm when it was tried. Broken: " in warning and "(trial-1)" in warning
    assert "unproven" in project.cli("suggest", "skills/tea", "--apply", 2).stderr


def test_a_command_that_is_stopped_still_prints_a_json_list(project, serve):
    project.use_api(serve(lambda req: Error(401)))
    project.skill(cases=[case(1)])
    project.cli("run", "skills", "--agent", "cmd:cat", "--runs", 1)
    for command in (["suggest"], ["calibrate", "--from-checks"]):
        assert project.cli(*command, "skills/tea", "--json", code=3).json == []


def test_feedback_on_an_error_is_read_and_a_case_held_out_since_is_not(project, serve):
    project.use_api(api := serve(lambda req: structured(req, {"suggestions": []})))
    cases = [case(1), case(2, prompt="crash"), case(3, prompt="The hidden one")]
    project.skill(cases=cases)
    agent = project.agent("sys.exit(1) if 'crash' in prompt else print('mint')")
    project.cli("run", "skills", "--agent", agent, "--runs", 1, "--retries", 0, "--no-baseline", code=3)
    review = {"run_id": "eval-2-with_skill-run-1", "feedback": "The script is broken"}
    project.write(project.iteration() / "feedback.json", {"reviews": [review]})
    project.skill(cases=[*cases[:2], cases[2] | {"split": "held-out"}])

    project.cli("suggest", "skills/tea")

    assert ("script is broken" in api.requests[0].prompt, "hidden one" in api.requests[0].prompt) == (True, False)
