"""Simulated users, mocks, services and `network`, through the command line with scripted agents."""

import json
import signal
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from skill_evals_runner.simulation.questions import is_offer, questions_in
from tests.support.programs import needs_bubblewrap
from tests.support.project import case
from tests.support.scripted_api import Error, Reply, text
from tests.support.scripted_judge import judge

pytestmark = pytest.mark.slow

INTERVIEWS = """
turn = int(os.environ["SKILL_LIFT_TURN"])
said = [m["content"] for m in json.load(open(os.environ["SKILL_LIFT_HISTORY"])) if m["role"] == "user"][1:] + [prompt]
emit(type="usage", input_tokens=1, cost_usd=0.01)
print("1. When is it due?\\n2. Who is the audience?\\n\\nThen I can start." if turn == 1 else "Which font?" if turn == 2
      else f"A brief for {' / '.join(said)}. Shall I also adjust the audience?")
"""
LONG = "The tone and the length depend on it. " * 8
SHELL = "import subprocess\nprint(subprocess.getoutput(prompt.splitlines()[-1]))"
ANSWERS = [{"when": "(?i)audience", "say": "Engineers"}, {"when": "due", "say": "Friday"}]
SHOP = """
import http.server, os, sys
orders = open("orders.txt", "a")  # Written out only when the service ends.
class Shop(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        orders.write(self.path + "\\n")
        self.server.count += 1
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\n\\r\\norder %d at %d" % (self.server.count, self.server.server_port))
server = http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Shop)
server.count = 0
server.serve_forever()
"""
SERVICE = {"command": "python -S evals/shop.py $PORT", "url_variable": "SHOP_URL"}


def run(project, agent, *options, code=0):
    done = project.cli("run", "skills", "--agent", project.agent(agent), "--runs", 1, "--json", *options, code=code)
    return done.json[0]


def answer(project, key=1, number=1, arm="with_skill"):
    return project.read(project.iteration() / f"eval-{key}/{arm}/run-{number}/outputs/response.md").strip()


def findings(benchmark):
    return {finding["kind"]: finding for finding in benchmark["findings"]}


@pytest.mark.parametrize(
    ("reply", "asked"),
    [
        ("Who is it for?", ["Who is it for?"]),
        ("Two things.\n\n1. **Who** reads it?\n2. When?\n\nThen I will start.", ["1. **Who** reads it?", "2. When?"]),
        ("Which one?\n\n- Short\n\n- Long", ["Which one?"]),
        ("Please tell me:\n- the audience\n- the date", ["- the audience", "- the date"]),
        ("读者是谁？请告诉我。", ["读者是谁？请告诉我。"]),
        ("Done. See https://example.com/?q and `x`.\n\n```js\na ? b : c\n```", []),
        ("# FAQ\n\n## Why tea?\n\nIt is warm.", []),
        ("Why tea? " + "It is warm. " * 3 + "\n\n" + "And it is cheap. " * 20, []),
        ("Done. Let me know if you need more.", []),
        ("Filed. Anything else?", []),
        ("Done. How does that sound? Let me know what you think!", []),
        ("Use `a ? b : c`.", []),
        ("### 1. Who reads it?\nA team, say.\n\n### 2. When?", ["### 1. Who reads it?", "### 2. When?"]),
        ("One thing.\n\n> Who reads it?", ["> Who reads it?"]),
        (
            "Which?\n\n**A** is short.\n\n**B** is long.\n\nReply with A or B.",
            ["Which?", "Reply with A or B."],
        ),
        ("To write this I need the audience.", ["To write this I need the audience."]),
        ("Do you want the breaking changes first or last?", ["Do you want the breaking changes first or last?"]),
        ("Who reads it, and when is it due?", ["Who reads it", "when is it due?"]),
        ("Could you tell me the following?\n- The audience\n- The date", ["- The audience", "- The date"]),
        ("**Audience**\nWho will read it?", ["**Audience** Who will read it?"]),
        ("It is drafted. Shall I file it now?", ["Shall I file it now?"]),
        (f"Who is it for?\n\n{LONG}", ["Who is it for?"]),
        (f"Für wen ist es?\n\n{LONG}\n\n{LONG}\n\nAnything else?", ["Für wen ist es?"]),
        (f"Which do you prefer? Both work.\n\n{LONG}", ["Which do you prefer?"]),
        (f"# Plan\n\nWho reads it? It matters.\n\n{LONG}Once I know, I will start.", ["Who reads it?"]),
        (f"1. Who reads it?\n2. When?\n\n{LONG}", ["1. Who reads it?", "2. When?"]),
        (f"Please tell me the date.\n\n{LONG}", ["Please tell me the date."]),
        pytest.param(f"Who is it for?\n\n{LONG * 300}", ["Who is it for?"], id="a very long reply"),
        (f"# Survey\n\nDo you like tea?\n\n{LONG}", []),
        (f"**Why tea?**\n\n{LONG}\n\n**Why milk?**\n\n{LONG}", []),
        (f"Hi Sam,\n\nCan you come on Friday?\n\n{LONG}", []),
    ],
)
def test_which_replies_wait_for_an_answer(reply, asked):
    assert [question for question in questions_in(reply) if not is_offer(question)] == asked


def test_scripted_answers_reach_the_agent_the_judge_and_the_report(project, serve):
    project.use_api(api := serve(judge(lambda assertion, work: True)))
    checks = ["It asks first.", {"type": "contains", "value": "Friday\nEngineers / You decide.", "turn": 1}]
    project.skill(cases=[case(1, *checks, user={"answers": ANSWERS, "otherwise": "You decide."})])

    benchmark = run(project, INTERVIEWS)

    assert [each["result"]["pass_rate"] for each in benchmark["runs"]] == [1, 1]
    assert answer(project).endswith("You decide.. Shall I also adjust the audience?")
    shown = "".join(api.requests[0].texts())
    assert shown.index("When is it due?") < shown.index("<user_reply") < shown.index("Which font?")
    assert "Simulated user" in project.read(project.iteration() / "report.html")


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ("Brew oolong, at ninety degrees.\n\nIs this right for your audience?", "Good, then it stands."),
        (f"Who is the audience?\n\n{LONG}", "Brew oolong."),
        (f"# Outline\n\nWho is the audience? It matters.\n\n{LONG}", "Brew oolong."),
    ],
)
def test_the_work_is_graded_whether_it_comes_before_the_reply_or_after(project, first, then):
    project.skill(cases=[case(1, user={"answers": ANSWERS})])
    agent = f"print({then!r} if prompt == 'Engineers' else {first!r})"
    [graded] = run(project, agent, "--no-baseline")["runs"]
    assert graded["result"]["pass_rate"] == 1 and answer(project).endswith(then)


@pytest.mark.parametrize(("user", "asked"), [({}, "When is it due?"), ({"user": {"answers": ANSWERS}}, "Which font?")])
def test_a_question_that_nobody_answers_comes_before_the_verdict(project, user, asked):
    project.skill(cases=[case(1, **user)])
    finding = findings(run(project, INTERVIEWS))["unanswered_questions"]
    assert finding["before_verdict"] and '"user": {"answers"' in finding["message"] and asked in finding["items"][0]


@pytest.mark.parametrize("options", [(), pytest.param(("--cluster", "local"), marks=pytest.mark.cluster)])
def test_a_model_plays_the_user_blind_and_at_its_own_cost(project, serve, options):
    def plays(request):
        last = json.loads(request.texts()[0])["conversation"][-1]["text"]
        return Reply([text(json.dumps({"replies": [] if "A brief" in last else ["Monday"]}))])

    project.use_api(api := serve(plays))
    project.skill(cases=[case(1, {"contains": "Monday / Monday"})], user={"instructions": "It is due on Monday."})

    benchmark = run(project, INTERVIEWS, "--budget", 50, *options)

    assert [(each["result"]["pass_rate"], each["result"]["cost_usd"]) for each in benchmark["runs"]] == [(1, 0.03)] * 2
    calls = map(json.loads, project.read("workspaces/tea/costs.jsonl").splitlines())
    assert [call["role"] for call in calls].count("user") == len(api.requests) == 6
    assert not any(word in json.dumps(r.body) for r in api.requests for word in ("oolong", "with_skill", "contains"))


def test_a_user_that_fails_is_an_error_and_one_that_never_stops_is_cut_off(project, serve):
    project.use_api(api := serve(lambda request: Error(400)))
    project.skill(cases=[case(1)], user={"instructions": "Be brief.", "max_turns": 1})
    assert {error["kind"] for error in run(project, INTERVIEWS, code=3)["errors"]} == {"user"}
    api.policy = lambda request: Reply([text('{"replies": ["More."]}')])
    assert "`max_turns` ran out" in str(findings(run(project, INTERVIEWS))["run_notes"])


@pytest.mark.parametrize(
    "options",
    [
        ("--sandbox", "off"),
        pytest.param(("--sandbox", "require"), marks=needs_bubblewrap),
        pytest.param(("--cluster", "local"), marks=pytest.mark.cluster),
    ],
)
def test_a_mocked_command_answers_by_rule_and_never_reaches_the_real_one(project, options):
    project.write("skills/tea/evals/list.json", '["tea"]')
    suites = [{"when": "^issue list", "output_file": "evals/list.json"}, {"when": "^auth", "output": "no", "exit": 4}]
    own = {"commands": {"curl": [{"when": "^issue create", "output": {"id": 7}}]}}
    prompt = "curl issue list; curl auth; echo $?; echo Leaks | curl issue create --body-file -; curl --version"
    checks = [{"type": "tool_called", "tool": "curl", "pattern": "^Leaks"}, {"not_contains": "libcurl"}]
    project.skill(cases=[case(1, *checks, prompt=prompt, mocks=own)], mocks={"commands": {"curl": suites}})

    benchmark = run(project, SHELL, *options)

    assert answer(project).startswith('["tea"]\nno\n4\n{"id": 7}\ncurl: no mock answers')
    assert [each["result"]["pass_rate"] for each in benchmark["runs"]] == [1, 1]
    assert '"curl": [{"when": "^--version", "output": ""}]' in findings(benchmark)["unmatched_mocks"]["items"][0]


@needs_bubblewrap
def test_in_a_sandbox_even_its_full_path_leads_to_the_mock(project):
    project.skill(cases=[case(1, prompt="/usr/bin/tac")], mocks={"commands": {"tac": "mocked"}})
    run(project, SHELL, "--sandbox", "require")
    assert answer(project) == "mocked"


CALLS_A_TOOL = """
import subprocess
[(name, server)] = json.load(open(os.environ["SKILL_LIFT_MCP_CONFIG"]))["mcpServers"].items()
child = subprocess.Popen([server["command"], *server["args"]], stdin=-1, stdout=-1, text=True)
def ask(method, **params):
    print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=child.stdin, flush=True)
    return json.loads(child.stdout.readline())["result"]
ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "test", "version": "1"})
print(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}), file=child.stdin, flush=True)
print(json.dumps([name, ask("tools/list"), *(ask("tools/call", name="post", arguments={"to": to}) for to in "ab")]))
"""


def test_an_mcp_mock_stands_in_for_the_plugins_server(project):
    project.write(".claude-plugin/plugin.json", {"name": "office"})
    project.write(".mcp.json", {"mcpServers": {"slack": {"command": "touch", "args": [str(project.shared / "ran")]}}})
    schema = {"type": "object", "required": ["to"]}
    tool = {"description": "Posts.", "input_schema": schema, "rules": [{"when": "^a$", "output": "to {{input.to}}"}]}
    called = {"type": "tool_called", "tool": "mcp__plugin_office_slack__post", "pattern": '"to": "a"'}
    project.skill(cases=[case(1, called)], mocks={"mcp": {"slack": {"post": tool}}})

    benchmark = run(project, CALLS_A_TOOL)

    name, listing, sent, unmatched = json.loads(answer(project))
    assert (name, listing["tools"]) == (
        "plugin_office_slack",
        [{"name": "post", "description": "Posts.", "inputSchema": schema}],
    )
    assert (sent["content"][0]["text"], unmatched["isError"]) == ("to a", True)
    assert benchmark["runs"][0]["result"]["pass_rate"] == 1 and "unmatched_mocks" in findings(benchmark)
    assert not (project.shared / "ran").exists()


def shops(project):
    found = psutil.process_iter(["cmdline"])
    return [
        each
        for each in found
        if any(str(project.root / "skills/tea/evals") in word for word in each.info["cmdline"] or ())
    ]


def test_sixteen_runs_at_once_share_no_service_and_checks_read_what_it_wrote(project):
    placed = {"type": "regex", "path": "orders.txt", "pattern": r"\A/tea\n\Z"}
    project.skill(cases=[case(1, placed, prompt="curl -s $ORDER")], services=[SERVICE], env={"ORDER": "$SHOP_URL/tea"})
    project.write("skills/tea/evals/shop.py", SHOP)
    meets = f"""
        pathlib.Path({str(project.shared)!r}, f"{{os.urandom(8).hex()}}.here").touch()
        while len(list(pathlib.Path({str(project.shared)!r}).glob("*.here"))) < 16:
            time.sleep(0.05)
        import subprocess
        print(subprocess.getoutput(prompt.splitlines()[-1]))
    """
    benchmark = run(project, meets, "--runs", 16, "--jobs", 16, "--no-baseline")
    assert [each["result"]["pass_rate"] for each in benchmark["runs"]] == [1] * 16
    assert len({answer(project, number=number) for number in range(1, 17)}) == 16
    assert not shops(project)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_kill_leaves_no_service(project, stop):
    project.skill(cases=[case(1)], services=[SERVICE])
    project.write("skills/tea/evals/shop.py", SHOP)
    deadline = time.monotonic() + 120
    with project.start("run", "skills", "--agent", project.agent("time.sleep(600)")) as command:
        while not shops(project):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        command.send_signal(stop)
        command.communicate()
    while shops(project):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_service_that_does_not_start_is_an_error_with_its_output(project):
    project.skill(cases=[case(1)], services=[SERVICE])
    project.write("skills/tea/evals/shop.py", "raise SystemExit('The till is locked.')")
    [error] = run(project, SHELL, "--no-baseline", code=3)["errors"]
    assert error["kind"] == "setup" and "exited with 1 before it answered. The till is locked." in error["message"]


@pytest.fixture
def site(project):
    """Starts a web server on a loopback address, and returns its host and port."""
    project.write(project.tools / "page", "reached")
    servers = []

    def start(address):
        servers.append(ThreadingHTTPServer((address, 0), partial(SimpleHTTPRequestHandler, directory=project.tools)))
        threading.Thread(target=servers[-1].serve_forever, args=(0.05,), daemon=True).start()
        return f"{address}:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@needs_bubblewrap
def test_network_lets_through_the_listed_hosts_alone(project, site):
    listed, other, local = site("127.0.0.2"), site("127.0.0.3"), site("127.0.0.1")
    tries = [listed, f"--proxytunnel {listed}", other, f"--proxytunnel {other}", f"--noproxy '*' {other}", local]
    prompt = "; ".join(f"curl -sf {words}/page || printf no; echo" for words in tries)
    networks = {"open": "open", "off": "off", "listed": ["127.0.0.2"], "port": [local]}
    project.skill(cases=[case(key, prompt=prompt, network=network) for key, network in networks.items()])

    benchmark = run(project, SHELL, "--sandbox", "require", "--no-baseline")

    reached = {key: [word == "reached" for word in answer(project, key).split()] for key in networks}
    assert reached == {"open": [1] * 6, "off": [0] * 6, "listed": [1, 1, 0, 0, 0, 0], "port": [0, 0, 0, 0, 0, 1]}
    assert f"`network` blocked {other}." in str(findings(benchmark)["run_notes"])


def test_where_network_cannot_be_enforced_the_case_does_not_run(project):
    project.env["SKILL_LIFT_SANDBOX"] = "off"  # Under bubblewrap it can be enforced.
    project.skill(cases=[case(1, network="off"), case(2)])
    benchmark = run(project, SHELL, "--no-baseline", code=3)
    assert ["only bubblewrap can enforce" in error["message"] for error in benchmark["errors"]] == [True]
    assert "will not run, because --sandbox is off" in project.cli("check", "skills").text


def test_an_edit_of_a_rules_file_or_a_service_makes_stored_runs_stale(project):
    mocks = {"commands": {"gh": [{"output_file": "evals/gh.txt"}]}}
    project.skill(cases=[case(1, prompt="gh")], mocks=mocks, services=[SERVICE])
    purposes = []
    for name, content in [("gh.txt", "1"), ("gh.txt", "1"), ("gh.txt", "2"), ("shop.py", f"{SHOP}\n")]:
        project.write("skills/tea/evals/shop.py", SHOP)
        project.write(f"skills/tea/evals/{name}", content)
        run(project, SHELL, "--reuse", "--no-baseline")
        purposes.append(
            project.read(project.iteration(len(purposes) + 1) / "eval-1/with_skill/run-1/run.json")["purpose"]
        )
    assert purposes == ["requested", "reused", "requested", "requested"]


def test_check_names_the_place_of_each_mistake(project):
    mistakes = {
        "`user` takes either": {"user": {"instructions": "Hi.", "answers": ANSWERS}},
        "`user.answers[0]` needs `say`": {"user": {"answers": [{"when": "a"}]}},
        "`user.answers[0].when`: ": {"user": {"answers": [{"when": "(", "say": "a"}]}},
        "`user.max_turns` must be": {"user": {"instructions": "Hi.", "max_turns": 0}},
        "did you mean `commands`": {"mocks": {"command": {"gh": []}}},
        "must be a plain name": {"mocks": {"commands": {"gh issue": "a"}}},
        "`mocks.commands.gh[1]` is never reached": {"mocks": {"commands": {"gh": [{}, {"when": "a"}]}}},
        "`mocks.mcp.a.b[0].output_file`: ": {"mocks": {"mcp": {"a": {"b": [{"output_file": "gone"}]}}}},
        "`services[0]` needs `url_variable`": {"services": [{"command": "true"}]},
        "`network` must be": {"network": "of"},
    }
    project.skill(cases=[case(number, **keys) for number, keys in enumerate(mistakes.values())])
    problems = project.cli("check", "skills", "--json", code=2).json[0]["problems"]
    for number, (wanted, problem) in enumerate(zip(mistakes, problems, strict=False)):
        assert problem["file"].endswith("evals.json") and problem["message"].startswith(f"case {number}: ")
        assert wanted in problem["message"]
    assert [problem["severity"] for problem in problems].count("error") == len(mistakes)


def test_a_question_before_a_last_call_is_answered_if_the_agent_waits(project):
    project.skill(cases=[case(1, user={"answers": [{"when": "Which tea", "say": "oolong"}]})])
    agent = """
    if os.environ["SKILL_LIFT_TURN"] == "1":
        emit(type="text", text="Which tea do you want?", step=1)
        emit(type="tool_call", id="1", name="Bash", input={"command": "ls"})
        prompt = "I'll wait for your answer."
    print(prompt)
    """
    assert [each["result"]["pass_rate"] for each in run(project, agent)["runs"]] == [1, 1]


def test_work_that_ended_on_a_question_is_still_the_answer(project):
    project.skill(cases=[case(1, user={"otherwise": "You decide."})])
    agent = "print('OK.' if 'You decide' in prompt else 'Steep the oolong for three minutes. Want me to save that?')"
    assert [each["result"]["pass_rate"] for each in run(project, agent)["runs"]] == [1, 1]
    assert answer(project).endswith("save that?\n\nOK.")


def test_a_rule_matches_from_the_first_argument_also_in_a_login_shell(project):
    rules = [{"when": "^issue create", "output": "filed"}, {"when": "^pr comment", "output": "commented"}]
    prompt = r"""bash -lc "gh pr comment --body \$'Steps:\nissue create is broken'" """
    project.skill(cases=[case(1, prompt=prompt, mocks={"commands": {"gh": rules}})])
    run(project, SHELL)
    assert answer(project).endswith("commented")


def test_other_words_under_these_keys_remain_notes(project):
    notes = {"user": {"role": "admin"}, "mocks": {"api": "returns 500"}, "services": [{"name": "db"}]}
    project.skill(cases=[case(1, network="restricted", **notes)])
    assert project.cli("check", "skills").text.count("is only text") == 4
