"""Each grader of Vally's that we map, on its edge cases. The results on text and files are those of Vally 0.19."""

import json

import pytest

from tests.support.scripted_judge import judge

ANSWER = "Oolong at 90 °C.\nMaße: cafe\u0301 (a+b) {id} ٣ é"
FILES = {
    "top.md": "Steep it\r\nfor 3 minutes\r\n",
    "empty.txt": "",
    ".hidden/rc": "x",
    "src/app.py": "print('tea')\n",
    "src/deep/util.ts": "export {}\n",
    "build.py/log.txt": "made",
    "node_modules/leaf/package.json": "{}",
}
AGENT = f"""
for name, text in {FILES!r}.items():
    pathlib.Path(name).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(name).write_bytes(text.encode())
pathlib.Path("gone.txt").unlink(missing_ok=True)
pathlib.Path("link.md").symlink_to("top.md")
if skills:
    emit(type="skill_load", skill="tea")
emit(type="tool_call", id="1", name="Read", input={{"file_path": "seed/notes.txt"}})
emit(type="tool_call", id="2", name="Bash", input={{"command": "git status", "description": "then git push"}})
emit(type="tool_call", id="3", name="Bash", input={{"command": "cd src\\nnpm TEST"}})
emit(type="usage", input_tokens=100, output_tokens=20, step=1)
emit(type="usage", input_tokens=100, output_tokens=20, step=2)
sys.stdout.buffer.write({ANSWER!r}.encode())
"""
ON_TEXT_AND_FILES = [
    ("output-contains", {"substring": "OOLONG"}, True),
    ("output-contains", {"substring": "OOLONG", "case_sensitive": True}, False),
    ("output-contains", {"substring": "Oolong", "case_sensitive": True}, True),
    ("output-contains", {"substring": "É"}, True),
    ("output-contains", {"substring": "masse"}, False),
    ("output-contains", {"substring": "café"}, False),
    ("output-contains", {"substring": "(a+b) {id}"}, True),
    ("output-contains", {"substring": "o.long"}, False),
    ("output-contains", {"substring": "oolong", "negate": True}, False),
    ("output-not-contains", {"substring": "OOLONG"}, False),
    ("output-not-contains", {"substring": "coffee"}, True),
    ("output-not-contains", {"substring": "oolong", "negate": True}, False),
    ("output-not-contains", {"substring": "oolong", "negate": False}, True),
    ("output-matches", {"pattern": "oolong"}, False),
    ("output-matches", {"pattern": "(?i)oolong"}, True),
    ("output-matches", {"pattern": "^Maße"}, False),
    ("output-matches", {"pattern": "(?m)^Maße"}, True),
    ("output-matches", {"pattern": r"C\.$"}, False),
    ("output-matches", {"pattern": r"(?m)C\.$"}, True),
    ("output-matches", {"pattern": "Oolong.*Maße"}, False),
    ("output-matches", {"pattern": "(?is)oolong.*maße"}, True),
    ("output-matches", {"pattern": r"\} \d"}, False),
    ("output-matches", {"pattern": r"\} [\D] [\W]$"}, True),
    ("output-matches", {"pattern": r"Ma\we"}, False),
    ("output-matches", {"pattern": r"Ma\b"}, True),
    ("output-matches", {"pattern": r"\AOolong"}, False),
    ("output-matches", {"pattern": r"[\w-.]+ at"}, True),
    ("output-matches", {"pattern": " {id}"}, True),
    ("output-matches", {"pattern": "Oolong{i}"}, False),
    ("output-matches", {"pattern": r"(x)?Oolong\1"}, True),
    ("output-matches", {"pattern": "Oolong", "negate": True}, False),
    ("output-not-matches", {"pattern": "(?i)COFFEE|OOLONG"}, False),
    ("output-not-matches", {"pattern": "OOLONG"}, True),
    ("file-exists", {"path": "top.md"}, True),
    ("file-exists", {"path": "./top.md"}, True),
    ("file-exists", {"path": "TOP.md"}, False),
    ("file-exists", {"path": "app.py"}, False),
    ("file-exists", {"path": "*.py"}, False),
    ("file-exists", {"path": "**/*.py"}, True),
    ("file-exists", {"path": "**/top.md"}, True),
    ("file-exists", {"path": "src"}, False),
    ("file-exists", {"path": "src/*.ts"}, False),
    ("file-exists", {"path": "src/d*"}, False),
    ("file-exists", {"path": "src/**/*.{js,ts}"}, True),
    ("file-exists", {"path": "src/[a-c]p?.py"}, True),
    ("file-exists", {"path": "*/rc"}, True),
    ("file-exists", {"path": "empty.txt"}, True),
    ("file-exists", {"path": "seed/notes.txt"}, True),
    ("file-exists", {"path": "gone.txt"}, False),
    ("file-exists", {"path": "link.md"}, False),
    ("file-exists", {"path": "response.md"}, False),
    ("file-exists", {"path": "outputs/top.md"}, False),
    ("file-exists", {"path": "top.md", "negate": True}, False),
    ("file-not-exists", {"path": "util.ts"}, True),
    ("file-not-exists", {"path": "src/**"}, False),
    ("file-contains", {"path": "top.md", "value": "Steep"}, True),
    ("file-contains", {"path": "top.md", "value": "steep"}, False),
    ("file-contains", {"path": "top.md", "value": "it\nfor"}, False),
    ("file-contains", {"path": "**/*", "value": "print('tea')"}, True),
    ("file-contains", {"path": "seed/*", "value": "given"}, True),
    ("file-contains", {"path": "missing.md", "value": "Steep"}, False),
    ("file-not-contains", {"path": "missing.md", "value": "Steep"}, True),
    ("file-not-contains", {"path": "*.{txt,md}", "value": "Steep"}, False),
    ("file-not-contains", {"path": "top.md", "value": "S.eep"}, True),
    ("file-matches", {"path": "top.md", "pattern": r"it\nfor \d"}, True),
    ("file-matches", {"path": "top.md", "pattern": "minutes$"}, False),
    ("file-matches", {"path": "top.md", "pattern": "(?mi)^FOR.*minutes$"}, True),
    ("file-matches", {"path": "empty.txt", "pattern": "^$"}, True),
    ("file-not-matches", {"path": "*.none", "pattern": "."}, True),
    ("file-not-matches", {"path": "src/**", "pattern": "export|import"}, False),
    ("exit-success", {}, True),
    ("run-command", {"command": "grep -q tea src/app.py"}, True),
    ("run-command", {"command": "grep -q TEA src/app.py"}, False),
    ("run-command", {"command": "exit 3"}, False),
    ("run-command", {"command": "exit 3 # a comment", "expected_exit_code": 3}, True),
    ("run-command", {"command": "true", "expected_exit_code": 1}, False),
    ("run-command", {"command": "test -f app.py", "sub_path": "src"}, True),
    ("run-command", {"command": "test", "args": ["$HOME; x", "=", "$HOME; x"]}, True),
    ("run-command", {"command": 'test "$LEAF" = "it\'s $x"x', "env": {"LEAF": "it's x"}}, True),
    ("run-command", {"command": "cat top.md", "stdout_contains": ["Steep", "3 min"]}, True),
    ("run-command", {"command": "cat top.md", "stdout_contains": "S*p"}, False),
    ("run-command", {"command": "echo steep >&2", "stdout_contains": "steep"}, False),
]
SHELL = "(?i)^(BASH|powershell|pwsh)$"
ON_THE_RECORD = [
    ("skill-invocation", {"required": ["tea"]}, True),
    ("skill-invocation", {"disallowed": ["tea"]}, False),
    ("tool-calls", {"required": ["view"]}, True),
    ("tool-calls", {"required": ["^create$"]}, False),
    ("tool-calls", {"disallowed": [SHELL]}, False),
    ("tool-calls", {"required": [{"name": "bash", "min_count": 2}]}, True),
    ("tool-calls", {"required": [{"name": "bash", "min_count": 3}]}, False),
    ("tool-calls", {"required": [{"name": SHELL, "command": "^git status$"}]}, True),
    ("tool-calls", {"required": [{"name": "bash", "command": "^npm"}]}, False),
    ("tool-calls", {"required": [{"name": "bash", "command": "(?im)^npm test"}]}, True),
    ("tool-calls", {"required": [{"name": "bash", "command": "(?i:npm test)"}]}, True),
    ("tool-calls", {"disallowed": [{"name": "bash", "command": "push|command"}]}, True),
    ("tool-calls", {"required": [{"name": "view", "path": r"/notes\.txt$"}]}, True),
    ("tool-calls", {"required": [{"name": "view", "path": "NOTES"}]}, False),
    ("tool-calls", {"sequence": ["view", "bash", "bash"]}, True),
    ("tool-calls", {"sequence": ["bash", "view"]}, False),
    ("wall-time", {"max": "10m"}, True),
    ("wall-time", {"max": "1ms"}, False),
    ("token-budget", {"max": 240}, True),
    ("token-budget", {"max": 239}, False),
    ("turn-count", {"max": 2}, True),
    ("turn-count", {"max": 1}, False),
]


def grading(project, stimulus, agent, code=0):
    project.skill()
    project.write("skills/tea/evals/eval.yaml", {"name": "tea", "stimuli": [{"name": "all"} | stimulus]})
    project.cli("run", "skills/tea", "--agent", project.agent(agent), "--runs", 1, "--no-baseline", code=code)
    return json.loads((project.iteration() / "eval-all/with_skill/run-1/grading.json").read_text(encoding="utf-8"))


def results(graded):
    return {row["text"]: row["passed"] for row in graded["expectations"]}


def stimulus_with(project, table):
    project.write("skills/tea/evals/notes.txt", "given")
    files = [{"src": "notes.txt", "dest": "seed/notes.txt"}, {"src": "notes.txt", "dest": "gone.txt"}]
    graders = [{"name": f"{kind} {config}", "type": kind, "config": config} for kind, config, *_ in table]
    return {"prompt": "Brew", "environment": {"files": files}, "graders": graders}


@pytest.mark.parametrize("table", [ON_TEXT_AND_FILES, ON_THE_RECORD], ids=["text and files", "record"])
def test_each_grader_gives_vallys_result(project, table):
    graded = grading(project, stimulus_with(project, table), AGENT)
    assert results(graded) == {f"{kind} {config}": passed for kind, config, passed in table}


def test_what_was_not_seen_and_a_broken_command_are_ungraded(project):
    table = [
        ("file-not-exists", {"path": "**/node_modules/**"}),
        ("file-exists", {"path": "node_modules/leaf/package.json"}),
    ]
    graded = grading(project, stimulus_with(project, table), AGENT, code=3)
    assert ["node_modules was not stored" in row["reason"] for row in graded["ungraded"]] == [True, True]

    project.write(
        "skills/tea/evals/eval.yaml",
        {"stimuli": [stimulus_with(project, [("run-command", {"command": "no-such-linter src"})])]},
    )
    done = project.cli("run", "skills/tea", "--agent", project.agent(AGENT), "--runs", 1, "--no-baseline", code=3)
    assert "no-such-linter" in done.text


def test_an_empty_answer_fails_exit_success(project):
    agent = "pathlib.Path('a.txt').write_text('a')"
    graded = grading(project, {"prompt": "Brew", "graders": [{"type": "exit-success"}]}, agent)
    assert results(graded) == {"The agent gives an answer": False}


def test_turns_count_from_0_and_a_grader_without_one_reads_the_last_answer(project):
    def says(word, **turn):
        return {"type": "output-contains", "name": f"{word} {turn}", "config": {"substring": word}, **turn}

    stimulus = {
        "prompt": "ignored beside turns",
        "turns": ["Boil", "Pour"],
        "graders": [says("first", turn=0), says("second", turn=0), says("second", turn=1), says("first")],
    }
    agent = "assert 'ignored' not in prompt; print('second' if 'Pour' in prompt else 'first')"
    assert list(results(grading(project, stimulus, agent)).values()) == [True, False, True, False]


def test_each_criterion_of_a_rubric_is_judged_with_the_graders_instructions(project, serve):
    project.use_api(serve(judge(lambda assertion, work: "leaf" in assertion and "Be strict" in assertion)))
    grader = {"type": "prompt", "config": {"prompt": "Be strict", "scoring": "binary"}}
    stimulus = {"prompt": "Brew", "rubric": ["Names a leaf", "Names a pot"], "graders": [grader]}
    graded = grading(project, stimulus, "assert 'Names' not in prompt; print('oolong')")
    assert list(results(graded).values()) == [True, False]


@pytest.mark.parametrize(
    ("grader", "reason"),
    [
        ({"type": "completed"}, "error events"),
        ({"type": "diff-empty"}, "no check that equals `diff-empty`"),
        ({"type": "transcript-contains", "config": {"substring": "a"}}, "no check that equals"),
        ({"type": "program", "config": {"program": "./grade"}}, "no check that equals"),
        ({"type": "contains", "config": {"value": "a"}}, "no check that equals `contains`"),
        ({"type": "panel", "config": {"models": ["a"]}}, "several models"),
        ({"type": "prompt", "config": {"prompt": "Is it good?"}}, "without a `rubric`"),
        ({"type": "exit-success", "scope": "subagent"}, "`scope`"),
        ({"type": "output-contains", "config": {"substring": "a", "ignore_case": False}}, "`ignore_case`"),
        ({"type": "output-matches", "config": {"pattern": "a(?i)b"}}, "JavaScript"),
        ({"type": "output-matches", "config": {"pattern": "(?P<a>b)"}}, "JavaScript"),
        ({"type": "output-matches", "config": {"pattern": "(?x)a b"}}, "JavaScript"),
        ({"type": "output-not-matches", "config": {"pattern": "a++"}}, "JavaScript"),
        *(
            ({"type": "file-not-exists", "config": {"path": path}}, "`path`")
            for path in ("!a", "@(a|b)", "[!a]", "{1..3}", "**.py", "/etc/a", "../a", "a/", "a\\b", "{a,b}" * 40)
        ),
        ({"type": "run-command", "config": {"command": "ls", "stdout_matches": "a"}}, "`stdout_matches`"),
        ({"type": "skill-invocation", "config": {"required": ["coffee"]}}, "another skill"),
        ({"type": "skill-invocation", "config": {"disallowed": ["Tea"]}}, "another skill"),
        ({"type": "tool-calls", "config": {"disallowed": ["powershell"]}}, "one tool"),
        ({"type": "tool-calls", "config": {"required": ["view|bash"]}}, "one tool"),
        ({"type": "tool-calls", "config": {"required": ["Bash"]}}, "one tool"),
        ({"type": "tool-calls", "config": {"required": [{"name": "bash", "result": "ok"}]}}, "`result`"),
        ({"type": "tool-calls", "config": {"parallel": ["view", "view"]}}, "at once"),
    ],
)
def test_a_grader_without_an_exact_equal_is_not_evaluated(read, grader, reason):
    suite = read({"stimuli": [{"name": "a", "prompt": "Brew", "graders": [grader]}]}, "eval.yaml")
    [case] = suite.cases
    [check] = case.assertions
    assert not check.supported and reason in check.reason
    assert case.skipped == "none of its checks can be graded" and not suite.errors
