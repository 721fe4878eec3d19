"""Long words and small screens hide nothing."""

import pytest
from playwright.sync_api import expect

from tests.support.project import case
from tests.support.scripted_judge import judge
from tests.support.viewing import viewing

pytestmark = pytest.mark.browser

EVIDENCE = "The answer names a tea, but not the one that the house prefers. " * 4
WRITES_A_FILE = """
pathlib.Path("menu.md").write_text("Assam")
emit(type="usage", input_tokens=1234567, output_tokens=20, cost_usd=12.5)
print("Sencha.")
"""


@pytest.fixture
def view(project, serve):
    project.use_api(serve(judge(lambda assertion, work: {"passed": False, "evidence": EVIDENCE})))
    project.skill(cases=[case(1, "Names oolong", name="1-house-tea")])
    project.cli("run", "skills", "--agent", project.agent(WRITES_A_FILE), "--runs", 1)
    with viewing(project) as served:
        yield served


def test_long_evidence_has_a_line_of_its_own(view, page):
    page.goto(view.base + "skills/tea/review")
    table = page.locator("details", has_text="Needs work").locator("table")

    expect(table.locator(".remark")).to_have_text(f"Evidence from a failed run: {EVIDENCE}")
    assert table.locator(".remark td").bounding_box()["width"] > 0.9 * table.bounding_box()["width"]
    expect(table.locator(".figure", has_text="1-house-tea")).to_have_count(0)


def test_a_laptop_shows_every_tab_and_a_phone_every_cost(view, page):
    page.goto(view.base + "skills/tea/review")
    for width in (1000, 1280, 1500):
        page.set_viewport_size({"width": width, "height": 720})
        expect(page.get_by_role("link", name="Improve")).to_be_in_viewport(ratio=0.99)

    page.set_viewport_size({"width": 380, "height": 700})
    page.goto(view.base + "skills/tea/cost")
    assert not any(page.locator(".scroll").evaluate_all("boxes => boxes.map(box => box.scrollWidth > box.clientWidth)"))


def test_a_card_with_an_answer_and_a_file_does_not_say_that_it_has_no_answer(view, page):
    page.goto(view.base + "skills/tea/labels")
    card = page.locator(".sample").first

    expect(card).to_contain_text("Sencha.")
    expect(card).to_contain_text("menu.md")
    expect(card).not_to_contain_text("No answer")
