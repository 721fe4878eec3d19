"""Feedback keeps every word once, with slow saves, slow loads and two tabs."""

import pytest
from playwright.sync_api import expect

from tests.support.pages import shown
from tests.support.project import case
from tests.support.viewing import viewing

pytestmark = pytest.mark.browser


@pytest.fixture
def view(project):
    project.skill(cases=[case(1), case(2, prompt="More")])
    project.cli("run", "skills", "--agent", project.agent(), "--runs", 1)
    with viewing(project) as view:
        yield view


def notes(project):
    return {each["run_id"]: each["feedback"] for each in project.read(project.iteration() / "feedback.json")["reviews"]}


def hold(page, pattern):
    """Keeps the matching requests waiting, until the function that this returns is called."""
    waiting = []
    is_holding = True
    page.route(pattern, lambda route: waiting.append(route) if is_holding else route.continue_())

    def release():
        nonlocal is_holding
        is_holding = False
        for route in waiting:
            route.continue_()

    return release


def test_two_tabs_that_type_in_one_case_leave_each_note_once(project, view, page):
    tabs = [page, page.context.new_page()]
    for tab in tabs:
        tab.goto(view.address + "#case/1")
        shown(tab, "textarea").first.focus()

    for tab, words in zip(tabs * 2, ["No temperature", "Not polite", " is given", " at all"], strict=True):
        release = hold(tab, "**/feedback")
        tab.keyboard.type(words[:4])
        release()
        tab.keyboard.type(words[4:])
        expect(tab.locator("#saving")).to_have_text("Saved")

    assert notes(project) == {"eval-1-with_skill-run-1": "No temperature is given\n\nNot polite at all"}


def test_words_that_are_typed_while_a_case_loads_reach_it_though_the_reader_has_left(project, view, page):
    page.goto(view.address + "#case/2")
    expect(shown(page, "textarea").first).to_be_visible()
    release = hold(page, "**/case?key=1*")

    page.keyboard.type("kfjust so")
    page.keyboard.press("Escape")
    page.keyboard.press("s")
    release()

    expect(page.locator("#saving")).to_have_text("Saved")
    assert notes(project) == {"eval-1-with_skill-run-1": "just so"}
    expect(page.locator(".side .commented .name")).to_have_text("eval-1")
