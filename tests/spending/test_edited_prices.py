"""After an edit, earlier prices are only a guess: the budget holds as it does with no history."""

import pytest

from tests.support.project import case
from tests.support.scripted_judge import judge

pytestmark = pytest.mark.slow

CHEAP, DEAR = 0.05, 2
NOT_KNOWN = "may go over by 2 runs (price not known yet)"
FROM_BEFORE = "prices are from before an edit"


def cases(*assertions, prompt="brew", first=0, **rest):
    return [case(first + n, *assertions, prompt=f"{prompt} {n}", files=["evals/menu.txt"], **rest) for n in range(2)]


class Shop:
    """A skill of two cases in a plugin, and an agent with no ceiling whose price the test sets behind its back."""

    def __init__(self, project):
        self.project = project
        self.set_prices(CHEAP, CHEAP)
        project.write(".claude-plugin/plugin.json", {"name": "shop"})
        project.write("agents/taster.md", "---\nname: taster\ndescription: Tastes.\n---\nSip.")
        project.write("skills/tea/evals/menu.txt", "oolong")
        project.skill(body="Brew oolong. Ask the taster agent.", cases=cases())
        self.agent = project.agent("""
            cost = json.loads((shared / "prices").read_text())["tea" in skills]
            with open(shared / "bills", "a") as bills:
                print(cost, file=bills)
            emit(type="usage", model="m", cost_usd=cost)
            print("oolong", os.urandom(8).hex())
        """)

    def set_prices(self, without_skill, with_skill):
        (self.project.shared / "prices").write_text(f"[{without_skill}, {with_skill}]")

    def run(self, *options, command="run", code=0):
        (self.project.shared / "bills").write_text("")
        return self.project.cli(command, "skills", "--agent", self.agent, "--runs", 1, "--jobs", 8, *options, code=code)

    @property
    def bills(self):
        """What each run of the last command cost."""
        return sorted(map(float, (self.project.shared / "bills").read_text().split()))


@pytest.fixture
def shop(project):
    return Shop(project)


def write(path, content):
    return lambda project: project.write(path, content)


def write_cases(new_cases):
    return write("skills/tea/evals/evals.json", {"skill_name": "tea", "evals": new_cases})


EDITS = {
    "skill": lambda project: project.skill(body="Brew every tea."),
    "reference": write("skills/tea/references/teas.md", "A long list."),
    "plugin": write("agents/taster.md", "---\nname: taster\ndescription: Tastes.\n---\nDrink it all."),
    "prompt": write_cases(cases(prompt="brew a barrel")),
    "input file": write("skills/tea/evals/menu.txt", "every tea"),
    "limit": write("skill-lift.toml", "max_turns = 500"),
    "model": write("skill-lift.toml", 'model = "large"'),
    "prices": write("skill-lift.toml", "[prices.m]\ninput = 900\noutput = 900"),
    "judged assertion": write_cases(cases("Names a tea")),
}


@pytest.mark.parametrize("edit", EDITS)
def test_after_an_edit_one_pair_goes_first_to_learn_the_price(project, serve, shop, edit):
    project.use_api(serve(judge()))
    shop.run()
    EDITS[edit](project)
    shop.set_prices(DEAR, DEAR)

    estimate = shop.run("--dry-run").stdout
    stopped = shop.run("--budget", 2, code=3)

    assert ("a rough guess" if edit == "model" else FROM_BEFORE) in estimate
    assert NOT_KNOWN in stopped.stderr
    assert shop.bills == [DEAR] * 2


HARMLESS = {
    "nothing": lambda project: None,
    "typed check": write_cases(cases({"type": "contains", "value": "long"})),
    "tags": write_cases(cases(tags=["quick"])),
    "ids": write_cases(cases(first=10)),
}


@pytest.mark.parametrize("edit", HARMLESS)
def test_an_edit_that_costs_nothing_keeps_every_job_busy(project, shop, edit):
    """The dear runs show how many had started before the first one ended."""
    shop.run()
    HARMLESS[edit](project)
    shop.set_prices(DEAR, DEAR)

    assert FROM_BEFORE not in shop.run("--dry-run").stdout
    assert "may go over by 2 runs (about $0.10)" in shop.run("--budget", 2).stderr
    assert shop.bills == [DEAR] * 4


def test_a_judges_price_holds_until_its_assertion_is_edited(project, serve, shop):
    project.use_api(serve(judge()))
    write_cases(cases("Names a tea"))(project)
    shop.run()

    assert NOT_KNOWN not in shop.run("--budget", 9).stderr
    write_cases(cases("Names a tea, and says why at length"))(project)
    assert "not known yet" in shop.run("--budget", 9).stderr


def test_an_arm_that_has_never_run_has_no_price(shop):
    shop.run("--no-baseline")
    shop.set_prices(DEAR, CHEAP)

    assert NOT_KNOWN in shop.run("--budget", 2, code=3).stderr
    assert shop.bills == [CHEAP, DEAR]


def test_a_reused_baseline_is_no_price_for_the_edited_skill(project, shop):
    shop.run()
    project.write("skills/tea/references/teas.md", "A long list.")
    shop.set_prices(CHEAP, DEAR)

    shop.run("--budget", 2, "--reuse", code=3)

    assert shop.bills == [DEAR]


def test_an_edit_makes_the_price_of_queries_a_guess(project, shop):
    project.skill(queries={f"coffee {number}": False for number in range(3)})
    shop.run(command="triggers")
    assert "1 run (about $0.05" in shop.run("--budget", 2, command="triggers").stderr
    project.skill(description="Advice on every drink.")
    shop.set_prices(DEAR, DEAR)

    shop.run("--budget", 2, command="triggers", code=3)

    assert shop.bills == [DEAR]


def test_the_new_prices_replace_the_old_ones(project, shop):
    shop.set_prices(DEAR, DEAR)
    shop.run()
    EDITS["prompt"](project)
    shop.set_prices(CHEAP, CHEAP)

    (before,) = shop.run("--dry-run", "--json").json
    assert "about $4.00 by the prices from before the edit" in shop.run("--budget", 2, code=3).text
    assert shop.bills == []
    shop.run("--budget", 5)
    (after,) = shop.run("--dry-run", "--json").json

    assert (before["cost_usd"], before["before_edit"]) == (8, True)
    assert (after["cost_usd"], "before_edit" in after) == (0.2, False)
    assert "(about $0.10)" in shop.run("--budget", 2).stderr
