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
