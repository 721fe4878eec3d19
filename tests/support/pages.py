"""Questions that tests ask of a page in Chromium."""


def shown(page, selector):
    return page.locator(f"{selector}:visible")


def fits_a_phone(page):
    page.set_viewport_size({"width": 380, "height": 700})
    fits = page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.set_viewport_size({"width": 1280, "height": 720})
    return fits


def forgive(page, *reasons):
    page.complaints[:] = [text for text in page.complaints if not any(reason in text for reason in reasons)]


class HeldSaves:
    """Holds back a page's POSTs to one address until the test lets them go, so a save is as slow as it likes."""

    def __init__(self, page, address):
        self._held = []
        self._is_open = False
        page.route(f"**/{address}", self._arrive)

    def _arrive(self, route):
        if self._is_open or route.request.method != "POST":
            route.continue_()
        else:
            self._held.append(route)

    def release(self):
        self._is_open = True
        for route in self._held:
            route.continue_()
