"""A fuller suite for tea, whose summary has most of the lines that a summary can have."""

from tests.docs.tea_shop import BODY, DESCRIPTION, SHOPKEEPER, use_agent
from tests.support.programs import require
from tests.support.project import case

# With the skill, it tries a program that the skill names and that is not installed. It knows water's boiling point.
AGENT = """
if "menu-tool" in prompt:
    emit(type="tool_call", id="1", name="sh", actions=[{"kind": "shell", "command": "menu-tool"}])
    emit(type="tool_result", id="1", output="sh: menu-tool: command not found", is_error=True)
if "boil" in prompt:
    prompt += "\\nWater boils at 100 degrees."
"""
FACTS = {
    "house": ("What is our house tea?", "Misty Ridge"),
    "hours": ("When do we close?", "17:45"),
    "opening": ("When do we open?", "8:30"),
    "price": ("What does a pot cost?", "4.20"),
    "cake": ("Which cake do we sell?", "lemon"),
    "loyalty": ("Which pot is free?", "tenth"),
    "water": ("When does water boil?", "100"),
    "sunday": ("Are we open on Sunday?", "closed"),
}
RULES = [
    BODY,
    "We open at 8:30.",
    "A pot costs 4.20.",
    "We sell lemon cake.",
    "The tenth pot is free.",
    "Run menu-tool.",
]
QUERIES = {
    "Which tea do we sell?": True,
    "When does the tea shop close?": True,
    "What does a pot cost here?": True,
    "Fix the chain of my bike": False,
    "Plan a trip to the coast": False,
}


def stock_the_shop(reader):
    project = reader.project
    use_agent(project, AGENT + SHOPKEEPER)
    project.write("skill-lift.toml", f'agent = "{project.env.pop("SKILL_LIFT_AGENT")}"\n')
    cases = [case(name, {"type": "contains", "value": fact}, prompt=prompt) for name, (prompt, fact) in FACTS.items()]
    project.skill(body="\n\n".join(RULES), description=DESCRIPTION, cases=cases, queries=QUERIES)


SCENE = {"Reading a report": stock_the_shop, "benchmark.json": lambda reader: require("jq")}
