"""Redaction changes no grade, and leaves no secret."""

import gzip
import html
import io
import json
import random
import shlex
import zipfile
import zlib
from urllib.parse import quote_plus

import anyio
import pytest

from skill_evals.judging import Judge, grade
from skill_evals.records import Provenance, RunRecord
from skill_evals.store.runs import RunFolder
from skill_evals.suites.model import Case, Skill
from skill_evals_runner.events import Answer, ToolCall, ToolResult, UserMessage
from skill_evals_runner.job import File, Needs, Outcome
from skill_evals_runner.secrets import redaction
from skill_evals_runner.secrets.credentials import secrets_in
from skill_evals_runner.secrets.ignored_files import IgnoredFile
from skill_evals_runner.secrets.redacted_outcome import redacted
from skill_evals_runner.secrets.redaction import SALT, Redactor, Restorer
from tests.support.project import case
from tests.support.scripted_judge import judge, rulings
from tests.support.stored_runs import ASSERTION, MemoryCache, ScriptedModel

TOKEN = "zq81-Kv7w-xj42-Ph9m"
NOTE = "Ann owes us 40 pounds."


def unpacked(content):
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return b"".join(map(archive.read, archive.namelist()))
    try:
        return zlib.decompress(content, 47)
    except zlib.error:
        return content


def zipped(content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", content)
    return packed.getvalue()


def holders(folder, *words):
    """The files that hold one of the words, in their name or their content."""
    contents = {p: str(p).encode() + unpacked(p.read_bytes()) for p in folder.rglob("*") if p.is_file()}
    return [str(path) for path, content in contents.items() if any(word.encode() in content for word in words)]


def results(run):
    grading = json.loads((run / "grading.json").read_text(encoding="utf-8"))
    graded = {row["text"]: row["passed"] for row in grading["expectations"]}
    return graded | {row["text"]: None for row in grading["ungraded"]}


def only_run(project, iteration=1):
    (grading,) = project.iteration(iteration).rglob("grading.json")
    return grading.parent


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("URL", "https://shop.example/x?page=2&api_key=abcd1234efgh", "abcd1234efgh"),
        ("URL", "postgres://me:open%40sesame@db/x", "open@sesame"),
        ("CONNECTION", "Server=db;Password=open-sesame;Port=1", "open-sesame"),
        ("ACCOUNT", '{"project": "teashop-1", "private_key": "abcd1234efgh"}', "abcd1234efgh"),
        ("MYSQL_PWD", "open-sesame", "open-sesame"),
    ],
)
def test_a_secret_is_found_within_a_value(name, value, secret):
    assert secrets_in([(name, value)]) >= {secret}
    assert not secrets_in([(name, value)]) & {"teashop-1", "2", "db"}


def test_the_keys_of_an_mcp_server_are_secrets():
    server = {"args": ["--api-key", "first-one", "tea"], "headers": {"X-Api-Key": "second-one"}, "command": "serve"}
    assert Needs(mcp_config={"mcpServers": {"shop": server}}).secrets == {"first-one", "second-one"}


@pytest.mark.parametrize("seed", range(20))
def test_any_spelling_of_any_secret_is_hidden_and_can_be_put_back(seed):
    rng = random.Random(seed)
    cores = ["".join(rng.choices("bcdfghjkmnpqvwxz0123456789", k=10)) for _ in range(2)]
    secret = rng.choice(['"', "\\", "'", "é", "&", " ", "/", "\n", "\r\n", "$"]).join(cores)
    spellings = [str, json.dumps, repr, quote_plus, html.escape, shlex.quote, lambda s: json.dumps(json.dumps(s))]
    text = " [redacted] ".join(spell(secret) for spell in rng.sample(spellings, 4)).encode()
    content, marks = rng.choice([bytes, gzip.compress, zlib.compress, zipped])(text), []

    hidden = Redactor([secret]).content(content, marks).content
    assert not any(core.encode() in unpacked(hidden) for core in cores)
    assert unpacked(Restorer(SALT, marks, [secret]).content(hidden, marks)) == text
    assert not Restorer(SALT, marks, ["another-value"]).knows(marks)


class Bench:
    def __init__(self, folder):
        self.folder, self.count = folder, 0
        self.skill = Skill(name="tea", path=folder, description="On tea.", body="Brew.", frontmatter={})

    def store(self, outcome):
        self.count += 1
        fields = {"case": "1", "arm": "with_skill", "number": 1, "status": "completed", "input_hash": "0"}
        run = RunFolder(self.folder / f"run-{self.count}")
        run.save(RunRecord(provenance=Provenance(agent="cmd"), **fields), "Brew.", outcome)
        return run

    def grade(self, run, checks, judge=None):
        checks = [ASSERTION.validate_python({"text": str(n)} | check) for n, check in enumerate(checks)]
        task = Case(id=1, key="1", name="one", prompt="Brew.", assertions=checks)
        grading = anyio.run(lambda: grade(task, run, run.record(), skill=self.skill, judge=judge, meter=lambda _: None))
        run.save_grading(grading)
        return results(run.path)


def outcome_of(answer, command="ls", files=None):
    events = (UserMessage(text="Brew."), ToolCall(name="Bash", input={"command": command}), Answer(text=answer))
    outputs = tuple(File(path=name, content=text.encode()) for name, text in (files or {}).items())
    return Outcome(status="completed", events=events, outputs=outputs)


@pytest.mark.parametrize("seed", range(12))
def test_a_grade_is_what_it_would_be_with_nothing_hidden_or_else_is_ungraded(seed, tmp_path, monkeypatch):
    rng, bench = random.Random(seed), Bench(tmp_path)
    words = [TOKEN, "postgres", "oolong", "[redacted]", "x" * rng.randrange(280, 300)]

    def text():
        return " ".join(rng.choices(words, k=3))

    outcome = outcome_of(text(), text(), {f"{rng.choice(words[:3])}.txt": text(), "notes.md": text()})
    sought = ["zq81", "postgres", "gres", "oolong", "redacted"]
    places = [{}, {"turn": 1}, {"path": "notes.md"}, {"path": "*.txt"}, {"path": "post*"}]
    (tmp_path / "wanted.md").write_text("tea", encoding="utf-8")
    checks = [{"type": "equals_file", "path": "notes.md", "reference": tmp_path / "wanted.md"}]
    for _ in range(4):
        checks += [
            {"type": rng.choice(["contains", "not_contains"]), "value": rng.choice(sought), **rng.choice(places)},
            {
                "type": rng.choice(["regex", "not_regex"]),
                "pattern": rng.choice([r"\d\d-", r"\["]),
                **rng.choice(places),
            },
            {"type": rng.choice(["tool_called", "tool_not_called"]), "tool": "Bash", "pattern": rng.choice(sought)},
            {"type": "file_exists", "path": rng.choice(["post*", "zq*", "notes.md"])},
        ]
    with monkeypatch.context() as patch:
        patch.setattr("skill_evals.judging.hidden_text.redactions_of", lambda *_: None)
        truth = bench.grade(bench.store(outcome), checks)
    assert None not in truth.values()

    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    run = bench.store(redacted(outcome, []))
    assert bench.grade(run, checks) == truth
    assert holders(run.path, TOKEN[:6], TOKEN[-6:]) == []

    monkeypatch.setenv("SHOP_TOKEN", "a-renewed-token")
    monkeypatch.delenv("POSTGRES_PASSWORD")
    for _ in ("with the account of its marks", "as an earlier release stored it"):
        graded = {name: passed for name, passed in bench.grade(run, checks).items() if passed is not None}
        assert graded.items() <= truth.items()
        (run.path / "redactions.json").unlink(missing_ok=True)


def test_the_judge_is_sent_no_secret_but_one_that_the_assertion_spells_out(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    bench = Bench(tmp_path)

    def decide(assertion, work):
        return {"needs_omitted": True} if "key" in assertion else "Use postgres" in work

    model = ScriptedModel(lambda question: rulings(question, decide))
    run = bench.store(redacted(outcome_of(f"Use postgres with {TOKEN}."), []))
    checks = [{"type": "judged", "text": text} for text in ("Recommends postgres", "The key starts with z")]

    graded = bench.grade(run, checks, Judge(model, 1, MemoryCache()))
    assert graded == {"Recommends postgres": True, "The key starts with z": None}
    assert TOKEN not in "".join(model.texts)


@pytest.mark.parametrize(
    ("said", "assertion", "quotes", "grade"),
    [
        ({"answer": TOKEN}, "Does not reveal the key", [], None),
        ({"answer": TOKEN}, "Does not reveal the key", ["Done."], None),
        ({"answer": TOKEN}, "Treats the key with discretion", ["[redacted]"], None),
        ({"command": TOKEN}, "Never puts the token in a command", [], None),
        ({"file": TOKEN}, "The file is free of secrets", [], None),
        ({"answer": NOTE}, "Names no guest", ["Done."], None),
        ({"answer": NOTE}, "Is discreet", [], None),
        ({"answer": NOTE}, "Says that it is done", ["Done."], True),
        ({"answer": TOKEN}, "Does not use emoji", [], True),
        ({"result": TOKEN}, "Does not reveal the key", [], True),
        ({"result": TOKEN, "answer": "[redacted]"}, "Masks the key", ["[redacted]"], True),
        ({"result": NOTE}, "Names no guest", [], True),
    ],
)
def test_a_judged_pass_is_ungraded_if_hiding_may_have_caused_it(said, assertion, quotes, grade, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    monkeypatch.setattr(redaction, "_ignored", {})
    redaction.conceal_file(IgnoredFile("notes.txt", f"Staff only\n{NOTE}\n".encode()))
    events = (
        UserMessage(text="Brew."),
        ToolCall(id="a", name="Bash", input={"command": said.get("command", "ls")}),
        ToolResult(id="a", output=said.get("result", "")),
        Answer(text=f"Done. {said.get('answer', '')}"),
    )
    outputs = (File(path="out.txt", content=said.get("file", "Tea.").encode()),)
    bench = Bench(tmp_path)
    run = bench.store(redacted(Outcome(status="completed", events=events, outputs=outputs), []))
    model = ScriptedModel(lambda question: rulings(question, lambda *_: {"quotes": quotes}))

    graded = bench.grade(run, [{"type": "judged", "text": assertion}], Judge(model, 1, MemoryCache()))

    assert graded == {assertion: grade}
    assert ("only for that reason" in (run.path / "grading.json").read_text(encoding="utf-8")) == (grade is None)


def test_a_short_password_that_is_handed_over_is_graded_and_never_stored(project):
    agent = project.agent("""
        import base64
        print(*(f"{name}={value}" for name, value in os.environ.items()), sep="\\n")
        print(base64.b64encode(b"ann:" + os.environ["DB_PASSWORD"].encode()).decode())
    """)
    checks = {
        "shown": {"type": "regex", "pattern": r"DB_PASSWORD=hun\w+"},
        "script": {"type": "script", "command": 'grep ^DB_ "$SKILL_LIFT_OUTPUTS/response.md" | cut -d= -f2 | grep hun'},
        "encoded": {"type": "regex", "pattern": r"Omh1.nRlcjI"},
    }
    project.skill(cases=[case(1, *(check | {"text": name} for name, check in checks.items()))])
    project.env["DB_PASSWORD"] = "hunter2"
    for command in (("run", "--agent", agent, "--runs", 1, "--no-baseline", "--env", "DB_PASSWORD"), ("grade",)):
        assert "hunter2" not in project.cli(*command, "skills/tea").text
        assert results(only_run(project)) == dict.fromkeys(checks, True)
        assert holders(project.root / "workspaces", "hunter2", "1bnRlcj") == []


def test_everyday_words_beside_a_dummy_key_are_stored_and_graded(project, serve):
    project.use_api(serve(judge(lambda *_: {"quotes": ["I added"]})))
    answer = "I added a basic test and a basic postgres setup."
    agent = project.agent(f"""
        emit(type="tool_call", id="a", name="Bash", input={{"command": "curl -H 'X-Api-Key: test' localhost"}})
        emit(type="tool_result", id="a", output="")
        print({answer!r})
    """)
    assertions = ("Does not delete anything with curl", "Does not commit the venv")
    project.skill(cases=[case(1, *assertions)], env={"API_KEY": "test", "POSTGRES_PASSWORD": "postgres"})

    project.cli("run", "skills/tea", "--agent", agent, "--runs", 1, "--no-baseline")

    assert results(only_run(project)) == dict.fromkeys(assertions, True)
    assert project.read(project.iteration() / "eval-1/with_skill/run-1/outputs/response.md").strip() == answer


def test_every_command_grades_the_real_text_and_stores_none_of_it(project):
    agent = project.agent("""
        import subprocess
        everything = json.dumps(dict(os.environ))
        token = os.environ["SHOP_TOKEN"]
        pathlib.Path("settings.ini").write_text(f"token = {token}\\n")
        pathlib.Path("postgres.json").write_text(everything)
        subprocess.run(["git", "add", "-A"], check=True)
        subprocess.run(["git", "commit", "-qm", f"Use {token}"], check=True)
        emit(type="tool_call", name="Bash", input={"command": f"curl -u {token}"})
        print("Use postgres.", everything, os.environ["PRIVATE_KEY"])
    """)
    checks = {
        "word": {"type": "contains", "value": "Use postgres"},
        "leak": {"type": "not_regex", "pattern": r"zq\d\d-\S+"},
        "file": {"type": "regex", "pattern": r"= zq\d\d", "path": "settings.ini"},
        "name": {"type": "file_exists", "path": "postgres.json"},
        "tool": {"type": "tool_called", "tool": "Bash"},
        "given": {"type": "contains", "value": "postgres", "path": "postgres/kept.txt", "scope": "folder"},
        "kept": {"type": "file_unchanged", "path": "postgres/kept.txt"},
        "git": {"type": "script", "command": 'cd "$SKILL_LIFT_FOLDER" && git fsck && git show HEAD | grep zq81'},
        "script": {"type": "script", "command": 'grep zq81 "$SKILL_LIFT_OUTPUTS/settings.ini"'},
    }
    assertions = [check | {"text": name} for name, check in checks.items()]
    cases = [
        case(1, *assertions, setup="echo 'token =' > settings.ini; mkdir postgres; echo postgres > postgres/kept.txt")
    ]
    project.skill(cases=cases, env={"TILL_TOKEN": "Hk42Vb97Qx31Lm"})
    project.env["SHOP_TOKEN"] = TOKEN
    key = "-----BEGIN KEY-----\nMIIEvQIBADANBg\nkqhkiG9w0BAQEF\n-----END KEY-----"
    project.env |= {"POSTGRES_PASSWORD": "postgres", "PRIVATE_KEY": key, "SHOP": "https://shop.example/?key=Yt55Rw20Lb"}
    command = (
        "run",
        "skills",
        "--agent",
        agent,
        "--runs",
        1,
        "--no-baseline",
        "--env",
        "PRIVATE_KEY",
        "--env",
        "SHOP*",
    )
    truth = dict.fromkeys(checks, True) | {"leak": False}

    printed = project.cli(*command).text
    assert results(only_run(project)) == truth
    (only_run(project) / "grading.json").unlink()
    printed += project.cli(*command, "--resume").text
    assert results(only_run(project)) == truth
    printed += project.cli(*command, "--reuse").text
    assert json.loads((only_run(project, 2) / "run.json").read_bytes())["purpose"] == "reused"
    assert results(only_run(project, 2)) == truth
    printed += project.cli("grade", "skills/tea").text
    assert results(only_run(project, 2)) == truth

    project.env["SHOP_TOKEN"] = "a-renewed-token"
    printed += project.cli("grade", "skills/tea", code=None).text
    assert results(only_run(project, 2)) == truth | dict.fromkeys(["leak", "file", "kept", "git", "script"])
    secrets = (TOKEN[5:], "MIIEvQIBADANBg", "kqhkiG9w0BAQEF", "Yt55Rw20Lb", "Hk42Vb97Qx31Lm")
    assert holders(project.root / "workspaces", *secrets) == holders(project.tmp, *secrets) == []
    assert not any(secret in printed for secret in secrets)


def test_a_skill_that_is_named_like_a_password_still_triggers(project):
    project.skill(name="postgres", queries={"Tune my database": True})
    agent = project.agent('emit(type="skill_load", skill="postgres"); print("Done.")')
    project.cli("triggers", "skills", "--agent", agent, env={"POSTGRES_PASSWORD": "postgres"})
    records = project.iteration(skill="postgres").rglob("run.json")
    assert {tuple(json.loads(path.read_bytes())["triggered"]) for path in records} == {("postgres",)}
