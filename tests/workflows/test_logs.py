"""`history --from-logs` and `init --from-transcript`, on logs that the real Claude Code wrote."""

import json
import shutil
import subprocess
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skill_evals.analysis.real_use import SkillUse, latest_change, median_interval, period, text_changes
from skill_evals.logs.masking import mask
from skill_evals.suites import read_suite
from tests.support.project import Project, case, claude_folder
from tests.support.scripted_api import Reply, ScriptedAPI, script, text, tool_use

TOKEN = "ghp_" + "a1B2" * 9
FAIL = tool_use("Bash", command="false")


def policy(req):
    if "SUBTASK" in req.prompt:
        return script(Reply([tool_use("Skill", skill="cake")]), Reply([FAIL]))(req)
    delegate = tool_use(
        "Agent", description="d", prompt="SUBTASK", subagent_type="general-purpose", run_in_background=False
    )
    return script(
        Reply([text("PRIVATE words"), FAIL]),
        Reply([text("Brewed.")]),
        Reply([tool_use("Skill", skill="cake", args="PRIVATE"), tool_use("Skill", skill="unknown")]),
        Reply([delegate]),
    )(req)


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    """A project with one conversation: `/tea`, then a request for which the agent and a subagent each load cake."""
    project = Project(tmp_path_factory.mktemp("used"))
    project.skill(cases=[case(1)])
    project.skill("cake", "Bake it.", "Advice on cake.")
    shutil.copytree(project.root / "skills", project.root / ".claude/skills")
    with ScriptedAPI(policy) as api:
        project.use_claude(api)
        for arguments in ([f"/tea PRIVATE for a@example.org, key {TOKEN}"], ["--continue", "PRIVATE: now a cake"]):
            subprocess.run(
                [claude_folder() / "claude", "-p", *arguments, "--allowedTools", "Skill,Bash,Agent"],
                cwd=project.root,
                env=project.env | {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=True,
                timeout=300,
            )
    (project.log,) = project.home.glob(".claude/projects/*/*.jsonl")
    return project


def replay(used, target, days_ago, replace=()):
    """The conversation as if it had happened again, with ids of its own."""
    content = used.log.read_text(encoding="utf-8")
    for old, new in replace:
        content = content.replace(old, new)
    rows = [row for row in map(json.loads, content.splitlines()) if "uuid" in row]
    for row in rows:
        row["uuid"] = str(uuid.uuid4())
        row["timestamp"] = (datetime.fromisoformat(row["timestamp"]) - timedelta(days_ago)).isoformat()
    target.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


def test_skills_are_ranked_from_metadata_alone(used, project):
    logs = shutil.copytree(used.log.parent, project.root / "logs")
    (logs / "fork.jsonl").write_bytes(used.log.read_bytes() * 2 + b'[1]\n\xff\n{"type": "user", "mess')
    replay(used, logs / "old.jsonl", days_ago=31)

    result = project.cli("history", "--from-logs", logs, "--json")

    keys = ("skill", "uses", "tool_calls", "tool_errors", "mean_tokens", "has_suite", "change")
    assert [tuple(entry[key] for key in keys) for entry in result.json] == [
        ("cake", 2, 2, 1, 240, False, None),
        ("tea", 1, 1, 1, 240, True, None),
    ]
    assert result.json[1]["p95_seconds"] > 0
    assert "left out 2 lines" in result.stderr
    assert "PRIVATE" not in result.text
    assert [path.name for path in project.root.iterdir()] == ["logs"]


def test_a_change_is_compared_before_and_after(used, project):
    logs = project.root / "logs"
    logs.mkdir()
    mended = [("Brew oolong.", "Brew sencha."), ('"is_error":true', '"is_error":false')]
    for day in range(1, 7):
        replay(used, logs / f"old-{day}.jsonl", 10 + day, [("PRIVATE", f"PRIVATE {day}")])
        replay(used, logs / f"new-{day}.jsonl", day, mended)
    project.skill()
    for days_ago, content in ((40, "first"), (3.5, "second")):
        project.skill("cake")
        project.write("skills/cake/scripts/bake.py", content)
        project.env["GIT_COMMITTER_DATE"] = f"{datetime.now(UTC) - timedelta(days_ago):%Y-%m-%dT%H:%M:%S+0000}"
        project.commit()

    found = {
        entry["skill"]: entry["change"]
        for entry in project.cli("history", "skills", "--from-logs", logs, "--json").json
    }

    sides = {name: (it["source"], it["before"]["uses"], it["after"]["uses"]) for name, it in found.items()}
    assert sides == {"tea": ("loaded text", 6, 6), "cake": ("git", 9, 3)}
    assert found["tea"]["interval"] == pytest.approx([-1, -0.448], abs=1e-3)
    shown = project.cli("history", "skills/tea", "--from-logs", logs).stdout
    assert "less often, -100 points" in shown and "no suite" in shown and "cake" not in shown


def test_a_conversation_becomes_a_masked_draft(used, project):
    tea, cake, soup = project.skill(cases=[case(7)]), project.skill("cake"), project.skill("soup")
    log = ("--from-transcript", used.log)

    result = project.cli("init", tea, *log)
    project.cli("init", cake, *log, "--as", "no-trigger")
    listing = project.cli("init", soup, *log, code=2).stderr
    project.cli("init", soup, *log, "--request", 2)

    new = read_suite(tea).cases[1]
    assert new.prompt == "PRIVATE for [masked: an email address], key [masked: an access token]"
    assert (new.id, new.draft, new.explicit) == (8, True, True)
    assert "best-effort" in result.stderr and TOKEN not in result.text + listing
    assert "2. PRIVATE: now a cake" in listing
    for skill, label in ((cake, False), (soup, True)):
        (query,) = read_suite(skill).queries
        assert (query.text, query.should_trigger, query.draft) == ("PRIVATE: now a cake", label, True)
    assert "in the suite already" in project.cli("init", tea, *log, code=2).stderr
    subagent = next(used.log.parent.rglob("agent-*.jsonl"))
    assert "no request from a user" in project.cli("init", tea, "--from-transcript", subagent, code=2).stderr


@pytest.mark.parametrize(
    ("before", "secret", "after"),
    [
        ("", "-----BEGIN RSA PRIVATE KEY-----\nMIIEow\n-----END RSA PRIVATE KEY-----", " ok"),
        ("use ", "eyJhbGciOiJIUzI1.eyJzdWIiOiIxMjM0.signature", "."),
        ("postgres://", "admin:p@ss@", "db/x"),
        ("set ", 'DB_PASSWORD="two words"', " now"),
        ("mail ", "first.last@gmail.com", "."),
        ("call ", "+44 20 7946 0958", " today"),
        ("card ", "4242 4242 4242 4242", "."),
        ("", "MRN: 12345, diabetic", "\nnext"),
        ("open ", "/Users/someone", "/notes.txt"),
    ],
)
def test_the_whole_of_a_secret_is_masked(before, secret, after):
    masked, found = mask(before + secret + after)
    (kind,) = found
    assert masked == f"{before}[masked: {kind}]{after}"


def test_ordinary_text_is_not_masked():
    plain = "On 2026-03-01 upgrade pkg@1.2.3 to cut tokens by 1,200.50 at http://127.0.0.1:8000/a"
    assert mask(plain)[0] == plain


def use(number, failed=False, body=None):
    at = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=number)
    return SkillUse(str(number), "tea", "tea", body, at, at + timedelta(seconds=number), {"call": failed})


def test_intervals_match_published_values():
    # Newcombe (1998), table II: 56/70 against 48/80.
    uses = [use(n, n < 48) for n in range(80)] + [use(100 + n, n < 56) for n in range(70)]
    assert latest_change(uses, "git", [use(90).started]).interval == pytest.approx((0.0524, 0.3339), abs=1e-4)
    assert [median_interval(range(1, size + 1)) for size in (5, 6, 20, 100)] == [None, (1, 6), (6, 15), (40, 61)]
    assert period([use(n) for n in range(1, 21)]).p95_seconds == 19


@given(st.integers(1, 30))
def test_a_text_that_differs_on_every_load_is_no_change(size):
    assert text_changes([use(n, body=str(n)) for n in range(size)]) == []
