"""An agent that writes a menu, so that each example has something to grade."""

from tests.docs.tea_shop import BODY, DESCRIPTION, SHOPKEEPER, use_agent
from tests.support.project import case

MENU_WRITER = """
pathlib.Path("menu.md").write_text("# Menu")
pathlib.Path("menu.json").write_text(json.dumps({"teas": [{"name": "Misty Ridge", "price": 4}]}))
emit(type="tool_call", id="a", name="Bash", input={"command": "git status"})
emit(type="tool_call", id="b", name="Read", input={"file_path": "prices.csv"})
emit(type="tool_call", id="c", name="Write", input={"file_path": "menu.md", "content": "# Menu"})
emit(type="usage", input_tokens=100, output_tokens=20, cost_usd=0.01)
print("Our house tea is Misty Ridge. We close at 17:45.")
"""
JUDGED_CASES = [
    case("house", "Names Misty Ridge", prompt="What is our house tea?"),
    case("hours", "Says that we close at 17:45", prompt="When do we close?"),
]


def write_menus(reader):
    use_agent(reader.project, MENU_WRITER)


def judge_the_cases(reader):
    reader.project.skill(body=BODY, description=DESCRIPTION, cases=JUDGED_CASES)
    use_agent(reader.project, SHOPKEEPER)


SCENE = {"Grading": write_menus, "The cache of verdicts": judge_the_cases}
