"""Labels and queries keep what was entered, however slow the save and whatever another tab has done."""

import pytest
from playwright.sync_api import expect

from skill_evals.suites import read_suite
from tests.support.pages import HeldSaves, fits_a_phone, forgive
from tests.support.project import case
from tests.support.scripted_judge import judge
from tests.support.viewing import viewing

pytestmark = pytest.mark.browser

ASKS_FIRST = """
if "Green" not in prompt:
    print("Which colour?")
    sys.exit()
if skills:
    emit(type="tool_call", id="1", name="Read", input={"path": ".agents/skills/tea/SKILL.md"})
    emit(type="tool_result", id="1", output=skills["tea"])
emit(type="tool_call", id="2", name="Bash", input={"command": "ls shelf"})
emit(type="tool_result", id="2", output="<b>sencha.tin</b>")
print("Sencha, as .agents/skills/tea/notes.md says." if skills else "Sencha.")
"""
TWO_LISTS = """\
positive:
  # From a real chat
  - one  # asked twice
  - two
negative:
  - query: three
    expected_skill: mate
"""


def test_quick_keys_label_a_card_each_and_a_card_shows_what_the_judge_saw(project, serve, page):
    project.use_api(serve(judge()))
    user = {"answers": [{"when": "colour", "say": "Green, please"}]}
    project.skill(cases=[case(1, "Names a tea", "Is polite", user=user)])
    project.cli("run", "skills", "--agent", project.agent(ASKS_FIRST), "--runs", 1)

    with viewing(project) as view:
        saves = HeldSaves(page, "labels")
        page.goto(view.base + "skills/tea/labels")
        cards = page.locator(".sample")
        expect(cards).to_have_count(4)
        for card in cards.all():
            expect(card.locator(".seen b")).to_have_text(["Agent", "User", "Tool call", "Result"])
            expect(card.locator(".seen pre")).to_contain_text(["Which colour?", "Green, please", "ls", "<b>sencha"])
        assert not any(hint in page.locator("main").inner_html() for hint in ("_skill", ".agents", "Brew oolong"))

        page.keyboard.type("ynyny")
        expect(page.locator("[aria-pressed=true]")).to_have_text(["Pass", "Fail", "Pass", "Fail"])
        expect(page.locator("#labelled")).to_have_text("0")
        saves.release()
        expect(page.locator("#labelled")).to_have_text("4")
        asked = page.locator(".ask b").all_inner_texts()
        assert fits_a_phone(page)
    labels = project.read("skills/tea/evals/labels.json")["labels"]
    assert [label["assertion"] for label in labels] == asked
    assert [label["passed"] for label in labels] == [True, False, True, False]

    project.root.joinpath("skills/tea/evals/labels.json").unlink()
    project.cli("calibrate", "skills/tea", "--sheet", "sheet.json")
    for row in project.read("sheet.json"):
        assert "User:\nGreen, please" in row["work"] and "Result:\n<b>sencha.tin</b>" in row["work"]


def test_an_edit_of_a_query_changes_only_what_was_edited(project, page):
    skill = project.skill()
    path = project.write("skills/tea/evals/triggers.yaml", TWO_LISTS)

    def row(text):
        return page.locator(f""".query[data-was='"{text}"']""")

    def in_another_tab(was, **change):
        revision = {"action": "save", "was": was, "text": was, "was_label": True, "should_trigger": True}
        assert view.ask("skills/tea/queries", revision | change)[0] == 200

    with viewing(project, "skills") as view:
        saves = HeldSaves(page, "queries")
        page.goto(view.base + "skills/tea/queries")
        in_another_tab("one", should_trigger=False)
        row("one").locator("textarea").fill("first")
        row("one").get_by_role("button", name="Save").click()
        row("two").locator("textarea").fill("sec")
        saves.release()
        expect(page.locator("#saving")).to_have_text("1 edit is not saved")
        page.keyboard.type("ond")
        expect(row("two").locator("textarea")).to_have_value("second")
        expect(row("first").locator("select")).to_have_value("false")

        in_another_tab("two", text="other")
        row("two").get_by_role("button", name="Save").click()
        row("two").get_by_role("button", name="Add").click()
        expect(page.locator("h1")).to_have_text("4 trigger queries")

        expect(row("three").locator(".tag")).to_have_text("expected_skill: mate")
        row("three").locator("select").select_option("Should trigger")
        page.once("dialog", lambda dialog: dialog.dismiss())
        row("three").get_by_role("button", name="Save").click()
        assert "expected_skill: mate" in project.read(path)
        page.once("dialog", lambda dialog: dialog.accept())
        row("three").get_by_role("button", name="Save").click()
        expect(row("three").locator(".tag")).to_have_text("expected_skill: tea")
    labels = {query.text: query.should_trigger for query in read_suite(skill).queries}
    assert labels == {"other": True, "second": True, "three": True, "first": False}
    assert project.read(path).endswith('negative:\n  # From a real chat\n  - "first"  # asked twice\n')
    forgive(page, "400")
