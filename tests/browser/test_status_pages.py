"""The pages of `view` tell the true state, also after something has gone wrong."""

import shlex
import signal
import time

import pytest
from playwright.sync_api import expect

from tests.support import states
from tests.support.pages import fits_a_phone, forgive
from tests.support.project import case
from tests.support.scripted_judge import edit, structured
from tests.support.viewing import viewing

pytestmark = pytest.mark.browser


def test_the_list_sorts_and_filters_and_one_lost_skill_harms_no_other(project, page):
    project.skill("aged", cases=states.cases())
    project.skill("tea", cases=states.cases())
    for _ in range(2):
        project.cli("run", "skills", "--agent", project.agent(states.AGENT))
    project.skill("new")
    names = page.locator(".statuses tbody:visible tr:first-child td:first-child")
    page.goto((project.root / "workspaces/summary.html").as_uri())
    expect(names).to_have_text(["aged", "tea"])

    with viewing(project, "skills") as view:
        (project.root / "skills/aged").rename(project.root / "skills/renamed")
        project.write(project.iteration() / "benchmark.json", '{"format_ver')
        page.goto(view.base)
        expect(page.locator("h1")).to_have_text("3 skills: 1 untested, 2 helps")
        expect(page.locator("tbody", has_text="aged")).to_contain_text("has moved")
        assert fits_a_phone(page)
        page.get_by_role("button", name="Skill").dblclick()
        expect(names).to_have_text(["tea", "new", "aged"])
        page.get_by_label("Filter the skills").fill("untested")
        expect(names).to_have_text(["new"])
        page.get_by_role("button", name="2 helps").click()
        expect(page.get_by_text("No skill matches.")).to_be_visible()
        page.get_by_label("Filter the skills").fill("")
        expect(names).to_have_text(["tea", "aged"])
        page.get_by_role("button", name="2 helps").click()
        for _ in range(2):  # What was not measured stays last.
            page.get_by_role("button", name="Lift").click()
            expect(names.last).to_have_text("new")
        page.set_viewport_size({"width": 1200, "height": 800})
        page.locator("tbody", has_text="aged").get_by_role("link", name="iteration-1: 100%").click()
        expect(page).to_have_url(view.base + "skills/aged/review/iteration-1/")

        project.skill("added")
        project.write("skills/tea/evals/evals.json", "{")
        page.goto(view.base)
        expect(names).to_have_text(["tea", "added", "new", "aged"])
        page.get_by_role("link", name="tea", exact=True).click()
        expect(page.get_by_role("alert")).to_contain_text("evals.json")
        page.goto(view.base + "skills/tea/trends")
        expect(page.locator("h1")).to_have_text("tea over 2 iterations")


def test_suggestions_and_comparisons_show_a_break_and_what_became_of_an_edit(project, serve, page):
    harms, harmless = edit("Harms", "Brew oolong.", "Brew mint."), edit("Harmless", "Serve hot.", "Serve warm.")
    project.use_api(serve(lambda request: structured(request, {"suggestions": [harms, harmless]})))
    body, agent = "Brew oolong. Serve hot.", ("--agent", project.agent(states.AGENT))
    project.skill(body=body, cases=states.cases())
    project.cli("run", "skills", *agent)
    project.cli("suggest", "skills/tea")
    first, second = page.locator("article").first, page.locator("article").last

    with viewing(project) as view:
        page.goto(view.base + "skills/tea/suggestions")
        copied = shlex.split(first.locator(".command").text_content())[1:]
        expect(first.get_by_role("button", name="Start the trial")).to_have_count(0)
        first.get_by_role("button", name="Try it").click()
        expect(first.get_by_role("button", name="Start the trial")).to_be_enabled()
        expect(first.locator(".estimate")).to_contain_text(f"tea on {agent[1]} likely ")
        assert not project.root.joinpath("workspaces/tea/trial-1").exists()

        project.cli(*copied, "--budget", 0, code=3)
        page.reload()
        first.get_by_role("button", name="Finish its trial").click()
        first.get_by_role("button", name="Resume").click()
        expect(first.locator(".badge")).to_have_text("broken")
        assert not project.root.joinpath("workspaces/tea/trial-2").exists()
        page.once("dialog", lambda dialog: dialog.accept())
        first.get_by_role("button", name="Apply").click()
        expect(first.locator(".alert")).to_contain_text("did harm")
        expect(first.locator(".tag, .badge")).to_have_text(["applied", "broken"])
        first.get_by_role("link", name="Open the trial").click()
        expect(page.locator("h1:visible")).to_contain_text("Broken: ")

        project.cli("run", "skills", *agent, "--baseline", "previous")
        project.cli("run", "skills", *agent, "--budget", 0, code=3)
        page.goto(view.base + "skills/tea/compare")
        expect(page.locator("h1")).to_contain_text("B: Broken: ")
        expect(page.locator(".badge.bad").first).to_be_in_viewport()

        project.skill(body="Brew oolong. Serve at once.")
        page.goto(view.base + "skills/tea/suggestions")
        expect(first.locator(".tag")).to_have_text("reverted")
        expect(second.locator(".tag").first).to_have_text("no longer applies")
        expect(second.locator(".command, button")).to_have_count(0)

        project.cli("run", "skills", *agent, "--runs", 1)
        project.cli("suggest", "skills/tea")
        page.reload()
        earlier = page.locator("details", has_text="Applied earlier")
        expect(earlier.locator("b, .tag, .badge")).to_have_text(["Harms", "reverted", "broken"])

        page.get_by_role("link", name="Improve").click()
        (estimate,) = project.cli(*shlex.split(page.locator(".command").inner_text())[1:], "--json").json
        assert (estimate["agent"], estimate["basis"]) == (agent[1], "history")


def test_a_run_that_is_cancelled_fails_or_loses_its_server_says_so(project, page):
    mode, began = project.write(project.shared / "mode", "waits"), project.shared / "began"
    agent = project.agent(f"""
        pathlib.Path({str(began)!r}).touch()
        while (mode := open({str(mode)!r}).read()) == "waits":
            time.sleep(0.05)
        sys.exit("The kettle is on fire.") if mode == "fails" else emit(type="usage", input_tokens=90, output_tokens=10)
        print("oolong")
    """)
    project.skill(cases=[case(1)])
    state = page.locator("#state")

    def start(how):
        project.write(mode, how)
        began.unlink(missing_ok=True)
        page.get_by_role("button", name="Start").click()
        expect(state).to_be_focused()
        while not began.exists():
            page.wait_for_timeout(50)

    with viewing(project, "skills", "--agent", agent, "--retries", 0) as view:
        page.goto(view.base + "skills/tea/run")
        page.locator("[name=runs]").fill("1")
        start("waits")
        page.get_by_role("button", name="Cancel").click()
        expect(state).to_contain_text("Cancelled")
        expect(page.get_by_role("button", name="Resume")).to_be_enabled()
        expect(page.get_by_role("button", name="Start")).to_be_enabled()
        page.goto("about:blank")

    project.write(mode, "works")
    project.skill(body="Edited.")
    with viewing(project, "skills", "--agent", agent, "--retries", 0) as view:
        page.goto(view.base + "skills/tea/run")
        page.locator("[name=runs]").fill("1")
        expect(page.locator("#unfinished")).to_contain_text("cannot resume")
        project.skill()
        page.get_by_role("button", name="Check again").click()
        page.get_by_role("button", name="Resume").click()
        expect(state).to_have_text("tea: Finished, 2 of 2 runs")
        expect(page.locator("#unfinished section")).to_have_count(0)
        expect(page.locator("[name=baseline]")).to_contain_text("iteration-1")
        assert "at least 200" in view.ask("skills/tea/cost")[1] and "at least 200" in project.cli("history").stdout

        start("fails")
        expect(page.locator("#said")).to_contain_text("The kettle is on fire.")
        expect(state).to_contain_text("0 of 2 runs")

        project.skill(cases=[case(1), case(2)])
        page.locator("[name=runs]").fill("2")
        expect(page.locator("#estimate")).to_contain_text("Reload")
        page.reload()
        expect(page.locator("#estimate")).to_contain_text("runs")
        project.skill(cases=[case(1), case(2)], queries={"A cup": True})
        page.locator("[name=runs]").fill("2")
        expect(page.locator("#estimate")).to_contain_text("Reload")
        page.reload()
        start("waits")
        expect(state).to_contain_text("Running")
        view.process.send_signal(signal.SIGTERM)
        expect(state).to_contain_text("the server has ended")
    deadline = time.monotonic() + 120
    while not (project.iteration(3) / "report.html").exists():
        assert time.monotonic() < deadline
        time.sleep(0.1)
    page.wait_for_timeout(1000)  # The page asks for a last estimate.
    page.goto("about:blank")
    forgive(page, "400", "ERR_")
