"""A skill with a rule that no case tests, and later an edit that no case tests."""

from tests.docs.tea_shop import BODY, CASES, DESCRIPTION
from tests.support.project import case

THREE_RULES = f"{BODY}\n\nDogs are welcome on the terrace."
ANSWERS = {"house": "Misty Ridge.", "hours": "At 17:45."}
SOLVED = [each | {"solution": {"answer": ANSWERS[each["id"]]}} for each in CASES]


def add_untested_rule(reader):
    reader.project.skill(body=THREE_RULES, description=DESCRIPTION, cases=SOLVED)


def edit_on_a_branch(reader):
    judged = case("house", "It names Misty Ridge", prompt="What is our house tea?")
    reader.project.skill(body=BODY, description=DESCRIPTION, cases=[judged])
    reader.project.commit()
    reader.project.git("checkout", "-qb", "refunds")
    reader.project.skill(body=f"{BODY}\n\nNever offer a refund.", description=DESCRIPTION)


SCENE = {
    "Auditing a suite": add_untested_rule,
    "Which rules are guarded?": add_untested_rule,
    "In a pull request": edit_on_a_branch,
}
