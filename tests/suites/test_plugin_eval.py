"""Suites written for `claude plugin eval`. The real command, against the same scripted model, is the reference."""

import json
import subprocess

import pytest
import regex
import yaml
from hypothesis import given
from hypothesis import strategies as st

from skill_evals.suites import read_suite
from skill_evals.suites.parsing.javascript import translated
from tests.support.programs import require
from tests.support.scripted_api import Reply, script, text, tool_use

POST = "mcp__plugin_kitchen_shop__order"
ANSWER = "Oolong: 90 C\nSencha: 70 C, not ٧٠\nDone with oolong."


def in_file(path):
    return {"source": "file", "path": path}


GRADERS = {
    "regex": [
        {"pattern": "Oolong"}, {"pattern": "SENCHA"}, {"pattern": "SENCHA", "flags": "i"}, {"pattern": "^Sencha"},
        {"pattern": "^Sencha", "flags": "m"}, {"pattern": "C$"}, {"pattern": "C$", "flags": "m"}, {"pattern": "C.Sen"},
        {"pattern": "C.Sen", "flags": "s"}, {"pattern": "Sencha", "flags": "y"}, {"pattern": "Ool", "flags": "dgy"},
        {"pattern": r"\p{Nd}{2}\n", "flags": "u"}, {"pattern": r"not \d"}, {"pattern": r"(?<o>o)\k<o>", "flags": "v"},
        {"pattern": "coffee", "match": "not_contains"}, {"pattern": "Done", "match": "not_contains", "weight": 3},
        {"pattern": r"\d+ C", "match": "count:2"}, {"pattern": "oolong", "match": "count:1", "flags": "i"},
        {"pattern": "coffee", "match": "count:0", "target": "last_message", "weight": 0.5},
        {"pattern": "^notes/day.md$", "flags": "m", "target": "files"}, {"pattern": "menu|seed", "target": "files"},
        {"pattern": "written", "target": in_file("top.md")}, {"pattern": "^kept", "target": in_file("seed.txt")},
        {"pattern": "x", "match": "not_contains", "target": in_file("day.md")},
        {"pattern": r'^\{"tool":"\w*","input":\{"leaf":"oolong"\},"output":"oolong costs 4', "target": "mock_calls"},
        {"pattern": '"verdict":"ok"', "match": "count:1", "target": "mock_calls"},
        {"pattern": f'"tool":"{POST}"', "target": "mock_calls"},
        {"pattern": '"output":"closed.*"verdict":"tool_error"', "target": "mock_calls"},
        {"pattern": "Oolong", "arm": "with-only"},
    ],
    "tool_used": [
        {"tool": "Write"}, {"tool": "Write", "min": 2, "max": 2}, {"tool": "Write", "min": 3},
        {"tool": "Write", "max": 1},
        {"tool": "Grep", "min": 0, "max": 0}, {"tool": "Grep", "max": 0}, {"tool": "Read", "min": 0, "max": 0},
        {"tool": "Write", "input_match": '"content":"written"', "max": 1},
        {"tool": "Write", "input_match": '"content": "written"'}, {"tool": POST, "input_match": "oolong"},
        {"tool": "Skill", "input_match": r'"skill"\s*:\s*"(?:[\w-]+:)?tea"', "max": 1},
        {"tool": "Skill", "input_match": "cups"}, {"tool": "Skill", "arm": "both"},
    ],
    "tool_order": [
        {"before": "Write", "after": "Read"}, {"before": "Read", "after": "Write"},
        {"before": "Skill", "after": "Grep"},
        {"before": "Read", "after": {"tool": "Write", "input_match": "day"}},
        {"before": {"tool": "Write", "input_match": "day"}, "after": "Read"},
    ],
    "file_exists": [
        {"path": "top.md"}, {"path": "day.md"}, {"path": "*.md"}, {"path": "**/day.md"}, {"path": "notes/*.md"},
        {"path": "seed.txt"}, {"path": "menu.txt"}, {"path": "seed.txt", "exists": False},
        {"path": "top.md", "exists": False}, {"path": "d*.md"},
    ],
}  # fmt: skip


def markdown(body="", **front):
    return f"---\n{yaml.safe_dump(front)}---\n{body}\n"


def kitchen(project):
    project.write(".claude-plugin/plugin.json", {"name": "kitchen"})
    project.write(".mcp.json", {"mcpServers": {"shop": {"command": "false"}}})
    project.skill()
    project.skill("cups", description="Advice on cups.")
    project.write("evals/mocks/shop/order.md", "The outer mock.")
    project.write("evals/mocks/shop/call.md", markdown("closed", error=True))
    project.write("evals/brew/mocks/shop/order.md", "{{input.leaf}} costs {{file:fixtures/{input.leaf}.txt}}")
    project.write("evals/brew/mocks/shop/fixtures/oolong.txt", "4")
    graders = [{"type": kind, "name": f"{kind}-{n}"} | g for kind, rows in GRADERS.items() for n, g in enumerate(rows)]
    case = {"schema_version": "1.1", "name": "all", "context": {"scaffold_script": "make.sh"}, "graders": graders[1:]}
    project.write("evals/brew/all/case.yaml", yaml.safe_dump(case | {"execution": {"prompt": "No.", "max_turns": 2}}))
    project.write("evals/brew/all/prompt.md", markdown("Brew.", max_turns=20, runs=1, allowed_tools=["Write", "Edit"]))
    project.write("evals/brew/all/graders/in-a-file.md", markdown("Oolong", type="regex"))
    project.write("evals/brew/all/make.sh", 'cp "$(dirname "$0")/seed.txt" .; echo green > menu.txt')
    project.write("evals/brew/all/seed.txt", "kept")


def brews(request):
    calls = [
        tool_use("Skill", skill="kitchen:tea"),
        tool_use("Write", file_path="top.md", content="written"),
        tool_use("Read", file_path="menu.txt"),
        tool_use("Edit", file_path="menu.txt", old_string="green", new_string="black"),
        tool_use("Write", file_path="notes/day.md", content="a day"),
        tool_use(POST, leaf="oolong"),
        tool_use("mcp__plugin_kitchen_shop__call"),
    ]
    steps = [Reply([call]) for call in calls] if "kitchen:tea" in request.skills else []
    return script(*steps, Reply([text(ANSWER if steps else "Coffee.")]))(request)


@pytest.mark.claude_code
def test_every_grader_gives_what_it_gives_there(project, serve):
    kitchen(project)
    project.use_claude(serve(brews))
    project.env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    flags = ["--no-publish", "--trust-plugin", "--scaffold", "--allow-tools", "Write", "Edit"]
    command = ["claude", "plugin", "eval", ".", "--json", str(project.tmp / "theirs.json"), *flags]
    done = subprocess.run(command, cwd=project.root, env=project.env, input="", capture_output=True, text=True)
    assert (project.tmp / "theirs.json").exists(), done.stderr
    [theirs] = json.loads((project.tmp / "theirs.json").read_text(encoding="utf-8"))["cases"]

    [ours] = project.cli("run", ".", "--runs", 1, "--json").json

    assert ours["metadata"]["skill_name"] == "kitchen"
    for run, arm in zip(ours["runs"], ("with", "without"), strict=True):
        [reference] = theirs["arms"][arm]
        wanted = {grader["name"]: grader["passed"] for grader in reference["graders"]}
        assert len(wanted) > 45 and set(wanted.values()) == {True, False}
        assert {row["text"]: row["passed"] for row in run["expectations"] if row["text"] in wanted} == wanted
        assert ours["run_summary"][run["configuration"]]["pass_rate"]["mean"] == pytest.approx(
            reference["score"], abs=1e-3
        )


PIECES = [
    "a",
    "é",
    "1",
    " ",
    ".",
    "^",
    "$",
    r"\w",
    r"\W",
    r"\d",
    r"\b",
    r"\s",
    r"\n",
    r"\A",
    "[^a]",
    r"[\w-]",
    "[^]",
    "a*",
]


@pytest.mark.other_agents
def test_a_translated_expression_matches_what_javascript_matches():
    require("node")
    trials = []

    patterns = st.lists(st.sampled_from(PIECES), min_size=1, max_size=3).map("".join)
    trial = st.tuples(patterns, st.sampled_from(["", "m", "s", "y"]), st.text("aé1٧ A\n\r", max_size=4))

    @given(st.lists(trial, min_size=20))
    def collect(some):
        trials.extend(some)

    collect()
    program = "console.log(JSON.stringify(JSON.parse(fs.readFileSync(0)).map(([p, f, t]) => RegExp(p, f).test(t))))"
    wanted = json.loads(subprocess.check_output(["node", "-e", program], input=json.dumps(trials), text=True))
    for (pattern, flags, sample), matches in zip(trials, wanted, strict=True):
        assert bool(regex.search(translated(pattern, flags), sample, regex.M)) == matches, (pattern, flags, sample)


def test_what_cannot_be_mapped_is_named_and_a_bad_case_is_an_error_in_its_file(project):
    project.write(".claude-plugin/plugin.json", {"name": "kitchen", "experimental": {"evals": "qa"}})
    project.skill()
    found = markdown("oolong", type="regex")
    for name, (front, graders) in {
        "good": ({}, [found, markdown("x", type="regex", target="trace"), markdown("Is brief.", type="llm")]),
        "system": ({"append_system_prompt": "Be terse."}, [found]),
        "typo": ({}, [markdown(type="tool_used", tool="Read", mni=1)]),
    }.items():
        project.write(f"qa/{name}/prompt.md", markdown("Brew.", **front).replace("\n", "\r\n"))
        for number, grader in enumerate(graders):
            project.write(f"qa/{name}/graders/{number}.md", "\ufeff" + grader)

    suite = read_suite(project.root)

    assert [check.type for check in suite.cases[0].checks] == ["regex", "unsupported", "judged"]
    assert [bool(case.skipped) for case in suite.cases] == [False, True]
    [error] = [problem for problem in suite.problems if problem.severity == "error"]
    assert error.file.endswith("qa/typo/prompt.md") and "has no key `mni`" in error.message


def test_a_skill_that_only_its_plugin_tests_is_not_told_to_start_a_suite(project):
    project.write(".claude-plugin/plugin.json", {"name": "kitchen"})
    project.skill()
    project.write("evals/day/prompt.md", "Brew.")
    project.write("evals/day/graders/leaf.md", markdown("oolong", type="regex"))
    project.commit()

    assert "`skill-lift run .` measures" in project.cli("run", "skills/tea", "--agent", "cmd:cat", code=2).stderr
    assert "untested" not in project.cli("run", ".", "--agent", "cmd:cat", "--runs", 1).text
    assert "but its plugin has one" in project.cli("status").stdout


def test_a_whole_plugin_is_gated_against_its_old_version_and_its_pin_on_any_agent(project):
    project.write(".claude-plugin/plugin.json", {"name": "tea"})
    project.skill()
    for number in range(4):
        project.write(f"evals/day-{number}/prompt.md", f"Day {number}")
        project.write(f"evals/day-{number}/graders/leaf.md", markdown("oolong", type="regex"))
    project.commit()
    run = ("run", ".", "--agent", project.agent("print(skills, *pathlib.Path().rglob('leaf.md'))"), "--json")

    [first] = project.cli(*run).json
    assert (first["verdict"]["lift"], first["metadata"]["activation"]) == (1, "auto")
    assert "leaf.md" not in project.read(project.iteration() / "eval-day-0/with_skill/run-1/outputs/response.md")
    project.cli("pin", ".")
    project.skill(body="Brew coffee.")
    for options in ((), ("--baseline", "main"), ("--baseline", "previous", "--reuse")):
        project.cli(*run, "--strict", "--no-confirm", *options, code=1)
    assert "whole plugin" in project.cli("ablate", ".", code=2).stderr


@pytest.mark.claude_code
def test_a_prompt_that_is_a_command_of_the_plugin_is_run_as_one(project, serve):
    project.write(".claude-plugin/plugin.json", {"name": "kitchen"})
    project.skill()
    project.write("commands/brew.md", "Brew oolong for $ARGUMENTS")
    for name, prompt in {"skill": "/tea for two", "command": "/kitchen:brew two"}.items():
        project.write(f"evals/{name}/prompt.md", prompt)
        project.write(f"evals/{name}/graders/leaf.md", markdown("oolong", type="regex"))
    project.use_claude(serve(lambda request: Reply([text("oolong" * ("Brew oolong" in str(request.body)) or "No.")])))

    [benchmark] = project.cli("run", ".", "--runs", 1, "--json").json

    assert benchmark["verdict"]["lift"] == 1
    assert "whole plugin" not in project.cli("doctor", ".", code=None).text
