import pytest

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture
def page(chromium):
    """The test fails on anything left in `page.complaints`: console errors, and requests to another machine."""
    from playwright.sync_api import sync_playwright

    # Playwright keeps an event loop running in this thread, so it must not outlive the test.
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_QUIET)
        page = browser.new_context().new_page()
        page.set_default_timeout(120_000)
        page.complaints = complaints = []

        def check(request):
            if request.url.startswith("http") and not request.url.startswith("http://127.0.0.1:"):
                complaints.append(request.url)

        page.on("request", check)
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        yield page
        browser.close()
        assert complaints == []
