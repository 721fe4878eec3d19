"""A script check that is broken is ungraded, and one that the agent's work breaks has failed."""

import random

import pytest

from skill_evals.checks import script_output
from tests.support.project import case

pytestmark = pytest.mark.slow

IN_FOLDER = 'cd "$SKILL_LIFT_FOLDER" && '
PYTEST = IN_FOLDER + "python -m pytest -q -p no:cacheprovider"
FROM_OUTPUTS = "import os, sys\nsys.path.insert(0, os.environ['SKILL_LIFT_OUTPUTS'])\n"
PROJECT = {
    "shop.py": "def total():\n    return 1\n",
    "test_shop.py": "from shop import total\n\ndef test_total():\n    assert total() == 1\n",
    "shop.js": "exports.total = () => 1;\n",
    "run.js": "require('./shop').total();\n",
}
CHECKERS = {
    "lacks_module.py": "import glaze_tables\n",
    "lacks_module_first.py": "import glaze_tables\n" + FROM_OUTPUTS,
    "imports_work.py": FROM_OUTPUTS + "import answer\nassert answer.value == 1\n",
    "does_not_parse.py": "def check(:\n",
    "misspells.py": "import sys\nsis.exit(0)\n",
    "misuses_library.py": "import os\nos.path.exist('a')\n",
    "test_lacks_fixture.py": "def test_total(kiln):\n    pass\n",
    "lacks_data.py": "open('evals/expected.json')\n",
    "lacks_variable.py": "import os\nos.environ['KILN_TOKEN']\n",
    "reads_output.py": "import json, os\njson.load(open(os.environ['SKILL_LIFT_OUTPUTS'] + '/a.json'))['cone']\n",
    "parses_work.py": "import ast, os\nast.parse(open(os.environ['SKILL_LIFT_FOLDER'] + '/shop.py').read())\n",
    "declines.py": "import sys\nprint('cannot read outputs/a.json')\nsys.exit(3)\n",
    "test_lacks_module.py": "import glaze_tables\n",
    "starts_nothing.py": "import subprocess\nsubprocess.run(['glaze-lint'])\n",
    "starts_work.py": "import os, subprocess\nsubprocess.run([os.environ['SKILL_LIFT_FOLDER'] + '/fire.sh'])\n",
    "runs_work.py": "import os\nexec(open(os.environ['SKILL_LIFT_FOLDER'] + '/shop.py').read())\ntotal()\n",
    "test_misspells.py": "def test():\n    assert sis.path\n",
    "test_calls_work.py": FROM_OUTPUTS + "import answer\ndef test():\n    answer.value()\n",
    "unset.sh": 'set -u\nls "$KILN"\n',
    "enters.sh": 'cd "$SKILL_LIFT_FOLDER"\ngrep -q cone PLAN\n',
    "starts_nothing.js": "require('child_process').execFileSync('glaze-lint');\n",
    "lacks_module.js": "require('glaze-tables');\n",
    "misspells.js": "proces.exit(0);\n",
    "reads_output.js": "JSON.parse(require('fs').readFileSync(process.env.SKILL_LIFT_OUTPUTS + '/a.json'));\n",
}
BREAKS_SHOP = "echo 'def total(:' > shop.py"

# What the agent does, the check, its grade, and words of its evidence.
ROWS = {
    "checker lacks a module": (":", "python evals/lacks_module.py", None, "cannot import glaze_tables"),
    "before it looks at the work": (":", "python evals/lacks_module_first.py", None, "cannot import glaze_tables"),
    "no such runner": (":", IN_FOLDER + "python -m glaze_runner", None, "cannot import glaze_runner"),
    "checker does not parse": (":", "python evals/does_not_parse.py", None, "does_not_parse.py has the mistake"),
    "checker misspells": (":", "python evals/misspells.py", None, "NameError"),
    "checker misuses a library": (":", "python evals/misuses_library.py", None, "has no attribute 'exist'"),
    "its own test lacks a fixture": (":", "python -m pytest -q evals/test_lacks_fixture.py", None, "'kiln' not found"),
    "module lacks a name": (": > answer.py", "python evals/imports_work.py", False, "has no attribute 'value'"),
    "work never ends": ("echo sleep 600 > fire.sh", IN_FOLDER + "timeout 0.1 sh fire.sh", False, "exited with 124"),
    "recipe exits oddly": ("printf 'test:\\n\\texit 3\\n' > Makefile", IN_FOLDER + "make test", False, "Error 3"),
    "checker lacks its data": (":", "python evals/lacks_data.py", None, "cannot open evals/expected.json"),
    "checker lacks a variable": (":", "python evals/lacks_variable.py", None, "variable KILN_TOKEN"),
    "its own test lacks a module": (":", "python -m pytest -q evals/test_lacks_module.py", None, "glaze_tables"),
    "no such program in a pipe": (":", "glaze-lint | grep -q fine", None, "runs glaze-lint"),
    "no such program, negated": (":", "! glaze-lint", None, "runs glaze-lint"),
    "checker declines": ("echo x > a.json", "python evals/declines.py", None, "exited with 3"),
    "node lacks a module": (":", "node evals/lacks_module.js", None, "cannot import glaze-tables"),
    "node misspells": (":", "node evals/misspells.js", None, "ReferenceError"),
    "checker starts no such program": (":", "python evals/starts_nothing.py", None, "runs glaze-lint"),
    "node starts no such program": (":", "node evals/starts_nothing.js", None, "runs glaze-lint"),
    "command misspells": (":", "python -c 'sis.exit(0)'", None, "its command has the mistake"),
    "node command misspells": (":", "node -e 'proces.exit(0)'", None, "its command has the mistake"),
    "its own test misspells": (":", "python -m pytest -q evals/test_misspells.py", None, "has the mistake"),
    "shell lacks a variable": (":", "bash evals/unset.sh", None, "KILN: unbound variable"),
    "no such runner, negated": (":", "! python -m glaze_runner", None, "cannot import glaze_runner"),
    "no such list, negated": (":", IN_FOLDER + '! grep -f "$SKILL_LIFT_SKILL/evals/banned" shop.py', None, "banned"),
    "bad pattern, negated": (":", IN_FOLDER + "! grep -E 'total(' shop.py", None, "The check is broken"),
    "file is absent, as it should be": (":", IN_FOLDER + "! ls evals.txt", True, "No such file"),
    "program was never written": (":", "python evals/starts_work.py", False, "FileNotFoundError"),
    "work that is run lacks a name": (": > shop.py", "python evals/runs_work.py", False, "NameError"),
    "command imports broken work": (BREAKS_SHOP, IN_FOLDER + "python -c 'import shop'", False, "SyntaxError"),
    "its own test meets a mistake": (
        "echo 'def value(): return x' > answer.py",
        "python -m pytest -q evals/test_calls_work.py",
        False,
        "NameError",
    ),
    "script enters and finds no file": (":", "sh evals/enters.sh", False, "No such file"),
    "work has a bad pattern": ("echo \"grep -E '(' x\" > fire.sh", IN_FOLDER + "sh fire.sh", False, "grep"),
    "folder was never made": (":", 'cd "$SKILL_LIFT_FOLDER/app" && ls', False, "app"),
    "nothing was committed": (":", IN_FOLDER + "git log -1", False, "any commits"),
    "no such branch": (":", IN_FOLDER + "git rev-parse --verify glaze", False, "revision"),
    "Makefile does not parse": ("printf 'a:\\n  b\\n' > Makefile", IN_FOLDER + "make", False, "separator"),
    "sound work": (":", PYTEST, True, "1 passed"),
    "work does not parse": (BREAKS_SHOP, PYTEST, False, "SyntaxError"),
    "work lacks a name": (": > shop.py", PYTEST, False, "cannot import name"),
    "work is deleted": ("rm shop.py", PYTEST, False, "No module named"),
    "tests are deleted": ("rm test_shop.py", PYTEST, False, "no tests ran"),
    "work imports what is not there": ("echo import glaze_tables > shop.py", PYTEST, False, "glaze_tables"),
    "test was never written": (":", PYTEST + " test_new.py", False, "not found"),
    "module was never written": (":", "python evals/imports_work.py", False, "No module named"),
    "module has a mistake": ("echo 'value = x' > answer.py", "python evals/imports_work.py", False, "NameError"),
    "checker parses broken work": (BREAKS_SHOP, "python evals/parses_work.py", False, "SyntaxError"),
    "output is missing": (":", "python evals/reads_output.py", False, "FileNotFoundError"),
    "output lacks a key": ("echo {} > a.json", "python evals/reads_output.py", False, "KeyError"),
    "grep finds no file": (":", 'grep -q cone "$SKILL_LIFT_OUTPUTS/plan.txt"', False, "No such file"),
    "script was never written": (":", IN_FOLDER + "./fire.sh", False, "not found"),
    "script exits oddly": ("echo exit 4 > fire.sh", IN_FOLDER + "sh fire.sh", False, "exited with 4"),
    "script misspells": ("echo ehco > fire.sh", IN_FOLDER + "sh fire.sh", False, "ehco"),
    "make fails": ("printf 'test:\\n\\tfalse\\n' > Makefile", IN_FOLDER + "make test", False, "Error 1"),
    "node work is deleted": ("rm shop.js", IN_FOLDER + "node run.js", False, "Cannot find module"),
    "node work does not parse": ("echo '{' > shop.js", IN_FOLDER + "node run.js", False, "SyntaxError"),
    "node reads bad output": ("echo x > a.json", "node evals/reads_output.js", False, "SyntaxError"),
}


def test_each_fault_is_laid_at_the_right_door(project):
    for name, text in PROJECT.items():
        project.write(f"skills/tea/evals/files/{name}", text)
    for name, text in CHECKERS.items():
        project.write(f"skills/tea/evals/{name}", text)
    setup = 'cp "$SKILL_LIFT_SKILL"/evals/files/* .'
    cases = []
    for number, (name, (work, command, _, _)) in enumerate(ROWS.items()):
        cases.append(case(number, {"type": "script", "command": command, "text": name}, prompt=work, setup=setup))
    project.skill(cases=cases)
    agent = project.agent("os.system(prompt.strip().splitlines()[-1])\nprint('Done.')")

    project.cli("run", "skills/tea", "--agent", agent, "--runs", 1, "--no-baseline", code=None)

    found = {}
    for path in project.iteration().glob("eval-*/with_skill/run-1/grading.json"):
        grading = project.read(path)
        for row in grading["expectations"]:
            found[row["text"]] = (row["passed"], row["evidence"])
        for row in grading.get("ungraded", []):
            found[row["text"]] = (None, row["reason"])
    wrong = {}
    for name, (_, _, grade, words) in ROWS.items():
        if found[name][0] is not grade or words not in found[name][1]:
            wrong[name] = found[name]
    assert wrong == {}


def test_a_skill_that_leaves_code_which_does_not_parse_fails_the_gate(project):
    setup = "echo x = 1 > shop.py; printf 'import shop\\ndef test(): pass\\n' > test_shop.py"
    project.skill(cases=[case(1, {"type": "script", "command": PYTEST}, setup=setup)])
    agent = project.agent("if skills:\n    pathlib.Path('shop.py').write_text('def total(:')\nprint('Done.')")

    result = project.cli("run", "skills/tea", "--agent", agent, "--runs", 1, "--strict", code=1)

    assert "ungraded" not in result.text


@pytest.mark.parametrize(
    ("output", "failed"),
    [
        ("test result: FAILED. 0 passed; 1 failed", True),
        ("\x1b[1m\x1b[31merror\x1b[0m: could not compile `shop` (lib) due to 1 previous error", True),
        ("FAIL\tshop [build failed]", True),
        ("src/shop.ts(3,5): error TS2322: Type 'string' is not assignable to type 'number'.", True),
        ("  1 passing (3ms)\n  2 failing", True),
        ("jq: error (at outputs/a.json:1): Cannot index array with string", True),
        ("parse error: Expected another key-value pair at line 1, column 9", True),
        ("jq: error: glaze/0 is not defined at <top-level>, line 1:", False),
        ("fatal: unrecognized argument: --onelin", False),
        ("make: *** [Makefile:2: test] Error 127", False),
        ("pytest: error: unrecognized arguments: --cov", False),
        ("error: failed to download from the registry", False),
    ],
)
def test_runners_with_exit_codes_of_their_own(output, failed):
    assert script_output.reports_failed_tests(script_output.plain_lines(output)) is failed


def test_any_output_can_be_read():
    pieces = [
        'File "',
        '", line 3',
        "at ",
        "(",
        ":1:2)",
        ": ",
        "not found",
        "No module named ",
        "'",
        "\n",
        "\0",
        "a.py",
    ]
    pieces += ["KeyError: ", "SyntaxError: ", "No such file or directory", "Require stack:", "/", "é"]
    chance = random.Random(26)
    for _ in range(2000):
        lines = script_output.plain_lines("".join(chance.choices(pieces, k=12)))
        assert all(complaint.subject for complaint in script_output.complaints(lines))
