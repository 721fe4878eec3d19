"""Each row of the tables of situations in the manual, played through the command line.

The command, the exit code and the state are read from the page. The functions here only set the scene.
"""

import re
import shlex

import pytest

from tests.docs.manual import section
from tests.support.project import case
from tests.support.scripted_api import Error

# It says the teas that the skill names. `mint=0110` says mint in the second and third of every four runs of case 1.
# A file `forgets-mint` stands for a new model, which serves no mint whatever the skill says.
AGENT = """
import itertools, re
emit(type="usage", cost_usd=0.01)
if asked := re.search(r"Tell me of (\\w+)", prompt):
    if asked[1] in skills["tea"].split("---")[1]:
        emit(type="skill_load", skill="tea")
    sys.exit(print("Gladly."))
if "Offline" in prompt:
    sys.exit("API Error: 503 Service Unavailable")
if "crash" in prompt:
    sys.exit("The kettle is on fire.")
wanted = re.search(r"Brew number (\\d)", prompt)[1]
body = re.search(r"Serve (.*)", prompt)
served = ["water"]
for tea, _, pattern in (word.partition("=") for word in (body[1].split() if body else ())):
    if pattern and wanted == "1":
        for turn in itertools.count():
            try:
                (shared / f"{pattern}-{turn}").mkdir()
                break
            except FileExistsError:
                pass
        if pattern[turn % len(pattern)] == "0":
            continue
    if not (shared / f"forgets-{tea}").exists():
        served.append(tea)
print(*served)
"""
TEAS = ("mint", "oolong", "sencha")
ALL = " ".join(TEAS)
ONCE = "0" + "1" * 30
TOPICS = ("leaves", "pots", "cups", "kettles")
QUERIES = {f"Tell me of {topic}": True for topic in TOPICS}
TWO_QUERIES = {f"Tell me of {topic}": True for topic in TOPICS[:2]}


def says(tea, **rest):
    return {"type": "contains", "value": tea, **rest}


def asks_for(*teas):
    """A case for each tea."""
    return [case(number, says(tea), prompt=f"Brew number {number}") for number, tea in enumerate(teas, 1)]


CASES = asks_for(*TEAS)


class Shop:
    """Writes the skill as `main` has it, and then as the branch has it."""

    def __init__(self, project, serve):
        self.project = project
        self.serve = serve
        # One run at a time, so that a flaky tea is served in the same runs whenever the test is made.
        self.options = ["--agent", project.agent(AGENT), "--retries", 0, "--jobs", 1]
        project.write(".gitignore", "workspaces/\n")
        assert project.shared.is_dir()

    def write(self, teas=ALL, cases=CASES, topics=TOPICS, **suite):
        self.project.skill(body=f"Serve {teas}", description=f"On {' '.join(topics)}.", cases=cases, **suite)
        return self

    def main(self, *args, **suite):
        self.write(*args, **suite).project.commit()
        return self

    def edit(self, old=ALL, new=None, **suite):
        return self.main(old, **suite).write(new or f"{old} gently", **suite)

    def new_skill(self, teas):
        self.project.commit()
        return self.write(teas)

    def minimum(self, rate):
        self.project.write("skill-lift.toml", f"[gate]\nmin_pass_rate = {rate}\n")
        return self

    def given(self, *options):
        self.options += options
        return self

    def without_api(self):
        self.project.use_api(self.serve(lambda request: Error(500)))
        return self

    def without_agent(self):
        self.options[1] = "api"
        return self.without_api()

    def pinned(self, teas=ALL):
        self.main(teas).project.cli("run", "skills", *self.options, "--runs", 3, "--no-baseline")
        self.project.cli("pin", "skills/tea")
        return self

    def forgetting(self, *teas):
        for tea in teas:
            (self.project.shared / f"forgets-{tea}").touch()

    def damaged(self, name):
        self.project.write(self.project.skill(name) / "evals/evals.json", "{")
        return self


ONE_MORE = asks_for(*TEAS, "assam")
TWO_IN_ONE = [case(1, says("mint"), says("oolong"), prompt="Brew number 1"), *CASES[2:]]
CRITICAL = [case(1, says("mint", critical=True), prompt="Brew number 1"), *CASES[1:]]
BROKEN_SCRIPT = case(1, {"type": "script", "command": "if then fi ("}, prompt="Brew number 1")
REWORDED = [*CASES[:2], case(3, says("sencha"), prompt="Brew number 3, please")]
PULL_REQUEST = {
    "The edit is harmless": lambda shop: shop.edit(),
    "The edit breaks one case": lambda shop: shop.edit(new="mint oolong"),
    "The edit breaks one assertion of a case, and fixes another case": lambda shop: shop.edit(
        "mint oolong", "mint sencha", cases=TWO_IN_ONE
    ),
    "A case fails, and it already failed on `main`": lambda shop: shop.edit("mint oolong"),
    "The edit fixes a case that failed on `main`": lambda shop: shop.edit("mint oolong", ALL),
    "A flaky assertion fails once": lambda shop: shop.edit(new=f"mint={ONCE} oolong sencha"),
    "An assertion is about as flaky": lambda shop: shop.edit("mint=1100 oolong sencha", "mint=0011 oolong sencha"),
    "An assertion fails clearly more often": lambda shop: shop.edit(
        "mint=1110 oolong sencha", "mint=001 oolong sencha"
    ),
    "You change the skill on purpose": lambda shop: shop.main().write(
        "mint oolong assam", asks_for("mint", "oolong", "assam")
    ),
    "You break a case, and delete that case": lambda shop: shop.main().write("mint oolong", CASES[:2]),
    "You add a case that both versions fail": lambda shop: shop.main().write(f"{ALL} gently", ONE_MORE),
    "You add a case that `main` passes": lambda shop: shop.main(ALL, CASES[:2]).write("mint oolong"),
    "You edit the description, and three queries": lambda shop: shop.main(queries=QUERIES).write(topics=TOPICS[:1]),
    "You edit the description, and one or two": lambda shop: shop.main(queries=QUERIES).write(topics=TOPICS[:2]),
    "You edit the description, and the suite's only": lambda shop: shop.main(queries=TWO_QUERIES).write(topics=["tea"]),
    "You edit the description, and the suite has no": lambda shop: shop.main().write(topics=["tea"]),
    "You add a new skill, and it passes": lambda shop: shop.new_skill(ALL),
    "You add a new skill, and it fails": lambda shop: shop.new_skill("mint oolong"),
    "No skill has changed": lambda shop: shop.main(),
    "The pass rate is below": lambda shop: shop.minimum(0.95).edit("mint oolong"),
    "The edit breaks one case, and the pass rate still meets": lambda shop: shop.minimum(0.2).edit(new="mint oolong"),
    "A critical assertion fails": lambda shop: shop.edit(new="mint=101 oolong sencha", cases=CRITICAL),
    "The edit breaks one case, and the suite is advisory": lambda shop: shop.edit(new="mint oolong", advisory=True),
    "The edit breaks one case, and also makes": lambda shop: shop.main().write("mint oolong", advisory=True),
    "The edit breaks one case, and you add `--runs 1`": lambda shop: shop.edit(new="mint oolong").given("--runs", 1),
    "The edit breaks one case, and you add `--no-": lambda shop: shop.edit(new="mint oolong").given("--no-confirm"),
    "A script check has a syntax error": lambda shop: shop.edit(cases=[*CASES[1:], BROKEN_SCRIPT]),
    "`--budget` runs out": lambda shop: shop.edit().given("--budget", 0.015),
    "The agent's API is down": lambda shop: shop.edit(cases=CASES[:1]).without_agent(),
    "The judge's API is down": lambda shop: shop.edit(
        cases=[case(1, "It serves mint.", prompt="Brew number 1")]
    ).without_api(),
    "One case crashes the agent": lambda shop: shop.edit(new="mint oolong", cases=[*CASES, case(4, prompt="crash")]),
    "Neither version passes": lambda shop: shop.edit("coffee"),
    "The suite of the only changed skill": lambda shop: shop.main().damaged("tea"),
    "The suite of one changed skill": lambda shop: shop.edit().damaged("chai"),
}
NO_BASELINE = {
    "Every assertion passes": lambda shop: shop.write(),
    "Every assertion passes, and does so without": lambda shop: shop.write(cases=asks_for("water", "water", "water")),
    "One assertion fails in most runs": lambda shop: shop.write("mint oolong"),
    "A flaky assertion fails once": lambda shop: shop.write(f"mint={ONCE} oolong sencha"),
    "Every assertion passes, and one query": lambda shop: shop.write(topics=TOPICS[:3], queries=QUERIES),
    "One assertion fails in most runs, and the pass rate": lambda shop: shop.minimum(0.5).write("mint oolong"),
    "The pass rate is below": lambda shop: shop.minimum(0.95).write("mint oolong"),
}
NOT_STRICT = {
    "The edit breaks one case": PULL_REQUEST["The edit breaks one case"],
    "The pass rate is below": PULL_REQUEST["The pass rate is below"],
    "The agent's API is down": lambda shop: shop.edit(cases=[case(1, prompt="Offline")]),
    "The only skill under `skills` is new": lambda shop: shop.new_skill(ALL),
}
WITH_A_PIN = {
    "Nothing has changed": lambda shop: shop.pinned(),
    "An edit breaks one case": lambda shop: shop.pinned().write("mint oolong"),
    "A case fails, and it failed when": lambda shop: shop.pinned("mint oolong").write("mint oolong gently"),
    "A new model breaks several": lambda shop: shop.pinned().forgetting("mint", "oolong"),
    "A new model breaks only one": lambda shop: shop.pinned().forgetting("mint"),
    "You add a case that fails, and leave": lambda shop: shop.pinned().write(ALL, ONE_MORE),
    "You add a case that fails, and edit": lambda shop: shop.pinned().write(f"{ALL} gently", ONE_MORE),
    "You break a case, and reword": lambda shop: shop.pinned().write("mint oolong", REWORDED),
    "You delete the suite": lambda shop: (shop.pinned().project.root / "skills/tea/evals/evals.json").unlink(),
}
TABLES = {
    ("ci", "A pull request"): PULL_REQUEST,
    ("ci", "No baseline"): NO_BASELINE,
    ("ci", "Without `--strict`"): NOT_STRICT,
    ("pins", "What the gate does with a pin"): WITH_A_PIN,
}


def rows(page, heading):
    """The rows under a heading, each as the section's command, the situation, the exit code and the state."""
    text = section(f"docs/{page}.md", heading)
    command = shlex.split(re.search(r"The command is `skill-lift (.*?)`", text)[1])
    found = re.findall(r"^\| (.*?) \| (\d+) \| (?:`(\w+)`|–) \|", text, re.M)
    assert len(found) == text.count("\n| ") - 1, f"{page}.md has a row under {heading} that cannot be read"
    return [(command, situation, int(code), state) for situation, code, state in found]


def key_of(situation, scenes):
    """A scene is named by the first words of its row."""
    return max((key for key in scenes if situation.startswith(key)), key=len)


ROWS = [
    pytest.param(scenes, *row, id=f"{heading}: {row[1]}")
    for (page, heading), scenes in TABLES.items()
    for row in rows(page, heading)
]


@pytest.mark.parametrize(("page", "heading"), TABLES)
def test_each_row_has_a_scene_of_its_own(page, heading):
    scenes = TABLES[page, heading]
    assert [key_of(situation, scenes) for _, situation, _, _ in rows(page, heading)] == list(scenes)


@pytest.mark.slow
@pytest.mark.parametrize(("scenes", "command", "situation", "code", "state"), ROWS)
def test_the_gate_does_what_the_row_says(project, serve, scenes, command, situation, code, state):
    shop = Shop(project, serve)
    scenes[key_of(situation, scenes)](shop)

    result = project.cli(*command, *shop.options, "--json", code=code)

    states = [entry["status"]["state"] for entry in result.json] if result.stdout else []
    assert state in states if state else states == [], result.stderr
