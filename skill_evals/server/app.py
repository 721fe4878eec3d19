"""The routes, and serving them on loopback."""

import os
import secrets
import socket
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route

from skill_evals.config import Config
from skill_evals.errors import InputError
from skill_evals.report.html.templating import render_template
from skill_evals.server import actions, pages
from skill_evals.server.catalog import SkillCatalog
from skill_evals.server.guard import RequestGuard
from skill_evals.server.launcher import Launcher
from skill_evals.server.orders import ResumeOrder, RunOrder, TrialOrder
from skill_evals.server.player import PREFIX, Player
from skill_evals.store import files

HOST = "127.0.0.1"
USUAL_PORT = 8642
_POST = ["POST"]
_OF_A_SKILL = [
    Route("/review", pages.latest_review),
    Route("/review/{iteration}/", pages.review),
    Route("/review/{iteration}/case", pages.case),
    Route("/review/{iteration}/feedback", actions.comment, methods=_POST),
    Route("/review/{iteration}/complete", actions.complete, methods=_POST),
    Route("/files/{path:path}", pages.stored_file),
    Route("/drafts", pages.drafts),
    Route("/drafts", actions.approve, methods=_POST),
    Route("/queries", pages.queries),
    Route("/queries", actions.revise, methods=_POST),
    Route("/labels", pages.labels),
    Route("/labels", actions.label, methods=_POST),
    Route("/run", pages.run),
    Route("/run", actions.start_of(RunOrder), methods=_POST),
    Route("/estimate", actions.estimate_of(RunOrder), methods=_POST),
    Route("/progress", actions.progress),
    Route("/resume", actions.start_of(ResumeOrder), methods=_POST),
    Route("/resume/estimate", actions.estimate_of(ResumeOrder), methods=_POST),
    Route("/cancel", actions.cancel, methods=_POST),
    Route("/compare", pages.comparison),
    Route("/trends", pages.trend_charts),
    Route("/cost", pages.cost),
    Route("/audit", pages.audit),
    Route("/suggestions", pages.suggested_edits),
    Route("/try", actions.start_of(TrialOrder), methods=_POST),
    Route("/try/estimate", actions.estimate_of(TrialOrder), methods=_POST),
    Route("/apply", actions.apply, methods=_POST),
    Route("/improve", pages.improvement),
]


def _problem(request: Request, error: Exception) -> Response:
    status, message = (error.status_code, error.detail) if isinstance(error, HTTPException) else (400, str(error))
    # That page holds the server's secret address, which an agent's frame must not get.
    if "text/html" in request.headers.get("accept", "") and not request.url.path.startswith(PREFIX):
        with suppress(InputError):  # What is wrong may be the list of skills itself.
            page = render_template("problem.html", live=True, message=message, **pages.navigation(request, ""))
            return pages.html(page, status)
    return PlainTextResponse(files.encode(message), status)


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((HOST, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        raise InputError(f"--port {port}: {os.strerror(error.errno or 0)}; choose another") from error


def _first_page(catalog: SkillCatalog, paths: Sequence[Path]) -> str:
    """The review of the one skill or iteration that was asked for, else the list of skills."""
    entries = list(catalog.entries().values())
    place = paths[0].resolve() if len(paths) == 1 else None
    for entry in entries:
        review = f"skills/{quote(entry.id, safe='')}/review"
        if place and place in (iteration.path for iteration in entry.iterations()):
            return f"{review}/{quote(place.name)}/"
        if len(entries) == 1 or (place and place in (entry.skill_path, entry.folder.path)):
            return review
    return ""


def serve(paths: Sequence[Path], config: Config, ready: Callable[[str], None]) -> None:
    """Until it is interrupted. Runs are started with the flags in `config`, and `ready` is told the address."""
    catalog, token, player = SkillCatalog(paths, config), secrets.token_urlsafe(18), Player()
    routes = [Route("/", pages.skills), Route("/cost", pages.cost), Mount("/skills/{skill}", routes=_OF_A_SKILL)]
    app = Starlette(
        routes=[Mount(f"/{token}", routes=routes), Route(PREFIX + "{ticket}/{name:path}", player.serve)],
        exception_handlers=dict.fromkeys((HTTPException, InputError, OSError), _problem),
    )
    settings = uvicorn.Config(
        RequestGuard(app, token), log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=5
    )
    launcher = Launcher()
    with _listen(config.settings.port) as listener, closing(launcher), suppress(KeyboardInterrupt):
        app.state.catalog, app.state.launcher, app.state.base = catalog, launcher, f"/{token}/"
        app.state.player = player
        ready(f"http://{HOST}:{listener.getsockname()[1]}/{token}/{_first_page(catalog, paths)}")
        uvicorn.Server(settings).run([listener])
