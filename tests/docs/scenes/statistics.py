"""The three cases of the worked example: the skill helps two of them, and knows nothing of the third."""

from tests.docs.tea_shop import BODY, DESCRIPTION
from tests.support.project import case

NO_COFFEE = {"type": "not_contains", "value": "coffee"}
CASES = [
    case("house", {"type": "contains", "value": "Misty Ridge"}, NO_COFFEE, prompt="What is our house tea?"),
    case("hours", {"type": "contains", "value": "17:45"}, prompt="When do we close?"),
    case("delivery", {"type": "contains", "value": "by bicycle"}, NO_COFFEE, prompt="How do we deliver?"),
]


def write_suite(reader):
    reader.project.skill(body=BODY, description=DESCRIPTION, cases=CASES)


SCENE = {"Statistics": write_suite}
