"""Skills that compete: `--together` and `--with`."""

from tests.support.scripted_api import Reply, text, tool_use

TOPICS = ("tea", "coffee", "bike")
READER = f"""
topics = [topic for topic in {TOPICS} if topic in prompt]
able = [name for name, text in skills.items() if any(t in text.split("description:")[1] for t in topics)]
for name in sorted(able)[:1]:
    emit(type="skill_load", skill=name)
print(*sorted(skills))
"""


def library(project):
    """The description of coffee claims tea too."""
    project.skill("tea", "Brew.", "On tea.", queries={"green tea": True, "a cuppa": True})
    project.skill("coffee", "Grind.", "On coffee and tea.", queries={"strong coffee": True, "my bike": False})


def routes(benchmark):
    return {(row["skill"], row["wanted"]): (row["went_to"], row["nobody"]) for row in benchmark["routing"]["routes"]}


def test_claude_code_shows_a_planted_collision(project, serve):
    library(project)

    def choose(req):
        topics = [topic for topic in TOPICS if topic in req.prompt]
        names = [name for name in ("coffee", "tea") if any(topic in req.skills.get(name, "") for topic in topics)]
        return Reply([tool_use("Skill", skill=names[0]) if names and req.step == 0 else text("done")])

    project.use_claude(serve(choose))
    result = project.cli("triggers", "skills", "--together", "--runs", 1, "--jobs", 2, "--json")

    coffee, tea = result.json
    assert coffee["routing"] == tea["routing"]
    assert routes(tea) == {
        ("coffee", True): ({"coffee": 1}, 0),
        ("tea", True): ({"coffee": 1}, 1),
        ("coffee", False): ({}, 1),
    }
    (collision,) = tea["routing"]["collisions"]
    assert (collision["owner"], collision["taken_by"], collision["queries"]) == ("tea", "coffee", ["green tea"])
    rates = {row["skill"]: (row["precision"]["rate"], row["recall"]["rate"]) for row in tea["routing"]["skills"]}
    assert rates == {"coffee": (0.5, 1), "tea": (None, 0)}
    assert result.stderr.count("coffee took 1 of 2") == 1
    assert "Of 3 queries meant for a skill, 1 went to it, 1 to another skill and 1 to nobody." in result.stderr


def test_a_neighbour_competes_without_being_measured_and_a_query_may_name_its_winner(project):
    library(project)
    rows = [{"query": "green tea", "should_trigger": True}, {"query": "iced coffee", "expected_skill": "coffee"}]
    project.write("skills/tea/evals/triggers.json", rows)
    command = ("triggers", "skills/tea", "--agent", project.agent(READER), "--runs", 1, "--json")

    (alone,) = project.cli(*command).json
    (beside,) = project.cli(*command, "--with", "skills").json

    assert (alone["triggers"]["trigger_accuracy"], alone["routing"]) == (1, None)
    assert beside["triggers"]["trigger_accuracy"] == 0
    assert routes(beside) == {("coffee", True): ({"coffee": 1}, 0), ("tea", True): ({"coffee": 1}, 0)}
    assert not (project.root / "workspaces/coffee").exists()


def test_neighbours_are_in_both_arms(project):
    library(project)
    project.skill("tea", cases=[{"id": 1, "prompt": "Hello."}])
    options = ("--with", "skills/coffee", "--agent", project.agent(READER), "--runs", 1, "--no-triggers")
    project.cli("run", "skills/tea", *options)
    runs = (project.iteration() / "eval-1" / arm / "run-1" for arm in ("with_skill", "without_skill"))
    assert [project.read(run / "outputs/response.md").split() for run in runs] == [["coffee", "tea"], ["coffee"]]


def test_a_description_that_claude_code_cuts_gets_a_warning(project, serve):
    project.skill(queries={"green tea": True})
    project.skill("wordy", description="word " * 400)
    project.use_claude(api := serve())

    result = project.cli("triggers", "skills/tea", "--with", "skills", "--runs", 1)

    assert "cuts the description of wordy" in result.stderr
    assert 0 < len(api.requests[-1].skills["wordy"]) < 1600
