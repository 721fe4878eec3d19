"""What the tutorial says of its own cost. `test_examples.py` follows it."""

import re

import yaml

from tests.docs import manual
from tests.support.project import ROOT

PAGE = ROOT / "docs/tutorial.md"
COMMANDS = [
    command
    for example in manual.examples(PAGE)
    if example.language == "console"
    for command in manual.commands(example)
]


def cost(command):
    return sum(float(amount) for amount in re.findall(r"Cost: \$(\d+\.\d+)", command.shown))


def test_the_workflow_has_the_budget_with_which_the_gate_confirms_the_break():
    (workflow,) = (yaml.safe_load(example.text) for example in manual.examples(PAGE) if example.role == "workflow")
    (breaking,) = (command for command in COMMANDS if command.exit_code == 1)

    budget = workflow["jobs"]["skills"]["steps"][-1]["with"]["budget"]
    assert f"--budget {budget} " in breaking.line
    assert 0 < 2 * cost(breaking) <= float(budget)


def test_the_promised_total_covers_every_command():
    promised = re.search(r"comes\sto\sabout\s\$(\d+)", PAGE.read_text(encoding="utf-8"))[1]
    assert float(promised) - 1 < sum(map(cost, COMMANDS)) <= float(promised)
