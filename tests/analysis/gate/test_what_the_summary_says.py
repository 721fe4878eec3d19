"""A summary's first lines are true of the whole suite, and say what a reviewer of a pull request must know."""

import shlex

import pytest

from tests.support.project import case

pytestmark = pytest.mark.slow

ECHO = 'emit(type="usage", cost_usd=0.01)\nprint(prompt)'
LEAVES = ("oolong", "sencha", "assam", "mint")
WITHOUT_MINT = "Brew oolong, sencha or assam."


def suite(**mint):
    """A case for each leaf. `mint` adds keys to the assertion of the last."""
    cases = [case(leaf, {"type": "contains", "value": leaf}, prompt=f"Day {day}") for day, leaf in enumerate(LEAVES)]
    cases[-1]["assertions"][0] |= mint
    return cases


@pytest.fixture
def shop(project):
    project.env["SKILL_LIFT_AGENT"] = project.agent(ECHO)
    project.skill(body=f"{WITHOUT_MINT} Add mint.", cases=suite())
    project.commit()
    return project


@pytest.mark.parametrize(
    ("settings", "code", "said"),
    [
        (
            "[gate]\nmin_pass_rate = 0.7",
            0,
            "only the part that the pin covers, and the whole suite's pass rate is 75%.",
        ),
        ("", 1, "On the part of the suite that the pin covers, the pass rate stayed at 100%."),
    ],
)
def test_a_rate_against_a_pin_says_when_it_leaves_cases_out(shop, settings, code, said):
    shop.cli("run", "skills", "--runs", 3, "--no-baseline")
    shop.cli("pin", "skills/tea")
    shop.write("skill-lift.toml", settings)
    reworded = suite()
    reworded[-1]["prompt"] = "Another day"
    shop.skill(body=WITHOUT_MINT, cases=reworded)

    assert said in shop.cli("run", "skills", "--strict", code=code).stdout


def test_a_suite_that_the_edit_made_advisory_is_named(shop):
    shop.skill(body=WITHOUT_MINT, cases=suite(), advisory=True)
    gate = ("run", "skills", "--strict", "--baseline", "main")
    assert "the suite was made advisory" in shop.cli(*gate).stdout

    shop.commit()
    shop.skill(body="Brew oolong or sencha.", cases=suite(), advisory=True)
    assert "was made advisory" not in shop.cli(*gate).stdout


def test_an_assertion_that_the_edit_made_no_longer_critical_is_named(shop):
    shop.skill(body=WITHOUT_MINT, cases=suite(critical=True))
    shop.commit()
    shop.skill(body=f"{WITHOUT_MINT} Enjoy.", cases=suite())

    assert "is no longer critical" in shop.cli("run", "skills", "--strict", "--baseline", "main").stdout


def test_a_critical_failure_that_the_old_version_has_too_is_not_blamed_on_the_edit(shop):
    shop.skill(body=WITHOUT_MINT, cases=suite(critical=True))
    shop.commit()
    shop.skill(body=f"{WITHOUT_MINT} Enjoy.")

    shown = shop.cli("run", "skills", "--strict", "--baseline", "main", code=1).stdout
    assert "1 failing assertion, in “mint”, failed with the old version too." in shown


def test_doubt_about_the_suite_does_not_read_as_doubt_about_a_confirmed_break(shop):
    shop.skill(body=WITHOUT_MINT)

    shown = shop.cli("run", "skills", "--strict", "--baseline", "main", "--runs", 1, code=1).stdout
    assert "fresh runs confirm a break" in shown
    assert "That is tested apart from the suite as a whole. The pass rate went from 100%" in shown


def test_the_step_after_a_broken_script_check_works_once_the_script_is_fixed(shop):
    scripted = case("script", {"type": "script", "command": "python evals/check.py"})
    shop.skill(body=WITHOUT_MINT, cases=[*suite()[:3], scripted])
    shop.write("skills/tea/evals/check.py", "def broken(:\n")
    shop.commit()
    shop.skill(body=f"{WITHOUT_MINT} Enjoy.")
    step = shop.cli("run", "skills", "--strict", "--baseline", "main", "--json", code=3).json[0]["next_step"]

    shop.write("skills/tea/evals/check.py", "print('fine')\n")
    (graded,) = shop.cli(*shlex.split(step["command"])[1:], "--json").json

    assert (step["cost_usd"], graded["status"]["state"]) == (0, "held")


def test_a_skill_with_only_queries_is_told_why_its_baseline_is_not_used(shop):
    shop.skill(body=WITHOUT_MINT, cases=[], queries={"Boil an egg": False})

    shown = shop.cli("run", "skills", "--strict", "--baseline", "main", "--agent", shop.agent(name="tea")).stdout
    assert "as a skill with no cases is not compared with an old version" in shown
