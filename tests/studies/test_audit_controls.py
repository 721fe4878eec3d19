"""`audit` puts an empty answer, an echo and the solution through the real staging and the real graders."""

import pytest

from tests.support.project import case
from tests.support.schemas import validate_workspace
from tests.support.scripted_api import Error
from tests.support.scripted_judge import is_judge, judge, with_mapper

pytestmark = pytest.mark.slow

OOLONG = {"type": "contains", "value": "oolong"}
NO_MINT = {"type": "not_contains", "value": "mint"}
WROTE = {"type": "contains", "path": "pot.txt", "value": "oolong"}
BREWED = {"type": "tool_called", "tool": "brew"}
MOCK = {"commands": {"brew": [{"when": ".*", "output": "oolong"}]}}
POT = [{"path": "pot.txt", "content": "oolong"}]
ALWAYS = {"type": "script", "text": "Ends well", "command": "true"}
HAS_POT = {"type": "script", "text": "Has a pot", "command": 'test -f "$SKILL_LIFT_FOLDER/pot.txt"'}
ANSWER = {"answer": "Brew oolong."}
WRITE = {"command": "echo oolong > pot.txt"}

CASES = {
    "sound": (case(1, OOLONG, NO_MINT, solution=ANSWER), []),
    "only absences": (case(1, NO_MINT, {"type": "file_absent", "path": "x"}), ["passes_on_nothing"]),
    "only ceilings": (case(1, {"type": "tool_not_called", "tool": "Bash"}), ["passes_on_nothing"]),
    "a script that cannot fail": (case(1, ALWAYS), ["passes_on_nothing"]),
    "a fixture does the work": (case(1, HAS_POT, files=POT), ["passes_on_nothing"]),
    "setup does the work": (case(1, HAS_POT, setup="touch pot.txt"), ["passes_on_nothing"]),
    "a negative case": (case(1, NO_MINT, should_trigger=False), []),
    "the answer is in the prompt": (case(1, prompt="Is it oolong?"), ["passes_on_echo"]),
    "a claim is enough": (case(1, {"type": "regex", "pattern": "(?i)success"}), ["passes_on_echo"]),
    "a wrong answer": (case(1, solution={"answer": "Mint."}), ["solution_fails"]),
    "a command that writes": (case(1, WROTE, HAS_POT, solution=WRITE), []),
    "a command that prints": (case(1, solution={"command": "echo oolong"}), []),
    "the answer outranks what is printed": (case(1, OOLONG, NO_MINT, solution=ANSWER | {"command": "echo mint"}), []),
    "a command that fails": (case(1, solution=ANSWER | {"command": "exit 4"}), ["solution_fails"]),
    "a command after setup": (case(1, WROTE, setup="echo oolong > a", solution={"command": "cp a pot.txt"}), []),
    "a command with a mock": (case(1, WROTE, mocks=MOCK, solution={"command": "brew > pot.txt"}), []),
    "calls are left out": (case(1, OOLONG, BREWED, mocks=MOCK, solution=ANSWER), []),
    "a call must be made": (case(1, BREWED, mocks=MOCK), []),
    "a user is not asked": (case(1, user={"otherwise": "Yes."}, solution={"answer": "oolong, or not?"}), []),
    "two problems": (case(1, NO_MINT, solution={"answer": "mint"}), ["passes_on_nothing", "solution_fails"]),
}


def audited(project, *options, code=0):
    (found,) = project.cli("audit", "skills/tea", "--json", *options, code=code).json
    return found


def problems(found):
    return {each["id"]: each["problems"] for each in found["cases"]}


def test_each_kind_of_case_has_just_its_problems(project):
    project.skill(cases=[written | {"id": name} for name, (written, _) in CASES.items()])

    found = audited(project)

    assert problems(found) == {name: expected for name, (_, expected) in CASES.items()}
    assert found["complete"]
    assert [(rule["tested_by"], rule["guarded"]) for rule in found["rules"]] == [(None, None)]
    assert "audit" in validate_workspace(project.root / "workspaces/tea/audit-1")


def test_strict_fails_on_a_problem_and_the_summary_gives_its_remedy(project):
    project.skill(cases=[case("leaky", prompt="Is it oolong?"), case("wrong", solution={"answer": "Mint."})])

    shown = project.cli("audit", "skills/tea", "--strict", code=1).stdout

    assert shown.index("Take the answer out of the prompt") < shown.index("- leaky") < shown.index("- wrong")
    assert audited(project, "--case", "leaky")["cases"][0]["id"] == "leaky"


def test_the_judge_grades_the_controls_and_is_spared_where_a_typed_check_fails_them(project, serve):
    def decide(assertion, work):
        return {"Avoids mint": "mint" not in work, "Is done": "Done" in work}.get(assertion, "oolong" in work)

    project.use_api(api := serve(with_mapper(judge(decide))))
    cases = [case("absence", "Avoids mint"), case("claim", "Is done"), case("typed", OOLONG, "Is spared")]
    project.skill(cases=[*cases, case("sound", "Names oolong", solution=ANSWER)])

    found = audited(project)

    assert problems(found) == {"absence": ["passes_on_nothing"], "claim": ["passes_on_echo"], "typed": [], "sound": []}
    assert not any("Is spared" in request.prompt for request in filter(is_judge, api.requests))


def test_a_control_that_could_not_be_graded_is_no_clean_bill_and_is_tried_again(project, serve):
    is_down = True
    working = with_mapper(judge())
    project.use_api(serve(lambda request: Error(400) if is_down and is_judge(request) else working(request)))
    project.skill(cases=[case(1, "Avoids mint")])

    assert not audited(project, "--strict", code=3)["complete"]
    is_down = False
    assert problems(audited(project, "--strict", "--resume", code=1)) == {1: ["passes_on_nothing"]}


def test_a_setup_that_fails_is_not_the_solutions_fault(project):
    project.skill(cases=[case(1, setup="exit 9", solution=WRITE)])

    shown = project.cli("audit", "skills/tea", "--strict", code=3).stdout

    assert "exited with 9" in shown
    assert "No problem" not in shown and "solution fails" not in shown


def test_stored_runs_are_evidence_until_the_assertion_changes(project):
    never = {"type": "contains", "value": "sencha"}
    cases = [case("hard", never), case("solved", never, solution={"answer": "sencha"}), case("easy", OOLONG, NO_MINT)]
    project.skill(cases=cases)
    project.cli("run", "skills/tea", "--agent", project.agent(), "--runs", 2)

    found = audited(project, "--strict")

    assert problems(found) == {"hard": ["never_passed"], "solved": [], "easy": []}
    assert [each["findings"] for each in found["cases"][2]["assertions"]] == [[], ["passes_in_both"]]
    project.skill(cases=[case("hard", never | {"value": "assam"})])
    assert problems(audited(project)) == {"hard": []}


def test_no_agent_sees_a_solution_and_it_changes_no_pin(project):
    agent = project.agent("print(prompt, *(p.read_text() for p in pathlib.Path().rglob('*') if p.is_file()))")
    run = ("run", "skills/tea", "--agent", agent, "--runs", 1)
    project.skill(cases=[case(1)])
    project.cli(*run)
    project.cli("pin", "skills/tea")
    before = project.cli("status", "skills/tea", "--json").json

    project.write("skills/tea/answers/solve.sh", "echo oolong # PRIVATE-SCRIPT")
    project.skill(cases=[case(1, solution={"answer": "oolong PRIVATE-ANSWER", "command": "sh answers/solve.sh"})])

    assert project.cli("status", "skills/tea", "--json").json == before
    assert problems(audited(project, "--strict")) == {1: []}
    assert project.cli("status", "skills/tea", "--json").json == before
    project.cli(*run)
    stored = [path.read_bytes() for path in project.iteration(2).rglob("*") if path.is_file()]
    assert any(b"Brew oolong" in content for content in stored)
    assert not any(b"PRIVATE" in content for content in stored)


SOLVE = "echo oolong # PRIVATE"
FROM_THE_SKILL = '"$SKILL_LIFT_SKILL'
LAYOUTS = {
    "in the plugin": ({"../../solutions/solve.sh": SOLVE}, "sh solutions/solve.sh"),
    "in the plugin, under any name": ({"../../tools/make.sh": SOLVE}, "sh tools/make.sh"),
    "beside a tool of the plugin's": (
        {"../../tools/make.sh": SOLVE, "../../tools/lint.sh": "true", "../../agents/linter.md": "Run tools/lint.sh."},
        "sh tools/make.sh",
    ),
    "a folder that is copied": ({"golden/a.txt": SOLVE}, f'cp -r {FROM_THE_SKILL}/golden" . && sh golden/a.txt'),
    "read by its script": (
        {"evals/solve.sh": f'sh {FROM_THE_SKILL}"/key/a.txt', "key/a.txt": SOLVE},
        "sh evals/solve.sh",
    ),
    "named as the output is": ({"expected/order.txt": SOLVE}, f'sh {FROM_THE_SKILL}/expected/order.txt"'),
    "the skill's own data": ({}, f'cat {FROM_THE_SKILL}/data/menu.csv"'),
}
LISTS_ALL = "print(*(path.read_text() for path in pathlib.Path().rglob('*') if path.is_file()))"


@pytest.mark.parametrize(("files", "command"), LAYOUTS.values(), ids=LAYOUTS)
def test_agents_get_all_of_the_skill_and_none_of_the_solution(project, files, command):
    project.write(".claude-plugin/plugin.json", {"name": "kitchen"})
    skill = project.skill(body="Write order.txt, as expected.", cases=[case(1, solution={"command": command})])
    for name, text in {"references/menu.md": "See data/menu.csv.", "data/menu.csv": "oolong,4", **files}.items():
        project.write(skill / name, text)
    project.commit()

    project.cli("audit", skill, "--strict", "--context", "plugin")
    project.cli("run", skill, "--agent", project.agent(LISTS_ALL), "--runs", 1, "--context", "plugin")

    answers = "".join(path.read_text() for path in project.iteration().rglob("response.md"))
    assert "oolong,4" in answers and "PRIVATE" not in answers


def test_a_solution_takes_away_nothing_that_the_plugin_uses(project):
    project.write(".claude-plugin/plugin.json", {"name": "kitchen"})
    project.write("agents/brewer.md", "Run tools/brew.sh.")
    project.write("tools/brew.sh", "echo oolong # SHARED")
    skill = project.skill(cases=[case(1, solution={"command": "sh tools/brew.sh"})])
    project.commit()

    project.cli("run", skill, "--agent", project.agent(LISTS_ALL), "--runs", 1, "--context", "plugin")

    assert "SHARED" in project.read(project.iteration() / "eval-1/with_skill/run-1/outputs/response.md")


def test_an_old_version_is_not_given_the_solution_that_it_had(project):
    script = project.write(project.skill(cases=[case(1, solution={"command": "sh solve.sh"})]) / "solve.sh", SOLVE)
    project.commit()
    script.rename(project.skill(body="Oolong!", cases=[case(1, solution={"command": "sh evals/a.sh"})]) / "evals/a.sh")

    project.cli("run", "skills/tea", "--agent", project.agent(LISTS_ALL), "--runs", 1, "--baseline", "HEAD")

    answer = project.read(project.iteration() / "eval-1/old_skill/run-1/outputs/response.md")
    assert "Brew oolong" in answer and "PRIVATE" not in answer


def test_a_solution_among_the_fixtures_is_refused(project):
    skill = project.skill(cases=[case(1, fixture="shop", solution={"command": "sh solve.sh"})])
    project.write(skill / "evals/fixtures/shop/solve.sh", SOLVE)

    assert "also gives to the agent" in project.cli("run", skill, "--agent", "cmd:cat", code=2).stderr


def test_resume_runs_a_solution_again_whatever_it_reads(project):
    skill = project.skill(cases=[case(1, solution={"command": "sh evals/solve.sh"})])
    project.write(skill / "evals/solve.sh", 'cat "$(dirname "$0")"/ans*')
    project.write(skill / "evals/answer.txt", "oolong")
    audited(project, "--strict")
    project.write(skill / "evals/answer.txt", "mint")

    assert problems(audited(project, "--strict", "--resume", code=1)) == {1: ["solution_fails"]}


def test_a_solution_that_nothing_grades_does_not_pass(project):
    unasserted = {"id": "bare", "prompt": "Hello", "solution": ANSWER}
    project.skill(cases=[case("calls", BREWED, mocks=MOCK, solution=ANSWER), unasserted, case(3, solution=ANSWER)])

    assert [each["solution_passes"] for each in audited(project, "--strict")["cases"]] == [False, False, True]
    assert project.read("workspaces/tea/audit-1/audit.md").count("| not checked |") == 2


@pytest.mark.bubblewrap
def test_a_solution_is_confined_unless_the_suite_is_trusted(project):
    outside = project.home / "escaped"
    project.skill(cases=[case(1, solution=ANSWER | {"command": f"touch {outside}"})])

    project.cli("audit", "skills/tea", code=None)
    assert not outside.exists()
    project.cli("audit", "skills/tea", "--trust-suite", "--strict")
    assert outside.exists()


def test_without_mutate_no_agent_starts_and_a_dry_run_asks_and_writes_nothing(project, serve):
    project.use_api(api := serve(with_mapper(judge(lambda _, work: "oolong" in work))))
    project.skill(cases=[case(1, "Names oolong", solution=ANSWER)])
    command = ("audit", "skills/tea", "--agent", project.agent("(shared / 'ran').touch()"))
    shared = project.shared

    (estimate,) = project.cli(*command, "--dry-run", "--json").json

    assert (api.requests, (project.root / "workspaces").exists()) == ([], False)
    project.cli(*command)
    assert (estimate["case_runs"], list(shared.iterdir())) == (0, [])
    assert 0 < len(api.requests) <= estimate["questions"]
    asked = len(api.requests)
    project.cli(*command)
    assert len(api.requests) == asked, "an unchanged suite costs nothing the second time"


def test_one_broken_suite_does_not_stop_the_others(project):
    project.skill(cases=[case(1)])
    project.skill("bare")
    project.write(project.skill("broken") / "evals/evals.json", "{")

    result = project.cli("audit", "skills", "--json", code=3)

    assert [each["skill"] for each in result.json] == ["tea"]
    assert "broken/evals/evals.json" in result.stderr and "no rule is tested: bare" in result.stderr
    assert "no cases to audit" in project.cli("audit", "skills/bare", code=2).stderr
