"""Compare, Trends and the pickers say what each iteration was, and what it was measured against."""

from datetime import datetime, timedelta, timezone

import pytest
from playwright.sync_api import expect

from tests.support import states
from tests.support.pages import fits_a_phone
from tests.support.viewing import viewing

pytestmark = pytest.mark.browser


def test_a_break_has_its_own_diff_and_only_whole_iterations_are_joined(project, page):
    run = ("run", "skills", "--agent", project.agent(states.AGENT))
    project.skill(body=states.GOOD, cases=states.cases())
    project.commit()
    project.skill(body=states.BAD)
    project.cli(*run, "--runs", 1, "--no-baseline")
    project.cli(*run, "--runs", 1, "--no-baseline", "--case", 1)
    project.skill(body=f"{states.BAD}\nEnjoy.")
    project.cli(*run, "--baseline", "HEAD")
    project.env["TZ"] = "FAR-14"
    started = datetime.fromisoformat(project.read(project.iteration(3) / "iteration.json")["created_at"])
    local = started.astimezone(timezone(timedelta(hours=14)))

    with viewing(project) as view:
        page.goto(view.base + "skills/tea/compare?a=tea/iteration-1&b=tea/iteration-3")
        expect(page.locator("h1")).to_contain_text("That version is HEAD, which is not the one that A tested.")
        expect(page.locator("section h2")).to_have_text(["The skill, from HEAD to B", "The skill, from A to B"])
        expect(page.locator("section").first.locator(".removed")).to_have_text("-Brew oolong.")
        caption = f"iteration-3 · {local:%d %b %Y, %H:%M} · broken"
        expect(page.locator("[name=b] :checked")).to_have_text(caption)
        assert fits_a_phone(page)

        page.get_by_role("link", name="Trends").click()
        chart = page.locator("figure").first
        expect(chart.locator("tr:has(.tag) td")).to_contain_text(["iteration-2", "1 of 2 cases"])
        expect(chart.locator("svg a:has([style*='fill: var(--card)']) title")).to_have_text("iteration-2")
        chart.locator("svg").get_by_role("link", name="iteration-3").click()
        expect(page.get_by_label("Iteration", exact=True).locator(":checked")).to_have_text(caption)
        expect(page.locator("tr:has(td:text-is('Started'))")).to_contain_text(f"{local:%Y-%m-%d %H:%M}")

        page.set_viewport_size({"width": 360, "height": 640})
        assert page.locator("main").bounding_box()["y"] < 640 / 4
