"""docs/states.md has a row and a section for each of the product's states, and for no other."""

import re

from skill_evals.analysis.status.state import WORST_FIRST
from tests.docs.manual import Heading, steps
from tests.support.project import ROOT

PAGE = ROOT / "docs/states.md"


def test_the_table_links_to_every_state_worst_first():
    rows = re.findall(r"^\| \[`(\w+)`\]\(#(\w+)\) \|", PAGE.read_text(encoding="utf-8"), re.MULTILINE)
    assert rows == [(state, state) for state in WORST_FIRST]


def test_every_state_has_a_section():
    titles = [step.title for step in steps(PAGE) if isinstance(step, Heading)]
    assert [title for title in titles if title.startswith("`")] == [f"`{state}`" for state in WORST_FIRST]
