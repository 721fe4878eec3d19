"""A program that opens pages in one Chromium. It reads a task on each line, and answers each.

The browser can resolve no name, so it reaches nothing by itself. Each request is answered from the run's files or, for
a host that the case lists, fetched on its behalf.
"""

import io
import json
import mimetypes
import os
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote, unquote, urljoin, urlsplit

from PIL import Image
from playwright.sync_api import Browser, ConsoleMessage, Error, Page, Route, ViewportSize, sync_playwright
from playwright.sync_api import TimeoutError as Timeout

from skill_evals_runner.confinement.hosts import Host

ORIGIN = "http://outputs.localhost"
"""Browsers give a name below `localhost` all the features of a secure page."""
_FLAGS = (
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
)
_WINDOW: ViewportSize = {"width": 1280, "height": 800}
_PICTURE_HEIGHT = 1600
_MOST_PICTURES = 3
_STEP_MS = 10_000
_QUIET_MS, _DRAWING_QUIET_MS, _MOST_WAIT_MS = 600, 1100, 5000
"""How long a page must stay as it is. No change of a canvas shows, and a chart's animation commonly takes a second."""
_MOST_ERRORS = 20
_VISIBLE_TEXT = "document.body?.innerText ?? [...document.querySelectorAll('text')].map(t => t.textContent).join('\\n')"
_STATE = "document.documentElement.outerHTML"
_HAS_SCROLLER = """[...document.body.querySelectorAll('*')].some(part =>
    part.scrollHeight > part.clientHeight + 200 && /auto|scroll/.test(getComputedStyle(part).overflowY))"""


class Visit:
    """One page, opened."""

    def __init__(self, task: dict[str, Any]) -> None:
        self._files: dict[str, str] = task["files"]
        self._name = task["name"]
        self._folder = Path(task["folder"])
        self._hosts = [Host.of(host) for host in task["hosts"]]
        self._errors: dict[str, None] = {}
        self._blocked: dict[str, None] = {}

    def make(self, browser: Browser) -> dict[str, Any]:
        """Open the page in a context of its own, and return the fields of its `Rendering`."""
        context = browser.new_context(viewport=_WINDOW, service_workers="block", accept_downloads=False)
        try:
            context.set_default_timeout(_STEP_MS)
            context.route("**/*", self._answer)
            page = context.new_page()
            page.on("console", self._hear)
            page.on("pageerror", lambda error: self._errors.setdefault(f"{error.name}: {error.message}"[:500]))
            page.on("websocket", lambda socket: self._blocked.setdefault(urlsplit(socket.url).netloc))
            seen = self._look(page)
        except Timeout:
            seen = {"problem": f"it was still busy after {_STEP_MS // 1000} s"}
        finally:
            context.close()
        return seen | {"errors": list(self._errors)[:_MOST_ERRORS], "blocked": list(self._blocked)}

    def _look(self, page: Page) -> dict[str, Any]:
        page.goto(f"{ORIGIN}/{quote(self._name)}")
        gaps = []
        if _ask(page, "!!document.querySelector('script')") and not _settles(page):
            gaps.append(f"was still changing after {_MOST_WAIT_MS // 1000} s")
        if _ask(page, "!document.body"):  # An SVG file, whose picture is the drawing alone.
            with Image.open(io.BytesIO(page.locator("svg").first.screenshot())) as drawing:
                drawing.thumbnail((2 * _PICTURE_HEIGHT, 2 * _PICTURE_HEIGHT))
                drawing.save(self._folder / "1.png")
            return {"pictures": ["1.png"], "text": _ask(page, _VISIBLE_TEXT), "cut": ", and ".join(gaps) or None}
        height = max(_WINDOW["height"], _ask(page, "document.documentElement.scrollHeight"))
        names: list[str] = []
        for top in range(0, min(height, _MOST_PICTURES * _PICTURE_HEIGHT), _PICTURE_HEIGHT):
            names.append(f"{len(names) + 1}.png")
            area: Any = {"x": 0, "y": top, "width": _WINDOW["width"], "height": min(_PICTURE_HEIGHT, height - top)}
            page.screenshot(path=self._folder / names[-1], full_page=True, clip=area, animations="disabled")
        shown = len(names) * _PICTURE_HEIGHT
        if height > shown:
            gaps.append(f"is pictured as far as {shown:,} of its {height:,} pixels")
        if _ask(page, _HAS_SCROLLER):
            gaps.append("has a part that scrolls by itself, of which only the top is pictured")
        return {"pictures": names, "text": _ask(page, _VISIBLE_TEXT), "cut": ", and ".join(gaps) or None}

    def _source(self, name: str) -> str | None:
        """The stored file that a request means. A site that was built into a folder takes that folder for its root."""
        for folder in reversed(PurePosixPath(self._name).parents):
            if source := self._files.get(str(folder / name)):
                return source
        return None

    def _hear(self, message: ConsoleMessage) -> None:
        # A file that is missing has a plainer line of ours, and a host that is blocked is not the page's error.
        if message.type == "error" and not message.text.startswith(("Failed to load resource", "WebSocket connection")):
            self._errors.setdefault(message.text.replace(f"{ORIGIN}/", "")[:500])

    def _answer(self, route: Route) -> None:
        with suppress(Error):  # The page may have gone.
            if not route.request.url.startswith(f"{ORIGIN}/"):
                self._fetch(route)
                return
            name = unquote(urlsplit(route.request.url).path[1:])
            if source := self._source(name):
                kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
                route.fulfill(body=Path(source).read_bytes(), content_type=f"{kind}; charset=utf-8")
            else:
                if name != "favicon.ico":
                    self._errors.setdefault(f"{name[:200]} was not found")
                route.fulfill(status=404)

    def _fetch(self, route: Route) -> None:
        """Fetch from an allowed host on the page's behalf, or else block the request and note the host."""
        url = route.request.url
        for _ in range(5):  # Redirects are followed here, so that each host on the way is checked.
            with suppress(Error, ValueError):
                if any(host.covers(Host.of(url)) for host in self._hosts):
                    reply = route.fetch(url=url, max_redirects=0)
                    if "location" not in reply.headers:
                        return route.fulfill(response=reply)
                    url = urljoin(url, reply.headers["location"])
                    continue
            break
        self._blocked.setdefault(urlsplit(url).netloc.rpartition("@")[2])
        # Leaving for another site would replace the page with the browser's error page.
        return route.abort("aborted")


def _settles(page: Page) -> bool:
    """Scrolls through the page, since some parts appear only when they are reached, and waits until nothing changes."""
    height = min(_ask(page, "document.documentElement.scrollHeight"), _MOST_PICTURES * _PICTURE_HEIGHT)
    for top in (*range(_WINDOW["height"] // 2, height - _WINDOW["height"] // 2, _WINDOW["height"] // 2), 0):
        _ask(page, f"scrollTo({{top: {top}, behavior: 'instant'}})")
        page.wait_for_timeout(50)
    needed = _DRAWING_QUIET_MS if _ask(page, "!!document.querySelector('canvas')") else _QUIET_MS
    state = _ask(page, _STATE)
    quiet = 0
    for _ in range(_MOST_WAIT_MS // 100):
        page.wait_for_timeout(100)
        earlier = state
        state = _ask(page, _STATE)
        quiet = quiet + 100 if state == earlier else 0
        if quiet >= needed:
            return True
    return False


def _ask(page: Page, expression: str) -> Any:
    """The value of a JavaScript expression. Unlike `evaluate`, this has a deadline."""
    return page.wait_for_function(f"() => [{expression}]", polling=100).json_value()[0]


if __name__ == "__main__":
    with sync_playwright() as playwright:
        # Chromium keeps a socket in TMPDIR, and does not start if that path is long.
        env: Any = {name: value for name, value in os.environ.items() if name != "TMPDIR"}
        launch = partial(playwright.chromium.launch, executable_path=sys.argv[1], args=_FLAGS, env=env)
        try:
            chromium = launch(chromium_sandbox=True)
        except Error:  # Its sandbox cannot start for root, nor in many containers.
            chromium = launch()
        for line in sys.stdin:
            print(json.dumps(Visit(json.loads(line)).make(chromium)), flush=True)
