"""A program that opens pages in one Chromium. It reads a task on each line, and answers each.

The browser can resolve no name, so it reaches nothing by itself. Each request is answered from the run's files or, for
a host that the case lists, fetched on its behalf.
"""

import json
import mimetypes
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urljoin, urlsplit

from playwright.sync_api import Browser, ConsoleMessage, Error, Page, Route, ViewportSize, sync_playwright
from playwright.sync_api import TimeoutError as Timeout

from skill_evals_runner.network import Host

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
_SETTLE_MS = 1100
"""Charts are drawn by an animation, which commonly takes a second."""
_MOST_ERRORS = 20
_VISIBLE_TEXT = "document.body?.innerText ?? [...document.querySelectorAll('text')].map(t => t.textContent).join('\\n')"
_HAS_DRAWING = "!!document.querySelector('script') && !!document.querySelector('canvas, svg')"


class Visit:
    """One page, opened."""

    def __init__(self, task: dict[str, Any]) -> None:
        self._files: dict[str, str] = task["files"]
        self._name, self._folder = task["name"], Path(task["folder"])
        self._hosts = [Host.of(host) for host in task["hosts"]]
        self._errors: dict[str, None] = {}
        self._blocked: dict[str, None] = {}

    def make(self, browser: Browser) -> dict[str, Any]:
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
        page.wait_for_timeout(_SETTLE_MS if _ask(page, _HAS_DRAWING) else 100)
        if _ask(page, "!document.body"):  # An SVG file, whose picture is the drawing alone.
            page.locator("svg").first.screenshot(path=self._folder / "1.png")
            return {"pictures": ["1.png"], "text": _ask(page, _VISIBLE_TEXT)}
        height, names = max(_WINDOW["height"], _ask(page, "document.documentElement.scrollHeight")), list[str]()
        for top in range(0, min(height, _MOST_PICTURES * _PICTURE_HEIGHT), _PICTURE_HEIGHT):
            names.append(f"{len(names) + 1}.png")
            area: Any = {"x": 0, "y": top, "width": _WINDOW["width"], "height": min(_PICTURE_HEIGHT, height - top)}
            page.screenshot(path=self._folder / names[-1], full_page=True, clip=area, animations="disabled")
        shown = len(names) * _PICTURE_HEIGHT
        cut = f"is pictured as far as {shown:,} of its {height:,} pixels" if height > shown else None
        return {"pictures": names, "text": _ask(page, _VISIBLE_TEXT), "cut": cut}

    def _hear(self, message: ConsoleMessage) -> None:
        # A file that is missing has a plainer line of ours, and a host that is blocked is not the page's error.
        if message.type == "error" and not message.text.startswith(("Failed to load resource", "WebSocket connection")):
            self._errors.setdefault(message.text.replace(f"{ORIGIN}/", "")[:500])

    def _answer(self, route: Route) -> None:
        with suppress(Error):  # The page may have gone.
            if not route.request.url.startswith(f"{ORIGIN}/"):
                self._fetch(route)
            elif source := self._files.get(name := unquote(urlsplit(route.request.url).path[1:])):
                kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
                route.fulfill(body=Path(source).read_bytes(), content_type=f"{kind}; charset=utf-8")
            else:
                self._errors.update({} if name == "favicon.ico" else {f"{name[:200]} was not found": None})
                route.fulfill(status=404)

    def _fetch(self, route: Route) -> None:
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


def _ask(page: Page, expression: str) -> Any:
    """Unlike `evaluate`, this has a deadline."""
    return page.wait_for_function(f"() => [{expression}]", polling=100).json_value()[0]


if __name__ == "__main__":
    with sync_playwright() as playwright:
        try:
            # It keeps a socket in TMPDIR, and does not start if that path is long.
            env: Any = {name: value for name, value in os.environ.items() if name != "TMPDIR"}
            chromium = playwright.chromium.launch(
                env=env, executable_path=sys.argv[1], args=_FLAGS, chromium_sandbox=True
            )
        except Error:  # Its sandbox cannot start for root, nor in many containers.
            chromium = playwright.chromium.launch(executable_path=sys.argv[1], args=_FLAGS)
        for line in sys.stdin:
            print(json.dumps(Visit(json.loads(line)).make(chromium)), flush=True)
