"""What the server shows. Nothing here changes a file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, RedirectResponse, Response

from skill_evals.analysis import compare, gaps
from skill_evals.analysis.diff import diff
from skill_evals.analysis.trends import spend_by, trends
from skill_evals.errors import InputError
from skill_evals.judging import labelling
from skill_evals.records import Call
from skill_evals.report import across
from skill_evals.report.html import charts
from skill_evals.report.html.exhibits import Exhibitor
from skill_evals.report.html.previews import IMAGE_TYPES, Allowance
from skill_evals.report.html.prose import Prose
from skill_evals.report.html.review import Review
from skill_evals.report.html.templating import fill
from skill_evals.server.launcher import baselines
from skill_evals.server.library import Shelf, analysed, benchmark_of
from skill_evals.store import feedback, files, suggestions
from skill_evals.store.labels import LabelBook
from skill_evals.suites import bundle
from skill_evals.suites.editing import revising

_RUN_BYTES = 8_000_000
_LABEL_BYTES = 300_000
_ITERATIONS_CHARTED = 40
_SANDBOXED = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_SHOWN_AS = IMAGE_TYPES | {".html": "text/html", ".htm": "text/html", ".pdf": "application/pdf"}


def shelf_of(request: Request) -> Shelf:
    shelf: Shelf = request.app.state.library.shelf(request.path_params["skill"])
    return shelf


def _home(request: Request, shelf: Shelf) -> str:
    return f"{request.app.state.base}skills/{quote(shelf.id, safe='')}/"


def frame(request: Request, tab: str) -> dict[str, Any]:
    """What the navigation needs."""
    shelves = request.app.state.library.shelves()
    shelf = shelves.get(request.path_params.get("skill"))
    home = shelf and _home(request, shelf)
    return {"base": request.app.state.base, "shelves": shelves, "shelf": shelf, "home": home, "tab": tab}


def html(text: str, status: int = 200) -> Response:
    return HTMLResponse(files.encode(text), status)


def _page(request: Request, tab: str, **values: Any) -> Response:
    return html(fill(f"{tab}.html", live=True, **frame(request, tab), **values))


def _link(home: str, shelf: Shelf, path: Path) -> str:
    return f"{home}files/{quote(files.encode(path.relative_to(shelf.folder.path).as_posix()))}"


def skills(request: Request) -> Response:
    def latest(shelf: Shelf) -> object:
        try:
            return next(map(benchmark_of, reversed(shelf.iterations())), None)
        except InputError as error:
            return str(error)

    return _page(request, "skills", latest=latest)


def latest_review(request: Request) -> Response:
    shelf = shelf_of(request)
    iterations = shelf.iterations()
    return RedirectResponse(_home(request, shelf) + (f"review/{quote(iterations[-1].name)}/" if iterations else "run"))


def _review(request: Request) -> Review:
    shelf = shelf_of(request)
    iteration = shelf.iteration(request.path_params["iteration"])
    return Review(iteration, *analysed(iteration), partial(_link, _home(request, shelf), shelf), live=True)


def review(request: Request) -> Response:
    found = _review(request)
    complete = feedback.load(found.iteration).status == "complete"
    return html(found.page(dict.fromkeys(found.rows), complete=complete, **frame(request, "review")))


def case(request: Request) -> Response:
    """A case's section, or with `run` one pair of its runs."""
    found, key = _review(request), request.query_params.get("key", "")
    numbers = {str(number): number for number in found.pairs[key]}
    run = request.query_params.get("run")
    if key not in found.rows or run not in (None, *numbers):
        raise HTTPException(404, "There is no such case or run.")
    if run is None:
        return html(found.case(found.rows[key], dict.fromkeys(numbers.values())))
    return html(found.pair(key, numbers[run], _RUN_BYTES))


def stored_file(request: Request) -> Response:
    shelf = shelf_of(request)
    try:
        path = (shelf.folder.path / request.path_params["path"]).resolve()
        known = shelf.holds(path) and path.is_file()
    except (OSError, ValueError, RuntimeError):
        known = False
    if not known:
        raise HTTPException(404, "There is no such file in the workspace.")
    with path.open("rb") as stream:
        plain = "application/octet-stream" if b"\0" in stream.read(8192) else "text/plain"
    media_type = _SHOWN_AS.get(path.suffix.lower(), plain)
    # Browsers show no PDF in a sandbox. Their viewer is one itself.
    policy = "frame-ancestors 'none'" if media_type == "application/pdf" else _SANDBOXED
    return FileResponse(path, media_type=media_type, headers={"Content-Security-Policy": policy})


def queries(request: Request) -> Response:
    suite = shelf_of(request).suite()
    return _page(request, "queries", suite=suite, queries=revising.written_queries(suite))


def labels(request: Request) -> Response:
    shelf = shelf_of(request)
    book, prose = LabelBook(shelf.suite()), Prose()
    done = len(book.verdicts())
    items = labelling.unlabelled(shelf.folder, book, None if done < labelling.ENOUGH else 10)
    shown = []
    for item in items:
        # No links, since a file's path names its arm.
        exhibitor = Exhibitor(shelf.folder.path, lambda _: None, prose, Allowance(_LABEL_BYTES))
        folder = item.iteration.folder_of(item.run)
        if all(map(shelf.holds, (folder.outputs_path, folder.transcript_path))):
            shown.append((item.row(book.suite.skill), exhibitor.outputs(folder)))
    return _page(request, "labels", items=shown, done=done, enough=labelling.ENOUGH)


def run(request: Request) -> Response:
    shelf = shelf_of(request)
    suite = shelf.suite()
    settings = shelf.config.for_skill(suite.skill)
    return _page(request, "run", suite=suite, settings=settings, baselines=baselines(shelf, settings.baseline))


def comparison(request: Request) -> Response:
    shelf = shelf_of(request)
    own = [f"{shelf.id}/{iteration.name}" for iteration in shelf.iterations()]
    defaults = own[-2:] if len(own) > 1 else ["", ""]
    names = [request.query_params.get(side, default) for side, default in zip("ab", defaults, strict=True)]
    if not all(names):
        return _page(request, "compare", chosen=own * 2, page=None)
    library = request.app.state.library
    a, b = (library.shelf(skill).iteration(name) for skill, _, name in (text.partition("/") for text in names))
    snapshots = [side.snapshot_path for side in (a, b)]
    kept = all(path.is_dir() and not any(map(Path.is_symlink, (path, *path.rglob("*")))) for path in snapshots)
    changes = diff(*map(bundle, snapshots)) if kept else None
    page = across.comparison(compare(analysed(a)[0], analysed(b)[0]))
    return _page(request, "compare", chosen=names, page=page, changes=changes)


def history(request: Request) -> Response:
    benchmarks = [benchmark_of(iteration) for iteration in shelf_of(request).iterations()]
    recent = benchmarks[-_ITERATIONS_CHARTED:]
    names = [(benchmark.metadata.iteration or "").removeprefix("iteration-") for benchmark in recent]
    figures = [(title, lines, charts.over_time(title, names, lines)) for title, lines in trends(recent).items()]
    return _page(request, "trends", benchmarks=benchmarks, figures=figures, names=names)


def cost(request: Request) -> Response:
    shelves = [shelf_of(request)] if "skill" in request.path_params else request.app.state.library.shelves().values()
    logs = {shelf.id: shelf.folder.costs for shelf in shelves if shelf.holds(shelf.folder.costs.path)}
    calls = [call.model_copy(update={"skill": name}) for name, log in logs.items() for call in log.read()]
    alone = len(logs) == 1
    cuts: dict[str, Callable[[Call], str]] = {
        **({} if alone else {"Skill": lambda call: call.skill}),
        "Role": lambda call: call.role,
        "Model": lambda call: call.model or "unknown",
        "Command": lambda call: call.command,
        "Iteration": lambda call: ("" if alone else f"{call.skill}/") + (call.iteration or "none"),
    }
    tables = {name: spend_by(reversed(calls), key) for name, key in cuts.items()}
    return _page(request, "cost", total=gaps.total_spend(calls), tables=tables)


def suggested(request: Request) -> Response:
    shelf = shelf_of(request)
    return _page(request, "suggestions", found=suggestions.read(shelf.folder))
