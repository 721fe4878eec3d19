"""The manual's lists of a run's environment variables are those of real runs, no more and no fewer."""

import re

import pytest

from tests.docs.manual import section
from tests.support.programs import needs_bubblewrap
from tests.support.project import DUMMY_KEY, case

PRINT_NAMES = "env | cut -d= -f1 | xargs"
# The shell sets these for itself.
OF_THE_SHELL = {"PWD", "OLDPWD", "SHLVL", "_"}
PRINTING_AGENT = "print(*os.environ)"
MOCKS = {"commands": {"gh": [{"output": "done"}]}}
SERVICE = {"command": f"{PRINT_NAMES} > services.txt; exec python -m http.server -b 127.0.0.1 $PORT"}
SERVICES = [SERVICE | {"url_variable": "SHOP_URL"}]


def table(page, heading):
    """The rows of the first table under a heading, without its head."""
    lines = re.search(r"(^\|.*\n)+", section(f"docs/{page}", heading), re.MULTILINE)[0].splitlines()
    return [line.strip("| ").split(" | ") for line in lines[2:]]


def names_in(cell):
    return set(re.findall(r"`([^`]+)`", cell))


def passed_on():
    listed = set()
    for _, cell in table("sandbox.md", "Passed on from your environment"):
        listed |= names_in(cell)
    return {name.replace("*", "TIME") for name in listed}


def set_for(who, conditions):
    listed = set()
    for cell, receivers, when, _ in table("sandbox.md", "Set by skill-lift"):
        if (receivers == "All" or who in receivers.lower()) and when in {"Always", *conditions}:
            listed |= names_in(cell)
    return listed


def of_a_program():
    rows = table("own-agent.md", "Any program")
    return {name.strip("`") for name, holds in rows if "set" not in holds.split()}


def names_in_a_run(project, sandbox, **needs):
    """The variables of each kind of program in one run."""
    check = {"type": "script", "command": PRINT_NAMES}
    project.skill(cases=[case("a", check, setup=f"{PRINT_NAMES} > setup.txt", env={"OF_THE_CASE": "1"}, **needs)])
    agent = project.agent(f"{PRINTING_AGENT}; pathlib.Path('copy.txt').write_text(open('setup.txt').read())")
    options = ["--agent", agent, "--sandbox", sandbox, "--env", "GIVEN", "--runs", 1, "--no-baseline"]
    project.cli("run", "skills/tea", *options, env={"GIVEN": "1", "NOT_GIVEN": "1", "ANTHROPIC_API_KEY": DUMMY_KEY})
    run = project.iteration() / "eval-a/with_skill/run-1"
    printed = {
        "the agent": project.read(run / "outputs/response.md"),
        "setup": project.read(run / "outputs/copy.txt"),
        "script checks": project.read(run / "grading.json")["expectations"][0]["evidence"],
    }
    if "services" in needs:
        printed["services"] = project.read(run / "outputs/services.txt")
    return {who: set(text.split()) - OF_THE_SHELL for who, text in printed.items()}


@pytest.mark.parametrize(
    ("sandbox", "needs", "conditions"),
    [
        ("off", {}, []),
        ("off", {"mocks": MOCKS}, ["With a mocked command and no bubblewrap"]),
        ("off", {"services": SERVICES}, ["With a service"]),
        pytest.param("require", {"mocks": MOCKS}, ["Under bubblewrap"], marks=needs_bubblewrap),
        pytest.param(
            "require",
            {"network": "off", "services": SERVICES},
            ["Under bubblewrap", "With a closed network", "With a service"],
            marks=needs_bubblewrap,
        ),
    ],
    ids=["plain", "mocks", "service", "bubblewrap", "closed-network"],
)
def test_the_page_lists_what_a_run_is_given(project, sandbox, needs, conditions):
    inherited = passed_on() & set(project.env)
    for who, found in names_in_a_run(project, sandbox, **needs).items():
        expected = inherited | set_for(who, conditions)
        if who != "script checks":
            expected |= {"GIVEN", "OF_THE_CASE"}
        if who == "the agent":
            expected |= of_a_program() | {service["url_variable"] for service in needs.get("services", ())}
        assert found == expected, who


def test_each_variable_that_the_page_says_is_passed_on_arrives(project):
    harmless = {"PYTHONUTF8": "1", "PYTHONIOENCODING": "utf-8", "LC_TIME": "C", "TZ": "UTC"}
    project.env = dict.fromkeys(passed_on(), "") | harmless | project.env
    for who, found in names_in_a_run(project, "off").items():
        # A shell drops a name that it cannot spell.
        assert passed_on() - found <= {"PROGRAMFILES(X86)"}, who
