"""Finding out why a run failed: the grid, runs side by side, the transcript and the files."""

import io

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support import documents, long_run
from tests.support.pages import fits_a_phone, forgive, shown
from tests.support.project import case
from tests.support.viewing import viewing

pytestmark = pytest.mark.browser


def follow_the_failure(page):
    headings = shown(page, ".arm > header")
    expect(shown(page, ".runs [aria-current]")).to_have_text("Run 2")
    expect(shown(page, ".comparison h2")).to_contain_text("“With skill” won")
    notes = [each.bounding_box() for each in shown(page, "[data-row='file NOTES.md']").all()]
    assert notes[0]["y"] == notes[1]["y"] > shown(page, ".grade").last.bounding_box()["y"]

    page.get_by_role("link", name="Run 1 passed").first.click()
    expect(shown(page, ".sought")).to_contain_text("It gives the number.")
    shown(page, ".sought a.quote").click()
    assert page.evaluate("getSelection().toString()") == "filed it as issue 57"

    page.get_by_role("link", name="compare", exact=True).click()
    expect(headings).to_contain_text(["With skillrun 1", "With skillrun 2"])
    expect(shown(page, ".sought .mark")).to_have_text("Fail")
    expect(shown(page, ".comparison")).to_have_count(0)
    page.get_by_label("The run on the left").select_option(label="Without skill: run 1")
    expect(headings).to_contain_text(["Without skillrun 1", "With skillrun 2"])


def read_the_transcript(page):
    page.get_by_role("link", name="Run 1", exact=True).click()
    expect(shown(page, ".runs [aria-current]")).to_have_text("Run 1")
    page.keyboard.press("t")
    transcript = shown(page, "[data-key=t]").first

    def call(words):
        return transcript.locator(f"li.call:has(> .step-title:has-text('{words}'))")

    assert transcript.locator(".steps > li").count() > 40
    expect(transcript.locator("> summary")).to_contain_text("1 error")
    expect(transcript.locator(".fault > .result")).to_contain_text("command not found")
    expect(transcript.locator(".agent strong").first).to_have_text("code")
    expect(call("Edit").locator(".added")).to_have_text("+1.19, 2)")
    assert "200" not in call("seq 200").locator(".result").inner_text().split()
    call("seq 200").get_by_text("194 more lines").click()
    assert "200" in call("seq 200").locator(".result").inner_text().split()
    expect(call("Review prices").locator(".steps .call")).to_contain_text("grep -n round prices.py")
    expect(call("Review prices").locator(".steps .agent").first).to_contain_text("Searching for it.")
    expect(call("gh issue create").locator(".steps > .mock .badge")).to_have_text("mock")
    assert transcript.inner_text().count("Mended the rounding") == 1
    assert fits_a_phone(page)


@pytest.mark.claude_code
def test_a_long_run_of_claude_code_can_be_followed(project, serve, page):
    project.use_claude(serve(long_run.model()))
    long_run.write_skill(project)
    project.cli("run", "skills", "--runs", 2, "--jobs", 1, "--pairwise")

    with viewing(project) as view:
        for start in ((project.iteration(skill="triage") / "report.html").as_uri(), view.address):
            page.goto(start + "#case/rounding")
            follow_the_failure(page)
            read_the_transcript(page)


def test_every_page_of_a_pdf_can_be_reached_and_a_page_has_storage_and_shows_its_errors(project, page):
    first, *rest = [Image.new("RGB", (60, 80), "white")] * 12
    first.save(pdf := io.BytesIO(), "PDF", save_all=True, append_images=rest)
    app = """<!doctype html><p id=said></p><button onclick="missing()">Go</button><script>
        localStorage.visits = Number(localStorage.getItem("visits")) + 1;
        document.cookie = "tea=oolong; path=/";
        said.textContent = [document.compatMode, Object.keys(localStorage), localStorage.visits, document.cookie];
    </script>"""
    project.skill(cases=[case(1)])
    agent = documents.maker(project, {"long.pdf": pdf.getvalue(), "app.html": app})
    project.cli("run", "skills", "--agent", agent, "--runs", 1, "--no-baseline")

    with viewing(project) as view:
        page.goto(view.address + "#case/1")
        page.get_by_role("button", name="Theme").click()
        page.get_by_role("button", name="Run it").click()
        frame = shown(page, "iframe[src*='/play/']").content_frame
        expect(frame.locator("#said")).to_have_text("CSS1Compat,visits,1,tea=oolong")
        frame.get_by_text("Go").click()
        expect(page.get_by_label("The page's errors")).to_contain_text("missing is not defined")

        expect(shown(page, "img[alt^='long.pdf, page']")).to_have_count(8)
        page.get_by_text("Every page", exact=True).click()
        expect(shown(page, "iframe[src^='blob:']")).to_have_count(1)
        address = page.get_by_role("link", name="Open the file").get_attribute("href")
        assert page.request.get(view.origin + address).body() == pdf.getvalue()
    forgive(page, "missing is not defined", "sandboxed")
