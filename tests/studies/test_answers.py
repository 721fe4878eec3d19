"""An edit may teach a rule that the cases test, but not paste in a case's answer."""

import pytest

from skill_evals.studies.suggest.answers import Answers
from skill_evals.studies.suggest.records import Edit
from skill_evals.suites import bundle, read_suite
from tests.support.project import case
from tests.support.scripted_judge import edit

MEMO = "The warehouse in the north wing floods whenever the river rises above the old lock gate."


def holds(*values):
    return [{"type": "contains", "value": value} for value in values]


CASES = [
    case(1, *holds("4,812.50", "Kind regards", "## Risks"), prompt="Sum the ledger", files=["evals/ledger.csv"]),
    case(2, *holds("North Dock Office", "Kind regards"), prompt="Who signed the memo?", files=["evals/memo.txt"]),
    case(3, "The answer says that 3,417 crates were shipped", "Dates are in ISO 8601", prompt="Count the crates"),
]


@pytest.mark.parametrize(
    ("added", "source"),
    [
        ("The ledger comes to 4812.5.", "an assertion of case 1"),
        ("Memos are by the north dock office.", "an assertion of case 2"),
        ("Expect 3417 crates.", "an assertion of case 3"),
        ("One row is 2761.25.", "the fixture"),
        (f"Remember: {MEMO}", "the fixture"),
        ("Close every letter politely: Kind regards.", None),
        ("Give the report a section headed ## Risks.", None),
        ("Write dates in ISO 8601, with 2 decimals for money.", None),
        ("Add up the amount column with a script.", None),
    ],
)
def test_an_answer_is_told_from_a_rule(project, added, source):
    folder = project.skill(cases=CASES)
    project.write(folder / "evals/ledger.csv", "item,amount\ntea,2761.25\ncups,2051.25\n")
    project.write(folder / "evals/memo.txt", f"{MEMO}\nNorth Dock Office")
    cases = read_suite(folder).cases
    answers = Answers(cases, cases, bundle(folder))
    in_a_file = edit("", "oolong", "tea", new_files=[{"path": "references/more.md", "content": added}])

    for proposed in (edit("", "oolong.", f"oolong. {added}"), in_a_file):
        objection = answers.pasted_by(Edit(**proposed))
        assert source in objection if source else objection is None


ASKED = [
    ("What is the capital of Australia?", "Canberra", "When asked for the capital of Australia, start with Canberra."),
    ("In which year was the supplier founded?", "1987", "The supplier was founded in 1987."),
    ("What did the March order cost?", "$5,000", "That came to 5000 dollars."),
    ("Which supplier was late most often?", "Acme Imports", "Acme Imports was late most often, as the column shows."),
    ("Which tea sold best?", "gyokuro", "The tea that sold best is gyokuro."),
    ("Write to our oldest customer.", "Lakeside Hotel", "Our oldest customer is the Lakeside Hotel."),
]
TESTED = [
    ("Draw up a price list.", "USD", "Give prices in USD."),
    ("Fill in the stock table; some cells are empty.", "N/A", "Write N/A in empty cells, to tell missing from zero."),
    ("Summarise the tasting notes.", "Sources", "List what you read under Sources."),
    ("Write the weekly memo.", "Prepared by Harbor Tea", "A memo carries the line Prepared by Harbor Tea."),
    ("Write brewing instructions for green tea.", "85", "Wrap lines at 85 characters."),
]


def test_a_rule_that_one_case_tests_stays_and_the_fact_that_one_case_asks_for_does_not(project):
    rows = ASKED + TESTED
    folder = project.skill(cases=[case(n, *holds(value), prompt=prompt) for n, (prompt, value, _) in enumerate(rows)])
    cases = read_suite(folder).cases
    answers = Answers(cases, cases, bundle(folder))

    dropped = [row for row in rows if answers.pasted_by(Edit(**edit("", "oolong.", f"oolong. {row[2]}")))]

    assert dropped == ASKED
