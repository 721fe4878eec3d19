"""Runs an agent's page in a frame, with its run's files and nothing else."""

import codecs
import mimetypes
import re
import secrets
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response

from skill_evals.rendering.renderer import files_of
from skill_evals.report.html.templating import asset
from skill_evals.store import files
from skill_evals.store.runs import RunFolder

PREFIX = "/play/"
_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|(?><!--.*?-->))*+(?:<!doctype[^>]*>)?", re.IGNORECASE | re.DOTALL)
"""What must stay first, or the browser lays the page out by other rules."""


class Player:
    """Serves each run's files at an address of its own, which holds neither the server's secret nor an arm's name."""

    def __init__(self) -> None:
        self._tickets: dict[RunFolder, str] = {}

    def address(self, run: RunFolder, name: str) -> str:
        return f"{PREFIX}{self._tickets.setdefault(run, secrets.token_urlsafe(18))}/{quote(files.encode(name))}"

    def serve(self, request: Request) -> Response:
        ticket = request.path_params["ticket"]
        name = request.path_params["name"]
        run = next((run for run, known in list(self._tickets.items()) if known == ticket), None)
        path = files_of(run).get(name) if run else None
        if not path:
            raise HTTPException(404, "The run has no such file.")
        own = f"http://{request.headers['host']}{PREFIX}{ticket}/"
        # In a tab of its own, a page could leave for any site. A frame is held by the policy of the page around it.
        is_in_own_tab = request.headers.get("sec-fetch-dest", "document") == "document"
        scripts = "" if is_in_own_tab else " allow-scripts allow-forms"
        policy = f"sandbox{scripts}; default-src {own} 'unsafe-inline' 'unsafe-eval' data: blob:; form-action 'none'"
        headers = {
            "Content-Security-Policy": f"{policy}; frame-ancestors 'self'",
            "Access-Control-Allow-Origin": "*",
            "Cross-Origin-Resource-Policy": "cross-origin",
            "X-Frame-Options": "SAMEORIGIN",
            "X-DNS-Prefetch-Control": "off",
        }
        media_type = mimetypes.guess_type(name)[0] or "text/plain"
        if media_type == "text/html" and not is_in_own_tab:
            return Response(_with_our_script(path.read_bytes()), media_type=media_type, headers=headers)
        return FileResponse(path, media_type=media_type, headers=headers)


def _with_our_script(page: bytes) -> bytes:
    """The page, with the script ahead of its own that gives it storage and reports its errors."""
    if page.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        page = page.decode("utf-16", "replace").encode()
    opening = _OPENING.match(page)
    start = opening.end() if opening else 0
    return page[:start] + f"<script>{asset('in_frame.js')}</script>".encode() + page[start:]
