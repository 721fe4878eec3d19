"""Two more skills, whose results are unclear: chai for lack of runs, and coffee for lack of cases."""

from tests.docs.tea_shop import SHOPKEEPER, use_agent
from tests.support.project import case

# On chai it is right in five runs of six with the skill, and in two of six without. It knows by itself what is in an
# espresso. Otherwise it is the shopkeeper.
AGENT = """
question = prompt.strip().splitlines()[-1]
if "chai" in question:
    has_skill = "cardamom" in prompt
    with open(tallies / f"{has_skill} {question}", "a") as tally:
        number = tally.tell()
        tally.write("x")
    is_right = ("110111" if has_skill else "010010")[number % 6] == "1"
    prompt = "Use cardamom, and simmer it for ten minutes." if is_right else ""
elif "espresso" in question:
    prompt = "Ground coffee and water."
"""


def contains(value):
    return {"type": "contains", "value": value}


def open_the_counter(reader):
    project = reader.project
    use_agent(project, f"tallies = pathlib.Path({str(project.shared)!r}){AGENT}{SHOPKEEPER}")
    # In the settings file, they stay out of the next step's command. One run at a time keeps the tallies in order.
    project.write("skill-lift.toml", f'agent = "{project.env.pop("SKILL_LIFT_AGENT")}"\njobs = 1\n')
    project.skill(
        "chai",
        "Use cardamom, and simmer it for ten minutes.",
        "Explains how we make chai. Use when asked for the recipe.",
        [
            case("spice", contains("cardamom"), prompt="Which spice goes in our chai?"),
            case("time", contains("ten minutes"), prompt="How long does our chai simmer?"),
        ],
    )
    project.skill(
        "coffee",
        "Our house coffee is Harbour Roast.\n\nA refill costs 50 cents.\n\nWe grind on Mondays.",
        "Answers questions about our coffee. Use when asked what we serve.",
        [
            case("espresso", contains("water"), prompt="What is in an espresso?"),
            case("decaf", contains("Swiss Water"), prompt="How is our decaf made?"),
        ],
    )
    project.commit()


def lose_the_closing_time(reader):
    skill = "skills/tea/SKILL.md"
    reader.project.write(skill, reader.project.read(skill).replace("17:45", "six"))


SCENE = {"What to do about each state": open_the_counter, "`broken`": lose_the_closing_time}
