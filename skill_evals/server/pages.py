"""What the server shows. Nothing here changes a file."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, RedirectResponse, Response

from skill_evals.analysis.spend import spend_by, total_spend
from skill_evals.errors import InputError
from skill_evals.judging import labelling
from skill_evals.planning.skill import SkillReader
from skill_evals.records import Call
from skill_evals.report.html.previews import IMAGE_TYPES
from skill_evals.report.html.review import ReviewPage
from skill_evals.report.html.templating import render_template
from skill_evals.report.html.text import TextRenderer
from skill_evals.report.status_table import StatusTable
from skill_evals.server import history, orders, studies
from skill_evals.server.catalog import SkillEntry, analysed
from skill_evals.server.pickers import caption
from skill_evals.server.samples import SampleReader
from skill_evals.store import feedback, files
from skill_evals.store.labels import LabelStore
from skill_evals.suites.editing import approving, revising
from skill_evals.suites.finding.ownership import SuiteFinder
from skill_evals_runner.data import digest

_RUN_BYTES = 8_000_000
_SANDBOXED = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_SHOWN_AS = IMAGE_TYPES | {".html": "text/html", ".htm": "text/html", ".pdf": "application/pdf"}


def entry_of(request: Request) -> SkillEntry:
    entry: SkillEntry = request.app.state.catalog.entry(request.path_params["skill"])
    return entry


def _home(request: Request, entry: SkillEntry) -> str:
    return f"{request.app.state.base}skills/{quote(entry.id, safe='')}/"


def navigation(request: Request, tab: str) -> dict[str, Any]:
    """Return the values that the navigation's template needs."""
    entries = request.app.state.catalog.entries()
    entry = entries.get(request.path_params.get("skill"))
    home = entry and _home(request, entry)
    base = request.app.state.base
    return {"base": base, "entries": entries, "entry": entry, "home": home, "tab": tab, "caption": caption}


def html(text: str, status: int = 200) -> Response:
    return HTMLResponse(files.encode(text), status)


def _page(request: Request, tab: str, **values: Any) -> Response:
    return html(render_template(f"{tab}.html", live=True, **navigation(request, tab), **values))


def _link(home: str, entry: SkillEntry, path: Path) -> str:
    return f"{home}files/{quote(files.encode(path.relative_to(entry.folder.path).as_posix()))}"


def skills(request: Request) -> Response:
    catalog = request.app.state.catalog
    catalog.look_for_new_skills()
    finder = SuiteFinder()
    reader = SkillReader()
    rows = []
    for entry in catalog.entries().values():
        home = f"skills/{quote(entry.id, safe='')}/review"
        row = entry.status(finder, reader).shown(home)
        has_a_page = row.status.state != "invalid" or entry.iterations()
        rows.append(replace(row, start=home) if has_a_page else row)
    return _page(request, "skills", table=StatusTable(sorted(rows, key=lambda row: row.status.rank)))


def latest_review(request: Request) -> Response:
    entry = entry_of(request)
    iterations = entry.iterations()
    page = f"review/{quote(iterations[-1].name)}/" if iterations else "run"
    with suppress(InputError):  # The Run page says what is wrong.
        if not iterations and approving.drafts_of(entry.suite()):
            page = "drafts"
    return RedirectResponse(_home(request, entry) + page)


def _review(request: Request) -> ReviewPage:
    entry = entry_of(request)
    iteration = entry.iteration(request.path_params["iteration"])
    link = partial(_link, _home(request, entry), entry)
    return ReviewPage(iteration, *analysed(iteration), link, request.app.state.player.address)


def review(request: Request) -> Response:
    page = _review(request)
    complete = feedback.load(page.iteration).status == "complete"
    today = entry_of(request).status().status
    return html(page.page(dict.fromkeys(page.rows), complete=complete, today=today, **navigation(request, "review")))


def case(request: Request) -> Response:
    """A case's section, or with `run` one pair of its runs."""
    page = _review(request)
    key = request.query_params.get("key", "")
    numbers = {str(number): number for number in page.pairs[key]}
    run = request.query_params.get("run")
    if key not in page.rows or run not in (None, *numbers):
        raise HTTPException(404, "There is no such case or run.")
    if run is None:
        return html(page.case(page.rows[key], dict.fromkeys(numbers.values())))
    return html(page.pair(key, numbers[run], _RUN_BYTES))


def stored_file(request: Request) -> Response:
    entry = entry_of(request)
    try:
        path = (entry.folder.path / request.path_params["path"]).resolve()
        known = entry.holds(path) and path.is_file()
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


def drafts(request: Request) -> Response:
    suite = entry_of(request).suite()
    found = approving.drafts_of(suite)
    cases = [draft for draft in found if draft.is_case]
    return _page(request, "drafts", suite=suite, cases=cases, queries=[draft for draft in found if not draft.is_case])


def queries(request: Request) -> Response:
    suite = entry_of(request).suite()
    return _page(request, "queries", suite=suite, queries=revising.written_queries(suite))


def labels(request: Request) -> Response:
    entry = entry_of(request)
    store = LabelStore(entry.suite())
    verdicts = {digest(*key): passed for key, passed in store.verdicts().items()}
    correcting = "given" in request.query_params
    if correcting:
        items = [item for item in labelling.graded_items(entry.folder, labelling.is_judged) if item.id in verdicts]
    else:
        items = labelling.unlabelled(entry.folder, store, None if len(verdicts) < labelling.ENOUGH else 10)
    reader = SampleReader(entry, store.suite.skill, request.app.state.player.address, TextRenderer())
    samples = [reader.read(item) for item in items if reader.can_read(item)]
    return _page(request, "labels", samples=samples, verdicts=verdicts, correcting=correcting, enough=labelling.ENOUGH)


def run(request: Request) -> Response:
    entry = entry_of(request)
    suite = entry.suite()
    settings = entry.config.for_skill(suite.skill)
    running = request.app.state.launcher.running_skill
    return _page(
        request,
        "run",
        suite=suite,
        settings=settings,
        baselines=orders.baselines(entry, settings.baseline),
        running=running,
        unfinished=[] if running == entry.id else orders.unfinished(entry),
    )


def comparison(request: Request) -> Response:
    values = history.comparison_values(request.app.state.catalog, entry_of(request), request.query_params)
    return _page(request, "compare", **values)


def trend_charts(request: Request) -> Response:
    return _page(request, "trends", **history.trend_values(entry_of(request)))


def cost(request: Request) -> Response:
    entries = [entry_of(request)] if "skill" in request.path_params else request.app.state.catalog.entries().values()
    logs = {entry.id: entry.folder.calls() for entry in entries if entry.holds(entry.folder.costs.path)}
    calls = [call.model_copy(update={"skill": name}) for name, log in logs.items() for call in log]
    alone = len(logs) == 1
    breakdowns: dict[str, Callable[[Call], str]] = {
        **({} if alone else {"Skill": lambda call: call.skill}),
        "Role": lambda call: call.role,
        "Model": lambda call: call.model or "unknown",
        "Command": lambda call: call.command,
        "Iteration": lambda call: ("" if alone else f"{call.skill}/") + (call.iteration or "none"),
    }
    tables = {name: spend_by(reversed(calls), key) for name, key in breakdowns.items()}
    for name in tables.keys() - {"Iteration"}:
        tables[name] = dict(sorted(tables[name].items(), key=lambda row: (-row[1].priced_cost_usd, row[0])))
    return _page(request, "cost", total=total_spend(calls) if calls else None, tables=tables)


def audit(request: Request) -> Response:
    return _page(request, "audit", **studies.audit_values(entry_of(request), request.query_params.get("name")))


def suggested_edits(request: Request) -> Response:
    running = request.app.state.launcher.running_skill
    return _page(request, "suggestions", running=running, **studies.suggestion_values(entry_of(request)))


def improvement(request: Request) -> Response:
    values = studies.improvement_values(entry_of(request), request.query_params.get("search"))
    return _page(request, "improve", **values)
