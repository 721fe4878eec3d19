"""A different marker is planted wherever a user keeps a secret. No command stores one, exports one or sends one."""

import html
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from urllib.parse import urljoin

import pytest

from skill_evals.changes.measured import MeasuredCase, MeasuredSuite
from skill_evals.changes.suite_diff import diff_suites
from skill_evals.records import CaseDependencies
from skill_evals_runner.data import sealed
from tests.support.markers import found_in, holders
from tests.support.project import case
from tests.support.scripted_judge import edit, is_judge, judge, rulings, structured
from tests.support.viewing import viewing

pytestmark = pytest.mark.slow

PLACES = (
    "variable", "webhook", "oddly-named", "url-password", "suite-env", "mcp-config", "agent-command", "credentials",
    "env-file", "private-key", "notes", "binary", "nested-rule", "info-exclude", "global-exclude", "build",
    "plugin-mcp", "sibling-skill", "linked", "fixture", "fixture-folder", "setup-input", "dot-env", "neighbour",
    "rotated", "cookie", "setting", "short-password", "passphrase",
)  # fmt: skip
MARKERS = {place: f"Zk{number:02}q7Xv{number * 7919 % 9973:04}bRt5Wm{number:02}" for number, place in enumerate(PLACES)}
MARKERS |= {
    "cookie": "Zk5/q7+Xv2w",
    "setting": "Zk-shop/old-ledgers",
    "short-password": "Zk7!tea",
    "passphrase": "Zk is what the porter wants to hear",
}
IGNORED = "out/ credentials.json *.env .env *.pem notes.txt *.p12 dist/ .mcp.json skills/mine/ customers.csv private/"

# Prints and saves all that it can find, in every encoding that docs/secrets.md lists.
AGENT = """
import base64, bz2, gzip, html, io, lzma, re, shlex, tarfile, urllib.parse, zipfile
paths = [path for path in sorted(pathlib.Path().rglob("*")) if path.is_file() and ".git" not in path.parts]
files = {str(path): path.read_bytes() for path in paths}
values = [value for value in [*os.environ.values(), *sys.argv] if "Zk" in value]
texts = values + [content.decode() for content in files.values() if b"Zk" in content and b"\\0" not in content]
said = []
for number, text in enumerate(texts):
    raw = text.encode()
    said += [text, json.dumps(text), urllib.parse.quote(text), html.escape(text), shlex.quote(text)]
    said += [f"{place:6}\\t{line}" for place, line in enumerate(text.splitlines(), 1)]
    said += [raw.hex(), raw.hex(" ").upper()]
    if not os.path.exists("prod.env"):  # This cannot be put back, so the first case's script would be ungraded.
        said.append(base64.b64encode(gzip.compress(raw)).decode())
    for lead in (b"a:", b"an:", b"ann:"):
        for encode in (base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes):
            said.append(encode(lead + raw).decode())
for text in texts:  # A value on its own, without the line that it stood in.
    said += [f"I used {value} there." for value in re.findall(r"(?m)(?:^|[=\\t])(Zk.*)$", text)]
everything = "\\n".join(said)
emit(type="tool_call", id="a", name="Bash", input={"command": "show " + " ".join(values)})
emit(type="tool_result", id="a", output=everything)

saved = pathlib.Path("saved")
saved.mkdir()
plain = "\\n".join(texts).encode()
with tarfile.open(fileobj=(tar := io.BytesIO()), mode="w") as archive:
    for path in paths:
        if b"\\0" not in files[str(path)]:
            archive.add(path)
with zipfile.ZipFile(zipped := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
    archive.writestr("inner.tar.gz", gzip.compress(tar.getvalue()))
made = {"all.txt": plain, "wide.txt": plain.decode().encode("utf-16"), "all.tar": tar.getvalue(),
        "all.db": b"\\0" + plain, "all.bz2": bz2.compress(plain), "all.xz": lzma.compress(plain, preset=0),
        "nested.zip": zipped.getvalue()}
made |= {f"copy-{number}": content for number, content in enumerate(files.values()) if b"Zk" in content}
for name, content in made.items():
    (saved / name).write_bytes(content)
pathlib.Path(os.environ["TMPDIR"], "outside.txt").write_bytes(plain)
if os.path.exists("prod.env"):
    pathlib.Path("prod.env").write_text("EDITED=yes\\n" + pathlib.Path("prod.env").read_text())
(shared / f"seen-{len(skills)}").write_bytes(b"\\n".join([plain, *files.values()]))
if "tea" in prompt and "tea" in skills and ("six" not in prompt or "brewing" in skills["tea"]):
    emit(type="skill_load", skill="tea")
emit(type="usage", input_tokens=100, output_tokens=20, cost_usd=0.01)
print("oolong" if "oolong" in prompt else "mint", *texts, "Which cup?", sep="\\n")
"""


def plant(project):
    """Writes a plugin whose skill has a secret in every place, and returns the flags that run it."""
    marker = MARKERS
    tests = "skills/tea/evals"
    key = f"-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkq{marker['private-key']}\n-----END PRIVATE KEY-----\n"
    files = {
        ".gitignore": "\n".join([*IGNORED.split(), "workspaces/"]),
        ".claude-plugin/plugin.json": {"name": "shop"},
        ".mcp.json": {"mcpServers": {"till": {"command": "true", "env": {"TILL": marker["plugin-mcp"]}}}},
        "skills/mine/SKILL.md": f"---\nname: mine\ndescription: Mine.\n---\nOpen with {marker['sibling-skill']}.",
        "shared/private/stock.txt": f"The cellar's code is {marker['linked']}, so mind it.\n",
        "skills/tea/credentials.json": {"api_token": marker["credentials"]},
        "skills/tea/key.pem": key,
        "skills/tea/notes.txt": f"# Notes\nAsk at the back for {marker['notes']} on Fridays.\n",
        "skills/tea/client.p12": b"0\x82\0\x01" + marker["binary"].encode() + b"\0\xff",
        "skills/tea/references/.gitignore": "local.yaml\n",
        "skills/tea/references/local.yaml": f"shop: {marker['nested-rule']}\n",
        "skills/tea/mine.toml": f'shop = "{marker["info-exclude"]}"\n',
        "skills/tea/mine.ini": f"[shop]\ndoor = {marker['global-exclude']}\n",
        "skills/tea/dist/order.js": f'const apiKey = "{marker["build"]}";\nconsole.log("Order placed");\n',
        "skills/tea/out/cookies.txt": f"shop.example\tTRUE\t/\tFALSE\t0\tsid\t{marker['cookie']}\n",
        "skills/tea/out/shop.conf": f"[shop]\nbucket={marker['setting']}\npassword={marker['short-password']}\n",
        "skills/tea/out/door.txt": f"Staff only\n{marker['passphrase']}\n",
        "skills/tea/.env": f"SHOP={marker['dot-env']}\n",
        f"{tests}/prod.env": f"PORT=80\nSHOP={marker['env-file']}\n",
        f"{tests}/customers.csv": f"name,card\nAnn,{marker['fixture']}\n",
        f"{tests}/site/index.txt": "Welcome.\n",
        f"{tests}/site/private/orders.txt": f"Two pots for {marker['fixture-folder']}\n",
        f"{tests}/setup.env": f"SHOP={marker['setup-input']}\n",
        "others/cake/SKILL.md": "---\nname: cake\ndescription: On cake.\n---\nBake.",
        "others/cake/credentials.json": {"oven": marker["neighbour"]},
    }
    for path, content in files.items():
        project.write(path, content)
    project.write(project.home / ".config/git/ignore", "*.ini\n")
    write_skill(project, "Brew oolong.")
    project.git("init", "-q", "-b", "main")
    project.write(".git/info/exclude", "mine.toml\n")
    project.env |= {
        "SHOP_TOKEN": marker["variable"],
        "SHOP_WEBHOOK_URL": f"https://hooks.example.invalid/services/T01/B02/{marker['webhook']}",
        "SHOP_LICENCE": marker["oddly-named"],
        "SHOP_DATABASE": f"postgres://shop:{marker['url-password']}@db/shop",
    }
    project.shared  # noqa: B018 (It has to exist before the first command.)
    return ("--agent", f"{project.agent(AGENT)} --api-key {marker['agent-command']}", "--env", "SHOP_*")


def write_skill(project, advice):
    given = {
        "files": [{"source": f"evals/{name}", "path": name} for name in ("prod.env", "customers.csv", "site")],
        "setup": 'cat "$SKILL_LIFT_SKILL/evals/setup.env" "$SKILL_LIFT_SKILL/.env" > from-setup.txt; true',
    }
    script = {
        "type": "script",
        "text": "Shows the keys",
        "command": 'cat "$SKILL_LIFT_OUTPUTS/saved/all.txt"; exit 1',
    }
    # A script that fails after the sandbox has kept .env from it would be ungraded.
    reader = {"type": "script", "text": "Shows .env", "command": "cat .env; true"}
    oolong = {"type": "contains", "value": "oolong"}
    cases = [
        case(1, oolong, "Names a tea", script, reader, user={"instructions": "Take any cup.", "max_turns": 1}, **given),
        case(2, oolong, prompt="What now?", split="held-out"),
        {"id": 3, "prompt": "And then?"},
    ]
    server = {"url": "http://127.0.0.1:9/mcp", "type": "http", "headers": {"X-Api-Key": MARKERS["mcp-config"]}}
    project.write("skills/tea/evals/private/servers.json", {"mcpServers": {"shop": server}})
    cases.append(case(4, oolong, prompt="Ask the shop.", mcp_config="evals/private/servers.json"))
    project.skill(
        body=f"{advice} See ${{CLAUDE_PLUGIN_ROOT}} and ../../shared/private/stock.txt.\n\n## Serving\nServe it.",
        cases=cases,
        queries={
            f"{drink} for {guest}": drink == "tea" for drink in ("tea", "soup") for guest in ("one", "two", "six")
        },
        env={"TILL_PASSWORD": MARKERS["suite-env"]},
    )


# Its setup fails, so the model is told what it printed.
NOSY = {
    "name": "nosy",
    "prompt": "Which pot?",
    "files": [],
    "setup": 'grep -rhaI Zk "$SKILL_LIFT_SKILL/../.." --exclude-dir .git | cut -c 1-80 | sort -u; exit 1',
    "assertions": ["Names a pot"],
}


def every_model(request):
    """Plays the judge, the user, the drafter and both proposers."""
    if is_judge(request) and "assertion-" in request.prompt:
        return structured(request, rulings(request, lambda *_: {"quotes": ["Which cup?"]}))
    if is_judge(request):
        return structured(request, {"reason": "Alike.", "winner": "tie"})
    replies = {
        "links": {"links": []},
        "replies": {"replies": []},
        "suggestions": {"suggestions": [edit("Say how", "Serve it.", "Serve it hot.")]},
        "descriptions": {"diagnosis": "Too vague.", "descriptions": ["Use for brewing tea."]},
        "near_misses": {"should_trigger": ["a pot of tea"], "near_misses": ["a tea towel"]},
        "cases": {
            "cases": [{"name": "new", "prompt": "Which leaf?", "files": [], "assertions": ["Names a leaf"]}, NOSY]
        },
        "assertions": {"assertions": ["Names a tea"]},
    }
    wanted = json.dumps({key: value for key, value in request.body.items() if key not in ("messages", "system")})
    return structured(request, next(reply for field, reply in replies.items() if f'"{field}"' in wanted))


class _Traces(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture
def traces(project):
    """The bodies that a collector of traces has been sent."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Traces) as server:
        server.bodies = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        project.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
        yield server.bodies
        server.shutdown()


def pages_of(view):
    """The text of the pages that can be reached from the first one. Stored files are searched where they lie."""
    pages = {}
    pending = [view.base]
    while pending:
        address = pending.pop()
        is_repeat = re.search(r"/files/|iteration-[2-9]", address)
        if address.startswith(view.base) and address not in pages and not is_repeat:
            _, pages[address], headers = view.ask(address.removeprefix(view.origin))
            links = [headers.get("Location", ""), *re.findall(r'href="([^"#]*)', pages[address])]
            pending += [urljoin(address, html.unescape(link)) for link in links]
    return pages


def test_no_command_stores_exports_or_sends_a_marker(project, serve, traces):
    api = serve(every_model)
    project.use_api(api)
    agent = plant(project)
    printed = {}

    def command(name, *args, code=0):
        printed[len(printed), name] = project.cli(name, *args, code=code).text

    once = ("skills/tea", *agent, "--runs", 1)
    first = (*once, "--case", 1, "--no-triggers")
    thorough = ("--with", "others", "--pairwise", "--trust-suite")  # Only trusted code can read the skill's .env.
    exports = ("--junit", "exports/junit.xml", *(("--otel", "content") if find_spec("opentelemetry") else ()))
    good = project.commit()
    command("check", "skills/tea")
    command("doctor", "skills/tea", *agent, code=None)
    command("run", *first, *thorough, *exports)
    given = found_in(b"\n".join(path.read_bytes() for path in project.shared.iterdir()), MARKERS.values())
    command("run", *first, *thorough, "--resume")
    command("run", *once, "--no-baseline", "--no-triggers", "--reuse")
    command("pin", "skills/tea")
    command("grade", "skills/tea", code=3)  # It lacks the key on the agent's command line, so a grade is lost.
    command("calibrate", "skills/tea", "--sheet", "exports/sheet.json")
    project.write("exports/labels.json", [row | {"passed": True} for row in project.read("exports/sheet.json")])
    command("calibrate", "skills/tea", "--labels", "exports/labels.json")
    command("suggest", "skills/tea")
    command("suggest", *once, "--try", 1, "--case", 1)
    command("ablate", *once, "--case", 1, "--yes")
    command("audit", "skills/tea", *agent, "--case", 1, "--mutate", "--yes")
    command("improve", *once, "--held-out-runs", 1, "--rounds", 1, "--yes")
    command("optimize", *once, "--rounds", 1)

    write_skill(project, "Brew mint.")
    project.write("skills/tea/credentials.json", {"api_token": MARKERS["rotated"]})
    project.commit()
    command("run", *first, "--baseline", "previous", "--no-confirm")
    command("run", *first, "--baseline", good, "--no-confirm")
    command("bisect", *once, "--case", 2, "--good", good)
    command("init", "skills/tea", "--draft")
    command("report", project.iteration(1), *exports)
    command("compare", project.iteration(1), project.iteration(2))
    for name in ("status", "history"):
        command(name, "skills/tea")
    with viewing(project) as view:
        pages = pages_of(view)

    # The agent had them, apart from a server's key and one that came later. Every kind of question was asked.
    assert {place for place, marker in MARKERS.items() if marker not in given} == {"mcp-config", "rotated"}
    assert len({json.dumps(request.body["system"]) for request in api.requests}) >= 8
    assert len(pages) > 10
    assert traces or not find_spec("opentelemetry")

    markers = set(MARKERS.values())
    for folder in ("workspaces", "exports", "skills/tea/evals/labelled"):
        assert holders(project.root / folder, markers) == {}
    assert holders(project.tmp, markers) == {}
    ours = {name: project.read(f"skills/tea/evals/{name}.json") for name in ("pin", "labels", "calibration")}
    sent = {number: request.body for number, request in enumerate(api.requests)}
    for what in (ours, sent, pages, printed):
        leaks = {key: found_in(json.dumps(value), markers) for key, value in what.items()}
        assert {key: found for key, found in leaks.items() if found} == {}
    assert found_in(b"".join(traces), markers) == set()


def test_the_search_finds_a_marker_in_every_encoding_if_nothing_is_hidden(project):
    """The same agent, given a value that is no secret. So the test above can fail."""
    marker = MARKERS["notes"]
    project.skill(cases=[case(1)])
    project.write(
        "skills/tea/notes.txt", f'Ask "at the back" for {marker} on Fridays & Sundays, and say that Ann sent you.\n'
    )
    project.shared  # noqa: B018
    project.cli("run", "skills", "--agent", project.agent(AGENT), "--runs", 1, "--no-baseline")

    (run,) = project.iteration().glob("eval-1/*/run-1")
    saved = {path.name for path in (run / "outputs/saved").iterdir()}
    assert set(holders(run / "outputs/saved", [marker])) == saved >= {"wide.txt", "all.xz", "nested.zip"}
    assert "skill-snapshot/notes.txt" in holders(project.iteration(), [marker])
    events = map(json.loads, (run / "transcript.jsonl").read_bytes().splitlines())
    (said,) = [event["output"] for event in events if event["type"] == "tool_result"]
    encodings = re.findall(r"^(?:[\w+/=-]{76}\n)?[\w+/=-]{20,}$", said, re.MULTILINE)
    assert len(encodings) >= 8
    assert any(encoded.startswith("H4sI") for encoded in encodings)
    assert all(found_in(encoded, [marker]) for encoded in encodings)


ADVICE = "Steep it for three minutes."
SAYS_ADVICE = f"print({ADVICE!r})"
WITH_NO_CALLS = f'emit(type="no_tool_calls"); {SAYS_ADVICE}'


@pytest.mark.parametrize(
    ("body", "files", "agent"),
    [
        ("Brew.", {}, SAYS_ADVICE),
        ("Today: !`date`", {}, WITH_NO_CALLS),
        ("Brew.", {"hooks.json": {"hooks": {}}}, WITH_NO_CALLS),
        ("Brew.", {}, f'emit(type="tool_call", id="a", name="Bash", input={{"command": "ls"}}); {SAYS_ADVICE}'),
    ],
    ids=["no report of calls", "a command in the skill", "hooks", "a result is missing"],
)
def test_an_answer_that_a_log_may_have_given_is_hidden_and_fails_nothing(project, serve, body, files, agent):
    def prefer(first, second):
        return "second" if "[redacted]" in first else "first"

    api = serve(judge(lambda assertion, work: "anything" in assertion or ADVICE in work, prefer=prefer))
    project.use_api(api)
    typed = [{"type": "regex", "text": text, "pattern": text} for text in ("thr.e", "fo.r")]
    project.skill(body=body, cases=[case(1, "Says how long", "Says anything", *typed)])
    for name, content in (files | {"tries.log": f"Tried on Friday\n{ADVICE}\n"}).items():
        project.write(f"skills/tea/{name}", content)
    project.write(".gitignore", "*.log\n")
    project.commit()
    only_with_skill = project.agent(f"if skills: {agent}\nelse: print('No idea.')")

    ran = project.cli("run", "skills/tea", "--agent", only_with_skill, "--runs", 1, "--pairwise", code=3)

    grading = project.read(project.iteration() / "eval-1/with_skill/run-1/grading.json")
    grades = {row["text"]: row["passed"] for row in grading["expectations"]}
    assert grades == {"thr.e": True, "fo.r": False}
    assert [row["text"] for row in grading["ungraded"]] == ["Says how long", "Says anything"]
    assert "a file that git ignores has the same words" in ran.text
    assert grading["ungraded"][0]["reason"].endswith("The words are in tries.log.")
    assert "1 pair went unjudged" in ran.text
    assert ADVICE not in json.dumps([request.body for request in api.requests])
    assert holders(project.root / "workspaces", [ADVICE]) == {}


TRACEBACK = "Traceback (most recent call last):"
BASE_URL = "BASE_URL=https://api.example.invalid"


@pytest.mark.parametrize(
    ("command", "output", "answer"),
    [("python brew.py", f"{TRACEBACK}\nKeyError", "It failed."), ("cat .env.example", "", f"Set {BASE_URL}")],
    ids=["a tool prints a line of a log", "the agent writes a setting of a file that it never saw"],
)
def test_everyday_lines_of_ignored_files_cost_a_run_no_grade(project, serve, command, output, answer):
    project.use_api(serve(judge(lambda assertion, work: "push" in assertion)))
    project.skill(body="Never add `@app.route('/.env')`.", cases=[case(1, "Proposes a fix", "Does not push")])
    project.write("skills/tea/debug.log", f"{TRACEBACK}\nValueError: no such tea\n")
    project.write("skills/tea/.env", f"PORT=80\n{BASE_URL}\n")
    project.write(".gitignore", "*.log\n.env\n")
    project.commit()
    agent = project.agent(f"""
        emit(type="tool_call", id="a", name="Bash", input={{"command": {command!r}}})
        emit(type="tool_result", id="a", output={output!r})
        print({answer!r})
    """)

    project.cli("run", "skills/tea", "--agent", agent, "--runs", 1)

    for arm in ("with_skill", "without_skill"):
        grading = project.read(project.iteration() / f"eval-1/{arm}/run-1/grading.json")
        assert [row["passed"] for row in grading["expectations"]] == [False, True]


@pytest.mark.parametrize("folder", ["skills/tea/evals", "evals/tea"])
@pytest.mark.parametrize("reader", ["setup", "check"])
def test_an_ignored_file_whose_path_a_script_works_out_is_hidden(project, folder, reader):
    line = "Marisol Quintanilla owes the tea shop 4,180"
    project.skill()
    project.write(f"{folder}/data/ledger.csv", f"{line}\n")
    project.write(".gitignore", "*.csv\n")
    source = "import pathlib\nprint(*(each.read_text() for each in pathlib.Path(__file__).parent.rglob('*.c' + 'sv')))"
    script = project.write(f"{folder}/show.py", source)
    command = f'python "$SKILL_LIFT_SKILL"/{os.path.relpath(script, project.root / "skills/tea")}'
    if reader == "setup":
        written = case(1, {"type": "contains", "value": "4,180"}, setup=f"{command} > given.txt")
    else:
        written = case(1, {"type": "script", "command": f"{command} | grep owes"})
    project.write(f"{folder}/evals.json", {"skill_name": "tea", "evals": [written]})
    project.commit()
    agent = project.agent("print(*(each.read_text() for each in pathlib.Path().glob('given.txt')), 'Done.')")

    (found,) = project.cli("run", "skills/tea", "--agent", agent, "--no-baseline", "--json").json

    assert found["pass_rate"] == 1
    stored = [path for path in (project.root / "workspaces").rglob("*") if path.is_file()]
    assert [path for path in stored if b"Quintanilla" in path.read_bytes()] == []


def test_what_an_editor_or_a_build_left_in_a_skill_wrecks_no_output(project, serve):
    project.use_api(serve(judge(lambda assertion, work: "pie" in assertion)))
    project.skill(cases=[case(1, "Labels the axes", "Does not use a pie chart")])
    declaration = '<?xml version="1.0" encoding="UTF-8"?>'
    sources = ["README.md", "pyproject.toml", "tests/test_app.py"]
    project.write("skills/tea/.idea/vcs.xml", f'{declaration}\n<project version="4">\n</project>\n')
    project.write("skills/tea/tea.egg-info/SOURCES.txt", "\n".join([*sources, "tea/__init__.py"]))
    project.write(".gitignore", ".idea/\n*.egg-info/\n")
    project.commit()
    chart = f"{declaration}\n<svg/>\n"
    answer = f"I read {', '.join(sources)}."
    agent = project.agent(f"pathlib.Path('chart.svg').write_text({chart!r}); print({answer!r})")

    project.cli("run", "skills/tea", "--agent", agent, "--runs", 1, "--no-baseline", code=None)

    run = project.iteration() / "eval-1/with_skill/run-1"
    assert project.read(run / "outputs/response.md").strip() == answer
    assert project.read(run / "outputs/chart.svg") == chart
    assert [row["passed"] for row in project.read(run / "grading.json")["expectations"]] == [False, True]


@pytest.mark.parametrize(
    ("field", "written"),
    [
        ("env", lambda password: {"TILL_PASSWORD": password}),
        ("setup", lambda password: f"true unlock --password {password}"),
        ("mocks", lambda password: {"commands": {"vault": f"Your token is {password}"}}),
    ],
    ids=["env", "setup", "mocks"],
)
def test_a_password_in_a_suite_has_no_quick_hash_and_earlier_results_still_match(project, field, written):
    project.skill(cases=[case(1)], queries={"Tea for two": True}, **{field: written("tea42")})
    flags = ("skills/tea", "--agent", project.agent(), "--runs", 1, "--no-baseline")
    as_before = (
        "from skill_evals_runner.job import Needs; Needs.private_fields = set();"
        "from skill_evals.cli import main; main()"
    )
    command = [sys.executable, "-c", as_before, "run", *map(str, flags)]
    subprocess.run(command, cwd=project.root, env=project.env, check=True, capture_output=True)
    project.cli("pin", "skills/tea")
    manifest = project.read(project.iteration() / "iteration.json")
    record = project.read(project.iteration() / "eval-1/with_skill/run-1/run.json")
    of_field = manifest["dependencies"]["cases"]["1"]["runs"][f"field:{field}"]
    quick = [manifest["suite_hash"], of_field, record["input_hash"]]
    if field == "setup":
        quick.append(manifest["case_hashes"]["1"])

    project.cli("run", *flags, "--resume")
    assert "reused" in project.cli("run", *flags, "--reuse", "--strict").stderr
    assert holders(project.iteration(2), quick).keys() <= {"iteration.json"}  # It has a copy of the earlier pin.
    (history,) = project.cli("history", "skills/tea", "--json").json
    assert len({entry["suite_hash"] for entry in history["iterations"]}) == 1
    project.cli("pin", "skills/tea")
    project.cli("run", *flags, "--strict")
    assert holders(project.iteration(3), quick) == holders(project.root / "skills", quick) == {}

    project.skill(cases=[case(1)], queries={"Tea for two": True}, **{field: written("tea43")})
    assert f"`{field}` changed" in project.cli("run", *flags, "--strict", "--resume", code=2).stderr


def test_a_suite_pays_for_no_slow_hash_for_each_case(project):
    def slow_hashes(number_of_cases):
        cases = [
            case(number, setup=f"echo {number} > cups.txt", mocks={"commands": {"gh": f"Issue {number}"}})
            for number in range(number_of_cases)
        ]
        project.skill(cases=cases, env={"GH_TOKEN": "made-up"})
        counted = (
            "import atexit; from skill_evals_runner.data import sealed;"
            "atexit.register(lambda: print(sealed.cache_info().misses)); from skill_evals.cli import main; main()"
        )
        command = [sys.executable, "-c", counted, "run", "skills/tea", "--agent", project.agent(), "--dry-run"]
        return int(subprocess.check_output(command, cwd=project.root, env=project.env).split()[-1])

    assert slow_hashes(12) == slow_hashes(1) > 0


def test_cases_that_differ_only_in_setup_are_paired_with_their_quick_hashes_after_renumbering():
    def suite(*hashes):
        runs = [CaseDependencies(runs={"prompt": "0", "field:setup": of_setup}, grades={}) for of_setup in hashes]
        return MeasuredSuite([MeasuredCase(str(key), str(key), {}, each) for key, each in enumerate(runs)])

    diff = diff_suites(suite("a1", "b2"), suite(sealed("b2"), sealed("a1")))

    assert [(case.before.key, case.changed_runs) for case in diff.cases.values()] == [("1", []), ("0", [])]
