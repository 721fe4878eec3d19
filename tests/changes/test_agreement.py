"""Every kind of edit, against every command that asks what changed. They must all give the same answer."""

import shutil

import pytest

from tests.support.project import case

pytestmark = pytest.mark.slow

SKILL = "kitchen/skills/tea"
BODY = "Brew oolong, as ${CLAUDE_PLUGIN_ROOT}/shared/style.md says."
RUN = ("run", SKILL, "--agent", "cmd:sh agent.sh", "--runs", 1, "--no-baseline", "--json")
QUERIES = {"Fix my bike": False, "Walk the dog": False}


def leaf(**edits):
    usual = {
        "id": 1,
        "name": "leaf",
        "prompt": "Which leaf?",
        "files": ["evals/menu.txt"],
        "env": {"SHOP": "open"},
        "setup": 'sh "$SKILL_LIFT_SKILL/evals/setup.sh"',
        "mocks": {"commands": {"gh": [{"output": "one"}]}},
        "assertions": [{"type": "contains", "value": "oolong", "text": "is right"}],
    }
    return usual | edits


def cup(**edits):
    return {"id": 2, "name": "cup", "prompt": "Which cup?", "assertions": [{"contains": "Brew"}]} | edits


def suite(*cases, queries=QUERIES):
    def write(project):
        project.write(f"{SKILL}/evals/evals.json", {"evals": list(cases)})
        project.write(f"{SKILL}/evals/triggers.json", [{"query": q, "should_trigger": queries[q]} for q in queries])

    return write


def file(path, text):
    return lambda project: project.write(path, text)


def skill(body):
    return file(f"{SKILL}/SKILL.md", f"---\nname: tea\ndescription: Advice on tea.\n---\n{body}\n")


def sibling(name, body="Stir.", description="Hot drinks."):
    return file(f"kitchen/skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: {description}\n---\n{body}\n")


def without_id(written):
    return {key: value for key, value in written.items() if key != "id"}


EDITS = {
    "prompt": ("runs", suite(leaf(prompt="Which leaf, please?"), cup())),
    "fixture": ("runs", file(f"{SKILL}/evals/menu.txt", "sencha")),
    "env": ("runs", suite(leaf(env={"SHOP": "shut"}), cup())),
    "setup script": ("runs", file(f"{SKILL}/evals/setup.sh", "echo 2 > made.txt")),
    "mock": ("runs", suite(leaf(mocks={"commands": {"gh": [{"output": "two"}]}}), cup())),
    "assertion": ("grades", suite(leaf(assertions=[{"type": "contains", "value": "ool", "text": "is right"}]), cup())),
    "id": ("nothing", suite(leaf(id=11), cup(id=1))),
    "order": ("nothing", suite(without_id(cup()), without_id(leaf()), queries=dict(reversed(QUERIES.items())))),
    "id and env": ("runs", suite(leaf(id=2, env={"SHOP": "shut"}), cup(id=1))),
    "skill": ("skill", skill(f"{BODY} Gently.")),
    "plugin": ("skill", file("kitchen/shared/style.md", "Be brief.")),
    "what the plugin's file names": ("skill", sibling("boil-water", "Boil it twice.")),
    "deleted part": ("skill", lambda project: (project.root / "kitchen/shared/style.md").unlink()),
    "hook's script": ("skill", file("kitchen/lib/greet.sh", "echo Bye")),
    "manifest": ("skill", file("kitchen/.claude-plugin/plugin.json", {"name": "kitchen", "version": "2"})),
    "unnamed skill's description": ("choice", sibling("cocoa", description="Hot drinks, and tea.")),
    "unnamed skill's body": ("unreached", sibling("cocoa", "Whisk.")),
    "README": ("unreached", file("kitchen/README.md", "Welcome.")),
    "agent": ("agent", file("agent.sh", "cat; true")),
}
"""Each edit, with what it changes: the runs of `leaf`, its grades, the skill, the agent, or nothing that counts.

In the plugin it may also change what the agent has to choose from, or a file that no run can reach.
"""

# The agent's version is known only to a command that starts it, so `grade` and `status` say nothing of it.
# A comparison shows the hash of all that was staged, so it tells any two versions of a plugin apart.
ANSWERS = {
    #                   nothing    grades     runs       skill      agent      choice       unreached
    "grade":           ["grades",  "grades",  "refuses", "warns",   "grades",  "warns",     "grades"],
    "status":          ["current", "stale",   "stale",   "stale",   "current", "stale",     "current"],
    "compare":         [[],        ["leaf"],  ["leaf"],  ["skill"], ["agent"], ["skill"],   ["skill"]],
    "pin":             [[],        ["leaf"],  ["leaf"],  ["skill"], [],        ["skill"],   []],
    "against the pin": [[],        ["leaf"],  ["leaf"],  ["skill"], ["agent"], ["skill"],   ["skill"]],
    "--failed":        [[],        ["leaf"],  ["leaf"],  "refuses", "refuses", "refuses",   []],
    "--resume":        [[],        "refuses", "refuses", "refuses", "refuses", "refuses",   []],
    "--reuse":         [[],        [],        ["leaf"],  "all",     "all",     ["queries"], []],
    "--changed-since": ["skips",   "selects", "selects", "selects", "selects", "selects",   "skips"],
}  # fmt: skip
CHANGES = ["nothing", "grades", "runs", "skill", "agent", "choice", "unreached"]


class Commands:
    """Puts the question to each command, on a copy of the workspace as the first run left it."""

    def __init__(self, project):
        self.project = project
        self.copy = project.root / "workspaces"
        self.original = shutil.copytree(self.copy, project.tmp / "original")

    def cli(self, *args):
        shutil.rmtree(self.copy)
        shutil.copytree(self.original, self.copy)
        return self.project.cli(*args, code=None)

    def grade(self):
        done = self.cli("grade", SKILL, "--strict")
        if done.code == 3 and "Not graded again: case 1 (leaf)" in done.stderr:
            return "refuses"
        assert done.code == 0, done.text
        return "warns" if "has been edited since" in done.stderr else "grades"

    def status(self):
        (row,) = self.cli("status", SKILL, "--json").json
        assert row["iteration"] == "iteration-1"
        return "stale" if row["stale"] else "current"

    def pin(self):
        before = self.project.read(f"{SKILL}/evals/pin.json")
        said = self.cli("pin", SKILL).stderr
        self.project.write(f"{SKILL}/evals/pin.json", before)
        signs = {"leaf": "cannot guard leaf", "cup": "cup", "skill": "has been edited since"}
        return [name for name, sign in signs.items() if sign in said]

    def against_the_pin(self):
        (result,) = self.cli(*RUN).json
        found = {finding["kind"]: finding["items"] for finding in result["findings"]}
        versions = result["metadata"]["version"], result["regression"]["version"]
        return named(found.get("pin_stale", []), found.get("pin_differs", []), *versions)

    def compare(self):
        self.cli(*RUN)
        (compared,) = self.project.cli("compare", SKILL, "--json").json
        assert bool(compared["differences"]) == any("suite" in warning for warning in compared["warnings"])
        return named(compared["differences"], compared["warnings"], compared["a"]["version"], compared["b"]["version"])

    def bought(self, *options):
        """The cases that a `run` with these options makes runs of."""
        done = self.cli(*RUN, "--strict", *options)
        if done.code == 2:
            return "refuses"
        assert done.code == 0, done.text
        paid = len(self.project.read("workspaces/tea/costs.jsonl").splitlines())
        paid -= len((self.original / "tea/costs.jsonl").read_bytes().splitlines())
        if paid == 2 + len(QUERIES):
            return "all"
        new = [result for result in done.json if result["metadata"]["iteration"] != "iteration-1"]
        runs = [run for result in new for run in result["runs"]]
        names = [run["eval_name"] for run in runs if run["purpose"] != "reused"]
        if paid == len(names) + len(QUERIES):
            return [*names, "queries"]
        assert len(names) == paid
        return names

    def changed_since(self):
        done = self.cli(*RUN, "--changed-since", "main", "--dry-run")
        assert done.code == 0, done.text
        return "selects" if done.json else "skips"


def named(differences, warnings, *versions):
    """What a comparison says has changed: cases by their names, the skill, or the agent."""
    names = [line.partition(":")[0] for line in differences]
    if len({version["hash"] for version in versions}) > 1:
        names.append("skill")
    if any("agent version" in warning for warning in warnings):
        names.append("agent")
    return names


@pytest.mark.parametrize("name", EDITS)
def test_every_command_sees_the_same_change(project, name):
    project.write("kitchen/.claude-plugin/plugin.json", {"name": "kitchen"})
    project.write("kitchen/shared/style.md", "Be kind, and use boil-water.")
    greet = {"type": "command", "command": "sh ${CLAUDE_PLUGIN_ROOT}/lib/greet.sh"}
    project.write("kitchen/hooks/hooks.json", {"hooks": {"SessionStart": [{"hooks": [greet]}]}})
    project.write("kitchen/lib/greet.sh", "echo Hello")
    project.write("kitchen/README.md", "About.")
    sibling("boil-water")(project)
    sibling("cocoa")(project)
    project.write(f"{SKILL}/evals/menu.txt", "oolong")
    project.write(f"{SKILL}/evals/setup.sh", "echo 1 > made.txt")
    project.write("agent.sh", "cat")
    skill(BODY)(project)
    suite(leaf(), cup())(project)
    project.cli(*RUN)
    project.cli("pin", SKILL)
    project.commit()
    commands = Commands(project)
    change, edit = EDITS[name]

    expected = {command: answers[CHANGES.index(change)] for command, answers in ANSWERS.items()}
    if name == "mock":  # Queries borrow the cases' mocks, which only the stricter hash of --reuse counts.
        expected["--reuse"] = ["leaf", "queries"]

    edit(project)

    assert {
        "grade": commands.grade(),
        "status": commands.status(),
        "compare": commands.compare(),
        "against the pin": commands.against_the_pin(),
        "--failed": commands.bought("--failed"),
        "--resume": commands.bought("--resume"),
        "--reuse": commands.bought("--reuse"),
        "--changed-since": commands.changed_since(),
        "pin": commands.pin(),
    } == expected


def test_renumbering_is_no_change_for_the_cases_that_a_run_left_out(project):
    project.skill(cases=[case(1, prompt="Which leaf?"), case(2, prompt="Which cup?")])
    project.cli("run", "skills", "--agent", "cmd:cat", "--runs", 1, "--case", 2)

    project.skill(cases=[case(11, prompt="Which leaf?"), case(12, prompt="Which cup?")])

    assert project.cli("grade", "skills/tea", "--strict", "--json").json[0]["complete"]


def test_a_report_shows_the_earlier_output_of_the_same_case(project):
    run = ("run", "skills", "--agent", "cmd:cat", "--runs", 1, "--no-baseline")
    project.skill(cases=[case(1, prompt="Which leaf?"), case(2, prompt="Which cup?")])
    project.cli(*run)

    project.skill(cases=[case(1, prompt="Which cup?")])
    project.cli(*run)

    page = project.read(project.iteration(2) / "report.html")
    assert "Output in iteration-1" in page and "Which leaf?" not in page
