"""docs/evidence.md: its headline figures follow from its tables, and its commands can be run."""

import ast
import re
import shlex
import subprocess
import sys

import pytest

from tests.docs import manual
from tests.docs.manual import section
from tests.support.project import ROOT

PAGE = ROOT / "docs/evidence.md"
SCRIPT = re.compile(r"(?:python (?:-m )?)?benchmarks[/.](\w+)(?:\.py)?(.*)")


def table(title):
    """The rows of the first table under a heading, each by the names of its columns."""
    lines = re.search(r"(^\|.*\n)+", section(PAGE, title), re.MULTILINE)[0].splitlines()
    columns, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def row(title, *first_cells):
    (found,) = (each for each in table(title) if tuple(each.values())[: len(first_cells)] == first_cells)
    return found


def number(cell):
    return float(cell.removesuffix("%"))


def highest(cells):
    return f"{max(map(number, cells)):g}%"


def runs_of_a_harmless_edit(flips):
    return f"{number(row('Steady suites', 'Harmless edit', flips)['Runs']):.0%}"


def published_suites():
    return re.search(r"(\d+) published suites", section(PAGE, "How the simulations work"))[1]


def breaks_caught(assertions):
    return f"{number(row('Breaks caught', 'One case falls from 90% to 10%', assertions)['Stops']):g}%"


def false_gains():
    return highest(each["Proven"] for each in table("`improve`") if each["Truth about the nine edits"][:4] == "None")


def share_of_the_rival(work, unit):
    (found,) = (each for each in table("Against `claude plugin eval`") if work in each["Work"])
    ours, theirs = (re.search(rf"([\d.]+) {unit}\b", found[tool])[1] for tool in ("skill-lift", "`claude plugin eval`"))
    return f"{float(ours) / float(theirs):.0%}"


def test_each_headline_figure_follows_from_the_section_that_it_links_to():
    derived = [
        (runs_of_a_harmless_edit("3%"), "steady-suites"),
        (runs_of_a_harmless_edit("10%"), "steady-suites"),
        (published_suites(), "how-the-simulations-work"),
        (highest(each["Stops"] for each in table("False alarms")), "false-alarms"),
        (breaks_caught("5"), "breaks-caught"),
        (breaks_caught("1"), "breaks-caught"),
        (row("`improve`", "One adds 30 points")["Proven"], "improve"),
        (false_gains(), "improve"),
        (share_of_the_rival("queries", "s"), "against-claude-plugin-eval"),
        (share_of_the_rival("queries", "requests"), "against-claude-plugin-eval"),
        (share_of_the_rival("cases", "s"), "against-claude-plugin-eval"),
        (row("The demo", "Cases passed without the skill")["Result"], "the-demo"),
        (row("The demo", "Cases passed with the skill")["Result"], "the-demo"),
    ]
    stated = [(each["Figure"], re.search(r"\(#(.*)\)", each["Details"])[1]) for each in table("Headline figures")]
    assert stated == derived


def test_the_versions_of_the_agents_are_those_that_ci_installs():
    installed = (ROOT / ".ci/install-agents").read_text(encoding="utf-8")
    # Claude Code comes with a Python package, whose version is not its own.
    versions = [each["Version tested"] for each in table("Agents tested") if each["Agent"] != "Claude Code"]
    assert sorted(versions) == sorted(re.findall(r"@(\d+\.\d+\.\d+)", installed))


def named_commands():
    """Each benchmark that the page names, with the words that it is given."""
    spans = [span.content for span in manual.inline(PAGE) if span.type == "code_inline"]
    return [(named[1], shlex.split(named[2])) for span in spans if (named := SCRIPT.fullmatch(span))]


def test_each_named_script_exists_and_knows_its_words():
    """These are too slow to run. A word selects the function of that name, and one in capitals is a placeholder."""
    for name, words in named_commands():
        source = ast.parse((ROOT / f"benchmarks/{name}.py").read_bytes())
        functions = {node.name for node in source.body if isinstance(node, ast.FunctionDef)}
        strings = {node.value for node in ast.walk(source) if isinstance(node, ast.Constant)}
        selectors = {word for word in words if not word.isupper() and not word.isdigit()}
        assert selectors <= functions | strings, name


def test_every_benchmark_is_named():
    scripts = {path.stem for path in (ROOT / "benchmarks").glob("*.py") if b'"__main__"' in path.read_bytes()}
    assert {name for name, _ in named_commands()} == scripts


# Other tests check what the simulations find. These start them as the page does, at the smallest size.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "column"),
    [
        ("benchmarks/gate_simulation.py --only published --trials 1 --published FILE", "Harmless edit"),
        ("benchmarks/lift_simulation.py --trials 1 --published FILE", "False verdicts with no lift"),
        ("-m benchmarks.lines_simulation --trials 1", "Shift in points"),
        ("benchmarks/improve_simulation.py --searches 1", "proven"),
        ("benchmarks/optimizer_simulation.py --searches 1", "planted wins"),
        ("benchmarks/mutation_simulation.py --trials 1", "Named wrongly"),
    ],
)
def test_a_simulation_prints_its_table(tmp_path, command, column):
    grades = tmp_path / "grades.tsv"
    grades.write_text("repo\twith_passed\twith_total\twithout_passed\twithout_total\ntea\t3\t3\t1\t3\n", "utf-8")
    words = [str(grades) if word == "FILE" else word for word in command.split()]
    done = subprocess.run([sys.executable, *words], cwd=ROOT, capture_output=True, encoding="utf-8")
    # One trial may miss a target, which exits 1.
    assert "Traceback" not in done.stderr
    assert column in done.stdout
