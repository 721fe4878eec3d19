"""What a reviewer types or presses ends up where it was meant to, and an agent's page stays in its frame."""

import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.support import documents
from tests.support.pages import forgive, shown
from tests.support.project import case
from tests.support.scripted_api import Error
from tests.support.scripted_judge import judge
from tests.support.viewing import viewing

pytestmark = pytest.mark.browser


def test_a_key_labels_the_card_in_hand_and_a_label_can_be_corrected(project, serve, page):
    project.use_api(serve(judge(lambda assertion, work: True)))
    project.skill(cases=[case(n, f"Is number {n}", prompt=f"Day {n}") for n in range(4)])
    project.cli("run", "skills", "--agent", project.agent("print('A line.\\n\\n' * 40)"), "--runs", 1, "--no-baseline")

    def labels():
        stored = project.read("skills/tea/evals/labels.json")["labels"]
        return [(label["assertion"], label["passed"]) for label in stored]

    with viewing(project) as view:
        page.goto(view.base + "skills/tea/labels")
        fourth = page.locator(".sample").nth(3)
        fourth.get_by_text("Prompt").click()
        page.keyboard.press("n")
        expect(page.locator("#labelled")).to_have_text("1")
        assertion = fourth.locator(".ask b").inner_text()
        assert labels() == [(assertion, False)]

        page.reload()
        page.get_by_role("link", name="Correct a label").click()
        expect(page.locator("[aria-pressed=true]")).to_have_text("Fail")
        page.get_by_role("button", name="Pass").click()
        expect(page.locator("[aria-pressed=true]")).to_have_text("Pass")
        # The button shows a press at once, and the save follows.
        expect(page.locator("#saving")).to_have_text("Saved")
        assert labels() == [(assertion, True)]


def test_a_note_goes_to_its_own_case_and_its_own_project(project, page):
    project.skill(cases=[case(1), case(2, prompt="More")])
    run = ("run", "skills", "--agent", project.agent(), "--runs", 1)
    project.cli(*run)
    project.cli(*run, "--workspace", "other")
    with viewing(project) as view:
        page.goto(view.address + "#case/1")
        expect(shown(page, "textarea").first).to_be_visible()
        page.keyboard.type("jfjust so")
        expect(shown(page, "textarea").first).to_have_value("just so")
        expect(page.locator("#saving")).to_have_text("Saved")
        page.reload()
        expect(shown(page, "textarea").first).to_have_value("just so")
        page.keyboard.type("f!")
        expect(page.locator("#saving")).to_have_text("Saved")
    (review,) = project.read(project.iteration() / "feedback.json")["reviews"]
    assert (review["run_id"], review["feedback"]) == ("eval-2-with_skill-run-1", "just so!")

    page.keyboard.type(" Unsent.")
    expect(page.locator("#saving")).to_contain_text("Not saved")
    page.goto("about:blank")
    with viewing(project, "--workspace", "other", port=urlsplit(view.address).port) as view:
        page.goto(view.address + "#case/2")
        expect(shown(page, "textarea").first).to_have_value("")
    assert project.read("other/tea/iteration-1/feedback.json")["reviews"] == []
    forgive(page, "ERR_CONNECTION_REFUSED")


def test_unsaved_queries_are_kept_and_counted_and_none_is_added_twice(project, page):
    skill = project.skill(queries={"one": True, "two": True, "three": False})
    with viewing(project, "skills") as view:
        page.goto(view.base + "skills/tea/queries")
        for number in (1, 2, 3):
            page.get_by_label(f"Query {number}").fill(f"edit {number}")
        page.get_by_role("button", name="Save").first.click()
        expect(page.locator("#saving")).to_have_text("2 edits are not saved")
        expect(page.get_by_label("Query 3")).to_have_value("edit 3")

        page.get_by_label("New query").fill("four")
        page.get_by_role("button", name="Add").dblclick()
        expect(page.locator("h1")).to_have_text("4 trigger queries")
        page.get_by_label("New query").fill("four")
        page.get_by_label("Label").last.select_option("Should not")
        page.get_by_role("button", name="Add").click()
        expect(page.locator(".query .alert")).to_contain_text("query 4 already")
        expect(page.locator(".query .alert")).to_be_in_viewport()

        asked = []
        page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.accept()))
        page.get_by_role("link", name="Labels").click()
        expect(page.locator("h1")).to_contain_text("Check the judge")
        assert asked == ["beforeunload"]
    assert [row["query"] for row in project.read(skill / "evals/triggers.json")] == ["edit 1", "two", "three", "four"]
    forgive(page, "400")


def test_an_agents_page_follows_anchors_passes_keys_on_and_runs_without_reaching_anything(project, serve, page):
    bait = serve(lambda request: Error(404))
    made = {
        "index.html": '<a href="#end">Down</a><p style="height: 200em"><p id="end">End<script src="a.js"></script>',
        "a.js": f"""
            const tried = (what) => Promise.resolve().then(what).then(() => "reached", () => "refused");
            const fetches = () => fetch("{bait.url}", {{mode: "no-cors"}});
            const tries = [() => parent.document.title, () => parent.localStorage.length, fetches];
            Promise.all(tries.map(tried)).then((all) => (end.textContent = all.join(" ")));""",
    }  # fmt: skip
    project.skill(cases=[case(1), case(2, prompt="More")])
    project.cli("run", "skills", "--agent", documents.maker(project, made), "--runs", 1, "--no-baseline")

    page.goto(project.tmp.joinpath(shutil.copy(project.iteration() / "report.html", project.tmp)).as_uri())
    shown(page, "td a").first.click()
    shown(page, "summary:has-text('Without its scripts')").click()
    frame = shown(page, "iframe").content_frame
    frame.get_by_text("Down").click()
    assert frame.locator("#end").evaluate("() => scrollY") > 1000
    page.keyboard.press("j")
    expect(shown(page, "h1")).to_have_text("eval-2")

    with viewing(project) as view:
        page.goto(view.address + "#case/1")
        page.get_by_role("button", name="Run it").click()
        expect(shown(page, "iframe").content_frame.locator("#end")).to_have_text("refused refused refused")
    assert bait.requests == []
    forgive(page, "Content Security Policy", "sandboxed")
