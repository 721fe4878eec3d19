"""A file that git ignores is given to every run, counts as a change, and is stored nowhere."""

import json
import shutil

import pytest

from skill_evals_runner.data import digest, sealed
from tests.support.markers import holders
from tests.support.project import case
from tests.support.schemas import validate_workspace
from tests.support.scripted_judge import judge

KEY = "Zk41q7Xv0933bRt5Wm"
NOTE = "The cellar opens with the brass key."
# Says what it finds in the skill's private files.
AGENT = """
for name in ("notes.txt", "credentials.json", "dist/menu.txt"):
    for path in pathlib.Path(".agents/skills").glob(f"*/{name}"):
        print(path.read_text())
print("oolong" if "oolong" in prompt else "mint")
"""
HAS_NOTE = {"type": "regex", "text": "Has the note", "pattern": "cellar.*key"}


def run(project, *flags, agent=AGENT, skill="skills/tea", code=0):
    return project.cli("run", skill, "--agent", project.agent(agent), "--runs", 1, *flags, code=code)


def grades(project, number=1, arm="with_skill"):
    grading = project.read(project.iteration(number) / f"eval-1/{arm}/run-1/grading.json")
    return [row["passed"] for row in grading["expectations"]] + [None] * len(grading["ungraded"])


def snapshot(project, number=1):
    top = project.iteration(number) / "skill-snapshot"
    return {path.relative_to(top).as_posix() for path in top.rglob("*") if path.is_file()}


@pytest.fixture
def private(project):
    """A committed skill with an ignored note."""
    project.skill(cases=[case(1, HAS_NOTE)])
    project.write(".gitignore", "notes.txt\nworkspaces/\n")
    project.write("skills/tea/notes.txt", NOTE)
    project.commit()


@pytest.mark.parametrize(
    ("rules", "in_git", "stored"),
    [
        ({".gitignore": "notes.txt\ncredentials.json"}, True, set()),
        ({"skills/tea/.gitignore": "*.txt\n*.json\n!credentials.json"}, True, {".gitignore", "credentials.json"}),
        ({".gitignore": "skills/\n/skills/tea/notes.txt"}, True, set()),
        ({".gitignore": "*\nnotes.txt"}, True, set()),
        ({".gitignore": "skills/", "../home/.config/git/ignore": "*.txt"}, True, set()),
        ({".gitignore": "skills/"}, True, {"notes.txt"}),
        ({".gitignore": "notes.txt"}, False, set()),
        ({}, False, {"notes.txt"}),
    ],
)
def test_which_files_a_snapshot_has(project, rules, in_git, stored):
    project.skill(cases=[case(1, HAS_NOTE)])
    files = {"notes.txt": NOTE, "credentials.json": {"api_token": KEY}, "references/leaves.md": "Oolong."}
    for path, content in ({f"skills/tea/{name}": text for name, text in files.items()} | rules).items():
        project.write(path, content)
    if in_git:
        project.git("init", "-q")

    run(project, "--no-baseline")

    assert snapshot(project) == {"SKILL.md", "references/leaves.md"} | stored
    assert grades(project) == [True]
    private = [marker for name, marker in (("notes.txt", NOTE), ("credentials.json", KEY)) if name not in stored]
    assert holders(project.root / "workspaces", private) == {}


def test_a_tracked_file_is_stored_though_a_rule_matches_it(project, private):
    project.git("add", "-f", "skills/tea/notes.txt")
    run(project, "--no-baseline")
    assert "notes.txt" in snapshot(project)


@pytest.mark.parametrize("baseline", ["previous", "HEAD", "snapshot", "copy"])
def test_both_versions_get_it(project, private, baseline):
    run(project, "--no-baseline")
    copy = shutil.copytree(project.root / "skills/tea", project.tools / "tea")
    project.skill(body="Brew more oolong.")
    places = {"snapshot": project.iteration() / "skill-snapshot", "copy": copy}

    printed = run(project, "--baseline", places.get(baseline, baseline)).stderr

    assert grades(project, 2) == grades(project, 2, "old_skill") == [True]
    assert ("git ignores skills/tea/notes.txt" in printed) == (baseline != "copy")
    assert holders(project.root / "workspaces", [NOTE]) == {}


def test_a_file_that_was_once_committed_is_not_shown_in_a_diff(project, private):
    project.git("add", "-f", "skills/tea/notes.txt")
    then = project.commit()
    project.git("rm", "--cached", "skills/tea/notes.txt")
    project.write("skills/tea/notes.txt", "The cellar has a new key now.")
    project.commit()

    run(project, "--baseline", then)

    assert project.read(project.iteration() / "iteration.json")["diff"].startswith("notes.txt differs")
    assert holders(project.root / "workspaces", [NOTE, "a new key"]) == {}


def test_an_edit_counts_as_a_change_and_turns_no_grade(project, private):
    run(project, "--no-baseline")
    run(project, "--no-baseline", "--reuse")
    project.cli("grade", "skills/tea")
    assert grades(project, 2) == [True]
    project.write("skills/tea/notes.txt", "The cellar is shut for good.")

    assert "the skill changed" in run(project, "--no-baseline", "--resume", code=2).stderr
    project.cli("grade", "skills/tea", code=None)
    assert grades(project, 2) == [None]
    run(project, "--no-baseline", "--reuse")
    assert grades(project, 3) == [False]


def test_no_quick_hash_of_it_is_stored(project):
    """The hashes that cover a tracked file would let a guess of a private one be tested at once."""
    script = {"type": "script", "command": "test -f evals/key.txt"}
    project.skill(cases=[case(1, script, files=["evals/pin.txt"])])
    for name in ("notes.txt", "evals/pin.txt", "evals/key.txt"):
        project.write(f"skills/tea/{name}", "4711")

    def hashes(number):
        manifest = project.read(project.iteration(number) / "iteration.json")
        (parts,) = manifest["dependencies"]["cases"].values()
        (of_script,) = parts["grades"].values()
        record = project.read(project.iteration(number) / "eval-1/with_skill/run-1/run.json")
        covering = [manifest["version"]["hash"], manifest["suite_hash"], manifest["case_hashes"]["1"]]
        return [*covering, parts["runs"]["fixtures"], of_script["file:evals/key.txt"], record["input_hash"]]

    project.git("init", "-q")
    run(project, "--no-baseline")
    project.write(".gitignore", "*.txt\n")
    run(project, "--no-baseline")

    everything = [path.read_bytes() for path in project.iteration(2).rglob("*") if path.is_file()]
    assert b"4711" not in everything
    assert [quick for quick in hashes(1) if quick.encode() in b"".join(everything)] == []
    assert "not-stored" in validate_workspace(project.iteration(2))


def test_a_pin_still_guards_once_a_fixture_has_become_private(project):
    project.skill(cases=[case(1, files=["evals/guests.txt"])])
    project.write("skills/tea/evals/guests.txt", "Ann and Bo")
    project.git("init", "-q")
    run(project, "--no-baseline")
    project.cli("pin", "skills/tea")
    project.write(".gitignore", "guests.txt\n")

    run(project, "--no-baseline", "--strict")
    project.skill(body="Brew mint.")
    assert "oolong" in run(project, "--no-baseline", "--strict", code=1).stdout


def test_a_build_is_as_private_as_any_ignored_file(project):
    project.skill(cases=[case(1, files=[{"source": "evals/app", "path": "app"}])])
    project.write("skills/tea/dist/menu.txt", "Today we pour a fine oolong.")
    project.write("skills/tea/evals/app/build/app.js", "export function pour() { return 'a cup of tea'; }\n")
    project.write(".gitignore", "dist/\nbuild/\n")
    project.commit()

    run(project, "--no-baseline", agent=AGENT + 'print("It returns a cup of tea.")')

    answer = project.read(project.iteration() / "eval-1/with_skill/run-1/outputs/response.md")
    assert answer.splitlines() == ["[redacted]", "oolong", "It returns a cup of tea."]
    assert snapshot(project) == {"SKILL.md"}
    assert holders(project.root / "workspaces", ["export function", "Today we pour"]) == {}


def test_a_page_is_not_failed_for_lack_of_a_file_that_is_not_stored(project):
    shows_price = {"type": "contains", "value": "4 pounds", "path": "index.html", "rendered": True}
    project.skill(cases=[case(1, shows_price, files=[{"source": "evals/prices.js", "path": "prices.js"}])])
    project.write("skills/tea/evals/prices.js", "document.write('A pot is 4 pounds.');")
    project.write(".gitignore", "prices.js\n")
    project.commit()

    printed = run(
        project, "--no-baseline", agent='open("index.html", "w").write("<script src=prices.js></script>")', code=3
    )

    assert grades(project) == [None]
    assert "prices.js, which is kept out of git" in printed.text


@pytest.mark.parametrize("flags", [(), pytest.param(("--cluster", "local"), marks=pytest.mark.cluster)])
def test_checks_get_what_is_not_stored(project, serve, flags):
    api = serve(judge(lambda *_: {"quotes": ["Done."]}))
    project.use_api(api)
    agent = """
        import shutil, sqlite3
        shutil.copy("guests.txt", "copy.txt")
        with sqlite3.connect("shop.db") as db:
            db.execute("create table t (v)").execute("insert into t values (?)", [open("key.txt").read()])
        print("Done.")
    """
    query = "import sqlite3, sys; [[v]] = sqlite3.connect(sys.argv[1]).execute('select v from t'); assert len(v) == 18"
    checks = [
        {"type": "contains", "value": "brass", "path": "copy.txt"},
        {"type": "contains", "value": "brass", "path": "guests.txt", "scope": "folder"},
        {"type": "file_unchanged", "path": "guests.txt"},
        {"type": "file_exists", "path": "shop.db"},
        {"type": "script", "command": f'python -c "{query}" "$SKILL_LIFT_FOLDER/shop.db"'},
        "Says that it is done",
    ]
    files = [{"source": "evals/guests.txt", "path": "guests.txt"}]
    project.skill(cases=[case(1, *checks, files=files, setup='cp "$SKILL_LIFT_SKILL/evals/key.txt" .')])
    project.write("skills/tea/evals/guests.txt", NOTE)
    project.write("skills/tea/evals/key.txt", KEY)
    project.write(".gitignore", "*.txt\n")
    project.commit()

    run(project, "--no-baseline", *flags, agent=agent)
    assert grades(project) == [True] * 6
    project.cli("grade", "skills/tea")
    assert grades(project) == [True] * 6

    assert "would corrupt it): shop.db" in project.read(project.iteration() / "benchmark.md")
    assert not list(project.iteration().rglob("shop.db"))
    assert holders(project.root / "workspaces", [NOTE, KEY]) == {}
    assert NOTE not in json.dumps([request.body for request in api.requests])


def test_the_log_of_an_earlier_try_hides_no_answer_from_the_judge(project, serve):
    project.use_api(serve(judge(lambda assertion, work: work.count("Steep it for three minutes.") == 2)))
    project.skill(cases=[case(1, "Says how long")])
    project.write("skills/tea/tries.log", "Tried on Friday\nSteep it for three minutes.\n")
    project.write(".gitignore", "*.log\n")
    project.commit()
    agent = """
        emit(type="no_tool_calls")
        print("Steep it for three minutes.", file=open("advice.txt", "w"))
        print("Steep it for three minutes.")
    """

    run(project, agent=agent)

    assert grades(project) == grades(project, arm="without_skill") == [True]
    assert holders(project.root / "workspaces", ["Tried on Friday"]) == {}


def test_a_value_from_env_counts_as_a_change_and_has_no_quick_hash(project):
    project.skill(cases=[case(1)])
    flags = ("--no-baseline", "--env", "DOOR")
    project.env["DOOR"] = "tea42"
    run(project, *flags)
    assert project.read(project.iteration() / "iteration.json")["env_hashes"] == {"DOOR": sealed(digest("tea42"))}
    assert "reused" in run(project, *flags, "--reuse").stderr

    project.env["DOOR"] = "tea43"
    assert "--env DOOR changed" in run(project, *flags, "--resume", code=2).stderr
    assert "reused" not in run(project, *flags, "--reuse").stderr


def test_a_skill_that_is_ignored_as_a_whole_keeps_its_tokens_out_of_the_snapshot(project):
    project.skill(cases=[case(1)])
    files = {
        "door.dat": f"{KEY}\n",
        "login.sh": f"export SHOP_TOKEN={KEY}\n",
        "local.py": f'API_KEY = "{KEY}"\n',
        "order.py": 'token = os.environ["SHOP_TOKEN"]\npassword = "ask-the-user"\n',
    }
    for name, content in files.items():
        project.write(f"skills/tea/{name}", content)
    project.write(".gitignore", "skills/\n")
    project.commit()

    run(project, "--no-baseline")

    assert snapshot(project) == {"SKILL.md", "order.py"}
