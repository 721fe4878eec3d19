"""Every page, in Chromium."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from skill_evals.records import now
from skill_evals.store.workspace import SkillFolder
from skill_evals.studies.suggest import records as suggestions
from tests.support.large_iteration import write_large
from tests.support.pages import fits_a_phone, forgive, shown
from tests.support.project import case
from tests.support.scripted_judge import judge
from tests.support.showcase import hostile, varied
from tests.support.viewing import viewing

pytestmark = pytest.mark.browser


def walk_the_review(page):
    expect(page.locator(".side [aria-current]")).to_have_text("Summary")
    expect(shown(page, "h1")).to_contain_text("100% with the skill and 33% without")
    assert fits_a_phone(page)
    page.locator(".chart a", has_text="first-cup").click()
    expect(shown(page, ".prose strong")).to_have_text("three")
    page.keyboard.press("p")
    expect(shown(page, ".prose strong")).to_have_text(["three", "a few"])
    page.keyboard.press("t")
    expect(shown(page, ".steps .call").first).to_contain_text("ls shelf")
    page.keyboard.press("l")
    expect(shown(page, ".runs [aria-current]")).to_have_text("Run 2")
    page.keyboard.press("p")
    page.keyboard.press("j")
    expect(shown(page, "h1")).to_have_text("write-a-menu")
    expect(shown(page, ".file td").first).to_have_text("Oolong, roasted")
    expect(shown(page, ".t-nf")).to_have_text("steep")
    expect(shown(page, "img[alt$='.html, page 1']")).to_have_count(1)
    shown(page, "summary:has-text('Without its scripts')").click()
    expect(shown(page, "iframe[sandbox]").content_frame.locator("h1")).to_have_text("Today's teas")
    assert fits_a_phone(page)
    page.keyboard.press("/")
    page.keyboard.type("basics")
    expect(shown(page, ".cases .name")).to_have_text(["first-cup"])
    page.get_by_role("link", name="Triggers").click()
    expect(shown(page, "tr:has(.badge.bad)")).to_contain_text("a cuppa")


def test_the_report_and_every_page_of_the_server(project, page):
    for body in ("Brew oolong.", "Brew oolong.\nSteep for three minutes."):
        project.cli("run", "skills", "--agent", varied(project, body), "--runs", 2)
    project.skill("coffee", cases=[case(1)])
    edit = dict.fromkeys(("title", "file", "quote", "diagnosis", "replacement", "rationale"), "text")
    about = dict.fromkeys(("skill", "skill_hash", "iteration", "evidence_hash", "model"), "text")
    suggestion = suggestions.Suggestion(**edit, number=1, diff="-Brew\n+Steep")
    stored = suggestions.Suggestions(**about, created_at=now(), suggestions=[suggestion])
    suggestions.save(SkillFolder(project.iteration().parent), stored)

    alone = project.tmp / "report.html"
    alone.write_bytes((project.iteration(2) / "report.html").read_bytes())
    page.goto(alone.as_uri())
    walk_the_review(page)

    with viewing(project, "skills") as view:
        page.goto(view.address)
        expect(page.locator("tbody", has_text="coffee")).to_contain_text("not been run yet")
        page.get_by_role("link", name="tea").click()
        walk_the_review(page)
        pages = {
            "Queries": ("h1", "4 trigger queries"),
            "Labels": (".card", "No judged assertion"),
            "Compare": (".diff .added", "+Steep for three minutes."),
            "Trends": ("figure table", "83 (12 to 100)"),
            "Cost": ("h1", "Spent on tea: $0.40"),
            "Suggestions": (".diff .added", "+Steep"),
        }
        for name, (selector, text) in pages.items():
            page.get_by_role("link", name=name, exact=True).click()
            expect(page.locator(selector).first).to_contain_text(text)
            assert fits_a_phone(page), name
    forgive(page, "sandboxed")


@pytest.fixture
def box(project, page):
    """The first feedback box of one case that has been run once."""
    project.skill(cases=[case(1)])
    project.cli("run", "skills", "--agent", project.agent(), "--runs", 1)
    return shown(page, "textarea").first


def test_feedback_survives_a_reload_and_a_restart(project, page, box):
    with viewing(project) as view:
        page.goto(view.address + "#case/1")
        expect(box).to_be_visible()
        page.keyboard.press("f")
        page.keyboard.type("\njust </textarea> 茶")
        expect(page.locator("#saving")).to_have_text("Saved")
        page.reload()
        expect(box).to_have_value("\njust </textarea> 茶")
    (review,) = project.read(project.iteration() / "feedback.json")["reviews"]
    assert (review["run_id"], review["feedback"]) == ("eval-1-with_skill-run-1", "\njust </textarea> 茶")

    shown(page, "textarea").last.fill("typed while it was down")
    expect(page.locator("#saving")).to_contain_text("Not saved")
    page.goto("about:blank")
    forgive(page, "ERR_CONNECTION_REFUSED")
    with viewing(project, port=urlsplit(view.address).port) as view:
        page.goto(view.address + "#case/1")
        expect(box).to_have_value("\njust </textarea> 茶")
        expect(shown(page, "textarea").last).to_have_value("typed while it was down")
        expect(page.locator("#saving")).to_have_text("Saved")
    assert len(project.read(project.iteration() / "feedback.json")["reviews"]) == 2


def test_a_stale_page_does_not_overwrite_newer_feedback(project, page, box):
    with viewing(project) as view:
        page.goto(view.address + "#case/1")
        expect(box).to_be_visible()
        newer = {"run": box.get_attribute("data-feedback"), "text": "newer"}
        assert view.ask("skills/tea/review/iteration-1/feedback", newer)[0] == 200
        box.fill("older")
        expect(box).to_have_value("newer\n\nolder")
        box.fill("settled")
        expect(page.locator("#saving")).to_have_text("Saved")
    assert [each["feedback"] for each in project.read(project.iteration() / "feedback.json")["reviews"]] == ["settled"]


def test_one_click_approves_a_draft_and_another_all_the_rest(project, page):
    cases = [case(1, draft=True, setup="echo " + "long" * 80), case(2, prompt="other", draft=True)]
    skill = project.skill(cases=cases)
    project.write(skill / "evals/triggers.json", [{"query": "tea?", "should_trigger": True, "draft": True}])
    with viewing(project) as view:
        page.goto(view.base + "skills/tea/drafts")
        assert fits_a_phone(page)
        page.get_by_role("button", name="Approve case 2").click()
        expect(page.locator("h1")).to_have_text("2 drafts to approve")
        assert ["draft" in row for row in project.read(skill / "evals/evals.json")["evals"]] == [True, False]
        page.get_by_role("button", name="Approve all").click()
        expect(page.locator("h1")).to_have_text("No drafts to approve")
    assert project.read(skill / "evals/triggers.json") == [{"query": "tea?", "should_trigger": True}]


def test_approving_queries_then_a_run_then_blind_labels(project, serve, page):
    project.use_api(serve(judge(lambda assertion, work: "oolong" in work)))
    project.skill(cases=[case(1, "Recommends oolong"), case(2, prompt="other")])
    path = project.write("skills/tea/evals/triggers.json", [{"q": "te", "trigger": "no", "draft": True, "note": "n"}])
    with viewing(project, "--agent", project.agent()) as view:
        page.goto(view.base + "skills/tea/queries")
        page.get_by_label("Query 1").fill("tea")
        page.get_by_label("Label").first.select_option("Should trigger")
        page.get_by_label("New query").fill("a bike")
        page.get_by_role("button", name="Approve").click()
        expect(page.locator("h1")).to_have_text("1 trigger query")
        page.get_by_role("button", name="Add").click()
        expect(page.locator("h1")).to_have_text("2 trigger queries")
        assert project.read(path) == [
            {"q": "tea", "trigger": "yes", "note": "n"},
            {"q": "a bike", "trigger": "yes"},
        ]

        page.get_by_role("link", name="Run", exact=True).click()
        page.locator("[name=case]").last.uncheck()
        page.locator("[name=runs]").fill("1")
        expect(page.locator("#estimate")).to_contain_text("2 case runs: case 1; with the skill and without the skill")
        assert fits_a_phone(page)
        page.get_by_role("button", name="Start").click()
        expect(page.locator("#state")).to_have_text("tea: Finished, 2 of 2 runs")
        page.get_by_role("link", name="Review the results").click()
        expect(shown(page, "h1")).to_contain_text("100% with the skill and 0% without")

        page.get_by_role("link", name="Labels").click()
        expect(page.locator(".sample")).to_have_count(2)
        evidence = project.read(project.iteration() / "eval-1/with_skill/run-1/grading.json")["expectations"][0]
        assert not any(hint in page.locator("main").inner_html() for hint in ("_skill", evidence["evidence"]))
        for number, key in enumerate("yn", 1):
            page.keyboard.press(key)
            expect(page.locator("#labelled")).to_have_text(str(number))
    assert [label["passed"] for label in project.read("skills/tea/evals/labels.json")["labels"]] == [True, False]


def test_routing_rubrics_and_blind_comparison(project, serve, page):
    def prefer(first, second):
        return "first" if "oolong" in first else "second"

    project.use_api(serve(judge(lambda line, work: 90 if "three" in work else 40, prefer=prefer)))
    rubric = {"type": "rubric", "text": "Quality", "sections": [{"name": "Taste", "criteria": "Not bitter"}]}
    agent = project.agent("emit(type='skill_load', skill='coffee') if prompt.strip() == 'tea' else print(prompt)")
    project.skill("coffee")
    for body in ("Brew oolong.", "Brew oolong for three minutes."):
        project.skill(body=body, cases=[case(1, rubric)], queries={"tea": True})
        project.cli("run", "skills/tea", "--with", "skills", "--pairwise", "--agent", agent, "--runs", 1)

    with viewing(project) as view:
        page.goto(view.base + "skills/tea/review")
        expect(shown(page, "p:has-text('Side by side and blind')")).to_contain_text("1 win, 0 ties and 0 losses")
        page.get_by_role("link", name="Triggers").click()
        matrix = shown(page, "table:has-text('Meant for')")
        expect(matrix.locator("th")).to_have_text(["Meant for", "to coffee", "to tea", "to nobody"])
        expect(matrix.locator("td")).to_have_text(["tea", "1", "·", "·"])
        page.get_by_role("link", name="Compare").click()
        expect(page.locator("tr:has-text('Taste') td")).to_have_text(["eval-1", "Quality", "Taste", "40", "90", "+50"])
        page.get_by_role("link", name="Trends").click()
        expect(page.locator("figure:has-text('Rubric sections') td.figure")).to_have_text(["40", "90"])
        page.get_by_role("link", name="Labels").click()
        expect(page.locator(".ask").first).to_contain_text("70 out of 100, over: - Taste (weight 1): Not bitter")


@pytest.fixture
def bait():
    """A server of the test's own, which notes what is asked of it."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/bait", asked
        server.shutdown()


def test_hostile_outputs_neither_run_nor_fetch(project, page, bait):
    address, asked = bait
    project.cli("run", "skills", "--agent", hostile(project, address), "--runs", 1)
    with viewing(project) as view:
        for start in ((project.iteration() / "report.html").as_uri(), view.address):
            page.goto(start)
            expect(page.locator(".chart a")).to_contain_text("$x^$ #000001 </script>")
            page.keyboard.press("j")
            expect(shown(page, ".prose").first).to_contain_text("</script></textarea>")
            shown(page, "summary:has-text('Without its scripts')").first.click()
            frame = shown(page, "iframe[sandbox]").first.content_frame
            expect(frame.locator("p").first).to_have_text("plain to see")
            assert page.evaluate("window.pwned") is None
            assert page.locator("[href^=javascript], [onerror]").count() == 0
        for name in ("page.html", "image.svg", "notes.md"):
            page.goto(f"{view.base}skills/tea/files/iteration-1/eval-1/with_skill/run-1/outputs/{name}")
            assert page.evaluate("[window.pwned ?? null, window.origin]") == [None, "null"]
    assert asked == []
    forgive(page, "Content Security Policy", "sandboxed")


def test_a_thousand_runs_stay_usable(project, page):
    write_large(project.skill(), project.root / "workspaces", cases=100, runs=5)
    project.cli("report", "skills/tea")
    with viewing(project) as view:
        for start in ((project.iteration() / "report.html").as_uri(), view.address):
            page.goto(start)
            expect(shown(page, "figure")).to_contain_text("The worst 16 of 100 cases")
            for key in "kkk":
                page.keyboard.press(key)
            expect(shown(page, "h1")).to_have_text("case-98")
            page.get_by_role("link", name="Run 5", exact=True).click()
            expect(shown(page, ".pair[data-run='5'] .prose li")).to_have_count(40)
